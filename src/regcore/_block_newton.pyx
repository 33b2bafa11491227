"""Newton's method under a penalty on blocks."""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memset

from regcore._memory cimport reserve
from regcore._penalty cimport Bend
from regcore._preconditioner cimport Face


@cython.final
cdef class BlockNewton(Newton):
    """A block's Hessian has a part of rank one, along its axis.

    It stops as one, at zero, where its length would turn negative.
    """

    cdef int bend_face(self) except -1 nogil:
        cdef int slot, first = 0, width
        cdef Face face = self.face
        self.block_reach = reserve(self, &self.reaches, self.held.size)
        memset(face.axis, 0, self.held.size * sizeof(double))
        while first < self.held.size:
            width = self.penalty.width(self.held.features[first])
            if width > 1:
                self.penalty.bend(
                    width, self.held.features + first, self.held.w + first,
                    Bend(self.slope + first, face.curvature + first, face.axis + first))
            for slot in range(first, first + width):
                self.block_reach[slot] = INFINITY
                if not face.free[slot]:
                    self.slope[slot] = face.curvature[slot] = face.axis[slot] = 0
            first += width
        return 0

    cdef void add_bends(self, const double* x, double* out) noexcept nogil:
        cdef int slot, first = 0, width
        cdef double part
        while first < self.held.size:
            width = self.penalty.width(self.held.features[first])
            part = short_dot(width, self.face.axis + first, x + first)
            for slot in range(first, first + width):
                out[slot] -= self.face.free[slot] * part * self.face.axis[slot]
            first += width

    cdef int list_obstacles(self, double* reaches) noexcept nogil:
        cdef int slot, first = 0, width
        cdef double fall
        cdef const double* axis = self.face.axis
        while first < self.held.size:
            width = self.penalty.width(self.held.features[first])
            fall = -short_dot(width, axis + first, self.direction + first)
            fall = max(short_dot(width, axis + first, self.point + first), 0) / fall if (
                fall > 0) else INFINITY
            for slot in range(first, first + width):
                self.block_reach[slot] = fall if self.lower[slot] <= 0 <= self.upper[slot] else (
                    INFINITY)
            first += width
        return Newton.list_obstacles(self, reaches)


cdef inline double short_dot(int n, const double* x, const double* y) noexcept nogil:
    cdef int k
    cdef double total = 0
    for k in range(n):
        total += x[k] * y[k]
    return total
