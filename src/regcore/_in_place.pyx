"""A dense X, read in place a block at a time: times a few vectors, and rounded to 16 bits.

X must be as `DenseRows` needs it. Each function lets go of the GIL, so a team can share the blocks.
"""

from cpython.buffer cimport PyBuffer_Release
from libc.stdint cimport int16_t
from libc.string cimport memset

from functools import partial

import numpy as np

from regcore._threads import cuts

from regcore._isa cimport Block, Lines, Matrix, Moments, simd
from regcore._strided cimport view_matrix

cdef enum:
    # The sums of this many rows or columns stay in the level 1 cache.
    RUN = 1024
    # Lines are packed about this many entries at a time, and at least a cache line abreast.
    PACKED_ENTRIES = 1 << 16
    FEWEST_PACKED = 16
    # Sums in float32 are moved to float64 after this many lines.
    SINGLE_LINES = 256
    # A tile for several vectors stays in the level 2 cache, and has this many rows or columns.
    TILE_ENTRIES = 1 << 13
    TILE_LINES = 16
    # Shorter rows are turned into columns, which fill the vector registers.
    SHORTEST_ROW = 32
    # The kernels read rounded lines in runs of this many entries.
    LINE_RUN = 32
    # A pass looks for Ctrl-C after so many entries, or so many lines if that is later.
    BAND_ENTRIES = 1 << 23
    BAND_LINES = 256


