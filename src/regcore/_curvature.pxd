from regcore._fitted cimport Fitted
from regcore._memory cimport Owner


cdef class Curvature(Owner):
    cdef int n_rows, n_outputs, pinned, stride
    cdef bint centred
    cdef const double* row_weights
    cdef double* weights
    cdef double* shares
    cdef double* factor
    cdef double* work
    cdef double* lift
    cdef double total, predictor_size
    # H is this many times the loss's own.
    cdef double stiffening

    cdef void take(self, Fitted fitted, double damping, int stride) noexcept nogil
    cdef void factor_intercepts(self) noexcept nogil
    cdef const double* entry(self, int k, int other) noexcept nogil
    cdef double apply(self, const double* x, double* out) noexcept nogil
    cdef void whiten(self, double* sums) noexcept nogil
    cdef void unwhiten(self, double* lift) noexcept nogil
    cdef void find_lift(self, const double* vector) noexcept nogil
    cdef void add_lift(self, double scale, double* out) noexcept nogil
    cdef void balance(self, double* vector) noexcept nogil
    cdef void centre(self, double* x, double* spare) noexcept nogil
