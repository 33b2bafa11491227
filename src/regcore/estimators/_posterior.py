"""The posterior covariance of Bayesian ridge, without its p x p matrix."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from regcore._axes import Axes
from regcore._matrix import canonical_columns, check_memory, is_sparse
from regcore._threads import cuts
from regcore._validation import Floats, Indices
from regcore.solvers._problem import Problem

# New rows are made dense and centred this many entries at a time.
_BLOCK_ENTRIES, _CACHED_ENTRIES = 2**22, 2**15
# A squared length below this share of the two that it is the difference of is found again.
_CANCELLED_SHARE = 1e-3


class _Operator(Protocol):
    def times(self, w: Floats) -> Floats: ...

    def transposed_times(self, r: Floats) -> Floats: ...


@dataclass(frozen=True)
class _Explicit:
    matrix: Floats

    def times(self, w: Floats) -> Floats:
        product: Floats = w @ self.matrix.T
        return product

    def transposed_times(self, r: Floats) -> Floats:
        product: Floats = r @ self.matrix
        return product


@dataclass(frozen=True)
class _Product:
    left: Floats
    right: _Operator

    def times(self, w: Floats) -> Floats:
        product: Floats = self.right.times(w) @ self.left.T
        return product

    def transposed_times(self, r: Floats) -> Floats:
        return self.right.transposed_times(r @ self.left)


@dataclass(frozen=True)
class Posterior:
    """V' diag(variances) V + prior_variance (I - V'V), for orthonormal directions V.

    Every field is made of arrays and numbers, so `vars` of it can go into a pickle.

    Attributes:
        features: Those that vary, among which the directions lie.
        directions: V; or with `rows`, the matrix that gives V from the centred training rows.
        rows: Of a wide fit, whose V would be dense and cost more than the rest of it: a copy of
            X, as an array or as the parts of compressed columns.
    """

    centres: Floats
    features: Indices
    variances: Floats
    prior_variance: float
    directions: Floats
    rows: Any
    weights: Floats | None
    fit_intercept: bool

    @classmethod
    def of(cls, problem: Problem, axes: Axes, alpha: float, weight_precision: float) -> Posterior:
        """`alpha` is on regcore's scale."""
        X, columns, roots = problem.X, axes.columns, np.sqrt(axes.eigenvalues)[:, None]
        rows: Any = None
        if axes.row_modes is None:
            directions = axes.basis() * roots
        else:
            directions = axes.row_modes * columns.weights / roots
            if isinstance(X, np.ndarray):
                rows = X.copy("K")
            else:
                rows = X.data.copy(), X.indices.copy(), X.indptr.copy()
        return cls(
            centres=np.array(columns.design.centres),
            features=columns.features,
            variances=alpha / (axes.eigenvalues + alpha) / weight_precision,
            prior_variance=1 / weight_precision,
            directions=directions,
            rows=rows,
            weights=None if rows is None else problem.weights,
            fit_intercept=problem.fit_intercept,
        )

    @contextmanager
    def _operator(self) -> Iterator[_Operator]:
        if self.rows is None:
            yield _Explicit(self.directions)
            return
        X, shape = self.rows, (self.directions.shape[1], len(self.centres))
        problem = Problem(
            X if isinstance(X, np.ndarray) else sparse.csc_array(X, shape=shape),
            np.zeros(shape[0]),
            sample_weight=self.weights,
            fit_intercept=self.fit_intercept,
        )
        with problem.threads as team:
            columns = problem.columns(problem.design(team), self.features, team)
            yield _Product(self.directions, columns)

    def variances_at(self, X: Any) -> Floats:
        """The variance of (x - centres).w for each row x of a matrix from `read_matrix`."""
        X = canonical_columns(X).tocsr() if is_sparse(X) else X
        constant = np.delete(np.arange(X.shape[1]), self.features)
        variances = np.empty(X.shape[0])
        with self._operator() as directions:
            # A block of narrow rows stays in the cache. Any other must repay reading V.
            height = max(_CACHED_ENTRIES // X.shape[1], 4 * len(self.variances))
            for rows in cuts(len(variances), max(1, min(height, _BLOCK_ENTRIES // X.shape[1]))):
                block = (X[rows].toarray() if is_sparse(X) else X[rows]) - self.centres
                unseen = _squared_lengths(block[:, constant])
                block = block[:, self.features] if len(constant) else block
                along = directions.times(block)
                if len(self.variances) < len(self.features):
                    unseen += _squared_remainders(directions, block, along)
                along *= along
                variances[rows] = along @ self.variances + self.prior_variance * unseen
        return variances

    def covariance(self) -> Floats:
        n_features, rank, size = len(self.centres), len(self.variances), len(self.features)
        check_memory(24 * n_features**2, "sigma_, unlike predict(X, return_std=True),")
        with self._operator() as operator:
            directions = operator.transposed_times(np.eye(rank))
        if rank < size:
            inner: Floats = -directions.T @ directions
            inner.flat[:: size + 1] += 1
            # Projecting twice clears the rounding that would swamp a well-determined variance.
            inner -= inner @ directions.T @ directions
            inner *= self.prior_variance
        else:
            inner = np.zeros((size, size))
        inner += directions.T * self.variances @ directions
        inner += inner.T
        inner /= 2
        if size == n_features:
            return inner
        covariance = np.diag(np.full(n_features, self.prior_variance))
        covariance[np.ix_(self.features, self.features)] = inner
        return covariance


def _squared_lengths(rows: Floats) -> Floats:
    lengths: Floats = np.einsum("ij,ij->i", rows, rows)
    return lengths


def _squared_remainders(directions: _Operator, rows: Floats, along: Floats) -> Floats:
    """Each row's squared distance from the span of the directions."""
    lengths = _squared_lengths(rows)
    remainders = lengths - _squared_lengths(along)
    if (is_near := remainders < _CANCELLED_SHARE * lengths).any():
        differences = rows[is_near] - directions.transposed_times(along[is_near])
        remainders[is_near] = _squared_lengths(differences)
    return remainders
