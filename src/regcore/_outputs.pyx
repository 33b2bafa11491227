"""A design whose every column serves several outputs."""

from libc.string cimport memcpy

from regcore._cost cimport stream_cost
from regcore._isa cimport Enclosure
from regcore._local cimport View
from regcore._memory cimport reserve


cdef class Outputs(LocalDesign):
    """Coordinate j * n_outputs + k is the coefficient of `base`'s feature j for output k.

    A feature's coordinates are held together. Vectors have a run of rows for each output.
    """

    def __init__(self, LocalDesign base, int count):
        cdef int n = base.n_rows, p = base.n_features
        cdef Py_ssize_t j, k, at
        LocalDesign.__init__(self, n * count, p * count, base.team, base.centred, base.standardized)
        self.base, self.n_outputs, self.rounding = base, count, base.rounding
        self.root, self.inverse_root = self.repeated(base.root), self.repeated(base.inverse_root)
        self.mass = base.mass
        if count > 1:
            self.mass = self.doubles(self.n_features) if base.mass else NULL
            self.listed = self.ints(self.n_features)
        self.residual, self.image = self.doubles(self.n_rows), self.doubles(self.n_rows)
        self.pending = self.zeros(count)
        # The screen starts from the one gradient that the base has, whatever its target was.
        self.scaled_residual = self.zeros(self.n_rows)
        memcpy(self.scaled_residual, base.scaled_residual, n * sizeof(double))
        for j in range(p):
            self.first_gradient[j * count] = base.first_gradient[j]
            for k in range(count):
                at = j * count + k
                self.centre[at], self.scale[at] = base.centre[j], base.scale[j]
                self.gain[at], self.norm[at] = base.gain[j], base.norm[j]
                if count > 1 and base.mass:
                    self.mass[at] = base.mass[j]

    cdef double* repeated(self, double* by_row) except NULL:
        cdef size_t k, n = self.base.n_rows
        if self.n_outputs == 1:
            return by_row
        cdef double* out = self.doubles(self.n_rows)
        for k in range(self.n_outputs):
            memcpy(out + k * n, by_row, n * sizeof(double))
        return out

    # ---- Screening

    cdef int expect_scans(self, int count) except -1 nogil:
        # Several outputs share one exact pass, which beats a pass over rounded columns for each.
        return self.base.expect_scans(count) if self.n_outputs == 1 or self.mass else 0

    cdef int n_levels(self) noexcept nogil:
        return self.base.n_levels() if self.n_outputs == 1 else 1

    cdef int estimate(self, int level, int count, const int* features,
                      Enclosure box) except -1 nogil:
        cdef size_t j, k, p = self.base.n_features, width = self.n_outputs
        cdef int i, n_listed = 0, first = 0, stop = 0
        if width == 1:
            memcpy(self.base.residual, self.residual, self.n_rows * sizeof(double))
            return self.base.estimate(level, count, features, box)
        for i in range(count):
            if not first <= features[i] < stop:
                self.listed[n_listed] = features[i] // self.n_outputs
                first, n_listed = self.listed[n_listed] * width, n_listed + 1
                stop = first + width
        cdef double* sums = reserve(self, &self.by_feature, self.n_features)
        self.base.scan_each(width, self.residual, n_listed, self.listed, sums)
        for i in range(n_listed):
            j = self.listed[i]
            for k in range(width):
                box.centre[j * width + k], box.radius[j * width + k] = sums[k * p + j], 0
        return 0

    # ---- The held columns

    cdef int hold(self, int first) except -1 nogil:
        cdef int slot, feature
        for slot in range(first // self.n_outputs, self.held.size // self.n_outputs):
            feature = self.held.features[slot * self.n_outputs] // self.n_outputs
            self.base.held.add(feature, self.base.norm[feature])
        self.base.hold(first // self.n_outputs)
        self.packed = self.base.packed
        return 0

    cdef int keep(self, int count, const int* slots) except -1 nogil:
        """Leaves the base's slots in `by_feature`."""
        cdef int k, width = self.n_outputs
        cdef int* kept = <int*>reserve(self, &self.by_feature, count // width)
        for k in range(count // width):
            kept[k] = slots[k * width] // width
        self.base.held.keep(count // width, kept)
        return self.base.keep(count // width, kept)

    cdef View view(self, int slot) noexcept nogil:
        return self.base.view(slot // self.n_outputs)

    cdef int base_times(self, const double* w, double* out) except -1 nogil:
        cdef int width = self.n_outputs
        if width > 1:
            w = transpose(self.base.held.size, width, w,
                          reserve(self, &self.by_feature, self.held.size))
        return self.base.multiply_each(width, w, out)

    cdef int base_transposed_times(self, const double* vectors, double* out) except -1 nogil:
        cdef int width = self.n_outputs
        cdef double* runs = reserve(self, &self.by_feature, self.held.size) if width > 1 else out
        self.base.correlate_each(width, vectors, runs)
        if width > 1:
            transpose(width, self.base.held.size, runs, out)
        return 0

    cdef double pass_cost(self) noexcept nogil:
        return self.base.pass_cost() * (1 + (self.n_outputs - 1) / 2.0) + stream_cost(self.n_rows)


cdef double* transpose(size_t n_rows, size_t n_columns, const double* rows,
                       double* out) noexcept nogil:
    cdef size_t i, j
    for i in range(n_rows):
        for j in range(n_columns):
            out[j * n_rows + i] = rows[i * n_columns + j]
    return out
