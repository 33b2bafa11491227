"""What a round asks of each block: the loss at a point, its derivatives, and a dual point's."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from regcore._matrix import for_kernels
from regcore._prediction import for_products, multiply_rows
from regcore._remote._block import Block, Reading
from regcore._team import Team
from regcore._threads import cuts
from regcore._validation import Floats, Indices, as_shares
from regcore.losses import Loss, Squared
from regcore.solvers._problem import design_of, shifted

# A tile of X stays in cache between its two products.
_TILE_ENTRIES, _FEWEST_TILE_ROWS, _MOST_TILE_ROWS = 2**20, 512, 2**16

type Reply = dict[str, Any]


class Shifts(NamedTuple):
    """What is taken from columns whose means dwarf their spreads, and from squared loss's y."""

    features: Indices
    values: Floats
    targets: Floats


class Wish(NamedTuple):
    """For the Hessian of these features, with a loss's `damping`, from one row in `stride`."""

    features: Indices
    damping: float
    stride: int


class Probe(NamedTuple):
    """A fit's questions for one round. Its rows' weights, by `counts` of cells, sum to `total`.

    `coefs` and `levels` give a linear predictor, of every output, for each of `names`:

        "point"    The loss and its gradient are wanted here; and the Hessian, if there is a `wish`.
        "step"     What led to the point. The loss is wanted at these shorter `lengths` of it.
        "base", "move", "anchor"
                   The dual point is the residual at the base, less the move times the curvature
                   at the anchor, or with no anchor at the base.
    """

    counts: NDArray[Any] | None
    total: float
    outputs: slice
    names: tuple[str, ...]
    coefs: sparse.csr_array
    levels: Floats
    wish: Wish | None
    lengths: Floats
    anchor_damping: float
    retreat: float


def pairs_of(loss: Loss, width: int) -> list[tuple[int, int]]:
    """The Hessian has a Gram for each: of two classes, or of one output. Targets share theirs."""
    if loss._couples_outputs:
        return list(itertools.combinations(range(width), 2))
    return [(k, k) for k in range(1 if isinstance(loss, Squared) else width)]


def add_replies(results: list[list[Reply]]) -> list[Reply]:
    return [
        {name: (max if name == "reach" else sum)(part[name] for part in parts) for name in parts[0]}
        for parts in zip(*results, strict=True)
    ]


def answer(
    reading: Reading, shifts: Shifts, probes: Sequence[Probe], **columns: Any
) -> list[Reply]:
    """Gradients have a last entry for the intercept, and so has each side of a Gram."""
    block = Block(reading, **columns)
    X = for_products(block.X)
    is_dense, (n_rows, n_features) = isinstance(X, np.ndarray), X.shape
    coefs = np.vstack([probe.coefs.toarray() for probe in probes])
    levels = np.concatenate([probe.levels for probe in probes])[:, None]
    tallies, ends = [_Tally(probe, block, shifts) for probe in probes], [0]
    ends += itertools.accumulate(len(probe.levels) for probe in probes)
    height = _TILE_ENTRIES // (max(n_features, len(coefs)) if is_dense else len(coefs))
    tiles = cuts(
        n_rows, min(max(height, _FEWEST_TILE_ROWS), _MOST_TILE_ROWS if is_dense else n_rows)
    )
    X = X if is_dense or len(tiles) == 1 else X.tocsr()
    gradients = np.zeros((sum(tally.n_pulls for tally in tallies), n_features + 1))
    with np.errstate(all="ignore"):
        for rows in tiles:
            tile = shifted(X if len(tiles) == 1 else X[rows], *shifts[:2])
            tile = np.require(tile, np.float64, "A") if is_dense else tile
            predictors = np.add(multiply_rows(tile, None, coefs).T, levels, order="C")
            own = (predictors[start:stop] for start, stop in itertools.pairwise(ends))
            pulls = np.vstack(
                [tally.add(rows, each) for tally, each in zip(tallies, own, strict=True)]
            )
            gradients += np.column_stack([pulls @ tile, pulls.sum(axis=1)])
        heights = np.cumsum([tally.n_pulls for tally in tallies])
        gathered: dict[tuple[int, bytes], Any] = {}
        for tally, own_gradients in zip(tallies, np.split(gradients, heights[:-1]), strict=True):
            tally.reply["gradients"] = own_gradients
            if (wish := tally.probe.wish) is not None:
                if (key := (wish.stride, wish.features.tobytes())) not in gathered:
                    gathered = {key: _gather(X, wish, shifts)}
                tally.reply["grams"] = tally.grams(gathered[key], wish.stride)
    return [tally.reply for tally in tallies]


def _gather(X: Any, wish: Wish, shifts: Shifts) -> Any:
    X, features = X[:: wish.stride] if wish.stride > 1 else X, wish.features
    if not len(features):
        return np.empty((X.shape[0], 0))
    if len(features) < X.shape[1]:
        X = X.take(features, axis=1) if isinstance(X, np.ndarray) else X[:, features]
    _, places, own = np.intersect1d(features, shifts.features, return_indices=True)
    return for_kernels(shifted(X, places, shifts.values[own]))


