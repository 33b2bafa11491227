from regcore._local cimport LocalDesign
from regcore._memory cimport Owner
from regcore._working_set cimport WorkingSet


cdef struct Face:
    # By slot: 1 for the coordinates that a Newton step moves, else 0; the penalty's curvature,
    # or 0 where that is negative; and the `axis` of its `Bend`.
    double* free
    double* curvature
    double* axis


cdef class Preconditioner(Owner):
    cdef WorkingSet held
    cdef Face face
    cdef bint is_direct, has_rank, is_singular

    cdef double cost(self, Face face, double sweep_cost) noexcept nogil
    cdef int prepare(self, Face face) except -1 nogil
    cdef int apply(self, const double* residual, double* out) except -1 nogil
    cdef double damping(self, int slot) noexcept nogil
    cdef bint excess_curvature(self, double* out) noexcept nogil
    cdef void charge(self, int n_iterations) noexcept nogil
    cdef int count_dependent(self) noexcept nogil
    cdef void forget(self) noexcept nogil


cdef class RowFactor(Preconditioner):
    cdef LocalDesign design
    cdef int ld
    cdef double unit
    cdef double* row_gram
    cdef double* factor
    cdef double* compliance
    cdef double* work

    cdef inline double stiffness(self, Face face, int slot) noexcept nogil
    cdef double fitting_unit(self, Face face) noexcept nogil
    cdef void empty(self) noexcept nogil
