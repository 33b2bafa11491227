"""Penalties: functions of the coefficients w, which the objective multiplies by alpha."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from numpy.typing import ArrayLike

from regcore import _prox
from regcore._validation import Floats, as_floats, check_number

__all__ = ["L1", "L1L2", "L2", "Penalty"]


class Penalty(ABC):
    """The base of regcore's penalties."""

    def value(self, w: ArrayLike, alpha: float = 1.0) -> float:
        """alpha * penalty(w)."""
        flat = as_floats("w", w).flatten()
        return self._kernel(flat.size).value_at(flat, check_number("alpha", alpha))

    def prox(self, v: ArrayLike, step: float = 1.0, alpha: float = 1.0) -> Floats:
        """The w that minimises |w - v|^2 / 2 + step * alpha * penalty(w)."""
        w = as_floats("v", v).copy()
        step, alpha = check_number("step", step), check_number("alpha", alpha)
        self._kernel(w.size).apply_prox(w.reshape(-1), step, alpha)
        return w

    @abstractmethod
    def _kernel(
        self, n_features: int, factors: Floats | None = None, bounds: tuple[Floats, ...] = ()
    ) -> _prox.Penalty:
        """The compiled definition, with a factor and bounds for each feature."""

    def _for_grid(self) -> "Penalty":
        """The penalty whose null model sets the top of the grid of alphas."""
        return self


class _ElasticNetFamily(Penalty):
    l1_ratio: float

    def _kernel(
        self, n_features: int, factors: Floats | None = None, bounds: tuple[Floats, ...] = ()
    ) -> _prox.Penalty:
        return _prox.ElasticNetPenalty(n_features, self.l1_ratio, factors, *bounds)

    def _for_grid(self) -> Penalty:
        # No finite alpha brings ridge to the null model.
        return self if self.l1_ratio else L1L2(1e-3)


@dataclass(frozen=True)
class L1(_ElasticNetFamily):
    """|w|_1, the lasso. By name: "l1"."""

    l1_ratio = 1.0


@dataclass(frozen=True)
class L2(_ElasticNetFamily):
    """|w|^2 / 2, ridge. By name: "l2"."""

    l1_ratio = 0.0


@dataclass(frozen=True)
class L1L2(_ElasticNetFamily):
    """l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2, the elastic net."""

    l1_ratio: float = 0.5

    def __post_init__(self) -> None:
        check_number("l1_ratio", self.l1_ratio, most=1)


_BY_NAME = {"l1": L1(), "l2": L2()}
