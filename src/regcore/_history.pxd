from regcore._memory cimport Owner, Scratch
from regcore._working_set cimport WorkingSet


cdef class History(Owner):
    cdef WorkingSet held
    # The alpha of the held coefficients, and that of the solution before them.
    cdef double alpha, earlier_alpha
    # That solution's nonzeros.
    cdef Scratch arrays
    cdef double* w
    cdef int* features
    cdef int size
    # Whether the last step lacks a feature that has left the working set.
    cdef bint is_partial

    cdef double advance(self, double alpha, double* step) except? -1 nogil
