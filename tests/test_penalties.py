"""The convex penalties beyond the elastic net, against cvxpy."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import regcore as rc
from regcore.penalties import L1L2, L21, MCP, SCAD, SLOPE, GroupL2, Lq, Nuclear, Penalty
from tests import glms, norms
from tests.problems import STORAGES, each_storage, keywords, refit_scores, sparse_regression

each_penalty = pytest.mark.parametrize("kind", norms.CONVEX)
ALL_KEYWORDS = "sample_weight", "offset", "penalty_factor", "bounds", "standardize"


def check(kind, name, X, y, depth=0.1, stores=(np.asarray,), **options):
    penalty, definition = norms.CONVEX[kind](X.shape[1])
    if kind in norms.UNBOUNDED:
        options.pop("bounds", None)
    settings = {"loss": glms.LOSSES[name], "penalty": penalty, **options}
    alpha = depth * (0.3 if kind.startswith("lq") else norms.top(X, y, **settings))
    least = glms.least_objective(name, X, y, alpha, definition, **options)
    for store in stores:
        fit = rc.solve(store(X), y, alpha, **settings)
        found = glms.objective(name, X, y, fit.coef, fit.intercept, alpha, definition, **options)
        assert fit.converged
        assert fit.objective == pytest.approx(found, rel=1e-9)
        assert fit.gap <= 1e-6 * found
        assert found - fit.gap <= least * (1 + 1e-12)
        assert least <= found * (1 + 1e-4)
        if "bounds" in options:
            assert ((options["bounds"][0] <= fit.coef) & (fit.coef <= options["bounds"][1])).all()


@each_penalty
@pytest.mark.parametrize("n_targets", [1, 3])
@pytest.mark.parametrize("shape", [(60, 12), (20, 45)], ids=["tall", "wide"])
def test_least_squares(kind, n_targets, shape):
    X, y = norms.problem("squared", *shape, n_targets, density=0.7)
    check(kind, "squared", X, y, 0.05, STORAGES.values())


@each_penalty
@glms.each_smooth_loss
def test_every_loss_with_every_keyword(kind, name):
    n_targets = 1 if name in glms.CLASSIFIERS else 1 + (len(kind) + len(name)) % 2
    X, y = norms.problem(name, 70, 10, n_targets, density=0.8)
    check(kind, name, X, y, 0.2, (np.asarray, sparse.csr_array), **keywords(ALL_KEYWORDS, 70, 10))


@each_penalty
def test_no_intercept(kind):
    check(kind, "squared", *norms.problem("squared", 40, 9, 2), fit_intercept=False)


@each_penalty
@pytest.mark.parametrize(
    ("name", "n_targets"), [("squared", 1), ("squared", 3), ("logistic", 1), ("multinomial", 1)]
)
def test_a_screened_path_is_that_of_its_chosen_features(kind, name, n_targets):
    """Too wide for cvxpy, so the solution is checked by a step of the proximal gradient."""
    X, y = norms.problem(name, 50, 150 if kind in ("nuclear", "lq", "lq_steep") else 600, n_targets)
    penalty = norms.CONVEX[kind](X.shape[1])[0]
    path = rc.path(X, y, 8, eps=0.05, loss=name, penalty=penalty, tol=1e-10)
    assert path.converged.all()
    marks = np.eye(3)[y] if name == "multinomial" else y
    for fit in path:
        pull = (X.T @ (marks - fit.predict(X))).T / len(X)
        moved = penalty.prox(fit.coef + 0.01 * pull, 0.01, fit.alpha) - fit.coef
        assert abs(moved).max() <= 1e-4 * 0.01 * abs(pull).max()


@pytest.mark.parametrize("kind", [kind for kind in norms.CONVEX if not kind.startswith("lq")])
@pytest.mark.parametrize("name", ["squared", "poisson"])
@pytest.mark.parametrize("names", [(), ("penalty_factor", "sample_weight")], ids=["plain", "free"])
def test_the_grid_starts_where_the_model_does(kind, name, names):
    X, y = norms.problem(name, 40, 130, 2)
    options = keywords(names, 40, 130) | {"loss": name, "penalty": norms.CONVEX[kind](130)[0]}
    path = rc.path(X, y, 2, eps=0.999, **options)
    is_penalised = options.get("penalty_factor", np.ones(130)) > 0
    assert not path.coefs[0][:, is_penalised].any()
    assert path.coefs[1][:, is_penalised].any()


@pytest.mark.parametrize("kind", ["groups", "sparse_groups", "l21", "nuclear", "slope"])
@pytest.mark.parametrize(("x_scale", "y_scale"), [(1, 1e-6), (1, 1e6), (1e-80, 1e80), (1e90, 1e90)])
def test_norms_scale(kind, x_scale, y_scale):
    X, y = norms.problem("squared", 30, 14, 2)
    options = {"penalty": norms.CONVEX[kind](14)[0], "tol": 1e-12}
    fit = rc.solve(X * x_scale, y * y_scale, 0.1 * x_scale * y_scale, **options)
    expected = rc.solve(X, y, 0.1, **options).coef
    np.testing.assert_allclose(fit.coef * x_scale / y_scale, expected, atol=1e-6)


@each_penalty
@each_storage
def test_degenerate_columns_and_large_means(kind, store):
    X, y = norms.problem("squared", 40, 12, 2)
    X[:, 1], X[:, 4], X[:, 7] = 0, 3, X[:, 6]
    options = {"penalty": norms.CONVEX[kind](12)[0], "standardize": True}
    fit, plain = rc.solve(store(X + 1e6), y + 1e6, 0.05, **options), rc.solve(X, y, 0.05, **options)
    assert abs(fit.coef[:, [1, 4]]).max() < 1e-12
    assert fit.objective == pytest.approx(plain.objective, rel=2e-6)
    np.testing.assert_allclose(fit.predict(X + 1e6) - 1e6, plain.predict(X), atol=1e-2)


@each_penalty
@pytest.mark.parametrize("name", ["squared", "poisson"])
def test_no_penalty_is_no_penalty(kind, name):
    X, y = norms.problem(name, 60, 6, 2)
    path = rc.path(X, y, [0.1, 0], loss=name, penalty=norms.CONVEX[kind](6)[0])
    plain = rc.solve(X, y, 0, loss=name)
    np.testing.assert_allclose(path.coefs[1], plain.coef, atol=1e-6)
    assert path.objectives[1] == pytest.approx(plain.objective)


@pytest.mark.parametrize("kind", ["groups", "sparse_groups", "l21", "slope"])
@pytest.mark.parametrize("n_targets", [1, 2])
def test_nearly_dependent_columns(kind, n_targets):
    X, y = norms.problem("squared", 60, 24, n_targets, correlation=0.9999)
    check(kind, "squared", X, y, 1e-5)


@pytest.mark.parametrize("kind", ["berhu", "own_lasso"])
@pytest.mark.parametrize("name", ["squared", "poisson"])
def test_a_penalty_in_python_is_not_slowed_by_the_condition_number(kind, name):
    X, y = norms.problem(name, 30, 8)
    check(kind, name, X + 1e4, y, 1e-6, fit_intercept=False, max_iter=12)


@pytest.mark.parametrize("kind", ["groups", "l21", "slope"])
@pytest.mark.parametrize("n_targets", [1, 2])
def test_large_sparse_data_equals_dense(kind, n_targets):
    X, y = sparse_regression(400, 1500, 12)
    y = np.column_stack([y, np.roll(y, 1) + y])[:, :n_targets]
    penalty = norms.CONVEX[kind](1500)[0]
    path, dense = (rc.path(each, y, 5, eps=0.1, penalty=penalty) for each in (X, X.toarray()))
    np.testing.assert_allclose(path.objectives, dense.objectives, rtol=1e-6)


@pytest.mark.parametrize("kind", ["sparse_groups", "l21", "nuclear", "slope", "lq", "berhu"])
@pytest.mark.parametrize("n_targets", [1, 2])
def test_folds_equal_refits(kind, n_targets):
    X, y = norms.problem("squared", 90, 8, n_targets)
    folds = [(np.flatnonzero(np.arange(90) % 3 != k), np.arange(k, 90, 3)) for k in range(3)]
    options = {"penalty": norms.CONVEX[kind](8)[0], "standardize": True, "tol": 1e-12}
    result = rc.cross_validate(X, y, 4, cv=folds, **options)
    expected = refit_scores(X, y, folds, result.alphas, **options)
    np.testing.assert_allclose(result.scores, expected, rtol=1e-5)


@each_penalty
def test_a_warm_start_changes_nothing(kind):
    X, y = norms.problem("squared", 30, 140, 2)
    penalty = norms.CONVEX[kind](140)[0]
    cold = rc.solve(X, y, 0.2, penalty=penalty)
    warm = rc.solve(X, y, 0.2, penalty=penalty, init=rc.solve(X, y, 0.1, penalty=penalty))
    assert warm.objective == pytest.approx(cold.objective, rel=1e-6)


def test_groups_default_to_categorical_columns():
    rng = np.random.default_rng(0)
    letters = pd.Categorical(rng.choice(list("abcd"), 80))
    frame = pd.DataFrame({"x": rng.standard_normal(80), "c": letters, "z": rng.random(80)})
    X = np.column_stack([frame.x, np.eye(4)[letters.codes], frame.z])
    y = X @ [1, 2, 0, 0, -1, 0] + rng.standard_normal(80)
    expected = rc.solve(X, y, 0.05, penalty=GroupL2([0, 1, 1, 1, 1, 2])).coef
    for groups in None, ["x", "c", "z"], pd.Series([7, 8, 9], frame.columns), list("xccccz"):
        fit = rc.solve(frame, y, 0.05, penalty=GroupL2(groups))
        np.testing.assert_allclose(fit.coef, expected, atol=1e-9)
    with pytest.raises(ValueError, match="groups is labelled in another order"):
        rc.solve(frame, y, penalty=GroupL2(pd.Series([7, 8, 9], ["z", "c", "x"])))


def test_special_cases_are_the_elastic_net():
    X, y = norms.problem("squared", 40, 10)
    lasso = rc.solve(X, y, 0.1).coef
    for penalty in GroupL2(), GroupL2(norms.labels(10), 1), "l21", Lq(1), SLOPE(np.ones(10)):
        fit = rc.solve(X, y, 0.1, penalty=penalty, tol=1e-12)
        np.testing.assert_allclose(fit.coef, lasso, atol=1e-8)
    ridge = rc.solve(X, y, 0.2, penalty=L1L2(0)).coef
    np.testing.assert_allclose(rc.solve(X, y, 0.1, penalty=Lq(2)).coef, ridge, atol=1e-8)


def test_the_nuclear_norm_lowers_the_rank():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 15))
    y = X @ rng.standard_normal((15, 2)) @ rng.standard_normal((2, 9)) + rng.random((200, 9))
    assert np.linalg.matrix_rank(rc.solve(X, y, 0.5, penalty="nuclear").coef, 1e-10) == 2


@pytest.mark.parametrize(
    "kind", [kind for kind in norms.CONVEX if kind not in ("berhu", "own_lasso")]
)
def test_value_and_prox(kind):
    (penalty, definition), v = norms.CONVEX[kind](7), np.random.default_rng(0).normal(size=(2, 7))
    w = penalty.prox(v, 0.5, 0.8)
    # With X a multiple of the identity, the fit is the proximal map.
    X, options = np.sqrt(14) * np.eye(7), {"fit_intercept": False}
    found = glms.objective("squared", X, X @ v.T, w, 0, 0.8, definition, **options)
    assert found == pytest.approx(np.square(w - v).sum() + penalty.value(w, 0.8))
    assert found <= glms.least_objective("squared", X, X @ v.T, 0.8, definition, **options) + 1e-12
    assert pickle.loads(pickle.dumps(penalty)) == penalty


class Faulty(norms.Capped):
    def __init__(self, **methods):
        vars(self).update(methods)


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: GroupL2([0, 1]), {}, "groups has 2 labels, but there are 5 features"),
        (lambda: GroupL2([0, np.nan]), {}, "missing label"),
        (lambda: GroupL2("abcde"), {}, "sequence of labels"),
        (lambda: GroupL2(l1_ratio=2), {}, "l1_ratio must be from 0 to 1"),
        (lambda: L21(-1), {}, "l1_ratio must be from 0 to 1"),
        (lambda: MCP(0), {}, "gamma must be above 0"),
        (lambda: SCAD(1), {}, "gamma must be above 1"),
        (lambda: Lq(0), {}, "q must be above 0"),
        (lambda: SLOPE([1, 2, 3, 4, 5]), {}, "never rise"),
        (lambda: SLOPE([2, 1]), {}, "weights has 2 entries, for 5 features"),
        (SLOPE, {"bounds": (0, None)}, "SLOPE penalty takes no bounds"),
        (Nuclear, {"bounds": (0, None)}, "Nuclear penalty takes no bounds"),
        (L21, {"loss": "hinge"}, "hinge loss takes only"),
        (Penalty, {}, "abstract"),
        (lambda: type("Own", (MCP,), {"value": abs}), {}, "MCP is compiled"),
        (lambda: Faulty(value=lambda w, alpha: w + 1), {}, "value at zero must be 0"),
        (lambda: Faulty(value=lambda w, alpha: -abs(w)), {}, "number of 0 or more"),
        (lambda: Faulty(prox=lambda v, step, alpha: None), {}, "prox returns nothing"),
        (lambda: Faulty(prox=lambda v, step, alpha: v[1:]), {}, "prox has shape"),
        (lambda: Faulty(prox=lambda v, step, alpha: v * np.nan), {}, "prox is not finite"),
    ],
)
def test_errors_name_the_cause(make, options, message):
    X, y = norms.problem("logistic", 20, 5)
    with pytest.raises((TypeError, ValueError), match=message):
        rc.solve(X, y, 0.01, penalty=make(), **options)


@pytest.mark.parametrize(
    "options", [{"bounds": (0, None)}, {"penalty_factor": np.linspace(0.2, 3, 1500)}]
)
def test_groups_far_larger_than_the_rows(options):
    X = np.random.default_rng(0).standard_normal((20, 1500))
    y, options = X[:, :4].sum(axis=1), options | {"penalty": GroupL2(np.arange(1500) % 2)}
    fit = rc.solve(X, y, 0.1 * norms.top(X, y, **options), **options)
    pull = X.T @ (y - fit.predict(X)) / 20
    u = fit.coef * options.get("penalty_factor", 1)
    # At the optimum, the loss's slope along the coefficients balances the penalty's.
    penalty = fit.alpha * 750**0.5 * (np.linalg.norm(u[::2]) + np.linalg.norm(u[1::2]))
    assert fit.converged
    assert 0 < pull @ fit.coef == pytest.approx(penalty, rel=1e-5)


def test_a_sorted_norm_on_columns_of_unequal_scale():
    X, y = norms.problem("squared", 80, 25)
    check("slope", "squared", X * np.geomspace(1e-3, 1e3, 25), y, 1e-6)


def test_a_huber_loss_under_a_faint_nuclear_norm():
    check("nuclear", "huber", *norms.problem("huber", 30, 5, 2, correlation=0.9), 1e-3)


def test_a_radius_that_no_alpha_reaches_is_an_error():
    X, y = norms.problem("squared", 50, 6)
    with pytest.raises(ValueError, match="alpha would be beyond"):
        rc.solve(X, y, radius=0.01, penalty=Lq(400))


@pytest.mark.parametrize("kind", ["lq", "lq_steep"])
@pytest.mark.parametrize("name", ["squared", "logistic", "poisson", "gamma"])
def test_the_grid_of_a_smooth_penalty_starts_at_a_thousandth_of_a_lone_coefficient(kind, name):
    X, y = glms.problem(name, 200, 1)
    top = rc.path(X, y, 1, loss=name, penalty=norms.CONVEX[kind](1)[0]).coefs.item()
    assert top == pytest.approx(1e-3 * rc.solve(X, y, 0, loss=name).coef.item(), rel=0.5)
