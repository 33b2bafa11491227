"""What is left of a space once the unpenalised directions are taken out."""

import numpy as np
from scipy import linalg

from regcore._validation import Floats


class Complement:
    """Orthonormal coordinates for the vectors orthogonal to the rows of `spanning`.

    Rows that depend on the others to within `tolerance` of their `lengths` add nothing. `span` is
    an orthonormal basis of what they do span, and v @ spanning_inverse @ spanning is the
    projection of v on that.
    """

    def __init__(self, spanning: Floats, tolerance: float, lengths: Floats | None = None) -> None:
        lengths = np.linalg.norm(spanning, axis=1) if lengths is None else lengths
        lengths = np.where(lengths > 0, lengths, 1)
        left, values, right = np.linalg.svd(spanning / lengths[:, None], full_matrices=False)
        self.rank = rank = int((values > tolerance).sum())
        self.span = right[:rank]
        self.spanning_inverse = (self.span.T / values[:rank]) @ (left[:, :rank].T / lengths)
        # The product of the reflections that take `span` to the first axes is I - V'WV.
        self._reflectors, self._mixing = np.empty((0, spanning.shape[1])), np.empty((0, 0))
        if rank:
            packed, mixing, _ = linalg.lapack.dgeqrt(rank, self.span.T)
            self._reflectors = (np.tril(packed, -1) + np.eye(*packed.shape)).T
            self._mixing = np.triu(mixing)

    def reduce(self, vectors: Floats) -> Floats:
        """The coordinates of each row."""
        moves = vectors @ self._reflectors.T @ self._mixing
        reduced: Floats = np.dot(moves, self._reflectors[:, self.rank :])
        return np.subtract(vectors[:, self.rank :], reduced, out=reduced)

    def reduce_square(self, matrix: Floats) -> Floats:
        """A symmetric matrix in these coordinates."""
        pulled = self._mixing.T @ (self._reflectors @ matrix)
        pulled -= (pulled @ self._reflectors.T @ self._mixing / 2) @ self._reflectors
        pulled, reflectors = pulled[:, self.rank :], self._reflectors[:, self.rank :]
        reduced: Floats = np.vstack([pulled, reflectors]).T @ np.vstack([reflectors, pulled])
        return np.subtract(matrix[self.rank :, self.rank :], reduced, out=reduced)

    def expand(self, coordinates: Floats) -> Floats:
        """The vector that each row stands for."""
        moves = coordinates @ self._reflectors[:, self.rank :].T @ self._mixing.T
        vectors: Floats = np.dot(-moves, self._reflectors)
        vectors[:, self.rank :] += coordinates
        return vectors
