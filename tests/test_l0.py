"""The L0 penalty in `solve`, `path` and `cross_validate`."""

import itertools
import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import lsq_linear
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold

import regcore as rc
from regcore._subsets import _gram, _run
from regcore.penalties import L0
from tests import glms
from tests.problems import assert_same_fit, each_shape, keywords, refit_scores, regression
from tests.subsets import Squares, hard, least_on, objective

solve, path = partial(rc.solve, penalty="l0"), partial(rc.path, penalty="l0")
each_ridge = pytest.mark.parametrize("ridge", [0, 0.05])
each_kind_of_search = pytest.mark.parametrize("name", ["squared", "logistic"])
KEYWORDS = [
    [],
    ["penalty_factor"],
    ["standardize", "sample_weight"],
    ["fit_intercept", "offset"],
    ["penalty_factor", "standardize", "sample_weight", "offset"],
]


def assert_no_move_gains(fit, oracle, most=np.inf):
    subset, alpha = fit.coef.nonzero()[0], fit.alpha if fit.radius is None else 0
    assert fit.converged
    assert np.isnan(fit.gap)
    assert fit.objective == pytest.approx(oracle.at(fit, alpha), rel=1e-9)
    assert fit.objective == pytest.approx(oracle.best_neighbour(subset, alpha, most), rel=1e-8)


def assert_best_on_its_support(name, X, y, fit, ridge=0.0, **options):
    value = partial(objective, name, X, y, fit.coef, fit.intercept, **options)
    assert fit.converged
    assert fit.objective == pytest.approx(value(fit.alpha if fit.radius is None else 0, ridge))
    assert value(0, ridge) == pytest.approx(
        least_on(name, X, y, fit.coef != 0, ridge, **options), rel=2e-6
    )


@each_ridge
@pytest.mark.parametrize("names", KEYWORDS, ids="-".join)
@pytest.mark.parametrize("shape", [(60, 14), (40, 120)], ids=["tall", "wide"])
def test_no_addition_removal_or_swap_gains(shape, names, ridge):
    (X, y), options = regression(*shape, correlation=0.8, noise=2), keywords(names, *shape)
    oracle = Squares(X, y, ridge, **options)
    fits = path(X, y, 6, eps=0.01, penalty=L0(ridge), **options)
    for fit in *fits, solve(X, y, fits.alphas[3], penalty=L0(ridge), **options):
        assert_no_move_gains(fit, oracle)
    assert np.count_nonzero(fits.coefs[-1]) > 3


@pytest.mark.parametrize("row_bytes", [2**29, 80_000, 0])
@pytest.mark.parametrize(
    ("store", "names", "ridge"),
    [(np.asarray, [], 0), (sparse.csc_array, KEYWORDS[-1], 0), (np.asfortranarray, [], 0.05)],
)
def test_nor_among_features_outside_the_pool(monkeypatch, store, names, ridge, row_bytes):
    monkeypatch.setattr(_gram, "MOST_ROW_BYTES", row_bytes)
    X, y = regression(50, 1000, correlation=0.8, density=0.7, noise=2)
    options = keywords(names, 50, 1000)
    oracle, options["penalty"] = Squares(X, y, ridge, **options), L0(ridge)
    for fit in path(store(X), y, 5, eps=0.03, **options):
        assert_no_move_gains(fit, oracle)


def test_copies_and_constants_are_never_paid_for():
    X, y = regression(50, 8)
    X = np.column_stack([X, -2 * X, np.ones(50), X[:, 0] + X[:, 1]])
    for fit in path(X, y, 8, eps=1e-6):
        assert_no_move_gains(fit, Squares(X, y))
        chosen = np.column_stack([X[:, fit.coef != 0], np.ones(50)])
        assert np.linalg.matrix_rank(chosen) == chosen.shape[1]


@each_ridge
def test_small_problems_reach_the_exhaustive_optimum(ridge):
    excess = []
    for seed in range(10):
        X, y = hard(40, 12, seed)
        least, fits = Squares(X, y, ridge).least_by_size(12), path(X, y, 10, penalty=L0(ridge))
        excess.append(fits.objectives / (least + np.outer(fits.alphas, range(13))).min(axis=1) - 1)
    assert -1e-9 < np.min(excess) <= np.max(excess) < 0.02
    assert np.mean(np.less(excess, 1e-9)) >= 0.95


