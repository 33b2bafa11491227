"""Data in blocks, and comparisons with the fit in memory."""

import logging
from contextlib import contextmanager
from logging.handlers import BufferingHandler

import dask.array as da
import numpy as np
from numpy.testing import assert_allclose

from regcore import losses

SMOOTH = [
    "logistic",
    "multinomial",
    "poisson",
    "gamma",
    "squared_hinge",
    losses.Huber(0.5),
    losses.Tweedie(1.5),
]


def sample(loss="squared", n=150, p=12, seed=0):
    """Columns of unlike scales, some with means far from zero."""
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((n, p))
    signal = Z[:, :4] @ [1, -1, 0.5, 0.3]
    X = Z * rng.uniform(0.5, 2, p) + 9 * (np.arange(p) % 5 == 1)
    noisy = signal + rng.logistic(size=n)
    if loss in ("logistic", "squared_hinge"):
        return X, (noisy > 0).astype(int)
    if loss == "multinomial":
        return X, np.array(["a", "b", "c"])[np.digitize(noisy, [-1, 1])]
    if loss == "gamma":
        return X, rng.gamma(2, np.exp(signal / 3))
    if loss == "poisson" or isinstance(loss, losses.Tweedie):
        return X, rng.poisson(np.exp(signal / 3)).astype(float)
    return X, noisy + 20


def cut(*arrays, rows=60):
    return [da.from_array(a, (rows, *a.shape[1:]), asarray=False, name=False) for a in arrays]


@contextmanager
def rounds():
    """The log's record of each round."""
    logger, handler = logging.getLogger("regcore"), BufferingHandler(np.inf)
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


def assert_same_fit(found, expected, atol=1e-6):
    """`expected` is a feasible point, so it also tests the gap."""
    assert found.converged
    assert found.objective - expected.objective <= found.gap + expected.gap
    assert found.gap <= max(1e-6 * found.objective, 1e-12)
    assert_allclose(found.objective, expected.objective, rtol=2e-6, atol=1e-12)
    assert_allclose(found.coef, expected.coef, atol=atol)
    assert_allclose(found.intercept, expected.intercept, atol=50 * atol)


def assert_same_path(found, expected, atol=5e-3):
    assert found.converged.all()
    assert_allclose(found.alphas, expected.alphas, rtol=1e-8)
    assert_allclose(found.objectives, expected.objectives, rtol=2e-6)
    assert_allclose(found.coefs, expected.coefs, atol=atol)
    assert_allclose(found.intercepts, expected.intercepts, atol=50 * atol)
