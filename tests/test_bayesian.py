"""`BayesianRidge`, against scikit-learn and against the definitions in high precision."""

import io
import pickle
import tracemalloc

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import regcore as rc
from tests.problems import each_storage, regression, sparse_regression

TIGHT = {"tol": 1e-13, "max_iter": 20_000, "compute_score": True}
FLAT = {"alpha_1": 0, "alpha_2": 0, "lambda_1": 0, "lambda_2": 0}
each_shape = pytest.mark.parametrize("shape", [(60, 12), (25, 60)], ids=["tall", "wide"])


def factor_model(n, p, seed=0):
    """A few strong directions, so that the noise shows even if X is wide."""
    rng = np.random.default_rng(seed)
    hidden = rng.standard_normal((n, 3))
    X = hidden @ rng.standard_normal((3, p)) + 0.3 * rng.standard_normal((n, p)) + 1
    return X, hidden.sum(axis=1) + rng.standard_normal(n)


def assert_same_model(ours, theirs, X, rtol=1e-7):
    for name in "alpha_", "lambda_", "coef_", "intercept_", "sigma_", "X_offset_", "X_scale_":
        expected = getattr(theirs, name)
        assert np.shape(getattr(ours, name)) == np.shape(expected)
        assert_allclose(getattr(ours, name), expected, rtol=0, atol=rtol * np.abs(expected).max())
    expected = theirs.predict(sparse.csr_array(X).toarray(), return_std=True)
    assert_allclose(ours.predict(X, return_std=True), expected, rtol=rtol, atol=rtol)


def assert_exact(model, X, y, rtol):
    """At the model's precisions: the posterior, the evidence, and that its gradient vanishes."""
    (n, p), new = X.shape, np.vstack([X[:3], 2 * X[3] - np.roll(X[4], 1)])
    with mpmath.workdps(90):
        exact = np.vectorize(mpmath.mpf, [object])
        centres = exact(X).sum(axis=0) / n
        Z, target = exact(X) - centres, exact(y) - exact(y).sum() / n
        noise, prior, small = mpmath.mpf(model.alpha_), mpmath.mpf(model.lambda_), 1e-6
        precision = mpmath.matrix((Z.T @ Z * noise + np.eye(p, dtype=int) * prior).tolist())
        sigma = np.array((precision**-1).tolist())
        w = sigma @ (Z.T @ target) * noise
        misfit, df = ((target - Z @ w) ** 2).sum(), p - prior * sigma.trace()
        score = p * mpmath.log(prior) + n * mpmath.log(noise / 2 / mpmath.pi)
        score -= noise * misfit + prior * (w @ w) + mpmath.log(mpmath.det(precision))
        score = score / 2 + small * (mpmath.log(prior * noise) - prior - noise)
        best = (n - df + 2 * small) / (misfit + 2 * small), (df + 2 * small) / (w @ w + 2 * small)
        variances = ((exact(new) - centres) @ sigma * (exact(new) - centres)).sum(
            axis=1
        ) + 1 / noise
    sigma, deviations = sigma.astype(float), np.sqrt(sigma.diagonal().astype(float))
    assert_allclose([model.alpha_, model.lambda_], np.array(best, float), rtol=rtol)
    assert model.scores_[-1] == pytest.approx(float(score), abs=n * rtol)
    assert_allclose(model.coef_ / deviations, w.astype(float) / deviations, rtol=rtol, atol=rtol)
    assert np.abs((model.sigma_ - sigma) / deviations / deviations[:, None]).max() < rtol
    assert_allclose(model.predict(new, True)[1] ** 2, variances.astype(float), rtol=rtol)


@parametrize_with_checks([rc.BayesianRidge()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_parameters_are_the_originals():
    assert rc.BayesianRidge(tol=1e-3).get_params() == linear_model.BayesianRidge().get_params()


@each_shape
@each_storage
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fit_intercept": False},
        {"alpha_1": 2, "alpha_2": 3, "lambda_1": 0.5, "lambda_2": 0.1},
        {"alpha_init": 0.1, "lambda_init": 30},
    ],
)
def test_it_matches_a_tightly_converged_original(shape, store, is_weighted, options):
    X, y = factor_model(*shape)
    weights = np.arange(len(y)) % 4 / 2 if is_weighted else None
    X[:, 2], X[:, 3] = 5, 0
    options = {"alpha_init": 1, "lambda_init": 100} | options if shape[0] < shape[1] else options
    ours = rc.BayesianRidge(compute_score=True, **options).fit(store(X), y, weights)
    theirs = linear_model.BayesianRidge(**options, **TIGHT).fit(X, y, weights)
    assert_same_model(ours, theirs, store(np.vstack([X[:5], factor_model(*shape, 1)[0]])))
    assert len(ours.scores_) == ours.n_iter_ + 1 < 12
    assert_allclose(ours.scores_[[0, -1]], theirs.scores_[[0, -1]], rtol=1e-9)


