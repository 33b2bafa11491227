from libc.math cimport INFINITY, fabs, sqrt


cdef inline double length_of(int n, const double* x) noexcept nogil:
    """The 2-norm, even where the squares would overflow or underflow."""
    cdef int k
    cdef double squares = 0, top = 0
    for k in range(n):
        squares += x[k] * x[k]
    if 1e-280 < squares < 1e280:
        return sqrt(squares)
    for k in range(n):
        top = max(top, fabs(x[k]))
    if not 0 < top < INFINITY:
        return top
    squares = 0
    for k in range(n):
        squares += (x[k] / top) * (x[k] / top)
    return top * sqrt(squares)
