"""Coordinate sweeps on the working set's least-squares problem: on its Gram, or on its columns."""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memset

from regcore._cost cimport stream_cost
from regcore._isa cimport simd
from regcore._memory cimport reserve
from regcore._penalty cimport Piece, creep, is_tie
from regcore._prox cimport clip

cdef enum:
    MOST_BLOCK_STEPS = 20

# A proximal step descends if it meets less than twice the curvature that it assumed.
cdef double OVERSHOOT = 1.6
# The calls that a sweep makes for each coordinate, in nanoseconds.
cdef double VISIT_COST = 10


cdef class Quadratic(Owner):
    """The loss as a quadratic in the held coefficients, whose Hessian is their Gram."""

    def __init__(self, Design design):
        self.design, self.held = design, design.held

    cdef double sweep(self, Penalty penalty, bint pinned_only,
                      double least_move) except -1 nogil:
        """Minimise over each coordinate or block in turn, and return the distance moved.

        With `pinned_only`, skip the coordinates that a Newton step can move. Steps shorter than
        `least_move` are not taken. Neither applies to blocks.
        """
        cdef int slot = 0, width = 1, n_visited = 0
        cdef double* w = self.held.w
        cdef const int* features = self.held.features
        cdef double curvature, inverse, step, v, z, moved = 0
        cdef Piece piece
        while slot < self.held.size:
            curvature = self.held.norm[slot] * self.held.norm[slot]
            if penalty.has_blocks:
                width = penalty.width(features[slot])
            if width > 1:
                moved += self.visit_block(penalty, slot, width)
            elif curvature and not (pinned_only and penalty.piece(features[slot], w[slot], &piece)):
                v, inverse = self.gradient_at(slot), penalty.step_share / curvature
                z = w[slot] + v * inverse
                if not creep(penalty, features[slot], w[slot], v, 1 / curvature, &z):
                    penalty.prox(features + slot, &z, &inverse)
                step = z - w[slot]
                if step and fabs(step) * self.held.norm[slot] >= least_move and (
                    penalty.is_convex
                    or not is_tie(penalty, features + slot, w[slot], z, v, curvature)
                ):
                    self.held.loss -= step * (v - curvature * step / 2)
                    moved += curvature * step * step
                    w[slot] = z
                    self.move(slot, step)
            slot, n_visited = slot + width, n_visited + 1
            if n_visited % 64 == 0 or width > 64:
                self.design.team.poll()
        self.end_sweep()
        self.held.spread += sqrt(moved)
        return sqrt(moved)

    cdef double visit_block(self, Penalty penalty, int first, int width) except -1 nogil:
        """Take a proximal step as if the block's columns were orthogonal, and return its square.

        A step that meets far more curvature than it assumed is replaced by one that assumes that.
        """
        cdef double* w = self.held.w + first
        cdef const double* norm = self.held.norm + first
        cdef double* v = reserve(self, &self.block, 5 * <size_t>width)
        cdef double* z = v + width
        cdef double* steps = z + width
        cdef double* start = steps + width
        cdef double* first_v = start + width
        cdef double caution = 1, assumed = 0, pull = 0, curvature = 0, step
        cdef bint moves
        cdef int k, _
        self.block_gradient(first, width, v)
        memcpy(start, w, width * sizeof(double))
        memcpy(first_v, v, width * sizeof(double))
        for _ in range(MOST_BLOCK_STEPS):
            for k in range(width):
                steps[k] = 1 / (caution * norm[k] * norm[k] or 1)
                z[k] = start[k] + first_v[k] * steps[k]
            penalty.prox(self.held.features + first, z, steps)
            moves = False
            for k in range(width):
                steps[k], w[k] = z[k] - w[k], z[k]
                moves |= steps[k] != 0
            if not moves:
                break
            self.move_block(first, width, steps, v)
            assumed = pull = curvature = 0
            for k in range(width):
                step = w[k] - start[k]
                assumed += (norm[k] * step) * (norm[k] * step)
                pull, curvature = pull + first_v[k] * step, curvature + (first_v[k] - v[k]) * step
            curvature = clip(curvature, 0, width * assumed)
            if curvature <= OVERSHOOT * caution * assumed:
                break
            caution = curvature / assumed
        self.held.loss -= pull - curvature / 2
        # Rounding is in proportion to the longest step, though it was taken back.
        return assumed * caution * caution

    cdef void block_gradient(self, int first, int width, double* out) noexcept nogil:
        cdef int k
        for k in range(width):
            out[k] = self.gradient_at(first + k)

    cdef void move_block(self, int first, int width, const double* steps,
                         double* v) noexcept nogil:
        """`move` each slot of a block, and bring its own gradient `v` up to date."""
        cdef int k
        for k in range(width):
            if steps[k]:
                self.move(first + k, steps[k])
        self.block_gradient(first, width, v)

    cdef void take(self, const double* point, const double* step,
                   const double* image) noexcept nogil:
        """Move to `point` by the step last given to `product`, which is finer than w can record."""
        cdef int size = self.held.size
        self.held.loss -= simd.dot(size, step, self.held.v) - simd.dot(size, step, image) / 2
        self.held.spread += self.held.length(step)
        simd.axpy(size, -1, image, self.held.v)
        memcpy(self.held.w, point, size * sizeof(double))
        self.take_last_step()

    cdef int try_step(self, Penalty penalty, double* point, double* step, double* image,
                      int n_halvings) except -1 nogil:
        """Take a step if it descends, or else the first of its halves that does.

        Returns 2 for the whole step, 1 for a part, and 0 for none. The arrays are overwritten.
        """
        cdef int slot, count, size = self.held.size
        cdef double before = penalty.value(size, self.held.features, self.held.w), gain
        self.product(step, image)
        cdef double pull = simd.dot(size, step, self.held.v), share = 1
        cdef double curvature = simd.dot(size, step, image)
        for count in range(1 + n_halvings):
            gain = share * (pull - share * curvature / 2) + (
                before - penalty.value(size, self.held.features, point))
            if -8 * DBL_EPSILON * before <= gain < INFINITY:
                if count:
                    self.product(step, image)
                self.take(point, step, image)
                return 1 + (not count)
            share /= 2
            for slot in range(size):
                step[slot] /= 2
                point[slot] = self.held.w[slot] + step[slot]
        return 0

    cdef int activate(self) except -1 nogil:
        """Catch up with the working set."""
        pass

    cdef double gradient_at(self, int slot) noexcept nogil:
        pass

    cdef void move(self, int slot, double step) noexcept nogil:
        pass

    cdef int end_sweep(self) except -1 nogil:
        pass

    cdef int refresh(self) except -1 nogil:
        """Bring the working set's `v` up to date after sweeps."""
        pass

    cdef int product(self, const double* step, double* out) except -1 nogil:
        """out = Gram @ step."""
        pass

    cdef void take_last_step(self) noexcept nogil:
        """Take note that w and v have moved by the step last given to `product`."""
        pass

    cdef int publish(self) except -1 nogil:
        """Bring the design's residual up to date."""
        pass

    cdef double sweep_cost(self) noexcept nogil:
        pass


