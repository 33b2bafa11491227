"""Norms that do not split into blocks: the sorted L1 norm, and the nuclear norm."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, sqrt

from regcore._isa cimport simd
from regcore._memory cimport reserve
from regcore._penalty cimport (
    Piece, factor_of, is_penalised, rate_for, strength_of, term_conjugate, term_of, term_prox,
    term_scale,
)
from regcore._prox cimport (
    shrink_singular, shrink_sorted, singular_values, singular_work, sort_by_size,
)


cdef class Whole(Penalty):
    """alpha * norm(factor * w), over the penalised coordinates. There are no bounds.

    A subclass gives the norm, its dual and its proximal map, for the `n_gathered` entries of a
    vector, which it may overwrite. `prox`, `piece` and `nearest_subgradient` are right only for
    the other coordinates.
    """

    def __init__(self, layout):
        Penalty.__init__(self, layout, 0, 0)
        self.is_whole = self.is_curved = True
        self.places = self.ints(self.n_features)

    cdef double norm_of(self, double* x) except -1 nogil:
        pass

    cdef double dual_norm(self, double* x) except -1 nogil:
        pass

    cdef int shrink(self, double* x, double threshold) except -1 nogil:
        pass

    cdef double* gather(self, int count, const int* features, const double* x,
                        int power) except NULL nogil:
        """The penalised entries times their factors, or if `power` is -1 over them."""
        cdef int k, j
        cdef double* out = reserve(self, &self.gathered, count)
        self.n_gathered = 0
        for k in range(count):
            j = features[k] if features else k
            if is_penalised(self, j):
                self.places[self.n_gathered] = k
                out[self.n_gathered] = x[k] if not self.weighted else (
                    x[k] * self.factors[j] if power > 0 else x[k] / self.factors[j])
                self.n_gathered += 1
        return out

    cdef bint can_screen(self, int feature) noexcept nogil:
        return factor_of(self, feature) == INFINITY or strength_of(self, feature) == INFINITY

    cdef double least_alpha(self, const double* v) except -1 nogil:
        cdef double held = self.alpha
        self.alpha = 1
        cdef double* x = self.gather(self.n_features, NULL, v, -1)
        self.alpha = held
        # Rounding must not leave the first coefficients just short of their threshold.
        return self.dual_norm(x) * (1 + 1e-12) if self.n_gathered else 0

    cdef int fit_steps(self, int count, const int* features, double* steps) except -1 nogil:
        """The norm's map needs one step for all of factor * w."""
        cdef int k, place
        cdef double curvature = 0
        self.gather(count, features, steps, 1)
        for k in range(self.n_gathered):
            place = self.places[k]
            curvature += 1 / (steps[place] * factor_of(self, features[place]) ** 2)
        for k in range(self.n_gathered):
            place = self.places[k]
            steps[place] = self.n_gathered / (curvature * factor_of(self, features[place]) ** 2)
        return 0

    cdef int prox_all(self, int count, const int* features, double* z,
                      const double* steps) except -1 nogil:
        cdef int k
        cdef double* x = self.gather(count, features, z, 1)
        for k in range(count if self.n_gathered < count else 0):
            z[k] = term_prox(term_of(self, features[k]), z[k], steps[k])
        if not self.n_gathered:
            return 0
        k = self.places[0]
        self.shrink(x, self.alpha * steps[k] * factor_of(self, features[k]) ** 2)
        for k in range(self.n_gathered):
            z[self.places[k]] = x[k] / factor_of(self, features[self.places[k]])
        return 0

    cdef bint piece(self, int feature, double w, Piece* out) noexcept nogil:
        return not is_penalised(self, feature) and Penalty.piece(self, feature, w, out)

    cdef double value(self, int count, const int* features, const double* w) except? -1 nogil:
        cdef double* x = self.gather(count, features, w, 1)
        return self.alpha * self.norm_of(x) if self.n_gathered else 0

    cdef double dual_scale(self, int count, const int* features, const double* w,
                           const double* v) except -1 nogil:
        cdef double* x = self.gather(count, features, v, -1)
        cdef double pressure = self.dual_norm(x) if self.n_gathered else 0
        pressure *= 1 + DBL_EPSILON * (4 + sqrt(self.n_gathered))
        self.safe_theta = self.alpha / pressure if pressure > self.alpha else 1
        return self.scale_for_others(count, features, w, v, self.safe_theta)

    cdef double scale_for_others(self, int count, const int* features, const double* w,
                                 const double* v, double theta) noexcept nogil:
        cdef int k
        for k in range(count):
            if not is_penalised(self, features[k]):
                theta = term_scale(term_of(self, features[k]), w[k], v[k], theta)
        return theta

    cdef double conjugate(self, int count, const int* features, const double* w, const double* v,
                          double theta) except? -1 nogil:
        cdef int k
        cdef double total = 0 if theta <= self.safe_theta else INFINITY
        for k in range(count):
            if not is_penalised(self, features[k]):
                total += term_conjugate(term_of(self, features[k]), theta * v[k])
        return total


