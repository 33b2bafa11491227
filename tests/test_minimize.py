"""`minimize`, against cvxpy, SciPy and closed forms."""

import pickle
import signal

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

import regcore as rc
from regcore.penalties import L0, L1L2, L2, MCP, SCAD, SLOPE, GroupL2, Lq, Penalty

RNG = np.random.default_rng(0)
X = RNG.standard_normal((40, 6)) + 0.5 * RNG.standard_normal((40, 1))
Y = np.array([[2, 0, 0, -1, 0.5, 0], [1, 0, 0.2, -1, 0, 0]]) @ X.T + RNG.normal(0, 0.3, (2, 40))
GROUPS, WEIGHTS = np.array([2, 0, 1, 2, 0, 2]), np.linspace(2, 0.5, 6)
CENTER, DIFFERENCES = np.linspace(-1, 1, 6), np.diff(np.eye(6), axis=0)
FACTORS = np.array([1.5, 0, 1, 3, np.inf, 0.5])


def squares(y):
    def fun(w):
        residual = w @ X.T - y
        return np.vdot(residual, residual) / 80, residual @ X / 40

    return fun


def bowl(w):
    return w @ w / 2 - w.sum(), w - 1


def well(w):
    value = -2 * np.exp(-np.sum((w - 1) ** 2))
    return value, -2 * (w - 1) * value


def by_group(w):
    return sum(np.sum(g == GROUPS) ** 0.5 * cp.norm(w[:, g == GROUPS], "fro") for g in range(3))


def from_center(w):
    return w - np.tile(CENTER, (w.shape[0], 1))


class Absolute(Penalty):
    def value(self, w, alpha):
        return alpha * abs(w)

    def prox(self, v, step, alpha):
        return np.sign(v) * np.maximum(abs(v) - step * alpha, 0)


# Each penalty's norm, and the power p for which the penalty is norm ** p, halved if p is 2.
NORMS = {
    "l1": ("l1", lambda w: cp.sum(cp.abs(w)), 1),
    "l2": ("l2", lambda w: cp.norm(w, "fro"), 2),
    "center": (L2(CENTER), lambda w: cp.norm(from_center(w), "fro"), 2),
    "matrix": (
        L2(CENTER, DIFFERENCES.T @ DIFFERENCES),
        lambda w: cp.norm(from_center(w) @ DIFFERENCES.T, "fro"),
        2,
    ),
    "lq": (Lq(1.5), lambda w: cp.pnorm(cp.vec(w, "C"), 1.5), 1.5),
    "groups": (GroupL2(GROUPS), by_group, 1),
    "sparse groups": (GroupL2(GROUPS, 0.5), lambda w: (by_group(w) + cp.sum(cp.abs(w))) / 2, 1),
    "l21": ("l21", lambda w: cp.sum(cp.norm(w, axis=0)), 1),
    "nuclear": ("nuclear", cp.normNuc, 1),
    "slope": (SLOPE(WEIGHTS), lambda w: cp.dotsort(cp.abs(w), np.repeat(WEIGHTS, w.shape[0])), 1),
}
CONVEX = NORMS | {
    "l1l2": (L1L2(0.3), lambda w: 0.3 * cp.sum(cp.abs(w)) + 0.35 * cp.sum_squares(w), 1),
    "custom": (Absolute(), NORMS["l1"][1], 1),
    "none": (None, lambda w: 0, 1),
}


def oracle(y, penalty=lambda w: 0, limits=lambda w: []):
    w = cp.Variable((np.atleast_2d(y).shape[0], 6))
    objective = cp.sum_squares(w @ X.T - np.atleast_2d(y)) / 80 + penalty(w)
    problem = cp.Problem(cp.Minimize(objective), limits(w))
    problem.solve(cp.CLARABEL)
    return problem.value, w.value.reshape(*y.shape[:-1], 6)


@pytest.mark.parametrize("y", [Y[0], Y], ids=["vector", "matrix"])
@pytest.mark.parametrize("name", CONVEX)
def test_a_penalised_fit_is_the_optimum(name, y):
    penalty, norm, power = CONVEX[name]
    alpha = 0.2 * (penalty is not None)
    value, w = oracle(y, lambda w: alpha * norm(w) ** power / (2 if power == 2 else 1))
    fit = rc.minimize(squares(y), np.ones_like(w), alpha, penalty=penalty)
    assert fit.converged
    assert np.isnan(fit.gap)
    assert fit.objective == pytest.approx(value, rel=1e-6)
    assert_allclose(fit.coef, w, atol=1e-3)


