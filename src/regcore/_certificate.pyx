"""The duality gap: a bound on how far the objective is above its minimum."""

cimport cython
from libc.math cimport fabs, sqrt

from regcore._design cimport COLUMN_SLACK
from regcore._isa cimport simd
from regcore._memory cimport reserve
from regcore._penalty cimport creep, is_tie


@cython.final
cdef class Certifier(Owner):
    """Takes theta times the residual as the dual point. With v the gradient there (theta = 1),

        gap = [(1 - theta)^2 loss] + [g(w) + g*(theta v) - theta w.v].

    Both brackets are non-negative, and features outside the working set add nothing once theta is
    small enough to leave them at rest.

    An unpenalised feature needs v = 0 exactly, which floating point cannot give. So a v within
    rounding of the subdifferential is moved on to it, which is the same as changing that column
    by at most 64 roundings. If updates have left more error in v than that explains, the gap stays
    open until the solver has recomputed v from the data.

    A penalty that is not convex has no such gap. What stands in for it is the length of the moves
    that each coordinate would make if it were minimised alone, times the root of twice the
    objective. A gap of tol * objective then means moves of about tol times the residual.
    """

    def __init__(self, Design design, Penalty penalty, double tol):
        self.design, self.penalty, self.tol = design, penalty, tol

    cdef int certify(self, double most_theta, Certificate* out) except -1 nogil:
        cdef int slot, size = self.design.held.size
        cdef const int* features = self.design.held.features
        cdef const double* w = self.design.held.w
        cdef const double* v = self.design.held.v
        cdef const double* norm = self.design.held.norm
        cdef double* dual = reserve(self, &self.dual, 2 * <size_t>size)
        self.violations = dual + size
        cdef double unit = self.design.rounding, spread = self.design.held.spread
        cdef double loss = max(self.design.held.loss, 0), residual = sqrt(2 * loss), error
        cdef double slack = unit * min(spread, COLUMN_SLACK * residual)
        cdef double value = self.penalty.value(size, features, w), theta
        out.objective = loss + value
        out.gap, out.theta, out.penalty_gap, out.stationary = out.objective, 0, value, True
        if self.penalty.is_convex:
            self.penalty.nearest_subgradient(size, features, w, v, dual)
            for slot in range(size):
                error = fabs(v[slot] - dual[slot])
                self.violations[slot] = error / norm[slot] if norm[slot] else 0
                out.stationary &= error <= unit * spread * norm[slot]
                dual[slot] = dual[slot] if error <= slack * norm[slot] else v[slot]
            theta = min(most_theta, self.penalty.dual_scale(size, features, w, dual))
            self.consider(theta, value, out)
            if theta < most_theta:
                self.consider(most_theta, value, out)
            out.gap = max(out.gap, 0)
        else:
            error = self.lone_moves()
            out.stationary = not error
            out.gap = error * sqrt(2 * out.objective) + (1 - most_theta) * out.objective
        # Rounding in the updates, the penalty, the linear predictor and the intercept.
        error = unit * self.design.held.length(w)
        out.rounding = (unit * (spread * spread + 8 * value) + error * (residual + 64 * error)
                        + self.design.intercept_error(w) ** 2)
        out.target = self.target_for(out.objective)
        return 0

    cdef double lone_moves(self) except -1 nogil:
        """Their length, without those that are only rounding. `dual` gets the points moved to."""
        cdef int slot, size = self.design.held.size
        cdef const int* features = self.design.held.features
        cdef const double* w = self.design.held.w
        cdef const double* v = self.design.held.v
        cdef const double* norm = self.design.held.norm
        cdef double* z = self.dual.data
        cdef double* moves = self.violations
        cdef double noise, share, longest = 0
        self.design.held.lone_steps(moves)
        for slot in range(size):
            moves[slot] *= self.penalty.step_share
            z[slot] = w[slot] + moves[slot] * v[slot]
        self.penalty.prox_all(size, features, z, moves)
        for slot in range(size):
            share = self.penalty.step_share
            if creep(self.penalty, features[slot], w[slot], v[slot], moves[slot] / share, z + slot):
                share = 1
            moves[slot] = fabs(z[slot] - w[slot]) * norm[slot]
            noise = self.design.rounding * (self.design.held.spread + fabs(w[slot]) * norm[slot])
            # A tie beside a longer move changes little, and the penalty may be dear to call.
            if moves[slot] <= noise or moves[slot] > longest and is_tie(
                self.penalty, features + slot, w[slot], z[slot], v[slot], norm[slot] ** 2
            ):
                moves[slot] = 0
            longest, moves[slot] = max(longest, moves[slot]), moves[slot] / share
        return sqrt(simd.dot(size, moves, moves))

    cdef double target_for(self, double objective) noexcept nogil:
        return max(self.tol * objective, self.floor())

    cdef double floor(self) noexcept nogil:
        """A gap this small is converged whatever the objective, which may be 0."""
        return 16 * self.design.rounding * max(self.design.null_loss, self.loss_at_rest)

    cdef int consider(self, double theta, double penalty_value, Certificate* out) except -1 nogil:
        """Take this theta if its gap is the least so far."""
        cdef int size = self.design.held.size
        cdef const double* v = self.dual.data
        cdef double share = (
            penalty_value
            + self.penalty.conjugate(size, self.design.held.features, self.design.held.w, v, theta)
            - theta * simd.dot(size, self.design.held.w, v))
        cdef double gap = share + max(self.design.held.loss, 0) * (
            (1 - theta) * (1 if self.is_flat else 1 - theta))
        if gap <= out.gap:
            out.gap, out.theta, out.penalty_gap = gap, theta, share
        return 0
