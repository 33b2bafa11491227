"""Coordinate ascent on the dual of a support vector machine, whose coordinates are the rows."""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t, uint64_t

import numpy as np

from regcore._isa cimport simd
from regcore._local cimport View, view_dot
from regcore._prox cimport clip
from regcore._row_lists cimport prefetch
from regcore._team cimport Team

cdef enum:
    AHEAD = 3


cdef struct Stored:
    const double* values
    # NULL for dense rows.
    const int* features
    const int64_t* starts
    int width


def sweep(rows, const double[::1] signs, const double[::1] margins, const double[::1] caps,
          const double[::1] softness, const double[::1] squares, double lift, double[::1] a,
          double[::1] u, double intercept, double tol, double most_work, Team team):
    """Maximise sum a_i (margin_i - softness_i a_i / 2) - |u|^2 / 2 over 0 <= a <= caps, in place.

    u is the sum of a_i sign_i z_i, and `squares` are |z_i|^2. The rows z are an array, or the parts
    of a CSR matrix. The constraint sum a_i sign_i = 0 is held by an augmented Lagrangian of weight
    `lift`, whose multiplier is the intercept.

    Rows that press hard on a bound are set aside. It stops once the others' shares of the gap,
    as met during a sweep, add up to `tol` times the dual objective; or after reading `most_work`
    entries. Returns the intercept and the entries read.
    """
    cdef Stored stored = as_stored(rows, u.shape[0])
    cdef int[::1] order = np.arange(a.shape[0], dtype=np.intc)
    cdef int i, k, n_kept, n = a.shape[0], n_live = n
    cdef uint64_t state = 1
    cdef double work = 0, worst, last_worst = INFINITY, slope, step, gap, dual
    cdef double imbalance = np.dot(a, signs)
    cdef View row
    with nogil:
        while work < most_work:
            shuffle(&order[0], n_live, &state)
            worst = gap = n_kept = 0
            for k in range(n_live):
                if k + AHEAD < n_live:
                    fetch(row_at(stored, order[k + AHEAD]))
                i = order[k]
                row = row_at(stored, i)
                slope = margins[i] - softness[i] * a[i] - signs[i] * (
                    view_dot(row, &u[0]) + intercept + lift * imbalance)
                work += row.count + 16
                if a[i] == (caps[i] if slope > 0 else 0):
                    if fabs(slope) > last_worst:
                        continue
                else:
                    worst = max(worst, fabs(slope))
                    gap += (slope * slope / (2 * softness[i]) if softness[i]
                            else slope * ((caps[i] if slope > 0 else 0) - a[i]))
                    step = clip(a[i] + slope / (squares[i] + softness[i] + lift), 0, caps[i])
                    step, a[i] = signs[i] * (step - a[i]), step
                    imbalance += step
                    add_row(row, step, &u[0])
                order[n_kept] = i
                n_kept += 1
            intercept += lift * imbalance
            # If no live row can move, only one that was set aside can restore the balance.
            n_live, last_worst = n_kept if worst else n, max(worst, fabs(lift * imbalance))
            dual = simd.dot(n, &a[0], &margins[0]) - (
                simd.dot(stored.width, &u[0], &u[0])
                + simd.weighted_dot(n, &softness[0], &a[0], &a[0])) / 2
            if gap + lift * imbalance * imbalance <= tol * dual:
                break
            work += (n + stored.width) / 2 + 16
            team.poll()
    return intercept, work


def describe_rows(rows, int width, const double[::1] weights):
    """Each row's sum of squares; and each sparse column's weighted sum, and that of its squares."""
    cdef Stored stored = as_stored(rows, width)
    cdef double[::1] squares = np.empty(weights.shape[0])
    # Beside the two sums, the row's own entry, which may be stored in parts.
    cdef double[:, ::1] columns = np.zeros((width, 4))
    cdef double* column
    cdef double entry, total
    cdef int i, k
    cdef View row
    with nogil:
        for i in range(weights.shape[0]):
            row = row_at(stored, i)
            total = 0 if row.rows else simd.dot(width, row.values, row.values)
            for k in range(row.count if row.rows else 0):
                columns[row.rows[k], 2] += row.values[k]
            for k in range(row.count if row.rows else 0):
                column = &columns[row.rows[k], 0]
                entry, column[2] = column[2], 0
                column[0] += weights[i] * entry
                column[1] += weights[i] * entry * entry
                total += entry * entry
            squares[i] = total
    return squares.base, columns.base[:, 0], columns.base[:, 1]


cdef Stored as_stored(rows, int width) except *:
    cdef const double[:, ::1] dense
    cdef const double[::1] values
    cdef const int[::1] features
    cdef const int64_t[::1] starts
    if not isinstance(rows, tuple):
        dense = rows
        return Stored(&dense[0, 0], NULL, NULL, width)
    values, features, starts = rows
    return Stored(&values[0], &features[0], &starts[0], width)


cdef inline View row_at(Stored stored, Py_ssize_t i) noexcept nogil:
    if not stored.features:
        return View(NULL, stored.values + i * stored.width, stored.width, 1)
    return View(stored.features + stored.starts[i], stored.values + stored.starts[i],
                stored.starts[i + 1] - stored.starts[i], 1)


cdef inline void fetch(View row) noexcept nogil:
    cdef int k
    for k in range(0, min(row.count, 128), 8):
        prefetch(row.values + k)
        if row.rows and k % 16 == 0:
            prefetch(row.rows + k)


cdef inline void add_row(View row, double scale, double* out) noexcept nogil:
    cdef Py_ssize_t k
    if not row.rows:
        simd.axpy(row.count, scale, row.values, out)
    for k in range(row.count if row.rows else 0):
        out[row.rows[k]] += scale * row.values[k]


cdef void shuffle(int* order, int count, uint64_t* state) noexcept nogil:
    """By the high bits of Knuth's 64-bit congruential generator."""
    cdef int k, other
    for k in range(count - 1, 0, -1):
        state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL
        other = ((state[0] >> 32) * (k + 1)) >> 32
        order[k], order[other] = order[other], order[k]
