"""Newton's method for the sorted L1 norm, which is linear while its clusters keep their order."""

cimport cython
from libc.math cimport INFINITY, copysign, fabs
from libc.string cimport memcpy, memset

from regcore._blas cimport cholesky
from regcore._cost cimport cholesky_cost
from regcore._design cimport Design
from regcore._isa cimport simd
from regcore._memory cimport reserve
from regcore._penalty cimport factor_of, strength_of

cdef enum:
    MOST_MERGERS = 12
    MOST_BOLD_HALVINGS = 3

# Relative to the Gram's diagonal: keeps dependent clusters factorable.
cdef double LEAST_SHIFT = 1e-12


@cython.final
cdef class ClusterNewton(Owner):
    """A cluster is the coefficients of one size, which is its level. Each is a ray.

    The free features are rays too, and come first. The clusters follow from the highest down.
    """

    def __init__(self, Design design, SortedPenalty penalty):
        self.held, self.penalty, self.rays = design.held, penalty, RayQuadratic(design)

    cdef double cost(self) noexcept nogil:
        """As of the last clusters found. Mergers take a few factors."""
        cdef double count = min(self.rays.held.size, self.held.size)
        return 3 * (cholesky_cost(count) + count * count)

    cdef int find_clusters(self, Quadratic quadratic) except -1 nogil:
        cdef int k, slot, size = self.held.size
        cdef const int* features = self.held.features
        cdef double level = 0
        self.rays.clear(quadratic)
        self.wanted = reserve(self, &self.by_ray, 4 * <size_t>size + 1)
        self.pulls = <double*>memset(self.wanted + size, 0, size * sizeof(double))
        for slot in range(size):
            if self.held.norm[slot] and not strength_of(self.penalty, features[slot]):
                self.rays.add_entry(slot, 1)
                self.rays.end_ray(self.held.w[slot])
        self.n_free = self.rays.held.size
        cdef const double* x = self.penalty.gather(size, features, self.held.w, 1)
        cdef const int* order = self.penalty.rank(self.penalty.n_gathered, x)
        for k in range(self.penalty.n_gathered):
            slot = self.penalty.places[order[k]]
            if not x[order[k]]:
                break
            # Dividing by the factors has rounded the ties.
            if fabs(x[order[k]]) < (1 - 1e-14) * level:
                self.rays.end_ray(level)
            level = fabs(x[order[k]])
            self.rays.add_entry(slot, copysign(1 / factor_of(self.penalty, features[slot]),
                                               x[order[k]]))
            self.pulls[self.rays.held.size] -= self.penalty.alpha * self.penalty.weights[k]
        if level:
            self.rays.end_ray(level)
        return 0

    cdef int descend(self, Quadratic quadratic, double spent) except -1 nogil:
        """Step toward the best levels. Return whether the objective fell.

        Merging all the clusters that would cross is quick, and merging only the first is sure.
        That is dear, so it waits until as much has been `spent` on other steps.
        """
        return self.step(quadratic, True) or (
            spent > MOST_MERGERS * self.cost() and self.step(quadratic, False))

    cdef int step(self, Quadratic quadratic, bint is_bold) except -1 nogil:
        cdef size_t g, size = self.held.size
        self.find_clusters(quadratic)
        cdef size_t count = self.rays.held.size
        if not 0 < count <= quadratic.design.n_rows or self.rays.gram_cost() == INFINITY:
            return False
        cdef double* gram = reserve(self, &self.matrices, 2 * count * count)
        self.rays.fill_gram(gram)
        quadratic.design.mirror(0, count, gram, count)
        for g in range(count):
            gram[g * (count + 1)] *= 1 + LEAST_SHIFT
            self.pulls[g] += self.rays.along(g, self.held.v) + simd.dot(
                count, gram + g * count, self.rays.held.w)
        if not self.solve_in_order(gram, is_bold):
            return False
        cdef double* point = reserve(self, &self.by_slot, 3 * size)
        self.rays.spread(self.wanted, <double*>memset(point, 0, size * sizeof(double)))
        for g in range(size):
            point[size + g] = point[g] - self.held.w[g]
        return quadratic.try_step(self.penalty, point, point + size, point + 2 * size,
                                  MOST_BOLD_HALVINGS * is_bold)

    cdef int solve_in_order(self, double* gram, bint is_bold) except -1 nogil:
        """Set `wanted`: solve, pool the neighbours that have crossed, and solve again.

        Returns whether that could be done. The pools' Gram and pulls take the place of the rays'.
        """
        cdef size_t g, h, ld = self.rays.held.size, count = ld, n_pools
        cdef double* lower = gram + ld * ld
        cdef double* solution = self.pulls + self.held.size
        cdef int* ends = <int*>(solution + self.held.size)
        cdef int* firsts = ends + self.held.size
        cdef int n_mergers
        for g in range(count):
            ends[g] = g + 1
        for n_mergers in range(MOST_MERGERS + 1):
            for g in range(count):
                memcpy(lower + g * (ld + 1), gram + g * (ld + 1), (count - g) * sizeof(double))
            if count and not cholesky(count, lower, ld):
                return False
            memcpy(solution, self.pulls, count * sizeof(double))
            simd.solve_lower(count, lower, ld, 1, solution, ld)
            simd.solve_upper(count, lower, ld, solution)
            if not is_bold:
                stop_at_first_crossing(self.n_free, count, self.rays.held.w, solution)
            n_pools = pool(self.n_free, count, solution, firsts)
            memcpy(self.rays.held.w, solution, n_pools * sizeof(double))
            for g in range(n_pools):
                ends[g] = ends[firsts[g + 1] - 1]
            if n_pools == count or n_mergers == MOST_MERGERS:
                break
            for g in range(n_pools):
                self.pulls[g] = simd.sum(firsts[g + 1] - firsts[g], self.pulls + firsts[g])
                memcpy(lower, gram + firsts[g] * ld, count * sizeof(double))
                for h in range(firsts[g] + 1, firsts[g + 1]):
                    simd.axpy(count, 1, gram + h * ld, lower)
                for h in range(n_pools):
                    gram[g * ld + h] = lower[firsts[h]] if firsts[h + 1] == firsts[h] + 1 else (
                        simd.sum(firsts[h + 1] - firsts[h], lower + firsts[h]))
            count = n_pools
        memset(self.wanted, 0, ld * sizeof(double))
        for g in range(n_pools):
            for h in range(ends[g - 1] if g else 0, ends[g]):
                self.wanted[h] = solution[g]
        return True


