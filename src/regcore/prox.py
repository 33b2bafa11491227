"""Thresholds, proximal maps and projections, on the kernels that the solvers use.

The prox of a penalty P at v is the w that minimises |w - v|^2 / 2 + P(w), and the projection on
a set is its nearest point. Where the minimiser of an elementwise map is not unique, it is the one
nearest to zero.

v may have any shape. The result is float32 if v is, and otherwise float64. It goes to `out` if that
is given, which may be v itself. NaN passes through the elementwise maps; the others refuse it.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from regcore import _norm_maps as maps
from regcore._elementwise import (
    elastic_net,
    hard_threshold,
    l2,
    lq,
    mcp,
    project_max,
    scad,
    soft_threshold,
)
from regcore._operands import as_operands
from regcore._validation import as_floats, check_count, check_finite, check_number, group_codes

__all__ = [
    "elastic_net",
    "group_l2",
    "hard_threshold",
    "l2",
    "l21",
    "lq",
    "max_norm",
    "mcp",
    "nuclear",
    "project_group",
    "project_l0",
    "project_l1",
    "project_l2",
    "project_l21",
    "project_max",
    "project_nuclear",
    "scad",
    "slope",
    "soft_threshold",
]

_Array = NDArray[Any]
_Labels = Iterable[Hashable]

# The sort and LAPACK count in 32 bits, and an SVD's workspace is four times the square of a side.
_MOST_ENTRIES, _LONGEST_SHORT_SIDE = 2**31 - 1, 23_000


def group_l2(
    v: ArrayLike,
    strength: float,
    groups: _Labels,
    l1_ratio: float = 0.0,
    *,
    out: _Array | None = None,
) -> _Array:
    """The prox of strength * (l1_ratio sum |w| + (1 - l1_ratio) sum_g sqrt(size_g) |w_g|_2).

    `groups` has a label for each position along the last axis, and size_g counts the label g.
    A group spans all the other axes.
    """
    x, result = as_operands(v, out)
    strength, l1_ratio = check_number("strength", strength), check_number("l1_ratio", l1_ratio, 1)
    maps.run(maps.sparse_groups, x, strength, result, l1_ratio, _codes(groups, x))
    return result if out is None else out


def l21(v: ArrayLike, strength: float, axis: int = 0, *, out: _Array | None = None) -> _Array:
    """The prox of strength * the sum of the L2 norms over `axis`: by default, of the columns."""
    return _along(maps.shrunk, v, check_number("strength", strength), axis, out)


def slope(
    v: ArrayLike, strength: float, weights: ArrayLike, *, out: _Array | None = None
) -> _Array:
    """The prox of strength * sum_k weights[k] * (the kth largest |w|).

    There is a weight for each entry of v, and they must not rise. Ties in the result are exact.
    """
    x, result = as_operands(v, out)
    if x.size > _MOST_ENTRIES:
        raise ValueError(f"v has {x.size} entries, but slope takes at most {_MOST_ENTRIES}")
    strength = check_number("strength", strength)
    maps.run(maps.sorted_entries, x, strength, result, _falling(weights, x.size))
    return result if out is None else out


def nuclear(v: ArrayLike, strength: float, *, out: _Array | None = None) -> _Array:
    """The prox of strength * the sum of the singular values.

    A vector is one row. More than two axes are a stack of matrices, each treated alone.
    """
    return _on_matrices(maps.singular_values, v, check_number("strength", strength), out)


def project_l0(v: ArrayLike, k: int, *, out: _Array | None = None) -> _Array:
    """Keep the k entries of largest size. Among equals, the first in C order stay."""
    x, result = as_operands(v, out)
    maps.run(maps.largest_entries, x, check_count("k", k, 0), result)
    return result if out is None else out


def project_l1(v: ArrayLike, radius: float, *, out: _Array | None = None) -> _Array:
    """The nearest w with sum |w| <= radius, in expected linear time."""
    x, result = as_operands(v, out)
    maps.run(maps.into_l1_ball, x, check_number("radius", radius), result)
    return result if out is None else out


def project_l2(v: ArrayLike, radius: float, *, out: _Array | None = None) -> _Array:
    """The nearest w with sum w^2 <= radius^2: for a matrix, the Frobenius ball."""
    x, result = as_operands(v, out)
    _by_lines(maps.capped, x, check_number("radius", radius), None, result)
    return result if out is None else out


def project_group(
    v: ArrayLike, radius: float, groups: _Labels, *, out: _Array | None = None
) -> _Array:
    """The nearest w with sum_g sqrt(size_g) |w_g|_2 <= radius, for groups as in `group_l2`."""
    x, result = as_operands(v, out)
    radius = check_number("radius", radius)
    maps.run(maps.groups, x, radius, result, maps.into_ball, _codes(groups, x))
    return result if out is None else out


def project_l21(v: ArrayLike, radius: float, axis: int = 0, *, out: _Array | None = None) -> _Array:
    """The nearest w whose L2 norms over `axis` sum to at most radius."""
    return _along(maps.into_ball, v, check_number("radius", radius), axis, out)


def project_nuclear(v: ArrayLike, radius: float, *, out: _Array | None = None) -> _Array:
    """The nearest w whose singular values sum to at most radius, for shapes as in `nuclear`."""
    return _on_matrices(maps.into_nuclear_ball, v, check_number("radius", radius), out)


def max_norm(v: ArrayLike, radius: float, axis: int = 0, *, out: _Array | None = None) -> _Array:
    """The nearest w with each L2 norm over `axis` at most radius: by default, each column's."""
    return _along(maps.capped, v, check_number("radius", radius), axis, out)


def _by_lines(rule: maps.Rule, x: _Array, level: float, axis: int | None, out: _Array) -> None:
    if x.flags.fnc:
        # Its transpose needs no copy.
        x, out, axis = x.T, out.T, None if axis is None else x.ndim - 1 - axis
    maps.run(maps.lines, x, level, out, rule, axis)


def _along(rule: maps.Rule, v: ArrayLike, level: float, axis: int, out: _Array | None) -> _Array:
    x, result = as_operands(v, out)
    n_axes = max(x.ndim, 1)
    if check_count("axis", axis, -n_axes) >= n_axes:
        raise ValueError(f"axis is {axis}, but v has shape {x.shape}")
    _by_lines(rule, x, level, axis % n_axes, result)
    return result if out is None else out


def _on_matrices(
    function: Callable[..., None], v: ArrayLike, level: float, out: _Array | None
) -> _Array:
    x, result = as_operands(v, out)
    n_rows, n_columns = (1, 1, *x.shape)[-2:]
    if n_rows * n_columns > _MOST_ENTRIES or min(n_rows, n_columns) > _LONGEST_SHORT_SIDE:
        raise ValueError(f"v is {n_rows} by {n_columns}, which is too large for LAPACK's SVD")
    maps.run(function, x, level, result)
    return result if out is None else out


def _falling(weights: ArrayLike, count: int) -> _Array:
    array = np.atleast_1d(as_floats("weights", weights))
    if array.shape != (count,):
        raise ValueError(f"weights has shape {array.shape}, but v has {count} entries")
    check_finite("weights", array)
    if (array[1:] > array[:-1]).any():
        raise ValueError("weights must not rise: the first is for the largest entry")
    if count and array[-1] < 0:
        raise ValueError("weights contains a negative weight")
    return array.copy()


def _codes(groups: Any, x: _Array) -> NDArray[np.intp]:
    codes = group_codes(groups)
    length = (1, *x.shape)[-1]
    if len(codes) != length:
        raise ValueError(f"groups has {len(codes)} labels, but v's last axis has length {length}")
    return codes
