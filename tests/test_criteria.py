"""Degrees of freedom, information criteria, early stopping and relaxed fits."""

import pickle
from math import comb

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold

import regcore as rc
from regcore.penalties import L1L2, L2
from tests.problems import (
    each_l1_ratio,
    each_shape,
    each_storage,
    keywords,
    refit_scores,
    regression,
    sparse_regression,
)


def divergence(X, y, alphas, **options):
    """Stein's degrees of freedom, sum_i d fit_i / d y_i, by finite differences."""
    Y = y[:, None] + 1e-6 * np.eye(len(y))
    moved = np.einsum("iai->a", rc.path(X, Y, alphas, **options).predict(X))
    return (moved - rc.path(X, y, alphas, **options).predict(X).sum(axis=0)) / 1e-6


@each_shape
@each_storage
@pytest.mark.parametrize("l1_ratio", [1, 0.4, 0.01, 0])
@pytest.mark.parametrize(
    "names",
    [[], ["sample_weight", "standardize", "bounds"], ["penalty_factor", "fit_intercept"]],
    ids=str,
)
def test_df_is_the_divergence_of_the_fit(shape, store, l1_ratio, names):
    X, y = regression(*shape)
    options = keywords(names, *shape) | {"penalty": L1L2(l1_ratio)}
    path = rc.path(store(X), y, [3, 0.7, 0.1, 0.02], **options)
    expected = divergence(X, y, path.alphas, **options) - options.get("fit_intercept", True)
    assert_allclose(path.df, expected, atol=1e-4)


@each_shape
@pytest.mark.parametrize("bounds", [None, (0, 1)])
def test_df_of_tikhonov(shape, bounds):
    X, y = regression(shape[0], min(shape[1], 40))
    differences = np.diff(np.eye(X.shape[1]), 2, axis=0)
    options = {"penalty": L2(matrix=differences.T @ differences), "bounds": bounds}
    path = rc.path(X, y, [10, 0.1], **options)
    assert_allclose(path.df, divergence(X, y, path.alphas, **options) - 1, atol=1e-4)


def test_df_of_the_lasso_counts_dependent_columns_once():
    X, y = regression(50, 6)
    doubled = rc.path(np.hstack([X, -X]), y, 20)
    assert_array_equal(doubled.df, rc.path(X, y, 20).df)
    assert rc.path(np.hstack([X, -X]), y, [0]).df == pytest.approx(6)


def test_df_of_a_large_face_is_estimated_closely():
    X, y = sparse_regression(2100, 2300, 8)
    path = rc.path(X, y, [1e-2, 1e-3], penalty="l2", bounds=(-1e3, 1e3))
    Z = X.toarray() - X.mean(axis=0)
    values = np.linalg.eigvalsh(Z @ Z.T / 2100)
    assert_allclose(
        path.df, [(values / (values + alpha)).sum() for alpha in path.alphas], rtol=0.03
    )


@each_shape
def test_df_outlives_the_data(shape):
    X, y = regression(*shape)
    weights, factors = np.ones(shape[0]), np.ones(shape[1])
    options = {"penalty": L1L2(0.3), "sample_weight": weights, "penalty_factor": factors}
    expected, path = rc.path(X, y, 5, **options).df, rc.path(X, y, 5, **options)
    X[:] = weights[:] = factors[:] = np.nan
    assert_array_equal(pickle.loads(pickle.dumps(path)).df, expected)


def test_the_prostate_ridge_has_five_degrees_of_freedom(dataset):
    data = dataset("prostate")
    X, train = stats.zscore(data["X"], ddof=1), data["train"].astype(bool)
    y = data["y"][train] - data["y"][train].mean()
    path = rc.path(X[train], y, [24.18 / 67], penalty="l2", fit_intercept=False)
    assert path.df[0] == pytest.approx(5, abs=0.01)


def test_criteria_follow_their_definitions():
    X, y = regression(40, 9)
    path = rc.path(X, y, 8)
    residuals, k = y[:, None] - path.predict(X), np.count_nonzero(path.coefs, axis=1) + 1
    squares = (residuals**2).mean(axis=0)
    deviance = -2 * stats.norm.logpdf(residuals, scale=np.sqrt(squares)).sum(axis=0)
    known = -2 * stats.norm.logpdf(residuals, scale=0.5).sum(axis=0)
    models = np.log([comb(9, size - 1) for size in k])
    assert_allclose(path.criterion("gcv"), squares / (1 - k / 40) ** 2)
    assert_allclose(path.criterion("aic"), deviance + 2 * (k + 1))
    assert_allclose(path.criterion("bic", noise_variance=0.25), known + np.log(40) * k)
    assert_allclose(path.criterion("ebic", gamma=0.5), deviance + np.log(40) * (k + 1) + models)
    assert path.select("aic").alpha == path.alphas[path.criterion("aic").argmin()]


