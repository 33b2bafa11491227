"""Several targets share one Gram G: their Hessian is G for each, and is never formed."""

cimport cython
from libc.string cimport memset

from regcore._blas cimport cholesky
from regcore._cost cimport blas_cost, cholesky_cost
from regcore._isa cimport Lines, simd
from regcore._memory cimport reserve
from regcore._outputs cimport Outputs

# Relative to the Gram's diagonal: keeps dependent columns factorable.
cdef double LEAST_SHIFT = 1e-11


cdef struct Product:
    # The Gram's rows, and by output the steps in its first `count` columns and their images.
    Lines gram
    int count
    Lines steps
    double* images


@cython.final
cdef class SharedGram(GramQuadratic):
    """Row r of the Gram serves the slots from r * n_outputs on.

    A sweep finds each gradient from the moves before it, and updates v at its end, by one product.
    """

    def __cinit__(self, Outputs design):
        self.source, self.n_outputs = design.base, design.n_outputs

    cdef int activate(self) except -1 nogil:
        GramQuadratic.activate(self)
        cdef size_t count = <size_t>self.ld * self.n_outputs
        memset(reserve(self, &self.moves, 2 * count), 0, 2 * count * sizeof(double))
        return 0

    cdef void keep(self, int count, const int* slots) noexcept nogil:
        cdef int k
        cdef int* rows = <int*>self.moves.data
        count //= self.n_outputs
        while count and slots[(count - 1) * self.n_outputs] >= self.size * self.n_outputs:
            count -= 1
        for k in range(count):
            rows[k] = slots[k * self.n_outputs] // self.n_outputs
        GramQuadratic.keep(self, count, rows)

    cdef double gradient_at(self, int slot) noexcept nogil:
        cdef size_t row = slot // self.n_outputs, k = slot % self.n_outputs
        return self.held.v[slot] - simd.dot(self.n_moved, self.gram + row * self.ld,
                                            self.moves.data + k * self.ld)

    cdef void block_gradient(self, int first, int width, double* out) noexcept nogil:
        cdef int k
        for k in range(width // self.n_outputs):
            simd.dots(self.n_moved, self.n_outputs, self.moves.data, self.ld,
                      self.gram + <size_t>(first // self.n_outputs + k) * self.ld,
                      out + k * self.n_outputs)
        for k in range(width):
            out[k] = self.held.v[first + k] - out[k]

    cdef void move(self, int slot, double step) noexcept nogil:
        cdef int row = slot // self.n_outputs
        self.moves.data[<size_t>(slot % self.n_outputs) * self.ld + row] += step
        self.n_moved = max(self.n_moved, row + 1)

    cdef void move_block(self, int first, int width, const double* steps,
                         double* v) noexcept nogil:
        cdef size_t k, r, other, count = self.n_outputs, row = first // count
        cdef size_t n_rows = width // count
        cdef double entry
        for r in range(n_rows):
            for k in range(count):
                self.moves.data[k * self.ld + row + r] += steps[r * count + k]
            for other in range(n_rows):
                entry = self.gram[(row + r) * self.ld + row + other]
                for k in range(count):
                    v[other * count + k] -= entry * steps[r * count + k]
        self.n_moved = max(self.n_moved, <int>(row + n_rows))

    cdef int end_sweep(self) except -1 nogil:
        return self.apply_moves(-1, self.held.v)

    cdef int product(self, const double* step, double* out) except -1 nogil:
        cdef size_t k, r, count = self.n_outputs
        for r in range(self.size):
            for k in range(count):
                self.moves.data[k * self.ld + r] = step[r * count + k]
        memset(out, 0, self.held.size * sizeof(double))
        self.n_moved = self.size
        return self.apply_moves(1, out)

    cdef int apply_moves(self, double scale, double* out) except -1 nogil:
        """Add the Gram times the moves to `out`, and forget them."""
        cdef size_t k, r, count = self.n_outputs, ld = self.ld
        cdef double* images = self.moves.data + count * ld
        cdef Product job = Product(Lines(self.gram, ld, self.size), self.n_moved,
                                   Lines(self.moves.data, ld, count), images)
        self.design.team.run(product_task, &job, (self.size + 15) // 16,
                             blas_cost(2.0 * self.n_moved * self.held.size))
        for r in range(self.size):
            for k in range(count):
                out[r * count + k] += scale * images[k * ld + r]
        memset(self.moves.data, 0, 2 * count * ld * sizeof(double))
        self.n_moved = 0
        return 0

    cdef double sweep_cost(self) noexcept nogil:
        return self.held.size * (5 + blas_cost(2.0 * self.size))


cdef void product_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef Product* job = <Product*>context
    cdef size_t first = 16 * start, ld = job.gram.ld
    cdef Lines rows = Lines(job.gram.data + first * ld, ld, min(16 * stop, job.gram.count) - first)
    simd.dots_each(job.count, rows, job.steps, Lines(job.images + first, ld, job.steps.count))


@cython.final
cdef class SharedFactor(Preconditioner):
    """L L' = G + diag(shift), over the features that have a moving output, serves every output."""

    def __init__(self, SharedGram source):
        self.source, self.held, self.is_direct = source, source.held, True

    cdef double wanted_shift(self, int row, Face face) noexcept nogil:
        """Or 0, if the row's feature does not move."""
        cdef int slot, first = row * self.source.n_outputs
        cdef double shift = 0
        for slot in range(first, first + self.source.n_outputs):
            if face.free[slot]:
                shift = max(shift, face.curvature[slot], LEAST_SHIFT * self.held.norm[slot] ** 2)
        return shift

    cdef bint fits(self, Face face) noexcept nogil:
        cdef int row, position = 0
        cdef double shift
        for row in range(self.source.size):
            if shift := self.wanted_shift(row, face):
                if not (position < self.size and 0.25 < shift / self.shift[position] < 4
                        and self.features[position] == self.source.source.held.features[row]):
                    return False
                position += 1
        return position == self.size

    cdef void forget(self) noexcept nogil:
        self.size = 0

    cdef double cost(self, Face face, double sweep_cost) noexcept nogil:
        return 2 * sweep_cost + (0 if self.fits(face) else cholesky_cost(self.source.size))

    cdef int prepare(self, Face face) except -1 nogil:
        cdef size_t i, j, size = 0
        cdef int row
        cdef const int* row_of = self.source.source.held.slot_of
        cdef double caution = 1
        self.face = face
        if self.fits(face):
            return 0
        self.shift = reserve(self, &self.by_feature, 2 * <size_t>self.source.size)
        self.features = <int*>(self.shift + self.source.size)
        for row in range(self.source.size):
            self.shift[size] = self.wanted_shift(row, face)
            self.features[size] = self.source.source.held.features[row]
            size += self.shift[size] != 0
        self.size = size
        cdef double* lower = reserve(self, &self.lower, size * size)
        while size and caution < 1e12:
            for j in range(size):
                for i in range(j, size):
                    lower[j * size + i] = self.source.gram[
                        <size_t>row_of[self.features[j]] * self.source.ld
                        + row_of[self.features[i]]]
                lower[j * (size + 1)] += max(self.shift[j],
                                             caution * LEAST_SHIFT * lower[j * (size + 1)])
            if cholesky(size, lower, size):
                break
            # Rounding in the Gram has outweighed the shift.
            caution *= 30
        return self.source.design.team.poll()

    cdef int apply(self, const double* residual, double* out) except -1 nogil:
        cdef size_t i, k, slot, size = self.size, count = self.source.n_outputs
        cdef const int* row_of = self.source.source.held.slot_of
        cdef double* vectors = reserve(self, &self.vectors, size * count)
        memset(out, 0, self.held.size * sizeof(double))
        for i in range(size):
            for k in range(count):
                vectors[k * size + i] = residual[row_of[self.features[i]] * count + k]
        simd.solve_lower(size, self.lower.data, size, count, vectors, size)
        for k in range(count):
            simd.solve_upper(size, self.lower.data, size, vectors + k * size)
            for i in range(size):
                slot = row_of[self.features[i]] * count + k
                out[slot] = self.face.free[slot] * vectors[k * size + i]
        return 0

    cdef double damping(self, int slot) noexcept nogil:
        return max(LEAST_SHIFT * self.held.norm[slot] ** 2 - self.face.curvature[slot], 0)
