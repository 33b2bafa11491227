"""The hat matrix of least squares on a frame, one output at a time.

Output k's curved coordinates leave the remainder R = (I + Y' C^-1 Y)^-1 of its target, where the
rows of Y are the features' weighted images. Only the rays tie the outputs together. With J their
images and c their curvature, they fit that remainder through S = c + sum_k J R J', and the hat
matrix is I - R + R J' S^-1 J R. No matrix is larger than the rays, or the lesser side of Y.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from regcore import _lapack
from regcore._roots import face_root, inverse_root
from regcore._threads import cuts
from regcore._validation import Floats
from regcore.penalties._frames import Frame
from regcore.solvers._hessians import ENTRIES_AT_ONCE, step_out

# Relative to a column's square: a curvature below this would swamp the others' compliance.
_FLATTEST = 1e-7


class Images:
    """Some features' images, as rows, in no more dimensions than there are features.

    They are given by their `gram`, or as the weighted `columns`, or both; the other is None.
    """

    def __init__(self, gram: Any, columns: Any) -> None:
        if gram is None and len(columns) < columns.shape[1]:
            gram = columns @ columns.T
        self.gram, self.columns = gram, columns
        self.squares = np.square(self.columns).sum(axis=1) if gram is None else gram.diagonal()
        self._shape: Floats | None = None
        self._values: Any = None

    @cached_property
    def lift(self) -> Floats:
        """Takes the columns to an orthonormal basis of their span."""
        return inverse_root(self.gram, self.squares + 1e-280)

    @cached_property
    def Y(self) -> Floats:
        return np.asarray(self.columns if self.gram is None else self.gram @ self.lift.T)

    def remainder_root(self, compliance: Floats) -> Floats:
        """B with B'B = R. Compliances that are multiples of one another share a spectrum."""
        mass = float(compliance @ self.squares)
        if self._shape is None or not np.allclose(compliance / mass, self._shape, 1e-13, 0):
            self._shape = compliance / mass
            stretched = self.Y * np.sqrt(self._shape)[:, None]
            self._kernel, self._values = stretched.T @ stretched, None
            system = mass * self._kernel
            system.flat[:: len(system) + 1] += 1
            return inverse_root(system, np.full(len(system), 1e-4 * mass / len(system)))
        if self._values is None:
            # This leaves the eigenvectors in the kernel's place.
            self._values = _lapack.diagonalise(self._kernel)
        return np.asarray(self._kernel / np.sqrt(1 + mass * self._values.clip(0))[:, None])


