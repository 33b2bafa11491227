"""Least squares with a penalty on blocks: sweeps aim each block, and Newton steps size them all."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, log, sqrt
from libc.string cimport memcpy

from regcore._block_newton cimport BlockNewton
from regcore._certificate cimport Certificate, Certifier
from regcore._headway cimport Headway, note_step
from regcore._memory cimport reserve
from regcore._penalty cimport Term, term_of
from regcore._prox cimport clip
from regcore._subproblem cimport MOST_IDLE_STEPS, MOST_NEWTON_STEPS, Goal

cdef enum:
    MOST_SWEEPS = 6

# The rays are solved to this share of the last gap, since the next sweep will disturb them.
cdef double RAY_SHARE = 0.01
# A round seldom cuts the gap to less than this share.
cdef double BEST_RATE = 3e-4
# A full step's conjugate gradients stop once their energy has fallen to this share, with a factor
# and without.
cdef double FORCING = 1e-5
cdef double ROUGH_FORCING = 1e-2
# In sweeps: the cost of a round, and of those conjugate gradients.
cdef double ROUND_COST = 3
cdef double FULL_COST = 12


@cython.final
cdef class RayPenalty(Penalty):
    """Along rays a penalty on lengths is a quadratic, which is all that Newton steps ask of it."""

    def __init__(self, int n_features):
        self.pieces, self.is_convex = <Piece*>self.allocate(n_features * sizeof(Piece)), True

    cdef bint piece(self, int feature, double w, Piece* out) noexcept nogil:
        out[0] = self.pieces[feature]
        return True


@cython.final
cdef class BlockSubproblem(Subproblem):
    def __init__(self, Certifier certifier):
        Subproblem.__init__(self, certifier)
        self.newton = BlockNewton(certifier.design.held, self.penalty, certifier.design.rounding)
        self.rays, self.ray_penalty = RayQuadratic(certifier.design), RayPenalty(
            self.penalty.n_features)
        self.ray_newton = Newton(self.rays.held, self.ray_penalty, certifier.design.rounding)
        self.ray_factor, self.rate = RayFactor(self.rays), 0.1
        self.two_levels = TwoLevels(self.ray_factor)

    cdef int minimise(self, Quadratic quadratic, Preconditioner preconditioner,
                      Goal goal) except -1 nogil:
        """Minimise over the held features, until their gap meets the goal or nothing improves.

        A round is a sweep, and then a Newton step along the rays: the directions that the blocks
        have. That leaves only errors in those directions, in which the gap is of second order, so
        a few rounds usually do. Where they would cost more than Newton steps in every direction,
        those are taken too.
        """
        if not 0 < self.penalty.alpha < INFINITY:
            return Subproblem.minimise(self, quadratic, preconditioner, goal)
        cdef Certificate* state = &self.certificate
        cdef bint is_new = self.alpha_is_new, is_full = False
        if is_new:
            self.extrapolate(quadratic)
            self.rate **= 1.1
        self.certifier.certify(1, state)
        cdef Headway headway = Headway(state.gap, state.objective, 0)
        cdef double enough = goal.reduction * state.gap, gap = INFINITY, target
        cdef int _
        cdef size_t size = quadratic.held.size
        self.alpha_is_new, self.n_sweeps = False, 0
        while headway.n_idle < MOST_IDLE_STEPS and self.work < goal.budget and self.n_sweeps < (
            goal.most_sweeps if goal.reduction else MOST_NEWTON_STEPS
        ):
            target = max(enough, 0 if goal.polish else 0.9 * (state.target - state.rounding))
            if state.stationary or state.gap < target and not is_new or (
                max(gap, state.gap) <= state.rounding
            ):
                break
            gap, is_new, self.n_sweeps = state.gap, False, self.n_sweeps + 1
            if self.n_sweeps > 2 and not is_full:
                self.follow_through(quadratic)
            memcpy(reserve(self, &self.before, size), quadratic.held.w, size * sizeof(double))
            # Where the rays are dear, as much again is spent on sweeps.
            for _ in range(<int>clip(self.ray_cost / quadratic.sweep_cost(), 1, MOST_SWEEPS)):
                quadratic.sweep(self.penalty, False, 0)
            is_full = headway.n_idle > 1 or goal.polish or self.is_slow(
                quadratic, preconditioner, target / gap)
            self.ray_factor.is_wanted_exact = headway.n_idle > 1
            if is_full:
                self.step_everywhere(quadratic, preconditioner)
            self.step_along_rays(quadratic, max(target / 2, gap * RAY_SHARE ** (1 + is_full)))
            if self.n_sweeps == 1 and not (quadratic.is_gram or is_full or goal.reduction) and (
                gap * BEST_RATE > target
            ):
                # On columns a check costs a pass, and this one would fail.
                state.gap *= RAY_SHARE
                continue
            quadratic.refresh()
            self.certifier.certify(1, state)
            if not is_full and self.n_sweeps > 2 and state.gap > target:
                self.rate = min(sqrt(self.rate * clip(state.gap / gap, 1e-3, 1)), 0.99)
            note_step(&headway, state, 0.8, is_full)
        self.is_certified, self.newton.reached_minimum = True, False
        if preconditioner.is_direct:
            self.work = 0
        return 0

    cdef int follow_through(self, Quadratic quadratic) except -1 nogil:
        """Repeat the last round's move: by now it is along the directions that settle slowest."""
        cdef int slot, size = quadratic.held.size
        cdef double* step = reserve(self, &self.arrays, 3 * <size_t>size) + size
        for slot in range(size):
            step[slot] = quadratic.held.w[slot] - self.before.data[slot]
        return self.leap(quadratic, 1)

    cdef bint is_slow(self, Quadratic quadratic, Preconditioner preconditioner,
                      double reduction) except -1 nogil:
        """Whether two full steps cost less than the rounds that would cut the gap so far."""
        cdef double sweep_cost = quadratic.sweep_cost()
        cdef double spare = (log(max(reduction, DBL_EPSILON)) / log(self.rate) * ROUND_COST / 2
                             - FULL_COST) * sweep_cost
        if spare < 0:
            return False
        self.newton.find_face()
        return preconditioner.cost(self.newton.face, sweep_cost) < spare

    cdef int find_rays(self, Quadratic quadratic) except -1 nogil:
        """A moving block's ray is its coefficients, at a multiple of 1. A lone feature's is 1."""
        cdef int slot, first = 0, width
        cdef const int* features = quadratic.held.features
        cdef const double* w = quadratic.held.w
        cdef Piece piece
        self.rays.clear(quadratic)
        while first < quadratic.held.size:
            width = self.penalty.width(features[first])
            if width == 1:
                if quadratic.held.norm[first] and self.penalty.piece(features[first], w[first],
                                                                     &piece):
                    self.rays.add_entry(first, 1)
                    self.rays.end_ray(w[first])
                    self.ray_penalty.pieces[features[first]] = piece
            elif self.penalty.stretch(width, features + first, w + first, &piece):
                for slot in range(first, first + width):
                    self.rays.add_entry(slot, w[slot])
                self.rays.end_ray(1)
                self.ray_penalty.pieces[features[first]] = piece
            first += width
        self.rays.prepare()
        return self.ray_newton.find_face()

    cdef int step_along_rays(self, Quadratic quadratic, double target) except -1 nogil:
        self.find_rays(quadratic)
        if not self.rays.held.size:
            return 0
        self.ray_newton.descend(self.rays, self.ray_factor, target)
        self.ray_cost = self.rays.first_cost + self.ray_newton.n_products * self.rays.sweep_cost()
        if not self.ray_newton.took_whole_step:
            return 0
        cdef int ray, entry, slot
        cdef double* point = reserve(self, &self.arrays, quadratic.held.size)
        cdef Term g
        memcpy(point, quadratic.held.w, quadratic.held.size * sizeof(double))
        for ray in range(self.rays.held.size):
            for entry in range(self.rays.starts[ray], self.rays.starts[ray + 1]):
                slot = self.rays.slots[entry]
                point[slot] = self.rays.held.w[ray] * self.rays.values[entry]
        for slot in range(quadratic.held.size if self.penalty.bounded else 0):
            g = term_of(self.penalty, quadratic.held.features[slot])
            point[slot] = clip(point[slot], g.lower, g.upper)
        return self.rays.move_source(point, self.ray_newton.step)

    cdef int step_everywhere(self, Quadratic quadratic, Preconditioner fine) except -1 nogil:
        if self.two_levels.fine is not fine:
            with gil:
                self.two_levels.fine = fine
        self.find_rays(quadratic)
        self.ray_factor.prepare(self.ray_newton.face)
        self.newton.find_face()
        self.newton.forcing = FORCING if fine.is_direct else ROUGH_FORCING
        self.newton.descend(quadratic, self.two_levels, 0)
        self.newton.forcing = 0
        # Only these steps would gain by a factor.
        self.work += self.ray_cost + self.newton.n_products * quadratic.sweep_cost()
        return 0
