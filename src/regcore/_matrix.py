"""X as users hold it, turned into one of the two forms that the kernels read."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from regcore import _lapack
from regcore._categories import Levels, encode, encoded_names, is_frame, select
from regcore._elsewhere import refuse_if_elsewhere
from regcore._validation import Floats, Indices, as_numbers, check_finite

type Matrix = NDArray[Any] | sparse.csc_array
type Names = tuple[str, ...] | None

# BLAS counts in 32 bits; the margin leaves room for padding.
MOST_PER_AXIS = 2**31 - 2**16
# What a fit's work arrays take beside X for each output, rounded up.
_BYTES_PER_ROW, _BYTES_PER_FEATURE = 96, 192
_FEWEST_COMPRESSED, _COMPRESSED_SHARE = 2**18, 0.25


def is_sparse(X: Any) -> bool:
    return sparse.issparse(X)


def read_matrix(X: Any, levels: Levels = None) -> tuple[Any, Names]:
    """X as a real two-dimensional array or sparse matrix, copied only if it must be; its names.

    A frame's categorical columns must be those of `levels`.
    """
    refuse_if_elsewhere(X)
    if type(X) is not np.ndarray and hasattr(X, "collect_schema") and hasattr(X, "collect"):
        raise TypeError("X is a lazy frame: call its collect() first")
    names = names_of(X, levels)
    if levels and is_frame(X):
        X = _read_categorical(X, levels)
    elif is_frame(X):
        X = _read_pandas(X) if hasattr(X, "iloc") else _read_polars(X)
    if type(X) is np.ndarray or not is_sparse(X):
        X = as_numbers("X", X)
    else:
        as_numbers("X", np.empty(0, X.dtype))
        _check_indices(X)
    check_shape(X.shape)
    return X, names


def check_shape(shape: tuple[Any, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be two-dimensional, not shape {shape}. Reshape your data: "
            "X.reshape(-1, 1) is one feature, and X.reshape(1, -1) is one row"
        )
    if 0 in shape:
        lacking = "feature" if shape[0] else "sample"
        raise ValueError(f"X has 0 {lacking}(s) (shape={shape}) while a minimum of 1 is required.")


def names_of(X: Any, levels: Levels) -> Names:
    """The features' names, if X is a frame that has a string for each."""
    if not is_frame(X):
        return None
    if levels:
        return encoded_names(levels)
    names = tuple(X.columns.tolist() if hasattr(X, "iloc") else X.columns)
    return names if all(issubclass(kind, str) for kind in set(map(type, names))) else None


def for_kernels(X: Any) -> Matrix:
    """A dense float array with a contiguous axis, or float64 columns in canonical order."""
    if not isinstance(X, np.ndarray):
        _check_size(X.shape, 12 * X.nnz)
        return canonical_columns(X)
    if X.dtype in (np.float64, np.float32) and X.flags.aligned and _has_contiguous_axis(X):
        _check_size(X.shape, 0)
        return X
    dtype = np.dtype(np.float32 if np.can_cast(X.dtype, np.float32) else np.float64)
    _check_size(X.shape, dtype.itemsize * X.size)
    return np.array(X, dtype, order="F" if X.flags.f_contiguous else "C")


def _check_size(shape: tuple[int, ...], copied_bytes: int) -> None:
    if max(shape) > MOST_PER_AXIS:
        raise ValueError(
            f"X has shape {shape}, but 32-bit BLAS sizes allow {MOST_PER_AXIS:,} on each axis"
        )
    if (
        n_bytes := _BYTES_PER_ROW * shape[0] + _BYTES_PER_FEATURE * shape[1] + copied_bytes
    ) > 2**27:
        check_memory(n_bytes, f"X of shape {shape}")


def check_outputs(count: int, shape: tuple[int, ...], name: str) -> None:
    """That a solver can hold so many targets or classes at once."""
    if count * max(shape) > MOST_PER_AXIS:
        raise ValueError(f"{count:,} {name} are too many for X of shape {shape}")
    n_bytes = count * (_BYTES_PER_ROW * shape[0] + _BYTES_PER_FEATURE * shape[1] + 40 * count)
    check_memory(n_bytes, f"a fit of {count:,} {name}")


