"""`PoissonRegressor`, `GammaRegressor` and `TweedieRegressor`."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from regcore._elsewhere import by_rows, is_dask
from regcore._results import public
from regcore._threads import cuts
from regcore._validation import (
    Bounds,
    Floats,
    check_number,
)
from regcore.estimators._base import FittedByNewton, LinearRegressor, one_target
from regcore.losses import Gamma, Loss, Poisson, Tweedie
from regcore.penalties import L1L2
from regcore.solvers._drive import solve_targets
from regcore.solvers._problem import read_problem


def _share_explained(loss: float, total: float) -> float:
    return float(1 - loss / total if total else not loss)


class _Deviance(FittedByNewton, LinearRegressor):
    def __init__(
        self,
        *,
        alpha: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        solver: str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-6,
        warm_start: bool = False,
        verbose: bool | int = 0,
        penalty_factor: ArrayLike | None = None,
        bounds: Bounds | None = None,
        standardize: bool = False,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.standardize = standardize

    def _make_loss(self) -> Any:
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit to X and y. `offset` is a known term of the linear predictor, as log(exposure) is."""
        problem = read_problem(
            X,
            y,
            loss=self._make_loss(),
            penalty=L1L2(self.l1_ratio),
            sample_weight=sample_weight,
            offset=offset,
            progress=bool(self.verbose) or None,
            **self._settings(),
        )
        problem, alphas = one_target(problem), np.array([[check_number("alpha", self.alpha)]])
        solutions = solve_targets(problem, alphas, self._warm_start(problem))
        (record,) = records = solutions.records[0]
        self._keep(X, problem, solutions.dense(), records["intercept"])
        self.dual_gap_, self.n_iter_ = float(record["gap"]), int(record["n_iter"])
        self._loss: Loss = problem.loss
        return self

    def predict(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """The mean response."""
        predictor = self._predictor(X, offset)
        return by_rows(self._loss.mean, predictor)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """D^2: the share explained of the deviance of the best intercept, with the same offset."""
        predictor = self._predictor(X, offset)
        rows: Any = {"sample_weight": sample_weight, "offset": offset, "n_threads": 1}
        null = one_target(read_problem(0 * predictor[:, None], y, loss=self._loss, **rows))
        if is_dask(predictor):
            from regcore._remote._metrics import mean_score

            loss = mean_score(predictor, y, sample_weight, self._loss) / self._loss._quoted_scale
        else:
            counted = slice(None) if null.weights is None else null.weights > 0
            target, shares = null.y[counted, 0], null.shares()[counted]
            predictors = [predictor[counted]]
            if offset is None and (target != target[0]).any():
                # The best intercept predicts the mean.
                level = self._loss._first_levels(target[None], shares, None)
                predictors.append(np.broadcast_to(level, target.shape))
            loss, *totals = self._mean_losses(target, predictors, shares)
            if offset is None:
                return _share_explained(loss, sum(totals))
        # Where y is all zero, the best intercept is minus infinity and fits perfectly.
        if null.has_zero_target():
            return _share_explained(loss, 0)
        best = solve_targets(null, np.ones((1, 1))).records[0, 0]
        is_real = best["loss"] > 1e3 * np.nan_to_num(best["gap"])
        return _share_explained(loss, float(best["loss"]) * is_real)

    def _mean_losses(self, y: Floats, predictors: list[Floats], shares: Floats) -> list[float]:
        """By runs of rows, so that the loss's temporaries stay in the cache."""
        kernel, totals = self._loss._kernel(1), np.zeros(len(predictors))
        with np.errstate(all="ignore"):
            for run in cuts(len(y), 2**13):
                encoded = self._loss._encode(y[None, run])
                values = [kernel.evaluate(encoded, each[None, run])[0] for each in predictors]
                totals += np.dot(values, shares[run])
        return [math.inf if math.isnan(total) else total for total in totals.tolist()]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = getattr(self, "power", 1) > 0
        return tags


@public
class PoissonRegressor(_Deviance):
    """A model of counts, with the log link: a drop-in for scikit-learn's.

    Minimises, with r = l1_ratio,

        (the mean deviance) / 2  +  alpha * (r |w|_1 + (1 - r) |w|^2 / 2)

    until the duality gap is at most `tol` times that objective.

    Args:
        alpha, fit_intercept, max_iter, tol, penalty_factor, bounds, standardize: As in
            `regcore.solve`.
        warm_start: Start from the last fit's coefficients, if they have the right shape.
        verbose: Show a progress bar.
        solver: Accepted, and changes nothing.

    Attributes:
        coef_, intercept_, dual_gap_, n_iter_: As in `ElasticNet`.
    """

    def _make_loss(self) -> Any:
        return Poisson()


@public
class GammaRegressor(_Deviance):
    """A model of positive amounts, with the log link: a drop-in for scikit-learn's.

    `PoissonRegressor` describes the objective, arguments and attributes.
    """

    def _make_loss(self) -> Any:
        return Gamma()


@public
class TweedieRegressor(_Deviance):
    """A model whose variance is its mean to the `power`: a drop-in for scikit-learn's.

    `regcore.losses.Tweedie` describes `power` and `link`, and `PoissonRegressor` the rest. Where
    the loss is not convex, the fit is a stationary point and `dual_gap_` is NaN.
    """

    def __init__(
        self,
        *,
        power: float = 0.0,
        alpha: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        link: str = "auto",
        solver: str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-6,
        warm_start: bool = False,
        verbose: bool | int = 0,
        penalty_factor: ArrayLike | None = None,
        bounds: Bounds | None = None,
        standardize: bool = False,
    ) -> None:
        self.power = power
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.link = link
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.standardize = standardize

    def _make_loss(self) -> Any:
        return Tweedie(self.power, self.link)
