"""A validated fit whose rows are elsewhere, and the sums that have been taken over them."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from regcore import _labels, losses
from regcore import _validation as check
from regcore._categories import widths
from regcore._elsewhere import is_accumulated
from regcore._matrix import names_of
from regcore._remote._accumulator import Accumulated
from regcore._remote._block import Block, Reading
from regcore._remote._census import Census, join_each, take_census
from regcore._remote._moments import Moments, covariances, pool, pool_each, roots
from regcore._validation import Floats
from regcore.solvers._arguments import Encoding
from regcore.solvers._problem import Problem

if TYPE_CHECKING:
    from regcore._remote._source import Source

# The entries that a block may send back in one round.
REPLY_ENTRIES = 2**24


class RemoteProblem(Problem):
    """`X` is a `Source` or `Accumulated`. `y` and `targets` have no rows.

    The data is read when a sum is first needed. Copies share `_sums` until their weights differ.
    """

    is_remote = True
    X: Any

    def _read_data(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, like: Encoding | None, loss: Any
    ) -> None:
        self._sums: dict[str, Any] = {}
        if isinstance(self.loss, losses.Hinge):
            raise TypeError("the hinge loss needs the data in memory: 'squared_hinge' does not")
        if is_accumulated(X):
            self._take_sums(Accumulated(X), y=y, sample_weight=sample_weight, offset=offset)
        else:
            self._take_blocks(X, y, sample_weight, offset, like, loss)
        self.y = np.empty((0, *(self.output_shape or (1,))))
        self.X_for_users = self.given_rows = self._matrix = self.offset = None
        # The work that is done here is on matrices of the features.
        self.n_entries = max(self.n_features, 256) ** 2

    def _take_sums(self, sums: Accumulated, **by_row: Any) -> None:
        if given := [name for name, value in by_row.items() if value is not None]:
            raise ValueError(
                f"an Accumulator already holds {given[0]}: leave it out, and name the arguments "
                "that follow"
            )
        if not self.is_squared:
            raise ValueError(f"an Accumulator serves only squared loss, not {self.loss}")
        whole, self.X = sums.whole, sums
        assert whole.n_features
        self.n_features, self.output_shape = whole.n_features, whole._output_shape
        self.levels, self.feature_names = whole.levels, whole.feature_names
        self._sums["moments"] = whole._moments

    def _take_blocks(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, like: Encoding | None, loss: Any
    ) -> None:
        from regcore._remote._source import Source

        check.check_given(y)
        self.X = source = Source(X, y=y, sample_weight=sample_weight, offset=offset)
        self.levels = source.levels() if like is None else like.levels
        self.feature_names = names_of(source.template, self.levels)
        self.n_features = sum(widths(self.levels)) or source.template.shape[1]
        y = source.columns["y"]
        self.output_shape = _row_shape(y)
        if not self.loss._is_classifier:
            check.as_targets(np.empty((0, *self.output_shape)[: getattr(y, "ndim", 0)]), 0)
        elif like is None:
            offset_shape = _row_shape(source.columns["offset"])
            self.reading = Reading(self.loss, self.levels, (*offset_shape, 1)[0])
            census = self.census()
            assert census.classes is not None
            self.classes = census.classes[census.by_class[0] > 0]
        else:
            self.classes = like.classes
        if self.classes is not None:
            self.output_shape = self._shape_for_classes(loss)
        width = self.output_shape[0] if self.output_shape else 1
        self.reading = Reading(self.loss, self.levels, width, classes=self.classes)

    def _settle_storage(self, like: Encoding | None) -> None:
        pass

    @property
    def source(self) -> Source:
        if isinstance(self.X, Accumulated):
            raise TypeError("this needs the rows themselves, which an Accumulator does not keep")
        source: Source = self.X
        return source

    @property
    def has_offset(self) -> bool:
        return not isinstance(self.X, Accumulated) and self.X.columns["offset"] is not None

    def _whole(self) -> Moments:
        """Any moments of all the rows. If there are none yet, those that the fit will need."""
        from regcore._remote._start import suits_moments

        is_moments = "moments" in self._sums or ("census" not in self._sums and suits_moments(self))
        return self.moments() if is_moments else self.census().features

    def _plain_count(self) -> int | None:
        """The number of rows, if it is known and each has a weight of 1."""
        if isinstance(self.X, Accumulated) or self.reading.class_factors is not None:
            return None
        return self.source.n_rows if self.X.columns["sample_weight"] is None else None

    @property
    def total_weight(self) -> float:  # type: ignore[override]
        return float(self._plain_count() or self._whole().total)

    @property
    def n_counted_rows(self) -> int:
        return self._plain_count() or self._whole().count

    @property
    def n_rows(self) -> int:
        return self.n_counted_rows

    def has_zero_target(self) -> bool:
        others, count = self.census().others, len(self.targets)
        return not (others.mean[:count].any() or others.spread[:count].any())

    def class_totals(self, weighted: bool = True) -> Floats:
        by_class = self.census().by_class
        return np.array(by_class[1 - weighted, by_class[0] > 0])

    def weights_times(self, by_class: Floats) -> Any:
        reading = dataclasses.replace(self.reading, class_factors=by_class)
        return self.source.map(partial(_block_weights, reading), np.empty(0))

    def reweighted(self, by_class: Floats) -> Problem:
        return self.replace(
            reading=dataclasses.replace(self.reading, class_factors=by_class), _sums={}
        )

    def of_target(self, target: int) -> Problem:
        reading = dataclasses.replace(self.reading, outputs=slice(target, target + 1))
        return super().of_target(target).replace(reading=reading, _sums={})

    def census(self) -> Census:
        if "census" not in self._sums:
            self.censuses([])
        found: Census = self._sums["census"]
        return found

    def censuses(self, folds: Sequence[NDArray[Any]], cells: Any = None) -> list[Census | None]:
        """For folds that take each cell so many times. That of all rows comes with them."""
        wanted, found = [None, *folds], []
        step = max(1, REPLY_ENTRIES // (4 * self.n_features))
        for first in range(0, len(wanted), step):
            visit = partial(take_census, self.reading, wanted[first : first + step])
            found += self.source.reduce(visit, join_each, cells=cells)
        self._sums["census"] = check.of_counted_rows(found[0])
        return found[1:]

    def moments(self, as_root: bool = False) -> Moments:
        """Of X's columns and then the targets'."""
        if "moments" not in self._sums or (as_root and not self._sums["moments"].is_root):
            self.cell_moments(None, 1, as_root)
        found: Moments = self._sums["moments"]
        return found

    def cell_moments(self, cells: Any, count: int, as_roots: bool) -> list[Moments | None]:
        """Those of all rows come with them."""
        if isinstance(self.X, Accumulated):
            return self.X.cells
        step, found = max(1, REPLY_ENTRIES // (self.n_features + len(self.targets)) ** 2), []
        for first in range(0, count, step):
            some = range(count)[first : first + step]
            visit = partial(_sum_block, roots if as_roots else covariances, self.reading, some)
            found += self.source.reduce(visit, pool_each, cells=cells)
        self._sums["moments"] = check.of_counted_rows(pool(found))
        return found

    def check_classes(self, census: Census) -> Floats:
        """Each class's share of a fold's weight."""
        assert census.classes is not None
        is_counted = census.by_class[0] > 0
        codes = _labels.codes_among(self.classes, census.classes[is_counted])
        _labels.check_fold(self.classes, codes, totals := census.by_class[0, is_counted])
        return check.as_shares(np.bincount(codes, totals))


def _row_shape(column: Any) -> tuple[int, ...]:
    """A frame's length is lazy, and `np.shape` would compute it."""
    return tuple(getattr(column, "shape", ())[1:])


def _sum_block(add_up: Callable[..., Any], reading: Reading, some: range, **columns: Any) -> Any:
    return add_up(Block(reading, **columns), some)


def _block_weights(reading: Reading, **columns: Any) -> Floats:
    return Block(reading, **columns).weights