@pytest.mark.parametrize("y", [Y[0], Y], ids=["vector", "matrix"])
@pytest.mark.parametrize("name", NORMS)
def test_a_ball_gives_the_optimum_and_its_multiplier(name, y):
    penalty, norm, _ = NORMS[name]
    value, w = oracle(y, limits=lambda w: [norm(w) <= 1.5])
    fit = rc.minimize(squares(y), np.full_like(w, 3), radius=1.5, penalty=penalty)
    assert fit.objective == pytest.approx(value, rel=1e-6)
    assert fit.norm == pytest.approx(1.5, rel=1e-12)
    twin = rc.minimize(squares(y), 0 * w, fit.alpha, penalty=penalty)
    assert_allclose(twin.coef, fit.coef, atol=2e-5)
    for radius in (100, np.inf):
        assert rc.minimize(squares(y), 0 * w, radius=radius, penalty=penalty).alpha == 0


@pytest.mark.parametrize("name", ["l1", "l2", "center", "groups", "l21", "nuclear", "slope"])
@pytest.mark.parametrize("strength", [{"alpha": 0.1}, {"radius": 2.5}])
def test_factors_and_bounds_mean_what_they_do_in_solve(name, strength):
    options = {"penalty": NORMS[name][0], "penalty_factor": FACTORS, **strength}
    if name not in ("nuclear", "slope"):
        options["bounds"] = (-0.3, [1.5, 1, 1, 1, 1, 0.1])
    expected = rc.solve(X, Y.T, fit_intercept=False, tol=1e-12, **options)
    fit = rc.minimize(squares(Y), np.ones((2, 6)), **options)
    assert_allclose(fit.coef, expected.coef, atol=2e-5)
    assert fit.alpha == pytest.approx(expected.alpha, rel=1e-4)


def test_a_radius_of_zero_gives_the_least_alpha_of_the_null_model():
    fit = rc.minimize(squares(Y[0]), np.ones(6), radius=0)
    assert not fit.coef.any()
    assert fit.alpha == pytest.approx(abs(Y[0] @ X).max() / 40)
    assert rc.minimize(bowl, np.ones(2), radius=0, penalty="l2").alpha == np.inf


@pytest.mark.parametrize("x0", [[0, 0], [-0.9, 0.3], [-1, -0.5], [5, 0]])
def test_the_gaussian_well_in_the_unit_ball(x0):
    fit = rc.minimize(well, x0, penalty="l2", radius=1)
    assert_allclose(fit.coef, 0.5**0.5, atol=2e-6)
    assert fit.alpha / 2 == pytest.approx(0.69782, abs=5e-6)


@pytest.mark.parametrize("penalty", [L0(), L0(0.5), Lq(0.5), MCP(), SCAD()], ids=repr)
@pytest.mark.parametrize("curvature", [0.2, 1, 30])
@pytest.mark.parametrize("target", [0.3, 1.7, 4])
def test_in_one_dimension_a_concave_penalty_leaves_zero_if_that_pays(penalty, curvature, target):
    def fun(w):
        return curvature * (w - target) ** 2 / 2, curvature * (w - target)

    least = min(fun(w)[0] + penalty.value([w]) for w in np.linspace(0, target, 201))
    assert rc.minimize(fun, 0.0, penalty=penalty).objective <= least + 1e-10


def test_a_count_keeps_the_true_features_and_the_free_ones():
    fit = rc.minimize(squares(Y[0]), np.zeros(6), radius=2, penalty="l0")
    assert_allclose(fit.coef[[0, 3]], np.linalg.lstsq(X[:, [0, 3]], Y[0])[0], rtol=1e-5)
    assert fit.norm == np.count_nonzero(fit.coef) == 2
    factors = [1, 0, 1, 1, np.inf, 1]
    fit = rc.minimize(squares(Y[0]), np.ones(6), radius=2, penalty="l0", penalty_factor=factors)
    assert_array_equal(np.flatnonzero(fit.coef), [0, 1, 3])


@pytest.mark.parametrize("height", [1e-30, 1, 1e30])
@pytest.mark.parametrize("unit", [1e-20, 1, 1e20])
@pytest.mark.parametrize("start", [0, 1])
def test_units_change_nothing(height, unit, start):
    def fun(w):
        value, gradient = squares(Y[0])(w / unit)
        return height * value, height / unit * gradient

    fit = rc.minimize(fun, np.full(6, start * unit), 0.1 * height / unit)
    expected = rc.solve(X, Y[0], 0.1, fit_intercept=False).coef
    assert_allclose(fit.coef / unit, expected, atol=1e-5)
    assert fit.n_calls < 60


def barrier(w):
    return (np.sum(w / [1e-3, 5] - np.log(w)), [1e3, 0.2] - 1 / w) if w.min() > 0 else (np.inf, 0)


