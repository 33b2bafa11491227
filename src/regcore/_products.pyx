"""Matrix products that NumPy and SciPy do slowly, or only while holding the GIL."""

from cpython.buffer cimport PyBuffer_Release
from libc.stdint cimport int64_t

import numpy as np

from regcore._blas cimport Tile, add_square
from regcore._isa cimport PANEL_WIDTH, TABLE_STEP, Matrix, simd
from regcore._local cimport View, view_dot
from regcore._strided cimport view_matrix
from regcore._team cimport Team


def add_outer_square(double[:, ::1] out, block, Team watch):
    """out += block @ block.T, in the lower half, for float64 with a contiguous axis."""
    cdef Py_buffer buffer
    cdef Matrix view = view_matrix(block, &buffer)
    cdef int n_rows = buffer.shape[0], n_columns = buffer.shape[1]
    cdef int ld = max(view.stride, n_columns if view.row_major else n_rows)
    cdef Tile transposed = Tile(<const double*>view.data, ld, n_columns, n_rows, not view.row_major)
    with nogil:
        add_square("U", 1, transposed, &out[0, 0], n_rows)
    PyBuffer_Release(&buffer)
    watch.poll()


def weigh_and_mirror(double[:, ::1] matrix, const double[::1] roots):
    """Multiply the lower half by roots[i] * roots[j], and copy it to the upper half."""
    cdef int strip, i, j, n = matrix.shape[0]
    with nogil:
        for strip in range(0, n, 16):
            for j in range(min(strip + 16, n)):
                for i in range(max(strip, j), min(strip + 16, n)):
                    matrix[i, j] *= roots[i] * roots[j]
                    matrix[j, i] = matrix[i, j]


def as_panels(factor):
    """A dense matrix, cut into the runs of columns that `sparse_times_panels` multiplies by."""
    n_rows, n_columns = factor.shape
    panels = np.zeros(((n_columns + PANEL_WIDTH - 1) // PANEL_WIDTH, n_rows, PANEL_WIDTH))
    for k, panel in enumerate(panels):
        run = factor[:, k * PANEL_WIDTH : (k + 1) * PANEL_WIDTH]
        panel[:, : run.shape[1]] = run
    return panels


def sparse_times_panels(const double[::1] values, const int[::1] indices,
                        const int64_t[::1] starts, const double[:, :, ::1] panels):
    """Compressed rows times a matrix from `as_panels`, padded as that is."""
    cdef Py_ssize_t row, panel, n_rows = starts.shape[0] - 1
    product = np.zeros((n_rows, panels.shape[0] * PANEL_WIDTH))
    cdef double[:, ::1] out = product
    with nogil:
        for panel in range(panels.shape[0]):
            for row in range(n_rows):
                if starts[row] < starts[row + 1]:
                    simd.sparse_times_band(
                        starts[row + 1] - starts[row], &indices[starts[row]], &values[starts[row]],
                        0, panels.shape[1], &panels[panel, 0, 0], &out[row, panel * PANEL_WIDTH])
    return product


def sparse_times_few(const double[::1] values, const int[::1] indices, const int64_t[::1] starts,
                     vectors):
    """Compressed rows times the transpose of too few vectors to fill a panel."""
    cdef Py_ssize_t row, k, n_rows = starts.shape[0] - 1
    cdef int count = len(vectors), width = (count + TABLE_STEP - 1) // TABLE_STEP * TABLE_STEP
    padded = np.zeros((vectors.shape[1], width if count > 1 else 1))
    padded[:, :count] = vectors.T
    cdef double[:, ::1] table = padded, out = np.zeros((count, n_rows))
    cdef double[::1] sums = np.empty(width)
    cdef View line
    with nogil:
        for row in range(n_rows):
            if starts[row] == starts[row + 1]:
                continue
            line = View(&indices[starts[row]], &values[starts[row]],
                        starts[row + 1] - starts[row], 1)
            if count == 1:
                out[0, row] = view_dot(line, &table[0, 0])
                continue
            simd.sparse_table(line.count, line.rows, line.values, width, &table[0, 0], &sums[0],
                              False)
            for k in range(count):
                out[k, row] = sums[k]
    return out.base.T
