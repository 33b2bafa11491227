"""Ridge, Tikhonov and least squares, against dense linear algebra and exact arithmetic."""

import pickle

import cvxpy as cp
import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from sklearn.exceptions import ConvergenceWarning

import regcore as rc
from regcore.penalties import L2
from tests.problems import each_shape, each_storage, keywords, regression, sparse_regression


def digits(found, exact):
    """NIST's log relative error, for the worst coefficient."""
    return -np.log10(max(np.abs(found / exact - 1).max(), 1e-16))


def scaled_lapack(X, y):
    A = np.column_stack([np.ones(len(y)), X])
    norms = np.linalg.norm(A, axis=0)
    return linalg.lstsq(A / norms, y, lapack_driver="gelsy")[0] / norms


def exact_ridge(X, y, alpha):
    """The intercept, the coefficients and the objective, in 100 digits."""
    n, p = X.shape
    with mpmath.workdps(100):
        A, b = mpmath.matrix(np.column_stack([np.ones(n), X])), mpmath.matrix(y)
        w = mpmath.lu_solve(A.T * A + mpmath.diag([0] + [mpmath.mpf(alpha) * n] * p), A.T * b)
        objective = mpmath.norm(A * w - b) ** 2 / (2 * n) + alpha * mpmath.norm(w[1:]) ** 2 / 2
        return np.array(w.tolist(), float).ravel(), float(objective)


def second_differences(p):
    differences = np.diff(np.eye(p), 2, axis=0)
    return differences.T @ differences


@each_storage
@pytest.mark.parametrize("name", ["nist_longley", "nist_wampler1"])
def test_nist_certified_values(dataset, store, name):
    data = dataset(name)
    X, y, certified = data["X"].astype(float), data["y"].astype(float), data["certified_coef"]
    fit, model = rc.solve(store(X), y, 0), rc.Ridge(0).fit(store(X), y)
    for found in np.r_[fit.intercept, fit.coef], np.r_[model.intercept_, model.coef_]:
        assert digits(found, certified) >= digits(scaled_lapack(X, y), certified)


@each_storage
@pytest.mark.parametrize("degree", [3, 5, 8, 10])
@pytest.mark.parametrize("noise", [0, 0.003, 100])
def test_polynomials_as_hard_as_filip(store, degree, noise):
    rng = np.random.default_rng(degree)
    X = rng.uniform(-9, -3, (82, 1)) ** np.arange(1, degree + 1)
    y = np.tanh(X[:, 0] + 6) + noise * rng.standard_normal(82)
    fit, (exact, objective) = rc.solve(store(X), y, 0), exact_ridge(X, y, 0)
    assert digits(np.r_[fit.intercept, fit.coef], exact) >= digits(scaled_lapack(X, y), exact)
    assert abs(fit.objective - objective) <= fit.gap


@each_storage
@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("kind", ["wide", "one-hot", "equal rows", "sum of years"])
def test_least_squares_has_least_norm(store, penalty, kind):
    X, y = regression(30, 70 if kind in ("wide", "equal rows") else 8)
    if kind == "one-hot":
        X[:, :4] = np.eye(4)[np.arange(30) % 4]
    if kind == "equal rows":
        X[:5] = X[5:10]
    if kind == "sum of years":
        X[:, :2] = 20_000_000 + np.round(3 * X[:, :2])
        X[:, 2] = X[:, 0] + X[:, 1]
    shifted = X - X[0]
    expected = np.linalg.pinv(shifted - shifted.mean(axis=0), 1e-10) @ (y - y.mean())
    assert_allclose(rc.solve(store(X), y, 0, penalty=penalty).coef, expected, atol=1e-9)
    assert_allclose(rc.solve(store(X), y, 1e-14, penalty="l2").coef, expected, atol=1e-9)
    assert_allclose(
        rc.path(store(X), y, [1, 0.1, 0], penalty=penalty).coefs[-1], expected, atol=1e-9
    )


@each_storage
@pytest.mark.parametrize("equal_rows", [False, True])
def test_least_norm_is_the_limit_of_ridge(store, equal_rows):
    X, y = regression(25, 60)
    X[0] = X[1] if equal_rows else X[0]
    options = keywords(["penalty_factor", "standardize"], 25, 60) | {"penalty": "l2"}
    options["sample_weight"] = np.r_[1, 1, np.arange(23) % 4]
    limit = rc.solve(X, y, 1e-7, **options).coef
    assert_allclose(rc.solve(store(X), y, 0, **options).coef, limit, atol=1e-6)


