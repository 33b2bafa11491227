"""Leave-one-out without a refit for each row."""

from functools import partial
from typing import Any

import numpy as np

from regcore._matrix import check_memory
from regcore._team import Team
from regcore._threads import cuts
from regcore._validation import Floats
from regcore.losses import Hinge
from regcore.selection._curved import approximate_predictors
from regcore.selection._folds import Fold
from regcore.selection._leverages import approximate_residuals
from regcore.selection._search import Track
from regcore.solvers._drive import Grid
from regcore.solvers._problem import Problem
from regcore.solvers._run import Run
from regcore.solvers._scoring import HeldOut, Judge
from regcore.solvers._solutions import Solutions
from regcore.solvers._squared import SquaredRun
from regcore.solvers._start import start_run

_SCORES_AT_ONCE, _MOST_REFITS = 2**16, 10


def leave_one_out(
    problem: Problem, grid: Grid, judge: Judge, team: Team, keep_predictions: bool
) -> Track:
    """Each row is a fold. A scorer, which may need many rows, is given all as a single fold."""
    check_leave_one_out(problem)
    check_memory(24 * problem.n_rows * grid.n_solves, "cv='loo'")
    run = start_run(problem, team)
    alphas = grid.alphas(run)
    if not (isinstance(run, SquaredRun) and problem.penalty._is_elastic_net()):
        alphas, solutions = grid.solve(run, alphas=alphas)
        residuals = approximate_predictors(run, alphas, solutions)
        np.subtract(_origin(problem), residuals, out=residuals)
    elif _is_exact(problem):
        decomposition = run.decompose(alphas, needs_spectrum=True)
        alphas, solutions = grid.solve(run, alphas=alphas)
        residuals = decomposition.leave_one_out(alphas, summed=False, keep=True)[1]
    else:
        alphas, solutions = grid.solve(run, alphas=alphas)
        residuals = approximate_residuals(run, alphas, solutions)
    fill_gaps(run, alphas, solutions, residuals, summed=False)
    y, origin = problem.y[:, None], _origin(problem)
    predictions = [problem.loss.mean(origin - residuals)] if keep_predictions else None
    if judge.scorer is None:

        def score(rows: slice) -> None:
            losses = problem.loss._held_out(y[rows], origin[rows] - residuals[rows])
            residuals[rows, :, 0] = losses.sum(axis=2) if problem.output_shape else losses[:, :, 0]

        runs = cuts(problem.n_rows, max(1, _SCORES_AT_ONCE // residuals[0].size))
        team.map(score, runs, residuals.size)
        scores = np.ascontiguousarray(residuals[:, :, 0]).T
    else:
        is_defined: Any = np.isfinite(residuals).all(axis=(0, 2))
        guesses = np.where(is_defined[:, None], origin - residuals, origin)
        scores = judge.score(HeldOut(problem), alphas, solutions, guesses)
        scores = np.where(is_defined, scores, np.inf)[:, None]
    return Track(
        run, alphas, solutions, None, scores[None], np.ones(scores.shape[1], bool), predictions
    )


def check_leave_one_out(problem: Problem) -> None:
    if problem.is_remote:
        raise TypeError("leave-one-out needs the data in memory: give cv a number of folds")
    if problem.n_counted_rows < 2 or (problem.weights is not None and problem.weights.max() == 1):
        raise ValueError(
            "leave-one-out needs two rows of nonzero sample_weight, but X has in effect 1 sample"
        )
    if isinstance(problem.loss, Hinge):
        raise ValueError("cv='loo' needs a smooth loss: use folds, or 'squared_hinge'")
    if problem.matrix is not None and problem.bounds:
        raise ValueError("cv='loo' cannot take both bounds and a penalty matrix: use folds")


def fill_gaps(
    run: Run, alphas: Floats, solutions: Solutions, residuals: Floats, summed: bool
) -> None:
    """Set the residuals of the rows whose leverage says nothing.

    A row of zero weight is left out already. The others are refitted without. Unless the result
    is to be exact, many of them are left out a few at a time.
    """
    problem, is_exact = run.problem, _is_exact(run.problem)
    if problem.weights is not None and len(rows := np.flatnonzero(problem.weights == 0)):
        residuals[rows] = _origin(problem)[rows] - HeldOut(problem, rows).predict(solutions)
    rows = np.flatnonzero(np.isnan(residuals).any(axis=(1, 2)))
    n_folds = len(rows) if is_exact else min(len(rows), _MOST_REFITS)

    def refit(first: int) -> None:
        fold, team = Fold(None, rows[first::n_folds]), Team(1, run.team)
        rest = problem.with_counts(fold.train_counts(problem.n_rows))
        own = alphas[:, None] * (problem.total_weight / rest.total_weight) ** summed
        other = start_run(rest, team, partial(rest.design, team, None, run.design))
        if is_exact and isinstance(other, SquaredRun):
            other.decompose(own, needs_spectrum=False)
        predictions = HeldOut(problem, fold.test).predict(other.solve(own))
        found, known = _origin(problem)[fold.test] - predictions, residuals[fold.test]
        residuals[fold.test] = np.where(np.isnan(known), found, known)

    run.team.map(refit, range(n_folds), n_folds * problem.X.size)


def _is_exact(problem: Problem) -> bool:
    return problem.is_squared and problem.penalty._is_quadratic() and not problem.bounds


def _origin(problem: Problem) -> Floats:
    """What a residual is the linear predictor's shortfall from."""
    origin: Floats = problem.y if problem.is_squared else np.zeros_like(problem.y)
    return origin[:, None]
