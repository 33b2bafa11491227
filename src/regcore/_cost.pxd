"""Rough prices of work, in nanoseconds of one core. Methods are chosen by their ratios."""


cdef inline double stream_cost(double entries) noexcept nogil:
    """Reading contiguous doubles, with an operation or two on each. Caches hold a million."""
    return (0.12 if entries < 1e6 else 0.2) * entries


cdef inline double gather_cost(double entries) noexcept nogil:
    """Following indices: sparse entries, or a column of a row-major matrix."""
    return 0.5 * entries


cdef inline double blas_cost(double flops) noexcept nogil:
    """Matrix products and factorisations."""
    return flops / 60


cdef inline double cholesky_cost(double size) noexcept nogil:
    return blas_cost(size * size * size / 3)
