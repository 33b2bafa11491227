"""Moves from zero that lower a smooth loss plus a concave penalty, though its model says not."""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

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
        if penalty.is_convex:
            self.least_share = 1
        elif <double>model.n_rows * model.n_features <= FEW_ENTRIES:
            self.least_share = 0.02

    cdef int take(self, double least_gain) except -1 nogil:
        """Return whether there was such a move. The model is then out of date."""
        cdef int slot, size = self.held.size
        cdef double* guesses = reserve(self, &self.arrays, 2 * <size_t>size)
        cdef double* step = guesses + size
        cdef double length
        if self.model.n_outputs > 1 and shift_classes(self, guesses, step, least_gain):
            return True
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
                accept(self, length)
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


cdef int accept(Jumps self, double length) except -1 nogil:
    """Move the predictor so far along the last product, to where the loss is the held one."""
    cdef int k
    for k in range(self.model.n_outputs):
        self.fitted.lift[k] = -self.model.curvature.lift[k]
    self.fitted.accept(length, self.held.loss)
    return 0


cdef int shift_classes(Jumps self, double* point, double* step, double least_gain) except -1 nogil:
    """Adding one number to a feature's classes leaves the loss alone. Add the cheapest.

    For a concave penalty, that puts one of them at zero. Returns whether it gained enough.
    """
    cdef int j, k, first = 0, width = self.model.n_outputs
    cdef const int* features = self.held.features
    cdef double* w = self.held.w
    cdef double before, least, cost, shift, gain = 0
    cdef Term g
    cdef Trial trial
    while first < self.held.size:
        before = least = self.penalty.value(width, features + first, w + first)
        shift = 0
        for j in range(first, first + width):
            if not w[j]:
                continue
            cost = 0
            for k in range(first, first + width):
                g, point[k] = term_of(self.penalty, features[k]), w[k] - w[j]
                cost += 0 if g.lower <= point[k] <= g.upper else INFINITY
            cost += self.penalty.value(width, features + first, point + first)
            if cost < least:
                least, shift = cost, w[j]
        for k in range(first, first + width):
            point[k], step[k] = w[k] - shift, -shift
        gain, first = gain + before - least, first + width
    if not gain > least_gain:
        return False
    self.model.multiply(step, self.fitted.direction)
    self.fitted.attempt(1, &trial)
    if not trial.loss - gain < self.fitted.loss - least_gain:
        return False
    self.held.loss = trial.loss
    accept(self, 1)
    memcpy(w, point, self.held.size * sizeof(double))
    return True
