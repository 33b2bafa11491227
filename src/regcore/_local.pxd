from regcore._design cimport Design
from regcore._isa cimport Block
from regcore._memory cimport Scratch


cdef class LocalDesign(Design):
    cdef bint uniform
    cdef int heaviest_row
    cdef double* weights
    cdef double* root
    cdef double* inverse_root
    cdef double* target
    cdef double* residual
    cdef double* scaled_residual
    cdef double* image
    cdef Scratch scratch, partials

    cdef int start(self, y, weights) except -1
    cdef int ensure_held(self, const int[::1] features) except -1
    cdef int reserve_columns(self) except -1 nogil
    cdef double column_gradient(self, int slot) noexcept nogil
    cdef void column_move(self, int slot, double step) noexcept nogil
    cdef void end_moves(self) noexcept nogil
    cdef int multiply(self, const double* w, double* out) except -1 nogil
    cdef int correlate(self, const double* vector, int first, double* out) except -1 nogil
    cdef void fill(self, Block block, const double* root, double* out) noexcept nogil
    cdef int gram_product(self, const double* step, double* out) except -1 nogil
    cdef void take_last_step(self) noexcept nogil
    cdef int add_row_gram(self, const double* coefficients, double* out, int ld) except -1 nogil
