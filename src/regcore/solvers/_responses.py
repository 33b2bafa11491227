"""How each solution of a path responds to its targets, for any penalty and smooth loss."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regcore._columns import Columns
from regcore._layout import Groups
from regcore._matrix import is_sparse
from regcore._team import Team
from regcore._threads import cuts
from regcore._validation import Floats, Mask
from regcore.penalties._frames import Frame, Point
from regcore.solvers._hessians import FaceHessian
from regcore.solvers._problem import Problem
from regcore.solvers._remainders import Images, Remainders
from regcore.solvers._solutions import Solutions

# Sparse columns are made dense for leave-one-out if they then have no more entries than this.
_MOST_FILLED = 2**27


class Case(NamedTuple):
    """The solution at one alpha for one group of outputs, on the features at some positions."""

    step: int
    outputs: slice
    positions: NDArray[Any]
    w: Floats


class Moments(NamedTuple):
    """All that the df of squared loss need of the rows.

    `pulls` is minus the gradient at zero, by (target, feature). A sparse penalty can do without.
    """

    gram: Floats
    pulls: Any
    scales: Floats
    norms: Floats


class Responses:
    """`data` must cover every solution. `largest` is the side of the largest matrix to factor."""

    def __init__(
        self,
        problem: Problem,
        alphas: Floats,
        solutions: Solutions,
        data: Columns | Moments,
        largest: int,
    ) -> None:
        self.problem, self._alphas, self._solutions = problem, alphas, solutions
        self._largest = largest
        self._columns: Any = data if isinstance(data, Columns) else None
        self._moments: Any = data if isinstance(data, Moments) else None
        design = data if self._columns is None else self._columns.design
        self._scales, self._norms = design.scales, design.norms
        self._features = data.features if isinstance(data, Columns) else np.arange(len(data.gram))
        self._coefs = solutions.coefs()[:, self._features]

    def case(self, step: int, outputs: slice) -> Case:
        first = step * self._solutions.records.shape[1]
        coef = self._coefs[first + outputs.start : first + outputs.stop]
        coef = coef.toarray() if is_sparse(coef) else coef
        is_used = coef.any(axis=0) | (not self.problem.penalty._is_sparse())
        is_used &= self.problem.penalty_factors()[self._features] < np.inf
        positions = np.flatnonzero(is_used)
        return Case(
            step, outputs, positions, coef[:, positions] * self._scales[self._features[positions]]
        )

    def map[Result](
        self, function: Callable[[Case, dict[bytes, Images]], Result], steps: Any, team: Team
    ) -> list[Result]:
        """Call it on each (step, outputs), with a place to keep the last images."""

        def visit(first: int) -> list[Result]:
            watch, kept, results = Team(1, team), dict[bytes, Images](), []
            for each in steps[first :: team.size]:
                results.append(function(self.case(*each), kept))
                watch.check()
            return results

        # What they share must be there before the threads start.
        if self._columns is not None:
            self._rows  # noqa: B018
        if self.problem.is_squared:
            self._gram  # noqa: B018
        size = len(self._features)
        found = team.map(visit, range(team.size), len(steps) * self.problem.n_rows * size)
        return [found[k % team.size][k // team.size] for k in range(len(steps))]

    # ---- The penalty

    def _pieces(self, features: Any, w: Floats, alpha: float) -> tuple[Mask, Floats]:
        # A kernel holds its alpha, so threads cannot share one.
        kernel = self.problem.scaled_penalty_kernel(self.problem.penalty, self._scales, self._norms)
        found = [kernel.pieces_at(features.astype(np.intc), row.copy(), alpha) for row in w]
        return np.array([each[0] for each in found]), np.array([each[2] for each in found])

    def frame(self, case: Case, share: float = 1.0) -> Frame:
        """With the penalty's curvature cut to a share."""
        problem, w, alpha = self.problem, case.w, float(self._alphas[case.step])
        features = self._features[case.positions]
        is_inside = np.broadcast_to(self._norms[features] != 0, w.shape)
        if problem.bounds:
            with np.errstate(over="ignore"):
                lower, upper = (side[features] * self._scales[features] for side in problem.bounds)
            is_inside = is_inside & (lower < w) & (w < upper)
        if not (alpha and len(features)):
            return Frame.diagonal(is_inside, np.zeros_like(w))
        point = Point(
            w,
            alpha,
            problem.penalty_factors()[features],
            problem.groups and Groups(*(each[features] for each in problem.groups)),
            is_inside,
            lambda: self._pieces(features, w, alpha),
            lambda: self._pulls(case)[:, case.positions],
        )
        frame = problem.penalty._frame(point)
        rays = frame.rays._replace(curvatures=share * frame.rays.curvatures)
        return Frame(frame.is_free, share * frame.curvatures, rays, frame.turn)

    # ---- The loss, on the rows that count

    @cached_property
    def _rows(self) -> tuple[Any, Floats]:
        Z, shifts = self._columns.counted_rows(np.ones(self._columns.size))
        return Z.tocsc() if is_sparse(Z) else Z, shifts

    @cached_property
    def weights(self) -> Floats:
        return np.asarray(self._columns.weights[self._columns.weights > 0])

    def terms(self, case: Case) -> tuple[Floats, Floats, Floats]:
        """By (output, row): the linear predictor, minus the loss's slope, and its curvature."""
        problem, (Z, shifts), is_counted = self.problem, self._rows, self._columns.weights > 0
        w = np.zeros((len(case.w), Z.shape[1]))
        w[:, case.positions] = case.w
        levels = self._solutions.records["intercept"][case.step, case.outputs]
        predictor = (Z @ w.T + (levels + w / self._columns.scales @ shifts)).T
        y, offset = problem.y.T[case.outputs][:, is_counted], problem.offsets_of(case.outputs)
        predictor += 0 if offset is None else offset[:, is_counted]
        if problem.is_squared:
            return predictor, y - predictor, np.ones_like(predictor)
        loss, width = problem.loss, len(y) if problem.loss._couples_outputs else 1
        found = [
            loss._kernel(width).evaluate(loss._encode(y[run]), predictor[run])
            for run in cuts(len(y), width)
        ]
        residuals, curvature = (np.vstack([each[k] for each in found]) for k in (1, 2))
        return predictor, residuals, curvature

    def _pulls(self, case: Case) -> Floats:
        if self._moments is None:
            return np.asarray(self.terms(case)[1] * self.weights @ self._rows[0])
        return np.asarray(
            self._moments.pulls[case.outputs] - case.w @ self._moments.gram[case.positions]
        )

    def hessian(self, case: Case, frame: Frame) -> FaceHessian:
        problem = self.problem
        if self._columns is None:
            Z = self._images(case.positions).Y.T
            return FaceHessian(Z, frame, np.ones(len(Z)), np.ones_like(case.w), False, False)
        Z, flags = self._rows[0], (problem.loss._couples_outputs, problem.fit_intercept)
        Z = Z if len(case.positions) == Z.shape[1] else Z[:, case.positions]
        return FaceHessian(Z, frame, self.weights, self.terms(case)[2], *flags)

    # ---- Squared loss

    @cached_property
    def _gram(self) -> Floats | None:
        if self._columns is None:
            return np.asarray(self._moments.gram)
        is_tall = self._columns.size < min(len(self.weights), 2 * self._largest)
        return self._columns.gram() if is_tall else None

    def _dense(self, positions: NDArray[Any]) -> Floats:
        dense = self._columns.dense(positions)
        return np.asarray(dense[:, self._columns.weights > 0])

    def _images(self, positions: NDArray[Any], needs_rows: bool = False) -> Images:
        gram = None if self._gram is None else self._gram[positions].take(positions, axis=1)
        return Images(gram, self._dense(positions) if needs_rows or gram is None else None)

    def remainders(
        self, case: Case, frame: Frame, kept: dict[bytes, Images], needs_rows: bool = False
    ) -> Remainders | None:
        """The quicker form for squared loss, unless its matrices would be beyond `largest`."""
        problem, count, n = self.problem, len(case.positions), self.problem.n_counted_rows
        if not problem.is_squared or not 0 < min(count, n) <= self._largest:
            return None
        is_filled = is_sparse(problem.X) and (needs_rows or self._gram is None)
        if is_filled and count * problem.n_rows > _MOST_FILLED:
            return None
        if (key := case.positions.tobytes()) not in kept:
            kept.clear()
            kept[key] = self._images(case.positions, needs_rows)
        found = Remainders(kept[key], frame)
        n_entries = needs_rows * len(case.w) * found.size * min(count, n)
        return found if found.size <= self._largest and n_entries <= 2 * _MOST_FILLED else None
