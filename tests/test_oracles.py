"""`solve` against independent solvers and published results."""

from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import regcore as rc
from bench import reference
from regcore.penalties import L1L2
from tests.problems import (
    STORAGES,
    assert_certified,
    each_l1_ratio,
    each_shape,
    each_storage,
    keywords,
    objective,
    regression,
)

KEYWORDS = "sample_weight", "offset", "penalty_factor", "bounds", "fit_intercept", "standardize"
COMBINATIONS = [names for k in range(7) for names in combinations(KEYWORDS, k)]


@each_l1_ratio
@pytest.mark.parametrize("names", COMBINATIONS, ids="+".join)
def test_every_combination_of_keywords_matches_the_reference(names, l1_ratio):
    X, y = regression(40, 10, density=0.7)
    options = keywords(names, *X.shape)
    coef, intercept = reference.solve(X, y, 0.1, l1_ratio=l1_ratio, **options)
    for store in STORAGES.values():
        fit = rc.solve(store(X), y, 0.1, penalty=L1L2(l1_ratio), **options)
        assert_allclose(fit.coef, coef, atol=1e-10)
        assert fit.intercept == pytest.approx(intercept, abs=1e-10)
        assert fit.objective == pytest.approx(objective(X, y, fit, l1_ratio, **options), rel=1e-12)
        assert fit.converged
        assert 0 <= fit.gap <= 1e-10 * fit.objective


@each_shape
@each_storage
@each_l1_ratio
def test_all_keywords_together_match_cvxpy(shape, store, l1_ratio):
    X, y = regression(*shape, seed=1)
    options = keywords(set(KEYWORDS) - {"fit_intercept"}, *shape)
    s = options["sample_weight"] / options["sample_weight"].sum()
    factors, (lower, upper) = options["penalty_factor"], options["bounds"]
    kept, has_lower, has_upper = np.isfinite([factors, lower, upper])
    w, b = cp.Variable(shape[1]), cp.Variable()
    u = cp.multiply(np.sqrt(s @ (X - s @ X) ** 2), w)[kept]
    penalty = factors[kept] @ (l1_ratio * cp.abs(u) + (1 - l1_ratio) * cp.square(u) / 2)
    best = cp.Problem(
        cp.Minimize(s @ cp.square(y - options["offset"] - X @ w - b) / 2 + 0.05 * penalty),
        [w[~kept] == 0, w[has_lower] >= lower[has_lower], w[has_upper] <= upper[has_upper]],
    ).solve(solver="CLARABEL")

    fit = rc.solve(store(X), y, 0.05, penalty=L1L2(l1_ratio), **options)
    assert objective(X, y, fit, l1_ratio, **options) == pytest.approx(best, rel=1e-6)


@each_shape
def test_ridge_matches_its_closed_form(shape):
    X, y = regression(*shape)
    U, s, Vt = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    for alpha in 10, 0.1, 1e-5:
        coef = Vt.T @ (s / (s**2 + len(y) * alpha) * (U.T @ (y - y.mean())))
        assert_allclose(rc.solve(X, y, alpha, penalty="l2").coef, coef, atol=1e-8)


def test_several_targets_are_separate_problems():
    X, y = regression(30, 150)
    Y = np.column_stack([y, X[:, 7] - y, np.ones(30)])
    options = keywords(["sample_weight", "offset", "bounds", "penalty_factor"], *X.shape)
    fit = rc.solve(X, Y, 0.2, **options)
    singles = [rc.solve(X, column, 0.2, **options) for column in Y.T]
    assert_allclose(fit.coef, [single.coef for single in singles], atol=1e-9)
    assert_allclose(fit.predict(X).T, [single.predict(X) for single in singles], atol=1e-9)
    assert fit.objective == pytest.approx(sum(single.objective for single in singles))


@pytest.fixture
def prostate(dataset):
    data = dataset("prostate")
    X = (data["X"] - data["X"].mean(axis=0)) / data["X"].std(axis=0, ddof=1)
    train = data["train"]
    return X[train], data["y"][train], X[~train], data["y"][~train]


@pytest.mark.parametrize(
    ("alpha", "row"),
    [
        (0, [2.465, 0.680, 0.263, -0.141, 0.210, 0.305, -0.288, -0.021, 0.267, 0.521]),
        (0.2092, [2.468, 0.533, 0.169, 0, 0.002, 0.094, 0, 0, 0, 0.479]),
    ],
)
def test_prostate_least_squares_and_lasso(prostate, alpha, row):
    """Hastie, Tibshirani and Friedman, The Elements of Statistical Learning, Table 3.3."""
    X, y, X_test, y_test = prostate
    fit = rc.solve(X, y, alpha, standardize=True)
    error = np.mean((y_test - fit.predict(X_test)) ** 2)
    assert_allclose([fit.intercept, *fit.coef, error], row, atol=6e-4)


def test_prostate_ridge(prostate):
    X, y, X_test, y_test = prostate
    fit = rc.solve(X, y - y.mean(), 24.18 / len(y), penalty="l2", fit_intercept=False)
    error = np.mean((y_test - fit.predict(X_test, offset=y.mean())) ** 2)
    row = [2.452, 0.420, 0.238, -0.046, 0.162, 0.227, 0.000, 0.040, 0.133, 0.492]
    assert_allclose([y.mean(), *fit.coef, error], row, atol=6e-4)


def test_diabetes_features_enter_in_the_published_order(dataset):
    """Efron, Hastie, Johnstone and Tibshirani, Least Angle Regression."""
    data = dataset("diabetes")
    chosen = rc.path(data["X"], data["y"], alphas=2000).coefs != 0
    events = np.nonzero(chosen[1:] != chosen[:-1])[1] + 1
    assert events.tolist() == [3, 9, 4, 7, 2, 10, 5, 8, 6, 1, 7, 7]


@pytest.mark.parametrize("name", ["nist_longley", "nist_wampler1"])
def test_nist_certified_least_squares(dataset, name):
    data = dataset(name)
    fit = rc.solve(data["X"], data["y"], 0)
    assert_allclose([fit.intercept, *fit.coef], data["certified_coef"], rtol=1e-7)


@pytest.mark.parametrize("name", ["golub", "riboflavin", "singh", "diamonds"])
def test_real_paths_are_certified(dataset, name):
    data = dataset(name)
    for fit in list(rc.path(data["X"], data["y"]))[::11]:
        assert_certified(data["X"], data["y"], fit)
