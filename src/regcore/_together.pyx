"""Least squares with a penalty that moves all the held features together."""

cimport cython
from cpython.object cimport PyTypeObject
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from regcore._certificate cimport Certificate, Certifier
from regcore._custom cimport PythonPenalty
from regcore._headway cimport Headway, note_step
from regcore._isa cimport simd
from regcore._memory cimport reserve
from regcore._preconditioner cimport Preconditioner
from regcore._rough cimport has_type
from regcore._subproblem cimport Goal
from regcore._whole cimport SortedPenalty

cdef enum:
    # The gap is checked after this many iterations, and a further share of those so far.
    SHORTEST_BATCH = 6
    BATCH_SHARE = 8
    MOST_ITERATIONS = 20000
    MOST_IDLE_BATCHES = 6
    # After so many iterations, a penalty in Python is worth asking for its derivatives.
    SLOW_ITERATIONS = 40
    # Where Newton steps have not finished by now, the outer loop has better remedies.
    MOST_WITH_PIECES = 200
    # An iteration that calls Python counts as this many.
    PYTHON_COST = 8

# Past the tolerance, a cheap problem is worked on for this many more nanoseconds.
cdef double POLISH_BUDGET = 100e3


@cython.final
cdef class HeldLoss(Smooth):
    """Its gradient is linear, so an iteration needs only one product with the Gram."""

    cdef int start(self, Quadratic quadratic) except -1 nogil:
        cdef size_t size = quadratic.held.size
        if self.quadratic is not quadratic:
            with gil:
                self.quadratic = quadratic
        self.size = size
        self.pull = reserve(self, &self.arrays, 3 * size)
        self.pull_at_x, self.image = self.pull + size, self.pull + 2 * size
        memcpy(self.pull, quadratic.held.v, size * sizeof(double))
        memcpy(self.pull_at_x, quadratic.held.v, size * sizeof(double))
        return 0

    cdef void correct(self) noexcept nogil:
        """With the working set at x, take its gradient, which momentum's rounding has not hurt."""
        cdef int k
        cdef const double* v = self.quadratic.held.v
        for k in range(self.size):
            self.pull[k], self.pull_at_x[k] = self.pull[k] + (v[k] - self.pull_at_x[k]), v[k]

    cdef double attempt(self, const double* point, const double* step) except? -1 nogil:
        self.quadratic.product(step, self.image)
        return simd.dot(self.size, step, self.image)

    cdef int advance(self, double momentum) except -1 nogil:
        cdef int k
        cdef double new
        for k in range(self.size):
            new = self.pull[k] - self.image[k]
            self.pull[k], self.pull_at_x[k] = new + momentum * (new - self.pull_at_x[k]), new
        return self.quadratic.design.team.poll()


