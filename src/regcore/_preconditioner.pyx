"""Approximate inverses of a Newton system, H = Gram + diag(curvature), that need no Gram."""

cimport cython
from libc.string cimport memset

from regcore._blas cimport cholesky
from regcore._cost cimport blas_cost
from regcore._isa cimport simd
from regcore._memory cimport padded


cdef class Preconditioner(Owner):
    """The seam for conjugate gradients, and its simplest case: the diagonal of H.

    `is_direct` says that one iteration nearly solves the system. `has_rank` says that it can
    tell whether H `is_singular`.
    """

    def __init__(self, WorkingSet held):
        self.held = held

    cdef double cost(self, Face face, double sweep_cost) noexcept nogil:
        """The cost of a Newton step on this face."""
        return 20 * sweep_cost

    cdef int prepare(self, Face face) except -1 nogil:
        self.face = face
        return 0

    cdef int apply(self, const double* residual, double* out) except -1 nogil:
        """out = M^-1 residual on the face, and 0 off it."""
        cdef int slot
        for slot in range(self.held.size):
            out[slot] = residual[slot] / (
                self.held.norm[slot] * self.held.norm[slot] + self.face.curvature[slot]
            ) if self.face.free[slot] else 0
        return 0

    cdef double damping(self, int slot) noexcept nogil:
        """Curvature to add to a free coordinate, lest rounding drive it along a null direction."""
        return 0

    cdef bint excess_curvature(self, double* out) noexcept nogil:
        """If H - M is diagonal, give that diagonal: products with H then need no Gram."""
        return False

    cdef void charge(self, int n_iterations) noexcept nogil:
        """Take note of how many iterations a solve took."""

    cdef int count_dependent(self) noexcept nogil:
        """How many nonzero coefficients are known to have columns that depend on the others."""
        return 0

    cdef void forget(self) noexcept nogil:
        """Drop any factor, so that the next is built afresh."""


# Woodbury's identity cancels badly when the diagonal is far below the Gram's eigenvalues.
cdef double LEAST_CURVATURE = 1e-9


@cython.final
cdef class RowFactor(Preconditioner):
    """For faces with more features than rows: Woodbury's identity, with an n x n factor.

    M = Z'Z + C, and M^-1 = C^-1 - C^-1 Z' (I + Z C^-1 Z')^-1 Z C^-1. Alpha scales all of C alike,
    so C^-1 = unit * compliance, and Z diag(compliance) Z' changes only with the face.
    """

    def __init__(self, LocalDesign design):
        self.design, self.held, self.is_direct = design, design.held, True

    cdef double cost(self, Face face, double sweep_cost) noexcept nogil:
        cdef double n = self.design.n_rows, changes = 0
        cdef int slot
        cdef bint fits = self.factor != NULL and self.fitting_unit(face) != 0
        for slot in range(self.held.size):
            changes += face.free[slot] != (fits and self.compliance[slot] != 0)
        return blas_cost(n * n * (changes + n / 3)) + 4 * sweep_cost

    cdef double fitting_unit(self, Face face) noexcept nogil:
        """The unit at which the compliances are about right for this face; or 0."""
        cdef int slot
        cdef double stiffest = 0, unit = 0
        for slot in range(self.held.size):
            if face.free[slot] and self.compliance[slot] and face.curvature[slot] >= stiffest:
                stiffest = face.curvature[slot]
                unit = 1 / (self.stiffness(face, slot) * self.compliance[slot])
        for slot in range(self.held.size):
            if face.free[slot] and self.compliance[slot] and not (
                0.25 < unit * self.compliance[slot] * self.stiffness(face, slot) < 4
            ):
                return 0
        return unit

    cdef void empty(self) noexcept nogil:
        memset(self.row_gram, 0, <size_t>self.ld * self.design.n_rows * sizeof(double))
        memset(self.compliance, 0, self.design.n_features * sizeof(double))

    cdef void forget(self) noexcept nogil:
        if self.factor:
            self.empty()

    cdef int prepare(self, Face face) except -1 nogil:
        cdef int i, j, slot, n = self.design.n_rows, size = self.held.size
        cdef size_t ld = padded(n)
        if not self.factor:
            self.ld, self.row_gram, self.factor = ld, self.doubles(ld * n), self.doubles(ld * n)
            self.compliance = self.doubles(self.design.n_features)
            self.work = self.doubles(self.design.n_features)
            self.empty()
        self.face = face
        self.unit = self.fitting_unit(face)
        cdef bint fits = self.unit != 0
        if not fits:
            self.empty()
            self.unit = 1
        for slot in range(size):
            self.work[slot] = 0
            if face.free[slot] and not self.compliance[slot]:
                self.work[slot] = 1 / (self.unit * self.stiffness(self.face, slot))
            elif not face.free[slot]:
                self.work[slot] = -self.compliance[slot]
            self.compliance[slot] += self.work[slot]
        self.design.add_row_gram(self.work, self.row_gram, self.ld)
        for j in range(n):
            for i in range(j, n):
                self.factor[j * ld + i] = self.unit * self.row_gram[j * ld + i] + (i == j)
        if not cholesky(n, self.factor, self.ld) and fits:
            # Removals have left too much rounding behind.
            self.empty()
            return self.prepare(face)
        return 0

    cdef int apply(self, const double* residual, double* out) except -1 nogil:
        cdef int i, slot, n = self.design.n_rows
        cdef double* rows = self.design.image
        for slot in range(self.held.size):
            self.work[slot] = self.unit * self.compliance[slot] * residual[slot]
        self.design.multiply(self.work, rows)
        for i in range(n):
            rows[i] *= self.design.gram_roots[i]
        simd.solve_lower(n, self.factor, self.ld, 1, rows, n)
        simd.solve_upper(n, self.factor, self.ld, rows)
        for i in range(n):
            rows[i] *= self.design.gram_roots[i]
        self.design.correlate(rows, 0, out)
        for slot in range(self.held.size):
            out[slot] = self.work[slot] - self.unit * self.compliance[slot] * out[slot]
        return 0

    cdef double damping(self, int slot) noexcept nogil:
        return self.stiffness(self.face, slot) - self.face.curvature[slot]

    cdef inline double stiffness(self, Face face, int slot) noexcept nogil:
        return max(face.curvature[slot],
                   LEAST_CURVATURE * self.held.norm[slot] * self.held.norm[slot])
