from regcore._isa cimport Enclosure
from regcore._local cimport LocalDesign
from regcore._memory cimport Scratch


cdef class Outputs(LocalDesign):
    cdef LocalDesign base
    # In a series of moves, what the intercepts have yet to add to each output's residual.
    cdef double* pending
    cdef int* listed
    cdef Scratch by_feature

    cdef double* repeated(self, double* by_row) except NULL
    cdef int base_times(self, const double* w, double* out) except -1 nogil
    cdef int base_transposed_times(self, const double* vectors, double* out) except -1 nogil
