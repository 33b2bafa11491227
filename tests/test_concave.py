"""Penalties that are not convex: no coefficient alone can lower the objective."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import regcore as rc
from tests import glms, norms
from tests.problems import each_storage, keywords, refit_scores

each_penalty = pytest.mark.parametrize("kind", norms.CONCAVE)
SIZES = np.geomspace(1e-6, 30, 400)


def best_gain(kind, name, X, y, fit, zeros_only=False, **options):
    """The greatest relative fall in the objective from moving one coefficient, by brute force."""
    weights, offset, factors, scales = glms._settings(X, **options)
    height, coef = norms.CONCAVE[kind][1], np.atleast_2d(fit.coef)
    lower, upper = (np.zeros(X.shape[1]) + b for b in options.get("bounds", (-np.inf, np.inf)))
    eta, gain = X @ coef.T + fit.intercept + offset, 0
    Z = X - weights @ X if name == "squared" and options.get("fit_intercept", True) else X

    def losses(etas):
        flat = etas.reshape(-1, len(coef)) if name == "multinomial" else etas.ravel()
        with np.errstate(all="ignore"):
            rows = glms.row_losses(name, np.tile(y, len(etas)), flat).reshape(len(etas), -1)
            return rows[:, weights > 0] @ weights[weights > 0]

    finite = np.where(factors < np.inf, factors, 0)
    total = losses(eta[None])[0] + (height(abs(coef * scales), fit.alpha) @ finite).sum()
    assert fit.objective == pytest.approx(total, rel=1e-9)
    assert ((lower <= coef) & (coef <= upper)).all()
    for (k, j), w in np.ndenumerate(coef):
        steps = SIZES[SIZES < 0.01] if w and zeros_only else SIZES
        trials = np.r_[w, w + steps, w - steps, w * zeros_only].clip(lower[j], upper[j])
        etas = eta + (trials - w)[:, None, None] * np.outer(Z[:, j], np.arange(len(coef)) == k)
        costs = losses(etas) + finite[j] * height(abs(trials) * scales[j], fit.alpha)
        gain = max(gain, (costs[0] - np.nanmin(costs)) * (factors[j] < np.inf))
    return gain / total


@each_penalty
@each_storage
@pytest.mark.parametrize("shape", [(60, 12), (30, 150)], ids=["tall", "wide"])
def test_least_squares(kind, store, shape):
    X, y = norms.problem("squared", *shape, density=0.5)
    path = rc.path(store(X), y, 12, eps=0.05, penalty=norms.CONCAVE[kind][0])
    assert path.converged.all()
    assert np.isnan(path.gaps).all()
    for i in 0, 3, 11:
        assert best_gain(kind, "squared", X, y, path[i]) < 1e-9


@each_penalty
@glms.each_smooth_loss
@pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])
def test_every_loss_with_every_keyword(kind, name, store):
    X, y = norms.problem(name, 150, 8, density=0.8)
    names = "sample_weight", "offset", "penalty_factor", "bounds", "standardize"
    options = keywords(names if store is np.asarray else (), 150, 8)
    settings = {"loss": glms.LOSSES[name], "penalty": norms.CONCAVE[kind][0], **options}
    fit = rc.solve(store(X), y, 0.15 * norms.top(X, y, **settings), **settings)
    assert fit.converged
    assert np.isnan(fit.gap)
    assert best_gain(kind, name, X, y, fit, name != "squared", **options) < 1e-8


@each_penalty
@pytest.mark.parametrize("name", ["squared", "logistic", "poisson"])
def test_the_grid_starts_where_the_model_does(kind, name):
    X, y = norms.problem(name, 80, 200)
    path = rc.path(X, y, 2, eps=0.99, loss=name, penalty=norms.CONCAVE[kind][0])
    assert not path.coefs[0].any()
    assert path.coefs[1].any()


@each_penalty
@pytest.mark.parametrize("scale", [0.1, 1, 10])
def test_one_feature_reaches_the_global_minimum(kind, scale):
    rng = np.random.default_rng(0)
    X = scale * rng.standard_normal((50, 1))
    y = 2 * X[:, 0] / scale + rng.standard_normal(50)
    penalty = norms.CONCAVE[kind][0]
    for share in 1.01, 0.99, 0.5:
        fit = rc.solve(X, y, share * norms.top(X, y, penalty=penalty), penalty=penalty)
        assert bool(fit.coef[0]) == (share < 1)
        assert best_gain(kind, "squared", X, y, fit) < 1e-12


def test_large_coefficients_are_not_shrunk():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 400))
    y = X[:, :5] @ [3, -2, 4, 2, -3] + 0.3 * rng.standard_normal(100)
    oracle = np.linalg.lstsq(np.column_stack([X[:, :5], np.ones(100)]), y, rcond=None)[0]
    for kind in "mcp", "scad":
        fit = rc.solve(X, y, 0.25, penalty=norms.CONCAVE[kind][0])
        np.testing.assert_allclose(fit.coef, np.r_[oracle[:5], np.zeros(395)], atol=1e-9)


@pytest.mark.parametrize("kind", ["mcp", "scad", "capped"])
def test_separable_classes_have_no_minimum_under_a_flat_penalty(kind):
    X, penalty = np.random.default_rng(0).standard_normal((40, 3)), norms.CONCAVE[kind][0]
    with pytest.warns(ConvergenceWarning, match="separable.*has stopped growing"):
        fit = rc.solve(X, X[:, 0] > 0, 0.05, loss="logistic", penalty=penalty, max_iter=100)
    assert not fit.converged


@each_penalty
@pytest.mark.parametrize("p", [1, 4])
def test_no_shift_that_all_classes_share_lowers_the_penalty(kind, p):
    (X, y), (penalty, height) = glms.problem("multinomial", 48, p), norms.CONCAVE[kind]
    fit = rc.solve(X, y, 0.03, loss="multinomial", penalty=penalty)
    value = glms.row_losses("multinomial", y, fit.decision_function(X)).mean()
    least = height(abs(fit.coef - fit.coef[:, None]), 0.03).sum(axis=1).min(axis=0).sum()
    assert fit.objective == pytest.approx(value + least, rel=1e-8)


@each_penalty
def test_folds_equal_refits(kind):
    X, y = norms.problem("squared", 90, 6, correlation=0)
    folds = [(np.flatnonzero(np.arange(90) % 3 != k), np.arange(k, 90, 3)) for k in range(3)]
    options = {"penalty": norms.CONCAVE[kind][0], "standardize": True}
    result = rc.cross_validate(X, y, 6, cv=folds, **options)
    expected = refit_scores(X, y, folds, result.alphas, **options)
    np.testing.assert_allclose(result.scores, expected, rtol=1e-5)


def test_a_tie_between_zero_and_a_leap_settles():
    X = np.random.default_rng(0).standard_normal((50, 200))
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), X[:, 0] - X[:, 1]
    tie = (abs(X.T @ y).max() / 50 / 1.5) ** 1.5
    for alpha in tie * (1 + np.arange(-4, 5) * 2e-16):
        fit = rc.solve(X, y, alpha, penalty=rc.penalties.Lq(0.5))
        assert fit.n_iter <= 3
        assert fit.objective <= y.var() / 2 * (1 + 1e-12)


@each_penalty
@pytest.mark.parametrize("seed", range(3))
def test_a_loss_with_flat_slopes_starts_at_the_null_model(kind, seed):
    X, y = norms.problem("huber", 30, 6, seed=seed)
    path = rc.path(X, y, 3, eps=0.5, loss=glms.LOSSES["huber"], penalty=norms.CONCAVE[kind][0])
    assert not path.coefs[0].any()
    assert all(best_gain(kind, "huber", X, y, fit, True) < 1e-8 for fit in path)


@pytest.mark.parametrize("kind", ["mcp", "capped"])
def test_counts_of_zero_that_a_feature_picks_out_have_no_minimum_under_a_flat_penalty(kind):
    X, y = glms.problem("poisson", 40, 3)
    X[:, 0], penalty = y == 0, norms.CONCAVE[kind][0]
    with pytest.warns(ConvergenceWarning, match="zeros of y are separable"):
        rc.solve(X, y, 0.05, loss="poisson", penalty=penalty, max_iter=100)