def test_least_norm_on_data_too_large_to_decompose():
    X, y = sparse_regression(4200, 30_000, 6)
    X, rows = sparse.vstack([X[:-1], X[[0]]], format="csr"), np.ones(4200)
    fit = rc.solve(X, y, 0, fit_intercept=False)
    rows[-1], y[0] = 0, (y[0] + y[-1]) / 2
    expected = X[:-1].T @ sparse.linalg.spsolve((X[:-1] @ X[:-1].T).tocsc(), y[:-1])
    assert_allclose(fit.coef, expected, atol=1e-8)


def test_least_norm_where_iteration_fails(monkeypatch):
    monkeypatch.setattr("regcore.solvers._squared.is_direct", lambda *_: False)
    monkeypatch.setattr("regcore.solvers._squared._MOST_LSMR_STEPS", 50)
    half, y = sparse_regression(200, 60, 3)
    X = sparse.hstack([half * np.logspace(-2, 2, 60)] * 2)
    assert_allclose(*rc.solve(X, y, 0).coef.reshape(2, -1), rtol=1e-6)
    monkeypatch.setattr("regcore.solvers._squared.LARGEST_CHOSEN", 100)
    with pytest.warns(ConvergenceWarning, match="may not be that of least norm"):
        rc.solve(X, y, 0)


@pytest.mark.parametrize("alphas", [[0.01], [1, 0.1, 1e-3]], ids=str)
@pytest.mark.parametrize("shape", [(300, 100, 5), (50, 1000, 20)], ids=["tall", "wide"])
@pytest.mark.parametrize("scale", [1, 1e-100, 1e100])
def test_the_gaps_of_conjugate_gradients(monkeypatch, alphas, shape, scale):
    X, y = sparse_regression(*shape)
    options = keywords(["sample_weight", "standardize"], *X.shape) | {"penalty": "l2"}
    options["penalty_factor"], Y = 1 + np.arange(shape[1]) % 3, scale * np.c_[y, y[::-1]]
    exact = rc.path(X.toarray(), Y, alphas, **options)
    monkeypatch.setattr("regcore.solvers._squared.is_direct", lambda *_: False)
    path = rc.path(X, Y, alphas, **options)
    assert set(path.methods) == {"krylov"}
    errors = np.average((Y[:, None] - path.predict(X)) ** 2, 0, options["sample_weight"])
    assert_allclose(path.losses, errors / 2)
    assert np.all(np.abs(path.objectives - exact.objectives) <= path.gaps + exact.gaps)


def test_the_engine_finishes_what_conjugate_gradients_do_not(monkeypatch):
    monkeypatch.setattr("regcore.solvers._squared.is_direct", lambda *_: False)
    monkeypatch.setattr("regcore._ridge._krylov._MOST_STEPS", -25)
    X, y = sparse_regression(200, 60, 3)
    Y, alphas = np.column_stack([y, np.ones(200)]), [1e3, 0.01, 1e-4]
    path = rc.path(X, Y, alphas, penalty="l2", tol=1e-12)
    assert path.methods[0] == "krylov" != path.methods[-1]
    Z = X.toarray() - X.mean(axis=0)
    inverses = [np.linalg.inv(Z.T @ Z + 200 * alpha * np.eye(60)) for alpha in alphas]
    assert_allclose(path.coefs[:, 0], np.array(inverses) @ Z.T @ y, atol=1e-6)
    assert_allclose(path.df, [[np.trace(each @ Z.T @ Z)] * 2 for each in inverses], atol=1e-7)


@each_storage
@pytest.mark.parametrize("shape", [(20, 7), (8, 14)], ids=["tall", "wide"])
@pytest.mark.parametrize("kind", ["graded", "correlated", "both", "large means"])
def test_a_path_over_many_decades_against_exact_arithmetic(store, shape, kind):
    X, y = regression(*shape, correlation=1 - 1e-9 if kind in ("correlated", "both") else 0.5)
    X = X * np.logspace(-6, 6, shape[1]) if kind in ("graded", "both") else X
    X = X + 1e6 if kind == "large means" else X
    path = rc.path(store(X), y, np.logspace(8, -12, 6), penalty="l2")
    for fit in [*path, rc.solve(store(X), np.column_stack([y]), 1e-4, penalty="l2")]:
        exact, objective = exact_ridge(X, y, fit.alpha)
        scales = X.std(axis=0)
        error = np.abs((np.ravel(fit.coef) - exact[1:]) * scales).max()
        assert error <= 1e-6 * np.abs(exact[1:] * scales).max()
        assert abs(fit.objective - objective) <= fit.gap


