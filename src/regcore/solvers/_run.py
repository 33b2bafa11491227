"""What every way of solving a problem at many alphas offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

from regcore._local import LocalDesign
from regcore._team import Team
from regcore._validation import Floats, Indices
from regcore.solvers._problem import Problem
from regcore.solvers._solutions import Solutions


class Run(ABC):
    """`make_design` builds a design afresh, if not as the problem itself does."""

    is_searched = False

    def __init__(
        self, problem: Problem, team: Team, make_design: Callable[[], LocalDesign] | None = None
    ) -> None:
        self.problem, self.team = problem, team
        self.make_design = make_design or (lambda: problem.design(team))

    @cached_property
    def design(self) -> LocalDesign:
        return self.make_design()

    @abstractmethod
    def alpha_max(self) -> float:
        """The least alpha that gives the null model for every target."""

    @abstractmethod
    def solve(
        self,
        alphas: Floats,
        inits: list[Any] | None = None,
        most_features: int | None = None,
        planned: Floats | None = None,
    ) -> Solutions:
        """Solve at falling `alphas`: a column for all targets, or one for each.

        It may stop after an alpha that chooses more than `most_features`. `planned` is the whole
        grid of a path, if these are a run of it; its solutions have degrees of freedom.
        """

    def search_with(self, tol: float) -> None:
        """From now on, solve to this tolerance, and stay warm for further alphas in any order."""
        self.problem, self.is_searched = self.problem.replace(tol=tol), True

    def cached_gram(self, features: Indices) -> Floats | None:
        return None
