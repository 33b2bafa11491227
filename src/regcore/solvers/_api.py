"""`solve`, `path` and `basis_pursuit`."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from regcore._matrix import check_new_rows
from regcore._progress import Progress
from regcore._results import Fit, Path
from regcore._validation import Bounds, check_count, check_finite, check_number
from regcore.losses import Loss
from regcore.penalties import Penalty
from regcore.solvers._arguments import Encoding
from regcore.solvers._drive import (
    EarlyStop,
    Grid,
    as_fit,
    assemble_path,
    solve_in_ball,
    solve_problem,
)
from regcore.solvers._problem import Problem, read_problem
from regcore.solvers._pursuit import pursue
from regcore.solvers._relax import blend, check_refits, check_relax, refit
from regcore.solvers._scoring import HeldOut, Judge
from regcore.solvers._solutions import warn_if_short
from regcore.solvers._start import start_run


def solve(
    X: Any,
    y: ArrayLike | None = None,
    alpha: float | None = None,
    *,
    radius: float | None = None,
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

    Given a `radius` in place of alpha, it minimises the loss alone subject to norm(w) <= radius.
    The fit's `alpha` is then the one that gives the same coefficients, or 0 if the ball is slack.

    Args:
        X: An array, a SciPy sparse matrix, a pandas or polars frame, or a Dask array or frame. It
            is never changed. An `Accumulator` stands for both X and y.
        y: The target, or one column per target; or for a classifier, any labels.
        alpha: The penalty's strength; by default 1. With squared loss, 0 gives the fit of least
            norm.
        radius: The most that the penalty's norm may be, over all targets together. For "l2" that
            is the norm itself, not its square; for "l0", the number of nonzeros.
        loss: "squared", "logistic", "multinomial", "poisson", "gamma", "hinge", "squared_hinge",
            or an object from `regcore.losses`.
        penalty: "l0", "l1", "l2", "l21", "nuclear", or an object from `regcore.penalties`.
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
    if alpha is not None and radius is not None:
        raise ValueError("give alpha or radius, not both: each determines the other")
    problem = read_problem(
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
    if radius is None:
        return solve_problem(problem, 1.0 if alpha is None else check_number("alpha", alpha), init)
    is_endless = isinstance(radius, Real) and radius == np.inf
    return solve_in_ball(problem, np.inf if is_endless else check_number("radius", radius), init)


def basis_pursuit(
    X: Any,
    y: ArrayLike,
    sigma: float = 0.0,
    *,
    tol: float = 1e-6,
    max_iter: int = 1000,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """Minimise |w|_1 subject to |y - Xw|_2 <= sigma, with no intercept.

    The fit's `objective` is |w|_1, and its `gap` comes from a feasible point of the dual. Its
    `alpha` is that of the lasso with the same coefficients, and is 0 when sigma is.

    Args:
        y: A vector.
        sigma: The most that the residual's length may be. It is not divided by the number of rows.
            With 0, the equations hold to rounding.

    The other arguments are those of `solve`.

    Raises:
        ValueError: If no coefficients come within sigma of y.
    """
    sigma = check_number("sigma", sigma)
    problem = Problem(
        X,
        y,
        fit_intercept=False,
        tol=tol,
        max_iter=max_iter,
        n_threads=n_threads,
        progress=progress,
    )
    if problem.output_shape:
        raise ValueError(f"y must be a vector, not shape {problem.y.shape}")
    with problem.threads as team, Progress(progress, None, team):
        point, solutions = pursue(problem, sigma, team)
    warn_if_short(problem, np.array(point.alpha), solutions.records, "basis pursuit", depth=3)
    return as_fit(problem, solutions, float(point.alpha), sigma=sigma, norm=point.norm)


def path(
    X: Any,
    y: ArrayLike | None = None,
    alphas: int | ArrayLike = 100,
    *,
    eps: float | None = None,
    max_features: int | None = None,
    validation: tuple[Any, ...] | None = None,
    scoring: Any = None,
    patience: int = 10,
    relax: float = 0.0,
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
        validation: Held-out rows, as (X, y), (X, y, weights) or (X, y, weights, offset). The path
            ends once `patience` alphas in a row have not improved on their best score.
        scoring: A scikit-learn scorer, or its name, for those rows. By default their mean loss.
        relax: From 0 to 1: blend each fit with this share of the unpenalised fit on the features
            that it chooses.

    The other arguments are those of `solve`.
    """
    problem = read_problem(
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
    grid, share = Grid(problem, alphas, eps, max_features), check_relax(relax, problem)
    early_stop, scores = _early_stop(problem, validation, scoring, patience), None
    with problem.threads as team, Progress(progress, grid.n_solves * (1 + bool(share)), team):
        run = start_run(problem, team)
        if share:
            check_refits(run.problem)
        if early_stop is None:
            reached, solutions = grid.solve(run)
        else:
            reached, solutions, scores = early_stop.solve(
                run, grid, lambda part: blend(part, refit(run, part), share) if share else part
            )
        refitted = refit(run, solutions) if share else None
        result = assemble_path(run, reached, solutions, refitted, share, scores)
    records = (blend(solutions, refitted, share) if refitted else solutions).records
    warn_if_short(problem, reached[:, None], records, depth=3)
    return result


def _early_stop(problem: Problem, validation: Any, scoring: Any, patience: Any) -> EarlyStop | None:
    patience = check_count("patience", patience)
    if validation is None:
        if scoring is not None:
            raise ValueError("scoring needs validation rows to score")
        return None
    if not isinstance(validation, tuple | list) or not 2 <= len(validation) <= 4:
        raise TypeError("validation must be (X, y), (X, y, weights) or (X, y, weights, offset)")
    X, y, weights, offset = [*validation, None, None][:4]
    try:
        if offset is None and problem.has_offset:
            raise ValueError("the fit has an offset, so this must be (X, y, weights, offset)")
        rows = read_problem(
            X,
            y,
            loss=problem.loss,
            sample_weight=weights,
            offset=offset,
            penalty="l2",
            like=Encoding(problem.levels, problem.classes),
        )
        check_new_rows(
            rows.n_features, rows.feature_names, problem.n_features, problem.feature_names
        )
        if rows.output_shape != problem.output_shape:
            raise ValueError(
                f"y has shape {(rows.n_rows, *rows.output_shape)}, unlike the y of the fit"
            )
        if not rows.is_remote:
            check_finite("X", rows.X if isinstance(rows.X, np.ndarray) else rows.X.data)
            check_finite("y", rows.y)
    except (TypeError, ValueError) as error:
        raise type(error)(f"validation: {error}") from None
    rows = rows.replace(factors=problem.factors).with_penalty(problem.penalty)
    return EarlyStop(HeldOut(rows), Judge(scoring), patience)
