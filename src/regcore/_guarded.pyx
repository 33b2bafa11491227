"""Accelerated proximal gradient steps on a function that is known only by calling it."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy

from regcore._accelerated cimport Accelerator, Smooth
from regcore._callbacks cimport Function
from regcore._length cimport length_of
from regcore._penalty cimport Penalty
from regcore._secants cimport DEPTH, Secants


cpdef enum Outcome:
    UNFINISHED
    CONVERGED
    STALLED
    UNBOUNDED
    FLATTENED

cdef enum:
    LEAST_PATIENCE = 50
    SHORTEST_WATCH = 6
    MOST_RESCALINGS = 12
    MOST_DOUBLINGS = 100

# With the solver's own growth, each step is tried a fifth longer than the last.
cdef double GROWTH = 1.15
# The stiffness falls by this factor at a time, while it is that far above all recent curvature.
cdef double SLACK = 8
# The floor that a failed leap puts under the stiffness falls by this factor at each step.
cdef double FADING = 1.02
# A step this small beside the iterate measures only rounding.
cdef double SHORTEST_STEP = 64 * DBL_EPSILON
# The iterate's size counts as at least this share of the start's, so that zero can be reached.
cdef double LEAST_SIZE = 1e-6
# A shorter step than this share of the iterate may not change a gradient.
cdef double LEAST_REACH = 1e-12
# A slope that keeps within this share of itself throughout a watch has met no curvature.
cdef double STEADY_SHARE = 0.2
cdef double VAST = 1e100


@cython.final
cdef class Guarded(Accelerator):
    """Minimises f + g, for an f that need not be convex, with one call of f an attempt.

    The pull at y is not evaluated. It is the combination of the iterates' pulls that y is of the
    iterates, which is exact for a quadratic. So f is called only where g is finite. An attempt is
    accepted if the objective falls; otherwise momentum restarts, or without any the step shrinks.

    Each step yields `slope`, a subgradient of f + g at the new iterate x, which is the step's
    fixed-point residual over its length. `residual` is |slope| / (c |x|), with c the least
    curvature of the last moves: an estimate of the relative distance to the stationary point.
    """

    cdef Function function
    cdef Secants secants
    cdef const int[::1] order
    cdef readonly Py_ssize_t n_iter
    cdef readonly double residual
    # Whether g is a norm, and so the product of x with any subgradient there.
    cdef bint is_norm
    cdef bint has_momentum, has_slope
    cdef double* pull
    cdef double* slope
    cdef double* new_slope
    cdef double value, objective, new_objective, lowest, noise
    cdef double length, first_length, first_pull
    # f's curvature on the last steps that were accepted; and on the last of any that showed it.
    cdef double curvatures[DEPTH]
    cdef double last_curvature
    cdef Py_ssize_t n_measured, n_idle
    cdef double marked_objective, marked_slope
    # Where a watch began; each slope there, until it changes and is set to 0; and the steps left.
    cdef double* watched
    cdef double* steady
    cdef Py_ssize_t n_to_watch

    def __init__(self, Function function, Penalty penalty, double alpha, const int[::1] order,
                 const double[::1] x0, bint is_norm):
        Accelerator.__init__(self, penalty)
        cdef int size = function.size
        self.function, self.secants, self.order = function, Secants(size), order
        penalty.alpha, self.is_norm = alpha, is_norm
        self.start(size, &order[0], &x0[0])
        penalty.fit_steps(size, self.features, self.steps)
        self.pull, self.slope, self.new_slope = self.zeros(size), self.zeros(size), self.zeros(size)
        self.watched, self.steady = self.doubles(size), self.doubles(size)
        function.evaluate(self.x)
        memcpy(self.pull, function.new_pull, size * sizeof(double))
        self.restart()
        self.value = function.value
        self.objective = self.lowest = self.value + penalty.value(size, self.features, self.x)
        self.residual = self.marked_objective = self.marked_slope = INFINITY
        self.length = self.first_length = length_of(size, self.x)
        self.first_pull = length_of(size, self.pull)
        if self.first_pull:
            # The first step goes where f's tangent is zero, but no further than x0's own size.
            self.stiffness = self.first_pull * min(max(
                self.first_pull / fabs(self.value) if self.value else 0, 1 / (self.length or 1)),
                1e6 / (self.length or 1))
        self.last_curvature = self.stiffness

    def run(self, Py_ssize_t n_iterations, double tol):
        """The residual must be within tol twice running, and then x must outlast a watch.

        Stiff directions hide flat ones from the residual. Once they have settled, a flat direction
        shows as a drift in x, or as a slope that does not change.
        """
        cdef Py_ssize_t _
        cdef double before
        cdef bint has_ended
        for _ in range(n_iterations):
            before = self.residual
            if not self.iterate(self.function):
                has_ended = self.n_to_watch and self.has_stayed(tol)
                return Outcome.CONVERGED if has_ended else Outcome.STALLED
            self.n_iter += 1
            has_ended = not self.residual
            if self.n_to_watch:
                has_ended |= self.watch(tol)
            elif not has_ended and max(before, self.residual) <= tol and self.confirm(tol):
                self.start_watch()
            if has_ended:
                if self.penalty.is_convex or not self.leap():
                    return Outcome.CONVERGED
            elif self.length > VAST * max(self.first_length, 1):
                return Outcome.UNBOUNDED
            elif self.n_idle > LEAST_PATIENCE + self.n_iter // 4 and not self.n_to_watch:
                return Outcome.STALLED
            elif self.length > self.first_length and (
                0 < VAST * length_of(self.size, self.pull) < self.first_pull
            ):
                return Outcome.FLATTENED
        return Outcome.UNFINISHED

    def state(self):
        """The iterate, minus f's gradient and f's value there, and the length of a step."""
        return (self.function.shaped(self.x), self.function.shaped(self.pull), self.value,
                1 / self.stiffness)

    def trusted_target(self):
        """Where a plain step would end, if only the gradients decided its length."""
        self.restart()
        self.stiffness = max(self.last_curvature, length_of(self.size, self.pull) / (
            self.length or 1)) or 1
        self.propose(self.function)
        return self.function.shaped(self.z)

    cdef void restart(self) noexcept nogil:
        memcpy(self.y, self.x, self.size * sizeof(double))
        memcpy(self.function.pull, self.pull, self.size * sizeof(double))
        self.has_momentum, self.secants.count = False, 0

    cdef bint is_telling(self, double square) noexcept nogil:
        return square > (SHORTEST_STEP * self.length) ** 2

    cdef bint changes_support(self) noexcept nogil:
        cdef int k
        for k in range(self.size):
            if (self.z[k] == 0) != (self.x[k] == 0):
                return True
        return False

    cdef double extent(self) noexcept nogil:
        return max(self.length, LEAST_SIZE * self.first_length)

    cdef double steepest(self) noexcept nogil:
        cdef int i
        cdef double most = 0
        for i in range(DEPTH):
            most = max(most, self.curvatures[i])
        return most

    cdef int assess(self) except -1 nogil:
        """Work out the objective and the slope at z."""
        cdef int k
        cdef double subgradient, height = 0
        cdef const double* pull = self.function.pull
        cdef const double* new_pull = self.function.new_pull
        for k in range(self.size):
            subgradient = pull[k] - self.stiffness * self.step[k] / self.steps[k]
            self.new_slope[k] = subgradient - new_pull[k]
            height += subgradient * self.z[k]
        if not self.is_norm:
            height = self.penalty.value(self.size, self.features, self.z)
        self.new_objective = self.function.value + height
        # A small value may be the difference of terms as large as its quadratic part.
        self.noise = self.function.rounding * (fabs(self.value) + fabs(height)) + (
            self.function.grain * self.steepest() * self.length * self.length)
        return 0

    cdef bint seems_downhill(self, double curvature, double square) noexcept nogil:
        """By the slopes alone, for a change that the values cannot resolve."""
        cdef int k
        cdef double rise = 0
        if not self.has_momentum:
            return curvature <= 1.5 * self.stiffness * square
        for k in range(self.size):
            rise += (self.slope[k] + self.new_slope[k]) * (self.z[k] - self.x[k])
        return rise <= 0

    cdef int accepts(self, Smooth smooth, double curvature, double square) except -1 nogil:
        cdef double needed = 4 * self.stiffness
        if self.function.value < INFINITY:
            self.assess()
            if self.is_telling(square):
                self.last_curvature = fabs(curvature) / square
            if self.new_objective < self.objective - self.noise or (
                self.new_objective <= self.lowest + self.noise
                and self.seems_downhill(curvature, square)
            ) or not (square or self.has_momentum):
                return True
            needed = curvature / square if square else 0
            if not self.penalty.is_convex and self.changes_support():
                # Steps this long would soon repeat the leap, and each failure costs the momentum.
                self.least_stiffness = min(2 * self.stiffness, needed)
        if not self.has_momentum:
            # Far along a steep function, the curvature overstates what a shorter step meets.
            self.stiffness = max(2 * self.stiffness, min(needed, 1e3 * self.stiffness))
        elif needed > self.stiffness:
            self.stiffness = max(1.3 * self.stiffness, min(needed, 4 * self.stiffness))
        self.restart()
        return False

    cdef int move(self, Smooth smooth, double curvature, double square) except -1 nogil:
        cdef int k
        cdef size_t n_bytes = self.size * sizeof(double)
        cdef double moved = 0
        for k in range(self.size):
            moved += (self.z[k] - self.x[k]) ** 2
        if self.has_slope and self.is_telling(moved):
            self.secants.add(self.x, self.z, self.pull, self.function.new_pull, self.slope,
                             self.new_slope)
        else:
            # The same momentum would lead to the same point.
            self.secants.count = 0
        memcpy(self.x, self.z, n_bytes)
        memcpy(self.y, self.z, n_bytes)
        memcpy(self.pull, self.function.new_pull, n_bytes)
        memcpy(smooth.pull, self.pull, n_bytes)
        self.slope, self.new_slope, self.has_slope = self.new_slope, self.slope, True
        self.value, self.objective = self.function.value, self.new_objective
        self.lowest, self.length = min(self.lowest, self.objective), length_of(self.size, self.x)
        self.least_stiffness /= FADING
        self.take_stock()
        if self.is_telling(square):
            self.adapt(fabs(curvature) / square)
        self.has_momentum = self.secants.extrapolate(self.slope, self.y, smooth.pull)
        return 0

    cdef void adapt(self, double curvature) noexcept nogil:
        """Choose the next stiffness. The first was a guess, and may fall at once."""
        self.curvatures[self.n_measured % DEPTH] = curvature
        cdef double ample = SLACK * self.steepest(), fall = SLACK
        if not self.n_measured:
            ample, fall = curvature, 1e3
        self.n_measured += 1
        self.stiffness = max(curvature,
                             min(self.stiffness / GROWTH, max(ample, self.stiffness / fall)))

    cdef void take_stock(self) noexcept nogil:
        """Set `residual`, and count the iterations since any headway."""
        cdef double curvature = min(self.stiffness, self.secants.least_curvature()
                                    if self.secants.n_added else self.last_curvature)
        # A step that is lost in rounding leaves a slope of zero, and proves nothing.
        cdef double slope = length_of(self.size, self.slope) + (
            DBL_EPSILON * self.stiffness * self.length)
        # At a corner there need be no curvature.
        self.residual = slope and slope / (
            curvature * self.extent() + LEAST_SIZE * length_of(self.size, self.pull))
        self.n_idle += 1
        if self.objective < self.marked_objective - self.noise:
            self.marked_objective, self.marked_slope, self.n_idle = self.objective, slope, 0
        elif slope < 0.9 * self.marked_slope:
            self.marked_slope, self.n_idle = slope, 0

    cdef int confirm(self, double tol) except -1:
        """Curvature from elsewhere can mislead. Does a step of tol * |x| halve the slope?

        If no step is that long, the penalty holds x. If none is that short, it is concave.
        """
        cdef int _
        cdef double held = self.stiffness, reach = max(tol, LEAST_REACH) * self.extent()
        cdef double least = SHORTEST_STEP * length_of(self.size, self.pull) / reach
        cdef double square = 0, curvature = 0, share = 0
        self.restart()
        for _ in range(MOST_RESCALINGS if reach else 0):
            square = self.propose(self.function)
            share = length_of(self.size, self.step) / reach
            if 0.5 < share < 2 or share < 1 and self.stiffness <= least:
                break
            self.stiffness = max(self.stiffness * max(share, 1e-12), least)
        cdef bint is_near = not 0.5 < share < 2
        if not is_near:
            curvature = self.function.attempt(self.z, self.step)
            is_near = self.stiffness * square <= 2 * curvature < INFINITY
        if not is_near:
            self.assess()
            if self.new_objective <= self.lowest + self.noise:
                self.move(self.function, curvature, square)
                held = self.stiffness
            self.residual = max(self.residual, 2 * tol)
        self.stiffness = held
        return is_near

    cdef void start_watch(self) noexcept nogil:
        cdef double rounding = self.function.grain * self.steepest() * self.length
        cdef int k
        memcpy(self.watched, self.x, self.size * sizeof(double))
        for k in range(self.size):
            self.steady[k] = self.slope[k] if fabs(self.slope[k]) > rounding else 0
        self.n_to_watch = max(SHORTEST_WATCH, self.n_iter // 4)

    cdef bint has_stayed(self, double tol) noexcept nogil:
        cdef int k
        for k in range(self.size):
            self.new_slope[k] = self.x[k] - self.watched[k]
        return length_of(self.size, self.new_slope) <= max(tol, LEAST_REACH) * self.extent()

    cdef bint watch(self, double tol) noexcept nogil:
        """Take note of a step. Returns whether the watch is over, and found nothing."""
        cdef int k
        cdef bint is_steady = False
        for k in range(self.size):
            if fabs(self.slope[k] - self.steady[k]) > STEADY_SHARE * fabs(self.steady[k]):
                self.steady[k] = 0
            is_steady |= self.steady[k] != 0
        self.n_to_watch -= 1
        return not (self.n_to_watch or is_steady) and self.has_stayed(tol)

    cdef int leap(self) except -1:
        """Under a concave penalty, short steps stay on a support that a longer one would better.

        Try the first doubling that changes it, and then the length that suits the curvature met.
        """
        cdef int _
        cdef bint differs = False
        cdef double square = 0, curvature, held = self.stiffness
        self.restart()
        for _ in range(MOST_DOUBLINGS):
            self.stiffness /= 2
            square = self.propose(self.function)
            differs = self.changes_support()
            if differs:
                break
        for _ in range(2 * differs):
            curvature = self.function.attempt(self.z, self.step)
            if self.function.value == INFINITY:
                break
            self.assess()
            if self.new_objective < self.objective - self.noise and self.is_telling(square):
                # A secant across a leap says nothing of either side.
                self.has_slope = False
                self.move(self.function, curvature, square)
                self.residual = INFINITY
                return True
            if not curvature > 0:
                break
            self.stiffness = curvature / square
            square = self.propose(self.function)
        self.stiffness = held
        return False