def check_memory(n_bytes: int, what: str) -> None:
    """Refuse at once what a system that overcommits would grant, and then kill the process for."""
    if hasattr(os, "sysconf"):
        installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if n_bytes > installed:
            raise MemoryError(
                f"{what} needs {n_bytes / 2**30:,.0f} GiB of memory, "
                f"and this machine has {installed / 2**30:,.0f} GiB"
            )


def describe_feature(index: int, names: Names) -> str:
    return f"column {names[index]!r}" if names else f"column {index}"


def _has_contiguous_axis(X: NDArray[Any]) -> bool:
    down, across = X.strides
    return X.flags.forc or (X.itemsize in (down, across) and min(*X.shape, down, across) > 1)


def _read_categorical(frame: Any, levels: Levels) -> Any:
    assert levels
    names = tuple(map(str, frame.columns))
    check_new_rows(len(names), names, len(levels), tuple(name for name, _ in levels))
    if not len(frame):
        return np.empty((0, len(names)))
    others = [k for k, (_, own) in enumerate(levels) if own is None]
    return encode(frame, levels, read_matrix(select(frame, others))[0] if others else None)


def check_new_rows(n_features: int, names: Names, n_fitted: int, fitted_names: Names) -> None:
    if n_features != n_fitted:
        raise ValueError(f"X has {n_features} features, but the fit has {n_fitted}")
    if names and fitted_names and names != fitted_names:
        found, wanted = next((a, b) for a, b in zip(names, fitted_names, strict=True) if a != b)
        raise ValueError(f"X has column {found!r} where the fit has {wanted!r}")


def _refuse_column(name: object, dtype: object) -> None:
    is_text = str(dtype).lower().startswith(("str", "object", "large_str"))
    advice = ". To fit its levels, make it categorical" if is_text else ""
    raise ValueError(f"X column {name!r} has type {dtype}, where numbers are needed{advice}")


def _read_pandas(frame: Any) -> Any:
    dtypes = set(frame.dtypes)
    if any(dtype.kind not in "fiub" for dtype in dtypes):
        for name, column in frame.items():
            is_other = column.dtype.kind not in "fiub" and column.dtype != object
            if is_other or (column.dtype == object and any(isinstance(x, str) for x in column)):
                _refuse_column(name, column.dtype)
            as_numbers(f"X column {name!r}", column)
    if any(map(_is_sparse_dtype, dtypes)):
        return _sparse_columns(frame)
    if not dtypes or not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame.to_numpy(np.float64, na_value=np.nan)
    if len(dtypes) == 1:
        return frame.to_numpy()
    is_single = all(np.can_cast(dtype, np.float32) for dtype in dtypes)
    return frame.to_numpy(np.float32 if is_single else np.float64, na_value=np.nan)


def _is_sparse_dtype(dtype: Any) -> bool:
    fill_value = getattr(dtype, "fill_value", None)
    return bool(np.isscalar(fill_value) and fill_value == 0)


def _sparse_columns(frame: Any) -> sparse.csc_array:
    """A pandas frame with some sparse columns, as indicators beside a few numbers often are."""
    rows, values = [], []
    for _, column in frame.items():
        if _is_sparse_dtype(column.dtype):
            rows.append(column.array.sp_index.indices)
            values.append(column.array.sp_values)
        else:
            rows.append(np.arange(len(frame), dtype=np.intc))
            values.append(column.to_numpy(np.float64, na_value=np.nan))
    parts = np.concatenate(values, dtype=np.float64), np.concatenate(rows)
    return sparse.csc_array((*parts, np.cumsum([0, *map(len, rows)])), shape=frame.shape)


def _read_polars(frame: Any) -> Any:
    kinds: list[Any] = list(map(type, frame.dtypes))
    if others := [k for k in set(kinds) if not (k.is_numeric() or k.__name__ == "Boolean")]:
        first = min(map(kinds.index, others))
        _refuse_column(frame.columns[first], frame.dtypes[first])
    return frame.to_numpy()


