"""The linear predictor on new data."""

from typing import Any

import numpy as np
from scipy import sparse

from regcore._matrix import Names, canonical_columns, is_sparse, read_matrix
from regcore._validation import Floats, check_finite

# Other types are widened to float64 this many entries at a time.
_BLOCK_ENTRIES = 2**16


def read_new_rows(X: Any, n_features: int, fitted_names: Names) -> Any:
    matrix, names = read_matrix(X)
    if matrix.shape[1] != n_features:
        raise ValueError(f"X has {matrix.shape[1]} features, but the fit has {n_features}")
    if names and fitted_names and names != fitted_names:
        found, wanted = next((a, b) for a, b in zip(names, fitted_names, strict=True) if a != b)
        raise ValueError(f"X has column {found!r} where the fit has {wanted!r}")
    return matrix


def multiply(X: Any, coef: Any) -> Floats:
    """X @ coef.T in float64, for a matrix from `read_matrix`; `coef` may be sparse."""
    if is_sparse(coef) and not is_sparse(X):
        X = sparse.csr_array(X.astype(np.float64, copy=False))
    if is_sparse(X):
        # Other types sum their duplicates in their own arithmetic, as in the fit.
        X = X if X.format in ("csr", "csc") and X.dtype.kind == "f" else canonical_columns(X)
        entries, product = X.data, X @ coef.T
        blocks = [product.toarray() if is_sparse(product) else product]
    else:
        entries = X
        n_rows = len(X) if X.dtype == np.float64 else max(64, _BLOCK_ENTRIES // X.shape[1])
        with np.errstate(invalid="ignore"):
            blocks = [X[row : row + n_rows] @ coef.T for row in range(0, len(X), n_rows)]
    result: Floats = np.concatenate(blocks, dtype=np.float64)
    # A NaN or infinity in X reaches the product through any stored coefficient, even a zero.
    if is_sparse(coef) or not np.isfinite(result).all():
        check_finite("X", entries)
    return result
