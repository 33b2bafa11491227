"""Epochs, schedules and stopping rules; and L-BFGS on the same passes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from regcore._backprop import Backprop
from regcore._descent import Descent
from regcore._matrix import check_memory
from regcore._network._model import Array, Examples, Model, as_rows
from regcore._network._settings import Settings

# The adaptive schedule divides the rate by the first, until it is no more than the second.
_RATE_DIVISOR, _LEAST_RATE = 5, 1e-6
_LBFGS_BATCH = 512


@dataclass
class History:
    """The fitted attributes that outlast a warm start, by their names."""

    loss_curve_: list[float] = field(default_factory=list)
    best_loss_: float | None = None
    validation_scores_: list[float] | None = None
    validation_loss_curve_: list[float] | None = None
    best_validation_score_: float | None = None
    t_: int = 0
    _n_stale: int = 0


@dataclass
class Optimiser:
    """What `partial_fit` carries from one call to the next."""

    rate: float
    moments: Array
    n_steps: int = 0
    # Of the dropout masks.
    seed: int | None = None

    @classmethod
    def resumed(cls, stored: dict[str, Any] | None, model: Model, settings: Settings) -> Optimiser:
        """From a copy of the stored fields, if they still apply."""
        shape = 2 if settings.solver == "adam" else 1, model.parameters.size
        if stored is None or stored["moments"].shape != shape:
            return cls(settings.rate, np.zeros(shape, model.parameters.dtype))
        optimiser = cls(**stored)
        optimiser.moments = np.array(optimiser.moments, model.parameters.dtype)
        if settings.schedule == "constant":
            optimiser.rate = settings.rate
        return optimiser


@dataclass
class Training:
    """Minibatch descent, which changes the model, optimiser and history in place.

    An epoch is stale if it does not better the best loss, or the best validation score, by `tol`.
    More than `patience` of those in a row end the fit, or lower an adaptive rate. Losses are
    reported times `loss_scale`.
    """

    model: Model
    settings: Settings
    optimiser: Optimiser
    history: History
    get_random: Callable[[], Any]
    loss_scale: float
    n_epochs: int = 0

    def run(
        self,
        data: Examples,
        most_epochs: int,
        held_out: Examples | None,
        score: Callable[[Examples, Array], float],
    ) -> bool:
        """Returns whether the stopping rule was met. It leaves the best validated weights."""
        model, settings, optimiser = self.model, self.settings, self.optimiser
        n_rows = data.X.shape[0]
        batch_size, order = min(settings.batch_size, n_rows), np.arange(n_rows, dtype=np.intc)
        width = sum(model.sizes[1:]) * 2 + model.sizes[0] * isinstance(data.X, np.ndarray)
        check_memory(batch_size * width * model.parameters.itemsize, "a batch")
        if optimiser.seed is None and any(layer.dropout for layer in settings.layers):
            optimiser.seed = int(self.get_random().randint(2**62, dtype=np.int64))
        best = None if held_out is None else model.parameters.copy()
        with model.threads(n_rows) as team:
            descent = data.passes(Descent, model, team, batch_size)
            descent.prepare(settings, optimiser.moments, optimiser.n_steps)
            judge = None if held_out is None else held_out.passes(Backprop, model, team, 1)
            try:
                while self.n_epochs < most_epochs:
                    if settings.shuffle and batch_size < n_rows:
                        self.get_random().shuffle(order)
                    loss = self._epoch(descent, order)
                    if judge is None or held_out is None or best is None:
                        self._record_loss(loss)
                    elif self._record_score(held_out, judge, score):
                        best[:] = model.parameters
                    if not self._goes_on():
                        return True
                return False
            finally:
                optimiser.n_steps = descent.n_steps
                if best is not None:
                    model.parameters[:] = best

    def check_finite(self, *values: Any) -> None:
        if not all(np.isfinite(each).all() for each in values):
            raise ValueError(
                f"the fit diverged in epoch {self.n_epochs}, to numbers that are not finite: "
                "standardise X and y, or lower learning_rate_init"
            )

    def _epoch(self, descent: Descent, order: Array) -> float:
        key = (self.optimiser.seed or 0) + self.history.t_
        mean, ridge, penalty = descent.epoch(order, self.optimiser.rate, key)
        loss = self.loss_scale * (mean + penalty) + ridge
        self.n_epochs += 1
        if not math.isfinite(loss):
            self.check_finite(loss)
        self.history.t_ += len(order)
        self.history.loss_curve_.append(loss)
        self._say(f"Iteration {self.n_epochs}, loss = {loss:.8f}")
        return loss

    def _record_loss(self, loss: float) -> None:
        best = self.history.best_loss_
        if self._is_best(math.inf if best is None else best - loss):
            self.history.best_loss_ = loss

    def _record_score(
        self, held_out: Examples, judge: Backprop, score: Callable[[Examples, Array], float]
    ) -> bool:
        """Returns whether it is the best so far."""
        loss, predictor = judge.evaluate()
        history, loss = self.history, self.loss_scale * loss
        self.check_finite(loss)
        value, best = score(held_out, predictor), history.best_validation_score_
        history.validation_scores_ = [*(history.validation_scores_ or ()), value]
        history.validation_loss_curve_ = [*(history.validation_loss_curve_ or ()), loss]
        self._say(f"  validation score {value:.6f}")
        if is_best := self._is_best(math.inf if best is None else value - best):
            history.best_validation_score_ = value
        return is_best

    def _is_best(self, gain: float) -> bool:
        self.history._n_stale = self.history._n_stale + 1 if gain < self.settings.tol else 0
        return gain > 0

    def _goes_on(self) -> bool:
        """Sets the next epoch's rate."""
        settings, optimiser = self.settings, self.optimiser
        if settings.schedule == "invscaling":
            optimiser.rate = settings.rate * (self.history.t_ + 1) ** -settings.power_t
        if self.history._n_stale <= settings.patience:
            return True
        if settings.schedule != "adaptive" or optimiser.rate <= _LEAST_RATE:
            self._say(f"No gain of {settings.tol:g} in {self.history._n_stale} epochs")
            return False
        optimiser.rate /= _RATE_DIVISOR
        self.history._n_stale = 0
        self._say(f"Learning rate lowered to {optimiser.rate:g}")
        return True

    def _say(self, line: str) -> None:
        if self.settings.verbose:
            print(line)


