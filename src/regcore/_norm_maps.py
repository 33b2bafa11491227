"""The proximal maps whose entries are coupled.

Each takes x, a level (the strength or the radius) and w, which receives the result and may be x.
The arrays are float64, C-contiguous, finite and not empty.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regcore import _coupled
from regcore._elementwise import soft_threshold
from regcore._validation import Floats, check_finite

# Beyond this size a sum over entries could overflow, so the problem changes its unit.
_LARGEST_SUMMAND, _LARGE_UNIT = 1e280, 2.0**100
# A norm that is lost to underflow in its squares is nothing beside a level above this.
_LEAST_PLAIN_LEVEL = 1e-120

# From the blocks' norms, the level and the blocks' sizes (None if they have no weights), new norms.
Rule = Callable[[Floats, float, Floats | None], Floats]


def run(
    function: Callable[..., None], x: NDArray[Any], level: float, out: NDArray[Any], *extra: Any
) -> None:
    """Apply a map that scales with x and its level, to arrays of any layout and precision."""
    if not x.size:
        return
    x = np.require(x, np.float64, ["C", "A"])
    is_direct = out.dtype == np.float64 and out.flags.c_contiguous and out.flags.aligned
    w = out if is_direct else np.empty(x.shape)
    is_large = not _coupled.is_within(x.reshape(-1), _LARGEST_SUMMAND)
    if is_large:
        check_finite("v", x)
    # A count has no unit.
    if is_large and function is not largest_entries:
        function(np.divide(x, _LARGE_UNIT, out=w), level / _LARGE_UNIT, w, *extra)
        w *= _LARGE_UNIT
    else:
        function(x, level, w, *extra)
    if not is_direct:
        out[...] = w


def largest_entries(x: Floats, level: float, w: Floats) -> None:
    sizes, first = np.abs(x.reshape(-1)), max(x.size - int(level), 0)
    cutoff = math.inf
    if first < x.size:
        sizes.partition(first)
        cutoff = sizes[first]
    n_ties = int(np.count_nonzero(sizes[first:] == cutoff))
    _coupled.keep_largest(x.reshape(-1), cutoff, n_ties, w.reshape(-1))


def into_l1_ball(x: Floats, level: float, w: Floats) -> None:
    _coupled.lower_into_ball(x.reshape(-1), level, w.reshape(-1))


def sorted_entries(x: Floats, level: float, w: Floats, weights: Floats) -> None:
    w[...] = x
    _coupled.apply_sorted(w.reshape(-1), weights, level)


def singular_values(x: Floats, level: float, w: Floats) -> None:
    w[...] = x
    _coupled.apply_singular(_as_stack(w), level)


def into_nuclear_ball(x: Floats, level: float, w: Floats) -> None:
    for matrix, out in zip(_as_stack(x), _as_stack(w), strict=True):
        left, values, right = np.linalg.svd(matrix, full_matrices=False)
        if _coupled.lower_into_ball(values, level, values):
            rank = np.count_nonzero(values)
            np.matmul(left[:, :rank] * values[:rank], right[:rank], out=out)
        else:
            out[...] = matrix


def _as_stack(x: Floats) -> Floats:
    return x.reshape(-1, *(1, 1, *x.shape)[-2:])


def shrunk(norms: Floats, level: float, sizes: Floats | None) -> Floats:
    with np.errstate(over="ignore"):
        return np.maximum(norms - (level if sizes is None else level * np.sqrt(sizes)), 0)


def capped(norms: Floats, level: float, sizes: Floats | None) -> Floats:
    return np.minimum(norms, level)


def into_ball(norms: Floats, level: float, sizes: Floats | None) -> Floats:
    weights = 1 if sizes is None else np.sqrt(sizes)
    ratios = norms / weights
    return weights * ratios if _coupled.lower_into_ball(ratios, level, ratios, sizes) else norms


def lines(x: Floats, level: float, w: Floats, rule: Rule, axis: int | None) -> None:
    """Rescale each line along an axis, or with None the whole array."""
    shape = (1, x.size, 1)
    if axis is not None and x.ndim:
        shape = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    _rescale(x.reshape(shape), level, w.reshape(shape), rule, None)


def groups(x: Floats, level: float, w: Floats, rule: Rule, codes: NDArray[np.intp]) -> None:
    """Rescale each group of the last axis. Every code from 0 to the largest is in use."""
    shape = (1, -1, len(codes))
    _rescale(x.reshape(shape), level, w.reshape(shape), rule, codes)


def sparse_groups(
    x: Floats, level: float, w: Floats, l1_ratio: float, codes: NDArray[np.intp]
) -> None:
    if l1_ratio > 0:
        x = soft_threshold(x, level * l1_ratio, out=w)
    if l1_ratio < 1:
        groups(x, level * (1 - l1_ratio), w, shrunk, codes)


def _rescale(
    x: Floats, level: float, w: Floats, rule: Rule, codes: NDArray[np.intp] | None
) -> None:
    """Give each block the norm that the rule sets. A block is x[i, :, k], or those with a code."""
    squares = np.einsum("ijk,ijk->ik", x, x).reshape(-1)
    norms = np.sqrt(squares if codes is None else np.bincount(codes, squares))
    is_plain = level >= _LEAST_PLAIN_LEVEL and norms.max() < math.inf
    if not is_plain:
        norms = _careful_norms(x, codes)
    new = rule(norms, level, None if codes is None else np.bincount(codes).astype(float))
    if not is_plain:
        # The ratio itself could underflow, so its root is applied twice.
        new, norms = np.sqrt(new), np.sqrt(norms)
    # A block too small to have a norm is inside any ball, and below any threshold.
    factors = np.full(len(new), float(rule is capped or new is norms))
    np.divide(new, norms, out=factors, where=norms > 0)
    by_line = (factors if codes is None else factors[codes]).reshape(len(x), -1)
    _coupled.scale_lines(x, by_line, w)
    if not is_plain:
        _coupled.scale_lines(w, by_line, w)


def _careful_norms(x: Floats, codes: NDArray[np.intp] | None) -> Floats:
    peaks = np.abs(x).max(axis=1, keepdims=True)
    scaled = x / np.where(peaks > 0, peaks, 1)
    norms: Floats = peaks.reshape(-1) * np.sqrt(np.einsum("ijk,ijk->ik", scaled, scaled)).ravel()
    if codes is None:
        return norms
    merged = np.zeros(codes.max() + 1)
    np.hypot.at(merged, codes, norms)
    return merged
