"""Least squares with a penalty on blocks: sweeps aim each block, and Newton steps size them all."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, log

from regcore._cd cimport Quadratic
from regcore._certificate cimport Certificate, Certifier
from regcore._preconditioner cimport Preconditioner
from regcore._subproblem cimport MOST_IDLE_STEPS, MOST_NEWTON_STEPS, Goal

# The rays are solved to this share of the last gap, since the next sweep will disturb them.
cdef double RAY_SHARE = 0.03
# In sweeps: the cost of a round, and of a full step's conjugate gradients.
cdef double ROUND_COST = 4
cdef double FULL_COST = 12


@cython.final
cdef class BlockSubproblem(Subproblem):
    def __init__(self, Certifier certifier):
        Subproblem.__init__(self, certifier)
        self.rays, self.rate = RayFactor(certifier.design.held, self.penalty), 0.1

    cdef int minimise(self, Quadratic quadratic, Preconditioner preconditioner,
                      Goal goal) except -1 nogil:
        """Minimise over the held features, until their gap meets the goal or nothing improves.

        A round is a sweep, and then a Newton step along the rays. That leaves only errors in the
        blocks' directions, in which the gap is of second order, so a few rounds usually do. Where
        they would cost more than Newton steps in every direction, those are taken too.
        """
        if not 0 < self.penalty.alpha < INFINITY:
            return Subproblem.minimise(self, quadratic, preconditioner, goal)
        cdef Certificate* state = &self.certificate
        cdef bint is_new = self.alpha_is_new, is_full
        if is_new:
            self.extrapolate(quadratic)
            self.rate *= 0.97
        self.certifier.certify(1, state)
        cdef double enough = goal.reduction * state.gap, best_gap = state.gap, gap, target
        cdef double best_objective = state.objective, sweep_cost, n_left
        cdef int n_idle = 0
        self.alpha_is_new, self.n_sweeps = False, 0
        if self.rays.quadratic is not quadratic or self.rays.partner is not preconditioner:
            with gil:
                self.rays.quadratic, self.rays.partner = quadratic, preconditioner
        while n_idle < MOST_IDLE_STEPS and self.work < goal.budget and self.n_sweeps < (
            goal.most_sweeps if goal.reduction else MOST_NEWTON_STEPS
        ):
            gap, target = state.gap, max(enough, 0 if goal.polish else 0.9 * state.target)
            if state.stationary or gap < target and not is_new:
                break
            quadratic.sweep(self.penalty, False, 0)
            sweep_cost, is_new = quadratic.sweep_cost(), False
            self.n_sweeps += 1
            self.work += sweep_cost
            self.newton.find_face()
            n_left = log(max(target, DBL_EPSILON * state.objective) / gap) / log(self.rate)
            is_full = n_idle or n_left * ROUND_COST * sweep_cost > 2 * (
                preconditioner.cost(self.newton.face, sweep_cost) + FULL_COST * sweep_cost)
            if is_full:
                self.rays.is_alone, self.newton.forcing = False, 1e-5
                self.newton.descend(quadratic, self.rays, 0)
                self.work += self.newton.n_products * sweep_cost
                self.newton.find_face()
            self.rays.is_alone, self.newton.forcing = True, 0
            self.newton.descend(quadratic, self.rays,
                                max(target / 2, gap * RAY_SHARE ** (1 + is_full)))
            self.certifier.certify(1, state)
            if not is_full and self.n_sweeps > 1:
                self.rate = min((self.rate * max(state.gap / gap, 1e-3)) ** 0.5, 0.99)
            n_idle += 1
            if state.gap < 0.8 * best_gap or (
                state.objective < (1 - 16 * DBL_EPSILON) * best_objective and is_full
            ):
                n_idle = 0
            best_gap = min(best_gap, state.gap)
            best_objective = min(best_objective, state.objective)
        self.is_certified, self.newton.reached_minimum = True, False
        if preconditioner.is_direct:
            self.work = 0
        return 0
