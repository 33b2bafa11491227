"""The James-Stein estimator."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from regcore._validation import Floats, as_floats, check_finite


def james_stein(
    x: ArrayLike, *, variance: ArrayLike = 1.0, toward: ArrayLike | Literal["mean"] = 0.0
) -> Floats:
    """Estimate p means from one independent Gaussian observation of each, by shrinking them.

    This is the positive-part estimator

        c + max(0, 1 - k / S) * (x - c),    S = sum_j (x_j - c_j)^2 / variance_j

    where k = p - 2 for a point c chosen without seeing x, and k = p - 3 if c is the mean of x.
    Whatever the true means, its expected sum_j error_j^2 / variance_j is below p, which is that
    of x itself.

    Args:
        x: The observations, along the last axis. Any other axes hold separate problems.
        variance: The known variance of the observations: a number, or one for each.
        toward: A number; one for each observation; or "mean", which weights by 1 / variance.

    Returns:
        The estimates, shaped like x.
    """
    observed = as_floats("x", x)
    if isinstance(toward, str) and toward != "mean":
        raise ValueError(f'toward must be "mean" or numbers, not {toward!r}')
    n_spent, goal = (3, "their mean") if isinstance(toward, str) else (2, "a point")
    if not observed.ndim or observed.shape[-1] <= n_spent:
        raise ValueError(
            f"x has shape {observed.shape}, but shrinking toward {goal} needs at least "
            f"{n_spent + 1} observations along the last axis"
        )
    variances = _for_each("variance", variance, observed.shape)
    if (variances <= 0).any():
        raise ValueError(f"variance must be positive, not {variances.min()}")
    if isinstance(toward, str):
        check_finite("x", observed)
        precisions = variances.min(axis=-1, keepdims=True) / variances
        weights = np.broadcast_to(precisions, observed.shape)
        centre = np.average(observed, axis=-1, weights=weights, keepdims=True)
    else:
        centre = _for_each("toward", toward, observed.shape)
    distances = observed - centre if centre.any() else observed
    # An S of zero or infinity gives the right limit.
    with np.errstate(over="ignore", divide="ignore"):
        scores = distances if (variances == 1).all() else distances / np.sqrt(variances)
        removed = (observed.shape[-1] - n_spent) / np.vecdot(scores, scores, keepdims=True)
    if not (removed > 0).all():
        check_finite("x", observed)
    if distances is observed:
        estimates: Floats = observed * np.maximum(1 - removed, 0)
    else:
        # From x and not from the centre, which may be so far away as to round x off.
        estimates = np.multiply(distances, -np.minimum(removed, 1), out=distances)
        estimates += observed
    if (is_central := removed >= 1).any():
        np.copyto(estimates, centre, where=is_central)
    return estimates


def _for_each(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """An array that broadcasts to this shape."""
    array = np.atleast_1d(as_floats(name, value))
    check_finite(name, array)
    try:
        np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(f"{name} has shape {array.shape}, but x has shape {shape}") from None
    return array
