"""The Gram of a design in the standard form of `_tableau`, by rows as they are wanted."""

import math
from functools import cached_property

import numpy as np

from regcore._columns import Columns
from regcore._local import LocalDesign
from regcore._tableau import Rows
from regcore._team import Team
from regcore._threads import cuts, product_cost
from regcore._validation import Floats, Indices, Mask
from regcore.solvers._problem import Problem

MOST_ROW_BYTES = 2**29
# A local search keeps rows that it no longer wants up to this size, or a few times that of X.
_SPARE_ROW_BYTES, _SPARE_BYTES_PER_ENTRY = 2**23, 32
# Columns are made dense, to be multiplied by all the others, this many entries at a time.
_BATCH_ENTRIES, _LARGEST_BATCH = 2**22, 256
# BLAS spends longer repacking X than multiplying it by fewer vectors than this.
_FEWEST_FOR_BLAS = 16


class Gram:
    """Column j is z_j, with a further row for its `ridges[j]`, times `scales[j]` to unit length.

    A feature that is excluded or constant is not usable, and is given a column that is
    perpendicular to all. Rows are kept up to `MOST_ROW_BYTES`. Once they have cost as much as the
    whole Gram would, that is formed.
    """

    def __init__(self, problem: Problem, design: LocalDesign, ridge: float, team: Team) -> None:
        self.problem, self.design, self.team, self.size = problem, design, team, problem.n_features
        factors, norms = problem.penalty_factors(), design.norms
        self.is_usable: Mask = (factors < np.inf) & (norms > 0)
        self.ridges = ridge * np.where(self.is_usable, factors, 0)
        self.lengths = np.hypot(norms, np.sqrt(self.ridges))
        self.scales = self.is_usable / np.where(self.is_usable, self.lengths, 1)
        self.rows, self.has_row = Rows(self.size), np.zeros(self.size, bool)
        self.most_rows = MOST_ROW_BYTES // (8 * self.size)
        # Set once a search holds on to rows.
        self.must_keep_rows = False
        self._whole: Floats | None = None
        self._spent = 0.0

    @cached_property
    def all_features(self) -> Indices:
        return np.arange(self.size, dtype=np.intc)

    @cached_property
    def columns(self) -> Columns:
        return self.problem.columns(self.design, self.all_features, self.team)

    def _cost(self, n_vectors: float, share: float = 1.0) -> float:
        """Of multiplying a share of the columns by some vectors, in nanoseconds."""
        X = self.problem.X
        return share * product_cost(X.size, 1 if isinstance(X, np.ndarray) else 2, int(n_vectors))

    def cost_of_whole(self) -> float:
        if self.most_rows < self.size:
            return math.inf
        return (
            0
            if self._whole is not None or self.design.has_gram
            else (self._cost(self.size / 2) + 2 * self.size**2)
        )

    def whole(self) -> Floats:
        if self._whole is None:
            self._whole = self._from_design(self.all_features)
            self.rows.clear()
            self.rows.add(self.all_features, self._whole)
            self.has_row[:] = True
        return self._whole

    def _from_design(self, features: Indices) -> Floats:
        gram, scales = self.design.gram_of(features), self.scales[features]
        gram *= scales
        gram *= scales[:, None]
        np.fill_diagonal(gram, 1)
        return gram

    def _is_whole_after(self, cost: float) -> bool:
        self._spent += cost
        if self._spent >= self.cost_of_whole():
            self.whole()
        return self._whole is not None

    def block(self, features: Indices) -> Floats:
        if self._is_whole_after(self._cost(len(features) / 2, len(features) / self.size)):
            return self.rows.block(features)
        return self._from_design(features)

    def _room_for(self, n_wanted: int) -> int:
        """How many rows may be kept."""
        if self.must_keep_rows:
            return int(self.most_rows)
        spare = max(_SPARE_ROW_BYTES, _SPARE_BYTES_PER_ENTRY * self.problem.n_entries)
        return int(min(self.most_rows, 3 * n_wanted // 2 + spare // (8 * self.size)))

    def fetch(self, features: Indices, extras: Indices | None = None) -> bool:
        """Have these rows at hand, if there is room; and any `extras`, if X is read anyway."""
        if self.has_row[features].all():
            return True
        wanted = np.unique(features if extras is None else np.concatenate([features, extras]))
        missing = wanted[~self.has_row[wanted]]
        if np.count_nonzero(self.has_row) + len(missing) > self._room_for(len(wanted)):
            if self.must_keep_rows or len(features) > self.most_rows:
                return False
            self.rows.clear()
            self.has_row[:], missing = False, np.unique(features)
        if self._is_whole_after(self._cost(len(missing))):
            return True
        columns = self.columns
        for run in cuts(len(missing), min(_LARGEST_BATCH, 1 + _BATCH_ENTRIES // columns.n_rows)):
            batch = missing[run]
            vectors = columns.dense(batch) * (columns.roots * self.scales[batch, None])
            rows = np.ascontiguousarray(self.correlate(vectors))
            rows[np.arange(len(batch)), batch] = 1
            self.rows.add(batch, rows)
            self.has_row[batch] = True
            self.team.check()
        return True

    def correlate(self, vectors: Floats) -> Floats:
        """Each row of `vectors`, which must include the row weights, times each column."""
        is_few = len(vectors) < _FEWEST_FOR_BLAS
        products = (self.design.scan if is_few else self.columns.transposed_times)(
            np.ascontiguousarray(vectors)
        )
        products *= self.scales
        return products

    def times(self, features: Indices, w: Floats) -> Floats:
        """The Gram times coefficients on these features, which need no rows."""
        columns, coef = self.columns, np.zeros((1, self.size))
        coef[0, features] = w * self.scales[features]
        products = self.correlate(columns.times(coef) * columns.weights)[0]
        return products + coef[0] * self.ridges * self.scales  # type: ignore[no-any-return]
