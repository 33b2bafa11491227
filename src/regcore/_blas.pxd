"""The BLAS and LAPACK calls in use. Matrices are column-major, and factors are lower."""

from scipy.linalg.cython_blas cimport dgemm, dsymv, dsyrk, dtrmm
from scipy.linalg.cython_lapack cimport dpotrf, dpstrf, dtrtri


cdef struct Tile:
    # Part of a matrix whose columns are features.
    const double* data
    int ld
    int n_rows
    int n_columns
    bint row_major


cdef inline Tile transposed(Tile a) noexcept nogil:
    return Tile(a.data, a.ld, a.n_columns, a.n_rows, not a.row_major)


cdef inline void add_cross_product(
    double scale, Tile a, Tile b, double* out, int ld
) noexcept nogil:
    """out += scale * a'b, for tiles of the same layout."""
    cdef double one = 1
    dgemm("N" if a.row_major else "T", "T" if a.row_major else "N", &a.n_columns, &b.n_columns,
          &a.n_rows, &scale, <double*>a.data, &a.ld, <double*>b.data, &b.ld, &one, out, &ld)


cdef inline void add_square(char* half, double scale, Tile a, double* out, int ld) noexcept nogil:
    """out += scale * a'a, in the "L"ower or "U"pper half."""
    cdef double one = 1
    dsyrk(half, "N" if a.row_major else "T", &a.n_columns, &a.n_rows,
          &scale, <double*>a.data, &a.ld, &one, out, &ld)


cdef inline bint cholesky(int n, double* matrix, int ld) noexcept nogil:
    """Factor in place; false if the matrix is not positive definite."""
    cdef int info
    dpotrf("L", &n, matrix, &ld, &info)
    return info == 0


cdef inline int pivoted_cholesky(int n, double* matrix, int ld, double least_pivot, int* order,
                                 double* work) noexcept nogil:
    """Factor in place, and return the rank. `order` counts from 1, and `work` has room for 2n."""
    cdef int rank, info
    dpstrf("L", &n, matrix, &ld, order, &rank, &least_pivot, work, &info)
    return rank


cdef inline void invert_lower(int n, double* lower, int ld) noexcept nogil:
    cdef int info
    dtrtri("L", "N", &n, lower, &ld, &info)


cdef inline void times_lower(char* transpose, int n_rows, int n, double* matrix, int ld,
                             const double* lower, int lower_ld) noexcept nogil:
    """Multiply the matrix on the right by `lower`, or for "T" by its transpose."""
    cdef double one = 1
    dtrmm("R", "L", transpose, "N", &n_rows, &n, &one, <double*>lower, &lower_ld, matrix, &ld)


cdef inline void symmetric_times(int n, const double* upper, const double* x,
                                 double* out) noexcept nogil:
    cdef double one = 1, zero = 0
    cdef int step = 1
    dsymv("U", &n, &one, <double*>upper, &n, <double*>x, &step, &zero, out, &step)
