"""The penalty seam: a penalty sees the coefficients and alpha, and nothing else."""

import numpy as np


cdef class Penalty(Owner):
    """alpha * sum_j factor_j * (l1_share |w_j| + l2_share w_j^2 / 2), with lower <= w <= upper.

    That is g(w) for the elastic net. Every other penalty is a subclass, and leaves to this class
    the features that are free or held at rest. An infinite alpha stands for the null model.

    A penalty `has_blocks` if features move in groups, and `is_whole` if they all move as one.
    It `is_curved` if its pieces are not quadratics.

    Throughout, v is minus the gradient of the loss. A feature stays at rest if
    max(v * rise, -v * fall) <= alpha, and screening needs to know no more than that. Where it
    depends on the loss, that has curvature `loss_curvature` * norm^2 in the feature. A coordinate's
    own step is cut to `step_share` where a model's leaps have proved wrong.

    Methods that take `features` are given whole blocks, with w and v in the same order.
    """

    def __init__(self, layout, double l1_share, double l2_share):
        cdef int j
        cdef Term g
        self.n_features, self.l1_share, self.l2_share = layout.size, l1_share, l2_share
        self.weighted, self.bounded = layout.factors is not None, bool(layout.bounds)
        if self.weighted:
            self.factors = layout.factors
        if self.bounded:
            self.lower, self.upper = layout.bounds
        self.rise = self.doubles(self.n_features)
        self.fall = self.doubles(self.n_features) if self.bounded else self.rise
        self.alpha, self.loss_curvature, self.step_share, self.is_convex = 1, 1, 1, True
        for j in range(self.n_features):
            g = term_of(self, j)
            set_rates(self, j, g, rate_for(g.l1 + g.l2 * fabs(clip(0, g.lower, g.upper)))
                      if g.l1 + g.l2 else 0)

    def value_at(self, w, double alpha):
        """g(w), for all the features in their own order."""
        cdef const int[::1] features = self.in_order()
        cdef const double[::1] ordered = w[features]
        self.alpha = alpha
        return self.value(self.n_features, &features[0], &ordered[0]) if self.n_features else 0.0

    def prox_at(self, z, double step, double alpha):
        """`prox_all`, likewise."""
        cdef const int[::1] features = self.in_order()
        cdef double[::1] ordered = z[features], steps = np.full(len(z), step)
        self.alpha, w = alpha, np.empty(len(z))
        if self.n_features:
            self.prox_all(self.n_features, &features[0], &ordered[0], &steps[0])
        w[features] = ordered
        return w

    def in_order(self):
        """The features, with each block's in a run."""
        if self.order and self.n_features:
            return np.array(<int[:self.n_features]><int*>self.order)
        return np.arange(self.n_features, dtype=np.intc)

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

    # ---- Structure

    cdef Span block(self, int feature) noexcept nogil:
        """Where this feature's block lies in `order`, which if NULL is the features' own."""
        return Span(feature, 1)

    cdef int width(self, int feature) noexcept nogil:
        """How many features move as one with this one, at the present alpha."""
        return 1

    # ---- Screening

    cdef bint can_screen_all(self) noexcept nogil:
        """Whether `can_screen` holds for every feature."""
        return not (self.weighted or self.bounded) and self.can_screen(0)

    cdef bint rests_at_zero(self, int feature) noexcept nogil:
        return not self.bounded or self.lower[feature] <= 0 <= self.upper[feature]

    cdef bint can_screen(self, int feature) noexcept nogil:
        """Whether a kink or a bound holds the feature at zero, so that it need not be held."""
        cdef Term g = term_of(self, feature)
        if not self.rests_at_zero(feature) or factor_of(self, feature) == 0:
            return False
        return g.l1 > 0 or g.lower == 0 or g.upper == 0

    cdef int tune(self, double alpha) except -1 nogil:
        """Set `rise` and `fall` for this alpha, if they depend on it or on the loss."""
        return 0

    cdef double pressure(self, int count, const int* features, const double* v) noexcept nogil:
        """The alpha below which some of these features would leave their rest."""
        cdef int k
        cdef double most = 0
        for k in range(count):
            most = max(most, v[k] * self.rise[features[k]], -v[k] * self.fall[features[k]])
        return most

    cdef double least_alpha(self, const double* v) except -1 nogil:
        """The top of a grid: as `pressure`, for all the features in their own order."""
        cdef int j
        cdef double most = 0
        for j in range(self.n_features):
            most = max(most, v[j] * self.rise[j], -v[j] * self.fall[j])
        return most

    # ---- Steps

    cdef void prox(self, const int* features, double* z, const double* steps) noexcept nogil:
        """Replace a block z by the minimiser of sum (w - z)^2 / (2 steps) + g(w)."""
        z[0] = term_prox(term_of(self, features[0]), z[0], steps[0])

    cdef int fit_steps(self, int count, const int* features, double* steps) except -1 nogil:
        """Move the steps to some that `prox_all` can take, as it can any multiple of them."""
        return 0

    cdef int prox_all(self, int count, const int* features, double* z,
                      const double* steps) except -1 nogil:
        cdef int first = 0
        while first < count:
            self.prox(features + first, z + first, steps + first)
            first += self.width(features[first])
        return 0

    cdef bint piece(self, int feature, double w, Piece* out) noexcept nogil:
        """Describe g around w, if it is smooth there. Newton steps move only such features."""
        cdef Term g = term_of(self, feature)
        return term_piece(g, w, g.l1 > 0, out)

    cdef void bend(self, int width, const int* features, const double* w, Bend out) noexcept nogil:
        """The derivatives in a block wider than one feature, which `piece` cannot know."""

    cdef bint stretch(self, int width, const int* features, const double* w,
                      Piece* out) noexcept nogil:
        """As `piece`, for g(t * w) on such a block, around t = 1."""

    # ---- The certificate

    cdef double value(self, int count, const int* features, const double* w) except? -1 nogil:
        cdef int k
        cdef double total = 0
        for k in range(count):
            total += term_value(term_of(self, features[k]), w[k])
        return total

    cdef void nearest_subgradient(self, int count, const int* features, const double* w,
                                  const double* v, double* out) noexcept nogil:
        """A subgradient at w that is near v. The two are equal at the optimum."""
        cdef int k
        for k in range(count):
            out[k] = term_subgradient(term_of(self, features[k]), w[k], v[k])

    cdef double dual_scale(self, int count, const int* features, const double* w,
                           const double* v) except -1 nogil:
        """A theta in [0, 1] that makes g*(theta * v) finite, and is 1 at the optimum."""
        cdef int k
        cdef double theta = 1
        for k in range(count):
            theta = term_scale(term_of(self, features[k]), w[k], v[k], theta)
        return theta

    cdef double conjugate(self, int count, const int* features, const double* w, const double* v,
                          double theta) except? -1 nogil:
        """A bound on g*(theta * v) that is exact at the optimum. It follows `dual_scale`."""
        cdef int k
        cdef double total = 0
        for k in range(count):
            total += term_conjugate(term_of(self, features[k]), theta * v[k])
        return total
