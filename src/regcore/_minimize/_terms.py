"""The part of the objective that is not smooth: a penalty, and any bounds."""

from typing import Any

import numpy as np

from regcore import _penalty
from regcore import _validation as check
from regcore._callbacks import MappedPenalty
from regcore._layout import Layout
from regcore._validation import EPSILON, Floats
from regcore.penalties import L0, L2, Penalty
from regcore.prox import project_l0


def read_layout(penalty: Penalty, shape: tuple[int, ...], factors: Any, bounds: Any) -> Layout:
    n_features = (1, *shape)[-1]
    n_outputs = int(np.prod(shape[:-1]))
    sides = () if bounds is None else check.as_pair(bounds)
    for name, value in [("penalty_factor", factors), *(("bounds", side) for side in sides)]:
        if np.shape(value) not in ((), (n_features,)):
            raise ValueError(
                f"{name} has shape {np.shape(value)}, but x0's last axis has length {n_features}"
            )
    if factors is not None:
        factors = np.repeat(check.as_penalty_factors(factors, n_features), n_outputs)
    if sides:
        bounds = tuple(np.repeat(side, n_outputs) for side in check.as_bounds(sides, n_features))
        bounds = None if np.isinf(bounds).all() else bounds
    if bounds and factors is not None and np.clip(0, *bounds)[factors == np.inf].any():
        raise ValueError("penalty_factor excludes a feature whose bounds do not allow 0")
    layout = Layout(n_features, n_outputs, penalty._groups(n_features, None, None), factors, bounds)
    penalty._check(layout)
    return layout


class Term:
    """A penalty at some alpha. Vectors are flat, in the layout's order.

    `kernel` is what the solver steps with, and `objective` what a fit adds to the function.
    """

    kernel: _penalty.Penalty

    def __init__(self, penalty: Penalty, layout: Layout, alpha: float) -> None:
        self.layout, self.alpha = layout, alpha
        self.kernel = self._plain = penalty._kernel(layout)

    def value(self, w: Floats, alpha: float) -> float:
        return self._plain.value_at(w, alpha)

    def prox(self, v: Floats, step: float, alpha: float) -> Floats:
        return self._plain.prox_at(v, step, alpha)

    def rest(self) -> Floats:
        """Where the penalty is least."""
        return self.admit(np.zeros(self.layout.size))

    def admit(self, w: Floats) -> Floats:
        """The nearest point that the bounds and the excluded features allow."""
        factors, bounds = self.layout.factors, self.layout.bounds
        w = w if factors is None else np.where(factors == np.inf, 0, w)
        return w.clip(*bounds) if bounds else w

    def _mapped(self, is_convex: bool) -> MappedPenalty:
        return MappedPenalty(
            self.layout.size,
            lambda v, step: self.prox(v, step, self.alpha),
            lambda w: self.value(w, self.alpha),
            is_convex,
        )


class Quadratic(Term):
    """L2 with a centre or a matrix: about that centre and on the matrix's axes, it is plain."""

    def __init__(self, penalty: L2, layout: Layout, alpha: float, shape: tuple[int, ...]) -> None:
        penalty._check_shape(shape)
        center = np.zeros(shape) + (0 if penalty.center is None else penalty.center)
        self._center = center.reshape(-1, layout.n_features).T.ravel()
        self._axes: Floats | None = None
        inner = layout
        if layout.factors is not None:
            self._center[layout.factors == np.inf] = 0
        if layout.bounds:
            inner = layout._replace(bounds=tuple(side - self._center for side in layout.bounds))
        if penalty.matrix is not None:
            if layout.bounds or layout.factors is not None:
                raise ValueError("minimize takes no bounds or penalty_factor with a penalty matrix")
            values, self._axes = np.linalg.eigh(penalty.matrix)
            values[values < len(values) * EPSILON * values[-1]] = 0
            inner = layout._replace(factors=np.repeat(values, layout.n_outputs))
        super().__init__(penalty, inner, alpha)
        self.layout = layout
        self.kernel = self._mapped(is_convex=True)

    def _inward(self, w: Floats) -> Floats:
        u = w - self._center
        return u if self._axes is None else (self._axes.T @ u.reshape(len(self._axes), -1)).ravel()

    def value(self, w: Floats, alpha: float) -> float:
        return super().value(self._inward(w), alpha)

    def prox(self, v: Floats, step: float, alpha: float) -> Floats:
        u = super().prox(self._inward(v), step, alpha)
        u = u if self._axes is None else (self._axes @ u.reshape(len(self._axes), -1)).ravel()
        return self.admit(u + self._center)

    def rest(self) -> Floats:
        return self.admit(self._center)


class Count(Term):
    """L0; or with a `limit`, its ridge on the points that have at most so many nonzeros."""

    def __init__(self, penalty: L0, layout: Layout, alpha: float, limit: int | None) -> None:
        factors = np.ones(layout.size) if layout.factors is None else layout.factors
        if layout.bounds or not np.isin(factors, (0, 1, np.inf)).all():
            raise ValueError("minimize takes L0 with no bounds, and penalty factors of 0, 1 or inf")
        self.layout, self.alpha, self.counted = layout, alpha, np.flatnonzero(factors == 1)
        self.penalty, self.limit = penalty, limit
        self.kernel = self._mapped(is_convex=False)

    def value(self, w: Floats, alpha: float) -> float:
        return self.penalty.value(w[self.counted], alpha)

    def prox(self, v: Floats, step: float, alpha: float) -> Floats:
        w = self.admit(v)
        w[self.counted] = self.penalty.prox(w[self.counted], step, alpha)
        return w

    def admit(self, w: Floats) -> Floats:
        w = super().admit(w).copy()
        if self.limit is not None:
            w[self.counted] = project_l0(w[self.counted], self.limit)
        return w

    def norm(self, w: Floats) -> float:
        return float(np.count_nonzero(w[self.counted]))

    def multiplier(self, w: Floats, pull: Floats, step: float) -> float:
        """The least price at which a step of this length leaves the zeros as they are."""
        if self.limit is None or self.norm(w) < self.limit:
            return 0.0
        strongest = np.abs(pull[self.counted][w[self.counted] == 0]).max(initial=0)
        return float(strongest**2 * step / (1 + step * self.penalty.ridge) / 2)


def as_term(penalty: Penalty, layout: Layout, alpha: float, shape: tuple[int, ...]) -> Term:
    if isinstance(penalty, L0):
        return Count(penalty, layout, alpha, None)
    if isinstance(penalty, L2) and (penalty.center is not None or penalty.matrix is not None):
        return Quadratic(penalty, layout, alpha, shape)
    return Term(penalty, layout, alpha)
