"""Approximate leave-one-out for any penalty and smooth loss: one Newton step without the row."""

from itertools import product

import numpy as np
from scipy import sparse

from regcore._validation import Floats
from regcore.selection._doubts import dominant_squares, find_doubtful
from regcore.solvers._faces import Face
from regcore.solvers._remainders import Images
from regcore.solvers._responses import Case, Responses
from regcore.solvers._run import Run
from regcore.solvers._solutions import Solutions

_MOST_COEFFICIENTS = 8192
# A row is refitted if its leverage is above this, unless that is usual.
_CRAMPED = 0.95
# Above this, the fit has no minimum on its face without the row.
_UNSTABLE = 1 - 1e-7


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
    responses = Responses(problem, alphas, solutions, columns, _MOST_COEFFICIENTS)
    # Without a row, the penalty counts for this share against the others.
    share = 1 - float(columns.weights @ columns.weights)

    def leave_out(case: Case, kept: dict[bytes, Images]) -> None:
        frame, (predictor, residuals, _) = responses.frame(case, share), responses.terms(case)
        if remainders := responses.remainders(case, frame, kept, needs_rows=True):
            found = remainders.left_out(residuals, responses.weights, problem.fit_intercept)
        elif (hessian := responses.hessian(case, frame)).size <= _MOST_COEFFICIENTS:
            found = hessian.left_out(residuals)
        else:
            raise ValueError(
                f"cv='loo' can follow {_MOST_COEFFICIENTS:,} coefficients, and this path has "
                f"{hessian.size:,}: use a number of folds, or set max_features"
            )
        own, leverages = predictors[:, case.step, case.outputs], found[1]
        own[rows] = predictor.T + found[0]
        errors = problem.loss._held_out(problem.y[:, None, case.outputs], own[:, None])[:, 0]
        for k, is_moving in enumerate(frame.is_free | (case.w != 0) if squares.nnz else ()):
            curvatures = np.maximum(frame.curvatures[k, is_moving], 0)
            face = Face(columns.features[case.positions[is_moving]], 0 * curvatures, curvatures)
            own[find_doubtful(columns, squares, face, errors.sum(axis=1))] = np.nan
        if np.median(leverages) < _CRAMPED / 2:
            own[rows[leverages > _CRAMPED]] = np.nan
        elif not problem.penalty._is_elastic_net():
            own[rows[leverages > _UNSTABLE]] = np.nan

    # The largest faces come first, so that one that is too large is refused at once.
    steps = list(product(reversed(range(len(alphas))), problem.output_groups()))
    leave_out(responses.case(*steps[0]), {})
    responses.map(leave_out, steps[1:], run.team)
    return predictors
