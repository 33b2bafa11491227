"""The features that a solver is moving, and where they stand."""

cimport cython
from libc.math cimport sqrt


@cython.final
cdef class WorkingSet(Owner):
    """Features in numbered slots, each block's in a run. All others have a zero coefficient.

    By slot: `w` is the coefficient, `v` is minus the gradient of the loss, and `norm` is the
    column's norm. `v` and `loss` are carried forward by increments, and `spread` adds up the sizes
    of what went into them, to measure their rounding error.
    """

    def __init__(self, int n_features):
        self.slot_of = self.ints(n_features, -1)
        self.features = <int*>self.allocate(n_features * sizeof(int))
        self.norm = self.doubles(n_features)
        self.w = self.doubles(n_features)
        self.v = self.doubles(n_features)

    cdef void add(self, int feature, double norm) noexcept nogil:
        self.slot_of[feature] = self.size
        self.features[self.size] = feature
        self.norm[self.size] = norm
        self.w[self.size] = self.v[self.size] = 0
        self.size += 1

    cdef void keep(self, int count, const int* slots) noexcept nogil:
        """Keep only these slots, given in increasing order."""
        cdef int k, old
        for k in range(self.size):
            self.slot_of[self.features[k]] = -1
        for k in range(count):
            old = slots[k]
            self.features[k], self.norm[k] = self.features[old], self.norm[old]
            self.w[k], self.v[k] = self.w[old], self.v[old]
            self.slot_of[self.features[k]] = k
        self.size = count

    cdef int support_size(self) noexcept nogil:
        cdef int slot, count = 0
        for slot in range(self.size):
            count += self.w[slot] != 0
        return count

    cdef void lone_steps(self, double* out) noexcept nogil:
        """The step that minimises the loss in each coordinate alone; for a null column, any."""
        cdef int slot
        cdef double shortest = 0
        for slot in range(self.size):
            shortest = max(shortest, self.norm[slot])
        for slot in range(self.size):
            out[slot] = 1 / (self.norm[slot] or shortest or 1) ** 2

    cdef double length(self, const double* x) noexcept nogil:
        """The size of a vector of coefficients, in units of the linear predictor."""
        cdef int slot
        cdef double total = 0
        for slot in range(self.size):
            total += (self.norm[slot] * x[slot]) * (self.norm[slot] * x[slot])
        return sqrt(total)
