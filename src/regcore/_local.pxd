from regcore._design cimport Design
from regcore._isa cimport Block, simd
from regcore._memory cimport Scratch


cdef struct View:
    # A column is gain times these values, on these rows or if NULL on all.
    const int* rows
    const double* values
    int count
    double gain


cdef class LocalDesign(Design):
    cdef bint uniform
    # Whether `view` gives whole columns, and to several threads at once.
    cdef bint packed
    cdef int heaviest_row
    cdef double* weights
    cdef double* root
    cdef double* inverse_root
    cdef double* gram_roots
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
    cdef void block_gradient(self, int first, int width, double* out) noexcept nogil
    cdef void block_move(self, int first, int width, const double* steps, double* v) noexcept nogil
    cdef void end_moves(self) noexcept nogil
    cdef int multiply(self, const double* w, double* out) except -1 nogil
    cdef int correlate(self, const double* vector, int first, double* out) except -1 nogil
    cdef void fill(self, Block block, const double* root, double* out) noexcept nogil
    cdef View view(self, int slot) noexcept nogil
    cdef int split(self, int first, int part, int n_parts) noexcept nogil
    cdef double lag_of(self, int slot) noexcept nogil
    cdef int weighted_sums(self, const double* weights, int first, double* sums,
                           double* squares) except -1 nogil
    cdef int weighted_gram(self, const double* weights, const double* root, int first, double* out,
                           int ld) except -1 nogil
    cdef int multiply_each(self, int count, const double* w, double* out) except -1 nogil
    cdef int correlate_each(self, int count, const double* vectors, double* out) except -1 nogil
    cdef int scan_each(self, int count, const double* vectors, int n_listed, const int* features,
                       double* out) except -1 nogil
    cdef double find_residual(self) noexcept nogil
    cdef int gram_product(self, const double* step, double* out) except -1 nogil
    cdef void take_last_step(self) noexcept nogil
    cdef int add_row_gram(self, const double* coefficients, double* out, int ld) except -1 nogil


cdef inline double view_dot(View column, const double* vector) noexcept nogil:
    cdef const int* rows = column.rows
    cdef const double* x = column.values
    cdef double a = 0, b = 0, c = 0, d = 0
    cdef Py_ssize_t k = 0
    if not rows:
        return column.gain * simd.dot(column.count, x, vector)
    while k + 4 <= column.count:
        a += x[k] * vector[rows[k]]
        b += x[k + 1] * vector[rows[k + 1]]
        c += x[k + 2] * vector[rows[k + 2]]
        d += x[k + 3] * vector[rows[k + 3]]
        k += 4
    while k < column.count:
        a += x[k] * vector[rows[k]]
        k += 1
    return column.gain * ((a + b) + (c + d))


cdef inline void add_view(View column, double scale, double* out) noexcept nogil:
    cdef Py_ssize_t k
    scale *= column.gain
    if not column.rows:
        simd.axpy(column.count, scale, column.values, out)
    for k in range(column.count if column.rows else 0):
        out[column.rows[k]] += scale * column.values[k]


cdef inline void add_weighted(View column, double scale, const double* weights,
                              const double* shares, double* out) noexcept nogil:
    """out += scale * column * weights * shares, where `shares` may be NULL."""
    cdef Py_ssize_t k, i
    scale *= column.gain
    if not column.rows:
        simd.add_product(column.count, scale, column.values, weights, shares, out)
        return
    for k in range(column.count):
        i = column.rows[k]
        out[i] += scale * weights[i] * column.values[k] * (shares[i] if shares else 1)
