"""Weighted means and covariances of blocks of rows, which merge without cancelling."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from regcore import _lapack
from regcore._design import size_limits
from regcore._matrix import canonical_columns
from regcore._products import add_outer_square
from regcore._remote._block import Block
from regcore._scatter import Scatterer
from regcore._team import Team
from regcore._threads import cuts
from regcore._validation import Floats
from regcore.selection._moments import pool_means
from regcore.solvers._problem import design_of, shifted

# With a condition number up to this, a covariance gives every quadratic form to about 12 digits.
MILD_CONDITION = 1e4
_QR_ENTRIES = 2**20


class Moments(NamedTuple):
    """Of `count` rows, whose weights are positive and add up to `total`.

    Their mean is shift + offset, where the shift is one of the rows. `spread` is their variances,
    or the lower half of their covariance C, or if `is_root` a matrix R with R'R = C.
    """

    total: float
    count: int  # type: ignore[assignment]
    shift: Floats
    offset: Floats
    spread: Floats
    is_root: bool = False

    @property
    def mean(self) -> Floats:
        return self.shift + self.offset


def pool(parts: Sequence[Moments | None], counts: Any = None) -> Moments | None:
    """The moments of the parts together, each taken so many times. None stands for no rows."""
    counts = np.ones(len(parts)) if counts is None else counts
    taken = [
        (part, float(count)) for part, count in zip(parts, counts, strict=True) if part and count
    ]
    if not taken:
        return None
    some, totals = [part for part, _ in taken], np.array([p.total * count for p, count in taken])
    if len(some) == 1:
        return some[0]._replace(total=float(totals[0]))
    shifts, offsets = (np.array([part[k] for part in some]) for k in (2, 3))
    shift, offset, between = pool_means(totals, shifts, offsets)
    shares, spreads = totals / totals.sum(), [part.spread for part in some]
    if some[0].is_root:
        rows = [np.sqrt(share) * root for share, root in zip(shares, spreads, strict=True)]
        spread = _triangle(np.vstack([*rows, between]))
    else:
        spread = shares[0] * spreads[0]
        for share, other in zip(shares[1:], spreads[1:], strict=True):
            linalg.blas.daxpy(other.ravel(), spread.ravel(), a=share)
        if spread.ndim == 1:
            spread += np.square(between).sum(axis=0)
        else:
            add_outer_square(spread, between.T, Team(1))
    count = sum(part.count for part in some)
    return Moments(float(totals.sum()), count, shift, offset, spread, some[0].is_root)


def pool_each(results: list[list[Moments | None]]) -> list[Moments | None]:
    return [pool(parts) for parts in zip(*results, strict=True)]


def variances(values: Floats, weights: Floats) -> Moments | None:
    """Of a few dense columns."""
    if not (is_counted := weights > 0).any():
        return None
    total, rows = float(weights.sum()), values[is_counted]
    shares, centred = weights[is_counted] / total, rows - rows[0]
    offset = shares @ centred
    return Moments(total, len(rows), rows[0].copy(), offset, shares @ np.square(centred - offset))


def covariances(block: Block, cells: range) -> list[Moments | None]:
    """Of X's columns and then the targets', in each cell. NaN, if squares cannot hold them."""
    weights, width = block.weights, block.X.shape[1] + block.y.shape[1]
    is_taken = (weights > 0) & (block.cells >= cells.start) & (block.cells < cells.stop)
    rows = np.flatnonzero(is_taken).astype(np.intc)
    rows = rows[np.argsort(block.cells[rows], kind="stable")]
    starts = np.searchsorted(block.cells[rows], np.arange(cells.start, cells.stop + 1))
    totals = np.bincount(block.cells, weights, cells.stop)
    shares = weights / np.where(totals, totals, 1)[block.cells]
    (shifts, offsets), spreads = (
        np.zeros((2, len(cells), width)),
        np.zeros((len(cells), width, width)),
    )
    sums = np.zeros(len(cells)), shifts, offsets, spreads
    is_ordinary = False
    if isinstance(block.matrix, np.ndarray):
        Scatterer(block.matrix, block.targets, shares).add(rows, starts, *sums, Team(1))
        is_ordinary = bool(weights.all()) and _are_ordinary(shifts, spreads)
    if not is_ordinary and _is_faint(block):
        spreads[:] = np.nan
    elif sparse.issparse(block.matrix):
        _add_sparse(block, rows, starts, shares, *sums[1:])
    return [
        Moments(float(totals[cell]), int(count), shifts[k], offsets[k], spreads[k])
        if count
        else None
        for k, (cell, count) in enumerate(zip(cells, np.diff(starts), strict=True))
    ]


def _are_ordinary(shifts: Floats, spreads: Floats) -> bool:
    squares = spreads.diagonal(axis1=1, axis2=2).sum(axis=0)
    return bool(((squares > 1e-200) & (squares < 1e200)).all() and np.abs(shifts).max() < 1e100)


def _is_faint(block: Block) -> bool:
    """Whether a column is too small to square. One that is huge or not finite is an error."""
    design, sizes = block.design(y=block.targets[:, 0]), np.abs(block.targets).max(axis=0)
    is_extreme = (sizes > size_limits[1]) | ((sizes > 0) & (sizes < size_limits[0]))
    return bool(design.faint_features or is_extreme.any())


def _add_sparse(
    block: Block,
    rows: NDArray[Any],
    starts: NDArray[Any],
    shares: Floats,
    shifts: Floats,
    offsets: Floats,
    spreads: Floats,
) -> None:
    joined = sparse.hstack([block.matrix, sparse.csc_array(block.targets)], format="csc")
    # A column whose mean dwarfs its spread is full. Shifting it keeps its mean's last digits.
    full = np.flatnonzero(np.diff(joined.indptr) == block.n_rows)
    features, by_rows = np.arange(joined.shape[1], dtype=np.intc), joined.tocsr()
    for k in np.flatnonzero(np.diff(starts)):
        own = rows[starts[k] : starts[k + 1]]
        shifts[k, full] = by_rows[own[:1]].toarray()[0, full]
        columns = canonical_columns(shifted(by_rows[own], full, shifts[k, full]))
        design = design_of(columns, np.zeros(len(own)), shares[own], Team(1), True, False)
        offsets[k], spreads[k] = design.centres, design.gram_of(features)


def roots(block: Block, cells: range) -> list[Moments | None]:
    """As `covariances`, with roots that are as accurate as the rows themselves."""
    found = covariances(block, cells)
    for k, moments in enumerate(found):
        if moments is not None:
            rows = np.flatnonzero((block.cells == cells[k]) & (block.weights > 0))
            found[k] = _cholesky(moments) or _orthogonalised(block, rows)
    return found


def _cholesky(moments: Moments) -> Moments | None:
    """None, unless the covariance is well conditioned but for its constant columns."""
    varied = np.flatnonzero(moments.spread.diagonal())
    if moments.count <= len(varied) or not np.isfinite(moments.spread.diagonal()).all():
        return None
    covariance = moments.spread[varied].take(varied, axis=1)
    lower, gains, _ = _lapack.equilibrate(covariance, np.zeros(len(varied)), 0.0)
    if not _lapack.factor(lower) or _lapack.inverse_norm(lower) > MILD_CONDITION:
        return None
    root = np.zeros((len(varied), len(moments.shift)))
    root[:, varied] = lower.T / gains
    return moments._replace(spread=root, is_root=True)


def _orthogonalised(block: Block, rows: NDArray[Any]) -> Moments | None:
    X: Any = block.matrix.tocsr() if sparse.issparse(block.matrix) else block.matrix
    width, found = X.shape[1] + block.y.shape[1], None
    for run in cuts(len(rows), max(4 * width, _QR_ENTRIES // width)):
        own, weights = X[rows[run]], block.weights[rows[run]]
        tile = np.hstack([own.toarray() if sparse.issparse(own) else own, block.targets[rows[run]]])
        shift, total = tile[weights.argmax()].copy(), float(weights.sum())
        tile -= shift
        tile -= (offset := weights / total @ tile)
        tile *= np.sqrt(weights / total)[:, None]
        found = pool([found, Moments(total, len(tile), shift, offset, _triangle(tile), True)])
    return found


def _triangle(rows: Floats) -> Floats:
    """No more rows than columns, with the same Gram."""
    return rows if len(rows) <= rows.shape[1] else np.linalg.qr(rows, mode="r")
