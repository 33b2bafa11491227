"""The search over alpha that turns penalised fits into a constrained one."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regcore._ledger import Status
from regcore._validation import Floats
from regcore.solvers._norms import Gauge
from regcore.solvers._run import Run
from regcore.solvers._solutions import Solutions

# The share of the gap allowed that a penalised solve may use.
_INNER_SHARE = 0.4
# A small problem is taken to rounding. It has at most this many entries, times outputs.
SMALL_SIZE = 30_000
_EXACT_MISS = 1e-13
# Alphas within this ratio are near enough for the frontier to be taken as straight.
_NEAR = 1.3
# Toward smaller alphas, where an overshoot is dear, a step starts as no longer than this ratio.
_FIRST_STRIDE, _LONGEST_STRIDE = 4.0, 1e4
LEAST_ALPHA = 1e-280
# A search takes about this many solves.
_PLAN = np.geomspace(1, 0.1, 9)
# So many trials without progress end a search that is certified, or whose bracket is this narrow.
_MOST_IDLE_TRIALS, _NARROW = 4, 1e-6


class Trial(NamedTuple):
    """A penalised solution, or a point between two. `coef` has a row for each output."""

    alpha: float
    coef: Floats
    intercepts: Floats
    loss: float
    norm: float
    records: NDArray[Any]

    def toward(self, other: Trial, share: float) -> Trial:
        """The point on the line between them. By convexity its loss and norm are upper bounds."""
        pairs: Any = zip(self[:-1], other[:-1], strict=True)
        values: list[Any] = [*(a + share * (b - a) for a, b in pairs), self.records]
        return Trial(*values)

    def is_unproven(self) -> bool:
        """Whether it stalled with a gap of most of its objective."""
        is_wide = self.records["gap"].sum() > self.records["objective"].sum() / 2
        return bool(is_wide and (self.records["status"] == Status.STALLED).any())

    def has_signs_of(self, other: Trial) -> bool:
        return np.array_equal(np.sign(self.coef), np.sign(other.coef))


class Frontier(ABC):
    """Finds where the trade-off between loss and norm meets a limit on one of them.

    One is the `level`, which may not pass the limit, and the other the `cost`, to be minimised. A
    solve at alpha proves that loss + alpha * penalty >= objective - gap everywhere, which at the
    limit is a lower bound on the cost. Between a trial on each side of the limit lies a feasible
    point, whose cost is an upper bound. The search ends when the two bounds meet.

    Alphas come from a secant, in variables that make the frontier straight: exactly so for the
    lasso between changes of sign. Bisection takes over when that makes no headway.
    """

    # `offset` is nearly linear in this power of alpha.
    power = 1
    # Whether, from afar, it moves no faster than the logarithm of alpha.
    has_bounded_slope = True
    most_alpha = 1 / LEAST_ALPHA

    def __init__(self, run: Run, limit: float) -> None:
        self.run, self.problem, self.limit, self.gauge = run, run.problem, limit, Gauge(run)
        problem = self.problem
        self.scale, self.degree = problem.penalty._ball() or (1.0, 1.0)
        self.is_small = problem.n_entries * problem.y.shape[1] <= SMALL_SIZE
        self.bound, self.n_trials = 0.0, 0
        # The gap that rounding forces on the bound, if the last solve has met with it.
        self.floor = 0.0
        # The last trial, after the one that makes the best secant with it.
        self.recent: list[Trial] = []
        # The nearest trials on each side of the limit.
        self.inside: Trial | None = None
        self.outside: Trial | None = None
        self._stride = _FIRST_STRIDE

    @abstractmethod
    def level(self, trial: Trial) -> float: ...

    @abstractmethod
    def cost(self, trial: Trial) -> float: ...

    @abstractmethod
    def offset(self, trial: Trial, is_near: bool) -> float:
        """Rises with alpha, through zero at the limit. From afar, it is linear in log alpha."""

    @abstractmethod
    def least_cost(self, alpha: float, least_objective: float) -> float:
        """The bound on the cost that one on the penalised objective gives."""

    @abstractmethod
    def stake(self, trial: Trial) -> float:
        """The cost's term in the penalised objective."""

    @abstractmethod
    def is_over(self) -> bool:
        """Whether to stop, while every trial has called for a smaller alpha."""

    def goal(self, cost: float) -> float:
        """The gap that counts as converged."""
        return self.problem.tol * cost

    def is_certified(self, trial: Trial) -> bool:
        return self.cost(trial) - self.bound <= self.goal(self.cost(trial))

    def best(self) -> Trial | None:
        """The feasible point of least cost that the trials give."""
        inside, outside = self.inside, self.outside
        if inside is None or outside is None:
            return inside
        low, high = self.level(inside), self.level(outside)
        if self.limit - low <= high - self.limit:
            return inside.toward(outside, (self.limit - low) / (high - low))
        return outside.toward(inside, (high - self.limit) / (high - low))

    def as_solutions(self, point: Trial, status: Status) -> Solutions:
        """With the cost as the objective, in the first output's record."""
        records = np.zeros_like(point.records)[None]
        records["intercept"], records["method"] = point.intercepts, point.records["method"]
        gap = max(self.cost(point) - self.bound, 0) + 0 * point.records["gap"].sum()
        first = records[0, 0]
        first["objective"], first["gap"] = self.cost(point), gap
        first["status"], first["n_iter"] = status, max(self.n_trials, 1)
        return Solutions.of(records, point.coef)

    def search(self, alpha: float) -> Status:
        """Start at this alpha. The status is that of `best`."""
        least_gap = least_miss = math.inf
        n_idle = n_stalled = 0
        while alpha >= LEAST_ALPHA:
            trial = self._try(min(alpha, self.most_alpha))
            best, miss = self.best(), abs(self.level(trial) / self.limit - 1 if self.limit else 1)
            is_certified = best is not None and self.is_certified(best)
            if is_certified and min(miss, least_miss) <= self._precision(trial):
                break
            # Where solves prove nothing, those at still smaller alphas will not either.
            n_stalled = n_stalled + 1 if best and not self.outside and trial.is_unproven() else 0
            if n_stalled == _MOST_IDLE_TRIALS:
                break
            if self.inside and self.outside and best:
                gap = self.cost(best) - self.bound
                is_better = miss < 0.7 * least_miss or (gap < least_gap / 2 and not is_certified)
                n_idle, least_gap = 0 if is_better else n_idle + 1, min(least_gap, gap)
                is_narrow = abs(self.inside.alpha / self.outside.alpha - 1) < _NARROW
                if n_idle >= _MOST_IDLE_TRIALS and (is_certified or is_narrow):
                    break
            elif self.is_over() if self.offset(trial, True) >= 0 else alpha >= self.most_alpha:
                break
            # Only a feasible point can be returned, so the search does not give up without one.
            if best is not None or self.offset(trial, True) >= 0:
                if (trial.records["status"] == Status.UNBOUNDED).any():
                    return Status.UNBOUNDED
                if self.n_trials >= self.problem.max_iter:
                    return Status.CONVERGED if is_certified else Status.OUT_OF_ITERATIONS
            least_miss, alpha = min(least_miss, miss), self._next_alpha(n_idle)
        if (best := self.best()) is not None and self.is_certified(best):
            return Status.CONVERGED
        return Status(self.recent[-1].records["status"].max() or Status.STALLED)

    def _precision(self, trial: Trial) -> float:
        """How near the limit a trial must come. Coefficients err by the root of their gap."""
        if self.is_small:
            return _EXACT_MISS
        share = trial.records["gap"].sum() / (trial.records["objective"].sum() or 1)
        return math.sqrt(np.fmin(share, self.problem.tol)) / 10

    def solve(self, alpha: float) -> Solutions:
        return self.solve_from(alpha, None)

    def solve_from(self, alpha: float, inits: Any, is_planned: bool = False) -> Solutions:
        """A run that expects more alphas invests in a Gram or a spectrum, but polishes less."""
        planned = alpha * _PLAN if is_planned or not self.is_small else None
        return self.run.solve(np.array([[alpha]]), inits, None, planned)

    def read(self, alpha: float, solutions: Solutions) -> Trial:
        """Take note of the bound that the solutions prove."""
        records, coef = solutions.records[0], solutions.dense()
        # A loss with no dual has no gap, and the search then steers as if its solves were exact.
        gaps = np.where(np.isnan(records["gap"]), 0, records["gap"])
        least = self.least_cost(alpha, float((records["objective"] - gaps).sum()))
        self.bound = max(self.bound, least)
        loss = float(records["loss"].sum())
        return Trial(alpha, coef, records["intercept"], loss, self.gauge(coef), records)

    def _try(self, alpha: float) -> Trial:
        share = _INNER_SHARE
        if self.recent and (objective := self.recent[-1].records["objective"].sum()):
            share *= self.stake(self.recent[-1]) / objective or 1
        self.run.search_with(share * self.problem.tol)
        trial = self.read(alpha, self.solve(alpha))
        gap, objective = trial.records["gap"].sum(), trial.records["objective"].sum()
        is_rounding = gap > self.run.problem.tol * objective and not trial.records["status"].any()
        self.floor = gap / _INNER_SHARE if is_rounding else 0.0
        if self.level(trial) <= self.limit:
            self.inside = trial
        else:
            self.outside = trial
        if self.inside and self.outside:
            self.recent.sort(key=lambda each: -abs(self.offset(each, False)))
        self.recent, self.n_trials = [*self.recent[-1:], trial], self.n_trials + 1
        return trial

    def secant(self, is_near: bool) -> float:
        """The alpha at which the recent trials put the limit: 0 if never, NaN if unknown."""
        if len(self.recent) < 2:
            return math.nan
        (old, new), power = self.recent, self.power
        before, now = self.offset(old, is_near), self.offset(new, is_near)
        if not 0 < (now - before) * (new.alpha - old.alpha) < math.inf:
            return math.nan
        length, ratio = now / (now - before), old.alpha / new.alpha
        if is_near:
            return float(new.alpha * max(1 + length * (ratio**power - 1), 0) ** (1 / power))
        return new.alpha * math.exp(max(-100, min(length * math.log(ratio), 100)))

    def _next_alpha(self, n_idle: int) -> float:
        last, alpha = self.recent[-1], self.secant(True)
        on_one_face = (
            self.problem.penalty._is_sparse()
            and len(self.recent) > 1
            and last.has_signs_of(self.recent[0])
        )
        alphas = alpha, last.alpha, self.recent[0].alpha
        if not (on_one_face or max(alphas) < _NEAR * min(alphas)):
            alpha = self.secant(False)
        if self.inside and self.outside:
            ends = sorted([self.inside, self.outside], key=lambda each: each.alpha)
            return self._safeguarded(math.nan if n_idle and not n_idle % 2 else alpha, *ends)
        stride = self._stride
        if on_one_face or not self.problem.penalty._is_sparse() or self.n_trials > 8:
            self._stride = min(stride * stride, _LONGEST_STRIDE)
        if self.has_bounded_slope and abs(offset := self.offset(last, False)) < math.inf:
            # No step of this length can overshoot.
            stride = max(stride, math.exp(min(abs(offset), math.log(_LONGEST_STRIDE))))
        if self.offset(last, True) < 0:
            return min(alpha, last.alpha * stride**4) if alpha > last.alpha else last.alpha * stride
        return max(alpha, last.alpha / stride) if alpha < last.alpha else last.alpha / stride

    def _safeguarded(self, alpha: float, low: Trial, high: Trial) -> float:
        """That alpha if it is in the bracket, and otherwise one that splits the bracket."""
        if not low.alpha <= alpha <= high.alpha and high.alpha <= _FIRST_STRIDE * low.alpha:
            # Where the two ends score the same, which is where the norm jumps if it does.
            rise = self.scale * (low.norm**self.degree - high.norm**self.degree)
            alpha = (high.loss - low.loss) / rise if rise else math.nan
        if not low.alpha <= alpha <= high.alpha:
            return math.sqrt(low.alpha) * math.sqrt(high.alpha)
        # A limit next to the null model is lost in the rounding of alpha.
        return alpha if alpha < (1 - 1e-15) * high.alpha else max(low.alpha, (1 - 1e-12) * alpha)
