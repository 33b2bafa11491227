"""Each function of regcore.prox in plain NumPy, for float64 arrays. bench/prox.py races them."""

import numpy as np
from scipy.optimize import isotonic_regression


def soft_threshold(v, threshold, out=None):
    return np.subtract(v, v.clip(-threshold, threshold), out=out)


def hard_threshold(v, threshold, out=None):
    return np.multiply(v, np.abs(v) > threshold, out=out)


def l2(v, strength, out=None):
    return np.divide(v, 1 + strength, out=out)


def elastic_net(v, strength, l1_ratio, out=None):
    shrunk = soft_threshold(v, strength * l1_ratio, out)
    shrunk /= 1 + strength * (1 - l1_ratio)
    return shrunk


def lq(v, strength, q, out=None):
    size = np.abs(v)
    if q == 1 or q == 2 or strength == 0:
        return l2(v, 2 * strength, out) if q == 2 else soft_threshold(v, strength, out)
    jump = (2 * strength * (1 - q)) ** (1 / (2 - q)) if q < 1 else 0
    moves = size > jump * (2 - q) / (2 - 2 * q)
    x = size[moves]
    if q == 1 / 2:
        w = 2 / 3 * x * (1 + np.cos(2 / 3 * np.arccos(-strength / 4 * (x / 3) ** -1.5)))
    elif q == 2 / 3:
        c = 8 / 9 * strength
        root = np.cosh(np.arccosh(x * x / (2 * c**1.5)) / 3) * (2 * np.sqrt(c))
        w = ((np.sqrt(root) + np.sqrt(2 * x / np.sqrt(root) - root)) / 2) ** 3
    else:
        # Newton's method on log w, in which the equation is convex.
        w = x if q < 1 else np.minimum(x, (x / (strength * q)) ** (1 / (q - 1)))
        for _ in range(100):
            pull = strength * q * w ** (q - 1)
            fall = (w + pull - x) / (w + (q - 1) * pull)
            w = w * np.exp(-fall)
            if not fall.max(initial=0) > 1e-8:
                break
    result = np.zeros(v.shape)
    result[moves] = w
    return np.copysign(result, v, out=out)


def mcp(v, alpha, gamma, step=1.0, out=None):
    if step >= gamma:
        return hard_threshold(v, alpha * np.sqrt(step * gamma), out)
    size = np.abs(v)
    firm = np.maximum(size - step * alpha, 0) / (1 - step / gamma)
    return np.copysign(np.minimum(firm, size), v, out=out)


def scad(v, alpha, gamma, step=1.0, out=None):
    size = np.abs(v)
    soft = np.maximum(size - step * alpha, 0)
    if step < gamma - 1:
        middle = ((gamma - 1) * size - step * gamma * alpha) / (gamma - 1 - step)
        return np.copysign(np.minimum(np.maximum(soft, middle), size), v, out=out)
    low, high = np.minimum(soft, alpha), np.maximum(size, gamma * alpha)
    low_cost = (low - size) ** 2 / 2 + step * alpha * low
    high_cost = (high - size) ** 2 / 2 + step * (gamma + 1) * alpha**2 / 2
    return np.copysign(np.where(low_cost <= high_cost, low, high), v, out=out)


def project_max(v, radius, out=None):
    return v.clip(-radius, radius, out=out)


def _ratio(new, old):
    return new / np.where(old > 0, old, 1)


def _level(sizes, radius, masses=1.0):
    """The least t >= 0 with sum masses * max(sizes - t, 0) <= radius."""
    order = np.argsort(-sizes, axis=None)
    masses = np.broadcast_to(masses, sizes.shape).ravel()[order]
    return np.max(
        (np.cumsum(masses * sizes.ravel()[order]) - radius) / np.cumsum(masses), initial=0
    )


def members(groups):
    return [np.array([label == name for label in groups]) for name in dict.fromkeys(groups)]


def _line_norms(v, axis):
    return np.sqrt(np.sum(v * v, axis, keepdims=True))


def group_l2(v, strength, groups, l1_ratio=0.0):
    w = soft_threshold(np.atleast_1d(v), strength * l1_ratio)
    for member in members(groups):
        norm, threshold = np.linalg.norm(w[..., member]), strength * np.sqrt(member.sum())
        w[..., member] *= _ratio(max(norm - (1 - l1_ratio) * threshold, 0), norm)
    return w.reshape(v.shape)


def l21(v, strength, axis=0):
    norms = _line_norms(v, axis)
    return v * _ratio(np.maximum(norms - strength, 0), norms)


def slope(v, strength, weights):
    order, w = np.argsort(-np.abs(v), axis=None), np.zeros(v.size)
    if v.size:
        excess = np.abs(v).ravel()[order] - strength * weights
        w[order] = np.maximum(isotonic_regression(excess, increasing=False).x, 0)
    return np.sign(v) * w.reshape(v.shape)


def _respectral(v, function):
    left, values, right = np.linalg.svd(np.atleast_2d(v), full_matrices=False)
    for index in np.ndindex(values.shape[:-1]):
        values[index] = function(values[index])
    return (left * values[..., None, :] @ right).reshape(v.shape)


def nuclear(v, strength):
    return _respectral(v, lambda values: soft_threshold(values, strength))


def project_l0(v, k):
    w = v.flatten()
    w[np.argsort(-np.abs(w), kind="stable")[k:]] = 0
    return w.reshape(v.shape)


def project_l1(v, radius):
    return soft_threshold(v, _level(np.abs(v), radius))


def project_l2(v, radius):
    return max_norm(v, radius, None)


def project_group(v, radius, groups):
    sizes = np.array([member.sum() for member in members(groups)])
    norms = np.array([np.linalg.norm(np.atleast_1d(v)[..., member]) for member in members(groups)])
    return group_l2(v, _level(norms / np.sqrt(sizes), radius, sizes), groups)


def project_l21(v, radius, axis=0):
    return l21(v, _level(_line_norms(v, axis), radius), axis)


def project_nuclear(v, radius):
    return _respectral(v, lambda values: project_l1(values, radius))


def max_norm(v, radius, axis=0):
    norms = _line_norms(v, axis)
    return v * _ratio(np.minimum(norms, radius), norms)
