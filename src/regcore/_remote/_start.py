"""Which way rows that are elsewhere are fitted: from their moments, or by rounds."""

from regcore._remote._accumulator import MOST_COLUMNS, Accumulated
from regcore._remote._problem import RemoteProblem
from regcore._remote._run import RoundsRun
from regcore._remote._stand_in import StandIn, root_of
from regcore._team import Team
from regcore.penalties import L0
from regcore.solvers._problem import Problem
from regcore.solvers._run import Run
from regcore.solvers._start import start_run

# Past this many columns, the Gram of a working set and several rounds cost less than one of all.
MODERATE_WIDTH = 2048


def is_convex(problem: Problem) -> bool:
    if isinstance(problem.penalty, L0):
        return False
    return problem.penalty._kernel(problem.by_coordinate()._layout()).is_convex


def suits_moments(problem: Problem) -> bool:
    width = problem.n_features + len(problem.targets)
    if not problem.is_squared or width > MOST_COLUMNS:
        return False
    is_given = isinstance(problem.X, Accumulated)
    return (
        is_given
        or width <= MODERATE_WIDTH
        or not (problem.penalty._is_sparse() and is_convex(problem))
    )


def stand_in_for(problem: RemoteProblem) -> StandIn:
    """The data is read once, or again if its covariance proves too coarse."""
    root = root_of(problem.moments(), problem.n_features, problem.tol)
    moments = problem.moments(as_root=root is None)
    return StandIn(problem, moments, moments.spread if root is None else root)


def check_rounds(problem: Problem) -> None:
    if problem.matrix is not None or not is_convex(problem):
        what = "a penalty that is not convex" if problem.matrix is None else "a penalty matrix"
        raise TypeError(
            f"{what} needs the data in memory, unless the loss is squared and X and y have at most "
            f"{MOST_COLUMNS:,} columns"
        )


def start_remote_run(problem: Problem, team: Team) -> Run:
    assert isinstance(problem, RemoteProblem)
    if suits_moments(problem):
        return start_run(stand_in_for(problem), team)
    check_rounds(problem)
    return RoundsRun(problem, team, problem.census())
