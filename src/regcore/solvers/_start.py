"""Which kind of run a loss takes."""

from collections.abc import Callable

from regcore._local import LocalDesign
from regcore._subsets._run import SubsetRun
from regcore._team import Team
from regcore.losses import Hinge, SquaredHinge
from regcore.penalties import L0
from regcore.solvers._hinge import HingeRun
from regcore.solvers._narrow import smooth_run
from regcore.solvers._problem import Problem
from regcore.solvers._run import Run
from regcore.solvers._squared import SquaredRun
from regcore.solvers._squared_hinge import SquaredHingeRun
from regcore.solvers._tied import TiedRun


def start_run(
    problem: Problem, team: Team, make_design: Callable[[], LocalDesign] | None = None
) -> Run:
    if problem.is_remote:
        from regcore._remote._start import start_remote_run

        return start_remote_run(problem, team)
    if isinstance(problem.penalty, L0):
        return SubsetRun(problem, team, make_design, start_run)
    if problem.is_squared:
        return (TiedRun if problem.ties_outputs else SquaredRun)(problem, team, make_design)
    if isinstance(problem.loss, Hinge):
        return HingeRun(problem, team, make_design)
    if isinstance(problem.loss, SquaredHinge) and problem.is_plain_ridge():
        return SquaredHingeRun(problem, team, make_design)
    return smooth_run(problem, team, make_design)