@pytest.mark.parametrize(("name", "n_features"), [("diabetes", 10), ("riboflavin", 300)])
def test_real_data(dataset, name, n_features):
    data = dataset(name)
    X, y = data["X"][:, :n_features].astype(float) + 1, data["y"].astype(float)
    theirs = linear_model.BayesianRidge(**TIGHT | {"tol": 1e-10}).fit(X, y)
    assert_same_model(rc.BayesianRidge().fit(X, y), theirs, X, 1e-6)


def awkward(name):
    X, y = regression(9, 14) if "wide" in name else regression(30, 6)
    if "scales" in name:
        X *= np.geomspace(1e-6, 1e9, X.shape[1])
    if "means" in name:
        X += 1e8
    if "equal columns" in name:
        X[:, 1] = X[:, 0]
    if "equal rows" in name:
        X[1], y[1] = X[0], y[0]
    if "powers" in name:
        X = np.vander(np.linspace(1, 30, 30), 9)[:, :-1].copy()
    if "noiseless" in name:
        y = 1e4 * X.sum(axis=1)
    if "close" in name:
        X[:, 1] = X[:, 0] + 1e-8 * np.cos(np.arange(30))
        y += 5 * np.cos(np.arange(30))
    return X, y


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    "name",
    [
        "scales",
        "means",
        "equal columns",
        "equal columns, scales",
        "powers",
        "noiseless",
        "close",
        "wide",
        "wide, scales",
        "wide, means",
        "wide, equal rows",
        "wide, equal rows, noiseless",
    ],
)
def test_awkward_data_against_high_precision(name, store):
    X, y = awkward(name)
    assert_exact(rc.BayesianRidge(compute_score=True).fit(store(X), y), X, y, 2e-6)


@pytest.mark.parametrize("x_scale", [1e-60, 1e-6, 1e6, 1e60])
@pytest.mark.parametrize("y_scale", [1e-60, 1, 1e60])
def test_without_hyperpriors_the_units_do_not_matter(x_scale, y_scale):
    X, y = regression(60, 12)
    theirs = linear_model.BayesianRidge(**FLAT, **TIGHT).fit(X, y)
    ours = rc.BayesianRidge(**FLAT).fit(X * x_scale, y * y_scale)
    assert_allclose(ours.coef_ * x_scale / y_scale, theirs.coef_, rtol=1e-9)
    assert ours.alpha_ * y_scale**2 == pytest.approx(theirs.alpha_, rel=1e-9)
    assert ours.lambda_ * (y_scale / x_scale) ** 2 == pytest.approx(theirs.lambda_, rel=1e-9)


@pytest.mark.parametrize(("x_scale", "y_scale"), [(1e100, 1), (1e-100, 1), (1e-100, 1e-100)])
def test_hyperpriors_far_from_the_data(x_scale, y_scale):
    X, y = regression(30, 6)
    X, y = X * x_scale, y * y_scale
    assert_exact(rc.BayesianRidge(compute_score=True).fit(X, y), X, y, 1e-8)


def test_it_leaves_a_poor_maximum_unless_told_to_start_there():
    X, y = regression(60, 12)
    X /= 1e7
    stuck = linear_model.BayesianRidge(**TIGHT).fit(X, y)
    best = linear_model.BayesianRidge(lambda_init=1e-14, **TIGHT | {"tol": 1e-5}).fit(X, y)
    assert best.scores_[-1] > stuck.scores_[-1] + 10
    assert_same_model(rc.BayesianRidge().fit(X, y), best, X)
    assert_same_model(rc.BayesianRidge(lambda_init=1).fit(X, y), stuck, X, 1e-6)


def test_it_does_not_move_to_a_maximum_that_gives_up_the_small_columns():
    n_higher = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((20, 6))
        y = X.sum(axis=1) + rng.standard_normal(20)
        X[:, 0] *= 1e3
        theirs = linear_model.BayesianRidge(**TIGHT).fit(X, y)
        shrunk = rc.BayesianRidge(compute_score=True, lambda_init=1e7).fit(X, y)
        n_higher += shrunk.scores_[-1] > theirs.scores_[-1] + 0.1
        assert_allclose(rc.BayesianRidge().fit(X, y).coef_, theirs.coef_, rtol=1e-5)
    assert n_higher


def test_it_does_not_move_to_the_maximum_that_centring_raises():
    X, y = factor_model(25, 30)
    X /= 10
    theirs = linear_model.BayesianRidge(tol=1e-8, max_iter=20_000).fit(X, y * 1e3)
    ours = rc.BayesianRidge(compute_score=True, alpha_2=1e-60).fit(X, y * 1e3)
    false = rc.BayesianRidge(compute_score=True, alpha_2=1e-60, alpha_init=1e9).fit(X, y * 1e3)
    assert false.scores_[-1] > ours.scores_[-1]
    assert_same_model(ours, theirs, X)
    assert rc.BayesianRidge().fit(X, y * 1e30).alpha_ * 1e54 == pytest.approx(ours.alpha_, rel=1e-4)


