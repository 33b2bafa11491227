from regcore._design cimport Design
from regcore._memory cimport Owner, Scratch
from regcore._penalty cimport Penalty


cdef struct Certificate:
    double objective
    # The duality gap as computed, and an allowance for the rounding in it.
    double gap
    double rounding
    # The dual point over the residual, and the penalty's share of the gap.
    double theta
    double penalty_gap
    # The gap that counts as converged.
    double target
    # Whether the held coordinates meet the optimality conditions to rounding.
    bint stationary


cdef class Certifier(Owner):
    cdef Design design
    cdef Penalty penalty
    cdef double tol
    # For the model of a loss whose own share of the gap will be of first order in 1 - theta.
    cdef bint is_flat
    # Differs from the null loss when bounds keep coefficients away from zero.
    cdef double loss_at_rest
    cdef Scratch dual
    # By slot, as of the last `certify`: v's distance from optimality, per unit of the norm.
    cdef double* violations

    cdef int certify(self, double most_theta, Certificate* out) except -1 nogil
    cdef double lone_moves(self) except -1 nogil
    cdef double floor(self) noexcept nogil
    cdef double target_for(self, double objective) noexcept nogil
    cdef int consider(self, double theta, double penalty_value, Certificate* out) except -1 nogil
