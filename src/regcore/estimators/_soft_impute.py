"""`SoftImpute`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from regcore._completion import Factors, Solution, complete, embed, observed_entries
from regcore._ledger import Status
from regcore._matrix import check_memory, is_sparse, read_matrix
from regcore._results import public
from regcore._threads import Threads, cuts
from regcore._validation import Floats, check_count, check_flag, check_number
from regcore.estimators._features import check_features, record_features
from regcore.solvers._solutions import warn_unconverged

_TILE_ENTRIES = 2**16


@public
class SoftImpute(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fills in missing entries from a matrix M of low rank.

    It minimises sum over observed entries of (x_ij - m_ij)^2 / 2 + alpha * |M|_*, where |M|_* is
    the sum of the singular values, and stops once `dual_gap_ <= tol * objective_`. NaN is missing;
    so is whatever a sparse matrix does not store. X is neither centred nor scaled.

    Args:
        alpha: The penalty. None is 0.05 times the least alpha that gives M = 0.
        max_rank: A cap on the rank. If it keeps the fit from the optimum, the fit warns.
        tol: The relative gap at which to stop.
        max_iter: The most outer iterations.
        warm_start: Whether to start from the last fit, if that had the same shape.
        n_threads: None for every core.

    Attributes:
        left_vectors_: U, (n_rows, rank_), in M = U @ diag(singular_values_) @ V.T.
        singular_values_: Positive, and largest first.
        right_vectors_: V, (n_features, rank_).
        rank_: That of M.
        alpha_: The alpha used.
        objective_: Its value at M.
        dual_gap_: An upper bound on `objective_` minus the optimum over all ranks.
        converged_: Whether that meets `tol`.
        n_iter_: The outer iterations taken.
    """

    left_vectors_: Floats
    singular_values_: Floats
    right_vectors_: Floats

    def __init__(
        self,
        alpha: float | None = None,
        *,
        max_rank: int | None = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
        warm_start: bool = False,
        n_threads: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.max_rank = max_rank
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_threads = n_threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find M, as factors. y is ignored."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> NDArray[Any]:
        """X as a dense array, with its missing entries taken from M. y is ignored."""
        rows, dtype = self._fit(X, fills=True)
        return self._filled(rows, self.left_vectors_ * self.singular_values_, dtype)

    def transform(self, X: Any) -> NDArray[Any]:
        """X as a dense array, with its missing entries taken from `embed(X) @ right_vectors_.T`."""
        rows, dtype = self._read_new(X, fills=True)
        return self._filled(rows, self._embed(rows), dtype)

    def embed(self, X: Any) -> Floats:
        """Each row's coordinates along `right_vectors_`, by a ridge fit to its observed entries.

        For the training rows they are `left_vectors_ * singular_values_`, as nearly as the fit is
        optimal.
        """
        return self._embed(self._read_new(X, fills=False)[0])

    def predict_entries(self, rows: ArrayLike, columns: ArrayLike) -> Floats:
        """M[rows, columns], for integer positions that broadcast together, without forming M."""
        check_is_fitted(self, "rank_")
        rows = _as_positions("rows", rows, len(self.left_vectors_))
        columns = _as_positions("columns", columns, len(self.right_vectors_))
        rows, columns = np.broadcast_arrays(rows, columns)
        entries = np.empty(rows.size)
        for run in cuts(rows.size, 1 + _TILE_ENTRIES // (1 + self.rank_)):
            left, right = self.left_vectors_[rows.flat[run]], self.right_vectors_[columns.flat[run]]
            entries[run] = (left * right) @ self.singular_values_
        return entries.reshape(rows.shape)[()]

    def _fit(self, X: Any, fills: bool = False) -> tuple[Any, Any]:
        alpha = None if self.alpha is None else check_number("alpha", self.alpha)
        tol, max_iter = check_number("tol", self.tol), check_count("max_iter", self.max_iter)
        max_rank = None if self.max_rank is None else check_count("max_rank", self.max_rank)
        rows, dtype = _read(X, fills)
        if not rows.nnz:
            raise ValueError("X has no observed entries: all are NaN, or none is stored")
        start = None
        if check_flag("warm_start", self.warm_start) and hasattr(self, "rank_"):
            last = Factors(self.left_vectors_, self.singular_values_, self.right_vectors_)
            start = last if (len(last.left), len(last.right)) == rows.shape else None
        # Each entry is met once for each term of M.
        with Threads(self.n_threads, rows.nnz * min(rows.shape), min(rows.shape)) as team:
            max_rank = min(max_rank or rows.nnz, *rows.shape)
            found, alpha = complete(rows, alpha, start, max_rank, tol, max_iter, team)
        record_features(self, X, rows.shape[1])
        self.left_vectors_, self.singular_values_, self.right_vectors_ = found.factors
        self.rank_, self.alpha_, self.n_iter_ = found.factors.rank, alpha, found.n_iter
        self.objective_, self.dual_gap_ = float(found.objective), float(found.gap)
        self.converged_ = found.status == Status.CONVERGED
        if not self.converged_:
            self._warn(found, depth=4 + fills)
        return rows, dtype

    def _warn(self, found: Solution, depth: int) -> None:
        if found.status == Status.OUT_OF_ITERATIONS:
            reason = f"max_iter={self.max_iter} was reached; raise it"
        elif found.is_capped:
            reason = f"max_rank={self.max_rank} is below the solution's rank; raise it, or alpha"
        else:
            reason = "it makes no further progress; raise tol or alpha, or centre and scale X"
        warn_unconverged(
            f"the fit at alpha={self.alpha_:.4g} did not converge: its gap is {found.gap:.3g}, "
            f"above tol * objective = {self.tol * found.objective:.3g}, and {reason}",
            depth,
        )

    def _read_new(self, X: Any, fills: bool) -> tuple[Any, Any]:
        check_is_fitted(self, "rank_")
        rows, dtype = _read(X, fills)
        check_features(self, X, rows)
        return rows, dtype

    def _embed(self, rows: Any) -> Floats:
        with Threads(self.n_threads, rows.nnz, self.rank_) as team:
            return embed(rows, self.singular_values_, self.right_vectors_, self.alpha_, team)

    def _filled(self, rows: Any, coordinates: Floats, dtype: Any) -> NDArray[Any]:
        filled = np.empty(rows.shape, dtype)
        for run in cuts(len(filled), 64 + 16 * _TILE_ENTRIES // rows.shape[1]):
            filled[run] = coordinates[run] @ self.right_vectors_.T
        filled[np.repeat(np.arange(len(filled)), np.diff(rows.indptr)), rows.indices] = rows.data
        return filled

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _read(X: Any, fills: bool) -> tuple[Any, Any]:
    """The observed entries, and the type of a filled copy."""
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), np.nan, read_matrix(X.data)[0])
    matrix, _ = read_matrix(X)
    if is_sparse(matrix) and not is_sparse(X):
        # The zeros of a frame's sparse columns are observed.
        check_memory(32 * X.shape[0] * X.shape[1], "X, whose zeros are all observed,")
        matrix = matrix.toarray()
    dtype = np.dtype(np.float32 if matrix.dtype == np.float32 else np.float64)
    if fills:
        n_bytes = dtype.itemsize * matrix.shape[0] * matrix.shape[1]
        check_memory(n_bytes, "the filled matrix, which fit, embed and predict_entries do without,")
    return observed_entries(matrix), dtype


def _as_positions(name: str, value: ArrayLike, length: int) -> NDArray[np.intp]:
    positions = np.asarray(value)
    if positions.size and positions.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {positions.dtype}")
    if positions.size and not 0 <= positions.min() <= positions.max() < length:
        raise ValueError(f"{name} must be from 0 to {length - 1}, as in the matrix that was fitted")
    return positions.astype(np.intp, copy=False)
