"""`cv="loo"` against brute force."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import LeaveOneOut

import regcore as rc
from regcore.penalties import L1L2, L2
from tests.problems import each_shape, each_storage, keywords, refit_scores, regression


def brute_force(X, y, alphas, sample_weight=None, **options):
    """The squared error of each row, from a fit to the others."""
    errors = []
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    for train, test in LeaveOneOut().split(X):
        own = np.where(np.arange(len(y)) == test, 1, weights)
        errors.append(refit_scores(X, y, [(train, test)], alphas, sample_weight=own, **options))
    return np.hstack(errors)


@each_shape
@each_storage
@pytest.mark.parametrize(
    "names", [[], ["sample_weight"], ["offset", "penalty_factor"], ["fit_intercept"]], ids=str
)
def test_ridge_is_exact(shape, store, names):
    X, y = regression(*shape)
    alphas, options = [10, 0.3, 1e-3, 0], keywords(names, *shape) | {"penalty": "l2"}
    result = rc.cross_validate(store(X), y, alphas, cv="loo", **options)
    expected = brute_force(X, y, alphas, **options)
    assert_allclose(result.scores, expected, rtol=1e-7)
    assert_allclose(result.mean, np.average(expected, 1, options.get("sample_weight")), rtol=1e-8)


@each_shape
def test_tikhonov_is_exact_with_several_targets_and_a_dominant_row(shape):
    X, y = regression(*shape)
    Y, differences = np.column_stack([y, y[::-1]]), np.diff(np.eye(shape[1]), axis=0)
    options = {
        "penalty": L2(center=0.1, matrix=differences.T @ differences),
        "sample_weight": np.r_[1e3, 1 + np.arange(1, len(y))],
    }
    result = rc.cross_validate(X, Y, [1, 0.01], cv="loo", **options)
    assert_allclose(result.scores, brute_force(X, Y, [1, 0.01], **options), rtol=1e-7)


def exact_residuals(X, y, alpha):
    """Ridge refits in 60 digits."""
    residuals, (n, p) = [], X.shape
    with mpmath.workdps(60):
        A, b = mpmath.matrix(np.column_stack([np.ones(n), X])), mpmath.matrix(y)
        system = A.T * A + mpmath.diag([0] + [mpmath.mpf(alpha) * (n - 1)] * p)
        for i in range(n):
            row = A[i, :]
            w = mpmath.lu_solve(system - row.T * row, A.T * b - row.T * b[i])
            residuals.append(float(b[i] - (row * w)[0]))
    return np.array(residuals)


@each_storage
@pytest.mark.parametrize(
    "kind",
    ["tall", "square", "wide", "lone", "far lone", "dependent", "twins", "graded", "code", "row"],
)
def test_a_tiny_alpha_on_noiseless_data(store, kind):
    X, y = regression(12, {"square": 11, "wide": 16, "twins": 16}.get(kind, 6), noise=0)
    if "lone" in kind:
        X[:, 0] = np.arange(12) == 0
        X += 1e8 * ("far" in kind)
    if kind == "code":
        X[0, 0] = 99_999_999
    if kind == "row":
        X[0] *= 1e6
    if kind == "dependent":
        X[:, 0] = X[:, 1]
    if kind == "twins":
        X[0], y[0] = X[1], y[1]
    if kind == "graded":
        X *= np.logspace(-7, 7, 6)
    alphas = [1, 1e-8, 1e-15]
    result = rc.cross_validate(store(X), y, alphas, cv="loo", penalty="l2", keep_predictions=True)
    for alpha, predictions in zip(alphas, result.predictions.T, strict=True):
        assert_allclose(
            y - predictions,
            exact_residuals(X, y, alpha),
            rtol=1e-6,
            atol=1e-6 if "far" in kind else 1e-11,
        )


@each_shape
@pytest.mark.parametrize("penalty", ["l2", L1L2(0.01)], ids=str)
def test_a_row_with_a_free_indicator_of_its_own(shape, penalty):
    X, y = regression(*shape)
    X[:, 0] = np.arange(len(y)) == 4
    options = {"penalty": penalty, "penalty_factor": np.arange(shape[1]) > 0}
    result = rc.cross_validate(X, y, [1, 0.1], cv="loo", **options)
    assert_allclose(result.scores[:, 4], brute_force(X, y, [1, 0.1], **options)[:, 4], rtol=1e-6)


@each_shape
@each_storage
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0.003])
@pytest.mark.parametrize("names", [[], ["offset", "penalty_factor", "bounds"]], ids=str)
def test_the_approximation_is_exact_on_rows_that_leave_the_face_alone(
    shape, store, l1_ratio, names
):
    X, y = regression(*shape)
    options = keywords(names, *shape) | {"penalty": L1L2(l1_ratio)}
    result = rc.cross_validate(store(X), y, 12, cv="loo", eps=0.03, **options)
    exact, n_checked = brute_force(X, y, result.alphas, **options), 0
    lower, upper = options.get("bounds", (np.nan, np.nan))
    options.pop("offset", None)

    def face(coefs):
        return np.sign(coefs) + 4 * (coefs == lower) + 8 * (coefs == upper)

    target = y - keywords(names, *shape).get("offset", 0)
    for row, (train, _) in enumerate(LeaveOneOut().split(X)):
        refit = rc.path(X[train], target[train], result.alphas, **options)
        is_same = (face(refit.coefs) == face(result.path.coefs)).all(axis=1)
        assert_allclose(result.scores[is_same, row], exact[is_same, row], rtol=1e-6, atol=1e-9)
        n_checked += is_same.sum()
    assert n_checked > 10


@pytest.mark.parametrize(
    ("shape", "l1_ratio", "eps", "rtol"),
    [
        ((400, 100), 1, 1e-3, 0.03),
        ((400, 100), 0.3, 1e-3, 0.03),
        ((150, 400), 1, 0.03, 0.15),
        ((60, 400), 0.02, 0.003, 0.12),
    ],
)
def test_the_approximation_is_close_to_brute_force(shape, l1_ratio, eps, rtol):
    X, y = regression(*shape, noise=2)
    weights = 1 + np.arange(len(y)) % 3
    options = {"penalty": L1L2(l1_ratio), "eps": eps, "sample_weight": weights}
    approximate = rc.cross_validate(X, y, 25, cv="loo", **options)
    exact = (
        rc.cross_validate(X, y, 25, cv=LeaveOneOut(), **options).scores @ weights / weights.sum()
    )
    assert_allclose(approximate.mean, exact, rtol=rtol)
    assert exact[approximate.index_min] < 1.03 * exact.min()


def test_a_stale_factor_keeps_the_leverages_close():
    X, y = regression(3000, 60, correlation=0.9, noise=5)
    result = rc.cross_validate(X, y, 40, cv="loo", penalty=L1L2(0.1), keep_predictions=True)
    Z = X - X.mean(axis=0)
    for fit, predictions in zip(result.path, result.predictions.T, strict=True):
        chosen = Z[:, fit.coef != 0]
        system = chosen.T @ chosen + 2999 * 0.9 * fit.alpha * np.eye(chosen.shape[1])
        leverages = 1 / 3000 + (chosen * np.linalg.solve(system, chosen.T).T).sum(axis=1)
        expected = (y - fit.predict(X)) / (1 - leverages)
        assert np.mean((y - predictions) ** 2) == pytest.approx(np.mean(expected**2), rel=2e-4)


def test_equal_columns_count_once():
    X, y = regression(50, 6)
    single, double = (rc.cross_validate(Z, y, 10, cv="loo") for Z in (X, np.hstack([X, -X])))
    assert_allclose(double.scores, single.scores, rtol=1e-5, atol=1e-9)


def test_a_scorer_is_given_all_rows_at_once():
    X, y = regression(30, 5)
    options = {"cv": "loo", "penalty": "l2", "keep_predictions": True}
    result = rc.cross_validate(X, y, 4, scoring="neg_mean_absolute_error", **options)
    expected = [[mean_absolute_error(y, predictions)] for predictions in result.predictions.T]
    assert_allclose(result.scores, expected)
    assert result.alpha_1se == result.alpha_min


def test_one_row_cannot_be_left_out():
    with pytest.raises(ValueError, match="needs two rows"):
        rc.cross_validate(*regression(3, 2), cv="loo", sample_weight=[0, 1, 0])


@pytest.mark.parametrize("l1_ratio", [1, 0.99])
@pytest.mark.parametrize(("n_lone", "rtol"), [(1, 1e-6), (25, 0.3)])
def test_rows_with_indicators_of_their_own_are_refitted(l1_ratio, n_lone, rtol):
    X, y = regression(200, 10)
    X, y = np.hstack([X, np.eye(200, n_lone)]), y + 8 * (np.arange(200) < n_lone)
    options = {"penalty": L1L2(l1_ratio), "standardize": True}
    result = rc.cross_validate(X, y, 10, cv="loo", **options)
    exact = brute_force(X, y, result.alphas, **options)
    assert_allclose(result.scores[3:, :n_lone], exact[3:, :n_lone], rtol=rtol)
    assert_allclose(result.mean, exact.mean(axis=1), rtol=0.1)


def test_least_squares_alone_and_a_saturated_lasso():
    X, y = regression(20, 5)
    assert_allclose(
        rc.cross_validate(X, y, [0], cv="loo").scores, brute_force(X, y, [0]), rtol=1e-6
    )
    means = rc.cross_validate(*regression(12, 80), [1, 1e-6], cv="loo").mean
    assert means[0] < means[1] == np.inf


@each_storage
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0.05])
def test_rare_levels_are_not_carried_through_zero(store, l1_ratio):
    rng = np.random.default_rng(0)
    levels = np.r_[rng.integers(0, 10, 120), np.arange(10, 40)]
    X, y = np.eye(40)[levels], rng.standard_normal(40)[levels] + 0.7 * rng.standard_normal(150)
    result = rc.cross_validate(store(X), y, 8, cv="loo", penalty=L1L2(l1_ratio))
    exact = brute_force(X, y, result.alphas, penalty=L1L2(l1_ratio))
    assert_allclose(result.mean, exact.mean(axis=1), rtol=0.05)


def test_a_scorer_that_copies_the_rows_still_gets_left_out_predictions():
    X, y = regression(30, 5)

    def scorer(model, X, y):
        return -mean_absolute_error(y, model.predict(X.copy()))

    options = {"cv": "loo", "penalty": "l2", "offset": np.cos(np.arange(30))}
    named = rc.cross_validate(X, y, 4, scoring="neg_mean_absolute_error", **options)
    assert_allclose(rc.cross_validate(X, y, 4, scoring=scorer, **options).scores, named.scores)


@each_storage
def test_equal_rows_of_wide_data_stay_with_the_row_gram(store):
    X, y = regression(12, 16)
    X = np.round(8 * X)
    X[0], X[2] = X[1], (X[3] + X[4]) / 2
    alphas = [1, 1e-8, 1e-13]
    result = rc.cross_validate(store(X), y, alphas, cv="loo", penalty="l2", keep_predictions=True)
    assert set(result.path.methods) == {"row_gram"}
    for alpha, predictions in zip(alphas, result.predictions.T, strict=True):
        assert_allclose(y - predictions, exact_residuals(X, y, alpha), rtol=1e-6)
