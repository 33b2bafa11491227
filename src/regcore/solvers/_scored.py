"""One solution, dressed as the fitted estimator that a scorer expects."""

from typing import Any

from sklearn.base import BaseEstimator, RegressorMixin

from regcore._matrix import is_sparse, read_matrix
from regcore._prediction import multiply
from regcore._validation import Floats
from regcore.solvers._solutions import Solutions


class Scored(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """The solutions at one alpha, which have made `predictions` for `rows` already."""

    def __init__(self, solutions: Solutions, index: int, rows: Any, predictions: Floats) -> None:
        self.solutions, self.index, self.rows = solutions, index, rows
        self.predictions = predictions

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

    def predict(self, X: Any) -> Any:
        if X is self.rows:
            return self.predictions.copy()
        return multiply(read_matrix(X)[0], self.coef_) + self.intercept_
