"""Newton's method for the sorted L1 norm, which is linear while its clusters keep their order."""

cimport cython
from libc.math cimport INFINITY, copysign, fabs
from libc.string cimport memcpy, memset

from regcore._blas cimport cholesky
from regcore._cd cimport GRAM_LIMIT, along
from regcore._cost cimport cholesky_cost
from regcore._isa cimport simd
from regcore._memory cimport reserve
from regcore._penalty cimport factor_of, strength_of
from regcore._rays cimport new_rays

cdef enum:
    MOST_MERGERS = 12
    MOST_HALVINGS = 6

# Relative to the Gram's diagonal: keeps dependent clusters factorable.
cdef double LEAST_SHIFT = 1e-12


@cython.final
cdef class ClusterNewton(Owner):
    """A cluster is the coefficients of one size, which is its level. Each is a ray.

    The free features are rays too, and come first. The clusters follow from the highest down.
    """

    def __init__(self, WorkingSet held, SortedPenalty penalty):
        self.held, self.penalty = held, penalty

    cdef double cost(self, Quadratic quadratic) noexcept nogil:
        """As of the last clusters found."""
        cdef int count = min(self.rays.count, self.held.size)
        return (quadratic.ray_gram_cost(count) + 2 * cholesky_cost(count)) / 2

    cdef int find_clusters(self) except -1 nogil:
        cdef int k, slot, end = 0, size = self.held.size
        cdef const int* features = self.held.features
        cdef Rays rays = new_rays(self, &self.room, size)
        cdef double level
        self.levels = reserve(self, &self.by_ray, 5 * <size_t>size + 1)
        self.wanted, self.pulls = self.levels + size, self.levels + 2 * <size_t>size
        for slot in range(size):
            if self.held.norm[slot] and not strength_of(self.penalty, features[slot]):
                rays.slots[end], rays.values[end] = slot, 1
                self.levels[end], self.pulls[end] = self.held.w[slot], 0
                end = rays.count = end + 1
                rays.starts[end] = end
        self.n_free = end
        cdef const double* x = self.penalty.gather(size, features, self.held.w, 1)
        cdef const int* order = self.penalty.rank(self.penalty.n_gathered, x)
        for k in range(self.penalty.n_gathered):
            level, slot = fabs(x[order[k]]), self.penalty.places[order[k]]
            if not level:
                break
            # Dividing by the factors has rounded the ties.
            if not k or level < (1 - 1e-14) * self.levels[rays.count - 1]:
                self.levels[rays.count], self.pulls[rays.count] = level, 0
                rays.count += 1
            rays.slots[end] = slot
            rays.values[end] = copysign(1 / factor_of(self.penalty, features[slot]), x[order[k]])
            self.pulls[rays.count - 1] -= self.penalty.alpha * self.penalty.weights[k]
            end = rays.starts[rays.count] = end + 1
        self.rays = rays
        return 0

    cdef int descend(self, Quadratic quadratic) except -1 nogil:
        """Step toward the best levels. Return whether the objective fell."""
        cdef size_t g, h, size = self.held.size
        cdef int entry
        self.find_clusters()
        cdef size_t count = self.rays.count
        if not 0 < count <= min(GRAM_LIMIT // 2, quadratic.design.n_rows) or (
            quadratic.ray_gram_cost(count) == INFINITY
        ):
            return False
        cdef double* gram = reserve(self, &self.matrices, 2 * count * count)
        quadratic.ray_gram(self.rays, gram)
        for g in range(count):
            gram[g * (count + 1)] *= 1 + LEAST_SHIFT
            for h in range(g):
                gram[g * count + h] = gram[h * count + g]
            self.pulls[g] += along(self.rays, g, self.held.v) + simd.dot(
                count, gram + g * count, self.levels)
        if not self.solve_in_order(gram):
            return False
        cdef double* point = reserve(self, &self.by_slot, 3 * size)
        memcpy(point, self.held.w, size * sizeof(double))
        for g in range(count):
            for entry in range(self.rays.starts[g], self.rays.starts[g + 1]):
                point[self.rays.slots[entry]] = self.wanted[g] * self.rays.values[entry]
        for g in range(size):
            point[size + g] = point[g] - self.held.w[g]
        return quadratic.try_step(self.penalty, point, point + size, point + 2 * size,
                                  MOST_HALVINGS)

    cdef int solve_in_order(self, double* gram) except -1 nogil:
        """Set `wanted`: solve, pool the neighbours that have crossed, and solve again.

        Returns whether that could be done. The pools' Gram and pulls take the place of the rays'.
        """
        cdef size_t g, h, ld = self.rays.count, count = ld, n_pools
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
            n_pools = pool(self.n_free, count, solution, firsts)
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
