"""The penalty seam: a penalty sees the coefficients and alpha, and nothing else."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs

import numpy as np

from regcore._prox cimport clip, soft_threshold


cdef class Penalty(Owner):
    """g(w): alpha times a penalty that splits over blocks of features, plus any bounds on w.

    An infinite alpha stands for the null model: every penalised block stays at rest.

    Throughout, v is minus the gradient of the loss. `rise` and `fall` describe a box inside the
    subdifferential at rest: a block stays there if all its features have
    max(v * rise, -v * fall) <= alpha. Screening needs to know no more than that.

    Methods that take `features` are given whole blocks, with w and v in the same order.
    """

    def value_at(self, const double[::1] w, double alpha):
        """g(w), for all the features in order."""
        cdef int j
        cdef int* features = self.ints(w.shape[0])
        for j in range(w.shape[0]):
            features[j] = j
        self.alpha = alpha
        return self.value(w.shape[0], features, &w[0])

    def apply_prox(self, double[::1] z, double step, double alpha):
        """Apply `prox` in place to every block."""
        cdef int first = 0
        self.alpha = alpha
        while first < z.shape[0]:
            self.prox(first, &z[first], step)
            first += self.block(first).width

    def pieces_at(self, const int[::1] features, const double[::1] w, double alpha):
        """For these coefficients: whether each is free to move, and g's slope and curvature."""
        cdef Py_ssize_t k
        cdef Piece piece
        table = np.zeros((3, w.shape[0]))
        cdef double[:, ::1] out = table
        self.alpha = alpha
        for k in range(w.shape[0]):
            if self.piece(features[k], w[k], &piece):
                out[0, k], out[1, k], out[2, k] = 1, piece.slope, piece.curvature
        return table[0] != 0, table[1], table[2]

    cdef Span block(self, int feature) noexcept nogil:
        """The run of features that moves as one with this feature."""
        return Span(feature, 1)

    cdef bint can_screen_all(self) noexcept nogil:
        """Whether `can_screen` holds for every feature."""
        return False

    cdef bint rests_at_zero(self, int feature) noexcept nogil:
        return True

    cdef bint can_screen(self, int feature) noexcept nogil:
        """Whether a kink or a bound holds the feature at zero, so that it need not be held."""
        pass

    cdef void prox(self, int first, double* z, double step) noexcept nogil:
        """Replace a block z by the minimiser of |w - z|^2 / 2 + step * g(w)."""
        pass

    cdef bint piece(self, int feature, double w, Piece* out) noexcept nogil:
        """Describe g around w, if it is a quadratic there. Newton steps move only such features."""
        return False

    cdef double value(self, int count, const int* features, const double* w) noexcept nogil:
        pass

    cdef void nearest_subgradient(self, int count, const int* features, const double* w,
                                  const double* v, double* out) noexcept nogil:
        """Project v on the subdifferential at w. The two are equal at the optimum."""
        pass

    cdef double dual_scale(self, int count, const int* features, const double* w,
                           const double* v) noexcept nogil:
        """A theta in [0, 1] that makes g*(theta * v) finite, and is 1 at the optimum."""
        pass

    cdef double conjugate(self, int count, const int* features, const double* v,
                          double theta) noexcept nogil:
        """g*(theta * v)."""
        pass


cdef struct Term:
    # l1 |w| + l2 w^2 / 2 on [lower, upper]
    double l1
    double l2
    double lower
    double upper


# Stands for 1 / 0 in `rise` and `fall`, where an infinity would turn a zero gradient into NaN.
cdef double STEEPEST = 1e300


