from regcore._memory cimport Scratch
from regcore._penalty cimport Penalty


cdef class Whole(Penalty):
    cdef Scratch gathered, work
    # Of the penalised coordinates last gathered: how many, and the place of each.
    cdef int n_gathered
    cdef int* places
    cdef double safe_theta

    cdef double* gather(self, int count, const int* features, const double* x,
                        int power) except NULL nogil
    cdef double scale_for_others(self, int count, const int* features, const double* w,
                                 const double* v, double theta) noexcept nogil
    cdef double norm_of(self, double* x) except -1 nogil
    cdef double dual_norm(self, double* x) except -1 nogil
    cdef int shrink(self, double* x, double threshold) except -1 nogil


cdef class SortedPenalty(Whole):
    cdef const double[::1] weights

    cdef int* rank(self, int count, const double* x) except NULL nogil
