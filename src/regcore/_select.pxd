cdef inline double kth_smallest(double* values, int count, int k) noexcept nogil:
    """The value that sorting would put at index k. Reorders `values`."""
    cdef int first = 0, last = count - 1, i, j
    cdef double pivot
    while first < last:
        pivot, i, j = values[k], first, last
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        if j < k:
            first = i
        if k < i:
            last = j
    return values[k]
