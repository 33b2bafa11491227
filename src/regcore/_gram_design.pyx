"""Designs that have no rows, only sums over rows that are elsewhere."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memset

from regcore._certificate cimport Certificate, Certifier
from regcore._design cimport Design
from regcore._engine cimport Solver
from regcore._isa cimport Drift, Enclosure, simd
from regcore._penalty cimport Penalty
from regcore._team cimport Team

cdef enum:
    # Rows beyond this many change no choice of method; and as blocks' sums are added in a tree,
    # they add no rounding.
    MOST_ROWS = 1 << 20


@cython.final
cdef class Outline(Design):
    """The centres, scales and norms of columns with these means and variances."""

    def __init__(self, n_rows, const double[::1] means, const double[::1] variances,
                 const double[::1] magnitudes, Team team, bint fit_intercept, bint standardize):
        cdef int j
        Design.__init__(self, min(n_rows, MOST_ROWS), len(means), team, fit_intercept, standardize)
        for j in range(self.n_features):
            self.describe(j, means[j], 0, variances[j], magnitudes[j])


@cython.final
cdef class GramDesign(Design):
    """The quadratic loss - v.(w - base) + (w - base)' H (w - base) / 2, which `expand` sets.

    `hessian` is H for the coordinates `listed`, and all others are zero columns. Coordinates are by
    (feature, output), and already scaled.
    """

    cdef const double[:, ::1] hessian
    cdef const int[::1] listed
    cdef int size
    cdef int* place
    cdef double base_loss
    # By place: the base, the gradient there, and that at the last point evaluated.
    cdef double* base
    cdef double* base_gradient
    cdef double* now
    cdef double* step

    def __init__(self, Outline outline, int n_outputs, const int[::1] listed,
                 const double[:, ::1] hessian):
        cdef int k, p = outline.n_features * n_outputs
        Design.__init__(self, min(<long long>outline.n_rows * n_outputs, MOST_ROWS), p,
                        Team(1, outline.team), False, False)
        self.n_outputs, self.rounding = n_outputs, outline.rounding
        self.hessian, self.listed, self.size = hessian, listed, len(listed)
        self.place, self.base = self.ints(p, -1), self.zeros(4 * <size_t>self.size + 1)
        self.base_gradient, self.now = self.base + self.size, self.base + 2 * self.size
        self.step = self.base + 3 * self.size
        for k in range(p):
            self.centre[k], self.scale[k], self.gain[k], self.norm[k] = 0, 1, 0, 0
        for k in range(self.size):
            self.place[listed[k]], self.norm[listed[k]] = k, sqrt(hessian[k, k])

    def expand(self, const double[::1] base, const double[::1] v, double loss):
        """The arrays are for the listed coordinates. A solver must then restart."""
        cdef int k
        for k in range(self.size):
            self.base[k], self.base_gradient[k], self.step[k] = base[k], v[k], -base[k]
        self.base_loss = loss
        self.null_loss = max(self.take_step(), loss)
        for k in range(self.size):
            self.first_gradient[self.listed[k]] = self.now[k]

    def new_solver(self, Penalty penalty, double tol, int max_iter):
        cdef Solver solver = Solver(self, penalty, tol, max_iter)
        solver.certifier.is_flat = True
        return solver

    cdef double evaluate(self, const double* w) except? -1 nogil:
        cdef int k, slot
        for k in range(self.size):
            slot = self.held.slot_of[self.listed[k]]
            self.step[k] = (w[slot] if slot >= 0 else 0) - self.base[k]
        return self.take_step()

    cdef double take_step(self) noexcept nogil:
        cdef int k, size = self.size
        memcpy(self.now, self.base_gradient, size * sizeof(double))
        for k in range(size):
            if self.step[k]:
                simd.axpy(size, -self.step[k], &self.hessian[k, 0], self.now)
        return max(0, self.base_loss - (simd.dot(size, self.step, self.base_gradient)
                                        + simd.dot(size, self.step, self.now)) / 2)

    cdef inline double gradient_of(self, int feature) noexcept nogil:
        return self.now[self.place[feature]] if self.norm[feature] else 0

    cdef int gradient(self, int first, double* out) except -1 nogil:
        cdef int slot
        for slot in range(first, self.held.size):
            out[slot] = self.gradient_of(self.held.features[slot])
        return 0

    cdef int gram(self, int first, double* out, int ld) except -1 nogil:
        cdef int s, t, row, column
        for s in range(first, self.held.size):
            row = self.place[self.held.features[s]]
            for t in range(s + 1):
                column = self.place[self.held.features[t]]
                out[<size_t>s * ld + t] = self.hessian[row, column] if min(row, column) >= 0 else 0
        return 0

    cdef Drift drift(self) noexcept nogil:
        """Nothing is carried, since every gradient is at hand."""
        cdef int k
        cdef double most = 0
        for k in range(self.size):
            if self.norm[self.listed[k]]:
                most = max(most, fabs(self.now[k]) / self.norm[self.listed[k]])
        self.residual_length = 2 * self.n_outputs * most
        return Drift(0, self.residual_length, INFINITY)

    cdef int estimate(self, int level, int count, const int* features,
                      Enclosure box) except -1 nogil:
        cdef int k
        for k in range(count):
            box.centre[features[k]], box.radius[features[k]] = self.gradient_of(features[k]), 0
        return 0

    cdef double pass_cost(self) noexcept nogil:
        return INFINITY


def certify(Outline outline, Penalty penalty, double alpha, const double[::1] w,
            const double[::1] v, const double[::1] norms, double loss, double spread):
    """The gap at w, but for the loss's own share, of a dual point whose gradient is v.

    That share is convex in the factor that makes the point feasible, and at 0 is the loss. The
    arrays are for all coordinates, and `spread` is as in `WorkingSet`.
    """
    cdef int j, slot, p = len(w)
    cdef Design design = Design(outline.n_rows, p, outline.team, False, False)
    cdef Certifier certifier = Certifier(design, penalty, DBL_EPSILON)
    cdef const int[::1] order = penalty.in_order()
    cdef Certificate certificate
    memset(design.centre, 0, p * sizeof(double))
    memset(design.gain, 0, p * sizeof(double))
    for slot in range(p):
        j = order[slot]
        design.held.add(j, norms[j])
        design.held.w[slot], design.held.v[slot] = w[j], v[j]
    design.held.loss, design.held.spread, certifier.is_flat = loss, spread, True
    penalty.alpha, penalty.norm = alpha, &norms[0]
    certifier.certify(1, &certificate)
    penalty.norm = NULL
    return certificate.gap


def least_alpha(Penalty penalty, const double[::1] v, const double[::1] norms):
    """The least alpha at which the null model, whose gradient is v, is optimal."""
    penalty.norm = &norms[0]
    cdef double alpha = penalty.least_alpha(&v[0])
    penalty.norm = NULL
    return alpha
