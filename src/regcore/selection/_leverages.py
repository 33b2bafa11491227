"""Approximate leave-one-out: exact, if leaving out a row would not change the face.

A row's left-out residual is then its residual over one minus its leverage. From face to face the
leverages change by the squares of a few directions, one for each feature that enters or leaves,
so a whole path costs about one product of X with as many vectors as it has features.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from regcore._columns import Columns
from regcore._validation import Floats
from regcore.selection._basis import FaceBasis
from regcore.selection._doubts import dominant_squares, find_doubtful
from regcore.solvers._faces import Face, RowSystem, find_faces
from regcore.solvers._solutions import Solutions
from regcore.solvers._squared import SquaredRun

_MOST_FEATURES = 8192
# A factor whose curvature is out of date is kept, if a new one would take more than this many
# multiplications, until the leverages are off by this share on average.
_DEAR_FACTOR, _TOLERATED_DRIFT = 2e6, 1e-3
# A factor is also rebuilt once it has been through this many changes, and four for each feature.
_MOST_DIRECTIONS = 512
# Room is one minus a leverage. A row is refitted if it has next to none, or if the mean is ample
# and it has less than this share of that.
_LEAST_ROOM, _AMPLE_ROOM, _LEAST_SHARE = 1e-7, 0.2, 0.1


def approximate_residuals(run: SquaredRun, alphas: Floats, solutions: Solutions) -> Floats:
    """The left-out residuals, by (row, alpha, target). NaN where a row must be refitted."""
    problem, design, n_targets = run.problem, run.design, len(run.problem.targets)
    penalty = problem.penalty_kernel(problem.penalty, design)
    coefs = sparse.csr_array(solutions.coefs())
    faces = find_faces(coefs, np.repeat(alphas, n_targets), penalty, design.scales, design.norms)
    is_crowded = np.array([face.suits_rows(problem.n_rows) for face in faces])
    is_crowded &= problem.n_rows <= _MOST_FEATURES
    thin, crowded = (_columns_of(run, coefs[chosen]) for chosen in (~is_crowded, is_crowded))
    if thin.size > _MOST_FEATURES:
        raise ValueError(
            f"cv='loo' can follow {_MOST_FEATURES:,} features, and this path chooses "
            f"{thin.size:,}: use a number of folds, or set max_features"
        )
    gram = run.cached_gram(thin.features)
    gram = thin.gram() if gram is None else gram
    residuals = np.empty((problem.n_rows, len(alphas), n_targets))
    for target, y in enumerate(problem.targets):
        design.set_target(y)
        own = slice(target, None, n_targets)
        for columns, chosen in (thin, ~is_crowded[own]), (crowded, is_crowded[own]):
            if len(cases := np.flatnonzero(chosen)):
                w = coefs[own][cases][:, columns.features].toarray() * columns.scales
                some, out = [faces[own][i] for i in cases], residuals[:, :, target]
                flags = problem.fit_intercept, any(face.curvatures.any() for face in some)
                leverages = np.zeros(problem.n_rows)
                stretch = _Stretch(columns, design.centred_target, *flags, cases, leverages)
                if columns is thin:
                    stretch.by_features(gram, some, w, out)
                else:
                    stretch.by_rows(alphas[cases], some, w, out)
                squares = dominant_squares(columns, leverages)
                for case, face in zip(cases if squares.nnz else (), some, strict=False):
                    out[find_doubtful(columns, squares, face, out[:, case] ** 2), case] = np.nan
    return residuals


def _columns_of(run: SquaredRun, coefs: Any) -> Columns:
    return run.problem.columns(run.design, np.unique(coefs.indices).astype(np.intc), run.team)


@dataclass(frozen=True)
class _Stretch:
    """Some points of one target's path, whose left-out residuals go to out[:, cases].

    `leverages` gathers each row's greatest. Leaving out a row multiplies alpha by `shrinkage`,
    relative to the rows that remain. The fit is moved along its face to that alpha first.
    """

    columns: Columns
    centred_target: Floats
    fit_intercept: bool
    is_curved: bool
    cases: NDArray[Any]
    leverages: Floats

    @property
    def shrinkage(self) -> float:
        return 1 - float(self.columns.weights @ self.columns.weights)

    def by_rows(self, alphas: Floats, faces: list[Face], w: Floats, out: Floats) -> None:
        columns, shrinkage = self.columns, self.shrinkage
        system, residuals = RowSystem(columns, self.fit_intercept), -columns.times(w)
        roots = np.where(columns.roots, columns.roots, np.inf)
        for case, alpha, face, residual in zip(self.cases, alphas, faces, residuals, strict=True):
            eased = Face(face.features, shrinkage * face.slopes, shrinkage * face.curvatures)
            root, push = system.move_to(eased, shrinkage * alpha)
            residual += self.centred_target - (1 / shrinkage - 1) * (root @ push @ root) / roots
            rooms = np.einsum("ij,ij->j", root, root)[:, None]
            np.maximum(self.leverages, 1 - rooms[:, 0], out=self.leverages)
            mean_room = np.mean(rooms[columns.weights > 0], axis=0)
            out[:, [case]] = _divide(residual[:, None], rooms, mean_room)

    def by_features(self, gram: Floats, faces: list[Face], w: Floats, out: Floats) -> None:
        columns, shrinkage, basis = self.columns, self.shrinkage, FaceBasis(gram)
        # The leverages at face i are the sum of sign * (Z direction)^2 over the changes so far,
        # times a correction. After a rebuild, those before it count no longer.
        changes: list[_Change] = []
        corrections, first, n_held = np.ones(len(faces)), 0, 0
        for i, face in enumerate(faces):
            positions = np.searchsorted(columns.features, face.features)
            curvatures, slopes = np.zeros((2, columns.size))
            curvatures[positions], slopes[positions] = shrinkage * face.curvatures, face.slopes
            leavers = basis.remove_all_but(positions)
            df, drift = basis.trace_and_drift(curvatures)
            is_cheap = (columns.n_rows + len(positions)) * len(positions) ** 2 < _DEAR_FACTOR
            tolerated = 0 if is_cheap else _TOLERATED_DRIFT * min(columns.n_rows - df, 100 * df)
            if abs(drift) > tolerated or n_held > 4 * columns.size + _MOST_DIRECTIONS:
                self._finish(slice(first, i), changes, corrections, w, out)
                changes, first = [_Change(i, 1, basis.rebuild(positions, curvatures))], i
            else:
                changes += _Change(i, -1, leavers), _Change(i, 1, basis.add(positions, curvatures))
                if drift:
                    df, drift = basis.trace_and_drift(curvatures)
                    corrections[i] = 1 + drift / df
            n_held = sum(len(change.directions) for change in changes)
            w[i] += (1 - shrinkage) * basis.solve(slopes)
        self._finish(slice(first, len(faces)), changes, corrections, w, out)

    def _finish(
        self, run: slice, changes: list[_Change], corrections: Floats, w: Floats, out: Floats
    ) -> None:
        """One pass over X gives the leverages and residuals of a run of faces."""
        faces, signs, directions = zip(*changes, strict=True)
        is_after = np.arange(run.start, run.stop) >= np.array(faces)[:, None]
        shares = is_after * np.array(signs)[:, None] * corrections[run]
        shares = np.repeat(shares, list(map(len, directions)), axis=0)
        # The leverages add up to the number of directions at most.
        n_rows, ranks = np.count_nonzero(self.columns.weights), np.sign(shares).sum(axis=0)
        mean_rooms = np.maximum(1 - (ranks + self.fit_intercept) / n_rows, self.is_curved / n_rows)
        cases: Any = self.cases[run]
        if cases[-1] - cases[0] < len(cases):
            cases = slice(cases[0], cases[-1] + 1)

        def visit(rows: slice, products: Floats) -> None:
            weights, fitted = self.columns.weights[rows, None], products[:, len(shares) :]
            rooms = np.square(products[:, : len(shares)]) @ shares
            rooms *= -weights
            rooms += 1 - weights * self.fit_intercept
            self.leverages[rows] = np.maximum(self.leverages[rows], 1 - rooms.min(axis=1))
            out[rows, cases] = _divide(self.centred_target[rows, None] - fitted, rooms, mean_rooms)

        self.columns.map_rows(visit, np.concatenate([*directions, w[run]]))


class _Change(NamedTuple):
    face: int
    sign: int
    directions: Floats


def _divide(residuals: Floats, rooms: Floats, mean_rooms: Any) -> Floats:
    """NaN for a row that the fit hangs on, so that its face is sure to change without it.

    Infinity where that is so of all rows.
    """
    least_rooms = np.where(mean_rooms > _AMPLE_ROOM, mean_rooms * _LEAST_SHARE, _LEAST_ROOM)
    if (is_cramped := rooms < least_rooms).any():
        rooms[is_cramped] = np.nan
    residuals /= rooms
    if (is_saturated := mean_rooms < _LEAST_ROOM).any():
        residuals[:, is_saturated] = np.inf
    return residuals
