"""Coordinate sweeps on the working set's least-squares problem: on its Gram, or on its columns."""

cimport cython
from libc.math cimport fabs, sqrt
from libc.string cimport memset

from regcore._cost cimport stream_cost
from regcore._isa cimport simd
from regcore._memory cimport reserve
from regcore._penalty cimport Piece

# The calls that a sweep makes for each coordinate, in nanoseconds.
cdef double VISIT_COST = 10


cdef class Quadratic(Owner):
    """The loss as a quadratic in the held coefficients, whose Hessian is their Gram."""

    def __init__(self, Design design):
        self.design, self.held = design, design.held

    cdef double sweep(self, Penalty penalty, bint pinned_only,
                      double least_move) except -1 nogil:
        """Take a proximal gradient step on each block in turn, and return the distance moved.

        The step size is 1 / the trace of the block's Gram, so a lone coordinate is minimised
        exactly. With `pinned_only`, skip the coordinates that a Newton step can move. Steps
        shorter than `least_move` are not taken.
        """
        cdef int first = 0, width, k, slot
        cdef double* w = self.held.w
        cdef const double* norm = self.held.norm
        cdef double* z
        cdef double curvature, step, v = 0, moved = 0, descent = 0
        cdef Piece piece
        while first < self.held.size:
            width = penalty.block(self.held.features[first]).width
            curvature = 0
            for slot in range(first, first + width):
                curvature += norm[slot] * norm[slot]
            if curvature and not (
                pinned_only and penalty.piece(self.held.features[first], w[first], &piece)
            ):
                z = self.block.data if <size_t>width <= self.block.capacity else reserve(
                    self, &self.block, width)
                for k in range(width):
                    v = self.gradient_at(first + k)
                    z[k] = w[first + k] + v / curvature
                penalty.prox(self.held.features[first], z, 1 / curvature)
                for slot in range(first, first + width):
                    step = z[slot - first] - w[slot]
                    if step and fabs(step) * norm[slot] >= least_move:
                        if width > 1:
                            v = self.gradient_at(slot)
                        descent += step * (v - norm[slot] * norm[slot] * step / 2)
                        moved += (norm[slot] * step) * (norm[slot] * step)
                        w[slot] = z[slot - first]
                        self.move(slot, step)
            first += width
            if first % 64 == 0:
                self.design.team.poll()
        self.end_sweep()
        self.held.loss -= descent
        self.held.spread += sqrt(moved)
        return sqrt(moved)

    cdef int activate(self) except -1 nogil:
        """Catch up with the working set."""
        pass

    cdef double gradient_at(self, int slot) noexcept nogil:
        pass

    cdef void move(self, int slot, double step) noexcept nogil:
        pass

    cdef void end_sweep(self) noexcept nogil:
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


@cython.final
cdef class GramQuadratic(Quadratic):
    """Keeps the Gram, so that nothing costs time in proportion to the number of rows."""

    def __cinit__(self):
        self.is_gram = True

    cdef int activate(self) except -1 nogil:
        cdef int size = self.held.size, first = self.size
        cdef size_t ld = self.ld
        cdef double* old = self.gram
        if size == first:
            return 0
        if size > self.ld:
            self.ld = gram_capacity(size, self.design.n_features)
            self.gram = self.doubles(<size_t>self.ld * self.ld)
            self.design.team.copy(first, first, old, ld, self.gram, self.ld)
            self.release(old)
        self.design.symmetric_gram(first, self.gram, self.ld)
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
            self.end_sweep()

    cdef void end_sweep(self) noexcept nogil:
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


@cython.final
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

    cdef void end_sweep(self) noexcept nogil:
        self.columns.end_moves()
        self.stale = True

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
