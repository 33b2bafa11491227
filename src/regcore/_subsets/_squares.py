"""Local search for least squares, where a Gram tells what every move gains."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from regcore._exchange import Exchange, least_gain
from regcore._subsets._gram import Gram
from regcore._subsets._pools import NOTHING, Scout, count_kicks, takes_all
from regcore._validation import Floats, Indices

_FEWEST_STRANGERS, _STRANGERS_PER_MEMBER = 192, 2
_MOST_KICKS = 12


class Found(NamedTuple):
    """The chosen features, in order; their objective, as a share of the null loss; its rounds."""

    subset: Indices
    objective: float
    n_rounds: int
    has_settled: bool


class _Pool(NamedTuple):
    key: bytes
    features: Indices
    exchange: Exchange


class LeastSquares:
    """For one target. `pulls` are its products with the columns, in standard form.

    A round gathers a pool of the features that promise most at the present subset, and searches
    within it. The search has settled when a round changes nothing: then no addition, removal or
    swap of one feature gains, among all features. Nothing in it depends on the number of rows, on
    how they are stored, or on the threads.
    """

    def __init__(self, gram: Gram, pulls: Floats, fixed: Indices, max_iter: int) -> None:
        self.gram, self.pulls, self.fixed, self.max_iter = gram, pulls, fixed, max_iter
        self._pool: _Pool | None = None
        self._scout = Scout(gram)

    def improve(
        self, subset: Indices, prices: Floats, most: int, aim: int = 0, seed: int = 0
    ) -> Found:
        """Lower the residual plus the `prices`, with at most `most` features beside the fixed.

        `aim` is the number that the search is known to want.
        """
        for n_rounds in range(1, self.max_iter + 1):
            members = np.concatenate([self.fixed, subset])
            pool = self._pool_at(members, prices, max(aim, len(subset)))
            places = np.searchsorted(pool.features, members).astype(np.intc)
            before = pool.exchange.start(places, prices[pool.features], most)
            n_kicks = count_kicks(_MOST_KICKS, max(aim, len(members)), len(pool.features))
            places, after = pool.exchange.search(n_kicks, seed)
            if not after < before - least_gain:
                return Found(subset, before, n_rounds, True)
            subset = pool.features[places]
            if not pool.key:
                return Found(subset, after, n_rounds, True)
        return Found(subset, after, n_rounds, False)

    def _pool_at(self, members: Indices, prices: Floats, size: int) -> _Pool:
        gram, count = self.gram, _FEWEST_STRANGERS + _STRANGERS_PER_MEMBER * size
        if is_whole := takes_all(gram, count + len(members)):
            key = b""
        else:
            # Where prices differ, the best swaps depend on their level.
            level = 0 if gram.problem.factors is None else prices[np.isfinite(prices)].sum()
            key = members.tobytes() + np.array([level, count], float).tobytes()
        if self._pool is None or self._pool.key not in (key, b""):
            features = gram.all_features if is_whole else self._gather(members, prices, count)
            exchange = Exchange(gram.block(features), self.pulls[features], None, gram.team)
            self._pool = _Pool(key, features, exchange)
        return self._pool

    def _gather(self, members: Indices, prices: Floats, count: int) -> Indices:
        gram, known, pulls = self.gram, members, self.pulls
        if not self._scout.prepare(members):
            w = linalg.lstsq(gram.block(members), pulls[members], lapack_driver="gelsy")[0]
            known, pulls = NOTHING, pulls - gram.times(members, w)
        return np.union1d(members, self._scout.find(count, known, pulls, prices))

    def best_entry(self, prices: Floats) -> float:
        """The highest ratio of gain to price that one feature has beside the fixed."""
        pool = self._pool_at(self.fixed, prices, 0)
        own = prices[pool.features]
        pool.exchange.start(np.searchsorted(pool.features, self.fixed).astype(np.intc), own, 1)
        gains = pool.exchange.moves()[1][-1, :-1]
        is_open = np.isfinite(own) & (gains > least_gain)
        return float((gains[is_open] / own[is_open]).max(initial=0))
