"""A smooth function and a proximal map that are written in Python, as the solver sees them."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, fabs, isfinite
from libc.string cimport memcpy

import numpy as np

from regcore._layout import Layout
from regcore._penalty cimport Penalty

cdef object empty = np.empty, ndarray = np.ndarray, FLOAT64 = np.dtype(np.float64)


@cython.final
cdef class Function(Smooth):
    """fun(w) -> (value, gradient), whose flat entry places[k] is the solver's coordinate k.

    `read` checks and converts any result that is not plainly right.
    """

    def __init__(self, fun, read, tuple shape, const Py_ssize_t[::1] places):
        self.fun, self.read, self.shape, self.places = fun, read, shape, places
        self.size, self.rounding, self.grain = places.shape[0], 4096 * DBL_EPSILON, 4 * DBL_EPSILON
        self.pull, self.new_pull = self.zeros(self.size), self.zeros(self.size)

    cdef object shaped(self, const double* point):
        """A new array, which the caller's code may keep or change."""
        cdef int k
        flat = empty(self.size)
        cdef double[::1] entries = flat
        for k in range(self.size):
            entries[self.places[k]] = point[k]
        return flat if len(self.shape) == 1 else flat.reshape(self.shape)

    cdef int evaluate(self, const double* point) except -1:
        cdef int k
        cdef bint is_finite = True
        PyErr_CheckSignals()
        self.n_calls += 1
        result = self.fun(self.shaped(point))
        if is_plain(result, self.shape):
            self.value, gradient = result
        else:
            self.value, gradient, is_single = self.read(result, self.shape, self.n_calls == 1)
            if is_single:
                self.rounding = self.grain = 16 * FLT_EPSILON
            if self.value == INFINITY:
                return 0
        cdef const double[::1] entries = gradient.ravel()
        for k in range(self.size):
            self.new_pull[k] = -entries[self.places[k]]
            is_finite &= fabs(self.new_pull[k]) < INFINITY
        if not is_finite:
            self.read(result, self.shape, self.n_calls == 1)
        return 0

    cdef double attempt(self, const double* point, const double* step) except? -1 nogil:
        """The curvature comes from gradients, since near a minimum the values cancel."""
        cdef int k
        cdef double curvature = 0
        with gil:
            self.evaluate(point)
        if self.value == INFINITY:
            return INFINITY
        for k in range(self.size):
            curvature += (self.pull[k] - self.new_pull[k]) * step[k]
        return curvature


cdef bint is_plain(result, shape) except -1:
    if type(result) is not tuple or len(result) != 2:
        return False
    value, gradient = result
    return (isinstance(value, float) and isfinite(value) and type(gradient) is ndarray
            and gradient.dtype is FLOAT64 and gradient.shape == shape)


@cython.final
cdef class MappedPenalty(Penalty):
    """Given by prox(v, step) and value(w), on flat arrays. A step is a multiple of `metric`,
    which by default is all ones.
    """

    cdef object map, measure
    cdef const double[::1] metric

    def __init__(self, int size, prox, value, bint is_convex, metric=None):
        Penalty.__init__(self, Layout(size), 0, 0)
        self.map, self.measure, self.is_convex = prox, value, is_convex
        self.metric = np.ones(size) if metric is None else metric

    cdef int fit_steps(self, int count, const int* features, double* steps) except -1 nogil:
        memcpy(steps, &self.metric[0], count * sizeof(double))
        return 0

    cdef int prox_all(self, int count, const int* features, double* z,
                      const double* steps) except -1 nogil:
        cdef const double[::1] w
        with gil:
            w = self.map(copy_of(count, z), steps[0] / self.metric[0])
            memcpy(z, &w[0], count * sizeof(double))
        return 0

    cdef double value(self, int count, const int* features, const double* w) except? -1 nogil:
        with gil:
            return 0.0 if self.measure is None else self.measure(copy_of(count, w))


cdef object copy_of(int count, const double* values):
    array = empty(count)
    cdef double[::1] entries = array
    memcpy(&entries[0], values, count * sizeof(double))
    return array
