"""Penalties that are the same even function of each coefficient: MCP, SCAD and powers."""

cimport cython
from libc.math cimport INFINITY, NAN, copysign, fabs, pow, sqrt

from regcore._penalty cimport (
    Penalty, Piece, Term, factor_of, is_penalised, rate_for, set_rates, strength_of,
    term_conjugate, term_of, term_piece, term_prox, term_scale, term_subgradient,
)
from regcore._prox cimport clip, power_threshold, shrink_mcp, shrink_power, shrink_scad

cdef enum:
    MOST_DESCENT_STEPS = 1000

# At a threshold, zero ties with a distant point. The top of a grid is this far clear of it.
cdef double CLEARANCE = 1 + 1e-9


cdef class Separable(Penalty):
    """sum_j factor_j * P(|w_j|), where P rises from P(0) = 0 and may depend on alpha in any way.

    A subclass gives P, its derivatives, and its proximal map. If it is not convex, it also gives
    the gradient below which no move from zero pays, as `threshold` * alpha ** (1 / `degree`).
    """

    cdef double degree, tuned_alpha, tuned_curvature

    def __init__(self, layout, bint is_convex):
        Penalty.__init__(self, layout, 0, 0)
        self.is_convex, self.is_curved, self.degree, self.tuned_alpha = is_convex, True, 1, NAN

    cdef double height(self, double size) noexcept nogil:
        pass

    cdef Term tangent(self, double size) noexcept nogil:
        """P's slope and curvature, as `l1` and `l2`."""
        pass

    cdef double shrink(self, double z, double step) noexcept nogil:
        pass

    cdef double threshold(self, double step) noexcept nogil:
        """At an alpha of 1, the largest z / step that `shrink` takes to zero."""
        pass

    cdef inline Term slope_term(self, int feature, double w) noexcept nogil:
        """An L1 term with g's slope at w."""
        cdef Term g = term_of(self, feature)
        if is_penalised(self, feature):
            g.l1 = factor_of(self, feature) * self.tangent(fabs(w)).l1
        return g

    cdef bint can_screen(self, int feature) noexcept nogil:
        return self.rests_at_zero(feature) and (factor_of(self, feature) == INFINITY or (
            strength_of(self, feature) > 0 and not self.is_convex))

    cdef int tune(self, double alpha) except -1 nogil:
        cdef int j
        cdef double factor, curvature, gain, held = self.alpha
        if not 0 < alpha < INFINITY or self.is_convex:
            return 0
        if self.tuned_curvature == self.loss_curvature and self.tuned_alpha > 0:
            gain = pow(alpha / self.tuned_alpha, 1 - 1 / self.degree)
            for j in range(self.n_features if gain != 1 else 0):
                self.rise[j] *= gain
            for j in range(self.n_features if gain != 1 and self.bounded else 0):
                self.fall[j] *= gain
        else:
            gain, self.alpha = pow(alpha, 1 - 1 / self.degree), 1
            for j in range(self.n_features):
                factor, curvature = factor_of(self, j), self.loss_curvature * self.norm[j] ** 2
                if is_penalised(self, j) and curvature:
                    set_rates(self, j, term_of(self, j),
                              rate_for(factor * self.threshold(factor / curvature) / gain))
        self.alpha, self.tuned_alpha, self.tuned_curvature = held, alpha, self.loss_curvature
        return 0

    cdef double least_alpha(self, const double* v) except -1 nogil:
        self.tune(1)
        return CLEARANCE * pow(Penalty.least_alpha(self, v), self.degree)

    cdef void prox(self, const int* features, double* z, const double* steps) noexcept nogil:
        cdef Term g = term_of(self, features[0])
        if not is_penalised(self, features[0]):
            z[0] = term_prox(g, z[0], steps[0])
            return
        cdef double step = steps[0] * factor_of(self, features[0]), w = self.shrink(z[0], step)
        if g.lower <= w <= g.upper or self.is_convex:
            z[0] = clip(w, g.lower, g.upper)
        else:
            z[0] = self.best_within(g, z[0], step)

    cdef double best_within(self, Term g, double z, double step) noexcept nogil:
        """The better of the local minima that descent reaches from each side, within the bounds."""
        cdef double inner = self.descend(g, 0, z, step), outer = self.descend(g, z, z, step)
        cdef double gain = (outer - inner) * (z - (outer + inner) / 2) - step * (
            self.height(fabs(outer)) - self.height(fabs(inner)))
        return outer if gain > 0 else inner

    cdef double descend(self, Term g, double w, double z, double step) noexcept nogil:
        """P is concave, so below its tangent: minimising with that in its place descends."""
        cdef int _
        cdef double last
        w = clip(w, g.lower, g.upper)
        for _ in range(MOST_DESCENT_STEPS):
            last, g.l1 = w, self.tangent(fabs(w)).l1
            w = term_prox(g, z, step) if g.l1 < INFINITY else 0
            if w == last:
                break
        return w

    cdef bint piece(self, int feature, double w, Piece* out) noexcept nogil:
        cdef Term g = term_of(self, feature), local
        if not is_penalised(self, feature):
            return term_piece(g, w, False, out)
        if not term_piece(g, w, True, out):
            return False
        local = self.tangent(fabs(w))
        out.slope = copysign(factor_of(self, feature) * local.l1, w)
        out.curvature = factor_of(self, feature) * local.l2
        return fabs(out.curvature) < INFINITY

    cdef double value(self, int count, const int* features, const double* w) except? -1 nogil:
        cdef int k
        cdef double total = 0
        for k in range(count):
            if w[k] and is_penalised(self, features[k]):
                total += factor_of(self, features[k]) * self.height(fabs(w[k]))
        return total


