"""Norms that tie coefficients together: in groups, across outputs, by rank or by order."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from regcore import _penalty
from regcore._categories import Levels, widths
from regcore._groups import GroupPenalty
from regcore._layout import Groups, Layout
from regcore._matrix import Names
from regcore._validation import (
    Floats,
    as_floats,
    check_finite,
    check_labels,
    check_number,
    group_codes,
    labels_of,
)
from regcore._whole import NuclearPenalty, SortedPenalty
from regcore.penalties._base import Compiled
from regcore.penalties._frames import Frame, Point, block_frame, cluster_frame, rank_frame

_FALSE_DISCOVERY_RATE = 0.1


class _Norm(Compiled):
    def _ties_outputs(self) -> bool:
        return True

    def _ball(self) -> tuple[float, float] | None:
        return 1.0, 1.0

    def _refuse_bounds(self, layout: Layout) -> None:
        if layout.bounds:
            raise ValueError(f"the {type(self).__name__} penalty takes no bounds")


@dataclass(frozen=True, repr=False)
class GroupL2(_Norm):
    """(1 - l1_ratio) * sum_g sqrt(size_g) |w_g|_2 + l1_ratio * |w|_1: the (sparse) group lasso.

    With several targets or classes, a group holds its features' coefficients for all of them.

    Args:
        groups: A label for each feature, or for each column of a frame, in any order. By default
            a categorical column's indicators are a group, and any other feature is alone.
    """

    groups: Any = None
    l1_ratio: float = 0.0
    _labels: tuple[Any, ...] = field(default=(), init=False, compare=False)
    _codes: Any = field(default=None, init=False, compare=False)

    def __post_init__(self) -> None:
        check_number("l1_ratio", self.l1_ratio, most=1)
        if self.groups is not None:
            labels = self.groups.tolist() if hasattr(self.groups, "tolist") else self.groups
            labels = tuple(labels) if isinstance(labels, Iterator) else labels
            codes = group_codes(labels if isinstance(self.groups, Iterator) else self.groups)
            vars(self).update(_codes=codes, _labels=labels_of(self.groups), groups=tuple(labels))

    def _groups(self, n_features: int, levels: Levels, names: Names) -> Groups:
        n_columns = len(levels) if levels else n_features
        codes = np.arange(n_columns) if self.groups is None else self._codes
        if levels and len(codes) == n_columns:
            codes, names = np.repeat(codes, widths(levels)), tuple(name for name, _ in levels)
        if len(codes) != n_features:
            raise ValueError(f"groups has {len(codes)} labels, but there are {n_features} features")
        check_labels("groups", self._labels, names)
        return Groups(codes, np.bincount(codes)[codes])

    def _kernel(self, layout: Layout) -> _penalty.Penalty:
        assert layout.groups is not None
        codes, sizes = layout.groups
        if not self._ties_outputs() or layout.n_outputs * sizes.max() == 1:
            return _penalty.Penalty(layout, 1, 0)
        return _blocks(layout, codes, (1 - self.l1_ratio) * np.sqrt(sizes), self.l1_ratio, 0)

    def _frame(self, point: Point) -> Frame:
        if not self._ties_outputs():
            return super()._frame(point)
        assert point.groups is not None
        weights = (1 - self.l1_ratio) * np.sqrt(point.groups.sizes)
        return block_frame(point, point.groups.codes, weights, self.l1_ratio > 0, 0)

    def _ties_outputs(self) -> bool:
        return self.l1_ratio < 1

    def __repr__(self) -> str:
        given = [] if self.groups is None else [f"groups=<{len(set(self.groups))} groups>"]
        return f"GroupL2({', '.join([*given, f'l1_ratio={self.l1_ratio}'])})"


@dataclass(frozen=True)
class L21(_Norm):
    """l1_ratio * sum_j |W_j|_2 + (1 - l1_ratio) * |W|_F^2 / 2. By name: "l21".

    W_j is feature j's coefficients for all the targets or classes, which so share their features.
    """

    l1_ratio: float = 1.0

    def __post_init__(self) -> None:
        check_number("l1_ratio", self.l1_ratio, most=1)

    def _kernel(self, layout: Layout) -> _penalty.Penalty:
        share, p = self.l1_ratio, layout.n_features
        if layout.n_outputs == 1 or not share:
            return _penalty.Penalty(layout, share, 1 - share)
        return _blocks(layout, np.arange(p), np.full(p, float(share)), 0, 1 - share)

    def _frame(self, point: Point) -> Frame:
        share, (n_outputs, p) = self.l1_ratio, point.w.shape
        if n_outputs == 1 or not share:
            return super()._frame(point)
        return block_frame(point, np.arange(p), share, False, 1 - share)

    def _for_grid(self) -> L21:
        # No finite alpha brings ridge to the null model.
        return self if self.l1_ratio else L21(1e-3)

    def _is_quadratic(self) -> bool:
        return not self.l1_ratio

    def _is_sparse(self) -> bool:
        return bool(self.l1_ratio)

    _ties_outputs = _is_sparse

    def _ball(self) -> tuple[float, float] | None:
        return {1.0: (1.0, 1.0), 0.0: (0.5, 2.0)}.get(self.l1_ratio)


@dataclass(frozen=True)
class Nuclear(_Norm):
    """The sum of the singular values of the coefficient matrix, which lowers its rank.

    By name: "nuclear".
    """

    def _check(self, layout: Layout) -> None:
        self._refuse_bounds(layout)

    def _kernel(self, layout: Layout) -> _penalty.Penalty:
        if layout.n_outputs == 1:
            # A vector's one singular value is its length.
            return _blocks(layout, np.zeros(layout.size, int), np.ones(layout.size), 0, 0)
        return NuclearPenalty(layout)

    def _frame(self, point: Point) -> Frame:
        return rank_frame(point)

    def _is_sparse(self) -> bool:
        return False


@dataclass(frozen=True, repr=False)
class SLOPE(_Norm):
    """sum_k weights[k] * (the k-th largest |w|), the sorted L1 norm.

    Args:
        weights: Not negative and never rising: one for each coefficient, or with several outputs
            one for each feature, to be repeated. By default the Benjamini-Hochberg sequence for
            a false discovery rate of 0.1, the normal quantiles at 1 - 0.05 k / n_coefficients.
    """

    weights: Any = None

    def __post_init__(self) -> None:
        if self.weights is None:
            return
        weights = as_floats("weights", self.weights)
        check_finite("weights", weights)
        if weights.ndim != 1 or not weights.size:
            raise ValueError(f"weights must be a non-empty vector, not of shape {weights.shape}")
        if (np.diff(weights) > 0).any() or weights[-1] < 0 or not weights[0]:
            raise ValueError("weights must start above 0, never rise, and never be negative")
        object.__setattr__(self, "weights", tuple(weights.tolist()))

    def _check(self, layout: Layout) -> None:
        self._refuse_bounds(layout)
        if self.weights is not None and len(self.weights) not in (layout.n_features, layout.size):
            raise ValueError(
                f"weights has {len(self.weights)} entries, for {layout.n_features} features"
            )

    def _kernel(self, layout: Layout) -> _penalty.Penalty:
        if self.weights is not None:
            repeats = -(-layout.size // len(self.weights))
            return SortedPenalty(layout, np.repeat(np.array(self.weights), repeats))
        from scipy.special import ndtri

        shares = np.arange(1, layout.size + 1) / layout.size
        return SortedPenalty(layout, -ndtri(_FALSE_DISCOVERY_RATE / 2 * shares))

    def _frame(self, point: Point) -> Frame:
        return cluster_frame(point)

    def __repr__(self) -> str:
        return "SLOPE()" if self.weights is None else f"SLOPE(<{len(self.weights)} weights>)"


def _blocks(layout: Layout, codes: Any, weights: Floats, l1: float, l2: float) -> GroupPenalty:
    """A block for each code, of the weight that its features have. Free and excluded ones part."""
    count = layout.n_outputs
    keys = np.repeat(codes, count)
    if layout.factors is not None:
        is_loose = np.isin(layout.factors, (0, np.inf)).reshape(-1, count).any(axis=1)
        keys = np.where(np.repeat(is_loose, count), -1 - np.arange(layout.size), keys)
    order = np.argsort(keys, kind="stable").astype(np.intc)
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-layout.size - 1))
    starts = np.append(firsts, layout.size).astype(np.intc)
    return GroupPenalty(layout, l1, l2, order, starts, weights[order[firsts] // count])
