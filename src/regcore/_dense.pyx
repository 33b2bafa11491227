"""A dense matrix, read in place in either order and either precision."""

cimport cython
from cpython.buffer cimport PyBuffer_Release
from libc.limits cimport INT_MAX
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memset

from regcore._blas cimport Tile
from regcore._bytes cimport ByteCopy
from regcore._cost cimport gather_cost, stream_cost
from regcore._isa cimport Block, Drift, Enclosure, Matrix, Moments, simd
from regcore._local cimport View, add_weighted
from regcore._memory cimport Scratch, padded, reserve
from regcore._strided cimport view_matrix
from regcore._team cimport share
from regcore._tiled cimport TiledDesign

# The held columns are copied side by side while they take at most this much, and half of X's size.
cdef double PACK_BYTES = 2.0 ** 30

cdef enum:
    # Row-major passes keep the sums of this many columns in the level 1 cache.
    RUN = 1024
    TILE_ROWS = 512
    TILE_COLUMNS = 64


cdef struct Job:
    void* design
    const double* weights
    const double* vector
    double* out
    int first
    const int* features
    Moments sums
    bint skips_rows
    int n_parts
    int n_vectors


@cython.final
cdef class DenseDesign(TiledDesign):
    """X must be aligned, native float32 or float64, and contiguous along one axis.

    A fold may be given the `moments` of its rows, which spare it reading them: the means, and the
    lower half of the covariance, of X's columns and then y. It may instead scan the rounded copy of
    the `whole` design.
    """

    cdef Py_buffer buffer
    cdef Matrix X
    cdef ByteCopy byte_copy
    cdef double scans_done
    cdef double* sums
    cdef Scratch by_feature
    # Held columns, side by side. `packed` turns false for good once they outgrow the limit.
    cdef double* pack
    cdef int pack_ld, pack_capacity, pack_limit
    # Without a pack, the column kernel reads through this window of slots.
    cdef Scratch window
    cdef int window_first, window_size, window_capacity

    def __init__(self, X, y, weights, team, bint fit_intercept, bint standardize,
                 moments=None, DenseDesign whole=None):
        self.X = view_matrix(X, &self.buffer)
        cdef int n = self.buffer.shape[0], p = self.buffer.shape[1]
        cdef Py_ssize_t item = self.buffer.itemsize
        TiledDesign.__init__(self, n, p, team, fit_intercept, standardize)
        self.start(y, weights)
        self.byte_copy = ByteCopy()
        self.packed, self.pack_ld = True, padded(n)
        self.pack_limit = <int>(min(PACK_BYTES, 0.5 * n * p * item) / (8.0 * self.pack_ld))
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
        self.known_gram, self.scans_by_gram, self.packed = gram, True, False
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

    # ---- The held columns

    cdef int hold(self, int first) except -1 nogil:
        cdef int size = self.held.size
        cdef double* old = self.pack
        cdef Job job
        if size > self.pack_limit:
            self.release(old)
            self.packed, self.pack = False, NULL
        if not self.packed:
            return 0
        if size > self.pack_capacity:
            self.pack_capacity = min(self.pack_limit, 2 * <Py_ssize_t>size + 64)
            self.pack = self.doubles(<size_t>self.pack_capacity * self.pack_ld)
            self.team.copy(first, self.n_rows, old, self.pack_ld, self.pack, self.pack_ld)
            self.release(old)
        job.design, job.first = <void*>self, first
        cdef double entries = <double>(size - first) * self.n_rows
        return self.team.run(pack_task, &job, self.n_rows,
                             gather_cost(entries * (4 if self.X.row_major else 1)))

    cdef int keep(self, int count, const int* slots) except -1 nogil:
        cdef int k
        for k in range(count if self.packed else 0):
            if slots[k] != k:
                memcpy(self.column(k), self.column(slots[k]), self.n_rows * sizeof(double))
        return 0

    cdef void fill(self, Block block, const double* root, double* out) noexcept nogil:
        simd.pack(&self.X, block, self.centre, self.gain, root, out, block.n_rows, False)

    cdef Tile tile(self, Block slots, const double* root, double* buffer) noexcept nogil:
        cdef int i, k, ld = slots.n_columns if self.X.row_major else slots.n_rows
        cdef Tile tile = Tile(buffer, ld, slots.n_rows, slots.n_columns, self.X.row_major)
        cdef const double* source
        cdef bint has_gaps = root and 4 * count_idle(slots.n_rows, root + slots.row) > slots.n_rows
        if has_gaps and self.tiles_by_rows():
            return self.counted_rows(self.features_of(slots), root, buffer)
        if not self.packed:
            simd.pack(&self.X, self.features_of(slots), self.centre, self.gain, root, buffer, ld,
                      self.X.row_major)
        elif not root:
            return Tile(self.column(slots.first) + slots.row, self.pack_ld, slots.n_rows,
                        slots.n_columns, False)
        else:
            tile.ld, tile.row_major = slots.n_rows, False
            for k in range(slots.n_columns):
                source = self.column(slots.first + k) + slots.row
                for i in range(slots.n_rows):
                    buffer[k * slots.n_rows + i] = source[i] * root[slots.row + i]
        return without_idle_rows(tile, root + slots.row) if has_gaps else tile

    cdef Tile counted_rows(self, Block block, const double* root, double* buffer) noexcept nogil:
        cdef int i, first = block.row, stop = first + block.n_rows, ld = block.n_columns, count = 0
        for i in range(first, stop):
            if root[i]:
                block.row, block.n_rows = i, 1
                simd.pack(&self.X, block, self.centre, self.gain, root, buffer + count * ld, ld,
                          True)
                count += 1
        return Tile(buffer, ld, count, ld, True)

    cdef bint tiles_by_rows(self) noexcept nogil:
        return self.X.row_major and not self.packed

    cdef Block features_of(self, Block slots) noexcept nogil:
        """The features in a run of slots: as a run too if they form one, which reads faster."""
        cdef const int* features = self.held.features + slots.first
        cdef int k
        slots.first = features[0]
        for k in range(slots.n_columns):
            if features[k] != features[0] + k:
                slots.features = features
        return slots

    cdef int reserve_columns(self) except -1 nogil:
        if not self.packed:
            self.window_size = 0
            self.window_capacity = max(1, min(TILE_COLUMNS, (1 << 16) // self.n_rows))
            reserve(self, &self.window, <size_t>self.window_capacity * self.n_rows)
        return 0

    cdef inline double* column(self, int slot) noexcept nogil:
        if self.packed:
            return self.pack + <size_t>slot * self.pack_ld
        if not self.window_first <= slot < self.window_first + self.window_size:
            self.window_first = slot
            self.window_size = min(self.window_capacity, self.held.size - slot)
            self.fill(self.features_of(Block(0, self.n_rows, NULL, slot, self.window_size)), NULL,
                      self.window.data)
        return self.window.data + <size_t>(slot - self.window_first) * self.n_rows

    cdef double column_gradient(self, int slot) noexcept nogil:
        return simd.dot(self.n_rows, self.column(slot), self.residual)

    cdef void column_move(self, int slot, double step) noexcept nogil:
        if self.uniform:
            simd.axpy(self.n_rows, -step * self.weights[0], self.column(slot), self.residual)
        else:
            add_weighted(self.view(slot), -step, self.weights, NULL, self.residual)

    cdef void block_gradient(self, int first, int width, double* out) noexcept nogil:
        if self.packed:
            simd.dots(self.n_rows, width, self.column(first), self.pack_ld, self.residual, out)
        else:
            TiledDesign.block_gradient(self, first, width, out)

    cdef void block_move(self, int first, int width, const double* steps, double* v) noexcept nogil:
        if not self.packed:
            TiledDesign.block_move(self, first, width, steps, v)
            return
        memset(self.image, 0, self.n_rows * sizeof(double))
        simd.combine(self.n_rows, width, self.column(first), self.pack_ld, steps, self.image)
        simd.add_product(self.n_rows, -1, self.image, self.weights, NULL, self.residual)
        self.block_gradient(first, width, v)

    cdef View view(self, int slot) noexcept nogil:
        return View(NULL, self.column(slot), self.n_rows, 1)

    cdef int weighted_sums(self, const double* weights, int first, double* sums,
                           double* squares) except -1 nogil:
        cdef int j, slot, count = self.held.size - first
        cdef size_t p = self.n_features
        cdef Job job
        if self.packed:
            job.design, job.vector, job.first = <void*>self, weights, first
            job.sums = Moments(NULL, sums, squares, NULL)
            return self.team.run(weigh_task, &job, count, stream_cost(2.0 * count * self.n_rows))
        memset(self.sums, 0, 4 * p * sizeof(double))
        cdef Moments out = Moments(self.sums, self.sums + p, self.sums + 2 * p, self.sums + 3 * p)
        self.add_moments(weights, weights, count, self.held.features + first, out)
        for slot in range(first, self.held.size):
            j = self.held.features[slot]
            sums[slot] = self.gain[j] * out.sum[j]
            squares[slot] = self.gain[j] * self.gain[j] * out.squares[j]
        return 0

    cdef double pass_cost(self) noexcept nogil:
        if self.packed or not self.X.row_major:
            return stream_cost(<double>self.n_rows * self.held.size * (1 if self.packed else 2))
        return stream_cost(self.n_rows * min(2.0 * self.n_features, 16.0 * self.held.size))

    cdef int multiply(self, const double* w, double* out) except -1 nogil:
        cdef int j, slot, count = 0
        cdef Job job
        memset(out, 0, self.n_rows * sizeof(double))
        for slot in range(self.held.size):
            count += w[slot] != 0
        if not count:
            return 0
        job.design, job.vector, job.out, job.first = <void*>self, w, out, count
        cdef double* coef
        if not self.packed:
            job.vector = coef = reserve(self, &self.partials, self.n_features)
            memset(coef, 0, self.n_features * sizeof(double))
            for slot in range(self.held.size):
                j = self.held.features[slot]
                coef[j] = w[slot] * self.gain[j]
        return self.team.run(multiply_task, &job, (self.n_rows + 63) // 64, self.pass_cost())

    cdef int correlate(self, const double* vector, int first, double* out) except -1 nogil:
        cdef int slot, count = self.held.size - first
        cdef Job job
        if self.packed:
            job.design, job.vector, job.out, job.first = <void*>self, vector, out, first
            return self.team.run(correlate_task, &job, count,
                                 stream_cost(<double>count * self.n_rows))
        self.cross(vector, count, self.held.features + first)
        for slot in range(first, self.held.size):
            out[slot] = self.sums[self.held.features[slot]]
        return 0

    cdef bint multiplies_in_place(self) noexcept nogil:
        return not self.packed and 2.0 * self.held.size >= self.n_features and self.is_plain()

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

    cdef int multiply_each(self, int count, const double* w, double* out) except -1 nogil:
        if count == 1 or not self.multiplies_in_place():
            return TiledDesign.multiply_each(self, count, w, out)
        cdef size_t i, j, k, slot, n = self.n_rows, p = self.n_features, size = count * p
        cdef double* coef = reserve(self, &self.by_feature, size + count)
        cdef double* shifts = coef + size
        cdef Tile whole = self.whole()
        memset(coef, 0, (size + count) * sizeof(double))
        for slot in range(self.held.size):
            j = self.held.features[slot]
            for k in range(count):
                coef[k * p + j] = w[k * self.held.size + slot] * self.gain[j]
                shifts[k] += coef[k * p + j] * self.centre[j]
        self.products(count, coef, out, False, &whole)
        for k in range(count):
            for i in range(n):
                out[k * n + i] -= shifts[k]
        return 0

    cdef int correlate_each(self, int count, const double* vectors, double* out) except -1 nogil:
        if count == 1 or not self.multiplies_in_place():
            return TiledDesign.correlate_each(self, count, vectors, out)
        cdef size_t j, k, slot
        cdef double* sums = reserve(self, &self.by_feature, <size_t>count * self.n_features)
        self.scan_each(count, vectors, self.held.size, self.held.features, sums)
        for slot in range(self.held.size):
            j = self.held.features[slot]
            for k in range(count):
                out[k * self.held.size + slot] = sums[k * self.n_features + j]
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

    cdef void pack_rows(self, Job* job, int start, int stop) noexcept nogil:
        cdef Block block = Block(start, stop - start, self.held.features + job.first, 0,
                                 self.held.size - job.first)
        simd.pack(&self.X, block, self.centre, self.gain, NULL, self.column(job.first) + start,
                  self.pack_ld, False)

    cdef void multiply_rows(self, Job* job, int start, int stop, int worker) noexcept nogil:
        """`job.first` counts the nonzero coefficients, which are by feature unless packed."""
        cdef Block block = Block(start, 0, self.held.features, 0, self.held.size)
        cdef Block one = Block(0, 0, NULL, 0, 1)
        cdef bint by_rows = self.X.row_major and not self.packed
        cdef int slot
        while block.row < stop and not self.team.cancelled(worker):
            one.row = block.row
            one.n_rows = block.n_rows = min(TILE_ROWS if by_rows else 4 * TILE_ROWS, stop - one.row)
            if self.packed:
                simd.combine(block.n_rows, block.n_columns, self.pack + block.row, self.pack_ld,
                             job.vector, job.out + block.row)
            elif not by_rows:
                simd.times(&self.X, block, self.centre, job.vector, job.out)
            elif 16 * <Py_ssize_t>job.first >= self.n_features:
                simd.times(&self.X, Block(block.row, block.n_rows, NULL, 0, self.n_features),
                           self.centre, job.vector, job.out)
            else:
                for slot in range(self.held.size):
                    one.first = self.held.features[slot]
                    if job.vector[one.first]:
                        simd.times(&self.X, one, self.centre, job.vector, job.out)
            block.row += block.n_rows

    cdef void correlate_pack(self, Job* job, int start, int stop) noexcept nogil:
        simd.dots(self.n_rows, stop - start, self.column(job.first + start), self.pack_ld,
                  job.vector, job.out + job.first + start)

    cdef void weigh_pack(self, Job* job, int start, int stop) noexcept nogil:
        cdef int slot
        for slot in range(job.first + start, job.first + stop):
            job.sums.sum[slot] = simd.dot(self.n_rows, job.vector, self.column(slot))
            job.sums.squares[slot] = simd.weighted_dot(self.n_rows, job.vector, self.column(slot),
                                                       self.column(slot))


cdef Py_ssize_t count_idle(int n_rows, const double* weights) noexcept nogil:
    cdef int i, count = 0
    for i in range(n_rows):
        count += weights[i] == 0
    return count


cdef Tile without_idle_rows(Tile tile, const double* root) noexcept nogil:
    """Close up the rows of nonzero root in each column, in place."""
    cdef double* column
    cdef size_t i, k, kept = 0
    for k in range(tile.n_columns):
        column, kept = <double*>tile.data + k * tile.ld, 0
        for i in range(tile.n_rows):
            column[kept] = column[i]
            kept += root[i] != 0
    tile.n_rows = kept
    return tile


cdef void columns_task(void* job, int start, int stop, int worker) noexcept nogil:
    (<DenseDesign>(<Job*>job).design).sum_columns(<Job*>job, start, stop)


cdef void rows_task(void* job, int start, int stop, int worker) noexcept nogil:
    cdef int item
    for item in range(start, stop):
        (<DenseDesign>(<Job*>job).design).sum_rows(<Job*>job, item, worker)


cdef void gather_task(void* job, int start, int stop, int worker) noexcept nogil:
    (<DenseDesign>(<Job*>job).design).gather_columns(<Job*>job, start, stop, worker)


cdef void pack_task(void* job, int start, int stop, int worker) noexcept nogil:
    (<DenseDesign>(<Job*>job).design).pack_rows(<Job*>job, start, stop)


cdef void multiply_task(void* job, int start, int stop, int worker) noexcept nogil:
    cdef Py_ssize_t n = (<DenseDesign>(<Job*>job).design).n_rows
    (<DenseDesign>(<Job*>job).design).multiply_rows(<Job*>job, 64 * start,
                                                    min(n, 64 * <Py_ssize_t>stop), worker)


cdef void correlate_task(void* job, int start, int stop, int worker) noexcept nogil:
    (<DenseDesign>(<Job*>job).design).correlate_pack(<Job*>job, start, stop)


cdef void weigh_task(void* job, int start, int stop, int worker) noexcept nogil:
    (<DenseDesign>(<Job*>job).design).weigh_pack(<Job*>job, start, stop)