@cython.final
cdef class WholeSubproblem(Subproblem):
    def __init__(self, Certifier certifier):
        Subproblem.__init__(self, certifier)
        self.loss, self.accelerator = HeldLoss(), Accelerator(self.penalty)
        if isinstance(self.penalty, SortedPenalty):
            self.clusters = ClusterNewton(certifier.design, self.penalty)

    cdef int minimise(self, Quadratic quadratic, Preconditioner preconditioner,
                      Goal goal) except -1 nogil:
        """Minimise over the held features, until their gap meets the goal or nothing improves.

        After each batch of accelerated steps, Newton's method solves for the free features, whose
        gradient must vanish; and for a sorted norm, for the levels of its clusters. If they are
        slow under a penalty in Python, it solves for all the nonzeros.
        """
        if not 0 < self.penalty.alpha < INFINITY:
            return Subproblem.minimise(self, quadratic, preconditioner, goal)
        cdef Certificate* state = &self.certificate
        cdef bint is_new = self.alpha_is_new, is_slow
        if is_new:
            self.extrapolate(quadratic)
        self.certifier.certify(1, state)
        cdef Headway headway = Headway(state.gap, state.objective, 0)
        cdef double enough = goal.reduction * state.gap, unpaid = 0, work
        cdef double spare = POLISH_BUDGET * goal.polish
        cdef bint calls_python = has_type(<void*>self.penalty, <PyTypeObject*>PythonPenalty)
        cdef int cost = PYTHON_COST if calls_python else 1
        cdef int _, n_iterations = 0, n_products, most = MOST_ITERATIONS // cost
        self.alpha_is_new, self.n_sweeps = False, 0
        self.restart(quadratic)
        while self.accelerator.size and headway.n_idle < MOST_IDLE_BATCHES and n_iterations < (
            goal.most_sweeps * SHORTEST_BATCH if goal.reduction else most
        ):
            if state.gap < max(enough, 0.9 * state.target) and not is_new:
                if spare <= 0 or state.gap <= state.rounding:
                    break
            n_products, is_new = 0, False
            for _ in range(SHORTEST_BATCH + n_iterations // BATCH_SHARE):
                n_products += self.accelerator.iterate(self.loss)
                n_iterations += 1
            work = n_products * quadratic.sweep_cost()
            spare -= (work + 1e3 * n_products) * (state.gap < state.target)
            unpaid, self.n_sweeps = unpaid + work, cost * n_iterations // SHORTEST_BATCH
            self.commit(quadratic)
            if self.clusters is not None and not goal.reduction and unpaid >= self.clusters.cost():
                unpaid = 0
                if self.clusters.descend(quadratic, n_iterations * quadratic.sweep_cost()):
                    self.restart(quadratic)
            is_slow = n_iterations > SLOW_ITERATIONS or self.penalty.step_share < 1
            if is_slow and self.clusters is None:
                if step_in_pieces(self, quadratic, preconditioner):
                    most = MOST_WITH_PIECES
            self.newton.find_face()
            if self.newton.n_free:
                self.newton.descend(quadratic, preconditioner, 0)
            self.certifier.certify(1, state)
            if not self.penalty.is_convex and self.jump(quadratic):
                self.certifier.certify(1, state)
            note_step(&headway, state, 0.9, True)
        self.is_certified, self.newton.reached_minimum = True, False
        return 0

    cdef int restart(self, Quadratic quadratic) except -1 nogil:
        """From the held coefficients, with no momentum."""
        self.loss.start(quadratic)
        # Longer steps could leap where a coordinate's own, by which the fit is judged, would not.
        self.accelerator.least_stiffness = (not self.penalty.is_convex) / self.penalty.step_share
        self.accelerator.start(self.loss.size, quadratic.held.features, quadratic.held.w)
        quadratic.held.lone_steps(self.accelerator.steps)
        return self.penalty.fit_steps(self.loss.size, quadratic.held.features,
                                      self.accelerator.steps)

    cdef int commit(self, Quadratic quadratic) except -1 nogil:
        """Move the working set to the iterate; if the penalty is not convex, only downhill."""
        cdef int slot, size = self.accelerator.size
        cdef double* point = reserve(self, &self.arrays, 3 * <size_t>size)
        cdef double* step = point + size
        for slot in range(size):
            point[slot] = self.accelerator.x[slot]
            step[slot] = point[slot] - quadratic.held.w[slot]
        if self.penalty.is_convex:
            quadratic.product(step, step + size)
            quadratic.take(point, step, step + size)
        elif not quadratic.try_step(self.penalty, point, step, step + size, 0):
            return self.restart(quadratic)
        self.loss.correct()
        return 0

    cdef int jump(self, Quadratic quadratic) except -1 nogil:
        """Short steps may stick at zero where one feature's own step would not. Take the longest.

        It follows `certify`. Returns whether a feature left zero or went there.
        """
        cdef int slot, best = -1, size = self.accelerator.size
        cdef const double* w = quadratic.held.w
        cdef const double* wanted = self.certifier.dual.data
        cdef const double* violations = self.certifier.violations
        cdef double* point = reserve(self, &self.arrays, 3 * <size_t>size)
        cdef double* step = <double*>memset(point + size, 0, size * sizeof(double))
        cdef double longest = 0
        for slot in range(size):
            if violations[slot] > longest:
                longest, best = violations[slot], slot
        if best < 0:
            return False
        memcpy(point, w, size * sizeof(double))
        point[best], step[best] = wanted[best], wanted[best] - w[best]
        cdef double others = 0
        for slot in range(size):
            others += violations[slot] * (slot != best and w[slot] != 0 and wanted[slot] != 0)
        # While the others are still on their way, momentum is worth more than one coordinate.
        if longest < others / 4:
            return False
        if not quadratic.try_step(self.penalty, point, step, step + size, 0):
            return False
        self.restart(quadratic)
        return True


cdef int step_in_pieces(WholeSubproblem self, Quadratic quadratic,
                        Preconditioner preconditioner) except -1 with gil:
    """For a penalty in Python, a Newton step on its derivatives. Returns whether it moved."""
    if not isinstance(self.penalty, PythonPenalty):
        return False
    cdef PythonPenalty penalty = self.penalty
    cdef double loss = quadratic.held.loss
    penalty.find_pieces(quadratic.held.size, quadratic.held.features, quadratic.held.w)
    with nogil:
        self.newton.find_face()
        penalty.has_pieces = False
        if self.newton.n_free:
            self.newton.descend(quadratic, preconditioner, 0)
        if quadratic.held.loss != loss:
            self.restart(quadratic)
    return quadratic.held.loss != loss
