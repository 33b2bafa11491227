"""`MultiTaskElasticNet`, `MultiTaskLasso` and their cross-validated forms."""

from typing import Any, Self

from numpy.typing import ArrayLike

from regcore._results import public
from regcore._validation import Bounds, Floats
from regcore.estimators._elastic_net import AtOneAlpha, LeastSquares
from regcore.estimators._elastic_net_cv import CrossValidated
from regcore.estimators._paths import enet_path, lasso_path
from regcore.penalties import L21, Penalty
from regcore.solvers._problem import Problem


class _MultiTask(LeastSquares):
    _ties_targets = True
    # The estimator to use for a y with one axis.
    _for_one_task: str

    def _penalty(self, l1_ratio: float) -> Penalty:
        return L21(l1_ratio)

    def _problem(self, X: Any, y: Any, l1_ratio: float, **options: Any) -> Problem:
        problem = super()._problem(X, y, l1_ratio, **options)
        if not problem.output_shape:
            raise ValueError(f"y has one axis. For mono-task outputs, use {self._for_one_task}")
        return problem

    def _keep(self, X: Any, problem: Problem, coef: Floats, intercepts: Floats) -> None:
        super()._keep(X, problem, coef, intercepts)
        # Even one task keeps its axis.
        self.coef_ = coef

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        return tags


@public
class MultiTaskElasticNet(_MultiTask, AtOneAlpha):
    """The elastic net for targets that choose features together: a drop-in for scikit-learn's.

    Minimises, with r = l1_ratio and a row of W for each target,

        |Y - XW' - b|_F^2 / (2 n)  +  alpha * (r sum_j |W[:, j]|_2 + (1 - r) |W|_F^2 / 2)

    until the duality gap is at most `tol` times that objective. The arguments are those of
    `ElasticNet`.

    Attributes:
        coef_: (n_targets, n_features).
        intercept_: One for each target.
        dual_gap_: An upper bound on the objective's distance to its minimum.
        eps_: The gap that counts as converged: `tol` times the objective.
        n_iter_: The number of outer iterations.
        n_features_in_, feature_names_in_: As everywhere in scikit-learn.
    """

    _for_one_task = "ElasticNet"
    path = staticmethod(enet_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-6,
        warm_start: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factor: ArrayLike | None = None,
        bounds: Bounds | None = None,
        standardize: bool = False,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.random_state = random_state
        self.selection = selection
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.standardize = standardize

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to X and the columns of y."""
        self.eps_ = self._fit(X, y, sample_weight) * self.tol
        return self


@public
class MultiTaskLasso(MultiTaskElasticNet):
    """The lasso for targets that choose features together: a drop-in for scikit-learn's.

    This is `MultiTaskElasticNet` with `l1_ratio=1`, which states the problem and the attributes.
    """

    _for_one_task = "Lasso"

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-6,
        warm_start: bool = False,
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
            copy_X=copy_X,
            max_iter=max_iter,
            tol=tol,
            warm_start=warm_start,
            random_state=random_state,
            selection=selection,
            penalty_factor=penalty_factor,
            bounds=bounds,
            standardize=standardize,
        )


@public
class MultiTaskElasticNetCV(_MultiTask, CrossValidated):
    """`MultiTaskElasticNet` with alpha chosen by cross-validation: a drop-in for scikit-learn's.

    The arguments and attributes are those of `ElasticNetCV`. `mse_path_` is the mean over the
    targets, and `coef_` and `intercept_` are as in `MultiTaskElasticNet`.
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012
    _for_one_task = "ElasticNetCV"
    path = staticmethod(enet_path)

    def __init__(
        self,
        *,
        l1_ratio: ArrayLike = 0.5,
        eps: float = 1e-3,
        alphas: int | ArrayLike = 100,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-6,
        cv: Any = None,
        copy_X: bool = True,
        verbose: bool | int = 0,
        n_jobs: int | None = None,
        random_state: Any = None,
        selection: str = "cyclic",
        rule: str = "min",
        penalty_factor: ArrayLike | None = None,
        bounds: Bounds | None = None,
        standardize: bool = False,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.cv = cv
        self.copy_X = copy_X
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.selection = selection
        self.rule = rule
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.standardize = standardize

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to X and the columns of y. `groups` goes to the splitter."""
        self.l1_ratio_ = self._fit(X, y, sample_weight, groups, self.l1_ratio)
        return self


@public
class MultiTaskLassoCV(_MultiTask, CrossValidated):
    """`MultiTaskLasso` with alpha chosen by cross-validation: a drop-in for scikit-learn's.

    This is `MultiTaskElasticNetCV` with `l1_ratio=1`.
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012
    _for_one_task = "LassoCV"
    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: int | ArrayLike = 100,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-6,
        cv: Any = None,
        copy_X: bool = True,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        selection: str = "cyclic",
        rule: str = "min",
        penalty_factor: ArrayLike | None = None,
        bounds: Bounds | None = None,
        standardize: bool = False,
    ) -> None:
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.cv = cv
        self.copy_X = copy_X
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.selection = selection
        self.rule = rule
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.standardize = standardize

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to X and the columns of y. `groups` goes to the splitter."""
        self._fit(X, y, sample_weight, groups, 1.0)
        return self
