"""Proximal Newton steps, each of which is one round over the blocks."""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from regcore._gram_design import certify
from regcore._ledger import Status
from regcore._remote._model import Model
from regcore._remote._probes import Probe, Reply
from regcore._remote._roster import Roster
from regcore._remote._secants import Secant, quasi_newton_step, remember
from regcore._remote._setting import Point, Setting
from regcore._validation import Indices

type Rounds[Result] = Generator[Probe, Reply, Result]

_EPSILON = float(np.finfo(np.float64).eps)
# Ridge on more coordinates than this takes quasi-Newton steps.
_MOST_RIDGE_COORDINATES = 2048
# A Hessian is kept until the steps since, as d'Hd, pass this share of the loss; or until a step
# is more than this share of the last.
_FAR_SHARE, _SLOW_RATE = 1e-3, 0.03
# A step that promises more than this share of the objective is tried at these lengths too.
_BOLD_SHARE, _SHORTER = 1e-2, 0.5 ** np.array([1, 2, 3, 5, 8])
_LEAST_DAMPING, _FIRST_EASING = 1e-9, 0.3
_MOST_IDLE_STEPS, _RUNAWAY_STEPS, _VANISHING_SHARE = 6, 5, 1e-10


class Outcome(NamedTuple):
    point: Point
    objective: float
    loss: float
    gap: float
    df: float
    status: Status
    n_iter: int


class Plan(NamedTuple):
    """The model's `move`, with its d'Hd; and the `step` to take, with the fall that it promises."""

    move: Point
    energy: float
    step: Point
    gain: float
    df: float


