"""Factorisations in place and without the GIL, which SciPy's wrappers hold.

Matrices are row-major, and only their lower halves are read. To LAPACK those are upper halves.
"""

from libc.math cimport fabs, sqrt
from scipy.linalg.cython_lapack cimport dpocon, dpotrf, dsyevd, dsygvd, dtrtri

import numpy as np


def equilibrate(const double[:, ::1] matrix, const double[::1] shift, double least_size):
    """Scale matrix + diag(shift) to a diagonal of at most 1, in one pass over the lower half.

    Returns that half, the gains that scaled it, and its 1-norm or 1 if that is more. No gain is
    above that of a diagonal entry of `least_size`.
    """
    cdef int i, j, n = matrix.shape[0]
    cdef double[:, ::1] lower = np.zeros((n, n))
    cdef double[::1] gains = np.empty(n), sums = np.zeros(n)
    cdef double size, entry, total, norm = 1
    with nogil:
        for i in range(n):
            size = max(matrix[i, i] + shift[i], least_size)
            gains[i] = 1 / sqrt(size) if size > 0 else 1
            total = lower[i, i] = (matrix[i, i] + shift[i]) * gains[i] * gains[i]
            for j in range(i):
                entry = lower[i, j] = matrix[i, j] * gains[i] * gains[j]
                sums[j] += fabs(entry)
                total += fabs(entry)
            sums[i] = total
        for i in range(n):
            norm = max(norm, sums[i])
    return lower.base, gains.base, norm


def factor(double[:, ::1] matrix):
    """Replace the lower half by its Cholesky factor. False if it is not positive definite."""
    cdef int info = 0, n = matrix.shape[0]
    if n:
        with nogil:
            dpotrf("U", &n, &matrix[0, 0], &n, &info)
    return info == 0


def invert_factor(double[:, ::1] lower):
    """Replace a Cholesky factor by its inverse, and clear the upper half."""
    cdef int info, i, j, n = lower.shape[0]
    if n:
        with nogil:
            dtrtri("U", "N", &n, &lower[0, 0], &n, &info)
            for i in range(n):
                for j in range(i + 1, n):
                    lower[i, j] = 0


def inverse_norm(const double[:, ::1] lower):
    """An estimate of the 1-norm of a matrix's inverse, from its Cholesky factor."""
    cdef int info, n = lower.shape[0]
    cdef double one = 1, reciprocal = 0
    cdef double[::1] work = np.empty(3 * n)
    cdef int[::1] integers = np.empty(n, np.intc)
    if not n:
        return 0.0
    with nogil:
        dpocon("U", &n, <double*>&lower[0, 0], &n, &one, &reciprocal, &work[0], &integers[0], &info)
    return 1 / reciprocal if reciprocal > 0 else np.inf


def diagonalise(double[:, ::1] matrix, double[:, ::1] metric=None):
    """Replace the matrix by its eigenvectors, as rows, and return the eigenvalues in rising order.

    With a `metric` M, solve A v = value M v with v'Mv = 1, and replace M by its Cholesky factor.
    Returns None if M is not positive definite.
    """
    cdef int info = 0, kind = 1, n = matrix.shape[0]
    cdef int n_work = 2 * n * n + 70 * n + 1, n_integers = 5 * n + 3
    cdef double[::1] values = np.empty(n), work = np.empty(n_work)
    cdef int[::1] integers = np.empty(n_integers, np.intc)
    with nogil:
        if n and metric is None:
            dsyevd("V", "U", &n, &matrix[0, 0], &n, &values[0], &work[0], &n_work, &integers[0],
                   &n_integers, &info)
        elif n:
            dsygvd(&kind, "V", "U", &n, &matrix[0, 0], &n, &metric[0, 0], &n, &values[0], &work[0],
                   &n_work, &integers[0], &n_integers, &info)
    return None if info else values.base
