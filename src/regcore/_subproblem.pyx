"""Penalised least squares on the working set: sweeps find the face, and Newton steps solve it."""

from libc.float cimport DBL_MAX
from libc.math cimport log

from regcore._headway cimport Headway, note_step
from regcore._memory cimport reserve
from regcore._penalty cimport Term, term_of
from regcore._prox cimport clip
from regcore._select cimport kth_smallest

cdef enum:
    MOST_UNCHECKED_SWEEPS = 10
    LEAST_APPETITE = 8
    MOST_APPETITE = 1 << 24


cdef class Subproblem(Owner):
    def __init__(self, Certifier certifier):
        self.certifier, self.penalty = certifier, certifier.penalty
        self.newton = Newton(certifier.design.held, self.penalty, certifier.design.rounding)
        self.history, self.appetite = History(certifier.design.held), MOST_APPETITE

    cdef int extrapolate(self, Quadratic quadratic) except -1 nogil:
        """At a new alpha, move to where the last two solutions point, if that descends."""
        if self.history is None or self.penalty.alpha == self.history.alpha:
            return 0
        cdef size_t size = quadratic.held.size
        cdef double* step = reserve(self, &self.arrays, 3 * size) + size
        cdef double length = self.history.advance(self.penalty.alpha, step)
        return self.leap(quadratic, length) if 0 < length < 2 and self.history.size else 0

    cdef int leap(self, Quadratic quadratic, double length) except -1 nogil:
        """Move by a multiple of the second of `arrays`, if that descends.

        A block, or a lone coefficient, stops at zero rather than pass it.
        """
        cdef int slot, first = 0, width, size = quadratic.held.size
        cdef const double* w = quadratic.held.w
        cdef const int* features = quadratic.held.features
        cdef double* point = self.arrays.data
        cdef double* step = point + size
        cdef double overlap
        cdef Term g
        while first < size:
            width, overlap = self.penalty.width(features[first]), 0
            for slot in range(first, first + width):
                point[slot] = w[slot] and w[slot] + length * step[slot]
                overlap += point[slot] * w[slot]
            for slot in range(first, first + width):
                g = term_of(self.penalty, features[slot])
                if overlap <= 0 and self.penalty.rise[features[slot]]:
                    point[slot] = 0
                point[slot] = clip(point[slot], g.lower, g.upper)
                step[slot] = point[slot] - w[slot]
            first += width
        quadratic.try_step(self.penalty, point, step, step + size, 0)
        return 0

    cdef double entry_threshold(self) noexcept nogil:
        """The least move that earns a place on the face.

        A face with more coordinates than its rank sheds them one at a time, at the price of a solve
        each. So when it is nearly full, or has just overflowed, only the worst violators enter.
        """
        cdef int slot, size = self.certifier.design.held.size, count = 0, limit = self.appetite
        cdef double* violations = self.certifier.violations
        if not self.newton.is_curved:
            limit = min(limit, max(LEAST_APPETITE,
                                   (self.certifier.design.n_rows - self.newton.n_free) // 2))
        for slot in range(size):
            violations[count] = violations[slot]
            count += violations[count] > 0
        return 0.999 * kth_smallest(violations, count, count - limit) if count > limit else 0

    cdef int minimise(self, Quadratic quadratic, Preconditioner preconditioner,
                      Goal goal) except -1 nogil:
        """Minimise over the held features, until their gap meets the goal or nothing improves.

        A Newton step follows a sweep when it is cheaper than the sweeps that it would replace,
        judged by their rate of convergence, and not before sweeps have cost a fair part of it.
        """
        cdef Certificate* state = &self.certificate
        # From the last alpha's minimum, a Newton step on the same face is the best first guess.
        cdef bint on_minimum = self.newton.reached_minimum, take_step, is_choosy
        cdef bint is_new = self.alpha_is_new, predict = is_new and on_minimum
        if predict and goal.polish and not goal.reduction:
            # That step is taken whatever the gap is.
            state.gap, state.objective, state.stationary = DBL_MAX, DBL_MAX, False
        else:
            self.certifier.certify(1, state)
        cdef Headway headway = Headway(state.gap, state.objective, 0)
        cdef double enough = goal.reduction * state.gap, gap = state.gap
        cdef double moved = 0, last_moved, rate = 1, target, sweep_cost, worthwhile
        cdef int n_unchecked = 0, n_steps = 0
        self.alpha_is_new, self.n_sweeps = False, 0
        while (headway.n_idle < MOST_IDLE_STEPS and n_steps < MOST_NEWTON_STEPS
               and self.work < goal.budget):
            target = max(enough, 0 if goal.polish else 0.9 * (state.target - state.rounding))
            # A new alpha gets a step even if the last solution is close enough.
            if not n_unchecked and (state.stationary or state.gap < target and not is_new):
                break
            if goal.reduction and self.n_sweeps == goal.most_sweeps:
                break
            sweep_cost = quadratic.sweep_cost()
            if not (predict or self.is_smooth):
                last_moved = moved
                is_choosy = on_minimum and not headway.n_idle and preconditioner.has_rank
                # Under a concave penalty, a coordinate may gain by leaping from its face's minimum.
                moved = quadratic.sweep(self.penalty, on_minimum and self.penalty.is_convex,
                                        self.entry_threshold() if is_choosy else 0)
                rate = moved / last_moved if last_moved else 1
                gap *= min(rate, 1)
                self.n_sweeps, n_unchecked = self.n_sweeps + 1, n_unchecked + 1
                self.work += sweep_cost
            worthwhile = 4 * self.n_sweeps
            if 0 < rate < 1 and target:
                # The rate worsens as sweeps go on, and a factor also serves the rounds to come.
                worthwhile = max(self.n_sweeps / 2.0,
                                 min(worthwhile, 2 * log(target / gap) / log(rate)))
            worthwhile = max(worthwhile, 10 if on_minimum else 3)
            self.newton.find_face()
            if self.is_smooth and goal.reduction and not n_steps:
                # Far from the minimum, the gap proper is just the objective.
                target = enough = max(target, goal.reduction * self.newton.plain_gap())
            take_step = self.is_smooth or (
                preconditioner.cost(self.newton.face, sweep_cost) <= worthwhile * sweep_cost)
            is_new = predict = on_minimum = self.newton.reached_minimum = False
            if take_step:
                self.newton.descend(quadratic, preconditioner, target / 2)
                self.work += self.newton.n_products * sweep_cost
                on_minimum = self.newton.reached_minimum
                n_steps, moved = n_steps + 1, 0
                if self.newton.n_singular_faces > 2 * LEAST_APPETITE:
                    self.appetite = LEAST_APPETITE
                elif not self.newton.n_singular_faces:
                    self.appetite = min(2 * self.appetite, MOST_APPETITE)
            # On columns a check costs half a sweep, so it waits until it is likely to pass.
            if take_step or quadratic.is_gram or gap <= target or not moved or (
                n_unchecked == MOST_UNCHECKED_SWEEPS
            ):
                quadratic.refresh()
                self.certifier.certify(1, state)
                gap, n_unchecked = state.gap, 0
            if take_step:
                note_step(&headway, state, 0.5,
                          self.newton.n_singular_faces or not self.newton.crawled)
        self.is_certified = not n_unchecked and state.gap < DBL_MAX
        if preconditioner.is_direct:
            self.work = 0
        return quadratic.refresh()
