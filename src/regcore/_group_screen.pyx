"""Screens for penalties under which a feature's rest depends on other features' gradients."""

cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy

from regcore._design cimport Design
from regcore._isa cimport Drift
from regcore._memory cimport reserve
from regcore._penalty cimport Penalty, Span, factor_of, is_penalised
from regcore._length cimport length_of


@cython.final
cdef class BlockScreen(Screen):
    """Each block is one entry, at its first feature: a ball around its members' gradients.

    The centre is the block's pressure over its `rise`, so that pressures come out as for a feature.
    """

    def __init__(self, Design design, Penalty penalty):
        Screen.__init__(self, design, penalty)
        cdef int k, first = 0, j, p = design.n_features
        cdef Span block
        cdef double* norms = self.zeros(p)
        cdef double* masses = self.zeros(p) if design.mass else NULL
        self.members, self.is_still = self.box, True
        self.box.centre, self.box.radius, self.box.mass = self.zeros(p), self.zeros(p), masses
        self.listed, self.gathered, self.n_outside = self.ints(p), self.doubles(p), 0
        while first < p:
            j = penalty.order[first]
            block = penalty.block(j)
            for k in range(block.width):
                self.gathered[k] = design.norm[penalty.order[first + k]]
            # The residual's move is measured over all outputs, so a column counts once.
            norms[j] = length_of(block.width, self.gathered) / sqrt(
                min(block.width, design.n_outputs))
            for k in range(block.width if masses else 0):
                self.gathered[k] = design.mass[penalty.order[first + k]]
            if masses:
                masses[j] = length_of(block.width, self.gathered)
            self.n_outside += norms[j] != 0
            self.sum_up(j)
            first += block.width
        self.full_norm = norms
        memcpy(self.norm, norms, p * sizeof(double))

    cdef void sum_up(self, int leader) noexcept nogil:
        cdef int k
        cdef Span block = self.penalty.block(leader)
        cdef const int* features = self.penalty.order + block.first
        for k in range(block.width):
            self.gathered[k] = self.members.centre[features[k]]
        self.box.centre[leader] = self.box.rise[leader] and self.penalty.pressure(
            block.width, features, self.gathered) / self.box.rise[leader]
        for k in range(block.width):
            self.gathered[k] = self.members.radius[features[k]]
        self.box.radius[leader] = length_of(block.width, self.gathered)

    cdef Drift drift(self) noexcept nogil:
        cdef Drift drift = Screen.drift(self)
        self.is_still &= drift.carry == 1 and not drift.distance
        # One-sided bounds give a gradient and its opposite different pressures.
        return drift if drift.carry >= 0 else Drift(0, self.design.residual_length, INFINITY)

    cdef int estimate(self, int level) except -1 nogil:
        cdef int k, count = 0
        cdef Span block
        for k in range(self.n_doubtful):
            block = self.penalty.block(self.doubtful[k])
            memcpy(self.listed + count, self.penalty.order + block.first, block.width * sizeof(int))
            count += block.width
        self.design.estimate(level, count, self.listed, self.members)
        for k in range(self.n_doubtful):
            self.sum_up(self.doubtful[k])
        return 0

    cdef double gradient_of(self, int feature) noexcept nogil:
        return INFINITY

    cdef double* scan_exactly(self) except NULL nogil:
        cdef int j
        for j in range(0 if self.is_still else self.design.n_features):
            self.box.radius[j] = self.box.radius[j] or self.norm[j]
        Screen.scan_exactly(self)
        self.is_still = True
        return self.members.centre


@cython.final
cdef class SortedScreen(Screen):
    """The box knows only the last weight. Ranking its doubtful features acquits most of them.

    With the held features, sort them by their gradients, and add up each one's excess over its
    weight. Those after the greatest sum can all rest, whatever is done about those before it.
    """

    def __init__(self, Design design, SortedPenalty penalty):
        Screen.__init__(self, design, penalty)
        self.sorted = penalty

    cdef double scan(self, double alpha, int enough) except -1 nogil:
        self.sift(alpha, self.drift())
        cdef int level, n_suspects = self.n_doubtful
        cdef double theta = 1
        # Acquittal rests on every suspect's interval, so all are kept for the next level.
        for level in range(self.design.n_levels()):
            self.n_doubtful = n_suspects
            if self.is_vaguer_than(0):
                self.estimate(level)
                self.winnow(alpha, True)
            n_suspects = self.n_doubtful
            theta = self.acquit(alpha, True)
            if not self.n_doubtful or level:
                break
        return theta

    cdef int predict(self, double alpha) except -1 nogil:
        Screen.predict(self, alpha)
        self.acquit(alpha, False)
        return 0

    cdef double acquit(self, double alpha, bint at_worst) except -1 nogil:
        """Put the guilty first in the list, and count only them. Returns as `scan` does."""
        cdef int k, j, count = 0, n_guilty = 0, n_ranked = 0, n_listed = self.n_doubtful
        cdef double* pulls = reserve(self, &self.pulls,
                                     <size_t>self.design.held.size + 2 * <size_t>n_listed)
        cdef int* listed = <int*>(pulls + self.design.held.size + n_listed)
        cdef double total = 0, weights = 0, greatest = 0, theta = 1
        if not (n_listed and 0 < alpha < INFINITY):
            return not n_listed
        for k in range(n_listed):
            j = listed[k] = self.doubtful[k]
            pulls[k] = (fabs(self.box.centre[j]) + at_worst * self.box.radius[j]) / factor_of(
                self.penalty, j)
        count = n_listed
        for k in range(self.design.held.size):
            j = self.design.held.features[k]
            pulls[count] = self.design.held.v[k] / (factor_of(self.penalty, j) or 1)
            count += is_penalised(self.penalty, j) or self.penalty.alpha == INFINITY and (
                0 < factor_of(self.penalty, j) < INFINITY)
        cdef const int* order = self.sorted.rank(count, pulls)
        for k in range(count):
            total, weights = total + fabs(pulls[order[k]]), weights + alpha * self.sorted.weights[k]
            theta = min(theta, weights / total)
            if total - weights > greatest:
                greatest, n_ranked = total - weights, k + 1
        self.n_doubtful = 0
        for k in range(count):
            if order[k] < n_listed:
                self.doubtful[self.n_doubtful] = listed[order[k]]
                self.n_doubtful += 1
                n_guilty += k < n_ranked
        self.n_doubtful = n_guilty
        return theta if n_guilty else 1
