"""Choosing alpha for every loss."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import metrics
from sklearn.model_selection import KFold, LeaveOneOut, StratifiedKFold

import regcore as rc
from regcore.penalties import L1L2
from regcore.solvers import _degrees
from tests import glms
from tests.glms import CLASSIFIERS, LOSSES, each_loss
from tests.problems import each_shape, each_storage


@each_loss
@each_storage
def test_folds_equal_refits(name, store):
    X, y = glms.problem(name, 90, 8)
    weights, offset = 1.0 + np.arange(90) % 3, np.cos(np.arange(90)) / 2
    options = {"loss": LOSSES[name], "penalty": L1L2(0.7 * (name != "hinge")), "standardize": True}
    rows = {"sample_weight": weights, "offset": offset}
    result = rc.cross_validate(store(X), y, 5, cv=3, keep_predictions=True, **rows, **options)
    splitter = (StratifiedKFold if name in CLASSIFIERS else KFold)(3, shuffle=True, random_state=0)
    for scores, (train, test) in zip(result.scores.T, splitter.split(X, y), strict=True):
        rows = {"sample_weight": weights[train], "offset": offset[train]}
        path = rc.path(X[train], y[train], result.alphas, **rows, **options)
        etas = path.decision_function(X[test], offset[test]).swapaxes(0, 1)
        losses = [glms.row_losses(name, y[test], eta) * (1 + (name == "squared")) for eta in etas]
        assert_allclose(scores, np.average(losses, 1, weights[test]), rtol=2e-3)
        assert_allclose(result.predictions[test], path.predict(X[test], offset[test]), 5e-3, 5e-3)


@pytest.mark.parametrize(
    ("name", "scoring", "metric"),
    [
        ("logistic", "roc_auc", lambda y, p: metrics.roc_auc_score(y, p)),
        ("hinge", "accuracy", lambda y, p: np.mean((y == "b") == (p > 0))),
        ("multinomial", "neg_log_loss", lambda y, p: -metrics.log_loss(y, p)),
        ("poisson", "r2", metrics.r2_score),
    ],
)
def test_scorers(name, scoring, metric):
    X, y = glms.problem(name, 80, 4)
    y = np.array(list("abc"))[y] if name in CLASSIFIERS else y
    train, test = np.arange(50), np.arange(50, 80)
    options = {"loss": name, "penalty": "l2", "scoring": scoring}
    result = rc.cross_validate(X, y, [0.1], cv=[(train, test)], **options)
    path = rc.path(X[train], y[train], [0.1], validation=(X[test], y[test]), **options)
    assert result.scores.item() == pytest.approx(-metric(y[test], path[0].predict(X[test])))
    assert path.validation_scores.item() == pytest.approx(result.scores.item())


def test_validation_rows_may_lack_a_class_but_not_add_one():
    X, y = glms.problem("multinomial", 90, 20)
    held = X[60:][y[60:] > 0], y[60:][y[60:] > 0]
    path = rc.path(X[:60], y[:60], loss="multinomial", validation=held)
    expected = metrics.log_loss(held[1], path[-1].predict(held[0]), labels=[0, 1, 2])
    assert len(path) < 100
    assert path.validation_scores[-1] == pytest.approx(expected)
    with pytest.raises(ValueError, match="label 3, which is not a class"):
        rc.path(X, y, loss="multinomial", validation=(X, y + 1))


def test_a_fold_that_lacks_a_class_is_named():
    X, y = glms.problem("multinomial", 30, 3)
    with pytest.raises(ValueError, match=r"training fold.*class 2"):
        rc.cross_validate(X, y, loss="multinomial", cv=[(y < 2, y == 2)])


@pytest.mark.parametrize("name", ["logistic", "multinomial", "poisson", "gamma", "squared_hinge"])
@pytest.mark.parametrize(("shape", "l1_ratio", "eps"), [((150, 12), 1, 0.01), ((50, 120), 0, 1e-3)])
def test_approximate_leave_one_out_is_close_to_brute_force(name, shape, l1_ratio, eps):
    X, y = glms.problem(name, *shape)
    options = {"loss": name, "penalty": L1L2(l1_ratio), "eps": eps}
    approximate = rc.cross_validate(X, y, 6, cv="loo", **options)
    exact = rc.cross_validate(X, y, 6, cv=LeaveOneOut(), **options)
    assert_allclose(approximate.mean, exact.mean, rtol=0.08)
    assert_allclose(
        rc.cross_validate(sparse.csr_array(X), y, 6, cv="loo", **options).mean,
        approximate.mean,
        rtol=2e-3,
    )


@pytest.mark.parametrize("name", ["logistic", "multinomial", "poisson"])
@each_shape
@pytest.mark.parametrize("l1_ratio", [1, 0.3, 0])
def test_degrees_of_freedom_are_the_trace_of_the_hat_matrix(name, shape, l1_ratio, monkeypatch):
    X, y = glms.problem(name, *shape)
    path = rc.path(X, y, [0.05], loss=name, penalty=L1L2(l1_ratio))
    mean, coef = path[0].predict(X), np.atleast_2d(path[0].coef)
    if name == "multinomial":
        rows = mean[:, :, None] * (np.eye(3) - mean[:, None])
    else:
        rows = (mean * (1 - mean) if name == "logistic" else mean)[:, None, None]
    A, is_free = np.c_[X, np.ones(len(y))], np.c_[coef != 0, np.ones(len(coef), bool)].ravel()
    H = np.einsum("ikl,ia,ib->kalb", rows / len(y), A, A).reshape(len(is_free), -1)
    C = np.diag(np.tile(np.r_[np.full(shape[1], 0.05 * (1 - l1_ratio)), 0], len(coef)))
    H, C = (each[is_free][:, is_free] for each in (H, C))
    expected = np.trace(np.linalg.pinv(H + C, 1e-11) @ H) - max(1, len(coef) - 1)
    assert path.df.item() == pytest.approx(expected, rel=1e-4)
    deviance = 2 * glms.row_losses(name, y, path[0].decision_function(X)).sum()
    aic = deviance + 2 * (expected + max(1, len(coef) - 1))
    assert path.criterion("aic").item() == pytest.approx(aic, rel=1e-4)
    monkeypatch.setattr(_degrees, "_LARGEST_EXACT", 0)
    monkeypatch.setattr(_degrees, "_N_PROBES", 400)
    estimate = rc.path(X, y, [0.05], loss=name, penalty=L1L2(l1_ratio)).df.item()
    assert estimate == pytest.approx(expected, abs=4 * np.sqrt((expected + 2) / 200))


@pytest.mark.parametrize("name", ["logistic", "multinomial", "poisson"])
def test_a_relaxed_fit_is_the_refit_on_the_support(name):
    X, y = glms.problem(name, 200, 12)
    lasso, relaxed = (rc.path(X, y, 6, eps=0.1, loss=name, relax=share) for share in (0, 1))
    for fit, refitted, loss in zip(lasso, relaxed, relaxed.losses, strict=True):
        factors = np.where(np.atleast_2d(fit.coef).any(axis=0), 0, np.inf)
        expected = rc.solve(X, y, loss=name, penalty_factor=factors)
        assert_allclose(refitted.predict(X), expected.predict(X), atol=1e-6)
        assert loss == pytest.approx(expected.objective)
    assert rc.cross_validate(X, y, 6, eps=0.1, loss=name, relax=True, cv=3).best.converged


def test_max_features_counts_a_feature_once_for_all_classes():
    path = rc.path(*glms.problem("multinomial", 80, 40), loss="multinomial", max_features=10)
    assert 8 <= path.coefs[-1].any(axis=0).sum() <= 10


def test_what_the_hinge_cannot_do():
    X, y = glms.problem("hinge", 30, 3)
    with pytest.raises(ValueError, match="smooth loss: use folds"):
        rc.cross_validate(X, y, loss="hinge", penalty="l2", cv="loo")
    with pytest.raises(ValueError, match="need a likelihood"):
        rc.path(X, y, 2, loss="hinge", penalty="l2").criterion("aic")


def test_a_scorer_of_probabilities_on_a_test_fold_that_lacks_a_class():
    X, y = glms.problem("multinomial", 60, 3)
    test = (y > 0) & (np.arange(60) > 30)
    options = {"loss": "multinomial", "cv": [(~test, test)]}
    scored = rc.cross_validate(X, y, 3, scoring="neg_log_loss", **options)
    assert_allclose(scored.scores, rc.cross_validate(X, y, 3, **options).scores)


def test_degrees_of_freedom_when_every_class_is_nearly_certain():
    """For the lasso they are the number of nonzeros, less any shift that all classes can share."""
    y = np.arange(6) % 3
    X = np.eye(3, 2)[y] + 0.1 * np.random.default_rng(0).standard_normal((6, 2))
    path = rc.path(X, y, [1e-6, 1e-10, 1e-14], loss="multinomial")
    expected = np.count_nonzero(path.coefs, axis=1).clip(max=2).sum(axis=1)
    np.testing.assert_allclose(path.df, expected, atol=1e-3)
