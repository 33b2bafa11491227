from regcore._local cimport LocalDesign
from regcore._memory cimport Owner, Scratch


cdef class Table(Owner):
    cdef Scratch cells

    cdef int multiply(self, LocalDesign design, int count, const double* w,
                      double* out) except -1 nogil
    cdef int correlate(self, LocalDesign design, int count, const double* vectors,
                       double* out) except -1 nogil
