"""The outer loop: grow a working set until its solution is certified for all features."""

from libc.math cimport INFINITY, NAN, fabs, log, sqrt
from libc.stdint cimport int64_t

import numpy as np

from regcore._blocks cimport BlockSubproblem
from regcore._cd cimport GramQuadratic
from regcore._group_screen cimport BlockScreen, SortedScreen
from regcore._headway cimport MOST_SLOW_ROUNDS, Headway, Pace, forgive, note_pace, note_round
from regcore._ledger cimport CONVERGED, OUT_OF_ITERATIONS, STALLED, Record
from regcore._method cimport PROVISIONAL_SWEEPS
from regcore._penalty cimport Piece, Term, term_of
from regcore._prox cimport clip
from regcore._subproblem cimport Goal
from regcore._together cimport WholeSubproblem, extra_rounds
from regcore._whole cimport SortedPenalty

cdef enum:
    FARTHEST_HORIZON = 1000000
    MOST_ROUGH_SWEEPS = 5

# While the working set is far from complete, each round cuts its gap only by this factor.
cdef double ROUGH_REDUCTION = 0.03
# Pressures beyond this belong to features with no threshold, which stages would not hold back.
cdef double HIGHEST_STAGE = 1e250


cdef class Solver(Owner):
    """Minimises loss(w) + g(w) for one alpha after another, each from the last one's solution.

    An iteration minimises over the working set, scans the other features, and stops if

        gap + rounding allowance <= max(tol * objective, a few roundings of the null loss).

    Otherwise it admits the worst violators. If there are none it anchors: it recomputes the
    gradient from the data, which clears the rounding that updates have gathered.
    """

    def __init__(self, Design design, Penalty penalty, double tol, int max_iter):
        self.design, self.penalty, self.held, self.max_iter = design, penalty, design.held, max_iter
        penalty.norm, self.last_alpha = design.norm, INFINITY
        screen, subproblem = Screen, Subproblem
        if penalty.has_blocks:
            screen, subproblem = BlockScreen, BlockSubproblem
        elif penalty.is_whole:
            screen = SortedScreen if isinstance(penalty, SortedPenalty) else Screen
            subproblem = WholeSubproblem
        self.screen, self.method = screen(design, penalty), Method(design, penalty)
        self.roster = Roster(self.screen, self.method)
        self.certifier = Certifier(design, penalty, tol)
        self.subproblem = subproblem(self.certifier)
        self.begin()
        if design.n_outputs > 1:
            # The design's first gradient is of the first output alone.
            with nogil:
                self.scan(INFINITY, 0)
                self.screen.scan_exactly()

    cdef int begin(self) except -1:
        self.held.loss, self.held.spread = self.design.null_loss, sqrt(2 * self.design.null_loss)
        cdef int j
        for j in range(0 if self.penalty.can_screen_all() else self.design.n_features):
            if not self.penalty.rests_at_zero(j):
                self.restart(INFINITY)
                break
        return 0

    def set_tol(self, double tol):
        self.certifier.tol = tol

    def restart(self, double alpha, const double[:] coef=None):
        """Move to `coef` if that beats the resting point at alpha, else to the resting point.

        Needed after the design's target has changed. The Gram is kept.
        """
        cdef int j, slot
        cdef bint warm = coef is not None
        cdef double objective_at_rest
        with nogil:
            self.penalty.alpha, self.method.needs_rows, self.last_alpha = alpha, False, INFINITY
            for j in range(self.design.n_features if warm else 0):
                if coef[j] and self.design.norm[j]:
                    self.roster.hold(j)
            self.roster.hold_unscreenable()
            self.roster.announce()
            objective_at_rest = self.move_to(NULL)
            self.certifier.loss_at_rest = self.held.loss
            if warm:
                for slot in range(self.held.size):
                    j = self.held.features[slot]
                    self.held.w[slot] = coef[j] * self.design.scale[j] if self.design.norm[j] else 0
                if not self.move_to(self.held.w) <= objective_at_rest:
                    self.move_to(NULL)
            self.anchor()
            self.screen.scan(alpha, self.roster.limit())

    def alpha_max(self, Penalty penalty):
        """Fit the null model, and return the least alpha at which `penalty` leaves it optimal."""
        cdef int j, slot
        cdef double noise = self.design.rounding * sqrt(2 * self.design.null_loss), most
        cdef double[::1] v = np.empty(self.design.n_features)
        cdef const double* outside
        with nogil:
            self.run(INFINITY)
            outside = self.screen.scan_exactly()
            for j in range(self.design.n_features):
                slot = self.held.slot_of[j]
                v[j] = outside[j] if slot < 0 else self.held.v[slot]
                v[j] = v[j] if fabs(v[j]) > noise * self.design.norm[j] else 0
            penalty.norm, penalty.loss_curvature = self.design.norm, self.penalty.loss_curvature
            most = penalty.least_alpha(&v[0])
        return most if self.certificate.objective > self.certifier.floor() else 0.0

    def follow(self, const double[:] alphas, Py_ssize_t n_to_come, int most_features):
        """Solve at each alpha in turn, up to the first that chooses more than `most_features`.

        Returns what `Ledger.export` does. `n_to_come` is how many solves later calls will ask for.
        """
        cdef Py_ssize_t k, count = alphas.shape[0]
        cdef Ledger ledger = Ledger(self.design, count)
        with nogil:
            for k in range(count):
                self.method.horizon = min(count - 1 - k + n_to_come, FARTHEST_HORIZON)
                if self.record(ledger, self.run(alphas[k])) > most_features:
                    break
        return ledger.export()

    def follow_supports(self, const int[::1] features, const int64_t[::1] starts,
                        const double[::1] strengths, double[::1] factors):
        """Fit each list of features in turn, with these `strengths`, and all others at zero.

        `factors` must be the penalty's own, and the strength of every feature that is ever listed.
        """
        cdef Py_ssize_t k, entry, count = starts.shape[0] - 1
        cdef Ledger ledger = Ledger(self.design, count)
        with nogil:
            self.penalty.alpha, self.method.horizon = 1, min(count, FARTHEST_HORIZON)
            self.roster.hold_unscreenable()
            self.roster.announce()
            for k in range(count):
                self.method.horizon = min(count - 1 - k, FARTHEST_HORIZON)
                for entry in range(starts[k - 1] if k else 0, starts[k if k else count]):
                    factors[features[entry]] = INFINITY
                for entry in range(starts[k], starts[k + 1]):
                    factors[features[entry]] = strengths[features[entry]]
                # A sweep takes the features that have left the list to zero.
                self.method.choose()
                self.method.quadratic.sweep(self.penalty, False, 0)
                self.method.quadratic.refresh()
                # That has moved the gradients of the features that a bound keeps outside.
                self.scan(1, 0)
                self.record(ledger, self.run(1))
        return ledger.export()

    def cached_gram(self, const int[::1] features):
        """The Gram of these features' columns, if it is at hand; otherwise None."""
        cdef GramQuadratic source = self.method.gram
        slots = np.asarray(<int[:source.source.n_features]>source.source.held.slot_of)[features]
        if not source.size or ((slots < 0) | (slots >= source.size)).any():
            return None
        return np.asarray(<double[:source.size, :source.ld]>source.gram)[slots].take(slots, 1)

    cdef int record(self, Ledger ledger, int status) except -1 nogil:
        """Enter the solution in the ledger, and return how many features it chooses."""
        cdef Record record
        record.objective, record.loss = self.certificate.objective, max(self.held.loss, 0)
        record.gap = self.certificate.gap + self.certificate.rounding
        if not self.penalty.is_convex:
            record.gap = NAN
        record.df, record.method = self.count_free(), self.method.kernel()
        record.status, record.n_iter = status, self.n_iter
        self.design.team.n_solved += 1
        return ledger.add(record)

    cdef double count_free(self) noexcept nogil:
        """The degrees of freedom if they are a count: the rank of the free columns. Else NaN."""
        cdef int slot, count = 0
        cdef Piece piece
        if self.penalty.is_curved:
            return NAN
        for slot in range(self.held.size):
            if self.held.norm[slot] and self.penalty.piece(self.held.features[slot],
                                                           self.held.w[slot], &piece):
                if piece.curvature:
                    return NAN
                count += 1
        return count - self.method.preconditioner.count_dependent()

    cdef int run(self, double alpha) except -1 nogil:
        cdef Certificate* state = &self.certificate
        cdef Headway headway = Headway(INFINITY, INFINITY, 0)
        cdef Pace pace = Pace(INFINITY, INFINITY, 0, 0)
        cdef double most_theta, gap
        cdef bint is_anchored = False
        self.n_iter, self.subproblem.work = 0, 0
        cdef bint is_rough = self.approach(alpha)
        while True:
            is_rough &= self.has_spare_iteration()
            is_rough |= not self.minimise(is_rough)
            most_theta = self.scan(alpha, 0)
            if most_theta < 1 or not self.subproblem.is_certified:
                self.certifier.certify(most_theta, state)
            else:
                state[0] = self.subproblem.certificate
            gap = state.gap + state.rounding
            if gap <= state.target and not self.can_polish(is_rough, is_anchored, most_theta):
                return CONVERGED
            if self.n_iter == self.max_iter:
                return CONVERGED if gap <= state.target else OUT_OF_ITERATIONS
            note_round(&headway, state, True)
            note_pace(&pace, &headway, state, not self.screen.n_doubtful,
                      extra_rounds(self.subproblem))
            if self.screen.n_doubtful:
                is_rough, is_anchored = self.admit_violators(headway.n_idle), False
            elif is_rough:
                is_rough = False
            elif headway.n_idle < MOST_IDLE_ROUNDS or not is_anchored:
                if is_anchored and state.gap > state.target and not self.method.needs_rows:
                    self.method.needs_rows = True
                    forgive(&pace, &headway)
                self.held.loss = self.evaluate()
                self.anchor()
                is_anchored = True
            else:
                return CONVERGED if gap <= state.target else STALLED

    cdef int approach(self, double alpha) except -1 nogil:
        """Make the working set ready for alpha. Return whether it is still far from complete.

        A leap to a small alpha would overfit the few held features, and then wander among singular
        faces. So where the features may outnumber the rows, alpha comes down in stages: no further
        than one round of admissions can follow, and ever faster once a full support has settled.
        """
        cdef double level = alpha, stage, ratio = 1, stride = 1, crowding, effort = 0
        cdef bint is_settled, is_rough
        self.penalty.alpha = alpha
        self.roster.hold_unscreenable()
        if alpha < INFINITY:
            self.roster.hold_all_if_cheaper(0)
        self.roster.announce()
        self.screen.predict(alpha)
        if 2.0 * self.design.n_features > self.design.n_rows:
            # A pressure can be far above the last alpha where it is only a bound.
            level = max(alpha, min(self.roster.greatest_pressure(),
                                   self.last_alpha if self.penalty.is_curved else INFINITY))
        self.last_alpha = alpha
        while True:
            crowding = self.roster.crowding()
            is_settled = self.n_iter and crowding > 0.5 and self.subproblem.n_sweeps <= 2
            ratio = ratio * ratio if is_settled else 0.25 if crowding < 0.3 else 0.7
            stage = self.stage_before(alpha, ratio * level)
            if self.n_iter:
                self.scan(stage, 2 + <int>((log(alpha) - log(level)) / log(stride)))
            elif stage > alpha:
                self.screen.predict(stage)
            if (self.n_iter or stage > alpha) and not (is_settled or self.penalty.is_whole):
                stage = self.stage_before(alpha, max(
                    stage, 0.75 * min(level, self.screen.pressure_of_rank(self.roster.limit()))))
            self.penalty.alpha, self.subproblem.alpha_is_new = stage, True
            self.roster.evict_idle(level)
            is_rough = self.roster.admit(self.roster.limit())
            if stage == alpha:
                return is_rough
            # Stages that have proved dear to solve are only passed through.
            self.minimise(crowding < 0.6 or effort > MOST_SLOW_ROUNDS)
            effort += extra_rounds(self.subproblem)
            stride, level = stage / level, stage

    cdef double stage_before(self, double alpha, double stage) noexcept nogil:
        """`stage` if it is worth a stop on the way to alpha, else alpha."""
        if 0 < alpha < 0.85 * stage < HIGHEST_STAGE and self.has_spare_iteration():
            return stage
        return alpha

    cdef bint has_spare_iteration(self) noexcept nogil:
        return self.n_iter + 1 < self.max_iter

    cdef int admit_violators(self, int n_idle) except -1 nogil:
        """Return whether many more are likely to follow."""
        cdef int support = self.held.support_size()
        # Without progress, features may be tied by the thousand: only growth is sure to end that.
        # Nor may they leave under a concave penalty, whose thresholds move with the curvature.
        if not n_idle and self.penalty.is_convex:
            self.roster.evict_idle(self.penalty.alpha)
        if self.roster.admit(max(self.roster.limit(), self.held.size // 2 if n_idle else 0)):
            return True
        return (not self.method.quadratic.is_gram and self.screen.n_outside > 0
                and 20.0 * self.screen.n_doubtful > support)

    cdef int minimise(self, bint roughly) except -1 nogil:
        """One iteration's solve on the working set. Return whether it ran its course."""
        self.method.choose()
        self.n_iter += 1
        return self.solve_held(ROUGH_REDUCTION * roughly, self.method.polish_is_cheap())

    cdef int solve_held(self, double reduction, bint polish) except -1 nogil:
        cdef bint is_dear = self.method.is_provisional and not self.method.quadratic.is_gram
        cdef int most_sweeps = PROVISIONAL_SWEEPS if is_dear else MOST_ROUGH_SWEEPS
        cdef Goal goal = Goal(reduction, most_sweeps, polish, self.method.patience())
        self.subproblem.minimise(self.method.quadratic, self.method.preconditioner, goal)
        if self.subproblem.work >= goal.budget:
            self.method.hard_size = self.held.size
        return self.subproblem.work < goal.budget

    cdef double scan(self, double alpha, int n_to_come) except -1 nogil:
        self.screen.n_doubtful = 0
        if not self.screen.n_outside:
            return 1
        if self.method.quadratic.is_gram:
            self.design.follow(self.held.w)
        self.design.expect_scans(n_to_come + self.method.horizon // 2)
        return self.screen.scan(alpha, self.roster.limit())

    cdef bint can_polish(self, bint is_rough, bint is_anchored, double most_theta) noexcept nogil:
        """Whether another round would cheaply gain digits on a solution that has converged."""
        cdef double objective = self.certificate.objective
        if not self.method.polish_is_cheap():
            return False
        if is_rough or (most_theta < 1 - 1e-12 and objective > self.certificate.target):
            return True
        # In a nearly perfect fit, the Gram's rounding is large beside the residual.
        return (not is_anchored and not self.method.horizon
                and self.held.spread * self.held.spread > 1e4 * objective)

    cdef int anchor(self) except -1 nogil:
        """Take the gradient from the design's residual, which must be up to date."""
        self.design.gradient(0, self.held.v)
        self.held.spread = sqrt(2 * self.held.loss)
        return 0

    cdef double move_to(self, const double* w) except? -1 nogil:
        """Move to the feasible point nearest to w, or to 0 if NULL, and return the objective."""
        cdef int slot
        cdef Term g
        for slot in range(self.held.size):
            g = term_of(self.penalty, self.held.features[slot])
            self.held.w[slot] = clip(w[slot] if w else 0, g.lower, g.upper)
        self.subproblem.newton.reached_minimum = False
        self.held.loss = self.evaluate()
        return self.held.loss + self.penalty.value(self.held.size, self.held.features, self.held.w)

    cdef double evaluate(self) except? -1 nogil:
        """The loss at the held coefficients, from the data."""
        return self.design.evaluate(self.held.w)
