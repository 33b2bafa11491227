"""What the linear estimators share."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from operator import attrgetter
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted, column_or_1d

from regcore._categories import Levels
from regcore._elsewhere import by_blocks, by_rows, is_dask
from regcore._labels import accuracy, decide, one_for_two
from regcore._matrix import is_sparse
from regcore._prediction import multiply
from regcore._results import Fit
from regcore._validation import Floats, as_floats, as_offset, check_finite, check_flag, check_number
from regcore.estimators._features import read_for, record_features
from regcore.selection import CrossValidation
from regcore.solvers._problem import Problem, read_problem


class LinearModel(BaseEstimator):  # type: ignore[misc]
    coef_: Any
    intercept_: Any
    feature_names_in_: Any
    _levels: Levels = None

    def _settings(self) -> dict[str, Any]:
        """The parameters that go to `Problem` as they are."""
        names = "penalty_factor", "bounds", "fit_intercept", "standardize", "tol", "max_iter"
        return {name: getattr(self, name) for name in names}

    def _keep_features(self, X: Any, problem: Problem) -> None:
        for name in "feature_names_in_", "coef_names_", "_levels":
            self.__dict__.pop(name, None)
        if problem.is_remote:
            names = [name for name, _ in problem.levels or ()] or problem.feature_names
            self.n_features_in_ = len(names) if names else problem.n_features
            if names:
                self.feature_names_in_ = np.array(names, object)
        else:
            record_features(self, X, problem.n_features)
        if problem.levels:
            self._levels, self.coef_names_ = problem.levels, np.array(problem.feature_names, object)

    def _read(self, X: Any) -> Any:
        """New rows, checked against those of the fit."""
        if "coef_" not in vars(self):
            check_is_fitted(self, "coef_")
        return read_for(self, X)

    def _predictor(self, X: Any, offset: Any = None) -> Floats:
        if is_dask(X):
            check_is_fitted(self, "coef_")
            # A later fit must not change predictions that are yet to be computed.
            return by_blocks(copy.deepcopy(self)._predictor, self._row_shape(), X, offset)
        predictor = self._without_offset(X)
        return predictor if offset is None else predictor + as_offset(offset, predictor.shape)

    def _row_shape(self) -> tuple[int, ...]:
        """That of the linear predictor."""
        return tuple(self.coef_.shape[:-1])

    def _without_offset(self, X: Any) -> Floats:
        predictor: Floats = multiply(self._read(X), self.coef_) + self.intercept_
        return predictor

    def _warm_start(self, problem: Problem) -> Any:
        """The last fit's coefficients, if they are wanted and have the right shape."""
        if not (check_flag("warm_start", self.warm_start) and hasattr(self, "coef_")):
            return None
        coef = self.coef_.toarray() if is_sparse(self.coef_) else np.atleast_2d(self.coef_)
        check_finite("the coef_ that warm_start begins from", coef)
        return coef if coef.shape == (len(problem.targets), problem.n_features) else None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearRegressor(RegressorMixin, LinearModel):  # type: ignore[misc]
    def _keep(self, X: Any, problem: Problem, coef: Floats, intercepts: Floats) -> None:
        """Set the attributes that all have, from a row and an intercept for each target."""
        self._keep_features(X, problem)
        self.coef_ = coef if len(coef) > 1 else coef[0]
        has_several = problem.output_shape and problem.fit_intercept
        self.intercept_ = intercepts.copy() if has_several else intercepts[0]

    def predict(self, X: Any) -> Floats:
        """X @ coef_.T + intercept_."""
        return self._predictor(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R^2."""
        return r_squared(y, self.predict(X), sample_weight)


class LinearClassifier(ClassifierMixin, LinearModel):  # type: ignore[misc]
    def _problem(self, X: Any, y: Any, loss: Any, **options: Any) -> Problem:
        """Without class weights. A `loss` of None is logistic or multinomial, as y needs."""
        if not is_dask(y) and getattr(y, "shape", ())[1:] == (1,):
            y = column_or_1d(y, warn=True)
        problem = read_problem(X, y, loss=loss, **options)
        if not problem.loss._is_classifier:
            raise ValueError(f"{problem.loss} is a loss for regression: use RegularizedRegressor")
        if isinstance(self.class_weight, Mapping):
            # A class of no weight is left out, as if its rows had none.
            is_kept = np.array([self.class_weight.get(c) != 0 for c in problem.classes.tolist()])
            if not is_kept.all():
                options["sample_weight"] = problem.weights_times(is_kept.astype(float))
                return read_problem(X, y, loss=loss, **options)
        return problem

    def _class_weights(self, problem: Problem) -> Floats:
        if self.class_weight is None:
            return np.ones(len(problem.classes))
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            totals = problem.class_totals()
            weights: Floats = totals.mean() / totals
            return weights
        if not isinstance(self.class_weight, Mapping):
            raise ValueError(
                f"class_weight must be a dict or 'balanced', not {self.class_weight!r}"
            )
        labels = problem.classes.tolist()
        strangers = [
            key for key, weight in self.class_weight.items() if weight and key not in labels
        ]
        # A fold may lack a class, but then the others are all named.
        if strangers and any(label not in self.class_weight for label in labels):
            raise ValueError(f"class_weight names {strangers[0]!r}, which is not a class of y")
        found = [self.class_weight.get(label, 1) for label in labels]
        if not (np.isfinite(weights := as_floats("class_weight", found)) & (weights > 0)).all():
            raise ValueError(f"class_weight must be positive and finite, not {self.class_weight}")
        return weights

    def _weighted(self, problem: Problem, by_class: Floats | None = None) -> Problem:
        """With class weights in the fit, and not in held-out scores."""
        if self.class_weight is None:
            return problem
        by_class = self._class_weights(problem) if by_class is None else by_class
        return problem.reweighted(by_class)

    def _keep(self, X: Any, problem: Problem, coef: Floats, intercepts: Floats) -> None:
        self._keep_features(X, problem)
        self.classes_, self.coef_, self.intercept_ = problem.classes, coef, intercepts.copy()

    def _without_offset(self, X: Any) -> Floats:
        """With no axis for the one row of `coef_` that two classes have."""
        predictor = super()._without_offset(X)
        return predictor[:, 0] if predictor.shape[1] == 1 else predictor

    def _row_shape(self) -> tuple[int, ...]:
        return () if self.coef_.shape[0] == 1 else super()._row_shape()

    def decision_function(self, X: Any) -> Floats:
        """The linear predictor: one number a row for two classes, and otherwise one a class."""
        return by_rows(one_for_two, self._predictor(X))

    def predict(self, X: Any) -> Any:
        """The class with the highest linear predictor."""
        predictor = self._predictor(X)
        return by_rows(partial(decide, self.classes_), predictor)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        return accuracy(y, self.predict(X), sample_weight)

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        check_is_fitted(self, "coef_")
        self.coef_ = as_sparse(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        check_is_fitted(self, "coef_")
        self.coef_ = self.coef_.toarray() if is_sparse(self.coef_) else self.coef_
        return self


def r_squared(y: Any, predicted: Floats, sample_weight: Any) -> float:
    if not is_dask(predicted):
        return float(r2_score(y, predicted, sample_weight=sample_weight))
    from regcore._remote._metrics import mean_score

    return mean_score(predicted, y, sample_weight)


class FittedByNewton:
    @property
    def solver_(self) -> str:
        """scikit-learn's name for the method: Newton steps, with coordinate descent inside."""
        check_is_fitted(self, "coef_")
        return "newton-cd"


def as_sparse(coef: Any) -> Any:
    """In the class that scikit-learn's `sparse_interface` asks for."""
    matrix = sparse.csr_matrix(coef)
    return sparse.csr_array(matrix) if get_config()["sparse_interface"] == "sparray" else matrix


def one_target(problem: Problem) -> Problem:
    if len(problem.targets) > 1:
        raise ValueError(
            f"y has several columns, in shape {problem.y.shape}, and y must be one target: "
            "regcore.solve and regcore.cross_validate take several"
        )
    if problem.output_shape and not problem.is_remote:
        column_or_1d(problem.y, warn=True)
    return problem.replace(output_shape=())


def strength_of(C: Any) -> float:
    """1 / C, which multiplies the penalty of a summed loss."""
    if np.inf == C:
        return 0.0
    if not check_number("C", C):
        raise ValueError("C must be positive, not 0")
    return 1 / float(C)


def chooser_for(rule: Any) -> Callable[[CrossValidation], Fit]:
    """What takes the fit that the rule prefers from a cross-validation."""
    if rule not in ("min", "1se"):
        raise ValueError(f"rule must be 'min' or '1se', not {rule!r}")
    return attrgetter("best" if rule == "min" else "best_1se")


def folds_for(problem: Problem, cv: Any) -> Any:
    """For None, five; or fewer, if no class has so many rows."""
    if cv is not None:
        return cv
    if problem.classes is None:
        return 5
    return int(problem.class_totals(weighted=False).max().clip(2, 5))
