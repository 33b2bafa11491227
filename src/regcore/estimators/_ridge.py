"""`Ridge` and `RidgeCV`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin
from sklearn.model_selection import check_cv

from regcore._results import lowest, public
from regcore._validation import Bounds, Floats, as_floats, check_finite, check_flag
from regcore.estimators._base import LinearRegressor
from regcore.selection._api import choose
from regcore.selection._folds import make_folds
from regcore.selection._leave_out import check_leave_one_out, fill_gaps
from regcore.solvers._drive import Grid, solve_targets
from regcore.solvers._problem import Problem, read_problem
from regcore.solvers._scoring import HeldOut, Judge
from regcore.solvers._solutions import METHODS, warn_if_short
from regcore.solvers._squared import SquaredRun


def _as_strengths(name: str, value: Any) -> Floats:
    strengths = np.atleast_1d(as_floats(name, value))
    if strengths.ndim > 1 or not strengths.size:
        raise ValueError(f"{name} must be a number or a non-empty vector, not {value!r}")
    check_finite(name, strengths)
    if strengths.min() < 0:
        raise ValueError(f"{name} must be non-negative, not {strengths.min()}")
    return strengths


@public
class Ridge(MultiOutputMixin, LinearRegressor):  # type: ignore[misc]
    """Linear regression with an L2 penalty: a drop-in for scikit-learn's.

    Minimises

        sum_i s_i (y_i - x_i.w - b)^2  +  alpha * |w|^2

    until the duality gap is at most `tol` times that objective. That is `regcore.solve` with the
    "l2" penalty, at alpha divided by the number of rows or the sum of their weights.

    Args:
        alpha: One, or one for each target. At 0, least squares of least norm.
        fit_intercept, max_iter, tol, positive, penalty_factor, bounds, standardize: As in
            `ElasticNet`.
        copy_X, solver, random_state: Accepted, and change nothing.

    Attributes:
        coef_, intercept_: As in `ElasticNet`.
        dual_gap_: An upper bound on the objective's distance to its minimum, for each target.
        n_iter_: The number of outer iterations, for each target.
        solver_: The kernel that finished the fit, as in `Fit.method`.
    """

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-6,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        penalty_factor: ArrayLike | None = None,
        bounds: Bounds | None = None,
        standardize: bool = False,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.standardize = standardize

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to X and y."""
        problem = read_problem(
            X,
            y,
            penalty="l2",
            sample_weight=sample_weight,
            penalty_factor=self.penalty_factor,
            bounds=self.bounds,
            positive=self.positive,
            fit_intercept=self.fit_intercept,
            standardize=self.standardize,
            tol=self.tol,
            max_iter=1000 if self.max_iter is None else self.max_iter,
        )
        alphas = _as_strengths("alpha", self.alpha)
        if len(alphas) not in (1, n_targets := len(problem.targets)):
            raise ValueError(f"alpha has {len(alphas)} values, but y has {n_targets} targets")
        solutions = solve_targets(problem, alphas[None] / problem.total_weight)
        records = solutions.records[0]
        self._keep(X, problem, solutions.dense(), records["intercept"])
        gaps = 2 * problem.total_weight * records["gap"]
        self.dual_gap_ = gaps if len(gaps) > 1 else float(gaps[0])
        self.n_iter_, self.solver_ = records["n_iter"].copy(), METHODS[records["method"][-1]]
        return self


