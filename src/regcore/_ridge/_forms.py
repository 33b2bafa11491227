"""The two forms of the ridge equations: one unknown for each feature, or one for each row."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from regcore._design import column_slack
from regcore._ledger import Kernel
from regcore._ridge._complement import Complement
from regcore._ridge._data import Answers, RidgeData, row_dots, weighted_lengths
from regcore._ridge._leave_out import Modes
from regcore._ridge._pencil import Inverse, Spectrum, cholesky, plain_spectrum
from regcore._team import Team
from regcore._threads import cuts, shared_product
from regcore._validation import EPSILON, Floats

# Coefficients are refined against the data if their relative error may be more than this.
HARMLESS_ERROR = 1e-9
_MOST_REFINEMENTS = 12
# Least squares is refined in extended precision if X has no more entries than this, or if its
# Gram would lose more digits than this error stands for.
_FEW_ENTRIES, _ILL_CONDITIONED = 2**14, 1e-12
# Residuals are held for this many rows and cases at a time.
_RESIDUAL_ENTRIES = 2**22


class Primal:
    """(G + alpha Q) w = Z'y, with the weights understood.

    For a gradient g, the objective is above its minimum by g'(G + alpha Q)^-1 g / 2. The gap is
    twice that, since the inverse is not exact, plus an allowance for rounding.
    """

    def __init__(self, data: RidgeData, inverse: Inverse, kernel: Kernel) -> None:
        self.data, self.inverse, self.kernel = data, inverse, kernel
        # Whether the inverse knows the data's null space, rather than merely regularising it.
        self.knows_rank = kernel == Kernel.QR
        self.n_projected = 0

    def solve(self, alphas: Floats, targets: Any) -> Answers:
        data, errors = self.data, self.inverse.errors(alphas)
        w = self.inverse.solve(data.pulls, targets, alphas)
        is_doubtful = (errors > HARMLESS_ERROR) | (alphas == 0) | self.knows_rank
        if is_doubtful.all():
            answers = Answers(w, *np.empty((4, len(w))))
        else:
            answers = self._judge_by_gram(w, alphas, targets)
            is_doubtful |= answers.gaps > data.goals(answers.objectives, targets)
        is_small = data.columns.n_rows * data.columns.size <= _FEW_ENTRIES
        is_fine = (alphas == 0) & (is_small | self.knows_rank | (errors > _ILL_CONDITIONED))
        for precision, marks in (np.float64, is_doubtful & ~is_fine), (np.longdouble, is_fine):
            cases = np.flatnonzero(marks)
            for run in cuts(len(cases), max(1, _RESIDUAL_ENTRIES // data.columns.n_rows)):
                if len(some := cases[run]):
                    start: Any = w[some].astype(precision)
                    answers.put(some, self._refine(start, alphas[some], targets[some]))
        return answers

    def _judge_by_gram(self, w: Floats, alphas: Floats, targets: Any) -> Answers:
        data = self.data
        pulls, null_losses = data.pulls[targets], data.null_losses[targets]
        fitted = shared_product(w, data.gram, data.columns.team)
        penalties, forces = data.penalise(w, alphas)
        losses = np.maximum(null_losses - row_dots(w, pulls - fitted / 2), 0)
        objectives = losses + penalties
        gradients = pulls - fitted - forces
        gaps = np.abs(row_dots(gradients, self.inverse.solve(gradients, slice(None), alphas)))
        gaps += data.columns.design.rounding * (np.sqrt(2 * null_losses) + data.lengths(w)) ** 2
        gaps += data.allowance(w, alphas, targets, objectives)
        return Answers(w, data.intercepts(w, targets), objectives, losses, gaps)

    def _refine(self, w: Floats, alphas: Floats, targets: Any) -> Answers:
        """Take Newton steps on residuals found from the data, in the precision of w."""
        data, columns, errors = self.data, self.data.columns, self.inverse.errors(alphas)
        y = np.array([data.targets[k] for k in targets], w.dtype) - data.means[targets, None]
        enough = np.where(alphas == 0, float(np.finfo(w.dtype).eps), HARMLESS_ERROR / 100)
        last_gains = np.full(len(w), np.inf)
        for _ in range(_MOST_REFINEMENTS):
            residuals = y - columns.times(w)
            lifts = residuals @ columns.weights * data.fit_intercept
            residuals -= lifts[:, None]
            weighted, (penalties, forces) = residuals * columns.weights, data.penalise(w, alphas)
            objectives = row_dots(weighted, residuals) / 2 + penalties
            gradients = (columns.transposed_times(weighted) - forces).astype(np.float64)
            steps = self.inverse.solve(gradients, slice(None), alphas)
            gains = np.abs(row_dots(gradients, steps)) / 2
            # No true step gains more than there is, so the inverse has seen rounding as data.
            is_false = gains > 2 * objectives + data.goals(0 * objectives, targets)
            steps[is_false] = gains[is_false] = 0
            w += steps
            is_exact = errors * data.lengths(steps) <= enough * data.lengths(w)
            is_exact &= 4 * gains <= data.goals(objectives, targets)
            if (is_exact | (gains > last_gains / 4)).all():
                break
            last_gains = np.minimum(gains, last_gains)
        objectives = np.maximum(objectives - gains, 0)
        losses = np.maximum(objectives - data.penalise(w, alphas)[0], 0)
        gaps = np.where((errors < 0.25) & ~is_false, np.minimum(2 * gains, objectives), objectives)
        gaps += data.allowance(w, alphas, targets, objectives, w.dtype)
        intercepts = data.intercepts(w, targets, lifts)
        return Answers(w.astype(np.float64), intercepts, objectives, losses, gaps)

    def map_modes[Result](self, function: Callable[[Modes], Result]) -> list[Result]:
        """Call the function on the rows' coordinates along the spectrum, a run at a time."""
        data, spectrum, columns = self.data, self.inverse, self.data.columns
        assert isinstance(spectrum, Spectrum)
        basis = spectrum.basis / np.sqrt(spectrum.loss)[:, None]
        coordinates = data.pulls @ basis.T
        if self.knows_rank:
            # Pulls have lost the digits of y along the weakest directions.
            weighted = data.centred_targets * columns.weights
            coordinates = np.sum(columns.map_rows(lambda rows, U: weighted[:, rows] @ U, basis), 0)
        # A rounded centre moves every row of its column.
        shift = EPSILON * weighted_lengths(basis, columns.centres / columns.scales).max(initial=0)
        error, tolerance = float(spectrum.loss_error + shift), column_slack * spectrum.loss_error
        if self.knows_rank and len(basis) + data.fit_intercept == np.count_nonzero(columns.weights):
            # Every row is fitted, so only the spectrum itself can be in doubt.
            penalties = spectrum.penalty[spectrum.penalty > 0]
            spread = np.sqrt(penalties.max(initial=0) / penalties.min(initial=np.inf))
            error, tolerance = np.inf if error + EPSILON * spread > HARMLESS_ERROR else 0, np.inf

        def visit(rows: slice, modes: Floats) -> Result:
            weights = columns.weights[rows]
            residuals = data.centred_targets[:, rows].T - modes @ coordinates.T
            room = 1 - weights * (data.fit_intercept + row_dots(modes, modes))
            is_fitted = (room < tolerance) & self.knows_rank
            room[is_fitted] = residuals[is_fitted] = 0
            return function(Modes(rows, modes, coordinates, residuals, room, error))

        return columns.map_rows(visit, basis)


