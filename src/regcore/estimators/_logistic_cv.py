"""`LogisticRegressionCV`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import check_cv

from regcore._elsewhere import is_dask, refuse_if_elsewhere
from regcore._progress import Progress
from regcore._results import lowest, public
from regcore._validation import Bounds, Floats, as_floats, check_count, check_flag, check_number
from regcore.estimators._base import folds_for, strength_of
from regcore.estimators._logistic import LogisticModel, uses_C
from regcore.losses import Logistic, Multinomial
from regcore.penalties import L1L2
from regcore.selection._folds import make_folds
from regcore.selection._search import Track, search_for, warn_of_short_fits
from regcore.solvers._drive import Grid
from regcore.solvers._problem import Problem
from regcore.solvers._scoring import Judge
from regcore.solvers._solutions import Solutions


@public
class LogisticRegressionCV(LogisticModel):
    """`LogisticRegression` with alpha chosen by cross-validation: a drop-in for scikit-learn's.

    Args:
        alphas: The values, or how many to space evenly on a log scale from 1e4 to 1e-4.
        Cs: Their inverses, or their number, to give in their place.
        l1_ratios: Those to search.
        cv: As in scikit-learn: by default five stratified folds, not shuffled.
        scoring: A scorer or its name, which `score` uses too. None is accuracy.
        refit: If False, average the folds' own best coefficients, l1_ratio, and alpha or C.
        use_legacy_attributes: Shape the attributes as scikit-learn did before 1.10.

    The other arguments and attributes are those of `LogisticRegression`.

    Attributes:
        alpha_, l1_ratio_: Those chosen, from `alphas_` and `l1_ratios_`.
        C_, Cs_: The inverses of `alpha_` and `alphas_`.
        scores_, n_iter_: (n_folds, n_l1_ratios, n_alphas).
        coefs_paths_: The same, by each row of `coef_` with its intercept, if any, at the end.
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def __init__(
        self,
        *,
        alphas: int | ArrayLike = 10,
        Cs: int | ArrayLike = "deprecated",
        l1_ratios: ArrayLike | None = (0.0,),
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = "neg_log_loss",
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 1000,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: bool | int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool = False,
        penalty_factor: ArrayLike | None = None,
        bounds: Bounds | None = None,
        standardize: bool = False,
    ) -> None:
        self.alphas = alphas
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes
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
        """Fit to X and the labels y. `groups` goes to the splitter."""
        by_C = uses_C(self, "alphas", "Cs", 10)
        ratios, given = self._ratios(), self._values(by_C)
        strengths = _inverse(given) if by_C else given
        problem = self._logistic_problem(X, y, sample_weight, ratios[0])
        order = np.argsort(-strengths, kind="stable")
        alphas = strengths[order] / problem.total_weight
        tracks, indices = self._search(problem, ratios, alphas, groups)
        places = np.argsort(order)
        scores = -np.array([track.scores[0].T for track in tracks]).swapaxes(0, 1)[indices]
        by_fold = [[track.by_fold[k] for track in tracks] for k in indices]
        paths = np.array([[_with_intercepts(each) for each in fold] for fold in by_fold])
        n_iters = np.array([[each.records["n_iter"][:, 0] for each in fold] for fold in by_fold])
        # A tie goes to the largest alpha, and then to the first ratio.
        if check_flag("refit", self.refit):
            c, r = np.divmod([lowest(-scores.mean(axis=0).T.ravel())], len(ratios))
            solutions = tracks[r[0]].solutions
            best, self.dual_gap_ = (
                _with_intercepts(solutions)[c[0]],
                solutions.records["gap"][c[0], 0],
            )
        else:
            c, r = np.divmod([lowest(-fold.T.ravel()) for fold in scores], len(ratios))
            best, self.dual_gap_ = paths[np.arange(len(paths)), r, c].mean(axis=0), np.nan
        self._keep(X, problem, best[:, :-1].copy(), best[:, -1])
        self.alphas_, self.Cs_ = strengths, given if by_C else _inverse(given)
        self.l1_ratios_, chosen = ratios, float(given[order][c].mean())
        self.alpha_: Any = float(_inverse(chosen)) if by_C else chosen
        self.C_: Any = chosen if by_C else float(_inverse(chosen))
        self.l1_ratio_: Any = float(ratios[r].mean())
        self.scores_: Any = scores[:, :, places]
        self.coefs_paths_: Any = paths[
            :, :, places, :, : problem.n_features + problem.fit_intercept
        ]
        self.n_iter_ = n_iters[:, :, places]
        if check_flag("use_legacy_attributes", self.use_legacy_attributes):
            self._take_legacy_shapes()
        return self

    def _ratios(self) -> Floats:
        if self.penalty is None:
            raise ValueError("penalty=None leaves no alpha to choose: use LogisticRegression")
        if self.penalty == "elasticnet" and np.array_equal(np.array(self.l1_ratios), [0]):
            raise ValueError("penalty='elasticnet' needs l1_ratios")
        ratios = as_floats("l1_ratios", self._l1_ratio(self.l1_ratios)).flatten()
        if not len(ratios):
            raise ValueError("l1_ratios must not be empty")
        return ratios

    def _values(self, by_C: bool) -> Floats:
        """The alphas, or the Cs."""
        name, given, first = ("Cs", self.Cs, -4) if by_C else ("alphas", self.alphas, 4)
        if np.isscalar(given):
            return np.logspace(first, -first, check_count(name, given))
        if not len(values := as_floats(name, given).flatten()):
            raise ValueError(f"{name} must not be empty")
        for value in values:
            strength_of(value) if by_C else check_number(name, value)
        return values

    def _search(
        self, problem: Problem, ratios: Floats, alphas: Floats, groups: Any
    ) -> tuple[list[Track], list[int]]:
        """A track for each ratio, and the folds that were scored."""
        cv = check_cv(folds_for(problem, self.cv), np.arange(len(problem.classes)), classifier=True)
        folds = make_folds(problem, cv, groups, None)
        problems = [problem.with_penalty(L1L2(ratio)) for ratio in ratios.tolist()]
        # The mean loss is that score, without the clipping of tiny probabilities.
        judge = Judge(None if self.scoring == "neg_log_loss" else self.scoring or "accuracy")
        grid = Grid(problem, alphas, None, None)
        n_solves = grid.size * len(problems) * (1 + len(folds))
        with problem.threads as team, Progress(problem.progress, n_solves, team):
            search = search_for(problem)(folds, judge, team, summed=True, keep_solutions=True)
            tracks = search(problems, grid)
        warn_of_short_fits(tracks)
        if not any(np.isfinite(track.scores).any() for track in tracks):
            raise ValueError("no alpha has a finite score: check that the scorer suits each fold")
        return tracks, np.flatnonzero(tracks[0].is_scored).tolist()

    def _take_legacy_shapes(self) -> None:
        def by_C(values: Any) -> Any:
            return values[:, 0] if self.l1_ratios is None else values.swapaxes(1, 2)

        labels = self.classes_[-len(self.coef_) :]
        for name in "alpha_", "C_", "l1_ratio_":
            setattr(self, name, np.full(len(labels), getattr(self, name)))
        self.scores_, self.n_iter_ = (
            dict.fromkeys(labels, by_C(self.scores_)),
            by_C(self.n_iter_)[None],
        )
        self.coefs_paths_ = dict(
            zip(labels, np.moveaxis(by_C(self.coefs_paths_), -2, 0), strict=True)
        )

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """By `scoring`."""
        if is_dask(X) and self.scoring in (None, "accuracy"):
            return super().score(X, y, sample_weight)
        if is_dask(X) and self.scoring == "neg_log_loss":
            from regcore._remote._metrics import mean_score

            predictor = self._predictor(X)
            loss = Logistic() if predictor.ndim == 1 else Multinomial()
            return -mean_score(predictor, y, sample_weight, loss, self.classes_)
        refuse_if_elsewhere(X)
        keywords = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(Judge(self.scoring or "accuracy").scorer(self, X, y, **keywords))

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "alphas" not in state:  # before 0.6
            is_default = np.isscalar(state["Cs"]) and state["Cs"] == 10
            state = state | {"alphas": 10, "Cs": "deprecated" if is_default else state["Cs"]}
            if "C_" in state:
                state |= {"alpha_": _inverse(state["C_"]), "alphas_": _inverse(state["Cs_"])}
        super().__setstate__(state)


def _inverse(values: Any) -> Any:
    with np.errstate(divide="ignore"):
        return np.divide(1, values)


def _with_intercepts(solutions: Solutions) -> Floats:
    """By (alpha, output, feature), with the intercept as a last feature."""
    coefs = solutions.dense().reshape(*solutions.records.shape, -1)
    return np.concatenate([coefs, solutions.records["intercept"][:, :, None]], axis=2)
