"""`ElasticNet` and `Lasso`, and the fit that they share with their grouped kin."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin
from sklearn.utils.metadata_routing import UNUSED

from regcore._results import public
from regcore._validation import Bounds, check_number
from regcore.estimators._base import LinearRegressor, as_sparse
from regcore.estimators._paths import enet_path
from regcore.penalties import L1L2, Penalty
from regcore.solvers._drive import solve_targets
from regcore.solvers._problem import Problem, read_problem


class LeastSquares(LinearRegressor):
    """Squared loss with a family of penalties, of which `l1_ratio` picks one."""

    # Whether the penalty makes one problem of all the targets.
    _ties_targets = False

    def _penalty(self, l1_ratio: float) -> Penalty:
        return L1L2(l1_ratio)

    def _problem(self, X: Any, y: Any, l1_ratio: float, **options: Any) -> Problem:
        options = self._settings() | options
        positive = getattr(self, "positive", False)
        return read_problem(X, y, penalty=self._penalty(l1_ratio), positive=positive, **options)


class AtOneAlpha(MultiOutputMixin, LeastSquares):  # type: ignore[misc]
    def _fit(self, X: Any, y: Any, sample_weight: Any) -> float:
        """Return the objective."""
        max_iter = 1000 if self.max_iter is None else self.max_iter
        problem = self._problem(X, y, self.l1_ratio, sample_weight=sample_weight, max_iter=max_iter)
        init = self._warm_start(problem)
        solutions = solve_targets(
            problem, np.array([[check_number("alpha", self.alpha)]]), init, depth=5
        )
        records = solutions.records[0]
        self._keep(X, problem, solutions.dense(), records["intercept"])
        gaps, n_iters = records["gap"], records["n_iter"].tolist()
        is_one_problem = self._ties_targets or len(gaps) == 1
        self.dual_gap_ = float(gaps.sum()) if is_one_problem else gaps.copy()
        self.n_iter_ = max(n_iters) if is_one_problem else n_iters
        return float(records["objective"].sum())

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix, with a row for each target."""
        return as_sparse(self.coef_)


@public
class ElasticNet(AtOneAlpha):
    """Linear regression with L1 and L2 penalties: a drop-in for scikit-learn's.

    Minimises, with r = l1_ratio,

        |y - Xw - b|^2 / (2 n)  +  alpha * (r |w|_1 + (1 - r) |w|^2 / 2)

    until the duality gap is at most `tol` times that objective.

    Args:
        alpha, fit_intercept, max_iter, tol, penalty_factor, bounds, standardize: As in
            `regcore.solve`.
        l1_ratio: The share of the L1 penalty, from 0 to 1.
        warm_start: Start from the last fit's coefficients, if they have the right shape.
        positive: Keep the coefficients non-negative, as well as within any `bounds`.
        precompute, copy_X, random_state, selection: Accepted, and change nothing.

    Attributes:
        coef_: (n_features,), or (n_targets, n_features) for several targets.
        intercept_: A float, or one per column of y.
        dual_gap_: An upper bound on the objective's distance to its minimum, for each target.
        n_iter_: The number of outer iterations, for each target.
        n_features_in_, feature_names_in_: As everywhere in scikit-learn.
    """

    __metadata_request__fit = {"check_input": UNUSED}  # noqa: RUF012
    path = staticmethod(enet_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-6,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factor: ArrayLike | None = None,
        bounds: Bounds | None = None,
        standardize: bool = False,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.standardize = standardize

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Fit to X and y. Input is always checked, whatever `check_input` says."""
        self._fit(X, y, sample_weight)
        return self


@public
class Lasso(ElasticNet):
    """Linear regression with an L1 penalty: a drop-in for scikit-learn's.

    Minimises

        |y - Xw - b|^2 / (2 n)  +  alpha * |w|_1

    until the duality gap is at most `tol` times that objective. This is `ElasticNet` with
    `l1_ratio=1`, which describes the arguments and attributes.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-6,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factor: ArrayLike | None = None,
        bounds: Bounds | None = None,
        standardize: bool = False,
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            copy_X=copy_X,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
            penalty_factor=penalty_factor,
            bounds=bounds,
            standardize=standardize,
        )
