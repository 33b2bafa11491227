"""Moves from zero that lower a smooth loss plus a concave penalty, though its model says not."""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memset

from regcore._fitted cimport Trial
from regcore._memory cimport reserve
from regcore._penalty cimport Term, term_of
from regcore._prox cimport clip

cdef enum:
    MOST_TRIALS = 12
    # Up to this size, trying many more moves costs next to nothing.
    FEW_ENTRIES = 20000


@cython.final
cdef class Jumps(Owner):
    """Each zero that would move under the least curvature is tried on the loss itself."""

    def __init__(self, Model model, Penalty penalty):
        self.model, self.fitted, self.held, self.penalty = model, model.fitted, model.held, penalty
        self.least_share = 0.1 if self.fitted.kernel.has_flat_slopes else 0.4
        if <double>model.n_rows * model.n_features <= FEW_ENTRIES:
            self.least_share = 0.02

    cdef int take(self, double least_gain) except -1 nogil:
        """Return whether there was such a move. The model is then out of date."""
        cdef int k, slot, size = self.held.size
        cdef double* guesses = reserve(self, &self.arrays, 2 * <size_t>size)
        cdef double* step = guesses + size
        cdef double length
        self.held.lone_steps(step)
        for slot in range(size):
            step[slot] /= self.least_share
            guesses[slot] = step[slot] * self.held.v[slot] * (not self.held.w[slot])
        self.penalty.prox_all(size, self.held.features, guesses, step)
        memset(step, 0, size * sizeof(double))
        for slot in range(size):
            if self.held.w[slot] or not guesses[slot]:
                continue
            step[slot] = 1
            self.model.multiply(step, self.fitted.direction)
            step[slot] = 0
            if length := self.search(slot, guesses[slot], least_gain):
                for k in range(self.model.n_outputs):
                    self.fitted.lift[k] = -self.model.curvature.lift[k]
                self.fitted.accept(length, self.held.loss)
                self.held.w[slot] = length
                return True
            self.model.team.poll()
        return False

    cdef double search(self, int slot, double length, double least_gain) except? -1 nogil:
        """A length that gains enough, which is then the last attempted; or 0.

        Secant steps on the loss's slope go toward the local minimum nearest to the first length.
        """
        cdef const int* feature = self.held.features + slot
        cdef Term g = term_of(self.penalty, feature[0])
        cdef double last = 0, last_pull = self.held.v[slot], value, nearby, slope, ratio
        cdef Trial trial
        cdef int _
        for _ in range(MOST_TRIALS):
            self.fitted.attempt(length, &trial)
            value, nearby = self.penalty.value(1, feature, &length), length * (1 - 1e-6)
            if trial.loss + value < self.fitted.loss - least_gain:
                self.held.loss = trial.loss
                return length
            slope = (value - self.penalty.value(1, feature, &nearby)) / (length - nearby)
            ratio = 0.25
            if trial.loss < INFINITY and (last_pull - trial.pull) / (length - last) > 0:
                ratio = clip(1 + (trial.pull - slope) / (last_pull - trial.pull)
                             * (length - last) / length, 0.25, 2)
                last, last_pull = length, trial.pull
            nearby = clip(length * ratio, g.lower, g.upper)
            if 0.995 < nearby / length < 1.005:
                break
            length = nearby
        return 0
