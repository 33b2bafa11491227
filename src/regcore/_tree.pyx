"""What the searches for a proof share: the best subset, the budget, and the nodes left open."""

from cpython.time cimport perf_counter
from libc.math cimport INFINITY
from libc.string cimport memcpy

import numpy as np

# The clock is read after this much work, in the nanoseconds of _cost.pxd.
cdef double LOOK_INTERVAL = 1e5
# A subset must be better by this share, which is more than rounding, to replace the best.
cdef double LEAST_IMPROVEMENT = 1e-12


cdef class Tree(Owner):
    """Depth-first search among subsets of at most `most` features, in the standard form of
    `_tableau`. A node is closed once its bound is within max(tol * best, floor) of the best.

    An instance serves one thread. When its budget is spent it hands back what is still open, so
    that the caller can go on from the lowest bounds. Outside, a node is (bound, the number chosen,
    the bytes of the features).
    """

    def __init__(self, int most, double tol, double floor, Team team):
        self.most, self.tol, self.floor, self.team = most, tol, floor, team
        self.chosen, self.best, self.least_closed = self.ints(most), self.ints(most), INFINITY

    def explore(self, list nodes, double incumbent, double budget, double deadline):
        """Search the nodes in turn. Return those left open, and any subset that beat `incumbent`.

        `deadline` is on the clock of `time.perf_counter`.
        """
        cdef Py_ssize_t k, n_visited = 0, count = len(nodes)
        cdef Node* given = <Node*>self.allocate(count * sizeof(Node))
        cdef bytes features
        for k in range(count):
            given[k].bound, given[k].n_chosen, features = nodes[k]
            given[k].n_others = len(features) // sizeof(int) - given[k].n_chosen
            given[k].features = <const int*><const char*>features
        self.work, self.next_look, self.budget, self.deadline = 0, 0, budget, deadline
        self.n_postponed, self.has_improved = 0, False
        self.set_incumbent(incumbent)
        with nogil:
            while n_visited < count and not self.spend(0):
                self.n_chosen = given[n_visited].n_chosen
                memcpy(self.chosen, given[n_visited].features, self.n_chosen * sizeof(int))
                if given[n_visited].bound < self.cutoff:
                    self.visit(given[n_visited])
                n_visited += 1
        self.release(given)
        self.least_closed = min(self.least_closed, self.cutoff)
        best = np.array([self.best[k] for k in range(self.n_best)], np.intc)
        return nodes[n_visited:] + self.open_nodes(), best if self.has_improved else None

    def open_nodes(self):
        cdef const int* entry = self.postponed
        cdef double bound
        nodes = []
        while entry != self.postponed + self.n_postponed:
            memcpy(&bound, entry, sizeof(double))
            nodes.append((bound, entry[2], (<char*>(entry + 4))[:entry[3] * sizeof(int)]))
            entry += 4 + entry[3]
        return nodes

    cdef int visit(self, Node node) except -1 nogil:
        """Search a node, whose chosen features are in `chosen`."""
        pass

    cdef void set_incumbent(self, double residual) noexcept nogil:
        self.incumbent = residual * (1 - LEAST_IMPROVEMENT)
        self.cutoff = min(self.incumbent, residual - max(self.tol * residual, self.floor))

    cdef bint offer(self, double residual, int count, const int* features) noexcept nogil:
        """Keep a subset if it is the best yet, and say so."""
        if not residual < self.incumbent:
            return False
        self.set_incumbent(residual)
        memcpy(self.best, features, count * sizeof(int))
        self.n_best, self.has_improved = count, True
        return True

    cdef int postpone(self, double bound, int count, const int* others) except -1 nogil:
        """Leave open the node of the features now chosen."""
        cdef int* entry = self.postponed
        cdef size_t end = self.n_postponed + 4 + self.n_chosen + count
        if end > self.room:
            self.postponed, self.room = self.ints(2 * end), 2 * end
            if entry:
                memcpy(self.postponed, entry, self.n_postponed * sizeof(int))
            self.release(entry)
        entry, self.n_postponed = self.postponed + self.n_postponed, end
        memcpy(entry, &bound, sizeof(double))
        entry[2], entry[3] = self.n_chosen, self.n_chosen + count
        memcpy(entry + 4, self.chosen, self.n_chosen * sizeof(int))
        memcpy(entry + 4 + self.n_chosen, others, count * sizeof(int))
        return 0

    cdef int spend(self, double nanoseconds) except -1 nogil:
        """Count some work, and return whether it is time to hand back."""
        self.work += nanoseconds
        if self.work >= self.next_look:
            self.next_look = self.work + LOOK_INTERVAL
            self.team.poll()
            if perf_counter() > self.deadline:
                self.budget = -INFINITY
        return self.work > self.budget
