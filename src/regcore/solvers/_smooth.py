"""Solve a problem with a smooth loss at many alphas, by proximal Newton steps."""

import itertools
from typing import Any

import numpy as np
from scipy import sparse

from regcore._fitted import Fitted
from regcore._local import LocalDesign
from regcore._matrix import MOST_PER_AXIS, check_memory
from regcore._model import Model
from regcore._smooth import SmoothSolver
from regcore._threads import Lazy
from regcore._validation import Floats, Mask
from regcore.losses import SquaredHinge
from regcore.solvers._problem import Problem
from regcore.solvers._run import Run, snap_to_bounds
from regcore.solvers._solutions import Solutions

# What a solver's work arrays take for each output, rounded up.
_BYTES_PER_ROW, _BYTES_PER_FEATURE = 160, 320
_STAGE_RATIO = 3


class SmoothRun(Run):
    """Each group of outputs has a solver, whose coordinates are by (feature, output)."""

    _is_design_taken = False

    def _take_design(self) -> LocalDesign:
        """One whose held columns nothing else has set."""
        is_taken, self._is_design_taken = self._is_design_taken, True
        return self.make_design() if is_taken else self.design

    @Lazy
    def _solvers(self) -> dict[int, tuple[SmoothSolver, Model]]:
        return {}

    @Lazy
    def _reached(self) -> dict[int, float]:
        return {}

    @Lazy
    def _pinned(self) -> Mask:
        """The features whose first output is held at zero, as `_shifts_freely` allows."""
        return self._shifts_freely(1.0)

    def _shifts_freely(self, alpha: float) -> Mask:
        """For each feature, whether the same can be added to all its outputs at no cost."""
        problem, factors = self.problem, self.problem.penalty_factors()
        is_free: Mask = (factors < np.inf) & ((factors == 0) | (alpha == 0))
        is_free &= problem.loss._couples_outputs
        return is_free & np.isinf(problem.bounds).all(axis=0) if problem.bounds else is_free

    def _coordinates(self) -> Problem:
        coordinates = self.problem.by_coordinate()
        if self.problem.loss._couples_outputs and self._pinned.any():
            coordinates.factors = coordinates.penalty_factors()
            coordinates.factors[:: self.problem.y.shape[1]][self._pinned] = np.inf
        return coordinates

    def _solver(self, outputs: slice) -> tuple[SmoothSolver, Model]:
        if outputs.start not in self._solvers:
            self._solvers[outputs.start] = self._new_solver(outputs)
        return self._solvers[outputs.start]

    def _new_solver(self, outputs: slice) -> tuple[SmoothSolver, Model]:
        problem, loss, (n, p) = self.problem, self.problem.loss, self.problem.X.shape
        y, offset = problem.y.T[outputs], problem.offsets_of(outputs)
        if len(y) * max(n, p) > MOST_PER_AXIS:
            raise ValueError(f"{len(y):,} classes are too many for X of shape {(n, p)}")
        n_bytes = len(y) * (_BYTES_PER_ROW * n + _BYTES_PER_FEATURE * p + 40 * len(y))
        check_memory(n_bytes, f"a fit of {len(y):,} classes")
        weights, levels = problem.shares(), np.zeros(len(y))
        if problem.fit_intercept:
            levels = loss._first_levels(y, weights, offset)
        fitted = Fitted(loss._kernel(len(y)), loss._encode(y), weights, offset, levels, self.team)
        is_smooth = problem.penalty._is_quadratic() and not problem.bounds
        model = Model(self._take_design(), fitted, is_smooth)
        penalty = self._coordinates().penalty_kernel(problem.penalty, model)
        return SmoothSolver(model, penalty, problem.tol, problem.max_iter), model

    def alpha_max(self) -> float:
        coordinates, grid_penalty = self._coordinates(), self.problem.penalty._for_grid()
        return max(
            solver.alpha_max(coordinates.penalty_kernel(grid_penalty, model))
            for solver, model in map(self._solver, self.problem.output_groups())
        )

    def solve(
        self,
        alphas: Floats,
        inits: list[Any] | None = None,
        most_features: int | None = None,
        planned: Floats | None = None,
    ) -> Solutions:
        problem, traces = self.problem, []
        problem.check_faint_features(self.design, float(alphas.min()))
        n_later = 0 if planned is None else int((planned < alphas[-1, 0]).sum())
        most = problem.n_features if most_features is None else most_features
        if not (self._solvers or alphas.any()):
            self._pinned = self._shifts_freely(0.0)
        for outputs in problem.output_groups():
            (solver, model), own = self._solver(outputs), alphas[:, outputs.start % alphas.shape[1]]
            width, stops = outputs.stop - outputs.start, own
            if inits is not None:
                start = np.column_stack(inits[outputs])
                if width > 1:
                    start -= start[:, :1] * self._pinned[:, None]
                solver.restart(own[0], start.ravel())
            elif isinstance(problem.loss, SquaredHinge) and problem.penalty._is_sparse():
                penalty = problem.penalty_kernel(problem.penalty, model)
                top = self._reached.get(outputs.start) or solver.alpha_max(penalty)
                stops = _with_stages(top, own)
            limit = min(most * width, model.n_features) if stops is own else model.n_features
            found = solver.follow(stops, n_later, limit)
            trace = self._solutions(*found, solver.pop_intercepts(), stops)
            if stops is not own:
                asked = np.searchsorted(-stops, -own)
                trace = Solutions.of(trace.records[asked], trace.coefs()[asked])
            traces.append(trace)
            alphas, self._reached[outputs.start] = alphas[: len(trace.records)], own[-1]
            if not (n_later or self.is_searched):
                del self._solvers[outputs.start], self._reached[outputs.start]
        return Solutions.stack([trace.head(len(alphas)) for trace in traces], 1)

    def search_with(self, tol: float) -> None:
        super().search_with(tol)
        for solver, _ in self._solvers.values():
            solver.set_tol(tol)

    def _solutions(
        self,
        records: Any,
        values: Floats,
        places: Any,
        starts: Any,
        intercepts: Floats,
        alphas: Any,
    ) -> Solutions:
        problem, (n_alphas, width) = self.problem, intercepts.shape
        features = places // width
        if problem.bounds and problem.standardize:
            snap_to_bounds(values, features, problem.bounds)
        # Coupled outputs have one objective, which the first of their records holds.
        table = np.zeros((n_alphas, width), records.dtype)
        table[:, 0], table["method"] = records, records["method"][:, None]
        table["intercept"] = intercepts
        if width == 1:
            return Solutions(table, values, features, starts, problem.n_features)
        table["df"][:, 0] = np.nan
        rows = np.repeat(width * np.arange(n_alphas), np.diff(starts)) + places % width
        shape = n_alphas * width, problem.n_features
        coefs: Any = sparse.csr_array((values, (rows, features)), shape=shape)
        # Adding the same to every class changes nothing, so what costs nothing sums to zero.
        table["intercept"] -= intercepts.mean(axis=1, keepdims=True)
        is_free = np.where(alphas[:n_alphas, None], *map(self._shifts_freely, (1, 0)))
        if is_free.any():
            coefs = coefs.toarray().reshape(n_alphas, width, -1)
            coefs -= coefs.mean(axis=1, keepdims=True) * is_free[:, None]
            coefs = sparse.csr_array(coefs.reshape(shape))
        return Solutions.of(table, coefs)


def _with_stages(top: float, alphas: Floats) -> Floats:
    """With more between any that are far apart. Near a hard margin, Newton's method cannot leap."""
    ends = np.append(top, alphas)
    stages = [
        np.geomspace(high, low, 2 + int(np.log(high / low) / np.log(_STAGE_RATIO)))[1:-1]
        for high, low in itertools.pairwise(ends)
        if 0 < _STAGE_RATIO * low < high
    ]
    return -np.sort(-np.concatenate([alphas, *stages])) if stages else alphas
