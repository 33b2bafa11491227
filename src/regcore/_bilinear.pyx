"""Minimise |x - AB'|^2 / 2 + alpha (|A|^2 + |B|^2) / 2, the first norm over observed entries.

The method is nonlinear conjugate gradients, scaled by the Hessian's diagonal. Along any line the
objective is a quartic, which is minimised exactly. Rows and columns are treated alike, as lines:
the rows and then the columns, each with its entries and its row of A or B.
"""

from libc.math cimport fabs
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

import numpy as np

from regcore._sampled import new_table

from regcore._cost cimport stream_cost
from regcore._isa cimport simd
from regcore._team cimport Task, Team


cdef enum:
    N_SUMS = 4
    # Sums are taken by blocks of about this many entries, so that threads do not change them.
    BLOCK_ENTRIES = 1024
    # A line costs as much as this many entries.
    LINE_ENTRIES = 4
    # Keeps threads off each other's cache lines.
    SCRATCH_GAP = 16


cdef struct State:
    int n_rows
    size_t width
    const int64_t* starts
    const int* indices
    # Where each entry of the columns is among those of the rows.
    const int64_t* twins
    const int64_t* blocks
    double alpha
    # By line.
    double* factors
    double* descent
    double* direction
    const double* scales
    # By column: its direction and then its factor, so that one product serves for two.
    double* pairs
    # By entry. A step t adds t linear + t^2 quadratic to AB'.
    double* residual
    double* linear
    double* quadratic
    double step
    double momentum
    # By block; and two rows for each thread.
    double* sums
    double* scratch


def descend(const int[::1] indices, const int64_t[::1] starts, const int64_t[::1] twins,
            int n_rows, const double[::1] residual, double[:, ::1] factors,
            const double[:, ::1] scales, double alpha, double reduction, int most_steps, Team team):
    """Improve `factors`, a table of A above B, until the scaled gradient falls by `reduction`.

    `residual` is x - AB' by rows, and `scales` holds the Hessian's reciprocal diagonal.
    """
    cdef int n_lines = factors.shape[0], width = factors.shape[1], n_steps
    work = np.asarray(starts) + LINE_ENTRIES * np.arange(n_lines + 1)
    cdef int64_t[::1] blocks = np.union1d(
        work.searchsorted(np.arange(0, work[n_lines], BLOCK_ENTRIES)), [n_rows, n_lines]
    ).astype(np.int64)
    cdef int n_blocks = blocks.shape[0] - 1, n_row_blocks = np.searchsorted(blocks, n_rows)
    cdef double[:, ::1] descent = new_table(n_lines, width), direction = new_table(n_lines, width)
    cdef double[:, ::1] pairs = new_table(n_lines - n_rows, 2 * width)
    cdef double[:, ::1] by_entry = np.empty((4, residual.shape[0]))
    cdef double[:, ::1] sums = np.zeros((n_blocks, N_SUMS))
    cdef double[:, ::1] scratch = new_table(team.size, 2 * width + SCRATCH_GAP)
    cdef State state = State(
        n_rows, width, &starts[0], &indices[0], &twins[0], &blocks[0], alpha, &factors[0, 0],
        &descent[0, 0], &direction[0, 0], &scales[0, 0], &pairs[0, 0], &by_entry[0, 0],
        &by_entry[2, 0], &by_entry[3, 0], 0, 0, &sums[0, 0], &scratch[0, 0])
    cdef double entry_cost = stream_cost(residual.shape[0] * (16.0 + width))
    cdef double line_cost = stream_cost(3.0 * n_lines * width)
    cdef double size, last_size = 0, goal = 0, slope, length
    cdef double[N_SUMS] total
    by_entry[0, :] = residual
    with nogil:
        for n_steps in range(most_steps):
            add_up(team, gradient_task, &state, n_blocks, 2 * entry_cost + line_cost, total)
            size = total[0]
            if not n_steps:
                goal = reduction * reduction * size
            if size <= goal:
                break
            state.momentum = max(0, (size - total[1]) / last_size) if n_steps else 0
            add_up(team, turn_task, &state, n_blocks, line_cost, total)
            slope, length, last_size = total[0], total[1], size
            add_up(team, probe_task, &state, n_row_blocks, 2 * entry_cost, total)
            state.step = line_minimum(
                -slope, alpha * length + total[0] - 2 * total[1], 3 * total[2], 2 * total[3])
            if not state.step:
                break
            team.run(step_task, &state, n_blocks, line_cost)
            team.poll()


cdef int add_up(Team team, Task task, State* state, int n_blocks, double cost,
                double* total) except -1 nogil:
    cdef size_t k
    team.run(task, state, n_blocks, cost)
    memset(total, 0, N_SUMS * sizeof(double))
    for k in range(<size_t>n_blocks * N_SUMS):
        total[k % N_SUMS] += state.sums[k]
    return 0


