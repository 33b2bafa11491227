"""A sparse X by rows, with no detour through its columns, for a plain ridge penalty."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from regcore._svm import describe
from regcore._validation import Floats, Mask
from regcore.solvers._problem import Problem

# Of a column's mean square, if it is left uncentred.
_LARGEST_MEAN_SHARE = 0.99
_LARGEST_SQUARE = 1e100


class StoredRows(NamedTuple):
    """Z = X * gains, under which the penalty is |u|^2 / 2 for u = w / gains.

    `squares` are the |z_i|^2. The columns that are `movable` are neither empty nor excluded.
    """

    Z: Any
    squares: Floats
    gains: Floats
    movable: Mask


def stored_rows(problem: Problem, X: Any) -> StoredRows | None:
    """For X in CSR. None unless its entries are ordinary and need no centring."""
    weights, factors = problem.shares(), problem.penalty_factors()
    squares, means, mean_squares = describe(X, weights)
    is_ordinary = mean_squares < _LARGEST_SQUARE
    is_ordinary &= means * means <= _LARGEST_MEAN_SHARE * mean_squares
    if not (is_ordinary.all() and mean_squares.max() > 1 / _LARGEST_SQUARE and weights.all()):
        return None
    values, features = X.data[: X.nnz], X.indices[: X.nnz]
    movable = (mean_squares > 0) & (factors < np.inf)
    if problem.factors is None and not problem.standardize:
        return StoredRows(X, squares, factors, movable)
    is_faint = mean_squares < 1 / _LARGEST_SQUARE
    if factors.min() < 1 / _LARGEST_SQUARE or values[is_faint.take(features)].any():
        return None
    gains = 1 / np.sqrt(factors)
    if problem.standardize:
        gains /= np.sqrt(np.where(is_faint, 1, mean_squares - means * means))
    Z = sparse.csr_array((values * gains.take(features), features, X.indptr), X.shape)
    return StoredRows(Z, describe(Z, weights)[0], gains, movable)
