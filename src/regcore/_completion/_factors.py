"""A matrix of low rank, held as its singular value decomposition."""

from typing import NamedTuple

import numpy as np

from regcore._team import Team
from regcore._threads import cuts, product_cost, shared_product
from regcore._validation import EPSILON, Floats

# In a Gram with a unit diagonal: an eigenvalue that is rounding, and one that costs no digits.
_NEGLIGIBLE, _HARMLESS = 1e-13, 1e-2
_LONGEST_RUN = 4096


class Factors(NamedTuple):
    """left @ diag(values) @ right.T, with orthonormal columns and positive values."""

    left: Floats
    values: Floats
    right: Floats

    @classmethod
    def zero(cls, n_rows: int, n_columns: int) -> Factors:
        return cls(np.zeros((n_rows, 0)), np.zeros(0), np.zeros((n_columns, 0)))

    @classmethod
    def of_product(cls, A: Floats, B: Floats, team: Team) -> Factors:
        """Those of A @ B.T."""
        (A, to_left, from_left), (B, to_right, from_right) = _whiten(A, team), _whiten(B, team)
        left, values, right = np.linalg.svd(from_left @ from_right.T, full_matrices=False)
        kept = values > EPSILON * values.max(initial=0)
        return cls(
            shared_product(A, to_left @ left[:, kept], team),
            values[kept],
            shared_product(B, to_right @ right[kept].T, team),
        )

    @property
    def rank(self) -> int:
        return len(self.values)

    def transposed(self) -> Factors:
        return Factors(self.right, self.values, self.left)


def cross(A: Floats, B: Floats, team: Team) -> Floats:
    """A.T @ B, in an order of summation that threads do not change."""
    runs = cuts(len(A), min(_LONGEST_RUN, max(512, (len(A) + 1) // 2)))
    total = np.zeros((A.shape[1], B.shape[1]))
    for first in range(0, len(runs), 4 * team.size):
        some = runs[first : first + 4 * team.size]
        cost = product_cost(some[-1].stop - some[0].start, *total.shape)
        for part in team.map(lambda run: A[run].T @ B[run], some, cost):
            total += part
        team.check()
    return total


def orthonormal(A: Floats, team: Team) -> Floats:
    """A basis for the columns."""
    A, to_basis, _ = _whiten(A, team)
    return shared_product(A, to_basis, team)


def _whiten(A: Floats, team: Team) -> tuple[Floats, Floats, Floats]:
    """C, S and T such that CS has orthonormal columns and A = CST.

    One Gram serves columns of any lengths that are far from dependent. Others need a second.
    """
    back = np.eye(A.shape[1])
    for is_last in False, True:
        gram = cross(A, A, team)
        lengths = np.sqrt(gram.diagonal())
        lengths[lengths == 0] = 1
        squares, axes = np.linalg.eigh(gram / lengths / lengths[:, None])
        roots, axes = np.sqrt(squares[squares > _NEGLIGIBLE]), axes[:, squares > _NEGLIGIBLE]
        forth, back = axes / roots / lengths[:, None], (axes * roots * lengths[:, None]).T @ back
        if is_last or roots.min(initial=1) ** 2 > _HARMLESS:
            break
        A = shared_product(A, forth, team)
    return A, forth, back
