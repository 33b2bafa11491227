from regcore._design cimport Design
from regcore._local cimport LocalDesign
from regcore._memory cimport Owner, Scratch, padded
from regcore._penalty cimport Penalty
from regcore._working_set cimport WorkingSet

cdef enum:
    # The side of the largest Gram or factor: 512 MiB each.
    GRAM_LIMIT = 8192


cdef inline int gram_capacity(int size, int n_features) noexcept nogil:
    return padded(min(size + size // 2 + 64, n_features, GRAM_LIMIT))


cdef class Quadratic(Owner):
    cdef Design design
    cdef WorkingSet held
    cdef Scratch block
    cdef bint is_gram

    cdef double sweep(self, Penalty penalty, bint pinned_only,
                      double least_move) except -1 nogil
    cdef double visit_block(self, Penalty penalty, int first, int width) except -1 nogil
    cdef void block_gradient(self, int first, int width, double* out) noexcept nogil
    cdef void move_block(self, int first, int width, const double* steps, double* v) noexcept nogil
    cdef void take(self, const double* point, const double* step,
                   const double* image) noexcept nogil
    cdef int try_step(self, Penalty penalty, double* point, double* step, double* image,
                      int n_halvings) except -1 nogil
    cdef int activate(self) except -1 nogil
    cdef double gradient_at(self, int slot) noexcept nogil
    cdef void move(self, int slot, double step) noexcept nogil
    cdef int end_sweep(self) except -1 nogil
    cdef int refresh(self) except -1 nogil
    cdef int product(self, const double* step, double* out) except -1 nogil
    cdef void take_last_step(self) noexcept nogil
    cdef int publish(self) except -1 nogil
    cdef double sweep_cost(self) noexcept nogil


cdef class GramQuadratic(Quadratic):
    cdef Design source
    cdef double* gram
    cdef int size, ld
    # Moves that `v` has yet to see.
    cdef int n_waiting
    cdef const double* waiting_rows[4]
    cdef double waiting_steps[4]

    cdef void catch_up(self) noexcept nogil
    cdef void keep(self, int count, const int* slots) noexcept nogil


cdef class ColumnQuadratic(Quadratic):
    cdef LocalDesign columns
    cdef bint stale
