"""Solve a problem with a smooth loss at many alphas, by proximal Newton steps."""

import itertools
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from regcore._fitted import Fitted
from regcore._local import LocalDesign
from regcore._loss import SummedLoss
from regcore._matrix import check_outputs
from regcore._model import Model
from regcore._prediction import multiply_rows
from regcore._smooth import SmoothSolver
from regcore._team import Team
from regcore._threads import cuts
from regcore._validation import Floats, Mask
from regcore.losses import Squared, SquaredHinge
from regcore.penalties import L2
from regcore.solvers._problem import Problem
from regcore.solvers._run import Run
from regcore.solvers._scoring import measure_losses
from regcore.solvers._solutions import Solutions, by_output
from regcore.solvers._squared import SquaredRun

_STAGE_RATIO = 3
_MOST_TRIALS, _TOP_PRECISION = 60, 1.002


class SmoothRun(Run):
    """Each group of outputs has a solver, whose coordinates are by (feature, output)."""

    _is_design_taken = False

    def _take_design(self) -> LocalDesign:
        """One whose held columns nothing else has set."""
        is_taken, self._is_design_taken = self._is_design_taken, True
        return self.make_design() if is_taken else self.design

    @cached_property
    def _solvers(self) -> dict[int, tuple[SmoothSolver, Model]]:
        return {}

    @cached_property
    def _reached(self) -> dict[int, float]:
        return {}

    @cached_property
    def _tops(self) -> dict[int, float]:
        """Where a concave penalty's null model was found to be a solution. Others may be too."""
        return {}

    @cached_property
    def _pinned(self) -> Mask:
        """The features whose first output is held at zero, as `_shifts_freely` allows."""
        return self._shifts_freely(1.0)

    def _shifts_freely(self, alpha: float) -> Mask:
        """For each feature, whether the same can be added to all its outputs at no cost."""
        problem, factors = self.problem, self.problem.penalty_factors()
        is_free: Mask = (factors < np.inf) & ((factors == 0) | (alpha == 0))
        is_free &= problem.loss._couples_outputs
        if problem.is_allowed is not None:
            is_free &= problem.is_allowed.all(axis=1)
        for side in problem.bounds or ():
            is_free &= np.isinf(side)
        return is_free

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
        problem = self.problem
        model = new_model(problem, outputs, self._take_design(), self.team)
        penalty = self._coordinates().penalty_kernel(problem.penalty, model)
        return SmoothSolver(model, penalty, problem.tol, problem.max_iter), model

    def alpha_max(self) -> float:
        coordinates, most = self._coordinates(), 0.0
        for outputs in self.problem.output_groups():
            solver, model = self._solver(outputs)
            penalty = coordinates.penalty_kernel(self.problem.penalty._for_grid(), model)
            top = solver.alpha_max(penalty)
            if top and not penalty.is_convex:
                top = _top_by_trial(solver, top, coordinates.penalty_factors() > 0)
                if not (self.problem.bounds and np.clip(0, *self.problem.bounds).any()):
                    self._tops[outputs.start] = top
            most = max(most, top)
        return most

    def _prepare(self, alphas: Floats, is_fresh: bool) -> None:
        """What is pinned can change only before any solver has taken it in."""
        self.problem.check_faint_features(self.design, float(alphas.min()))
        if is_fresh and not alphas.any():
            self._pinned = self._shifts_freely(0.0)

    def _start(self, inits: list[Any]) -> Floats:
        """One group's coefficients by coordinate, shifted so that the pinned ones are zero."""
        start = np.column_stack(inits)
        if len(inits) > 1:
            start -= start[:, :1] * self._pinned[:, None]
        return start.ravel()

    def solve(
        self,
        alphas: Floats,
        inits: list[Any] | None = None,
        most_features: int | None = None,
        planned: Floats | None = None,
    ) -> Solutions:
        problem, traces, may_be_dependent = self.problem, [], False
        self._prepare(alphas, is_fresh=not self._solvers)
        n_later = 0 if planned is None else int((planned < alphas[-1, 0]).sum())
        most = problem.n_features if most_features is None else most_features
        for outputs in problem.output_groups():
            (solver, model), own = self._solver(outputs), alphas[:, outputs.start % alphas.shape[1]]
            width, stops = outputs.stop - outputs.start, own
            if inits is not None:
                solver.restart(own[0], self._start(inits[outputs]))
            elif isinstance(problem.loss, SquaredHinge) and problem.penalty._is_sparse():
                penalty = self._coordinates().penalty_kernel(problem.penalty, model)
                top = self._reached.get(outputs.start) or solver.alpha_max(penalty)
                stops = _with_stages(top, own)
            limit = min(most * width, model.n_features) if stops is own else model.n_features
            is_null = stops >= self._tops.get(outputs.start, np.inf)
            found = solver.follow(np.where(is_null, np.inf, stops), n_later, limit)
            trace = self._solutions(*found, solver.pop_intercepts(), stops)
            if stops is not own:
                asked = np.searchsorted(-stops, -own)
                trace = Solutions.of(trace.records[asked], trace.coefs()[asked])
            traces.append(trace)
            may_be_dependent |= not own[-1] and solver.may_be_dependent()
            alphas, self._reached[outputs.start] = alphas[: len(trace.records)], own[-1]
            if not (n_later or self.is_searched):
                del self._solvers[outputs.start], self._reached[outputs.start]
        solutions = Solutions.stack([trace.head(len(alphas)) for trace in traces], 1)
        return self._of_least_norm(solutions, alphas) if may_be_dependent else solutions

    def _of_least_norm(self, found: Solutions, alphas: Floats) -> Solutions:
        """With each fit at alpha=0 moved to the least coefficients that have its predictor."""
        problem, records = self.problem, found.records[-1:].copy()
        if alphas[-1].any() or records["status"].any() or problem.bounds:
            return found
        coef = Solutions.of(records, found.coefs()[-records.size :]).dense()
        y = multiply_rows(problem.X, None, coef)
        squared: Any = {"loss": Squared(), "is_squared": True, "ties_outputs": False}
        image = problem.replace(y=y, targets=list(y.T), known_term=None, penalty=L2(), **squared)
        least = SquaredRun(image.replace(groups=None), self.team).solve(np.zeros((1, 1))).dense()
        records["intercept"] += (coef - least) @ self.design.centres.astype(np.longdouble)
        losses = measure_losses(problem, self.design, records, least)
        if problem.ties_outputs:
            losses[0], losses[1:] = losses.sum(), 0
        # The bound on the minimum stands, so what rounding has cost goes into the gap.
        costs, gaps = np.maximum(losses - records["objective"], 0), np.nan_to_num(records["gap"])
        if not (costs <= np.maximum(problem.tol * losses - gaps, gaps)).all():
            return found
        records["objective"], records["loss"] = losses, losses
        records["gap"] += costs
        n_positive, moved = int(alphas.any(axis=1).sum()), Solutions.of(records, least)
        parts = [found.head(n_positive)] if n_positive else []
        return Solutions.stack(parts + [moved] * (len(alphas) - n_positive), 0)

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
        solutions = by_output(problem, records, values, places, starts, intercepts)
        if not problem.loss._couples_outputs:
            return solutions
        table, coefs = solutions.records, solutions.coefs()
        # Adding the same to every class changes nothing, so what costs nothing sums to zero.
        table["intercept"] -= intercepts.mean(axis=1, keepdims=True)
        is_free = np.where(alphas[:n_alphas, None], *map(self._shifts_freely, (1, 0)))
        if is_free.any():
            coefs = coefs.toarray().reshape(n_alphas, width, -1)
            coefs -= coefs.mean(axis=1, keepdims=True) * is_free[:, None]
            coefs = sparse.csr_array(coefs.reshape(table.size, -1))
        return Solutions.of(table, coefs)


