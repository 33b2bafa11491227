"""Scores of solutions on rows that are elsewhere. Each is a mean, so blocks can add it up."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regcore._prediction import for_products, multiply
from regcore._remote._accumulator import Accumulated
from regcore._remote._block import Block, Reading
from regcore._remote._moments import Moments, pool, variances
from regcore._remote._problem import RemoteProblem
from regcore._threads import cuts
from regcore._validation import Floats
from regcore.selection._moments import mean_squares
from regcore.solvers._problem import Problem
from regcore.solvers._solutions import Solutions

_OF_SQUARES = "neg_mean_squared_error", "neg_root_mean_squared_error", "r2"
_PREDICTION_ENTRIES = 2**20

# How often each cell is tested, or None for all rows; and the solutions to score there.
type Job = tuple[NDArray[Any] | None, Solutions]
type _Sums = tuple[Floats, Moments] | None


def check_scoring(problem: Problem, scoring: Any) -> None:
    names = [*_OF_SQUARES, "neg_mean_absolute_error"]
    if problem.classes is not None:
        names = ["accuracy", "neg_log_loss"][: 1 + (problem.loss._dispersion is not None)]
    elif isinstance(problem.X, Accumulated):
        # Its sums are of y less any offset, so it lacks the variance of y itself.
        names = list(_OF_SQUARES[: 3 - problem.X.whole._has_offset])
    if scoring is not None and scoring not in names:
        raise TypeError(
            f"scoring={scoring!r} needs the data in memory: use None, {', '.join(map(repr, names))}"
        )


def by_moments(
    problem: RemoteProblem, scoring: Any, tested: Moments, solutions: Solutions
) -> Floats | None:
    """As `score`, if these moments of the test rows suffice."""
    if scoring not in (None, *_OF_SQUARES) or (scoring == "r2" and problem.has_offset):
        return None
    count = len(problem.targets)
    if tested.is_root:
        contrasts = np.hstack(
            [solutions.dense(), np.tile(-np.eye(count), (len(solutions.records), 1))]
        )
        biases = contrasts @ tested.mean + solutions.records["intercept"].ravel()
        errors = (np.square(contrasts @ tested.spread.T).sum(axis=1) + biases**2).reshape(-1, count)
        return _finish(scoring, errors, np.square(tested.spread[:, -count:]).sum(axis=0))
    squares = mean_squares((tested.mean, np.tril(tested.spread)), solutions)
    return None if squares is None else _finish(scoring, squares, tested.spread.diagonal()[-count:])


def score(problem: Problem, scoring: Any, jobs: Sequence[Job], cells: Any = None) -> list[Any]:
    """For each job, terms by (alpha, output) whose sums are the scores; None if it has no rows.

    Lower is better. The solutions must be absolute.
    """
    assert isinstance(problem, RemoteProblem)
    check_scoring(problem, scoring)
    if isinstance(problem.X, Accumulated):
        return [by_moments(problem, scoring, problem.moments(), each) for _, each in jobs]
    visit = partial(_add_up, problem.reading, scoring, jobs)
    found = problem.source.reduce(visit, _join, cells=cells)
    return [each and _finish(scoring, each[0] / each[1].total, each[1].spread) for each in found]


def _finish(scoring: Any, means: Floats, spreads: Floats) -> Floats:
    if scoring == "r2":
        # Where y is constant, scikit-learn scores 1 for a perfect fit and otherwise 0.
        means = np.where(spreads, means / np.where(spreads, spreads, 1), means != 0) - 1
    elif scoring == "neg_root_mean_squared_error":
        means = np.sqrt(means)
    return means if scoring is None else means / means.shape[1]


def _add_up(reading: Reading, scoring: Any, jobs: Sequence[Job], **columns: Any) -> list[_Sums]:
    block = Block(reading, **columns)
    X = for_products(block.X)
    X = X if isinstance(X, np.ndarray) else X.tocsr()

    def of_job(counts: NDArray[Any] | None, solutions: Solutions) -> _Sums:
        weights = block.scoring_weights * (1 if counts is None else counts[block.cells])
        if (moments := variances(block.y, weights)) is None:
            return None
        counted, coefs, totals = np.flatnonzero(weights), solutions.coefs(), []
        for run in cuts(len(counted), max(256, _PREDICTION_ENTRIES // solutions.records.size)):
            rows = counted[run]
            predictor = multiply(X[rows], coefs).reshape(-1, *solutions.records.shape)
            predictor += solutions.records["intercept"]
            if block.offset is not None:
                predictor += block.offset[rows, None]
            terms = _terms(reading, scoring, block.y[rows, None], predictor)
            totals.append(np.tensordot(weights[rows], terms, 1))
        return np.sum(totals, axis=0), moments

    return [of_job(*job) for job in jobs]


def _terms(reading: Reading, scoring: Any, y: Floats, predictor: Floats) -> Floats:
    """By (row, alpha, output), or with one for all of a classifier's outputs."""
    if scoring in (None, "neg_log_loss"):
        return reading.loss._held_out(y, predictor)
    if scoring != "accuracy":
        errors = np.abs(y - reading.loss.mean(predictor))
        return errors**2 if scoring in _OF_SQUARES else errors
    if y.shape[2] == 1:
        return -1.0 * ((predictor > 0) == y)
    return -1.0 * (predictor.argmax(axis=2, keepdims=True) == y.argmax(axis=2, keepdims=True))


def _join(results: list[list[_Sums]]) -> list[_Sums]:
    def of_job(parts: list[tuple[Floats, Moments]]) -> _Sums:
        moments = pool([part[1] for part in parts])
        return moments and (np.sum([part[0] for part in parts], axis=0), moments)

    return [of_job([part for part in parts if part]) for parts in zip(*results, strict=True)]