@each_shape
@each_storage
@pytest.mark.parametrize("has_matrix", [False, True])
@pytest.mark.parametrize(
    "names",
    [[], ["sample_weight", "standardize"], ["penalty_factor", "offset"], ["bounds", "standardize"]],
    ids=str,
)
def test_a_centre_and_a_matrix_against_cvxpy(shape, store, has_matrix, names):
    n, p = shape[0], min(shape[1], 40)
    (X, y), options = regression(n, p), keywords(names, n, p)
    center, Q = np.linspace(-1, 1, p), second_differences(p) if has_matrix else np.eye(p)
    fit = rc.solve(store(X), y, 0.3, penalty=L2(center, Q if has_matrix else None), **options)

    weights, factors = options.get("sample_weight", np.ones(n)), options.get("penalty_factor", 1)
    weights, is_excluded = weights / weights.sum(), np.broadcast_to(factors, p) == np.inf
    scales = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal())
    scales = np.sqrt(np.where(is_excluded, 0, factors)) * (scales if "standardize" in names else 1)
    w, b = cp.Variable(p), cp.Variable()
    loss = weights @ (y - options.get("offset", 0) - X @ w - b) ** 2 / 2
    penalty = cp.quad_form(cp.multiply(scales, w - center), cp.psd_wrap(Q)) / 2
    lower, upper = np.clip(options.get("bounds", (-99, 99)), -99, 99)
    constraints = [w >= lower, w <= upper, cp.multiply(is_excluded, w) == 0]
    tight = {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12}
    best = cp.Problem(cp.Minimize(loss + 0.3 * penalty), constraints).solve("CLARABEL", **tight)
    assert fit.objective == pytest.approx(best, rel=1e-8)
    assert_allclose(np.r_[fit.intercept, fit.coef], np.r_[b.value, w.value], atol=1e-5)
    assert np.all((lower <= fit.coef) & (fit.coef <= upper))


def test_a_huge_alpha_reaches_each_targets_centre():
    X, y = regression(30, 4)
    centers = np.array([[1.0, 2, 3, 4], [0, -1, 0, 1]])
    fit = rc.solve(X, np.column_stack([y, y]), 1e12, penalty=L2(centers))
    assert_allclose(fit.coef, centers, atol=1e-9)


def test_a_matrix_fills_in_a_feature_with_no_data_and_may_share_the_datas_null_space():
    levels = np.tile([0, 1, 3, 4], 6)
    X, y = np.eye(5)[levels], 2.0 * levels
    fit = rc.solve(X, y, 1.0, penalty=L2(matrix=sparse.csr_array(second_differences(5))))
    assert_allclose(fit.predict(np.eye(5)), 2.0 * np.arange(5), atol=1e-9)
    assert np.abs(fit.coef).max() < 10


def test_a_matrix_that_is_flat_along_columns_of_unequal_size():
    X, y = regression(6, 9)
    X *= [1e6, 1e-6, 1, 1e-6, 1e6, 1, 1, 1e-3, 1e3]
    Q = linalg.block_diag(np.zeros((3, 3)), second_differences(6))
    fit = rc.solve(X, y, 1e-12, penalty=L2(matrix=Q))
    # Six flat directions, the intercept among them, fit six rows at no cost.
    assert fit.objective < 1e-20
    assert_allclose(fit.predict(X), y, atol=1e-8)


def test_a_diagonal_matrix_is_a_penalty_factor():
    X, y = regression(30, 5)
    factors = np.array([0, 1, 2, 3, 4.0])
    by_matrix = rc.path(X, y, 5, penalty=L2(matrix=np.diag(factors)))
    by_factor = rc.path(X, y, 5, penalty="l2", penalty_factor=factors)
    for name in "alphas", "coefs", "objectives", "df":
        assert_allclose(getattr(by_matrix, name), getattr(by_factor, name), rtol=1e-8)


