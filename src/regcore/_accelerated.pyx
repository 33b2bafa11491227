"""The accelerated proximal gradient method, for any smooth function and any penalty."""

from libc.math cimport INFINITY
from libc.string cimport memcpy

from regcore._memory cimport reserve

cdef enum:
    MOST_TRIALS = 200

# Each iteration first tries a step this much longer than the last.
cdef double GROWTH = 1.05


cdef class Smooth(Owner):
    """A function f, at the point y that momentum has reached. `pull` is minus its gradient."""

    cdef double attempt(self, const double* point, const double* step) except? -1 nogil:
        """f's curvature over the step from y to the point: twice f(point) - f(y) + pull . step."""
        pass

    cdef int advance(self, double momentum) except -1 nogil:
        """Make the last attempt the iterate x, and move y to x + momentum * (x - the last x)."""
        pass


cdef class Accelerator(Owner):
    """Minimises f + g. The caller decides when to stop, and may set `steps` after `start`.

    A step has length steps / stiffness in each coordinate, and `stiffness` rises until it covers
    the curvature that the step meets. Momentum starts afresh whenever it points uphill, which
    makes the convergence linear wherever f + g is locally strongly convex.

    An f that is not known to be convex needs a stricter `accepts` and a warier `move`: see
    `Descent`.
    """

    def __init__(self, Penalty penalty):
        self.penalty, self.stiffness = penalty, 1

    cdef int start(self, int size, const int* features, const double* x) except -1 nogil:
        cdef size_t k, ld = size
        self.size, self.features, self.n_unbroken = size, features, 0
        self.x = reserve(self, &self.arrays, 6 * ld)
        self.y, self.steps = self.x + ld, self.x + 2 * ld
        self.z, self.step = self.x + 3 * ld, self.x + 4 * ld
        for k in range(ld):
            self.x[k], self.y[k], self.steps[k] = x[k], x[k], 1
        return 0

    cdef int iterate(self, Smooth smooth) except -1 nogil:
        """Return how many steps were attempted; or 0, if none will do however short it is."""
        cdef int n_trials
        cdef double square, curvature
        self.stiffness = max(self.stiffness / GROWTH, self.least_stiffness)
        for n_trials in range(1, MOST_TRIALS + 1):
            square = self.propose(smooth)
            curvature = smooth.attempt(self.z, self.step)
            if self.accepts(smooth, curvature, square):
                self.move(smooth, curvature, square)
                return n_trials
        return 0

    cdef double propose(self, Smooth smooth) except -1 nogil:
        """Set z by a proximal gradient step from y, and return that step's weighted square."""
        cdef int k, size = self.size
        cdef double* z = self.z
        cdef double* step = self.step
        cdef double* lengths = step + size
        cdef double share = 1 / self.stiffness, square = 0
        for k in range(size):
            lengths[k] = self.steps[k] * share
            z[k] = self.y[k] + lengths[k] * smooth.pull[k]
        self.penalty.prox_all(size, self.features, z, lengths)
        for k in range(size):
            step[k] = z[k] - self.y[k]
            square += step[k] / self.steps[k] * step[k]
        return square

    cdef int accepts(self, Smooth smooth, double curvature, double square) except -1 nogil:
        """Whether z will do. If not, prepare the next attempt."""
        if curvature <= self.stiffness * square or not square:
            return True
        self.stiffness = max(1.3 * self.stiffness, min(
            curvature / square if curvature < INFINITY else INFINITY, 1e3 * self.stiffness))
        return False

    cdef int move(self, Smooth smooth, double curvature, double square) except -1 nogil:
        """Make z the iterate, and choose the next y."""
        cdef int k, size = self.size
        cdef const double* z = self.z
        cdef double uphill = 0
        if curvature < 1e-6 * self.stiffness * square or not square:
            # Along a flat direction, longer steps would grow without end.
            self.stiffness *= GROWTH
        for k in range(size):
            uphill -= self.step[k] / self.steps[k] * (z[k] - self.x[k])
        self.n_unbroken = 0 if uphill > 0 else self.n_unbroken + 1
        cdef double momentum = self.n_unbroken / (self.n_unbroken + 3.0)
        for k in range(size):
            self.y[k] = z[k] + momentum * (z[k] - self.x[k])
        memcpy(self.x, z, size * sizeof(double))
        return smooth.advance(momentum)
