cdef inline double clip(double x, double lower, double upper) noexcept nogil:
    return min(max(x, lower), upper)


cdef inline double soft_threshold(double x, double threshold) noexcept nogil:
    return x - clip(x, -threshold, threshold)
