"""A small problem in memory that has the same least-squares objective as many rows elsewhere."""

from typing import Any

import numpy as np
from scipy import linalg

from regcore._remote._moments import MILD_CONDITION, Moments
from regcore._validation import EPSILON, Floats, sum_rounding
from regcore.solvers._problem import Problem
from regcore.solvers._solutions import Solutions

# In a covariance of unit diagonal: a pivot below the first is rounding, and one between the two
# has lost too many digits. A dependent column must agree with the target to the third.
_NULL_PIVOT, _LEAST_PIVOT, _MOST_DISCORD = 1e-12, 1e-9, 1e-13
# The solver may use this share of the tolerance. The rest is for the moments' rounding.
_SOLVER_SHARE = 0.8


def _rounding(moments: Moments) -> float:
    """As a design's. Blocks are added in a tree, so only the rows of one count."""
    return sum_rounding(min(moments.count, 2**20))


def root_of(moments: Moments, n_features: int, tol: float) -> Floats | None:
    """An R whose R'R is the covariance, but between targets; None if too coarse for `tol`."""
    if moments.is_root:
        return moments.spread
    p, sizes = n_features, np.sqrt(moments.spread.diagonal())
    if not np.isfinite(sizes).all():
        return None
    gains = 1 / np.where(sizes, sizes, 1)
    scaled = moments.spread * gains * gains[:, None]
    upper, pivots, rank, _ = linalg.lapack.dpstrf(scaled[:p, :p].T, tol=_NULL_PIVOT)
    upper, order, cross = np.triu(upper[:rank]), pivots - 1, scaled[p:, :p].T
    if rank and upper[-1, rank - 1] ** 2 < _LEAST_PIVOT:
        return None
    explained = linalg.solve_triangular(upper[:, :rank], cross[order[:rank]], trans="T")
    discord = cross[order[rank:]] - upper[:, rank:].T @ explained
    rest = np.maximum(scaled.diagonal()[p:] - np.square(explained).sum(axis=0), 0)
    # The unpenalised fit has the least loss, and the most rounding in it.
    error = 1 + np.square(linalg.solve_triangular(upper[:, :rank], explained)).sum(axis=0)
    allowed = np.maximum(min(tol, 1e-7) / 16 * rest / _rounding(moments), 4)
    if np.abs(discord).max(initial=0) > _MOST_DISCORD or (error > allowed).any():
        return None
    root = np.zeros((rank + 1, len(sizes)))
    root[:rank, order], root[:rank, p:], root[rank, p:] = upper, explained, np.sqrt(rest)
    return root * sizes


class StandIn(Problem):
    """Its rows are those of a root of the covariance, and their negatives.

    With an intercept the means are left out until `restore`, so that no size of mean costs digits.
    """

    def __init__(self, problem: Problem, moments: Moments, root: Floats) -> None:
        vars(self).update(vars(problem))
        p, self._means = problem.n_features, moments.shift.astype(np.longdouble) + moments.offset
        self._rounding, self._is_exact = _rounding(moments), moments.is_root
        self._sizes = np.linalg.norm(root, axis=0)
        # A column that varies only in its last bit is constant.
        is_varied = np.abs(root).max(axis=0, initial=0) > EPSILON * np.abs(moments.mean) / 8
        half = root * np.sqrt(len(root)) * is_varied if len(root) else np.zeros((1, len(is_varied)))
        rows = np.vstack([half, -half]) + (0 if problem.fit_intercept else moments.mean)
        y = rows[:, p:] if problem.output_shape else rows[:, p]
        self._read_data(np.ascontiguousarray(rows[:, :p]), y, None, None, None, problem.loss)
        self.X, self._is_checked = self._matrix, False
        self.levels, self.feature_names = problem.levels, problem.feature_names
        self.total_weight, self.n_counted_rows = moments.total, moments.count
        self.tol *= _SOLVER_SHARE
        self._take_penalty(problem.penalty)

    def restore(self, solutions: Solutions) -> Solutions:
        """With the intercepts for the true means, and gaps that allow for the moments' rounding."""
        records, p = solutions.records.copy(), self.n_features
        coefs: Any = solutions.dense().reshape(*records.shape, p)
        coefs = coefs if self.center is None else coefs + self.center
        if self.fit_intercept:
            records["intercept"] += self._means[p:] - coefs @ self._means[:p]
        squares = np.square(coefs * self._sizes[:p]).sum(axis=2) + np.square(self._sizes[p:])
        if self._is_exact:
            objectives = records["objective"].sum(axis=1, keepdims=True)
            squares = np.minimum(
                squares, MILD_CONDITION * objectives + np.sqrt(squares * objectives)
            )
        records["gap"] += self._rounding * squares + np.square(EPSILON * records["intercept"])
        return solutions._replace(records=records)