HARD = {
    "valley": (lambda w: (rosen(w), rosen_der(w)), [-1.2, 1], [1, 1]),
    "domain": (barrier, [3, 0.1], [1e-3, 5]),
    "offset": (lambda w: (1e14 + bowl(w)[0], w - 1), [7, -3], [1, 1]),
    "steep": (lambda w: (np.sum(np.exp(w) - 2 * w), np.exp(w) - 2), [60, -5], [np.log(2)] * 2),
    "flat": (lambda w: (np.sum((w - 1) ** 4), 4 * (w - 1) ** 3), [0, 3], [1, 1]),
    "stiff": (lambda w: ((w - 1) ** 2 @ [1, 1e9], (w - 1) * [2, 2e9]), [0, 0], [1, 1]),
    "origin": (lambda w: (w**2 @ [1, 3], w * [2, 6]), [1, 2], [0, 0]),
    "solved": (bowl, [1, 1], [1, 1]),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_functions_reach_their_minimum(name):
    fun, x0, expected = HARD[name]
    assert_allclose(rc.minimize(fun, x0, penalty=None).coef, expected, rtol=1e-4, atol=1e-10)


def test_a_linear_function_ends_at_a_corner():
    slope = np.array([1.0, -3, 2])
    for options, corner in [({"radius": 2}, [0, 2, 0]), ({"bounds": (-1, 2)}, [0, 2, -1])]:
        fit = rc.minimize(lambda w: (slope @ w, slope), np.zeros(3), **options)
        assert_allclose(fit.coef, corner, atol=1e-12)


def test_the_objective_never_rises_and_fun_is_called_only_inside():
    def fun(w):
        assert abs(w).sum() <= 3 + 1e-12
        return rosen(w), rosen_der(w)

    fit = rc.minimize(fun, np.full(5, -2), radius=3, validation=rosen, patience=1000)
    assert fit.n_iter > 10
    assert np.diff(fit.validation_scores).max() < 1e-8


def test_validation_returns_the_best_iterate():
    seen = []

    def score(w):
        seen.append(w.copy())
        w[:] = np.nan
        return abs(len(seen) - 4)

    fit = rc.minimize(squares(Y[0]), np.zeros(6), 0.01, validation=score, patience=2)
    assert_array_equal(fit.validation_scores, [3, 2, 1, 0, 1, 2])
    assert_array_equal(fit.coef, seen[3])
    assert fit.objective == pytest.approx(squares(Y[0])(seen[3])[0] + 0.01 * abs(seen[3]).sum())
    assert not fit.converged
    assert "at iteration 3" in repr(fit)


@pytest.mark.parametrize("shape", [(), (3,), (2, 3), (2, 1, 3)])
@pytest.mark.parametrize("alpha", [0.25, 2])
def test_a_fit_has_the_shape_of_the_start_and_pickles(shape, alpha):
    fit = rc.minimize(lambda w: (np.sum((w - 1) ** 2) / 2, w - 1), np.zeros(shape), alpha)
    assert_allclose(fit.coef, np.full(shape, max(1.0 - alpha, 0.0)), strict=True)
    assert repr(pickle.loads(pickle.dumps(fit))) == repr(fit)


def test_fun_may_keep_and_change_its_arrays():
    buffer, kept = np.empty((2, 6), order="F"), []

    def fun(w):
        value, buffer[:] = squares(Y)(w)
        w[:] = np.nan
        kept.append(w)
        return [np.array([value]), buffer]

    x0 = np.ones((6, 2), np.float32).T
    fit = rc.minimize(fun, x0, 0.1)
    assert_array_equal(fit.coef, rc.minimize(squares(Y), np.ones((2, 6)), 0.1).coef)
    assert (x0 == 1).all()
    assert np.isnan(kept).all()
    assert fit.n_calls == len(kept)


def test_single_precision_is_not_mistaken_for_a_wrong_gradient():
    def fun(w):
        return tuple(np.float32(part) for part in squares(Y[0])(np.float32(w)))

    fit = rc.minimize(fun, np.zeros(6), 0.1, tol=1e-5)
    assert_allclose(fit.coef, rc.solve(X, Y[0], 0.1, fit_intercept=False).coef, atol=1e-4)


@pytest.mark.filterwarnings("ignore:minimize did not converge")
@pytest.mark.parametrize("size", [1e2, 1e3, 1e5])
@pytest.mark.parametrize("seed", range(10))
def test_a_stiff_direction_does_not_pass_for_convergence(size, seed):
    data = np.random.default_rng(seed).normal(size=(100, 20))
    target = data.sum(axis=1)
    data[:, 0] *= size

    def fun(w):
        errors = data @ w - target
        return errors @ errors / 2, errors @ data

    fit = rc.minimize(fun, np.zeros(20), penalty=None, max_iter=1000)
    assert fit.converged or size > 1e2
    if fit.converged:
        assert_allclose(fit.coef, [1 / size, *np.ones(19)], atol=1e-3)


def test_curvatures_that_differ_by_millions():
    prices = np.array([15, 10, 0.5])

    def fun(w):
        return (w @ (np.log(w) + prices), np.log(w) + 1 + prices) if w.min() > 0 else (np.inf, w)

    fit = rc.minimize(fun, np.ones(3), penalty=None)
    assert_allclose(fit.coef, np.exp(-1 - prices), atol=1e-6)


def test_the_edge_of_a_domain_is_no_minimum():
    def fun(w):
        return np.inf if w[0] > 1 else np.sum((w - [3, 2]) ** 2) / 2, w - [3, 2]

    with pytest.warns(ConvergenceWarning, match="domain"):
        assert not rc.minimize(fun, np.zeros(2), penalty=None).converged


def test_a_fit_that_stops_short_says_why():
    def separable(w):
        return np.logaddexp(0, -w).sum(), -expit(-w)

    for fun, options, reason in [
        (squares(Y[0]), {"max_iter": 2}, "max_iter=2"),
        (squares(Y[0]), {"tol": 0}, "rounding"),
        (separable, {}, "no minimum"),
    ]:
        with pytest.warns(ConvergenceWarning, match=reason) as record:
            assert not rc.minimize(fun, np.zeros(6), penalty=None, **options).converged
        assert record[0].filename == __file__


@pytest.mark.parametrize(
    ("fun", "error", "message"),
    [
        (lambda w: (np.inf, w), ValueError, "at x0 is inf"),
        (lambda w: (np.nan, w), ValueError, "at x0 is nan"),
        (lambda w: (1.0 if w[0] == 3 else np.nan, w), ValueError, "NaN after a step"),
        (lambda w: (1.0, w * np.inf), ValueError, "gradient contains infinity at x0"),
        (lambda w: (1.0, w if w[0] == 3 else w * np.nan), ValueError, "gradient contains NaN"),
        (lambda w: (1.0, w[:, None]), ValueError, r"shape \(2, 1\), but x0"),
        (lambda w: (1.0, 1j * w), ValueError, "real"),
        (lambda w: (1.0, None), TypeError, "gradient is None"),
        (lambda w: (w, w), TypeError, "one number"),
        (lambda w: w @ w, TypeError, "a pair"),
        (lambda w: w, TypeError, "a pair"),
        (lambda w: (w @ w, -2 * w), ValueError, "gradient is wrong"),
        (lambda w: (w @ w, 2 * w + 5), ValueError, "gradient is wrong"),
        (lambda w: (w.sum(), np.ones(2)), ValueError, "unbounded below"),
        (lambda w: (-w @ w, -2 * w), ValueError, "unbounded below"),
        (lambda w: 1 / 0, ZeroDivisionError, "division"),
        (lambda w: bowl(w) if w[0] == 3 else signal.raise_signal(2), KeyboardInterrupt, None),
        (3, TypeError, "fun must be a function"),
    ],
)
def test_a_faulty_function_gets_a_clear_error(fun, error, message):
    with pytest.raises(error, match=message):
        rc.minimize(fun, [3.0, 2.0], 0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x0": [np.nan, 0]}, "x0 contains NaN"),
        ({"x0": []}, "x0 must have"),
        ({"alpha": -1}, "alpha must be"),
        ({"alpha": 1, "radius": 1}, "not both"),
        ({"radius": 1, "penalty": None}, "nothing for alpha or radius"),
        ({"radius": 1, "penalty": MCP()}, "give alpha instead"),
        ({"radius": 1, "bounds": (2, 3)}, "no norm below 4"),
        ({"penalty": "l0", "bounds": (0, 1)}, "L0 with no bounds"),
        ({"penalty": L2(matrix=np.eye(2)), "bounds": (0, 1)}, "penalty matrix"),
        ({"penalty_factor": [1, 2, 3]}, "x0's last axis"),
        ({"penalty_factor": np.inf, "bounds": (1, 2)}, "do not allow 0"),
        ({"validation": lambda w: np.nan}, "score is NaN"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        rc.minimize(**{"fun": bowl, "x0": [0, 0], **options})


@pytest.mark.parametrize("seed", range(5))
def test_l0_converges_on_correlated_features_of_mixed_units(seed):
    rng = np.random.default_rng(seed)
    A = (rng.standard_normal((80, 30)) + 2 * rng.standard_normal((80, 1))) * np.logspace(-1, 1, 30)
    b = A[:, ::3] @ rng.standard_normal(10)

    def fun(w):
        return np.mean((A @ w - b) ** 2) / 2, (A @ w - b) @ A / 80

    w = rc.minimize(fun, 100 * rng.standard_normal(30), 20, penalty="l0", max_iter=2000).coef
    assert_allclose(w[w != 0], np.linalg.lstsq(A[:, w != 0], b)[0], rtol=1e-3)
