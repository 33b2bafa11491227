"""The drop-ins, against scikit-learn's own."""

import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import regcore as rc
from tests.problems import each_shape, each_storage, keywords, regression

TIGHT = {"tol": 1e-13, "max_iter": 100_000}
each_estimator = pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])


@parametrize_with_checks(
    [
        rc.Lasso(),
        rc.ElasticNet(),
        rc.ElasticNet(0.01, standardize=True),
        rc.LassoCV(),
        rc.ElasticNetCV(l1_ratio=[0.5, 1], alphas=20, rule="1se"),
        rc.Ridge(),
        rc.RidgeCV(),
        rc.RidgeCV(cv=3),
        rc.BestSubset(time_limit=np.inf),
        rc.BestSubset(2, ridge=0.01, time_limit=np.inf),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "name",
    [
        "Lasso",
        "LassoCV",
        "ElasticNet",
        "ElasticNetCV",
        "MultiTaskLasso",
        "MultiTaskLassoCV",
        "MultiTaskElasticNet",
        "MultiTaskElasticNetCV",
        "Ridge",
        "RidgeCV",
        "lasso_path",
        "enet_path",
    ],
)
def test_every_parameter_of_the_original_is_there(name):
    ours, theirs = (inspect.signature(getattr(module, name)) for module in (rc, linear_model))
    assert theirs.parameters.keys() <= ours.parameters.keys()
    for parameter in theirs.parameters.keys() - {"tol", "alphas", "n_alphas"}:
        assert ours.parameters[parameter].default == theirs.parameters[parameter].default


@each_estimator
@each_shape
@each_storage
@pytest.mark.parametrize("options", [{}, {"positive": True}, {"fit_intercept": False}])
@pytest.mark.parametrize("n_targets", [None, 1, 2])
def test_fitted_attributes_match(name, shape, store, options, n_targets):
    X, y = regression(*shape)
    y = np.column_stack([y, -y[::-1]])[:, :n_targets] if n_targets else y
    weights = 1 + np.arange(len(y)) % 3
    ours = getattr(rc, name)(0.2, **options).fit(store(X), y, weights)
    theirs = getattr(linear_model, name)(0.2, **options, **TIGHT).fit(X, y, weights)
    for attribute in "coef_", "intercept_", "dual_gap_", "n_features_in_":
        assert np.shape(getattr(ours, attribute)) == np.shape(getattr(theirs, attribute))
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=1e-8)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert_allclose(ours.sparse_coef_.toarray(), theirs.sparse_coef_.toarray(), atol=1e-8)
    assert_allclose(ours.predict(store(X)), theirs.predict(X), atol=1e-8, strict=True)


@pytest.mark.parametrize("name", ["lasso_path", "enet_path"])
@each_shape
@each_storage
@pytest.mark.parametrize(
    "options", [{"alphas": 6, "eps": 0.02}, {"alphas": [0.1, 1, 0.5], "positive": True}]
)
def test_paths_match(name, shape, store, options):
    X, y = regression(*shape)
    ours = getattr(rc, name)(store(X), y, return_n_iter=True, **options)
    theirs = getattr(linear_model, name)(X, y, return_n_iter=True, **options, **TIGHT)
    for mine, expected in zip(ours[:3], theirs[:3], strict=True):
        assert_allclose(mine, expected, atol=1e-8, strict=True)
    assert len(ours[3]) == len(theirs[3])


def test_paths_refuse_what_the_originals_do():
    X, y = regression(20, 4)
    with pytest.raises(ValueError, match="positive=True is not allowed for multi-output"):
        rc.lasso_path(X, np.column_stack([y, y]), positive=True)
    with pytest.raises(ValueError, match="unexpected parameters: tolerance"):
        rc.enet_path(X, y, tolerance=1)


def test_the_extra_parameters_reach_the_solver():
    X, y = regression(40, 10)
    options = keywords(["penalty_factor", "bounds", "standardize"], 40, 10)
    assert_array_equal(
        rc.Lasso(0.1, **options).fit(X, y).coef_, rc.solve(X, y, 0.1, **options).coef
    )
    both = rc.Lasso(0.1, positive=True, bounds=(-1, 0.2)).fit(X, y)
    assert_array_equal(both.coef_, rc.solve(X, y, 0.1, bounds=(0, 0.2)).coef)


@each_estimator
def test_grid_search_over_a_pipeline(name):
    X, y = regression(60, 30)
    grid = {f"{name.lower()}__alpha": [1, 0.1, 0.01]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), estimator), grid).fit(X, y).cv_results_
        for estimator in (getattr(rc, name)(), getattr(linear_model, name)(**TIGHT))
    )
    assert_allclose(ours["mean_test_score"], theirs["mean_test_score"], rtol=1e-8)


def test_a_warm_start_leaves_earlier_results_alone_and_allows_a_new_shape():
    X, y = regression(50, 400)
    model = rc.Lasso(0.05, warm_start=True).fit(X, y)
    earlier, copy = model.coef_, model.coef_.copy()
    assert model.fit(X, y).n_iter_ == 1
    model.set_params(alpha=0.02).fit(X, y)
    assert_array_equal(earlier, copy)
    assert_array_equal(model.fit(X[:, :9], y).coef_, rc.solve(X[:, :9], y, 0.02).coef)


def test_feature_names_follow_the_last_fit():
    X, y = regression(20, 2)
    model = rc.Lasso(0.1).fit(pd.DataFrame(X, columns=["a", "b"]), y)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(pd.DataFrame(X, columns=["b", "a"]))
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_a_path_takes_the_switches_of_the_originals_algorithm():
    X, y = regression(20, 5)
    found = rc.enet_path(X, y, alphas=[0.1], do_screening=False, early_stopping=False)[1]
    assert_allclose(found, linear_model.enet_path(X, y, alphas=[0.1], **TIGHT)[1], atol=1e-9)


def test_a_warm_start_from_edited_coefficients_names_them():
    model = rc.Lasso(0.1, warm_start=True).fit(*regression(20, 5))
    model.coef_[0] = np.nan
    with pytest.raises(ValueError, match="coef_ that warm_start begins from contains NaN"):
        model.fit(*regression(20, 5))


@pytest.mark.parametrize("kind", [rc.LogisticRegression, rc.LogisticRegressionCV, rc.LinearSVC])
def test_a_class_weight_of_zero_leaves_the_class_out(kind):
    X, y = regression(60, 4)
    y, weights = np.take(list("abc"), y.argsort().argsort() // 20), 1 + np.arange(60) % 3
    model = kind(class_weight={"a": 2, "c": 0}).fit(X, y, weights)
    other = kind(class_weight={"a": 2}).fit(X, y, weights * (y != "c"))
    assert model.classes_.tolist() == ["a", "b"]
    assert_allclose(model.coef_, other.coef_)