@each_shape
def test_each_target_has_its_own_subset(shape):
    X, y = regression(*shape)
    targets = np.column_stack([y, 2 * X[:, 5] + np.sin(y), np.full(len(y), 2)])
    both = solve(X, targets, 0.1, penalty=L0(0.01))
    alone = [solve(X, each, 0.1, penalty=L0(0.01)) for each in targets.T]
    assert_allclose(both.coef, [fit.coef for fit in alone], atol=1e-9)
    assert_allclose(both.intercept, [fit.intercept for fit in alone])
    assert both.objective == pytest.approx(sum(fit.objective for fit in alone))
    assert_no_move_gains(alone[1], Squares(X, targets[:, 1], 0.01))
    top = max(path(X, each, 1).alphas[0] for each in targets.T)
    assert path(X, targets, 1).alphas[0] == pytest.approx(top)


@glms.each_smooth_loss
@pytest.mark.parametrize(
    ("p", "ridge", "names"),
    [(8, 0, []), (8, 0.05, ["penalty_factor", "standardize", "sample_weight"]), (250, 0.05, [])],
    ids=["plain", "keywords", "wide"],
)
def test_each_loss_is_at_its_optimum_on_the_support(name, p, ridge, names):
    (X, y), options = glms.problem(name, 90, p), keywords(names, 90, p)
    fits = path(X, y, 3, eps=0.1, loss=glms.LOSSES[name], penalty=L0(ridge), **options)
    assert np.count_nonzero(fits.coefs[-1]) > np.count_nonzero(fits.coefs[0])
    for fit in fits[1], fits[2]:
        assert_best_on_its_support(name, X, y, fit, ridge, **options)


def masks(shape):
    return np.reshape(list(itertools.product([False, True], repeat=np.prod(shape))), (-1, *shape))


@pytest.mark.parametrize(
    ("name", "bounds"),
    [(name, None) for name in glms.SMOOTH] + [("squared", (0, 0.4)), ("logistic", (-0.3, np.inf))],
)
def test_each_loss_is_near_the_exhaustive_optimum(name, bounds):
    shape = (3, 2) if name == "multinomial" else (1, 4)
    X, y = glms.problem(name, 60, shape[1], seed=1, correlation=0.8)
    options, supports = {"bounds": bounds} if bounds else {}, masks(shape)
    least = np.array([least_on(name, X, y, each, 0.01, **options) for each in supports])
    fits = path(X, y, 6, eps=0.003, loss=glms.LOSSES[name], penalty=L0(0.01), **options)
    best = (least + np.outer(fits.alphas, supports.sum(axis=(1, 2)))).min(axis=1)
    assert (fits.objectives >= best * (1 - 1e-6)).all()
    assert_allclose(fits.objectives, best, rtol=0.01)
    assert np.isclose(fits.objectives, best, rtol=1e-6).sum() >= 4


@pytest.mark.parametrize(
    ("name", "ridge"), [("squared", 0), ("squared", 0.01), ("logistic", 0.01), ("poisson", 0.01)]
)
@pytest.mark.parametrize("p", [10, 200])
def test_bounds(name, ridge, p):
    (X, y), options = glms.problem(name, 80, p), keywords(["bounds", "offset"], 80, p)
    lower, upper = options["bounds"]
    fits = path(X, y, 3, eps=0.1, loss=name, penalty=L0(ridge), **options)
    assert ((lower <= fits.coefs) & (fits.coefs <= upper)).all()
    assert fits.coefs[0].nonzero()[0].tolist() == [3]
    for fit in fits:
        assert_best_on_its_support(name, X, y, fit, ridge, **options)


