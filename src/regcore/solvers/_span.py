"""Least squares on a set of columns that changes one at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from regcore._matrix import Matrix
from regcore._ridge._data import EPSILON
from regcore._validation import Floats

# The least distance of a unit column from the span of the others: as a Gram can tell it, and as
# refinement against the columns can.
_LEAST_BY_GRAM, _LEAST_DISTANCE = 1e-5, 1e-11
_MOST_REFINEMENTS = 8


class Span:
    """Independent columns A of X, scaled to unit length, and the triangle R with R'R = A'A.

    There is no orthogonal factor, which would be dense. Each solve is refined against A instead.
    """

    def __init__(self, X: Matrix, lengths: Floats, features: NDArray[Any], gram: Floats) -> None:
        """Takes those of the features that their Gram shows to be independent."""
        self._X, self._lengths, rank = X, lengths, 0
        self._root, order = np.empty((0, 0)), np.empty(0, int)
        if len(features):
            gains = 1 / np.sqrt(gram.diagonal())
            scaled = gram * gains * gains[:, None]
            self._root, order, rank, _ = linalg.lapack.dpstrf(scaled.T, _LEAST_BY_GRAM**2, 0, True)
        self._root, self.features = np.triu(self._root[:rank, :rank]), features[order[:rank] - 1]
        self._A = self._columns(self.features)

    def _columns(self, features: NDArray[Any]) -> Any:
        gains = 1 / self._lengths[features]
        if isinstance(self._X, np.ndarray):
            return self._X[:, features] * gains
        columns = sparse.csc_array(self._X[:, features], dtype=np.float64)
        columns.data *= np.repeat(gains, np.diff(columns.indptr))
        return columns

    def _solve(self, right: Floats) -> Floats:
        solution: Floats = linalg.lapack.dpotrs(self._root.T, right, 1)[0] if len(right) else right
        return solution

    def project(self, vector: Floats) -> tuple[Floats, Floats]:
        """The coefficients of the nearest point in the span, and what is left of the vector."""
        coef, last = np.zeros(len(self.features)), np.inf
        for _ in range(_MOST_REFINEMENTS):
            step = self._solve(vector @ self._A)
            move = self._A @ step
            coef, vector, size = coef + step, vector - move, float(np.linalg.norm(move))
            left = np.linalg.norm(vector)
            if size <= 64 * EPSILON * left or left <= EPSILON * np.linalg.norm(coef) / 64:
                break
            if size > last / 2:
                break
            last = size
        return coef, vector

    def reach(self, products: Floats, start: Floats) -> tuple[Floats, Floats]:
        """The nearest vector t to `start` with A't = products; and c with t = start + Ac."""
        coef, last = np.zeros(len(self.features)), np.inf
        for _ in range(_MOST_REFINEMENTS):
            shortfall = products - start @ self._A
            size = float(np.linalg.norm(shortfall))
            if size > last / 2 or size <= 2 * EPSILON * np.linalg.norm(products):
                break
            step, last = self._solve(shortfall), size
            coef, start = coef + step, start + self._A @ step
        return start, coef

    def distances(self, positions: NDArray[Any]) -> Floats:
        """Of these columns, each from the span of all the others."""
        units = np.zeros((len(self.features), len(positions)), order="F")
        units[positions, np.arange(len(positions))] = 1
        if len(positions):
            units = linalg.solve_triangular(self._root, units, "T", check_finite=False)
        distances: Floats = 1 / np.linalg.norm(units, axis=0)
        return distances

    def gram_of(self, is_kept: NDArray[np.bool_]) -> Floats:
        root = self._root[:, is_kept]
        gram: Floats = root.T @ root
        return gram

    def add(self, feature: int) -> bool:
        """Return whether the column is independent of the others, and so has been added."""
        column, size = self._columns(np.array([feature])), len(self.features)
        is_dense = isinstance(column, np.ndarray)
        coef, left = self.project((column if is_dense else column.toarray())[:, 0])
        distance = np.linalg.norm(left)
        if size == len(left) or distance < _LEAST_DISTANCE:
            return False
        root = np.zeros((size + 1, size + 1))
        root[:size, :size], root[:size, size], root[size, size] = (
            self._root,
            self._root @ coef,
            distance,
        )
        self._root, self.features = root, np.append(self.features, feature)
        parts = [self._A, column]
        self._A = np.hstack(parts) if is_dense else sparse.hstack(parts, format="csc")
        return True

    def remove(self, position: int) -> None:
        size = len(self.features)
        root: Any = linalg.qr_delete(np.eye(size), self._root, position, 1, "col")[1]
        kept = np.delete(np.arange(size), position)
        self._root, self._A = np.ascontiguousarray(root[:-1]), self._A[:, kept]
        self.features = self.features[kept]
