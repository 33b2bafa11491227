"""The least-squares fit on a subset, and what each change of one feature would make of it.

The problem is in standard form: the columns, with any ridge as further rows, and the target have
unit length. With their Gram G and cross products b, a subset S leaves the residual sum of squares
1 - b_S' H b_S, where H is the inverse of G_SS.
"""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

import numpy as np

from regcore._blas cimport invert_lower, pivoted_cholesky, times_lower
from regcore._isa cimport LEAST_ROOM, simd
from regcore._memory cimport padded, reserve

cdef enum:
    # Features that are ranked at once.
    STRIP = 512


cdef class Rows(Owner):
    """Some rows of G. They may be added only while nothing reads them."""

    def __init__(self, int n_features):
        self.n_features, self.arrays = n_features, []
        self.of = <const double**>self.zeros(n_features)

    def add(self, const int[::1] features, const double[:, ::1] rows):
        self.arrays.append(rows)
        for k in range(features.shape[0]):
            self.of[features[k]] = &rows[k, 0]

    def clear(self):
        memset(self.of, 0, self.n_features * sizeof(double*))
        self.arrays.clear()

    def combine(self, const int[::1] features, const double[::1] w):
        """The sum of w times these rows."""
        cdef double[::1] out = np.zeros(self.n_features)
        for k in range(features.shape[0]):
            simd.axpy(self.n_features, w[k], self.of[features[k]], &out[0])
        return out.base

    def block(self, const int[::1] features):
        """The entries among these features."""
        cdef Py_ssize_t k, other, count = features.shape[0]
        block = np.empty((count, count))
        cdef double[:, ::1] out = block
        for k in range(count):
            for other in range(count):
                out[k, other] = self.of[features[k]][features[other]]
        return block


cdef class Tableau(Owner):
    """Each member of the subset has a line: its row of H G_S,: for `width` features, then its
    coefficient w, then its row of H.

    Dropping member i costs w_i^2 / H_ii. Adding feature j gains pull_j^2 / room_j, and a swap is
    one after the other. A member whose price is -inf never leaves.
    """

    def __init__(self, Rows rows, const double[::1] first_pulls):
        self.rows, self.first_pulls = rows, first_pulls

    cdef int make_room(self, int capacity, int width) except -1 nogil:
        """For so many members, and features at once. What was held is lost."""
        cdef size_t count = capacity + 1
        self.capacity, self.width, self.ld = capacity, width, padded(width + capacity + 1)
        self.lines = reserve(self, &self.store, (count + 2) * self.ld + count * (count + 4))
        self.outside.pull = self.lines + count * self.ld
        self.outside.room = self.outside.pull + self.ld
        self.factor = self.outside.room + self.ld
        self.turned = self.factor + count * count
        self.work = self.turned + count
        self.members = <int*>(self.work + 2 * count)
        self.order = self.members + count
        return 0

    cdef double fit(self, int count, const int* features) noexcept nogil:
        """Take as members those that do not depend on the others. Returns the residual."""
        cdef size_t k, other, ld = self.capacity + 1
        cdef double* inverse = self.factor
        cdef double* line
        for k in range(count):
            for other in range(k, count):
                inverse[k * ld + other] = self.rows.of[features[k]][features[other]]
        self.size = count and pivoted_cholesky(count, inverse, ld, LEAST_ROOM / 10, self.order,
                                               self.work)
        for k in range(self.size):
            self.members[k] = features[self.order[k] - 1]
            self.turned[k] = self.first_pulls[self.members[k]]
        simd.solve_lower(self.size, inverse, ld, 1, self.turned, ld)
        invert_lower(self.size, inverse, ld)
        for k in range(self.size):
            line = line_of(self, k) + self.width
            line[0] = simd.dot(self.size - k, inverse + k * (ld + 1), self.turned + k)
            for other in range(self.size):
                line[1 + other] = inverse[other * ld + k] if other <= k else 0
        times_lower("N", self.size, self.size, self.lines + self.width + 1, self.ld, inverse, ld)
        self.residual = 1 - simd.dot(self.size, self.turned, self.turned)
        return self.residual

    cdef void spread(self, int first, int count) noexcept nogil:
        """Find the lines, pulls and rooms of a run of features."""
        cdef int j, k
        cdef double* line
        for j in range(count):
            self.outside.pull[j], self.outside.room[j] = self.first_pulls[first + j], 1
        for k in range(self.size):
            memcpy(line_of(self, k), self.rows.of[self.members[k]] + first, count * sizeof(double))
        times_lower("T", count, self.size, self.lines, self.ld, self.factor, self.capacity + 1)
        for k in range(self.size):
            line = line_of(self, k)
            simd.axpy(count, -self.turned[k], line, self.outside.pull)
            simd.add_product(count, -1, line, line, NULL, self.outside.room)
        times_lower("N", count, self.size, self.lines, self.ld, self.factor, self.capacity + 1)

    cdef Leaver leaver(self, int position, double price) noexcept nogil:
        cdef double* line = line_of(self, position)
        cdef double w = line[self.width], stiffness = 1 / line[self.width + 1 + position]
        return Leaver(line, w * stiffness, stiffness, w * w * stiffness - price)

    cdef void find_entries(self, int count, double* gains) noexcept nogil:
        """What adding each feature would gain; -inf if it depends on the members."""
        cdef int j
        for j in range(count):
            gains[j] = -INFINITY
        simd.trade(count, self.outside, Leaver(self.outside.room, 0, 0, 0), gains)

    cdef void find_swaps(self, int count, const double* prices, double* gains) noexcept nogil:
        """What each feature would gain, before its own price, in place of the best member."""
        cdef int j, k
        for j in range(count):
            gains[j] = -INFINITY
        for k in range(self.size):
            simd.trade(count, self.outside, self.leaver(k, prices[self.members[k]]), gains)


@cython.final
cdef class Ranking(Tableau):
    """Every feature's gains at one subset, in strips that stay in the cache."""

    def fill(self, const int[::1] subset, const double[::1] prices, const double[:, ::1] bounds,
             int first, int stop, double[:, ::1] out):
        """Set the gains of entry, out[0], and of a swap, out[1], for a run of features."""
        cdef int count, size = subset.shape[0]
        with nogil:
            self.make_room(size, STRIP)
            self.fit(size, &subset[0] if size else NULL)
            while first < stop:
                count = min(STRIP, stop - first)
                if bounds is not None:
                    self.outside.lower, self.outside.upper = &bounds[0, first], &bounds[1, first]
                self.spread(first, count)
                self.find_entries(count, &out[0, first])
                self.find_swaps(count, &prices[0], &out[1, first])
                first += count
