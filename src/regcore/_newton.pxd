cimport cython

from regcore._cd cimport Quadratic
from regcore._memory cimport Owner, Scratch
from regcore._preconditioner cimport Face, Preconditioner
from regcore._penalty cimport Penalty
from regcore._working_set cimport WorkingSet


cdef class Newton(Owner):
    cdef WorkingSet held
    cdef Penalty penalty
    cdef Scratch arrays
    cdef Face face
    cdef int n_free, n_products, n_singular_faces, boldness
    cdef bint is_curved, took_whole_step, reached_minimum, crawled
    cdef double rounding, penalty_size, forcing
    # By slot.
    cdef double* slope
    cdef double* lower
    cdef double* upper
    cdef double* point
    cdef double* step
    cdef double* descent
    cdef double* direction
    cdef double* residual
    cdef double* search
    cdef double* preconditioned
    cdef double* image
    cdef double* preimage
    cdef double* excess
    cdef double* damping
    cdef double* concavity
    # The fraction of the direction that takes the slot's whole block to zero. NULL without blocks.
    cdef double* block_reach

    cdef int find_face(self) except -1 nogil
    cdef int bend_face(self) except -1 nogil
    cdef void add_bends(self, const double* x, double* out) noexcept nogil
    cdef double plain_gap(self) noexcept nogil
    cdef int descend(self, Quadratic quadratic, Preconditioner preconditioner,
                     double target) except -1 nogil
    cdef int solve(self, Quadratic quadratic, Preconditioner preconditioner,
                   double target) except -1 nogil
    cdef bint lengthen(self, Quadratic quadratic) noexcept nogil
    cdef bint is_solved(self, double target) noexcept nogil
    cdef int list_obstacles(self, double* reaches) noexcept nogil
    cdef int advance(self, Quadratic quadratic, int most_stops) except -1 nogil
    cdef int commit(self, Quadratic quadratic) except -1 nogil

    @cython.final
    cdef inline double reach(self, int slot) noexcept nogil
