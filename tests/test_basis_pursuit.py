"""`basis_pursuit`, against cvxpy and linear programming."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize, sparse

import regcore as rc
from regcore.solvers._pivots import Pivots
from tests.problems import each_storage, least_l1_norm, regression, sparse_regression


def recovery(n, p, n_true, seed=0):
    rng = np.random.default_rng(seed)
    X, coef = rng.standard_normal((n, p)), np.zeros(p)
    coef[rng.choice(p, n_true, replace=False)] = rng.standard_normal(n_true)
    return X, X @ coef, coef


def assert_solves(X, y, fit):
    assert fit.converged
    assert fit.alpha == 0
    assert fit.intercept == 0
    assert fit.objective == pytest.approx(np.abs(fit.coef).sum(), rel=1e-14)
    assert np.linalg.norm(y - X @ fit.coef) <= 1e-14 * np.linalg.norm(abs(X) @ abs(fit.coef))


def test_one_equation():
    fit = rc.basis_pursuit([[1.5, 1.0]], [3.0])
    assert fit.coef[0] == pytest.approx(2, rel=1e-15)
    assert fit.coef[1] == 0


@each_storage
@pytest.mark.parametrize("shape", [(40, 120), (300, 900), (60, 30)])
def test_a_sparse_signal_is_recovered_with_exact_zeros(store, shape):
    X, y, coef = recovery(*shape, shape[0] // 6)
    fit = rc.basis_pursuit(store(X), y)
    assert_solves(X, y, fit)
    np.testing.assert_allclose(fit.coef, coef, rtol=1e-10, atol=0)


def awkward_system(kind, seed):
    rng = np.random.default_rng(seed)
    X, y = regression(20, 50, seed)
    if kind == "equal columns":
        X = np.column_stack([X, X[:, :30], -X[:, 10:], 0 * y])
    if kind == "dependent rows":
        mix = np.vstack([np.eye(20), rng.integers(-1, 2, (15, 20)), np.zeros(20)])
        X, y = mix @ X, mix @ y
    if kind == "ties":
        X = rng.integers(0, 2, X.shape) * 1.0
        y = X @ rng.integers(0, 2, 50)
    if kind == "square":
        X = X[:, :20]
    return X, y


@each_storage
@pytest.mark.parametrize("kind", ["plain", "equal columns", "dependent rows", "ties", "square"])
def test_basis_pursuit_agrees_with_linear_programming(store, kind):
    for seed in range(3):
        X, y = awkward_system(kind, seed)
        fit, least = rc.basis_pursuit(store(X), y), least_l1_norm(X, y)
        assert_solves(X, y, fit)
        assert fit.objective == pytest.approx(least, rel=1e-9)
        assert fit.gap <= 1e-9 * fit.objective


@each_storage
def test_badly_scaled_equations(store):
    X, y = regression(20, 50)
    gains = np.geomspace(1e-12, 1e12, 20)
    fit = rc.basis_pursuit(store(X * gains[:, None]), y * gains)
    assert_solves(X, y, fit)
    assert fit.objective == pytest.approx(least_l1_norm(X, y), rel=1e-9)


@each_storage
@pytest.mark.parametrize("p", [24, 60])
def test_badly_scaled_columns(store, p):
    X, y = regression(20, p)
    gains = np.geomspace(1e-6, 1e6, p)
    fit = rc.basis_pursuit(store(X * gains), y)
    assert_solves(X * gains, y, fit)
    # The same program, with the scales in its costs.
    costs = np.tile(1 / gains, 2) / fit.objective
    least = optimize.linprog(costs, A_eq=np.hstack([X, -X]), b_eq=y).fun
    assert least == pytest.approx(1, rel=1e-6)


def test_faint_noise_is_fitted_without_a_pivot_for_each_row(monkeypatch):
    X, y, _ = recovery(150, 400, 10)
    y, steps, advance = y.astype(np.float32).astype(np.float64), [], Pivots._advance
    monkeypatch.setattr(Pivots, "_advance", lambda *given: steps.append(1) or advance(*given))
    fit = rc.basis_pursuit(X, y)
    assert_solves(X, y, fit)
    assert fit.gap <= 1e-12 * fit.objective
    assert len(steps) < 50


def test_ill_conditioned_equations():
    X, y = regression(20, 50)
    left = np.linalg.qr(X[:, :20])[0] * np.geomspace(1, 1e-8, 20)
    fit = rc.basis_pursuit(left @ X, left @ y)
    assert_solves(left @ X, left @ y, fit)
    assert fit.objective == pytest.approx(least_l1_norm(X, y), rel=1e-6)


def test_entries_of_very_different_sizes_are_all_found():
    X, _, coef = recovery(60, 150, 6)
    coef[coef != 0] = np.geomspace(1, 1e-10, 6)
    fit = rc.basis_pursuit(X, X @ coef)
    np.testing.assert_allclose(fit.coef, coef, rtol=1e-4, atol=0)


@each_storage
@pytest.mark.parametrize("shape", [(25, 60), (150, 220)])
@pytest.mark.parametrize("share", [0.9, 0.05, 1e-9])
def test_basis_pursuit_within_sigma(store, shape, share):
    X, y = regression(*shape)
    sigma = share * np.linalg.norm(y)
    fit = rc.basis_pursuit(store(X), y, sigma)
    residual = y - X @ fit.coef
    assert fit.converged
    assert np.linalg.norm(residual) <= sigma
    assert fit.gap <= 1e-6 * fit.objective
    if share < 1e-6:
        assert fit.objective == pytest.approx(rc.basis_pursuit(X, y).objective, rel=1e-6)
        return
    dual = residual / np.abs(X.T @ residual).max()
    assert fit.objective == pytest.approx(y @ dual - sigma * np.linalg.norm(dual), rel=1e-5)
    lasso = rc.solve(X, y, fit.alpha, fit_intercept=False)
    np.testing.assert_allclose(fit.coef, lasso.coef, atol=1e-5)


@pytest.mark.parametrize("kind", ["plain", "equal columns", "dependent rows", "ties"])
def test_sigma_agrees_with_cvxpy(kind):
    X, y = awkward_system(kind, 0)
    w = cp.Variable(X.shape[1])
    least = cp.Problem(cp.Minimize(cp.norm1(w)), [cp.norm(y - X @ w) <= 1]).solve("CLARABEL")
    fit = rc.basis_pursuit(X, y, 1.0)
    assert fit.objective == pytest.approx(least, rel=1e-7)
    assert fit.gap < 1e-11 * fit.objective


@pytest.mark.parametrize(("y", "sigma"), [([3, 4], 5), ([3, 4], 1e300), ([0, 0], 0)])
def test_a_sigma_that_covers_y_gives_zero(y, sigma):
    fit = rc.basis_pursuit([[1, 2, 0], [0, 1, 1]], y, sigma)
    assert fit.converged
    assert (fit.objective, fit.gap, *fit.coef) == (0, 0, 0, 0, 0)


@each_storage
def test_an_infeasible_system_gives_its_least_residual(store):
    X, y = regression(30, 5)
    least = np.linalg.norm(y - X @ np.linalg.lstsq(X, y)[0])
    for sigma in 0, 0.9999 * least:
        with pytest.raises(ValueError, match=f"infeasible.* {least:.6g}"):
            rc.basis_pursuit(store(X), y, sigma)
    assert rc.basis_pursuit(store(X), y, 1.0001 * least).converged
    with pytest.raises(ValueError, match=r"infeasible.* 0\.707107"):
        rc.basis_pursuit(store(np.ones((2, 3))), [1, 2])
    with pytest.raises(ValueError, match=r"infeasible.* 5,"):
        rc.basis_pursuit(store(np.zeros((2, 3))), [3, 4])


def test_basis_pursuit_on_large_sparse_and_single_precision_data():
    X, _ = sparse_regression(1500, 5000, 40)
    coef = sparse.random_array((5000, 1), density=0.01, random_state=0).toarray()[:, 0]
    X = X.astype(np.float32)
    y = X @ coef
    for each in X.tocsr(), X[:400, :].toarray():
        assert_solves(each, y[: each.shape[0]], rc.basis_pursuit(each, y[: each.shape[0]]))
    np.testing.assert_allclose(rc.basis_pursuit(X, y).coef, coef, rtol=1e-10, atol=0)


@pytest.mark.parametrize(
    ("X", "y", "sigma", "message"),
    [
        ([[1.0]], [1.0], -1, "sigma must be"),
        ([[1.0]], [[1.0, 2]], 0, "y must be a vector"),
        ([[np.nan]], [1.0], 0, "X .*NaN"),
        ([[1.0]], [np.inf], 0, "y contains infinity"),
    ],
)
def test_bad_input_to_basis_pursuit(X, y, sigma, message):
    with pytest.raises(ValueError, match=message):
        rc.basis_pursuit(X, y, sigma)


def test_basis_pursuit_keeps_its_answer_when_equal_columns_tie():
    # The first trial misses sigma by a rounding, and many columns are as good as each other.
    for seed in range(40):
        X = 1.0 * (np.random.default_rng(seed).standard_normal((10, 20)) > 0.5)
        X[0], X[:, 4] = 1, np.eye(10)[0]
        y = 0.37 * X[:, 4]
        fit = rc.basis_pursuit(sparse.csc_array(X), y, 0.999 * 0.37)
        assert fit.objective == pytest.approx(0.37e-3, rel=1e-6)