class _Tally:
    """One probe's sums over a block, tile by tile. Arrays have a row for each output."""

    def __init__(self, probe: Probe, block: Block, shifts: Shifts) -> None:
        self.probe, self._loss = probe, block.reading.loss
        self._weights = block.weights_in(probe.counts) / probe.total
        self._y, self._offset = block.y.T[probe.outputs], None
        if isinstance(self._loss, Squared):
            self._y = (block.y - shifts.targets - (0 if block.offset is None else block.offset)).T[
                probe.outputs
            ]
        elif block.offset is not None:
            full = np.broadcast_to(block.offset, (block.n_rows, block.reading.n_columns))
            self._offset = full[:, block.reading.outputs].T[probe.outputs]
        self._width = width = len(self._y)
        self._kernel = self._loss._kernel(width if self._loss._couples_outputs else 1)
        self._curvature = np.zeros((width, block.n_rows * (probe.wish is not None)))
        self.n_pulls = width * (1 + ("move" in probe.names))
        self.reply: Reply = dict.fromkeys(["loss", "shorter", "gaps", "dual_squares", "reach"], 0.0)

    def add(self, rows: slice, predictors: Floats) -> Floats:
        """Return the weighted residuals, at the point and then of the dual."""
        probe, reply, pulls = self.probe, self.reply, np.zeros((self.n_pulls, predictors.shape[1]))
        weights, width = self._weights[rows], self._width
        if not weights.any():
            return pulls
        # A row of no weight may have an infinite loss.
        kept: Any = slice(None) if weights.all() else np.flatnonzero(weights)
        weights, y = weights[kept], self._y[:, rows][:, kept]
        named = dict(zip(probe.names, predictors[:, kept].reshape(-1, *y.shape), strict=True))
        if self._offset is not None:
            for name in {"point", "base", "anchor"} & named.keys():
                named[name] += self._offset[:, rows][:, kept]
        encoded = self._loss._encode(np.array(y.reshape(self._kernel.n_outputs, -1)))
        terms, point = partial(self._terms, encoded), named["point"]
        values, residual, curvature, _ = terms(
            point, damping=probe.wish.damping if probe.wish else 0
        )
        reply["loss"] += values @ weights
        pulls[:width, kept] = residual * weights
        if probe.wish is not None:
            self._curvature[:, rows][:, kept] = curvature
        if "step" in named:
            shorter = [terms(point - (1 - t) * named["step"])[0] @ weights for t in probe.lengths]
            reply["shorter"] += np.array(shorter)
        if "move" in named:
            dual = self._dual(terms, named)
            pulls[width:, kept] = dual * weights
            reply["dual_squares"] += np.square(dual).sum(axis=0) @ weights
            reply["reach"] = max(reply["reach"], np.abs(named["move"]).max())
            if self._kernel.has_dual:
                changes = residual - dual, residual - (1 - probe.retreat) * dual
                reply["gaps"] += np.array([terms(point, each)[3] @ weights for each in changes])
        return pulls

    def _terms(
        self, encoded: Floats, predictor: Floats, change: Any = None, damping: float = 0
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """As the kernel's. Outputs that it does not couple go end to end."""
        shape, n_rows = (self._kernel.n_outputs, -1), predictor.shape[1]
        change = change if change is None else np.ascontiguousarray(change.reshape(shape))
        found = self._kernel.evaluate(encoded, predictor.reshape(shape), change, damping)
        values, residual, curvature, gaps = (each.reshape(-1, n_rows) for each in found)
        return values.sum(axis=0), residual, curvature, gaps.sum(axis=0)

    def _dual(self, terms: Any, named: dict[str, Floats]) -> Floats:
        damping, move = self.probe.anchor_damping, named["move"]
        _, residual, curvature, _ = terms(named["base"], damping=damping)
        if "anchor" in named:
            curvature = terms(named["anchor"], damping=damping)[2]
        if self._loss._couples_outputs:
            move = move - (curvature * move).sum(axis=0)
        dual: Floats = residual - curvature * move
        return dual

    def grams(self, columns: Any, stride: int) -> Floats:
        pairs, size = pairs_of(self._loss, self._width), columns.shape[1]
        grams, ones = np.zeros((len(pairs), size + 1, size + 1)), np.ones(columns.shape[0])
        for gram, (k, other) in zip(grams, pairs, strict=True):
            weights = self._weights * self._curvature[k] * (k == other or self._curvature[other])
            gram[size, size] = total = weights.sum()
            if size and total < np.inf and (sampled := weights[::stride]).any():
                design = design_of(columns, ones, as_shares(sampled), Team(1), False, False)
                gram[size, :size] = gram[:size, size] = total * design.first_gradients
                square = design.gram_of(np.arange(size, dtype=np.intc))
                np.multiply(square, total, out=gram[:size, :size])
        return grams
