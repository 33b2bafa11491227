"""The Cholesky factor of the Gram on the moving coordinates, carried along a path."""

cimport cython
from libc.math cimport fabs, sqrt
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memmove

from regcore._blas cimport Tile, add_square, cholesky
from regcore._cd cimport gram_capacity
from regcore._cost cimport blas_cost, stream_cost
from regcore._isa cimport simd
from regcore._memory cimport reserve

# Relative to the Gram's diagonal: the least shift, which keeps dependent columns factorable,
# and the pivot below which the face counts as singular.
cdef double LEAST_SHIFT = 1e-12
cdef double LEAST_REGULAR_PIVOT = 1e-9

cdef enum:
    # Features appended at once. Threads share the triangular solves.
    PANEL = 256


cdef struct Arrival:
    double size
    int slot


cdef struct Solve:
    double* lower
    int size
    int ld
    double* right
    int count


cdef class GramFactor(Preconditioner):
    """L L' = Gram + diag(shift), over the face's features in the order of their arrival.

    Features enter and leave in batches, each in one pass over L. A feature's shift is the
    penalty's curvature when it entered; as alpha falls conjugate gradients make up the difference,
    until their extra iterations have cost as much as a new factor.
    """

    def __init__(self, GramQuadratic source):
        self.source, self.held = source, source.held
        self.is_direct, self.has_rank, self.floor = True, True, LEAST_SHIFT
        self.position_of = self.ints(source.design.n_features, -1)

    @cython.final
    cdef inline int slot_at(self, int position) noexcept nogil:
        return self.held.slot_of[self.features[position]]

    @cython.final
    cdef inline bint stays(self, int position, Face face) noexcept nogil:
        return self.slot_at(position) >= 0 and face.free[self.slot_at(position)] != 0

    @cython.final
    cdef inline double wanted_shift(self, int slot, Face face) noexcept nogil:
        return max(face.curvature[slot], self.floor * self.held.norm[slot] * self.held.norm[slot])

    cdef double update_cost(self, Face face, bint* rebuild) noexcept nogil:
        cdef int position, slot
        cdef double size = 0, kept = 0, rotated = 0, ratio
        cdef bint outdated = False
        for slot in range(self.held.size):
            size += face.free[slot]
        for position in range(self.size - 1, -1, -1):
            if self.stays(position, face):
                kept += 1
                ratio = self.shift[position] / self.wanted_shift(self.slot_at(position), face)
                outdated |= not 0.25 < ratio < 4
            else:
                rotated += kept * (kept / 2 + 64)
        cdef double afresh = blas_cost(size * size * (size / 3 + 100))
        cdef double update = afresh - blas_cost(kept * kept * (kept / 3 + 100)) + stream_cost(
            2 * rotated)
        rebuild[0] = outdated or update + self.wasted > afresh
        return afresh if rebuild[0] else update

    cdef double cost(self, Face face, double sweep_cost) noexcept nogil:
        cdef bint rebuild
        # Iterations spent on a stale factor count toward the price of a new one.
        return max(self.update_cost(face, &rebuild) - self.wasted, 0) + 2 * sweep_cost

    cdef int prepare(self, Face face) except -1 nogil:
        cdef int slot, position, size
        cdef bint rebuild
        self.face = face
        self.update_cost(face, &rebuild)
        if rebuild:
            self.forget()
        self.remove_leavers()
        size = 0
        for slot in range(self.held.size):
            size += face.free[slot] != 0
        self.make_room(size)
        self.line_up()
        while self.size < size:
            if not self.append(min(size - self.size, PANEL)):
                # Rounding in the Gram has outweighed the shift.
                if self.floor > 1:
                    with gil:
                        raise FloatingPointError("the Gram matrix is not finite")
                self.floor *= 30
                self.forget()
                return self.prepare(face)
        self.is_singular = False
        for position in range(size):
            self.is_singular |= self.is_dependent(position)
        return 0

    cdef bint is_dependent(self, int position) noexcept nogil:
        return (self.lower[position * (<size_t>self.ld + 1)]
                < sqrt(max(LEAST_REGULAR_PIVOT, 30 * self.floor))
                * self.held.norm[self.slot_at(position)])

    cdef int count_dependent(self) noexcept nogil:
        cdef int position, slot, count = 0
        for position in range(self.size if self.is_singular else 0):
            slot = self.slot_at(position)
            # A feature that has left since may be the one that the others depended on.
            if slot < 0 or not self.held.w[slot]:
                count -= 1
            else:
                count += self.is_dependent(position)
        return max(count, 0)

    cdef void line_up(self) noexcept nogil:
        """Queue the arrivals, smallest last: those leave soonest, and leaving late is cheap."""
        cdef Arrival* arrivals = <Arrival*>self.work
        cdef int slot, k, count = 0
        for slot in range(self.held.size):
            if self.face.free[slot] and self.position_of[self.held.features[slot]] < 0:
                arrivals[count] = Arrival(fabs(self.held.w[slot]) * self.held.norm[slot], slot)
                count += 1
        qsort(arrivals, count, sizeof(Arrival), larger_first)
        for k in range(count):
            self.features[self.size + k] = self.held.features[arrivals[k].slot]
            self.shift[self.size + k] = self.wanted_shift(arrivals[k].slot, self.face)

    cdef void forget(self) noexcept nogil:
        cdef int position
        for position in range(self.size):
            self.position_of[self.features[position]] = -1
        self.size, self.wasted = 0, 0

    cdef int remove_leavers(self) except -1 nogil:
        """Delete the leavers' rows, and rotate their columns into the columns that follow."""
        cdef int position, k, n_leavers = 0, n_passed = 0, start, new
        cdef size_t ld = self.ld
        cdef int* leavers = <int*>self.work
        for position in range(self.size):
            if not self.stays(position, self.face):
                leavers[n_leavers] = position
                n_leavers += 1
        if not n_leavers:
            return 0
        leavers[n_leavers] = self.size
        cdef int size = self.size - n_leavers
        cdef double* spare = reserve(self, &self.panel, n_leavers * ld)
        cdef double* source
        cdef double* column
        cdef double* z
        cdef double pivot
        for position in range(self.size):
            source, new = self.lower + position * ld, position - n_passed
            if position == leavers[n_passed]:
                self.position_of[self.features[position]] = -1
                column = spare + n_passed * ld
                n_passed += 1
                start = position + 1
            else:
                self.features[new], self.shift[new] = self.features[position], self.shift[position]
                self.position_of[self.features[new]] = new
                column, start = self.lower + new * ld, position
            for k in range(n_passed, n_leavers + 1):
                if k:
                    memmove(column + start - k, source + start,
                            (leavers[k] - start) * sizeof(double))
                start = leavers[k] + 1
            if column != self.lower + new * ld:
                continue
            for k in range(n_passed):
                z = spare + k * ld + new
                pivot = sqrt(column[new] * column[new] + z[0] * z[0])
                simd.rotate(size - new - 1, column[new] / pivot, z[0] / pivot,
                            column + new + 1, z + 1)
                column[new] = pivot
            if position % 64 == 0:
                self.source.design.team.poll()
        self.size = size
        return 0

    cdef int make_room(self, int size) except -1 nogil:
        if self.lower and size <= self.ld:
            return 0
        cdef size_t ld = gram_capacity(size, self.source.design.n_features), k
        cdef double* lower = self.doubles(ld * (ld + 4))
        cdef double* shift = lower + ld * ld
        cdef int* features = <int*>(shift + ld)
        for k in range(<size_t>self.size):
            memcpy(lower + k * (ld + 1), self.lower + k * (self.ld + 1),
                   (self.size - k) * sizeof(double))
            shift[k], features[k] = self.shift[k], self.features[k]
        self.release(self.lower)
        self.ld, self.lower, self.shift, self.features = ld, lower, shift, features
        self.work = shift + 2 * ld
        return 0

    cdef int append(self, int count) except -1 nogil:
        """Extend the factor by the next features in line. Return 0 if a pivot is not positive."""
        cdef int i, k, old = self.size
        cdef size_t ld = self.ld
        cdef int* slots = <int*>self.work
        cdef double* right = reserve(self, &self.panel, count * ld if old else 0)
        cdef double* corner = self.lower + old * (ld + 1)
        cdef const double* row
        for i in range(old + count):
            slots[i] = self.slot_at(i)
        for k in range(count):
            row = self.source.gram + <size_t>slots[old + k] * self.source.ld
            for i in range(old):
                right[k * ld + i] = row[slots[i]]
            for i in range(k, count):
                corner[k * ld + i] = row[slots[old + i]]
            corner[k * ld + k] += self.shift[old + k]
        cdef Solve job = Solve(self.lower, old, ld, right, count)
        if old:
            self.source.design.team.run(solve_task, &job, (count + 15) // 16,
                                        blas_cost(<double>old * old * count))
            add_square("L", -1, Tile(right, ld, old, count, False), corner, ld)
        for i in range(old):
            for k in range(count):
                self.lower[i * ld + old + k] = right[k * ld + i]
        if not cholesky(count, corner, ld):
            return 0
        for i in range(old, old + count):
            self.position_of[self.features[i]] = i
        self.size += count
        self.source.design.team.poll()
        return 1

    cdef int apply(self, const double* residual, double* out) except -1 nogil:
        cdef int k
        for k in range(self.size):
            self.work[k] = residual[self.slot_at(k)]
        simd.solve_lower(self.size, self.lower, self.ld, 1, self.work, self.ld)
        simd.solve_upper(self.size, self.lower, self.ld, self.work)
        for k in range(self.held.size):
            out[k] = 0
        for k in range(self.size):
            out[self.slot_at(k)] = self.work[k]
        return 0

    cdef double damping(self, int slot) noexcept nogil:
        return self.wanted_shift(slot, self.face) - self.face.curvature[slot]

    cdef bint excess_curvature(self, double* out) noexcept nogil:
        cdef int k
        for k in range(self.held.size):
            out[k] = 0
        for k in range(self.size):
            out[self.slot_at(k)] = self.face.curvature[self.slot_at(k)] - self.shift[k]
        return True

    cdef void charge(self, int n_iterations) noexcept nogil:
        cdef int position
        cdef bint stale = False
        for position in range(self.size):
            stale |= self.shift[position] != self.wanted_shift(self.slot_at(position), self.face)
        if stale and n_iterations > 1:
            self.wasted += (n_iterations - 1) * stream_cost(self.size * (self.size + 100.0))


cdef int larger_first(const void* left, const void* right) noexcept nogil:
    cdef Arrival a = (<const Arrival*>left)[0], b = (<const Arrival*>right)[0]
    return a.slot - b.slot if a.size == b.size else 1 if a.size < b.size else -1


cdef void solve_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef Solve* job = <Solve*>context
    cdef int first
    for first in range(16 * start, 16 * stop, 32):
        simd.solve_lower(job.size, job.lower, job.ld, min(32, job.count - first, 16 * stop - first),
                         job.right + <size_t>first * job.ld, job.ld)
