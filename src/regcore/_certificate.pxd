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
    cdef Scratch dual

    cdef int certify(self, double most_theta, bint is_regular, Certificate* out) except -1 nogil
    cdef double gap_at(self, double theta, double penalty_value) noexcept nogil