@each_shape
def test_whole_weights_equal_repeated_rows(shape):
    X, y = factor_model(*shape)
    counts = np.arange(len(y)) % 4
    repeated = rc.BayesianRidge().fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same_model(rc.BayesianRidge().fit(X, y, counts), repeated, X, 1e-6)


@pytest.mark.parametrize(
    ("X", "y"),
    [(np.eye(5, 2), np.full(5, 3.0)), (np.ones((5, 2)), np.arange(5.0)), (np.ones((1, 2)), [3.0])],
    ids=["constant y", "constant X", "one row"],
)
def test_degenerate_data_give_the_null_model(X, y):
    theirs = linear_model.BayesianRidge(**TIGHT).fit(X, y)
    ours = rc.BayesianRidge(compute_score=True).fit(X, y)
    assert_array_equal(ours.coef_, 0)
    assert ours.intercept_ == pytest.approx(np.mean(y))
    assert ours.scores_[-1] >= theirs.scores_[-1] - 1e-9
    assert np.isfinite(ours.predict(2 * X, return_std=True)).all()


def test_a_target_that_x_cannot_explain_needs_no_hyperprior():
    model = rc.BayesianRidge(**FLAT).fit([[1], [-1], [1], [-1]], [1, 1, -1, -1.1])
    assert abs(model.coef_[0]) < 1e-15
    assert model.alpha_ == pytest.approx(1 / np.var([1, 1, -1, -1.1]))


def test_it_warns_if_it_stops_short_or_there_is_no_maximum(capsys):
    X, y = regression(60, 12)
    with pytest.warns(ConvergenceWarning, match="max_iter=1 was reached"):
        rc.BayesianRidge(max_iter=1).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="without bound"):
        rc.BayesianRidge(**FLAT, alpha_init=1e12).fit(X[:8], y[:8])
    assert rc.BayesianRidge(tol=0, verbose=True).fit(X, y).n_iter_ < 60
    assert "maximum" in capsys.readouterr().out


@each_shape
@each_storage
def test_a_pickle_is_plain_and_owns_its_data(shape, store):
    class Strict(pickle.Unpickler):
        def find_class(self, module, name):
            assert module == "regcore" or module.startswith("numpy")
            return super().find_class(module, name)

    X, y = factor_model(*shape)
    given = store(X.copy())
    model = rc.BayesianRidge().fit(given, y)
    assert_array_equal(sparse.csr_array(given).toarray(), X)
    size, expected, sigma = len(pickle.dumps(model)), model.predict(X, True), model.sigma_
    given *= 2
    assert len(pickle.dumps(model)) == size
    loaded = Strict(io.BytesIO(pickle.dumps(model))).load()
    assert_allclose(loaded.predict(X, True), expected, rtol=1e-12)
    assert_allclose(loaded.sigma_, sigma, atol=1e-15)
    assert model.fit(X[:, :3], y).sigma_.shape == (3, 3)


@pytest.mark.unsanitised
def test_wide_sparse_data_stay_sparse():
    X, y = sparse_regression(400, 200_000, 200)
    rows = np.append(np.arange(399), 0)
    tracemalloc.start()
    try:
        model = rc.BayesianRidge().fit(X[rows], y)
        assert np.isfinite(model.predict(X[:5], return_std=True)).all()
        assert tracemalloc.get_traced_memory()[1] < 120e6
    finally:
        tracemalloc.stop()


def test_frames_float32_and_a_column_of_targets():
    X, y = regression(30, 3)
    X = X.astype(np.float32)
    frame, expected = pd.DataFrame(X, columns=list("abc")), rc.BayesianRidge().fit(X.tolist(), y)
    with pytest.warns(DataConversionWarning):
        model = rc.BayesianRidge().fit(frame, y[:, None])
    assert model.feature_names_in_.tolist() == list("abc")
    assert_allclose(model.predict(frame, True), expected.predict(X, True), rtol=1e-10)


@pytest.mark.parametrize(
    ("options", "y", "error", "message"),
    [
        ({"alpha_1": -1}, [1, 2, 4], ValueError, "alpha_1 must be finite and non-negative"),
        ({"lambda_init": "1"}, [1, 2, 4], TypeError, "lambda_init must be a number"),
        ({"max_iter": 0}, [1, 2, 4], ValueError, "max_iter must be at least 1"),
        ({"tol": np.nan}, [1, 2, 4], ValueError, "tol must be"),
        ({}, np.eye(3), ValueError, "y must be one target"),
        ({}, [1, 2, np.inf], ValueError, "y contains infinity"),
        ({"alpha_2": 0}, [1, 1, 1], ValueError, "y is constant"),
    ],
)
def test_bad_input(options, y, error, message):
    with pytest.raises(error, match=message):
        rc.BayesianRidge(**options).fit(np.eye(3, 1), y)
