"""The directions in which a penalty on lengths has no curvature: each block along itself."""

cimport cython
from libc.string cimport memset

from regcore._blas cimport cholesky
from regcore._cd cimport GRAM_LIMIT, along
from regcore._cost cimport cholesky_cost
from regcore._isa cimport simd
from regcore._memory cimport reserve
from regcore._preconditioner cimport Face
from regcore._length cimport length_of
from regcore._working_set cimport WorkingSet

# Relative to the Gram's diagonal: keeps dependent rays factorable.
cdef double LEAST_SHIFT = 1e-9


cdef Rays new_rays(Owner owner, Scratch* room, int n_slots) except * nogil:
    """None yet, with room for an entry in every slot."""
    cdef double* values = reserve(owner, room, 2 * <size_t>n_slots + 1)
    cdef int* slots = <int*>(values + n_slots)
    slots[n_slots] = 0
    return Rays(0, slots + n_slots, slots, values)


@cython.final
cdef class RayFactor(Preconditioner):
    """M^-1 = U (U'HU)^-1 U', for the face's rays U; unless it `is_alone`, plus a `partner`'s.

    Alone, it keeps a Newton step to the rays. There is one for each moving block, so their system
    is small; and they are where sweeps are slowest. The factor may be that of earlier rays, and a
    ray that it lacks has only its diagonal. It is renewed once that has wasted as much as it costs.
    """

    def __init__(self, WorkingSet held, Penalty penalty):
        self.held, self.penalty = held, penalty
        self.position_of = self.ints(penalty.n_features, -1)

    cdef int find_rays(self) except -1 nogil:
        cdef int slot, first = 0, width, end = 0
        cdef Rays rays = new_rays(self, &self.room, self.held.size)
        cdef double length, bend, stiffness
        self.stiffness = reserve(self, &self.by_ray, 2 * <size_t>self.held.size)
        self.leaders = <int*>(self.stiffness + self.held.size)
        while first < self.held.size:
            width = self.penalty.width(self.held.features[first])
            for slot in range(first, first + width):
                if self.face.free[slot]:
                    rays.slots[end] = slot
                    rays.values[end] = self.held.norm[slot] * (
                        self.held.w[slot] if width > 1 else 1)
                    end += 1
            if end > rays.starts[rays.count]:
                length = length_of(end - rays.starts[rays.count],
                                   rays.values + rays.starts[rays.count])
                bend = stiffness = 0
                for slot in range(rays.starts[rays.count], end):
                    rays.values[slot] /= length * self.held.norm[rays.slots[slot]]
                    bend += self.face.axis[rays.slots[slot]] * rays.values[slot]
                    stiffness += self.face.curvature[rays.slots[slot]] * rays.values[slot] ** 2
                self.leaders[rays.count] = self.held.features[first]
                self.stiffness[rays.count] = max(stiffness - bend * bend, 0)
                rays.count += 1
                rays.starts[rays.count] = end
            first += width
        self.rays = rays
        return 0

    cdef int prepare(self, Face face) except -1 nogil:
        self.face, self.is_direct, self.is_singular = face, False, False
        if not self.is_alone:
            self.partner.prepare(face)
            self.is_direct, self.is_singular = self.partner.is_direct, self.partner.is_singular
        self.find_rays()
        cdef int count = self.rays.count
        if 0 < count <= GRAM_LIMIT // 2 and (
            self.wasted >= self.quadratic.ray_gram_cost(count) + cholesky_cost(count)
        ):
            self.factor()
        return 0

    cdef int factor(self) except -1 nogil:
        cdef size_t g, count = self.rays.count
        cdef double* lower = reserve(self, &self.lower, count * count)
        for g in range(self.size):
            self.position_of[self.factored[g]] = -1
        self.size, self.wasted = 0, 0
        self.factored = <int*>(reserve(self, &self.by_position, 2 * count) + count)
        self.quadratic.ray_gram(self.rays, lower)
        for g in range(count):
            lower[g * (count + 1)] += self.stiffness[g] + LEAST_SHIFT
        if cholesky(count, lower, count):
            self.size = count
        for g in range(self.size):
            self.factored[g], self.position_of[self.leaders[g]] = self.leaders[g], g
        return 0

    cdef int apply(self, const double* residual, double* out) except -1 nogil:
        cdef int g, entry, position
        cdef double* pulls = self.by_position.data
        cdef double length
        if self.is_alone:
            memset(out, 0, self.held.size * sizeof(double))
        else:
            self.partner.apply(residual, out)
        for position in range(self.size):
            pulls[position] = 0
        for g in range(self.rays.count):
            if self.position_of[self.leaders[g]] >= 0:
                pulls[self.position_of[self.leaders[g]]] = along(self.rays, g, residual)
        if self.size:
            simd.solve_lower(self.size, self.lower.data, self.size, 1, pulls, self.size)
            simd.solve_upper(self.size, self.lower.data, self.size, pulls)
        for g in range(self.rays.count):
            position = self.position_of[self.leaders[g]]
            length = pulls[position] if position >= 0 else (
                along(self.rays, g, residual) / (1 + self.stiffness[g]))
            for entry in range(self.rays.starts[g], self.rays.starts[g + 1]):
                out[self.rays.slots[entry]] += length * self.rays.values[entry]
        return 0

    cdef double damping(self, int slot) noexcept nogil:
        return 0 if self.is_alone else self.partner.damping(slot)

    cdef void charge(self, int n_iterations) noexcept nogil:
        if not self.is_alone:
            self.partner.charge(n_iterations)
        self.wasted += max(n_iterations - 1, 0) * self.quadratic.sweep_cost()
