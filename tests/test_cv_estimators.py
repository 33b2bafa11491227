"""`LassoCV`, `ElasticNetCV`, `Ridge` and `RidgeCV`, against scikit-learn's own."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import regcore as rc
from tests.problems import each_shape, each_storage, regression

TIGHT = {"tol": 1e-13, "max_iter": 100_000}
each_weighting = pytest.mark.parametrize("weighted", [False, True])


def assert_same_attributes(ours, theirs, ignored=("n_iter_", "solver_"), tolerance=1e-7):
    for name, expected in vars(theirs).items():
        if name.endswith("_") and name not in ignored:
            assert np.shape(getattr(ours, name)) == np.shape(expected), name
            assert_allclose(getattr(ours, name), expected, tolerance, tolerance, err_msg=name)


def data(shape, weighted, n_targets=None):
    X, y = regression(*shape, noise=2)
    y = np.column_stack([y, X[:, 0] - y[::-1], X[:, 1]])[:, :n_targets] if n_targets else y
    return X, y, 1 + np.arange(len(y)) % 3 if weighted else None


@each_shape
@each_storage
@each_weighting
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {"alphas": 12, "eps": 0.03}),
        ("LassoCV", {"alphas": 12, "eps": 0.03, "positive": True, "fit_intercept": False}),
        ("LassoCV", {"alphas": [0.2], "cv": 3}),
        ("ElasticNetCV", {"alphas": 8, "eps": 0.03, "l1_ratio": [0.2, 0.9]}),
        ("ElasticNetCV", {"alphas": [0.1, 2, 0.5], "l1_ratio": [0.2, 0.9]}),
    ],
    ids=str,
)
def test_lasso_and_elastic_net_cv(shape, store, weighted, name, options):
    X, y, weights = data(shape, weighted)
    ours = getattr(rc, name)(**options).fit(store(X), y, weights)
    assert_same_attributes(ours, getattr(linear_model, name)(**options, **TIGHT).fit(X, y, weights))


def test_the_one_standard_error_rule():
    X, y = regression(80, 30, noise=3)
    least, simplest = (rc.LassoCV(rule=rule).fit(X, y) for rule in ("min", "1se"))
    mean, se = least.mse_path_.mean(axis=1), least.mse_path_.std(axis=1, ddof=1) / np.sqrt(5)
    assert simplest.alpha_ == least.alphas_[mean <= (mean + se)[mean.argmin()]].max() > least.alpha_
    assert_allclose(simplest.coef_, rc.Lasso(simplest.alpha_).fit(X, y).coef_, atol=1e-9)
    with pytest.raises(ValueError, match="rule must be 'min' or '1se'"):
        rc.LassoCV(rule="2se").fit(X, y)


def test_ridge_among_the_ratios_and_leave_one_out():
    X, y = regression(40, 10)
    model = rc.ElasticNetCV(l1_ratio=[0, 1], cv="loo").fit(X, y)
    assert np.isfinite(model.alphas_).all()
    assert model.mse_path_.shape == (2, 100, 40)


@pytest.mark.parametrize("name", ["LassoCV", "RidgeCV"])
def test_groups_are_routed_to_the_splitter(name):
    X, y = regression(40, 10)
    groups, Z = np.arange(40) % 5, StandardScaler().fit_transform(X)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), getattr(rc, name)(cv=GroupKFold(3)))
        pipeline.fit(X, y, groups=groups)
    expected = getattr(rc, name)(cv=list(GroupKFold(3).split(X, y, groups))).fit(Z, y)
    assert_allclose(pipeline[-1].coef_, expected.coef_)


@each_shape
@each_storage
@each_weighting
@pytest.mark.parametrize(("n_targets", "alpha"), [(None, 2), (1, 2), (3, 2), (3, [0.1, 5, 300])])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}], ids=str)
def test_ridge(shape, store, weighted, n_targets, alpha, options):
    X, y, weights = data(shape, weighted, n_targets)
    ours = rc.Ridge(alpha, **options).fit(store(X), y, weights)
    theirs = linear_model.Ridge(alpha, tol=1e-15, **options).fit(X, y, weights)
    assert_same_attributes(ours, theirs, tolerance=2e-5 if "positive" in options else 1e-9)
    assert ours.predict(store(X)).shape == theirs.predict(X).shape


@each_shape
@each_storage
@each_weighting
@pytest.mark.parametrize("n_targets", [None, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"store_cv_results": True, "fit_intercept": False},
        {"store_cv_results": True, "alpha_per_target": True},
        {"alpha_per_target": True, "scoring": "r2"},
        {"store_cv_results": True, "scoring": "neg_mean_absolute_error"},
        {"cv": 3},
        {"cv": 4, "scoring": "neg_mean_squared_error"},
    ],
    ids=str,
)
def test_ridge_cv(shape, store, weighted, n_targets, options):
    X, y, weights = data(shape, weighted, n_targets)
    # A few alphas get a factor each, and more share a spectrum.
    alphas = [30, 0.1, 1000, 3, 200][: 3 if store is np.asfortranarray else 5]
    ours = rc.RidgeCV(alphas, **options).fit(store(X), y, weights)
    # With one target the option means nothing, and scikit-learn fails if there is a scorer too.
    options = options if n_targets else options | {"alpha_per_target": False}
    assert_same_attributes(ours, linear_model.RidgeCV(alphas, **options).fit(X, y, weights))


def test_scorers_that_take_no_weights():
    X, y, weights = data((40, 5), weighted=True)
    options = {"cv": 3, "scoring": "neg_max_error"}
    with pytest.warns(UserWarning, match="sample_weight"):
        theirs = linear_model.RidgeCV(**options).fit(X, y, weights)
    with pytest.warns(UserWarning, match="not weighted"):
        assert_same_attributes(rc.RidgeCV(**options).fit(X, y, weights), theirs)
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = get_scorer("r2").set_score_request(sample_weight=False)
        ours, theirs = (m.RidgeCV(scoring=scorer).fit(X, y, weights) for m in (rc, linear_model))
    assert_same_attributes(ours, theirs)


def test_splitters_and_scorers_see_the_frame_and_the_alpha():
    X, y = regression(30, 2)
    frame = pd.DataFrame(X, columns=["a", "b"], index=np.arange(30) % 3)

    class ByIndex(GroupKFold):
        def split(self, X, y=None, groups=None):
            return super().split(X, y, X.index)

    def scorer(model, X, y):
        return -np.abs(model.predict(X) - y + X["a"]).mean() - 0.1 * model.alpha

    ours, theirs = (m.RidgeCV(cv=ByIndex(3), scoring=scorer) for m in (rc, linear_model))
    assert_same_attributes(ours.fit(frame, y), theirs.fit(frame, y), ["feature_names_in_"])


def test_an_alpha_at_which_the_scorer_fails_is_passed_over():
    X, y = regression(60, 3)
    model = rc.RidgeCV([0.01, 1e5], cv=3, scoring="neg_mean_poisson_deviance")
    with pytest.warns(UserWarning, match="scoring failed at 1 alphas"):
        assert model.fit(X, np.exp(y)).alpha_ == 1e5
    with pytest.raises(ValueError, match="non-negative y"):
        model.fit(X, -np.exp(y))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (rc.Ridge([1, 2]), "alpha has 2 values, but y has 1 targets"),
        (rc.Ridge(-1), "alpha must be non-negative"),
        (rc.RidgeCV([]), "alphas must be a number or a non-empty vector"),
        (rc.RidgeCV([1, np.nan]), "alphas contains NaN"),
        (rc.RidgeCV(cv=3, alpha_per_target=True), "incompatible"),
        (rc.ElasticNetCV(l1_ratio=[0.5, 2]), "l1_ratio must be from 0 to 1"),
    ],
    ids=str,
)
def test_bad_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*regression(20, 3))


@each_shape
@pytest.mark.parametrize("alpha", [1e-12, 2])
def test_ridge_cv_at_one_alpha_with_zero_weights_and_a_lone_row(shape, alpha):
    X, y = regression(*shape)
    X[:, 0], weights = np.arange(len(y)) == 1, np.arange(len(y)) % 3
    options = {"scoring": "r2", "store_cv_results": True}
    found = rc.RidgeCV([alpha], **options).fit(X, y, weights).cv_results_[:, 0]
    for i, left_out in enumerate(np.eye(len(y))):
        refit = rc.Ridge(alpha).fit(X, y, weights * (1 - left_out))
        assert found[i] == pytest.approx(refit.predict(X[[i]])[0], rel=1e-7)
