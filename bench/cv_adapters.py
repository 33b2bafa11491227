"""The call that a user makes to cross-validate a lasso; bench.adapters states the convention.

A peer's adapter also takes ``jobs``, the number of folds to solve at once.
"""

import multiprocessing
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bench.adapters import UNLIMITED, Adapter, Result
from bench.exchange import Answer, as_dense
from bench.glm_reference import row_losses
from bench.workloads import Workload

# A forked job inherits this, and the data with it, where an argument would be pickled.
_score_fold: Callable[[int], np.ndarray]


def regcore(work: Workload, tol: None = None, threads: None = None) -> Result:
    import regcore as rc

    search = rc.cross_validate(work.X, work.y, alphas=work.alphas, cv=work.folds)
    return lambda: Answer(search.path.coefs, search.path.intercepts, search.scores)


def scikit_learn(
    work: Workload, tol: float, threads: int, *, gram: bool = False, jobs: int = 1
) -> Result:
    from sklearn.linear_model import LassoCV

    model = LassoCV(
        alphas=work.alphas, cv=work.folds, precompute=gram, tol=tol, max_iter=UNLIMITED, n_jobs=jobs
    ).fit(work.X, work.y)
    # It keeps no path, and the tolerance was not chosen for its one cold refit.
    nothing = np.empty(0)
    return lambda: Answer(nothing, nothing, model.mse_path_, positions=nothing)


def _held_out_errors(solve: Callable[[Workload], Result], work: Workload, fold: int) -> np.ndarray:
    train, test = work.folds[fold]
    is_squared = work.loss == "squared"
    # A classifier's folds keep C, which multiplies the sum of the losses.
    alphas = work.alphas * (1 if is_squared else len(work.y) / len(train))
    path = solve(replace(work.without_folds(), X=work.X[train], y=work.y[train], alphas=alphas))()
    predictions = as_dense(work.X[test] @ path.coefs.T) + path.intercepts
    if not is_squared:
        return row_losses(work.loss, work.y[test, None], predictions).mean(axis=0)
    return ((predictions - work.y[test, None]) ** 2).mean(axis=0)


def _job(fold: int) -> np.ndarray:
    return _score_fold(fold)


def fold_loop(
    path_adapter: Adapter, work: Workload, tol: float, threads: int, *, jobs: int = 1
) -> Result:
    """A path on each training set and one on all rows."""
    global _score_fold
    solve = partial(path_adapter, tol=tol, threads=threads)
    _score_fold = partial(_held_out_errors, solve, work)
    folds = range(len(work.folds))
    if jobs == 1:
        errors = list(map(_job, folds))
        path = solve(work.without_folds())
    else:
        # Processes, as a solver may hold the GIL.
        with multiprocessing.get_context("fork").Pool(jobs) as pool:
            pending = pool.map_async(_job, folds, chunksize=1)
            path = solve(work.without_folds())
            errors = pending.get()
    return lambda: path()._replace(held_out=np.column_stack(errors))
