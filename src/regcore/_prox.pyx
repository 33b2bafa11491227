"""The proximal maps that need a sort or a decomposition. Those of one number are in shrink.h."""

from libc.limits cimport INT_MAX
from libc.math cimport fabs, isfinite, sqrt
from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memcpy, memset
from scipy.linalg.cython_blas cimport dgemm
from scipy.linalg.cython_lapack cimport dgesdd, dsyevd

from regcore._blas cimport Tile, add_square, transposed


cdef enum:
    LONGEST_INSERTION = 24
    MOST_BUCKETS = 1 << 14
    NEEDS_SVD = -2


cdef inline int64_t size_bits(const double* x, int j) noexcept nogil:
    """An integer that orders as |x[j]| does, with NaN above all."""
    cdef int64_t bits
    memcpy(&bits, x + j, sizeof(bits))
    return bits & INT64_MAX


cdef void sort_indices(int n, const double* x, int* order, int* spare) noexcept nogil:
    """A stable sort by falling |x|, in linear time. `spare` has 3 n + 1 ints."""
    cdef int i, k, j
    cdef int64_t bits
    if n > LONGEST_INSERTION:
        deal(n, x, order, spare)
    for i in range(1, n):
        j, k = order[i], i
        bits = size_bits(x, j)
        while k and size_bits(x, order[k - 1]) < bits:
            order[k] = order[k - 1]
            k -= 1
        order[k] = j


cdef void deal(int n, const double* x, int* order, int* spare) noexcept nogil:
    """Nearly sort, into buckets of equal width in the bits. Crowded buckets are sorted fully."""
    cdef int64_t top = 0, bottom = INT64_MAX, bucket
    cdef int i, first = 0, shift = 0, fullest = 0
    cdef int* starts = spare + n
    for i in range(n):
        top, bottom = max(top, size_bits(x, order[i])), min(bottom, size_bits(x, order[i]))
    if top == bottom:
        return
    while (top - bottom) >> shift >= min(2 * <int64_t>n, MOST_BUCKETS):
        shift += 1
    cdef int n_buckets = ((top - bottom) >> shift) + 1
    memcpy(spare, order, n * sizeof(int))
    memset(starts, 0, (n_buckets + 1) * sizeof(int))
    for i in range(n):
        starts[((top - size_bits(x, spare[i])) >> shift) + 1] += 1
    for i in range(n_buckets):
        fullest = max(fullest, starts[i + 1])
        starts[i + 1] += starts[i]
    for i in range(n):
        bucket = (top - size_bits(x, spare[i])) >> shift
        order[starts[bucket]] = spare[i]
        starts[bucket] += 1
    while fullest > LONGEST_INSERTION and first < n:
        bucket, i = (top - size_bits(x, order[first])) >> shift, first + 1
        while i < n and (top - size_bits(x, order[i])) >> shift == bucket:
            i += 1
        if i - first > LONGEST_INSERTION:
            sort_indices(i - first, x, order + first, spare)
        first = i


cdef void sort_by_size(int n, const double* x, int* order, double* work) noexcept nogil:
    """The indices in order of falling |x|. Ties keep their order."""
    cdef int j, count = 0
    cdef int* zeros = <int*>work
    # Zeros would stretch the buckets over a thousand powers of two.
    for j in range(n):
        order[count] = zeros[j - count] = j
        count += x[j] != 0
    memcpy(order + count, zeros, (n - count) * sizeof(int))
    sort_indices(count, x, order, <int*>work)


cdef void shrink_sorted(
    int n, double* z, const double* weights, double scale, double* work
) noexcept nogil:
    """z = the prox of scale * sum_k weights[k] |z|_(k), for falling weights.

    The sizes are the falling, non-negative sequence nearest to |z|_(k) - scale * weights[k].
    """
    cdef double* sums = work
    cdef int* order = <int*>(work + n)
    cdef int* starts = order + n
    cdef int i, j, k, first, before, count = n, n_pools = 0
    cdef double cutoff, total
    cdef bint survives
    for j in range(n):
        order[j] = j
    # An entry below the least weight in play ends at zero, and takes that weight out of play.
    while count:
        before, count, cutoff = count, 0, scale * weights[count - 1]
        for i in range(before):
            j = order[count] = order[i]
            survives = not fabs(z[j]) <= cutoff
            count += survives
            z[j] = z[j] if survives else 0
        if count >= before - before // 8:
            break
    sort_indices(count, z, order, starts)
    k = 0
    while k < count:
        first, total = k, 0
        # Equal entries start in one pool, so that rounding cannot part them.
        while k == first or k < count and size_bits(z, order[k]) == size_bits(z, order[first]):
            total += fabs(z[order[k]]) - scale * weights[k]
            k += 1
        while n_pools and sums[n_pools - 1] * (k - first) <= total * (first - starts[n_pools - 1]):
            n_pools -= 1
            first, total = starts[n_pools], total + sums[n_pools]
        starts[n_pools], sums[n_pools] = first, total
        n_pools += 1
    starts[n_pools] = count
    for i in range(n_pools):
        total = larger(0, sums[i] / (starts[i + 1] - starts[i]))
        for k in range(starts[i], starts[i + 1]):
            z[order[k]] = signed_like(total, z[order[k]])


cdef inline int lapack_room(int n_rows, int n_columns) noexcept nogil:
    """Enough doubles for dgesdd or dsyevd to work in blocks."""
    cdef size_t side = min(n_rows, n_columns)
    return <int>min(4 * side * side + 200 * side + max(n_rows, n_columns) + 8, <size_t>INT_MAX)


