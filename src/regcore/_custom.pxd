cimport cython

from regcore._whole cimport Whole


@cython.final
cdef class PythonPenalty(Whole):
    cdef object calls
    cdef double tuned_alpha, tuned_curvature
    # By feature. They count only while `has_pieces`.
    cdef double* slopes
    cdef double* curvatures
    cdef bint has_pieces

    cdef tuple penalised(self, int count, const int* features)
    cdef tuple lone_steps(self)
    cdef tuple bounds_of(self, int count, const int* features, places)
    cdef tuple split(self, int count, const int* features, const double* w, const double* v)
    cdef int find_pieces(self, int count, const int* features, const double* w) except -1
