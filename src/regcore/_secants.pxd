from regcore._memory cimport Owner

cdef enum:
    DEPTH = 5


cdef class Secants(Owner):
    cdef int size, count, n_added
    # A ring of the last moves, and of the changes that each made in the pull and in the slope.
    cdef double* moves
    cdef double* pulls
    cdef double* slopes
    cdef double products[DEPTH][DEPTH]
    cdef double lengths[DEPTH]

    cdef void add(self, const double* x, const double* new_x, const double* pull,
                  const double* new_pull, const double* slope,
                  const double* new_slope) noexcept nogil
    cdef double least_curvature(self) noexcept nogil
    cdef bint extrapolate(self, const double* slope, double* y, double* pull) noexcept nogil
