"""Fit every fold along the path of all rows, and score it on its test rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from regcore._matrix import check_memory
from regcore._team import Team
from regcore._validation import Floats, Mask
from regcore.penalties import L0
from regcore.selection._folds import Fold
from regcore.selection._moments import Cells, batches, mean_squares, suits_moments
from regcore.solvers._drive import Grid
from regcore.solvers._problem import Problem
from regcore.solvers._relax import blend, refit
from regcore.solvers._run import Run
from regcore.solvers._scoring import HeldOut, Judge
from regcore.solvers._solutions import Solutions, warn_if_short
from regcore.solvers._start import start_run

# A path costs at least this many nanoseconds for each alpha and entry of X.
_COST_PER_ALPHA, _COST_PER_ENTRY = 3e3, 1.0


@dataclass
class Track:
    """One penalty's fits to all rows, and what the folds have made of it.

    `scores` is by (relax, alpha, fold). `predictions`, if kept, is by (relax, row, alpha, target),
    and `short` holds the records of any fold that did not converge. `by_fold` has their
    solutions, if those are kept. A fold `is_scored` if it has test rows that count.
    """

    run: Run
    alphas: Floats
    solutions: Solutions
    refitted: Solutions | None
    scores: Floats
    is_scored: Mask
    predictions: Any = None
    short: list[Any] = field(default_factory=list)
    by_fold: dict[int, Solutions] = field(default_factory=dict)


@dataclass(frozen=True)
class Search:
    """Cross-validates problems that differ only in penalties with the same centre.

    If `summed`, alpha multiplies the sum of the losses, not their mean, so a fold's is larger.
    """

    folds: Sequence[Fold]
    judge: Judge
    team: Team
    shares: Sequence[float] = (0.0,)
    keep_predictions: bool = False
    summed: bool = False
    keep_solutions: bool = False

    def __call__(self, problems: list[Problem], grid: Grid) -> list[Track]:
        problem, team = problems[0], self.team
        tracks: list[Track] = []
        n_tests = np.zeros(problem.n_rows)
        for indices, cells in self._batches(problem, any(each.ties_outputs for each in problems)):
            moments = None if cells is None or tracks else cells.moments()
            for each in () if tracks else problems:
                run = start_run(each, team, partial(each.design, team, moments))
                tracks.append(self._follow(run, grid))
            indices = [k for k in indices if self.folds[k].is_scored(problem.weights)]
            # Spare threads, if the folds are few, work within each.
            fit = partial(self._fit, tracks, cells, max(1, team.size // max(1, len(indices))))
            cost = _COST_PER_ALPHA * grid.n_solves + _COST_PER_ENTRY * problem.X.size
            for k, guesses in zip(
                indices, team.map(fit, indices, cost * len(indices)), strict=True
            ):
                test = self.folds[k].test
                for track, guess in zip(tracks, guesses, strict=False):
                    np.add.at(track.predictions.swapaxes(0, 1), test, guess.swapaxes(0, 1))
                if self.keep_predictions:
                    np.add.at(n_tests, test, 1)
        for track in tracks if self.keep_predictions else ():
            track.predictions /= np.where(n_tests, n_tests, np.nan)[:, None, None]
        return tracks

    def _batches(
        self, problem: Problem, is_tied: bool
    ) -> Iterator[tuple[Sequence[int], Cells | None]]:
        if is_tied or not problem.is_squared or not suits_moments(problem, len(self.folds)):
            yield range(len(self.folds)), None
            return
        for indices, labels in batches(problem, list(self.folds)):
            cells = Cells(problem, labels, self.team)
            if not indices.start and not (problem.weights is None and cells.are_ordinary()):
                # Only a design can say what is wrong, or sees the rows of next to no weight.
                design = problem.design(self.team)
                for target in range(1, len(problem.targets)):
                    design.set_target(problem.targets[target])
                    problem.check_target(design, target)
                if design.faint_features:
                    yield range(len(self.folds)), None
                    return
            yield indices, cells

    def _follow(self, run: Run, grid: Grid) -> Track:
        # The folds use it from several threads.
        run.design  # noqa: B018
        alphas, solutions = grid.solve(run)
        refitted = refit(run, solutions) if any(self.shares) else None
        scores = np.full((len(self.shares), len(alphas), len(self.folds)), np.nan)
        track = Track(run, alphas, solutions, refitted, scores, np.zeros(len(self.folds), bool))
        if self.keep_predictions:
            shape = len(self.shares), run.problem.n_rows, *solutions.records.shape
            check_memory(16 * int(np.prod(shape)), "keep_predictions")
            track.predictions = np.zeros(shape)
        return track

    def _fit(self, tracks: list[Track], cells: Cells | None, size: int, index: int) -> list[Any]:
        """Score one fold for each track. Return its predictions for each, if those are kept."""
        fold, n_rows = self.folds[index], tracks[0].run.problem.n_rows
        counts, guesses, team = fold.train_counts(n_rows), [], Team(size, self.team)
        moments = None if cells is None else cells.moments(counts)
        tested = None
        if cells is not None and self.judge.scorer is None:
            tested = cells.moments(np.bincount(fold.test, minlength=n_rows))
        try:
            for track in tracks:
                whole, held_out = track.run.problem, HeldOut(track.run.problem, fold.test)
                problem = whole.with_counts(counts)
                run = start_run(
                    problem, team, partial(problem.design, team, moments, track.run.design)
                )
                solutions = run.solve(self._alphas(track, problem.total_weight))
                blends = self._enter(track, index, run, solutions)
                guess, labels = [], track.alphas * whole.total_weight**self.summed
                for scores, blended in zip(track.scores, blends, strict=True):
                    errors = None if tested is None else mean_squares(tested, blended)
                    if errors is None:
                        scores[:, index] += self.judge.score(held_out, labels, blended)
                    else:
                        scores[:, index] += errors.sum(axis=1)
                    if self.keep_predictions:
                        guess.append(whole.loss.mean(held_out.predict(blended)))
                guesses += [np.array(guess)] if guess else []
        finally:
            team.close()
        self.team.n_solved += team.n_solved
        return guesses

    def _alphas(self, track: Track, total_weight: float) -> Floats:
        """As a column, those for a fold whose training rows have this weight."""
        ratio = track.run.problem.total_weight / total_weight
        alphas: Floats = track.alphas[:, None] * ratio**self.summed
        return alphas

    def _enter(self, track: Track, index: int, run: Run, solutions: Solutions) -> list[Solutions]:
        """Take note of a fold's fits, and return what to score for each share of the refit.

        Those scores are to be added to the track's.
        """
        refitted = refit(run, solutions) if any(self.shares) else solutions
        records = blend(solutions, refitted, max(self.shares)).records
        if records["status"].any():
            track.short.append(records)
        if self.keep_solutions:
            track.by_fold[index] = solutions
        track.scores[:, :, index] = np.where(_is_unreached(track, records), np.inf, 0)
        track.is_scored[index] = True
        return [blend(solutions, refitted, share) for share in self.shares]


def search_for(problem: Problem) -> type[Search]:
    if not problem.is_remote:
        return Search
    from regcore._remote._search import RemoteSearch

    return RemoteSearch


def _is_unreached(track: Track, records: Any) -> Any:
    """By alpha. An L0 fit that stops short, in a fold or on all rows, is no model to choose."""
    statuses = records["status"] | track.solutions.records["status"]
    return statuses.any(axis=1) & isinstance(track.run.problem.penalty, L0)


def _ends_in_good_time(track: Track) -> bool:
    """Whether the scores had passed their least, and were rising, at the first unreached alpha."""
    means = np.nanmean(track.scores, axis=2).min(axis=0)
    reached = means[: np.isinf(means).argmax()]
    return bool(len(reached) and reached[-1] > means.min())


def warn_of_short_fits(tracks: list[Track], depth: int = 5) -> None:
    for track in tracks:
        if isinstance(track.run.problem.penalty, L0) and _ends_in_good_time(track):
            continue
        fits = [each.records for each in (track.solutions, track.refitted) if each is not None]
        for what, records in ("the fit", fits), ("a fold's fit", track.short):
            if records:
                alphas = track.alphas[:, None]
                warn_if_short(track.run.problem, alphas, np.array(records), what, depth)
