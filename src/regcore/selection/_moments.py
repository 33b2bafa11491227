"""One pass over a tall matrix gives every fold its Gram, and its held-out squared error.

Rows that all folds treat alike form a cell. Any training or test set is a sum of cells, so its
moments come by addition alone. Subtracting a fold from the total would cancel.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regcore._products import add_outer_square
from regcore._scatter import Scatterer, add_scatters
from regcore._team import Team
from regcore._threads import cuts, product_cost
from regcore._validation import Floats
from regcore.selection._folds import Fold
from regcore.solvers._problem import Problem
from regcore.solvers._solutions import Solutions

# The cells' scatter matrices may take half of X's size, or this many entries.
_SPARE_ENTRIES, _MOST_CELLS = 2**22, 64
# A path on the working set alone beats a Gram of more features than this for each fold.
_FEATURES_PER_FOLD, _MOST_FEATURES = 300, 4096
# A quadratic form is trusted while it is at least this share of its terms' sizes.
_LEAST_SHARE = 1e-6


def suits_moments(problem: Problem, n_folds: int) -> bool:
    p, n_targets = problem.n_features, len(problem.targets)
    needs_all = problem.penalty._is_quadratic() or p <= _FEATURES_PER_FOLD * (n_folds + 1)
    return (
        isinstance(problem.X, np.ndarray)
        and 2 * p <= min(problem.n_counted_rows, 2 * _MOST_FEATURES)
        and n_targets <= max(p, 16)
        and needs_all
        and _most_cells(problem) >= 4
    )


def _most_cells(problem: Problem) -> int:
    width = problem.n_features + len(problem.targets)
    return min(_MOST_CELLS, max(problem.X.size // 2, _SPARE_ENTRIES) // width**2)


def batches(problem: Problem, folds: list[Fold]) -> Iterator[tuple[range, NDArray[Any]]]:
    """Runs of folds that make few enough cells between them; and the cell of each row."""
    n_rows, first = problem.n_rows, 0
    cells = np.zeros(n_rows, np.uint8)
    for index, fold in enumerate(folds):
        finer = refine(cells, fold, n_rows)
        if finer.max() >= _most_cells(problem) and index > first:
            yield range(first, index), cells
            first, finer = index, refine(np.zeros(n_rows, np.uint8), fold, n_rows)
        cells = finer
    yield range(first, len(folds)), cells


def refine(cells: NDArray[Any], fold: Fold, n_rows: int) -> NDArray[Any]:
    if fold.train is None:
        # Only the test rows can move to new cells.
        touched, moved = np.unique(cells[fold.test], return_inverse=True)
        keys, count = cells.astype(np.intp), int(cells.max()) + 1
        keys[fold.test] = count + moved
        if len(touched) == 1 and len(fold.test) < np.count_nonzero(cells == touched[0]):
            return keys.astype(np.min_scalar_type(count))
    else:
        keys = cells.astype(np.intp)
        for counts in fold.train_counts(n_rows), np.bincount(fold.test, minlength=n_rows):
            keys = keys * (counts.max() + 1) + counts
    numbers = np.cumsum(np.bincount(keys) > 0) - 1
    renumbered: NDArray[Any] = numbers.astype(np.min_scalar_type(numbers[-1]))[keys]
    return renumbered


class Cells:
    """The weighted moments of X's columns and then the targets', in each cell."""

    def __init__(self, problem: Problem, cells: NDArray[Any], team: Team) -> None:
        assert isinstance(problem.X, np.ndarray)
        X, n_rows, Y = problem.X, problem.n_rows, np.array(problem.targets).T
        weights = np.full(n_rows, 1 / n_rows) if problem.weights is None else problem.weights
        rows = np.argsort(cells, kind="stable").astype(np.intc)
        rows = rows if problem.weights is None else rows[weights[rows] > 0]
        # Threads take equal runs of the sorted rows, which cuts a few cells in two.
        runs = cuts(len(rows), len(rows), team)
        starts = np.union1d(np.flatnonzero(np.diff(cells[rows])) + 1, [run.start for run in runs])
        self._members, count, width = rows[starts], len(starts), X.shape[1] + Y.shape[1]
        self._totals, self._scatters = np.zeros(count), np.zeros((count, width, width))
        self._shifts, self._offsets = np.zeros((2, count, width))
        ends = np.append(starts, len(rows))

        def add_up(run: slice) -> None:
            first, stop = np.searchsorted(starts, [run.start, run.stop])
            own, scatterer = slice(first, stop), Scatterer(X, Y, weights)
            sums = self._totals[own], self._shifts[own], self._offsets[own], self._scatters[own]
            scatterer.add(rows, ends[first : stop + 1], *sums, Team(1, team))

        team.map(add_up, runs, product_cost(n_rows, width, width // 2))

    def are_ordinary(self) -> bool:
        """Whether every column is seen to be finite, and far from overflow and underflow."""
        variances = self._scatters.diagonal(axis1=1, axis2=2).sum(axis=0)
        is_moderate = (variances > 1e-200) & (variances < 1e200)
        return bool(is_moderate.all() and np.abs(self._shifts).max() < 1e100)

    def moments(self, counts: NDArray[Any] | None = None) -> tuple[Floats, Floats]:
        """The means, and the lower half of the covariance, of the rows taken `counts` times."""
        counts = np.ones(len(self._members)) if counts is None else counts[self._members]
        totals = counts * self._totals
        shift, offset, between = pool_means(totals, self._shifts, self._offsets)
        covariance = np.zeros((len(shift), len(shift)))
        add_outer_square(covariance, between[counts > 0].T, Team(1))
        add_scatters(self._scatters, counts / totals.sum(), covariance)
        return shift + offset, covariance


def pool_means(totals: Floats, shifts: Floats, offsets: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean of some groups, as a shift and an offset; and a root of their means' covariance."""
    shares, shift = totals / totals.sum(), shifts[totals.argmax()].copy()
    means = shifts - shift + offsets
    offset = shares @ means
    return shift, offset, (means - offset) * np.sqrt(shares)[:, None]


def mean_squares(moments: tuple[Floats, Floats], solutions: Solutions) -> Floats | None:
    """Each solution's mean squared error on the rows of these moments; None if it would cancel."""
    means, covariance = moments
    n_alphas, n_targets = solutions.records.shape
    contrasts = np.hstack([solutions.dense(), np.tile(-np.eye(n_targets), (n_alphas, 1))])
    biases = contrasts @ means + solutions.records["intercept"].ravel()
    variances = covariance.diagonal()
    halves = contrasts @ covariance - contrasts * (variances / 2)
    errors: Floats = 2 * np.einsum("ij,ij->i", halves, contrasts) + biases * biases
    sizes = np.abs(contrasts) @ np.sqrt(variances)
    is_trusted = (errors >= _LEAST_SHARE * sizes * sizes).all()
    return errors.reshape(n_alphas, n_targets) if is_trusted else None
