"""Branch and bound on the perspective relaxation, which needs a ridge or independent columns."""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy

import numpy as np

from regcore._isa cimport Candidates, simd
from regcore._memory cimport Scratch, reserve
from regcore._relaxation cimport Relaxation
from regcore._select cimport kth_smallest
from regcore._tableau cimport Rows, Tableau, line_of
from regcore._tree cimport Node, Tree, is_late

cdef enum:
    MOST_SWEEPS = 200
    FRESH_SWEEPS = 16
    MOST_ROUNDS = 30
    FEWEST_ADMITTED = 16
    FEWEST_WANTED = 48

# A node is branched on once its relaxation is known to this share of its distance below the cutoff.
cdef double ROUGH_SHARE = 0.75
# A feature at zero stays in the working set while its pull is this share of the threshold.
cdef double LEAST_HELD_PULL = 0.9


@cython.final
cdef class Perspective(Tree):
    """A node's `others` are the features that branching has shut out.

    Its bound is the dual of `Relaxation`, less an allowance for the Gram's `rounding`. That also
    shuts out each feature whose choice would close the node. The branch is on the largest
    coefficient. A search that needs a row of the Gram stops, and lists those that it `wants`.
    """

    cdef Rows rows
    cdef Relaxation relaxed
    cdef Tableau tableau
    cdef const double[::1] first_pulls, stiffness
    cdef double rounding, most_error
    # The leading `n_free` of `order` may still be chosen.
    cdef int* order
    cdef int* place
    cdef int n_free, n_shut, n_wanted
    cdef int* shut
    cdef int* wanted
    # The squared pull of each free feature, by place; and the least of those that count.
    cdef double* scores
    cdef double least_score
    cdef double* spare
    cdef double* weights
    cdef const double** sources
    cdef Scratch* saved

    def __init__(self, Rows rows, first_pulls, stiffness, int capacity, double rounding,
                 *arguments):
        Tree.__init__(self, *arguments)
        cdef int p = rows.n_features
        self.rows, self.first_pulls, self.stiffness = rows, first_pulls, stiffness
        self.relaxed = Relaxation(rows, first_pulls, stiffness, capacity)
        self.tableau, self.rounding = Tableau(rows, first_pulls), rounding
        # The stiffness bounds the coefficients of any subset, and so the error of its residual.
        self.most_error = rounding * (1 + (self.most / stiffness.min()) ** 0.5) ** 2
        self.tableau.make_room(self.most, 256)
        self.order, self.place = self.ints(p), self.ints(p)
        self.shut, self.wanted = self.ints(p), self.ints(p)
        self.scores, self.spare = self.doubles(p), self.doubles(p)
        self.weights, self.sources = self.doubles(capacity), <const double**>self.doubles(capacity)
        self.saved = <Scratch*>self.zeros(2 * self.most + 2)

    def wants(self):
        wanted, self.n_wanted = [self.wanted[k] for k in range(self.n_wanted)], 0
        return np.array(wanted, np.intc)

    cdef int visit(self, Node node) except -1 nogil:
        cdef int k
        for k in range(self.rows.n_features):
            self.order[k] = self.place[k] = k
        self.n_free, self.n_shut = self.rows.n_features, node.n_others
        memcpy(self.shut, node.features + node.n_chosen, node.n_others * sizeof(int))
        for k in range(node.n_chosen + node.n_others):
            self.remove(node.features[k])
        return self.search(node.bound)

    cdef inline void remove(self, int feature) noexcept nogil:
        """From the free features. Raising `n_free` again undoes it."""
        self.n_free -= 1
        cdef int here = self.place[feature], last = self.order[self.n_free]
        self.order[here], self.place[last], self.scores[here] = last, here, self.scores[self.n_free]
        self.order[self.n_free], self.place[feature] = feature, self.n_free

    # ---- Branching

    cdef int search(self, double bound) except -1 nogil:
        """Choose a feature and search below; then shut it out, and go on."""
        cdef int feature, n_free, n_shut = self.n_shut, n_left = self.most - self.n_chosen
        while bound < self.cutoff:
            if self.spend(0):
                self.postpone(bound, self.n_shut, self.shut)
                break
            self.n_nodes += 1
            if n_left <= 1:
                self.search_last()
                break
            bound = max(bound, self.solve(n_left))
            if bound >= self.cutoff or self.n_wanted or is_late(self):
                continue
            feature = self.round_off(n_left)
            if not self.n_free:
                self.close(self.tableau.residual, -1)
                break
            if feature < 0:
                feature = self.order[0]
                if not self.rows.of[feature]:
                    self.wanted[0], self.n_wanted, self.budget = feature, 1, 0
                    continue
            self.remove(feature)
            self.save()
            n_free, self.chosen[self.n_chosen] = self.n_free, feature
            self.n_chosen += 1
            self.search(bound)
            self.n_chosen -= 1
            self.n_free, self.shut[self.n_shut] = n_free, feature
            self.n_shut += 1
            self.restore()
        self.n_shut = n_shut
        return 0

    cdef int round_off(self, int n_left) except? -1 nogil:
        """Offer the subset of the largest coefficients, and return the largest; or -1."""
        cdef int slot, _, best, size = self.n_chosen
        cdef double* sizes = self.spare
        for slot in range(self.relaxed.size):
            sizes[slot] = -1 if self.relaxed.is_chosen[slot] else fabs(self.relaxed.u[slot])
        for _ in range(n_left if self.relaxed.size else 0):
            best = 0
            for slot in range(self.relaxed.size):
                best = slot if sizes[slot] > sizes[best] else best
            if sizes[best] >= 0:
                self.chosen[size], sizes[best], size = self.relaxed.features[best], -1, size + 1
        self.offer(self.tableau.fit(size, self.chosen), size, self.chosen)
        self.spend(size * size * (20 + size / 10.0))
        return self.chosen[self.n_chosen] if size > self.n_chosen else -1

    cdef int search_last(self) except -1 nogil:
        """With one choice left, fit every feature."""
        cdef int first, j, count, p = self.rows.n_features, size = self.n_chosen
        cdef double residual = self.tableau.fit(size, self.chosen)
        self.offer(residual, size, self.chosen)
        self.close(residual, -1)
        for first in range(0, p if size < self.most else 0, 256):
            count = min(self.tableau.width, p - first)
            self.tableau.spread(first, count)
            self.tableau.find_entries(count, self.spare)
            for j in range(count):
                if residual - self.spare[j] - self.most_error < self.incumbent:
                    self.chosen[size] = first + j
                    self.offer(residual - self.spare[j], size + 1, self.chosen)
                    self.close(residual - self.spare[j], j)
        return self.spend(p * (2 + size * (1 + size / 20.0)))

    cdef void close(self, double residual, int entrant) noexcept nogil:
        """Allow for rounding in the residual of the tableau's subset, with any entrant."""
        cdef Candidates outside = self.tableau.outside
        cdef double step = outside.pull[entrant] / outside.room[entrant] if entrant >= 0 else 0
        cdef double mass = 1 + fabs(step)
        cdef const double* line
        cdef int k
        for k in range(self.tableau.size):
            line = line_of(self.tableau, k)
            mass += fabs(line[self.tableau.width] - (step and step * line[entrant]))
        self.least_closed = min(self.least_closed, residual - self.rounding * mass * mass)

    cdef int save(self) except -1 nogil:
        cdef int size = self.relaxed.size
        cdef double* copy = reserve(self, self.saved + self.n_chosen, 2 * size + 1)
        copy[0] = size
        memcpy(copy + 1, self.relaxed.u, size * sizeof(double))
        memcpy(copy + 1 + size, self.relaxed.features, size * sizeof(int))
        return 0

    cdef void restore(self) noexcept nogil:
        cdef const double* copy = self.saved[self.n_chosen].data
        cdef int k, slot, size = <int>copy[0]
        for slot in range(self.relaxed.size):
            self.relaxed.u[slot] = 0
        for k in range(size):
            slot = self.relaxed.hold((<int*>(copy + 1 + size))[k]) if copy[1 + k] else -1
            if slot >= 0:
                self.relaxed.u[slot] = copy[1 + k]

    # ---- Bounding

    cdef double solve(self, int n_left) except? -1 nogil:
        """Raise the node's bound until it reaches the cutoff, or is seen to stay below."""
        cdef double bound, best = -INFINITY
        cdef int _
        self.take_node()
        for _ in range(MOST_ROUNDS):
            self.descend(n_left)
            bound = self.scan(n_left)
            best = max(best, bound)
            if bound >= self.cutoff:
                break
            self.shut_out_hopeless(bound)
            if self.is_settled(bound) or not self.admit() or is_late(self):
                break
        return best

    cdef void take_node(self) noexcept nogil:
        """Hold the chosen features, and none that is shut out."""
        cdef int k, slot
        for slot in range(self.relaxed.size):
            self.relaxed.is_chosen[slot] = False
        for k in range(self.n_chosen):
            slot = self.relaxed.hold(self.chosen[k])
            while slot < 0:
                slot = self.relaxed.size - 1
                while self.relaxed.is_chosen[slot]:
                    slot -= 1
                self.relaxed.drop(slot)
                slot = self.relaxed.hold(self.chosen[k])
            self.relaxed.is_chosen[slot] = True
        self.drop_shut()

    cdef void drop_shut(self) noexcept nogil:
        cdef int slot
        for slot in range(self.relaxed.size - 1, -1, -1):
            if self.place[self.relaxed.features[slot]] >= self.n_free and (
                not self.relaxed.is_chosen[slot]
            ):
                self.relaxed.drop(slot)

    cdef inline bint is_settled(self, double bound) noexcept nogil:
        return self.relaxed.primal - bound <= ROUGH_SHARE * (self.cutoff - self.relaxed.primal)

    cdef int descend(self, int n_left) except -1 nogil:
        """Sweep until the working set's own bound is clear of the cutoff, one way or the other."""
        cdef int _, n_sweeps = 0, stride = 1
        self.relaxed.refresh()
        self.relaxed.measure(n_left)
        while n_sweeps < MOST_SWEEPS and not is_late(self) and (
            self.relaxed.primal - self.relaxed.dual
            > ROUGH_SHARE / 2 * fabs(self.cutoff - self.relaxed.primal)
        ):
            for _ in range(stride):
                self.spend(self.relaxed.size * (10 + self.relaxed.sweep() / 8.0))
            n_sweeps, stride = n_sweeps + stride, 2 + n_sweeps // 4
            self.relaxed.measure(n_left)
        # The bound must not carry the rounding that many updates gather.
        if n_sweeps > FRESH_SWEEPS:
            self.relaxed.refresh()
            self.relaxed.measure(n_left)
        return 0

    cdef double scan(self, int n_left) except? -1 nogil:
        """Score the free features, and return the node's bound."""
        cdef int k, j, slot, count = 0, p = self.rows.n_features, n_free = self.n_free
        cdef double bound = 1 - self.relaxed.energy, mass = 1, pull, total = 0
        cdef double* pulls = self.spare
        for slot in range(self.relaxed.size):
            bound -= self.relaxed.pull[slot] ** 2 if self.relaxed.is_chosen[slot] else 0
            if self.relaxed.u[slot]:
                self.sources[count] = self.rows.of[self.relaxed.features[slot]]
                self.weights[count] = -self.relaxed.u[slot] * self.relaxed.scale[slot]
                mass, count = mass + fabs(self.weights[count]), count + 1
        if 8 * <Py_ssize_t>n_free > p:
            memcpy(pulls, &self.first_pulls[0], p * sizeof(double))
            for k in range(0, count, 4):
                simd.add_vectors(p, min(4, count - k), self.sources + k, self.weights + k, pulls)
        else:
            for k in range(n_free):
                j = self.order[k]
                pull = self.first_pulls[j]
                for slot in range(count):
                    pull += self.weights[slot] * self.sources[slot][j]
                pulls[j] = pull
        for k in range(n_free):
            j = self.order[k]
            self.scores[k] = pulls[j] * pulls[j] / self.stiffness[j]
        for slot in range(self.relaxed.size):
            if not self.relaxed.is_chosen[slot]:
                self.scores[self.place[self.relaxed.features[slot]]] = self.relaxed.pull[slot] ** 2
        self.least_score = self.select(n_left, 0, &total)
        self.spend(3.0 * n_free + count * min(p / 6.0, n_free))
        return bound - total - self.rounding * mass * mass

    cdef double select(self, int count, double least, double* total) noexcept nogil:
        """The last of the `count` highest scores above `least`, and their sum; or `least`."""
        cdef int k, n_kept = 0
        cdef double* kept = self.spare
        # Whenever the list has grown long, its lower part is dropped and the bar raised.
        for k in range(self.n_free):
            if self.scores[k] > least:
                kept[n_kept], n_kept = -self.scores[k], n_kept + 1
                if n_kept > 4 * count:
                    least, n_kept = -kth_smallest(kept, n_kept, count - 1), count
        if n_kept >= count:
            least, n_kept = -kth_smallest(kept, n_kept, count - 1), count
        total[0] = -simd.sum(n_kept, kept)
        return least

    cdef void shut_out_hopeless(self, double bound) noexcept nogil:
        """Choosing a feature would put its score in place of the least that counts."""
        cdef double bar = self.least_score - (self.cutoff - bound)
        cdef int k
        for k in range(self.n_free - 1, -1 if bar > 0 else self.n_free, -1):
            if self.scores[k] < bar:
                self.remove(self.order[k])
        self.drop_shut()

    cdef bint admit(self) noexcept nogil:
        """Trade idle features for those of highest score. Return whether any came."""
        cdef int k, slot, feature, n_admitted = 0
        cdef double total, bar = self.relaxed.threshold ** 2
        for slot in range(self.relaxed.size - 1, -1, -1):
            if not self.relaxed.is_chosen[slot]:
                self.scores[self.place[self.relaxed.features[slot]]] = 0
                if not self.relaxed.u[slot] and (
                    fabs(self.relaxed.pull[slot]) < LEAST_HELD_PULL * self.relaxed.threshold
                ):
                    self.relaxed.drop(slot)
        bar = min(bar, self.least_score) * LEAST_HELD_PULL ** 2
        cdef double least = self.select(FEWEST_ADMITTED + self.relaxed.size // 4, bar, &total)
        for k in range(self.n_free):
            feature = self.order[k]
            if self.scores[k] >= least and self.scores[k] > bar:
                if self.rows.of[feature]:
                    n_admitted += self.relaxed.hold(feature) >= 0
                elif self.scores[k] >= self.least_score and not self.n_wanted:
                    self.want()
        return n_admitted and not self.n_wanted

    cdef void want(self) noexcept nogil:
        """List the best features that lack a row, and end the search for now."""
        cdef int k
        cdef double total, least = self.select(FEWEST_WANTED + self.relaxed.size, 0, &total)
        for k in range(self.n_free):
            if self.scores[k] >= least and self.scores[k] and not self.rows.of[self.order[k]]:
                self.wanted[self.n_wanted] = self.order[k]
                self.n_wanted += 1
        self.budget = 0
