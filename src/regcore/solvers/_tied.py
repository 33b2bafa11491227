"""Solve least squares for several targets that the penalty ties together, at many alphas."""

from functools import cached_property
from typing import Any

import numpy as np

from regcore._engine import Solver
from regcore._matrix import check_outputs
from regcore._targets import Targets
from regcore._validation import Floats, Indices
from regcore.solvers._run import Run
from regcore.solvers._solutions import Solutions, by_output
from regcore.solvers._squared import SquaredRun


class TiedRun(Run):
    """One solver, whose coordinates are by (feature, target), and one Gram for all targets."""

    @cached_property
    def _targets(self) -> Targets:
        problem, design = self.problem, self.design
        check_outputs(len(problem.targets), problem.X.shape, "targets")
        centred, means = np.empty((len(problem.targets), problem.n_rows)), []
        for index, target in enumerate(problem.targets):
            design.set_target(target)
            problem.check_target(design, index)
            centred[index] = design.centred_target
            means.append(design.target_mean)
        return Targets(design, centred, np.array(means))

    @cached_property
    def _solver(self) -> Solver:
        problem = self.problem
        penalty = problem.by_coordinate().penalty_kernel(problem.penalty, self._targets)
        return Solver(self._targets, penalty, problem.tol, problem.max_iter)

    def alpha_max(self) -> float:
        coordinates = self.problem.by_coordinate()
        return self._solver.alpha_max(
            coordinates.penalty_kernel(coordinates.penalty, self._targets)
        )

    def solve(
        self,
        alphas: Floats,
        inits: list[Any] | None = None,
        most_features: int | None = None,
        planned: Floats | None = None,
    ) -> Solutions:
        problem, parts, positive = self.problem, [], alphas[alphas[:, 0] > 0, 0]
        problem.check_faint_features(self.design, float(alphas.min()))
        if len(positive):
            parts.append(self._by_engine(positive, inits, most_features, planned))
            if len(parts[0].records) < len(positive):
                return parts[0]
        if len(positive) < len(alphas):
            parts.append(self._least_squares(alphas[len(positive) :]))
        return Solutions.stack(parts, 0)

    def _by_engine(
        self, alphas: Floats, inits: Any, most_features: int | None, planned: Floats | None
    ) -> Solutions:
        problem, count = self.problem, len(self.problem.targets)
        if inits is not None:
            self._solver.restart(alphas[0], np.column_stack(inits).ravel())
        most = problem.n_features if most_features is None else most_features
        n_later = 0 if planned is None else int((planned < alphas[-1]).sum())
        found = self._solver.follow(alphas, n_later, count * min(most, problem.n_features))
        solutions = by_output(problem, *found, np.tile(self._targets.means, (len(found[0]), 1)))
        assert solutions.starts is not None
        rows = np.repeat(np.arange(solutions.records.size), np.diff(solutions.starts))
        terms = solutions.values * self.design.centres[solutions.features]
        shifts = np.bincount(rows, terms, solutions.records.size)
        solutions.records["intercept"] -= shifts.reshape(-1, count)
        return solutions

    def _least_squares(self, zeros: Floats) -> Solutions:
        """With no penalty the targets are apart, and each has its fit of least norm."""
        apart = SquaredRun(self.problem.with_penalty("l1"), self.team, self.make_design)
        solutions = apart.solve(zeros)
        records = solutions.records
        for name in "objective", "loss", "gap", "df", "status", "n_iter":
            each = records[name]
            total = each.max(axis=1) if name in ("status", "n_iter") else each.sum(axis=1)
            each[:, 0], each[:, 1:] = total, 0
        return solutions

    def search_with(self, tol: float) -> None:
        super().search_with(tol)
        self._solver.set_tol(tol)

    def cached_gram(self, features: Indices) -> Floats | None:
        return self._solver.cached_gram(features)
