"""Choose a decomposition by the data's shape and conditioning, and solve with it."""

import copy
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regcore._ledger import Kernel
from regcore._matrix import Matrix, check_memory
from regcore._ridge._data import Answers, RidgeData
from regcore._ridge._forms import Dual, Primal
from regcore._ridge._leave_out import LeaveOut, Modes
from regcore._ridge._pencil import (
    SPECTRUM_IN_FACTORS,
    Cholesky,
    Spectrum,
    cholesky,
    joint_spectrum,
    spectrum_at_one_alpha,
)
from regcore._ridge._rank import exact_spectrum
from regcore._team import Team
from regcore._validation import Floats

# The largest side that is decomposed by choice, and the largest that 32-bit LAPACK can take.
LARGEST_CHOSEN, _LARGEST_SIDE = 8192, 32_000
# Refinement repairs a solution with this relative error. Nothing refines a leverage.
_REPAIRABLE_ERROR, _NEGLIGIBLE_ERROR = 1e-4, 1e-7
# Rows of doubtful leverage are refitted if they are this few, or take this many multiplications.
_FEW_REFITS, _CHEAP_REFITS = 32, 1e9
# At the first side, calling for a Cholesky factor takes as long as finding it. Past the second,
# LAPACK's own threads share one factor well.
_SMALL_SIDE, _LARGEST_UNSHARED = 200, 2000
# Conjugate gradients take about this many passes over X, and the like of so many for each alpha.
_COLD_PASSES, _PASSES_PER_ALPHA = 100, 5


def is_direct(X: Matrix, alphas: Floats, n_targets: int) -> bool:
    """Whether a decomposition beats iteration. The costs are nanoseconds, as in _cost.pxd."""
    side, length = int(min(X.shape)), int(max(X.shape))
    if isinstance(X, np.ndarray) or side > LARGEST_CHOSEN:
        return side <= LARGEST_CHOSEN
    if not alphas.all():
        # Only a decomposition reveals the rank.
        return side <= LARGEST_CHOSEN // 2
    n_factors = 1 if alphas.min() == alphas.max() else SPECTRUM_IN_FACTORS
    direct = X.nnz * min(X.nnz / length, side / 30) + n_factors * side**3 / 180 + 10 * side**2
    passes = n_targets * (_COLD_PASSES + _PASSES_PER_ALPHA * (len(alphas) - 1))
    return bool(direct < max(passes * (X.nnz + length) / 2, 2e6))


