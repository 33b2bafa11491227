"""The classifiers and GLM estimators, against scikit-learn's."""

import warnings
from inspect import signature

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context, linear_model, neural_network, svm
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import regcore as rc
from regcore.penalties import L1L2
from tests import glms

TIGHT = {"tol": 1e-12, "max_iter": 100_000}
each_kind = pytest.mark.parametrize("name", ["logistic", "multinomial"])


@parametrize_with_checks(
    [
        rc.LogisticRegression(),
        rc.LogisticRegression(l1_ratio=0.5),
        rc.LogisticRegressionCV(),
        rc.LinearSVC(),
        rc.LinearSVC(loss="hinge"),
        rc.PoissonRegressor(),
        rc.GammaRegressor(),
        rc.TweedieRegressor(),
        rc.TweedieRegressor(power=1.5),
        rc.RegularizedRegressor(alpha=[0.1, 0.01]),
        rc.RegularizedRegressor(rc.losses.Huber(), "l2", 0.01),
        rc.RegularizedClassifier(penalty="l2", alpha=[0.1, 0.01]),
        rc.RegularizedClassifier("squared_hinge", "l2", 0.01),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in rc.__all__
        if any(name in module.__all__ for module in (linear_model, neural_network, svm))
    ],
)
def test_a_drop_in_takes_every_parameter_of_scikit_learns(name):
    theirs = (vars(linear_model) | vars(neural_network) | vars(svm))[name]
    ours = signature(getattr(rc, name)).parameters
    assert signature(theirs).parameters.keys() - {"params"} <= ours.keys()


def quietly(model, *data):
    with warnings.catch_warnings(action="ignore"):
        return model.fit(*data)


def labelled(name, n=90, p=5):
    X, y = glms.problem(name, n, p)
    return X, np.array(["ant", "bee", "cat"])[y], 1.0 + np.arange(n) % 3


@each_kind
@pytest.mark.parametrize(
    "options",
    [
        {"solver": "newton-cg"},
        {"solver": "newton-cg", "C": 0.03, "class_weight": "balanced", "fit_intercept": False},
        {"solver": "newton-cg", "C": np.inf, "class_weight": {"bee": 3}},
        {"solver": "newton-cg", "alpha": 0},
        {"solver": "saga", "alpha": 10, "l1_ratio": 0.4},
    ],
    ids=str,
)
def test_logistic_regression(name, options):
    X, y, weights = labelled(name)
    ours = rc.LogisticRegression(**options).fit(X, y, weights)
    theirs = quietly(linear_model.LogisticRegression(**options, **TIGHT), X, y, weights)
    for attribute in "coef_", "intercept_", "n_iter_":
        assert getattr(ours, attribute).shape == getattr(theirs, attribute).shape
    for method in "predict_proba", "predict_log_proba", "decision_function":
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-5)
    assert ours.solver_ == "newton-cd"
    assert (ours.sparsify().predict(X) == theirs.predict(X)).all()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"penalty": "l1", "solver": "liblinear"}, {"l1_ratio": 1}),
        ({"penalty": "l2", "l1_ratio": None}, {}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, {"l1_ratio": 0.3}),
        ({"penalty": None}, {"C": np.inf}),
    ],
)
def test_penalty_by_name(old, new):
    X, y, _ = labelled("logistic")
    assert_allclose(*(rc.LogisticRegression(**each).fit(X, y).coef_ for each in (old, new)))


