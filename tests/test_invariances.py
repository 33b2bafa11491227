"""Changes to the data whose effect on the fit is known, and degenerate data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import regcore as rc
from regcore.penalties import L1L2
from tests.problems import assert_same_fit, each_l1_ratio, each_shape, each_storage, regression

each_scaling = pytest.mark.parametrize("standardize", [False, True])


@each_shape
@each_storage
@each_scaling
@pytest.mark.parametrize("size", [1, 1e-300, 1e307])
def test_whole_weights_equal_repeated_rows(shape, store, standardize, size):
    X, y = regression(*shape, density=0.6)
    counts = np.random.default_rng(0).integers(0, 5, len(y))
    weighted = rc.path(store(X), y, 10, sample_weight=size * counts, standardize=standardize)
    repeated = rc.path(X.repeat(counts, axis=0), y.repeat(counts), 10, standardize=standardize)
    assert_allclose(weighted.alphas, repeated.alphas, rtol=1e-12)
    assert_allclose(weighted.coefs, repeated.coefs, atol=1e-9)
    assert_allclose(weighted.intercepts, repeated.intercepts, atol=1e-9)


@each_storage
def test_widely_spread_weights_equal_scaled_rows(store):
    X, y = regression(60, 12, density=0.6)
    weights = np.geomspace(1e5, 1e11, 60)
    share = weights / weights.sum()
    root = np.sqrt(60 * share)
    scaled = root[:, None] * (X - share @ X), root * (y - share @ y)
    fit = rc.solve(store(X), y, 0.01, sample_weight=weights)
    assert_allclose(fit.coef, rc.solve(*scaled, 0.01, fit_intercept=False).coef, atol=1e-9)


@each_shape
@each_storage
@each_scaling
@pytest.mark.parametrize(("shift", "dtype"), [(1e8, np.float64), (1e3, np.float32)])
def test_large_means_equal_the_centred_fit(shape, store, standardize, shift, dtype):
    X, y = regression(*shape)
    X = (X + shift).astype(dtype)
    fit = rc.solve(store(X), y + shift, 0.1, standardize=standardize)
    centred = rc.solve(X.astype(float) - shift, y + shift - shift, 0.1, standardize=standardize)
    assert_allclose(fit.coef, centred.coef, atol=1e-9)
    assert_allclose(fit.predict(X) - shift, centred.predict(X.astype(float) - shift), atol=1e-6)


@each_shape
@each_storage
@pytest.mark.parametrize("factor", [1e-100, 1e-6, 1e6, 1e100])
def test_the_lasso_scales_with_the_data(shape, store, factor):
    X, y = regression(*shape)
    coef = rc.solve(X, y, 0.1).coef
    assert_allclose(rc.solve(store(X), factor * y, factor * 0.1).coef / factor, coef, atol=1e-9)
    assert_allclose(rc.solve(store(factor * X), y, factor * 0.1).coef * factor, coef, atol=1e-9)


@each_shape
@each_storage
@each_scaling
@each_l1_ratio
def test_zero_constant_and_equal_columns(shape, store, standardize, l1_ratio):
    X, y = regression(*shape)
    weights = np.arange(len(y)) % 3
    # The last is constant only over the rows that count.
    extra = np.column_stack([0 * y, 0 * y + 0.1, np.where(weights, 7.3, y)])
    X[:, 0] = X[:, 1] = y + X[:, 1]
    options = {"sample_weight": weights, "standardize": standardize, "penalty": L1L2(l1_ratio)}
    fit = rc.solve(store(np.hstack([extra, X])), y, 0.05, **options)
    assert not fit.coef[:3].any()
    assert fit.converged
    assert fit.objective == pytest.approx(rc.solve(X, y, 0.05, **options).objective, rel=1e-10)


@each_storage
def test_a_constant_column_can_stand_in_for_the_intercept(store):
    X, y = regression(40, 5)
    with_ones = store(np.column_stack([np.ones(40), X]))
    options = {"fit_intercept": False, "penalty_factor": [0, 1, 1, 1, 1, 1], "standardize": True}
    fit, usual = rc.solve(with_ones, y, 0.1, **options), rc.solve(X, y, 0.1, standardize=True)
    assert_allclose(fit.coef, [usual.intercept, *usual.coef], atol=1e-10)


@each_storage
@pytest.mark.parametrize(("n", "spread"), [(30, 0), (1, 1)], ids=["constant y", "one row"])
def test_a_target_with_nothing_to_explain(store, n, spread):
    X, y = regression(n, 5)
    y = 0.1 + spread * y
    for fit in rc.solve(store(X), y, 0), *rc.path(store(X), y, 3, standardize=True):
        assert (fit.intercept, fit.objective, fit.gap, fit.converged) == (y[0], 0, 0, True)
        assert not fit.coef.any()
        assert np.isfinite(fit.alpha)


@each_storage
def test_one_feature_is_a_soft_threshold(store):
    X, y = regression(30, 1)
    covariance = np.cov(X[:, 0], y, ddof=0)[0, 1]
    fit = rc.solve(store(X), y, abs(covariance) / 4)
    assert fit.coef[0] == pytest.approx(0.75 * covariance / X.var(), rel=1e-12)


def test_a_sparse_matrix_with_no_entries():
    fit = rc.solve(sparse.csr_array((4, 3)), [1, 2, 3, 6], 0.1)
    assert (fit.intercept, fit.coef.tolist()) == (3, [0, 0, 0])


@each_shape
@each_storage
def test_free_features_are_fitted_by_least_squares(shape, store):
    X, y = regression(*shape)
    free = np.arange(shape[1]) < 5
    coef = np.linalg.lstsq(X[:, :5] - X[:, :5].mean(axis=0), y, rcond=None)[0]
    for others in 1, np.inf:
        fit = rc.solve(store(X), y, 1e3, penalty_factor=np.where(free, 0, others))
        assert_allclose(fit.coef, np.pad(coef, (0, shape[1] - 5)), atol=1e-11)
        assert fit.gap < 1e-11


@each_shape
@each_storage
def test_no_penalty_at_all(shape, store):
    X, y = regression(*shape)
    A = np.column_stack([np.ones(len(y)), X])
    fitted = A @ np.linalg.lstsq(A, y, rcond=None)[0]
    assert_allclose(rc.solve(store(X), y, 0).predict(X), fitted, atol=1e-8)
    for fit in rc.path(store(X), y, 2, penalty_factor=0):
        assert_allclose(fit.predict(X), fitted, atol=1e-8)


@each_storage
def test_extreme_entries(store):
    X, y = regression(30, 4)
    X[0, 0], X[1, 1], X[:, 2] = 1e100, 1e-208, 1e-208 * X[:, 2]
    # Column 0 fits row 0 at no cost, and column 2 is too small to matter.
    rest = rc.solve(X[1:, [1, 3]], y[1:], 0.1 * 30 / 29)
    fit = rc.solve(store(X), y, 0.1)
    assert_allclose(fit.coef[1:], [rest.coef[0], 0, rest.coef[1]], atol=1e-9)
    assert fit.predict(X)[0] == pytest.approx(y[0])


@each_storage
def test_an_offset_is_taken_from_y(store):
    X, y = regression(30, 50)
    offset = np.linspace(-3, 3, 30)
    assert_same_fit(rc.solve(store(X), y, 0.1, offset=offset), rc.solve(X, y - offset, 0.1))
