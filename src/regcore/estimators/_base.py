"""What the linear regressors share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from regcore._matrix import read_matrix
from regcore._prediction import multiply
from regcore._validation import Floats
from regcore.solvers._problem import Problem


class LinearRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    coef_: Floats
    intercept_: Any
    feature_names_in_: Any

    def _keep(self, X: Any, problem: Problem, coef: Floats, intercepts: Floats) -> None:
        """Set the attributes that all have, from a row and an intercept for each target."""
        if type(X) is np.ndarray:
            # scikit-learn's own bookkeeping takes longer than a small fit.
            self.n_features_in_ = problem.n_features
            self.__dict__.pop("feature_names_in_", None)
        else:
            validate_data(self, X if hasattr(X, "columns") else problem.X, skip_check_array=True)
        self.coef_ = coef if len(coef) > 1 else coef[0]
        has_several = problem.output_shape and problem.fit_intercept
        self.intercept_ = intercepts.copy() if has_several else intercepts[0]

    def _read(self, X: Any) -> Any:
        """New rows, checked against those of the fit."""
        check_is_fitted(self, "coef_")
        matrix, _ = read_matrix(X)
        named = X if hasattr(X, "columns") else matrix
        validate_data(self, named, reset=False, skip_check_array=True)
        return matrix

    def predict(self, X: Any) -> Floats:
        """X @ coef_.T + intercept_."""
        predictions: Floats = multiply(self._read(X), self.coef_) + self.intercept_
        return predictions

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
