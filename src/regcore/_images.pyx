"""X times each of some rays: a narrow dense matrix that stands in for the held columns."""

cimport cython
from libc.string cimport memset

from regcore._blas cimport Tile, add_square
from regcore._cost cimport blas_cost, stream_cost
from regcore._isa cimport simd
from regcore._local cimport View, add_view
from regcore._memory cimport reserve
from regcore._team cimport share

cdef enum:
    FIND
    CORRELATE
    MULTIPLY
    SQUARE


cdef struct Listing:
    const int* starts
    const int* slots
    const double* values


cdef struct Job:
    void* images
    int kind
    const void* given
    size_t size
    double* out


@cython.final
cdef class Images(Owner):
    """For one output. The rows are cut into parts, each stored apart so as to stay in one cache.

    Every job gives a sum over the parts. The images are centred only by taking off their `means`.
    """

    def __init__(self, LocalDesign design):
        self.design = design

    cdef int find(self, int count, const int* starts, const int* slots,
                  const double* values) except -1 nogil:
        cdef size_t i, n = self.design.n_rows
        cdef Listing rays = Listing(starts, slots, values)
        self.count, self.data = count, reserve(self, &self.arrays, n * (count + 2) + count)
        self.weights, self.last = self.data + n * count, self.data + n * (count + 1)
        self.means, self.n_parts = self.last + n, 1
        if self.design.packed:
            self.n_parts = min(self.design.team.parts(stream_cost(2.0 * n * count)), n)
        for i in range(n):
            self.weights[i] = self.design.gram_roots[i] * self.design.gram_roots[i]
        self.total_weight = simd.sum(n, self.weights) if self.design.centred else 0
        self.add_up(FIND, &rays, count, self.means, stream_cost(2.0 * n * starts[count]))
        for i in range(count):
            self.means[i] = self.total_weight and self.means[i] / self.total_weight
        return 0

    cdef int add_up(self, int kind, const void* given, size_t size, double* out,
                    double cost) except -1 nogil:
        cdef int part
        cdef Job job = Job(<void*>self, kind, given, size, out)
        cdef double* partials = reserve(self, &self.partials, (self.n_parts - 1) * size)
        self.design.team.run(task, &job, self.n_parts, cost)
        for part in range(self.n_parts - 1):
            simd.axpy(size, 1, partials + part * size, out)
        return self.design.team.poll()

    cdef int correlate(self, const double* vector, double* out) except -1 nogil:
        """For a vector that sums to zero, if the design is centred."""
        return self.add_up(CORRELATE, vector, self.count, out,
                           stream_cost(2.0 * self.design.n_rows * self.count))

    cdef int product(self, const double* step, double* out) except -1 nogil:
        return self.add_up(MULTIPLY, step, self.count, out,
                           stream_cost(2.0 * self.design.n_rows * self.count))

    cdef int fill_gram(self, double* out) except -1 nogil:
        """out[g * count + h], for h <= g."""
        cdef size_t count = self.count, entries = count * self.design.n_rows
        reserve(self, &self.weighed, entries)
        return self.add_up(SQUARE, NULL, count * count, out, blas_cost(<double>entries * count))


cdef void task(void* job, int start, int stop, int worker) noexcept nogil:
    cdef int part
    for part in range(start, stop):
        do_part(<Images>(<Job*>job).images, <Job*>job, part)


cdef void do_part(Images self, Job* job, int part) noexcept nogil:
    cdef size_t g, i, count = self.count, row = share(self.design.n_rows, part, self.n_parts)
    cdef size_t n = share(self.design.n_rows, part + 1, self.n_parts) - row
    cdef double* data = self.data + row * count
    cdef double* out = self.partials.data + (part - 1) * job.size if part else job.out
    cdef const double* given = <const double*>job.given
    cdef double* image
    cdef double mean
    if job.kind == FIND:
        for g in range(count):
            find_one(self.design, <Listing*>job.given, g, row, n, data + g * n)
            out[g] = simd.dot(n, self.weights + row, data + g * n)
    elif job.kind == CORRELATE:
        simd.dots(n, count, data, n, given + row, out)
    elif job.kind == MULTIPLY:
        image, mean = self.last + row, simd.dot(count, self.means, given)
        memset(image, 0, n * sizeof(double))
        simd.combine(n, count, data, n, given, image)
        for i in range(n):
            image[i] = (image[i] - mean) * self.weights[row + i]
        simd.dots(n, count, data, n, image, out)
    else:
        image = self.weighed.data + row * count
        for g in range(count):
            mean = self.means[g]
            for i in range(n):
                image[g * n + i] = (data[g * n + i] - mean) * self.design.gram_roots[row + i]
        memset(out, 0, job.size * sizeof(double))
        add_square("U", 1, Tile(image, n, n, count, False), out, count)


cdef void find_one(LocalDesign design, Listing* rays, int ray, int row, int n,
                   double* out) noexcept nogil:
    cdef const double* columns[4]
    cdef int k, count, entry = rays.starts[ray]
    cdef View column
    memset(out, 0, n * sizeof(double))
    while entry < rays.starts[ray + 1]:
        count = min(4, rays.starts[ray + 1] - entry) if design.packed else 1
        for k in range(count):
            column = design.view(rays.slots[entry + k])
            columns[k] = column.values + row
        if design.packed:
            simd.add_vectors(n, count, columns, rays.values + entry, out)
        else:
            add_view(column, rays.values[entry], out)
        entry += count
