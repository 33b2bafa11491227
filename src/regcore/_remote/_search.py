"""Cross-validation on rows that are elsewhere: from each cell's moments, or by shared rounds."""

from functools import partial
from typing import Any

from regcore._remote._folds import CellFolds
from regcore._remote._moments import Moments, pool
from regcore._remote._problem import RemoteProblem
from regcore._remote._run import RoundsRun, solve_together
from regcore._remote._scoring import by_moments, check_scoring, score
from regcore._remote._stand_in import StandIn, root_of
from regcore._remote._start import check_rounds, suits_moments
from regcore._team import Team
from regcore._validation import Floats
from regcore.selection._search import Search, Track
from regcore.solvers._drive import Grid
from regcore.solvers._problem import Problem
from regcore.solvers._relax import check_refits
from regcore.solvers._solutions import Solutions
from regcore.solvers._start import start_run

# The entries of all the cells' moments, which the client holds.
_MOST_MOMENT_ENTRIES = 2**27

# Where a score belongs: a track's row for one share of the refit, and a fold. Then what to score.
type _Pending = tuple[Floats, int, Solutions]


class RemoteSearch(Search):
    folds: CellFolds

    def __call__(self, problems: list[Problem], grid: Grid) -> list[Track]:
        problem, n_cells = problems[0], self.folds.test.shape[1]
        assert isinstance(problem, RemoteProblem)
        if self.keep_predictions:
            raise TypeError(
                "keep_predictions needs the data in memory: it has a row for each of X's"
            )
        check_scoring(problem, self.judge.scoring)
        n_entries = n_cells * (problem.n_features + len(problem.targets)) ** 2
        is_held = self.folds.cells is None or n_entries <= _MOST_MOMENT_ENTRIES
        if is_held and all(map(suits_moments, problems)):
            tracks, pending = self._by_moments(problem, problems, grid)
        else:
            tracks, pending = self._by_rounds(problem, problems, grid)
        if pending:
            jobs = [(self.folds.test[index], solutions) for _, index, solutions in pending]
            found = score(problem, self.judge.scoring, jobs, self.folds.cells)
            for (scores, index, _), terms in zip(pending, found, strict=True):
                scores[:, index] += float("nan") if terms is None else terms.sum(axis=1)
                for track in tracks:
                    track.is_scored[index] = terms is not None
        if not tracks[0].is_scored.any():
            raise ValueError("cv has no fold with test rows of nonzero sample_weight")
        return tracks

    def _by_moments(
        self, problem: RemoteProblem, problems: list[Problem], grid: Grid
    ) -> tuple[list[Track], list[_Pending]]:
        """The data is read again only if a covariance proves too coarse."""
        for as_roots in False, True:
            cells = problem.cell_moments(self.folds.cells, self.folds.test.shape[1], as_roots)
            whole = problem.moments()
            if (root := root_of(whole, problem.n_features, problem.tol)) is None:
                continue
            runs = (start_run(StandIn(each, whole, root), self.team) for each in problems)
            tracks = [self._follow(run, grid) for run in runs]
            fit, indices = (
                partial(self._fit_moments, problems, tracks, cells),
                range(len(self.folds)),
            )
            found = self.team.map(
                fit, indices, len(indices) * (3e3 * grid.n_solves + len(root) ** 3)
            )
            if None not in found:
                break
        return tracks, [each for some in found for each in some or ()]

    def _fit_moments(
        self, problems: list[Any], tracks: list[Track], cells: list[Moments | None], index: int
    ) -> list[_Pending] | None:
        """Return what its test rows' moments cannot score; or None if its own are too coarse."""
        trained = _trained(pool(cells, self.folds.train[index]), index)
        if (tested := pool(cells, self.folds.test[index])) is None:
            return []
        if (root := root_of(trained, problems[0].n_features, problems[0].tol)) is None:
            return None
        pending, team = [], Team(1, self.team)
        for problem, track in zip(problems, tracks, strict=True):
            run = start_run(StandIn(problem, trained, root), team)
            blends = self._enter(track, index, run, run.solve(self._alphas(track, trained.total)))
            for scores, blend in zip(track.scores, blends, strict=True):
                blend = blend.absolute(run.problem)
                if (terms := by_moments(problem, self.judge.scoring, tested, blend)) is None:
                    pending.append((scores, index, blend))
                else:
                    scores[:, index] += terms.sum(axis=1)
        self.team.n_solved += team.n_solved
        return pending

    def _by_rounds(
        self, problem: RemoteProblem, problems: list[Any], grid: Grid
    ) -> tuple[list[Track], list[_Pending]]:
        for each in problems:
            check_rounds(each)
        if any(self.shares):
            check_refits(problem)
        found = problem.censuses(list(self.folds.train), self.folds.cells)
        censuses, tracks, pending = [_trained(each, k) for k, each in enumerate(found)], [], []
        for census in censuses if problem.classes is not None else ():
            problem.check_classes(census)
        for each in problems:
            track = self._follow(RoundsRun(each, self.team, problem.census()), grid)
            runs = [
                RoundsRun(each, self.team, census, counts, self.folds.cells)
                for census, counts in zip(censuses, self.folds.train, strict=True)
            ]
            solved = solve_together(runs, [self._alphas(track, run.total_weight) for run in runs])
            for index, (run, solutions) in enumerate(zip(runs, solved, strict=True)):
                blends = self._enter(track, index, run, solutions)
                pending += [(scores, index, blends[0].absolute(each)) for scores in track.scores]
            tracks.append(track)
        return tracks, pending


def _trained[Sums](sums: Sums | None, index: int) -> Sums:
    if sums is None:
        raise ValueError(f"fold {index} of cv has no training rows of nonzero sample_weight")
    return sums