@pytest.mark.parametrize("penalty", [L0(0.1), "l1"])
def test_refits_where_only_some_features_have_a_bound_at_zero(penalty):
    X, y = regression(60, 30)
    lower, ridge = np.where(np.arange(30) % 2, 0, -np.inf), getattr(penalty, "ridge", 0)
    for fit in path(X, y, 12, penalty=penalty, bounds=(lower, None), relax=float(not ridge)):
        if len(support := fit.coef.nonzero()[0]):
            rows = np.vstack(
                [(X - X.mean(0))[:, support], (60 * ridge) ** 0.5 * np.eye(len(support))]
            )
            target = np.append(y - y.mean(), np.zeros(len(support)))
            expected = lsq_linear(rows, target, (lower[support], np.inf), "bvls").x
            assert_allclose(fit.coef[support], expected, atol=1e-6)


def test_a_start_with_more_features_than_the_radius():
    X, y = regression(20, 60)
    fit = solve(X, y, radius=3, init=np.ones(60))
    assert fit.norm == 3
    assert_no_move_gains(fit, Squares(X, y), 3)


@glms.each_smooth_loss
@pytest.mark.parametrize("p", [10, 200])
def test_the_grid_starts_where_the_null_model_ends(name, p):
    X, y = glms.problem(name, 60, p)
    options = {"loss": glms.LOSSES[name], "penalty": L0(0.02)}
    top = path(X, y, 1, **options)[0]
    assert not top.coef.any()
    assert not solve(X, y, top.alpha, **options).coef.any()
    assert solve(X, y, 0.999 * top.alpha, **options).coef.any()


def test_the_top_of_the_grid_is_the_best_gain_for_each_feature_paid():
    X, y = hard(50, 10)
    least = Squares(X, y).least_by_size(10)
    gains = (least[0] - least[1:]) / np.arange(1, 11)
    assert path(X, y, 5).alphas[0] == pytest.approx(gains.max(), rel=1e-5)


@each_ridge
@each_kind_of_search
def test_alpha_zero_fits_every_feature(name, ridge):
    (X, y), options = glms.problem(name, 80, 6), {"loss": name, "penalty": L0(ridge)}
    for fit in solve(X, y, 0, **options), path(X, y, [0, 0.05], **options)[-1]:
        assert fit.coef.all()
        assert_best_on_its_support(name, X, y, fit, ridge)


@each_ridge
@pytest.mark.parametrize("shape", [(60, 12), (40, 600)])
def test_a_radius_limits_the_number_of_features(shape, ridge):
    (X, y), factors = hard(*shape), np.r_[0, np.inf, np.ones(shape[1] - 2)]
    oracle = Squares(X, y, ridge, penalty_factor=factors)
    for radius in 0, 1, 3.9, 7:
        fit = solve(X, y, radius=radius, penalty=L0(ridge), penalty_factor=factors)
        assert fit.norm == np.count_nonzero(fit.coef[1:]) == int(radius)
        assert fit.radius == radius
        assert np.isnan(fit.alpha)
        assert_no_move_gains(fit, oracle, int(radius))


@pytest.mark.parametrize("radius", [6, np.inf])
def test_a_slack_radius_has_alpha_zero(radius):
    X, y = hard(30, 6)
    fit = solve(X, y, radius=radius)
    assert (fit.alpha, fit.norm) == (0, 6)
    assert fit.objective == pytest.approx(Squares(X, y).best(6)[0])


@pytest.mark.parametrize("name", ["logistic", "poisson", "huber", "multinomial"])
def test_a_radius_with_other_losses(name):
    X, y = glms.problem(name, 70, 2 if name == "multinomial" else 6)
    fit = solve(X, y, radius=2, loss=glms.LOSSES[name], penalty=L0(0.01))
    pairs = [each for each in masks(fit.coef.shape) if each.sum() == 2]
    assert np.count_nonzero(fit.coef) == fit.norm == 2
    assert fit.objective == pytest.approx(min(least_on(name, X, y, each, 0.01) for each in pairs))


def test_what_a_bound_keeps_from_zero_counts_toward_the_radius():
    (X, y), lower = hard(30, 6), np.r_[0.1, 0.1, np.full(4, -np.inf)]
    fit = solve(X, y, radius=3, bounds=(lower, None))
    assert (fit.coef >= lower).all()
    assert np.count_nonzero(fit.coef) == 3
    with pytest.raises(ValueError, match="radius is 1, but the bounds keep more"):
        solve(X, y, radius=1, bounds=(lower, None))


