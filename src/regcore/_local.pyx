"""What designs whose rows are all in this process share: the target, weights and residual."""

from libc.math cimport fabs, sqrt
from libc.string cimport memcmp, memset

import numpy as np
from scipy.linalg import qr

from regcore._blas cimport Tile, add_square
from regcore._isa cimport Drift, simd
from regcore._memory cimport reserve

cdef enum:
    # Rows, or columns, that are copied out for one call of LAPACK or BLAS.
    BATCH = 256


cdef class LocalDesign(Design):
    """Adds the column kernel's operations to the seam. `residual` includes the row weights.

    `gram_roots` are the roots of the Gram's row weights, which only a `Model` makes differ.
    """

    cdef int start(self, y, weights) except -1:
        cdef int i, n = self.n_rows
        cdef const double[::1] given
        self.uniform = weights is None
        self.weights, self.root = self.doubles(n), self.doubles(n)
        self.inverse_root, self.gram_roots = self.doubles(n), self.root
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
        self.null_loss = self.find_residual()

    @property
    def centred_target(self):
        return np.array(<double[:self.n_rows]>self.target)

    def times(self, const int[::1] features, const double[::1] w):
        """The sum of w times these columns. No solver can use the design afterwards."""
        cdef double[::1] out = np.empty(self.n_rows)
        self.ensure_held(features)
        with nogil:
            self.multiply(&w[0], &out[0])
        return out.base

    def transposed_times(self, const int[::1] features, const double[::1] vector):
        """Each of these columns times a vector. No solver can use the design afterwards."""
        cdef double[::1] out = np.empty(features.shape[0])
        self.ensure_held(features)
        with nogil:
            self.correlate(&vector[0], 0, &out[0])
        return out.base

    def scan(self, const double[:, ::1] vectors):
        """Each vector times every column. They must sum to zero if the columns are centred."""
        cdef const int[::1] features = np.arange(self.n_features, dtype=np.intc)
        cdef double[:, ::1] out = np.empty((vectors.shape[0], self.n_features))
        with nogil:
            self.scan_each(vectors.shape[0], &vectors[0, 0], self.n_features, &features[0],
                           &out[0, 0])
        return out.base

    cdef int ensure_held(self, const int[::1] features) except -1:
        if features.shape[0] != self.held.size or memcmp(
            &features[0], self.held.features, self.held.size * sizeof(int)
        ):
            self.hold_only(features)
        return 0

    cdef int reserve_columns(self) except -1 nogil:
        """Get ready for `column_gradient` and `column_move`."""
        pass

    cdef double column_gradient(self, int slot) noexcept nogil:
        pass

    cdef void column_move(self, int slot, double step) noexcept nogil:
        """Update the residual for a step in one coefficient. Call `end_moves` after a series."""
        pass

    cdef void block_gradient(self, int first, int width, double* out) noexcept nogil:
        cdef int k
        for k in range(width):
            out[k] = self.column_gradient(first + k)

    cdef void block_move(self, int first, int width, const double* steps, double* v) noexcept nogil:
        """`column_move` each slot of a block, and bring its own gradient `v` up to date."""
        cdef int k
        for k in range(width):
            if steps[k]:
                self.column_move(first + k, steps[k])
        self.block_gradient(first, width, v)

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

    # ---- For `Outputs`. These columns are z + lag, since it centres them itself.

    cdef View view(self, int slot) noexcept nogil:
        """Valid until the next call, and only after `reserve_columns`."""
        pass

    cdef int split(self, int first, int part, int n_parts) noexcept nogil:
        """Where a part of the slots from `first` on begins, if the parts have equal entries."""
        pass

    cdef double lag_of(self, int slot) noexcept nogil:
        return 0

    cdef int weighted_sums(self, const double* weights, int first, double* sums,
                           double* squares) except -1 nogil:
        """Of each column and its square, for the slots from `first` on."""
        pass

    cdef int weighted_gram(self, const double* weights, const double* root, int first, double* out,
                           int ld) except -1 nogil:
        """As `gram`, under other weights."""
        pass

    cdef int multiply_each(self, int count, const double* w, double* out) except -1 nogil:
        """`multiply` for several vectors, one after another."""
        pass

    cdef int correlate_each(self, int count, const double* vectors, double* out) except -1 nogil:
        """The transpose of `multiply_each`, for vectors that sum to zero if it is centred."""
        pass

    cdef int scan_each(self, int count, const double* vectors, int n_listed, const int* features,
                       double* out) except -1 nogil:
        """Likewise out[k * n_features + j] = z_j . vector k, for any features j."""
        pass

    # ---- Least squares

    cdef double evaluate(self, const double* w) except? -1 nogil:
        self.multiply(w, self.image)
        return self.find_residual()

    cdef double find_residual(self) noexcept nogil:
        """For the predictor in `image`. Returns the loss."""
        cdef int i, n = self.n_rows
        for i in range(n):
            self.residual[i] = self.target[i] - self.image[i]
        cdef double loss = simd.weighted_dot(n, self.weights, self.residual, self.residual) / 2
        for i in range(n):
            self.residual[i] *= self.weights[i]
        return loss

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

    cdef object gram_root(self, bint with_target):
        cdef int i, row, size = self.held.size + with_target, height = max(BATCH, size)
        cdef double[::1, :] block
        root = np.empty((0, size))
        for row in range(0, self.n_rows, height):
            block = np.empty((min(height, self.n_rows - row), size), order="F")
            self.fill(Block(row, block.shape[0], self.held.features, 0, self.held.size),
                      self.gram_roots, &block[0, 0])
            for i in range(block.shape[0] if with_target else 0):
                block[i, size - 1] = self.target[row + i] * self.gram_roots[row + i]
            root = qr(np.vstack([root, block]), mode="r", check_finite=False)[0][:size]
            self.team.poll()
        return root

    cdef int add_row_gram(self, const double* coefficients, double* out, int ld) except -1 nogil:
        """Add the sum of coefficients[slot] * z z', with root weights, to out's lower triangle."""
        cdef int features[BATCH]
        cdef double sizes[BATCH]
        cdef int n = self.n_rows, slot, count, k, i, sign
        cdef double* columns = reserve(self, &self.scratch, <size_t>n * BATCH)
        for sign in range(1, -2, -2):
            slot = 0
            while slot < self.held.size:
                count = 0
                while slot < self.held.size and count < BATCH:
                    if sign * coefficients[slot] > 0:
                        features[count] = self.held.features[slot]
                        sizes[count] = sqrt(fabs(coefficients[slot]))
                        count += 1
                    slot += 1
                self.fill(Block(0, n, &features[0], 0, count), self.gram_roots, columns)
                for k in range(count):
                    for i in range(n):
                        columns[<size_t>k * n + i] *= sizes[k]
                add_square("L", sign, Tile(columns, n, count, n, True), out, ld)
                self.team.poll()
        return 0