@cython.final
cdef class ElasticNetPenalty(Penalty):
    """alpha * sum_j factor_j * (r |w_j| + (1 - r) w_j^2 / 2), with lower <= w <= upper."""

    cdef double l1_ratio
    cdef const double[::1] factors, lower, upper
    cdef bint weighted, bounded

    def __init__(self, int n_features, double l1_ratio, factors=None, lower=None, upper=None):
        self.l1_ratio = l1_ratio
        self.weighted, self.bounded = factors is not None, lower is not None
        if self.weighted:
            self.factors = factors
        if self.bounded:
            self.lower, self.upper = lower, upper
        self.rise = self.doubles(n_features)
        self.fall = self.doubles(n_features) if self.bounded else self.rise
        self.alpha = 1
        cdef int j
        cdef Term g
        cdef double rest, slope, rate
        for j in range(n_features):
            g = self.term(j)
            rest = clip(0, g.lower, g.upper)
            slope = g.l1 + g.l2 * fabs(rest)
            rate = 0 if g.l1 + g.l2 == 0 else min(1 / slope, STEEPEST)
            self.rise[j] = rate if rest < g.upper and rest >= 0 else 0
            self.fall[j] = rate if rest > g.lower and rest <= 0 else 0

    cdef inline Term term(self, int j) noexcept nogil:
        cdef double factor = self.factors[j] if self.weighted else 1
        cdef double strength = self.alpha * factor if factor else 0
        cdef Term g = Term(0, 0, -INFINITY, INFINITY)
        if self.bounded:
            g.lower, g.upper = self.lower[j], self.upper[j]
        if strength < INFINITY:
            g.l1, g.l2 = strength * self.l1_ratio, strength * (1 - self.l1_ratio)
        else:
            g.lower = g.upper = clip(0, g.lower, g.upper)
        return g

    cdef bint can_screen_all(self) noexcept nogil:
        return self.alpha * self.l1_ratio != 0 and not (self.weighted or self.bounded)

    cdef bint rests_at_zero(self, int feature) noexcept nogil:
        return not self.bounded or self.lower[feature] <= 0 <= self.upper[feature]

    cdef bint can_screen(self, int feature) noexcept nogil:
        cdef Term g = self.term(feature)
        if not self.rests_at_zero(feature) or (self.weighted and self.factors[feature] == 0):
            return False
        return g.l1 > 0 or g.lower == 0 or g.upper == 0

    cdef void prox(self, int first, double* z, double step) noexcept nogil:
        cdef Term g = self.term(first)
        z[0] = clip(soft_threshold(z[0], step * g.l1) / (1 + step * g.l2), g.lower, g.upper)

    cdef bint piece(self, int feature, double w, Piece* out) noexcept nogil:
        cdef Term g = self.term(feature)
        if g.l1 > 0 and w >= 0:
            g.lower = max(g.lower, 0)
        elif g.l1 > 0:
            g.upper = min(g.upper, 0)
        out[0] = Piece(g.lower, g.upper, (g.l1 if w > 0 else -g.l1) + g.l2 * w, g.l2)
        return g.lower < w < g.upper

    cdef double value(self, int count, const int* features, const double* w) noexcept nogil:
        cdef int k
        cdef Term g
        cdef double total = 0
        for k in range(count):
            g = self.term(features[k])
            total += (g.l1 + g.l2 * fabs(w[k]) / 2) * fabs(w[k])
        return total

    cdef void nearest_subgradient(self, int count, const int* features, const double* w,
                                  const double* v, double* out) noexcept nogil:
        cdef int k
        cdef Term g
        cdef double least, most
        for k in range(count):
            g = self.term(features[k])
            least = (g.l1 if w[k] > 0 else -g.l1) + g.l2 * w[k]
            most = (-g.l1 if w[k] < 0 else g.l1) + g.l2 * w[k]
            out[k] = clip(v[k], least if w[k] > g.lower else -INFINITY,
                          most if w[k] < g.upper else INFINITY)

    cdef double dual_scale(self, int count, const int* features, const double* w,
                           const double* v) noexcept nogil:
        cdef int k
        cdef Term g
        cdef double theta = 1, steepest
        for k in range(count):
            g = self.term(features[k])
            steepest = g.l1 + g.l2 * fabs(w[k])
            if theta * fabs(v[k]) > steepest and w[k] != (g.upper if v[k] > 0 else g.lower):
                theta = steepest / fabs(v[k]) * (1 - 2 * DBL_EPSILON)
        return theta

    cdef double conjugate(self, int count, const int* features, const double* v,
                          double theta) noexcept nogil:
        cdef int k
        cdef Term g
        cdef double total = 0, excess, best
        for k in range(count):
            g = self.term(features[k])
            excess = soft_threshold(theta * v[k], g.l1)
            best = clip(excess / g.l2 if excess else 0, g.lower, g.upper)
            if fabs(best) == INFINITY:
                return INFINITY
            total += theta * v[k] * best - (g.l1 + g.l2 * fabs(best) / 2) * fabs(best)
        return total
