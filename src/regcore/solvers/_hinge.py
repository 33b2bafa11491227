"""Problems with the hinge loss, in the terms of a support vector machine."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from regcore._ledger import record_type
from regcore._ridge._data import EPSILON
from regcore._svm import Machine, Solution, describe, has_interior, least_loss, solve_machine
from regcore._validation import Floats, Indices
from regcore.losses import Hinge
from regcore.solvers._run import Run
from regcore.solvers._solutions import Solutions

# A multiplier within this share of a bound is on it.
_AT_BOUND = 1e-6
# Of a column's mean square, if it is left uncentred.
_LARGEST_MEAN_SHARE = 0.9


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
    def _rows(self) -> _Rows:
        return self._given_rows() or self._copied_rows()

    def _given_rows(self) -> _Rows | None:
        """The user's own CSR matrix, if its entries are ordinary and need no centring."""
        problem, Z, p = self.problem, self.problem.given_rows, self.problem.n_features
        if Z is None or problem.standardize or problem.factors is not None:
            return None
        squares, means, mean_squares = describe(Z, problem.shares())
        is_ordinary = (mean_squares < 1e100) & (means * means <= _LARGEST_MEAN_SHARE * mean_squares)
        if not (is_ordinary.all() and mean_squares.max() > 1e-100 and problem.shares().all()):
            return None
        return _Rows(Z, squares, np.arange(p, dtype=np.intc), np.ones(p), np.zeros(p))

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
        rounding = EPSILON * (16 + len(signs) ** 0.5 / 4)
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
        if rows.Z is not problem.given_rows:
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
