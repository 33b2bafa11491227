"""The accelerated proximal gradient method, for any smooth function and any penalty."""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memcpy

from regcore._memory cimport reserve

cdef enum:
    MOST_TRIALS = 200

# Each iteration first tries a step this much longer than the last.
cdef double GROWTH = 1.05


cdef class Smooth(Owner):
    """A function f, at the point y that momentum has reached. `pull` is minus its gradient."""

    cdef double attempt(self, const double* step) except? -1 nogil:
        """f's curvature over a step: twice f(y + step) - f(y) + pull . step."""
        pass

    cdef int advance(self, double momentum) except -1 nogil:
        """Make the last attempt the iterate x, and move y to x + momentum * (x - the last x)."""
        pass


@cython.final
cdef class Accelerator(Owner):
    """Minimises f + g. The caller decides when to stop, and may set `steps` after `start`.

    A step has length steps / stiffness in each coordinate, and `stiffness` rises until it covers
    the curvature that the step meets. Momentum starts afresh whenever it points uphill, which
    makes the convergence linear wherever f + g is locally strongly convex.
    """

    def __init__(self, Penalty penalty):
        self.penalty, self.stiffness = penalty, 1

    cdef int start(self, int size, const int* features, const double* x) except -1 nogil:
        cdef size_t k, ld = size
        self.size, self.features, self.n_unbroken = size, features, 0
        self.x = reserve(self, &self.arrays, 6 * ld)
        self.y, self.steps = self.x + ld, self.x + 2 * ld
        for k in range(ld):
            self.x[k], self.y[k], self.steps[k] = x[k], x[k], 1
        return 0

    cdef int iterate(self, Smooth smooth) except -1 nogil:
        """Return how many steps were attempted; or 0, if f is not finite however short they are."""
        cdef int k, n_trials = 0, size = self.size
        cdef double* z = self.steps + size
        cdef double* step = z + size
        cdef double* lengths = step + size
        cdef double square, curvature, uphill = 0, share
        self.stiffness = max(self.stiffness / GROWTH, self.least_stiffness)
        while n_trials < MOST_TRIALS:
            share, square, n_trials = 1 / self.stiffness, 0, n_trials + 1
            for k in range(size):
                lengths[k] = self.steps[k] * share
                z[k] = self.y[k] + lengths[k] * smooth.pull[k]
            self.penalty.prox_all(size, self.features, z, lengths)
            for k in range(size):
                step[k] = z[k] - self.y[k]
                square += step[k] / self.steps[k] * step[k]
            curvature = smooth.attempt(step)
            if curvature <= self.stiffness * square or not square:
                break
            self.stiffness = max(1.3 * self.stiffness, min(
                curvature / square if curvature < INFINITY else INFINITY, 1e3 * self.stiffness))
        else:
            return 0
        if curvature < 1e-6 * self.stiffness * square or not square:
            # Along a flat direction, longer steps would grow without end.
            self.stiffness *= GROWTH
        for k in range(size):
            uphill -= step[k] / self.steps[k] * (z[k] - self.x[k])
        self.n_unbroken = 0 if uphill > 0 else self.n_unbroken + 1
        cdef double momentum = self.n_unbroken / (self.n_unbroken + 3.0)
        for k in range(size):
            self.y[k] = z[k] + momentum * (z[k] - self.x[k])
        memcpy(self.x, z, size * sizeof(double))
        smooth.advance(momentum)
        return n_trials
