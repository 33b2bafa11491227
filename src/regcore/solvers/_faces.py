"""The coefficients that are free to move at each solution, and the fit's response to y there.

With the others held, the fit is linear in y. Its hat matrix is Z (Z'Z + C)^-1 Z' over the free
columns Z, where the diagonal C is the penalty's curvature and the weights are understood.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regcore import _penalty
from regcore._columns import Columns
from regcore._design import column_slack
from regcore._ridge._complement import Complement
from regcore._roots import inverse_root
from regcore._validation import Floats

# A face with more features than this share of the rows is quicker to factor by rows.
_CROWDED = 0.7


@dataclass(frozen=True)
class Face:
    """Free features, and the penalty's slope and curvature in each, in the design's units."""

    features: NDArray[Any]
    slopes: Floats
    curvatures: Floats

    def suits_rows(self, n_rows: int) -> bool:
        return int(np.count_nonzero(self.curvatures)) > _CROWDED * n_rows


def find_faces(
    coefs: Any, alphas: Floats, penalty: _penalty.Penalty, scales: Floats, norms: Floats
) -> list[Face]:
    """The face of each row of coefficients, at its alpha. If sparse, only their entries count."""
    faces = []
    for i, alpha in enumerate(alphas):
        if isinstance(coefs, np.ndarray):
            features, values = np.arange(coefs.shape[1], dtype=np.intc), coefs[i]
        else:
            entries = slice(coefs.indptr[i], coefs.indptr[i + 1])
            features, values = coefs.indices[entries].astype(np.intc), coefs.data[entries]
        w = values * scales[features]
        is_free, slopes, curvatures = penalty.pieces_at(features, w, alpha)
        is_free &= norms[features] != 0
        faces.append(Face(features[is_free], slopes[is_free], curvatures[is_free]))
    return faces


class RowSystem:
    """I + Z C^-1 Z', carried from face to face, for faces with about as many features as rows.

    Rows are scaled by their root weights. The inverse of this is I minus the hat matrix.
    """

    def __init__(self, columns: Columns, fit_intercept: bool) -> None:
        self._columns, self._constant = columns, columns.roots * fit_intercept
        self._Z = columns.dense(np.arange(columns.size))
        self._compliance = np.zeros(columns.size)
        self._kernel = np.zeros((columns.n_rows, columns.n_rows))
        self._most_mass = 0.0

    def move_to(self, face: Face, alpha: float) -> tuple[Floats, Floats]:
        """Rows B with B'B the inverse, and Z C^-1 slopes."""
        columns, is_curved = self._columns, face.curvatures > 0
        positions = np.searchsorted(columns.features, face.features)
        # Per unit of alpha, a feature's curvature is the same on every face that it is on.
        compliance, pushes = np.zeros((2, columns.size))
        compliance[positions[is_curved]] = alpha / face.curvatures[is_curved]
        pushes[positions[is_curved]] = face.slopes[is_curved] / face.curvatures[is_curved]
        mass = float(compliance @ columns.norms**2)
        if mass < 1e-3 * self._most_mass:
            # Removals would leave too much rounding behind.
            self._kernel[:] = self._compliance[:] = self._most_mass = 0
        changes = compliance - self._compliance
        changed = np.flatnonzero(np.abs(changes) > 1e-12 * compliance)
        self._kernel += (self._Z[changed].T * changes[changed]) @ self._Z[changed]
        self._compliance[changed], self._most_mass = compliance[changed], max(self._most_mass, mass)
        spanning = np.vstack([self._Z[positions[~is_curved]], self._constant])
        space = Complement(spanning, column_slack * columns.design.rounding)
        system = space.reduce_square(self._kernel) / alpha
        sizes = np.full(len(system), 1e-4 * mass / alpha / columns.n_rows)
        system.flat[:: len(system) + 1] += 1
        return space.expand(inverse_root(system, sizes)), pushes @ self._Z