class Dual:
    """(K + alpha I) a = y, and w = Q^-1 Z'a, where K = Z Q^-1 Z' for a diagonal Q.

    Rows are scaled by their root weights. The intercept and the unpenalised columns are projected
    out first. With alpha a as the dual point, the gap is |y - Ka - alpha a|^2 / 2.
    """

    kernel, knows_rank = Kernel.ROW_GRAM, False
    inverse: Any

    def __init__(self, data: RidgeData) -> None:
        self.data, columns = data, data.columns
        self._rows = np.flatnonzero(columns.weights)
        self._roots, self._free = columns.roots[self._rows], np.flatnonzero(data.stiffness == 0)
        self._compliance = 1 / np.where(data.stiffness == 0, np.inf, data.stiffness)
        spanning = np.vstack([columns.dense(self._free), columns.roots * data.fit_intercept])
        self._space = Complement(spanning[:, self._rows], column_slack * columns.design.rounding)
        self.n_projected = self._space.rank - data.fit_intercept
        kernel = columns.row_gram(self._compliance)
        if len(self._rows) < columns.n_rows:
            kernel = kernel[self._rows].take(self._rows, axis=1)
        self._size = float(kernel.diagonal().max())
        self._K = self._space.reduce_square(kernel)
        self._y = self._space.reduce(data.centred_targets[:, self._rows] * self._roots)
        self._unit = columns.design.rounding + EPSILON * np.sqrt(columns.size) / 16
        # Orthonormal combinations of the rows that are zero in every column.
        self._blind = np.empty((0, len(self._K)))

    def inverted(self, alpha: float | None, team: Team) -> Dual | None:
        """With an inverse at one alpha, or if that is None at all. None if it is singular."""
        form = copy.copy(self)
        if alpha is None:
            form.inverse = plain_spectrum(self._K.copy(), team, self._size)
        else:
            form.inverse = cholesky(self._K, np.ones(len(self._K)), alpha, team, self._size)
        return None if form.inverse is None else form

    def without_dependent_rows(self) -> Dual | None:
        """With the spectrum's zeros made exact, if it has any and the data confirm them."""
        spectrum, columns = self.inverse, self.data.columns
        is_zero = spectrum.loss <= column_slack * spectrum.loss_error
        if not 0 < is_zero.sum() < min(len(is_zero), _RESIDUAL_ENTRIES * 16 / columns.size):
            return None
        form, blind = copy.copy(self), spectrum.basis[is_zero]
        parts = {name: getattr(spectrum, name)[~is_zero] for name in ("basis", "loss", "penalty")}
        form.inverse = dataclasses.replace(spectrum, **parts)
        images = columns.times(self._coefficients(blind))[:, self._rows] * self._roots
        blind -= form.inverse.solve(self._space.reduce(images), slice(None), np.zeros(len(blind)))
        slacks = column_slack * self._unit * columns.norms * self._compliance
        if (np.abs(self._coefficients(blind)) > slacks).any():
            return None
        form._blind = blind
        return form

    def _mismatch(self, residuals: Floats, a: Floats, alphas: Floats) -> Floats:
        """The dual point is alpha a, plus the part of the residual that no column can reach."""
        mismatch: Floats = residuals - alphas[:, None] * a
        return mismatch - mismatch @ self._blind.T @ self._blind if len(self._blind) else mismatch

    def solve(self, alphas: Floats, targets: Any) -> Answers:
        data, errors = self.data, self.inverse.errors(alphas)
        a = self.inverse.solve(self._y, targets, alphas)
        w = self._coefficients(a)
        if len(self._free):
            w[:, self._free] = self._free_part(self._residuals(w, targets))
        fitted = shared_product(a, self._K, data.columns.team)
        residuals = self._y[targets] - fitted
        answers = self._judge(w, a, residuals, alphas * row_dots(a, fitted) / 2, alphas, targets)
        # Rounding in K has moved the fit by about the inverse's error.
        moves = self._unit / EPSILON * errors
        answers.gaps += moves * (answers.objectives + moves * data.null_losses[targets])
        is_doubtful = (errors > HARMLESS_ERROR) | (alphas == 0)
        is_doubtful |= answers.gaps > data.goals(answers.objectives, targets)
        if is_doubtful.any():
            cases = np.flatnonzero(is_doubtful)
            answers.put(cases, self._refine(w[cases], a[cases], alphas[cases], targets[cases]))
        return answers

    def _coefficients(self, a: Floats) -> Floats:
        pushes = np.zeros((len(a), self.data.columns.n_rows))
        pushes[:, self._rows] = self._space.expand(a) * self._roots
        w = self.data.columns.transposed_times(pushes)
        w *= self._compliance
        return w

    def _residuals(self, w: Floats, targets: Any) -> Floats:
        residuals = self.data.centred_targets[targets] - self.data.columns.times(w)
        scaled: Floats = residuals[:, self._rows] * self._roots
        return scaled

    def _free_part(self, residuals: Floats) -> Floats:
        part: Floats = residuals @ self._space.spanning_inverse[:, :-1]
        return part

    def _judge(
        self,
        w: Floats,
        a: Floats,
        residuals: Floats,
        penalties: Floats,
        alphas: Floats,
        targets: Any,
    ) -> Answers:
        losses, mismatch = row_dots(residuals, residuals) / 2, self._mismatch(residuals, a, alphas)
        objectives = losses + np.maximum(penalties, 0)
        gaps = row_dots(mismatch, mismatch) / 2 + self.data.allowance(
            w, alphas, targets, objectives
        )
        return Answers(w, self.data.intercepts(w, targets), objectives, losses, gaps)

    def _refine(self, w: Floats, a: Floats, alphas: Floats, targets: Any) -> Answers:
        last_sizes = np.full(len(w), np.inf)
        for turn in range(_MOST_REFINEMENTS + 1):
            residuals = self._residuals(w, targets)
            w[:, self._free] += self._free_part(residuals)
            residuals = self._space.reduce(residuals)
            mismatch = self._mismatch(residuals, a, alphas)
            sizes = row_dots(mismatch, mismatch)
            noise = (4 * self._unit) ** 2 * self.data.null_losses[targets]
            if turn == _MOST_REFINEMENTS or ((sizes <= noise) | (sizes > last_sizes / 16)).all():
                break
            steps, last_sizes = self.inverse.solve(mismatch, slice(None), alphas), sizes
            a += steps
            w += self._coefficients(steps)
        penalties = self.data.penalise(w, alphas)[0]
        return self._judge(w, a, residuals, penalties, alphas, targets)

    def map_modes[Result](self, function: Callable[[Modes], Result]) -> list[Result]:
        """As in `Primal`, for the rows of nonzero weight."""
        modes = (self._space.expand(self.inverse.basis) / self._roots).T
        coordinates, blind = self._y @ self.inverse.basis.T, self._space.expand(self._blind).T
        # Least squares fits each row that has no part in a dependence.
        is_fitted = row_dots(blind, blind) < (column_slack * self.inverse.errors(np.zeros(1))) ** 2
        blind[is_fitted] = 0
        residuals = blind @ (self._blind @ self._y.T) / self._roots[:, None]
        room = row_dots(blind, blind)
        return [function(Modes(self._rows, modes, coordinates, residuals, room, 0))]
