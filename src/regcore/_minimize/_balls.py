"""The ball of a penalty's norm: its projection, and its multiplier."""

import math
from collections.abc import Callable

import numpy as np

from regcore import _norm_maps as maps
from regcore._callbacks import MappedPenalty
from regcore._layout import Layout
from regcore._minimize._terms import Term
from regcore._validation import EPSILON, Floats
from regcore._whole import NuclearPenalty, SortedPenalty
from regcore.penalties import L21, GroupL2, Nuclear, Penalty
from regcore.penalties._base import ball_norm

# A point this much inside is not on the boundary. A search for a bracket covers this range.
_MARGIN, _WIDEST = 1e-9, 1e300


class Ball:
    """norm(w) <= radius, where the term is scale * norm ** degree. Vectors are as the term's."""

    def __init__(self, penalty: Penalty, term: Term, radius: float) -> None:
        if (form := penalty._ball()) is None:
            raise ValueError(
                f"radius needs a penalty that is a norm or a power of one, and {penalty} is "
                "not: give alpha instead"
            )
        self._scale, self._degree = form
        self._term, self._radius, self._strength = term, radius, 1.0
        layout = term.layout
        if layout.bounds and (least := self.norm(term.rest())) > radius * (1 + 4 * EPSILON):
            raise ValueError(f"radius is {radius:g}, but the bounds allow no norm below {least:g}")
        is_plain = type(term) is Term and layout.factors is None and not layout.bounds
        self._direct = _projection(penalty, layout, radius) if is_plain else None
        self._metric = np.ones(layout.size)
        if layout.factors is not None and isinstance(term.kernel, NuclearPenalty | SortedPenalty):
            # These maps act on factors * w, with the step of the first coordinate that they reach.
            is_penalised = (layout.factors > 0) & (layout.factors < np.inf)
            factors = layout.factors[is_penalised]
            self._metric[is_penalised] = (factors[:1] / factors) ** 2
        self.kernel = MappedPenalty(
            layout.size, lambda v, _: self.admit(v), None, True, self._metric
        )

    def norm(self, w: Floats) -> float:
        return ball_norm((self._scale, self._degree), self._term.value, w)

    def admit(self, v: Floats) -> Floats:
        """The nearest point of the ball."""
        return self._direct(v) if self._direct else self._search(v)[0]

    def multiplier(self, w: Floats, pull: Floats, step: float) -> float:
        """The alpha at which the penalty's subgradient balances the pull."""
        if self._radius and self.norm(w) < self._radius * (1 - _MARGIN):
            return 0.0
        if self._direct and self._radius:
            # Euler's theorem: a subgradient's product with w is the degree times the value.
            return max(float(pull @ w), 0.0) / (self._degree * self._term.value(w, 1.0))
        if not self._radius and self._degree > 1:
            return math.inf
        return self._search(w + step * self._metric * pull)[1] / step

    def _search(self, v: Floats) -> tuple[Floats, float]:
        """The projection is the prox at the least strength that brings v inside."""
        from scipy.optimize import brentq

        if self.norm(inside := self._term.admit(v)) <= self._radius:
            return inside, 0.0
        inside, least = self._term.prox(v, 1.0, _WIDEST), _WIDEST
        if not self._radius and self._degree > 1:
            return inside, least
        excesses: dict[float, float] = {}

        def excess(strength: float) -> float:
            nonlocal inside, least
            if strength not in excesses:
                w = self._term.prox(v, 1.0, strength)
                over = self.norm(w) - self._radius
                if over <= 0 and strength < least:
                    inside, least = w, strength
                # The norm stays at 0 past the root, which is the first strength to reach it.
                excesses[strength] = over if over or self._radius else -1.0
            return excesses[strength]

        # The last strength is close, once the iterates are.
        near = far = self._strength
        is_outside, ratio = excess(near) > 0, 1.1
        while (excess(far) > 0) == is_outside:
            if not 1 / _WIDEST < far < _WIDEST:
                return inside, least
            near, far, ratio = far, far * ratio if is_outside else far / ratio, min(ratio**3, 1e4)
        brentq(excess, near, far, xtol=1 / _WIDEST, rtol=4 * EPSILON, maxiter=200, disp=False)
        self._strength = least
        return inside, least


def _projection(
    penalty: Penalty, layout: Layout, radius: float
) -> Callable[[Floats], Floats] | None:
    """The projection of `regcore.prox`, if it has one."""
    extra: tuple[object, ...] = ()
    function: Callable[..., None]
    if penalty._is_quadratic():
        function, extra = maps.lines, (maps.capped, None)
    elif isinstance(penalty, Nuclear):
        function = maps.into_nuclear_ball
    elif isinstance(penalty, L21):
        function, extra = maps.lines, (maps.into_ball, 0)
    elif isinstance(penalty, GroupL2) and layout.groups and not penalty.l1_ratio:
        function, extra = maps.groups, (maps.into_ball, layout.groups.codes)
    elif penalty._ball() == (1, 1) and not penalty._ties_outputs():
        function = maps.into_l1_ball
    else:
        return None

    def project(v: Floats) -> Floats:
        w = np.empty((layout.n_features, layout.n_outputs))
        maps.run(function, v.reshape(w.shape).T, radius, w.T, *extra)
        return w.ravel()

    return project
