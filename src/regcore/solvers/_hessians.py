"""The Hessian of a smooth loss and its penalty, on the face of a solution."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from regcore._matrix import is_sparse
from regcore._roots import face_root
from regcore._threads import cuts
from regcore._validation import Floats
from regcore.penalties._frames import Frame

# Wide faces are narrowed to as many columns as rows, if those are no more than this.
_MOST_NARROWED_ROWS = 4096
ENTRIES_AT_ONCE, _TRIFLE = 2**21, 1e-11


class FaceHessian:
    """M = A'HA + C, where A has the images of a frame's directions and the intercepts.

    H is each row's weighted Hessian in its linear predictors: diag(curvature), less its outer
    square if the loss `is_coupled`. C is the directions' curvature. `curvature` has a row for each
    output, and Z a column for each of the frame's features.
    """

    def __init__(
        self,
        Z: Any,
        frame: Frame,
        weights: Floats,
        curvature: Floats,
        is_coupled: bool,
        fit_intercept: bool,
    ) -> None:
        self._Z, self._frame, self._weights = Z, frame, weights
        self._is_coupled, self._curvature = is_coupled, np.maximum(curvature, 0)
        self._turn = np.eye(len(curvature)) if frame.turn is None else frame.turn
        self._fit_intercept = fit_intercept
        self.n_intercepts = fit_intercept * (len(curvature) - is_coupled)
        n_curved = (frame.curvatures > 0).sum(axis=1)
        self._n_spared = np.maximum(n_curved - len(weights), 0)
        self._n_spared *= len(weights) <= _MOST_NARROWED_ROWS
        self.size = int((frame.is_free.sum(axis=1) - self._n_spared + fit_intercept).sum())
        self.size += len(frame.rays.curvatures)

    @cached_property
    def _sources(self) -> Any:
        """The images of the features, of the rays' vectors, and of an intercept."""
        Z, vectors = self._Z, self._frame.rays.vectors
        return _side_by_side([Z, Z @ vectors.T, np.ones((Z.shape[0], int(self._fit_intercept)))])

    def _entry(self, k: int, other: int) -> Floats:
        if self._is_coupled and self._frame.turn is None and k == other:
            # For a nearly certain class p - p^2 cancels, and the Hessian would not be semidefinite.
            rest = np.delete(self._curvature, k, axis=0).sum(axis=0)
            variance: Floats = rest * self._curvature[k] * self._weights
            return variance
        own, others = self._turn[[k, other]]
        entry: Floats = (own * others) @ self._curvature
        if self._is_coupled:
            entry -= (own @ self._curvature) * (others @ self._curvature)
        return entry * self._weights

    def _uncoupled(self) -> Floats:
        """By (output, row): a bound on the diagonal of H."""
        bound: Floats = self._turn**2 @ self._curvature * self._weights
        return bound

    @cached_property
    def _parts(self) -> tuple[list[tuple[Any, NDArray[Any]]], Floats]:
        """For each output, its columns of A and their places; and the diagonal of C."""
        frame, sources, parts = self._frame, self._sources, []
        stiffness, n_sources = frame.rays.curvatures, sum(frame.rays.vectors.shape)
        for k, is_free in enumerate(frame.is_free):
            own, curvatures = self._Z[:, np.flatnonzero(is_free)], frame.curvatures[k, is_free]
            if self._n_spared[k]:
                own, curvatures = _narrowed(own, curvatures)
            rays, mixing = frame.rays.of_output(k)
            images = [sources[:, :n_sources] @ mixing.T] if len(rays) else []
            part, first = _side_by_side([own, sources[:, n_sources:], *images]), len(stiffness)
            stiffness = np.concatenate([stiffness, curvatures, np.zeros(int(self._fit_intercept))])
            places = np.append(np.arange(first, len(stiffness)), rays)
            parts.append((sparse.csr_array(part) if is_sparse(part) else part, places))
        return parts, stiffness

    @cached_property
    def _root(self) -> tuple[Floats, Floats]:
        gram, (parts, stiffness) = np.zeros((self.size, self.size)), self._parts
        are_apart = not self._is_coupled and self._frame.turn is None
        for k, (part, places) in enumerate(parts):
            for other in range(k * are_apart, k + 1):
                block = part.T @ (parts[other][0] * self._entry(k, other)[:, None])
                block = block.toarray() if is_sparse(block) else block
                gram[np.ix_(places, parts[other][1])] += block
                if other < k:
                    gram[np.ix_(parts[other][1], places)] += block.T
        if self._is_coupled and self._frame.turn is not None:
            # The loss is flat in the classes' sum, where rounding must not pass for curvature.
            stiffness = stiffness.copy()
            for (part, places), entry in zip(parts, self._uncoupled(), strict=True):
                stiffness[places] += _TRIFLE * entry @ (part * part)
        return face_root(gram, np.arange(self.size), stiffness)

    def trace(self) -> float:
        """Of the hat matrix, without the intercepts."""
        root, excess = self._root
        trace = self.size - np.einsum("ij,ij->j", root, root) @ excess
        return max(float(trace) - self.n_intercepts, 0.0)

    def left_out(self, residuals: Floats) -> tuple[Floats, Floats]:
        """As `step_out`, for all rows. `residuals` is minus the loss's slope, by (output, row)."""
        root, parts, weights = self._root[0], self._parts[0], self._weights
        count, n = residuals.shape
        roots, pushes = [root[:, places].T for _, places in parts], self._turn @ residuals * weights
        easing = np.sum([pushes[k] @ parts[k][0] @ roots[k] for k in range(count)], axis=0)
        moves, leverages = np.empty((n, count)), np.empty(n)
        for rows in cuts(n, 1 + ENTRIES_AT_ONCE // (count * max(self.size, count))):
            images = np.stack([parts[k][0][rows] @ roots[k] for k in range(count)], axis=1)
            images = images if self._frame.turn is None else self._turn.T @ images
            if self._is_coupled:
                images -= images.mean(axis=1, keepdims=True)
            reach = images @ images.swapaxes(1, 2) * weights[rows, None, None]
            curvature = self._curvature.T[rows]
            hat = reach @ (
                curvature[:, :, None] * (np.eye(count) - self._is_coupled * curvature[:, None])
            )
            leverages[rows] = np.linalg.eigvals(hat).real.max(axis=1) if count > 1 else hat[:, 0, 0]
            drifts = images @ easing * weights[rows, None]
            moves[rows] = step_out(hat, reach, residuals.T[rows], drifts)
        return moves, leverages

    # ---- For faces too large to factor. Vectors are rows, and nothing is narrowed.

    @cached_property
    def _spread(self) -> tuple[sparse.csr_array, Floats]:
        """Each direction, by (output, source); and its curvature."""
        frame, rays, width = self._frame, self._frame.rays, self._sources.shape[1]
        is_free, curvatures = np.zeros((2, len(frame.is_free), width))
        is_free[:, : self._Z.shape[1]] = frame.is_free
        curvatures[:, : self._Z.shape[1]] = frame.curvatures
        is_free[:, width - self._fit_intercept :] = 1
        outputs, terms = np.nonzero(rays.loadings)
        places = rays.owners[terms], outputs * width + rays.sources[terms]
        shape = len(rays.curvatures), is_free.size
        spread = sparse.csr_array((rays.loadings[outputs, terms], places), shape=shape)
        free = np.flatnonzero(is_free)
        spread = sparse.vstack([spread, sparse.eye_array(is_free.size, format="csr")[free]])
        return sparse.csr_array(spread), np.append(rays.curvatures, curvatures.flat[free])

    def diagonal(self) -> Floats:
        """Roughly that of M, and positive."""
        (spread, stiffness), entries = self._spread, self._uncoupled()
        if self._is_coupled and self._frame.turn is None:
            entries *= 1 - self._curvature
        sums = (spread * spread) @ (entries @ (self._sources * self._sources)).ravel()
        diagonal: Floats = sums + np.maximum(stiffness, 0) + 1e-280
        return diagonal

    def product(self, x: Floats) -> Floats:
        (spread, stiffness), count = self._spread, len(self._turn)
        w = self._turn.T @ (x @ spread).reshape(len(x), count, -1)
        images = (w.reshape(len(x) * count, -1) @ self._sources.T).reshape(len(x), count, -1)
        if self._is_coupled:
            images -= (images * self._curvature).sum(axis=1, keepdims=True)
        return self._pull(images * self._curvature * self._weights) + stiffness * x

    def random_pulls(self, count: int) -> Floats:
        """Vectors whose covariance is A'HA."""
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (count, *self._curvature.shape))
        pushes = signs * np.sqrt(self._curvature * self._weights)
        if self._is_coupled:
            pushes -= self._curvature * pushes.sum(axis=1, keepdims=True)
        return self._pull(pushes)

    def _pull(self, pushes: Floats) -> Floats:
        pulls = (pushes.reshape(-1, pushes.shape[2]) @ self._sources).reshape(*pushes.shape[:2], -1)
        return np.asarray((self._turn @ pulls).reshape(len(pushes), -1) @ self._spread[0].T)


