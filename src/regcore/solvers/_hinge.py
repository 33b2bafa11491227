"""Problems with the hinge loss, in the terms of a support vector machine."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from regcore._ledger import record_type
from regcore._svm import Machine, Solution, describe, has_interior, least_loss, solve_machine
from regcore._validation import Floats, Indices, sum_rounding
from regcore.losses import Hinge
from regcore.solvers._run import Run
from regcore.solvers._solutions import Solutions
from regcore.solvers._stored_rows import StoredRows, stored_rows

# A multiplier within this share of a bound is on it.
_AT_BOUND = 1e-6


class _Rows(NamedTuple):
    """Z = (X[:, features] - shifts) * gains, on the rows that count; and each row's square."""

    Z: Any
    squares: Floats
    features: Indices
    gains: Floats
    shifts: Floats


class HingeRun(Run):
    """Columns are divided by the roots of their penalty factors, which leaves a plain ridge."""

    sweeps = True

    @cached_property
    def _stored(self) -> StoredRows | None:
        """None if dropping idle columns would shorten the side that sets the methods' costs."""
        if (X := self.problem.given_rows) is None or not (found := stored_rows(self.problem, X)):
            return None
        return found if found.movable.sum() >= min(X.shape) else None

    @cached_property
    def _rows(self) -> _Rows:
        if self._stored is None:
            return self._copied_rows()
        Z, squares, gains, _ = self._stored
        return _Rows(Z, squares, np.arange(len(gains), dtype=np.intc), gains, np.zeros(len(gains)))

    def _copied_rows(self) -> _Rows:
        problem, factors = self.problem, self.problem.penalty_factors()
        features = problem.movable_features(self.design)
        columns, stretches = (
            problem.columns(self.design, features, self.team),
            factors[features] ** -0.5,
        )
        Z, shifts = columns.counted_rows(stretches)
        squares = describe(Z, np.zeros(Z.shape[0]))[0]
        return _Rows(Z, squares, features, stretches / columns.scales, shifts)

    @cached_property
    def _last(self) -> dict[int, Solution]:
        return {}

    def _machine(self, target: int) -> Machine:
        problem, weights = self.problem, self.problem.shares()
        signs, offset = 2 * problem.y[:, target] - 1, problem.offsets_of(slice(target, target + 1))
        margins = 1 - signs * (0 if offset is None else offset[0])
        signs, margins, weights = (each[weights > 0] for each in (signs, margins, weights))
        rounding = 4 * sum_rounding(len(signs))
        settings = problem.fit_intercept, rounding, not isinstance(problem.loss, Hinge)
        Z, squares, _, gains, shifts = self._rows
        return Machine(Z, squares, shifts * gains, signs, margins, weights, *settings)

    def alpha_max(self) -> float:
        """As for `L1L2(1e-3)`, with the null model's subgradient spread evenly over tied rows."""
        most = 0.0
        for machine in map(self._machine, range(self.problem.y.shape[1])):
            intercept = machine.best_intercept(np.zeros(len(machine.signs)))
            a = machine.feasible(machine.weights * (machine.margins >= machine.signs * intercept))
            pulls = np.abs((a * machine.signs) @ machine.Z)
            pulls /= np.sqrt(self.problem.penalty_factors()[self._rows.features])
            most = max(most, 1e3 * pulls.max(initial=0))
        return most

    def least_loss(self) -> float:
        """A lower bound on the loss at any coefficients, from the last solve. It may be just 0."""
        if not has_interior(*self._rows.Z.shape):
            return 0.0
        return sum(least_loss(self._machine(k), it.a, self.team) for k, it in self._last.items())

    def solve(
        self,
        alphas: Floats,
        inits: list[Any] | None = None,
        most_features: int | None = None,
        planned: Floats | None = None,
    ) -> Solutions:
        problem, rows, n_targets = self.problem, self._rows, self.problem.y.shape[1]
        if not alphas.all():
            raise ValueError("the hinge loss needs a positive alpha; 'squared_hinge' does not")
        if self._stored is None:
            problem.check_faint_features(self.design, float(alphas.min()))
        records = np.zeros((len(alphas), n_targets), record_type)
        coefs = np.zeros((*records.shape, problem.n_features))
        for target, machine in enumerate(map(self._machine, range(n_targets))):
            for i, alpha in enumerate(alphas[:, target % alphas.shape[1]]):
                start, limits = self._last.get(target), (problem.tol, problem.max_iter, self.team)
                found, status, kernel, n_iter = solve_machine(
                    machine, alpha, start, self.sweeps, *limits
                )
                self._last[target], shares = found, found.a / machine.weights
                coefs[i, target, rows.features] = coef = found.u * rows.gains
                intercept = found.intercept - rows.shifts.astype(np.longdouble) @ coef
                # The rows on the margin are those that the fit interpolates.
                n_free = ((shares > _AT_BOUND * shares.max()) & (shares < 1 - _AT_BOUND)).sum()
                df = float(np.clip(n_free - problem.fit_intercept, 0, len(coef)))
                df = np.nan if machine.is_squared else df
                numbers = intercept, found.objective, found.loss, found.gap, df
                records[i, target] = *numbers, status, n_iter, kernel
                self.team.n_solved += 1
        return Solutions.of(records, coefs.reshape(records.size, -1))
