"""The perspective relaxation of a limit on the number of features, on a working set."""

cimport cython
from libc.math cimport copysign, fabs, sqrt
from libc.string cimport memcpy

from regcore._isa cimport simd
from regcore._memory cimport padded
from regcore._select cimport kth_smallest


@cython.final
cdef class Relaxation(Owner):
    """In the standard form of `_tableau`, let the Gram less diag(stiffness) be semidefinite.

    In the units u = sqrt(stiffness) w, call that Q, and the cross products b. The residual is then
    1 - 2 b'u + u'Qu + |u|^2. With at most r features beside the chosen, the last term is at least

        sum of u_j^2 over the chosen  +  min of sum u_j^2 / z_j, over z <= 1 with sum z = r.

    The minimum has z_j = min(1, |u_j| / threshold). `primal` is this relaxed objective. With the
    pulls v = b - Qu, for any u at all, no such subset leaves less than

        `dual` = 1 - u'Qu - sum of v_j^2 over the chosen and the r largest others.
    """

    def __init__(self, Rows rows, const double[::1] first_pulls, const double[::1] stiffness,
                 int capacity):
        self.rows, self.first_pulls, self.stiffness = rows, first_pulls, stiffness
        self.capacity, self.ld = capacity, padded(capacity)
        self.features, self.is_chosen = self.ints(capacity), self.ints(capacity)
        self.is_full, self.slot_of = self.ints(capacity), self.ints(rows.n_features, -1)
        self.gram = self.doubles(<size_t>capacity * self.ld)
        self.u, self.pull = self.doubles(capacity), self.doubles(capacity)
        self.scale, self.work = self.doubles(capacity), self.doubles(2 * capacity)

    cdef int hold(self, int feature) noexcept nogil:
        """Its slot; or -1 if there is no room. Its row must be at hand, and `refresh` follow."""
        cdef size_t other, slot = self.size
        cdef const double* row = self.rows.of[feature]
        cdef double scale = 1 / sqrt(self.stiffness[feature])
        if self.slot_of[feature] >= 0 or self.size == self.capacity:
            return self.slot_of[feature]
        self.features[slot], self.slot_of[feature], self.size = feature, slot, slot + 1
        self.u[slot], self.is_chosen[slot], self.scale[slot] = 0, False, scale
        for other in range(slot):
            self.gram[slot * self.ld + other] = self.gram[other * self.ld + slot] = (
                row[self.features[other]] * scale * self.scale[other])
        self.gram[slot * (self.ld + 1)] = scale * scale - 1
        return slot

    cdef void drop(self, int slot) noexcept nogil:
        """The last slot takes its place."""
        cdef size_t other, last = self.size - 1
        self.slot_of[self.features[last]] = slot
        self.slot_of[self.features[slot]], self.size = -1, last
        if slot == <int>last:
            return
        self.features[slot], self.u[slot] = self.features[last], self.u[last]
        self.is_chosen[slot], self.scale[slot] = self.is_chosen[last], self.scale[last]
        self.pull[slot] = self.pull[last]
        memcpy(self.gram + <size_t>slot * self.ld, self.gram + last * self.ld,
               (last + 1) * sizeof(double))
        for other in range(last):
            self.gram[other * self.ld + slot] = self.gram[other * self.ld + last]

    cdef void refresh(self) noexcept nogil:
        """Find the pulls from u."""
        cdef int slot
        for slot in range(self.size):
            self.pull[slot] = self.first_pulls[self.features[slot]] * self.scale[slot]
            self.work[slot] = -self.u[slot]
        simd.combine(self.size, self.size, self.gram, self.ld, self.work, self.pull)

    cdef void measure(self, int n_left) noexcept nogil:
        """Set `threshold`, `energy` (u'Qu), `primal`, and `dual` as if these were all features."""
        cdef int slot, k, n_free = 0, n_full, n_found = -1
        cdef double* sizes = self.work
        cdef double* scores = self.work + self.size
        cdef double fitted = 0, penalty = 0, score = 0, partial
        for slot in range(self.size):
            fitted += self.u[slot] * self.first_pulls[self.features[slot]] * self.scale[slot]
            if self.is_chosen[slot]:
                penalty, score = penalty + self.u[slot] ** 2, score + self.pull[slot] ** 2
            else:
                sizes[n_free], scores[n_free] = fabs(self.u[slot]), -self.pull[slot] ** 2
                n_free += 1
        self.energy = fitted - simd.dot(self.size, self.u, self.pull)
        # Each round moves the sizes above the threshold to z = 1, which lowers the threshold.
        self.threshold, n_full = simd.sum(n_free, sizes) / n_left, 0
        while n_full > n_found:
            n_found, n_full, partial = n_full, 0, 0
            for k in range(n_free):
                n_full += sizes[k] > self.threshold
                partial += 0 if sizes[k] > self.threshold else sizes[k]
            if n_full >= n_left:
                break
            self.threshold = partial / (n_left - n_full)
        for k in range(n_free):
            penalty += sizes[k] * max(sizes[k], self.threshold)
        self.n_places, self.partial = n_left, 0
        for slot in range(self.size):
            self.is_full[slot] = not self.is_chosen[slot] and self.n_places > 1 and (
                fabs(self.u[slot]) > self.threshold)
            self.n_places -= self.is_full[slot]
            self.partial += 0 if self.is_full[slot] or self.is_chosen[slot] else fabs(self.u[slot])
        if n_free > n_left:
            kth_smallest(scores, n_free, n_left - 1)
        self.primal = 1 - 2 * fitted + self.energy + penalty
        self.dual = 1 - self.energy - score + simd.sum(min(n_free, n_left), scores)

    cdef int sweep(self) noexcept nogil:
        """Move each coefficient in turn, after `measure`. Returns how many moved.

        The threshold is `partial`, the sum of the sizes below it, over the `n_places` that the
        full coefficients leave.
        """
        cdef int slot, n_places = self.n_places, n_moved = 0
        cdef int* is_full = self.is_full
        cdef double partial = self.partial, size, z, diagonal, new, others
        for slot in range(self.size):
            size, diagonal = fabs(self.u[slot]), self.gram[<size_t>slot * (self.ld + 1)]
            z = self.pull[slot] + diagonal * self.u[slot]
            if not size and not self.is_chosen[slot] and fabs(z) * n_places <= partial:
                continue
            new = fabs(z) / (diagonal + 1)
            if not self.is_chosen[slot]:
                others = partial if is_full[slot] else max(partial - size, 0)
                n_places += is_full[slot]
                is_full[slot] = n_places > 1 and new * (n_places - 1) > others
                if not is_full[slot]:
                    new = max(fabs(z) * n_places - others, 0) / (diagonal * n_places + 1)
                n_places -= is_full[slot]
                partial = others if is_full[slot] else others + new
            new = copysign(new, z)
            simd.axpy(self.size, self.u[slot] - new, self.gram + <size_t>slot * self.ld, self.pull)
            self.u[slot], n_moved = new, n_moved + 1
        self.n_places, self.partial = n_places, partial
        return n_moved
