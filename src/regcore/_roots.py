"""Square roots of the inverses of Grams that may be singular."""

from typing import Any

from numpy.typing import NDArray

from regcore import _lapack
from regcore._validation import Floats

# Relative to a Gram's diagonal: the least shift, which keeps dependent columns factorable.
_LEAST_SHIFT = 1e-11


def inverse_root(matrix: Floats, sizes: Floats) -> Floats:
    """B with B (matrix + a trifle) B' = I, for a semidefinite matrix rounded at `sizes`."""
    shift = _LEAST_SHIFT
    while True:
        lower = matrix.copy()
        lower.flat[:: len(lower) + 1] += shift * sizes
        if _lapack.factor(lower):
            _lapack.invert_factor(lower)
            return lower
        if shift > 1e3:
            raise FloatingPointError("the Gram matrix is not finite")
        shift *= 30


def face_root(gram: Floats, positions: NDArray[Any], curvatures: Floats) -> tuple[Floats, Floats]:
    """`inverse_root` of Z'Z + C; and the diagonal that is beyond Z'Z in what it inverts.

    A negative curvature counts only where the sum is still definite, as at a strict minimum.
    """
    # A column on which the loss is flat still needs a pivot.
    matrix, sizes = gram[positions].take(positions, axis=1), gram.diagonal()[positions] + 1e-280
    if (curvatures < 0).any():
        lower, excess = matrix.copy(), curvatures + _LEAST_SHIFT * sizes
        lower.flat[:: len(lower) + 1] += excess
        if _lapack.factor(lower):
            _lapack.invert_factor(lower)
            return lower, excess
        curvatures = curvatures.clip(0)
    matrix.flat[:: len(matrix) + 1] += curvatures
    return inverse_root(matrix, sizes), curvatures + _LEAST_SHIFT * sizes