def new_model(problem: Problem, outputs: slice, design: LocalDesign, team: Team) -> Model:
    loss = problem.loss
    y, offset = problem.y.T[outputs], problem.offsets_of(outputs)
    check_outputs(len(y), problem.X.shape, "targets" if problem.classes is None else "classes")
    weights, levels = problem.shares(), np.zeros(len(y))
    runs = [outputs] if loss._couples_outputs else list(cuts(len(y), 1))
    if problem.fit_intercept:
        levels = np.concatenate(
            [loss._first_levels(y[k], weights, None if offset is None else offset[k]) for k in runs]
        )
    kernel = loss._kernel(len(y)) if len(runs) == 1 else SummedLoss(loss._kernel(1), len(y))
    encoded = np.concatenate([loss._encode(y[k]) for k in runs])
    fitted = Fitted(kernel, encoded, weights, offset, levels, team)
    is_smooth = problem.penalty._is_quadratic() and not problem.bounds
    return Model(design, fitted, is_smooth)


def _top_by_trial(solver: SmoothSolver, guess: float, is_penalised: Mask) -> float:
    """Under a concave penalty the model cannot say where the first coefficient leaves its rest."""

    def penalised(alpha: float) -> Floats:
        solver.restart(np.inf)
        _, values, places, starts = solver.follow(np.array([np.inf, alpha]), 0, len(is_penalised))
        solver.pop_intercepts()
        coef = np.bincount(places[starts[1] :], values[starts[1] :], len(is_penalised))
        return coef[is_penalised].astype(float)

    at_rest = penalised(np.inf)
    low, high = 0.0, np.inf
    for _ in range(_MOST_TRIALS):
        low, high = (low, guess) if (penalised(guess) == at_rest).all() else (guess, high)
        if high < _TOP_PRECISION * low:
            break
        guess = high / 1.5 if not low else 1.5 * low if high == np.inf else low**0.5 * high**0.5
    solver.restart(np.inf)
    return high if high < np.inf else guess


def _with_stages(top: float, alphas: Floats) -> Floats:
    """With more between any that are far apart. Near a hard margin, Newton's method cannot leap."""
    ends = np.append(top, alphas)
    stages = [
        np.geomspace(high, low, 2 + int(np.log(high / low) / np.log(_STAGE_RATIO)))[1:-1]
        for high, low in itertools.pairwise(ends)
        if 0 < _STAGE_RATIO * low < high
    ]
    return -np.sort(-np.concatenate([alphas, *stages])) if stages else alphas
