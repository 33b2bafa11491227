"""Least squares for several targets as one problem, for penalties that tie them together."""

cimport cython
from libc.string cimport memcpy, memset

import numpy as np

from regcore._isa cimport simd
from regcore._local cimport LocalDesign, View, add_weighted, view_dot
from regcore._outputs cimport Outputs


@cython.final
cdef class Targets(Outputs):
    """`centred` has a row for each target, less its entry of `means`. The Gram is the base's."""

    cdef readonly object means

    def __init__(self, LocalDesign base, const double[:, ::1] centred, means):
        Outputs.__init__(self, base, centred.shape[0])
        self.shares_gram, self.weights, self.means = True, self.repeated(base.weights), means
        self.target, self.target_mean = self.doubles(self.n_rows), np.abs(means).sum()
        memcpy(self.target, &centred[0, 0], self.n_rows * sizeof(double))
        memset(self.image, 0, self.n_rows * sizeof(double))
        self.null_loss = self.find_residual()

    cdef int multiply(self, const double* w, double* out) except -1 nogil:
        return self.base_times(w, out)

    cdef int correlate(self, const double* vector, int first, double* out) except -1 nogil:
        return self.base_transposed_times(vector, out)

    cdef double gram_cost(self, int first) noexcept nogil:
        return self.base.gram_cost(first // self.n_outputs)

    cdef int reserve_columns(self) except -1 nogil:
        return self.base.reserve_columns()

    cdef double column_gradient(self, int slot) noexcept nogil:
        cdef size_t k = slot % self.n_outputs
        return (view_dot(self.view(slot), self.residual + k * self.base.n_rows)
                + self.base.lag_of(slot // self.n_outputs) * self.pending[k])

    cdef void column_move(self, int slot, double step) noexcept nogil:
        cdef size_t k = slot % self.n_outputs
        add_weighted(self.view(slot), -step, self.weights, NULL,
                     self.residual + k * self.base.n_rows)
        self.pending[k] += step * self.base.lag_of(slot // self.n_outputs)

    cdef void block_gradient(self, int first, int width, double* out) noexcept nogil:
        cdef View column = self.view(first)
        if column.rows or width > self.n_outputs:
            Outputs.block_gradient(self, first, width, out)
        else:
            simd.dots(column.count, width, self.residual, column.count, column.values, out)

    cdef void block_move(self, int first, int width, const double* steps, double* v) noexcept nogil:
        cdef View column = self.view(first)
        cdef size_t k, n = self.base.n_rows
        if column.rows or width > self.n_outputs:
            Outputs.block_move(self, first, width, steps, v)
            return
        memset(self.image, 0, n * sizeof(double))
        simd.add_product(n, -1, column.values, self.weights, NULL, self.image)
        for k in range(width):
            simd.axpy(n, steps[k], self.image, self.residual + k * n)
            v[k] -= self.held.norm[first] * self.held.norm[first] * steps[k]

    cdef void end_moves(self) noexcept nogil:
        cdef size_t k, n = self.base.n_rows
        for k in range(self.n_outputs):
            simd.axpy(n, self.pending[k], self.weights, self.residual + k * n)
            self.pending[k] = 0
