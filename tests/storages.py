"""The forms in which users hold X."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse


def names(X):
    return [f"c{j}" for j in range(X.shape[1])]


def with_int64(X, kind):
    X = kind(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def in_shuffled_halves(X, kind):
    """Every entry stored twice, and the indices out of order."""
    X = kind(X)
    majors = np.tile(np.repeat(np.arange(len(X.indptr) - 1), np.diff(X.indptr)), 2)
    order = np.lexsort((np.random.default_rng(0).random(len(majors)), majors))
    parts = np.tile(X.data / 2, 2)[order], np.tile(X.indices, 2)[order], 2 * X.indptr
    return kind(parts, shape=X.shape)


def snapshot(X):
    if isinstance(X, pd.DataFrame):
        return X.to_dict(), X.dtypes.tolist()
    return pickle.dumps(vars(X) if sparse.issparse(X) else X)


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


FORMS = {
    "list": np.ndarray.tolist,
    "row slice": lambda X: X.repeat(2, axis=0)[::2],
    "column slice": lambda X: np.hstack([X, X])[:, : X.shape[1]],
    "Fortran slice": lambda X: np.asfortranarray(np.vstack([X, X]))[: len(X)],
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "reversed rows": lambda X: X[::-1].copy()[::-1],
    "unaligned": unaligned,
    "masked": np.ma.masked_array,
    "pandas": lambda X: pd.DataFrame(X, columns=names(X)),
    "pandas mixed": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "f4", 2: object, 3: "i1"}),
    "pandas sparse": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "pandas part sparse": lambda X: pd.DataFrame(X).astype({1: pd.SparseDtype(float, 0)}),
    "pandas narrow": lambda X: pd.DataFrame(X.astype("f4")).astype({1: "i2"}),
    "polars": lambda X: pl.DataFrame(X, names(X), orient="row"),
    "polars mixed": lambda X: pl.DataFrame(X, names(X), orient="row").cast({"c0": pl.Int8}),
    "csr int64": lambda X: with_int64(X, sparse.csr_array),
    "csc int64": lambda X: with_int64(X, sparse.csc_matrix),
    "csr halves": lambda X: in_shuffled_halves(X, sparse.csr_matrix),
    "csc halves": lambda X: in_shuffled_halves(X, sparse.csc_array),
    "coo halves": lambda X: in_shuffled_halves(X, sparse.csr_array).tocoo(),
    "csc float32": lambda X: sparse.csc_array(X.astype("f4")),
    "csr integer": lambda X: sparse.csr_array(X.astype("i2")),
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ["f2", "f4", "g", ">f8", "i1", "i8", "O"]
    },
    **{
        f"{form}_{kind}": getattr(sparse, f"{form}_{kind}")
        for form in ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"]
        for kind in ["array", "matrix"]
    },
}
