"""Passes over a whole dense matrix, read in place in either order and either precision."""

from cpython.buffer cimport PyBuffer_Release
from libc.limits cimport INT_MAX
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memset

from regcore._cost cimport gather_cost, stream_cost
from regcore._isa cimport Block, Drift, Enclosure, simd
from regcore._memory cimport reserve
from regcore._strided cimport view_matrix
from regcore._team cimport share

cdef enum:
    # Row-major passes keep the sums of this many columns in the level 1 cache.
    RUN = 1024


cdef class DenseRows(TiledDesign):
    """X must be aligned, native float32 or float64, and contiguous along one axis.

    A fold may be given the `moments` of its rows, which spare it reading them: the means, and the
    lower half of the covariance, of X's columns and then y. It may instead scan the rounded copy of
    the `whole` design.
    """

    def __init__(self, X, y, weights, team, bint fit_intercept, bint standardize,
                 moments=None, DenseRows whole=None):
        self.X = view_matrix(X, &self.buffer)
        cdef int n = self.buffer.shape[0], p = self.buffer.shape[1]
        TiledDesign.__init__(self, n, p, team, fit_intercept, standardize)
        self.start(y, weights)
        self.byte_copy = ByteCopy()
        if moments is None:
            self.describe_columns()
        else:
            self.adopt_moments(moments[0], moments[1])
        if moments is None and whole is not None and whole.byte_copy.high:
            self.byte_copy.borrow(whole.byte_copy, whole, self)

    def __dealloc__(self):
        PyBuffer_Release(&self.buffer)

    cdef int describe_columns(self) except -1:
        """One pass gives the finiteness check, means, norms and the gradient at zero."""
        cdef int j, p = self.n_features
        cdef Py_ssize_t index
        cdef double* sums = self.zeros(4 * <size_t>p)
        cdef Moments out = Moments(sums, sums + p, sums + 2 * <size_t>p, sums + 3 * <size_t>p)
        # Sums of differences from an actual row do not cancel, however large the means.
        for j in range(p):
            index = (self.heaviest_row * self.X.stride + j if self.X.row_major
                     else j * self.X.stride + self.heaviest_row)
            self.centre[j] = ((<const float*>self.X.data)[index] if self.X.single
                              else (<const double*>self.X.data)[index])
        with nogil:
            self.add_moments(self.weights, self.residual, p, NULL, out)
        cdef double shift, residual_sum = 0
        for j in range(self.n_rows):
            residual_sum += self.residual[j]
        for j in range(p):
            shift = self.centre[j]
            self.describe(j, shift, out.sum[j], out.squares[j], out.magnitude[j])
            self.first_gradient[j] = self.gain[j] * (
                out.cross[j] + (shift - self.centre[j]) * residual_sum)
        self.sums = sums
        return 0

    cdef int adopt_moments(self, const double[::1] means,
                           const double[:, ::1] covariance) except -1:
        cdef int j, k, p = self.n_features
        cdef double* gram = self.doubles(<size_t>p * p)
        cdef double mean
        for j in range(p):
            self.describe(j, means[j], 0, covariance[j, j], sqrt(covariance[j, j]))
        with nogil:
            for j in range(p):
                mean = 0 if self.centred else means[j]
                for k in range(j + 1):
                    gram[<size_t>j * p + k] = (
                        (covariance[j, k] + mean * means[k]) * (self.gain[j] * self.gain[k]))
                self.first_gradient[j] = (covariance[p, j] + mean * means[p]) * self.gain[j]
            self.mirror(0, p, gram, p)
        self.known_gram, self.scans_by_gram = gram, True
        self.sums = self.doubles(2 * <size_t>p)
        return self.follow(NULL)

    cdef int add_moments(self, const double* weights, const double* vector, int count,
                         const int* features, Moments out) except -1 nogil:
        """Sum over all rows, for the listed features; for all features if X is row-major."""
        cdef int p = self.n_features, part
        cdef size_t length = <size_t>p * (4 if out.sum else 1)
        cdef Job job
        job.design, job.vector, job.features, job.sums = <void*>self, vector, features, out
        job.weights = weights
        # The first pass must read every row, to find any that is not finite.
        job.skips_rows = (self.X.row_major and out.sum and weights != self.weights and p >= 64
                          and 2 * count_idle(self.n_rows, weights) > self.n_rows)
        if not self.X.row_major:
            return self.team.run(columns_task, &job, count, stream_cost(2.0 * count * self.n_rows))
        cdef double cost = stream_cost(2.0 * p * self.n_rows)
        cdef int n_runs = (p + RUN - 1) // RUN
        job.n_parts = max(1, self.team.chunks(cost) // n_runs)
        cdef double* parts = reserve(self, &self.partials, (job.n_parts - 1) * length)
        memset(parts, 0, (job.n_parts - 1) * length * sizeof(double))
        self.team.run(rows_task, &job, n_runs * job.n_parts, cost)
        for part in range(job.n_parts - 1):
            simd.axpy(length, 1, parts + part * length, out.cross)
        return 0

    cdef int cross(self, const double* vector, int count, const int* features) except -1 nogil:
        """sums[j] = z_j . vector for the listed features, unless the Gram has set them all."""
        cdef int k
        if self.scans_by_gram:
            return 0
        # Each entry gathered from a row-major matrix costs a cache line.
        if self.X.row_major and 16 * <Py_ssize_t>count < self.n_features:
            return self.gather(1, vector, count, features, self.sums)
        memset(self.sums, 0, self.n_features * sizeof(double))
        self.add_moments(vector, vector, count, features, Moments(self.sums, NULL, NULL, NULL))
        for k in range(count):
            self.sums[features[k]] *= self.gain[features[k]]
        return 0

    cdef int gather(self, int count, const double* vectors, int n_listed, const int* features,
                    double* out) except -1 nogil:
        """`scan_each`, on copies of the listed columns."""
        cdef Job job
        job.design, job.vector, job.features, job.out = <void*>self, vectors, features, out
        job.n_vectors = count
        reserve(self, &self.scratch, TILE_ROWS * TILE_COLUMNS * <size_t>self.team.size)
        return self.team.run(gather_task, &job, n_listed,
                             gather_cost((4 + count / 8.0) * n_listed * self.n_rows))

    # ---- Screening

    cdef int follow(self, const double* w) except -1 nogil:
        cdef int j, slot, p = self.n_features
        cdef double* steps = self.sums + p
        if not self.scans_by_gram:
            return TiledDesign.follow(self, w)
        memcpy(self.sums, self.first_gradient, p * sizeof(double))
        memset(steps, 0, p * sizeof(double))
        for slot in range(self.held.size):
            steps[self.held.features[slot]] = -w[slot]
        if 2 * self.held.size <= p:
            simd.combine(p, p, self.known_gram, p, steps, self.sums)
            return 0
        # The rows of the outside features are fewer, and the solver knows the others' gradients.
        for j in range(p):
            slot = self.held.slot_of[j]
            self.sums[j] = self.held.v[slot] if slot >= 0 else self.sums[j] + simd.dot(
                p, self.known_gram + <size_t>j * p, steps)
        return 0

    cdef double evaluate(self, const double* w) except? -1 nogil:
        # The Gram was too coarse for the solver, or its gradient is another target's.
        self.scans_by_gram = False
        return TiledDesign.evaluate(self, w)

    cdef Drift drift(self) noexcept nogil:
        if not self.known_gram:
            return TiledDesign.drift(self)
        self.residual_length = self.held.spread
        return Drift(0, self.residual_length, 0)

    cdef int expect_scans(self, int count) except -1 nogil:
        if self.known_gram:
            return 0
        # The copy repays about this many exact scans; more if it has to be transposed.
        if not self.byte_copy.high and self.scans_done + count > (6 if self.X.row_major else 3.5):
            self.byte_copy.build(self, self.X.row_major)
        return 0

    cdef int n_levels(self) noexcept nogil:
        return 1 + (self.byte_copy.high != NULL) + (self.byte_copy.low != NULL)

    cdef int estimate(self, int level, int count, const int* features,
                      Enclosure box) except -1 nogil:
        cdef int k
        if level < self.n_levels() - 1:
            return self.byte_copy.estimate(self, level == 1, count, features, box)
        self.cross(self.residual, count, features)
        self.scans_done += min(1.0, (16.0 if self.X.row_major else 1.0) * count / self.n_features)
        for k in range(count):
            box.centre[features[k]], box.radius[features[k]] = self.sums[features[k]], 0
        return 0

    cdef int scan_each(self, int count, const double* vectors, int n_listed, const int* features,
                       double* out) except -1 nogil:
        cdef size_t j, k, p = self.n_features
        cdef Tile whole = self.whole()
        if (6 if self.X.row_major else 2) * <size_t>n_listed < p or not self.is_plain():
            return self.gather(count, vectors, n_listed, features, out)
        self.products(count, vectors, out, True, &whole)
        for k in range(count):
            for j in range(p):
                out[k * p + j] *= self.gain[j]
        return 0

    cdef bint is_plain(self) noexcept nogil:
        """Whether products can read X as it is: in double precision, and no mean would cancel."""
        cdef int j
        if self.X.single:
            return False
        for j in range(self.n_features):
            if fabs(self.centre[j]) * self.gain[j] > 4 * self.norm[j]:
                return False
        return self.X.stride < INT_MAX and self.n_rows > 1 < self.n_features

    cdef Tile whole(self) noexcept nogil:
        return Tile(<const double*>self.X.data, self.X.stride, self.n_rows, self.n_features,
                    self.X.row_major)

    cdef void fill(self, Block block, const double* root, double* out) noexcept nogil:
        simd.pack(&self.X, block, self.centre, self.gain, root, out, block.n_rows, False)

    # ---- Tasks

    cdef void sum_columns(self, Job* job, int start, int stop) noexcept nogil:
        cdef Block block = Block(0, self.n_rows, NULL, start, stop - start)
        if job.features:
            block.features = job.features + start
        simd.moments(&self.X, block, self.centre, job.weights, job.vector, job.sums)

    cdef void sum_rows(self, Job* job, int item, int worker) noexcept nogil:
        cdef int part = item % job.n_parts, first = item // job.n_parts * RUN
        cdef size_t p = self.n_features
        cdef Moments out = job.sums
        cdef double* own
        if part and out.sum:
            own = self.partials.data + 4 * p * (part - 1)
            out = Moments(own, own + p, own + 2 * p, own + 3 * p)
        elif part:
            out.cross = self.partials.data + p * (part - 1)
        cdef int stop = share(self.n_rows, part + 1, job.n_parts)
        cdef Block block = Block(share(self.n_rows, part, job.n_parts), 0, NULL, first,
                                 min(RUN, self.n_features - first))
        cdef int i, row = block.row
        while row < stop and not self.team.cancelled(worker):
            block.row, block.n_rows = row, 1 if job.skips_rows else min(4 * RUN, stop - row)
            if not job.skips_rows:
                simd.moments(&self.X, block, self.centre, job.weights, job.vector, out)
            for i in range(row, min(row + 4 * RUN, stop) if job.skips_rows else 0):
                block.row = i
                if job.weights[i]:
                    simd.moments(&self.X, block, self.centre, job.weights, job.vector, out)
            row += min(4 * RUN, stop - row)

    cdef void gather_columns(self, Job* job, int start, int stop, int worker) noexcept nogil:
        cdef double* buffer = self.scratch.data + worker * TILE_ROWS * TILE_COLUMNS
        cdef double dots[TILE_COLUMNS]
        cdef double* out
        cdef Block block
        cdef size_t j, k
        while start < stop:
            block = Block(0, 0, job.features + start, 0, min(TILE_COLUMNS, stop - start))
            while block.row < self.n_rows:
                block.n_rows = min(TILE_ROWS, self.n_rows - block.row)
                self.fill(block, NULL, buffer)
                for k in range(job.n_vectors):
                    simd.dots(block.n_rows, block.n_columns, buffer, block.n_rows,
                              job.vector + k * self.n_rows + block.row, dots)
                    out = job.out + k * self.n_features
                    for j in range(block.n_columns):
                        out[block.features[j]] = dots[j] + (block.row and out[block.features[j]])
                block.row += block.n_rows
            start += block.n_columns


cdef Py_ssize_t count_idle(int n_rows, const double* weights) noexcept nogil:
    cdef int i, count = 0
    for i in range(n_rows):
        count += weights[i] == 0
    return count


cdef void columns_task(void* job, int start, int stop, int worker) noexcept nogil:
    (<DenseRows>(<Job*>job).design).sum_columns(<Job*>job, start, stop)


cdef void rows_task(void* job, int start, int stop, int worker) noexcept nogil:
    cdef int item
    for item in range(start, stop):
        (<DenseRows>(<Job*>job).design).sum_rows(<Job*>job, item, worker)


cdef void gather_task(void* job, int start, int stop, int worker) noexcept nogil:
    (<DenseRows>(<Job*>job).design).gather_columns(<Job*>job, start, stop, worker)
