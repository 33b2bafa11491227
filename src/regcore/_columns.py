"""Some of a design's columns, as a matrix to multiply many vectors by."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from regcore import _in_place
from regcore._local import LocalDesign
from regcore._matrix import Matrix, compressed_parts
from regcore._prediction import FEWEST_IN_PANELS, SparseMultiplier
from regcore._products import add_outer_square, weigh_and_mirror
from regcore._sparse import SparseDesign
from regcore._team import Team
from regcore._threads import cuts, product_cost
from regcore._validation import Floats, Indices

_Array = NDArray[Any]

# A tile has about this many entries, to stay in the level 2 cache, unless that would make it
# thinner than BLAS likes.
_TILE_ENTRIES, _THINNEST_TILE, _WIDEST_TILE = 2**16, 256, 1024


class Columns(ABC):
    """Z: the centred and scaled columns of `features`, and the row weights, which sum to 1.

    Vectors are rows of an array, and products are taken in its precision. Z is held as
    (stored - lags) * gains, where `lags` is the part of the centre that is too small to cancel.
    """

    _lags: Floats

    def __init__(
        self, design: LocalDesign, weights: Floats | None, features: Indices, team: Team
    ) -> None:
        self.design, self.features, self.team = design, features, team
        self.n_rows, self.size = design.n_rows, len(features)
        self.weights = np.full(self.n_rows, 1 / self.n_rows) if weights is None else weights
        self.roots = np.sqrt(self.weights)
        self.norms, self.scales = design.norms[features], design.scales[features]
        self.centres = design.centres[features]
        self._gains = (self.norms != 0) / self.scales

    def gram(self) -> Floats:
        """Z' diag(weights) Z."""
        return self.design.gram_of(self.features)

    def row_gram(self, compliance: Floats) -> Floats:
        """R Z diag(compliance) Z' R for the root weights R, but for any multiples of R1."""
        kernel = self._stored_row_gram(self._gains * np.sqrt(compliance))
        weigh_and_mirror(kernel, self.roots)
        return kernel

    def map_rows[Result](
        self, function: Callable[[slice, _Array], Result], w: _Array
    ) -> list[Result]:
        """Call function(rows, Z[rows] @ w.T) on each run of rows, from several threads."""
        w = w * self._gains
        multiply, constants = self._multiplier(w), w @ self._lags

        def visit(rows: slice) -> Result:
            product = multiply(rows)
            product -= constants
            return function(rows, product)

        height = max(_THINNEST_TILE, _TILE_ENTRIES // max(1, self._tile_width(len(w))))
        return self.team.map(visit, cuts(self.n_rows, height, self.team), self._cost(len(w)))

    def times(self, w: _Array) -> _Array:
        """w @ Z.T."""
        out = np.empty((len(w), self.n_rows), w.dtype)
        self.map_rows(lambda rows, product: np.copyto(out[:, rows], product.T), w)
        return out

    def transposed_times(self, r: _Array) -> _Array:
        """r @ Z."""
        product = self._stored_transposed_times(r)
        if self._lags.any():
            for row, total in zip(product, r.sum(axis=1), strict=True):
                row -= total * self._lags
        product *= self._gains
        return product

    def shifts(self, w: _Array) -> _Array:
        """What centring takes from each predictor; in extended precision if that could cancel."""
        cancels = (np.abs(self.centres) > 1e3 * self.norms * self.scales).any()
        shifts: _Array = w @ (
            self.centres.astype(np.longdouble if cancels else w.dtype) / self.scales
        )
        return shifts

    def dense(self, positions: _Array) -> Floats:
        """Some columns of Z times the root weights, as rows."""
        if not len(positions):
            return np.empty((0, self.n_rows))
        columns: Floats = self._centred(positions).T * self._gains[positions, None]
        return columns * self.roots

    @abstractmethod
    def counted_rows(self, factors: Floats) -> tuple[Any, Floats]:
        """A copy of the rows of nonzero weight, as an array or CSR matrix; and some shifts.

        They are (x - shift) / scale * factor: centred, if that does not fill them in.
        """

    @abstractmethod
    def _cost(self, n_vectors: int) -> float: ...

    @abstractmethod
    def _tile_width(self, n_vectors: int) -> int: ...

    @abstractmethod
    def _centred(self, positions: _Array) -> Floats: ...

    @abstractmethod
    def _multiplier(self, w: _Array) -> Callable[[slice], _Array]: ...

    @abstractmethod
    def _stored_transposed_times(self, r: _Array) -> _Array: ...

    @abstractmethod
    def _stored_row_gram(self, gains: Floats) -> Floats:
        """At least its lower half."""


def columns_of(
    X: Matrix, design: LocalDesign, weights: Floats | None, features: Indices, team: Team
) -> Columns:
    """`features` must be in increasing order."""
    if isinstance(X, np.ndarray):
        return DenseColumns(X, design, weights, features, team)
    return _SparseColumns(X, design, weights, features, team)


class DenseColumns(Columns):
    def __init__(
        self, X: _Array, design: LocalDesign, weights: Floats | None, features: Indices, team: Team
    ) -> None:
        super().__init__(design, weights, features, team)
        self._X = X
        self._is_shifted = bool((np.abs(self.centres) > 2 * self.norms * self.scales).any())
        self._all_centres = design.centres
        self._lags = np.zeros(self.size) if self._is_shifted else self.centres

    def _tile(self, rows: slice, positions: slice, dtype: Any) -> _Array:
        is_whole = self.size == self._X.shape[1]
        if is_whole:
            tile = self._X[rows, positions]
        elif self._X.flags.c_contiguous:
            tile = self._X[rows].take(self.features[positions], axis=1)
        else:
            tile = self._X[rows, self.features[positions]]
        if self._is_shifted:
            return np.subtract(tile, self.centres[positions], dtype=dtype)
        return tile.astype(dtype, copy=False)

    def _by_feature(self, values: Floats) -> Floats:
        """With zeros for X's other columns."""
        if self.size == self._X.shape[1]:
            return values
        spread = np.zeros(self._X.shape[1])
        spread[self.features] = values
        return spread

    def _is_lone(self, vectors: _Array) -> bool:
        """Whether to multiply in place, which centres and widens X as it is read."""
        is_most = 2 * self.size > self._X.shape[1]
        return len(vectors) == 1 and vectors.dtype == np.float64 and is_most

    def _map_bands[Result](self, function: Callable[[slice], Result]) -> list[Result]:
        bands = _in_place.bands(self.n_rows, self.size, self.team)
        return self.team.map(function, bands, self._cost(1))

    def times(self, w: _Array) -> _Array:
        if not self._is_lone(w):
            return super().times(w)
        out, factors = np.zeros(self.n_rows), self._by_feature(w[0] * self._gains)
        self._map_bands(partial(_in_place.add_times, self._X, self._all_centres, factors, out))
        return out[None]

    def transposed_times(self, r: _Array) -> _Array:
        if not self._is_lone(r):
            return super().transposed_times(r)
        data = self._X, self._all_centres, np.ascontiguousarray(r[0])
        product: Floats = np.sum(self._map_bands(partial(_in_place.transposed_times, *data)), 0)
        return product[None, self.features] * self._gains

    def block(self, rows: slice, positions: slice) -> Floats:
        """Part of Z."""
        block: Floats = self._X[rows, self.features[positions]] - self.centres[positions]
        return block * self._gains[positions]

    def rounded(
        self, row_gains: Floats, gains: Floats, by_rows: bool
    ) -> tuple[NDArray[np.int16], Floats]:
        """The rows or columns of Z times both gains, as whole multiples of a step for each.

        They are padded with zeros.
        """
        features = None if self.size == self._X.shape[1] else self.features
        gains = self._by_feature(gains * self._gains)
        return _in_place.rounded(
            self._X, features, self._all_centres, gains, row_gains, by_rows, self.team
        )

    def counted_rows(self, factors: Floats) -> tuple[Any, Floats]:
        X = self._X if self.weights.all() else self._X[self.weights > 0]
        X = X if self.size == X.shape[1] else X[:, self.features]
        rows = np.subtract(X, self.centres, order="C")
        if ((gains := self._gains * factors) != 1).any():
            rows *= gains
        return rows, self.centres

    def _cost(self, n_vectors: int) -> float:
        return product_cost(self.n_rows, self.size, n_vectors)

    def _tile_width(self, n_vectors: int) -> int:
        return max(self.size, n_vectors)

    def _centred(self, positions: _Array) -> Floats:
        centred: Floats = self._X[:, self.features[positions]] - self.centres[positions]
        return centred

    def _multiplier(self, w: _Array) -> Callable[[slice], _Array]:
        first, *others = cuts(self.size, _WIDEST_TILE)

        def multiply(rows: slice) -> _Array:
            product: _Array = self._tile(rows, first, w.dtype) @ w[:, first].T
            for positions in others:
                product += self._tile(rows, positions, w.dtype) @ w[:, positions].T
            return product

        return multiply

    def _stored_transposed_times(self, r: _Array) -> _Array:
        strips = cuts(self.size, _WIDEST_TILE)
        bands = cuts(self.n_rows, max(_THINNEST_TILE, _TILE_ENTRIES // max(1, self.size)))
        n_parts = min(len(bands), -(-self.team.size // len(strips)))
        parts = np.empty((n_parts, len(r), self.size), r.dtype)

        def add_up(task: tuple[int, slice]) -> None:
            part, positions = task
            first, *others = bands[part::n_parts]
            out = parts[part, :, positions]
            np.matmul(r[:, first], self._tile(first, positions, r.dtype), out=out)
            for rows in others:
                out += r[:, rows] @ self._tile(rows, positions, r.dtype)

        tasks = [(part, positions) for part in range(n_parts) for positions in strips]
        self.team.map(add_up, tasks, self._cost(len(r)))
        product: _Array = parts.sum(axis=0) if n_parts > 1 else parts[0]
        return product

    def _stored_row_gram(self, gains: Floats) -> Floats:
        n, is_even = self.n_rows, bool((gains == 1).all())
        strips = cuts(self.size, max(2 * _THINNEST_TILE, _TILE_ENTRIES // n), self.team)
        # Each part has an n x n sum of its own.
        n_parts = min(self.team.size, max(2, self.size // n), len(strips))

        def add_up(part: int) -> Floats:
            watch, kernel = Team(1, self.team), np.zeros((n, n))
            for positions in strips[part::n_parts]:
                tile = self._tile(slice(None), positions, np.float64)
                add_outer_square(kernel, tile if is_even else tile * gains[positions], watch)
            return kernel

        lower, *others = self.team.map(add_up, range(n_parts), self._cost(n))
        for other in others:
            lower += other
        return lower


class _SparseColumns(Columns):
    design: SparseDesign

    def __init__(
        self, X: Any, design: LocalDesign, weights: Floats | None, features: Indices, team: Team
    ) -> None:
        super().__init__(design, weights, features, team)
        # Starting on a column costs as much as some ten entries, so short ones go by rows.
        self._has_short_columns = X.nnz < 10 * self.size and 3 * self.n_rows < self.size

    @cached_property
    def _stored(self) -> tuple[sparse.csc_array, Floats]:
        (values, rows, starts), lags = self.design.stored(self.features)
        starts = starts.astype(np.intc) if len(values) < 2**31 else starts
        return sparse.csc_array((values, rows, starts), shape=(self.n_rows, self.size)), lags

    @cached_property
    def _by_rows(self) -> sparse.csr_array:
        return self._stored[0].tocsr()

    @cached_property
    def _by_rows_transposed(self) -> sparse.csc_array:
        return self._by_rows.T

    @property
    def _lags(self) -> Floats:  # type: ignore[override]
        return self._stored[1]

    def times(self, w: _Array) -> _Array:
        if not self._are_few(w):
            return super().times(w)
        if self._has_short_columns:
            w = w * self._gains
            return np.asarray((self._by_rows @ w.T - w @ self._lags).T)
        return self._singly(self.design.times, w)

    def transposed_times(self, r: _Array) -> _Array:
        if not self._are_few(r):
            return super().transposed_times(r)
        if self._has_short_columns:
            product: _Array = (self._by_rows_transposed @ r.T).T
            product -= r.sum(1)[:, None] * self._lags
            return product * self._gains
        return self._singly(self.design.transposed_times, r)

    def counted_rows(self, factors: Floats) -> tuple[Any, Floats]:
        rows = self._stored[0].tocsr()
        if ((gains := self._gains * factors) != 1).any():
            rows.data *= gains[rows.indices]
        return rows if self.weights.all() else rows[self.weights > 0], self.centres - self._lags

    def _singly(self, kernel: Callable[[Indices, Floats], Floats], vectors: Floats) -> Floats:
        products = [kernel(self.features, each) for each in np.ascontiguousarray(vectors)]
        return products[0][None] if len(products) == 1 else np.array(products)

    def _are_few(self, vectors: _Array) -> bool:
        """Whether to multiply one vector at a time. The design can, with no copy of the columns."""
        return len(vectors) < FEWEST_IN_PANELS and vectors.dtype == np.float64 and self.size > 0

    def _cost(self, n_vectors: int) -> float:
        return product_cost(self._stored[0].nnz, 2, n_vectors)

    def _tile_width(self, n_vectors: int) -> int:
        # Each run of rows reads all of the other factor.
        return min(n_vectors, 64)

    def _centred(self, positions: _Array) -> Floats:
        centred: Floats = self._stored[0][:, positions].toarray() - self._lags[positions]
        return centred

    def _multiplier(self, w: _Array) -> Callable[[slice], _Array]:
        return SparseMultiplier(self._by_rows, w)

    def _stored_transposed_times(self, r: _Array) -> _Array:
        multiply = SparseMultiplier(self._stored[0].T, r)
        out = np.empty((len(r), self.size), r.dtype)
        runs = cuts(self.size, 2 * _WIDEST_TILE, self.team)
        self.team.map(lambda run: np.copyto(out[:, run], multiply(run).T), runs, self._cost(len(r)))
        return out

    def _stored_row_gram(self, gains: Floats) -> Floats:
        # It is the Gram of the transpose, whose kernels a design has.
        values, features, starts = compressed_parts(self._by_rows)
        parts = values * gains[features], features, starts
        transpose = SparseDesign(
            self.size, *parts, np.zeros(self.size), None, self.team, False, False
        )
        return self.size * transpose.gram_of(np.arange(self.n_rows, dtype=np.intc))