@cython.final
cdef class MinimaxPenalty(Separable):
    """P's slope falls from alpha at 0 to nothing at gamma * alpha."""

    cdef double gamma

    def __init__(self, layout, double gamma):
        Separable.__init__(self, layout, False)
        self.gamma = gamma

    cdef double height(self, double size) noexcept nogil:
        size = min(size, self.gamma * self.alpha)
        return size * (self.alpha - size / self.gamma / 2)

    cdef Term tangent(self, double size) noexcept nogil:
        cdef double slope = self.alpha - size / self.gamma
        return Term(slope, -1 / self.gamma, 0, 0) if slope > 0 else Term(0, 0, 0, 0)

    cdef double shrink(self, double z, double step) noexcept nogil:
        return shrink_mcp(z, step, self.alpha, self.gamma)

    cdef double threshold(self, double step) noexcept nogil:
        return min(1, sqrt(self.gamma / step))


@cython.final
cdef class ClippedPenalty(Separable):
    """P's slope is alpha as far as alpha, and then falls to nothing at gamma * alpha."""

    cdef double gamma

    def __init__(self, layout, double gamma):
        Separable.__init__(self, layout, False)
        self.gamma = gamma

    cdef double height(self, double size) noexcept nogil:
        size = min(size, self.gamma * self.alpha)
        return self.alpha * size - max(size - self.alpha, 0) ** 2 / (self.gamma - 1) / 2

    cdef Term tangent(self, double size) noexcept nogil:
        cdef double slope = (self.gamma * self.alpha - size) / (self.gamma - 1)
        if 0 < slope < self.alpha:
            return Term(slope, -1 / (self.gamma - 1), 0, 0)
        return Term(clip(slope, 0, self.alpha), 0, 0, 0)

    cdef double shrink(self, double z, double step) noexcept nogil:
        return shrink_scad(z, step, self.alpha, self.gamma)

    cdef double threshold(self, double step) noexcept nogil:
        return min(1, sqrt((self.gamma + 1) / step))


@cython.final
cdef class PowerPenalty(Separable):
    """P = alpha * size ** q, which is convex and has a certificate if q is above 1."""

    cdef double q

    def __init__(self, layout, double q):
        Separable.__init__(self, layout, q > 1)
        self.q, self.degree = q, 2 - q

    cdef double height(self, double size) noexcept nogil:
        return self.alpha * (sqrt(size) if self.q == 0.5 else pow(size, self.q))

    cdef Term tangent(self, double size) noexcept nogil:
        cdef double slope = self.q * self.height(size) / size if size else (
            0 if self.is_convex else INFINITY)
        return Term(slope, (self.q - 1) * slope / size, 0, 0)

    cdef double shrink(self, double z, double step) noexcept nogil:
        return shrink_power(z, step * self.alpha, self.q)

    cdef double threshold(self, double step) noexcept nogil:
        return power_threshold(step, self.q) / step

    cdef double least_alpha(self, const double* v) except -1 nogil:
        """If no alpha gives zero: the least that cuts each lone coefficient to a thousandth."""
        if not self.is_convex:
            return Separable.least_alpha(self, v)
        cdef int j
        cdef double most = 0, size
        for j in range(self.n_features):
            if v[j] and is_penalised(self, j):
                size = 1e-3 * fabs(v[j]) / (self.loss_curvature * self.norm[j] ** 2)
                most = max(most, fabs(v[j]) / (factor_of(self, j) * self.q * pow(size, self.q - 1)))
        return most

    cdef void nearest_subgradient(self, int count, const int* features, const double* w,
                                  const double* v, double* out) noexcept nogil:
        cdef int k
        for k in range(count):
            out[k] = term_subgradient(self.slope_term(features[k], w[k] or 1e-300), w[k], v[k])

    cdef double dual_scale(self, int count, const int* features, const double* w,
                           const double* v) except -1 nogil:
        cdef int k
        cdef double theta = 1
        for k in range(count):
            theta = term_scale(self.slope_term(features[k], w[k] or 1e-300), w[k], v[k], theta)
        return theta

    cdef double conjugate(self, int count, const int* features, const double* w, const double* v,
                          double theta) except? -1 nogil:
        cdef int k
        cdef double total = 0, pull, best, strength
        cdef Term g
        for k in range(count):
            g, pull = term_of(self, features[k]), theta * v[k]
            if not is_penalised(self, features[k]):
                total += term_conjugate(g, pull)
                continue
            strength = strength_of(self, features[k])
            best = copysign(pow(fabs(pull) / (strength * self.q), 1 / (self.q - 1)), pull)
            if g.lower <= best <= g.upper:
                total += pull * best * (1 - 1 / self.q)
            else:
                best = clip(best, g.lower, g.upper)
                total += pull * best - strength * pow(fabs(best), self.q)
        return total
