"""The directions along which ridge shrinks separately, whichever form decomposed the data."""

from functools import cached_property

import numpy as np
from scipy import linalg

from regcore._ledger import Kernel
from regcore._matrix import check_memory
from regcore._ridge import stiffness_axes
from regcore._threads import cuts, lend_to_lapack, shared_product
from regcore._validation import Floats
from regcore.solvers._squared import SquaredRun

# An eigenvalue within this many of its errors of zero is zero.
_ERRORS_IN_ZERO = 64
# One eigendecomposition is trusted down to this share of its largest value.
_TRUSTED_SHARE = 1e-6
_NEGLIGIBLE_ERROR = 1e-7
# If the least eigenvalue is below this share of the greatest, its rounding can swamp the other's v.
_WIDE_SPREAD = 1e-10
# Images are held for this many rows and directions at a time.
_IMAGE_ENTRIES = 2**22
# Unpenalised columns, and the rougher null axes of a matrix, are dependent below these sines.
_DEPENDENT_COLUMNS, _DEPENDENT_AXES = 1e-12, 1e-8
# A difference of sums of squares is found again from the data if its error may be more than this.
_HARMLESS_ERROR = 1e-10
_MOST_REFINEMENTS = 4


class Axes:
    """The solutions of G v = eigenvalue * Q v that the data can see, largest first.

    G is the Gram of `columns`, and Q the penalty's matrix. Ridge keeps the share
    eigenvalue / (eigenvalue + alpha) of least squares along each. The first `n_free` are not
    penalised, and their eigenvalues are infinite.

    Attributes:
        row_modes: For wide data, the images Zv of the penalised directions, orthonormal under
            the weights: (directions, rows). None if the directions were found among the features.
    """

    def __init__(self, run: SquaredRun, least_alpha: float) -> None:
        """Wide data may lose eigenvalues that are too small to matter at `least_alpha`."""
        run.problem.check_faint_features(run.design, least_alpha)
        self._floor = _floor(run, least_alpha)
        decomposition = run.decompose(np.array([self._floor]), needs_spectrum=True)
        form, spectrum = decomposition.spectrum()
        self._data, self._spectrum = decomposition.data, spectrum
        self.columns = self._data.columns
        self._free_images, self._free_basis = self._free_directions()
        self.n_free = len(self._free_basis)
        is_real = (spectrum.loss > _ERRORS_IN_ZERO * spectrum.loss_error) | form.knows_rank
        flatness = spectrum.penalty / spectrum.loss
        order = np.flatnonzero(is_real)[np.argsort(flatness[is_real], kind="stable")]
        flatness = flatness[order]
        self.row_modes: Floats | None = None
        if form.kernel == Kernel.ROW_GRAM:
            (found,) = form.map_modes(lambda modes: modes)
            self.row_modes = np.zeros((len(order), self.columns.n_rows))
            self.row_modes[:, found.rows] = found.modes.T[order]
            unreached = found.residuals[:, 0] * self.columns.roots[found.rows]
            lost = np.append(found.coordinates[0, ~is_real], unreached)
            self._row_coordinates = found.coordinates[0, order], lost
        else:
            basis = spectrum.basis[order] / np.sqrt(spectrum.loss[order, None])
            if 0 < len(basis) < self.columns.size and flatness[0] < _WIDE_SPREAD * flatness[-1]:
                self._clear_null_space(basis)
            self._basis, flatness = self._sharpen(basis, flatness)
        with np.errstate(divide="ignore"):
            self.eigenvalues = np.concatenate([np.full(self.n_free, np.inf), 1 / flatness])

    def resolves(self, alpha: float) -> bool:
        """Whether any eigenvalues that were lost are too small to matter at this alpha."""
        errors = self._spectrum.errors(np.array([alpha]))
        return alpha >= self._floor or bool(errors[0] <= _NEGLIGIBLE_ERROR)

    def factors(self, alphas: Floats) -> Floats:
        """The share of least squares that ridge keeps: (alphas, directions)."""
        with np.errstate(over="ignore"):
            factors: Floats = 1 / (1 + alphas[:, None] / self.eigenvalues)
        return factors

    def basis(self) -> Floats:
        """The directions as rows, scaled so that v'Gv = 1."""
        columns = self.columns
        if self.row_modes is None:
            return np.vstack([self._free_basis, self._basis])
        n_directions, stiffness = len(self.eigenvalues), self._data.stiffness
        check_memory(32 * n_directions * columns.size, f"{n_directions:,} dense directions")
        pushes = self.row_modes * columns.weights / self.eigenvalues[self.n_free :, None]
        basis = columns.transposed_times(pushes) / np.where(stiffness > 0, stiffness, np.inf)
        if self.n_free and len(basis):
            basis -= (columns.times(basis) * columns.roots) @ self._free_images.T @ self._free_basis
        return np.vstack([self._free_basis, basis])

    @cached_property
    def target(self) -> tuple[Floats, float]:
        """The first target's coordinate along each image Zv, and the mean square left over."""
        data, columns = self._data, self.columns
        y = data.centred_targets[0]
        if self.row_modes is not None:
            kept, lost = self._row_coordinates
            return np.append(self._free_images @ (y * columns.roots), kept), float(lost @ lost)
        basis, total = self.basis(), 2 * float(data.null_losses[0])
        coordinates = basis @ data.pulls[0]
        unexplained = total - float(coordinates @ coordinates)
        error = max(self._spectrum.loss_error, columns.design.rounding)
        if error * total > _HARMLESS_ERROR * unexplained:
            for _ in range(_MOST_REFINEMENTS):
                residuals = y - columns.times(coordinates[None] @ basis)[0]
                residuals -= residuals @ columns.weights * data.fit_intercept
                steps = basis @ columns.transposed_times((residuals * columns.weights)[None])[0]
                coordinates += steps
                unexplained = float(columns.weights @ residuals**2)
                if steps @ steps <= _HARMLESS_ERROR * unexplained:
                    break
        n_dimensions = np.count_nonzero(columns.weights) - data.fit_intercept
        return coordinates, unexplained if len(basis) < n_dimensions else 0.0

    def _free_directions(self) -> tuple[Floats, Floats]:
        """Orthonormal images RZv, for the root weights R, that span those of Q's null space; v."""
        columns = self.columns
        stiffness, axes = stiffness_axes(self._data.stiffness)
        free = np.flatnonzero(stiffness == 0)
        if not len(free):
            return np.empty((0, columns.n_rows)), np.empty((0, columns.size))
        if axes is None:
            images, lengths, tolerance = (
                columns.dense(free),
                columns.norms[free],
                _DEPENDENT_COLUMNS,
            )
        else:
            null, tolerance = axes[:, free].T, _DEPENDENT_AXES
            images = columns.times(null) * columns.roots
            lengths = np.linalg.norm(null * columns.norms, axis=1)
        lengths = np.where(lengths > 0, lengths, 1)
        left, values, right = np.linalg.svd(images / lengths[:, None], full_matrices=False)
        rank = int((values > tolerance).sum())
        basis = np.zeros((rank, columns.size))
        basis[:, free] = (left[:, :rank] / values[:rank]).T / lengths
        return right[:rank], basis if axes is None else basis @ axes.T

    def _sharpen(self, basis: Floats, flatness: Floats) -> tuple[Floats, Floats]:
        """The penalised directions, and each one's v'Qv to high relative accuracy.

        `flatness` rises, and its errors are relative to its largest entry. So the directions far
        below that are cleared of the others and diagonalised again among themselves, in levels.
        """
        team, stiffened, stop = self.columns.team, self._data.stiffened, len(basis)
        while stop > self.n_free:
            stop = int(np.searchsorted(flatness[:stop], _TRUSTED_SHARE * flatness[stop - 1]))
            if stop <= self.n_free:
                break
            rough, done = basis[:stop], basis[stop:]
            for _ in range(2):
                overlaps = shared_product(stiffened(rough), done.T, team) / flatness[stop:]
                rough -= shared_product(overlaps, done, team)
            with lend_to_lapack(team, 6 * stop**3):
                values, turn = np.linalg.eigh(stiffened(rough) @ rough.T)
            rough[:], flatness[:stop] = shared_product(turn.T, rough, team), np.maximum(values, 0)
        return basis[self.n_free :], flatness[self.n_free :]

    def _clear_null_space(self, basis: Floats) -> None:
        """Remove in place any part of a direction that the data cannot see, which is rounding."""
        columns, stiffness = self.columns, self._data.stiffness
        if stiffness.ndim == 2 or self.n_free:
            return
        roots, runs = np.sqrt(stiffness), cuts(len(basis), _IMAGE_ENTRIES // columns.n_rows + 1)
        pulls = [columns.transposed_times(columns.times(basis[k]) * columns.weights) for k in runs]
        # With its rows sorted by size, QR is accurate for each of them, however small.
        order = np.argsort(-columns.norms / roots, kind="stable")
        with lend_to_lapack(columns.team, 4 * len(basis) * basis.size):
            span = linalg.qr((np.vstack(pulls) / roots).T[order], mode="economic")[0]
            basis[:, order] = (basis * roots)[:, order] @ span @ span.T / roots[order]


def _floor(run: SquaredRun, least_alpha: float) -> float:
    """The least alpha at which the decomposition must be accurate.

    At 0 it reveals the rank. That is cheap for tall data, but makes wide data dense as soon as two
    rows are equal, so there it is enough that no column be lost in the rounding of the others.
    """
    problem, squares = run.problem, run.design.norms**2
    factors = problem.penalty_factors()
    is_penalised = (squares > 0) & (factors > 0) & (factors < np.inf)
    n_dimensions = problem.n_counted_rows - problem.fit_intercept
    if problem.matrix is not None or is_penalised.sum() <= n_dimensions:
        return 0.0
    return min(least_alpha, float((squares[is_penalised] / factors[is_penalised]).min()))
