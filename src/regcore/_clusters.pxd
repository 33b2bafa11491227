from regcore._cd cimport Quadratic, Rays
from regcore._memory cimport Owner, Scratch
from regcore._whole cimport SortedPenalty
from regcore._working_set cimport WorkingSet


cdef class ClusterNewton(Owner):
    cdef WorkingSet held
    cdef SortedPenalty penalty
    cdef Rays rays
    cdef int n_free
    cdef Scratch room, by_ray, by_slot, matrices
    # By ray: its level now, the level sought, and the objective's slope in it at a level of 0.
    cdef double* levels
    cdef double* wanted
    cdef double* pulls

    cdef double cost(self, Quadratic quadratic) noexcept nogil
    cdef int find_clusters(self) except -1 nogil
    cdef int descend(self, Quadratic quadratic) except -1 nogil
    cdef int solve_in_order(self, double* gram) except -1 nogil
