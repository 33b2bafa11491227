"""Seeded problems, and checks on a fit that use nothing of regcore's."""

import numpy as np
import pytest
from scipy import optimize, sparse

import regcore as rc
from bench import reference

STORAGES = {"C": np.ascontiguousarray, "F": np.asfortranarray, "sparse": sparse.csc_array}
each_storage = pytest.mark.parametrize("store", STORAGES.values(), ids=STORAGES)
each_shape = pytest.mark.parametrize("shape", [(60, 12), (25, 160)], ids=["tall", "wide"])
each_l1_ratio = pytest.mark.parametrize("l1_ratio", [1.0, 0.4, 0.0])


def regression(n, p, seed=0, *, correlation=0.5, density=1.0, noise=0.5):
    """Autoregressive columns of unequal means and scales, and a target that uses a few."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    X = (X + rng.uniform(-1, 1, p)) * rng.uniform(0.5, 2, p) * (rng.random((n, p)) < density)
    coef = np.zeros(p)
    coef[rng.choice(p, min(p, 8), replace=False)] = rng.standard_normal(min(p, 8))
    return X, 2 + X @ coef + noise * rng.standard_normal(n)


def sparse_regression(n, p, per_row, seed=0):
    rng = np.random.default_rng(seed)
    rows, columns = np.repeat(np.arange(n), per_row), rng.integers(p, size=n * per_row)
    X = sparse.csc_array((rng.uniform(0.5, 1.5, len(rows)), (rows, columns)), shape=(n, p))
    return X, X @ (rng.standard_normal(p) * (rng.random(p) < 0.1)) + rng.standard_normal(n)


def keywords(names, n, p, seed=0):
    """Awkward values for the named keywords of `solve`."""
    rng = np.random.default_rng(seed)
    factors = rng.choice([0.5, 1, 3], p)
    factors[:3] = 0, np.inf, 0
    lower, upper = rng.choice([-np.inf, -0.2, 0], p), rng.choice([np.inf, 0.3], p)
    # One free feature has a one-sided bound, and one feature cannot be zero.
    lower[2], upper[2], lower[3] = 0, np.inf, 0.05
    choices = {
        "sample_weight": rng.integers(0, 4, n) * rng.uniform(0.5, 2, n),
        "offset": rng.standard_normal(n),
        "penalty_factor": factors,
        "bounds": (lower, upper),
        "fit_intercept": False,
        "standardize": True,
    }
    return {name: choices[name] for name in names}


def objective(X, y, fit, l1_ratio=1.0, *, bounds=None, fit_intercept=True, **options):
    """The objective at a fit, which must be feasible."""
    if bounds is not None:
        assert np.all((bounds[0] <= fit.coef) & (fit.coef <= bounds[1]))
    assert fit_intercept or fit.intercept == 0
    return reference.objective(
        X, y, fit.coef, fit.intercept, fit.alpha, l1_ratio=l1_ratio, **options
    )


def textbook_gap(X, y, fit, l1_ratio=1.0):
    """Primal minus dual for the plain elastic net with an intercept, from the definitions."""
    n, l1, l2 = len(y), fit.alpha * l1_ratio, fit.alpha * (1 - l1_ratio)
    residual = y - X @ fit.coef - fit.intercept
    dual = (residual - residual.mean()) / n
    pull = np.abs(X.T @ dual)
    if l2:
        conjugate = (np.maximum(pull - l1, 0) ** 2).sum() / (2 * l2)
    else:
        dual, conjugate = dual * min(1, l1 / pull.max()), 0
    return objective(X, y, fit, l1_ratio) - (dual @ y - n * (dual @ dual) / 2 - conjugate)


def assert_certified(X, y, fit, l1_ratio=1.0):
    assert fit.converged
    assert fit.gap <= 1e-6 * fit.objective
    assert fit.objective == pytest.approx(objective(X, y, fit, l1_ratio), rel=1e-9)
    assert textbook_gap(X, y, fit, l1_ratio) <= 1.01e-6 * fit.objective


def assert_same_fit(fit, other, atol=1e-9):
    np.testing.assert_allclose(fit.coef, other.coef, rtol=0, atol=atol)
    np.testing.assert_allclose(fit.intercept, other.intercept, rtol=0, atol=10 * atol)


def alpha_max(X, y, l1_ratio=1.0):
    return np.abs(X.T @ (y - y.mean())).max() / len(y) / max(l1_ratio, 1e-3)


def refit_scores(X, y, folds, alphas, *, sample_weight=None, offset=None, **options):
    """Held-out mean squared errors, by (alpha, fold), from a path on a copy of each fold's rows."""
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    offset = np.zeros(len(y)) if offset is None else offset
    scores = []
    for train, test in folds:
        rows = {"sample_weight": weights[train], "offset": offset[train]}
        path = rc.path(X[train], y[train], alphas, **rows, **options)
        errors = (y[test][:, None] - path.predict(X[test], offset[test])) ** 2
        scores.append(np.average(errors.reshape(len(test), len(path), -1).sum(2), 0, weights[test]))
    return np.transpose(scores)


def least_l1_norm(X, y):
    return optimize.linprog(np.ones(2 * X.shape[1]), A_eq=np.hstack([X, -X]), b_eq=y).fun
