"""`BestSubset`."""

import time
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from regcore._criteria import NAMES
from regcore._progress import Progress
from regcore._results import Path, lowest, public
from regcore._validation import Floats
from regcore.estimators._base import LinearRegressor, chooser_for, folds_for, one_target
from regcore.penalties._count import L0, MOST_CHOSEN, Sizes
from regcore.selection._api import choose
from regcore.selection._folds import make_folds
from regcore.solvers._best_subset import by_size, check_seconds, check_size, find_best
from regcore.solvers._drive import Grid, assemble_path
from regcore.solvers._problem import Problem, read_problem
from regcore.solvers._scoring import Judge
from regcore.solvers._start import start_run

# With no `max_features`, the sizes first go this far, and then twice as far while the best is in
# their last quarter.
_FIRST_LARGEST = 20


@public
class BestSubset(LinearRegressor):
    """The least-squares model with the best k features, as `regcore.best_subset` finds it.

    To choose k, each size is fitted by the local search alone, so the choice does not depend on the
    clock. The subset of that size is then searched for on all rows, with a proof.

    Args:
        k: The most features; or how to choose that: "cv", or a criterion of `Path.criterion`, such
            as "bic". Where features outnumber rows, "bic" chooses too many, and "ebic" does not.
        max_features: The largest k to try. By default, sizes are tried until the best is well
            behind, up to half the number of rows.
        cv: By default five shuffled folds.
        rule: For "cv": "min" takes the k of best score, and "1se" the least within one standard
            error of that.

    The other arguments are those of `regcore.best_subset` and `regcore.cross_validate`.

    Attributes:
        coef_, intercept_: Of the fit to all rows.
        support_: A mask of the features with nonzero coefficients.
        k_: The limit on their number.
        gap_, converged_: How far the objective may be above the best; whether that is within `tol`.
        sizes_, scores_: The values of k that were tried, and their scores, of which lower is
            better. Both are None if k was fixed.
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def __init__(
        self,
        k: int | str = "cv",
        *,
        ridge: float = 0.0,
        time_limit: float = 10.0,
        include: Any = None,
        max_features: int | None = None,
        cv: Any = None,
        scoring: Any = None,
        rule: str = "min",
        random_state: Any = 0,
        fit_intercept: bool = True,
        standardize: bool = False,
        tol: float = 1e-6,
        n_threads: int | None = None,
    ) -> None:
        self.k = k
        self.ridge = ridge
        self.time_limit = time_limit
        self.include = include
        self.max_features = max_features
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.random_state = random_state
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.tol = tol
        self.n_threads = n_threads

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to X and one target. `groups` goes to the splitter."""
        names = "fit_intercept", "standardize", "tol", "n_threads"
        options = {name: getattr(self, name) for name in names}
        problem = read_problem(X, y, penalty=L0(self.ridge), sample_weight=sample_weight, **options)
        problem, seconds = (
            by_size(one_target(problem), self.include),
            check_seconds(self.time_limit),
        )
        assert isinstance(problem.penalty, Sizes)
        n_included, start = len(problem.penalty.included), None
        self.sizes_: Any = None
        self.scores_: Any = None
        if isinstance(self.k, str):
            path, self.scores_, size = self._choose(problem, n_included, groups)
            self.sizes_, start = n_included + np.arange(len(path)), path[size].coef
        else:
            size = check_size("k", self.k, problem)
        fit = find_best(problem, size, time.perf_counter(), seconds, start)
        self._keep(X, problem, fit.coef[None].copy(), np.array([fit.intercept]))
        self.k_, self.support_ = n_included + size, fit.coef != 0
        self.gap_, self.converged_ = fit.gap, fit.converged
        return self

    def _choose(self, problem: Problem, n_included: int, groups: Any) -> tuple[Path, Floats, int]:
        """The fits and scores with 0, 1, ... features beside the included; and the best number."""
        if self.k not in ("cv", *NAMES):
            raise ValueError(
                f"k must be a number, 'cv', {', '.join(map(repr, NAMES))}, not {self.k!r}"
            )
        best_of, judge, folds = chooser_for(self.rule), Judge(self.scoring), None
        if self.k == "cv":
            if isinstance(self.cv, str):
                raise ValueError(
                    f"cv must be a number of folds, a splitter or pairs, not {self.cv!r}"
                )
            folds = make_folds(problem, folds_for(problem, self.cv), groups, self.random_state)
        if self.max_features is None:
            # Whole weights count as repeated rows, and shares as the rows that they are of.
            half = max(problem.total_weight, problem.n_counted_rows) / 2
            most = max(0, int(min(problem.n_features, max(half, 1), MOST_CHOSEN)) - n_included)
            largest = min(most, _FIRST_LARGEST)
        else:
            largest = most = min(
                check_size("max_features", self.max_features, problem), MOST_CHOSEN
            )
        while True:
            grid = Grid(problem, Sizes.alphas_for(np.arange(largest + 1)), None, None)
            if folds is None:
                with problem.threads as team, Progress(None, grid.n_solves, team):
                    run = start_run(problem, team)
                    path = assemble_path(run, *grid.solve(run))
                scores = path.criterion(str(self.k))
                size = lowest(scores)
            else:
                result = choose([problem], grid, folds, judge)
                path, scores = result.path, result.mean
                size = int(np.flatnonzero(path.alphas == best_of(result).alpha)[0])
            if largest == most or 4 * lowest(scores) < 3 * largest:
                return path, np.array(scores), size
            largest = min(most, 2 * largest)
