"""`cross_validate`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from regcore._progress import Progress
from regcore._results import lowest
from regcore._threads import cuts
from regcore._validation import Bounds, Floats, as_shares, check_flag
from regcore.losses import Loss
from regcore.penalties import L0, Penalty
from regcore.selection._folds import Fold, make_folds
from regcore.selection._leave_out import leave_one_out
from regcore.selection._result import CrossValidation
from regcore.selection._search import Track, search_for, warn_of_short_fits
from regcore.solvers._drive import Grid, assemble_path
from regcore.solvers._problem import Problem, read_problem
from regcore.solvers._relax import check_relax
from regcore.solvers._scoring import HeldOut, Judge

_DEFAULT_SHARES = 0.0, 0.25, 0.5, 0.75, 1.0
_FOLDS_AT_ONCE = 512


def cross_validate(
    X: Any,
    y: ArrayLike | None = None,
    alphas: int | ArrayLike = 100,
    *,
    cv: Any = 10,
    groups: ArrayLike | None = None,
    scoring: Any = None,
    random_state: Any = 0,
    relax: bool | float | Sequence[float] = False,
    keep_predictions: bool = False,
    eps: float | None = None,
    max_features: int | None = None,
    loss: str | Loss = "squared",
    penalty: str | Penalty | Sequence[str | Penalty] = "l1",
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    penalty_factor: ArrayLike | None = None,
    bounds: Bounds | None = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    tol: float = 1e-6,
    max_iter: int = 1000,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> CrossValidation:
    """Fit the path of `path` to all rows and to each fold, and score each alpha on held-out rows.

    Every fit is certified to `tol`. Each fold is centred and standardised on its own rows.

    Args:
        cv: A number of shuffled folds (stratified for a classifier), a scikit-learn splitter,
            (train, test) pairs, or "loo". That is leave-one-out from the leverages: exact for
            ridge with squared loss, and otherwise approximate. If X is a list of accumulators,
            those are the folds.
        groups: A label for each row, for the splitter. A number of folds keeps groups whole.
        scoring: A scikit-learn scorer, or its name, whose result is negated. By default the mean
            loss, which for squared loss is the mean squared error.
        random_state: Seeds the shuffle of a number of folds.
        relax: Shares of the refit to search, as in `path`. True is 0, 0.25, 0.5, 0.75 and 1.
        keep_predictions: Whether to keep the out-of-fold predictions at every alpha.
        penalty: One, or a list to search. Each has a grid of its own, unless `alphas` is given.

    The other arguments are those of `path`.
    """
    penalties = as_penalties(penalty)
    problem = read_problem(
        X,
        y,
        loss=loss,
        penalty=penalties[0],
        sample_weight=sample_weight,
        offset=offset,
        penalty_factor=penalty_factor,
        bounds=bounds,
        fit_intercept=fit_intercept,
        standardize=standardize,
        tol=tol,
        max_iter=max_iter,
        n_threads=n_threads,
        progress=progress,
    )
    grid, keep = Grid(problem, alphas, eps, max_features), keep_predictions
    folding = cv, groups, random_state
    return search(
        problem, penalties, grid, folding, scoring, relax, check_flag("keep_predictions", keep)
    )


def as_penalties(penalty: Any) -> list[Any]:
    penalties = list(penalty) if isinstance(penalty, list | tuple) else [penalty]
    if not penalties:
        raise ValueError("penalty is an empty list")
    return penalties


def search(
    problem: Problem,
    penalties: list[Any],
    grid: Grid,
    folding: tuple[Any, Any, Any],
    scoring: Any,
    relax: Any = False,
    keep_predictions: bool = False,
) -> CrossValidation:
    """For a problem with the first of the penalties. `folding` is cv, groups and random_state."""
    problems, (cv, groups, _) = [problem, *map(problem.with_penalty, penalties[1:])], folding
    shares = _refit_shares(relax, problems)
    if isinstance(cv, str) and cv == "loo":
        if groups is not None:
            raise ValueError("cv='loo' leaves out rows, not groups: pass LeaveOneGroupOut()")
        if any(shares):
            raise ValueError("cv='loo' cannot see that a refit's features were chosen: use folds")
        if any(isinstance(each.penalty, L0) for each in problems):
            raise ValueError("cv='loo' cannot see that L0's features were chosen: use folds")
        folds = None
    else:
        folds = make_folds(problem, *folding)
    return choose(problems, grid, folds, Judge(scoring), shares, keep_predictions, depth=6)


def _refit_shares(relax: Any, problems: list[Problem]) -> list[float]:
    if isinstance(relax, bool | np.bool_):
        relax = _DEFAULT_SHARES if relax else 0.0
    shares = list(relax) if np.ndim(relax) else [relax]
    if not shares:
        raise ValueError("relax is an empty list")
    return [max(check_relax(share, problem) for problem in problems) for share in shares]


def choose(
    problems: list[Problem],
    grid: Grid,
    folds: list[Fold] | None,
    judge: Judge,
    shares: Sequence[float] = (0.0,),
    keep_predictions: bool = False,
    summed: bool = False,
    depth: int = 5,
) -> CrossValidation:
    """Search problems that differ only in their penalties. Without folds, leave one row out."""
    problem = problems[0]
    n_solves = grid.n_solves * len(problems) * (1 + len(folds or ())) * (1 + any(shares))
    with problem.threads as team, Progress(problem.progress, n_solves, team):
        if folds is None:
            tracks = [leave_one_out(each, grid, judge, team, keep_predictions) for each in problems]
            weights = HeldOut(problem).weights if judge.scorer is None else None
            weights = None if weights is None else as_shares(weights)
        else:
            run = search_for(problem)(folds, judge, team, shares, keep_predictions, summed)
            is_shared = all(each.center is None for each in problems)
            groups = [problems] if is_shared else [[each] for each in problems]
            tracks = [track for group in groups for track in run(group, grid)]
            weights = tracks[0].is_scored.astype(float)
        results = [
            _summarise(track, index, share, weights)
            for track in tracks
            for index, share in enumerate(shares)
        ]
    best = results[lowest(np.array([result.mean[result.index_min] for result in results]))]
    if isinstance(best.penalty, L0):
        _check_choice(best)
    warn_of_short_fits(tracks, depth)
    if not np.isfinite(best.mean[best.index_min]):
        raise ValueError(
            "no alpha has a finite score: check that the scorer is defined on every test set, "
            "and for cv='loo' that the alphas are not so small as to fit every row"
        )
    return dataclasses.replace(best, candidates=tuple(results)) if len(results) > 1 else best


def _check_choice(result: CrossValidation) -> None:
    """If L0 stops short as soon as it has features, the null model wins only by default."""
    is_lost = np.isposinf(result.mean)
    if is_lost.any() and not result.path.norms[~is_lost].any():
        raise ValueError(
            "no alpha that chooses a feature has a fit that converged in every fold and on all "
            "rows. If a few features separate the classes there is no optimum: give L0 a ridge, "
            "as in penalty=regcore.penalties.L0(0.01). Otherwise raise max_iter"
        )


def _summarise(track: Track, index: int, share: float, weights: Floats | None) -> CrossValidation:
    problem, scores, predictions = track.run.problem, track.scores[index], None
    counted = scores if weights is None or weights.all() else scores[:, weights > 0]
    n_folds = counted.shape[1]
    shares = (
        np.full(n_folds, 1 / n_folds) if weights is None else weights[weights > 0] / weights.sum()
    )
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        mean = counted @ shares
        # In units of the largest mean, since the square of a score may overflow.
        unit = np.abs(mean[np.isfinite(mean)]).max(initial=0) or 1.0
        variances = sum(
            np.square((counted[:, run] - mean[:, None]) / unit) @ shares[run] ** 2
            for run in cuts(n_folds, _FOLDS_AT_ONCE)
        )
        se = unit * np.sqrt(variances * n_folds / np.float64(n_folds - 1))
    if track.predictions is not None:
        predictions = track.predictions[index].reshape(problem.n_rows, -1, *problem.output_shape)
    path = assemble_path(track.run, track.alphas, track.solutions, track.refitted, share)
    return CrossValidation(path, scores, mean, se, problem.penalty, share, predictions)
