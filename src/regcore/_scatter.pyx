"""The weighted means and scatter matrices of groups of rows, in one pass over a dense matrix."""

cimport cython
from cpython.buffer cimport PyBuffer_Release
from libc.math cimport sqrt
from libc.string cimport memset

from regcore._blas cimport Tile, add_square
from regcore._isa cimport Matrix, simd
from regcore._memory cimport Owner, padded
from regcore._row_lists cimport prefetch
from regcore._strided cimport view_matrix
from regcore._team cimport Team

cdef enum:
    # A tile has about this many entries, to stay in the level 2 cache.
    TILE_ENTRIES = 1 << 15
    FEWEST_TILE_ROWS = 256
    AHEAD = 4


@cython.final
cdef class Scatterer(Owner):
    """Sums over the columns of X and then those of Y. One thread uses one of these.

    Each tile of a group's rows is centred on its own mean, and joins the group's sums by the
    pairwise update of Chan, Golub and LeVeque. Nothing cancels, so a column that is constant in a
    group has no scatter at all, and an outlier spoils no group but its own.
    """

    cdef Py_buffer buffer
    cdef Matrix X
    cdef const double[:, :] Y
    cdef const double[::1] weights
    cdef int n_features, width, height, ld
    cdef double* tile
    cdef double* tile_weights
    cdef double* tile_mean

    def __init__(self, X, const double[:, :] Y, const double[::1] weights):
        self.X = view_matrix(X, &self.buffer)
        self.Y, self.weights, self.n_features = Y, weights, self.buffer.shape[1]
        self.width = self.n_features + Y.shape[1]
        self.height = max(FEWEST_TILE_ROWS, TILE_ENTRIES // self.width)
        # One more row carries the distance between the tile's mean and the group's.
        self.ld = padded(self.width if self.X.row_major else self.height + 1)
        self.tile = self.doubles(
            <size_t>self.ld * (self.height + 1 if self.X.row_major else self.width))
        self.tile_weights, self.tile_mean = self.doubles(self.height + 1), self.doubles(self.width)

    def __dealloc__(self):
        PyBuffer_Release(&self.buffer)

    def add(self, const int[::1] rows, const Py_ssize_t[::1] starts, double[::1] totals,
            double[:, ::1] shifts, double[:, ::1] offsets, double[:, :, ::1] scatters, Team team):
        """Add rows[starts[g] : starts[g + 1]], whose weights must be positive, to each group g.

        A group's mean is its shift, which is its first row, plus its offset. Only the lower half
        of its scatter is kept. The groups advance together, so X is read from memory only once.
        """
        cdef Py_ssize_t group, first, stop, longest = 0, turn, n_groups = starts.shape[0] - 1
        with nogil:
            for group in range(n_groups):
                longest = max(longest, starts[group + 1] - starts[group])
            for turn in range((longest + self.height - 1) // self.height):
                for group in range(n_groups):
                    first = starts[group] + turn * self.height
                    stop = min(first + self.height, starts[group + 1])
                    if first < stop:
                        self.add_tile(stop - first, &rows[first], &totals[group], &shifts[group, 0],
                                      &offsets[group, 0], &scatters[group, 0, 0])
                        team.poll()

    cdef void add_tile(self, int count, const int* rows, double* total, double* shift,
                       double* offset, double* scatter) noexcept nogil:
        cdef int i, j, width = self.width
        cdef size_t ld = self.ld
        cdef size_t down = ld if self.X.row_major else 1, across = 1 if self.X.row_major else ld
        cdef double* roots = self.tile_weights
        cdef double* mean = self.tile_mean
        cdef double* line
        cdef double weight = 0, root, centre
        if not total[0]:
            memset(mean, 0, width * sizeof(double))
            self.gather(1, rows, mean)
            for j in range(width):
                shift[j] = self.tile[j * across]
        self.gather(count, rows, shift)
        for i in range(count):
            roots[i] = self.weights[rows[i]]
            weight += roots[i]
        if self.X.row_major:
            memset(mean, 0, width * sizeof(double))
            simd.combine(width, count, self.tile, ld, roots, mean)
        else:
            simd.dots(count, width, self.tile, ld, roots, mean)
        for j in range(width):
            mean[j] /= weight
        for i in range(count):
            roots[i] = sqrt(roots[i])
        for i in range(count if self.X.row_major else 0):
            line, root = self.tile + i * ld, roots[i]
            for j in range(width):
                line[j] = (line[j] - mean[j]) * root
        for j in range(0 if self.X.row_major else width):
            line, centre = self.tile + j * ld, mean[j]
            for i in range(count):
                line[i] = (line[i] - centre) * roots[i]
        cdef double share = weight / (total[0] + weight)
        root = sqrt(total[0] * share)
        for j in range(width):
            self.tile[count * down + j * across] = root * (mean[j] - offset[j])
            offset[j] += share * (mean[j] - offset[j])
        total[0] += weight
        add_square("U", 1, Tile(self.tile, ld, count + 1, width, self.X.row_major), scatter, width)

    cdef void gather(self, int count, const int* rows, const double* shift) noexcept nogil:
        """Fill the tile with these rows, less the shift."""
        cdef int i, j, p = self.n_features
        cdef size_t ld = self.ld
        cdef size_t down = ld if self.X.row_major else 1, across = 1 if self.X.row_major else ld
        if self.X.single:
            gather_rows(<const float*>self.X.data, self.X, count, rows, p, shift, self.tile, ld)
        else:
            gather_rows(<const double*>self.X.data, self.X, count, rows, p, shift, self.tile, ld)
        for j in range(p, self.width):
            for i in range(count):
                self.tile[i * down + j * across] = self.Y[rows[i], j - p] - shift[j]


def add_scatters(const double[:, :, ::1] scatters, const double[::1] factors, double[:, ::1] out):
    """out += the sum of factors[g] * scatters[g], in the lower half."""
    cdef int j, width = out.shape[0]
    with nogil:
        for j in range(width):
            simd.combine(j + 1, factors.shape[0], &scatters[0, j, 0], <size_t>width * width,
                         &factors[0], &out[j, 0])


cdef void gather_rows(const cython.floating* data, Matrix X, int count, const int* rows, int p,
                      const double* shift, double* out, size_t ld) noexcept nogil:
    cdef int i, j
    cdef const cython.floating* source
    cdef double* line
    cdef double centre
    for i in range(count if X.row_major else 0):
        source, line = data + rows[i] * X.stride, out + i * ld
        # The hardware cannot foresee which row comes next.
        for j in range(0, min(p, 64), 8):
            prefetch(data + rows[min(i + AHEAD, count - 1)] * X.stride + j)
        for j in range(p):
            line[j] = source[j] - shift[j]
    for j in range(0 if X.row_major else p):
        source, line, centre = data + j * X.stride, out + j * ld, shift[j]
        for i in range(count):
            line[i] = source[rows[i]] - centre
