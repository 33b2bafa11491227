"""The working set's least-squares problem along a few directions, in which a penalty is linear."""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from regcore._blas cimport Tile, add_square, symmetric_times
from regcore._cd cimport GRAM_LIMIT, ColumnQuadratic, GramQuadratic
from regcore._cost cimport blas_cost, gather_cost, stream_cost
from regcore._design cimport Design
from regcore._isa cimport simd
from regcore._length cimport length_of
from regcore._local cimport LocalDesign
from regcore._memory cimport reserve
from regcore._working_set cimport WorkingSet

cdef enum:
    # How products are taken: by the source, by the rays' own Gram, or by their images under X.
    BY_SOURCE
    BY_GRAM
    BY_IMAGES

cdef double MOST_IMAGE_ENTRIES = 2.0 ** 24


@cython.final
cdef class RayQuadratic(Quadratic):
    """A ray is a sparse vector over the source's slots, and no two share one.

    `held` has a slot for each ray: w is its multiple, and `norm` its size were its columns
    orthogonal. After `clear`, list the rays by `add_entry` and `end_ray`, and then `prepare`.
    """

    def __init__(self, Design design):
        self.design, self.held = design, WorkingSet(design.n_features)
        self.images = Images(design) if isinstance(design, LocalDesign) else None

    cdef int clear(self, Quadratic source) except -1 nogil:
        cdef size_t size = source.held.size
        if self.source is not source:
            with gil:
                self.source = source
        self.values = reserve(self, &self.room, 2 * size + 2)
        self.slots = <int*>(self.values + size)
        self.starts = self.slots + size
        self.held.size = self.starts[0] = self.starts[1] = 0
        self.form = BY_SOURCE
        reserve(self, &self.by_slot, 2 * size)
        return 0

    cdef void add_entry(self, int slot, double value) noexcept nogil:
        cdef int entry = self.starts[self.held.size + 1]
        self.slots[entry], self.values[entry] = slot, value
        self.by_slot.data[entry] = value * self.source.held.norm[slot]
        self.starts[self.held.size + 1] += 1

    cdef void end_ray(self, double length) noexcept nogil:
        """It is known by the feature of its first entry."""
        cdef int ray = self.held.size, start = self.starts[ray], end = self.starts[ray + 1]
        self.held.features[ray] = self.source.held.features[self.slots[start]]
        self.held.w[ray] = length
        self.held.norm[ray] = length_of(end - start, self.by_slot.data + start)
        self.held.size, self.starts[ray + 2] = ray + 1, end

    cdef double along(self, int ray, const double* x) noexcept nogil:
        cdef int entry
        cdef double total = 0
        for entry in range(self.starts[ray], self.starts[ray + 1]):
            total += self.values[entry] * x[self.slots[entry]]
        return total

    cdef void spread(self, const double* lengths, double* out) noexcept nogil:
        """Add these multiples of the rays to a vector over the source's slots."""
        cdef int ray, entry
        for ray in range(self.held.size):
            for entry in range(self.starts[ray], self.starts[ray + 1]):
                out[self.slots[entry]] += lengths[ray] * self.values[entry]

    cdef int prepare(self) except -1 nogil:
        """Choose the form of the products, and find the gradient."""
        cdef size_t g, count = self.held.size
        cdef double* gram
        self.first_cost = self.source.sweep_cost() / 2
        self.held.loss, self.held.spread = 0, self.source.held.spread
        if not count:
            return 0
        if self.source.is_gram:
            if self.gram_cost() < 3 * self.source.sweep_cost():
                self.first_cost += self.gram_cost()
                gram = reserve(self, &self.matrix, count * count)
                self.fill_gram(gram)
                self.form = BY_GRAM
        elif self.gram_cost() < INFINITY and (
            stream_cost(<double>count * self.design.n_rows) < 0.6 * self.design.pass_cost()
        ):
            self.find_images()
            self.form = BY_IMAGES
            self.images.correlate((<ColumnQuadratic>self.source).columns.residual, self.held.v)
            return 0
        self.source.refresh()
        for g in range(count):
            self.held.v[g] = self.along(g, self.source.held.v)
        return 0

    cdef int find_images(self) except -1 nogil:
        return self.images.find(self.held.size, self.starts, self.slots, self.values)

    cdef int product(self, const double* step, double* out) except -1 nogil:
        cdef int g, count = self.held.size, size = self.source.held.size
        if self.form == BY_GRAM:
            symmetric_times(count, self.matrix.data, step, out)
        elif self.form == BY_IMAGES:
            self.images.product(step, out)
        else:
            self.spread(step, <double*>memset(self.by_slot.data, 0, size * sizeof(double)))
            self.source.product(self.by_slot.data, self.by_slot.data + size)
            for g in range(count):
                out[g] = self.along(g, self.by_slot.data + size)
        return 0

    cdef double sweep_cost(self) noexcept nogil:
        """That of a product."""
        cdef double count = self.held.size
        if self.form == BY_SOURCE:
            return self.source.sweep_cost()
        return stream_cost(count * (count if self.form == BY_GRAM else 2 * self.design.n_rows))

    cdef int move_source(self, const double* point, const double* changes) except -1 nogil:
        """To this point, by these changes in the rays' multiples: the last step that they took."""
        cdef int size = self.source.held.size
        cdef double* step = <double*>memset(self.by_slot.data, 0, size * sizeof(double))
        self.spread(changes, step)
        if self.form == BY_IMAGES:
            simd.axpy(self.design.n_rows, -1, self.images.last,
                      (<ColumnQuadratic>self.source).columns.residual)
            memcpy(self.source.held.w, point, size * sizeof(double))
            self.source.held.loss += self.held.loss
            self.source.held.spread = self.held.spread
            (<ColumnQuadratic>self.source).stale = True
            return 0
        if self.form == BY_GRAM:
            self.source.product(step, step + size)
        self.source.take(point, step, step + size)
        return 0

    # ---- The rays' Gram

    cdef double gram_cost(self) noexcept nogil:
        cdef double count = self.held.size, entries = count * self.design.n_rows
        cdef double n_entries = self.starts[self.held.size], n_rows
        if count > GRAM_LIMIT // 2:
            return INFINITY
        if self.form == BY_GRAM:
            return stream_cost(count * count)
        if self.design.shares_gram and self.source.is_gram:
            n_rows = max(count, n_entries / self.design.n_outputs)
            return n_rows * n_rows * (0.5 + blas_cost(self.design.n_outputs)) if (
                n_rows <= GRAM_LIMIT // 2) else INFINITY
        if self.source.is_gram:
            return n_entries * (stream_cost(self.source.held.size) + gather_cost(count / 2))
        if self.design.n_outputs > 1 or entries > MOST_IMAGE_ENTRIES:
            return INFINITY
        return stream_cost(4 * entries) + blas_cost(entries * count)

    cdef int fill_gram(self, double* out) except -1 nogil:
        """out[g * count + h], for h <= g. Its `gram_cost` must be finite."""
        cdef size_t g, h, count = self.held.size, size = self.source.held.size
        cdef int entry
        cdef double* image = self.by_slot.data
        if self.form == BY_GRAM:
            memcpy(out, self.matrix.data, count * count * sizeof(double))
        elif not self.source.is_gram:
            if self.form == BY_SOURCE:
                self.find_images()
            self.images.fill_gram(out)
        elif self.design.shares_gram:
            self.fill_shared_gram(out)
        else:
            for g in range(count):
                memset(image, 0, size * sizeof(double))
                for entry in range(self.starts[g], self.starts[g + 1]):
                    simd.axpy(size, self.values[entry], (<GramQuadratic>self.source).gram
                              + <size_t>self.slots[entry] * (<GramQuadratic>self.source).ld, image)
                for h in range(g + 1):
                    out[g * count + h] = self.along(h, image)
        return self.design.team.poll()

    cdef int fill_shared_gram(self, double* out) except -1 nogil:
        """Cut the rays into pieces, each in one feature. Two meet in G times their dot product."""
        cdef size_t s, t, width = self.design.n_outputs, count = self.held.size, n_pieces = 0
        cdef int g, entry, n_entries = self.starts[count]
        cdef int* rows = <int*>self.by_slot.data
        cdef int* owners = rows + n_entries
        cdef int* piece_of = owners + n_entries
        for g in range(count):
            for entry in range(self.starts[g], self.starts[g + 1]):
                rows[n_pieces], owners[n_pieces] = self.slots[entry] // <int>width, g
                n_pieces += entry == self.starts[g] or rows[n_pieces] != rows[n_pieces - 1]
                piece_of[entry] = n_pieces - 1
        # Where each ray is one piece, the dot products turn into the result in place.
        cdef bint is_whole = n_pieces == count
        cdef double* pieces = reserve(self, &self.block,
                                      n_pieces * (width + (0 if is_whole else n_pieces)))
        cdef double* dots = out if is_whole else pieces + n_pieces * width
        cdef const double* gram
        memset(pieces, 0, n_pieces * width * sizeof(double))
        for entry in range(n_entries):
            s = piece_of[entry]
            pieces[(s - rows[s]) * width + self.slots[entry]] = self.values[entry]
        for s in range(n_pieces):
            memset(dots + s * n_pieces, 0, (s + 1) * sizeof(double))
        add_square("U", 1, Tile(pieces, width, width, n_pieces, False), dots, n_pieces)
        if not is_whole:
            memset(out, 0, count * count * sizeof(double))
        for s in range(n_pieces):
            gram = (<GramQuadratic>self.source).gram + <size_t>rows[s] * (
                <GramQuadratic>self.source).ld
            for t in range(s + 1):
                dots[s * n_pieces + t] *= gram[rows[t]]
            for t in range(0 if is_whole else s + 1):
                out[owners[s] * count + owners[t]] += dots[s * n_pieces + t] * (
                    2 if t < s and owners[t] == owners[s] else 1)
        return 0
