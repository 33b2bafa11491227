"""Least squares on a set of columns that changes one at a time."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from regcore._matrix import Matrix, check_memory, is_sparse
from regcore._validation import EPSILON, Floats

# The least distance of a unit column from the span of the others: as a Gram can tell it, and as
# refinement against the columns can.
_LEAST_BY_GRAM, _LEAST_DISTANCE = 1e-5, 1e-13
_MOST_REFINEMENTS, _MOST_IMPLICIT_CONDITION = 8, 1e6


class Span:
    """Independent columns A of X, scaled to unit length, and the triangle R with R'R = A'A.

    The orthogonal factor Q is dense and dear, so it is left implicit, as A R^-1, and each solve is
    refined. It is formed only if the columns become too ill-conditioned for that.
    """

    def __init__(self, X: Matrix, lengths: Floats, features: NDArray[Any], gram: Floats) -> None:
        """Takes those of the features that their Gram shows to be independent."""
        self._X, self._lengths, rank = X, lengths, 0
        self._root, order = np.empty((0, 0)), np.empty(0, int)
        if len(features):
            gains = 1 / np.sqrt(gram.diagonal())
            scaled = gram * gains * gains[:, None]
            self._root, order, rank, _ = linalg.lapack.dpstrf(
                scaled.T, tol=_LEAST_BY_GRAM**2, overwrite_a=True
            )
        self._root, self.features = np.triu(self._root[:rank, :rank]), features[order[:rank] - 1]
        self._A = self._columns(self.features)
        self._Q: Floats | None = None
        self._keep_stable()

    def _keep_stable(self) -> None:
        if self._Q is not None or not len(self._root):
            return
        if linalg.lapack.dpocon(self._root.T, 1.0, uplo="L")[0] < _MOST_IMPLICIT_CONDITION**-2:
            check_memory(24 * math.prod(self._A.shape), "an ill-conditioned exact solution")
            factors: Any = linalg.qr(_dense(self._A), mode="economic")
            self._Q, self._root = factors

    def _columns(self, features: NDArray[Any]) -> Any:
        gains = 1 / self._lengths[features]
        if isinstance(self._X, np.ndarray):
            return self._X[:, features] * gains
        columns = sparse.csc_array(self._X[:, features], dtype=np.float64)
        columns.data *= np.repeat(gains, np.diff(columns.indptr))
        return columns

    def times(self, coef: Floats) -> Floats:
        product: Floats = self._A @ coef
        return product

    def _solve(self, right: Floats, is_transposed: bool = False) -> Floats:
        """With R, or with R'."""
        if not right.size:
            return right
        return linalg.lapack.dtrtrs(self._root.T, right, lower=True, trans=not is_transposed)[0]

    def _combine(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """The point with these coordinates in Q, and its coefficients."""
        coef = self._solve(coordinates)
        return self._A @ coef if self._Q is None else self._Q @ coordinates, coef

    def _split(self, vector: Floats) -> tuple[Floats, Floats]:
        """The coordinates in Q of the nearest point in the span, and what is left of the vector."""
        total, last = np.zeros(len(self.features)), np.inf
        for _ in range(_MOST_REFINEMENTS):
            step = self._solve(vector @ self._A, True) if self._Q is None else vector @ self._Q
            total, vector = total + step, vector - self._combine(step)[0]
            size, left, length = (float(np.linalg.norm(each)) for each in (step, vector, total))
            if size <= 64 * EPSILON * left or size > last / 2 or 64 * left <= EPSILON * length:
                break
            last = size
        return total, vector

    def project(self, vector: Floats) -> tuple[Floats, Floats]:
        """The coefficients of the nearest point in the span, and what is left of the vector."""
        coordinates, left = self._split(vector)
        return self._solve(coordinates), left

    def reach(self, products: Floats, start: Floats) -> tuple[Floats, Floats]:
        """The nearest vector t to `start` with A't = products; and c with t = start + Ac."""
        coef, last = np.zeros(len(self.features)), np.inf
        for _ in range(_MOST_REFINEMENTS):
            shortfall = products - start @ self._A
            size = float(np.linalg.norm(shortfall))
            if size > last / 2 or size <= 2 * EPSILON * np.linalg.norm(products):
                break
            move, step = self._combine(self._solve(shortfall, True))
            coef, start, last = coef + step, start + move, size
        return start, coef

    def distances(self, positions: NDArray[Any]) -> Floats:
        """Of these columns, each from the span of all the others."""
        units = np.zeros((len(self.features), len(positions)), order="F")
        units[positions, np.arange(len(positions))] = 1
        distances: Floats = 1 / np.linalg.norm(self._solve(units, True), axis=0)
        return distances

    def gram_of(self, is_kept: NDArray[np.bool_]) -> Floats:
        root = self._root[:, is_kept]
        gram: Floats = root.T @ root
        return gram

    def add(self, feature: int) -> bool:
        """Return whether the column is independent of the others, and so has been added."""
        column, size = self._columns(np.array([feature])), len(self.features)
        coordinates, left = self._split(_dense(column)[:, 0])
        distance = np.linalg.norm(left)
        if size == len(left) or distance < _LEAST_DISTANCE:
            return False
        self._root = np.pad(self._root, (0, 1))
        self._root[:, size] = np.append(coordinates, distance)
        self.features, parts = np.r_[self.features, feature], [self._A, column]
        self._A = sparse.hstack(parts, format="csc") if is_sparse(column) else np.hstack(parts)
        self._Q = None if self._Q is None else np.column_stack([self._Q, left / distance])
        self._keep_stable()
        return True

    def remove(self, position: int) -> None:
        size = len(self.features)
        Q: Any = np.eye(size) if self._Q is None else self._Q
        Q, root = linalg.qr_delete(Q, self._root, position, 1, "col")
        self._Q = None if self._Q is None else Q[:, : size - 1]
        self._root, kept = root[: size - 1].copy(), np.delete(np.arange(size), position)
        self._A, self.features = self._A[:, kept], self.features[kept]


def _dense(columns: Any) -> Floats:
    dense: Floats = columns.toarray() if is_sparse(columns) else columns
    return dense
