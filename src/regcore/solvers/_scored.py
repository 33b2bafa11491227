"""Calling a scikit-learn scorer on solutions, each dressed as a fitted estimator."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from regcore._labels import decide, one_for_two, probabilities
from regcore._matrix import is_sparse, read_matrix
from regcore._prediction import multiply
from regcore._validation import Floats
from regcore.solvers._problem import Problem
from regcore.solvers._scoring import HeldOut
from regcore.solvers._solutions import Solutions


class Scored(BaseEstimator):  # type: ignore[misc]
    """The solutions at one alpha, which have made linear `predictions` for `rows` already."""

    def __init__(
        self,
        problem: Problem,
        alpha: float,
        solutions: Solutions,
        index: int,
        rows: Any,
        predictions: Floats,
    ) -> None:
        self.alpha, self.solutions, self.index = alpha, solutions, index
        self.problem, self.rows, self.predictions = problem, rows, predictions

    @property
    def coef_(self) -> Any:
        n_targets = self.solutions.records.shape[1]
        coef = self.solutions.coefs()[self.index * n_targets : (self.index + 1) * n_targets]
        coef = coef.toarray() if is_sparse(coef) else coef.copy()
        return coef.reshape(*self.predictions.shape[1:], -1)

    @property
    def intercept_(self) -> Any:
        intercepts = self.solutions.records["intercept"][self.index].copy()
        return intercepts.reshape(self.predictions.shape[1:])[()]

    def _predictor(self, X: Any) -> Any:
        if X is not self.rows:
            X, rows = (read_matrix(each, self.problem.levels)[0] for each in (X, self.rows))
            if not _are_equal(X, rows):
                return multiply(X, self.coef_) + self.intercept_
        return self.predictions.copy()


class ScoredRegressor(RegressorMixin, Scored):  # type: ignore[misc]
    def predict(self, X: Any) -> Any:
        return self.problem.loss.mean(self._predictor(X))


class ScoredClassifier(ClassifierMixin, Scored):  # type: ignore[misc]
    @property
    def classes_(self) -> Any:
        return self.problem.classes

    def decision_function(self, X: Any) -> Any:
        return one_for_two(self._predictor(X))

    def predict(self, X: Any) -> Any:
        return decide(self.classes_, self._predictor(X))

    @available_if(lambda self: self.problem.loss._dispersion)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        return probabilities(self._predictor(X))

    @available_if(lambda self: self.problem.loss._dispersion)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Any:
        return probabilities(self._predictor(X), log=True)


def _are_equal(left: Any, right: Any) -> bool:
    return left.shape == right.shape and not (left != right).sum()


def apply_scorer(
    scorer: Any, held_out: HeldOut, alphas: Floats, solutions: Solutions, predictions: Floats
) -> Floats:
    """Its result at each alpha; NaN, with a warning, at any but not all where it is undefined."""
    problem, rows = held_out.problem, held_out.rows
    X, y = problem.X_for_users, held_out.y_for_users()
    X = X if rows is None else getattr(X, "iloc", X)[rows]
    kind = ScoredRegressor if problem.classes is None else ScoredClassifier
    shape, given, solutions = (
        (len(y), *problem.output_shape),
        solutions,
        solutions.absolute(problem),
    )
    keywords = {"sample_weight": held_out.weights}
    if held_out.weights is None or _declines_weights(scorer):
        keywords = {}
    scores, failures = np.full(len(alphas), np.nan), []
    for i, alpha in enumerate(alphas.tolist()):
        model = kind(problem, alpha, solutions, i, X, predictions[:, i].reshape(shape))
        try:
            scores[i] = _call(scorer, model, X, y, keywords)
        except ValueError as error:
            failures.append(error)
    if len(failures) == len(scores) and (padded := _with_every_class(held_out, predictions)):
        return apply_scorer(scorer, padded[0], alphas, given, padded[1])
    if len(failures) == len(scores):
        raise failures[0]
    if failures:
        message = f"scoring failed at {len(failures)} alphas, which score NaN: {failures[0]}"
        warnings.warn(message, stacklevel=1)
    return scores


def _with_every_class(held_out: HeldOut, predictions: Floats) -> tuple[HeldOut, Floats] | None:
    """With a row of no weight for each class that is missing, if any is.

    Metrics of probabilities count the classes in y, and a scorer cannot be told of the others.
    """
    problem = held_out.problem
    if problem.classes is None:
        return None
    rows, codes = held_out.pick(np.arange(problem.n_rows)), held_out.codes
    if not len(missing := np.setdiff1d(np.arange(len(problem.classes)), codes)):
        return None
    again = np.append(np.arange(len(rows)), np.zeros_like(missing))
    padded = HeldOut(problem, rows[again])
    weights = np.ones(len(rows)) if held_out.weights is None else held_out.weights
    padded.weights, padded.codes = np.append(weights, 0 * missing), np.append(codes, missing)
    return padded, predictions[again]


def _declines_weights(scorer: Any) -> bool:
    """Whether it has been told so by `set_score_request`."""
    if not hasattr(scorer, "set_score_request"):
        return False
    return scorer.get_metadata_routing().score.requests.get("sample_weight") is False


def _call(scorer: Any, model: Scored, X: Any, y: Floats, keywords: dict[str, Any]) -> Any:
    """Empties `keywords` if the scorer takes none."""
    try:
        return scorer(model, X, y, **keywords)
    except TypeError as error:
        if not keywords or "unexpected keyword argument 'sample_weight'" not in str(error):
            raise
    warnings.warn("scoring takes no sample_weight, so the scores are not weighted", stacklevel=1)
    keywords.clear()
    return scorer(model, X, y)
