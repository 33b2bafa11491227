"""The penalties beyond the elastic net, from their definitions. Each is named as its task is."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

GROUP_SIZE = 5
MCP_GAMMA = 3.0
FALSE_DISCOVERY_RATE = 0.1


class Definition(NamedTuple):
    """Both take an array of (n_outputs, n_features)."""

    # alpha * penalty(coef), given coef and alpha.
    value: Callable[[np.ndarray, float], float]
    # The least alpha that keeps the null model, given its gradient and columns of unit variance.
    alpha_max: Callable[[np.ndarray], float]
    is_convex: bool = True


def group_bounds(n_features: int) -> np.ndarray:
    """Where each group of adjacent features starts, and where the last one ends."""
    return np.append(np.arange(0, n_features, GROUP_SIZE), n_features)


def group_weights(n_features: int) -> np.ndarray:
    return np.sqrt(np.diff(group_bounds(n_features)))


def slope_weights(n_features: int) -> np.ndarray:
    """The sequence of Benjamini and Hochberg."""
    return -ndtri(FALSE_DISCOVERY_RATE * np.arange(1, n_features + 1) / (2 * n_features))


def _group_norms(w: np.ndarray) -> np.ndarray:
    return np.sqrt(np.add.reduceat(w.ravel() ** 2, group_bounds(w.size)[:-1]))


def _descending(w: np.ndarray) -> np.ndarray:
    return -np.sort(-np.abs(w.ravel()))


def _mcp(w: np.ndarray, alpha: float) -> float:
    sizes = np.minimum(np.abs(w), MCP_GAMMA * alpha)
    return (alpha * sizes - sizes**2 / (2 * MCP_GAMMA)).sum()


PENALTIES = {
    "group": Definition(
        lambda w, alpha: alpha * _group_norms(w) @ group_weights(w.size),
        lambda g: (_group_norms(g) / group_weights(g.size)).max(),
    ),
    "multitask": Definition(
        lambda w, alpha: alpha * np.linalg.norm(w, axis=0).sum(),
        lambda g: np.linalg.norm(g, axis=0).max(),
    ),
    "slope": Definition(
        lambda w, alpha: alpha * _descending(w) @ slope_weights(w.size),
        lambda g: (_descending(g).cumsum() / slope_weights(g.size).cumsum()).max(),
    ),
    "mcp": Definition(_mcp, lambda g: np.abs(g).max(), is_convex=False),
    "lhalf": Definition(
        lambda w, alpha: alpha * np.sqrt(np.abs(w)).sum(),
        lambda g: (np.abs(g).max() / 1.5) ** 1.5,
        is_convex=False,
    ),
}