class Remainders:
    """`size` is the number of rays, flat coordinates included."""

    def __init__(self, images: Images, frame: Frame) -> None:
        is_flat = frame.is_free & (frame.curvatures <= _FLATTEST * images.squares)
        self._images, self._frame = images, frame.with_rays_for(is_flat)
        self._rays = self._frame.rays
        self.size = len(self._rays.curvatures)

    @cached_property
    def _sources(self) -> Floats:
        Y, vectors = self._images.Y, self._rays.vectors
        return np.vstack([Y, vectors @ Y]) if len(vectors) else Y

    def _batches(self) -> Iterator[tuple[range, Floats | None]]:
        """Runs of outputs with the same curvatures, and their B; None for the identity."""
        is_free, curvatures = self._frame.is_free, self._frame.curvatures
        firsts = np.flatnonzero(np.diff(curvatures, axis=0).any(axis=1)) + 1
        for first, stop in zip([0, *firsts], [*firsts, len(is_free)], strict=True):
            compliance = 1 / np.where(is_free[first], curvatures[first], np.inf)
            root = self._images.remainder_root(compliance) if compliance.any() else None
            yield range(first, stop), root

    def _ray_grams(self, outputs: range, root: Floats | None) -> Iterator[tuple[Any, Any, Any]]:
        """Some rays, and their J R J' and J R R J', which add up to those of the outputs."""
        rays, gram = self._rays, self._images.gram
        terms = np.flatnonzero(rays.loadings[outputs].any(axis=0))
        mixings = [rays.of_output(k) for k in outputs]
        if root is not None and len(terms) ** 2 < sum(len(own) ** 2 for own, _ in mixings):
            # A product of two terms is that of their images times that of their loadings.
            own, places = np.unique(rays.owners[terms], return_inverse=True)
            sums = sparse.csr_array((np.ones(len(terms)), (places, np.arange(len(terms)))))
            loadings, half = rays.loadings[outputs][:, terms], self._sources[rays.sources[terms]]
            overlaps, half = loadings.T @ loadings, half @ root.T
            once, twice = (_sandwich(sums, x @ x.T * overlaps) for x in (half, half @ root))
            yield own, once, twice
            return
        for own, mixing in mixings:
            if root is None and gram is not None and not len(rays.vectors):
                yield own, _sandwich(mixing, gram), None
            elif root is None:
                yield own, (half := mixing @ self._sources) @ half.T, None
            else:
                whole = (half := mixing @ self._sources @ root.T) @ root
                yield own, half @ half.T, whole @ whole.T

    def _join(self, batches: Any) -> tuple[Floats, float]:
        """A root of the inverse of S, and the trace of the hat matrix."""
        (gram, absorbed), trace = np.zeros((2, self.size, self.size)), 0.0
        for outputs, root in batches:
            trace += 0 if root is None else len(outputs) * (len(root) - np.vdot(root, root))
            for own, once, twice in self._ray_grams(outputs, root):
                places: Any = np.ix_(own, own) if len(own) < self.size else ...
                gram[places] += once
                if twice is not None:
                    absorbed[places] += once - twice
        root, excess = face_root(gram, np.arange(self.size), self._rays.curvatures)
        trace += self.size - np.einsum("ij,ij->j", root, root) @ excess
        return root, trace - (np.vdot(root.T @ root, absorbed) if absorbed.any() else 0)

    def trace(self) -> float:
        """Of the hat matrix, without the intercepts."""
        return max(float(self._join(self._batches())[1]), 0.0)

    def left_out(
        self, residuals: Floats, weights: Floats, fit_intercept: bool
    ) -> tuple[Floats, Floats]:
        """As `FaceHessian.left_out`. The images must have their columns."""
        images, turn, (count, n) = self._images, self._frame.turn, residuals.shape
        residuals, roots = residuals if turn is None else turn @ residuals, np.sqrt(weights)
        batches = list(self._batches())
        joint, targets = self._join(batches)[0], self._coordinates(slice(None), residuals * roots)
        maps, fitted = np.empty((count, targets.shape[1], self.size)), np.zeros_like(targets)
        for outputs, root in batches:
            remains = self._sources
            if root is not None:
                remainder = root.T @ root
                fitted[outputs] = targets[outputs] - targets[outputs] @ remainder
                remains = remains @ remainder if len(outputs) > 1 else remains
            for k in outputs:
                own, mixing = self._rays.of_output(k)
                whole = mixing @ remains
                whole = whole @ remainder if root is not None and len(outputs) == 1 else whole
                maps[k] = whole.T @ joint[:, own].T
        fitted += maps @ np.tensordot(targets, maps, 2)
        moves, leverages = np.empty((n, count)), np.empty(n)
        width = max(count * max(self.size, count), len(images.squares))
        for rows in cuts(n, max(64, ENTRIES_AT_ONCE // width)):
            basis = self._coordinates(rows)
            along = (maps[:, rows] if images.gram is None else basis @ maps).swapaxes(0, 1)
            hat, own = along @ along.swapaxes(1, 2), np.zeros((len(basis), count))
            for outputs, root in batches:
                if root is not None:
                    left = root.T[rows] if images.gram is None else basis @ root.T
                    own[:, outputs] = (np.square(basis) - np.square(left)).sum(axis=1)[:, None]
            hat[:, range(count), range(count)] += own + fit_intercept * weights[rows, None]
            leverages[rows] = np.linalg.eigvalsh(hat)[:, -1]
            drifts = basis @ fitted.T * roots[rows, None]
            moves[rows] = step_out(hat, hat, residuals.T[rows], drifts)
        return moves if turn is None else moves @ turn, leverages

    def _coordinates(self, rows: slice, vectors: Floats | None = None) -> Floats:
        """In the images' dimensions: some vectors over the rows, by default the unit ones."""
        images = self._images
        if images.gram is None and vectors is None:
            return np.eye(rows.stop - rows.start, images.columns.shape[1], rows.start)
        if images.gram is None:
            return np.asarray(vectors)
        columns: NDArray[Any] = images.columns[:, rows].T
        return np.asarray((columns if vectors is None else vectors @ columns) @ images.lift.T)


def _sandwich(outer: sparse.csr_array, inner: Floats) -> Floats:
    return np.asarray(outer @ np.ascontiguousarray((outer @ inner).T))
