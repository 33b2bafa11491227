"""The linear predictor on new data."""

import math
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from regcore import _in_place
from regcore._categories import Levels
from regcore._matrix import (
    MOST_PER_AXIS,
    Names,
    canonical_columns,
    check_new_rows,
    compressed_parts,
    is_sparse,
    read_matrix,
)
from regcore._products import as_panels, as_table, sparse_times_panels, sparse_times_table
from regcore._team import Team
from regcore._threads import blas_thread_count, product_cost
from regcore._validation import Floats, check_finite

# Other types are widened to float64, and chosen rows are gathered, this many entries at a time.
_BLOCK_ENTRIES = 2**16
# With fewer vectors than this, most of a panel would be padding.
FEWEST_IN_PANELS = 4
# With more, BLAS repays its repacking, and panels their padding.
_MOST_VECTORS = 15
# On a sparse matrix with fewer, the kernels do not repay the call.
_FEWEST_ENTRIES = 2**14
# In nanoseconds.
_WORTH_THREADS = 5e5


def read_new_rows(X: Any, n_features: int, fitted_names: Names, levels: Levels) -> Any:
    matrix, names = read_matrix(X, levels)
    check_new_rows(matrix.shape[1], names, n_features, fitted_names)
    return matrix


class SparseMultiplier:
    """Gives matrix[rows] @ vectors.T for any run of rows."""

    def __init__(self, matrix: sparse.csr_array, vectors: NDArray[Any]) -> None:
        self._matrix, self._vectors = matrix, vectors
        self._in_panels = len(vectors) >= FEWEST_IN_PANELS and vectors.dtype == np.float64
        if self._in_panels:
            self._parts, self._panels = compressed_parts(matrix), as_panels(vectors.T)

    def __call__(self, rows: slice) -> NDArray[Any]:
        if not self._in_panels:
            return np.asarray(self._matrix[rows] @ self._vectors.T)
        values, indices, starts = self._parts
        starts = starts[rows.start : rows.stop + 1]
        return sparse_times_panels(values, indices, starts, self._panels)[:, : len(self._vectors)]


def for_products(X: Any) -> Any:
    # Other types sum their duplicates in their own arithmetic, as in the fit.
    is_odd = is_sparse(X) and (X.format not in ("csr", "csc") or X.dtype.kind != "f")
    return canonical_columns(X) if is_odd else X


def multiply(X: Any, coef: Any) -> Floats:
    """X @ coef.T in float64, for a matrix from `read_matrix`; `coef` may be sparse."""
    X = for_products(X)
    if is_sparse(coef) and 4 * coef.nnz > math.prod(coef.shape) and not is_sparse(X):
        # That is cheaper than gathering columns and then checking all of X.
        coef = coef.toarray()
    with np.errstate(invalid="ignore"):
        result = multiply_rows(X, None, coef)
    # A NaN or infinity in X reaches the product through any stored coefficient, even a zero.
    if is_sparse(coef) or not np.isfinite(result).all():
        check_finite("X", X.data if is_sparse(X) else X)
    return result


def multiply_rows(X: Any, rows: NDArray[Any] | None, coef: Any) -> Floats:
    """X[rows] @ coef.T, or all rows for None. Reads only the columns that a sparse `coef` uses."""
    used = None
    if is_sparse(coef):
        used, coef = without_empty_columns(coef)
    if is_sparse(X):
        X = X if used is None else X[:, used]
        X = X if rows is None else X[rows]
        return _multiply_sparse(X, coef)
    if rows is None and used is None and _suits_kernels(X, coef):
        return _multiply_in_place(X, coef)
    if rows is None and used is None and X.dtype == np.float64:
        return np.asarray(X @ coef.T)
    n_rows, height = len(X if rows is None else rows), max(64, _BLOCK_ENTRIES // X.shape[1])
    product = np.empty((n_rows, *coef.shape[:-1]))
    for start in range(0, n_rows, height):
        run = slice(start, start + height)
        if rows is None:
            block = X[run] if used is None else X[run, used]
        else:
            block = X[rows[run]] if used is None else X[rows[run, None], used]
        np.matmul(block, coef.T, out=product[run])
    return product


def _multiply_sparse(X: Any, coef: Floats) -> Floats:
    vectors = np.atleast_2d(coef)
    if len(vectors) > _MOST_VECTORS:
        return SparseMultiplier(X.tocsr(), coef)(slice(0, X.shape[0]))
    # A table for several vectors takes longer to fill than a few entries do to multiply.
    is_scant = X.nnz < _FEWEST_ENTRIES or (len(vectors) > 1 and X.shape[1] > X.nnz)
    if X.format != "csr" or is_scant or X.shape[1] > MOST_PER_AXIS:
        return np.asarray(X @ coef.T, np.float64)
    product = sparse_times_table(*compressed_parts(X), as_table(vectors))
    return product[:, : len(vectors)] if coef.ndim == 2 else product[:, 0]


def _suits_kernels(X: NDArray[Any], coef: Floats) -> bool:
    """BLAS would need a widened copy of float32, and repacks X for as few as two vectors."""
    n_vectors = coef.size // X.shape[1]
    is_faster = X.dtype == np.float32 or (X.dtype == np.float64 and n_vectors > 1)
    is_readable = X.flags.forc and X.flags.aligned and max(X.shape) <= MOST_PER_AXIS
    return is_faster and is_readable and 0 < n_vectors <= _MOST_VECTORS and X.size > _BLOCK_ENTRIES


def _multiply_in_place(X: NDArray[Any], coef: Floats) -> Floats:
    vectors = np.require(np.atleast_2d(coef), np.float64, ["C", "A"])
    n_rows, n_features = X.shape
    out = np.zeros((len(vectors), n_rows))
    cost = product_cost(n_rows, n_features, len(vectors))
    with closing(Team(blas_thread_count() if cost > _WORTH_THREADS else 1)) as team:
        bands = _in_place.bands(n_rows, n_features, team)
        team.map(partial(_in_place.add_times_each, X, vectors, out), bands, cost)
    return out.T if coef.ndim == 2 else out[0]


def without_empty_columns(coef: sparse.csr_array) -> tuple[NDArray[np.intc] | None, Floats]:
    """The columns that have entries, or None for all; and those columns as a dense array."""
    is_used = np.zeros(coef.shape[1], bool)
    is_used[coef.indices] = True
    used = np.flatnonzero(is_used).astype(np.intc)
    if len(used) == len(is_used):
        return None, coef.toarray()
    positions = np.empty(len(is_used), coef.indices.dtype)
    positions[used] = np.arange(len(used))
    parts = coef.data, positions[coef.indices], coef.indptr
    return used, sparse.csr_array(parts, shape=(coef.shape[0], len(used))).toarray()


def coefficient_rows(values: Floats, features: Any, starts: Any, n_features: int) -> Any:
    """Compressed rows as a CSR matrix; or if `features` is None, the dense array `values`."""
    if features is None:
        return values
    # A copy, since SciPy sorts in place.
    return sparse.csr_array((values, features, starts), (len(starts) - 1, n_features), copy=True)
