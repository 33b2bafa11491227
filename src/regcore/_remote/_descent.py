"""Proximal Newton steps, each of which is one round over the blocks."""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from regcore._ledger import Status
from regcore._remote._model import Model
from regcore._remote._probes import Probe, Reply, Wish
from regcore._remote._proof import Place, Proof
from regcore._remote._roster import Roster
from regcore._remote._secants import Secant, quasi_newton_step, remember
from regcore._remote._setting import Point, Setting
from regcore._validation import EPSILON, Indices

type Rounds[Result] = Generator[Probe, Reply, Result]

# Ridge on more coordinates than this takes quasi-Newton steps.
_MOST_RIDGE_COORDINATES = 2048
# A Hessian is kept until the steps since, as d'Hd, pass this share of the loss; or until a step
# is more than this share of the last.
_FAR_SHARE, _SLOW_RATE = 1e-3, 0.03
# A step that promises more than this share of the objective is tried at these lengths too.
_BOLD_SHARE, _SHORTER = 1e-2, 0.5 ** np.array([1, 2, 3, 5, 8])
_LEAST_DAMPING, _FIRST_EASING = 1e-9, 0.3
# After a bold step, a Hessian from so many rows for each coordinate is as good as any.
_SAMPLED_ROWS, _LONGEST_STRIDE = 500, 17


