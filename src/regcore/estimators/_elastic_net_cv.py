"""`ElasticNetCV` and `LassoCV`, and the search that they share with their grouped kin."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import check_cv

from regcore._results import public
from regcore._validation import Bounds, as_floats
from regcore.estimators._base import chooser_for, one_target
from regcore.estimators._elastic_net import LeastSquares
from regcore.estimators._paths import enet_path, lasso_path
from regcore.selection._api import choose
from regcore.selection._folds import make_folds
from regcore.solvers._drive import Grid
from regcore.solvers._scoring import Judge


class CrossValidated(LeastSquares):
    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, l1_ratio: Any) -> float:
        """Return the chosen l1_ratio."""
        best_of = chooser_for(self.rule)
        ratios = as_floats("l1_ratio", l1_ratio).ravel().tolist()
        if not ratios:
            raise ValueError("l1_ratio is empty")
        progress = bool(self.verbose) or None
        problem = self._problem(X, y, ratios[0], sample_weight=sample_weight, progress=progress)
        problem = problem if self._ties_targets else one_target(problem)
        is_loo = isinstance(self.cv, str) and self.cv == "loo"
        folds = None if is_loo else make_folds(problem, check_cv(self.cv), groups, None)
        problems = [problem, *(problem.with_penalty(self._penalty(ratio)) for ratio in ratios[1:])]
        result = choose(problems, Grid(problem, self.alphas, self.eps, None), folds, Judge(None))
        fit = best_of(result)
        self._keep(X, problem, np.array(fit.coef, ndmin=2), np.atleast_1d(fit.intercept))
        self.alpha_, self.dual_gap_, self.n_iter_ = np.float64(fit.alpha), fit.gap, fit.n_iter
        candidates = result.candidates or (result,)
        self.mse_path_ = np.squeeze([each.scores / len(problem.targets) for each in candidates])
        self.alphas_ = result.alphas.copy()
        if len(candidates) > 1 and np.isscalar(self.alphas):
            self.alphas_ = np.array([each.alphas for each in candidates])
        penalty: Any = result.penalty
        return float(penalty.l1_ratio)


@public
class ElasticNetCV(CrossValidated):
    """`ElasticNet` with alpha chosen by cross-validation: a drop-in for scikit-learn's.

    Args:
        l1_ratio: One, or a list to search.
        eps, alphas: As in `regcore.path`.
        cv: As in scikit-learn: by default five folds, not shuffled. Or "loo", as in
            `regcore.cross_validate`.
        rule: "min" takes the alpha of least mean squared error, and "1se" the largest within one
            standard error of that.
        verbose: Show a progress bar.
        fit_intercept, max_iter, tol, positive, penalty_factor, bounds, standardize: As in
            `ElasticNet`.
        precompute, copy_X, n_jobs, random_state, selection: Accepted, and change nothing.

    Attributes:
        alpha_, l1_ratio_: Those chosen.
        alphas_: The grid; a row for each l1_ratio if it was made for several.
        mse_path_: (n_l1_ratios, n_alphas, n_folds), without any axis of length one.
        coef_, intercept_, dual_gap_, n_iter_: Of the fit to all rows, as in `ElasticNet`.
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012
    path = staticmethod(enet_path)

    def __init__(
        self,
        *,
        l1_ratio: ArrayLike = 0.5,
        eps: float = 1e-3,
        alphas: int | ArrayLike = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-6,
        cv: Any = None,
        copy_X: bool = True,
        verbose: bool | int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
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
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.cv = cv
        self.copy_X = copy_X
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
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
        """Fit to X and y. `groups` goes to the splitter."""
        self.l1_ratio_ = self._fit(X, y, sample_weight, groups, self.l1_ratio)
        return self


@public
class LassoCV(CrossValidated):
    """`Lasso` with alpha chosen by cross-validation: a drop-in for scikit-learn's.

    This is `ElasticNetCV` with `l1_ratio=1`, which describes the arguments and attributes.
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012
    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: int | ArrayLike = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-6,
        copy_X: bool = True,
        cv: Any = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        positive: bool = False,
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
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.cv = cv
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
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
        """Fit to X and y. `groups` goes to the splitter."""
        self._fit(X, y, sample_weight, groups, 1.0)
        return self
