"""The BLAS and LAPACK calls in use. Matrices are column-major, and factors are lower."""

from scipy.linalg.cython_blas cimport dgemm, dsymv, dsyrk
from scipy.linalg.cython_lapack cimport dpotrf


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


cdef inline void symmetric_times(int n, const double* upper, const double* x,
                                 double* out) noexcept nogil:
    cdef double one = 1, zero = 0
    cdef int step = 1
    dsymv("U", &n, &one, <double*>upper, &n, <double*>x, &step, &zero, out, &step)
