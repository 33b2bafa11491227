"""Approximate leave-one-out for a smooth loss: one Newton step on the face, without the row."""

import numpy as np
from scipy import sparse

from regcore._validation import Floats
from regcore.selection._doubts import dominant_squares, find_doubtful
from regcore.solvers._hessians import face_hessians
from regcore.solvers._run import Run
from regcore.solvers._solutions import Solutions

_MOST_COEFFICIENTS = 8192
# A row is refitted if its leverage is above this, unless that is usual.
_CRAMPED = 0.95


def approximate_predictors(run: Run, alphas: Floats, solutions: Solutions) -> Floats:
    """The left-out linear predictors, by (row, alpha, output). NaN where a row must be refitted."""
    problem, is_sparse = run.problem, run.problem.penalty._is_sparse()
    chosen = sparse.csr_array(solutions.coefs()).indices
    features = np.unique(chosen) if is_sparse else np.arange(problem.n_features)
    columns = problem.columns(run.design, features.astype(np.intc), run.team)
    # Only a kink or a bound stops a coefficient short of where the step would take it.
    has_stops = is_sparse or bool(problem.bounds)
    squares = dominant_squares(columns, np.full(problem.n_rows, float(has_stops)))
    predictors = np.zeros((problem.n_rows, len(alphas), problem.y.shape[1]))
    rows = np.flatnonzero(columns.weights)
    for i, outputs, hessian in face_hessians(problem, columns, alphas, solutions):
        if hessian.size > _MOST_COEFFICIENTS:
            raise ValueError(
                f"cv='loo' can follow {_MOST_COEFFICIENTS:,} coefficients, and this path has "
                f"{hessian.size:,}: use a number of folds, or set max_features"
            )
        own = predictors[:, i, outputs]
        own[rows], leverages = hessian.left_out()
        errors = problem.loss._held_out(problem.y[:, None, outputs], own[:, None])[:, 0, 0]
        for face in hessian.faces if squares.nnz else ():
            own[find_doubtful(columns, squares, face, errors)] = np.nan
        if np.median(leverages) < _CRAMPED / 2:
            own[rows[leverages > _CRAMPED]] = np.nan
    return predictors
