from regcore._cd cimport Quadratic, Rays
from regcore._memory cimport Owner, Scratch
from regcore._penalty cimport Penalty
from regcore._preconditioner cimport Preconditioner


cdef Rays new_rays(Owner owner, Scratch* room, int n_slots) except * nogil


cdef class RayFactor(Preconditioner):
    cdef Penalty penalty
    cdef Quadratic quadratic
    cdef Preconditioner partner
    cdef bint is_alone
    cdef Rays rays
    cdef Scratch room, by_ray, lower, by_position
    # By ray: its block's first feature, and the penalty's curvature along it.
    cdef int* leaders
    cdef double* stiffness
    # The factor's size, the leader at each position, and the position of each feature or -1.
    cdef int size
    cdef int* factored
    cdef int* position_of
    cdef double wasted

    cdef int find_rays(self) except -1 nogil
    cdef int factor(self) except -1 nogil
