"""Conjugate gradients for a ridge-penalised model, on a 16-bit copy of a dense X.

Only the search for a step is rough. The step's effect on the residual and the gradient comes from X
itself, so the certificate is exact, and the next step corrects this one.
"""

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport fabs
from libc.string cimport memcpy, memset

import numpy as np

from regcore._in_place import rounded

from regcore._cost cimport stream_cost
from regcore._dense_rows cimport DenseRows
from regcore._isa cimport simd
from regcore._team cimport share

cdef enum:
    # Sums in float32 are moved to float64 after this many rows.
    SINGLE_ROWS = 512
    EXACT_PASSES = 5


cdef bint can_be_rough(Design design) noexcept nogil:
    return (has_type(<void*>design, <PyTypeObject*>Model) and (<Model>design).is_smooth
            and has_type(<void*>(<Model>design).base, <PyTypeObject*>DenseRows))


cdef double rough_cost(Design design) noexcept nogil:
    """Of one product with the Hessian, in nanoseconds as in _cost.pxd."""
    cdef double width = design.n_outputs
    cdef double entries = design.n_rows / width * design.n_features / width
    return entries * (0.07 + 0.04 * width) + stream_cost(20.0 * design.n_rows)


@cython.final
cdef class RoughQuadratic(ColumnQuadratic):
    """Row i of the columns over their norms is about steps[i] * lines[i]."""

    def __cinit__(self, Model model):
        self.model = model

    cdef double charge_step(self, double alpha) noexcept nogil:
        """Count a Newton step's passes over X itself, and return what this alpha's have cost."""
        self.charges = EXACT_PASSES * self.model.pass_cost() + (
            self.charges if alpha == self.alpha else 0)
        self.alpha = alpha
        return self.charges

    cdef int activate(self) except -1 nogil:
        if self.is_rough and not self.step:
            with gil:
                self.make_copy()
        return ColumnQuadratic.activate(self)

    cdef int make_copy(self) except -1:
        cdef DenseRows base = self.model.base
        cdef int j, p = base.n_features, width = self.model.n_outputs
        cdef double[::1] gains = np.zeros(p)
        for j in range(p):
            gains[j] = base.norm[j] and base.gain[j] / base.norm[j]
        self.lines, self.steps = rounded(<object>base.buffer.obj, None, base.centres, gains,
                                         np.ones(base.n_rows), True, base.team)
        shape = base.team.parts(rough_cost(self.model) / 2), width, self.lines.shape[1]
        self.sums, self.part_sums = np.empty(shape), np.empty(shape, np.float32)
        self.by_feature = np.empty(shape[1:], np.float32)
        self.by_row = np.empty((width, base.n_rows), np.float32)
        self.point, self.image = self.doubles(p * width), self.doubles(p * width)
        self.step = self.doubles(p * width)
        return 0

    cdef int product(self, const double* step, double* out) except -1 nogil:
        if not self.is_rough:
            return ColumnQuadratic.product(self, step, out)
        self.rough_times(step)
        self.model.curvature.apply(self.model.image, self.model.image)
        self.model.curvature.balance(self.model.image)
        return self.rough_transposed_times(self.model.image, out)

    cdef void take(self, const double* point, const double* step,
                   const double* image) noexcept nogil:
        if not self.is_rough:
            ColumnQuadratic.take(self, point, step, image)
            return
        memcpy(self.step, step, self.held.size * sizeof(double))
        memcpy(self.point, point, self.held.size * sizeof(double))
        self.has_step = True

    cdef int refresh(self) except -1 nogil:
        if self.has_step:
            self.has_step = False
            ColumnQuadratic.product(self, self.step, self.image)
            ColumnQuadratic.take(self, self.point, self.step, self.image)
        return ColumnQuadratic.refresh(self)

    cdef double sweep_cost(self) noexcept nogil:
        return rough_cost(self.model) if self.is_rough else ColumnQuadratic.sweep_cost(self)

    cdef int rough_times(self, const double* step) except -1 nogil:
        """Into the model's image."""
        cdef double* out = self.model.image
        cdef size_t i, j, k, slot, width = self.model.n_outputs, n = self.lines.shape[0]
        cdef double unit = DBL_MIN
        for slot in range(self.held.size):
            unit = max(unit, fabs(step[slot]) * self.model.norm[self.held.features[slot]])
        memset(&self.by_feature[0, 0], 0, width * self.lines.shape[1] * sizeof(float))
        for slot in range(self.model.base.held.size):
            j = self.model.base.held.features[slot]
            for k in range(width):
                self.by_feature[k, j] = step[slot * width + k] * self.model.base.norm[j] / unit
        self.model.team.run(dots_task, <void*>self, n, rough_cost(self.model) / 2)
        for k in range(width):
            for i in range(n):
                out[k * n + i] *= unit * self.steps[i]
        return 0

    cdef int rough_transposed_times(self, const double* vectors, double* out) except -1 nogil:
        cdef size_t i, j, k, slot, part, width = self.model.n_outputs, n = self.lines.shape[0]
        cdef double unit = DBL_MIN
        for k in range(width):
            for i in range(n):
                unit = max(unit, fabs(vectors[k * n + i] * self.steps[i]))
        cdef double gain = 1 / unit
        for k in range(width):
            for i in range(n):
                self.by_row[k, i] = vectors[k * n + i] * self.steps[i] * gain
        self.model.team.run(combine_task, <void*>self, self.sums.shape[0],
                            rough_cost(self.model) / 2)
        for part in range(1, self.sums.shape[0]):
            simd.axpy(width * self.lines.shape[1], 1, &self.sums[part, 0, 0], &self.sums[0, 0, 0])
        for slot in range(self.model.base.held.size):
            j = self.model.base.held.features[slot]
            for k in range(width):
                out[slot * width + k] = self.sums[0, k, j] * self.model.base.norm[j] * unit
        return 0

    cdef void find_dots(self, int start, int stop) noexcept nogil:
        simd.short_dots(self.lines.shape[1], stop - start, &self.lines[start, 0],
                        self.model.n_outputs, &self.by_feature[0, 0], self.model.image + start,
                        self.lines.shape[0])

    cdef void add_part(self, int part, int worker) noexcept nogil:
        cdef int n = self.lines.shape[0], n_parts = self.sums.shape[0]
        cdef int row = share(n, part, n_parts), stop = share(n, part + 1, n_parts), count
        cdef size_t i, size = self.model.n_outputs * self.lines.shape[1]
        cdef double* sums = &self.sums[part, 0, 0]
        cdef float* some = &self.part_sums[part, 0, 0]
        memset(sums, 0, size * sizeof(double))
        while row < stop and not self.model.team.cancelled(worker):
            count = min(SINGLE_ROWS, stop - row)
            memset(some, 0, size * sizeof(float))
            simd.short_combine(self.lines.shape[1], count, &self.lines[row, 0],
                               self.model.n_outputs, &self.by_row[0, row], n, some)
            for i in range(size):
                sums[i] += some[i]
            row += count


cdef void dots_task(void* job, int start, int stop, int worker) noexcept nogil:
    (<RoughQuadratic>job).find_dots(start, stop)


cdef void combine_task(void* job, int start, int stop, int worker) noexcept nogil:
    cdef int part
    for part in range(start, stop):
        (<RoughQuadratic>job).add_part(part, worker)
