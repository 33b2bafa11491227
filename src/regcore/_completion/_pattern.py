"""Where a matrix is observed, and matrices that are zero everywhere else."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from regcore._sampled import multiply, sample
from regcore._sparse import SparseDesign
from regcore._team import Team
from regcore._validation import Floats


class Pattern:
    """The places of a CSR matrix's entries, as lines: its rows, and then its columns."""

    def __init__(self, rows: Any, team: Team) -> None:
        self.team, self.size = team, rows.nnz
        self.n_rows, self.n_columns = self.shape = rows.shape
        places = np.arange(self.size, dtype=np.int64)
        columns = sparse.csr_array((places, rows.indices, rows.indptr), shape=self.shape).tocsc()
        # Where each entry of the columns is among those of the rows.
        self.twins = columns.data
        self.indices = np.concatenate([rows.indices, columns.indices], dtype=np.intc)
        row_starts, column_starts = rows.indptr.astype(np.int64), columns.indptr.astype(np.int64)
        self.starts = np.concatenate([row_starts, self.size + column_starts[1:]])
        self.by_rows = self.indices[: self.size], row_starts
        self.by_columns = self.indices[self.size :], column_starts

    @cached_property
    def mask(self) -> Sampled:
        return Sampled(self, np.ones(self.size))

    def sample(self, left: Floats, right: Floats) -> Floats:
        """These entries of left @ right.T."""
        return sample(*self.by_rows, left, right, self.team)


class Sampled:
    """A matrix Z with `values`, by rows, at a pattern's places."""

    def __init__(self, pattern: Pattern, values: Floats) -> None:
        self.pattern, self.values = pattern, values

    @cached_property
    def _by_columns(self) -> Floats:
        values: Floats = self.values.take(self.pattern.twins)
        return values

    def times(self, right: Floats) -> Floats:
        """Z @ right."""
        return multiply(self.values, *self.pattern.by_rows, right, self.pattern.team)

    def transposed_times(self, left: Floats) -> Floats:
        """Z.T @ left."""
        return multiply(self._by_columns, *self.pattern.by_columns, left, self.pattern.team)

    def as_sparse(self) -> Any:
        return sparse.csr_array((self.values, *self.pattern.by_rows), shape=self.pattern.shape)

    def gram(self) -> Floats:
        """Z.T @ Z."""
        pattern, n = self.pattern, self.pattern.n_rows
        parts = self._by_columns, *pattern.by_columns
        design = SparseDesign(n, *parts, np.zeros(n), None, pattern.team, False, False)
        gram = design.gram_of(np.arange(pattern.n_columns, dtype=np.intc))
        gram *= n
        return gram
