"""How well solutions predict rows that they were not fitted to."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from regcore._design import Design
from regcore._prediction import multiply_rows
from regcore._threads import cuts
from regcore._validation import Floats, Indices, of_counted_rows
from regcore.solvers._problem import Problem, shifted
from regcore.solvers._solutions import Solutions

# Predictions are held for this many rows and solutions at a time.
_PREDICTION_ENTRIES = 2**20
# In deviations.
_FAR_MEAN = 1e3


@dataclass
class HeldOut:
    """Some rows of a problem, or all of them, with their weights as the user gave them."""

    problem: Problem
    rows: NDArray[Any] | None = None

    def pick(self, by_row: Any) -> Any:
        return by_row if self.rows is None or by_row is None else by_row[self.rows]

    @cached_property
    def weights(self) -> Any:
        if (own := self.problem.scoring_weights) is None:
            return self.pick(self.problem.given_weights)
        return None if (own == 1).all() else self.pick(own)

    @cached_property
    def codes(self) -> Any:
        return self.pick(self.problem.codes)

    def y_for_users(self) -> Any:
        if self.problem.classes is not None:
            return self.problem.classes[self.codes]
        return self.pick(self.problem.y).reshape(-1, *self.problem.output_shape)

    def predict(self, solutions: Solutions, some: slice | None = None) -> Floats:
        """The linear predictor, by (row, alpha, target)."""
        problem, rows = self.problem, self.rows
        if some is not None:
            rows = np.arange(some.start, some.stop) if rows is None else rows[some]
        shape = -1, *solutions.records.shape
        predictor = multiply_rows(problem.X, rows, solutions.coefs()).reshape(shape)
        predictor += solutions.records["intercept"]
        if problem.known_term is not None:
            predictor += (problem.known_term if rows is None else problem.known_term[rows])[:, None]
        return predictor

    def mean_losses(self, solutions: Solutions) -> Floats:
        """By (alpha, target): the weighted mean of the loss, on the scale that users quote it."""
        if self.problem.is_remote:
            return self.remote_scores(None, solutions)
        y = self.pick(self.problem.y)
        weights = np.ones(len(y)) if self.weights is None else self.weights / self.weights.max()
        total = np.zeros(solutions.records.shape)
        runs = cuts(len(y), max(256, _PREDICTION_ENTRIES // total.size))
        for some in runs:
            predictions = self.predict(solutions, some if len(runs) > 1 else None)
            errors = self.problem.loss._held_out(y[some, None], predictions)
            errors[weights[some] == 0] = 0
            total[:, : errors.shape[2]] += np.tensordot(weights[some], errors, 1)
        total /= weights.sum()
        return total

    def remote_scores(self, scoring: Any, solutions: Solutions) -> Floats:
        from regcore._remote._scoring import score

        (terms,) = score(self.problem, scoring, [(None, solutions.absolute(self.problem))])
        return np.asarray(of_counted_rows(terms))


def far_features(problem: Problem, design: Design) -> Indices:
    """The columns in memory whose means would cost a predictor too many digits."""
    is_far = np.abs(design.centres) > _FAR_MEAN * design.norms * design.scales
    return np.flatnonzero(is_far & (not problem.is_remote)).astype(np.intc)


def measure_losses(
    problem: Problem, design: Design, records: Any, coef: Floats, is_sparse: bool = False
) -> Floats:
    """By output: the loss that the problem minimises, at one alpha's intercepts and `coef`."""
    problem = problem.replace(scoring_weights=None, given_weights=problem.weights)
    if coef[:, far := far_features(problem, design)].any():
        records, means = records.copy(), design.centres[far]
        problem = problem.replace(X=shifted(problem.X, far, means))
        records["intercept"] += coef[:, far] @ means.astype(np.longdouble)
    solutions = Solutions.of(records, sparse.csr_array(coef) if is_sparse else coef)
    return np.asarray(HeldOut(problem).mean_losses(solutions)[0] / problem.loss._quoted_scale)


class Judge:
    """Scores solutions by their loss or by a scikit-learn scorer. Lower is better."""

    def __init__(self, scoring: Any) -> None:
        self.scoring, self.scorer, self._lock = scoring, scoring, threading.Lock()
        if scoring is not None and not callable(scoring):
            if not isinstance(scoring, str):
                raise TypeError(f"scoring must be a scorer or the name of one, not {scoring!r}")
            from sklearn.metrics import get_scorer, get_scorer_names

            if scoring not in get_scorer_names():
                raise ValueError(f"scoring is {scoring!r}, which scikit-learn has no scorer for")
            self.scorer = get_scorer(scoring)

    def score(
        self,
        held_out: HeldOut,
        alphas: Floats,
        solutions: Solutions,
        predictions: Floats | None = None,
    ) -> Floats:
        """A score for each alpha. A scorer uses these linear `predictions`, if they are known."""
        if self.scorer is None:
            return np.asarray(held_out.mean_losses(solutions).sum(axis=1))
        if held_out.problem.is_remote:
            return np.asarray(held_out.remote_scores(self.scoring, solutions).sum(axis=1))
        from regcore.solvers._scored import apply_scorer

        predictions = held_out.predict(solutions) if predictions is None else predictions
        # A user's scorer need not be safe to call from two threads.
        with self._lock:
            return -apply_scorer(self.scorer, held_out, alphas, solutions, predictions)