class Outcome(NamedTuple):
    """The fields of a record in the ledger."""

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
    solved model's residual. That is a dual point, by which `Proof` says when to stop.

    Its methods yield probes and are sent the replies, so that many fits can share each round.
    """

    here: Place
    _model: Model

    def __init__(self, setting: Setting, init: Point | None = None) -> None:
        self.setting, self._roster, self._init = setting, Roster(setting), init
        problem, self._null_loss = setting.problem, math.nan
        self._is_squared = problem.is_squared
        has_flat_slopes = setting.kernel.has_flat_slopes and not problem.is_squared
        self._damping, self._easing = 1.0 if has_flat_slopes else _LEAST_DAMPING, _FIRST_EASING
        # The length of the steps since the Hessian was taken.
        self._drift = 0.0
        self._secants: tuple[Secant, ...] = ()
        is_ridge = problem.penalty._is_quadratic() and not problem.bounds
        self._is_wide_ridge = is_ridge and self._roster.n_movable > _MOST_RIDGE_COORDINATES

    def solve(self, alpha: float, tol: float, polish: bool = False) -> Rounds[Outcome]:
        """With `polish`, steps go on to rounding. An infinite alpha gives the null model."""
        if math.isnan(self._null_loss) or (self._is_wide_ridge and not alpha):
            yield from self._begin(alpha)
        proof = Proof(self.setting, alpha, tol, self._null_loss, self.here)
        has_free, last_energy = self._roster.has_free or not alpha, math.inf
        most = self.setting.problem.max_iter
        for n_iter in range(1, most + 1):
            plan = self._plan(alpha, 0 if polish else tol)
            if alpha == math.inf and math.sqrt(plan.energy * proof.objective) <= proof.noise:
                break
            wish = self._next_wish(plan, alpha, proof, last_energy)
            # A dual point cannot be much better than the step was short.
            is_near = plan.gain < 1e4 * proof.target and self._model.wish.stride == 1
            wants_dual = is_near or self._is_squared or has_free or n_iter == most
            model, last_energy = self._model, plan.energy
            reply = yield from self._search(plan, alpha, proof, wish, wants_dual)
            if reply is None:
                proof.give_up()
                break
            proof.note(self.here, reply, plan.energy, model if wants_dual else None)
            if has_free:
                proof.watch_free_features(reply["reach"], plan.energy)
            is_rough = polish and plan.gain > 64 * EPSILON * proof.objective and proof.n_idle < 2
            if proof.status is not None and not (is_rough and proof.status == Status.CONVERGED):
                break
        status = Status.OUT_OF_ITERATIONS if proof.status is None else proof.status
        gap = proof.gap if self.setting.kernel.has_dual else math.nan
        return Outcome(proof.objective, self.here.loss, gap, plan.df, status, n_iter)

    def degrees_of_freedom(self, outcome: Outcome, alpha: float) -> float:
        """NaN, but for an elastic net whose free features are all in the model."""
        if self._takes_secants(alpha) or not self.setting.problem.penalty._is_elastic_net():
            return math.nan
        is_known = not math.isnan(outcome.df)
        return outcome.df if is_known else self._model.degrees_of_freedom(self.here.point, alpha)

    def _begin(self, alpha: float) -> Rounds[None]:
        """At the null model, or at `init` if that is better."""
        setting, null = self.setting, self.setting.start()
        for point in [null] if self._init is None else [self._init, null]:
            is_wide = self._is_wide_ridge and alpha > 0
            features = self._roster.free() if is_wide else self._roster.first(point, alpha)
            wish = self._wish(features, is_far=point is null and alpha < math.inf)
            named = {"point": point} | ({} if point is null else {"step": point.plus(null, -1)})
            reply = yield setting.probe(named, wish, lengths=np.zeros(1))
            null_loss = float(reply["loss"] if point is null else reply["shorter"][0])
            rise = setting.penalty_at(point, alpha) - setting.penalty_at(null, alpha)
            if reply["loss"] + rise <= null_loss < math.inf:
                self._null_loss = null_loss
                return self._accept(point, reply, wish)
        raise ValueError(
            "the loss is not finite where the fit starts: check the sizes of y, offset and "
            "bounds, and that a link whose mean must be positive has an intercept"
        )

    def _accept(self, point: Point, reply: Reply, wish: Wish | None) -> None:
        if wish is not None:
            self._model, self._drift = Model(self.setting, wish, reply["grams"], point), 0.0
        v = self.setting.gradient(reply)
        self.here = Place(point, v, float(reply["loss"]), self._model.curvature)

    def _plan(self, alpha: float, tol: float) -> Plan:
        setting, (point, v, loss, curvature) = self.setting, self.here
        move, energy, df = self._model.minimise(point, v, loss, alpha, tol)
        step = move
        if self._takes_secants(alpha):
            step = quasi_newton_step(setting, self._secants, point, v, alpha, curvature)
        rise = setting.penalty_at(point.plus(step), alpha) - setting.penalty_at(point, alpha)
        gain = max(v.dot(step) - rise, 0.0)
        return Plan(move, energy if step is move else gain, step, gain, df)

    def _takes_secants(self, alpha: float) -> bool:
        return self._is_wide_ridge and 0 < alpha < math.inf

    def _wish(self, features: Indices, is_far: bool) -> Wish:
        setting = self.setting
        stride = setting.n_rows // (_SAMPLED_ROWS * setting.width * (len(features) or math.inf))
        is_sampled = is_far and stride >= 3 and not setting.kernel.has_flat_slopes
        # An odd stride is less likely to fall in step with the order of the rows.
        stride = (min(int(stride), _LONGEST_STRIDE) - 1) | 1 if is_sampled else 1
        return Wish(features, self._damping, stride)

    def _next_wish(self, plan: Plan, alpha: float, proof: Proof, last_energy: float) -> Wish | None:
        """The Hessian to ask for at the next point; None if the old one will serve."""
        (held, old_damping, old_stride), (point, v, loss, _) = self._model.wish, self.here
        self._damping = max(_LEAST_DAMPING, self._easing * self._damping)
        is_bold = plan.gain > _BOLD_SHARE * proof.objective and not proof.n_runaways
        # A gradient that the working set was chosen by, or that this step will upset, says little.
        if alpha < math.inf and not self._takes_secants(alpha) and 100 * last_energy >= plan.energy:
            goal, is_stuck = point.plus(plan.step), proof.n_idle > 0
            revised = self._roster.revised(held, point, v, goal, alpha, is_stuck)
            if revised is not None:
                return self._wish(revised, is_bold)
        is_far = (self._drift + math.sqrt(plan.energy)) ** 2 > _FAR_SHARE * loss
        is_slow = proof.is_refuted or proof.n_runaways or plan.energy > _SLOW_RATE * last_energy
        is_rough = max(self._damping, old_damping) > _LEAST_DAMPING or old_stride > 1
        is_stale = (is_far or is_slow or is_rough) and not self._is_squared
        return self._wish(held, is_bold) if is_stale else None

    def _search(
        self, plan: Plan, alpha: float, proof: Proof, wish: Wish | None, wants_dual: bool
    ) -> Rounds[Reply | None]:
        """Move along the step, and return the reply from there; None if no length descends."""
        setting, start, model, length = self.setting, self.here, self._model, 1.0
        named = {"base": start.point, "move": plan.move} if wants_dual else {}
        if wants_dual and model.anchor is not start.point and not self._is_squared:
            named["anchor"] = model.anchor
        is_exact = self._is_squared and plan.step is plan.move
        is_bold = plan.gain > _BOLD_SHARE * proof.objective and not is_exact
        while length > 1e-15:
            step = Point(length * plan.step.w, length * plan.step.levels)
            point = start.point.plus(step)
            named |= {"point": point, "step": step} if is_bold else {"point": point}
            reply = yield setting.probe(named, wish, _SHORTER, model.wish.damping, proof.retreat)
            fall = proof.objective - reply["loss"] - setting.penalty_at(point, alpha)
            if fall >= 1e-4 * length * plan.gain - proof.noise:
                self._drift += length * math.sqrt(plan.energy)
                self._easing = self._easing**2 if length == 1 else _FIRST_EASING
                self._accept(point, reply, wish)
                if self._takes_secants(alpha):
                    self._secants = remember(self._secants, step, start.v.plus(self.here.v, -1))
                return reply
            length *= self._best_share(reply, step, alpha, proof.objective) if is_bold else 0.5
            # Where only the damping holds a step back, its length is in proportion to that.
            self._damping = min(1.0, max(model.wish.damping / length, 1e-3 * (length < 0.1)))
            is_bold, wish = True, self._wish((wish or model.wish).features, is_far=False)
        return None

    def _best_share(self, reply: Reply, step: Point, alpha: float, objective: float) -> float:
        points = (self.here.point.plus(step, share) for share in _SHORTER)
        penalties = np.array([self.setting.penalty_at(point, alpha) for point in points])
        objectives = np.nan_to_num(reply["shorter"] + penalties, nan=np.inf)
        descends = objectives.min() < objective
        return float(_SHORTER[objectives.argmin()] if descends else _SHORTER[-1] / 8)
