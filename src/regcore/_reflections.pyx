"""Householder factors of some columns and the target, for the search by leaps and bounds."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, copysign, sqrt
from libc.string cimport memcpy, memset

from regcore._isa cimport Lines, simd
from regcore._memory cimport padded, reserve
from regcore._tree cimport is_late


@cython.final
cdef class Reflections(Owner):
    """`root` has the features' columns and then the target, in any coordinates that keep angles.

    A chosen column depends on those before it if its part outside their span is no longer than
    `least_length`. A candidate may be chosen without them, so only rounding is ever cut from it.
    """

    def __init__(self, const double[:, ::1] root, double least_length):
        self.root, self.least_length = root, least_length

    cdef int make_room(self, int n_rows, int n_columns) except -1 nogil:
        cdef size_t ld = padded(n_columns)
        cdef double* data = reserve(self, &self.store, (n_rows + 4) * ld + 2 * n_rows)
        self.squares, self.cross, self.sums = data, data + ld, data + 2 * ld
        self.row_of, data = <int*>(data + 3 * ld), data + 4 * ld
        self.matrix = Triangle(data, data + n_rows * ld, ld, n_rows, 0)
        self.normal, self.n_columns, self.top = self.matrix.target + n_rows, n_columns, 0
        return 0

    cdef int load(self, int count, const int* features, int n_chosen,
                  const int* chosen) except -1 nogil:
        """Take some columns from the root, less their parts in the span of the chosen ones."""
        cdef int i, k
        cdef double* row
        self.make_room(self.root.shape[0], count + n_chosen)
        for i in range(self.matrix.n_rows):
            row = self.matrix.data + i * self.matrix.ld
            for k in range(count):
                row[k] = self.root[i, features[k]]
            for k in range(n_chosen):
                row[count + n_chosen - 1 - k] = self.root[i, chosen[k]]
            self.matrix.target[i] = self.root[i, self.root.shape[1] - 1]
        for k in range(count + n_chosen - 1, count - 1, -1):
            self.reflect(k, 0, k, self.least_length)
        return 0

    cdef int take(self, Triangle source, int count) except -1 nogil:
        cdef int i
        cdef double* row
        self.make_room(source.n_rows, count)
        for i in range(source.n_rows):
            row = self.matrix.data + i * self.matrix.ld
            memset(row, 0, i * sizeof(double))
            memcpy(row + i, source.data + i * source.ld + i, (count - i) * sizeof(double))
        memcpy(self.matrix.target, source.target, source.n_rows * sizeof(double))
        self.matrix.rest = source.rest
        return 0

    cdef bint reflect(self, int column, int first, int stop, double least_length) noexcept nogil:
        """Turn a column into one more finished row, and a run of others with it, if it is new."""
        cdef int i, count = self.matrix.n_rows - self.top
        cdef Py_ssize_t ld = self.matrix.ld
        cdef double* rows = self.matrix.data + self.top * ld
        cdef double* target = self.matrix.target + self.top
        cdef double* normal = self.normal
        for i in range(count):
            normal[i] = rows[i * ld + column]
        cdef double length = sqrt(simd.dot(count, normal, normal))
        if length <= least_length:
            return False
        length = copysign(length, normal[0])
        normal[0] += length
        cdef double scale = 1 / (length * normal[0])
        memset(self.sums, 0, (stop - first) * sizeof(double))
        simd.combine(stop - first, count, rows + first, ld, normal, self.sums)
        for i in range(stop - first):
            self.sums[i] *= scale
        simd.rank_one(stop - first, Lines(rows + first, ld, count), normal, self.sums)
        simd.axpy(count, -scale * simd.dot(count, normal, target), normal, target)
        rows[column], self.top = -length, self.top + 1
        return True

    cdef double residual(self) noexcept nogil:
        cdef double* target = self.matrix.target + self.top
        return self.matrix.rest + simd.dot(self.matrix.n_rows - self.top, target, target)

    cdef int arrange(self, int count, int* features, Triangle* out, Tree tree) except -1 nogil:
        """Factor the columns, each time taking that which explains least of the target.

        So the leading columns leave as large a residual as they can. One that depends on those
        before it gets a row of zeros, and `out` needs room for twice the root's rows, or `count`.
        Returns whether there was time.
        """
        cdef int i, j, best, first = self.top, n_rows = self.matrix.n_rows
        cdef int most = min(count, 2 * self.root.shape[0])
        cdef double gain, least, rounding = 4 * DBL_EPSILON * sqrt(self.root.shape[0])
        cdef double* row
        memset(self.squares, 0, count * sizeof(double))
        memset(self.cross, 0, count * sizeof(double))
        for i in range(first, n_rows):
            row = self.matrix.data + i * self.matrix.ld
            simd.add_product(count, 1, row, row, NULL, self.squares)
            simd.axpy(count, self.matrix.target[i], row, self.cross)
        out.n_rows = 0
        while out.n_rows < count and self.top < n_rows:
            i = best = out.n_rows
            least = INFINITY
            for j in range(i, count):
                # Downdated squares are only good to rounding.
                gain = self.cross[j] * self.cross[j] / max(self.squares[j], 1e-14)
                if gain < least:
                    best, least = j, gain
            self.swap(i, best)
            features[i], features[best] = features[best], features[i]
            self.row_of[i] = self.top
            if not self.reflect(i, i + 1, count, rounding):
                # If no more rows of zeros will fit, the column takes a row whatever it is.
                if most < count and most - i <= n_rows - self.top:
                    self.top += 1
                else:
                    self.row_of[i] = -1
            if self.row_of[i] >= 0:
                row = self.matrix.data + self.row_of[i] * self.matrix.ld
                simd.add_product(count - i, -1, row + i, row + i, NULL, self.squares + i)
                simd.axpy(count - i, -self.matrix.target[self.top - 1], row + i, self.cross + i)
            out.n_rows += 1
            tree.spend(60 + (count - i) * (3 + (n_rows - self.top) / 8.0))
            if is_late(tree):
                return False
        for i in range(out.n_rows):
            row, j = out.data + i * out.ld, self.row_of[i]
            memset(row, 0, out.ld * sizeof(double))
            out.target[i] = self.matrix.target[j] if j >= 0 else 0
            if j >= 0:
                memcpy(row + i, self.matrix.data + j * self.matrix.ld + i,
                       (count - i) * sizeof(double))
        out.rest = self.residual()
        return True

    cdef void swap(self, int column, int other) noexcept nogil:
        cdef int i
        cdef double* row
        for i in range(self.matrix.n_rows if column != other else 0):
            row = self.matrix.data + i * self.matrix.ld
            row[column], row[other] = row[other], row[column]
        self.squares[other], self.cross[other] = self.squares[column], self.cross[column]