def bands(count, length, team):
    """Runs of the lines of a matrix, for a team to share."""
    return cuts(count, max(BAND_LINES, BAND_ENTRIES // length), team)


def add_times(X, const double[::1] shifts, const double[::1] w, double[::1] out, rows):
    """out[rows] += (X[rows] - shifts) @ w. In Fortran order, it skips the columns where w is 0."""
    cdef Py_buffer buffer
    cdef Matrix view = view_matrix(X, &buffer)
    cdef Block block = Block(rows.start, 0, NULL, 0, w.shape[0])
    cdef int stop = rows.stop
    with nogil:
        while block.row < stop:
            block.n_rows = min(2 * RUN, stop - block.row)
            simd.times(&view, block, &shifts[0], &w[0], &out[0])
            block.row += block.n_rows
    PyBuffer_Release(&buffer)


def add_times_each(X, const double[:, ::1] vectors, double[:, ::1] out, rows):
    """out[:, rows] += vectors @ X[rows].T, for a few vectors. It skips no entry of X."""
    cdef int p = vectors.shape[1], count = vectors.shape[0], stop = rows.stop
    cdef const double[::1] zeros = np.zeros(p), ones = np.ones(p)
    cdef double[::1] packed = np.empty(TILE_ENTRIES)
    cdef Py_buffer buffer
    cdef Matrix view = view_matrix(X, &buffer)
    cdef bint by_rows = view.row_major and p >= SHORTEST_ROW
    cdef int height = TILE_LINES if by_rows else TILE_ENTRIES // TILE_LINES
    cdef Block block = Block(rows.start, 0, NULL, 0, 0)
    cdef Lines tile, given, sums
    with nogil:
        if count == 1 and by_rows:
            simd.times(&view, Block(block.row, stop - block.row, NULL, 0, p), &zeros[0],
                       &vectors[0, 0], &out[0, 0])
            block.row = stop
        while block.row < stop:
            block.first, block.n_rows = 0, min(height, stop - block.row)
            sums = Lines(&out[0, block.row], out.shape[1], count)
            while block.first < p:
                block.n_columns = min(TILE_ENTRIES // height, p - block.first)
                tile = Lines(<double*>view.data, view.stride,
                             block.n_rows if by_rows else block.n_columns)
                if view.single or by_rows != view.row_major:
                    tile.data, tile.ld = &packed[0], block.n_columns if by_rows else block.n_rows
                    simd.pack(&view, block, &zeros[0], &ones[0], NULL, tile.data, tile.ld, by_rows)
                elif by_rows:
                    tile.data += block.row * tile.ld + block.first
                else:
                    tile.data += block.first * tile.ld + block.row
                given = Lines(<double*>&vectors[0, block.first], p, count)
                if by_rows:
                    simd.dots_each(block.n_columns, tile, given, sums)
                else:
                    simd.combine_each(block.n_rows, tile, given, sums)
                block.first += block.n_columns
            block.row += block.n_rows
    PyBuffer_Release(&buffer)


def transposed_times(X, const double[::1] shifts, const double[::1] r, rows):
    """r[rows] @ (X[rows] - shifts)."""
    cdef Py_buffer buffer
    cdef double[::1] out = np.zeros(shifts.shape[0])
    cdef Matrix view = view_matrix(X, &buffer)
    cdef Block block = Block(rows.start, rows.stop - rows.start, NULL, 0, 0)
    with nogil:
        while block.first < out.shape[0]:
            block.n_columns = min(RUN, out.shape[0] - block.first)
            simd.moments(&view, block, &shifts[0], &r[0], &r[0], Moments(&out[0], NULL, NULL, NULL))
            block.first += block.n_columns
    PyBuffer_Release(&buffer)
    return out.base


def rounded(X, features, shifts, gains, roots, bint by_rows, team):
    """The rows or columns of (X - shifts) * gains * roots[:, None], as lines[k] * steps[k].

    Only `features` count, or all if that is None. The lines are padded with zeros.
    """
    shape = len(roots), len(gains if features is None else features)
    count, length = shape if by_rows else shape[::-1]
    lines = np.zeros((count, (length + LINE_RUN - 1) // LINE_RUN * LINE_RUN), np.int16)
    steps = np.empty(count)
    team.map(partial(_round_lines, X, features, shifts, gains, roots, by_rows, lines, steps),
             bands(count, length, team), count * length)
    return lines, steps


def _round_lines(X, const int[::1] features, const double[::1] shifts, const double[::1] gains,
                 const double[::1] roots, bint by_rows, int16_t[:, ::1] out, double[::1] steps,
                 lines):
    cdef int n = roots.shape[0], p = gains.shape[0] if features is None else features.shape[0]
    cdef int length = p if by_rows else n
    cdef int k, count, first = lines.start, stop = lines.stop
    cdef int width = max(FEWEST_PACKED, PACKED_ENTRIES // length // FEWEST_PACKED * FEWEST_PACKED)
    cdef double[:, ::1] packed = np.empty((width, length)), columns = np.empty((length, width))
    cdef const double[::1] zeros = np.zeros(width), ones = np.ones(width)
    cdef Py_buffer buffer
    cdef Matrix view = view_matrix(X, &buffer)
    cdef Matrix flipped = Matrix(&columns[0, 0], width, True, False)
    cdef Block block
    with nogil:
        while first < stop:
            count = min(width, stop - first)
            block = Block(first, count, NULL, 0, p) if by_rows else Block(0, n, NULL, first, count)
            if features is not None:
                block.features = &features[block.first]
            if by_rows and not view.row_major:
                simd.pack(&view, block, &shifts[0], &gains[0], &roots[0], &columns[0, 0], width, 0)
                simd.pack(&flipped, Block(0, p, NULL, 0, count), &zeros[0], &ones[0], NULL,
                          &packed[0, 0], p, False)
            else:
                simd.pack(&view, block, &shifts[0], &gains[0], &roots[0], &packed[0, 0], length,
                          by_rows)
            for k in range(count):
                steps[first + k] = simd.shorten(length, &packed[k, 0], &out[first + k, 0])
            first += count
    PyBuffer_Release(&buffer)


def square_times(const int16_t[:, ::1] lines, const float[::1] factors, const float[::1] x):
    """lines.T @ (factors * (lines @ x)), to about the precision of float32."""
    cdef int i, first = 0, n = x.shape[0], count = lines.shape[0]
    cdef double[::1] out = np.zeros(n)
    cdef float[::1] part = np.empty(n, np.float32)
    with nogil:
        while first < count:
            memset(&part[0], 0, n * sizeof(float))
            simd.short_square(n, min(SINGLE_LINES, count - first), &lines[first, 0],
                              &factors[first], &x[0], &part[0])
            for i in range(n):
                out[i] += part[i]
            first += SINGLE_LINES
    return out.base