@each_kind
@pytest.mark.parametrize(
    "options",
    [
        {"alphas": 3},
        {"alphas": [5, 0.2, 100], "refit": False},
        {"Cs": [0.01, 0.2, 5], "refit": False},
        {"Cs": [0.01, 0.2, 5], "scoring": "accuracy", "use_legacy_attributes": True},
        {"alphas": [3, 30], "l1_ratios": (0.2, 0.8), "solver": "saga"},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Cs?_ was deprecated:FutureWarning")
def test_logistic_regression_cv(name, options):
    X, y, weights = labelled(name)
    options = {"scoring": "neg_log_loss", "cv": 3, "solver": "newton-cg"} | options
    ours = rc.LogisticRegressionCV(**options).fit(X, y, weights)
    theirs = quietly(linear_model.LogisticRegressionCV(**options, **TIGHT), X, y, weights)
    grid = "alpha_", "alphas_", "C_", "Cs_", "l1_ratio_"
    for attribute in *grid, "scores_", "coefs_paths_", "coef_", "intercept_":
        found, expected = getattr(ours, attribute), getattr(theirs, attribute)
        if isinstance(expected, dict):
            found, expected = ([each[label] for label in expected] for each in (found, expected))
        assert_allclose(found, expected, atol=1e-3, err_msg=attribute, strict=True)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-4)


@each_kind
def test_class_weights_count_in_the_fits_and_not_in_the_scores(name):
    X, y, _ = labelled(name)
    search, options = {"cv": 3, "scoring": "neg_log_loss"}, {"class_weight": {"ant": 4}}
    ours = rc.LogisticRegressionCV(alphas=[2], **search, **options).fit(X, y)
    one = linear_model.LogisticRegression(alpha=2, **options, **TIGHT)
    assert_allclose(ours.scores_.ravel(), cross_val_score(one, X, y, **search), rtol=1e-4)
    # scikit-learn's own search counts them in both, as sample weights are counted.
    ours = rc.LogisticRegressionCV(alphas=[2], **search).fit(X, y, 1 + 3 * (y == "ant"))
    theirs = linear_model.LogisticRegressionCV(alphas=[2], **search, **options, **TIGHT)
    assert_allclose(ours.scores_, theirs.fit(X, y).scores_, rtol=1e-4)


@each_kind
@pytest.mark.parametrize(
    "options", [{}, {"loss": "hinge"}, {"penalty": "l1"}, {"class_weight": {"ant": 3}}], ids=str
)
def test_linear_svc_is_liblinears_without_an_intercept(name, options):
    X, y, weights = labelled(name)
    options = options | {"fit_intercept": False, "C": 0.1, "random_state": 0}
    ours = rc.LinearSVC(**options).fit(X, y, weights)
    theirs = quietly(svm.LinearSVC(**options, tol=1e-8, max_iter=10**7), X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)


@pytest.mark.parametrize("interface", ["spmatrix", "sparray"])
def test_sparse_coefficients_follow_scikit_learns_setting(interface):
    X, y = glms.problem("logistic", 30, 3)
    with config_context(sparse_interface=interface):
        ours, theirs = (m.LogisticRegression().fit(X, y).sparsify() for m in (rc, linear_model))
        assert type(ours.coef_) is type(theirs.coef_)
        row = rc.Lasso(0.01).fit(X, y).sparse_coef_
        assert (type(row), row.shape) == (type(theirs.coef_), (1, 3))


def test_linear_svc_does_not_penalise_the_intercept():
    X, y, _ = labelled("logistic")
    ours = rc.LinearSVC(loss="hinge").fit(X + 100, y)
    assert_allclose(ours.coef_, svm.SVC(kernel="linear", tol=1e-9).fit(X, y).coef_, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("PoissonRegressor", {}),
        ("PoissonRegressor", {"alpha": 0.1, "l1_ratio": 0.7}),
        ("GammaRegressor", {"alpha": 0}),
        ("TweedieRegressor", {}),
        ("TweedieRegressor", {"power": 1.7, "alpha": 0.01}),
        ("TweedieRegressor", {"power": 3, "fit_intercept": False}),
        ("TweedieRegressor", {"power": 0, "link": "log"}),
    ],
)
def test_glm_regressors(kind, options):
    (X, y), weights = glms.problem("gamma", 90, 4), 1.0 + np.arange(90) % 3
    ours = getattr(rc, kind)(**options).fit(sparse.csr_array(X), y, weights)
    theirs = quietly(getattr(linear_model, kind)(**options, **TIGHT), X, y, weights)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-5, atol=1e-6)
    assert ours.score(X, y, weights) == pytest.approx(theirs.score(X, y, weights), abs=1e-6)


