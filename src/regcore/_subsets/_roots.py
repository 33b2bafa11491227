"""What the two trees need beside the Gram: its root, and a diagonal that it can spare."""

import numpy as np
from scipy import linalg

from regcore._subsets._gram import Gram
from regcore._threads import lend_to_lapack
from regcore._validation import Floats, Indices

# A unit column this close to the span of others depends on them.
LEAST_LENGTH = 1e-12
# The most that rounding in the Gram may change a residual by, as a share of it.
_MOST_ERROR = 1e-9
_POWER_STEPS = 30
_MARGINS = 0.99, 0.9, 0.7, 0.4


def root_of(gram: Gram, pulls: Floats, features: Indices) -> Floats:
    """These columns in standard form and then the target, in no more rows than they need."""
    design, size = gram.design, len(features)
    roots = np.sqrt(gram.ridges[features]) * gram.scales[features]
    if size < gram.problem.n_counted_rows or roots.any():
        square = np.ones((size + 1, size + 1))
        square[:size, :size] = gram.block(features)
        square[size, :size] = square[:size, size] = pulls[features]
        with lend_to_lapack(gram.team, size**3 / 3):
            lower, info = linalg.lapack.dpotrf(square, lower=True)
            if not info:
                # The trace of the inverse is above its norm.
                inverse = linalg.lapack.dtrtri(lower, lower=True)[0]
                if design.rounding * size**0.5 * np.vdot(inverse.T, inverse.T) < _MOST_ERROR:
                    return np.ascontiguousarray(lower.T)
    root = design.root_of(features, with_target=True)
    root[:, :-1] *= gram.scales[features]
    root[:, -1] /= (2 * design.null_loss) ** 0.5
    if roots.any():
        stacked = np.vstack([root, np.eye(size, size + 1) * roots[:, None]])
        root = np.asarray(linalg.qr(stacked, mode="r", check_finite=False)[0][: size + 1], float)
    return np.ascontiguousarray(root)


def without_copies(root: Floats) -> Indices:
    """The columns but the last, less any that equal an earlier one or its negative."""
    columns = root[:, :-1]
    # Equal columns are neighbours in the size of their product with any vector.
    marks = np.abs(np.cos(np.arange(len(root)) ** 2.0) @ columns) / len(root) ** 0.5
    order, is_copy = np.argsort(marks, kind="stable"), np.zeros(len(marks), bool)
    for at in np.flatnonzero(np.diff(marks[order]) <= LEAST_LENGTH):
        kept, other = sorted(order[at : at + 2])
        sign = np.sign(columns[:, kept] @ columns[:, other])
        if linalg.norm(columns[:, kept] - sign * columns[:, other]) <= LEAST_LENGTH:
            is_copy[other], order[at + 1] = True, kept
    return np.flatnonzero(~is_copy).astype(np.intc)


def spare_diagonal(gram: Gram, taken: Floats) -> Floats | None:
    """A d with Gram - diag(taken + d) positive definite, as a Cholesky factor proves; or None.

    Each d_j is the same share of the part of column j that the others do not span. So a few nearly
    dependent columns do not spoil it for the rest, as they would the least eigenvalue.
    """
    size = gram.size
    matrix = gram.whole() - np.diag(taken)
    with lend_to_lapack(gram.team, size**3):
        lower, info = linalg.lapack.dpotrf(matrix, lower=True)
        if info:
            return None
        inverse = linalg.lapack.dtrtri(lower, lower=True, overwrite_c=True)[0]
        rooms = 1 / np.einsum("ij,ij->j", inverse, inverse)
        inverse *= np.sqrt(rooms)
        vector = np.cos(np.arange(size) ** 2.0)
        for _ in range(_POWER_STEPS):
            vector = inverse @ (vector / linalg.norm(vector)) @ inverse
        diagonal = matrix.diagonal() - gram.design.rounding * size**0.5
        for margin in _MARGINS:
            gram.team.check()
            spare: Floats = rooms * margin / linalg.norm(vector)
            np.fill_diagonal(matrix, diagonal - spare)
            if not linalg.lapack.dpotrf(matrix, lower=True)[1]:
                return spare
    return None
