"""Local search for any smooth loss, or within bounds: a model proposes moves, and fits try them."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from regcore._subsets._expansion import Expander, Expansion
from regcore._subsets._gram import Gram
from regcore._subsets._pools import NOTHING, count_kicks, highest
from regcore._subsets._squares import Found
from regcore._validation import Floats, Indices
from regcore.solvers._problem import Problem
from regcore.solvers._refit import fit_alone
from regcore.solvers._solutions import Solutions

_MOST_KICKS = 8
# Of each of additions, removals and swaps, at most this many are tried.
_N_TRIED = 4
_MOST_REMEMBERED = 256
# A fit is known to no better than this share of the null loss.
_LEAST_GAIN = 1e-12


class _Doubts:
    """By what factor the model may understate what a coordinate gains, or overstate what it costs.

    For one that has been tried, that is little more than it did then: the error comes from the
    column's own rows, and lasts. For any other, it is twice the worst of the last few trials'.
    """

    def __init__(self, size: int) -> None:
        # By (leaves or enters, coordinate).
        self._known = np.full((2, size), np.nan)
        self._recent = deque([2.0], maxlen=16)

    def note(self, enters: bool, coordinate: int, predicted: float, found: float) -> None:
        if min(predicted, found) > _LEAST_GAIN:
            factor = found / predicted if enters else predicted / found
            self._known[int(enters), coordinate] = factor * 1.03 + abs(factor - 1) / 4
            self._recent.append(max(factor, 1 / factor))

    def of(self, enters: bool, coordinates: Indices) -> Floats:
        known: Floats = self._known[int(enters), coordinates]
        return np.where(np.isnan(known), 2 * max(self._recent) - 1, known)


class Trials:
    """As `LeastSquares`, for one group of outputs, whose coordinates are by (feature, output).

    Objectives are shares of the loss on the `fixed` coordinates. A round takes the first of the
    model's proposals whose fit is better by a hundredth of the tolerance: its own best subset, and
    then its best few single moves. The search has settled when none is.
    """

    def __init__(self, problem: Problem, gram: Gram, fixed: Indices) -> None:
        self.problem, self.gram, self.fixed, self.width = problem, gram, fixed, problem.y.shape[1]
        self._fits: dict[bytes, Solutions] = {}
        self._last: tuple[Indices, Expansion] | None = None
        self._doubts = _Doubts(gram.size * self.width)
        self.null_loss = _value(self.fit(NOTHING))
        self._expander = Expander(problem, gram, self.null_loss)

    def fit(self, subset: Indices, near: Solutions | None = None) -> Solutions:
        if (key := subset.tobytes()) not in self._fits:
            features, outputs = np.divmod(np.concatenate([self.fixed, subset]), self.width)
            support, places = np.unique(features, return_inverse=True)
            is_allowed = np.zeros((len(support), self.width), bool)
            is_allowed[places, outputs] = True
            start = np.zeros(is_allowed.T.shape) if near is None else near.dense()[:, support]
            if len(self._fits) >= _MOST_REMEMBERED:
                del self._fits[next(iter(self._fits))]
            ridges, team = self.gram.ridges[support], self.gram.team
            self._fits[key] = fit_alone(self.problem, support, ridges, start, team, is_allowed)
        return self._fits[key]

    def _try(
        self, subset: Indices, near: Solutions | None, prices: Floats
    ) -> tuple[Indices, Solutions, float]:
        """The subset, less any that a bound holds at zero; its fit; and its objective."""
        fit = self.fit(subset, near)
        if self.problem.bounds and not (is_kept := fit.dense().T.ravel()[subset] != 0).all():
            subset = subset[is_kept]
            self._fits[subset.tobytes()] = fit
        return subset, fit, _value(fit) / (self.null_loss or 1) + float(prices[subset].sum())

    def improve(self, subset: Indices, prices: Floats, most: int, aim: int = 0) -> Found:
        subset, fit, best = self._try(subset, None, prices)
        for n_rounds in range(1, self.problem.max_iter + 1):
            goal = best - _LEAST_GAIN - self.problem.tol * best / 100
            for proposal in self._proposals(subset, fit, prices, most, aim):
                if (trial := self._try(proposal, fit, prices))[2] < goal:
                    subset, fit, best = trial
                    break
            else:
                return Found(subset, best, n_rounds, True)
        return Found(subset, best, n_rounds, False)

    def best_entry(self, prices: Floats) -> float:
        fit, best = self.fit(NOTHING), 0.0
        pool, exchange, _, _ = self._expansion(NOTHING, fit, prices, 0)
        if exchange is not None:
            exchange.start(_places(pool, self.fixed), prices[pool], 1)
            ratios = np.where(prices[pool] > 0, exchange.moves()[1][-1, :-1], -np.inf)
            for entrant in pool[highest(ratios / prices[pool].clip(1e-300), _N_TRIED), None]:
                gain = 1 - _value(self.fit(entrant, fit)) / self.null_loss
                best = max(best, gain / prices[entrant[0]] if gain > _LEAST_GAIN else 0)
        return best

    def _expansion(self, subset: Indices, fit: Solutions, prices: Floats, aim: int) -> Expansion:
        if self._last is None or not np.array_equal(subset, self._last[0]):
            members, size = np.concatenate([self.fixed, subset]), max(aim, len(subset))
            self._last = subset, self._expander.expand(members, fit, prices, size)
        return self._last[1]

    def _proposals(
        self, subset: Indices, fit: Solutions, prices: Floats, most: int, aim: int
    ) -> Iterator[Indices]:
        if not (self.null_loss and most):
            return
        pool, exchange, held, least_costs = self._expansion(subset, fit, prices, aim)
        if exchange is not None:
            own = prices[pool]
            exchange.start(_places(pool, np.concatenate([self.fixed, subset])), own, most)
            members, gains = exchange.moves()
            # Only the first of a series of moves would heed any bounds.
            if not self.problem.bounds:
                yield pool[exchange.search(count_kicks(_MOST_KICKS, *gains.shape), 0)[0]]
            if len(subset) >= most:
                gains[-1] = -np.inf
            doubts = self._doubts.of(False, pool[members]), self._doubts.of(True, pool)
            for row, column in _best_moves(gains, own[members], own, *doubts):
                leaver, entrant = pool[members[row : row + 1]], pool[column : column + 1]
                proposal = np.union1d(subset[~np.isin(subset, leaver)], entrant)
                if len(moved := np.concatenate([leaver, entrant])) == 1:
                    change = abs(_value(fit) - _value(self.fit(proposal, fit))) / self.null_loss
                    self._doubts.note(len(entrant) > 0, moved[0], abs(gains[row, column]), change)
                yield proposal
        for coordinate in held[least_costs < prices[held]]:
            yield subset[subset != coordinate]


def _value(fit: Solutions) -> float:
    return float(fit.records["objective"][0, 0])


def _places(pool: Indices, members: Indices) -> Indices:
    return np.flatnonzero(np.isin(pool, members)).astype(np.intc)


def _best_moves(
    gains: Floats, refunds: Floats, prices: Floats, cost_doubts: Floats, gain_doubts: Floats
) -> list[tuple[int, int]]:
    """From `Exchange.moves`: the (leaver, entrant) pairs that may gain, best first."""
    refunds = np.append(refunds, 0)[:, None]
    tolls = np.append(np.where(np.isfinite(prices), prices, np.inf), 0)
    costs, net = np.append(-gains[:-1, -1], 0)[:, None], gains + refunds - tolls
    hopes = (gains + costs) * np.append(gain_doubts, 1) - costs / np.append(cost_doubts, 1)[:, None]
    is_hopeful = hopes + refunds > tolls
    # In a swap of like columns the two errors cancel, so the model's own word counts too.
    is_hopeful[:-1, :-1] |= net[:-1, :-1] > 0
    net[~is_hopeful] = -np.inf
    places = np.arange(net.size).reshape(net.shape)
    kinds = places[-1, :-1], places[:-1, -1], places[:-1, :-1].ravel()
    best = np.concatenate([kind[highest(net.flat[kind], _N_TRIED)] for kind in kinds])
    return [divmod(int(at), net.shape[1]) for at in best[highest(net.flat[best], len(best))]]
