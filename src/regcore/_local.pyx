"""What designs whose rows are all in this process share: the residual, and Grams by BLAS."""

from libc.math cimport fabs, sqrt
from libc.string cimport memset

import numpy as np
from scipy.linalg import qr

from regcore._blas cimport add_cross_product, add_square
from regcore._cost cimport blas_cost, stream_cost
from regcore._isa cimport Drift, simd
from regcore._memory cimport reserve
from regcore._team cimport share

cdef enum:
    # A tile is at most this wide, and about this many entries, to stay in the level 2 cache.
    PANEL = 512
    TILE_ENTRIES = 1 << 15
    FEWEST_TILE_ROWS = 256


cdef struct GramJob:
    void* design
    int first
    int n_old_panels
    int n_new_panels
    int n_parts
    int tile_rows
    size_t tile_size
    double* out
    int ld


cdef class LocalDesign(Design):
    """Adds the column kernel's operations to the seam. `residual` includes the row weights."""

    cdef int start(self, y, weights) except -1:
        cdef int i, n = self.n_rows
        cdef const double[::1] given
        self.uniform = weights is None
        self.weights, self.root = self.doubles(n), self.doubles(n)
        self.inverse_root = self.doubles(n)
        self.target, self.residual, self.image = self.doubles(n), self.doubles(n), self.doubles(n)
        self.scaled_residual = self.doubles(n)
        cdef double root = sqrt(1.0 / n), weight = 1.0 / n, inverse_root = 1 / root
        for i in range(n):
            self.weights[i], self.root[i], self.inverse_root[i] = weight, root, inverse_root
        if not self.uniform:
            given = weights
            for i in range(n):
                self.weights[i], self.root[i] = given[i], sqrt(given[i])
                self.inverse_root[i] = 1 / self.root[i] if given[i] else 0
                if given[i] > given[self.heaviest_row]:
                    self.heaviest_row = i
        self.set_target(y)
        for i in range(n):
            self.scaled_residual[i] = self.residual[i] * self.inverse_root[i]
        return 0

    def set_target(self, const double[:] y):
        """Take a new target, and set the residual to that of zero coefficients."""
        cdef int i, n = self.n_rows
        cdef double shift = y[self.heaviest_row] if self.centred else 0
        # Shifting by an actual value first leaves a constant target at exactly zero.
        for i in range(n):
            self.target[i] = y[i] - shift
        cdef double offset = simd.dot(n, self.weights, self.target) if self.centred else 0
        for i in range(n):
            self.target[i] -= offset
        self.target_mean = shift + offset
        memset(self.image, 0, n * sizeof(double))
        self.null_loss = self.loss.evaluate(n, self.target, self.image, self.weights, self.residual)

    cdef int reserve_columns(self) except -1 nogil:
        """Get ready for `column_gradient` and `column_move`."""
        pass

    cdef double column_gradient(self, int slot) noexcept nogil:
        pass

    cdef void column_move(self, int slot, double step) noexcept nogil:
        """Update the residual for a step in one coefficient. Call `end_moves` after a series."""
        pass

    cdef void end_moves(self) noexcept nogil:
        pass

    cdef int multiply(self, const double* w, double* out) except -1 nogil:
        """out = sum of w[slot] * z_slot."""
        pass

    cdef int correlate(self, const double* vector, int first, double* out) except -1 nogil:
        """out[slot] = z_slot . vector, without weights, for the slots from `first` on."""
        pass

    cdef void fill(self, Block block, const double* root, double* out) noexcept nogil:
        """Write a block of the columns z, times `root` unless that is NULL, column after column."""
        pass

    cdef Tile tile(self, Block slots, bint weighted, double* buffer) noexcept nogil:
        """A run of held columns, times `root` if weighted, in `buffer` or wherever they lie."""
        slots.features = self.held.features + slots.first
        self.fill(slots, self.root if weighted else NULL, buffer)
        return Tile(buffer, slots.n_rows, slots.n_rows, slots.n_columns, False)

    cdef double evaluate(self, const double* w) except? -1 nogil:
        self.multiply(w, self.image)
        return self.loss.evaluate(self.n_rows, self.target, self.image, self.weights, self.residual)

    cdef int gradient(self, int first, double* out) except -1 nogil:
        return self.correlate(self.residual, first, out)

    cdef int gram_product(self, const double* step, double* out) except -1 nogil:
        """out = Gram @ step, by two passes over the held columns."""
        cdef int i
        self.multiply(step, self.image)
        for i in range(self.n_rows):
            self.image[i] *= self.weights[i]
        return self.correlate(self.image, 0, out)

    cdef void take_last_step(self) noexcept nogil:
        """Update the residual for the step last given to `gram_product`."""
        simd.axpy(self.n_rows, -1, self.image, self.residual)

    cdef Drift drift(self) noexcept nogil:
        cdef int i, n = self.n_rows
        cdef double* old = self.scaled_residual
        cdef double* new = self.image
        for i in range(n):
            new[i] = self.residual[i] * self.inverse_root[i]
        cdef double old_square = simd.dot(n, old, old)
        cdef double carry = simd.dot(n, old, new) / old_square if old_square else 0
        cdef double peak = 0
        for i in range(n):
            old[i] = new[i] - carry * old[i]
        for i in range(n if self.mass else 0):
            peak = max(peak, fabs(old[i] * self.root[i]))
        self.scaled_residual, self.image = new, old
        self.residual_length = sqrt(simd.dot(n, new, new))
        return Drift(carry, sqrt(simd.dot(n, old, old)), peak)

    cdef double gram_cost(self, int first) noexcept nogil:
        cdef double size = self.held.size
        if first == size:
            return 0
        return (blas_cost(self.n_rows * (size * size - <double>first * first))
                + stream_cost(self.n_rows * size))

    cdef int gram(self, int first, double* out, int ld) except -1 nogil:
        """Tasks are pairs of column panels, over a part of the rows if the pairs are few."""
        cdef int slot, part, size = self.held.size, n_new = size - first
        cdef double cost = LocalDesign.gram_cost(self, first)
        cdef int threads = self.team.parts(cost)
        cdef GramJob job
        job.design, job.first, job.out, job.ld = <void*>self, first, out, ld
        job.n_new_panels = (n_new + PANEL - 1) // PANEL
        job.n_old_panels = max((first + PANEL - 1) // PANEL, min(first // 32, 2 * threads - 2))
        cdef int n_pairs = count_pairs(&job)
        job.tile_rows = min(self.n_rows, max(FEWEST_TILE_ROWS, TILE_ENTRIES // size // 8 * 8))
        job.tile_size = <size_t>job.tile_rows * min(size, PANEL)
        job.n_parts = max(1, min((2 * threads - 1) // n_pairs, threads,
                                 self.n_rows // (4 * job.tile_rows)))
        reserve(self, &self.scratch, 2 * job.tile_size * self.team.size)
        cdef size_t part_size = <size_t>n_new * ld
        cdef double* parts = reserve(self, &self.partials, (job.n_parts - 1) * part_size)
        memset(parts, 0, (job.n_parts - 1) * part_size * sizeof(double))
        for slot in range(first, size):
            memset(out + <size_t>slot * ld, 0, (slot + 1) * sizeof(double))
        self.team.run(gram_task, &job, n_pairs * job.n_parts, cost)
        for part in range(job.n_parts - 1):
            for slot in range(first, size):
                simd.axpy(slot + 1, 1, parts + part * part_size + <size_t>(slot - first) * ld,
                          out + <size_t>slot * ld)
        return 0

    cdef object gram_root(self):
        cdef int row, size = self.held.size, height = max(FEWEST_TILE_ROWS, size)
        cdef double[::1, :] block
        root = np.empty((0, size))
        for row in range(0, self.n_rows, height):
            block = np.empty((min(height, self.n_rows - row), size), order="F")
            self.fill(Block(row, block.shape[0], self.held.features, 0, size), self.root,
                      &block[0, 0])
            root = qr(np.vstack([root, block]), mode="r", check_finite=False)[0][:size]
            self.team.poll()
        return root

    cdef int add_row_gram(self, const double* coefficients, double* out, int ld) except -1 nogil:
        """Add the sum of coefficients[slot] * z z', with root weights, to out's lower triangle."""
        cdef int features[FEWEST_TILE_ROWS]
        cdef double sizes[FEWEST_TILE_ROWS]
        cdef int n = self.n_rows, slot, count, k, i, sign
        cdef double* columns = reserve(self, &self.scratch, <size_t>n * FEWEST_TILE_ROWS)
        for sign in range(1, -2, -2):
            slot = 0
            while slot < self.held.size:
                count = 0
                while slot < self.held.size and count < FEWEST_TILE_ROWS:
                    if sign * coefficients[slot] > 0:
                        features[count] = self.held.features[slot]
                        sizes[count] = sqrt(fabs(coefficients[slot]))
                        count += 1
                    slot += 1
                self.fill(Block(0, n, &features[0], 0, count), self.root, columns)
                for k in range(count):
                    for i in range(n):
                        columns[<size_t>k * n + i] *= sizes[k]
                add_square("L", sign, Tile(columns, n, count, n, True), out, ld)
                self.team.poll()
        return 0


cdef int count_pairs(GramJob* job) noexcept nogil:
    return job.n_new_panels * job.n_old_panels + job.n_new_panels * (job.n_new_panels + 1) // 2


cdef Block panel(GramJob* job, int index) noexcept nogil:
    """The slots of a panel. Old slots' panels come first."""
    cdef int start = 0, count = job.first, n_panels = job.n_old_panels
    if index >= job.n_old_panels:
        index -= job.n_old_panels
        start, count, n_panels = job.first, (<Design>job.design).held.size - count, job.n_new_panels
    return Block(0, 0, NULL, start + share(count, index, n_panels),
                 share(count, index + 1, n_panels) - share(count, index, n_panels))


cdef void gram_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef GramJob* job = <GramJob*>context
    cdef int item, left, right
    for item in range(start, stop):
        left, right = item // job.n_parts, job.n_old_panels
        while left > right:
            left -= right + 1
            right += 1
        add_panel_pair(<LocalDesign>job.design, job, panel(job, left), panel(job, right),
                       item % job.n_parts, worker)


cdef void add_panel_pair(LocalDesign design, GramJob* job, Block left, Block right, int part,
                         int worker) noexcept nogil:
    cdef double* buffer = design.scratch.data + 2 * worker * job.tile_size
    cdef double* out = job.out + <size_t>right.first * job.ld + left.first
    if part:
        out = design.partials.data + left.first + job.ld * (
            <size_t>(part - 1) * (design.held.size - job.first) + right.first - job.first)
    cdef double scale = design.weights[0] if design.uniform else 1
    cdef int row = share(design.n_rows, part, job.n_parts)
    cdef int stop = share(design.n_rows, part + 1, job.n_parts)
    cdef Tile columns
    while row < stop and not design.team.cancelled(worker):
        left.row = right.row = row
        left.n_rows = right.n_rows = min(job.tile_rows, stop - row)
        columns = design.tile(right, not design.uniform, buffer)
        if left.first == right.first:
            add_square("U", scale, columns, out, job.ld)
        else:
            add_cross_product(scale, design.tile(left, not design.uniform, buffer + job.tile_size),
                              columns, out, job.ld)
        row += right.n_rows
