"""`BayesianRidge`."""

import math
import sys
import warnings
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from regcore._axes import Axes
from regcore._prediction import multiply
from regcore._results import public
from regcore._validation import EPSILON, Floats, check_count, check_flag, check_number
from regcore.estimators._base import LinearRegressor, one_target
from regcore.estimators._evidence import Evidence, Gamma, Peak
from regcore.estimators._posterior import Posterior
from regcore.solvers._problem import Problem
from regcore.solvers._solutions import warn_if_short
from regcore.solvers._squared import SquaredRun


@public
class BayesianRidge(LinearRegressor):
    """Ridge regression with its strength chosen by the evidence: a drop-in for scikit-learn's.

    The model is

        w ~ N(0, I / lambda),    y_i ~ N(x_i.w + b, 1 / alpha)

    and the precisions maximise the probability of y with w integrated out, times their Gamma
    hyperpriors. `coef_` is then that of `Ridge(lambda_ / alpha_)`. A row of weight s counts as s
    rows. One decomposition of X serves the whole search.

    The evidence may have several maxima. The fit takes the one uphill of its start, or a higher one
    that shrinks less; but it does not move to the false one that centring raises, where the noise
    vanishes, if X can fit y exactly.

    Args:
        max_iter: The most Newton steps toward a maximum. A few are enough.
        tol: Stop once a step changes lambda / alpha by at most this share. It then changes
            `alpha_`, `lambda_` and `coef_` by no greater share, whatever the scales of X and y.
        alpha_1, alpha_2: The shape and rate of the hyperprior on the noise's precision.
        lambda_1, lambda_2: Those on the coefficients' precision. The rates are in the units of
            y^2 and w^2: set them to 0 for a fit that does not depend on the units.
        alpha_init, lambda_init: The start; by default 1 / var(y) and 1. If either is given, the
            fit takes the maximum uphill of the start, even if another is higher.
        compute_score: Whether to keep `scores_`.
        fit_intercept: Whether to centre X and y. The intercept has no posterior variance.
        verbose: Print how the search ended.
        copy_X: Accepted, and changes nothing.

    Attributes:
        coef_, intercept_: The posterior mean.
        alpha_, lambda_: The precisions of the noise and of the coefficients.
        sigma_: The posterior covariance of the coefficients, built on first use.
        scores_: With `compute_score`, the log evidence at the start and after each step.
        n_iter_: The number of steps.
        X_offset_, X_scale_: The columns' means, or zeros without an intercept; and ones.
    """

    def __init__(
        self,
        *,
        max_iter: int = 300,
        tol: float = 1e-6,
        alpha_1: float = 1e-6,
        alpha_2: float = 1e-6,
        lambda_1: float = 1e-6,
        lambda_2: float = 1e-6,
        alpha_init: float | None = None,
        lambda_init: float | None = None,
        compute_score: bool = False,
        fit_intercept: bool = True,
        copy_X: bool = True,
        verbose: bool | int = False,
    ) -> None:
        self.max_iter = max_iter
        self.tol = tol
        self.alpha_1 = alpha_1
        self.alpha_2 = alpha_2
        self.lambda_1 = lambda_1
        self.lambda_2 = lambda_2
        self.alpha_init = alpha_init
        self.lambda_init = lambda_init
        self.compute_score = compute_score
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.verbose = verbose

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to X and one target y."""
        problem = self._problem(X, y, sample_weight)
        log_noise_start, start = self._start(problem)
        with problem.threads as team:
            # The second turn is for wide data whose Gram turns out too coarse for the answer.
            for least_alpha in math.inf, 0.0:
                run = SquaredRun(problem, team)
                axes = Axes(run, least_alpha)
                evidence = self._evidence(problem, axes)
                peak = self._search(evidence, start)
                if axes.resolves(strength := math.exp(peak.positions[-1])):
                    break
            positions = np.array(peak.positions)
            noise_precision, weight_precision = _precisions(evidence, positions[-1:])
            solutions = run.solve(np.array([[strength]]))
            posterior = Posterior.of(problem, axes, strength, weight_precision)
        self._report(peak)
        warn_if_short(problem, np.array(strength), solutions.records, "the posterior mean", 3)
        self._keep(X, problem, solutions.dense(), solutions.records["intercept"][0])
        self.alpha_, self.lambda_, self.n_iter_ = noise_precision, weight_precision, len(positions)
        self.X_offset_, self.X_scale_ = posterior.centres.copy(), np.ones(problem.n_features)
        self.scores_: Any = []
        if self.compute_score:
            first = evidence.scores(np.array([start]), log_noise_start)
            self.scores_ = np.append(first, evidence.scores(positions))
        self._posterior = vars(posterior)
        self.__dict__.pop("sigma_", None)
        return self

    def _problem(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> Problem:
        for name in "tol", "alpha_1", "alpha_2", "lambda_1", "lambda_2":
            check_number(name, getattr(self, name))
        check_count("max_iter", self.max_iter)
        check_flag("compute_score", self.compute_score)
        problem = Problem(
            X, y, penalty="l2", sample_weight=sample_weight, fit_intercept=self.fit_intercept
        )
        return one_target(problem)

    def _start(self, problem: Problem) -> tuple[float, float]:
        """The logarithm of the noise's precision, and the position."""

        def given(name: str) -> float:
            return math.log(max(check_number(name, getattr(self, name)), sys.float_info.min))

        if self.alpha_init is None:
            y = problem.targets[0]
            # The design refuses a y that is not finite.
            with np.errstate(all="ignore"):
                deviations = y - np.average(y, weights=problem.weights)
                variance = np.average(deviations**2, weights=problem.weights)
            log_noise = -math.log(variance or EPSILON)
        else:
            log_noise = given("alpha_init")
        log_weight = 0.0 if self.lambda_init is None else given("lambda_init")
        return log_noise, log_weight - log_noise - math.log(problem.total_weight)

    def _evidence(self, problem: Problem, axes: Axes) -> Evidence:
        coordinates, unexplained = axes.target
        if not (self.alpha_2 or unexplained or coordinates.any()):
            raise ValueError("y is constant, so its noise has no precision unless alpha_2 > 0")
        return Evidence(
            np.log(axes.eigenvalues),
            coordinates,
            unexplained,
            problem.total_weight,
            Gamma(float(self.alpha_1), float(self.alpha_2)),
            Gamma(float(self.lambda_1), float(self.lambda_2)),
        )

    def _search(self, evidence: Evidence, start: float) -> Peak:
        peaks, first = evidence.peaks(start, self.tol, self.max_iter)
        if self.alpha_init is None and self.lambda_init is None:
            return evidence.highest(peaks, first, self.fit_intercept)
        return peaks[first]

    def _report(self, peak: Peak) -> None:
        if peak.outcome != "converged":
            reason = (
                f"max_iter={self.max_iter} was reached; raise it"
                if peak.outcome == "max_iter"
                else "it grows without bound, as when X fits y exactly; raise alpha_2 or lambda_2"
            )
            message = f"the evidence did not converge to a maximum: {reason}"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        elif self.verbose:
            print(f"The evidence reached its maximum in {len(peak.positions)} steps.")

    @cached_property
    def sigma_(self) -> Floats:
        """The posterior covariance of the coefficients: (n_features, n_features)."""
        check_is_fitted(self, "coef_")
        return Posterior(**self._posterior).covariance()

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean of y at each row; with `return_std`, also its deviation, noise included."""
        matrix = self._read(X)
        means = multiply(matrix, self.coef_) + self.intercept_
        if not return_std:
            return means
        return means, np.sqrt(Posterior(**self._posterior).variances_at(matrix) + 1 / self.alpha_)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "sigma_"}


def _precisions(evidence: Evidence, position: Floats) -> tuple[float, float]:
    """Of the noise and of the coefficients."""
    (log_noise,) = evidence.log_noise_precisions(position)
    log_weight = log_noise + position[0] + math.log(evidence.n)
    if max(abs(log_noise), abs(log_weight)) > -math.log(sys.float_info.min):
        raise ValueError("the scales of X and y put a precision beyond float64: rescale them")
    return math.exp(log_noise), math.exp(log_weight)
