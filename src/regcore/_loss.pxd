cdef class Loss:
    cdef double evaluate(self, int n, const double* y, const double* predictor,
                         const double* weights, double* residual) noexcept nogil
    cdef double shrinkage_gap(self, double value, double theta) noexcept nogil
