"""The multi-task drop-ins against scikit-learn's own, and the group lasso against cvxpy."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import regcore as rc
from regcore.penalties import L21, MCP, SCAD, SLOPE, GroupL2, Lq
from tests.problems import each_shape, each_storage, regression
from tests.test_cv_estimators import TIGHT, assert_same_attributes

# These are measured on each solver's own scale.
OWN = "n_iter_", "eps_"
LABELS = np.array(list("cabbcadddeac"))


def tasks(shape, n_targets=3):
    X, y = regression(*shape, noise=2)
    Y = np.column_stack([y, X[:, 0] - y / 2, X[:, 1] + y[::-1]])[:, :n_targets]
    return X, Y, 1.0 + np.arange(len(y)) % 3


@parametrize_with_checks(
    [
        rc.MultiTaskLasso(),
        rc.MultiTaskElasticNet(),
        rc.MultiTaskLassoCV(alphas=10),
        rc.MultiTaskElasticNetCV(alphas=10),
        rc.GroupLasso(),
        rc.GroupLassoCV(alphas=10),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["MultiTaskLasso", "MultiTaskElasticNet"])
@each_shape
@each_storage
@pytest.mark.parametrize(("n_targets", "fit_intercept"), [(1, True), (3, True), (3, False)])
def test_multi_task_fits_match(name, shape, store, n_targets, fit_intercept):
    X, Y, weights = tasks(shape, n_targets)
    options = {"alpha": 0.4, "fit_intercept": fit_intercept}
    ours = getattr(rc, name)(**options, tol=1e-12).fit(store(X), Y, weights)
    theirs = getattr(linear_model, name)(**options, **TIGHT).fit(X, Y, weights)
    assert_same_attributes(ours, theirs, OWN, 1e-6)
    assert np.shape(ours.n_iter_) == ()
    assert 0 <= ours.dual_gap_ <= ours.eps_
    assert_allclose(ours.sparse_coef_.toarray(), theirs.coef_, atol=1e-6, strict=True)
    assert_allclose(ours.predict(store(X)), theirs.predict(X), atol=1e-5, strict=True)


@each_shape
@each_storage
@pytest.mark.parametrize(
    ("name", "options", "n_targets"),
    [
        ("MultiTaskLassoCV", {"alphas": 6, "eps": 0.05}, 3),
        ("MultiTaskLassoCV", {"alphas": [0.5, 1], "cv": 3}, 1),
        ("MultiTaskElasticNetCV", {"alphas": 5, "eps": 0.05, "l1_ratio": [0.3, 0.9]}, 3),
        ("MultiTaskElasticNetCV", {"alphas": [0.5, 2, 1], "fit_intercept": False}, 2),
    ],
    ids=str,
)
def test_multi_task_searches_match(shape, store, name, options, n_targets):
    X, Y, weights = tasks(shape, n_targets)
    ours = getattr(rc, name)(**options, tol=1e-12).fit(store(X), Y, weights)
    theirs = getattr(linear_model, name)(**options, **TIGHT).fit(X, Y, weights)
    assert_same_attributes(ours, theirs, OWN, 1e-5)


@pytest.mark.parametrize("name", ["lasso_path", "enet_path"])
@each_shape
@each_storage
def test_multi_task_paths_match(name, shape, store):
    X, Y, _ = tasks(shape)
    options = {"alphas": 6, "eps": 0.02, "return_n_iter": True}
    options["coef_init"] = np.ones((3, shape[1]))
    ours = getattr(rc, name)(store(X), Y, tol=1e-13, **options)
    theirs = getattr(linear_model, name)(X, Y, **options, **TIGHT)
    for mine, expected in zip(ours[:3], theirs[:3], strict=True):
        assert_allclose(mine, expected, atol=1e-6, strict=True)
    assert np.shape(ours[3]) == np.shape(theirs[3])


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet", "LassoCV", "ElasticNetCV"])
def test_a_target_with_one_axis_is_sent_to_the_plain_estimator(name):
    with pytest.raises(ValueError, match=f"For mono-task outputs, use {name}$"):
        getattr(rc, f"MultiTask{name}")().fit(*regression(20, 4))


@each_storage
@pytest.mark.parametrize("l1_ratio", [0.0, 0.4])
@pytest.mark.parametrize("n_targets", [1, 2])
def test_the_group_lasso_agrees_with_cvxpy(store, l1_ratio, n_targets):
    X, Y, weights = tasks((40, 12), n_targets)
    W, b = cp.Variable((12, n_targets)), cp.Variable((1, n_targets))
    loss = weights @ cp.sum((Y - X @ W - np.ones((40, 1)) @ b) ** 2, axis=1) / (2 * weights.sum())
    members = [np.flatnonzero(label == LABELS) for label in np.unique(LABELS)]
    norms = sum(np.sqrt(len(each)) * cp.norm(W[each], "fro") for each in members)
    objective = loss + 0.7 * ((1 - l1_ratio) * norms + l1_ratio * cp.sum(cp.abs(W)))
    optimum = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)

    model = rc.GroupLasso(0.7, groups=LABELS, l1_ratio=l1_ratio).fit(store(X), Y.squeeze(), weights)
    assert model.coef_.shape == W.value.T.squeeze().shape
    assert 0 < np.count_nonzero(model.coef_) < model.coef_.size
    W.value, b.value = np.atleast_2d(model.coef_).T, np.atleast_2d(model.intercept_)
    assert objective.value - optimum <= model.dual_gap_ + 1e-7 <= 1.1e-6 * optimum


def test_by_default_a_categorical_column_is_a_group():
    X, y = regression(60, 2)
    shade = pd.Categorical(np.array(list("rgb"))[np.argsort(np.argsort(y)) // 20])
    frame = pd.DataFrame({"a": X[:, 0], "shade": shade, "b": X[:, 1]})
    plain = np.column_stack([X[:, 0], np.eye(3)[shade.codes], X[:, 1]])
    expected = rc.GroupLasso(0.05, groups=[0, 1, 1, 1, 2]).fit(plain, y)
    for groups in None, ["x", "y", "z"]:
        model = rc.GroupLasso(0.05, groups=groups).fit(frame, y)
        assert_allclose(model.predict(frame), expected.predict(plain), atol=1e-6)
    assert_allclose(rc.GroupLasso(0.05).fit(X, y).coef_, rc.Lasso(0.05).fit(X, y).coef_, atol=1e-6)


@pytest.mark.parametrize("n_targets", [1, 2])
def test_the_group_search_equals_refits(n_targets):
    X, Y, _ = tasks((60, 12), n_targets)
    y, ratios, alphas = Y.squeeze(), [0.0, 0.6], [1.0, 0.3, 0.03]
    options = {"groups": LABELS, "tol": 1e-12}
    model = rc.GroupLassoCV(l1_ratio=ratios, alphas=alphas, cv=3, **options).fit(X, y)

    def refit(l1_ratio, alpha, rows=slice(None)):
        return rc.GroupLasso(alpha, l1_ratio=l1_ratio, **options).fit(X[rows], y[rows])

    def errors(l1_ratio, alpha):
        return [
            np.mean((y[test] - refit(l1_ratio, alpha, train).predict(X[test])) ** 2)
            for train, test in KFold(3).split(X)
        ]

    expected = np.array([[errors(ratio, alpha) for alpha in alphas] for ratio in ratios])
    assert_allclose(model.mse_path_, expected, rtol=1e-5)
    row, column = divmod(expected.mean(axis=2).argmin(), len(alphas))
    assert (model.l1_ratio_, model.alpha_) == (ratios[row], alphas[column])
    assert_allclose(model.coef_, refit(ratios[row], alphas[column]).coef_, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("name", "options", "keyword"),
    [("GroupLassoCV", {"groups": LABELS}, "row_groups"), ("MultiTaskLassoCV", {}, "groups")],
)
def test_the_rows_labels_reach_the_splitter(name, options, keyword):
    X, Y, _ = tasks((40, 12))
    labels = np.arange(40) % 5

    def search(cv):
        return getattr(rc, name)(alphas=5, cv=cv, **options)

    expected = search(list(GroupKFold(3).split(X, Y, labels))).fit(X, Y).mse_path_
    assert_array_equal(search(GroupKFold(3)).fit(X, Y, **{keyword: labels}).mse_path_, expected)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(search(GroupKFold(3))).fit(X, Y, groups=labels)
    assert_array_equal(pipeline[-1].mse_path_, expected)


@pytest.mark.parametrize(
    ("model", "penalty"),
    [
        (rc.MultiTaskElasticNet(0.1, l1_ratio=0.7), L21(0.7)),
        (rc.GroupLasso(0.1, groups=LABELS), GroupL2(LABELS)),
    ],
    ids=["multi-task", "group"],
)
def test_the_extra_parameters_reach_the_solver(model, penalty):
    X, Y, _ = tasks((40, 12))
    options = {"penalty_factor": np.where(LABELS == "a", 0, 2), "standardize": True}
    model = sklearn.clone(model).set_params(**options).fit(X, Y)
    fit = rc.solve(X, Y, 0.1, penalty=penalty, **options)
    assert_array_equal(model.coef_, fit.coef)
    assert (model.dual_gap_, model.n_iter_) == (fit.gap, fit.n_iter)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), fit.predict(X))


@pytest.mark.parametrize("name", ["MultiTaskLasso", "GroupLasso"])
def test_a_warm_start_resumes_a_fit_that_warned(name):
    X, Y, _ = tasks((50, 400))
    model = getattr(rc, name)(0.05, warm_start=True, max_iter=1)
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(X, Y)
    assert [each.filename for each in caught] == [__file__]
    model.set_params(max_iter=100, tol=1e-10).fit(X, Y)
    assert model.set_params(tol=1e-6).fit(X, Y).n_iter_ == 1


@pytest.mark.parametrize(
    "penalty", [GroupL2(LABELS, 0.2), "l21", "nuclear", SLOPE(), MCP(), SCAD(), Lq(0.5)], ids=str
)
def test_the_general_estimators_take_each_penalty(penalty):
    X, Y, _ = tasks((60, 12))
    classes = np.argsort(np.argsort(Y[:, 0])) // 20
    for model, y, loss in (
        (rc.RegularizedRegressor, Y, "squared"),
        (rc.RegularizedClassifier, classes, "multinomial"),
    ):
        fitted = sklearn.clone(model(penalty=penalty, alpha=0.1)).fit(X, y)
        assert fitted.coef_.any()
        assert_array_equal(fitted.coef_, rc.solve(X, y, 0.1, loss=loss, penalty=penalty).coef)
