from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs

from regcore._memory cimport Owner
from regcore._prox cimport clip, soft_threshold


cdef struct Piece:
    # An interval on which the penalty is smooth, and its derivatives at a point inside.
    double lower
    double upper
    double slope
    double curvature


cdef struct Span:
    int first
    int width


cdef struct Bend:
    # By slot. A block's Hessian is diag(curvature) - axis axis'.
    double* slope
    double* curvature
    double* axis


cdef struct Term:
    # l1 |w| + l2 w^2 / 2 on [lower, upper]
    double l1
    double l2
    double lower
    double upper


cdef class Penalty(Owner):
    cdef double alpha, l1_share, l2_share
    cdef int n_features
    cdef const double[::1] factors, lower, upper
    cdef bint weighted, bounded
    cdef readonly bint is_convex
    cdef bint is_curved, has_blocks, is_whole
    cdef const int* order
    cdef double* rise
    cdef double* fall
    cdef const double* norm
    cdef double loss_curvature, step_share

    # ---- Structure
    cdef Span block(self, int feature) noexcept nogil
    cdef int width(self, int feature) noexcept nogil

    # ---- Screening
    cdef bint can_screen_all(self) noexcept nogil
    cdef bint rests_at_zero(self, int feature) noexcept nogil
    cdef bint can_screen(self, int feature) noexcept nogil
    cdef int tune(self, double alpha) except -1 nogil
    cdef double pressure(self, int count, const int* features, const double* v) noexcept nogil
    cdef double least_alpha(self, const double* v) except -1 nogil

    # ---- Steps
    cdef void prox(self, const int* features, double* z, const double* steps) noexcept nogil
    cdef int fit_steps(self, int count, const int* features, double* steps) except -1 nogil
    cdef int prox_all(self, int count, const int* features, double* z,
                      const double* steps) except -1 nogil
    cdef bint piece(self, int feature, double w, Piece* out) noexcept nogil
    cdef void bend(self, int width, const int* features, const double* w, Bend out) noexcept nogil
    cdef bint stretch(self, int width, const int* features, const double* w,
                      Piece* out) noexcept nogil

    # ---- The certificate
    cdef double value(self, int count, const int* features, const double* w) except? -1 nogil
    cdef void nearest_subgradient(self, int count, const int* features, const double* w,
                                  const double* v, double* out) noexcept nogil
    cdef double dual_scale(self, int count, const int* features, const double* w,
                           const double* v) except -1 nogil
    cdef double conjugate(self, int count, const int* features, const double* w, const double* v,
                          double theta) except? -1 nogil


cdef inline double factor_of(Penalty penalty, int feature) noexcept nogil:
    return penalty.factors[feature] if penalty.weighted else 1


cdef inline double strength_of(Penalty penalty, int feature) noexcept nogil:
    cdef double factor = factor_of(penalty, feature)
    return penalty.alpha * factor if factor else 0


cdef inline bint is_penalised(Penalty penalty, int feature) noexcept nogil:
    """Whether it is neither free nor held at rest."""
    return 0 < strength_of(penalty, feature) < INFINITY


cdef inline Term term_of(Penalty penalty, int feature) noexcept nogil:
    cdef double strength = strength_of(penalty, feature)
    cdef Term g = Term(0, 0, -INFINITY, INFINITY)
    if penalty.bounded:
        g.lower, g.upper = penalty.lower[feature], penalty.upper[feature]
    if strength < INFINITY:
        g.l1, g.l2 = strength * penalty.l1_share, strength * penalty.l2_share
    else:
        g.lower = g.upper = clip(0, g.lower, g.upper)
    return g


cdef inline bint creep(Penalty penalty, int feature, double w, double v, double step,
                       double* out) noexcept nogil:
    """If leaps are in doubt and w is on a piece, step with the penalty's tangent, and say so."""
    cdef Piece piece
    if penalty.step_share == 1 or not penalty.piece(feature, w, &piece):
        return False
    out[0] = clip(w + (v - piece.slope) * step, piece.lower, piece.upper)
    return True


cdef inline int is_tie(Penalty penalty, const int* feature, double w, double z, double v,
                       double curvature) except -1 nogil:
    """Whether a leap from w to z gains only rounding, so that it could as well be undone."""
    if fabs(z - w) < 0.1 * fabs(w):
        return False
    cdef double fall = (z - w) * (v - curvature * (z - w) / 2)
    cdef double rise = penalty.value(1, feature, &z) - penalty.value(1, feature, &w)
    return fabs(fall - rise) < 1e-12 * fabs(rise) and curvature * (z - w) ** 2 > 1e-6 * fabs(rise)


cdef inline double rate_for(double threshold) noexcept nogil:
    """1 / threshold, but finite: an infinity would turn a zero gradient into NaN."""
    return min(1 / threshold, 1e300)


cdef inline void set_rates(Penalty penalty, int feature, Term g, double rate) noexcept nogil:
    cdef double rest = clip(0, g.lower, g.upper)
    penalty.rise[feature] = rate if rest < g.upper and rest >= 0 else 0
    penalty.fall[feature] = rate if rest > g.lower and rest <= 0 else 0


cdef inline double term_prox(Term g, double z, double step) noexcept nogil:
    return clip(soft_threshold(z, step * g.l1) / (1 + step * g.l2), g.lower, g.upper)


cdef inline bint term_piece(Term g, double w, bint has_kink, Piece* out) noexcept nogil:
    if has_kink and w >= 0:
        g.lower = max(g.lower, 0)
    elif has_kink:
        g.upper = min(g.upper, 0)
    out[0] = Piece(g.lower, g.upper, (g.l1 if w > 0 else -g.l1) + g.l2 * w, g.l2)
    return g.lower < w < g.upper


cdef inline double term_value(Term g, double w) noexcept nogil:
    return (g.l1 + g.l2 * fabs(w) / 2) * fabs(w)


cdef inline double term_subgradient(Term g, double w, double v) noexcept nogil:
    cdef double least = (g.l1 if w > 0 else -g.l1) + g.l2 * w
    cdef double most = (-g.l1 if w < 0 else g.l1) + g.l2 * w
    return clip(v, least if w > g.lower else -INFINITY, most if w < g.upper else INFINITY)


cdef inline double term_scale(Term g, double w, double v, double theta) noexcept nogil:
    """Cut theta so that theta * v is no steeper than the term."""
    cdef double steepest = g.l1 + g.l2 * fabs(w)
    if theta * fabs(v) > steepest and w != (g.upper if v > 0 else g.lower):
        return steepest / fabs(v) * (1 - 2 * DBL_EPSILON)
    return theta


cdef inline double term_conjugate(Term g, double v) noexcept nogil:
    cdef double excess = soft_threshold(v, g.l1)
    cdef double best = clip(excess / g.l2 if excess else 0, g.lower, g.upper)
    return INFINITY if fabs(best) == INFINITY else v * best - term_value(g, best)
