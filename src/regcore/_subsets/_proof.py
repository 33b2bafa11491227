"""Prove a subset best, or bound how far it is from the best, within a time limit."""

import math
import time
from collections.abc import Callable

import numpy as np

from regcore._exchange import least_gain
from regcore._subsets._branching import Branching, ByLeaps, ByPerspective
from regcore._subsets._squares import LeastSquares
from regcore._validation import Floats, Indices

# Beside the time of another tree: that of the one with the highest bound, and of the restarts.
_LEADERS_SHARE, _RESTARTS_SHARE = 3, 0.3
_QUIET_SECONDS = 0.01
# With no tree at work, the search ends after this many restarts in a row have found nothing.
_MOST_IDLE_RESTARTS = 300
# No core rules out a subset in less time than this, by testing it.
_LEAST_SECONDS_PER_SUBSET = 1e-11


class Proof:
    """Residuals are shares of the null loss. `refit` gives that of a subset from the data.

    Which tree is quicker cannot be told in advance, so they take turns, and share the best subset.
    Some time also goes to local searches from random starts.
    """

    def __init__(
        self,
        search: LeastSquares,
        prices: Floats,
        most: int,
        refit: Callable[[Indices], float],
        subset: Indices,
    ) -> None:
        self.search, self.prices, self.most, self._refit = search, prices, most, refit
        self.subset, self.residual, self.bound, self.n_nodes = subset, refit(subset), 0.0, 0
        self.has_run_out = self.is_exhausted = False
        self._n_restarts = self._n_idle = 0

    def run(self, tol: float, floor: float, deadline: float) -> None:
        """Until the bound is within max(tol * residual, floor), or no more can be done in time."""
        trees = self._trees(tol, floor, deadline - time.perf_counter())
        restarts = _QUIET_SECONDS
        while self.residual - self.bound > max(tol * self.residual, floor):
            if (start := time.perf_counter()) >= deadline:
                self.has_run_out = True
                return
            self.is_exhausted |= any(each.is_finished for each in trees)
            trees = [each for each in trees if each.can_advance(deadline - start)]
            leader = max(trees, key=lambda each: each.bound, default=None)
            turns = [each.spent / (_LEADERS_SHARE if each is leader else 1) for each in trees]
            may_restart = self._n_idle < _MOST_IDLE_RESTARTS and not self.is_exhausted
            if may_restart and restarts < min(turns, default=math.inf):
                self._restart()
                restarts += (time.perf_counter() - start) / _RESTARTS_SHARE
            elif trees:
                self._advance(trees[turns.index(min(turns))], deadline)
            else:
                return

    def _advance(self, tree: Branching, deadline: float) -> None:
        self.n_nodes -= tree.n_nodes
        for found in tree.advance(self.residual, deadline):
            subset = np.setdiff1d(found, self.search.fixed)
            self._offer(subset)
            self._offer(self.search.improve(subset, self.prices, self.most).subset)
        self.n_nodes += tree.n_nodes
        self.bound = max(self.bound, tree.bound)

    def _trees(self, tol: float, floor: float, seconds: float) -> list[Branching]:
        # A shade inside the tolerance, so that rounding cannot take the gap outside it.
        goal = self.most + len(self.search.fixed), 0.9 * tol, 0.5 * floor
        leaps, gram = ByLeaps(self.search, *goal), self.search.gram
        # With twice as many candidates as rows, the bounds of leaps say next to nothing.
        if np.count_nonzero(gram.is_usable) > 2 * gram.problem.n_counted_rows + 2 * self.most:
            most_subsets = max(seconds, 1) / _LEAST_SECONDS_PER_SUBSET
            leaps.is_stuck |= leaps.count_subsets() > math.log(most_subsets)
        return [ByPerspective(self.search, *goal), leaps]

    def _offer(self, subset: Indices) -> None:
        is_new = not np.array_equal(subset, self.subset)
        if is_new and (residual := self._refit(subset)) < self.residual:
            self.subset, self.residual, self._n_idle = subset, residual, 0

    def _restart(self) -> None:
        """From a random part of the best subset, with the rest of it barred at first."""
        self._n_restarts, self._n_idle = self._n_restarts + 1, self._n_idle + 1
        random, prices = np.random.default_rng(self._n_restarts), self.prices.copy()
        is_kept = random.random(len(self.subset)) < random.random()
        prices[self.subset[~is_kept]] = np.inf
        start = self.subset[is_kept]
        for each in prices, self.prices:
            found = self.search.improve(start, each, self.most, self.most, self._n_restarts)
            start = found.subset
        if found.objective < self.residual - least_gain:
            self._offer(found.subset)
