"""Problems for every loss, and their objectives from the definitions alone."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import logsumexp, xlogy

from regcore import losses
from tests.problems import regression


class LogCosh(losses.Loss):
    """A user's loss, with its conjugate."""

    def value(self, y, eta):
        return np.logaddexp(eta - y, y - eta) - np.log(2)

    def gradient(self, y, eta):
        return np.tanh(eta - y)

    def curvature(self, y, eta):
        return np.cosh(eta - y) ** -2

    def conjugate(self, y, v):
        return v * y + (xlogy(1 + v, 1 + v) + xlogy(1 - v, 1 - v)) / 2


LOSSES = {
    "squared": losses.Squared(),
    "logistic": losses.Logistic(),
    "multinomial": losses.Multinomial(),
    "poisson": losses.Poisson(),
    "gamma": losses.Gamma(),
    "tweedie": losses.Tweedie(1.3),
    "huber": losses.Huber(0.4),
    "squared_hinge": losses.SquaredHinge(),
    "hinge": losses.Hinge(),
    "log_cosh": LogCosh(),
}
SMOOTH = [name for name in LOSSES if name != "hinge"]
CLASSIFIERS = "logistic", "multinomial", "squared_hinge", "hinge"
each_loss = pytest.mark.parametrize("name", LOSSES)
each_smooth_loss = pytest.mark.parametrize("name", SMOOTH)


def response(name, signal, rng):
    n = len(signal)
    if name == "multinomial":
        noisy = np.outer(signal, [-1, 0, 1]) + rng.gumbel(size=(n, 3))
        return np.r_[np.arange(9) % 3, noisy.argmax(axis=1)[9:]]
    if name in CLASSIFIERS:
        return np.r_[np.arange(8) % 2, (signal + rng.logistic(size=n) > 0)[8:]]
    counts, amounts = rng.poisson(np.exp(signal / 2)), rng.gamma(2, np.exp(signal / 2))
    by_name = {"poisson": counts, "gamma": amounts, "tweedie": counts * amounts}
    return by_name.get(name, signal + rng.standard_t(3, n))


def problem(name, n, p, seed=0, **options):
    X, signal = regression(n, p, seed, noise=0, **options)
    signal = 1.5 * (signal - signal.mean()) / (signal.std() or 1)
    return X, response(name, signal, np.random.default_rng(seed))


def row_losses(name, y, eta):
    if name == "multinomial":
        return logsumexp(eta - eta[np.arange(len(y)), y, None], axis=1)
    error, margin, k = y - eta, (2 * y - 1) * eta, 2 - 1.3
    return {
        "squared": lambda: error**2 / 2,
        "logistic": lambda: np.logaddexp(0, -margin),
        "poisson": lambda: y * (np.log(y + (y == 0)) - eta) - y + np.exp(eta),
        "gamma": lambda: eta - np.log(y) + y * np.exp(-eta) - 1,
        "tweedie": lambda: (y * np.exp((k - 1) * eta) - y**k / k) / (1 - k) + np.exp(k * eta) / k,
        "huber": lambda: np.where(abs(error) < 0.4, error**2 / 2, 0.4 * abs(error) - 0.08),
        "squared_hinge": lambda: np.maximum(1 - margin, 0) ** 2,
        "hinge": lambda: np.maximum(1 - margin, 0),
        "log_cosh": lambda: np.logaddexp(error, -error) - np.log(2),
    }[name]()


def _convex_losses(name, y, eta):
    """Up to a constant."""
    if name == "multinomial":
        return cp.log_sum_exp(eta, axis=1) - cp.sum(cp.multiply(np.eye(3)[y], eta), axis=1)
    eta = eta[:, 0] if y.ndim == 1 else eta
    error, margin = y - eta, cp.multiply(2 * y - 1, eta)
    return {
        "squared": lambda: error**2 / 2,
        "logistic": lambda: cp.logistic(-margin),
        "poisson": lambda: cp.exp(eta) - cp.multiply(y, eta),
        "gamma": lambda: eta + cp.multiply(y, cp.exp(-eta)),
        "tweedie": lambda: cp.multiply(y, cp.exp(-0.3 * eta)) / 0.3 + cp.exp(0.7 * eta) / 0.7,
        "huber": lambda: cp.huber(error, 0.4) / 2,
        "squared_hinge": lambda: cp.pos(1 - margin) ** 2,
        "hinge": lambda: cp.pos(1 - margin),
        "log_cosh": lambda: cp.logistic(2 * error) - error,
    }[name]()


