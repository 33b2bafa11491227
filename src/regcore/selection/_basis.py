"""A square root of the inverse of Z'Z + C, carried from face to face."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from regcore._roots import face_root, inverse_root
from regcore._validation import Floats


class FaceBasis:
    """Rows B over the face's features, with B (Z'Z + C) B' = I: so B'B is the inverse.

    Each feature keeps the curvature with which it entered. Methods return the rows that they add
    or take away, over all the features of the Gram.
    """

    def __init__(self, gram: Floats) -> None:
        self._gram, self._positions = gram, np.empty(0, np.intp)
        self._rows, self._curvatures = np.empty((0, 0)), np.empty(0)

    def _spread(self, rows: Floats) -> Floats:
        out = np.zeros((len(rows), len(self._gram)))
        out[:, self._positions] = rows
        return out

    def solve(self, right_side: Floats) -> Floats:
        solution = self._rows @ right_side[self._positions] @ self._rows
        return self._spread(solution[None]).ravel()

    def trace_and_drift(self, curvatures: Floats) -> tuple[float, float]:
        """The hat matrix's trace; and its change, to first order, if these were the curvatures."""
        excess = self._curvatures - curvatures[self._positions]
        if not excess.any():
            return len(excess), 0.0
        diagonal = np.einsum("ij,ij->j", self._rows, self._rows)
        shares = 1 - self._curvatures * diagonal
        return float(shares.sum()), float(excess * diagonal @ shares)

    def rebuild(self, positions: NDArray[Any], curvatures: Floats) -> Floats:
        self._positions, self._curvatures = positions, curvatures[positions]
        self._rows = face_root(self._gram, positions, self._curvatures)[0]
        return self._spread(self._rows)

    def remove_all_but(self, positions: NDArray[Any]) -> Floats:
        """Reflect the rows so that only the first few touch the leavers, and drop those."""
        is_kept = np.zeros(len(self._gram), bool)
        is_kept[positions] = True
        stays = is_kept[self._positions]
        if not (count := int(np.count_nonzero(~stays))):
            return np.empty((0, len(self._gram)))
        packed, mixing, _ = linalg.lapack.dgeqrt(count, self._rows[:, ~stays])
        rows = linalg.lapack.dgemqrt(packed, mixing, self._rows.T, side="R", overwrite_c=True)[0].T
        leavers = self._spread(rows[:count])
        self._rows = rows[count:].compress(stays, axis=1)
        self._positions, self._curvatures = self._positions[stays], self._curvatures[stays]
        return leavers

    def add(self, positions: NDArray[Any], curvatures: Floats) -> Floats:
        is_held = np.zeros(len(self._gram), bool)
        is_held[self._positions] = True
        new, size = positions[~is_held[positions]], len(self._positions)
        if not len(new):
            return np.empty((0, len(self._gram)))
        products = self._gram[new]
        overlaps = products[:, self._positions] @ self._rows.T
        remainder = products[:, new] - overlaps @ overlaps.T + np.diag(curvatures[new])
        corner = inverse_root(remainder, self._gram.diagonal()[new])
        rows = np.empty((size + len(new),) * 2)
        rows[:size, :size], rows[:size, size:] = self._rows, 0
        rows[size:, :size], rows[size:, size:] = -corner @ overlaps @ self._rows, corner
        self._rows, self._positions = rows, np.concatenate([self._positions, new])
        self._curvatures = np.concatenate([self._curvatures, curvatures[new]])
        return self._spread(rows[size:])