@each_l1_ratio
@pytest.mark.parametrize("name", ["gcv", "aic", "bic", "ebic"])
def test_criteria_treat_weights_as_repeats_and_add_over_targets(l1_ratio, name):
    X, y = regression(40, 9)
    weights, options = np.arange(40) % 4, {"alphas": [1, 0.1], "penalty": L1L2(l1_ratio)}
    rows = np.repeat(np.arange(40), weights)
    expected = rc.path(X[rows], y[rows], **options).criterion(name)
    assert_allclose(rc.path(X, y, sample_weight=weights, **options).criterion(name), expected)
    shares = rc.path(X, np.column_stack([y, -y]), sample_weight=weights / 60, **options)
    assert_allclose(shares.criterion(name, n=60), 2 * expected)
    with pytest.raises(ValueError, match="unless you pass n"):
        shares.criterion(name)


def test_a_constant_target_does_not_sway_the_choice():
    X, y = regression(60, 20)
    both = rc.path(X, np.column_stack([y, np.ones(60)]))
    assert both.select("bic").alpha == pytest.approx(rc.path(X, y).select("bic").alpha)


def test_a_saturated_fit_is_never_chosen():
    path = rc.path(*regression(15, 60), [1, 1e-6, 0])
    assert np.isinf([path.criterion(name)[1:] for name in ("gcv", "aic", "bic", "ebic")]).all()
    with pytest.raises(ValueError, match="the criterion must be"):
        path.criterion("cp")


@each_storage
@pytest.mark.parametrize("penalty", ["l1", L1L2(0.5), L2(center=0.01)], ids=str)
@pytest.mark.parametrize("n_targets", [1, 2])
def test_a_path_stops_once_validation_has_stopped_improving(store, penalty, n_targets):
    X, y = regression(260, 50, noise=4)
    y = np.column_stack([y, y + X[:, 0]]) if n_targets == 2 else y
    options = {"eps": 1e-6, "penalty": penalty}
    whole = rc.path(X[:60], y[:60], **options)
    scores = refit_scores(
        X, y, [(np.arange(60), np.arange(60, 260))], whole.alphas, penalty=penalty
    )
    path = rc.path(store(X[:60]), y[:60], validation=(store(X[60:]), y[60:]), patience=7, **options)
    assert len(path) == scores.argmin() + 8 < 100
    assert_allclose(path.validation_scores, scores[: len(path), 0], rtol=1e-7)
    assert_allclose(path.coefs, whole.coefs[: len(path)], atol=1e-7)
    assert path.select("validation").alpha == path.alphas[-8]


def test_patience_does_not_run_out_on_the_null_model():
    X, y = regression(80, 5)
    validation = X[40:], y[40:], np.arange(40), np.ones(40)
    options = {"validation": validation, "scoring": "r2", "patience": 2, "offset": 1}
    path = rc.path(X[:40], y[:40], np.geomspace(1e6, 0.01, 60), **options)
    assert path.validation_scores.min() < -0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"validation": np.ones((4, 3))}, "validation must be"),
        ({"validation": (np.ones((4, 2)), np.ones(4))}, "validation: X has 2 features"),
        ({"validation": (np.ones((4, 3)), np.ones((4, 2)))}, "validation: y has shape"),
        ({"validation": (np.full((4, 3), np.nan), np.ones(4))}, "validation: X contains NaN"),
        ({"validation": (np.ones((4, 3)), np.ones(4)), "offset": 1}, "the fit has an offset"),
        ({"scoring": "r2"}, "scoring needs validation"),
        ({"patience": 0}, "patience must be at least 1"),
    ],
)
def test_bad_validation(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rc.path(*regression(20, 3), **options)


@each_shape
@each_storage
@pytest.mark.parametrize("positive", [False, True])
def test_a_relaxed_path_blends_with_least_squares_on_the_support(shape, store, positive):
    X, y = regression(*shape)
    Y, weights = np.column_stack([y, -y[::-1]]), 1 + np.arange(len(y)) % 3
    options = {"sample_weight": weights, "bounds": (0 if positive else None, None), "eps": 0.03}
    lasso = rc.path(X, Y, 12, standardize=True, **options)
    relaxed = rc.path(store(X), Y, 12, relax=0.25, standardize=True, **options)
    expected = 0.75 * lasso.coefs
    for (i, k), _ in np.ndenumerate(lasso.intercepts):
        if (chosen := lasso.coefs[i, k] != 0).any():
            refit = LinearRegression(positive=positive).fit(X[:, chosen], Y[:, k], weights)
            expected[i, k, chosen] += 0.25 * refit.coef_
    assert_allclose(relaxed.coefs, expected, atol=1e-7)
    residuals = Y[:, None] - relaxed.predict(X)
    assert_allclose(np.average(residuals, 0, weights), 0, atol=1e-9)
    assert_allclose(relaxed.losses, np.average(residuals**2, 0, weights) / 2)
    assert relaxed.converged.all()


@each_shape
def test_cross_validation_chooses_the_blend(shape):
    X, y = regression(4 * shape[0], shape[1])
    result = rc.cross_validate(X, y, 15, cv=KFold(3), eps=0.02, relax=True)
    assert [each.relax for each in result.candidates] == [0, 0.25, 0.5, 0.75, 1]
    for each in result.candidates:
        expected = refit_scores(X, y, KFold(3).split(X), each.alphas, relax=each.relax)
        assert_allclose(each.scores, expected, rtol=1e-7)
    assert result.mean.min() == min(each.mean.min() for each in result.candidates)
    assert result.relax > 0
    assert_allclose(result.path.coefs, rc.path(X, y, result.alphas, relax=result.relax).coefs)