class Descent:
    """Minimises loss(w, b) + g(w) for one alpha after another, each from the last one's solution.

    A step minimises g plus the quadratic model on a working set. The round that measures the loss
    and gradient after it also brings the next Hessian, if one is needed, and the gradient of the
    solved model's residual. That is a dual point, so the fit stops if

        gap + rounding allowance <= max(tol * objective, a few roundings of the null loss).

    Its methods yield probes and are sent the replies, so that many fits can share each round.
    """

    _here: Point
    v: Point
    loss: float
    _model: Model

    def __init__(self, setting: Setting, init: Point | None = None) -> None:
        self.setting, self._roster, self._init = setting, Roster(setting), init
        self._has_begun = False
        self._damping = 1.0 if self._has_flat_slopes else _LEAST_DAMPING
        self._easing, self._drift = _FIRST_EASING, 0.0
        self._secants: tuple[Secant, ...] = ()
        problem = setting.problem
        is_ridge = problem.penalty._is_quadratic() and not problem.bounds
        self._is_wide_ridge = is_ridge and self._roster.n_movable > _MOST_RIDGE_COORDINATES

    @property
    def _has_flat_slopes(self) -> bool:
        return self.setting.kernel.has_flat_slopes and not self.setting.problem.is_squared

    def _begin(self, alpha: float) -> Rounds[None]:
        setting = self.setting
        for point in [self._init, setting.start()][self._init is None :]:
            assert point is not None
            is_wide = self._is_wide_ridge and alpha > 0
            features = self._roster.free() if is_wide else self._roster.first(point, alpha)
            reply = yield setting.probe({"point": point}, _SHORTER, features, (self._damping, 0), 0)
            if reply["loss"] < math.inf:
                self._accept(point, reply, features)
                self._has_begun, self._first_loss = True, self.loss
                return
        raise ValueError(
            "the loss is not finite where the fit starts: check the sizes of y, offset and "
            "bounds, and that a link whose mean must be positive has an intercept"
        )

    def _accept(self, point: Point, reply: Reply, features: Indices | None) -> None:
        self._here, self.v, self.loss = point, self.setting.gradient(reply), float(reply["loss"])
        if features is not None:
            self._model = Model(self.setting, features, reply["grams"], point, self._damping)
            self._drift = 0.0

    def solve(self, alpha: float, tol: float, polish: bool = False) -> Rounds[Outcome]:
        """With `polish`, steps go on to rounding. An infinite alpha gives the null model."""
        if not self._has_begun or (self._is_wide_ridge and not alpha):
            yield from self._begin(alpha)
        setting, bound, least_gap, status = self.setting, 0.0, math.inf, Status.OUT_OF_ITERATIONS
        objective = self.loss + setting.penalty_at(self._here, alpha)
        last_energy, n_idle, n_runaways, is_refuted, n_iter = math.inf, 0, 0, False, 0
        while n_iter < setting.problem.max_iter:
            plan, n_iter = self._plan(alpha, 0 if polish else tol), n_iter + 1
            noise, floor = self._rounding(objective)
            if alpha == math.inf and plan.energy <= 1e-24 * objective + noise**2 / (objective or 1):
                status = Status.CONVERGED
                break
            is_slow = is_refuted or n_runaways or plan.energy > _SLOW_RATE * last_energy
            features = self._next_features(plan, alpha, last_energy, bool(is_slow))
            # A dual point cannot be much better than the step was short.
            is_near = plan.gain < 1e4 * max(tol * objective, floor) or setting.problem.is_squared
            is_near |= not alpha or self._roster.has_free or n_iter == setting.problem.max_iter
            model, before = self._model, objective
            reply = yield from self._search(plan, alpha, objective, features, is_near, tol / 16)
            if reply is None:
                status = Status.STALLED
                break
            objective, last_energy = self.loss + setting.penalty_at(self._here, alpha), plan.energy
            noise, floor = self._rounding(objective)
            gap = self._gap(reply, model, plan, alpha, tol / 16) if is_near else math.inf
            is_refuted, bound = is_near and gap == math.inf, max(bound, objective - gap)
            gap = min(gap, max(objective - bound, 0)) + noise
            # On the tail of an exponential, every Newton step moves a predictor by about 1.
            has_free = self._roster.has_free or not alpha
            is_running = has_free and reply["reach"] > 0.25 and not self._has_flat_slopes
            n_runaways = n_runaways + 1 if is_running and not setting.problem.is_squared else 0
            if has_free and self._has_no_minimum(plan, n_runaways, objective):
                status, bound = Status.UNBOUNDED, 0.0
                break
            is_better = gap < 0.7 * least_gap or objective < before - noise
            n_idle, least_gap = 0 if is_better else n_idle + 1, min(least_gap, gap)
            is_certified = gap <= max(tol * objective, floor) and not n_runaways
            is_rough = polish and plan.gain > 64 * _EPSILON * objective and n_idle < 2
            if (is_certified and not is_rough) or n_idle >= _MOST_IDLE_STEPS:
                status = Status.CONVERGED if is_certified else Status.STALLED
                break
        noise, floor = self._rounding(objective)
        gap = max(objective - bound, 0) + noise
        if status != Status.UNBOUNDED and gap <= max(tol * objective, floor) and not n_runaways:
            status = Status.CONVERGED
        gap = gap if setting.kernel.has_dual else math.nan
        return Outcome(self._here, objective, self.loss, gap, plan.df, status, n_iter)

    def degrees_of_freedom(self, outcome: Outcome, alpha: float) -> float:
        """NaN, but for an elastic net whose free features are all in the model."""
        if self._takes_secants(alpha) or not self.setting.problem.penalty._is_elastic_net():
            return math.nan
        is_known = not math.isnan(outcome.df)
        return outcome.df if is_known else self._model.degrees_of_freedom(outcome.point, alpha)

    def _plan(self, alpha: float, tol: float) -> Plan:
        setting, here = self.setting, self._here
        move, energy, df = self._model.minimise(here, self.v, self.loss, alpha, tol)
        step = move
        if self._takes_secants(alpha):
            curvature = self._model.curvature
            step = quasi_newton_step(setting, self._secants, here, self.v, alpha, curvature)
        rise = setting.penalty_at(here.plus(step), alpha) - setting.penalty_at(here, alpha)
        gain = max(self.v.dot(step) - rise, 0.0)
        return Plan(move, energy if step is move else gain, step, gain, df)

    def _takes_secants(self, alpha: float) -> bool:
        return self._is_wide_ridge and 0 < alpha < math.inf

    def _next_features(
        self, plan: Plan, alpha: float, last_energy: float, is_slow: bool
    ) -> Indices | None:
        """Those to have a Hessian at the next point; None if the old one will serve."""
        held = self._model.features
        # A gradient that the working set was chosen by, or that this step will upset, says little.
        if alpha < math.inf and not self._takes_secants(alpha) and 100 * last_energy >= plan.energy:
            goal = self._here.plus(plan.step)
            if (revised := self._roster.revised(held, self._here, self.v, goal, alpha)) is not None:
                return revised
        if self.setting.problem.is_squared:
            return None
        is_far = (self._drift + math.sqrt(plan.energy)) ** 2 > _FAR_SHARE * self.loss
        is_damped = max(self._damping, self._model.damping) > _LEAST_DAMPING
        return held if is_far or is_slow or is_damped else None

    def _search(
        self,
        plan: Plan,
        alpha: float,
        objective: float,
        features: Indices | None,
        is_near: bool,
        retreat: float,
    ) -> Rounds[Reply | None]:
        """Move along the step, and return the reply from there; None if no length descends."""
        setting, here, model, length = self.setting, self._here, self._model, 1.0
        dual = {"base": here, "move": plan.move} if is_near else {}
        if is_near and model.anchor is not here and not setting.problem.is_squared:
            dual["anchor"] = model.anchor
        is_exact = setting.problem.is_squared and plan.step is plan.move
        is_bold, slack = (
            plan.gain > _BOLD_SHARE * objective and not is_exact,
            self._rounding(objective)[0],
        )
        damping = self._damping
        self._damping = max(_LEAST_DAMPING, self._easing * damping)
        while length > 1e-15:
            step = Point(length * plan.step.w, length * plan.step.levels)
            named = (
                {"point": (point := here.plus(step))} | ({"step": step} if is_bold else {}) | dual
            )
            reply = yield setting.probe(
                named, _SHORTER, features, (self._damping, model.damping), retreat
            )
            fall = objective - reply["loss"] - setting.penalty_at(point, alpha)
            if fall >= 1e-4 * length * plan.gain - slack:
                last_v, self._drift = self.v, self._drift + length * math.sqrt(plan.energy)
                self._easing = self._easing**2 if length == 1 else _FIRST_EASING
                self._accept(point, reply, features)
                if self._takes_secants(alpha):
                    self._secants = remember(self._secants, step, last_v.plus(self.v, -1))
                return reply
            length *= self._best_share(reply, step, alpha, objective) if is_bold else 0.5
            # Where only the damping holds a step back, its length is in proportion to that.
            self._damping = min(1.0, max(damping / length, 1e-3 * (length < 0.1)))
            is_bold, features = True, model.features if features is None else features
        return None

    def _best_share(self, reply: Reply, step: Point, alpha: float, objective: float) -> float:
        penalties = [self.setting.penalty_at(self._here.plus(step, t), alpha) for t in _SHORTER]
        objectives = np.nan_to_num(reply["shorter"] + np.array(penalties), nan=np.inf)
        return float(
            _SHORTER[objectives.argmin()] if objectives.min() < objective else _SHORTER[-1] / 8
        )

    def _spread(self, curvature: float) -> float:
        """The size of what went into the residual, as a root of the loss."""
        return math.sqrt(2 * self.loss) + math.sqrt(curvature) * self.setting.predictor_size(
            self._here
        )

    def _rounding(self, objective: float) -> tuple[float, float]:
        """That in the objective; and the gap that counts as converged whatever the objective."""
        unit, spread = self.setting.outline.rounding, self._spread(self._model.curvature)
        error = unit * spread
        noise = 8 * unit * objective + error * (math.sqrt(2 * self.loss) + 64 * error)
        if self.setting.kernel.is_never_zero:
            return noise, 64 * unit * self.loss
        return noise, 32 * unit * max(self._first_loss, 16 * unit * spread**2)

    def _gap(self, reply: Reply, model: Model, plan: Plan, alpha: float, retreat: float) -> float:
        """Infinite if the round's dual point is not feasible."""
        setting, loss, here = self.setting, self.loss, self._here
        v = setting.gradient(reply, of_dual=True)
        if alpha == math.inf or not all(np.isfinite(part).all() for part in v):
            return math.inf
        curvature = max(model.curvature, reply["dual_squares"] / (2 * loss) if loss else 0)
        spread, root = self._spread(curvature), math.sqrt(curvature)
        # As for a free feature, the intercept's gradient must vanish to within rounding.
        if np.abs(v.levels).max() > 64 * setting.outline.rounding * spread * root:
            return math.inf
        gap = certify(
            setting.outline, setting.penalty, alpha, here.w, v.w, root * setting.norms, loss, spread
        )
        if not setting.kernel.has_dual:
            return gap + 100 * plan.energy
        # Damping may have put the point just outside the domain. Each share is convex in a factor.
        shares = reply["gaps"] + np.array([0, retreat * setting.penalty_at(here, alpha)])
        return gap + max(float(np.nan_to_num(shares, nan=np.inf, posinf=np.inf).min()), 0)

    def _has_no_minimum(self, plan: Plan, n_runaways: int, objective: float) -> bool:
        least = _VANISHING_SHARE * self._first_loss
        is_separated = self.setting.problem.classes is not None and objective < least
        return is_separated or (n_runaways >= _RUNAWAY_STEPS and plan.energy < least)
