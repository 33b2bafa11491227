"""The working set's columns of a dense matrix: copied side by side, or read in place."""

cimport cython
from libc.string cimport memcpy, memset

from regcore._blas cimport Tile
from regcore._cost cimport gather_cost, stream_cost
from regcore._dense_rows cimport TILE_COLUMNS, TILE_ROWS, DenseRows, Job, count_idle
from regcore._isa cimport Block, Moments, simd
from regcore._local cimport View, add_weighted
from regcore._memory cimport Scratch, padded, reserve

# The held columns are copied side by side while they take at most this much, and half of X's size.
cdef double PACK_BYTES = 2.0 ** 30


@cython.final
cdef class DenseDesign(DenseRows):
    """Adds the held columns: their products, tiles and sweeps."""

    cdef Scratch by_feature
    # Held columns, side by side. `packed` turns false for good once they outgrow the limit.
    cdef double* pack
    cdef int pack_ld, pack_capacity, pack_limit
    # Without a pack, the column kernel reads through this window of slots.
    cdef Scratch window
    cdef int window_first, window_size, window_capacity

    def __init__(self, X, *arguments):
        DenseRows.__init__(self, X, *arguments)
        cdef double n_bytes = <double>self.n_rows * self.n_features * self.buffer.itemsize
        self.packed, self.pack_ld = not self.known_gram, padded(self.n_rows)
        self.pack_limit = <int>(min(PACK_BYTES, n_bytes / 2) / (8.0 * self.pack_ld))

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
            DenseRows.block_gradient(self, first, width, out)

    cdef void block_move(self, int first, int width, const double* steps, double* v) noexcept nogil:
        if not self.packed:
            DenseRows.block_move(self, first, width, steps, v)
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

    cdef int multiply_each(self, int count, const double* w, double* out) except -1 nogil:
        if count == 1 or not self.multiplies_in_place():
            return DenseRows.multiply_each(self, count, w, out)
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
            return DenseRows.correlate_each(self, count, vectors, out)
        cdef size_t j, k, slot
        cdef double* sums = reserve(self, &self.by_feature, <size_t>count * self.n_features)
        self.scan_each(count, vectors, self.held.size, self.held.features, sums)
        for slot in range(self.held.size):
            j = self.held.features[slot]
            for k in range(count):
                out[k * self.held.size + slot] = sums[k * self.n_features + j]
        return 0

    # ---- Tasks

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
