"""The loss seam: a loss sees y and the linear predictor, and never X."""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.string cimport memset

import numpy as np

from regcore._isa cimport simd

TINY = 1e-300


cdef class Loss:
    """A smooth function of the linear predictor that scores 0 at a perfect fit.

    `has_dual` says that it is convex and has `gaps`. `has_flat_slopes` says that it may have a
    slope where it has no curvature. A loss that `calls_python` is given all rows at once.
    """

    def __cinit__(self):
        self.n_outputs, self.n_runs, self.has_dual = 1, 1, True

    def evaluate(self, const double[:, ::1] y, predictor, const double[:, ::1] change=None,
                 double damping=0):
        """The arrays of `terms`; and with a change, those of `gaps`. Each has outputs as rows.

        With `damping`, the curvature is that of `damp`.
        """
        cdef double[:, ::1] eta = np.array(predictor, np.float64, order="C")
        cdef double[:, ::1] residual = np.empty_like(eta), curvature = np.empty_like(eta)
        cdef int first, count, n = eta.shape[1], step = n if self.calls_python else BATCH
        cdef double[::1] value = np.empty(n), gaps = np.zeros(n)
        cdef Rows rows
        with nogil:
            for count in range((n + step - 1) // step if n else 0):
                first = count * step
                rows = Rows(min(step, n - first), n, &y[0, first], &eta[0, first], &value[first],
                            &residual[0, first], &curvature[0, first])
                self.terms(rows)
                if change is not None:
                    self.gaps(rows, &change[0, first], &gaps[first])
                if damping:
                    self.damp(rows, damping, rows.curvature)
        return value.base, residual.base, curvature.base, gaps.base

    cdef int terms(self, Rows rows) except -1 nogil:
        """Set each row's value, its residual (minus the first derivative) and its curvature."""
        pass

    cdef void damp(self, Rows rows, double damping, double* out) noexcept nogil:
        """The curvature for a model, raised where it is far too flat. Takes any number of rows.

        The least is `damping` times that of the parabola with the row's value and slope whose
        minimum is 0. So the model is least squares, and has a minimum.
        """
        cdef int i
        cdef double least
        for i in range(rows.count):
            least = damping / 2 * rows.residual[i] * rows.residual[i] / max(rows.value[i], TINY)
            out[i] = max(rows.curvature[i], least if rows.value[i] > TINY else 0)

    cdef int gaps(self, Rows rows, const double* change, double* out) except -1 nogil:
        """Add to `out` a bound on loss(eta) + conjugate(-u) + u eta, for u = residual - change.

        It is of second order in the change, and infinite if u is outside the conjugate's domain.
        """
        pass


cdef void add_divergences(int n, double scale, const double* mass, const double* change,
                          double* out) noexcept nogil:
    """out += scale * (q log(q / mass) - q + mass), for q = mass + change."""
    cdef double logs[BATCH]
    cdef double moved
    cdef int i
    for i in range(n):
        logs[i] = change[i] / max(mass[i], TINY)
    simd.log1p(n, logs, logs)
    for i in range(n):
        moved = mass[i] + change[i]
        out[i] += scale * ((moved * logs[i] if moved > 0 else INFINITY if moved < 0 else 0)
                           - change[i])


@cython.final
cdef class LogisticLoss(Loss):
    """log(1 + exp(-margin)), where the margin is the predictor if y is 1, and minus it if 0."""

    def __cinit__(self):
        self.is_classifier = self.is_never_zero = True

    cdef int terms(self, Rows rows) except -1 nogil:
        cdef double odds[BATCH]
        cdef double sign, margin, likelier
        cdef int i
        for i in range(rows.count):
            odds[i] = -fabs(rows.predictor[i])
        simd.exp(rows.count, odds, odds, rows.value)
        simd.log1p(rows.count, odds, rows.value)
        for i in range(rows.count):
            sign, likelier = 2 * rows.y[i] - 1, 1 / (1 + odds[i])
            margin = sign * rows.predictor[i]
            rows.value[i] -= min(margin, 0)
            rows.residual[i] = sign * likelier * (odds[i] if margin > 0 else 1)
            rows.curvature[i] = odds[i] * likelier * likelier
        return 0

    cdef int gaps(self, Rows rows, const double* change, double* out) except -1 nogil:
        cdef double chance[BATCH]
        cdef double shift[BATCH]
        cdef int i
        for i in range(rows.count):
            chance[i], shift[i] = fabs(rows.residual[i]), (1 - 2 * rows.y[i]) * change[i]
        add_divergences(rows.count, 1, chance, shift, out)
        for i in range(rows.count):
            chance[i] = rows.curvature[i] / max(chance[i], TINY) + (chance[i] == 0)
            shift[i] = -shift[i]
        add_divergences(rows.count, 1, chance, shift, out)
        return 0


@cython.final
cdef class MultinomialLoss(Loss):
    """log(sum of exp(predictor)) - the true class's predictor, for y of ones and zeros.

    `curvature` holds the probabilities p: a row's Hessian is diag(p) - p p'.
    """

    def __cinit__(self, int n_classes):
        self.n_outputs = n_classes
        self.is_classifier = self.is_never_zero = self.couples_outputs = True

    cdef int terms(self, Rows rows) except -1 nogil:
        # Sums leave out the true class, so that a nearly certain one loses no digits.
        cdef double top[BATCH]
        cdef double own[BATCH]
        cdef double others[BATCH]
        cdef double spare[BATCH]
        cdef int i, n = rows.count
        cdef Py_ssize_t k, at
        for i in range(n):
            top[i], own[i], others[i], rows.value[i] = rows.predictor[i], 0, 0, 0
        for k in range(1, self.n_outputs):
            for i in range(n):
                top[i] = max(top[i], rows.predictor[k * rows.ld + i])
        for k in range(self.n_outputs):
            at = k * rows.ld
            for i in range(n):
                spare[i] = rows.predictor[at + i] - top[i]
                rows.value[i] -= rows.y[at + i] * spare[i]
            simd.exp(n, spare, rows.curvature + at, spare)
            for i in range(n):
                own[i] += rows.y[at + i] * rows.curvature[at + i]
                others[i] += (1 - rows.y[at + i]) * rows.curvature[at + i]
        for i in range(n):
            spare[i], top[i] = (own[i] - 1) + others[i], 1 / (own[i] + others[i])
        simd.log1p(n, spare, spare)
        simd.axpy(n, 1, spare, rows.value)
        for k in range(self.n_outputs):
            at = k * rows.ld
            for i in range(n):
                rows.curvature[at + i] *= top[i]
            for i in range(n):
                rows.residual[at + i] = (rows.y[at + i] * others[i] * top[i]
                                         - (1 - rows.y[at + i]) * rows.curvature[at + i])
        return 0

    cdef void damp(self, Rows rows, double damping, double* out) noexcept nogil:
        """Move a little probability to a true class that has next to none."""
        cdef Py_ssize_t i, k
        for k in range(self.n_outputs):
            for i in range(rows.count):
                out[k * rows.ld + i] = rows.curvature[k * rows.ld + i] + (
                    damping / 2 * rows.residual[k * rows.ld + i] / rows.value[i]
                    if rows.value[i] > 2 else 0)

    cdef int gaps(self, Rows rows, const double* change, double* out) except -1 nogil:
        cdef Py_ssize_t k
        for k in range(self.n_outputs):
            add_divergences(rows.count, 1, rows.curvature + k * rows.ld, change + k * rows.ld, out)
        return 0


@cython.final
cdef class TweedieLoss(Loss):
    """Half the deviance under the log link, for a power from 1 (Poisson) to 2 (Gamma).

    With a = power - 1, b = 2 - power and z = predictor - log y, that is

        y^b * (expm1(-a z) / a + expm1(b z) / b),   or exp(b predictor) / b where y is 0.

    `y` has two runs: y^b (1 for 0^0), and log y (0 for log 0). The residual is pull - push, the
    slopes of the two terms. Splitting a change between them bounds the conjugate of their sum.
    """

    cdef double a, b

    def __cinit__(self, double power):
        self.a, self.b, self.n_runs = power - 1, 2 - power, 2

    cdef int terms(self, Rows rows) except -1 nogil:
        cdef double pull[BATCH]
        cdef double push[BATCH]
        cdef double fall[BATCH]
        cdef double rise[BATCH]
        cdef double a = self.a, b = self.b, size
        cdef int i
        self.exponential(rows, -a, pull, fall)
        self.exponential(rows, b, push, rise)
        for i in range(rows.count):
            size = rows.y[i]
            rows.value[i] = size * (rise[i] - fall[i]) if size else push[i] / b
            rows.residual[i] = -size * (a * fall[i] + b * rise[i]) if size else -push[i]
            rows.curvature[i] = size * (a * pull[i] + b * push[i]) if size else b * push[i]
        return 0

    cdef void exponential(self, Rows rows, double rate, double* out,
                          double* integral) noexcept nogil:
        """exp(rate z), and its integral from 0 to z."""
        cdef int i
        for i in range(rows.count):
            integral[i] = rows.predictor[i] - rows.y[rows.ld + i]
            out[i] = rate * integral[i] if rate else 1
        if rate:
            simd.exp(rows.count, out, out, integral)
            rate = 1 / rate
            for i in range(rows.count):
                integral[i] *= rate

    cdef int gaps(self, Rows rows, const double* change, double* out) except -1 nogil:
        cdef double mass[BATCH]
        cdef double shift[BATCH]
        cdef int i, term
        cdef double rate, other
        for term in range(2):
            rate, other = (self.b, -self.a) if term else (-self.a, self.b)
            if not rate:
                continue
            for i in range(rows.count):
                mass[i] = max(rows.curvature[i] + other * rows.residual[i], 0) * (
                    (rows.y[i] != 0) | term)
                shift[i] = rate * change[i] * (mass[i] / max(rows.curvature[i], TINY))
                shift[i] = shift[i] if rows.curvature[i] > TINY else rate * change[i]
            add_divergences(rows.count, 1 / fabs(rate), mass, shift, out)
        return 0


@cython.final
cdef class HuberLoss(Loss):
    """e^2 / 2 for an error e of at most delta in size, and beyond that delta (|e| - delta / 2)."""

    cdef double delta

    def __cinit__(self, double delta):
        self.delta, self.has_flat_slopes = delta, True

    cdef int terms(self, Rows rows) except -1 nogil:
        cdef double error, clipped, delta = self.delta
        cdef int i
        for i in range(rows.count):
            error = rows.y[i] - rows.predictor[i]
            clipped = rows.residual[i] = min(max(error, -delta), delta)
            rows.value[i] = clipped * (error - clipped / 2)
            rows.curvature[i] = 1.0 if error == clipped else 0.0
        return 0

    cdef int gaps(self, Rows rows, const double* change, double* out) except -1 nogil:
        cdef double beyond
        cdef int i
        for i in range(rows.count):
            beyond = rows.y[i] - rows.predictor[i] - rows.residual[i]
            out[i] += (change[i] * (change[i] / 2 + beyond)
                       if fabs(rows.residual[i] - change[i]) <= self.delta else INFINITY)
        return 0


@cython.final
cdef class SquaredHingeLoss(Loss):
    """max(0, 1 - margin)^2, with the margin of `LogisticLoss`."""

    def __cinit__(self):
        self.is_classifier = True

    cdef int terms(self, Rows rows) except -1 nogil:
        cdef double sign, shortfall
        cdef int i
        for i in range(rows.count):
            sign = 2 * rows.y[i] - 1
            shortfall = max(1 - sign * rows.predictor[i], 0)
            rows.value[i], rows.residual[i] = shortfall * shortfall, 2 * sign * shortfall
            rows.curvature[i] = 2.0 if shortfall > 0 else 0.0
        return 0

    cdef int gaps(self, Rows rows, const double* change, double* out) except -1 nogil:
        cdef double sign, dual
        cdef int i
        for i in range(rows.count):
            sign = 2 * rows.y[i] - 1
            dual = sign * (rows.residual[i] - change[i])
            out[i] += (change[i] * change[i] / 4 + dual * max(sign * rows.predictor[i] - 1, 0)
                       if dual >= 0 else INFINITY)
        return 0


@cython.final
cdef class PythonLoss(Loss):
    """`find_terms(y, predictor)` and `find_gaps(y, predictor, value, u)` work on arrays."""

    cdef object find_terms, find_gaps

    def __cinit__(self, find_terms, find_gaps):
        self.find_terms, self.find_gaps = find_terms, find_gaps
        self.has_dual, self.calls_python, self.has_flat_slopes = find_gaps is not None, True, True

    cdef int terms(self, Rows rows) except -1 nogil:
        cdef int n = rows.count
        with gil:
            value, residual, curvature = self.find_terms(view(n, rows.y), view(n, rows.predictor))
            view(n, rows.value)[:], view(n, rows.residual)[:] = value, residual
            view(n, rows.curvature)[:] = curvature
        return 0

    cdef int gaps(self, Rows rows, const double* change, double* out) except -1 nogil:
        cdef int n = rows.count
        with gil:
            view(n, out)[:] += self.find_gaps(
                view(n, rows.y), view(n, rows.predictor), view(n, rows.value),
                view(n, rows.residual) - view(n, change))
        return 0


cdef object view(int n, const double* data):
    return np.asarray(<double[:n]><double*>data)


@cython.final
cdef class SummedLoss(Loss):
    """The sum of one loss over several outputs."""

    cdef Loss each

    def __init__(self, Loss each, int n_outputs):
        self.each, self.n_outputs = each, n_outputs
        self.has_dual, self.calls_python = each.has_dual, each.calls_python
        self.is_classifier, self.is_never_zero = each.is_classifier, each.is_never_zero
        self.has_flat_slopes = each.has_flat_slopes

    cdef int terms(self, Rows rows) except -1 nogil:
        cdef int k
        memset(rows.value, 0, rows.count * sizeof(double))
        for k in range(self.n_outputs):
            self.each.terms(self.output_of(rows, k))
            simd.axpy(rows.count, 1, self.output_of(rows, k).value, rows.value)
        return 0

    cdef void damp(self, Rows rows, double damping, double* out) noexcept nogil:
        cdef int k
        for k in range(self.n_outputs):
            self.each.damp(self.output_of(rows, k), damping, out + k * rows.ld)

    cdef int gaps(self, Rows rows, const double* change, double* out) except -1 nogil:
        cdef int k
        for k in range(self.n_outputs):
            self.each.gaps(self.output_of(rows, k), change + k * rows.ld, out)
        return 0

    cdef inline Rows output_of(self, Rows rows, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t at = k * rows.ld
        return Rows(rows.count, rows.ld, rows.y + at * self.each.n_runs, rows.predictor + at,
                    rows.value + rows.ld + at, rows.residual + at, rows.curvature + at)
