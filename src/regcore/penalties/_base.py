"""What every penalty offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from regcore import _penalty
from regcore._categories import Levels
from regcore._custom import PythonPenalty
from regcore._layout import Groups, Layout
from regcore._matrix import Names
from regcore._validation import Floats, as_floats, check_number
from regcore.penalties._custom import Calls
from regcore.penalties._frames import Frame, Point


class Penalty(ABC):
    """A penalty of your own is a subclass with `value` and `prox`.

    It is a sum of one function P(w, alpha) of each coefficient, which must be 0 at w = 0 and never
    negative. Both methods take an array, and work on it entry by entry.

    A convex penalty may also have `conjugate(v, alpha)`, the supremum over w of v * w - P, which
    may be infinite. Fits then have a duality gap. Otherwise they stop at a fixed point of `prox`,
    with a gap of NaN.
    """

    @abstractmethod
    def value(self, w: Any, alpha: float) -> Any:
        """P at each entry of w; or the sum of those."""

    @abstractmethod
    def prox(self, v: Any, step: Any, alpha: float) -> Floats:
        """For each entry of v and of `step`, the w that minimises (w - v)^2 / 2 + step * P."""

    def _kernel(self, layout: Layout) -> _penalty.Penalty:
        """The compiled definition."""
        return PythonPenalty(layout, Calls(self))

    def _check(self, layout: Layout) -> None:
        """Refuse coefficients that this cannot be the penalty of."""
        Calls(self).check_origin()

    def _frame(self, point: Point) -> Frame:
        """How a solution can move, and the curvature that it meets."""
        is_bent = point.is_inside & (point.w != 0) & (point.factors > 0)
        bends = np.zeros_like(point.w)
        if is_bent.any():
            bends[is_bent] = Calls(self).curvatures(point.w[is_bent], point.alpha)
        is_free = (is_bent | point.is_inside & (point.factors == 0)) & (bends < np.inf)
        return Frame.diagonal(is_free, bends * point.factors)

    def _groups(self, n_features: int, levels: Levels, names: Names) -> Groups | None:
        return None

    def _for_grid(self) -> Penalty:
        """The penalty whose null model sets the top of the grid of alphas."""
        return self

    def _is_quadratic(self) -> bool:
        return False

    def _is_elastic_net(self) -> bool:
        """Whether it is separable, with one curvature for a feature wherever that is free."""
        return self._is_quadratic()

    def _is_sparse(self) -> bool:
        """Whether it sets coefficients to zero."""
        return True

    def _ties_outputs(self) -> bool:
        """Whether several targets must be fitted together."""
        return False

    def _ball(self) -> tuple[float, float] | None:
        """(scale, degree), if the penalty is scale * norm(w) ** degree."""
        return None


def ball_norm(
    form: tuple[float, float], value: Callable[[Floats, float], float], w: Floats
) -> float:
    """The norm of w, from a penalty's `_ball` and its value at coefficients and an alpha."""
    scale, degree = form
    # A high power of w itself could overflow or underflow.
    unit = 1.0 if degree <= 2 else np.abs(w).max() or 1.0
    return float(unit * (value(w / unit, 1.0) / scale) ** (1 / degree))


class BuiltIn(Penalty):
    """Arrays are shaped as coefficients are: the last axis is of features, any other of outputs."""

    def __init_subclass__(cls) -> None:
        if not cls.__module__.startswith(f"{__package__}.") and {"value", "prox"} & set(vars(cls)):
            raise TypeError(
                f"{cls.__mro__[1].__name__} is compiled, and would ignore a subclass's methods: "
                "subclass Penalty, and call it from there"
            )

    def _check(self, layout: Layout) -> None:
        pass


class Compiled(BuiltIn):
    """One whose kernel gives its value and proximal map."""

    def value(self, w: ArrayLike, alpha: float = 1.0) -> float:
        """alpha * penalty(w)."""
        w, alpha = as_floats("w", w), check_number("alpha", alpha)
        return self._kernel_for(w).value_at(w.T.ravel(), alpha) if w.size else 0.0

    def prox(self, v: ArrayLike, step: float = 1.0, alpha: float = 1.0) -> Floats:
        """The w that minimises |w - v|^2 / 2 + step * alpha * penalty(w)."""
        v, step, alpha = as_floats("v", v), check_number("step", step), check_number("alpha", alpha)
        w = self._kernel_for(v).prox_at(v.T.ravel(), step, alpha) if v.size else np.empty(0)
        return w.reshape(v.T.shape).T.copy()

    def _kernel_for(self, w: Floats) -> _penalty.Penalty:
        n_features = w.shape[-1] if w.ndim else 1
        layout = Layout(n_features, w.size // n_features, self._groups(n_features, None, None))
        self._check(layout)
        return self._kernel(layout)

    def _frame(self, point: Point) -> Frame:
        is_free, curvatures = point.pieces()
        return Frame.diagonal(is_free & point.is_inside, curvatures)

    @abstractmethod
    def _kernel(self, layout: Layout) -> _penalty.Penalty: ...
