"""`LogisticRegression`."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from regcore._elsewhere import by_rows
from regcore._labels import probabilities
from regcore._results import public
from regcore._validation import Bounds, Floats, check_number
from regcore.estimators._base import FittedByNewton, LinearClassifier, strength_of
from regcore.penalties import L1L2
from regcore.solvers._drive import solve_targets
from regcore.solvers._problem import Problem


def uses_C(estimator: Any, alpha_name: str, C_name: str, default: float) -> bool:
    """Whether the strength is given by its inverse. Only one of the two may be set."""
    alpha, C = getattr(estimator, alpha_name), getattr(estimator, C_name)
    if isinstance(C, str) and C == "deprecated":
        return False
    if not (np.isscalar(alpha) and alpha == default):
        raise ValueError(f"set {alpha_name} or its inverse {C_name}, but not both")
    return True


class LogisticModel(FittedByNewton, LinearClassifier):
    def _logistic_problem(self, X: Any, y: Any, sample_weight: Any, l1_ratio: Any) -> Problem:
        problem = self._problem(
            X,
            y,
            None,
            penalty=L1L2(l1_ratio),
            sample_weight=sample_weight,
            progress=bool(self.verbose) or None,
            **self._settings(),
        )
        return self._weighted(problem)

    def _l1_ratio(self, given: Any) -> Any:
        """`penalty`, if it names one, overrides the ratio that is given."""
        if self.penalty not in ("deprecated", "elasticnet", "l1", "l2", None):
            raise ValueError(
                f"penalty must be 'l1', 'l2', 'elasticnet' or None, not {self.penalty!r}"
            )
        if self.penalty == "elasticnet" and given is None:
            raise ValueError("penalty='elasticnet' needs an l1_ratio")
        if self.penalty in ("deprecated", "elasticnet") and given is not None:
            return given
        return float(self.penalty == "l1")

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes_`."""
        return by_rows(probabilities, self._predictor(X))

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`, which does not underflow."""
        return by_rows(partial(probabilities, log=True), self._predictor(X))


@public
class LogisticRegression(LogisticModel):
    """Logistic regression, multinomial for three or more classes: a drop-in for scikit-learn's.

    Minimises, with s the product of the sample and class weights and r = l1_ratio,

        sum_i s_i * log_loss_i  +  alpha * (r |w|_1 + (1 - r) |w|^2 / 2)

    until the duality gap is at most `tol` times that objective. The intercept is never penalised.

    Args:
        penalty: "l1", "l2" and None override `l1_ratio` and `alpha`; "elasticnet" uses them.
        alpha: The penalty's strength. The loss is a sum here, and a mean in `regcore.solve`.
        C: 1 / alpha, to give in its place. Infinity is no penalty.
        class_weight: A dict from label to weight, or "balanced" for equal totals.
        warm_start: Start from the last fit's coefficients, if they have the right shape.
        verbose: Show a progress bar.
        fit_intercept, max_iter, tol, penalty_factor, bounds, standardize: As in `regcore.solve`.
        dual, intercept_scaling, random_state, solver, n_jobs: Accepted, and change nothing.

    Attributes:
        classes_: The labels, sorted.
        coef_, intercept_: A row and an entry for the later of two classes, or for each of more.
        dual_gap_: An upper bound on the distance to the minimum, with the loss as a mean.
        n_iter_: The number of outer iterations, in an array of one.
    """

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        alpha: float = 1.0,
        C: float | str = "deprecated",
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-6,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int = 1000,
        verbose: bool | int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        penalty_factor: ArrayLike | None = None,
        bounds: Bounds | None = None,
        standardize: bool = False,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.standardize = standardize

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to X and the labels y."""
        strength = self._strength()
        problem = self._logistic_problem(X, y, sample_weight, self._l1_ratio(self.l1_ratio))
        alphas = np.array([[strength / problem.total_weight]])
        solutions = solve_targets(problem, alphas, self._warm_start(problem))
        records = solutions.records[0]
        self._keep(X, problem, solutions.dense(), records["intercept"])
        self.dual_gap_, self.n_iter_ = float(records["gap"][0]), records["n_iter"][:1].copy()
        return self

    def _strength(self) -> float:
        if self.penalty is None:
            return 0.0
        if uses_C(self, "alpha", "C", 1.0):
            return strength_of(self.C)
        return check_number("alpha", self.alpha)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "alpha" not in state:  # before 0.6
            state = state | {"alpha": 1.0, "C": "deprecated" if state["C"] == 1 else state["C"]}
        super().__setstate__(state)
