"""`solve` and `path`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from regcore._results import Fit, Path
from regcore._validation import Bounds, Floats
from regcore.losses import Loss
from regcore.penalties import Penalty
from regcore.solvers._problem import Problem
from regcore.solvers._run import Point, solve_grid, solve_targets


def solve(
    X: Any,
    y: ArrayLike,
    alpha: float = 1.0,
    *,
    loss: str | Loss = "squared",
    penalty: str | Penalty = "l1",
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    penalty_factor: ArrayLike | None = None,
    bounds: Bounds | None = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    tol: float = 1e-6,
    max_iter: int = 1000,
    n_threads: int | None = None,
    progress: bool | None = None,
    init: ArrayLike | Fit | None = None,
) -> Fit:
    """Fit a regularised linear model at one alpha; the lasso by default.

    With s the row weights, this minimises over w and b

        sum_i s_i * loss(y_i, x_i.w + b + offset_i) / sum_i s_i  +  alpha * penalty(w)

    and stops when the duality gap, an upper bound on the distance to that minimum, is at most
    `tol` times the objective. A fit that stops short warns and says why.

    Args:
        X: An array, a SciPy sparse matrix, or a pandas or polars frame. It is never changed.
        y: The target, or one column per target.
        alpha: The penalty's strength; 0 is least squares.
        loss: "squared", or an object from `regcore.losses`.
        penalty: "l1", "l2", or an object from `regcore.penalties`.
        sample_weight: A non-negative weight for each row. Whole weights equal repeated rows.
        offset: A known term of each row's linear predictor.
        penalty_factor: Multiplies each feature's penalty: 0 frees it, and inf excludes it.
        bounds: (lower, upper) for the coefficients, each None, a number or one per feature.
        fit_intercept: Whether to fit b, which is never penalised.
        standardize: Penalise as if each column had unit weighted variance. The coefficients and
            bounds stay in the units of X.
        tol: The gap, relative to the objective, that counts as converged.
        max_iter: The most outer iterations.
        n_threads: By default, every core that the process may use, up to OMP_NUM_THREADS.
        progress: Whether to show a bar. By default, only on a terminal and after two seconds.
        init: Coefficients, or a `Fit`, to start from.
    """
    problem = Problem(
        X,
        y,
        loss=loss,
        penalty=penalty,
        sample_weight=sample_weight,
        offset=offset,
        penalty_factor=penalty_factor,
        bounds=bounds,
        fit_intercept=fit_intercept,
        standardize=standardize,
        tol=tol,
        max_iter=max_iter,
        n_threads=n_threads,
        progress=progress,
    )
    coef, points = solve_targets(problem, alpha, init)
    _, _, intercepts, objectives, gaps, statuses, n_iters, methods = zip(*points, strict=True)
    return Fit(
        coef=coef if problem.output_shape else coef[0],
        intercept=np.array(intercepts) if problem.output_shape else intercepts[0],
        alpha=float(alpha),
        objective=sum(objectives),
        gap=sum(gaps),
        converged=not any(statuses),
        n_iter=max(n_iters),
        method=methods[-1],
        feature_names=problem.feature_names,
    )


def path(
    X: Any,
    y: ArrayLike,
    alphas: int | ArrayLike = 100,
    *,
    eps: float | None = None,
    max_features: int | None = None,
    loss: str | Loss = "squared",
    penalty: str | Penalty = "l1",
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    penalty_factor: ArrayLike | None = None,
    bounds: Bounds | None = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    tol: float = 1e-6,
    max_iter: int = 1000,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Path:
    """Fit the problem of `solve` at many alphas, from the largest down, and certify each.

    Args:
        alphas: The values, in any order; or how many, spaced evenly on a log scale from the least
            alpha that gives the null model (for ridge, that of `L1L2(1e-3)`).
        eps: The ratio of that grid's last alpha to its first: by default 1e-2 if X has fewer rows
            than features, and otherwise 1e-4.
        max_features: End the path before the first alpha that chooses more features than this.

    The other arguments are those of `solve`.
    """
    problem = Problem(
        X,
        y,
        loss=loss,
        penalty=penalty,
        sample_weight=sample_weight,
        offset=offset,
        penalty_factor=penalty_factor,
        bounds=bounds,
        fit_intercept=fit_intercept,
        standardize=standardize,
        tol=tol,
        max_iter=max_iter,
        n_threads=n_threads,
        progress=progress,
    )
    return assemble_path(problem, *solve_grid(problem, alphas, eps, max_features))


def assemble_path(problem: Problem, alphas: Floats, points: list[list[Point]]) -> Path:
    features, values, intercepts, objectives, gaps, statuses, n_iters, methods = zip(
        *(point for row in points for point in row), strict=True
    )
    by_alpha = len(alphas), len(problem.targets)
    return Path(
        alphas=alphas,
        intercepts=np.reshape(intercepts, (len(alphas), *problem.output_shape)),
        objectives=np.reshape(objectives, by_alpha).sum(axis=1),
        gaps=np.reshape(gaps, by_alpha).sum(axis=1),
        converged=np.reshape(statuses, by_alpha).max(axis=1) == 0,
        n_iters=np.reshape(n_iters, by_alpha).max(axis=1),
        methods=methods[by_alpha[1] - 1 :: by_alpha[1]],
        n_features=problem.n_features,
        feature_names=problem.feature_names,
        _values=np.concatenate(values),
        _features=np.concatenate(features),
        _starts=np.cumsum([0, *map(len, values)]),
    )
