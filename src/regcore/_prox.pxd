cdef extern from "_simd/shrink.h" nogil:
    double larger(double a, double b)
    double signed_like(double size, double x)
    double clip(double x, double lower, double upper)
    double soft_threshold(double x, double threshold)
    # The global minimisers of (w - x)^2 / 2 + step * P(w). Ties go to the smaller |w|.
    double shrink_mcp(double x, double step, double alpha, double gamma)
    double shrink_scad(double x, double step, double alpha, double gamma)
    # The same for strength * |w|^q, and the largest |x| that it maps to 0.
    double shrink_power(double x, double strength, double q)
    double power_threshold(double strength, double q)


# `work` has 2 n + 8 doubles.
cdef void sort_by_size(int n, const double* x, int* order, double* work) noexcept nogil
# `work` has 4 n + 8 doubles.
cdef void shrink_sorted(
    int n, double* z, const double* weights, double scale, double* work
) noexcept nogil

# Matrices are row-major, and `work` has `singular_work` doubles. Failure is -1.
cdef size_t singular_work(int n_rows, int n_columns) noexcept nogil
cdef int singular_values(
    int n_rows, int n_columns, const double* z, double* out, double* work
) noexcept nogil
cdef int shrink_singular(
    int n_rows, int n_columns, double* z, double threshold, double* work
) noexcept nogil