class Decomposition:
    """Solves at any of `alphas`, for any target.

    The smaller Gram is tried first. Alphas at which it is too ill-conditioned go to a factor of
    the columns themselves. A few alphas get a Cholesky factor each, unless the degrees of freedom
    need a spectrum. `leaves_out` says that leverages will be asked for.
    """

    def __init__(
        self, data: RidgeData, alphas: Floats, needs_spectrum: bool, leaves_out: bool
    ) -> None:
        self.data, self._alphas, columns = data, alphas, data.columns
        n_rows = int(np.count_nonzero(columns.weights))
        self._is_wide = data.stiffness.ndim == 1 and columns.size >= max(n_rows, columns.n_rows / 2)
        side = columns.n_rows if self._is_wide else columns.size
        what = f"a decomposition of {columns.n_rows:,} rows by {columns.size:,} features"
        if side > _LARGEST_SIDE:
            raise ValueError(f"this needs {what}, and one side may be at most {_LARGEST_SIDE:,}")
        check_memory(40 * side * side, what)
        # Leverages by features take a product with X, for each factor or once for the spectrum.
        product = 6 * columns.n_rows / max(1, side) * (leaves_out and not self._is_wide)
        distinct, calls = set(alphas.ravel().tolist()), (_SMALL_SIDE / max(1, side)) ** 3
        by_factors = len(distinct) * (3 + 2 * leaves_out + product + calls)
        is_few = not needs_spectrum and by_factors <= SPECTRUM_IN_FACTORS + product + calls
        self._separate: list[float | None] = [*distinct] if is_few else [None]

    @cached_property
    def _by_gram(self) -> dict[float | None, Primal | Dual | None]:
        """A form for each of a few alphas, or one for all under None."""
        data, team = self.data, self.data.columns.team
        if self._is_wide:
            duals = self._map(Dual(data).inverted, self._separate)
            return dict(zip(self._separate, duals, strict=True))
        forms: dict[float | None, Primal | Dual | None] = {}
        for alpha in self._separate:
            if alpha is None:
                inverse: Any = joint_spectrum(data.gram, data.stiffness, self._alphas, team)
            else:
                inverse = cholesky(data.gram, data.stiffness, alpha, team)
            forms[alpha] = inverse and Primal(data, inverse, Kernel.FULL_GRAM)
        return forms

    def _map(self, function: Callable[[Any, Team], Any], items: list[Any]) -> list[Any]:
        """Work on the n x n factors of several alphas side by side, unless they are large."""
        team, n_rows = self.data.columns.team, self.data.columns.n_rows
        if not self._is_wide or len(items) == 1 or n_rows > _LARGEST_UNSHARED:
            return [function(item, team) for item in items]
        return team.map(lambda item: function(item, Team(1, team)), items, n_rows**3 / 60)

    @cached_property
    def _by_independent_rows(self) -> Dual | None:
        form = self._by_gram.get(None) or Dual(self.data).inverted(None, self.data.columns.team)
        return form.without_dependent_rows() if isinstance(form, Dual) else None

    @cached_property
    def _by_rank(self) -> Primal:
        return Primal(self.data, exact_spectrum(self.data), Kernel.QR)

    def _assign(self, alphas: Floats, most_error: float) -> Iterator[tuple[Primal | Dual, Any]]:
        """Each form, and the positions of the alphas that it suits."""
        is_left = np.ones(len(alphas), bool)
        for alpha, form in self._by_gram.items():
            if form is not None:
                suits = form.inverse.errors(alphas) <= most_error
                suits &= alpha is None or alphas == alpha
                is_left &= ~suits
                if suits.any():
                    yield form, np.flatnonzero(suits)
        if is_left.any() and self._is_wide and (form := self._by_independent_rows):
            suits = is_left & (form.inverse.errors(alphas) <= most_error)
            is_left &= ~suits
            if suits.any():
                yield form, np.flatnonzero(suits)
        if is_left.any():
            yield self._by_rank, np.flatnonzero(is_left)

    def solve(self, alphas: Floats, targets: NDArray[Any]) -> tuple[NDArray[Any], Floats]:
        """A record and the coefficients, in the design's units, for each alpha and its target."""
        kernels, df, answers = np.empty(len(alphas), int), np.full(len(alphas), np.nan), None
        for form, cases in self._assign(alphas, _REPAIRABLE_ERROR):
            some = form.solve(alphas[cases], targets[cases])
            if len(cases) == len(alphas):
                answers = some
            else:
                shape = len(alphas), self.data.columns.size
                answers = answers or Answers(np.empty(shape), *np.empty((4, len(alphas))))
                answers.put(cases, some)
            kernels[cases] = form.kernel
            if isinstance(form.inverse, Spectrum):
                df[cases] = form.n_projected + form.inverse.degrees_of_freedom(alphas[cases])
        assert answers is not None
        return self.data.records(answers, targets, kernels, df), answers.w

    def leave_one_out(self, alphas: Floats, summed: bool, keep: bool) -> tuple[Floats, Any]:
        """The weighted mean of squared left-out residuals, by (alpha, target); and the residuals.

        Those are (rows, alphas, targets), or None unless `keep`. They are NaN on rows of zero
        weight, and on rows that must be refitted. `summed` is as in `LeaveOut`.
        """
        shape = self.data.columns.n_rows, len(alphas), len(self.data.targets)
        if keep:
            check_memory(8 * int(np.prod(shape)), "keeping every left-out residual")
        errors, kept = np.empty(shape[1:]), np.full(shape, np.nan) if keep else None
        weights = self.data.columns.weights

        def find_doubtful(job: tuple[Primal | Dual, Any], team: Team) -> NDArray[Any]:
            """Do a form's alphas, and return the rows that it could not be sure of."""
            form, cases = copy.copy(job[0]), job[1]
            if isinstance(form.inverse, Cholesky):
                assert summed
                form.inverse = spectrum_at_one_alpha(form.inverse, self._is_wide, team)
            assert isinstance(form.inverse, Spectrum)
            leave_out = LeaveOut(form.inverse, alphas[cases], weights, summed)
            errors[cases] = sum(form.map_modes(partial(_add_up, leave_out, weights, cases, kept)))
            return np.concatenate([np.empty(0, int), *leave_out.doubtful])

        jobs = list(self._assign(alphas, _NEGLIGIBLE_ERROR))
        by_gram = [job for job in jobs if not job[0].knows_rank]
        by_rank = [cases for form, cases in jobs if form.knows_rank]
        for (_, cases), rows in zip(by_gram, self._map(find_doubtful, by_gram), strict=True):
            by_rank += [cases] if len(rows) else []
        if by_rank:
            columns, cases = self.data.columns, np.sort(np.concatenate(by_rank))
            rows = find_doubtful((self._by_rank, cases), columns.team)
            work = len(rows) * columns.n_rows * columns.size * min(columns.n_rows, columns.size)
            # Many such rows are those of rare indicators, whose leverage is exactly 1.
            if len(rows) and (len(rows) <= _FEW_REFITS or work < _CHEAP_REFITS):
                errors[cases] = np.nan
                if kept is not None:
                    kept[rows] = np.nan
        return errors, kept

    def spectrum(self) -> tuple[Primal | Dual, Spectrum]:
        """The form that is accurate at all the alphas, and its spectrum."""
        *_, (form, _) = self._assign(self._alphas.ravel(), _NEGLIGIBLE_ERROR)
        assert isinstance(form.inverse, Spectrum)
        return form, form.inverse


def _add_up(leave_out: LeaveOut, weights: Floats, cases: Any, kept: Any, run: Modes) -> Floats:
    """Some rows' weighted sums of squared residuals. Those go to `kept` too, unless it is None."""
    errors = np.empty((len(cases), len(run.coordinates)))
    for targets, residuals in leave_out(run):
        if kept is not None:
            is_plain = isinstance(run.rows, slice)
            chosen = slice(None) if is_plain and len(cases) == kept.shape[1] else cases
            kept[run.rows if is_plain else run.rows[:, None], chosen, targets] = residuals
        residuals *= residuals
        errors[:, targets] = np.einsum("i,iat->at", weights[run.rows], residuals)
    return errors
