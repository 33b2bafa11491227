"""Proof that the features outside the working set belong there, from as little of X as possible."""

from libc.math cimport INFINITY
from libc.string cimport memcpy

from regcore._isa cimport simd
from regcore._select cimport kth_smallest

# An interval this narrow, relative to alpha, is not worth reading a column again for.
cdef double NEAR_MISS = 0.05


cdef class Screen(Owner):
    """Keeps an interval around the gradient of each outside feature.

    When the residual moves, a bound on the move widens every interval without reading X. Only
    features whose interval reaches past their threshold are doubtful, and only those are estimated
    anew, at ever finer levels. Held features have a zero interval and norm, so are never doubtful.
    """

    def __init__(self, Design design, Penalty penalty):
        cdef int j, p = design.n_features
        self.design, self.penalty, self.full_norm = design, penalty, design.norm
        self.norm = <double*>memcpy(self.doubles(p), design.norm, p * sizeof(double))
        self.box = Enclosure(self.doubles(p), self.zeros(p), self.norm, design.mass, penalty.rise,
                             penalty.fall)
        memcpy(self.box.centre, design.first_gradient, p * sizeof(double))
        self.doubtful = <int*>self.allocate(p * sizeof(int))
        self.scores = self.doubles(2 * <size_t>p)
        for j in range(p):
            self.n_outside += self.norm[j] != 0

    cdef void close(self, int feature) noexcept nogil:
        self.n_outside -= self.norm[feature] != 0
        self.norm[feature] = self.box.centre[feature] = self.box.radius[feature] = 0

    cdef void reopen(self, int feature) noexcept nogil:
        self.norm[feature] = self.full_norm[feature]
        self.n_outside += self.norm[feature] != 0
        self.box.radius[feature] = self.norm[feature] * self.design.residual_length

    cdef double gradient_of(self, int feature) noexcept nogil:
        """Infinity, unless it is known exactly."""
        return INFINITY if self.box.radius[feature] else self.box.centre[feature]

    cdef Drift drift(self) noexcept nogil:
        return self.design.drift()

    cdef int sift(self, double alpha, Drift drift) except -1 nogil:
        """Move the intervals, and list those that reach past their thresholds."""
        if not drift.distance < INFINITY:
            with gil:
                raise ValueError("the linear predictor overflows: rescale X or y")
        self.penalty.tune(alpha)
        self.n_doubtful = simd.sift(self.design.n_features, self.box, drift, alpha, self.doubtful)
        return 0

    cdef int estimate(self, int level) except -1 nogil:
        """Narrow the intervals of the doubtful features."""
        return self.design.estimate(level, self.n_doubtful, self.doubtful, self.box)

    cdef double scan(self, double alpha, int enough) except -1 nogil:
        """List the doubtful features at the design's residual, until `enough` surely violate.

        Returns the factor by which that residual must shrink to leave them all at rest.
        """
        cdef int k, level, n_levels = self.design.n_levels()
        self.sift(alpha, self.drift())
        for level in range(n_levels):
            # After two levels, a near miss is cheaper to admit than to settle exactly.
            if self.is_vaguer_than(NEAR_MISS * alpha if level == 2 else 0):
                self.estimate(level)
                self.winnow(alpha, True)
                if self.n_doubtful >= enough and self.count_violators(alpha) >= enough:
                    break
        cdef double most = alpha
        for k in range(self.n_doubtful):
            most = max(most, pressure(self, self.doubtful[k], self.box.radius[self.doubtful[k]]))
        return alpha / most if self.n_doubtful else 1

    cdef int count_violators(self, double alpha) noexcept nogil:
        cdef int k, count = 0
        for k in range(self.n_doubtful):
            count += pressure(self, self.doubtful[k], -self.box.radius[self.doubtful[k]]) > alpha
        return count

    cdef bint is_vaguer_than(self, double margin) noexcept nogil:
        """Whether any doubtful feature's pressure is uncertain by more than this."""
        cdef int j, k
        for k in range(self.n_doubtful):
            j = self.doubtful[k]
            if self.box.radius[j] * max(self.box.rise[j], self.box.fall[j]) > margin:
                return True
        return False

    cdef double* scan_exactly(self) except NULL nogil:
        """Shrink every interval to a point, and return the outside features' gradients."""
        cdef int j
        self.n_doubtful = 0
        for j in range(self.design.n_features):
            if self.box.radius[j]:
                self.doubtful[self.n_doubtful] = j
                self.n_doubtful += 1
        if self.n_doubtful:
            self.estimate(self.design.n_levels() - 1)
        self.n_doubtful = 0
        return self.box.centre

    cdef int predict(self, double alpha) except -1 nogil:
        """List the features that the last scan suggests will move at a new alpha."""
        self.n_doubtful = 0
        if self.n_outside:
            self.sift(alpha, Drift(1, 0, 0))
        self.winnow(alpha, False)
        return 0

    cdef void winnow(self, double alpha, bint at_worst) noexcept nogil:
        """Keep in the list those with pressure above alpha: at worst, or at their best guess."""
        cdef int j, k, count = 0
        for k in range(self.n_doubtful):
            j = self.doubtful[count] = self.doubtful[k]
            count += pressure(self, j, self.box.radius[j] if at_worst else 0) > alpha
        self.n_doubtful = count

    cdef double pressure_of_rank(self, int rank) noexcept nogil:
        """The pressure that this many doubtful features exceed; 0 if they are fewer."""
        cdef int k, count = self.n_doubtful
        if count <= rank:
            return 0
        for k in range(count):
            self.scores[k] = pressure(self, self.doubtful[k], 0)
        return kth_smallest(self.scores, count, count - 1 - rank)

    cdef bint shortlist(self, double alpha, int limit) noexcept nogil:
        """Cut the list to the features that promise the most descent. Return whether it was cut."""
        cdef int j, k, count = self.n_doubtful
        cdef double* scores = self.scores
        if count <= limit:
            return False
        for k in range(count):
            j = self.doubtful[k]
            scores[k] = scores[count + k] = (alpha - pressure(self, j, self.box.radius[j])) / max(
                self.penalty.rise[j], self.penalty.fall[j]) / self.norm[j]
        cdef double cutoff = kth_smallest(scores + count, count, limit - 1)
        cdef int n_ties = limit
        for k in range(count):
            n_ties -= scores[k] < cutoff
        self.n_doubtful = 0
        for k in range(count):
            n_ties -= scores[k] == cutoff
            if scores[k] < cutoff or (scores[k] == cutoff and n_ties >= 0):
                self.doubtful[self.n_doubtful] = self.doubtful[k]
                self.n_doubtful += 1
        return True
