from regcore._memory cimport Owner
from regcore._tableau cimport Rows


cdef class Relaxation(Owner):
    cdef Rows rows
    cdef const double[::1] first_pulls, stiffness
    cdef int size, capacity, ld
    cdef int* features
    cdef int* slot_of
    cdef double* gram
    # By slot, where u = sqrt(stiffness) w.
    cdef double* u
    cdef double* pull
    cdef double* scale
    cdef int* is_chosen
    cdef int* is_full
    cdef double* work
    cdef int n_places
    cdef double partial, threshold, energy, primal, dual

    cdef int hold(self, int feature) noexcept nogil
    cdef void drop(self, int slot) noexcept nogil
    cdef void refresh(self) noexcept nogil
    cdef void measure(self, int n_left) noexcept nogil
    cdef int sweep(self) noexcept nogil
