"""Proximal Newton: any smooth loss, by steps that the least-squares engine finds."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, fabs, log, sqrt
from libc.string cimport memcpy, memset

import numpy as np

from regcore._certificate cimport Certificate
from regcore._cost cimport cholesky_cost
from regcore._custom cimport PythonPenalty
from regcore._design cimport Design
from regcore._engine cimport MOST_IDLE_ROUNDS, Solver
from regcore._factor cimport GramFactor
from regcore._fitted cimport Fitted, Trial
from regcore._headway cimport Headway, Pace, forgive, note_pace, note_round
from regcore._isa cimport simd
from regcore._jumps cimport Jumps
from regcore._ledger cimport CONVERGED, OUT_OF_ITERATIONS, STALLED, UNBOUNDED, Ledger
from regcore._line cimport LineSearch
from regcore._model cimport Model
from regcore._penalty cimport Penalty
from regcore._together cimport extra_rounds

cdef enum:
    MOST_STALE_STEPS = 12
    MOST_LEVEL_STEPS = 200
    SAMPLED_ROWS_PER_FEATURE = 40
    # So many steps in a row must run away before a fit is said to have no minimum.
    RUNAWAY_STEPS = 5

# The model is solved to this share of the tolerance, or roughly to this share of its gap.
cdef double MODEL_SHARE = 0.5
cdef double ROUGH_REDUCTION = 0.03
# After a step whose d'Hd is above this share of the loss, the Hessian will not last.
cdef double FAR_SHARE = 1e-3
cdef double LEAST_DAMPING = 1e-9
# Each full step in a row cuts the damping by the square of the last factor.
cdef double FIRST_EASING = 0.3
# A step this long has found where the curvature changes, which more damping would only put off.
cdef double USEFUL_LENGTH = 0.03
# Steps go on to rounding if each, with a new Hessian, costs no more nanoseconds than this.
cdef double CHEAP_ON_A_PATH = 20e3
cdef double CHEAP_ALONE = 200e3
# The rank of the held columns is cheap to find in up to this many multiplications.
cdef double CHEAP_RANK = 2e9
# Beside the null loss, a fall of this size is no progress.
cdef double VANISHING_SHARE = 1e-10
# The predictor is found afresh once the coefficients have shrunk by this factor.
cdef double FARTHEST_RETREAT = 8


@cython.final
cdef class SmoothSolver(Solver):
    """Minimises loss(w, b) + g(w), with the working set and the stopping rule of `Solver`.

    A step minimises g plus the loss's quadratic model, and then searches along the line. The
    solved model's residual is dual feasible whatever Hessian the model had, and its gap is of
    second order in the model's error. So a Hessian is kept until the steps that it wastes would
    pay for a new one, and near the path one step both solves and certifies an alpha.

    A loss with no dual stops once a step's d'Hd is below a hundredth of the tolerance.
    With a penalty that is not convex, it stops once the root of that is about the tolerance, and
    no coefficient gains by leaving zero. An iteration is a step with a new Hessian or new features.
    """

    cdef Model model
    cdef Fitted fitted
    cdef LineSearch line
    cdef Jumps jumps
    cdef double tol, null_loss, last_energy, last_reach, wasted
    # Beside the damping: the last that gave a useful step, and the most needed lately.
    cdef double damping, trusted, caution, easing
    # The greatest size of the coefficients since the predictor was last found from them.
    cdef double peak_size
    cdef bint wants_hessian, is_fresh, is_news, may_sample, has_run_free
    cdef int n_stale_steps, n_runaways
    cdef double* first_levels
    cdef list intercepts

    def __init__(self, Model model, Penalty penalty, double tol, int max_iter):
        self.model, self.fitted, self.tol, self.intercepts = model, model.fitted, tol, []
        self.line, self.jumps = LineSearch(model, penalty), Jumps(model, penalty)
        self.first_levels = self.doubles(model.n_outputs)
        memcpy(self.first_levels, self.fitted.levels, model.n_outputs * sizeof(double))
        Solver.__init__(self, model, penalty, MODEL_SHARE * tol, max_iter)

    cdef int begin(self) except -1:
        self.roster.needs_gradients, self.subproblem.is_smooth = False, self.model.is_smooth
        # The line search extrapolates, since it sees the loss itself and not a model.
        self.subproblem.history = None
        self.certifier.is_flat = self.fitted.kernel.has_flat_slopes and self.penalty.is_curved
        self.restart(INFINITY)
        self.null_loss = self.model.null_loss = self.certifier.loss_at_rest
        if not self.null_loss < INFINITY:
            raise ValueError(
                "the loss is not finite where the fit starts: check the sizes of y, offset and "
                "bounds, and that a link whose mean must be positive has an intercept"
            )
        # The null loss may itself be no more than the predictor's rounding.
        cdef double size = self.model.curvature.predictor_size + sqrt(self.model.curvature.total)
        self.model.null_loss = max(self.null_loss, 16 * self.model.rounding * size * size)
        return 0

    def set_tol(self, double tol):
        self.tol, self.certifier.tol = tol, MODEL_SHARE * tol

    def may_be_dependent(self):
        """Whether the held columns may be, if their rank is cheap to find or costs about a step."""
        if self.method.preconditioner is self.method.gram_factor:
            return self.method.gram_factor.is_singular or (
                (<GramFactor>self.method.gram_factor).size < self.held.support_size())
        cdef double n = self.fitted.n_rows, size = self.held.size // self.model.n_outputs
        return self.method.preconditioner.is_direct or n * size * min(n, size) < CHEAP_RANK

    def pop_intercepts(self):
        """Those of each solution since the last call, with a column for each output."""
        found, self.intercepts = self.intercepts, []
        return np.array(found)

    cdef int record(self, Ledger ledger, int status) except -1 nogil:
        cdef double* intercepts = self.fitted.lift
        self.held.loss = self.fitted.loss
        if not self.fitted.kernel.has_dual:
            self.certificate.gap = NAN
        cdef int count = Solver.record(self, ledger, status)
        self.model.find_intercepts(intercepts)
        with gil:
            self.intercepts.append([intercepts[k] for k in range(self.model.n_outputs)])
        return count

    # ---- Starting

    cdef double evaluate(self) except? -1 nogil:
        """Move to the held coefficients, with their best intercepts, and return the loss."""
        cdef int _
        memcpy(self.fitted.levels, self.first_levels, self.fitted.n_outputs * sizeof(double))
        self.find_predictor()
        self.damping = 1 if self.fitted.kernel.has_flat_slopes else LEAST_DAMPING
        self.trusted, self.caution, self.easing = 3e-3, 0, FIRST_EASING
        self.may_sample = not self.fitted.kernel.has_flat_slopes
        self.wants_hessian, self.last_energy = True, INFINITY
        for _ in range(MOST_LEVEL_STEPS if self.fitted.loss < INFINITY else 0):
            self.model.reweigh(self.damping, 1)
            self.model.expand()
            if fabs(self.fitted.lift[0]) < 1e-9 * fabs(self.fitted.levels[0]) or not (
                self.model.centred
            ):
                break
            self.line.mark()
            self.line.take_step()
            if not self.line.gain > 1e-3 * self.fitted.loss:
                break
        return self.fitted.loss

    cdef int find_predictor(self) except -1 nogil:
        """From the held coefficients and the levels, without the rounding of the steps so far."""
        cdef Py_ssize_t i, k, n = self.fitted.n_rows
        cdef Trial trial
        memset(self.fitted.now.predictor, 0, self.fitted.size * sizeof(double))
        for k in range(self.fitted.n_outputs):
            for i in range(k * n, (k + 1) * n):
                self.fitted.direction[i] = self.fitted.levels[k] + (
                    self.fitted.offset[i] if self.fitted.offset else 0)
        self.model.add_to_direction(self.held.w)
        self.fitted.attempt(1, &trial)
        self.fitted.accept(0, trial.loss)
        self.line.history.alpha, self.peak_size = NAN, 0
        return 0

    cdef double drift(self) noexcept nogil:
        """The rounding left in the predictor by far larger coefficients than it now has, or 0."""
        cdef int slot
        cdef double size = 0
        for slot in range(self.held.size):
            size += (self.model.norm[self.held.features[slot]] * self.held.w[slot]) ** 2
        size = sqrt(size)
        self.peak_size = max(self.peak_size, size)
        return self.model.rounding * self.peak_size * (
            self.peak_size > FARTHEST_RETREAT * (size + self.model.curvature.predictor_size))

    cdef int anchor(self) except -1 nogil:
        if self.fitted.loss < INFINITY:
            self.model.reweigh(self.damping, 1)
            self.model.expand()
        else:
            memset(self.model.residual, 0, self.fitted.size * sizeof(double))
        self.held.loss = self.fitted.loss
        return Solver.anchor(self)

    # ---- One step

    cdef int minimise(self, bint roughly) except -1 nogil:
        self.is_news = True
        return self.step(roughly, False)

    cdef int step(self, bint roughly, bint polish) except -1 nogil:
        """Return whether the model's solve ran its course."""
        if self.drift():
            self.find_predictor()
        if self.is_news and self.fitted.kernel.has_flat_slopes:
            # A new alpha or feature is likely to need the damping that the last one did.
            self.caution *= FIRST_EASING
            if self.caution > max(self.damping, 1e-3):
                self.damping, self.easing, self.wants_hessian = self.caution, FIRST_EASING, True
        cdef bint is_far = self.last_energy > FAR_SHARE * self.fitted.loss and not polish
        self.method.is_provisional = is_far
        cdef int stride = self.stride() if is_far else 1
        self.is_fresh = self.wants_hessian or (
            self.hessian_cost() / stride < self.step_cost() * (1 if is_far else 0.5))
        if self.is_fresh:
            self.model.reweigh(self.damping, stride)
            self.method.forget()
            self.wasted = self.n_stale_steps = 0
            self.note_curvature()
        self.n_iter += self.is_fresh or self.is_news
        self.method.choose()
        self.model.expand()
        self.held.loss = self.fitted.loss
        if self.fitted.kernel.is_never_zero:
            # No fit is perfect, so there is no floor but the objective's own rounding.
            self.model.null_loss = self.certifier.loss_at_rest = 4 * self.fitted.loss
        Solver.anchor(self)
        self.line.mark()
        self.subproblem.alpha_is_new = True
        roughly |= is_far and not self.method.preconditioner.is_direct
        cdef bint is_done = self.solve_held(ROUGH_REDUCTION * roughly, polish and not roughly)
        self.line.take_step()
        self.held.loss = self.fitted.loss
        self.review()
        return is_done

    cdef void note_curvature(self) noexcept nogil:
        """Tell the penalty of the mean curvature, if that has changed enough to retune for."""
        cdef double least = self.jumps.least_share * self.model.curvature.total / (
            self.model.n_outputs * self.model.curvature.stiffening)
        if least and not 0.9 < least / self.penalty.loss_curvature < 1.2:
            self.penalty.loss_curvature = least

    cdef void review(self) noexcept nogil:
        """Judge the Hessian and its damping by the step that they gave."""
        cdef double energy = self.line.energy, rate = energy / self.last_energy, n_left = 0
        cdef double goal = 10 * self.certifier.target_for(self.fitted.loss)
        cdef bint is_short = self.line.length < 1
        if self.is_fresh and not self.penalty.is_convex:
            self.adapt_trust()
        if self.model.curvature.stride > 1:
            self.may_sample &= not is_short and self.line.stiffness < 1.6
        elif self.is_fresh:
            self.adapt_damping()
        if not self.is_fresh and not self.is_news:
            self.wasted += self.step_cost()
            n_left = log(goal / energy) / log(rate) if rate < 1 else INFINITY
        self.n_stale_steps += not self.is_news
        self.wants_hessian = (
            is_short or self.damping > LEAST_DAMPING or self.n_stale_steps > MOST_STALE_STEPS
            or not 0.5 < self.line.stiffness < 1.6
            or (energy > goal and (n_left - 2) * self.step_cost() > self.hessian_cost())
            or self.wasted > self.hessian_cost())
        self.last_energy, self.is_news = energy, False

    cdef void adapt_trust(self) noexcept nogil:
        """Under a concave penalty, a model's way down may leap or bend where the line cannot.

        So after a short step it makes no more leaps. After none, it is stiffened to keep it near.
        """
        cdef double stiffening = self.model.curvature.stiffening
        if self.line.length < 0.5:
            self.penalty.step_share = max(self.penalty.step_share / (4 if self.line.length else 16),
                                          1e-12)
        self.model.curvature.stiffening = (
            max(stiffening / 2, 1) if self.line.length == 1
            else stiffening if self.line.length else min(8 * stiffening, 1e12))

    cdef void adapt_damping(self) noexcept nogil:
        """Where only the damping holds a step back, its length is in proportion to that."""
        cdef double length = self.line.length
        if length < USEFUL_LENGTH:
            self.damping = min(1, max(3 * self.damping, FIRST_EASING * self.trusted,
                                      min(USEFUL_LENGTH * self.damping / length, 0.1)))
            self.easing, self.caution = FIRST_EASING, max(self.caution, self.damping)
        elif self.damping > LEAST_DAMPING:
            self.trusted = self.damping
            self.damping = max(LEAST_DAMPING, self.easing * self.damping)
            self.easing = self.easing * self.easing if length == 1 else FIRST_EASING

    cdef int stride(self) noexcept nogil:
        """One row in this many will do for a provisional Hessian, if its Gram is dense and dear."""
        cdef int stride = self.fitted.n_rows // SAMPLED_ROWS_PER_FEATURE // max(1, self.held.size)
        if (stride < 3 or not self.may_sample or self.model.mass or self.model.n_outputs > 1
                or self.model.gram_cost(0) < 2 * self.step_cost()):
            return 1
        # An odd stride is less likely to fall in step with the order of the rows.
        return (min(stride, 17) - 1) | 1

    cdef double step_cost(self) noexcept nogil:
        return (2 * self.model.pass_cost() + 3 * self.fitted.cost()
                + 6 * self.method.quadratic.sweep_cost())

    cdef double hessian_cost(self) noexcept nogil:
        return self.model.pass_cost() + self.method.renewal_cost()

    cdef int stretch(self) except -1 nogil:
        """Go to where the last step's own curvature puts the least point of its line."""
        cdef double length = min(1 / self.line.stiffness - 1, 2)
        if self.line.stiffness > 0 and fabs(length) > 0.1:
            self.line.leap(length)
        return 0

    # ---- Stopping

    cdef int certify(self) except -1 nogil:
        """For the held features, with the dual point of the last step."""
        cdef Certificate* state = &self.certificate
        cdef double loss = self.fitted.loss, gap = INFINITY, theta, retreat = self.tol / 16
        self.certifier.certify(1, state)
        cdef double target = max(self.tol * state.objective, self.certifier.floor())
        # A dual point cannot be much better than the step was short.
        cdef bint is_hopeful = self.line.energy < 1e4 * target or not self.has_spare_iteration()
        if is_hopeful and self.penalty.is_convex and self.held.length(self.line.step) ** 2 > loss:
            # The model's Gram is a little stiffer than its columns, which a long step shows.
            self.model.gradient(0, self.held.v)
            self.certifier.certify(1, state)
        state.target = target
        cdef double error = self.model.rounding * self.model.curvature.predictor_size
        error += self.drift() * sqrt(self.model.curvature.total)
        state.rounding += error * (sqrt(2 * loss) + error) + self.intercept_rounding()
        if not self.penalty.is_convex:
            state.gap += 0.1 * sqrt(self.line.energy) * sqrt(state.objective)
            state.gap *= sqrt(self.model.curvature.stiffening)
            return 0
        if not self.fitted.kernel.has_dual:
            state.gap += 100 * self.line.energy
            return 0
        if is_hopeful:
            theta = state.theta
            gap = self.fitted.gap(self.model.residual, theta, self.model.image)
            if gap == INFINITY:
                # Damping may have put it just outside the domain. Each share is convex in theta.
                gap = self.fitted.gap(self.model.residual, theta * (1 - retreat), self.model.image)
                gap += retreat * (state.objective - loss)
            if gap == INFINITY and self.line.energy < 10 * state.target:
                self.wasted += self.step_cost()
                self.wants_hessian |= self.wasted > self.hessian_cost()
        state.gap = min(max(state.penalty_gap, 0) + gap, state.objective)
        return 0

    cdef double intercept_rounding(self) noexcept nogil:
        """What rounding the intercepts may cost to first order, while they are not the best."""
        cdef Py_ssize_t k, n = self.fitted.n_rows
        cdef double slope = 0
        for k in range(self.fitted.n_outputs if self.model.centred else 0):
            slope += fabs(simd.dot(n, self.fitted.weights, self.fitted.now.residual + k * n))
        return slope * Design.intercept_error(self.model, self.held.w)

    cdef double free_reach(self) except -1 nogil:
        """That of the last step. A penalty in Python must first be asked where it is flat."""
        if self.penalty.is_convex or not self.penalty.is_whole:
            return self.line.free_reach()
        with gil:
            penalty = <PythonPenalty?>self.penalty
            penalty.find_pieces(self.held.size, self.held.features, self.held.w)
            reach, penalty.has_pieces = self.line.free_reach(), False
            return reach

    cdef int has_no_minimum(self) except -1 nogil:
        cdef double least = VANISHING_SHARE * self.null_loss
        # On the tail of an exponential, every Newton step moves a predictor by about 1.
        cdef double reach = self.free_reach(), last_reach = self.last_reach
        self.last_reach = reach
        self.has_run_free |= reach > 0
        if self.fitted.kernel.is_classifier and self.has_run_free and (
            self.fitted.loss < least and not self.line.penalty_value()
        ):
            return True
        if reach < 0.25 or (self.fitted.kernel.has_flat_slopes and not (
            self.fitted.kernel.calls_python and self.line.length == 1 and reach > 0.95 * last_reach
        )):
            self.n_runaways = 0
        else:
            self.n_runaways += 1
        self.wants_hessian |= self.n_runaways > 0 and self.line.energy < self.certificate.target
        return self.n_runaways >= RUNAWAY_STEPS and self.line.energy < least

    cdef bint wants_polish(self) noexcept nogil:
        if self.penalty.alpha == INFINITY:
            return True
        cdef double hessian = self.model.gram_cost(0) + 2 * cholesky_cost(self.held.support_size())
        return self.step_cost() + hessian < (
            CHEAP_ON_A_PATH if self.method.horizon else CHEAP_ALONE)

    cdef int run(self, double alpha) except -1 nogil:
        cdef Certificate* state = &self.certificate
        cdef Headway headway = Headway(INFINITY, INFINITY, 0)
        cdef Pace pace = Pace(INFINITY, INFINITY, 0, 0)
        cdef double gap, most_theta
        cdef bint is_settled, polish
        self.n_iter, self.n_runaways, self.has_run_free = 0, 0, False
        self.subproblem.work, self.method.needs_rows, self.penalty.step_share = 0, False, 1
        self.model.curvature.stiffening = 1
        self.drift()
        self.line.extrapolate(alpha)
        cdef bint is_rough = self.approach(alpha)
        self.is_news = True
        while True:
            is_rough &= self.has_spare_iteration()
            polish = self.wants_polish()
            self.wants_hessian |= polish
            self.step(is_rough, polish)
            self.certify()
            if self.has_no_minimum():
                state.gap = state.objective
                return UNBOUNDED
            gap = state.gap + state.rounding
            note_round(&headway, state, self.is_fresh and not (
                self.line.length == 1 and self.damping > LEAST_DAMPING))
            note_pace(&pace, &headway, state, self.is_fresh, extra_rounds(self.subproblem))
            is_settled = gap <= state.target and not self.n_runaways and not (
                polish and self.line.energy > 64 * DBL_EPSILON * state.objective
                and headway.n_idle < 2)
            if headway.n_idle >= MOST_IDLE_ROUNDS and not is_settled and self.method.can_use_rows():
                self.method.needs_rows = True
                forgive(&pace, &headway)
            is_settled |= headway.n_idle >= MOST_IDLE_ROUNDS or self.n_iter >= self.max_iter
            if is_settled or is_rough or self.is_time_to_scan():
                most_theta = self.scan(alpha, 0)
                # The dual is concave, and not negative at zero.
                state.gap += (1 - most_theta) * (state.objective - state.gap)
                gap = state.gap + state.rounding
                if is_settled and gap <= state.target and not (polish and most_theta < 1 - 1e-12):
                    if self.penalty.is_convex or not self.has_spare_iteration() or (
                        not self.jumps.take(1e-3 * state.target + state.rounding)
                    ):
                        return CONVERGED
                    self.is_news = self.wants_hessian = True
                    headway.best_gap, headway.n_idle, pace.gap = INFINITY, 0, INFINITY
                    continue
                if self.n_iter >= self.max_iter:
                    return CONVERGED if gap <= state.target else OUT_OF_ITERATIONS
                if is_settled and not self.screen.n_doubtful:
                    return STALLED
                is_rough = False
                if self.screen.n_doubtful:
                    is_rough, self.is_news = self.admit_violators(headway.n_idle), True
                    headway.best_gap = pace.gap = INFINITY
                    headway.n_idle = min(headway.n_idle, MOST_IDLE_ROUNDS // 2)
                    continue
            if self.line.energy > 10 * state.target and not self.n_runaways:
                self.stretch()

    cdef bint is_time_to_scan(self) noexcept nogil:
        """Whether to look for features now, rather than settle on a set that may lack some."""
        return self.n_stale_steps == 0 and self.line.energy > 1e-4 * self.certificate.objective
