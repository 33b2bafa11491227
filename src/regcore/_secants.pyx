"""Momentum whose weights come from the curvature that the last few moves met."""

cimport cython
from libc.math cimport INFINITY, fabs

from regcore._isa cimport simd
from regcore._length cimport length_of

# A move is left out if newer ones explain all but this share of its curvature.
cdef double LEAST_PIVOT = 1e-8
# The moves say little of points that are more than this many of their lengths away.
cdef double REACH = 30


@cython.final
cdef class Secants(Owner):
    """The slope is a subgradient of the whole objective, so its changes show the penalty's
    curvature and kinks as well as the function's. `count` = 0 is a restart.
    """

    def __init__(self, int size):
        cdef size_t block = DEPTH * <size_t>size
        self.size, self.moves = size, self.doubles(3 * block)
        self.pulls, self.slopes = self.moves + block, self.moves + 2 * block

    cdef void add(self, const double* x, const double* new_x, const double* pull,
                  const double* new_pull, const double* slope,
                  const double* new_slope) noexcept nogil:
        cdef int k, age, i, new = self.n_added % DEPTH, size = self.size
        cdef size_t ld = size
        cdef double* move = self.moves + new * ld
        cdef double* pull_change = self.pulls + new * ld
        cdef double* slope_change = self.slopes + new * ld
        for k in range(size):
            move[k] = new_x[k] - x[k]
            pull_change[k], slope_change[k] = new_pull[k] - pull[k], new_slope[k] - slope[k]
        self.n_added, self.count = self.n_added + 1, min(self.count + 1, DEPTH)
        self.lengths[new] = length_of(size, move)
        for age in range(self.count):
            i = (self.n_added - 1 - age) % DEPTH
            self.products[new][i] = self.products[i][new] = (
                simd.dot(size, move, self.slopes + i * ld)
                + simd.dot(size, self.moves + i * ld, slope_change)) / 2

    cdef double least_curvature(self) noexcept nogil:
        """In size, over the last moves. A restart does not forget it."""
        cdef int i
        cdef double least = INFINITY
        for i in range(min(self.n_added, DEPTH)):
            least = min(least, fabs(self.products[i][i]) / self.lengths[i] / self.lengths[i])
        return least

    cdef bint extrapolate(self, const double* slope, double* y, double* pull) noexcept nogil:
        """From the iterate, move y and its pull to the least point of the moves' span.

        That is by the quadratic that fits the secants, without the moves in which it is not convex.
        Returns whether y moved.
        """
        cdef int i, j, k, count = self.count
        cdef size_t ld = self.size
        cdef int[DEPTH] slots
        cdef double[DEPTH] weights
        cdef double[DEPTH][DEPTH] system
        cdef double ratio, leap = 0, extent = 0
        for i in range(count):
            slots[i] = (self.n_added - 1 - i) % DEPTH
            weights[i] = -simd.dot(self.size, self.moves + slots[i] * ld, slope)
            for j in range(i + 1):
                system[i][j] = system[j][i] = self.products[slots[i]][slots[j]]
        for i in range(count):
            if not system[i][i] > LEAST_PIVOT * fabs(self.products[slots[i]][slots[i]]):
                system[i][i] = INFINITY
            for j in range(i + 1, count):
                ratio = system[j][i] / system[i][i]
                weights[j] -= ratio * weights[i]
                for k in range(i + 1, count):
                    system[j][k] -= ratio * system[i][k]
        for i in reversed(range(count)):
            for j in range(i + 1, count):
                weights[i] -= system[i][j] * weights[j]
            weights[i] /= system[i][i]
            leap += fabs(weights[i]) * self.lengths[slots[i]]
            extent += self.lengths[slots[i]]
        if not 0 < leap < INFINITY:
            return False
        for i in range(count):
            ratio = weights[i] * min(1, REACH * extent / leap)
            simd.axpy(self.size, ratio, self.moves + slots[i] * ld, y)
            simd.axpy(self.size, ratio, self.pulls + slots[i] * ld, pull)
        return True
