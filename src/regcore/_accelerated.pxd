from regcore._memory cimport Owner, Scratch
from regcore._penalty cimport Penalty


cdef class Smooth(Owner):
    cdef double* pull

    cdef double attempt(self, const double* point, const double* step) except? -1 nogil
    cdef int advance(self, double momentum) except -1 nogil


cdef class Accelerator(Owner):
    cdef Penalty penalty
    cdef Scratch arrays
    cdef int size, n_unbroken
    cdef const int* features
    cdef double* x
    cdef double* y
    cdef double* steps
    # The last point attempted, and the step to it from y.
    cdef double* z
    cdef double* step
    cdef double stiffness, least_stiffness

    cdef int start(self, int size, const int* features, const double* x) except -1 nogil
    cdef int iterate(self, Smooth smooth) except -1 nogil
    cdef double propose(self, Smooth smooth) except -1 nogil
    cdef int accepts(self, Smooth smooth, double curvature, double square) except -1 nogil
    cdef int move(self, Smooth smooth, double curvature, double square) except -1 nogil
