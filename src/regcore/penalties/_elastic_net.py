"""The lasso, ridge, and their mixture."""

from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from regcore import _penalty
from regcore._layout import Layout
from regcore._matrix import as_semidefinite
from regcore._validation import Floats, as_floats, check_finite, check_number, labels_of, read_only
from regcore.penalties._base import Compiled, Penalty


class _ElasticNetFamily(Compiled):
    l1_ratio: float

    def _kernel(self, layout: Layout) -> _penalty.Penalty:
        return _penalty.Penalty(layout, self.l1_ratio, 1 - self.l1_ratio)

    def _for_grid(self) -> Penalty:
        # No finite alpha brings ridge to the null model.
        return self if self.l1_ratio else L1L2(1e-3)

    def _is_quadratic(self) -> bool:
        return not self.l1_ratio

    def _is_elastic_net(self) -> bool:
        return True

    def _is_sparse(self) -> bool:
        return bool(self.l1_ratio)

    def _ball(self) -> tuple[float, float] | None:
        return {1.0: (1.0, 1.0), 0.0: (0.5, 2.0)}.get(self.l1_ratio)


@dataclass(frozen=True)
class L1(_ElasticNetFamily):
    """|w|_1, the lasso. By name: "l1"."""

    l1_ratio = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class L2(_ElasticNetFamily):
    """(w - center)' matrix (w - center) / 2: by default |w|^2 / 2, ridge. By name: "l2".

    Args:
        center: The point to shrink toward, in the units of X: a number, one for each feature, or
            a row of those for each target.
        matrix: Symmetric and positive semidefinite, dense or sparse. For a penalty |Dw|^2 / 2,
            pass D'D.
    """

    center: Any = None
    matrix: Any = None
    l1_ratio = 0.0
    _labels = MappingProxyType[str, tuple[Any, ...]]({})

    def __post_init__(self) -> None:
        labels = {"center": labels_of(self.center), "matrix": labels_of(self.matrix)}
        if any(labels.values()):
            object.__setattr__(self, "_labels", labels)
        if self.center is not None:
            center = as_floats("center", self.center).copy()
            check_finite("center", center)
            if center.ndim > 2:
                raise ValueError(f"center must have one or two axes, not shape {center.shape}")
            object.__setattr__(self, "center", read_only(center))
        if self.matrix is not None:
            object.__setattr__(self, "matrix", read_only(as_semidefinite("matrix", self.matrix)))

    def value(self, w: ArrayLike, alpha: float = 1.0) -> float:
        shift = self._shift("w", w)
        if self.matrix is None:
            return super().value(shift, alpha)
        return check_number("alpha", alpha) * float(np.vdot(shift @ self.matrix, shift)) / 2

    def prox(self, v: ArrayLike, step: float = 1.0, alpha: float = 1.0) -> Floats:
        shift, center = self._shift("v", v), 0 if self.center is None else self.center
        if self.matrix is None:
            return super().prox(shift, step, alpha) + center
        strength = check_number("step", step) * check_number("alpha", alpha)
        w: Floats = np.linalg.solve(np.eye(len(self.matrix)) + strength * self.matrix, shift.T).T
        return w + center

    def _shift(self, name: str, w: ArrayLike) -> Floats:
        w = as_floats(name, w)
        self._check_shape(w.shape)
        return w if self.center is None else w - self.center

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        """Check that this can be the penalty of coefficients of that shape."""
        if self.center is not None and self.center.shape not in ((), shape, shape[-1:]):
            raise ValueError(
                f"center has shape {self.center.shape}, but the coefficients have shape {shape}"
            )
        if self.matrix is not None and self.matrix.shape[1:] != shape[-1:]:
            raise ValueError(
                f"matrix has shape {self.matrix.shape}, but the coefficients have shape {shape}"
            )

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, L2)
            and np.array_equal(self.center, other.center)
            and np.array_equal(self.matrix, other.matrix)
        )

    def __hash__(self) -> int:
        return hash((np.shape(self.center), np.shape(self.matrix)))

    def __repr__(self) -> str:
        given = (name for name in ("center", "matrix") if getattr(self, name) is not None)
        return f"L2({', '.join(f'{name}=<{getattr(self, name).shape} array>' for name in given)})"


@dataclass(frozen=True)
class L1L2(_ElasticNetFamily):
    """l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2, the elastic net."""

    l1_ratio: float = 0.5

    def __post_init__(self) -> None:
        check_number("l1_ratio", self.l1_ratio, most=1)
