"""`solve(radius=...)`, against cvxpy."""

import pickle
import warnings

import cvxpy as cp
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import regcore as rc
from regcore.penalties import L1L2, L2, Lq
from regcore.solvers._problem import Problem
from tests import glms
from tests.balls import (
    KEYWORDS,
    NORMS,
    each_norm,
    each_other_ball,
    least_loss,
    loss_of,
    norm_of,
    with_outputs,
)
from tests.problems import (
    each_shape,
    each_storage,
    keywords,
    least_l1_norm,
    regression,
    sparse_regression,
)


def check_ball(name, X, y, penalty, norm, radius, store=np.asarray, atol=1e-8, **options):
    settings = {"loss": glms.LOSSES[name], "penalty": penalty, **options}
    fit = rc.solve(store(X), y, radius=radius, **settings)
    assert fit.converged
    assert fit.radius == radius
    assert fit.norm == pytest.approx(norm_of(norm, X, fit.coef, **options), rel=1e-12)
    assert radius * (1 - 1e-6) <= norm_of(norm, X, fit.coef, **options) <= radius
    lower, upper = options.get("bounds", (-np.inf, np.inf))
    assert np.all((lower <= fit.coef) & (fit.coef <= upper))
    assert fit.objective == pytest.approx(
        loss_of(name, X, y, fit.coef, fit.intercept, **options), rel=1e-9
    )
    assert 0 <= fit.gap <= 1e-6 * fit.objective
    assert fit.objective == pytest.approx(least_loss(name, X, y, norm, radius, **options), rel=2e-6)
    twin = rc.solve(X, y, fit.alpha, **settings)
    difference = fit.coef - twin.coef
    # A free feature may add the same to every class.
    difference -= difference.mean(axis=0) if name == "multinomial" else 0
    np.testing.assert_allclose(difference, 0, atol=atol)
    return fit


@each_storage
@each_shape
@each_norm
@pytest.mark.parametrize("names", [(), KEYWORDS], ids=["plain", "every keyword"])
def test_least_squares_in_a_ball(store, shape, penalty, names):
    X, y = regression(*shape, density=0.7)
    check_ball("squared", X, y, penalty, NORMS[penalty], 0.6, store, **keywords(names, *shape))


@each_norm
@pytest.mark.parametrize("keyword", KEYWORDS)
def test_each_keyword_alone(penalty, keyword):
    X, y = regression(40, 12, seed=1)
    check_ball("squared", X, y, penalty, NORMS[penalty], 0.8, **keywords([keyword], 40, 12))


@glms.each_loss
@pytest.mark.parametrize(("penalty", "shape"), [("l1", (60, 8)), ("l2", (60, 8)), ("l2", (20, 50))])
def test_every_loss_in_a_ball(name, penalty, shape):
    X, y = glms.problem(name, *shape)
    is_plain = name == "hinge" or shape[0] < shape[1]
    options = keywords(["sample_weight", "standardize"] if is_plain else KEYWORDS, *shape)
    options |= {"bounds": (-0.05, 1)} if "bounds" in options else {}
    penalty, atol = ("l2", 1e-6) if name == "hinge" else (penalty, 1e-7)
    check_ball(name, X, y, penalty, NORMS[penalty], 0.1, atol=atol, **options)


@each_norm
@each_shape
def test_targets_share_one_ball(penalty, shape):
    X, y = regression(*shape)
    Y = np.column_stack([y, 3 * X[:, 0], np.sin(y)])
    fit = check_ball("squared", X, Y, penalty, NORMS[penalty], 1.0)
    assert fit.coef.shape == (3, shape[1])


@each_other_ball
@pytest.mark.parametrize("name", ["squared", "squared targets", "logistic", "multinomial"])
def test_the_balls_of_the_other_norms(penalty, norm, name):
    (X, y), options = with_outputs(name), keywords(["sample_weight", "standardize"], 40, 8)
    check_ball(name.split()[0], X, y, penalty, norm, 0.9, atol=1e-6, **options)


