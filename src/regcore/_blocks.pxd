from regcore._cd cimport Quadratic
from regcore._memory cimport Scratch
from regcore._newton cimport Newton
from regcore._penalty cimport Penalty, Piece
from regcore._preconditioner cimport Preconditioner
from regcore._ray_factor cimport RayFactor, TwoLevels
from regcore._rays cimport RayQuadratic
from regcore._subproblem cimport Subproblem


cdef class RayPenalty(Penalty):
    # By the feature that a ray is known by.
    cdef Piece* pieces


cdef class BlockSubproblem(Subproblem):
    cdef RayQuadratic rays
    cdef RayPenalty ray_penalty
    cdef Newton ray_newton
    cdef RayFactor ray_factor
    cdef TwoLevels two_levels
    # By how much a round without a full step has lately cut the gap.
    cdef double rate
    # The cost of the last step along the rays, and the coefficients before the last round.
    cdef double ray_cost
    cdef Scratch before

    cdef int follow_through(self, Quadratic quadratic) except -1 nogil
    cdef int find_rays(self, Quadratic quadratic) except -1 nogil
    cdef int step_along_rays(self, Quadratic quadratic, double target) except -1 nogil
    cdef int step_everywhere(self, Quadratic quadratic, Preconditioner fine) except -1 nogil
    cdef bint is_slow(self, Quadratic quadratic, Preconditioner preconditioner,
                      double reduction) except -1 nogil
