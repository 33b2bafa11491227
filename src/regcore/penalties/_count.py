"""The number of nonzero coefficients."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from regcore._validation import Floats, Mask, as_floats, check_number
from regcore.penalties._base import BuiltIn
from regcore.penalties._frames import Frame, Point
from regcore.prox import hard_threshold

# The most coefficients that a search chooses, beside those that are in every subset.
MOST_CHOSEN = 2048


@dataclass(frozen=True)
class L0(BuiltIn):
    """alpha times the number of nonzeros, plus ridge * |w|^2 / 2. By name: "l0".

    The ridge does not change with alpha. This is not convex, and a fit is the end of a local
    search; `regcore.best_subset` proves its answer.
    """

    ridge: float = 0.0

    def __post_init__(self) -> None:
        check_number("ridge", self.ridge)

    def value(self, w: ArrayLike, alpha: float = 1.0) -> float:
        """The penalty's term in the objective."""
        w, alpha = as_floats("w", w), check_number("alpha", alpha)
        return float(alpha * np.count_nonzero(w) + self.ridge * np.vdot(w, w) / 2)

    def prox(self, v: ArrayLike, step: float = 1.0, alpha: float = 1.0) -> Floats:
        """The w that minimises |w - v|^2 / 2 + step * value(w, alpha)."""
        v, step, alpha = as_floats("v", v), check_number("step", step), check_number("alpha", alpha)
        divisor = 1 + step * self.ridge
        return np.asarray(hard_threshold(v, (2 * step * alpha * divisor) ** 0.5) / divisor)

    def _frame(self, point: Point) -> Frame:
        is_free = point.is_inside & ((point.w != 0) | (point.factors == 0))
        return Frame.diagonal(
            is_free, np.where(is_free, self.ridge * np.nan_to_num(point.factors), 0)
        )

    def _ball(self) -> tuple[float, float] | None:
        return 1.0, 0.0

    def _included(self, n_features: int) -> Mask:
        return np.zeros(n_features, bool)

    def _size_at(self, alpha: float) -> int | None:
        return None


@dataclass(frozen=True)
class Sizes(L0):
    """A limit on the number of features in place of their price, so that paths and folds serve it.

    An alpha of 1 / (1 + size) allows that many beside the `included`, which the ridge reaches too.
    """

    included: tuple[int, ...] = ()

    @staticmethod
    def alphas_for(sizes: ArrayLike) -> Floats:
        return np.asarray(1 / np.add(sizes, 1.0))

    def _included(self, n_features: int) -> Mask:
        return np.isin(np.arange(n_features), self.included)

    def _size_at(self, alpha: float) -> int | None:
        return round(1 / alpha) - 1
