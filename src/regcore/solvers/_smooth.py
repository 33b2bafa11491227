"""Solve a problem with a smooth loss at many alphas, by proximal Newton steps."""

from typing import Any

import numpy as np
from scipy import sparse

from regcore._fitted import Fitted
from regcore._local import LocalDesign
from regcore._matrix import MOST_PER_AXIS, check_memory
from regcore._model import Model
from regcore._smooth import SmoothSolver
from regcore._threads import Lazy
from regcore._validation import Floats
from regcore.solvers._run import Run, snap_to_bounds
from regcore.solvers._solutions import Solutions

# What a solver's work arrays take for each output, rounded up.
_BYTES_PER_ROW, _BYTES_PER_FEATURE = 160, 320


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
        penalty = problem.by_coordinate().penalty_kernel(problem.penalty, model)
        return SmoothSolver(model, penalty, problem.tol, problem.max_iter), model

    def alpha_max(self) -> float:
        coordinates, grid_penalty = self.problem.by_coordinate(), self.problem.penalty._for_grid()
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
        for outputs in problem.output_groups():
            (solver, model), own = self._solver(outputs), alphas[:, outputs.start % alphas.shape[1]]
            if inits is not None:
                solver.restart(own[0], np.column_stack(inits[outputs]).ravel())
            width = outputs.stop - outputs.start
            found = solver.follow(own, n_later, min(most * width, model.n_features))
            traces.append(self._solutions(*found, solver.pop_intercepts(), own))
            alphas = alphas[: len(found[0])]
            if not n_later:
                del self._solvers[outputs.start]
        return Solutions.stack([trace.head(len(alphas)) for trace in traces], 1)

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
        is_free = np.outer(alphas[:n_alphas], problem.penalty_factors() > 0) == 0
        is_free &= problem.penalty_factors() < np.inf
        if problem.bounds:
            is_free &= np.isinf(problem.bounds).all(axis=0)
        if is_free.any():
            coefs = coefs.toarray().reshape(n_alphas, width, -1)
            coefs -= coefs.mean(axis=1, keepdims=True) * is_free[:, None]
            coefs = sparse.csr_array(coefs.reshape(shape))
        return Solutions.of(table, coefs)
