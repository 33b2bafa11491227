"""Products with a sparse pattern of entries, and ridge fits to its lines.

A pattern is compressed lines: `indices` and `starts`. A table has a row for each index, and a width
that is a multiple of TABLE_STEP.
"""

from libc.float cimport DBL_EPSILON
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

import numpy as np

from regcore._blas cimport Tile, add_square, cholesky, transposed
from regcore._cost cimport blas_cost, cholesky_cost, stream_cost
from regcore._isa cimport TABLE_STEP, simd
from regcore._team cimport Team


cdef enum:
    # A long line's rows of the table are packed this many at a time, or as many as it is wide.
    PACKED_ROWS = 256


cdef struct Job:
    double* values
    const int* indices
    const int64_t* starts
    double* table
    # A row for each line, as wide as the table's.
    double* lines
    size_t width
    double alpha
    double* scratch
    size_t scratch_size


def new_table(Py_ssize_t n_rows, Py_ssize_t width):
    """Zeros, padded, with each row at the start of a cache line."""
    width = max(1, (width + TABLE_STEP - 1) // TABLE_STEP) * TABLE_STEP
    cdef double[::1] cells = np.zeros(n_rows * width + TABLE_STEP)
    cdef Py_ssize_t first = -(<size_t>&cells[0] // sizeof(double)) % TABLE_STEP
    return cells.base[first : first + n_rows * width].reshape(n_rows, width)


def as_table(factor):
    """The factor itself if it is a table, or else a padded copy."""
    n_rows, width = factor.shape
    is_aligned = factor.ctypes.data % (TABLE_STEP * sizeof(double)) == 0
    if width and width % TABLE_STEP == 0 and factor.flags.c_contiguous and is_aligned:
        return factor
    table = new_table(n_rows, width)
    table[:, :width] = factor
    return table


def multiply(const double[::1] values, const int[::1] indices, const int64_t[::1] starts, factor,
             Team team):
    """The lines times a dense matrix."""
    cdef const double[:, ::1] table = as_table(factor)
    product = np.empty((starts.shape[0] - 1, table.shape[1]))
    cdef double[:, ::1] out = product
    cdef Job job = new_job(values, indices, starts, table, out)
    with nogil:
        team.run(multiply_task, &job, out.shape[0], stream_cost(values.shape[0] * 0.5 * job.width))
    return product[:, : factor.shape[1]]


def sample(const int[::1] indices, const int64_t[::1] starts, left, right, Team team):
    """The pattern's entries of left @ right.T."""
    cdef const double[:, ::1] lines = as_table(left), table = as_table(right)
    cdef double[::1] out = np.empty(indices.shape[0])
    cdef Job job = new_job(out, indices, starts, table, lines)
    with nogil:
        team.run(sample_task, &job, lines.shape[0], stream_cost(out.shape[0] * (16.0 + job.width)))
    return out.base


def regress(const double[::1] values, const int[::1] indices, const int64_t[::1] starts,
            const double[:, ::1] factor, double alpha, Team team):
    """For each line x, the a that minimises |x - factor[indices] @ a|^2 + alpha |a|^2."""
    cdef int n_lines = starts.shape[0] - 1
    cdef size_t rank = factor.shape[1]
    cdef double[:, ::1] out = np.zeros((n_lines, rank))
    if not rank:
        return out.base
    cdef double[:, ::1] scratch = np.empty((team.size, (rank + 1 + max(rank, PACKED_ROWS)) * rank))
    cdef Job job = new_job(values, indices, starts, factor, out)
    cdef double cost = blas_cost(4.0 * values.shape[0] * rank * rank) + n_lines * (
        300 + cholesky_cost(min(rank, <size_t>values.shape[0])))
    job.alpha, job.scratch, job.scratch_size = alpha, &scratch[0, 0], scratch.shape[1]
    with nogil:
        team.run(regress_task, &job, n_lines, cost)
    return out.base


cdef Job new_job(const double[::1] values, const int[::1] indices, const int64_t[::1] starts,
                 const double[:, ::1] table, const double[:, ::1] lines) except *:
    cdef Job job = Job(NULL, NULL, &starts[0], NULL, NULL, table.shape[1], 0, NULL, 0)
    if lines.shape[0]:
        job.lines = <double*>&lines[0, 0]
    if indices.shape[0]:
        job.values, job.indices, job.table = <double*>&values[0], &indices[0], <double*>&table[0, 0]
    return job


cdef void multiply_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int64_t first
    cdef int i
    for i in range(start, stop):
        first = job.starts[i]
        simd.sparse_table(job.starts[i + 1] - first, job.indices + first, job.values + first,
                          job.width, job.table, job.lines + i * job.width, False)


cdef void sample_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int64_t entry
    cdef int i
    for i in range(start, stop):
        for entry in range(job.starts[i], job.starts[i + 1]):
            job.values[entry] = simd.dot(job.width, job.lines + i * job.width,
                                         job.table + job.indices[entry] * job.width)


cdef void regress_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int i
    for i in range(start, stop):
        regress_line(job, i, job.scratch + worker * job.scratch_size)


cdef void regress_line(Job* job, int line, double* scratch) noexcept nogil:
    """Through the smaller Gram of the rows that the line meets."""
    cdef int rank = job.width, count = job.starts[line + 1] - job.starts[line]
    cdef int first, size = min(rank, count), most_packed = max(rank, PACKED_ROWS)
    cdef const double* x = job.values + job.starts[line]
    cdef const int* indices = job.indices + job.starts[line]
    cdef double* out = job.lines + line * job.width
    cdef double* duals = scratch
    cdef double* gram = duals + rank
    cdef double* packed = gram + job.width * job.width
    cdef Tile rows = Tile(packed, rank, 0, rank, True)
    cdef size_t k
    memset(gram, 0, sizeof(double) * size * size)
    first = 0
    while first < count:
        rows.n_rows = min(most_packed, count - first)
        for k in range(<size_t>rows.n_rows):
            memcpy(packed + k * rank, job.table + indices[first + k] * job.width,
                   rank * sizeof(double))
        if count < rank:
            add_square("L", 1, transposed(rows), gram, size)
            memcpy(duals, x, count * sizeof(double))
            if solve_shifted(size, gram, job.alpha, duals):
                simd.combine(rank, count, packed, rank, duals, out)
            return
        add_square("L", 1, rows, gram, size)
        simd.combine(rank, rows.n_rows, packed, rank, x + first, out)
        first += rows.n_rows
    if count and not solve_shifted(size, gram, job.alpha, out):
        memset(out, 0, rank * sizeof(double))


cdef bint solve_shifted(int n, double* gram, double alpha, double* x) noexcept nogil:
    """x = (gram + alpha I)^-1 x, with alpha raised to the Gram's rounding. False if both are 0."""
    cdef double trace = 0
    cdef size_t k
    for k in range(<size_t>n):
        trace += gram[k * n + k]
    for k in range(<size_t>n):
        gram[k * n + k] += max(alpha, 256 * DBL_EPSILON * trace)
    if not cholesky(n, gram, n):
        return False
    simd.solve_lower(n, gram, n, 1, x, n)
    simd.solve_upper(n, gram, n, x)
    return True
