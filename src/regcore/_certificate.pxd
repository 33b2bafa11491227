from regcore._design cimport Design
from regcore._memory cimport Owner, Scratch
from regcore._prox cimport Penalty


cdef struct Certificate:
    double objective
    # The duality gap as computed, and an allowance for the rounding in it.
    double gap
    double rounding
    # The gap that counts as converged.
    double target
    # Whether the held coordinates meet the optimality conditions to rounding.
    bint stationary


cdef class Certifier(Owner):
    cdef Design design
    cdef Penalty penalty
    cdef double tol
    # Differs from the null loss when bounds keep coefficients away from zero.
    cdef double loss_at_rest
    cdef Scratch dual
    # By slot, as of the last `certify`: v's distance from optimality, per unit of the norm.
    cdef double* violations

    cdef int certify(self, double most_theta, Certificate* out) except -1 nogil
    cdef double floor(self) noexcept nogil
    cdef double gap_at(self, double theta, double penalty_value) noexcept nogil
