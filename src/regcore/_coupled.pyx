"""The loops of the proximal maps whose entries are coupled. Arrays are float64 and contiguous."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs
from libc.stdint cimport INT64_MAX, int64_t, uint64_t
from libc.string cimport memcpy

from regcore._isa cimport MAP_LOWER, Map
from regcore._mapping cimport apply
from regcore._prox cimport shrink_singular, shrink_sorted, singular_work

import numpy as np


cdef struct Pool:
    # The sizes whose fate is open. Without `masses`, each counts once.
    double* sizes
    double* masses
    Py_ssize_t count


def lower_into_ball(x, double radius, out, const double[::1] masses=None):
    """out = the soft threshold of the vector x that leaves sum masses |out| <= radius.

    Returns whether x was outside that ball.
    """
    cdef const double[::1] entries = x
    cdef Py_ssize_t n = entries.shape[0]
    cdef double[:, ::1] room = np.empty((1 if masses is None else 2, n))
    cdef Pool pool = Pool(&room[0, 0], NULL, 0)
    cdef const double* all_masses = NULL
    cdef Map lowering
    if masses is not None:
        all_masses, pool.masses = &masses[0], &room[1, 0]
    with nogil:
        gather(n, &entries[0], all_masses, radius, &pool)
        lowering = find_level(pool, radius)
    is_outside = lowering.second < lowering.first
    apply(lowering if is_outside else Map(MAP_LOWER, 0, 0, 0), x, out)
    return is_outside


cdef void gather(
    Py_ssize_t n, const double* x, const double* masses, double radius, Pool* pool
) noexcept nogil:
    """Pool the sizes that may stay. Any subset's mean excess is a floor under the threshold."""
    cdef Py_ssize_t i, start = 0, counted = 0, count = 0
    cdef double floor = 0, total = 0, mass = 0
    while start < n:
        for i in range(start, min(start + 64, n)):
            pool.sizes[count] = fabs(x[i])
            if masses:
                pool.masses[count] = masses[i]
            count += fabs(x[i]) > floor
        for i in range(counted, count):
            total += pool.sizes[i] * mass_of(pool, i)
            mass += mass_of(pool, i)
        if count > counted:
            # The margin covers the rounding of the sum.
            floor = max(floor, (total * (1 - 1e-5) - radius) / mass)
        start, counted = start + 64, count
    pool.count = count


cdef inline double mass_of(const Pool* pool, Py_ssize_t i) noexcept nogil:
    return pool.masses[i] if pool.masses else 1


cdef Map find_level(Pool pool, double radius) noexcept nogil:
    """The least size that stays (the anchor) and what is left of it, by random pivots.

    Only excesses over the anchor are summed, so nothing cancels, however small the radius is.
    """
    cdef double anchor = INFINITY, excess = 0, mass = 0, pivot, more_excess, more_mass, size
    cdef double weight, side
    cdef uint64_t state = 0
    cdef Py_ssize_t i, kept
    while pool.count:
        state = state * 6364136223846793005ULL + 1442695040888963407ULL
        pivot = pool.sizes[(state >> 16) % <uint64_t>pool.count]
        more_excess, more_mass = mass * (anchor - pivot) if mass else 0, 0
        for i in range(pool.count):
            weight = mass_of(&pool, i) * (pool.sizes[i] >= pivot)
            more_excess += weight * (pool.sizes[i] - pivot)
            more_mass += weight
        side = 1
        if excess + more_excess < radius:
            anchor, excess, mass, side = pivot, excess + more_excess, mass + more_mass, -1
        kept = 0
        for i in range(pool.count):
            size = pool.sizes[kept] = pool.sizes[i]
            if pool.masses:
                pool.masses[kept] = pool.masses[i]
            kept += side * size > side * pivot
        pool.count = kept
    return Map(MAP_LOWER, anchor, (radius - excess) / mass if mass else 0, 0)


def keep_largest(const double[::1] x, double cutoff, Py_ssize_t n_ties, double[::1] out):
    """Keep the entries whose size is above the cutoff, and the first few that equal it."""
    cdef Py_ssize_t i
    cdef bint stays
    with nogil:
        for i in range(x.shape[0]):
            stays = fabs(x[i]) > cutoff
            if fabs(x[i]) == cutoff and n_ties:
                stays, n_ties = True, n_ties - 1
            out[i] = x[i] * stays + 0.0


def scale_lines(const double[:, :, ::1] x, const double[:, ::1] factors, double[:, :, ::1] out):
    """out[i, :, k] = factors[i, k] x[i, :, k]. Adding zero turns -0 into 0."""
    cdef Py_ssize_t i, j, k
    with nogil:
        for i in range(x.shape[0]):
            if x.shape[2] == 1:
                for j in range(x.shape[1]):
                    (&out[i, 0, 0])[j] = factors[i, 0] * (&x[i, 0, 0])[j] + 0.0
                continue
            for j in range(x.shape[1]):
                for k in range(x.shape[2]):
                    out[i, j, k] = factors[i, k] * x[i, j, k] + 0.0


def apply_sorted(double[::1] z, const double[::1] weights, double scale):
    cdef double[::1] work = np.empty(4 * z.shape[0] + 8)
    with nogil:
        shrink_sorted(z.shape[0], &z[0], &weights[0], scale, &work[0])


def apply_singular(double[:, :, ::1] stack, double threshold):
    cdef int n_rows = stack.shape[1], n_columns = stack.shape[2], rank
    cdef double[::1] work = np.empty(singular_work(n_rows, n_columns))
    cdef Py_ssize_t k
    for k in range(stack.shape[0]):
        with nogil:
            rank = shrink_singular(n_rows, n_columns, &stack[k, 0, 0], threshold, &work[0])
        if rank < 0:
            raise np.linalg.LinAlgError("the SVD of v did not converge")
        PyErr_CheckSignals()


def is_within(const double[::1] x, double limit):
    """Whether every size is at most the limit, and so none is NaN."""
    cdef Py_ssize_t i
    cdef int64_t bound, bits, margins = 0
    memcpy(&bound, &limit, sizeof(bound))
    with nogil:
        # Sizes order as their bits do, and only the integer form vectorises.
        for i in range(x.shape[0]):
            memcpy(&bits, &x[i], sizeof(bits))
            margins |= bound - (bits & INT64_MAX)
    return margins >= 0
