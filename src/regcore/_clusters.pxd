from regcore._cd cimport Quadratic
from regcore._memory cimport Owner, Scratch
from regcore._rays cimport RayQuadratic
from regcore._whole cimport SortedPenalty
from regcore._working_set cimport WorkingSet


cdef class ClusterNewton(Owner):
    cdef WorkingSet held
    cdef SortedPenalty penalty
    cdef RayQuadratic rays
    cdef int n_free
    cdef Scratch by_ray, by_slot, matrices
    # By ray: the level sought, and minus the objective's slope in it at levels of 0.
    cdef double* wanted
    cdef double* pulls

    cdef double cost(self) noexcept nogil
    cdef int find_clusters(self, Quadratic quadratic) except -1 nogil
    cdef int descend(self, Quadratic quadratic, double spent) except -1 nogil
    cdef int step(self, Quadratic quadratic, bint is_bold) except -1 nogil
    cdef int solve_in_order(self, double* gram, bint is_bold) except -1 nogil
