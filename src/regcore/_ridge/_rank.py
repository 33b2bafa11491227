"""A spectrum for data whose Gram is singular, or too ill-conditioned to solve with."""

from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from regcore import _lapack
from regcore._design import column_slack
from regcore._matrix import check_memory
from regcore._ridge._complement import Complement
from regcore._ridge._data import RidgeData, semidefinite_root, weighted_lengths
from regcore._ridge._pencil import Spectrum
from regcore._threads import lend_to_lapack
from regcore._validation import EPSILON, Floats

# A pivoted Cholesky factor of the scaled Gram is trusted down to this pivot.
_LEAST_GRAM_PIVOT = 1e-7


def exact_spectrum(data: RidgeData) -> Spectrum:
    """Span the solutions of least penalty, with columns that are dependent to rounding as such.

    The rank is judged on columns of unit length, so it does not depend on their scales.
    """
    columns = data.columns
    side = min(columns.n_rows, columns.size)
    check_memory(48 * side * columns.size, "least squares on dependent columns")
    least_norm = columns.norms[columns.norms > 0].min() if columns.norms.any() else 1.0
    norms = np.maximum(columns.norms, least_norm)
    slacks = _slacks(data, norms)
    root, error = _root_from_gram(data, norms, slacks) or _root_from_rows(data, norms, slacks)
    stiffness, axes = stiffness_axes(data.stiffness)
    is_free = stiffness == 0
    if axes is None:
        space = Complement(root[:, is_free].T, 1.0, slacks[is_free])
    else:
        axes, roughness = _balance_flat_axes(data.stiffness, stiffness, axes, norms)
        root, lengths = root @ axes, roughness + weighted_lengths(axes.T, slacks)
        space = Complement(root[:, is_free].T, 1.0, lengths[is_free])
    with lend_to_lapack(columns.team, 10 * side * side * columns.size):
        basis, penalty = _least_penalised_inverse(root, stiffness, space)
    basis = basis if axes is None else basis @ axes.T
    # Singular values are good to a rounding of the largest.
    penalty_error = EPSILON**2 * penalty.max(initial=0)
    return Spectrum(basis, np.ones(len(basis)), penalty, error, penalty_error, columns.team)


def stiffness_axes(stiffness: Floats) -> tuple[Floats, Floats | None]:
    """Q's eigenvalues, with those lost in rounding as 0; and its axes, unless it is diagonal."""
    if stiffness.ndim == 1:
        return stiffness, None
    # A feature that Q leaves alone keeps its own axis, exactly.
    tied = np.flatnonzero(stiffness.diagonal() > 0)
    values, axes = np.zeros(len(stiffness)), np.eye(len(stiffness))
    _, sizes, turn = np.linalg.svd(semidefinite_root(stiffness)[:, tied])
    values[tied[: len(sizes)]], axes[np.ix_(tied, tied)] = sizes * sizes, turn.T
    return values, axes


def _balance_flat_axes(
    matrix: Floats, values: Floats, axes: Floats, norms: Floats
) -> tuple[Floats, Floats]:
    """Recombine Q's computed null axes so that large columns do not hide the others in all of them.

    Also returns how much of each axis's image may be its own error: the data can be blind to an
    axis that Q is blind to.
    """
    is_tied = matrix.diagonal() > 0
    is_flat, roughness = is_tied & (values == 0), np.zeros(len(values))
    if is_flat.any():
        axes[:, is_flat] = _graded_qr(axes[:, is_flat] * norms[:, None])[0] / norms[:, None]
        spread = values.max() / values[values > 0].min()
        stray = EPSILON * np.linalg.norm(norms[is_tied]) * np.linalg.norm(axes[:, is_flat], axis=0)
        roughness[is_flat] = min(16 * EPSILON * spread, np.sqrt(EPSILON)) + 4 * stray
    return axes, roughness