@each_kind_of_search
def test_max_features_ends_the_path(name):
    X, y = glms.problem(name, 80, 20)
    options = {"alphas": 15, "loss": name, "penalty": L0(0.01)}
    whole, part = path(X, y, **options), path(X, y, max_features=4, **options)
    assert len(part) == np.argmax(np.count_nonzero(whole.coefs, axis=1) > 4) > 1
    assert_allclose(part.coefs, whole.coefs[: len(part)], atol=1e-5)


@each_kind_of_search
def test_the_search_starts_from_init(name):
    """Only all three of these columns together say anything of the target."""
    rng = np.random.default_rng(0)
    X, signal = rng.standard_normal((250, 600)), rng.standard_normal(250)
    X[:, 2], y = 0.01 * signal - X[:, 0] - X[:, 1], glms.response(name, 2 * signal, rng)
    init = 1.0 * (np.arange(600) < 3)
    fit = solve(X, y, 0.05 if name == "logistic" else 0.4, loss=name, init=init)
    assert fit.coef.nonzero()[0].tolist() == [0, 1, 2]
    assert not solve(X, y, fit.alpha, loss=name).coef[:3].all()
    assert_array_equal(init, np.arange(600) < 3)
    again = solve(X, y, fit.alpha, loss=name, init=fit)
    assert again.n_iter == 1
    assert again.objective == pytest.approx(fit.objective)


def test_a_start_with_more_features_than_rows():
    X, y = regression(20, 60)
    assert_no_move_gains(solve(X, y, 0.3, init=np.ones(60)), Squares(X, y))


@each_kind_of_search
def test_relaxing_takes_away_the_ridge(name):
    X, y = glms.problem(name, 80, 8)
    plain, half, full = (
        path(X, y, 4, eps=0.03, loss=name, penalty=L0(0.3), relax=share) for share in (0, 0.5, 1)
    )
    assert_allclose(half.coefs, (plain.coefs + full.coefs) / 2, atol=1e-9)
    for fit, coef in zip(full, plain.coefs, strict=True):
        loss = objective(name, X, y, fit.coef, fit.intercept, 0)
        assert loss == pytest.approx(least_on(name, X, y, coef != 0))


@each_ridge
def test_degrees_of_freedom_and_norms(ridge):
    X, y = regression(50, 12)
    fits = path(X, y, 8, penalty=L0(ridge))
    spectra = [np.linalg.eigvalsh(np.cov(X.T, ddof=0)[np.ix_(w, w)]) for w in fits.coefs != 0]
    assert_allclose(fits.df, [np.sum(each / (each + ridge)) for each in spectra], atol=1e-9)
    assert_array_equal(fits.norms, np.count_nonzero(fits.coefs, axis=1))
    assert_allclose(fits.losses, np.mean((y[:, None] - fits.predict(X)) ** 2, axis=0) / 2)
    assert_array_equal(pickle.loads(pickle.dumps(fits)).df, fits.df)


@each_kind_of_search
@pytest.mark.parametrize("p", [12, 500])
def test_weights_storage_and_threads_change_nothing(name, p):
    X, y = glms.problem(name, 60, p, density=0.5)
    X, counts = X.astype(np.float32).astype(float), np.arange(60) % 3
    fit = partial(path, alphas=4, eps=0.1, loss=name, penalty=L0(0.02), standardize=True)
    repeated = fit(X.repeat(counts, axis=0), y.repeat(counts))
    for n_threads, store in enumerate([np.asfortranarray, np.float32, sparse.csr_array], 1):
        weighted = fit(store(X), y, sample_weight=counts, n_threads=n_threads)
        assert_allclose(weighted.alphas, repeated.alphas, rtol=1e-6)
        assert_allclose(weighted.coefs, repeated.coefs, atol=1e-5)


