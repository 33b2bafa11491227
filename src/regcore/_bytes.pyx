"""A 16-bit copy of a dense design, for scans that read an eighth of the memory.

A column, times the root weights, is step * (256 * high + low) plus an error of at most step / 2 an
entry. A coarse scan reads `high` alone, and a fine one adds `low`. The residual is rounded to 16
bits too, the products are exact, and Cauchy-Schwarz bounds what the roundings left out.
"""

cimport cython
from libc.math cimport fabs, sqrt
from libc.string cimport memset

from regcore._cost cimport gather_cost, stream_cost
from regcore._isa cimport BYTE_RUN, Block, simd

cdef enum:
    BATCH = 64


cdef struct Job:
    void* copy
    void* design
    int width
    bint fine
    const int* features
    Enclosure box
    double residual_step
    double residual_length
    double residual_error


@cython.final
cdef class ByteCopy(Owner):
    cdef int build(self, LocalDesign design, bint keep_low) except -1 nogil:
        """`keep_low` suits a row-major matrix, whose single columns are dear to read again."""
        cdef int n = design.n_rows, p = design.n_features
        cdef size_t entries = <size_t>n * p
        cdef Job job
        self.high = <int8_t*>self.allocate((1 + keep_low) * entries + BYTE_RUN)
        self.low = self.high + entries if keep_low else NULL
        memset(self.high + (1 + keep_low) * entries, 0, BYTE_RUN)
        self.step, self.low_norm = self.doubles(p), self.doubles(p)
        self.norm = design.norm
        self.reserve_residual(design)
        job.copy, job.design = <void*>self, <void*>design
        # Transposing wants whole cache lines of each row; otherwise the level 1 cache is best.
        job.width = min(BATCH, max(8, (1 << 16) // n) if keep_low else max(1, 2048 // n))
        job.width = max(1, min(job.width, p // 64 // design.team.size))
        self.columns = self.doubles(<size_t>n * (job.width + 1) * design.team.size)
        design.team.run(build_task, &job, (p + job.width - 1) // job.width, gather_cost(entries))
        self.release(self.columns)
        return 0

    cdef int borrow(self, ByteCopy copy, LocalDesign source, LocalDesign design) except -1:
        """Serve `design` from the copy of `source`, which has the same X and weighs more rows.

        Their centres differ, but that is nothing to a residual that sums to zero.
        """
        cdef int j, p = design.n_features
        cdef double ratio
        self.source, self.high, self.low, self.low_norm = source, copy.high, copy.low, copy.low_norm
        self.step, self.norm = self.doubles(p), self.doubles(p)
        for j in range(p):
            if design.gain[j] and not source.gain[j]:
                self.high = self.low = NULL
                return 0
            ratio = design.gain[j] * source.scale[j]
            self.step[j], self.norm[j] = ratio * copy.step[j], ratio * source.norm[j]
        return self.reserve_residual(source)

    cdef int reserve_residual(self, LocalDesign source) except -1 nogil:
        self.n_rows, self.inverse_root = source.n_rows, source.inverse_root
        self.residual = <int16_t*>self.zeros((self.n_rows + BYTE_RUN) // 4 + 1)
        self.scaled_residual = self.doubles(self.n_rows)
        return 0

    cdef int estimate(self, LocalDesign design, bint fine, int count, const int* features,
                      Enclosure box) except -1 nogil:
        cdef int i, n = self.n_rows
        cdef double* r = self.scaled_residual
        cdef double largest = 0, total = 0
        for i in range(n if design.centred and self.source is not None else 0):
            total += design.residual[i]
        for i in range(n):
            r[i] = (design.residual[i] - total * design.weights[i]) * self.inverse_root[i]
        for i in range(n):
            largest = max(largest, fabs(r[i]))
        cdef double scale = 32767 / largest if largest else 0
        for i in range(n):
            self.residual[i] = <int16_t>(<int>(r[i] * scale + 32768.5) - 32768)
        cdef Job job = Job(<void*>self, <void*>design, 0, fine, features, box, largest / 32767,
                           sqrt(simd.dot(n, r, r)), largest / 32767 * worst_rounding(n))
        return design.team.run(estimate_task, &job, count,
                               stream_cost(<double>count * (n + 128) * (1 + fine) / 8))


cdef inline double worst_rounding(int n) noexcept nogil:
    """The greatest length of n errors of rounding to integers, with room for the arithmetic."""
    return 0.501 * sqrt(n)


cdef void build_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int batch
    for batch in range(start, stop):
        build_batch(<ByteCopy>job.copy, <LocalDesign>job.design, batch * job.width, job.width,
                    worker)


cdef void build_batch(ByteCopy copy, LocalDesign design, int first, int width,
                      int worker) noexcept nogil:
    cdef size_t n = design.n_rows
    cdef double* columns = copy.columns + worker * n * (width + 1)
    cdef int8_t* low = <int8_t*>(columns + n * width)
    cdef int j, count = min(width, design.n_features - first)
    design.fill(Block(0, n, NULL, first, count), design.root, columns)
    for j in range(first, first + count):
        if copy.low:
            low = copy.low + j * n
        copy.step[j] = simd.quantise(n, columns + (j - first) * n, copy.high + j * n, low,
                                     copy.low_norm + j)


cdef void estimate_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    while start < stop:
        estimate_batch(<ByteCopy>job.copy, job, min(BATCH, stop - start), job.features + start)
        start += BATCH


cdef void estimate_batch(ByteCopy copy, Job* job, int count, const int* features) noexcept nogil:
    cdef double high[BATCH]
    cdef double low[BATCH]
    cdef int j, k
    cdef double rounding = worst_rounding(copy.n_rows), error
    simd.byte_dots(copy.n_rows, count, features, copy.high, copy.residual, high)
    if job.fine:
        simd.byte_dots(copy.n_rows, count, features, copy.low, copy.residual, low)
    for k in range(count):
        j = features[k]
        error = copy.step[j] * (rounding + (0 if job.fine else copy.low_norm[j]))
        job.box.centre[j] = (copy.step[j] * job.residual_step
                             * (256 * high[k] + (low[k] if job.fine else 0)))
        job.box.radius[j] = (error * job.residual_length
                             + (copy.norm[j] + error) * job.residual_error)
