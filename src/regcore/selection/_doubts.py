"""The rows for which approximate leave-one-out would carry a coefficient far through zero."""

from typing import Any

import numpy as np
from scipy import sparse

from regcore._columns import Columns
from regcore._threads import cuts
from regcore._validation import Floats, Mask
from regcore.solvers._faces import Face

# A row dominates a column if it holds this share of its sum of squares, and so many rows' worth.
_DOMINANT_SHARE, _DOMINANT_ROWS = 0.05, 25
# Such rows are let be while they can move the mean squared error by no more than this share.
_HARMLESS_ERROR = 0.02
_ENTRIES_AT_ONCE = 2**20


def dominant_squares(columns: Columns, leverages: Floats) -> sparse.csr_array:
    """By (feature, row): the weighted square of each entry that dominates its column.

    `leverages` are each row's greatest, which bound its shares, penalty included.
    """
    least = max(_DOMINANT_SHARE, _DOMINANT_ROWS * float(columns.weights @ columns.weights))
    parts: list[Any] = [sparse.csr_array((0, columns.n_rows))]
    if (leverages < least).all():
        return sparse.csr_array((columns.size, columns.n_rows))
    for run in cuts(columns.size, 1 + _ENTRIES_AT_ONCE // columns.n_rows):
        shares = np.square(columns.dense(np.arange(run.start, run.stop)))
        shares[shares <= least * columns.norms[run, None] ** 2] = 0
        parts.append(sparse.csr_array(shares))
    return sparse.csr_array(sparse.vstack(parts))


def find_doubtful(columns: Columns, squares: Any, face: Face, errors: Floats) -> Mask:
    """The rows that dominate a column of the face, if they matter to the mean of `errors`."""
    positions = np.searchsorted(columns.features, face.features)
    held = squares[positions]
    totals = columns.norms[positions] ** 2 + face.curvatures
    shares = held.data / np.repeat(totals, np.diff(held.indptr))
    shares = np.minimum(np.bincount(held.indices, shares, columns.n_rows), 1)
    errors = np.nan_to_num(columns.weights * errors, posinf=0)
    matters = errors @ (shares * (2 - shares)) > _HARMLESS_ERROR * errors.sum()
    is_doubtful: Mask = (shares > _DOMINANT_SHARE) & matters
    return is_doubtful