@each_other_ball
@pytest.mark.parametrize("name", ["squared targets", "multinomial"])
def test_the_other_balls_may_be_empty_or_slack(penalty, norm, name):
    (X, y), loss = with_outputs(name), name.split()[0]
    null, free = (rc.solve(X, y, radius=r, loss=loss, penalty=penalty) for r in (0, 1e3))
    assert null.converged
    assert not null.coef.any()
    assert free.converged
    assert free.alpha == 0
    assert free.objective == pytest.approx(rc.solve(X, y, 0, loss=loss).objective, rel=1e-9)


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (-0.4, 0.5)])
@pytest.mark.parametrize("radius", [0.0, 0.5])
def test_a_ball_around_a_centre_in_the_norm_of_a_matrix(bounds, radius):
    X, y = regression(40, 8)
    centre, D = np.linspace(-0.3, 0.3, 8), np.diff(np.eye(8), axis=0)
    fit = rc.solve(X, y, radius=radius, penalty=L2(centre, D.T @ D), bounds=bounds)
    assert fit.converged
    assert np.linalg.norm(D @ (fit.coef - centre)) == pytest.approx(radius, abs=1e-12)
    least = least_loss(
        "squared", X, y, lambda w, _: cp.norm(D @ (w[:, 0] - centre)), radius, bounds=bounds
    )
    assert fit.objective == pytest.approx(least, rel=1e-6)


def test_an_orthogonal_design_projects_on_the_ball():
    X, y = 2 * np.eye(4), 2 * np.array([3.0, -2, 0.5, 0])
    lasso = rc.solve(X, y, radius=3, fit_intercept=False)
    np.testing.assert_allclose([*lasso.coef, lasso.alpha], [2, -1, 0, 0, 1], atol=1e-13)
    ridge = rc.solve(X, y, radius=np.linalg.norm(y) / 8, penalty="l2", fit_intercept=False)
    np.testing.assert_allclose([*ridge.coef, ridge.alpha], [*y / 8, 3], rtol=1e-12)


@each_norm
@pytest.mark.parametrize("name", ["squared", "logistic", "poisson", "multinomial"])
@pytest.mark.parametrize("room", [1 + 1e-4, 100, np.inf])
def test_a_slack_ball_gives_the_unpenalised_fit(name, penalty, room):
    X, y = glms.problem(name, 100, 4)
    free = rc.solve(X, y, 0, loss=name, penalty=penalty)
    radius = room * norm_of(NORMS[penalty], X, free.coef)
    fit = rc.solve(X, y, radius=radius, loss=name, penalty=penalty)
    assert fit.converged
    assert fit.alpha == 0
    np.testing.assert_allclose(fit.coef, free.coef, atol=1e-9)


@each_storage
def test_wide_data_can_be_interpolated_inside_the_ball(store):
    X, y = regression(20, 80)
    least = least_l1_norm(X, y)
    radius = (least + np.abs(np.linalg.pinv(X) @ y).sum()) / 2
    fit = rc.solve(store(X), y, radius=radius, fit_intercept=False)
    assert fit.converged
    assert fit.alpha == 0
    assert np.abs(fit.coef).sum() <= radius
    np.testing.assert_allclose(X @ fit.coef, y, atol=1e-10)
    tight = rc.solve(store(X), y, radius=0.999 * least, fit_intercept=False)
    assert tight.converged
    assert tight.alpha > 0


def test_equal_columns_in_a_ball_that_only_some_least_squares_fits_are_in():
    X, y = regression(40, 4)
    X = np.column_stack([X, 2 * X])
    free = rc.solve(X[:, 4:], y, 0)
    fit = rc.solve(X, y, radius=1.01 * np.abs(free.coef).sum())
    assert fit.converged
    assert fit.alpha == 0
    np.testing.assert_allclose(fit.coef, np.r_[0, 0, 0, 0, free.coef], atol=1e-9)


@glms.each_loss
@each_norm
def test_a_radius_of_zero_gives_the_null_model(name, penalty):
    X, y = glms.problem(name, 40, 6)
    penalty = "l2" if name == "hinge" else penalty
    fit = rc.solve(X, y, radius=0, loss=glms.LOSSES[name], penalty=penalty)
    assert fit.converged
    assert not fit.coef.any()
    assert fit.objective == pytest.approx(glms.least_objective(name, 0 * X, y, 1.0), rel=1e-6)
    top = rc.path(X, y, 1, loss=glms.LOSSES[name], penalty=penalty).alphas[0]
    assert fit.alpha == (top if penalty == "l1" else np.inf)


