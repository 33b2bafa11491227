"""Sparse columns times several vectors, which lie side by side so that an entry meets them all."""

cimport cython
from libc.string cimport memset

from regcore._cost cimport gather_cost, stream_cost
from regcore._isa cimport TABLE_STEP, simd
from regcore._local cimport View
from regcore._memory cimport reserve


cdef struct Job:
    void* design
    const double* given
    double* out
    # A table for each thread: a row for each of X's, and two more for the thread's own use.
    double* cells
    size_t n_rows
    size_t count
    size_t width
    int n_parts


@cython.final
cdef class Table(Owner):
    """Gives `multiply_each` and `correlate_each` for a design whose views are sparse."""

    cdef int multiply(self, LocalDesign design, int count, const double* w,
                      double* out) except -1 nogil:
        cdef Job job = new_job(self, design, count, w, out)
        job.n_parts = design.team.parts(design.pass_cost() - stream_cost(4.0 * job.n_rows))
        design.team.run(scatter_task, &job, job.n_parts, design.pass_cost() * job.width / 4)
        return design.team.run(unload_task, &job, job.n_rows, gather_cost(2.0 * count * job.n_rows))

    cdef int correlate(self, LocalDesign design, int count, const double* vectors,
                       double* out) except -1 nogil:
        cdef Job job = new_job(self, design, count, vectors, out)
        cdef size_t i, k
        for i in range(job.n_rows):
            memset(job.cells + (i + 1) * job.width - TABLE_STEP, 0, TABLE_STEP * sizeof(double))
            for k in range(job.count):
                job.cells[i * job.width + k] = vectors[k * job.n_rows + i]
        job.n_parts = design.held.size
        return design.team.run(gather_task, &job, job.n_parts, design.pass_cost() * job.width / 4)


cdef Job new_job(Table table, LocalDesign design, size_t count, const double* given,
                 double* out) except * nogil:
    cdef size_t n = design.n_rows, width = (count + TABLE_STEP - 1) // TABLE_STEP * TABLE_STEP
    cdef double* cells = reserve(table, &table.cells, (n + 2) * width * design.team.size)
    return Job(<void*>design, given, out, cells, n, count, width, 0)


cdef inline double* row_of(Job* job, size_t table, size_t row) noexcept nogil:
    return job.cells + (table * (job.n_rows + 2) + row) * job.width


cdef void scatter_task(void* job, int start, int stop, int worker) noexcept nogil:
    cdef int part
    for part in range(start, stop):
        scatter(<LocalDesign>(<Job*>job).design, <Job*>job, part, worker)


cdef void scatter(LocalDesign design, Job* job, int part, int worker) noexcept nogil:
    cdef double* constants = row_of(job, part, job.n_rows)
    cdef double* steps = constants + job.width
    cdef size_t k, slot
    cdef double coef, lag
    cdef bint moves
    cdef View column
    memset(row_of(job, part, 0), 0, (job.n_rows + 2) * job.width * sizeof(double))
    for slot in range(design.split(0, part, job.n_parts), design.split(0, part + 1, job.n_parts)):
        if slot % 64 == 0 and design.team.cancelled(worker):
            return
        column, lag, moves = design.view(slot), design.lag_of(slot), False
        for k in range(job.count):
            coef = job.given[k * design.held.size + slot]
            steps[k] = coef * column.gain
            constants[k] -= coef * lag
            moves |= coef != 0
        if moves:
            simd.sparse_table(column.count, column.rows, column.values, job.width,
                              row_of(job, part, 0), steps, True)


cdef void unload_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef size_t i, k, n = job.n_rows, width = job.width
    cdef int part, first
    cdef const double* table
    for first in range(start, stop, 256):
        for part in range(job.n_parts):
            table = row_of(job, part, 0)
            for k in range(job.count):
                for i in range(first, min(stop, first + 256)):
                    job.out[k * n + i] = (job.out[k * n + i] if part else 0) + (
                        table[i * width + k] + table[n * width + k])


cdef void gather_task(void* job, int start, int stop, int worker) noexcept nogil:
    gather(<LocalDesign>(<Job*>job).design, <Job*>job, start, stop, worker)


cdef void gather(LocalDesign design, Job* job, int start, int stop, int worker) noexcept nogil:
    cdef double* sums = row_of(job, worker, job.n_rows)
    cdef size_t k, slot
    cdef View column
    for slot in range(design.split(0, start, job.n_parts), design.split(0, stop, job.n_parts)):
        column = design.view(slot)
        simd.sparse_table(column.count, column.rows, column.values, job.width, job.cells, sums,
                          False)
        for k in range(job.count):
            job.out[k * design.held.size + slot] = sums[k] * column.gain
