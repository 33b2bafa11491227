"""Awkward problems for `best_subset`, and checks of its answers."""

from functools import cache, partial

import numpy as np
import pytest

import regcore as rc
from tests.problems import keywords, regression
from tests.subsets import Squares, hard

prove = partial(rc.best_subset, time_limit=np.inf)
KINDS = "plain", "correlated", "copies", "one_hot", "sum", "scaled", "wide", "noiseless"
each_kind = pytest.mark.parametrize("kind", KINDS)
each_ridge = pytest.mark.parametrize("ridge", [0, 0.05])
may_warn = pytest.mark.filterwarnings("ignore:the subset is not proven best")


def awkward(kind, seed):
    rng = np.random.default_rng([KINDS.index(kind), seed])
    n, p = rng.integers(3, 9) if kind == "wide" else rng.integers(15, 50), rng.integers(8, 12)
    correlation = 0.9999 if kind == "correlated" else 0.6
    X, y = regression(n, p, seed, correlation=correlation)
    if kind == "copies":
        X[:, 1], X[:, -1] = -3 * X[:, 0], X[:, 0]
    elif kind == "one_hot":
        X[:, :3], X[:, 4], X[:, 5] = np.eye(3)[np.arange(n) % 3], 5, 0
        y += X[:, :3] @ [3, -3, 0]
    elif kind == "sum":
        X[:, 2] = X[:, 0] + X[:, 1]
    elif kind == "scaled":
        X *= 10 ** rng.uniform(-5, 5, p)
    elif kind == "noiseless":
        y = X[:, [2, 5, 7]] @ [1, -2, 3]
    return X, y


def drawn(kind, seed):
    """A small problem with its size, its included features and some keywords."""
    (X, y), rng = awkward(kind, seed), np.random.default_rng(seed)
    names = [
        name
        for name in ("sample_weight", "offset", "fit_intercept", "standardize")
        if rng.random() < 0.3
    ]
    options = keywords(names, *X.shape, seed)
    if "sample_weight" in options:
        options["sample_weight"][:2] = 1
    include = rng.choice(X.shape[1], rng.choice([0, 0, 1, 2]), replace=False).tolist()
    return X, y, int(rng.integers(2, 7)), include, options


def assert_honest(fit, oracle, k, least):
    rounding = 1e-13 * oracle.null
    assert np.count_nonzero(fit.coef) <= k
    assert fit.objective == pytest.approx(oracle.at(fit), rel=1e-7, abs=rounding)
    assert 0 <= fit.objective - fit.gap <= least * (1 + 1e-8) + rounding


def assert_best(fit, oracle, k, least):
    assert_honest(fit, oracle, k, least)
    assert fit.converged
    assert fit.objective == pytest.approx(least, rel=1e-6, abs=1e-13 * oracle.null)
    assert fit.gap <= max(1e-6 * fit.objective, 1e-13 * oracle.null)


@cache
def larger(n, p, ridge):
    """A problem that needs a deep tree, its oracle, and its least loss at each size to 8."""
    X, y = hard(n, p, seed=n + p)
    oracle = Squares(X, y, ridge)
    return X, y, oracle, oracle.least_by_size(8)