@each_norm
def test_free_features_are_outside_the_ball(penalty):
    X, y = regression(40, 6)
    fit = rc.solve(X, y, radius=0, penalty=penalty, penalty_factor=[0, 0, 1, 1, 2, np.inf])
    np.testing.assert_allclose(fit.coef, [*rc.solve(X[:, :2], y, 0).coef, 0, 0, 0, 0], atol=1e-12)


@pytest.mark.parametrize("name", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("radius", [50, np.inf])
def test_a_hinge_reaches_zero_inside_a_large_ball(name, radius):
    X, y = np.array([[-2.0, 1], [-1, 0], [1, 1], [3, -1]]), [0, 0, 1, 1]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*no unique optimum")
        fit = rc.solve(X, y, radius=radius, loss=name, penalty="l2")
    assert fit.alpha == 0
    assert fit.objective < 1e-12


@each_storage
@pytest.mark.parametrize("radius", [1e12, np.inf])
@pytest.mark.parametrize("names", [(), ("sample_weight", "offset", "fit_intercept")])
def test_a_hinge_in_a_vast_ball_is_the_linear_program(store, radius, names):
    (X, y), options = glms.problem("hinge", 80, 5, density=0.6), keywords(names, 80, 5)
    # One column is a copy, and one picks out rows of one class.
    X = np.column_stack([X, X[:, 0], y * (np.arange(80) < 6)])
    fit = rc.solve(store(X), y, radius=radius, loss="hinge", penalty="l2", **options)
    least = glms.least_objective("hinge", X, y, 0.0, **options)
    assert fit.converged
    assert fit.alpha == 0
    assert fit.objective - fit.gap <= least == pytest.approx(fit.objective, rel=1e-6)


@each_norm
def test_separable_classes_always_reach_the_boundary(penalty):
    X, y = np.array([[-2.0], [-1], [1], [2]]), [0, 0, 1, 1]
    fit = rc.solve(X, y, radius=30, loss="logistic", penalty=penalty)
    assert fit.converged
    assert fit.coef[0] == pytest.approx(30)
    assert fit.objective == pytest.approx(np.log1p(np.exp([-30.0, -60])).mean(), rel=1e-6, abs=0)
    with pytest.warns(ConvergenceWarning, match="separable"):
        fit = rc.solve(X, y, radius=1e6, loss="logistic", penalty=penalty)
    assert fit.objective <= fit.gap < 1e-20


@each_norm
@pytest.mark.parametrize("size", [1e-9, 1e9])
def test_the_radius_scales_with_y(penalty, size):
    X, y = regression(30, 50)
    fit, scaled = (rc.solve(X, c * y, radius=c * 0.5, penalty=penalty) for c in (1, size))
    np.testing.assert_allclose(scaled.coef / size, fit.coef, atol=1e-10)


@each_norm
@pytest.mark.parametrize("radius", [1e-9, 1e-30])
def test_a_tiny_ball_follows_the_gradient(penalty, radius):
    X, y = regression(30, 10)
    pull = X.T @ (y - y.mean())
    if penalty == "l1":
        pull *= np.abs(pull) == np.abs(pull).max()
    fit = rc.solve(X, y, radius=radius, penalty=penalty)
    np.testing.assert_allclose(fit.coef / radius, pull / np.linalg.norm(pull), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "penalty"), [(n, p) for n in ("squared", "logistic") for p in NORMS]
)
def test_the_gap_holds_on_large_sparse_data_with_a_small_loss(name, penalty):
    X, y = sparse_regression(1200, 4000, 30)
    y = y if name == "squared" else y > 0
    settings = {"loss": name, "penalty": penalty}
    alpha = rc.path(X, y, 1, **settings).alphas[0] * (0.03 if penalty == "l1" else 1e-5)
    path = rc.path(X, y, [alpha], tol=1e-11, **settings)
    fit = rc.solve(X, y, radius=path.norms[0], **settings)
    assert fit.converged
    assert fit.norm <= path.norms[0]
    assert -1e-9 <= fit.objective - path.losses[0] <= fit.gap + 1e-9
    assert fit.gap <= 1e-6 * fit.objective
    assert fit.alpha == pytest.approx(alpha, rel=1e-3)