cdef struct Product:
    const double* gram
    int size
    int ld
    const double* step
    double* out


cdef class GramQuadratic(Quadratic):
    """Keeps the Gram of `source`, so that no cost is in proportion to the number of rows."""

    def __cinit__(self, Design design):
        self.is_gram, self.source = True, design

    cdef int activate(self) except -1 nogil:
        cdef int size = self.source.held.size, first = self.size
        cdef size_t ld = self.ld
        cdef double* old = self.gram
        if size == first:
            return 0
        if size > self.ld:
            self.ld = gram_capacity(size, self.source.n_features)
            self.gram = self.doubles(<size_t>self.ld * self.ld)
            self.design.team.copy(first, first, old, ld, self.gram, self.ld)
            self.release(old)
        self.source.symmetric_gram(first, self.gram, self.ld)
        self.size = size
        return 0

    cdef void keep(self, int count, const int* slots) noexcept nogil:
        cdef int s, t
        cdef size_t ld = self.ld
        while count and slots[count - 1] >= self.size:
            count -= 1
        for s in range(count):
            for t in range(count):
                self.gram[s * ld + t] = self.gram[slots[s] * ld + slots[t]]
        self.size = count

    cdef double gradient_at(self, int slot) noexcept nogil:
        cdef int k
        cdef double v = self.held.v[slot]
        for k in range(self.n_waiting):
            v += self.waiting_steps[k] * self.waiting_rows[k][slot]
        return v

    cdef void move(self, int slot, double step) noexcept nogil:
        # Four rows at a time stream from memory far faster than one.
        self.waiting_rows[self.n_waiting] = self.gram + <size_t>slot * self.ld
        self.waiting_steps[self.n_waiting] = -step
        self.n_waiting += 1
        if self.n_waiting == 4:
            self.catch_up()

    cdef int end_sweep(self) except -1 nogil:
        self.catch_up()
        return 0

    cdef void catch_up(self) noexcept nogil:
        simd.add_vectors(self.size, self.n_waiting, self.waiting_rows, self.waiting_steps,
                         self.held.v)
        self.n_waiting = 0

    cdef int product(self, const double* step, double* out) except -1 nogil:
        cdef Product job = Product(self.gram, self.size, self.ld, step, out)
        cdef int slot, n_steps = 0
        for slot in range(self.size):
            n_steps += step[slot] != 0
        cdef double cost = stream_cost(<double>n_steps * self.size)
        return self.design.team.run(product_task, &job, (self.size + 511) // 512, cost)

    cdef int publish(self) except -1 nogil:
        self.design.evaluate(self.held.w)
        return 0

    cdef double sweep_cost(self) noexcept nogil:
        return self.held.size * VISIT_COST + stream_cost(
            <double>self.held.size * self.held.support_size())


cdef void product_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef Product* job = <Product*>context
    cdef int first = 512 * start, count = min(job.size, 512 * stop) - first
    memset(job.out + first, 0, count * sizeof(double))
    simd.combine(count, job.size, job.gram + first, job.ld, job.step, job.out + first)


cdef class ColumnQuadratic(Quadratic):
    """Keeps the design's residual, so that a coordinate costs only its column's entries."""

    def __cinit__(self, LocalDesign design):
        self.columns = design

    cdef int activate(self) except -1 nogil:
        return self.columns.reserve_columns()

    cdef double gradient_at(self, int slot) noexcept nogil:
        return self.columns.column_gradient(slot)

    cdef void move(self, int slot, double step) noexcept nogil:
        self.columns.column_move(slot, step)

    cdef void block_gradient(self, int first, int width, double* out) noexcept nogil:
        self.columns.block_gradient(first, width, out)

    cdef void move_block(self, int first, int width, const double* steps,
                         double* v) noexcept nogil:
        self.columns.block_move(first, width, steps, v)

    cdef int end_sweep(self) except -1 nogil:
        self.columns.end_moves()
        self.stale = True
        return 0

    cdef int refresh(self) except -1 nogil:
        if self.stale:
            self.columns.gradient(0, self.held.v)
        self.stale = False
        return 0

    cdef int product(self, const double* step, double* out) except -1 nogil:
        return self.columns.gram_product(step, out)

    cdef void take_last_step(self) noexcept nogil:
        self.columns.take_last_step()

    cdef double sweep_cost(self) noexcept nogil:
        return self.held.size * VISIT_COST + 2 * self.columns.pass_cost()
