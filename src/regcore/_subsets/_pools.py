"""Which features a local search should have at hand."""

import math

import numpy as np
from numpy.typing import NDArray

from regcore._subsets._gram import Gram
from regcore._tableau import Ranking
from regcore._threads import cuts, product_cost
from regcore._validation import Floats, Indices

NOTHING: Indices = np.empty(0, np.intc)
# A pool of this share of the features may as well have them all, and then never changes.
_WHOLE_SHARE = 0.5


def takes_all(gram: Gram, size: int) -> bool:
    return bool(size >= _WHOLE_SHARE * gram.size)


def count_kicks(most: int, size: int, pool_size: int) -> int:
    """Fewer than the most, once a tableau is too large for the cache."""
    return min(most, 10**6 // ((size + 1) * pool_size))


class Scout:
    """Ranks all the features by what they would gain at a subset."""

    def __init__(self, gram: Gram) -> None:
        self.gram, self._likely = gram, NOTHING

    def prepare(self, subset: Indices) -> bool:
        """Whether the subset's rows fit. If X must be read for them, the likely next come too."""
        return self.gram.fetch(subset, self._likely[: math.isqrt(4 * len(subset))])

    def find(
        self,
        count: int,
        subset: Indices,
        pulls: Floats,
        prices: Floats,
        bounds: Floats | None = None,
    ) -> Indices:
        """Half with the best entries for their prices, and half with the best swaps.

        Without its rows, a subset is given as empty, with the pulls at its own fit.
        """
        gram, gains = self.gram, np.empty((2, self.gram.size))

        def rank(run: slice) -> None:
            Ranking(gram.rows, pulls).fill(subset, prices, bounds, run.start, run.stop, gains)

        cost = product_cost(gram.size, 4 * len(subset), len(subset) / 3)
        gram.team.map(rank, cuts(gram.size, gram.size, gram.team), cost)
        is_open = np.isfinite(prices)
        gains[:, ~is_open] = -np.inf
        tolls = np.where(is_open, prices, 0)
        if tolls.any():
            gains[0] /= np.where(tolls, tolls, 1)
            gains[1] -= tolls
        entrants, swappers = (highest(each, count // 2).astype(np.intc) for each in gains)
        self._likely = entrants
        return np.concatenate([entrants, swappers])


def highest(scores: Floats, count: int) -> NDArray[np.intp]:
    """The places of the highest scores above -inf, best first."""
    count = min(count, len(scores))
    places = np.argpartition(scores, -count)[-count:] if count else np.arange(0)
    places = places[scores[places] > -np.inf]
    return places[np.lexsort([places, -scores[places]])]
