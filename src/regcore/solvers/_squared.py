"""Solve a problem with squared loss at many alphas, each by the engine or by a decomposition."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from regcore._engine import Solver
from regcore._local import LocalDesign
from regcore._ridge import LARGEST_CHOSEN, Decomposition, RidgeData, is_direct, repays_rounding
from regcore._team import Team
from regcore._validation import Floats, Indices
from regcore.solvers._problem import Problem
from regcore.solvers._quadratic import (
    least_norm_start,
    ridge_data,
    solve_directly,
    solve_iteratively,
    solve_without_gram,
)
from regcore.solvers._run import Run
from regcore.solvers._solutions import Solutions, snap_to_bounds, warn_unconverged

# Up to this many multiplications and this condition number, the engine's last Newton step is
# exact, and it costs less to call than a decomposition.
_TINY_GRAM, _MILD_CONDITION = 4e6, 1e6
_MOST_LSMR_STEPS = 10_000


class SquaredRun(Run):
    """One design, whose working set, Gram or decomposition serves every target and alpha."""

    def __init__(
        self, problem: Problem, team: Team, make_design: Callable[[], LocalDesign] | None = None
    ) -> None:
        super().__init__(problem, team, make_design)
        self.design = self.make_design()
        self.decomposition: Decomposition | None = None
        self._solver: Solver | None = None
        self._kept_data: RidgeData | None = None
        self._is_fresh, self._target = True, 0
        self._last: dict[int, Solutions] = {}

    def _engine(self) -> Solver:
        if self._solver is None:
            if not self._is_fresh:
                self.design, self._target = self.make_design(), 0
            problem, self._is_fresh = self.problem, False
            penalty = problem.penalty_kernel(problem.penalty, self.design)
            self._solver = Solver(self.design, penalty, problem.tol, problem.max_iter)
        return self._solver

    def _turn_to(self, target: int, alpha: float, init: Floats | None = None) -> Solver:
        solver = self._engine()
        if target != self._target:
            self.design.set_target(self.problem.targets[target])
            self.problem.check_target(self.design, target)
            if init is None and target in self._last:
                init = self._last[target].coefs()[[-1]].toarray()[0]
        if target != self._target or init is not None:
            solver.restart(alpha, init)
        self._target = target
        return solver

    def alpha_max(self) -> float:
        problem, most = self.problem, 0.0
        if problem.matrix is not None:
            diagonal = problem.with_diagonal_matrix()
            return SquaredRun(diagonal, self.team, self.make_design).alpha_max()
        self._engine()
        penalty = problem.penalty_kernel(problem.penalty._for_grid(), self.design)
        for target in range(len(problem.targets)):
            most = max(most, self._turn_to(target, math.inf).alpha_max(penalty))
        return most

    def solve(
        self,
        alphas: Floats,
        inits: list[Any] | None = None,
        most_features: int | None = None,
        planned: Floats | None = None,
    ) -> Solutions:
        problem, least = self.problem, float(alphas.min())
        problem.check_faint_features(self.design, least)
        if least and planned is None and self._suits_rounding(alphas):
            solutions = solve_without_gram(problem, self._ridge_data(), least)
            if solutions is not None:
                return solutions
        if self.decomposition or self._suits_decomposition(alphas if planned is None else planned):
            return self._by_decomposition(alphas, planned)
        if least and inits is None and self._suits_krylov(alphas):
            return self._by_krylov(alphas, most_features, planned)
        n_positive = len(alphas) if least or problem.bounds else int(alphas.all(axis=1).sum())
        if n_positive == len(alphas):
            return self._by_engine(alphas, inits, most_features, planned)
        parts = []
        if n_positive:
            parts.append(self._by_engine(alphas[:n_positive], inits, most_features, planned))
            if len(parts[0].records) < n_positive:
                return parts[0]
        parts.append(self._least_squares(alphas[n_positive:], most_features, planned))
        return Solutions.stack(parts, 0)

    def _least_squares(
        self, alphas: Floats, most_features: int | None, planned: Floats | None
    ) -> Solutions:
        """For alphas that are all zero; or, with one for each target, some zero."""
        problem, is_zero = self.problem, not alphas.any()
        if not (is_zero and is_direct(problem.X, alphas, len(problem.targets))):
            can_decompose = min(problem.X.shape) <= LARGEST_CHOSEN
            most_steps = _MOST_LSMR_STEPS // (5 if can_decompose else 1)
            inits = least_norm_start(self._ridge_data(), problem.n_features, most_steps)
            if inits is None and not can_decompose:
                warn_unconverged(
                    "at alpha=0 the fit may not be that of least norm, since X is too large to "
                    "decompose and too ill-conditioned to iterate on; try standardize",
                    depth=7,
                )
            if inits is not None or not can_decompose:
                return self._by_engine(alphas, inits, most_features, planned)
        return self._by_decomposition(alphas, None if planned is None else alphas)

    def _is_plain_ridge(self, alphas: Floats) -> bool:
        """Whether the problem is a linear system, and worth solving as one."""
        problem, (n, p) = self.problem, self.problem.X.shape
        if problem.bounds or not problem.penalty._is_quadratic():
            return False
        if alphas.size * len(problem.targets) > 1 or n * p * p > _TINY_GRAM:
            return True
        norms = self.design.norms
        return bool(alphas.item() * _MILD_CONDITION <= norms @ norms)

    def _suits_decomposition(self, alphas: Floats) -> bool:
        problem = self.problem
        return problem.matrix is not None or (
            self._is_plain_ridge(alphas) and is_direct(problem.X, alphas, len(problem.targets))
        )

    def _suits_krylov(self, alphas: Floats) -> bool:
        factors = self.problem.factors
        return self._is_plain_ridge(alphas) and (factors is None or bool(factors.all()))

    def _suits_rounding(self, alphas: Floats) -> bool:
        problem = self.problem
        if not (isinstance(problem.X, np.ndarray) and repays_rounding(*sorted(problem.X.shape))):
            return False
        is_lone = alphas.size * len(problem.targets) == 1 and not self.is_searched
        is_diagonal = problem.matrix is None and self.decomposition is None
        return is_lone and is_diagonal and self._suits_krylov(alphas)

    def _by_krylov(
        self, alphas: Floats, most_features: int | None, planned: Floats | None
    ) -> Solutions:
        """The engine takes over from the first alpha that this does not settle."""
        solutions = solve_iteratively(self.problem, self._ridge_data(), alphas)
        if not (is_short := solutions.records["status"].any(axis=1)).any():
            return solutions
        first, n_targets = int(is_short.argmax()), len(self.problem.targets)
        inits = list(solutions.dense()[first * n_targets : (first + 1) * n_targets])
        rest = self._by_engine(alphas[first:], inits, most_features, planned)
        return Solutions.stack([solutions.head(first), rest], 0) if first else rest

    def decompose(
        self, alphas: Floats, needs_spectrum: bool, leaves_out: bool = False
    ) -> Decomposition:
        """Commit the run to a decomposition that suits these alphas."""
        if self.decomposition is None:
            data = self._ridge_data()
            self.decomposition = Decomposition(data, alphas, needs_spectrum, leaves_out)
        return self.decomposition

    def _ridge_data(self) -> RidgeData:
        # That takes the design from the engine.
        self._solver, self._is_fresh = None, False
        data = self._kept_data or ridge_data(self.problem, self.design, self.team)
        self._kept_data = data if self.is_searched else None
        return data

    def _by_decomposition(self, alphas: Floats, planned: Floats | None) -> Solutions:
        decomposition = self.decompose(alphas if planned is None else planned, planned is not None)
        found = solve_directly(self.problem, decomposition, alphas, SquaredRun)
        if self.problem.matrix is not None or not found.records["status"].any():
            return found
        # The rounding in large dependent columns can outweigh a small one, but not in sweeps.
        other = self._by_engine(alphas, None, None, planned)
        # At alpha=0 only the decomposition gives the least norm, which a small gain must not cost.
        share = 1 if alphas.all() else 0.5
        return other if _worst_case(other) < share * _worst_case(found) else found

    def _by_engine(
        self, alphas: Floats, inits: Any, most_features: int | None, planned: Floats | None
    ) -> Solutions:
        problem, n_targets, traces = self.problem, len(self.problem.targets), []
        most = problem.n_features if most_features is None else min(most_features, 2**31 - 1)
        n_later = 0 if planned is None else int((planned < alphas[-1, 0]).sum())
        for target in range(n_targets):
            own = alphas[:, target % alphas.shape[1]]
            solver = self._turn_to(target, own[0], inits and inits[target])
            n_to_come = len(own) * (n_targets - target - 1) + n_later
            records, values, features, starts = solver.follow(own, n_to_come, most)
            if problem.bounds and problem.standardize:
                snap_to_bounds(values, features, problem.bounds)
            trace = Solutions(records[:, None], values, features, starts, problem.n_features)
            self._last[target], alphas = trace, alphas[: len(records)]
            traces.append(trace)
        return Solutions.stack([trace.head(len(alphas)) for trace in traces], 1)

    def search_with(self, tol: float) -> None:
        super().search_with(tol)
        if self._solver:
            self._solver.set_tol(tol)
        if self._kept_data:
            self._kept_data.tol = tol

    def cached_gram(self, features: Indices) -> Floats | None:
        return self._solver.cached_gram(features) if self._solver else None


def _worst_case(solutions: Solutions) -> float:
    """The most that the objectives can be, with their rounding."""
    return float((solutions.records["objective"] + solutions.records["gap"]).sum())
