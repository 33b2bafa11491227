"""Penalties on the lengths of blocks of coefficients: groups, and a feature's several outputs."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, sqrt

import numpy as np

from regcore._penalty cimport (
    Bend, Penalty, Piece, Span, Term, factor_of, is_penalised, rate_for, strength_of,
    term_conjugate, term_of, term_piece, term_prox, term_scale, term_subgradient,
)
from regcore._length cimport length_of
from regcore._prox cimport clip, soft_threshold

cdef enum:
    MOST_ROOT_STEPS = 100


@cython.final
cdef class GroupPenalty(Penalty):
    """Adds alpha * sum_g weight_g |factor * w_g|_2 to the elastic net.

    Block g is order[starts[g]:starts[g + 1]]. A free or excluded feature must be a block of its
    own. With an L2 share there must be no L1 share, and one factor in each block.

    A block's `rise`, at its first feature, bounds its pressure per unit of v's length.
    """

    cdef object arrays
    cdef Span* spans
    cdef double* weights
    cdef double* work
    cdef int widest
    cdef double safe_theta

    def __init__(self, layout, double l1_share, double l2_share, const int[::1] order,
                 const int[::1] starts, const double[::1] weights):
        Penalty.__init__(self, layout, l1_share, l2_share)
        cdef int g, j, place
        cdef double least
        self.has_blocks = self.is_curved = True
        self.arrays, self.order, self.widest = order, &order[0], np.diff(starts).max()
        self.spans = <Span*>self.allocate(self.n_features * sizeof(Span))
        self.weights = self.doubles(self.n_features)
        self.work = self.doubles(4 * <size_t>self.widest)
        for g in range(weights.shape[0]):
            least = INFINITY
            for place in range(starts[g], starts[g + 1]):
                j = order[place]
                self.spans[j] = Span(starts[g], starts[g + 1] - starts[g])
                self.weights[j], least = weights[g], min(least, factor_of(self, j))
            for place in range(starts[g], starts[g + 1]):
                self.rise[order[place]] = self.fall[order[place]] = (
                    rate_for(least * (l1_share + weights[g])) if least else 0)

    cdef Span block(self, int feature) noexcept nogil:
        return self.spans[feature]

    cdef int width(self, int feature) noexcept nogil:
        return self.spans[feature].width if 0 < self.alpha < INFINITY else 1

    cdef inline Term lone_term(self, int feature) noexcept nogil:
        """For a feature that moves alone, whose length is its absolute value."""
        cdef Term g = term_of(self, feature)
        if is_penalised(self, feature):
            g.l1 += strength_of(self, feature) * self.weights[feature]
        return g

    cdef inline Term member_term(self, int feature, double inverse_length) noexcept nogil:
        """The term with g's slope in one feature of a block of this length."""
        cdef Term g = term_of(self, feature)
        cdef double factor = factor_of(self, feature)
        g.l2 += self.alpha * self.weights[feature] * factor * inverse_length * factor
        return g

    cdef double length(self, int width, const int* features, const double* w) noexcept nogil:
        cdef int k
        if not self.weighted:
            return length_of(width, w)
        for k in range(width):
            self.work[k] = w[k] * self.factors[features[k]]
        return length_of(width, self.work)

    cdef inline double unblocked(self, int feature, double v) noexcept nogil:
        """v, or 0 if a bound keeps the feature from following it away from zero."""
        if self.bounded and (self.upper[feature] <= 0 if v > 0 else self.lower[feature] >= 0):
            return 0
        return v

    # ---- Screening

    cdef bint can_screen(self, int feature) noexcept nogil:
        return self.rests_at_zero(feature) and (
            strength_of(self, feature) > 0 or factor_of(self, feature) == INFINITY)

    cdef double pressure(self, int count, const int* features, const double* v) noexcept nogil:
        cdef int k, first = 0, width
        cdef double most = 0
        while first < count:
            width = self.spans[features[first]].width
            for k in range(width):
                self.work[k] = fabs(self.unblocked(features[first + k], v[first + k]))
            for k in range(width if self.weighted else 0):
                self.work[k] /= self.factors[features[first + k]] or INFINITY
            most = max(most, self.dual_norm(width, self.weights[features[first]]))
            first += width
        return most

    cdef double dual_norm(self, int width, double weight) noexcept nogil:
        """The a at which |(work - a * l1_share)_+| = a * weight. It overwrites `work`.

        The difference of the two sides is convex and falls, so Newton's method climbs to it.
        """
        cdef int k, _
        cdef double top = 0, a, squares, total, excess, step
        if not self.l1_share:
            return length_of(width, self.work) / weight
        for k in range(width):
            top = max(top, self.work[k])
        if not 0 < top < INFINITY:
            return top
        a = 1 / (self.l1_share + weight)
        for _ in range(MOST_ROOT_STEPS):
            squares = total = 0
            for k in range(width):
                excess = max(self.work[k] / top - a * self.l1_share, 0)
                squares, total = squares + excess * excess, total + excess
            step = (sqrt(squares) - a * weight) / (self.l1_share * total / sqrt(squares) + weight)
            if not step > DBL_EPSILON * a:
                break
            a += step
        return top * a

    cdef double least_alpha(self, const double* v) except -1 nogil:
        cdef int k, first = 0, width
        cdef double most = 0
        cdef double* gathered = self.work + self.widest
        while first < self.n_features:
            width = self.spans[self.order[first]].width
            for k in range(width):
                gathered[k] = v[self.order[first + k]]
            most = max(most, self.pressure(width, self.order + first, gathered))
            first += width
        # Rounding must not leave the top block just short of its threshold.
        return most * (1 + 16 * DBL_EPSILON)

    # ---- Steps

    cdef void prox(self, const int* features, double* z, const double* steps) noexcept nogil:
        """With r the result's length, w = clip(b r / (e r + m)), for the b, e and m below."""
        cdef int k, width = self.width(features[0])
        if width == 1 or not steps[0]:
            for k in range(width):
                z[k] = term_prox(self.lone_term(features[k]), z[k], steps[k])
            return
        cdef double* b = self.work + self.widest
        cdef double* e = b + self.widest
        cdef double* m = e + self.widest
        cdef double strength = self.alpha * self.weights[features[0]], factor, length
        cdef bint is_inside = True
        cdef Term g
        if not (self.weighted or self.bounded or self.l1_share) and are_equal(width, steps):
            factor = max(1 - steps[0] * strength / length_of(width, z), 0) / (
                1 + steps[0] * self.alpha * self.l2_share)
            for k in range(width):
                z[k] = factor and factor * z[k]
            return
        for k in range(width):
            g, factor = term_of(self, features[k]), factor_of(self, features[k])
            b[k] = factor * self.unblocked(features[k], soft_threshold(z[k], steps[k] * g.l1))
            e[k], m[k] = 1 + steps[k] * g.l2, steps[k] * strength * factor * factor
        length = secular_root(width, b, e, m)
        for k in range(width):
            g = term_of(self, features[k])
            self.work[k] = length and b[k] * (length / (e[k] * length + m[k])) / factor_of(
                self, features[k])
            is_inside &= g.lower <= self.work[k] <= g.upper
        if is_inside:
            for k in range(width):
                z[k] = self.work[k]
            return
        for k in range(width):
            b[k] = soft_threshold(z[k], steps[k] * term_of(self, features[k]).l1)
        self.bisect(width, features, z, b, e, m)

    cdef void bisect(self, int width, const int* features, double* w, const double* b,
                     const double* e, const double* m) noexcept nogil:
        """Where bounds bind. The length of w over r still falls as r grows."""
        cdef int k, _
        cdef double low = 0, high, middle
        cdef Term g
        for k in range(width):
            g = term_of(self, features[k])
            w[k] = clip(b[k] / e[k], g.lower, g.upper)
        high = self.length(width, features, w)
        for _ in range(MOST_ROOT_STEPS):
            middle = (low + high) / 2
            if not low < middle < high:
                break
            for k in range(width):
                g = term_of(self, features[k])
                w[k] = clip(b[k] * (middle / (e[k] * middle + m[k])), g.lower, g.upper)
            if self.length(width, features, w) > middle:
                low = middle
            else:
                high = middle

    cdef bint piece(self, int feature, double w, Piece* out) noexcept nogil:
        cdef Term g = self.lone_term(feature)
        if self.width(feature) == 1:
            return term_piece(g, w, g.l1 > 0, out)
        return term_piece(g, w, self.l1_share > 0, out) and w != 0

    cdef void bend(self, int width, const int* features, const double* w, Bend out) noexcept nogil:
        cdef int k
        cdef double length = self.length(width, features, w), factor
        cdef double root = sqrt(self.alpha * self.weights[features[0]]) / sqrt(length)
        cdef Piece piece
        for k in range(width if length else 0):
            term_piece(self.member_term(features[k], 1 / length), w[k], False, &piece)
            factor = factor_of(self, features[k])
            out.slope[k], out.curvature[k] = piece.slope, piece.curvature
            out.axis[k] = root * factor * (factor * w[k] / length)

    cdef bint stretch(self, int width, const int* features, const double* w,
                      Piece* out) noexcept nogil:
        cdef int k
        cdef Term g
        cdef double length = self.length(width, features, w)
        out[0] = Piece(0, INFINITY, self.alpha * self.weights[features[0]] * length, 0)
        for k in range(width if length and (self.bounded or self.l1_share or self.l2_share) else 0):
            g = term_of(self, features[k])
            out.slope += (g.l1 + g.l2 * fabs(w[k])) * fabs(w[k])
            out.curvature += g.l2 * w[k] * w[k]
            if self.bounded and w[k]:
                out.lower = max(out.lower, (g.lower if w[k] > 0 else g.upper) / w[k])
                out.upper = min(out.upper, (g.upper if w[k] > 0 else g.lower) / w[k])
        return length != 0 and out.lower < 1 < out.upper

    # ---- The certificate

    cdef double value(self, int count, const int* features, const double* w) except? -1 nogil:
        cdef int first = 0, width
        cdef double total = 0
        while first < count:
            width = self.width(features[first])
            if is_penalised(self, features[first]):
                total += self.alpha * self.weights[features[first]] * self.length(
                    width, features + first, w + first)
            first += width
        if self.l1_share or self.l2_share:
            total += Penalty.value(self, count, features, w)
        return total

    cdef void nearest_subgradient(self, int count, const int* features, const double* w,
                                  const double* v, double* out) noexcept nogil:
        cdef int k, first = 0, width
        cdef double length, inverse, shrinkage
        while first < count:
            width = self.width(features[first])
            if width == 1:
                out[first] = term_subgradient(self.lone_term(features[first]), w[first], v[first])
            elif length := self.length(width, features + first, w + first):
                inverse = 1 / length
                for k in range(first, first + width):
                    out[k] = term_subgradient(self.member_term(features[k], inverse), w[k], v[k])
            else:
                shrinkage = min(self.alpha / self.pressure(width, features + first, v + first), 1)
                for k in range(first, first + width):
                    out[k] = shrinkage * v[k]
            first += width

    cdef double split(self, int width, const int* features, const double* w,
                      const double* v) noexcept nogil:
        """Write v = u + n, where n presses against the bounds that w is on. Return n.w.

        Then g*(v) is at most that plus the conjugate without bounds at u. `work` gets |u| / factor.
        """
        cdef int k
        cdef double length = self.length(width, features, w) if self.bounded else 0
        cdef double pressed = 0, u
        cdef Term g
        cdef Piece piece
        for k in range(width):
            u = v[k]
            if self.bounded:
                g = self.member_term(features[k], length and 1 / length)
                term_piece(g, w[k], False, &piece)
                if w[k] == (g.upper if u > (piece.slope if w[k] else 0) else g.lower):
                    u = piece.slope if w[k] else 0
                pressed += (v[k] - u) * w[k]
            self.work[k] = fabs(u) / self.factors[features[k]] if self.weighted else fabs(u)
        return pressed

    cdef double dual_scale(self, int count, const int* features, const double* w,
                           const double* v) except -1 nogil:
        cdef int first = 0, width, j
        cdef double theta = 1, steepest, pressure
        self.safe_theta = 1
        while first < count:
            j = features[first]
            width = self.width(j)
            if width == 1:
                theta = term_scale(self.lone_term(j), w[first], v[first], theta)
            else:
                steepest = self.alpha * (1 + (self.l2_share and self.l2_share / self.weights[j]
                                              * length_of(width, w + first)))
                self.split(width, features + first, w + first, v + first)
                pressure = self.dual_norm(width, self.weights[j])
                if not self.safe_theta * pressure <= steepest:
                    self.safe_theta = steepest / pressure * (1 - 4 * DBL_EPSILON)
            first += width
        return min(theta, self.safe_theta)

    cdef double conjugate(self, int count, const int* features, const double* w, const double* v,
                          double theta) except? -1 nogil:
        cdef int first = 0, width, j
        cdef double total = 0, excess
        if theta > self.safe_theta and not self.l2_share:
            return INFINITY
        while first < count:
            j = features[first]
            width = self.width(j)
            if width == 1:
                total += term_conjugate(self.lone_term(j), theta * v[first])
            elif self.bounded or self.l2_share:
                total += theta * self.split(width, features + first, w + first, v + first)
                excess = theta * length_of(width, self.work) - self.alpha * self.weights[j]
                if self.l2_share and excess > 0:
                    total += excess / self.alpha * excess * factor_of(self, j) / self.l2_share / 2
            first += width
        return total


cdef double secular_root(int n, const double* b, const double* e, const double* m) noexcept nogil:
    """The r at which |b / (e r + m)| = 1; or 0, if it is no more than that there.

    One over that length is concave and nearly linear, so Newton's method climbs quickly to it.
    """
    cdef int k, _
    cdef double r = 0, squares, slope, inverse, u, excess
    for k in range(n):
        r = max(r, (fabs(b[k]) - m[k]) / e[k])
    for _ in range(MOST_ROOT_STEPS):
        squares = slope = 0
        for k in range(n):
            inverse = 1 / (e[k] * r + m[k])
            u = b[k] and b[k] * inverse
            squares += u * u
            slope += u and u * u * e[k] * inverse
        excess = sqrt(squares) - 1
        if excess > 0:
            r += excess * squares / slope
        if not excess > 1e-8:
            break
    return r


cdef inline bint are_equal(int n, const double* x) noexcept nogil:
    """To within the rounding of a column's norm."""
    cdef int k
    cdef bint are_so = True
    for k in range(1, n):
        are_so &= fabs(x[k] - x[0]) <= 16 * DBL_EPSILON * x[0]
    return are_so