cdef class SortedPenalty(Whole):
    """The sum of falling weights times the sizes of the entries, largest first.

    A feature whose gradient is below the last weight surely rests, and `rise` says no more.
    """

    def __init__(self, layout, const double[::1] weights):
        Whole.__init__(self, layout)
        cdef int j, count = 0
        self.weights = weights
        for j in range(self.n_features):
            count += is_penalised(self, j)
        for j in range(self.n_features):
            if is_penalised(self, j):
                self.rise[j] = rate_for(factor_of(self, j) * weights[count - 1])

    cdef bint can_screen(self, int feature) noexcept nogil:
        return factor_of(self, feature) == INFINITY or strength_of(self, feature) > 0

    cdef int* rank(self, int count, const double* x) except NULL nogil:
        """The places of the entries, by falling size."""
        cdef double* work = reserve(self, &self.work, 4 * <size_t>count + 8)
        sort_by_size(count, x, <int*>work, work + count)
        return <int*>work

    cdef double norm_of(self, double* x) except -1 nogil:
        cdef int k, count = 0
        cdef double total = 0
        for k in range(self.n_gathered):
            x[count] = x[k]
            count += x[k] != 0
        cdef const int* order = self.rank(count, x)
        for k in range(count):
            total += self.weights[k] * fabs(x[order[k]])
        return total

    cdef double dual_norm(self, double* x) except -1 nogil:
        cdef int k
        cdef const int* order = self.rank(self.n_gathered, x)
        cdef double pulls = 0, weights = 0, most = 0
        for k in range(self.n_gathered):
            pulls, weights = pulls + fabs(x[order[k]]), weights + self.weights[k]
            most = max(most, pulls / weights)
        return most

    cdef int shrink(self, double* x, double threshold) except -1 nogil:
        shrink_sorted(self.n_gathered, x, &self.weights[0], threshold,
                      reserve(self, &self.work, 4 * <size_t>self.n_gathered + 8))
        return 0


@cython.final
cdef class NuclearPenalty(Whole):
    """The sum of the singular values of the matrix with a row for each feature."""

    cdef int n_outputs

    def __init__(self, layout):
        Whole.__init__(self, layout)
        self.n_outputs = layout.n_outputs

    cdef double* room(self) except NULL nogil:
        """For the singular values, and after them the work of finding them."""
        return reserve(self, &self.work, self.n_outputs + singular_work(
            self.n_gathered // self.n_outputs, self.n_outputs))

    cdef double* spectrum(self, const double* x) except NULL nogil:
        cdef double* values = self.room()
        check(singular_values(self.n_gathered // self.n_outputs, self.n_outputs, x, values,
                              values + self.n_outputs))
        return values

    cdef double norm_of(self, double* x) except -1 nogil:
        return simd.sum(min(self.n_outputs, self.n_gathered // self.n_outputs), self.spectrum(x))

    cdef double dual_norm(self, double* x) except -1 nogil:
        return self.spectrum(x)[0]

    cdef int shrink(self, double* x, double threshold) except -1 nogil:
        return check(shrink_singular(self.n_gathered // self.n_outputs, self.n_outputs, x,
                                     threshold, self.room()))


cdef int check(int status) except -1 nogil:
    if status < 0:
        with gil:
            raise FloatingPointError("a singular value decomposition failed: rescale X or y")
    return 0
