"""Approximate leave-one-out: exact, if leaving out a row would not change the face.

A row's left-out residual is then its residual over one minus its leverage. From face to face the
leverages change by the squares of a few directions, one for each feature that enters or leaves,
so a whole path costs about one product of X with as many vectors as it has features.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from regcore._columns import Columns
from regcore._validation import Floats
from regcore.solvers._faces import Face, RowSystem, face_root, find_faces, inverse_root
from regcore.solvers._run import Run
from regcore.solvers._scoring import HeldOut
from regcore.solvers._solutions import Solutions

_MOST_FEATURES = 8192
# A factor whose curvature is out of date is kept, if a new one would take more than this many
# multiplications, until the leverages are off by this share on average.
_DEAR_FACTOR, _TOLERATED_DRIFT = 2e6, 1e-3
# Directions are multiplied by X this many at a time.
_DIRECTIONS_AT_ONCE = 512
_LEAST_ROOM = 1e-9


def approximate_residuals(run: Run, alphas: Floats, solutions: Solutions) -> Floats:
    """The left-out residuals, by (row, alpha, target)."""
    problem, design = run.problem, run.design
    penalty, n_targets = problem.penalty_kernel(problem.penalty, design), len(problem.targets)
    coefs, scales, norms = solutions.coefs(), design.scales, design.norms
    faces = find_faces(coefs, np.repeat(alphas, n_targets), penalty, scales, norms)
    is_crowded = np.array([face.suits_rows(problem.n_rows) for face in faces])
    is_crowded &= problem.n_rows <= _MOST_FEATURES
    thin, crowded = (_columns_of(run, faces, chosen) for chosen in (~is_crowded, is_crowded))
    if thin.size > _MOST_FEATURES:
        raise ValueError(
            f"cv='loo' can follow {_MOST_FEATURES:,} features, and this path chooses "
            f"{thin.size:,}: use a number of folds, or set max_features"
        )
    gram = run.cached_gram(thin.features)
    gram = thin.gram() if gram is None else gram
    # Leaving out a row multiplies alpha by this, relative to the rows that remain.
    shrinkage = 1 - float(thin.weights @ thin.weights)
    residuals = problem.y[:, None] - HeldOut(problem).predict(solutions)
    for target in range(n_targets):
        own, by_rows = faces[target::n_targets], is_crowded[target::n_targets]
        rooms, moves = np.empty((2, problem.n_rows, len(alphas)))
        if (~by_rows).any():
            some = [face for face, skip in zip(own, by_rows, strict=True) if not skip]
            found = _by_features(thin, gram, some, shrinkage, problem.fit_intercept)
            rooms[:, ~by_rows], moves[:, ~by_rows] = found
        system = RowSystem(crowded, problem.fit_intercept) if by_rows.any() else None
        for i in np.flatnonzero(by_rows):
            assert system is not None
            rooms[:, i], moves[:, i] = _by_rows(system, crowded, own[i], alphas[i], shrinkage)
        residuals[:, :, target] -= moves
        residuals[:, :, target] /= np.where(rooms > _LEAST_ROOM, rooms, np.nan)
    return residuals


def _columns_of(run: Run, faces: list[Face], chosen: NDArray[Any]) -> Columns:
    is_used = np.zeros(run.problem.n_features, bool)
    for index in np.flatnonzero(chosen):
        is_used[faces[index].features] = True
    return run.problem.columns(run.design, np.flatnonzero(is_used).astype(np.intc), run.team)


def _by_rows(
    system: RowSystem, columns: Columns, face: Face, alpha: float, shrinkage: float
) -> tuple[Floats, Floats]:
    relaxed = Face(face.features, shrinkage * face.slopes, shrinkage * face.curvatures)
    root, push = system.move_to(relaxed, shrinkage * alpha)
    move = (1 / shrinkage - 1) * ((root @ push) @ root)
    return np.einsum("ij,ij->j", root, root), move / np.where(columns.roots, columns.roots, np.inf)


def _by_features(
    columns: Columns, gram: Floats, faces: list[Face], shrinkage: float, fit_intercept: bool
) -> tuple[Floats, Floats]:
    """One minus the leverages, and how far the fit moves as alpha shrinks: each (rows, faces)."""
    basis, sums = _Basis(gram), _SquareSums(columns, len(faces))
    steps, corrections = np.zeros((len(faces), columns.size)), np.ones(len(faces))
    for i, face in enumerate(faces):
        positions = np.searchsorted(columns.features, face.features)
        curvatures, slopes = np.zeros((2, columns.size))
        curvatures[positions], slopes[positions] = shrinkage * face.curvatures, face.slopes
        leavers = basis.remove_all_but(positions)
        df, drift = basis.trace_and_drift(curvatures)
        is_cheap = (columns.n_rows + len(positions)) * len(positions) ** 2 < _DEAR_FACTOR
        if abs(drift) > (0 if is_cheap else _TOLERATED_DRIFT * min(columns.n_rows - df, 100 * df)):
            sums.restart(i)
            sums.add(i, 1, basis.rebuild(positions, curvatures))
        else:
            sums.add(i, -1, leavers)
            sums.add(i, 1, basis.add(positions, curvatures))
            if drift:
                df, drift = basis.trace_and_drift(curvatures)
                corrections[i] = 1 + drift / df
        steps[i] = (1 - shrinkage) * basis.solve(slopes)
    rooms = sums.totals()
    rooms *= corrections
    rooms += fit_intercept
    rooms *= -columns.weights[:, None]
    rooms += 1
    return rooms, columns.times(steps).T


class _Basis:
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
        if not (count := len(stays) - np.count_nonzero(stays)):
            return np.empty((0, len(self._gram)))
        packed, mixing, _ = linalg.lapack.dgeqrt(count, self._rows[:, ~stays])
        rows = linalg.lapack.dgemqrt(packed, mixing, self._rows.T, "R", "N", overwrite_c=True)[0].T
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


class _SquareSums:
    """For each row of Z and each face, a signed sum of squared products with directions."""

    def __init__(self, columns: Columns, n_faces: int) -> None:
        self._columns, self._changes = columns, np.zeros((columns.n_rows, n_faces))
        self._waiting: list[tuple[int, int, Floats]] = []
        self._restarts = [0]

    def restart(self, face: int) -> None:
        """From this face on, the directions so far do not count."""
        self._restarts.append(face)

    def add(self, face: int, sign: int, directions: Floats) -> None:
        if len(directions):
            self._waiting.append((face, sign, directions))
        if sum(len(each) for *_, each in self._waiting) >= _DIRECTIONS_AT_ONCE:
            self._flush()

    def _flush(self) -> None:
        if not self._waiting:
            return
        faces, signs, directions = zip(*self._waiting, strict=True)
        counts, span = list(map(len, directions)), slice(faces[0], faces[-1] + 1)
        owners = np.eye(span.stop - span.start)[np.repeat(faces, counts) - span.start]
        owners *= np.repeat(signs, counts)[:, None]

        def add_up(rows: slice, products: Floats) -> None:
            self._changes[rows, span] += np.square(products, out=products) @ owners

        self._columns.map_rows(add_up, np.concatenate(directions))
        self._waiting = []

    def totals(self) -> Floats:
        self._flush()
        for part in np.split(self._changes, self._restarts[1:], axis=1):
            np.cumsum(part, axis=1, out=part)
        return self._changes
