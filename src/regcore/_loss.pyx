"""The loss seam: a loss sees y and the linear predictor, and never X."""

from regcore._isa cimport simd


cdef class Loss:
    """A convex function of the linear predictor that scores 0 at a perfect fit."""

    cdef double evaluate(self, int n, const double* y, const double* predictor,
                         const double* weights, double* residual) noexcept nogil:
        """Return the weighted sum of losses, and set residual to minus its gradient."""
        pass

    cdef double shrinkage_gap(self, double value, double theta) noexcept nogil:
        """Bound the loss's share of the duality gap when the dual point is theta * residual.

        That share is convex in theta, is `value` at 0, and vanishes at 1.
        """
        return (1 - theta) * value


cdef class SquaredLoss(Loss):
    """(y - predictor)^2 / 2."""

    cdef double evaluate(self, int n, const double* y, const double* predictor,
                         const double* weights, double* residual) noexcept nogil:
        cdef int i
        for i in range(n):
            residual[i] = y[i] - predictor[i]
        cdef double value = simd.weighted_square(n, weights, residual) / 2
        for i in range(n):
            residual[i] *= weights[i]
        return value

    cdef double shrinkage_gap(self, double value, double theta) noexcept nogil:
        return (1 - theta) * (1 - theta) * value