cdef size_t singular_work(int n_rows, int n_columns) noexcept nogil:
    cdef size_t side = min(n_rows, n_columns)
    return <size_t>n_rows * n_columns + side * (side + 5) + lapack_room(n_rows, n_columns)


cdef struct Spectrum:
    # The parts of `work`. Each set of vectors is `side` by n_rows or n_columns.
    int side
    int n_room
    double* values
    int* integers
    double* room
    double* vectors


cdef Spectrum lay_out(int n_rows, int n_columns, double* work) noexcept nogil:
    cdef int side = min(n_rows, n_columns), n_room = lapack_room(n_rows, n_columns)
    return Spectrum(side, n_room, work, <int*>(work + side), work + 5 * side,
                    work + 5 * side + n_room)


cdef bint decompose(char* job, int n_rows, int n_columns, double* z, Spectrum s) noexcept nogil:
    """The SVD of z', which is destroyed. Job "S" puts its U and then its V' in `vectors`."""
    cdef int info
    cdef size_t i
    for i in range(<size_t>n_rows * n_columns):
        if not isfinite(z[i]):
            return False
    dgesdd(job, &n_columns, &n_rows, z, &n_columns, s.values, s.vectors, &n_columns,
           s.vectors + <size_t>n_columns * s.side, &s.side, s.room, &s.n_room, s.integers, &info)
    return info == 0


cdef int singular_values(
    int n_rows, int n_columns, const double* z, double* out, double* work
) noexcept nogil:
    """In falling order, each to within rounding of the largest. Returns their number."""
    cdef Spectrum s = lay_out(n_rows, n_columns, work)
    if not s.side:
        return 0
    s.values = out
    memcpy(s.vectors, z, sizeof(double) * n_rows * n_columns)
    return s.side if decompose("N", n_rows, n_columns, s.vectors, s) else -1


cdef int shrink_singular(
    int n_rows, int n_columns, double* z, double threshold, double* work
) noexcept nogil:
    """z = the prox of threshold * the nuclear norm. Returns its rank."""
    cdef Spectrum s = lay_out(n_rows, n_columns, work)
    cdef int rank = shrink_by_gram(n_rows, n_columns, z, threshold, s) if s.side else 0
    if rank == NEEDS_SVD:
        rank = shrink_by_svd(n_rows, n_columns, z, threshold, s)
    if rank == 0:
        memset(z, 0, sizeof(double) * n_rows * n_columns)
    return rank


cdef int shrink_by_gram(
    int n_rows, int n_columns, double* z, double threshold, Spectrum s
) noexcept nogil:
    """Multiply z by a function of its smaller Gram, unless that would lose accuracy."""
    cdef int k, info, rank = 0, side = s.side, n_integers = 8 * side
    cdef bint tall = n_rows >= n_columns
    cdef Tile matrix = Tile(z, n_columns, n_rows, n_columns, True)
    cdef double* gram = s.vectors
    cdef double* images = gram + <size_t>side * side
    cdef double trace = 0
    memset(gram, 0, sizeof(double) * side * side)
    add_square("L", 1, matrix if tall else transposed(matrix), gram, side)
    for k in range(side):
        trace += gram[<size_t>k * (side + 1)]
    if not 1e-200 < trace < 1e200:
        return NEEDS_SVD
    if sqrt(trace) <= threshold:
        return 0
    dsyevd("V", "L", &side, gram, &side, s.values, s.room, &s.n_room, s.integers, &n_integers,
           &info)
    # Beside the top singular value, the error is about eps * top * threshold / least^2.
    cdef double top = sqrt(s.values[side - 1]), least = max(threshold, sqrt(fabs(s.values[0])))
    if info or top * threshold > 500 * least * least or least < 1e-5 * top:
        return NEEDS_SVD
    while rank < side and s.values[side - 1 - rank] > threshold * threshold:
        rank += 1
    cdef double* axes = gram + <size_t>(side - rank) * side
    # Each axis is used twice, so it takes the root of its factor.
    for k in range(rank):
        rescale(side, axes + <size_t>k * side,
                sqrt(max(1 - threshold / sqrt(s.values[side - rank + k]), 0)))
    if rank and tall:
        multiply("T", "N", rank, n_rows, side, axes, side, z, side, images)
        multiply("N", "N", side, n_rows, rank, axes, side, images, rank, z)
    elif rank:
        multiply("N", "N", n_columns, rank, side, z, n_columns, axes, side, images)
        multiply("N", "T", n_columns, side, rank, images, n_columns, axes, side, z)
    return rank


cdef int shrink_by_svd(
    int n_rows, int n_columns, double* z, double threshold, Spectrum s
) noexcept nogil:
    cdef int rank = 0
    if not decompose("S", n_rows, n_columns, z, s):
        return -1
    while rank < s.side and s.values[rank] > threshold:
        rescale(n_columns, s.vectors + <size_t>rank * n_columns, s.values[rank] - threshold)
        rank += 1
    if rank:
        multiply("N", "N", n_columns, n_rows, rank, s.vectors, n_columns,
                 s.vectors + <size_t>n_columns * s.side, s.side, z)
    return rank


cdef inline void rescale(int n, double* x, double factor) noexcept nogil:
    cdef int i
    for i in range(n):
        x[i] *= factor


cdef inline void multiply(char* a_form, char* b_form, int n_rows, int n_columns, int depth,
                          double* a, int a_ld, double* b, int b_ld, double* out) noexcept nogil:
    """out = a b, all column-major."""
    cdef double one = 1, zero = 0
    dgemm(a_form, b_form, &n_rows, &n_columns, &depth, &one, a, &a_ld, b, &b_ld, &zero, out,
          &n_rows)
