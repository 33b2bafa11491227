from regcore._memory cimport Owner
from regcore._team cimport Team


cdef struct Node:
    # The subsets that have the chosen features. What `others` are is each tree's own affair.
    double bound
    int n_chosen
    int n_others
    const int* features


cdef class Tree(Owner):
    cdef Team team
    cdef int most
    cdef double tol, floor
    # The best residual so far; and the bound from which a node is not worth opening.
    cdef double incumbent, cutoff
    # No subset that this has ruled out leaves less.
    cdef readonly double least_closed
    cdef readonly long long n_nodes
    cdef double work, budget, next_look, deadline
    cdef int n_chosen, n_best
    cdef int* chosen
    cdef int* best
    cdef bint has_improved
    cdef int* postponed
    cdef size_t n_postponed, room

    cdef int visit(self, Node node) except -1 nogil
    cdef void set_incumbent(self, double residual) noexcept nogil
    cdef bint offer(self, double residual, int count, const int* features) noexcept nogil
    cdef int postpone(self, double bound, int count, const int* others) except -1 nogil
    cdef int spend(self, double nanoseconds) except -1 nogil


cdef inline bint is_late(Tree tree) noexcept nogil:
    """Whether `spend` has found the deadline past."""
    return tree.budget < 0