def test_labels_in_another_order_are_refused():
    X, y = regression(10, 2)
    frame, labels = pd.DataFrame(X, columns=["a", "b"]), ["b", "a"]
    for penalty in (
        L2(pd.Series([1, 2], labels)),
        L2(matrix=pd.DataFrame(np.eye(2), labels, labels)),
    ):
        with pytest.raises(ValueError, match="labelled in another order"):
            rc.solve(frame, y, penalty=pickle.loads(pickle.dumps(penalty)))


def test_l2_as_an_object():
    center, Q, v = np.array([1.0, 2, 3]), second_differences(3), np.array([3.0, -1, 0])
    penalty = L2(center, Q)
    assert penalty.value(v, 2) == pytest.approx((v - center) @ Q @ (v - center))
    w = penalty.prox(v, step=0.5, alpha=3)
    assert_allclose(w - v + 1.5 * Q @ (w - center), 0, atol=1e-12)
    assert_allclose(L2(center).prox(v), (v + center) / 2)
    assert pickle.loads(pickle.dumps(penalty)) == penalty != L2(center) != L2()
    center[0] = 9
    assert penalty.center[0] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"center": [1, 2]}, r"center has shape \(2,\)"),
        ({"center": np.nan}, "center contains NaN"),
        ({"matrix": np.eye(2)}, r"matrix has shape \(2, 2\)"),
        ({"matrix": np.ones((2, 3))}, "matrix must be square"),
        ({"matrix": np.triu(np.ones((3, 3)))}, "matrix must be symmetric"),
        ({"matrix": np.diag([1, 1, -1e-6])}, "must be positive semidefinite"),
    ],
)
def test_a_bad_centre_or_matrix(arguments, message):
    with pytest.raises(ValueError, match=message):
        rc.solve(*regression(10, 3), penalty=L2(**arguments))


@each_storage
@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (2, 4), (5, 1), (5, 3)])
def test_degenerate_data(store, alpha, shape):
    y = np.arange(shape[0], dtype=float)
    path = rc.path(store(np.full(shape, 3.0)), y, [2, alpha], penalty="l2")
    assert not path.coefs.any()
    assert_allclose([path.intercepts, path.df], [[y.mean()] * 2, [0, 0]])
    X = regression(*shape)[0]
    free = rc.path(store(X), y, [2, alpha], penalty="l2", penalty_factor=0)
    assert_allclose(free.predict(X)[:, 0], rc.solve(X, y, 0).predict(X), atol=1e-12)
    assert not rc.path(store(X), y * 0 + 7, [2, alpha], penalty="l2").coefs.any()


@pytest.mark.parametrize("shape", [(3000, 300), (300, 3000), (700, 1100)])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32, sparse.csr_array])
def test_larger_problems_in_threads(shape, form):
    X, y = regression(*shape, density=0.2)
    X[:, 5], Y = 1, np.column_stack([y, -y[::-1], X[:, 0]])
    X = X.astype(np.float32).astype(float)
    path = rc.path(form(X), Y, [1, 0.1, 0.01], penalty="l2", n_threads=3, tol=1e-10)
    Z = X - X.mean(axis=0)
    for fit in path:
        gradient = Z.T @ (Y - fit.predict(X)) / len(y) - fit.alpha * fit.coef.T
        assert (gradient**2).sum() / (2 * fit.alpha) < 1e-10 * fit.objective


def test_a_tiny_alpha_on_wide_sparse_data_stays_with_conjugate_gradients():
    X, y = sparse_regression(2500, 30_000, 20)
    fit = rc.solve(X @ sparse.diags_array(1 / np.arange(1, 30_001) ** 0.25), y, 1e-9, penalty="l2")
    assert (fit.method, fit.converged) == ("krylov", True)


@pytest.mark.parametrize("size", [1e13, 1e15, 1e17, 1e21])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_rounding_in_huge_duplicates_is_not_fitted(size, fit_intercept):
    rng = np.random.default_rng(0)
    Z = rng.standard_normal((200, 3))
    y, options = Z @ [1, 2, 3] + rng.standard_normal(200), {"fit_intercept": fit_intercept}
    X = Z[:, [0, 1, 0, 2]] * [size, 1, size, size]
    fit = rc.solve(X, y, 0.01, penalty="l2", **options)
    # Columns so large are as good as unpenalised.
    expected = rc.solve(Z, y, 0.01, penalty="l2", penalty_factor=[0, 1, 0], **options)
    assert fit.converged
    assert_allclose(fit.predict(X), expected.predict(Z), atol=1e-2)
    assert_allclose(fit.objective, expected.objective, rtol=1e-6)
