"""The least loss inside a ball of the penalty's norm."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from regcore._ledger import Status
from regcore._validation import EPSILON, Floats
from regcore.losses import Hinge, SquaredHinge
from regcore.penalties import L2
from regcore.solvers._frontier import LEAST_ALPHA, Frontier, Trial
from regcore.solvers._hinge import HingeRun
from regcore.solvers._run import Run
from regcore.solvers._scoring import far_features, measure_losses
from regcore.solvers._solutions import Solutions
from regcore.solvers._squared import SquaredRun
from regcore.solvers._start import start_run

# The norm has settled once its logarithm moves by less than this times that of alpha.
_SETTLED_SLOPE = 1e-2
# A point's loss is read off the chord between two trials if that is known to be this accurate.
_EXACT_CHORD = 1e-11
# A penalty matrix that outweighs the Gram by this much confines the fit to its null space.
_STIFFEST = 1e14


class Ball(Frontier):
    """Minimises the loss subject to norm(w) <= radius, until gap <= max(tol * loss, floor).

    The constraint is slack if the unpenalised fit is in the ball. Where that fit is not unique,
    it is also slack if the limit of the penalised fits is, since that has the least norm of all.
    """

    def __init__(self, run: Run, radius: float) -> None:
        super().__init__(run, radius)
        problem, self.radius = self.problem, radius
        self.has_bounded_slope = self.degree > 1
        # Short of the radius by the rounding in a norm, and in adding the centre back.
        self.limit *= 1 - EPSILON * (4 + math.sqrt(problem.n_features) / 2)
        if problem.center is not None:
            centre = np.broadcast_to(problem.center, (problem.y.shape[1], problem.n_features))
            self.limit -= min(2 * EPSILON * self.gauge(centre), self.limit / 2)
        self._inits: list[Any] | None = None
        self._slack: Trial | None = None

    def level(self, trial: Trial) -> float:
        return trial.norm

    def cost(self, trial: Trial) -> float:
        return trial.loss

    stake = cost

    def offset(self, trial: Trial, is_near: bool) -> float:
        ratio = trial.norm / self.limit
        if self.degree == 1:
            return 1 - ratio
        if not ratio:
            return math.inf
        # Where the loss is nearly linear, alpha times this power of the norm is constant.
        exponent = min((1 - self.degree) * math.log(ratio), 700)
        return math.expm1(exponent) if is_near else exponent

    def least_cost(self, alpha: float, least_objective: float) -> float:
        if not alpha:
            return least_objective
        with np.errstate(over="ignore"):
            price = alpha * self.scale * np.float64(self.radius) ** self.degree
        return float(least_objective - price * (1 + 4 * EPSILON))

    def goal(self, cost: float) -> float:
        return max(super().goal(cost), self.floor)

    def best(self) -> Trial | None:
        return self._slack or super().best()

    def find(self, inits: list[Any] | None, hint: float) -> tuple[Trial, Status]:
        """`inits` are coefficients to start from, and `hint` their alpha, or 0 if not known."""
        point, status = self._find(inits, hint)
        if point.coef[:, far_features(self.problem, self.run.design)].any():
            # Only a measured loss includes the rounding of such an intercept.
            point = point._replace(loss=self._loss_of(point))
        return point, status

    def _find(self, inits: list[Any] | None, hint: float) -> tuple[Trial, Status]:
        problem, least_norm = self.problem, 0.0
        rest = np.zeros((problem.y.shape[1], problem.n_features))
        if problem.bounds and problem.matrix is None:
            rest = rest.clip(*problem.bounds)
            if (least_norm := self.gauge(rest)) > self.radius * (1 + 4 * EPSILON):
                raise self._too_small(least_norm)
        if self.radius == math.inf and not isinstance(problem.loss, Hinge):
            return self._alone(self.run.solve(np.zeros((1, 1)), inits), 0.0)
        top = self.run.alpha_max() or 1.0
        if problem.matrix is not None:
            curvature = np.square(self.run.design.norms).sum() or 1
            self.most_alpha = _STIFFEST * curvature / self._stiffness
            self.limit = max(self.limit, LEAST_ALPHA)
        elif self.limit <= least_norm:
            return self._alone(self._null_model(rest[0]), top if self.degree == 1 else math.inf)
        if 0 < hint < (top if self.degree == 1 else math.inf):
            top = hint
        elif self.degree > 1 and self.radius < math.inf:
            # The top of ridge's grid is a thousand times the largest entry of the gradient.
            pull = top / 1e3 * math.sqrt(problem.n_features)
            top = pull if problem.penalty._is_quadratic() else top
            top *= math.exp(np.clip((1 - self.degree) * math.log(self.limit), -230, 230))
        self._inits = inits
        status = self.search(top)
        if (best := self.best()) is None:
            # In a matrix's null space, the norm is zero only to rounding.
            best = self.recent[-1]
            size = np.linalg.norm(best.coef * self.run.design.scales) * self._stiffness**0.5
            if problem.bounds and best.norm > 1e-9 * size:
                raise self._too_small(best.norm)
            if problem.matrix is None:
                raise ValueError(
                    f"radius is {self.radius:.6g}, for which alpha would be beyond "
                    f"{self.most_alpha:g}: rescale X or y"
                )
        elif best is self._slack:
            return best, Status.CONVERGED
        elif best is not self.inside:
            best = self._measured(best, best.loss - self.bound <= _EXACT_CHORD * best.loss)
        return best, Status.CONVERGED if self.is_certified(best) else status

    @cached_property
    def _stiffness(self) -> float:
        """The trace of the penalty's matrix."""
        if self.problem.matrix is None:
            return 1.0
        diagonal = self.problem.with_diagonal_matrix().penalty_factors()
        return float(diagonal[diagonal < np.inf].sum()) or 1.0

    def _alone(self, solutions: Solutions, alpha: float) -> tuple[Trial, Status]:
        """The answer, if it is a fit on which the penalty costs nothing."""
        trial = self.read(0.0, solutions)._replace(alpha=alpha)
        return trial, Status(trial.records["status"].max())

    def _null_model(self, rest: Floats) -> Solutions:
        """With every penalised coefficient at rest."""
        problem, factors = self.problem, self.problem.penalty_factors()
        bounds = problem.bounds and tuple(np.where(factors, rest, side) for side in problem.bounds)
        factors = np.where((factors == 0) | (rest != 0), 0, np.inf)
        ridge = {"penalty": L2(), "groups": None, "ties_outputs": problem.loss._couples_outputs}
        pinned = problem.replace(factors=factors, bounds=bounds, **ridge)
        return start_run(pinned, self.run.team).solve(np.ones((1, 1)))

    def solve(self, alpha: float) -> Solutions:
        # For ridge, one spectrum then serves every trial.
        is_planned = self.problem.is_squared and self.problem.penalty._is_quadratic()
        return self.solve_from(alpha, None if self.recent else self._inits, is_planned)

    def is_over(self) -> bool:
        """Once the norm has settled inside the ball, look for a fit that needs no penalty."""
        if len(self.recent) < 2:
            return False
        old, new = self.recent
        limit = new.toward(old, new.alpha / (new.alpha - old.alpha))
        slope = abs(new.norm - old.norm) / math.log(old.alpha / new.alpha)
        if slope > _SETTLED_SLOPE * new.norm or limit.norm > self.limit:
            return False
        free = self._unpenalised
        is_endless = free is not None and (free.records["status"] == Status.UNBOUNDED).any()
        if is_endless and not isinstance(self.problem.loss, SquaredHinge):
            # The loss falls without end, so no ball is slack.
            return self.is_certified(new) or new.norm <= old.norm * (1 + 1e-6)
        if free is not None and not free.records["status"].any() and free.norm <= self.limit:
            self._slack = free
            return True
        if isinstance(self.run, HingeRun) and not self.is_certified(new):
            # What a penalised solve proves weakens as the radius grows.
            self.bound = max(self.bound, self.run.least_loss())
        limit = self._measured(limit, False)
        if not (limit.norm <= self.limit and limit.loss <= new.loss + self.goal(0)):
            limit = new
        if self.is_certified(limit):
            self._slack = limit._replace(alpha=0.0)
        return self._slack is not None

    @cached_property
    def _unpenalised(self) -> Trial | None:
        if isinstance(self.problem.loss, Hinge):
            return None
        run = self.run
        if not (isinstance(run, SquaredRun) and run.decomposition):
            run = start_run(self.problem, run.team)
        return self.read(0.0, run.solve(np.zeros((1, 1))))

    def _measured(self, point: Trial, is_loss_known: bool) -> Trial:
        """With its own norm and loss, in place of their bounds."""
        problem = self.problem
        coef = point.coef.clip(*problem.bounds) if problem.bounds else point.coef
        point = point._replace(coef=coef, norm=self.gauge(coef))
        return point if is_loss_known else point._replace(loss=self._loss_of(point))

    def _loss_of(self, point: Trial) -> float:
        records, coef = point.records[None].copy(), point.coef
        records["intercept"] = point.intercepts
        is_sparse = bool(4 * np.count_nonzero(coef) < coef.size) and not self.is_small
        return float(measure_losses(self.problem, self.run.design, records, coef, is_sparse).sum())

    def _too_small(self, least_norm: float) -> ValueError:
        return ValueError(
            f"radius is {self.radius:.6g}, but bounds force the norm to be at least "
            f"{least_norm:.6g}"
        )
