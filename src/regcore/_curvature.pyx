"""The Hessian of the loss in the linear predictor, and the elimination of the intercepts."""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.string cimport memset

from regcore._blas cimport cholesky
from regcore._isa cimport simd
from regcore._loss cimport TINY, Rows


@cython.final
cdef class Curvature(Owner):
    """H: for each row, diag(weights) - weights shares', or for uncoupled outputs diag(weights).

    A = 1'H1 is the intercepts' Hessian, and `factor` its Cholesky factor. Coupled outputs can all
    shift together, so one intercept is `pinned`. Without intercepts the factor is infinite.
    """

    def __init__(self, Fitted fitted, bint centred):
        self.n_rows, self.n_outputs, self.centred = fitted.n_rows, fitted.n_outputs, centred
        self.row_weights, self.pinned, self.stiffening = fitted.weights, -1, 1
        self.weights, self.work = self.doubles(fitted.size), self.doubles(self.n_rows)
        self.shares = self.doubles(fitted.size) if fitted.kernel.couples_outputs else NULL
        self.factor = self.zeros(<size_t>self.n_outputs * self.n_outputs)
        self.lift = self.zeros(self.n_outputs)

    cdef void take(self, Fitted fitted, double damping, int stride) noexcept nogil:
        cdef Rows rows = fitted.now
        cdef Py_ssize_t i, k, n = self.n_rows
        cdef double* damped = self.shares if self.shares else self.weights
        fitted.kernel.damp(rows, damping, damped)
        for k in range(self.n_outputs):
            for i in range(n):
                self.weights[k * n + i] = self.stiffening * self.row_weights[i] * damped[k * n + i]
        self.stride = stride
        for i in range(n if stride > 1 else 0):
            self.weights[i] *= 0 if i % stride else stride
        self.factor_intercepts()
        self.predictor_size = 0
        for k in range(self.n_outputs):
            self.predictor_size += simd.weighted_dot(
                n, self.entry(k, k), rows.predictor + k * n, rows.predictor + k * n)
        self.predictor_size = sqrt(self.predictor_size)

    cdef void factor_intercepts(self) noexcept nogil:
        cdef Py_ssize_t k, other, count = self.n_outputs, n = self.n_rows
        cdef double* A = self.factor
        cdef double tie
        if not self.shares:
            self.total = 0
            for k in range(count):
                tie = simd.sum(n, self.weights + k * n)
                A[k * (count + 1)] = sqrt(tie) if self.centred and tie else INFINITY
                self.total += tie
            return
        memset(A, 0, count * count * sizeof(double))
        for k in range(count):
            for other in range(k):
                tie = simd.dot(n, self.weights + k * n, self.shares + other * n)
                A[other * count + k] = -tie
                A[k * (count + 1)] += tie
                A[other * (count + 1)] += tie
        self.total, self.pinned = 0, 0
        for k in range(count):
            self.total += A[k * (count + 1)]
            A[k * (count + 1)] = A[k * (count + 1)] * (1 + 1e-14) + TINY
            if A[k * (count + 1)] > A[self.pinned * (count + 1)]:
                self.pinned = k
        for k in range(count):
            A[k * count + self.pinned] = A[self.pinned * count + k] = k == self.pinned
        if not (self.centred and cholesky(count, A, count)):
            memset(A, 0, count * count * sizeof(double))
            for k in range(count):
                A[k * (count + 1)] = INFINITY
        A[self.pinned * (count + 1)] = INFINITY

    cdef const double* entry(self, int k, int other) noexcept nogil:
        """The size of one entry of each row's Hessian. Those off the diagonal are negative."""
        cdef Py_ssize_t i, n = self.n_rows
        if not self.shares:
            return self.weights + k * n
        cdef const double* weights = self.weights + k * n
        cdef const double* shares = self.shares + other * n
        if k == other:
            # One minus a share would lose the digits that make the row's entries sum to zero.
            memset(self.work, 0, n * sizeof(double))
            for i in range(self.n_outputs):
                if i != k:
                    simd.axpy(n, 1, self.shares + i * n, self.work)
            shares = self.work
        for i in range(n):
            self.work[i] = weights[i] * shares[i]
        return self.work

    cdef double apply(self, const double* x, double* out) noexcept nogil:
        """out = H x, which may be in place. Returns x'Hx."""
        cdef Py_ssize_t i, k, n = self.n_rows
        cdef double* mean = self.work
        cdef double energy = 0
        if self.shares:
            memset(mean, 0, n * sizeof(double))
            for k in range(self.n_outputs):
                for i in range(n):
                    mean[i] += self.shares[k * n + i] * x[k * n + i]
            for k in range(self.n_outputs):
                for i in range(n):
                    out[k * n + i] = x[k * n + i] - mean[i]
            x = out
        for k in range(self.n_outputs):
            energy += simd.weighted_dot(n, self.weights + k * n, x + k * n, x + k * n)
        for i in range(n * self.n_outputs):
            out[i] = self.weights[i] * x[i]
        return energy

    cdef void whiten(self, double* sums) noexcept nogil:
        simd.solve_lower(self.n_outputs, self.factor, self.n_outputs, 1, sums, self.n_outputs)

    cdef void unwhiten(self, double* lift) noexcept nogil:
        simd.solve_upper(self.n_outputs, self.factor, self.n_outputs, lift)

    cdef void find_lift(self, const double* vector) noexcept nogil:
        """lift = A^-1 1'vector."""
        cdef Py_ssize_t k
        for k in range(self.n_outputs):
            self.lift[k] = simd.sum(self.n_rows, vector + k * self.n_rows)
        self.whiten(self.lift)
        self.unwhiten(self.lift)

    cdef void add_lift(self, double scale, double* out) noexcept nogil:
        """out += scale * H 1 lift."""
        cdef Py_ssize_t i, k, n = self.n_rows
        cdef double* mean = self.work
        if self.shares:
            memset(mean, 0, n * sizeof(double))
            simd.combine(n, self.n_outputs, self.shares, n, self.lift, mean)
        for k in range(self.n_outputs):
            simd.axpy(n, scale * self.lift[k], self.weights + k * n, out + k * n)
            for i in range(n if self.shares else 0):
                out[k * n + i] -= scale * self.weights[k * n + i] * mean[i]

    cdef void balance(self, double* vector) noexcept nogil:
        """Take from a residual what the intercepts can fit, which is `lift`. It then sums to 0."""
        if self.centred:
            self.find_lift(vector)
            self.add_lift(-1, vector)

    cdef void centre(self, double* x, double* spare) noexcept nogil:
        """Take from a predictor its mean under H, which is `lift`."""
        cdef Py_ssize_t i, k
        cdef double mean
        if not self.centred:
            return
        if self.n_outputs > 1:
            self.apply(x, spare)
            self.find_lift(spare)
        else:
            self.lift[0] = simd.dot(self.n_rows, self.weights, x) / self.factor[0] / self.factor[0]
        for k in range(self.n_outputs):
            mean = self.lift[k]
            for i in range(k * self.n_rows, (k + 1) * self.n_rows):
                x[i] -= mean