def _settings(X, sample_weight=None, offset=None, penalty_factor=None, standardize=False, **_):
    weights = np.ones(len(X)) if sample_weight is None else sample_weight
    weights = weights / weights.sum()
    factors = np.ones(X.shape[1]) if penalty_factor is None else penalty_factor
    scales = np.sqrt(weights @ (X - weights @ X) ** 2) if standardize else np.ones(X.shape[1])
    offset = np.zeros((len(X), 1)) if offset is None else offset.reshape(len(X), -1)
    return weights, offset, factors, np.where(scales > 1e-14 * abs(X).max(axis=0), scales, 1)


def objective(name, X, y, coef, intercept, alpha, l1_ratio=1.0, **options):
    weights, offset, factors, scales = _settings(X, **options)
    coef, rows = np.atleast_2d(coef), weights > 0
    eta = (X @ coef.T + intercept + offset)[rows]
    eta = eta if name == "multinomial" else eta.reshape(y[rows].shape)
    loss = np.sum(weights[rows] @ row_losses(name, y[rows], eta))
    if callable(l1_ratio):
        sizes = cp.Constant((coef * scales).T)
        return loss + l1_ratio(sizes, np.where(factors < np.inf, factors, 0), alpha).value
    sizes = abs(coef * scales)
    terms = (l1_ratio * sizes + (1 - l1_ratio) * sizes**2 / 2).sum(axis=0)
    return loss + alpha * terms[terms > 0] @ factors[terms > 0]


def minimiser(name, X, y, alpha, l1_ratio=1.0, **options):
    """cvxpy's coefficients, made feasible, and its intercept.

    In place of `l1_ratio` there may be a function of the coefficients, the factors and alpha.
    """
    weights, offset, factors, scales = _settings(X, **options)
    (n, p), count = X.shape, 3 if name == "multinomial" else y[0].size
    lower, upper = (np.zeros(p) + side for side in options.get("bounds", (-np.inf, np.inf)))
    lower, upper = (np.where(factors < np.inf, side, 0) for side in (lower, upper))
    fit_intercept, rows = options.get("fit_intercept", True), weights > 0
    # The unknowns are those of centred columns of about one size, which the solver needs.
    means = fit_intercept * weights @ X
    spreads = np.sqrt(weights @ (X - means) ** 2)
    units = 64.0 ** np.round(np.log2(np.where(spreads > 1e-14 * abs(means), spreads, 1)) / 6)
    # A column that is nearly centred is left alone, so that a sparse one stays sparse.
    means = np.where(abs(means) > spreads, means, 0)
    v, b = cp.Variable((p, count)), cp.Variable((1, count))
    w = cp.multiply(1 / units[:, None], v)
    eta = ((X - means) / units @ v + fit_intercept * np.ones((n, 1)) @ b + offset)[rows]
    sizes = cp.multiply(scales[:, None], w)
    total = cp.sum(weights[rows] @ _convex_losses(name, y[rows], eta))
    if callable(l1_ratio):
        total += l1_ratio(sizes, np.where(factors < np.inf, factors, 0), alpha)
    else:
        terms = cp.sum(l1_ratio * cp.abs(sizes) + (1 - l1_ratio) * sizes**2 / 2, axis=1)
        total += alpha * np.where(factors < np.inf, factors, 0) @ terms
    limits = [w[j] >= lower[j] for j in np.flatnonzero(lower > -np.inf)]
    limits += [w[j] <= upper[j] for j in np.flatnonzero(upper < np.inf)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Full steps can stall it on the exponential cone.
        settings = {"canon_backend": "SCIPY", "max_step_fraction": 0.9}
        cp.Problem(cp.Minimize(total), limits).solve("CLARABEL", **settings)
    coef = w.value.T.clip(lower, upper)
    return coef, fit_intercept * b.value - coef @ means


def least_objective(name, X, y, alpha, l1_ratio=1.0, **options):
    """That of a feasible point, and so at least the true minimum."""
    point = minimiser(name, X, y, alpha, l1_ratio, **options)
    return objective(name, X, y, *point, alpha, l1_ratio, **options)
