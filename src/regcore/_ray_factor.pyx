"""Preconditioners from the Gram of some rays."""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.string cimport memset

from regcore._blas cimport cholesky
from regcore._cost cimport cholesky_cost
from regcore._isa cimport simd
from regcore._memory cimport padded, reserve
from regcore._preconditioner cimport Face

cdef enum:
    ROOM_TO_GROW = 64

# Relative to the diagonal: the shift that keeps dependent rays factorable, and the least squared
# pivot of a new ray, which the others' age makes uncertain.
cdef double LEAST_SHIFT = 1e-12
cdef double LEAST_NEW_PIVOT = 0.03


@cython.final
cdef class RayFactor(Preconditioner):
    """The Cholesky factor of the Hessian along earlier rays, each scaled to unit norm.

    It is renewed once its age has wasted what that costs. Till then new rays are added to it, or if
    they are many have only their diagonals. If it `is_wanted_exact`, it is renewed for every face.
    """

    def __init__(self, RayQuadratic rays):
        self.rays, self.held = rays, rays.held
        self.position_of = self.ints(rays.design.n_features, -1)

    cdef int prepare(self, Face face) except -1 nogil:
        self.face = face
        cdef int g, n_new = 0, count = self.held.size
        self.is_direct = self.is_singular = False
        if self.is_wanted_exact and count and self.rays.gram_cost() < INFINITY:
            self.factor()
            self.is_direct = self.size != 0
            for g in range(self.size):
                self.is_singular |= self.lower.data[g * (self.ld + 1)] < sqrt(100 * LEAST_SHIFT)
            return 0
        for g in range(count):
            n_new += self.position_of[self.held.features[g]] < 0
        cdef double extension = 2 * n_new * self.rays.sweep_cost() * (self.size > 0)
        if count and self.wasted + extension >= self.rays.gram_cost() + cholesky_cost(count):
            return self.factor()
        for g in range(count if self.size and self.size + n_new <= self.ld else 0):
            if self.position_of[self.held.features[g]] < 0:
                self.append(g)
        return 0

    cdef int factor(self) except -1 nogil:
        cdef size_t g, h, count = self.held.size, ld = padded(count + ROOM_TO_GROW)
        cdef double* gram = reserve(self, &self.gram, count * count)
        cdef double* lower = reserve(self, &self.lower, ld * ld)
        for g in range(self.size):
            self.position_of[self.factored[g]] = -1
        self.size, self.wasted, self.ld = 0, 0, ld
        cdef double* gains = reserve(self, &self.by_position, 2 * ld)
        self.factored = <int*>(gains + ld)
        self.rays.fill_gram(gram)
        for g in range(count):
            gains[g] = self.face.free[g] / self.held.norm[g]
            gram[g * (count + 1)] += self.face.curvature[g]
            for h in range(g + 1):
                lower[h * ld + g] = gram[g * count + h] * gains[g] * gains[h]
            lower[g * (ld + 1)] += LEAST_SHIFT if gains[g] else 1
        if cholesky(count, lower, ld):
            self.size = count
        for g in range(self.size):
            self.factored[g], self.position_of[self.held.features[g]] = self.held.features[g], g
        return 0

    cdef int append(self, int ray) except -1 nogil:
        cdef size_t k, count = self.held.size, size = self.size, ld = self.ld
        cdef double* unit = reserve(self, &self.gram, 2 * count)
        cdef double* image = unit + count
        memset(unit, 0, count * sizeof(double))
        unit[ray] = 1 / self.held.norm[ray]
        self.rays.product(unit, image)
        cdef double* row = self.scaled(image)
        simd.solve_lower(size, self.lower.data, ld, 1, row, ld)
        for k in range(size):
            self.lower.data[k * ld + size] = row[k]
        cdef double whole = (image[ray] + self.face.curvature[ray] * unit[ray]) * unit[ray]
        self.lower.data[size * (ld + 1)] = sqrt(
            max(whole - simd.dot(size, row, row), LEAST_NEW_PIVOT * max(whole, 1)))
        self.factored[size] = self.held.features[ray]
        self.position_of[self.factored[size]] = size
        self.size += 1
        return 0

    cdef double* scaled(self, const double* by_ray) noexcept nogil:
        """By position, and for rays of unit norm."""
        cdef int g, position
        cdef double* out = <double*>memset(self.by_position.data, 0, self.size * sizeof(double))
        for g in range(self.held.size):
            if (position := self.position_of[self.held.features[g]]) >= 0:
                out[position] = self.face.free[g] * by_ray[g] / self.held.norm[g]
        return out

    cdef int apply(self, const double* residual, double* out) except -1 nogil:
        cdef int g, position
        Preconditioner.apply(self, residual, out)
        if not self.size:
            return 0
        cdef double* pulls = self.scaled(residual)
        simd.solve_lower(self.size, self.lower.data, self.ld, 1, pulls, self.ld)
        simd.solve_upper(self.size, self.lower.data, self.ld, pulls)
        for g in range(self.held.size):
            if (position := self.position_of[self.held.features[g]]) >= 0:
                out[g] = self.face.free[g] * pulls[position] / self.held.norm[g]
        return 0

    cdef double damping(self, int slot) noexcept nogil:
        return self.is_direct * LEAST_SHIFT * self.held.norm[slot] ** 2

    cdef void charge(self, int n_iterations) noexcept nogil:
        self.wasted += max(n_iterations - 2, 0) * self.rays.sweep_cost()


@cython.final
cdef class TwoLevels(Preconditioner):
    """The sum of two inverses, for a penalty that curves across the rays but not along them.

    `fine` takes that curvature to be the same in every direction. `coarse` makes up for it, and
    must have been prepared for the present rays.
    """

    def __init__(self, RayFactor coarse):
        self.coarse = coarse

    cdef int prepare(self, Face face) except -1 nogil:
        self.face = face
        self.fine.prepare(face)
        self.is_direct, self.is_singular = self.fine.is_direct, self.fine.is_singular
        return 0

    cdef int apply(self, const double* residual, double* out) except -1 nogil:
        cdef int k, count = self.coarse.held.size
        cdef double* pulls = reserve(self, &self.by_ray, 2 * <size_t>count)
        self.fine.apply(residual, out)
        for k in range(count):
            pulls[k] = self.coarse.rays.along(k, residual)
        self.coarse.apply(pulls, pulls + count)
        self.coarse.rays.spread(pulls + count, out)
        for k in range(self.fine.held.size):
            out[k] *= self.face.free[k]
        return 0

    cdef double damping(self, int slot) noexcept nogil:
        return self.fine.damping(slot)

    cdef void charge(self, int n_iterations) noexcept nogil:
        self.fine.charge(n_iterations)
        self.coarse.wasted += max(n_iterations - 3, 0) * self.coarse.rays.source.sweep_cost()
