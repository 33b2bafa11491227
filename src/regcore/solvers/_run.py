"""Drive the engine over a problem's targets and alphas."""

import math
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regcore import _validation as check
from regcore._engine import Solver, Status
from regcore._matrix import check_memory
from regcore._progress import Progress
from regcore._team import Team
from regcore._validation import Floats
from regcore.solvers._problem import Problem

# What a path keeps for each point, beside its nonzeros.
_BYTES_PER_POINT = 600


class Point(NamedTuple):
    """The solution for one target at one alpha."""

    features: NDArray[np.intc]
    values: Floats
    intercept: float
    objective: float
    gap: float
    status: int
    n_iter: int
    method: str


class Run:
    """One engine, whose working set and Gram serve every target and alpha."""

    def __init__(self, problem: Problem, team: Team) -> None:
        self._problem = problem
        self.design = problem.design(team)
        penalty = problem.penalty_kernel(problem.penalty, self.design)
        self._solver = Solver(self.design, penalty, problem.tol, problem.max_iter)
        self._target = 0

    def _turn_to(self, target: int, alpha: float, init: Floats | None = None) -> None:
        if target != self._target:
            self.design.set_target(self._problem.targets[target])
            self._problem.check_target(self.design, target)
        if target != self._target or init is not None:
            self._solver.restart(alpha, init)
        self._target = target

    def alpha_max(self) -> float:
        """The least alpha that gives the null model for every target."""
        problem, most = self._problem, 0.0
        penalty = problem.penalty_kernel(problem.penalty._for_grid(), self.design)
        for target in range(len(problem.targets)):
            self._turn_to(target, math.inf)
            most = max(most, self._solver.alpha_max(penalty))
        return most

    def follow(
        self, target: int, alphas: list[float], init: Floats | None = None
    ) -> Iterator[Point]:
        """Solve for one target at each alpha in turn."""
        problem = self._problem
        self._turn_to(target, alphas[0], init)
        problem.check_faint_features(self.design, alphas[-1])
        horizon = len(alphas) * (len(problem.targets) - target)
        for alpha in alphas:
            horizon -= 1
            point = Point(*self._solver.solve(alpha, min(horizon, 10**6)))
            if problem.bounds and problem.standardize:
                # Undoing the scale can round a coefficient past its bound.
                lower, upper = (side[point.features] for side in problem.bounds)
                point.values.clip(lower, upper, out=point.values)
            yield point


def solve_targets(problem: Problem, alpha: Any, init: Any = None) -> tuple[Floats, list[Point]]:
    """The coefficients at one alpha, a row for each target, and each target's solution."""
    alpha = check.check_number("alpha", alpha)
    starts = _as_starts("init", init, problem)
    coef = np.zeros((len(problem.targets), problem.n_features))
    points: list[Point] = []
    with problem.threads as team, Progress(problem.progress, len(coef), team) as progress:
        run = Run(problem, team)
        for target, start in enumerate(starts):
            (point,) = run.follow(target, [alpha], start)
            coef[target].put(point.features, point.values)
            points.append(point)
            progress.advance(1)
    _warn_if_short(problem, [alpha], [points])
    return coef, points


def solve_grid(
    problem: Problem, alphas: Any, eps: Any, max_features: Any, init: Any = None
) -> tuple[Floats, list[list[Point]]]:
    """The alphas reached, and at each one every target's solution."""
    if eps is None:
        eps = 1e-2 if _effective_rows(problem) < problem.n_features else 1e-4
    if not check.check_number("eps", eps, most=1):
        raise ValueError("eps must be positive, not 0")
    if max_features is not None:
        max_features = check.check_count("max_features", max_features, least=0)
    grid = None if np.isscalar(alphas) else check.as_alphas(alphas)
    n_alphas = check.check_count("alphas", alphas) if grid is None else len(grid)
    starts = _as_starts("coef_init", init, problem)
    n_points = n_alphas * len(starts)
    check_memory(_BYTES_PER_POINT * n_points, f"a path of {n_alphas:,} alphas")
    with problem.threads as team, Progress(problem.progress, n_points, team) as progress:
        run = Run(problem, team)
        if grid is None:
            # If no feature can help at all, any alpha gives the null model.
            grid = (run.alpha_max() or 1.0) * float(eps) ** np.linspace(0, 1, n_alphas)
        points: list[list[Point]] = [[] for _ in grid]
        for target, start in enumerate(starts):
            for i, point in enumerate(run.follow(target, grid[: len(points)].tolist(), start)):
                points[i].append(point)
                progress.advance(1)
                if max_features is not None and _count_features(points[i]) > max_features:
                    if not i:
                        raise ValueError(
                            f"max_features is {max_features}, but even the largest alpha keeps more"
                        )
                    del points[i:]
                    break
    grid = grid[: len(points)]
    _warn_if_short(problem, grid, points)
    return grid, points


def _effective_rows(problem: Problem) -> int:
    return problem.n_rows if problem.weights is None else int(np.count_nonzero(problem.weights))


def _count_features(points: list[Point]) -> int:
    return len(np.unique(np.concatenate([point.features for point in points])))


def _as_starts(name: str, init: Any, problem: Problem) -> list[Any]:
    """A starting point, or None, for each target."""
    if init is None:
        return [None] * len(problem.targets)
    coef = check.as_floats(name, getattr(init, "coef", init))
    shape = *problem.output_shape, problem.n_features
    if np.atleast_2d(coef).shape != (len(problem.targets), problem.n_features):
        raise ValueError(f"{name} has shape {coef.shape}, but the coefficients have shape {shape}")
    check.check_finite(name, coef)
    return list(np.atleast_2d(coef))


def _warn_if_short(problem: Problem, alphas: Any, points: list[list[Point]]) -> None:
    short = [(i, point) for i, row in enumerate(points) for point in row if point.status]
    if not short:
        return
    from sklearn.exceptions import ConvergenceWarning

    i, point = short[0]
    reason = (
        f"max_iter={problem.max_iter} was reached; raise it"
        if point.status == Status.OUT_OF_ITERATIONS
        else "rounding error allows no further progress; raise tol or alpha, standardize, drop "
        "nearly dependent columns, or centre data whose mean dwarfs its spread"
    )
    others = f" ({len(short) - 1} more fits also stopped short)" if len(short) > 1 else ""
    warnings.warn(
        f"the fit at alpha={alphas[i]:.4g} did not converge: its gap is {point.gap:.3g}, above "
        f"tol * objective = {problem.tol * point.objective:.3g}, and {reason}{others}",
        ConvergenceWarning,
        stacklevel=4,
    )
