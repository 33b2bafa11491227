"""One set of properties, for every loss."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize, minimize_scalar

import regcore as rc
from regcore.losses import Tweedie
from tests import glms
from tests.glms import LOSSES, each_loss, each_smooth_loss

OTHER_TWEEDIES = [
    Tweedie(*pair)
    for pair in [
        (3, "log"),
        (2.5, "log"),
        (0, "log"),
        (-1, "log"),
        (-1, "identity"),
        (0, "identity"),
        (1, "identity"),
        (1.5, "identity"),
        (2, "identity"),
    ]
]


def points(name, n=300):
    """y as the loss's methods take it, y as a fit does, and a predictor."""
    rng = np.random.default_rng(0)
    y = glms.response(name, rng.standard_normal(n), rng)
    if name == "multinomial":
        return np.eye(3)[y], y, 2 * rng.standard_normal((n, 3))
    return y * 1.0, y, 2 * rng.standard_normal(n)


def assert_derivatives(loss, y, eta):
    for step in 1e-6 * np.eye(eta.shape[1]) if eta.ndim == 2 else [1e-6]:
        own = np.s_[:, step.argmax()] if eta.ndim == 2 else np.s_[:]
        slope = (loss.value(y, eta + step) - loss.value(y, eta - step)) / 2e-6
        bend = (loss.gradient(y, eta + step) - loss.gradient(y, eta - step)) / 2e-6
        assert_allclose(loss.gradient(y, eta)[own], slope, rtol=1e-6, atol=1e-7)
        assert_allclose(loss.curvature(y, eta)[own], bend[own], rtol=1e-6, atol=1e-7)


@each_loss
def test_value_and_derivatives(name):
    y, labels, eta = points(name)
    assert_allclose(LOSSES[name].value(y, eta), glms.row_losses(name, labels, eta), atol=1e-12)
    assert_derivatives(LOSSES[name], y, eta)


@pytest.mark.parametrize("loss", OTHER_TWEEDIES, ids=str)
def test_other_tweedies_are_half_of_scikit_learns_deviance(loss):
    from sklearn.metrics import mean_tweedie_deviance

    y, _, eta = points("gamma", 40)
    y, eta = y - (loss.power <= 0) if loss.power >= 2 else np.floor(y) - (loss.power <= 0), abs(eta)
    eta += 0.2
    expected = mean_tweedie_deviance(y, loss.mean(eta), power=loss.power) / 2
    assert loss.value(y, eta).mean() == pytest.approx(expected, rel=1e-12)
    assert_derivatives(loss, y, eta)


@pytest.mark.parametrize("name", [name for name in glms.SMOOTH if name != "squared"])
@pytest.mark.parametrize("distance", [1, 1e-2])
def test_the_conjugate_bounds_fenchels_gap_and_closely(name, distance):
    """The gradient at a second point is a dual point whose gap is a Bregman divergence."""
    loss, (y, _, eta) = LOSSES[name], points(name)
    other = eta + distance * np.random.default_rng(1).standard_normal(eta.shape)
    slope, n = loss.gradient(y, other), len(y)
    exact = (
        loss.value(y, eta) - loss.value(y, other) - (slope * (eta - other)).reshape(n, -1).sum(1)
    )
    y, eta, change = (
        np.array(each.reshape(n, -1).T, order="C")
        for each in (y, eta, (1 - 1e-15) * slope - loss.gradient(y, eta))
    )
    gaps = loss._kernel(len(y)).evaluate(loss._encode(y), eta, change)[3]
    assert (gaps >= exact - 1e-11).all()
    if name != "tweedie" or distance < 1:
        assert_allclose(gaps, exact, rtol=1e-3 if name == "tweedie" else 1e-6, atol=1e-11)


@pytest.mark.parametrize("name", [name for name in glms.SMOOTH if name != "squared"])
def test_the_conjugate_is_infinite_outside_its_domain(name):
    loss, (y, _, eta) = LOSSES[name], points(name)
    y, eta = (np.array(each.reshape(len(y), -1).T, order="C") for each in (y, eta))
    gaps = [
        loss._kernel(len(y)).evaluate(loss._encode(y), eta, np.full(eta.shape, change))[3]
        for change in (-1e4, 1e4)
    ]
    assert not np.isfinite(gaps).all(axis=0).any()


@each_loss
def test_the_null_model_has_the_best_intercept(name):
    X, y = glms.problem(name, 50, 3)
    rows = {"sample_weight": 1 + np.arange(50) % 3, "offset": np.cos(np.arange(50))}
    fit = rc.solve(X, y, loss=LOSSES[name], penalty="l2", penalty_factor=np.inf, **rows)

    def objective(intercept):
        return glms.objective(name, X, y, fit.coef, intercept, 0, **rows)

    if name == "multinomial":
        best = minimize(objective, np.zeros(3), tol=1e-9).fun
    else:
        best = minimize_scalar(objective, tol=1e-14).fun
    assert not fit.coef.any()
    assert objective(fit.intercept) == pytest.approx(fit.objective, rel=1e-12)
    assert best - 1e-9 <= fit.objective <= best + 1e-13


@each_loss
def test_whole_weights_equal_repeated_rows(name):
    X, y = glms.problem(name, 40, 15)
    counts, options = np.arange(40) % 5, {"loss": LOSSES[name], "penalty": "l2", "alphas": 4}
    repeated = rc.path(X.repeat(counts, axis=0), y.repeat(counts), standardize=True, **options)
    for scale in 1, 1e9:
        weighted = rc.path(X, y, sample_weight=scale * counts, standardize=True, **options)
        assert_allclose(weighted.alphas, repeated.alphas, rtol=1e-9)
        assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-6)


@each_smooth_loss
def test_the_grid_starts_where_the_first_feature_enters(name):
    X, y = glms.problem(name, 60, 20)
    options = {"loss": LOSSES[name], "penalty_factor": np.arange(20) > 0}
    top = rc.path(X, y, 2, eps=0.999, **options).coefs[..., 1:]
    assert abs(top[0]).max() < 1e-12 < abs(top[1]).max()


@pytest.mark.parametrize("name", ["logistic", "poisson", "gamma"])
def test_relative_accuracy_at_extreme_predictors(name):
    eta = np.r_[np.linspace(-700, 700, 141), np.linspace(-2, 2, 40), 1e-4, -1e-4]
    formula = {
        "logistic": lambda x: mpmath.log1p(mpmath.exp(-x)),
        "poisson": lambda x: mpmath.expm1(x) - x,
        "gamma": lambda x: mpmath.expm1(-x) + x,
    }[name]
    with mpmath.workdps(40):
        expected = [float(formula(mpmath.mpf(x))) for x in eta]
    assert_allclose(LOSSES[name].value(1, eta), expected, rtol=1e-11)


@pytest.mark.parametrize("name", ["logistic", "multinomial"])
def test_no_overflow(name):
    eta = np.array([[-1e300, 0, 1e300], [800, -800, 0]])
    loss, y = LOSSES[name], np.array([[1.0, 0, 0], [1, 0, 0]])
    for term in loss.value(y, eta), loss.gradient(y, eta), loss.curvature(y, eta), loss.mean(eta):
        assert np.isfinite(term).all()
    assert loss.value(y, eta).flat[0] >= 1e300
