"""The outer loop: grow a working set until its solution is certified for all features."""

cimport cython
from libc.math cimport INFINITY, fabs, log, sqrt

import numpy as np

from regcore._certificate cimport Certificate, Certifier
from regcore._design cimport Design
from regcore._memory cimport Owner
from regcore._method cimport Method
from regcore._prox cimport Penalty, Span
from regcore._screen cimport Screen, pressure
from regcore._subproblem cimport Goal, Subproblem
from regcore._working_set cimport WorkingSet

cpdef enum Status:
    CONVERGED
    OUT_OF_ITERATIONS
    STALLED

cdef enum:
    FEWEST_ADMITTED = 32
    MOST_IDLE_ROUNDS = 4

# A held feature is idle if it would stay at rest down to this fraction of alpha.
cdef double IDLE_PRESSURE = 0.85
# While the working set is far from complete, each round cuts its gap only by this factor.
cdef double ROUGH_REDUCTION = 0.03


@cython.final
cdef class Solver(Owner):
    """Minimises loss(w) + g(w) for one alpha after another, each from the last one's solution.

    An iteration minimises over the working set, scans the other features, and stops if

        gap + rounding allowance <= max(tol * objective, a few roundings of the null loss).

    Otherwise it admits the worst violators; or, if there are none, recomputes the gradient from
    the data to clear the rounding that updates have gathered.
    """

    cdef Design design
    cdef Penalty penalty
    cdef WorkingSet held
    cdef Screen screen
    cdef Method method
    cdef Certifier certifier
    cdef Subproblem subproblem
    cdef Certificate certificate
    cdef int max_iter, n_iter
    cdef int* kept

    def __init__(self, Design design, Penalty penalty, double tol, int max_iter):
        self.design, self.penalty, self.held, self.max_iter = design, penalty, design.held, max_iter
        self.screen, self.method = Screen(design, penalty), Method(design)
        self.certifier = Certifier(design, penalty, tol)
        self.subproblem = Subproblem(self.certifier)
        self.kept = <int*>self.allocate(design.n_features * sizeof(int))
        self.held.loss, self.held.spread = design.null_loss, sqrt(2 * design.null_loss)

    def restart(self, double alpha, const double[:] coef=None):
        """Move to `coef` if that beats the null point, else to the null point.

        Needed after the design's target has changed. The Gram is kept.
        """
        cdef int j, slot, first = self.held.size
        cdef bint warm = coef is not None
        cdef double null_objective
        with nogil:
            self.penalty.alpha = alpha
            for j in range(self.design.n_features if warm else 0):
                if coef[j] and self.design.norm[j]:
                    self.hold(j)
            self.hold_unscreenable()
            self.design.hold(first)
            null_objective = self.start_at(NULL)
            self.certifier.loss_at_rest = self.held.loss
            if warm:
                for slot in range(self.held.size):
                    j = self.held.features[slot]
                    self.held.v[slot] = coef[j] * self.design.scale[j] if self.design.norm[j] else 0
                if not self.start_at(self.held.v) <= null_objective:
                    self.start_at(NULL)
            self.anchor()
            self.screen.scan(alpha, self.admission_limit())

    def alpha_max(self, Penalty penalty):
        """Fit the null model, and return the least alpha at which `penalty` leaves it optimal."""
        cdef int j, slot
        cdef double most = 0, v, noise
        with nogil:
            self.run(INFINITY)
            self.screen.scan_exactly()
            noise = self.design.rounding * sqrt(2 * self.design.null_loss)
            for j in range(self.design.n_features):
                slot = self.held.slot_of[j]
                v = self.screen.box.centre[j] if slot < 0 else self.held.v[slot]
                if fabs(v) > noise * self.design.norm[j]:
                    most = max(most, pressure(penalty, j, v, 0))
        return most if self.certificate.objective > self.certifier.floor() else 0.0

    def solve(self, double alpha, int horizon):
        """Solve at alpha, given how many solves will follow.

        Returns features, values, intercept, objective, gap, status, n_iter and method.
        """
        cdef Status status
        cdef int j, slot, count = 0
        self.method.horizon = horizon
        with nogil:
            status = <Status>self.run(alpha)
        features = np.empty(self.held.support_size(), np.intc)
        values = np.empty(len(features))
        cdef int[::1] feature_view = features
        cdef double[::1] value_view = values
        cdef double intercept = self.design.target_mean
        for slot in range(self.held.size):
            if self.held.w[slot]:
                j = feature_view[count] = self.held.features[slot]
                value_view[count] = self.held.w[slot] / self.design.scale[j]
                intercept -= self.design.centre[j] * value_view[count]
                count += 1
        return (features, values, intercept, self.certificate.objective,
                self.certificate.gap + self.certificate.rounding, <int>status, self.n_iter,
                self.method.name())

    cdef int approach(self, double alpha) except -1 nogil:
        """Make the working set ready for alpha. Return whether it is still far from complete.

        A leap to a small alpha would overfit the few held features, and then wander among singular
        faces. So where the features may outnumber the rows, alpha comes down in stages.
        """
        cdef int first = self.held.size
        cdef double level = alpha, stage = alpha, ratio = 1, stride = 1, crowding, cutoff
        cdef bint is_settled
        self.penalty.alpha = alpha
        self.hold_unscreenable()
        if alpha < INFINITY:
            self.hold_all_if_cheaper(0)
        self.finish_holding(first)
        if alpha == INFINITY:
            return False
        self.screen.predict(alpha)
        if 2.0 * self.design.n_features > self.design.n_rows:
            level = max(alpha, self.greatest_pressure())
        while True:
            crowding = self.held.support_size() / <double>self.design.n_rows
            is_settled = ratio < 1 and crowding > 0.5 and self.subproblem.n_sweeps <= 2
            ratio = ratio * ratio if is_settled else 0.25 if crowding < 0.3 else 0.7
            stage = ratio * level
            if not 0 < alpha < 0.85 * stage < 1e150 or self.n_iter + 1 >= self.max_iter:
                stage = alpha
            if self.n_iter:
                self.scan(stage, 2 + <int>(log(alpha / level) / log(stride)))
            elif stage > alpha:
                self.screen.predict(stage)
            if stage > alpha or self.n_iter:
                cutoff = self.screen.pressure_of_rank(self.admission_limit())
                if not is_settled and self.n_iter + 1 < self.max_iter:
                    stage = max(stage, min(0.8 * cutoff, 0.8 * level))
                if 0.9 * stage < alpha:
                    stage = alpha
            self.penalty.alpha, self.subproblem.alpha_is_new = stage, True
            if stage == alpha:
                return self.admit(level)
            self.admit(level)
            self.minimise(crowding < 0.2)
            stride, level = stage / level, stage

    cdef double greatest_pressure(self) noexcept nogil:
        """The alpha at which the first of the zero coefficients would move."""
        cdef int k
        cdef double most = 0
        for k in range(self.screen.n_doubtful):
            most = max(most, self.screen.pressure(self.screen.doubtful[k], 0))
        for k in range(self.held.size):
            if not self.held.w[k]:
                most = max(most, pressure(self.penalty, self.held.features[k], self.held.v[k], 0))
        return most

    cdef int minimise(self, bint roughly) except -1 nogil:
        """One iteration's solve on the working set. Return whether it ran its course."""
        self.method.choose()
        cdef Goal goal = Goal(ROUGH_REDUCTION * roughly, self.method.polish_is_cheap(),
                              self.method.patience())
        self.n_iter += 1
        self.subproblem.minimise(self.method.quadratic, self.method.preconditioner, goal)
        if self.subproblem.work >= goal.budget:
            self.method.hard_size = self.held.size
        return self.subproblem.work < goal.budget

    cdef double scan(self, double alpha, int n_to_come) except -1 nogil:
        self.screen.n_doubtful = 0
        if not self.screen.n_outside:
            return 1
        self.method.quadratic.publish()
        self.design.expect_scans(n_to_come + self.method.horizon // 2)
        return self.screen.scan(alpha, self.admission_limit())

    cdef int run(self, double alpha) except -1 nogil:
        cdef Certificate* state = &self.certificate
        cdef double most_theta, best_gap = INFINITY, best_objective = INFINITY
        cdef int n_idle = 0
        cdef bint converged, is_anchored = False
        self.n_iter, self.subproblem.work = 0, 0
        cdef bint is_rough = self.approach(alpha)
        while True:
            is_rough &= self.n_iter + 1 < self.max_iter
            is_rough |= not self.minimise(is_rough)
            most_theta = self.scan(alpha, 0)
            self.certifier.certify(most_theta, state)
            converged = state.gap + state.rounding <= state.target
            if converged and not self.can_polish(is_rough, is_anchored, most_theta):
                return CONVERGED
            n_idle += 1
            if state.gap + state.rounding < 0.9 * best_gap or (
                state.objective < best_objective - state.rounding
            ):
                n_idle = 0
            best_gap = min(best_gap, state.gap + state.rounding)
            best_objective = min(best_objective, state.objective)
            if self.n_iter == self.max_iter:
                return CONVERGED if converged else OUT_OF_ITERATIONS
            if self.screen.n_doubtful:
                is_rough, is_anchored = self.admit(0 if n_idle else alpha), False
            elif is_rough:
                is_rough = False
            elif n_idle < MOST_IDLE_ROUNDS or not is_anchored:
                if is_anchored and state.gap > state.target and not self.method.needs_rows:
                    self.method.needs_rows, n_idle = True, 0
                self.held.loss = self.design.evaluate(self.held.w)
                self.anchor()
                is_anchored = True
            else:
                return CONVERGED if converged else STALLED

    cdef bint can_polish(self, bint is_rough, bint is_anchored, double most_theta) noexcept nogil:
        """Whether another round would gain digits on a solution that has already converged."""
        if not self.method.polish_is_cheap():
            return False
        if is_rough or most_theta < 1 - 1e-12 and self.certificate.objective > self.certificate.target:
            return True
        return (not is_anchored and not self.method.horizon
                and self.held.spread * self.held.spread > 1e4 * self.certificate.objective)

    cdef int anchor(self) except -1 nogil:
        """Take the gradient from the design's residual, which must be up to date."""
        self.design.gradient(0, self.held.v)
        self.held.spread = sqrt(2 * self.held.loss)
        return 0

    cdef double start_at(self, const double* w) except? -1 nogil:
        """Move to the feasible point nearest to w, or to 0 if NULL, and return the objective."""
        cdef int slot
        for slot in range(self.held.size):
            self.held.w[slot] = w[slot] if w else 0
        self.make_feasible(0)
        self.subproblem.newton.reached_minimum = False
        self.held.loss = self.design.evaluate(self.held.w)
        return self.held.loss + self.penalty.value(self.held.size, self.held.features, self.held.w)

    cdef bint make_feasible(self, int slot) noexcept nogil:
        """Project the slots from this one on into their bounds. Return whether any is nonzero."""
        cdef int first = slot
        while slot < self.held.size:
            self.penalty.prox(self.held.features[slot], self.held.w + slot, 0)
            slot += self.penalty.block(self.held.features[slot]).width
        for slot in range(first, self.held.size):
            if self.held.w[slot]:
                return True
        return False

    cdef void hold(self, int feature) noexcept nogil:
        """Add a feature's block to the working set, with its gradient if that is known exactly."""
        cdef Span block = self.penalty.block(feature)
        cdef int j
        if self.held.slot_of[feature] >= 0:
            return
        for j in range(block.first, block.first + block.width):
            self.held.add(j, self.design.norm[j])
            self.held.v[self.held.size - 1] = (
                INFINITY if self.screen.box.radius[j] else self.screen.box.centre[j])
            self.screen.close(j)

    cdef int finish_holding(self, int first) except -1 nogil:
        """Tell the design of the slots from `first` on, and complete their w and v."""
        cdef int slot
        if first == self.held.size:
            return 0
        self.design.hold(first)
        if self.make_feasible(first):
            self.certifier.loss_at_rest = self.held.loss = self.design.evaluate(self.held.w)
            self.anchor()
            self.screen.scan(INFINITY, 0)
            return 0
        self.held.spread = max(self.held.spread, self.held.length(self.held.w))
        for slot in range(first, self.held.size):
            if self.held.v[slot] == INFINITY:
                return self.design.gradient(first, self.held.v)
        return 0

    cdef void hold_unscreenable(self) noexcept nogil:
        cdef int j
        if self.penalty.can_screen_all():
            return
        for j in range(self.design.n_features):
            if self.held.slot_of[j] < 0 and not self.penalty.can_screen(j):
                self.hold(j)

    cdef void hold_all_if_cheaper(self, int n_entering) noexcept nogil:
        cdef int j
        if self.screen.n_outside and self.method.wants_all_features(self.held.size + n_entering):
            for j in range(self.design.n_features):
                self.hold(j)

    cdef int admission_limit(self) noexcept nogil:
        """Enough to double the support, or more if few admissions have been in vain.

        Fewer as the support nears the number of rows, where it changes rather than grows.
        """
        cdef int support = self.held.support_size(), room = abs(self.design.n_rows - support)
        cdef Py_ssize_t growth = 3 if 3.0 * support > 2.0 * self.held.size else 1
        # The Gram of the square root of p features costs about as much as a scan.
        cdef Py_ssize_t wanted = max(growth * support, <int>sqrt(self.design.n_features))
        return max(FEWEST_ADMITTED, min(wanted, room // 3 + support // 8))

    cdef int admit(self, double level) except -1 nogil:
        """Hold the best of the doubtful features. Return whether many more are likely to follow."""
        cdef int k, support = self.held.support_size()
        if not self.screen.n_doubtful:
            return False
        if self.method.horizon or 4 * self.screen.n_doubtful > self.held.size:
            self.evict_idle(IDLE_PRESSURE * level)
        cdef int first = self.held.size
        cdef int limit = max(self.admission_limit(), 0 if level else first // 2)
        cdef bint is_rough = self.screen.shortlist(self.penalty.alpha, limit)
        self.hold_all_if_cheaper(self.screen.n_doubtful)
        for k in range(self.screen.n_doubtful):
            self.hold(self.screen.doubtful[k])
        self.finish_holding(first)
        is_rough |= (not self.method.quadratic.is_gram and not self.subproblem.alpha_is_new
                     and 20 * self.screen.n_doubtful > support)
        return is_rough and self.screen.n_outside

    cdef int evict_idle(self, double least_pressure) except -1 nogil:
        """Drop the blocks that are far from moving, once they are a good part of the set."""
        cdef int j, first = 0, slot, width, n_kept = 0
        cdef bint is_idle
        while first < self.held.size:
            width, is_idle = self.penalty.block(self.held.features[first]).width, True
            for slot in range(first, first + width):
                j = self.held.features[slot]
                is_idle = (is_idle and not self.held.w[slot] and self.penalty.can_screen(j)
                           and pressure(self.penalty, j, self.held.v[slot], 0) < least_pressure)
            for slot in range(first, first + (0 if is_idle else width)):
                self.kept[n_kept] = slot
                n_kept += 1
            first += width
        if self.held.size - n_kept < max(FEWEST_ADMITTED, self.held.size // 5):
            return 0
        first = 0
        for slot in range(self.held.size):
            if first < n_kept and self.kept[first] == slot:
                first += 1
            else:
                self.screen.reopen(self.held.features[slot])
        self.method.keep(n_kept, self.kept)
        self.held.keep(n_kept, self.kept)
        return self.design.keep(n_kept, self.kept)