def _slacks(data: RidgeData, norms: Floats) -> Floats:
    """How much of each column may be rounding: in the sums over it, and in its entries as given."""
    columns = data.columns
    unit = max(column_slack * EPSILON * 4, 4 * columns.design.rounding)
    return np.maximum(unit * norms, 8 * EPSILON * np.abs(columns.centres) / columns.scales)


def _root_from_gram(data: RidgeData, norms: Floats, slacks: Floats) -> tuple[Floats, float] | None:
    """T of full row rank with T'T = G, and its relative error; if the data confirm the rank."""
    columns = data.columns
    if not 0 < columns.size <= columns.n_rows:
        return None
    upper, order, rank, _ = lapack.dpstrf(data.gram / norms / norms[:, None], tol=_LEAST_GRAM_PIVOT)
    upper, unpivot = np.triu(upper[:rank]), np.argsort(order)
    if rank < columns.size:
        combinations = linalg.solve_triangular(upper[:, :rank], upper[:, rank:]).T
        null = np.hstack([combinations, -np.eye(columns.size - rank)])[:, unpivot] / norms
        misses = columns.map_rows(lambda rows, Zw: columns.weights[rows] @ Zw**2, null)
        if (np.sqrt(sum(misses)) > weighted_lengths(null, slacks)).any():
            return None
    error = 4 * EPSILON * _lapack.inverse_norm(np.ascontiguousarray(upper[:, :rank].T))
    return (upper[:, unpivot] * norms, error) if error < _LEAST_GRAM_PIVOT else None


def _root_from_rows(data: RidgeData, norms: Floats, slacks: Floats) -> tuple[Floats, float]:
    columns = data.columns
    if columns.size <= columns.n_rows:
        root = columns.design.root_of(columns.features)
    else:
        root = columns.dense(np.arange(columns.size)).T
    if not root.size:
        return np.empty((0, columns.size)), EPSILON
    with lend_to_lapack(columns.team, 4 * len(root) * root.size):
        upper, order = linalg.qr(root / slacks, mode="r", pivoting=True, check_finite=False)
    pivots = np.abs(upper.diagonal())
    rank = int((pivots > 1).sum())
    least_pivot = (pivots[:rank] * (slacks / norms)[order[:rank]]).min(initial=1)
    return upper[:rank, np.argsort(order)] * slacks, 4 * EPSILON / least_pivot


def _least_penalised_inverse(
    root: Floats, stiffness: Floats, space: Complement
) -> tuple[Floats, Floats]:
    """Rows w with orthonormal images Tw, each of least penalty, and orthogonal under it.

    `space` is the complement of the unpenalised columns of T.
    """
    free, held = np.flatnonzero(stiffness == 0), np.flatnonzero(stiffness)
    stretches = 1 / np.sqrt(stiffness[held])
    reduced = space.reduce(root[:, held].T) * stretches[:, None]
    basis, penalty = np.zeros((len(root), root.shape[1])), np.zeros(len(root))
    basis[: space.rank, free] = space.span @ space.spanning_inverse
    if reduced.size:
        axes, upper, pivots = _graded_qr(reduced)
        inverse = linalg.solve_triangular(upper, np.eye(len(upper)))
        turn, values, _ = linalg.svd(inverse)
        penalised = turn.T @ (inverse @ axes.T) * stretches
        images = np.empty_like(turn)
        images[:, pivots] = turn.T
        excess = penalised @ root[:, held].T - space.expand(images)
        basis[space.rank :, held] = penalised
        basis[space.rank :, free] = -excess @ space.spanning_inverse
        penalty[space.rank :] = values**2
    return basis, penalty


def _graded_qr(matrix: Floats) -> tuple[Any, Any, Any]:
    """With its rows sorted by size, pivoted QR is accurate for each of them, however small."""
    order = np.argsort(-np.abs(matrix).max(axis=1), kind="stable")
    axes, upper, pivots = linalg.qr(matrix[order], mode="economic", pivoting=True)
    return axes[np.argsort(order)], upper, pivots
