from regcore._accelerated cimport Smooth


cdef class Function(Smooth):
    cdef object fun, read, shape
    cdef const Py_ssize_t[::1] places
    cdef int size
    cdef readonly Py_ssize_t n_calls
    # At the last point attempted.
    cdef double value
    cdef double* new_pull
    # The relative error that its values may have.
    cdef double rounding
    # The relative rounding of one term of the value, where `rounding` is that of their sum.
    cdef double grain

    cdef object shaped(self, const double* point)
    cdef int evaluate(self, const double* point) except -1