def test_an_offset_is_an_exposure():
    (X, y), exposure = glms.problem("poisson", 90, 4), np.linspace(0.2, 3, 90)
    ours = rc.PoissonRegressor(alpha=0).fit(X, y, offset=np.log(exposure))
    theirs = linear_model.PoissonRegressor(alpha=0, **TIGHT).fit(X, y / exposure, exposure)
    mean = ours.predict(X, offset=np.log(exposure))
    assert_allclose(mean, exposure * theirs.predict(X), rtol=1e-5)
    null = mean_poisson_deviance(y, exposure * y.sum() / exposure.sum())
    explained = 1 - mean_poisson_deviance(y, mean) / null
    assert ours.score(X, y, offset=np.log(exposure)) == pytest.approx(explained)


@glms.each_loss
def test_the_general_estimators_are_solve_and_cross_validate(name):
    (X, y), groups = glms.problem(name, 90, 5), np.arange(90) // 10
    kind = rc.RegularizedClassifier if name in glms.CLASSIFIERS else rc.RegularizedRegressor
    options = {"loss": glms.LOSSES[name], "penalty": L1L2(0.5 * (name != "hinge"))}
    fixed = kind(alpha=0.05, **options).fit(X, y)
    assert_allclose(fixed.coef_.squeeze(), rc.solve(X, y, 0.05, **options).coef)
    options |= {"cv": GroupKFold(3)}
    chosen = kind(alpha=[1, 0.1, 0.01], rule="1se", **options).fit(X, y, groups=groups)
    result = rc.cross_validate(X, y, [1, 0.1, 0.01], groups=groups, **options)
    assert chosen.alpha_ == result.alpha_1se
    assert_allclose(chosen.coef_.squeeze(), result.best_1se.coef)
    assert hasattr(chosen, "predict_proba") == (name in ("logistic", "multinomial"))


def test_the_general_estimators_by_default():
    X, y, _ = labelled("multinomial")
    assert rc.RegularizedClassifier().fit(X, y).score(X, y) > 0.5
    assert rc.RegularizedRegressor().fit(X, X[:, 0]).score(X, X[:, 0]) > 0.999


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (rc.LogisticRegression(C=0), "C must be positive"),
        (rc.LogisticRegression(alpha=-1), "alpha must be finite and non-negative"),
        (rc.LogisticRegression(alpha=2, C=2), "not both"),
        (rc.LogisticRegressionCV(alphas=[1], Cs=3), "not both"),
        (rc.LogisticRegressionCV(alphas=[1, np.nan]), "alphas must be finite"),
        (rc.LogisticRegressionCV(Cs=[1, 0]), "C must be positive"),
        (rc.LogisticRegression(penalty="l3"), "penalty must be"),
        (rc.LogisticRegression(class_weight={0: -1}), "class_weight"),
        (rc.LinearSVC(multi_class="crammer_singer"), "use LogisticRegression"),
        (rc.LinearSVC("l1", "hinge"), "only penalty='l2'"),
        (rc.RegularizedRegressor("logistic"), "use RegularizedClassifier"),
        (rc.RegularizedClassifier("poisson"), "use RegularizedRegressor"),
    ],
)
def test_bad_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*glms.problem("logistic", 30, 3))


@pytest.mark.parametrize("labels", [[0.5, 1.5], ["0", "1"]], ids=str)
def test_odd_labels_can_be_weighted_and_scored(labels):
    X, y = glms.problem("logistic", 50, 3)
    plain = rc.LogisticRegression(class_weight={1: 5}).fit(X, y)
    odd = rc.LogisticRegression(class_weight={labels[1]: 5}).fit(X, np.take(labels, y))
    assert odd.score(X, np.take(labels, y)) == np.mean(plain.predict(X) == y)


def test_a_tie_in_accuracy_goes_to_the_largest_alpha_of_any_ratio():
    y = np.arange(40) % 2
    X = y[:, None] + 0.1 * np.random.default_rng(0).standard_normal((40, 2))
    options = {"alphas": [100, 1], "l1_ratios": [1, 0], "scoring": "accuracy"}
    model = rc.LogisticRegressionCV(**options).fit(X, y)
    assert_allclose(model.scores_.mean(axis=0), [[0.5, 1], [1, 1]])
    assert (model.alpha_, model.l1_ratio_) == (100, 0)
