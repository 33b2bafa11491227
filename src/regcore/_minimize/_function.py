"""Checks on what the caller's function returns."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from regcore._validation import Floats, as_numbers

# A gradient is wrong if its error stays within this share over so many steps, each 4 times shorter.
_STEADY_SHARE, _N_STEADY, _N_STEPS = 0.05, 4, 20

UNBOUNDED = "the objective is unbounded below"


def as_scalar(name: str, value: Any) -> float:
    array = as_numbers(name, value)
    if value is None or array.size != 1:
        given = None if value is None else f"an array of shape {array.shape}"
        raise TypeError(f"{name} must be one number, not {given}")
    return float(array.item())


def read(result: Any, shape: tuple[int, ...], is_start: bool) -> tuple[float, Floats, bool]:
    """The value, the gradient, and whether either is in single precision."""
    if not isinstance(result, tuple | list) or len(result) != 2:
        given = f"{len(result)} items" if isinstance(result, tuple) else type(result).__name__
        raise TypeError(f"fun must return a pair (value, gradient), not {given}")
    value, where = as_scalar("fun's value", result[0]), "at x0" if is_start else "after a step"
    if is_start and not math.isfinite(value):
        raise ValueError(f"fun's value at x0 is {value}: start where it is finite")
    if math.isnan(value):
        raise ValueError(f"fun's value is NaN {where}: outside its domain, return inf")
    if value == -math.inf:
        raise ValueError(f"{UNBOUNDED}: fun's value is -inf {where}")
    if value == math.inf:
        return value, np.empty(0), False
    if result[1] is None:
        raise TypeError(f"fun's gradient is None {where}")
    gradient = as_numbers("fun's gradient", result[1])
    if gradient.shape != shape:
        raise ValueError(f"fun's gradient has shape {gradient.shape}, but x0 has shape {shape}")
    if not np.isfinite(gradient).all():
        kind = "NaN" if np.isnan(gradient).any() else "infinity"
        raise ValueError(f"fun's gradient contains {kind} {where}, though its value is finite")
    is_single = np.float32 in (gradient.dtype, np.asarray(result[0]).dtype)
    return value, gradient.astype(np.float64), is_single


def check_gradient(
    fun: Callable[[Floats], Any], w: Floats, value: float, pull: Floats, target: Floats
) -> None:
    """Compare the values with the gradients, on ever shorter steps from w toward the target.

    The difference between their slopes shrinks if the gradient is right, grows once rounding takes
    over, and otherwise settles.
    """
    last, n_steady = math.nan, 0
    for k in range(_N_STEPS):
        share = 0.25**k
        point = np.asarray(w + share * (target - w))
        step = point - w
        new_value, gradient, _ = read(fun(point), w.shape, False)
        if new_value in (math.inf, value):
            last = math.nan
            continue
        rise, expected = new_value - value, float(np.vdot(gradient - pull, step)) / 2
        error = (rise - expected) / share
        is_steady = abs(error - last) < _STEADY_SHARE * abs(error)
        n_steady = n_steady + 1 if is_steady and abs(rise - expected) > 1e-3 * abs(rise) else 0
        if n_steady == _N_STEADY:
            raise ValueError(
                f"fun's gradient is wrong, or fun is not smooth: over a short step its value "
                f"changes by {rise:.4g}, where its gradient says {expected:.4g}"
            )
        last = error
