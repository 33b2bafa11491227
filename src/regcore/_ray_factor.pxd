from regcore._memory cimport Scratch
from regcore._preconditioner cimport Preconditioner
from regcore._rays cimport RayQuadratic


cdef class RayFactor(Preconditioner):
    cdef RayQuadratic rays
    cdef Scratch gram, lower, by_position
    # The factor's size, the feature of the ray at each position, and each feature's position or -1.
    cdef int size, ld
    cdef int* factored
    cdef int* position_of
    cdef double wasted
    cdef bint is_wanted_exact

    cdef int factor(self) except -1 nogil
    cdef int append(self, int ray) except -1 nogil
    cdef double* scaled(self, const double* by_ray) noexcept nogil


cdef class TwoLevels(Preconditioner):
    cdef RayFactor coarse
    cdef Preconditioner fine
    cdef Scratch by_ray
