"""`RegularizedRegressor` and `RegularizedClassifier`: any loss with any penalty."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from regcore import losses
from regcore._elsewhere import by_rows
from regcore._labels import accuracy, decide, one_for_two, probabilities
from regcore._results import Fit, public
from regcore._validation import Bounds, Floats, check_number
from regcore.estimators._base import (
    LinearClassifier,
    LinearModel,
    LinearRegressor,
    chooser_for,
    folds_for,
    r_squared,
)
from regcore.selection._api import as_penalties, search
from regcore.solvers._drive import Grid, solve_problem
from regcore.solvers._problem import Problem, read_problem


class _Regularized(LinearModel):
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def _options(self, sample_weight: Any, offset: Any) -> dict[str, Any]:
        rows = {"sample_weight": sample_weight, "offset": offset, "n_threads": self.n_threads}
        return self._settings() | rows | {"penalty": as_penalties(self.penalty)[0]}

    def _choose(self, problem: Problem, groups: Any) -> Fit:
        """Also sets the attributes that are not coefficients."""
        best_of = chooser_for(self.rule)
        penalties = as_penalties(self.penalty)
        is_fixed = self.alpha is not None and not np.ndim(self.alpha)
        if is_fixed and len(penalties) == 1:
            fit = solve_problem(problem, check_number("alpha", self.alpha))
            self.penalty_: Any = problem.penalty
            self.cv_result_ = None
        else:
            alphas = 100 if self.alpha is None else np.atleast_1d(self.alpha)
            folding = folds_for(problem, self.cv), groups, self.random_state
            result = search(
                problem, penalties, Grid(problem, alphas, None, None), folding, self.scoring
            )
            fit = best_of(result)
            self.penalty_, self.cv_result_ = result.penalty, result
        self.alpha_, self.loss_, self.dual_gap_, self.n_iter_ = (
            fit.alpha,
            fit.loss,
            fit.gap,
            fit.n_iter,
        )
        return fit


@public
class RegularizedRegressor(_Regularized, LinearRegressor):
    """Any loss for regression with any penalty, at a fixed or cross-validated alpha.

    Args:
        loss, penalty: As in `regcore.cross_validate`, so a list of penalties is searched.
        alpha: A number fixes it, on the scale of `regcore.solve`. Otherwise it is chosen by
            cross-validation: from these values, or for None from the automatic grid.
        cv: By default five folds.
        rule: "min" takes the alpha of best score, and "1se" the largest within one standard error.

    The other arguments are those of `regcore.cross_validate`.

    Attributes:
        coef_, intercept_, dual_gap_, n_iter_: Of the fit to all rows.
        alpha_, loss_, penalty_: Those of that fit.
        cv_result_: The `CrossValidation`, or None if alpha was fixed.
    """

    def __init__(
        self,
        loss: Any = "squared",
        penalty: Any = "l1",
        alpha: ArrayLike | None = None,
        *,
        cv: Any = None,
        scoring: Any = None,
        rule: str = "min",
        random_state: Any = 0,
        penalty_factor: ArrayLike | None = None,
        bounds: Bounds | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        tol: float = 1e-6,
        max_iter: int = 1000,
        n_threads: int | None = None,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.random_state = random_state
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.tol = tol
        self.max_iter = max_iter
        self.n_threads = n_threads

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to X and one or more targets. `groups` goes to the splitter."""
        if losses._resolve(self.loss)._is_classifier:
            raise ValueError(f"{self.loss!r} is a loss for classes: use RegularizedClassifier")
        problem = read_problem(X, y, loss=self.loss, **self._options(sample_weight, offset))
        fit = self._choose(problem, groups)
        self._keep_features(X, problem)
        self.coef_, self.intercept_ = fit.coef.copy(), np.array(fit.intercept)[()]
        return self

    def predict(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """The mean response."""
        predictor = self._predictor(X, offset)
        return by_rows(self.loss_.mean, predictor)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """R^2 of the mean response."""
        return r_squared(y, self.predict(X, offset), sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        loss = losses._BY_NAME.get(self.loss) if isinstance(self.loss, str) else self.loss
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = getattr(loss, "power", 0) > 0
        return tags


def _has_probabilities(model: RegularizedClassifier) -> bool:
    return model.loss is None or losses._resolve(model.loss)._dispersion is not None


@public
class RegularizedClassifier(_Regularized, LinearClassifier):
    """Any loss for classes with any penalty, at a fixed or cross-validated alpha.

    Args:
        loss: By default logistic for two classes, and multinomial for more.
        class_weight: As in `LogisticRegression`. Held-out scores do not use it.

    The other arguments and attributes are those of `RegularizedRegressor`. `classes_`, `coef_` and
    `intercept_` are as in `LogisticRegression`.
    """

    def __init__(
        self,
        loss: Any = None,
        penalty: Any = "l1",
        alpha: ArrayLike | None = None,
        *,
        cv: Any = None,
        scoring: Any = None,
        rule: str = "min",
        random_state: Any = 0,
        class_weight: Any = None,
        penalty_factor: ArrayLike | None = None,
        bounds: Bounds | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        tol: float = 1e-6,
        max_iter: int = 1000,
        n_threads: int | None = None,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.random_state = random_state
        self.class_weight = class_weight
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.tol = tol
        self.max_iter = max_iter
        self.n_threads = n_threads

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to X and the labels y. `groups` goes to the splitter."""
        problem = self._problem(X, y, self.loss, **self._options(sample_weight, offset))
        fit = self._choose(self._weighted(problem), groups)
        self._keep(X, problem, np.array(fit.coef, ndmin=2), np.atleast_1d(fit.intercept))
        return self

    def decision_function(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """The linear predictor: one number a row for two classes, and otherwise one a class."""
        return by_rows(one_for_two, self._predictor(X, offset))

    def predict(self, X: Any, offset: ArrayLike | None = None) -> Any:
        """The class with the highest linear predictor."""
        predictor = self._predictor(X, offset)
        return by_rows(partial(decide, self.classes_), predictor)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """The probability of each of `classes_`. The hinges have none."""
        return by_rows(probabilities, self._predictor(X, offset))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """The logarithm of `predict_proba`, which does not underflow."""
        return by_rows(partial(probabilities, log=True), self._predictor(X, offset))

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """The accuracy."""
        return accuracy(y, self.predict(X, offset), sample_weight)
