"""A smooth loss's quadratic model, as a least-squares design that the engine can solve."""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memcpy, memset

import numpy as np

from regcore._fitted cimport Trial
from regcore._isa cimport Block, simd
from regcore._local cimport LocalDesign, View, add_weighted, view_dot
from regcore._memory cimport reserve

# Added to a coordinate's curvature, relative to the sums that it is the difference of.
cdef double LEAST_CURVATURE = 1e-14
# A model for long moves must allow that rows on a flat part of the loss will leave it.
cdef double FLAT_DAMPING = 0.03


@cython.final
cdef class Model(Outputs):
    """The columns of `base` under the loss's Hessian H, with the intercepts minimised out.

    H may be that of an earlier point, so that one Gram and factor serve many steps.

    `expand` sets the residual to the loss's own. After a step it is that less H times the step's
    image, which the solved model makes a dual point. Scans use that, under the rows' own weights.

    With m = Z'H1, the Gram is Z'HZ - m A^-1 m'. `means` holds each slot's m, whitened. If the
    penalty `is_smooth` there are no column sweeps, and those are found only for a Gram.
    """

    def __init__(self, LocalDesign base, Fitted fitted, bint is_smooth):
        Outputs.__init__(self, base, fitted.n_outputs)
        self.fitted, self.is_smooth, self.n_renewals = fitted, is_smooth, 3
        self.curvature = Curvature(fitted, base.centred)
        self.weights, self.gram_roots = base.weights, self.doubles(base.n_rows)

    # ---- The point of expansion

    def expand_at(self, const double[:, ::1] predictor):
        """Take the Hessian there. Returns the weighted residuals, and the mean curvature."""
        cdef Trial trial
        with nogil:
            memset(self.fitted.now.predictor, 0, self.n_rows * sizeof(double))
            memcpy(self.fitted.direction, &predictor[0, 0], self.n_rows * sizeof(double))
            self.fitted.attempt(1, &trial)
            self.fitted.accept(0, trial.loss)
            self.reweigh(FLAT_DAMPING if self.fitted.kernel.has_flat_slopes else 1e-9, 1)
            self.expand()
        residuals = np.array(<double[:self.n_outputs, :self.base.n_rows]>self.residual)
        return residuals, self.curvature.total / self.n_outputs

    cdef int reweigh(self, double damping, int stride) except -1 nogil:
        """Take the Hessian of the present point, from one row in `stride`."""
        self.curvature.take(self.fitted, damping, stride)
        self.n_described = 0
        return 0

    cdef void expand(self) noexcept nogil:
        """Set the residual, and the intercepts' own step."""
        cdef Py_ssize_t i, k, n = self.base.n_rows
        cdef const double* slopes = self.fitted.now.residual
        for k in range(self.n_outputs):
            for i in range(n):
                self.residual[k * n + i] = self.weights[i] * slopes[k * n + i]
        self.curvature.balance(self.residual)
        memcpy(self.fitted.lift, self.curvature.lift, self.n_outputs * sizeof(double))

    cdef double aim(self, const double* step) except? -1 nogil:
        """Set the direction and the dual point for a step from the expansion. Returns its d'Hd."""
        cdef Py_ssize_t i, k, n = self.base.n_rows
        cdef double* direction = self.fitted.direction
        cdef const double* slopes = self.fitted.now.residual
        cdef double lift
        self.multiply(step, direction)
        for k in range(self.n_outputs):
            lift = self.fitted.lift[k]
            self.fitted.lift[k] = lift - self.curvature.lift[k]
            for i in range(k * n, (k + 1) * n):
                direction[i] += lift
        cdef double energy = self.curvature.apply(direction, self.image)
        for k in range(self.n_outputs):
            for i in range(n):
                self.residual[k * n + i] = (
                    self.weights[i] * slopes[k * n + i] - self.image[k * n + i])
        return energy

    cdef int add_to_direction(self, const double* step) except -1 nogil:
        """Add the image of a step that leaves the levels alone."""
        self.base_times(step, self.image)
        simd.axpy(self.n_rows, 1, self.image, self.fitted.direction)
        return 0

    cdef void find_intercepts(self, double* out) noexcept nogil:
        """For the held coefficients, in the user's units."""
        cdef int k, slot, count = self.n_outputs
        cdef const int* features = self.base.held.features
        cdef double* coef = self.base.held.w
        for k in range(count):
            for slot in range(self.base.held.size):
                coef[slot] = self.held.w[slot * count + k] / self.base.scale[features[slot]]
            self.base.target_mean = self.fitted.levels[k]
            out[k] = self.base.intercept(self.base.held.size, features, coef)

    cdef double intercept_error(self, const double* w) noexcept nogil:
        return LocalDesign.intercept_error(self, w) * sqrt(self.curvature.total)

    cdef double evaluate(self, const double* w) except? -1 nogil:
        # Every step starts by setting the residual, and ends so.
        return self.held.loss

    # ---- The held columns

    cdef int keep(self, int count, const int* slots) except -1 nogil:
        cdef int k, width = self.n_outputs, n_described = 0
        cdef size_t run = width * width
        Outputs.keep(self, count, slots)
        cdef const int* kept = <int*>self.by_feature.data
        for k in range(count // width):
            n_described += kept[k] < self.n_described
            if kept[k] < self.n_described and kept[k] != k and self.has_means:
                memcpy(self.means + k * run, self.means + kept[k] * run, run * sizeof(double))
        self.n_described = n_described
        return 0

    cdef int make_room(self) except -1 nogil:
        cdef size_t needed = <size_t>self.held.size * self.n_outputs
        cdef double* old = self.means
        if needed > self.means_capacity:
            self.means = self.doubles(2 * needed)
            if old:
                memcpy(self.means, old, self.means_capacity * sizeof(double))
            self.means_capacity = 2 * needed
            self.release(old)
        return 0

    cdef int describe_held(self, bint exactly) except -1 nogil:
        """Find the held columns' norms under H; and if `exactly`, their means."""
        cdef size_t width = self.n_outputs, k, other, slot, size = self.base.held.size
        exactly |= width == 1
        if exactly and not self.has_means:
            self.n_described = 0
        cdef size_t first = self.n_described
        if first == size:
            return 0
        self.n_described, self.has_means = size, exactly
        cdef double* sums = reserve(self, &self.by_feature, 2 * size)
        cdef double* squares = sums + size
        cdef double* norm = self.held.norm
        cdef double* mean
        cdef const double* weights
        cdef double total, explained, least
        if exactly:
            self.make_room()
        for k in range(width):
            for other in range(0 if exactly else k, k + 1):
                if other == k or self.curvature.shares:
                    weights = self.curvature.entry(k, other)
                    self.base.weighted_sums(weights, first, sums, squares)
                else:
                    memset(sums, 0, size * sizeof(double))
                for slot in range(first, size if exactly else 0):
                    self.means[(slot * width + k) * width + other] = self.means[
                        (slot * width + other) * width + k] = sums[slot] * (1 if k == other else -1)
            total = simd.sum(self.base.n_rows, weights) if self.centred and not exactly else 0
            for slot in range(first, size):
                norm[slot * width + k] = squares[slot] - (
                    sums[slot] * sums[slot] / total if total else 0)
        for slot in range(first * width, size * width):
            explained = 0
            if exactly:
                mean = self.means + slot * width
                self.curvature.whiten(mean)
                explained = simd.dot(width, mean, mean)
            least = self.norm[self.held.features[slot]]
            # A column on which the loss is flat must still be free to go to zero.
            least *= least * (self.curvature.total or 1) * LEAST_CURVATURE
            norm[slot] = least and sqrt(
                max(norm[slot] - explained, 0) + LEAST_CURVATURE * max(norm[slot], least))
        return 0

    cdef int reserve_columns(self) except -1 nogil:
        self.base.reserve_columns()
        if self.n_outputs == 1:
            self.root_of_entry(self.curvature.weights)
        return self.describe_held(not self.is_smooth)

    cdef double column_gradient(self, int slot) noexcept nogil:
        cdef size_t width = self.n_outputs
        cdef double v = view_dot(self.base.view(slot // width),
                                 self.residual + slot % width * self.base.n_rows)
        if width == 1:
            return v + self.means[slot] * self.pending[0]
        return v + simd.dot(width, self.means + slot * width, self.pending)

    cdef void column_move(self, int slot, double step) noexcept nogil:
        """The intercepts' answer to the move is left `pending`, whitened."""
        cdef size_t k, width = self.n_outputs, n = self.base.n_rows
        cdef View column = self.base.view(slot // width)
        cdef const double* weights = self.curvature.weights + slot % width * n
        add_weighted(column, -step, weights, NULL, self.residual + slot % width * n)
        for k in range(width):
            self.pending[k] += step * self.means[slot * width + k]
            if self.curvature.shares:
                add_weighted(column, step, weights, self.curvature.shares + k * n,
                             self.residual + k * n)

    cdef void end_moves(self) noexcept nogil:
        memcpy(self.curvature.lift, self.pending, self.n_outputs * sizeof(double))
        memset(self.pending, 0, self.n_outputs * sizeof(double))
        self.curvature.unwhiten(self.curvature.lift)
        self.curvature.add_lift(1, self.residual)

    cdef int multiply(self, const double* w, double* out) except -1 nogil:
        self.base_times(w, out)
        self.curvature.centre(out, self.fitted.trial.residual)
        return 0

    cdef int gradient(self, int first, double* out) except -1 nogil:
        return self.base_transposed_times(self.residual, out)

    cdef int correlate(self, const double* vector, int first, double* out) except -1 nogil:
        cdef double* balanced = self.fitted.trial.residual
        memcpy(balanced, vector, self.n_rows * sizeof(double))
        self.curvature.balance(balanced)
        return self.base_transposed_times(balanced, out)

    cdef int gram_product(self, const double* step, double* out) except -1 nogil:
        self.base_times(step, self.image)
        self.curvature.apply(self.image, self.image)
        self.curvature.balance(self.image)
        return self.base_transposed_times(self.image, out)

    cdef void fill(self, Block block, const double* root, double* out) noexcept nogil:
        """For one output."""
        cdef int i, k, slot
        cdef double mean
        self.base.fill(block, NULL, out)
        for k in range(block.n_columns):
            slot = self.held.slot_of[block.features[k]]
            mean = self.means[slot] / self.curvature.factor[0] - self.base.lag_of(slot)
            for i in range(block.n_rows):
                out[i] = (out[i] - mean) * root[block.row + i]
            out += block.n_rows

    # ---- The Gram

    cdef double gram_cost(self, int first) noexcept nogil:
        return self.base.gram_cost(first // self.n_outputs) * self.n_outputs * (
            (self.n_outputs - 1) / 2.0 if self.curvature.shares else 1)

    cdef const double* root_of_entry(self, const double* weights) noexcept nogil:
        simd.sqrt(self.base.n_rows, weights, self.gram_roots)
        return self.gram_roots

    cdef int gram(self, int first, double* out, int ld) except -1 nogil:
        cdef size_t s, t, k, width = self.n_outputs
        cdef double* row
        cdef const double* weights = self.curvature.weights
        self.describe_held(True)
        if width == 1:
            self.base.weighted_gram(weights, self.root_of_entry(weights), first, out, ld)
        else:
            self.add_pair_grams(first // width, out, ld)
        for s in range(first, self.held.size):
            row = out + s * ld
            if width == 1:
                simd.axpy(s, -self.means[s], self.means, row)
            for t in range(s if width > 1 else 0):
                for k in range(width):
                    row[t] -= self.means[s * width + k] * self.means[t * width + k]
            row[s] = self.held.norm[s] * self.held.norm[s]
        return 0

    cdef int add_pair_grams(self, int first, double* out, int ld) except -1 nogil:
        """H is the sum, over pairs of outputs, of a weight times the square of their difference.

        For outputs with losses of their own, it is the sum of a weight times the square of each.
        """
        cdef size_t width = self.n_outputs, size = self.base.held.size, k, other, s, t
        cdef double* gram = reserve(self, &self.pair_gram, size * size)
        cdef const double* weights
        cdef double* upper
        cdef double* lower
        cdef bint is_coupled = self.curvature.shares != NULL
        for s in range(first * width, size * width):
            memset(out + s * ld, 0, (s // width + 1) * width * sizeof(double))
        for k in range(width):
            for other in range(0 if is_coupled else k, k if is_coupled else k + 1):
                weights = self.curvature.entry(k, other)
                self.base.weighted_gram(weights, self.root_of_entry(weights), first, gram, size)
                for s in range(first, size):
                    upper, lower = out + (s * width + other) * ld, out + (s * width + k) * ld
                    for t in range(s + 1):
                        lower[t * width + k] += gram[s * size + t]
                    for t in range(s + 1 if is_coupled else 0):
                        upper[t * width + k] = lower[t * width + other] = -gram[s * size + t]
                        upper[t * width + other] += gram[s * size + t]
        return 0
