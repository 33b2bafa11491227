"""Losses: functions of y and the linear predictor eta that score 0 at a perfect fit."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from regcore import _loss, _tweedie
from regcore._validation import Floats, as_floats, check_number, resolve

__all__ = [
    "Gamma",
    "Hinge",
    "Huber",
    "Logistic",
    "Loss",
    "Multinomial",
    "Poisson",
    "Squared",
    "SquaredHinge",
    "Tweedie",
]


class Loss(ABC):
    """A loss of your own is a subclass with `value`, `gradient` and `curvature`.

    Each takes arrays y and eta of one shape, and works on them entry by entry. The value must not
    be negative, and may be infinite or NaN where eta is outside its domain.

    A convex loss may also have `conjugate(y, v)`, the supremum over eta of v * eta - value. Fits
    then have a duality gap. Otherwise they stop at a stationary point, with a gap of NaN.
    """

    _is_classifier: ClassVar[bool] = False
    _couples_outputs: ClassVar[bool] = False
    # The variance that the loss implies, if it is minus a log-likelihood with none to estimate.
    _dispersion: ClassVar[float | None] = None
    # Held-out scores are this many times the loss.
    _quoted_scale: ClassVar[float] = 1.0

    def __init_subclass__(cls) -> None:
        parents = [parent for parent in cls.__mro__[1:] if parent.__module__ == __name__]
        if cls.__module__ != __name__ and parents != [Loss]:
            raise TypeError(
                f"{parents[0].__name__} is compiled, and would ignore a subclass's methods: "
                "subclass Loss, and call it from there"
            )

    @abstractmethod
    def value(self, y: Any, eta: Any) -> Floats:
        """The loss."""

    @abstractmethod
    def gradient(self, y: Any, eta: Any) -> Floats:
        """The loss's derivative in eta."""

    @abstractmethod
    def curvature(self, y: Any, eta: Any) -> Floats:
        """The loss's second derivative in eta."""

    def mean(self, eta: Floats) -> Floats:
        """The response that `predict` gives."""
        return eta

    def _check_target(self, y: Floats) -> None:  # noqa: B027
        """Refuse a finite y that is outside the domain."""

    def _first_levels(self, y: Floats, weights: Floats, offset: Floats | None) -> Floats:
        """Intercepts to start from, for arrays with a row for each output."""
        return np.zeros(len(y))

    def _encode(self, y: Floats) -> Floats:
        """y, with a row for each output, as the kernel reads it."""
        return np.ascontiguousarray(y)

    def _kernel(self, n_outputs: int) -> _loss.Loss:
        return _loss.PythonLoss(self._terms, self._gaps if hasattr(self, "conjugate") else None)

    def _call(self, name: str, y: Floats, x: Floats) -> Floats:
        with np.errstate(all="ignore"):
            # A user's method may keep its arguments, or change them.
            result = getattr(self, name)(y.copy(), x.copy())
        if result is None:
            raise TypeError(f"the loss's {name} returns nothing")
        result = as_floats(f"the loss's {name}", result)
        if result.shape not in ((), x.shape):
            raise ValueError(f"the loss's {name} has shape {result.shape}, and not {x.shape}")
        return np.broadcast_to(result, x.shape)

    def _terms(self, y: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
        value, gradient, curvature = (self._call(name, y, eta) for name in _TERMS)
        if (value < -1e-9 * (1 + np.abs(y) + np.abs(eta))).any():
            raise ValueError("the loss's value is negative: shift it so that a perfect fit is 0")
        if (np.isnan(gradient + curvature) & (value < 1e100)).any():
            raise ValueError("the loss's gradient or curvature is NaN where its value is finite")
        return np.maximum(value, 0), -gradient, curvature

    def _gaps(self, y: Floats, eta: Floats, value: Floats, dual: Floats) -> Floats:
        with np.errstate(all="ignore"):
            gaps: Floats = value + self._call("conjugate", y, -dual) + dual * eta
        return gaps

    def _held_out(self, y: Floats, eta: Floats) -> Floats:
        """The loss as users quote it. Coupled outputs, on the last axis, share one entry."""
        flat = (each.ravel() for each in np.broadcast_arrays(y, eta))
        losses = self._quoted_scale * self._call("value", *flat).reshape(eta.shape)
        return np.where(np.isnan(losses), np.inf, losses)


_TERMS = "value", "gradient", "curvature"


class _Compiled(Loss):
    def _evaluate(self, y: ArrayLike, eta: ArrayLike) -> list[Floats]:
        y, eta = np.broadcast_arrays(as_floats("y", y), as_floats("eta", eta))
        terms = self._kernel(1).evaluate(self._encode(y.reshape(1, -1).copy()), eta.reshape(1, -1))
        return [term.reshape(eta.shape) for term in terms]

    def value(self, y: Any, eta: Any) -> Floats:
        return self._evaluate(y, eta)[0]

    def gradient(self, y: Any, eta: Any) -> Floats:
        return -self._evaluate(y, eta)[1]

    def curvature(self, y: Any, eta: Any) -> Floats:
        return self._evaluate(y, eta)[2]


@dataclass(frozen=True)
class Squared(Loss):
    """(y - eta)^2 / 2. By name: "squared"."""

    _quoted_scale = 2.0

    def value(self, y: Any, eta: Any) -> Floats:
        return np.square(self.gradient(y, eta)) / 2

    def gradient(self, y: Any, eta: Any) -> Floats:
        return as_floats("eta", eta) - as_floats("y", y)

    def curvature(self, y: Any, eta: Any) -> Floats:
        return np.ones_like(self.gradient(y, eta))

    def _kernel(self, n_outputs: int) -> _loss.Loss:
        return _loss.HuberLoss(math.inf)

    def _held_out(self, y: Floats, eta: Floats) -> Floats:
        errors = y - eta
        return np.square(errors, out=errors)


@dataclass(frozen=True)
class Huber(_Compiled):
    """Squared loss for an error e of size up to `delta`, and beyond that delta * (|e| - delta / 2).

    `delta` is in the units of y.
    """

    delta: float = 1.0

    def __post_init__(self) -> None:
        if not check_number("delta", self.delta):
            raise ValueError("delta must be positive, not 0")

    def _kernel(self, n_outputs: int) -> _loss.Loss:
        return _loss.HuberLoss(self.delta)

    def _first_levels(self, y: Floats, weights: Floats, offset: Floats | None) -> Floats:
        return np.median((y if offset is None else y - offset)[:, weights > 0], axis=1)


@dataclass(frozen=True)
class Logistic(_Compiled):
    """log(1 + exp(eta)) - y * eta, where y is 1 for the later class. By name: "logistic"."""

    _is_classifier, _dispersion = True, 1.0

    def mean(self, eta: Floats) -> Floats:
        """The probability of the later class."""
        from scipy.special import expit

        return np.asarray(expit(eta))

    def _kernel(self, n_outputs: int) -> _loss.Loss:
        return _loss.LogisticLoss()

    def _first_levels(self, y: Floats, weights: Floats, offset: Floats | None) -> Floats:
        levels: Floats = np.log(y @ weights) - np.log((1 - y) @ weights)
        return levels if offset is None else levels - offset @ weights


@dataclass(frozen=True)
class Multinomial(_Compiled):
    """log(sum_k exp(eta_k)) - sum_k y_k * eta_k, where y marks the class. By name: "multinomial".

    Classes are the last axis. `curvature` is the diagonal of the Hessian, diag(p) - p p'.
    """

    _is_classifier, _couples_outputs, _dispersion = True, True, 1.0

    def mean(self, eta: Floats) -> Floats:
        """The probability of each class."""
        from scipy.special import softmax

        return np.asarray(softmax(eta, axis=-1))

    def _evaluate(self, y: ArrayLike, eta: ArrayLike) -> list[Floats]:
        y, eta = np.broadcast_arrays(as_floats("y", y), as_floats("eta", eta))
        count = eta.shape[-1]
        marks, predictors = (each.reshape(-1, count).T.copy() for each in (y, eta))
        value, residual, chances, _ = self._kernel(count).evaluate(marks, predictors)
        by_class = (term.T.reshape(eta.shape) for term in (residual, chances * (1 - chances)))
        return [value.reshape(eta.shape[:-1]), *by_class]

    def _kernel(self, n_outputs: int) -> _loss.Loss:
        return _loss.MultinomialLoss(n_outputs)

    def _first_levels(self, y: Floats, weights: Floats, offset: Floats | None) -> Floats:
        levels: Floats = np.log(y @ weights)
        return levels if offset is None else levels - offset @ weights

    def _held_out(self, y: Floats, eta: Floats) -> Floats:
        return self.value(y, eta)[..., None]


@dataclass(frozen=True)
class SquaredHinge(_Compiled):
    """max(0, 1 - t * eta)^2, for t = 2y - 1 and y as in `Logistic`. By name: "squared_hinge"."""

    _is_classifier = True

    def _kernel(self, n_outputs: int) -> _loss.Loss:
        return _loss.SquaredHingeLoss()

    def _first_levels(self, y: Floats, weights: Floats, offset: Floats | None) -> Floats:
        levels: Floats = (2 * y - 1 - (0 if offset is None else offset)) @ weights
        return levels


@dataclass(frozen=True)
class Hinge(Loss):
    """max(0, 1 - t * eta), for t = 2y - 1 and y as in `Logistic`. By name: "hinge"."""

    _is_classifier = True

    def value(self, y: Any, eta: Any) -> Floats:
        return np.maximum(1 - (2 * as_floats("y", y) - 1) * as_floats("eta", eta), 0)

    def gradient(self, y: Any, eta: Any) -> Floats:
        return (1 - 2 * as_floats("y", y)) * (self.value(y, eta) > 0)

    def curvature(self, y: Any, eta: Any) -> Floats:
        return np.zeros_like(self.value(y, eta))


class _TweedieFamily(_Compiled):
    power: float
    link: str

    @property
    def _has_log_link(self) -> bool:
        return self.link == "log" or (self.link == "auto" and self.power > 0)

    @property
    def _is_compiled(self) -> bool:
        return self._has_log_link and 1 <= self.power <= 2

    def mean(self, eta: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(eta) if self._has_log_link else eta

    def _evaluate(self, y: ArrayLike, eta: ArrayLike) -> list[Floats]:
        if self._is_compiled:
            return super()._evaluate(y, eta)
        y, eta = np.broadcast_arrays(as_floats("y", y), as_floats("eta", eta))
        return list(self._terms(y, eta))

    def _terms(self, y: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
        return _tweedie.terms(self.power, self._has_log_link, y, eta)

    def _kernel(self, n_outputs: int) -> _loss.Loss:
        if self._is_compiled:
            return _loss.TweedieLoss(self.power)
        gaps = _tweedie.IDENTITY_GAPS.get(self.power)
        return _loss.PythonLoss(self._terms, None if self._has_log_link else gaps)

    def _encode(self, y: Floats) -> Floats:
        if not self._is_compiled:
            return super()._encode(y)
        return np.vstack([y ** (2 - self.power), np.log(y + (y == 0))])

    def _check_target(self, y: Floats) -> None:
        if self.power >= 1 and (least := y.min()) <= 0 and (least < 0 or self.power >= 2):
            wanted = "positive" if self.power >= 2 else "non-negative"
            raise ValueError(f"y must be {wanted} for the loss {self}, but contains {least:g}")

    def _first_levels(self, y: Floats, weights: Floats, offset: Floats | None) -> Floats:
        mean = float(y[0] @ weights)
        if not self._has_log_link and not self.power:
            return np.array([mean])
        if mean <= 0:
            raise ValueError(f"the mean of y must be positive for the loss {self}, not {mean:g}")
        shifts = np.zeros(1) if offset is None else offset[0, weights > 0]
        if not self._has_log_link:
            return np.array([mean - shifts.min()])
        level = math.log(mean) - shifts.max()
        if offset is not None:
            level -= math.log(np.exp(shifts - shifts.max()) @ weights[weights > 0])
        return np.array([level])


@dataclass(frozen=True)
class Tweedie(_TweedieFamily):
    """Half the deviance of a response whose variance is its mean to the `power`.

    Args:
        power: At most 0, or at least 1. 1 is Poisson, 2 Gamma, and 3 the inverse Gaussian.
        link: "log", "identity", or "auto": the log if the power is positive.

    It is convex for the log link at powers from 1 to 2, and for the identity at 0 and 1.
    """

    power: float = 1.5
    link: str = "auto"

    def __post_init__(self) -> None:
        is_negative = isinstance(self.power, int | float | np.number) and self.power < 0
        check_number("power", -self.power if is_negative else self.power)
        if 0 < self.power < 1:
            raise ValueError(f"no Tweedie distribution has a power between 0 and 1: {self.power}")
        if self.link not in ("auto", "log", "identity"):
            raise ValueError(f"link must be 'auto', 'log' or 'identity', not {self.link!r}")


@dataclass(frozen=True)
class Poisson(_TweedieFamily):
    """y log(y / mu) - y + mu, for the mean mu = exp(eta). By name: "poisson"."""

    power, link, _dispersion = 1.0, "log", 1.0


@dataclass(frozen=True)
class Gamma(_TweedieFamily):
    """log(mu / y) + y / mu - 1, for the mean mu = exp(eta). By name: "gamma"."""

    power, link = 2.0, "log"


_BY_NAME: dict[str, Loss] = {
    "squared": Squared(),
    "logistic": Logistic(),
    "multinomial": Multinomial(),
    "poisson": Poisson(),
    "gamma": Gamma(),
    "hinge": Hinge(),
    "squared_hinge": SquaredHinge(),
}


def _resolve(loss: Any) -> Loss:
    return resolve("loss", loss, Loss, _BY_NAME)