def step_out(hat: Floats, reach: Floats, residuals: Floats, drifts: Floats) -> Floats:
    """By (row, output): how the predictor moves in one Newton step without the row.

    A row's `reach` is its weight times a'M^-1 a, and its `hat` is that times its Hessian. Without
    it the other rows count for more against the penalty, which alone would move it by `drifts`.
    """
    pulls = drifts[:, :, None] - reach @ residuals[:, :, None]
    return np.asarray(np.linalg.solve((1 + 1e-12) * np.eye(hat.shape[1]) - hat, pulls)[:, :, 0])


def _side_by_side(blocks: list[Any]) -> Any:
    if is_sparse(blocks[0]):
        return sparse.hstack([sparse.csc_array(block) for block in blocks], format="csc")
    return np.hstack([block.toarray() if is_sparse(block) else block for block in blocks])


def _narrowed(part: Any, curvatures: Floats) -> tuple[Floats, Floats]:
    """Columns with the same hat matrix, of which as many are curved as there are rows."""
    is_curved = curvatures > 0
    stretched, others = part[:, is_curved] * curvatures[is_curved] ** -0.5, part[:, ~is_curved]
    kernel = stretched @ stretched.T
    if is_sparse(part):
        kernel, others = kernel.toarray(), others.toarray()
    values, axes = linalg.eigh(kernel)
    columns = np.hstack([axes * np.sqrt(np.maximum(values, 0)), others])
    return columns, np.append(np.ones(len(axes)), curvatures[~is_curved])
