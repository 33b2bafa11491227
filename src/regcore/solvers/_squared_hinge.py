"""The squared hinge under ridge, which both Newton's method and the dual solvers can fit."""

from functools import cached_property
from typing import Any

from regcore._matrix import is_sparse
from regcore._svm import MOST_GRAM_ROWS, has_interior
from regcore._validation import Floats
from regcore.solvers._hinge import HingeRun
from regcore.solvers._narrow import NarrowRun, smooth_run
from regcore.solvers._run import Run
from regcore.solvers._solutions import Solutions

# Past this, on sparse data, a few Cholesky factors cost more than dual sweeps do.
_SIDE_CUBED_PER_ENTRY = 300
# On fewer dense rows than the first, Newton's steps are cheap. Near square, sweeps are quicker.
_FEWEST_DUAL_ROWS, _DUAL_ROWS_PER_FEATURE = 100, 1.75
# An interior-point solve takes about as long as this many iterations of Newton's method.
_NEWTON_ITERATIONS = 30


class SquaredHingeRun(Run):
    """Large data goes to the dual if it is sparse or about square.

    So does the rest from where Newton's method is slow. That is near a hard margin, where a step
    finds only a few of the rows that lie on it.
    """

    @cached_property
    def _newton(self) -> Run:
        design, problem = self.design, self.problem
        if has_interior(problem.n_rows, problem.n_features):
            problem = problem.replace(max_iter=min(problem.max_iter, _NEWTON_ITERATIONS))
        run = smooth_run(problem, self.team, self.make_design)
        run.design = design
        if isinstance(run, NarrowRun):
            run.inner_kind = SquaredHingeRun
        return run

    @cached_property
    def _dual(self) -> HingeRun:
        return HingeRun(self.problem, self.team, lambda: self.design)

    @cached_property
    def _is_dual(self) -> bool:
        X = self.problem.X if self.problem.given_rows is None else self.problem.given_rows
        if is_sparse(X):
            return bool(min(X.shape) ** 3 > _SIDE_CUBED_PER_ENTRY * X.size)
        n, p = X.shape
        fewest = max(_FEWEST_DUAL_ROWS, min(p / 2, MOST_GRAM_ROWS))
        return bool(fewest < n <= _DUAL_ROWS_PER_FEATURE * p)

    def alpha_max(self) -> float:
        return self._newton.alpha_max()

    def search_with(self, tol: float) -> None:
        super().search_with(tol)
        self._dual.search_with(tol)
        if not self._is_dual:
            self._newton.search_with(tol)

    def solve(
        self,
        alphas: Floats,
        inits: list[Any] | None = None,
        most_features: int | None = None,
        planned: Floats | None = None,
    ) -> Solutions:
        parts, planned = [], alphas[:, 0] if planned is None else planned
        for i in range(len(alphas)):
            own, start = alphas[[i]], None if i else inits
            if not own.all():
                # Only Newton's method takes no penalty, and it may need all its iterations.
                found = smooth_run(self.problem, self.team, self.make_design).solve(own, start)
            elif self._is_dual:
                found = self._dual.solve(own)
            else:
                found = self._newton.solve(own, start, None, planned)
                if (
                    found.records["status"].any()
                    and self._newton.problem.max_iter < self.problem.max_iter
                ):
                    self._is_dual, self._dual.sweeps = True, False
                    found = self._dual.solve(own)
            parts.append(found)
        return Solutions.stack(parts, 0)
