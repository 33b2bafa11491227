"""Local search among a pool of features, each move fully refitted."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

import numpy as np

from regcore._isa cimport Candidates, Leaver, Lines, simd
from regcore._memory cimport Scratch, reserve
from regcore._tableau cimport Rows, Tableau, line_of
from regcore._team cimport Team

cdef enum:
    MOST_KICKED = 8
    # A descent makes at most so many moves for each member, should rounding keep it going.
    MOST_MOVES = 20

# A move must gain this much of the target's sum of squares. Less could be rounding, and would make
# the choice between equal columns depend on how they are stored.
cdef double LEAST_GAIN = 1e-13
least_gain = LEAST_GAIN


@cython.final
cdef class Exchange(Tableau):
    """Lowers the residual plus the members' prices, with at most `most` members that may leave.

    A descent adds, drops and swaps features until no one such move gains. A kick then forces a few
    members out, or a few strangers in, and descends again; its result is kept if it is better. The
    kicks are the same from one run to the next. Features of price -inf are always members, and
    those of price +inf never are.
    """

    cdef Team team
    cdef const double[::1] prices
    cdef const double[:, ::1] bounds
    cdef int most
    cdef uint64_t state
    # By feature: its price if it may enter now, and otherwise +inf.
    cdef double* tolls
    cdef double* gains
    cdef int* listed
    cdef Scratch saved

    def __init__(self, const double[:, ::1] gram, first_pulls, const double[:, ::1] bounds,
                 Team team):
        cdef int count = gram.shape[0]
        rows = Rows(count)
        rows.add(np.arange(count, dtype=np.intc), gram)
        Tableau.__init__(self, rows, first_pulls)
        self.team, self.bounds, self.width = team, bounds, count
        self.tolls, self.gains = self.doubles(count), self.doubles(count)
        self.listed = self.ints(count)
        if bounds is not None:
            self.outside.lower, self.outside.upper = &bounds[0, 0], &bounds[1, 0]

    def start(self, const int[::1] subset, const double[::1] prices, int most):
        """Return the objective of a subset, which must have every feature of price -inf."""
        cdef int k, count = subset.shape[0], capacity = min(self.width, count + most + MOST_KICKED)
        cdef bint is_held = capacity <= self.capacity and count == self.size
        self.prices, self.most = prices, most
        is_held = is_held and set(subset) == {self.members[k] for k in range(count)}
        with nogil:
            if not is_held:
                self.make_room(capacity, self.width)
                self.restart(count, &subset[0] if count else NULL)
            self.lift_bans()
        return self.objective()

    def search(self, int n_kicks, uint64_t seed):
        """Return the members that may leave, and their objective."""
        cdef int _
        cdef double best
        self.state = seed
        with nogil:
            best = self.refit() if self.descend() else self.objective()
            n_kicks *= self.residual > LEAST_GAIN
            if n_kicks:
                self.save()
            for _ in range(n_kicks):
                self.kick()
                self.descend()
                # Updates gather rounding, so a better objective is found again from the Gram.
                if self.objective() < best - LEAST_GAIN and self.refit() < best - LEAST_GAIN:
                    best = self.objective()
                    self.save()
                else:
                    self.restore()
        members = [self.members[k] for k in range(self.size) if self.may_leave(k)]
        return np.array(sorted(members), np.intc), best

    def moves(self):
        """The members; and what each move gains before prices, by (leaver, entrant).

        The last row has no leaver, and the last column no entrant.
        """
        cdef int k
        table = np.full((self.size + 1, self.width + 1), -INFINITY)
        cdef double[:, ::1] out = table
        self.find_entries(self.width, &out[self.size, 0])
        for k in range(self.size):
            simd.trade(self.width, self.outside, self.leaver(k, 0), &out[k, 0])
            out[k, self.width] = -self.leaver(k, 0).cost
        return np.array([self.members[k] for k in range(self.size)], np.intc), table

    # ---- The state

    cdef void restart(self, int count, const int* features) noexcept nogil:
        self.fit(count, features)
        self.spread(0, self.width)

    cdef double refit(self) noexcept nogil:
        memcpy(self.listed, self.members, self.size * sizeof(int))
        self.restart(self.size, self.listed)
        self.lift_bans()
        return self.objective()

    cdef void lift_bans(self) noexcept nogil:
        cdef int j, k
        for j in range(self.width):
            self.tolls[j] = self.prices[j] if self.prices[j] > -INFINITY else INFINITY
        for k in range(self.size):
            self.tolls[self.members[k]] = INFINITY

    cdef inline bint may_leave(self, int position) noexcept nogil:
        return self.prices[self.members[position]] > -INFINITY

    cdef int count_chosen(self) noexcept nogil:
        cdef int k, count = 0
        for k in range(self.size):
            count += self.may_leave(k)
        return count

    cdef double objective(self) noexcept nogil:
        cdef int k
        cdef double total = self.residual
        for k in range(self.size):
            total += self.prices[self.members[k]] if self.may_leave(k) else 0
        return total

    cdef int save(self) except -1 nogil:
        cdef size_t ld = self.ld
        cdef double* copy = reserve(self, &self.saved, (self.size + 4) * ld)
        copy[0], copy[1] = self.size, self.residual
        memcpy(copy + ld, self.members, self.size * sizeof(int))
        memcpy(copy + 2 * ld, self.outside.pull, 2 * ld * sizeof(double))
        memcpy(copy + 4 * ld, self.lines, self.size * ld * sizeof(double))
        return 0

    cdef void restore(self) noexcept nogil:
        cdef size_t ld = self.ld
        cdef const double* copy = self.saved.data
        self.size, self.residual = <int>copy[0], copy[1]
        memcpy(self.members, copy + ld, self.size * sizeof(int))
        memcpy(self.outside.pull, copy + 2 * ld, 2 * ld * sizeof(double))
        memcpy(self.lines, copy + 4 * ld, self.size * ld * sizeof(double))
        self.lift_bans()

    # ---- Moves

    cdef void add(self, int feature) noexcept nogil:
        cdef int j, k, m = self.width, size = self.size, length = m + size + 2
        cdef const double* row = self.rows.of[feature]
        cdef double* new = line_of(self, size)
        cdef double pull = self.outside.pull[feature], room = self.outside.room[feature]
        memcpy(new, row, m * sizeof(double))
        for k in range(size):
            self.work[k] = -row[self.members[k]]
        simd.combine(m, size, self.lines, self.ld, self.work, new)
        new[m], new[m + size + 1] = pull, 1
        for k in range(size):
            self.work[k] = line_of(self, k)[feature]
            new[m + 1 + k], line_of(self, k)[m + size + 1] = -self.work[k], 0
        cdef double inverse = 1 / room
        for j in range(length):
            new[j] *= inverse
        simd.rank_one(length, Lines(self.lines, self.ld, size), self.work, new)
        simd.axpy(m, -pull, new, self.outside.pull)
        simd.add_product(m, -room, new, new, NULL, self.outside.room)
        self.members[size], self.tolls[feature], self.size = feature, INFINITY, size + 1
        self.residual -= pull * pull * inverse

    cdef void drop(self, int position) noexcept nogil:
        cdef int k, m = self.width, last = self.size - 1, length = m + last + 2
        cdef Leaver leaver = self.leaver(position, 0)
        cdef double* line
        simd.axpy(m, leaver.push, leaver.row, self.outside.pull)
        simd.add_product(m, leaver.stiffness, leaver.row, leaver.row, NULL, self.outside.room)
        # The spare line holds the leaver's while the last moves into its place.
        cdef double* spare = line_of(self, self.size)
        memcpy(spare, leaver.row, length * sizeof(double))
        if position < last:
            memcpy(line_of(self, position), line_of(self, last), length * sizeof(double))
        for k in range(last):
            line = line_of(self, k) + m + 1
            self.work[k], line[position] = line[position] * leaver.stiffness, line[last]
        spare[m + 1 + position] = spare[m + 1 + last]
        simd.rank_one(length - 1, Lines(self.lines, self.ld, last), self.work, spare)
        self.tolls[self.members[position]] = self.prices[self.members[position]]
        self.members[position], self.size = self.members[last], last
        self.residual += leaver.cost

    cdef int best_entrant(self, double least) noexcept nogil:
        """The first feature whose gain most exceeds its toll, if by more than `least`; or -1."""
        cdef int j, best = -1
        for j in range(self.width):
            if self.gains[j] - self.tolls[j] > least:
                best, least = j, self.gains[j] - self.tolls[j] + LEAST_GAIN
        return best

    cdef int best_leaver(self, int entrant, double least) noexcept nogil:
        """Likewise the member to make way for an entrant, or if that is -1 to go for nothing."""
        cdef int k, best = -1
        cdef double gain
        cdef Leaver leaver
        for k in range(self.size):
            leaver = self.leaver(k, self.prices[self.members[k]])
            gain = -leaver.cost
            if entrant >= 0:
                gain, leaver.row = -INFINITY, leaver.row + entrant
                simd.trade(1, Candidates(self.outside.pull + entrant, self.outside.room + entrant,
                                         NULL, NULL), leaver, &gain)
            if gain > least:
                best, least = k, gain + LEAST_GAIN
        return best

    cdef bint try_entry(self, double least) noexcept nogil:
        self.find_entries(self.width, self.gains)
        cdef int entrant = self.best_entrant(least) if self.size < self.capacity else -1
        if entrant >= 0:
            self.add(entrant)
        return entrant >= 0

    cdef bint try_exit(self, double least) noexcept nogil:
        cdef int position = self.best_leaver(-1, least)
        if position >= 0:
            self.drop(position)
        return position >= 0

    cdef bint try_swap(self) noexcept nogil:
        self.find_swaps(self.width, &self.prices[0], self.gains)
        cdef int entrant = self.best_entrant(LEAST_GAIN)
        cdef int position = self.best_leaver(entrant, -INFINITY) if entrant >= 0 else -1
        if position >= 0:
            self.drop(position)
            self.add(entrant)
        return position >= 0

    cdef int descend(self) except -1 nogil:
        """Returns the number of moves."""
        cdef int n_moves = 0
        while n_moves < MOST_MOVES * (self.size + MOST_KICKED) and (
            self.try_exit(LEAST_GAIN)
            or self.count_chosen() < self.most and self.try_entry(LEAST_GAIN)
            or self.try_swap()
        ):
            n_moves += 1
            self.team.poll()
        return n_moves

    cdef int kick(self) except -1 nogil:
        cdef int _, position, feature, n_chosen = self.count_chosen()
        cdef int count = 1 + self.draw(min(MOST_KICKED, n_chosen + 2))
        if self.draw(3) and n_chosen:
            for _ in range(min(count, n_chosen)):
                position = self.draw(self.size)
                while not self.may_leave(position):
                    position = (position + 1) % self.size
                feature = self.members[position]
                self.drop(position)
                self.tolls[feature] = INFINITY
            self.descend()
            self.lift_bans()
            return 0
        for _ in range(count):
            self.try_entry(-INFINITY)
        self.try_swap()
        while self.count_chosen() > self.most and self.try_exit(-INFINITY):
            pass
        return 0

    cdef int draw(self, int count) noexcept nogil:
        """A number below `count`, from the high bits of a linear congruential generator."""
        self.state = self.state * 6364136223846793005ULL + 1442695040888963407ULL
        return (self.state >> 32) * count >> 32
