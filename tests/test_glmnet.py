"""The conversions of docs/glmnet.md, against the numbers that glmnet printed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import PredefinedSplit

import regcore as rc
from regcore.penalties import L1L2, L21
from tests.test_docs import ROOT, run_page

_, *ROWS = map(str.split, (ROOT / "tests/glmnet/printed.txt").read_text().splitlines())
PRINTED = {name: np.array(values, float) for name, *values in ROWS}
X, y = PRINTED["X"].reshape(5, -1).T, PRINTED["y"]
is_high, counts, weights, offset, alphas = (
    PRINTED[name] for name in ("is_high", "counts", "weights", "offset", "lambda")
)


@pytest.fixture(scope="module")
def from_glmnet():
    return run_page("glmnet.md")["from_glmnet"]


def assert_printed(name, found):
    if isinstance(found, rc.Fit):
        found = np.column_stack([np.atleast_1d(found.intercept), np.atleast_2d(found.coef)]).ravel()
    assert_allclose(found, PRINTED[name], rtol=1e-6, atol=1e-7)


def weighted_rms(values):
    return np.sqrt(np.average(values**2, weights=weights))


NET = {"lambda_": 0.1, "alpha": 0.3}
# glmnet's y and arguments, and then regcore's own keywords.
FITS = {
    "lasso": (y, {"lambda_": 0.1, "y_scale": y.std()}, {}),
    "unstandardised": (y, {"lambda_": 0.1}, {"standardize": False}),
    "ridge": (y, {"lambda_": 2, "alpha": 0, "y_scale": y.std()}, {}),
    "elastic_net": (y, NET | {"y_scale": y.std()}, {}),
    "weights_and_offset": (
        y,
        NET | {"y_scale": weighted_rms(y - offset - np.average(y - offset, weights=weights))},
        {"sample_weight": weights, "offset": offset},
    ),
    "no_intercept": (
        y,
        NET | {"y_scale": weighted_rms(y)},
        {"sample_weight": weights, "fit_intercept": False},
    ),
    "penalty_factor": (y, NET | {"y_scale": y.std(), "penalty_factor": PRINTED["factors"]}, {}),
    "exclude": (y, {"lambda_": 0.1, "penalty_factor": [0, 2, 0.5, np.inf, 4]}, {}),
    "limits": (y, {"lambda_": 0.1}, {"bounds": (-0.5, [2, 1, 9, 0, 1])}),
    "family_object": (y, NET, {}),
    "binomial": (is_high, NET, {"loss": "logistic", "sample_weight": weights}),
    "poisson": (counts, NET, {"loss": "poisson", "offset": offset}),
    "gamma": (counts + 0.5, NET, {"loss": "gamma"}),
    "multinomial": (PRINTED["class"], NET, {"loss": "multinomial"}),
    "grouped": (PRINTED["class"], NET | {"penalty": L21}, {"loss": "multinomial"}),
    "mgaussian": (np.c_[y, PRINTED["second"]], NET | {"lambda_": 1, "penalty": L21}, {}),
}


@pytest.mark.parametrize("name", FITS)
def test_coefficients(name, from_glmnet):
    target, arguments, keywords = FITS[name]
    assert_printed(name, rc.solve(X, target, tol=1e-14, **from_glmnet(**arguments) | keywords))


def test_two_columns_of_counts_are_two_weighted_rows(from_glmnet):
    rows, labels, totals = np.r_[X, X], np.repeat([0, 1], len(X)), np.r_[weights, counts]
    fit = rc.solve(rows, labels, loss="logistic", sample_weight=totals, **from_glmnet(0.02))
    assert_printed("binomial_counts", fit)


def test_the_default_path():
    path, reached = rc.path(X, y, standardize=True), len(PRINTED["grid"])
    assert reached < len(path) == 100
    assert_printed("grid", path.alphas[:reached])
    assert_printed("df", np.count_nonzero(path.coefs, axis=1)[:reached])
    assert_printed("dev_ratio", 1 - path.losses[:reached] / path.losses[0])


def test_other_grids():
    assert_printed("wide_grid", rc.path(X[:4], y[:4], standardize=True).alphas[:3])
    for name, penalty in ("binomial_grid", L1L2(0.3)), ("binomial_ridge_grid", "l2"):
        path = rc.path(X, is_high, loss="logistic", penalty=penalty, standardize=True)
        assert_printed(name, path.alphas[:3])


def test_max_features_stops_before_the_fits_that_dfmax_adds():
    path = rc.path(X, y, standardize=True, max_features=2)
    assert_array_equal(np.count_nonzero(path.coefs, axis=1), PRINTED["dfmax"][: len(path)])
    assert PRINTED["dfmax"][len(path) :].min() > 2


def test_relax_is_one_minus_gamma():
    assert_printed("relaxed", rc.path(X, y, alphas, standardize=True, relax=1 - 0.25)[1])


def test_predictions(from_glmnet):
    fit = rc.solve(X, is_high, loss="logistic", **from_glmnet(0.1))
    assert_printed("link", fit.decision_function(X[:3]))
    assert_printed("response", fit.predict(X[:3]))


def cross_validate(target, alphas, folds="folds", **keywords):
    splitter = PredefinedSplit(PRINTED[folds])
    return rc.cross_validate(X, target, alphas, cv=splitter, standardize=True, **keywords)


@pytest.mark.parametrize(
    ("name", "target", "loss", "scoring", "shift", "factor"),
    [
        ("cv_mse", y, "squared", None, 0, 1),
        ("cv_mae", y, "squared", "neg_mean_absolute_error", 0, 1),
        ("cv_poisson", counts, "poisson", None, 0, 2),
        ("cv_deviance", is_high, "logistic", None, 0, 2),
        ("cv_class", is_high, "logistic", "accuracy", 1, 1),
        ("cv_auc", is_high, "logistic", "roc_auc", 0, -1),
    ],
)
def test_held_out_scores(name, target, loss, scoring, shift, factor):
    grid = alphas / 10 if loss == "logistic" else alphas
    cv = cross_validate(target, grid, loss=loss, scoring=scoring, tol=1e-14)
    assert_printed(name, np.r_[shift + factor * cv.mean, abs(factor) * cv.se])


def test_the_chosen_alphas():
    cv = cross_validate(y, alphas)
    assert_printed("chosen", [cv.alpha_min, cv.alpha_1se])
    assert_printed("cv_coef", cv.best_1se)


def test_glmnet_weighs_uneven_folds_by_their_rows():
    scores = cross_validate(y, alphas, "uneven").scores
    assert_printed("cv_uneven", np.average(scores, axis=1, weights=[20, 12, 8]))
