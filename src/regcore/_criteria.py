"""Information criteria, from the mean loss and the degrees of freedom."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import gammaln

from regcore._validation import Floats, check_number

if TYPE_CHECKING:
    from regcore._results import Path

NAMES = "gcv", "aic", "bic", "ebic"


def criterion(
    path: Path, name: str, noise_variance: float | None, gamma: float, n: float
) -> Floats:
    """As `Path.criterion`."""
    if name not in NAMES:
        raise ValueError(f"the criterion must be {', '.join(map(repr, NAMES))}, not {name!r}")
    if not 1 + 1e-9 < n < np.inf:
        raise ValueError(
            f"criteria need more than one observation, and n is {n:g}. It is the sum of the "
            "weights, unless you pass n"
        )
    loss, width = path.loss, path.intercepts.size // path.losses.size
    if loss._is_classifier and loss._dispersion is None:
        raise ValueError(f"criteria need a likelihood, and {loss} has none: use cross_validate")
    gamma = check_number("gamma", gamma, most=1)
    # Below rounding, one perfect fit is as good as another.
    floors = np.maximum(1e-14 * path.losses.max(axis=0), np.finfo(np.float64).tiny)
    mean_squares, df = 2 * np.maximum(path.losses, floors), path.df
    if np.isnan(df).any():
        raise ValueError(
            "criteria need degrees of freedom, and for this penalty those need the data in memory: "
            "use cross_validate"
        )
    # The classes' probabilities add up to one. Tied targets have one variance between them.
    n_outputs = width - loss._couples_outputs
    n_parameters = df + path.fit_intercept * n_outputs
    is_estimated = noise_variance is None and loss._dispersion is None
    n_values = n * n_outputs
    with np.errstate(divide="ignore", invalid="ignore"):
        if name == "gcv":
            scores = mean_squares / (1 - n_parameters / n_values) ** 2
        elif noise_variance is None and not is_estimated:
            scores = n * mean_squares
        elif noise_variance is None:
            scores = n_values * (np.log(2 * np.pi * mean_squares / n_outputs) + 1)
        elif variance := check_number("noise_variance", noise_variance):
            scores = n_values * np.log(2 * np.pi * variance) + n * mean_squares / variance
        else:
            raise ValueError("noise_variance must be positive, not 0")
    if name == "gcv" or is_estimated:
        # With no residual degrees of freedom, the residuals say nothing of the noise.
        scores[n_parameters >= n_values * (1 - 1e-12)] = np.inf
    if name != "gcv":
        scores += (n_parameters + is_estimated) * (2 if name == "aic" else np.log(n))
    if name == "ebic":
        # A concave penalty can give a coefficient more than one degree of freedom.
        p = path.n_features * width
        df = np.minimum(df, p)
        scores += 2 * gamma * (gammaln(p + 1) - gammaln(df + 1) - gammaln(p - df + 1))
    totals: Floats = scores.reshape(len(path), -1).sum(axis=1)
    return totals
