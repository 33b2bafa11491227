"""`enet_path` and `lasso_path`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from regcore._progress import Progress
from regcore.penalties import L1L2, L21
from regcore.solvers._drive import Grid, as_inits
from regcore.solvers._problem import read_problem
from regcore.solvers._solutions import warn_if_short
from regcore.solvers._start import start_run

_PASSED_ON = frozenset({"tol", "max_iter", "sample_weight"})
_IGNORED = frozenset({"random_state", "selection", "do_screening", "early_stopping"})


def enet_path(
    X: Any,
    y: ArrayLike,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int = 100,
    alphas: int | ArrayLike | None = None,
    precompute: Any = "auto",
    Xy: ArrayLike | None = None,
    copy_X: bool = True,
    coef_init: ArrayLike | None = None,
    verbose: bool | int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    **params: Any,
) -> tuple[Any, ...]:
    """The elastic-net path without an intercept: a drop-in for scikit-learn's.

    At each alpha this minimises, with r = l1_ratio,

        |y - Xw|^2 / (2 n)  +  alpha * (r |w|_1 + (1 - r) |w|^2 / 2)

    until the duality gap is at most `tol` times that objective. If y has several columns, the
    problem is that of `MultiTaskElasticNet`.

    Args:
        X, y: The data.
        l1_ratio: The share of the L1 penalty, from 0 to 1.
        eps, alphas: As in `regcore.path`. If `alphas` is None, `n_alphas` is their number.
        coef_init: Coefficients to start from.
        verbose: Show a progress bar.
        return_n_iter: Also return the iteration counts.
        positive: Keep the coefficients non-negative. Only for one target.
        precompute, Xy, copy_X, check_input: Accepted, and change nothing.
        params: `tol`, `max_iter` and `sample_weight`, as in `regcore.solve`. `random_state`,
            `selection`, `do_screening` and `early_stopping` change nothing.

    Returns:
        The alphas, largest first; the coefficients, (n_features, n_alphas), or if y has columns
        (n_targets, n_features, n_alphas); and the gaps.
    """
    if unknown := params.keys() - _PASSED_ON - _IGNORED:
        raise ValueError(f"unexpected parameters: {', '.join(sorted(unknown))}")
    problem = read_problem(
        X,
        y,
        penalty=L1L2(l1_ratio),
        positive=positive,
        fit_intercept=False,
        progress=bool(verbose) or None,
        **{name: params[name] for name in params.keys() & _PASSED_ON},
    )
    if len(problem.targets) > 1:
        if positive:
            raise ValueError("positive=True is not allowed for multi-output: y has several columns")
        problem = problem.with_penalty(L21(l1_ratio))
    grid = Grid(problem, n_alphas if alphas is None else alphas, eps, None)
    inits = as_inits("coef_init", coef_init, problem)
    with problem.threads as team, Progress(problem.progress, grid.n_solves, team):
        run = start_run(problem, team)
        reached, solutions = grid.solve(run, inits)
        solutions = solutions.absolute(run.problem)
    warn_if_short(problem, reached[:, None], solutions.records, depth=3)
    coefs = np.moveaxis(solutions.dense().reshape(len(reached), *problem.output_shape, -1), 0, -1)
    records = solutions.records
    result = reached, coefs, records["gap"].sum(axis=1)
    return (*result, records["n_iter"].max(axis=1).tolist()) if return_n_iter else result


def lasso_path(
    X: Any,
    y: ArrayLike,
    *,
    eps: float = 1e-3,
    n_alphas: int = 100,
    alphas: int | ArrayLike | None = None,
    precompute: Any = "auto",
    Xy: ArrayLike | None = None,
    copy_X: bool = True,
    coef_init: ArrayLike | None = None,
    verbose: bool | int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    **params: Any,
) -> tuple[Any, ...]:
    """The lasso path without an intercept: a drop-in for scikit-learn's.

    This is `enet_path` with `l1_ratio=1`, which describes the arguments and the result.
    """
    return enet_path(
        X,
        y,
        l1_ratio=1.0,
        eps=eps,
        n_alphas=n_alphas,
        alphas=alphas,
        coef_init=coef_init,
        verbose=verbose,
        return_n_iter=return_n_iter,
        positive=positive,
        **params,
    )
