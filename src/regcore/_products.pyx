"""Matrix products that NumPy and SciPy do slowly, or only while holding the GIL."""

from cpython.buffer cimport PyBuffer_Release
from libc.stdint cimport int64_t

import numpy as np

from regcore._blas cimport Tile, add_square
from regcore._isa cimport PANEL_WIDTH, TABLE_STEP, Matrix, simd
from regcore._local cimport View, add_view, view_dot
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


def as_table(vectors):
    """A few vectors as columns: one as it is, and more padded for `sparse_times_table`."""
    cdef int count = len(vectors)
    if count == 1:
        return np.ascontiguousarray(vectors, np.float64).reshape(-1, 1)
    table = np.zeros((vectors.shape[1], (count + TABLE_STEP - 1) // TABLE_STEP * TABLE_STEP))
    table[:, :count] = vectors.T
    return table


def sparse_times_table(const double[::1] values, const int[::1] indices, const int64_t[::1] starts,
                       const double[:, ::1] table, Py_ssize_t length=0):
    """Compressed rows times a table. Given their `length`, their transpose times it."""
    cdef Py_ssize_t row, n_rows = starts.shape[0] - 1
    cdef int width = table.shape[1]
    product = np.zeros((length or n_rows, width))
    cdef double[:, ::1] out = product
    cdef View line
    with nogil:
        for row in range(n_rows):
            if starts[row] == starts[row + 1]:
                continue
            line = View(&indices[starts[row]], &values[starts[row]],
                        starts[row + 1] - starts[row], 1)
            if width == 1 and length:
                add_view(line, table[row, 0], &out[0, 0])
            elif width == 1:
                out[row, 0] = view_dot(line, &table[0, 0])
            elif length:
                simd.sparse_table(line.count, line.rows, line.values, width, &out[0, 0],
                                  <double*>&table[row, 0], True)
            else:
                simd.sparse_table(line.count, line.rows, line.values, width, <double*>&table[0, 0],
                                  &out[row, 0], False)
    return product
