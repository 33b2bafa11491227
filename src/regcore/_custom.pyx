"""A separable penalty that is written in Python, and so is called on whole arrays."""

cimport cython
from libc.math cimport INFINITY, NAN, fabs

import numpy as np

from regcore._penalty cimport (
    Piece, Term, factor_of, is_penalised, rate_for, set_rates, strength_of, term_of, term_piece,
)
from regcore._prox cimport clip
from regcore._whole cimport Whole


@cython.final
cdef class PythonPenalty(Whole):
    """sum_j factor_j * P(w_j), within bounds. `calls` makes the calls of P's methods."""

    def __init__(self, layout, calls):
        Whole.__init__(self, layout)
        self.calls, self.is_convex, self.tuned_alpha = calls, calls.has_conjugate, NAN
        self.slopes, self.curvatures = self.doubles(self.n_features), self.doubles(self.n_features)

    cdef tuple penalised(self, int count, const int* features):
        """The places of the penalised features among these, and their factors."""
        cdef int k, j, n_found = 0
        cdef Py_ssize_t[::1] places = np.empty(count, np.intp)
        cdef double[::1] factors = np.empty(count)
        for k in range(count):
            j = features[k] if features else k
            if is_penalised(self, j) and (features or self.norm[j]):
                places[n_found], factors[n_found] = k, factor_of(self, j)
                n_found += 1
        return places.base[:n_found], factors.base[:n_found]

    cdef tuple lone_steps(self):
        """As `penalised` for all features, and factor * step for a move in each alone."""
        cdef double held = self.alpha
        self.alpha = 1
        places, factors = self.penalised(self.n_features, NULL)
        self.alpha = held
        curvatures = self.loss_curvature * array_of(self.n_features, self.norm)[places] ** 2
        return places, factors, factors / curvatures

    cdef tuple bounds_of(self, int count, const int* features, places):
        if not self.bounded:
            return -INFINITY, INFINITY
        chosen = np.asarray(<int[:count]><int*>features)[places]
        return np.asarray(self.lower)[chosen], np.asarray(self.upper)[chosen]

    # ---- Screening

    cdef bint can_screen(self, int feature) noexcept nogil:
        return self.rests_at_zero(feature) and (
            factor_of(self, feature) == INFINITY or strength_of(self, feature) > 0)

    cdef int tune(self, double alpha) except -1 nogil:
        cdef int k, j
        cdef double held = self.alpha
        cdef const Py_ssize_t[::1] chosen
        cdef const double[::1] thresholds
        if not 0 < alpha < INFINITY or (
            alpha == self.tuned_alpha and self.loss_curvature == self.tuned_curvature
        ):
            return 0
        self.tuned_alpha, self.tuned_curvature = alpha, self.loss_curvature
        with gil:
            chosen, factors, steps = self.lone_steps()
            thresholds, self.alpha = factors * self.calls.thresholds(steps, alpha) / alpha, 1
            for k in range(chosen.shape[0]):
                j = chosen[k]
                set_rates(self, j, term_of(self, j), rate_for(thresholds[k]))
        self.alpha = held
        return 0

    cdef double least_alpha(self, const double* v) except -1 nogil:
        with gil:
            places, factors, steps = self.lone_steps()
            pulls = array_of(self.n_features, v)[places] / factors
            if self.bounded:
                pulls *= np.where(pulls > 0, np.asarray(self.upper)[places] > 0,
                                  np.asarray(self.lower)[places] < 0)
            return self.calls.least_alpha(pulls, steps)

    # ---- Steps

    cdef int fit_steps(self, int count, const int* features, double* steps) except -1 nogil:
        return 0

    cdef int prox_all(self, int count, const int* features, double* z,
                      const double* steps) except -1 nogil:
        cdef int k
        cdef Term g
        with gil:
            places, factors = self.penalised(count, features)
            if len(places):
                w = array_of(count, z)
                w[places] = self.calls.prox(w[places], array_of(count, steps)[places] * factors,
                                            self.alpha, *self.bounds_of(count, features, places))
        for k in range(count):
            g = term_of(self, features[k])
            z[k] = clip(z[k], g.lower, g.upper)
        return 0

    cdef int find_pieces(self, int count, const int* features, const double* w) except -1:
        """Estimate the derivatives at w. They may propose a step, but must prove nothing."""
        places, factors = self.penalised(count, features)
        if len(places):
            chosen, at = np.asarray(<int[:count]><int*>features)[places], array_of(count, w)[places]
            with np.errstate(all="ignore"):
                array_of(self.n_features, self.slopes)[chosen] = (
                    factors * self.calls.slopes(at, self.alpha))
                array_of(self.n_features, self.curvatures)[chosen] = (
                    factors * self.calls.curvatures(np.where(at, at, 1), self.alpha))
        self.has_pieces = True
        return 0

    cdef bint piece(self, int feature, double w, Piece* out) noexcept nogil:
        if not (self.has_pieces and is_penalised(self, feature)):
            return Whole.piece(self, feature, w, out)
        if not term_piece(term_of(self, feature), w, True, out):
            return False
        out.slope, out.curvature = self.slopes[feature], self.curvatures[feature]
        return fabs(out.slope) + fabs(out.curvature) < INFINITY

    # ---- The certificate

    cdef double value(self, int count, const int* features, const double* w) except? -1 nogil:
        with gil:
            places, factors = self.penalised(count, features)
            if not len(places):
                return 0
            return self.calls.total("value", array_of(count, w)[places], factors, self.alpha)

    cdef tuple split(self, int count, const int* features, const double* w, const double* v):
        """Write v = factors * u + n, where n presses against the bounds that w is on.

        Returns the factors, u and n.w. Then g*(v) is at most n.w plus the unbounded conjugate.
        """
        places, factors = self.penalised(count, features)
        if not len(places):
            return factors, factors, 0
        at, pulls = array_of(count, w)[places], array_of(count, v)[places]
        lower, upper = self.bounds_of(count, features, places)
        u = pulls / factors
        if (is_pressed := (at == lower) | (at == upper)).any():
            slopes = self.calls.slopes(at, self.alpha)
            is_pressed &= at == np.where(u > slopes, upper, lower)
            u = np.where(is_pressed, slopes, u)
        return factors, u, (pulls - factors * u) @ at

    cdef double dual_scale(self, int count, const int* features, const double* w,
                           const double* v) except -1 nogil:
        with gil:
            self.safe_theta = self.calls.dual_scale(self.split(count, features, w, v)[1],
                                                    self.alpha)
        return self.scale_for_others(count, features, w, v, self.safe_theta)

    cdef double conjugate(self, int count, const int* features, const double* w, const double* v,
                          double theta) except? -1 nogil:
        cdef double total = Whole.conjugate(self, count, features, w, v, theta)
        with gil:
            factors, u, pressed = self.split(count, features, w, v)
            if len(u) and total < INFINITY:
                total += theta * pressed + self.calls.total(
                    "conjugate", theta * u, factors, self.alpha)
        return total


cdef object array_of(int count, const double* values):
    return np.asarray(<double[:count]><double*>values)