@public
class RidgeCV(MultiOutputMixin, LinearRegressor):  # type: ignore[misc]
    """`Ridge` with alpha chosen by cross-validation: a drop-in for scikit-learn's.

    Args:
        alphas: Those to try, on the scale of `Ridge`.
        scoring: A scikit-learn scorer, or its name. By default minus the mean squared error for
            leave-one-out, and R^2 for folds.
        cv: None for exact leave-one-out, from one decomposition; or folds as in scikit-learn.
        store_cv_results: Keep each row's leave-one-out result.
        alpha_per_target: Choose an alpha for each target, by leave-one-out.
        fit_intercept, penalty_factor, standardize: As in `Ridge`.
        gcv_mode: Accepted, and changes nothing.

    Attributes:
        alpha_, best_score_: The chosen alpha and its score; one for each target if so chosen.
        cv_results_: (n_rows, n_alphas), or (n_rows, n_targets, n_alphas): each row's weight times
            its squared error, or with `scoring` its prediction.
        coef_, intercept_: Of the fit to all rows.
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def __init__(
        self,
        alphas: ArrayLike = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        penalty_factor: ArrayLike | None = None,
        standardize: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.penalty_factor = penalty_factor
        self.standardize = standardize

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to X and y. `groups` goes to the splitter."""
        problem = read_problem(
            X,
            y,
            penalty="l2",
            sample_weight=sample_weight,
            penalty_factor=self.penalty_factor,
            fit_intercept=self.fit_intercept,
            standardize=self.standardize,
        )
        alphas = _as_strengths("alphas", self.alphas)
        for name in "store_cv_results", "alpha_per_target":
            if check_flag(name, getattr(self, name)) and self.cv is not None:
                raise ValueError(f"cv!=None and {name}=True are incompatible: it needs cv=None")
        if self.cv is None and groups is not None:
            raise ValueError("cv=None leaves out rows, not groups: pass a group splitter as cv")
        self.__dict__.pop("cv_results_", None)
        if self.cv is None:
            self._keep(X, problem, *self._leave_one_out(problem, alphas))
        else:
            self._keep(X, problem, *self._by_folds(problem, alphas, groups))
        return self

    def _by_folds(self, problem: Problem, alphas: Floats, groups: Any) -> tuple[Floats, Floats]:
        grid = Grid(problem, alphas / problem.total_weight, None, None)
        folds = make_folds(problem, check_cv(self.cv), groups, None)
        judge = Judge("r2" if self.scoring is None else self.scoring)
        result = choose([problem], grid, folds, judge, summed=True)
        self.alpha_ = np.sort(alphas)[::-1][result.index_min]
        self.best_score_ = -result.mean[result.index_min]
        fit = result.best
        return np.array(fit.coef, ndmin=2), np.array(fit.intercept, ndmin=1)

    def _leave_one_out(self, problem: Problem, alphas: Floats) -> tuple[Floats, Floats]:
        check_leave_one_out(problem)
        judge, scaled = Judge(self.scoring), alphas / problem.total_weight
        is_separate = self.alpha_per_target and len(problem.targets) > 1
        with problem.threads as team:
            run = SquaredRun(problem, team)
            decomposition = run.decompose(scaled, needs_spectrum=False, leaves_out=True)
            keep = self.store_cv_results or self.scoring is not None
            errors, residuals = decomposition.leave_one_out(scaled, summed=True, keep=keep)
            if not keep and np.isnan(errors).any():
                errors, residuals = decomposition.leave_one_out(scaled, summed=True, keep=True)
            scores = errors * (problem.total_weight / problem.n_rows)
            scores = scores if is_separate else scores.mean(axis=1, keepdims=True)
            if residuals is not None:
                scores = self._score_rows(run, scaled, residuals, judge, is_separate)
            best = np.array([lowest(column) for column in scores.T])
            solutions = run.solve(scaled[None, best])
        warn_if_short(problem, scaled[None, best], solutions.records)
        self.alpha_, self.best_score_ = alphas[best], -scores[best, np.arange(len(best))]
        if not is_separate:
            self.alpha_, self.best_score_ = self.alpha_[0], self.best_score_[0]
        return solutions.dense(), solutions.records["intercept"][0]

    def _score_rows(
        self, run: SquaredRun, alphas: Floats, residuals: Floats, judge: Judge, is_separate: bool
    ) -> Any:
        """Scores by (alpha, target), or in one column; and `cv_results_` if it is wanted."""
        problem, solutions = run.problem, run.solve(alphas[:, None])
        fill_gaps(run, alphas, solutions, residuals, summed=True)
        if judge.scorer is None:
            weights = np.ones(1) if problem.given_weights is None else problem.given_weights
            results = weights[:, None, None] * residuals**2
            scores = results.mean(axis=0) if is_separate else results.mean(axis=(0, 2))[:, None]
        else:
            results = problem.y[:, None] - residuals
            parts = [(problem, solutions, results)]
            if is_separate:
                parts = [
                    (problem.of_target(k), solutions.of_target(k), results[:, :, [k]])
                    for k in range(len(problem.targets))
                ]
            labels = alphas * problem.total_weight
            by_part = [judge.score(HeldOut(part[0]), labels, *part[1:]) for part in parts]
            scores = np.transpose(by_part)
        if self.store_cv_results:
            self.cv_results_ = results.swapaxes(1, 2) if problem.output_shape else results[:, :, 0]
        return scores