def _check_indices(X: Any) -> None:
    """SciPy trusts its index arrays, and would crash on bad ones."""
    if X.format == "coo":
        indices = list(zip(X.coords, X.shape, strict=True))
        consistent = all(len(index) == len(X.data) for index in X.coords)
    elif X.format in ("csr", "csc", "bsr") and X.ndim == 2:
        shape = X.shape if X.format != "bsr" else tuple(np.floor_divide(X.shape, X.blocksize))
        n_major, n_minor = shape[::-1] if X.format == "csc" else shape
        starts = X.indptr
        consistent = (
            len(starts) == n_major + 1
            and starts[0] == 0
            and starts[-1] <= min(len(X.indices), len(X.data))
            and (starts[:-1] <= starts[1:]).all()
        )
        indices = [(X.indices[: starts[-1]], n_minor)] if consistent else []
    else:
        return
    if not consistent:
        raise ValueError("X is a malformed sparse matrix: its index arrays do not fit its data")
    for index, length in indices:
        # Read as unsigned, a negative index is a huge one.
        if index.size and index.view(f"u{index.itemsize}").max() >= length:
            raise ValueError(f"X has a sparse index out of range for its shape {X.shape}")


def canonical_columns(X: Any) -> sparse.csc_array:
    columns = X.tocsc()
    is_ours = columns is not X
    # A new wrapper neither trusts nor sets the flags that SciPy caches on the user's matrix.
    stop = columns.indptr[-1]
    parts = columns.data[:stop], columns.indices[:stop], columns.indptr
    columns = sparse.csc_array(parts, shape=X.shape)
    if not columns.has_canonical_format:
        columns = columns if is_ours else columns.copy()
        columns.sum_duplicates()
    columns.data = np.require(columns.data, np.float64, ["C", "A"])
    return columns


def as_plain_rows(X: Any) -> sparse.csr_array | None:
    """X itself, if it is float64 CSR of a size that kernels take. It may have duplicates."""
    if type(X) is np.ndarray or not (is_sparse(X) and X.format == "csr" and X.dtype == np.float64):
        return None
    _check_size(X.shape, 12 * X.nnz)
    return sparse.csr_array((X.data[: X.nnz], X.indices[: X.nnz], X.indptr), shape=X.shape)


def is_mostly_zeros(X: Matrix) -> bool:
    """Whether it is dense, and by a sample of its rows would multiply faster if it were not."""
    if not isinstance(X, np.ndarray) or X.size < _FEWEST_COMPRESSED:
        return False
    sample = X[:: 1 + len(X) // 100]
    return bool(np.count_nonzero(sample) < _COMPRESSED_SHARE * sample.size)


def compress(X: Any) -> sparse.csc_array:
    is_stored = X != 0
    places = np.flatnonzero(is_stored)
    starts = np.searchsorted(places, X.shape[1] * np.arange(len(X) + 1))
    rows = sparse.csr_array((X[is_stored], places % X.shape[1], starts), shape=X.shape)
    return canonical_columns(rows)


def compressed_parts(X: Any) -> tuple[Floats, Indices, NDArray[np.int64]]:
    """The values, indices and starts of CSR or CSC storage, in the types that kernels read."""
    values = np.require(X.data, np.float64, ["C", "A"])
    return values, np.require(X.indices, np.intc, ["C", "A"]), X.indptr.astype(np.int64)


def as_semidefinite(name: str, value: Any) -> Floats:
    """A dense copy of a matrix that is symmetric and positive semidefinite to within rounding."""
    shape = value.shape if is_sparse(value) else as_numbers(name, value).shape
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise ValueError(f"{name} must be square, not shape {shape}")
    check_memory(48 * shape[0] ** 2, f"{name}, which is made dense,")
    given = as_numbers(name, value.toarray() if is_sparse(value) else value)
    matrix: Floats = np.array(given, np.float64, order="C")
    check_finite(name, matrix)
    rounding = np.finfo(given.dtype if given.dtype.kind == "f" else np.float64).eps
    slack = 4 * len(matrix) * float(rounding) * np.abs(matrix).max()
    if np.abs(matrix - matrix.T).max() > max(slack, 1e-10 * np.abs(matrix).max()):
        raise ValueError(f"{name} must be symmetric: for a penalty |Dw|^2 / 2, pass D.T @ D")
    matrix = (matrix + matrix.T) / 2
    if slack and not _lapack.factor(matrix + slack * np.eye(len(matrix))):
        raise ValueError(f"{name} must be positive semidefinite, but has a negative eigenvalue")
    return matrix