cdef void stop_at_first_crossing(int n_free, int count, const double* start,
                                 double* end) noexcept nogil:
    """Draw `end` back to where a level first meets the next, or the last meets zero."""
    cdef int k, first = -1
    cdef double share = 1, before, after
    for k in range(n_free, count):
        before = start[k] - (start[k + 1] if k + 1 < count else 0)
        after = end[k] - (end[k + 1] if k + 1 < count else 0)
        if after < 0 and before < share * (before - after):
            share, first = before / (before - after), k
    for k in range(count if first >= 0 else 0):
        end[k] = start[k] + share * (end[k] - start[k])
    if first >= 0:
        end[first] = end[first + 1] if first + 1 < count else 0


cdef int pool(int n_free, int count, double* levels, int* firsts) noexcept nogil:
    """Average neighbours until the levels after the free ones fall, and drop those below zero.

    Returns the number of pools. Pool g is of the old levels from firsts[g] up to firsts[g + 1].
    """
    cdef int k, n_pools = 0, size, other
    firsts[0] = 0
    for k in range(count):
        levels[n_pools] = levels[k]
        n_pools += 1
        firsts[n_pools] = k + 1
        while n_pools > n_free + 1 and levels[n_pools - 1] >= levels[n_pools - 2]:
            n_pools -= 1
            size, other = firsts[n_pools] - firsts[n_pools - 1], k + 1 - firsts[n_pools]
            levels[n_pools - 1] = (
                size * levels[n_pools - 1] + other * levels[n_pools]) / (size + other)
            firsts[n_pools] = k + 1
    while n_pools > n_free and levels[n_pools - 1] <= 0:
        n_pools -= 1
    return n_pools
