"""The gap is never below the true error, wherever the solver stops."""

import math
import warnings

import mpmath
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import regcore as rc
from bench import reference
from regcore.penalties import L1L2
from tests.problems import (
    STORAGES,
    alpha_max,
    each_l1_ratio,
    each_storage,
    keywords,
    objective,
    regression,
    sparse_regression,
)
from tests.test_oracles import COMBINATIONS


def solve_quietly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return rc.solve(*arguments, **options)


@pytest.mark.parametrize("names", COMBINATIONS, ids="+".join)
def test_gap_bounds_the_error_of_a_fit_cut_short(names):
    seed = COMBINATIONS.index(names)
    X, y = regression(50, 150, seed, correlation=0.3, density=0.6, noise=2)
    l1_ratio, options = [1, 0.7][seed % 2], keywords(names, 50, 150, seed)
    start = rc.solve(X, y, 0.1, penalty=L1L2(l1_ratio), tol=1e-12, **options).coef
    coef, intercept = reference.solve(X, y, 0.1, l1_ratio=l1_ratio, start=start, **options)
    best = objective(X, y, rc.Fit(coef, intercept, 0.1, 0, 0, True, 0, ""), l1_ratio, **options)
    stored = list(STORAGES.values())[seed % 3](X)
    errors = []
    for max_iter in 1, 2, 3, 100:
        fit = solve_quietly(stored, y, 0.1, penalty=L1L2(l1_ratio), max_iter=max_iter, **options)
        errors.append(objective(X, y, fit, l1_ratio, **options) - best)
        assert errors[-1] <= fit.gap
        assert fit.converged == (fit.gap <= 1e-6 * fit.objective)
        assert fit.n_iter <= max_iter
    assert errors[0] > 1e-6 * best > errors[-1]


@each_l1_ratio
@pytest.mark.parametrize("names", [(), ("sample_weight", "bounds"), ("penalty_factor", "offset")])
def test_gap_bounds_the_error_at_loose_tolerances(l1_ratio, names):
    X, y = sparse_regression(12000, 6000, 15)
    options = keywords(names, *X.shape)
    alpha = alpha_max(X, y) / 50
    values = {}
    for tol in 0.3, 1e-2, 1e-4, 1e-12:
        fit = rc.solve(X, y, alpha, penalty=L1L2(l1_ratio), tol=tol, **options)
        assert fit.gap <= tol * fit.objective
        values[fit.gap] = objective(X, y, fit, l1_ratio, **options)
    best = min(values.values())
    assert all(value - best <= gap for gap, value in values.items())
    assert names or max(values.values()) > best * (1 + 1e-9), "no fit stopped early"


@each_storage
@pytest.mark.parametrize("degree", [4, 8, 11, 14, 18])
def test_ill_conditioned_least_squares_against_exact_arithmetic(store, degree):
    rng = np.random.default_rng(degree)
    X, y = rng.random((60, 1)) ** np.arange(1, degree + 1), rng.standard_normal(60)
    fit = solve_quietly(store(X), y, 0)
    with mpmath.workdps(80):
        A, b = mpmath.matrix(np.column_stack([np.ones(60), X])), mpmath.matrix(y)
        best = mpmath.qr_solve(A, b)[1] ** 2 / 120
        reached = mpmath.norm(A * mpmath.matrix([fit.intercept, *fit.coef]) - b) ** 2 / 120
        assert float(reached - best) <= fit.gap
    assert fit.converged or degree > 11


@each_storage
def test_dependent_free_columns_are_certified(store):
    levels = np.random.default_rng(0).integers(5, size=80)
    y = regression(80, 1)[1] + levels
    fit = rc.solve(store(np.eye(5)[levels]), y, 0)
    means = np.bincount(levels, y) / np.bincount(levels)
    np.testing.assert_allclose(fit.coef + fit.intercept, means, atol=1e-10)
    assert np.abs(fit.coef).max() < 10
    assert fit.gap <= 1e-10


@each_storage
@pytest.mark.parametrize("alpha", [0, 1e-15, 1e-9])
def test_noiseless_data_at_a_tiny_alpha(store, alpha):
    X, _ = regression(50, 8)
    fit = rc.solve(store(X), 3 + X @ np.arange(8), alpha)
    np.testing.assert_allclose(fit.coef, np.arange(8), atol=1e-8)
    assert fit.converged


def test_running_out_of_iterations_warns_at_the_callers_line():
    X, y = regression(100, 1000)
    with pytest.warns(ConvergenceWarning, match="max_iter=1 was reached") as caught:
        fit = rc.solve(X, y, 1e-3, max_iter=1)
    assert not fit.converged
    assert caught[0].filename == __file__


def test_a_stall_warns_and_ends():
    X, y = regression(40, 5)
    with pytest.warns(ConvergenceWarning, match="rounding error"):
        fit = rc.solve(X + 1e15, y, 0.01)
    assert not fit.converged
    assert fit.n_iter < 20


def test_zero_tolerance_means_rounding():
    X, y = regression(40, 200)
    fit = rc.solve(X, y, 0.05, tol=0)
    assert fit.gap < 1e-13 * y.var()


@pytest.mark.parametrize("mean", [1e8, 1e9, 1e10])
def test_gap_covers_the_rounding_of_a_large_intercept(mean):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1000, 400))
    y = X.sum(axis=1) + rng.standard_normal(1000)
    X += mean
    fit = solve_quietly(X, y, 1e-3)
    with mpmath.workdps(50):
        # These differences are exact, and so are their sums.
        means = [mean + mpmath.mpf(math.fsum(column)) / 1000 for column in (X - mean).T]
        best_intercept = mpmath.fsum(y) / 1000 - mpmath.fdot(means, fit.coef)
        assert float(fit.intercept - best_intercept) ** 2 / 2 <= fit.gap


@pytest.mark.parametrize("n", [10**5, 10**6])
@pytest.mark.parametrize("density", [0.01, 0.5])
def test_gap_covers_the_rounding_of_long_sums_of_equal_terms(n, density):
    rng = np.random.default_rng(0)
    X = 0.3 * (rng.random((n, 4)) < density)
    y = X @ [10, -20, 30, 40] + rng.standard_normal(n)
    fit = rc.solve(STORAGES["sparse"](X), y, 1e-4)
    loss = np.mean((y - X @ fit.coef - fit.intercept) ** 2) / 2
    assert abs(fit.objective - loss - 1e-4 * np.abs(fit.coef).sum()) <= fit.gap
