from regcore._memory cimport Owner, Scratch
from regcore._penalty cimport Penalty


cdef class Smooth(Owner):
    cdef double* pull

    cdef double attempt(self, const double* step) except? -1 nogil
    cdef int advance(self, double momentum) except -1 nogil


cdef class Accelerator(Owner):
    cdef Penalty penalty
    cdef Scratch arrays
    cdef int size, n_unbroken
    cdef const int* features
    cdef double* x
    cdef double* y
    cdef double* steps
    cdef double stiffness, least_stiffness

    cdef int start(self, int size, const int* features, const double* x) except -1 nogil
    cdef int iterate(self, Smooth smooth) except -1 nogil