cdef double line_minimum(double a, double b, double c, double d) noexcept nogil:
    """A positive t at which the slope a + bt + ct^2 + dt^3 rises through 0; or 0, if a >= 0."""
    cdef double low = 0, high = 0, t = 1 / 1024.0, slope, guess
    if not a < 0:
        return 0
    for _ in range(200):
        slope = a + t * (b + t * (c + t * d))
        if fabs(slope) <= -1e-10 * a:
            return t
        if slope < 0:
            low = t
        else:
            high = t
        guess = t - slope / (b + t * (2 * c + 3 * t * d))
        if low < guess < (high if high else 8 * t):
            t = guess
        else:
            t = (low + high) / 2 if high else 8 * t
    return low if high else 0


cdef void gradient_task(void* context, int start, int stop, int worker) noexcept nogil:
    """Renew the descent. Sums its scaled products with itself and with the last."""
    cdef State* s = <State*>context
    cdef double* fresh = s.scratch + worker * (2 * s.width + SCRATCH_GAP)
    cdef double* scaled = fresh + s.width
    cdef int64_t first, entry, n_entries = s.starts[s.n_rows]
    cdef size_t at, k, width = s.width
    cdef double size, overlap
    cdef int block, i
    for block in range(start, stop):
        size = overlap = 0
        if s.blocks[block] >= s.n_rows:
            for entry in range(s.starts[s.blocks[block]], s.starts[s.blocks[block + 1]]):
                s.residual[entry] = s.residual[s.twins[entry - n_entries]]
        for i in range(s.blocks[block], s.blocks[block + 1]):
            first, at = s.starts[i], i * width
            simd.sparse_table(s.starts[i + 1] - first, s.indices + first, s.residual + first, width,
                              s.factors + (s.n_rows * width if i < s.n_rows else 0), fresh, False)
            simd.axpy(width, -s.alpha, s.factors + at, fresh)
            for k in range(width):
                scaled[k] = fresh[k] * s.scales[at + k]
            size += simd.dot(width, scaled, fresh)
            overlap += simd.dot(width, scaled, s.descent + at)
            memcpy(s.descent + at, fresh, width * sizeof(double))
        s.sums[block * N_SUMS], s.sums[block * N_SUMS + 1] = size, overlap


cdef void turn_task(void* context, int start, int stop, int worker) noexcept nogil:
    """Renew the direction. Sums its products with the descent and with itself."""
    cdef State* s = <State*>context
    cdef double momentum = s.momentum
    cdef size_t k, at, count, n_bytes = s.width * sizeof(double)
    cdef int block, i
    cdef double* pair
    for block in range(start, stop):
        at, count = s.blocks[block] * s.width, (s.blocks[block + 1] - s.blocks[block]) * s.width
        for k in range(at, at + count):
            s.direction[k] = momentum * s.direction[k] + s.scales[k] * s.descent[k]
        s.sums[block * N_SUMS] = simd.dot(count, s.direction + at, s.descent + at)
        s.sums[block * N_SUMS + 1] = simd.dot(count, s.direction + at, s.direction + at)
        for i in range(max(s.blocks[block], s.n_rows), s.blocks[block + 1]):
            pair = s.pairs + (i - s.n_rows) * 2 * s.width
            memcpy(pair, s.direction + i * s.width, n_bytes)
            memcpy(pair + s.width, s.factors + i * s.width, n_bytes)


cdef void probe_task(void* context, int start, int stop, int worker) noexcept nogil:
    """Find how the direction moves each entry. Sums the products that make up the quartic."""
    cdef State* s = <State*>context
    cdef int64_t entry, first, count
    cdef size_t width = s.width
    cdef double* row = s.scratch + worker * (2 * width + SCRATCH_GAP)
    cdef const double* column
    cdef int block, i
    cdef double* sums
    for block in range(start, stop):
        for i in range(s.blocks[block], s.blocks[block + 1]):
            memcpy(row, s.factors + i * width, width * sizeof(double))
            memcpy(row + width, s.direction + i * width, width * sizeof(double))
            for entry in range(s.starts[i], s.starts[i + 1]):
                column = s.pairs + s.indices[entry] * 2 * width
                s.linear[entry] = simd.dot(2 * width, row, column)
                s.quadratic[entry] = simd.dot(width, row + width, column)
        first, sums = s.starts[s.blocks[block]], s.sums + block * N_SUMS
        count = s.starts[s.blocks[block + 1]] - first
        sums[0] = simd.dot(count, s.linear + first, s.linear + first)
        sums[1] = simd.dot(count, s.residual + first, s.quadratic + first)
        sums[2] = simd.dot(count, s.linear + first, s.quadratic + first)
        sums[3] = simd.dot(count, s.quadratic + first, s.quadratic + first)


cdef void step_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef State* s = <State*>context
    cdef int64_t entry, first, last
    cdef double t = s.step
    cdef int block
    for block in range(start, stop):
        first, last = s.blocks[block], s.blocks[block + 1]
        simd.axpy((last - first) * s.width, t, s.direction + first * s.width,
                  s.factors + first * s.width)
        if first < s.n_rows:
            for entry in range(s.starts[first], s.starts[last]):
                s.residual[entry] -= t * (s.linear[entry] + t * s.quadratic[entry])
