"""Basis pursuit: the least |w|_1 with |y - Xw|_2 <= sigma."""

import math

import numpy as np
from scipy import sparse

from regcore._ledger import Status
from regcore._matrix import Matrix, for_kernels
from regcore._prediction import multiply_rows
from regcore._team import Team
from regcore._validation import EPSILON, Floats
from regcore.solvers._frontier import Frontier, Trial
from regcore.solvers._pivots import Pivots
from regcore.solvers._problem import Problem
from regcore.solvers._solutions import Solutions
from regcore.solvers._squared import SquaredRun

# Beside the alpha of the null model: the least that the search starts at, that it follows the last
# face down to, and at which a lasso's objective is still well above its rounding.
_DEEPEST_START, _DEEPEST_LIMIT, _DEEPEST = 1e-2, 1e-4, 1e-8
# Equations are rescaled if their lengths differ by more than this factor.
_MOST_ROW_SPREAD = 100
_PIVOTS_PER_ITERATION = 20


class Pursuit(Frontier):
    """Searches along the lasso's path. That ends short of alpha = 0, so `Pivots` may finish."""

    power = 2
    run: SquaredRun

    def __init__(self, run: SquaredRun, sigma: float) -> None:
        super().__init__(run, sigma)
        self.sigma, self.y = sigma, run.problem.targets[0]
        self.length = math.sqrt(2 * len(self.y) * run.design.null_loss)
        self.top = run.alpha_max()

    def level(self, trial: Trial) -> float:
        """The gap has an allowance for the rounding in the loss, so this is an upper bound."""
        return math.sqrt(2 * len(self.y) * (trial.loss + trial.records["gap"][0]))

    def cost(self, trial: Trial) -> float:
        return trial.norm

    def stake(self, trial: Trial) -> float:
        return trial.alpha * trial.norm

    def offset(self, trial: Trial, is_near: bool) -> float:
        ratio = self.level(trial) / self.limit if self.limit else math.inf
        return ratio * ratio - 1 if is_near else math.log(max(ratio, EPSILON))

    def least_cost(self, alpha: float, least_objective: float) -> float:
        return (least_objective - self.sigma**2 / (2 * len(self.y))) / alpha

    def is_over(self) -> bool:
        """Whether the last face is reached, and the limit is too far down it to search for."""
        old, new = self.recent[0], self.recent[-1]
        if new.alpha <= _DEEPEST * self.top or old is new or not new.has_signs_of(old):
            return new.alpha <= _DEEPEST * self.top
        is_last = new.loss <= 1.001 * old.loss * (new.alpha / old.alpha) ** 2
        return is_last and not self.secant(True) > _DEEPEST_LIMIT * self.top

    def _descend(self) -> Status:
        # The residual falls no faster than alpha, so the answer's alpha is no larger than this.
        return self.search((self.top or 1.0) * max(self.sigma / self.length, _DEEPEST_START))

    def _finish(self) -> tuple[Pivots, Status]:
        """A few pivots nearly always do. If not, y has detail too faint for the lasso to have seen.

        So it is shown a y with the same detail, in which the large coefficients are cut down.
        """
        search, most_steps = self, _PIVOTS_PER_ITERATION * self.problem.max_iter
        while True:
            pivots = Pivots(search.run, self.y, self.sigma, search.recent[-1].coef[0])
            if (status := pivots.run(_PIVOTS_PER_ITERATION)) != Status.OUT_OF_ITERATIONS:
                return pivots, status
            y = pivots.cut_down()
            if not self.sigma < np.linalg.norm(y) < search.length / 10:
                return pivots, pivots.run(most_steps)
            search = Pursuit(_run_on(self.problem, self.run.team, self.problem.X, y), self.sigma)
            search._descend()

    def find(self) -> tuple[Trial, Status] | None:
        """None if no feasible point was found."""
        if self.length <= self.sigma:
            zero = self.solve(2 * self.top or 1.0)
            return Trial(self.top, zero.dense(), np.zeros(1), 0, 0.0, zero.records[0]), Status(0)
        status, best = self._descend(), self.best()
        if best is not None:
            best = best._replace(norm=self.gauge(best.coef))
            if status == Status.OUT_OF_ITERATIONS or not (status or self.is_small):
                return best, status
        last, (pivots, status) = self.recent[-1], self._finish()
        self.bound = max(self.bound, pivots.bound())
        if pivots.coef is not None and not (status and best):
            coef = pivots.coef[None]
            found = last._replace(alpha=pivots.alpha, coef=coef, norm=self.gauge(coef))
            if best is None or self.is_certified(found) or found.norm < best.norm:
                best = found
        if best is None:
            return None
        return best, Status.CONVERGED if self.is_certified(best) else status or Status.STALLED


def pursue(problem: Problem, sigma: float, team: Team) -> tuple[Trial, Solutions]:
    run = SquaredRun(problem, team)
    problem.check_faint_features(run.design, 0.0)
    pursuit = Pursuit(run if sigma else _with_even_rows(run), sigma)
    if (found := pursuit.find()) is None:
        found = _least_squares(pursuit, SquaredRun(problem, team))
    return found[0], pursuit.as_solutions(*found)


def _with_even_rows(run: SquaredRun) -> SquaredRun:
    """Equations may be scaled freely, and the lasso would be slow to notice a faint one."""
    X, y = run.problem.X, run.problem.targets[0]
    if isinstance(X, np.ndarray):
        squares = np.einsum("ij,ij->i", X, X, dtype=np.float64)
    else:
        squares = np.bincount(X.indices, np.square(X.data, dtype=np.float64), len(y))
    lengths = np.sqrt(np.where(squares, squares, squares.max()))
    if lengths.max() <= _MOST_ROW_SPREAD * lengths.min():
        return run
    # Powers of two, which round nothing.
    gains = np.ldexp(1.0, -np.frexp(lengths / lengths.max())[1])
    X = (X if isinstance(X, np.ndarray) else sparse.csc_array(X)) * gains[:, None]
    return _run_on(run.problem, run.team, for_kernels(X), y * gains)


def _run_on(problem: Problem, team: Team, X: Matrix, y: Floats) -> SquaredRun:
    return SquaredRun(problem.replace(X=X, y=y[:, None], targets=[y]), team)


def _least_squares(pursuit: Pursuit, run: SquaredRun) -> tuple[Trial, Status]:
    """The last resort, which is feasible if anything is."""
    solutions, y = run.solve(np.zeros((1, 1))), run.problem.targets[0]
    coef = solutions.dense()
    residual = float(np.linalg.norm(y - multiply_rows(run.problem.X, None, coef[0])))
    size = np.linalg.norm(y) + np.linalg.norm(coef * run.design.norms) * math.sqrt(len(y))
    if residual > pursuit.sigma + 16 * run.design.rounding * size:
        raise ValueError(
            f"the system is infeasible: the least residual |y - Xw| is {residual:.6g}, and sigma "
            f"is {pursuit.sigma:.6g}"
        )
    point = pursuit.recent[-1]._replace(alpha=0.0, coef=coef, norm=pursuit.gauge(coef))
    return point, Status.CONVERGED if pursuit.is_certified(point) else Status.STALLED
