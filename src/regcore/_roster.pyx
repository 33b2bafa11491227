"""Which features enter the working set, and which leave."""

cimport cython
from libc.math cimport INFINITY, sqrt

from regcore._screen cimport pressure

cdef enum:
    FEWEST_CHANGES = 32

# A held feature is idle if it would stay at rest down to this fraction of alpha.
cdef double IDLE_PRESSURE = 0.92
cdef double UNKNOWN = INFINITY


@cython.final
cdef class Roster(Owner):
    """Keeps the working set, the screen, the design and the Gram in step."""

    def __init__(self, Screen screen, Method method):
        self.screen, self.method, self.penalty = screen, method, screen.penalty
        self.design, self.held = screen.design, screen.design.held
        self.kept = <int*>self.allocate(self.design.n_features * sizeof(int))
        self.needs_gradients = True

    cdef Span group(self, int feature) noexcept nogil:
        """The features that enter and leave with this one."""
        cdef int width = self.design.n_outputs
        cdef Span block = self.penalty.block(feature)
        return block if block.width >= width else Span(feature - feature % width, width)

    cdef void hold(self, int feature) noexcept nogil:
        """Add a feature's group, with its gradient if that is known. `announce` must follow."""
        cdef Span block = self.group(feature)
        cdef int j, place
        if self.held.slot_of[feature] >= 0:
            return
        cdef bint is_ordered = self.penalty.block(feature).width > 1
        for place in range(block.first, block.first + block.width):
            j = self.penalty.order[place] if is_ordered else feature - feature % block.width + (
                place - block.first)
            self.held.add(j, self.design.norm[j])
            if self.needs_gradients:
                self.held.v[self.held.size - 1] = self.screen.gradient_of(j)
            self.screen.close(j)

    cdef void hold_unscreenable(self) noexcept nogil:
        cdef int j
        if self.penalty.can_screen_all():
            return
        for j in range(self.design.n_features):
            if self.held.slot_of[j] < 0 and not self.penalty.can_screen(j) and (
                self.design.norm[j] or not self.penalty.rests_at_zero(j)
            ):
                self.hold(j)

    cdef void hold_all_if_cheaper(self, int n_entering) noexcept nogil:
        cdef int j
        if self.screen.n_outside and self.method.wants_all_features(self.held.size + n_entering):
            for j in range(self.design.n_features):
                self.hold(j)

    cdef int announce(self) except -1 nogil:
        """Tell the design of the newly held features, and complete their gradients."""
        cdef int slot, first = self.n_announced
        if first == self.held.size:
            return 0
        self.n_announced = self.held.size
        self.design.hold(first)
        # The new gradients come from a residual with rounding of its own.
        self.held.spread = max(self.held.spread, self.held.length(self.held.w))
        for slot in range(first, self.held.size):
            if self.held.v[slot] == UNKNOWN:
                return self.design.gradient(first, self.held.v)
        return 0

    cdef double crowding(self) noexcept nogil:
        """The nonzero coefficients, or blocks, over the number of rows."""
        cdef int slot, first = 0, width, count = 0
        if not self.penalty.has_blocks:
            return self.held.support_size() / <double>self.design.n_rows
        while first < self.held.size:
            width = self.penalty.block(self.held.features[first]).width
            for slot in range(first, first + width):
                if self.held.w[slot]:
                    count += 1
                    break
            first += width
        return count / <double>self.design.n_rows

    cdef int limit(self) noexcept nogil:
        """How many to admit at once: the support again, or more if few have come in vain.

        Fewer as the support nears the number of rows, where it changes rather than grows.
        """
        cdef int n = self.design.n_rows
        cdef int support = <int>(self.crowding() * n + 0.5), room = abs(n - support)
        cdef Py_ssize_t growth = 2 if 3.0 * self.held.support_size() > 2.0 * self.held.size else 1
        # The Gram of the square root of p features costs about as much as a scan.
        cdef Py_ssize_t wanted = max(growth * support, <int>sqrt(
            self.screen.n_outside if self.penalty.has_blocks else self.design.n_features))
        return max(FEWEST_CHANGES, min(wanted, room // 5 + support // 10))

    cdef int admit(self, int limit) except -1 nogil:
        """Hold the best of the screen's doubtful features. Return whether some were left out."""
        cdef int k
        if not self.screen.n_doubtful:
            return False
        cdef bint was_cut = self.screen.shortlist(self.penalty.alpha, limit)
        self.hold_all_if_cheaper(
            self.screen.n_doubtful * self.penalty.block(self.screen.doubtful[0]).width)
        for k in range(self.screen.n_doubtful):
            self.hold(self.screen.doubtful[k])
        self.announce()
        return was_cut and self.screen.n_outside > 0

    cdef int evict_idle(self, double alpha) except -1 nogil:
        """Drop the blocks that are far from moving at the alpha last solved, if that will pay."""
        cdef int j, first = 0, slot, width, n_kept = 0, size = self.held.size
        cdef bint is_idle
        if not self.screen.n_doubtful or (not self.method.horizon and size // 4 >= (
            self.screen.n_doubtful * self.penalty.block(self.screen.doubtful[0]).width
        )):
            return 0
        while first < size:
            width, is_idle = self.group(self.held.features[first]).width, True
            for slot in range(first, first + width):
                j = self.held.features[slot]
                is_idle = is_idle and not self.held.w[slot] and self.penalty.can_screen(j)
            is_idle = is_idle and self.penalty.pressure(
                width, self.held.features + first, self.held.v + first) < IDLE_PRESSURE * alpha
            for slot in range(first, first + (0 if is_idle else width)):
                self.kept[n_kept] = slot
                n_kept += 1
            first += width
        if size - n_kept < max(FEWEST_CHANGES, size // 8):
            return 0
        first = 0
        for slot in range(size):
            if first < n_kept and self.kept[first] == slot:
                first += 1
            else:
                self.screen.reopen(self.held.features[slot])
        self.method.keep(n_kept, self.kept)
        self.held.keep(n_kept, self.kept)
        self.n_announced = n_kept
        return self.design.keep(n_kept, self.kept)

    cdef double greatest_pressure(self) noexcept nogil:
        """The alpha at which the first of the held or doubtful zero coefficients would move."""
        cdef int k, first = 0, width
        cdef double most = 0
        for k in range(self.screen.n_doubtful):
            most = max(most, pressure(self.screen, self.screen.doubtful[k], 0))
        while first < self.held.size:
            width = self.penalty.block(self.held.features[first]).width
            for k in range(first, first + width):
                if self.held.w[k]:
                    break
            else:
                most = max(most, self.penalty.pressure(width, self.held.features + first,
                                                       self.held.v + first))
            first += width
        return most
