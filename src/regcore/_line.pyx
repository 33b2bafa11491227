"""Moves along a line in the coefficients, which cost no pass over X once its image is known."""

cimport cython
from libc.math cimport INFINITY, NAN, fabs
from libc.string cimport memcpy

from regcore._fitted cimport Trial
from regcore._isa cimport simd
from regcore._memory cimport reserve
from regcore._penalty cimport Piece, Term, term_of
from regcore._prox cimport clip

cdef enum:
    MOST_TRIALS = 320
    MOST_BACK_OFFS = 20

# A step must gain this share of what its slope promises.
cdef double SUFFICIENT_SHARE = 1e-2
# A guess multiplies the rounding in two predictors' difference by its length.
cdef double FARTHEST_GUESS = 30


@cython.final
cdef class LineSearch(Owner):
    def __init__(self, Model model, Penalty penalty):
        self.model, self.fitted, self.held, self.penalty = model, model.fitted, model.held, penalty
        self.history = History(model.held)
        self.earlier_predictor = self.doubles(model.n_rows)
        self.earlier_levels = self.doubles(model.n_outputs)

    cdef double penalty_value(self) except? -1 nogil:
        return self.penalty.value(self.held.size, self.held.features, self.held.w)

    cdef int mark(self) except -1 nogil:
        """Take the held coefficients as the start of a step."""
        cdef size_t size = self.held.size
        self.start = reserve(self, &self.arrays, 3 * size)
        self.step, self.excess = self.start + size, self.start + 2 * size
        memcpy(self.start, self.held.w, size * sizeof(double))
        return 0

    cdef int take_step(self) except -1 nogil:
        """Go from the start to the held coefficients, or else to the least point between them.

        A convex penalty is below the chord between its values at the two ends.
        """
        cdef int slot, count, size = self.held.size
        cdef double* w = self.held.w
        cdef double before = self.penalty.value(size, self.held.features, self.start)
        cdef double rise = self.penalty_value() - before, loss = self.fitted.loss, pull = 0, change
        cdef Py_ssize_t k, n = self.fitted.n_rows
        cdef Trial trial
        for slot in range(size):
            self.step[slot] = w[slot] - self.start[slot]
        self.energy = self.model.aim(self.step)
        for k in range(self.fitted.n_outputs):
            pull += simd.weighted_dot(n, self.fitted.weights, self.fitted.now.residual + k * n,
                                      self.fitted.direction + k * n)
        cdef double promise = max(pull - rise, 0), noise = self.model.rounding * (
            4 * (loss + before) + self.model.curvature.predictor_size * (2 * loss) ** 0.5)
        if not self.penalty.is_convex:
            return self.back_off(pull, loss + before + noise)
        # The least point lies between these lengths, where the objective has these slopes.
        cdef double low = 0, high = 1, low_slope = -promise, high_slope = INFINITY, slope, share
        self.length = 1
        for count in range(MOST_TRIALS):
            self.fitted.attempt(self.length, &trial)
            change, slope = trial.loss - loss + self.length * rise, rise - trial.pull
            if change <= noise - SUFFICIENT_SHARE * self.length * promise:
                if not count or fabs(slope) <= 0.1 * promise + noise or high - low < 1e-3 * high:
                    self.fitted.accept(self.length, trial.loss)
                    break
                if slope < 0:
                    low, low_slope = self.length, slope
            if self.length > low:
                high, high_slope = self.length, slope if change < INFINITY else INFINITY
            share = low_slope / (low_slope - high_slope) if high_slope > 0 else 0.5
            self.length = low + (high - low) * clip(share, 0.3 if low else 0.1, 0.7)
            self.model.team.poll()
        else:
            self.length = change = 0
        self.gain = -change
        self.stiffness = (pull - trial.pull) / self.energy if self.length == 1 else NAN
        for slot in range(size if self.length < 1 else 0):
            w[slot] = clip(self.start[slot] + self.length * self.step[slot],
                           min(self.start[slot], w[slot]), max(self.start[slot], w[slot]))
        return 0

    cdef int back_off(self, double pull, double objective) except -1 nogil:
        """Take the first of the step and its halves that descends enough from this objective."""
        cdef int slot, _
        cdef double* w = self.held.w
        cdef Trial trial
        self.length, self.stiffness = 1, NAN
        for _ in range(MOST_BACK_OFFS):
            self.fitted.attempt(self.length, &trial)
            self.gain = objective - trial.loss - self.penalty_value()
            if self.gain >= 1e-4 * self.length * self.energy:
                self.fitted.accept(self.length, trial.loss)
                self.stiffness = (pull - trial.pull) / self.energy if self.length == 1 else NAN
                return 0
            self.length /= 2
            for slot in range(self.held.size):
                w[slot] = self.start[slot] + self.length * self.step[slot]
        self.length = self.gain = 0
        memcpy(w, self.start, self.held.size * sizeof(double))
        return 0

    cdef int leap(self, double length) except -1 nogil:
        """Go on by this multiple of the step, if that descends. The direction must be its image.

        Each coefficient stops at the end of its piece of the penalty.
        """
        cdef int slot, size = self.held.size
        cdef double* w = self.held.w
        cdef double objective = self.fitted.loss + self.penalty_value(), wanted
        cdef bint is_bent = False
        cdef Term g
        cdef Piece piece
        cdef Trial trial
        for slot in range(size):
            self.start[slot], wanted = w[slot], w[slot] + length * self.step[slot]
            if self.penalty.piece(self.held.features[slot], w[slot], &piece):
                w[slot] = clip(wanted, piece.lower, piece.upper)
            elif self.penalty.is_whole and w[slot]:
                g = term_of(self.penalty, self.held.features[slot])
                w[slot] = clip(wanted, g.lower, g.upper)
            self.excess[slot] = (w[slot] - wanted) / length
            is_bent |= w[slot] != wanted
        if is_bent:
            self.model.add_to_direction(self.excess)
        self.fitted.attempt(length, &trial)
        if trial.loss + self.penalty_value() < objective:
            self.fitted.accept(length, trial.loss)
        else:
            memcpy(w, self.start, size * sizeof(double))
        return 0

    cdef int extrapolate(self, double alpha) except -1 nogil:
        """Guess the solution at a new alpha from the last two, as if it were linear in alpha."""
        cdef int k, count = self.fitted.n_outputs
        cdef Py_ssize_t i
        self.mark()
        cdef double length = self.history.advance(alpha, self.step)
        # The predictors' difference is the image only of a step that lacks no feature.
        cdef bint is_known = 0 < length < FARTHEST_GUESS and not self.history.is_partial
        for i in range(self.fitted.size if is_known else 0):
            self.fitted.direction[i] = self.fitted.now.predictor[i] - self.earlier_predictor[i]
        for k in range(count if is_known else 0):
            self.fitted.lift[k] = self.fitted.levels[k] - self.earlier_levels[k]
        memcpy(self.earlier_predictor, self.fitted.now.predictor, self.fitted.size * sizeof(double))
        memcpy(self.earlier_levels, self.fitted.levels, count * sizeof(double))
        self.penalty.alpha = alpha
        return self.leap(length) if is_known else 0

    cdef double free_reach(self) noexcept nogil:
        """How far the last step moved a predictor, if by coefficients that cost nothing; else 0."""
        cdef double free = 0, dear = 0, move, farthest = 0
        cdef Py_ssize_t i, k, n = self.fitted.n_rows
        cdef int slot
        cdef Piece piece
        for slot in range(self.held.size):
            move = fabs(self.step[slot]) * self.model.norm[self.held.features[slot]]
            if (self.penalty.piece(self.held.features[slot], self.held.w[slot], &piece)
                    and not piece.slope and not piece.curvature
                    and fabs(piece.upper if self.step[slot] > 0 else piece.lower) == INFINITY):
                free = max(free, move)
            else:
                dear = max(dear, move)
        if not free > 100 * dear:
            return 0
        for k in range(self.fitted.n_outputs):
            for i in range(n):
                if self.fitted.weights[i]:
                    farthest = max(farthest, fabs(self.fitted.direction[k * n + i]))
        return farthest
