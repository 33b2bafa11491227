"""The gap of a fit by rounds, and whether to go on."""

import math
from typing import NamedTuple

import numpy as np

from regcore._gram_design import certify
from regcore._ledger import Status
from regcore._remote._model import Model
from regcore._remote._probes import Reply
from regcore._remote._setting import Point, Setting

_SETTLED_STEPS, _MOST_IDLE_STEPS, _RUNAWAY_STEPS = 3, 6, 5
# Beside the null loss, a fall of this size is no progress.
_VANISHING_SHARE = 1e-10


class Place(NamedTuple):
    """A point that a round has measured. v is minus the loss's gradient, `curvature` its mean."""

    point: Point
    v: Point
    loss: float
    curvature: float


class Proof:
    """Keeps the best lower bound at one alpha.

    The fit has converged if the gap, with an allowance for rounding, is at most tol * objective;
    or once steps gain nothing, if it is within a few roundings of the null loss.
    """

    def __init__(
        self, setting: Setting, alpha: float, tol: float, null_loss: float, here: Place
    ) -> None:
        self._setting, self._alpha, self._tol, self._null_loss = setting, alpha, tol, null_loss
        self._bound, self._least_gap = 0.0, math.inf
        self.n_idle = self.n_runaways = 0
        # Whether the last dual point was infeasible, and whether the loss falls without end.
        self.is_refuted = self._is_endless = False
        # The share by which a dual point is shrunk, if damping has put it just outside its domain.
        self.retreat = tol / 16
        self._move_to(here)

    def _move_to(self, here: Place) -> None:
        self._here, unit = here, self._setting.outline.rounding
        self.objective = here.loss + self._setting.penalty_at(here.point, self._alpha)
        error = unit * (spread := self._spread(here.curvature))
        self.noise = 8 * unit * self.objective + error * (math.sqrt(2 * here.loss) + 64 * error)
        if self._setting.kernel.is_never_zero:
            floor = 64 * unit * here.loss
        else:
            # With an offset or a centre, the start's loss may be far above that of the best levels.
            floor = max(32 * unit * min(self._null_loss, spread**2), 512 * error**2)
        self.target = max(self._tol * self.objective, floor)

    def _spread(self, curvature: float) -> float:
        """The size of what went into the residual, as a root of the loss."""
        size = self._setting.predictor_size(self._here.point)
        return math.sqrt(2 * self._here.loss) + math.sqrt(curvature) * size

    @property
    def gap(self) -> float:
        return max(self.objective - self._bound, 0) + self.noise

    @property
    def status(self) -> Status | None:
        """None while there is reason to go on."""
        if self._is_endless:
            return Status.UNBOUNDED
        target = self.target if self.n_idle >= _SETTLED_STEPS else self._tol * self.objective
        if self.gap <= target and not self.n_runaways:
            return Status.CONVERGED
        return Status.STALLED if self.n_idle >= _MOST_IDLE_STEPS else None

    def give_up(self) -> None:
        """No step descends."""
        self.n_idle = _MOST_IDLE_STEPS

    def note(self, here: Place, reply: Reply, energy: float, model: Model | None) -> None:
        """After a step whose d'Hd was `energy`. The reply has the dual point of any `model`."""
        before = self.objective
        self._move_to(here)
        gap = self._dual_gap(reply, energy, model) if model else math.inf
        self.is_refuted = model is not None and gap == math.inf
        self._bound = max(self._bound, self.objective - gap)
        is_better = self.gap < 0.7 * self._least_gap or self.objective < before - self.noise
        self.n_idle = 0 if is_better else self.n_idle + 1
        self._least_gap = min(self._least_gap, self.gap)

    def watch_free_features(self, reach: float, energy: float) -> None:
        """On the tail of an exponential, every Newton step has a `reach` of about 1."""
        setting, least = self._setting, _VANISHING_SHARE * min(self._null_loss, 1 + self.objective)
        is_running = reach > 0.25 and not setting.kernel.has_flat_slopes
        self.n_runaways = self.n_runaways + 1 if is_running else 0
        is_separated = setting.problem.classes is not None and self.objective < least
        if is_separated or (self.n_runaways >= _RUNAWAY_STEPS and energy < least):
            self._is_endless, self._bound = True, 0.0

    def _dual_gap(self, reply: Reply, energy: float, model: Model) -> float:
        """Infinite if the point is not feasible."""
        setting, alpha, (point, _, loss, curvature) = self._setting, self._alpha, self._here
        v = setting.gradient(reply, of_dual=True)
        if alpha == math.inf or not all(np.isfinite(part).all() for part in v):
            return math.inf
        curvature = max(curvature, reply["dual_squares"] / (2 * loss) if loss else 0)
        spread, root = self._spread(curvature), math.sqrt(curvature)
        # As for a free feature, the intercept's gradient must vanish to within rounding.
        if np.abs(v.levels).max() > 64 * setting.outline.rounding * spread * root:
            return math.inf
        pulls = model.without_rounding(v.w, point, alpha, setting.outline.rounding * spread)
        norms = root * setting.norms
        gap = certify(setting.outline, setting.penalty, alpha, point.w, pulls, norms, loss, spread)
        if not setting.kernel.has_dual:
            return gap + 100 * energy
        shares = reply["gaps"] + np.array([0, self.retreat * (self.objective - loss)])
        return gap + max(float(np.nan_to_num(shares, nan=np.inf, posinf=np.inf).min()), 0)