@each_norm
@pytest.mark.parametrize("name", ["squared", "poisson"])
def test_the_search_reads_x_once_and_takes_few_solves(name, penalty, monkeypatch):
    (X, y), designs, design = glms.problem(name, 300, 120), [], Problem.design
    monkeypatch.setattr(Problem, "design", lambda *given: designs.append(1) or design(*given))
    fit = rc.solve(X, y, radius=0.3, loss=name, penalty=penalty)
    assert len(designs) == 1
    assert fit.n_iter <= 10


@each_norm
def test_a_warm_start_saves_solves(penalty):
    X, y = regression(40, 60)
    cold = rc.solve(X, y, radius=1.0, penalty=penalty)
    warm = rc.solve(X, y, radius=1.0, penalty=penalty, init=cold)
    assert warm.n_iter < cold.n_iter
    for fit in warm, rc.solve(X, y, radius=1.0, penalty=penalty, init=np.ones(60)):
        np.testing.assert_allclose(fit.coef, cold.coef, atol=1e-10)


@each_norm
def test_a_search_cut_short_is_feasible_and_its_gap_holds(penalty):
    X, y = regression(30, 80)
    best = rc.solve(X, y, radius=1.0, penalty=penalty)
    with pytest.warns(ConvergenceWarning, match="radius 1 .*max_iter=2") as caught:
        fit = rc.solve(X, y, radius=1.0, penalty=penalty, max_iter=2)
    assert caught[0].filename == __file__
    assert not fit.converged
    assert fit.norm <= 1
    assert 0 < fit.objective - best.objective <= fit.gap


def test_a_loss_with_no_dual_has_no_gap():
    class Plain(rc.losses.Loss):
        value, gradient = glms.LogCosh.value, glms.LogCosh.gradient
        curvature = glms.LogCosh.curvature

    X, y = regression(40, 6)
    fit, certified = (rc.solve(X, y, radius=1, loss=loss) for loss in (Plain(), glms.LogCosh()))
    assert fit.converged
    assert np.isnan(fit.gap)
    np.testing.assert_allclose(fit.coef, certified.coef, atol=1e-6)


@each_norm
def test_bounds_may_leave_one_point_in_the_ball(penalty):
    X, y = regression(20, 4)
    fit = rc.solve(X, y, radius=2, penalty=penalty, bounds=([2, -1, 0, 0], None))
    assert fit.converged
    assert fit.coef.tolist() == [2, 0, 0, 0]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"alpha": 1.0, "radius": 1}, ValueError, "alpha or radius, not both"),
        ({"radius": -1}, ValueError, "radius must be"),
        ({"radius": np.nan}, ValueError, "radius must be"),
        ({"radius": "1"}, TypeError, "radius must be a number"),
        ({"radius": 1, "penalty": L1L2(0.5)}, ValueError, "norm .* L1L2"),
        ({"radius": 1, "penalty": Lq(0.5)}, ValueError, "norm .* Lq"),
        ({"radius": 1, "bounds": (0.5, 1)}, ValueError, "bounds force the norm to be at least 2"),
        (
            {"radius": 1, "bounds": (1, 2), "penalty": L2(matrix=np.eye(4))},
            ValueError,
            "bounds force the norm to be at least 2",
        ),
    ],
)
def test_a_bad_ball_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        rc.solve(*regression(20, 4), **options)


def test_a_constrained_fit_prints_and_pickles():
    X, y = regression(20, 4)
    fit = pickle.loads(pickle.dumps(rc.solve(X, y, radius=0.5)))
    assert "within radius 0.5" in repr(fit)
    assert rc.solve(X, y).alpha == 1
    assert rc.solve(X, y).radius is None