def minimise(model: Model, settings: Settings, data: Examples, loss_scale: float) -> Any:
    """L-BFGS in float64, until no entry of the gradient exceeds `tol` or the loss stalls.

    Changes the model in place, and returns SciPy's result with the loss as it is reported.
    """
    from scipy.optimize import minimize

    wide, n_rows = model.astype(np.float64, copy=True), data.X.shape[0]
    ridges = wide._replace(parameters=np.zeros_like(wide.parameters))
    for weights in ridges.split()[0]:
        weights[:] = settings.alpha / (n_rows if data.weights is None else data.weights.sum())

    def ridge_term(w: Array) -> float:
        return float(np.einsum("i,i,i", ridges.parameters, w, w)) / 2

    def objective(w: Array) -> tuple[float, Array]:
        wide.parameters[:] = w
        loss, gradient = passes.gradient()
        return loss + ridge_term(w), gradient + ridges.parameters * w

    options: Any = {"maxiter": settings.max_iter, "maxfun": settings.max_fun, "gtol": settings.tol}
    X, batch_size = as_rows(data.X, np.float64), min(n_rows, _LBFGS_BATCH)
    with model.threads(n_rows) as team, np.errstate(over="ignore", invalid="ignore"):
        passes = data._replace(X=X).passes(Backprop, wide, team, batch_size)
        start = wide.parameters.copy()
        result = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
        model.parameters[:] = result.x
    if not (np.isfinite(result.fun) and np.isfinite(model.parameters).all()):
        raise ValueError("the fit diverged, to numbers that are not finite: standardise X and y")
    result.fun = loss_scale * result.fun + (1 - loss_scale) * ridge_term(result.x)
    return result