@each_ridge
def test_value_and_prox(ridge):
    penalty, v = L0(ridge), np.linspace(-2, 2, 41)
    assert penalty.value([[0, 3], [-4, 0]], 0.5) == pytest.approx(1 + 12.5 * ridge)
    grid = np.arange(-2000, 2001)[:, None] / 1000
    costs = (grid - v) ** 2 / 2 + 3 * (0.2 * (grid != 0) + ridge * grid**2 / 2)
    assert_allclose(penalty.prox(v, 3, 0.2), grid[costs.argmin(axis=0), 0], atol=1e-3)


def test_separable_classes_warn_unless_there_is_a_ridge():
    X = regression(40, 6)[0]
    y = X[:, 2] > np.median(X[:, 2])
    with pytest.warns(ConvergenceWarning, match="the chosen features.*give L0 a ridge"):
        assert not solve(X, y, 0.05, loss="logistic").converged
    fit = solve(X, y, 0.05, loss="logistic", penalty=L0(0.01))
    assert fit.coef.nonzero()[0].tolist() == [2]
    assert_best_on_its_support("logistic", X, y, fit, 0.01)


def test_a_search_that_stops_short_warns(monkeypatch):
    X, y = regression(60, 1000)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not solve(X, y, 0.05, max_iter=1).converged
    monkeypatch.setattr(_run, "MOST_CHOSEN", 3)
    with pytest.warns(ConvergenceWarning, match="the most for L0; raise alpha"):
        fit = solve(X, y, 0.05)
    assert (fit.converged, np.count_nonzero(fit.coef)) == (False, 3)


@each_shape
@pytest.mark.parametrize("names", [KEYWORDS[0], KEYWORDS[-1]], ids=["plain", "keywords"])
def test_folds_score_as_paths_on_their_rows(shape, names):
    X, y = regression(*shape)
    folds, options = list(KFold(3).split(X)), keywords(names, *shape) | {"penalty": L0(0.05)}
    result = rc.cross_validate(X, y, 6, eps=0.03, cv=folds, **options)
    assert_allclose(result.scores, refit_scores(X, y, folds, result.path.alphas, **options))
    assert_same_fit(result.best, path(X, y, result.path.alphas, **options)[result.mean.argmin()])


def test_a_point_that_a_fold_did_not_reach_is_never_chosen():
    X, y = load_iris(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="give L0 a ridge"):
        result = rc.cross_validate(X, y == 2, [1, 0.1, 1e-4], cv=5, loss="logistic", penalty="l0")
    assert result.path.converged.all()
    assert_array_equal(np.isinf(result.mean), [0, 0, 1])
    assert result.alpha_min == 0.1


@pytest.mark.parametrize("alphas", [[2, 0.2], [0.2], 10])
def test_the_null_model_is_not_chosen_for_want_of_any_other(alphas):
    """One row keeps the classes from separating, so only the fold without it stops short."""
    X = regression(60, 4)[0]
    y = X[:, 0] > np.median(X[:, 0])
    X[0, 0] = X[y != y[0], 0].mean()
    search = partial(rc.cross_validate, X, y, alphas, cv=KFold(3), loss="logistic")
    with pytest.raises(ValueError, match=r"no alpha that chooses a feature.*give L0 a ridge"):
        search(penalty="l0")
    assert search(penalty=L0(0.01)).best.coef[0] > 0


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (rc.cross_validate, {"cv": "loo"}, "cv='loo' cannot see that L0's features were chosen"),
        (rc.cross_validate, {"cv": "loo", "penalty": ["l1", "l0"]}, "cv='loo' cannot see"),
        (rc.solve, {"loss": "hinge"}, "hinge"),
        (rc.solve, {"radius": -1}, "radius must be"),
        (rc.solve, {"radius": 2, "penalty_factor": [1, 2, 1, 1]}, "factors of 0, 1 or inf"),
        (rc.solve, {"radius": 2, "y": np.eye(20, 2)}, "an L0 radius needs one target"),
    ],
)
def test_refusals(function, options, message):
    with pytest.raises(ValueError, match=message):
        function(**{"X": hard(20, 4)[0], "y": np.arange(20) % 2, "penalty": "l0"} | options)


@pytest.mark.parametrize("ridge", [-1, np.nan, np.inf, "1"])
def test_a_bad_ridge(ridge):
    with pytest.raises((ValueError, TypeError), match="ridge must be"):
        L0(ridge)
