"""Which features the next Hessian is for."""

import numpy as np

from regcore._remote._setting import Point, Setting
from regcore._validation import Floats, Indices, Mask

# In coordinates: a Hessian that is worth a round's fixed cost, and the engine's largest.
FIRST_SIZE, MOST_COORDINATES = 512, 8192
# A working set may be this many times the support, and takes in those that would move at this
# share of alpha.
_GROWTH, _MARGIN = 2.5, 0.7


class Roster:
    """A feature's outputs enter together, and so do a group's features."""

    def __init__(self, setting: Setting) -> None:
        self._setting, groups = setting, setting.problem.groups
        self._codes = np.arange(setting.problem.n_features) if groups is None else groups.codes
        self._is_movable = (setting.norms != 0) & (setting.factors < np.inf)
        self._is_free = self._is_movable & (setting.factors == 0)
        self.n_movable, self.has_free = int(self._is_movable.sum()), bool(self._is_free.any())

    def _by_feature(self, scores: Floats | Mask) -> Floats:
        """The most that any coordinate of each feature's group has."""
        most = np.zeros(self._codes.max() + 1)
        np.maximum.at(most, self._codes, scores.reshape(len(self._codes), -1).max(axis=1))
        return np.asarray(most[self._codes])

    def _listed(self, is_chosen: Mask) -> Indices:
        features = np.flatnonzero(is_chosen).astype(np.intc)
        if len(features) * self._setting.width > MOST_COORDINATES:
            raise ValueError(
                f"a fit on Dask can have {MOST_COORDINATES:,} nonzero coefficients, or any number "
                "for ridge with alpha above 0 and no bounds; this one needs more: raise alpha"
            )
        return features

    def free(self) -> Indices:
        return self._listed(self._by_feature(self._is_free) > 0)

    def first(self, point: Point, alpha: float) -> Indices:
        """Before any gradient is known."""
        is_dense = alpha == 0 or not (alpha == np.inf or self._setting.problem.penalty._is_sparse())
        takes_all = self.n_movable <= FIRST_SIZE or (is_dense and not self._setting.problem.bounds)
        is_taken = (self._is_movable if takes_all else self._is_free) | (point.w != 0)
        return self._listed(self._by_feature(is_taken) > 0)

    def revised(
        self, held: Indices, here: Point, v: Point, goal: Point, alpha: float, is_stuck: bool
    ) -> Indices | None:
        """For the step to `goal`; None if the gradient v calls for no feature that is not held."""
        setting, is_held = self._setting, np.zeros(len(self._codes), bool)
        is_held[held] = True
        if is_held.all() or not self.n_movable:
            return None
        # The step is short, so that it only asks which coordinates would leave their rest.
        norms = np.where(self._is_movable, setting.norms, np.inf)
        step = 1e-6 / np.square(setting.norms).max()

        def urges(strength: float) -> Floats:
            moved = setting.penalty.prox_at(here.w + step * v.w, step, strength)
            return self._by_feature(np.abs(moved) / norms)

        is_wanted = (urges(alpha) > 0) & ~is_held
        if not is_wanted.any():
            return None
        is_needed = self._by_feature((here.w != 0) | (goal.w != 0) | self._is_free) > 0
        # Features that help only together could otherwise take turns for ever.
        is_needed |= is_held & is_stuck & (setting.width * len(held) < MOST_COORDINATES / 2)
        scores = urges(_MARGIN * alpha)
        scores[is_held & (scores == 0)] = np.finfo(np.float64).tiny
        scores[is_needed] = np.inf
        # Whatever else is left out, the keenest newcomer enters.
        scores[self._codes == self._codes[np.where(is_wanted, scores, -1).argmax()]] = np.inf
        size = max(FIRST_SIZE // setting.width, int(_GROWTH * is_needed.sum()))
        size = min(size, MOST_COORDINATES // setting.width)
        order = np.lexsort((self._codes, -scores))
        is_chosen = np.zeros_like(is_held)
        is_chosen[order[:size]] = True
        if size < len(order):
            is_chosen &= self._codes != self._codes[order[size]]
        return self._listed(is_chosen & (scores > 0) | (scores == np.inf))
