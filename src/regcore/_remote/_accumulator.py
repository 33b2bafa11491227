"""`Accumulator`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from regcore._categories import Levels, find_levels
from regcore._elsewhere import refuse_if_dask
from regcore._matrix import Names, check_memory, check_new_rows
from regcore._remote._block import Block, Reading
from regcore._remote._moments import Moments, pool, roots
from regcore._results import public
from regcore._threads import Threads
from regcore._validation import Floats
from regcore.losses import Squared

MOST_COLUMNS = 4096


@public
class Accumulator:
    """All that least squares needs of rows that arrive in chunks, in memory that does not grow.

    Add chunks, and merge accumulators that were filled elsewhere. Then pass one in place of X and y
    to `solve`, `path` or `best_subset`, or a list of them, as the folds, to `cross_validate`. Any
    penalty can be fitted, with the result and the certificate of a fit to all the rows.

    It holds the means and a triangular root of the covariance, so large means and nearly dependent
    columns cost no accuracy. X and y may have 4,096 columns between them.

    Attributes:
        n_rows: The number of rows of nonzero weight.
        total_weight: The sum of their weights.
        n_features, feature_names, levels: As in `Path`, from the first chunk.
    """

    _is_accumulator = True

    def __init__(self) -> None:
        self.n_features: int | None = None
        self.feature_names: Names = None
        self.levels: Levels = None
        self._output_shape: tuple[int, ...] = ()
        self._has_offset = False
        # The fields of `Moments`, so that a pickle names no private class.
        self._sums: tuple[float, int, Floats, Floats, Floats] | None = None

    @property
    def _moments(self) -> Moments | None:
        return self._sums and Moments(*self._sums, is_root=True)

    @property
    def n_rows(self) -> int:
        return self._sums[1] if self._sums else 0

    @property
    def total_weight(self) -> float:
        return self._sums[0] if self._sums else 0.0

    def add(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Add a chunk of rows, given as to `solve`. A chunk that is refused changes nothing."""
        for name, value in ("X", X), ("y", y):
            refuse_if_dask(name, value)
        if np.shape(X)[:1] == np.shape(y)[:1] == (0,):
            return self
        chunk, shape = Accumulator(), np.shape(y)[1:]
        levels = find_levels(X) if self.n_features is None else self.levels
        block = Block(Reading(Squared(), levels, *shape[:1]), X, y, sample_weight, offset)
        chunk.n_features, chunk.feature_names, chunk.levels = block.X.shape[1], block.names, levels
        chunk._output_shape, width = shape, block.X.shape[1] + block.y.shape[1]
        chunk._has_offset = offset is not None
        self._check_like(chunk)
        if width > MOST_COLUMNS:
            raise ValueError(
                f"X and y have {width:,} columns, and an Accumulator takes {MOST_COLUMNS:,}: pass "
                "the chunks to the fit as a Dask array"
            )
        check_memory(64 * width**2, f"an Accumulator of {width:,} columns")
        with Threads(1, block.X.size, width):
            chunk._keep(roots(block, range(1))[0])
            return self.merge(chunk)

    def merge(self, other: Accumulator) -> Self:
        """Add the rows of another, which is left as it was. `a + b` changes neither."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"other must be an Accumulator, not a {type(other).__name__}")
        self._check_like(other)
        if self.n_features is None:
            self.n_features, self.feature_names = other.n_features, other.feature_names
            self.levels, self._output_shape = other.levels, other._output_shape
        self._has_offset |= other._has_offset
        self._keep(pool([self._moments, other._moments]))
        return self

    def _keep(self, moments: Moments | None) -> None:
        self._sums = moments and moments[:5]

    def _check_like(self, other: Accumulator) -> None:
        if self.n_features is None or other.n_features is None:
            return
        try:
            check_new_rows(
                other.n_features, other.feature_names, self.n_features, self.feature_names
            )
        except ValueError as error:
            raise ValueError(str(error).replace("the fit", "the accumulator")) from None
        if other._output_shape != self._output_shape:
            raise ValueError(
                f"a row of y has shape {other._output_shape}, but in the accumulator it has "
                f"{self._output_shape}"
            )

    def __add__(self, other: Accumulator) -> Accumulator:
        return Accumulator().merge(self).merge(other)

    def __repr__(self) -> str:
        if self.n_features is None:
            return "Accumulator with no rows"
        return f"Accumulator of {self.n_rows:,} rows and {self.n_features:,} features"


class Accumulated:
    """Accumulators as a fit's X. Each is a cell."""

    def __init__(self, X: Accumulator | Sequence[Accumulator]) -> None:
        parts = [X] if isinstance(X, Accumulator) else X
        self.whole = Accumulator()
        for part in parts:
            self.whole.merge(part)
        if not self.whole.n_rows:
            raise ValueError("the Accumulator has no rows of nonzero sample_weight: add some")
        self.cells = [part._moments for part in parts]
