"""Penalised least squares on the working set: sweeps find the face, and Newton steps solve it."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport log

cdef enum:
    MOST_NEWTON_STEPS = 200
    MOST_IDLE_STEPS = 4
    MOST_UNCHECKED_SWEEPS = 10


@cython.final
cdef class Subproblem:
    def __init__(self, Certifier certifier):
        self.certifier, self.penalty = certifier, certifier.penalty
        self.newton = Newton(certifier.design.held, self.penalty, certifier.design.rounding)

    cdef int minimise(self, Quadratic quadratic, Preconditioner preconditioner,
                      Goal goal) except -1 nogil:
        """Minimise over the held features, until their gap meets the goal or nothing improves.

        A Newton step follows a sweep when it is cheaper than the sweeps that it would replace,
        judged by their rate of convergence, and not before sweeps have cost a fair part of it.
        """
        cdef Certificate* state = &self.certificate
        self.certifier.certify(1, self.is_regular, state)
        cdef double enough = goal.reduction * state.gap, best_gap = state.gap, gap = state.gap
        cdef double best_objective = state.objective, target, sweep_cost, worthwhile
        cdef double moved = 0, last_moved, rate = 1
        cdef int n_sweeps = 0, n_unchecked = 0, n_steps = 0, n_idle = 0
        cdef bint on_minimum = self.newton.reached_minimum, take_step
        # From the last alpha's minimum, a Newton step on the same face is the best first guess.
        cdef bint predict = self.alpha_is_new and on_minimum
        self.alpha_is_new = False
        while n_idle < MOST_IDLE_STEPS and n_steps < MOST_NEWTON_STEPS and self.work < goal.budget:
            target = max(enough, 0 if goal.polish else 0.9 * state.target)
            if not n_unchecked and (state.stationary or (target and state.gap <= target)):
                break
            sweep_cost = quadratic.sweep_cost()
            if not predict:
                last_moved, moved = moved, quadratic.sweep(self.penalty, on_minimum)
                rate = moved / last_moved if last_moved else 1
                gap *= min(rate, 1)
                n_sweeps, n_unchecked = n_sweeps + 1, n_unchecked + 1
                self.work += sweep_cost
            worthwhile = 4 * n_sweeps
            if 0 < rate < 1 and target:
                worthwhile = max(n_sweeps, min(worthwhile, log(target / gap) / log(rate)))
            worthwhile = max(worthwhile, 10 if on_minimum else 3)
            self.newton.find_face()
            take_step = preconditioner.cost(self.newton.face, sweep_cost) <= worthwhile * sweep_cost
            predict = on_minimum = self.is_regular = self.newton.reached_minimum = False
            if take_step:
                self.newton.descend(quadratic, preconditioner, target / 2)
                self.work += self.newton.n_products * sweep_cost
                on_minimum = self.newton.reached_minimum
                self.is_regular = on_minimum and preconditioner.is_regular
                n_steps, moved = n_steps + 1, 0
            # On columns a check costs half a sweep, so it waits until it is likely to pass.
            if take_step or quadratic.is_gram or gap <= target or not moved or (
                n_unchecked == MOST_UNCHECKED_SWEEPS
            ):
                quadratic.refresh()
                self.certifier.certify(1, self.is_regular, state)
                gap, n_unchecked = state.gap, 0
            if take_step:
                n_idle += 1
                if gap < 0.9 * best_gap or state.objective < (1 - 16 * DBL_EPSILON) * best_objective:
                    n_idle = 0
                best_gap, best_objective = min(best_gap, gap), min(best_objective, state.objective)
        return quadratic.refresh()
