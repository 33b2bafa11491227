"""Tweedie losses at the powers and links that have no compiled kernel."""

import numpy as np

from regcore._validation import Floats


def terms(
    power: float, has_log_link: bool, y: Floats, eta: Floats
) -> tuple[Floats, Floats, Floats]:
    """The value, residual and curvature. The value is NaN where the mean is out of range."""
    if not power and not has_log_link:
        return np.square(y - eta) / 2, y - eta, np.ones_like(eta)
    a, b = power - 1, 2 - power
    with np.errstate(all="ignore"):
        log_mean = eta if has_log_link else np.log(np.where(eta > 0, eta, np.nan))
        pull, push = y * np.exp(-a * log_mean), np.exp(b * log_mean)
        z = log_mean - np.log(y)
        rise, fall = (np.expm1(rate * z) / rate if rate else z for rate in (b, -a))
        at_zero = push / b + (pull / a if a else 0) + (0 if power else y * y / 2)
        value = np.maximum(np.where(y > 0, y**b * (rise - fall), at_zero), 0)
        residual, curvature = pull - push, a * pull + b * push
        if has_log_link:
            return value, residual, curvature
        return value, residual / eta, (curvature + residual) / eta / eta


def _normal_gaps(y: Floats, eta: Floats, value: Floats, dual: Floats) -> Floats:
    return np.square(y - eta - dual) / 2


def _poisson_gaps(y: Floats, eta: Floats, value: Floats, dual: Floats) -> Floats:
    with np.errstate(all="ignore"):
        excess = (1 + dual) * eta - y
        gaps = excess - np.where(y > 0, y * np.log1p(excess / y), 0)
    return np.where(dual >= -1, gaps, np.inf)


# By power, for the identity link.
IDENTITY_GAPS = {0.0: _normal_gaps, 1.0: _poisson_gaps}
