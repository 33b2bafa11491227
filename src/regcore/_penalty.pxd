from regcore._memory cimport Owner


cdef struct Piece:
    # An interval on which the penalty is one quadratic, and its derivatives at a point inside.
    double lower
    double upper
    double slope
    double curvature


cdef struct Span:
    int first
    int width


cdef class Penalty(Owner):
    cdef double alpha
    cdef double* rise
    cdef double* fall

    cdef Span block(self, int feature) noexcept nogil
    cdef bint can_screen_all(self) noexcept nogil
    cdef bint rests_at_zero(self, int feature) noexcept nogil
    cdef bint can_screen(self, int feature) noexcept nogil
    cdef void prox(self, int first, double* z, double step) noexcept nogil
    cdef bint piece(self, int feature, double w, Piece* out) noexcept nogil
    cdef double value(self, int count, const int* features, const double* w) noexcept nogil
    cdef void nearest_subgradient(self, int count, const int* features, const double* w,
                                  const double* v, double* out) noexcept nogil
    cdef double dual_scale(self, int count, const int* features, const double* w,
                           const double* v) noexcept nogil
    cdef double conjugate(self, int count, const int* features, const double* v,
                          double theta) noexcept nogil
