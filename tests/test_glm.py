"""Fits of every loss, against cvxpy and published results."""

import warnings
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning

import regcore as rc
from regcore.losses import Huber, Loss, Tweedie
from regcore.penalties import L1L2, L2
from tests import glms
from tests.glms import LOSSES, each_loss, each_smooth_loss
from tests.problems import (
    STORAGES,
    each_l1_ratio,
    each_shape,
    each_storage,
    keywords,
    sparse_regression,
)
from tests.sweeps import random_problems
from tests.test_losses import OTHER_TWEEDIES

EVERYTHING = ["sample_weight", "offset", "penalty_factor", "bounds", "standardize"]


def assert_proves_itself(name, X, y, fit, least, l1_ratio, **options):
    value = glms.objective(name, X, y, fit.coef, fit.intercept, fit.alpha, l1_ratio, **options)
    assert fit.objective == pytest.approx(value, rel=1e-9)
    assert value - least <= fit.gap + 1e-13
    assert not fit.converged or fit.gap <= 1e-2 * value


def check_against_cvxpy(name, X, y, alpha, l1_ratio, options):
    least = glms.least_objective(name, X, y, alpha, l1_ratio, **options)
    settings = {"loss": LOSSES[name], "penalty": L1L2(l1_ratio), **options}
    for store in STORAGES.values():
        fit = rc.solve(store(X), y, alpha, **settings)
        assert fit.gap <= 1e-6 * fit.objective
        assert_proves_itself(name, X, y, fit, least, l1_ratio, **options)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for early in {"max_iter": 1}, {"max_iter": 3}, {"tol": 1e-2}:
            fit = rc.solve(X, y, alpha, **settings, **early)
            assert_proves_itself(name, X, y, fit, least, l1_ratio, **options)


@each_smooth_loss
@each_shape
@each_l1_ratio
@pytest.mark.parametrize("names", [[], EVERYTHING, ["fit_intercept"]], ids=len)
def test_against_cvxpy(name, shape, l1_ratio, names):
    X, y = glms.problem(name, *shape, density=0.7)
    options = keywords(names, *shape)
    if "sample_weight" in options:
        options["sample_weight"][:9] += 1
    check_against_cvxpy(name, X, y, 0.03, l1_ratio, options)


@each_shape
@pytest.mark.parametrize("alpha", [10, 0.03, 1e-5])
@pytest.mark.parametrize("names", [[], EVERYTHING[:3], ["fit_intercept", "standardize"]], ids=len)
def test_the_hinge_against_cvxpy(shape, alpha, names):
    X, y = glms.problem("hinge", *shape, density=0.7)
    options = keywords(names, *shape)
    if "penalty_factor" in options:
        options["penalty_factor"] += 0.1
    check_against_cvxpy("hinge", X, y, alpha, 0, options)


def text(name, n, p, per_row=12):
    X, signal = sparse_regression(n, p, per_row)
    return X, glms.response(name, 2 * signal / signal.std(), np.random.default_rng(0))


def assert_optimal(name, X, y, fit, l1_ratio):
    """The subgradient conditions, to the accuracy that a gap of 1e-6 implies."""
    marks = np.eye(3)[y] if name == "multinomial" else y
    slopes = LOSSES[name].gradient(marks, fit.decision_function(X)) / len(y)
    pull = -(X.T @ slopes).T / fit.alpha - (1 - l1_ratio) * fit.coef
    excess = pull - np.where(fit.coef, l1_ratio * np.sign(fit.coef), pull.clip(-l1_ratio, l1_ratio))
    assert fit.converged
    assert abs(slopes.sum(axis=0)).max() < 1e-3
    # At most the gap times twice the condition number, which is large where wide rows are swept.
    is_swept = name == "squared_hinge" and not l1_ratio and fit.method == "row_gram"
    share = 1e-2 if is_swept else 1e-3
    assert fit.alpha * (excess**2).sum() < share * fit.objective


@pytest.mark.parametrize("name", ["logistic", "multinomial", "poisson", "huber", "squared_hinge"])
@pytest.mark.parametrize(
    ("shape", "store", "l1_ratio", "alpha"),
    [
        ((3000, 5000), sparse.csc_array, 1, 3e-4),
        ((3000, 5000), sparse.csr_array, 0, 1e-3),
        ((200, 3000), np.ascontiguousarray, 0.1, 0.03),
        ((200, 3000), np.asfortranarray, 0, 0.3),
        ((3000, 150), np.ascontiguousarray, 1, 2e-3),
        ((700, 600), lambda X: X.astype(np.float32), 0, 0.3),
        ((700, 600), np.asfortranarray, 0, 0.3),
        ((700, 600), np.ascontiguousarray, 0, 0.3),
    ],
)
def test_every_kernel_at_a_size_that_uses_threads(name, shape, store, l1_ratio, alpha):
    X, y = text(name, *shape) if shape[1] == 5000 else glms.problem(name, *shape)
    X, options = store(X), {"loss": LOSSES[name], "penalty": L1L2(l1_ratio)}
    fit = rc.solve(X, y, alpha, n_threads=3, **options)
    last = rc.path(X, y, alpha * np.geomspace(3, 1, 6), n_threads=1, **options)[-1]
    assert_optimal(name, X, y, fit, l1_ratio)
    assert abs(fit.objective - last.objective) <= max(fit.gap, last.gap) + 1e-12
    assert (fit.coef == rc.solve(X, y, alpha, n_threads=3, **options).coef).all()


@pytest.mark.parametrize("name", ["hinge", "squared_hinge"])
def test_dual_sweeps_on_rows_with_duplicates_agree_with_another_method(name):
    X, y = text(name, 750, 1250)
    rows = X.tocsr()
    halves = sparse.csr_array(
        (rows.data.repeat(2) / 2, rows.indices.repeat(2), 2 * rows.indptr), X.shape
    )
    for weights in None, np.arange(750) % 3:
        options = {"loss": name, "penalty": "l2", "sample_weight": weights}
        fit = rc.path(halves, y, [0.01], **options)[0]
        least = glms.least_objective(name, X.toarray(), y, 0.01, 0, sample_weight=weights)
        assert (fit.method, fit.converged) == ("dual_sweeps", True)
        assert_proves_itself(name, X.toarray(), y, fit, least, 0, sample_weight=weights)


@pytest.mark.parametrize(
    "store", [sparse.csr_array, lambda X: X.toarray()], ids=["sparse", "dense"]
)
def test_a_squared_hinge_near_a_hard_margin(store):
    X, y = text("squared_hinge", 600, 500, 4)
    path = rc.path(store(X), y, [1e-2, 1e-7], loss="squared_hinge", penalty="l2")
    least = glms.least_objective("squared_hinge", X.toarray(), y, 1e-7, 0)
    assert_proves_itself("squared_hinge", X.toarray(), y, path[1], least, 0)
    assert path.converged.all()


@pytest.mark.parametrize("name", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("shape", [(110, 130), (110, 400)], ids=["square", "wide"])
def test_dense_hinges_by_sweeps(name, shape):
    X, y = glms.problem(name, *shape)
    fit = rc.solve(X + 3, y, 0.01, loss=name, penalty="l2")
    assert_proves_itself(name, X + 3, y, fit, glms.least_objective(name, X, y, 0.01, 0), 0)
    assert fit.converged


def test_the_published_poisson_fit(dataset):
    data = dataset("insurance")
    fit = rc.solve(data["X"], data["y"], 0, loss="poisson", offset=np.log(data["exposure"]))
    coef = [0.02587, 0.03852, 0.23421, 0.16134, 0.39281, 0.56341, -0.19101, -0.34495, -0.53667]
    assert_allclose([fit.intercept, *fit.coef], [-1.82174, *coef], atol=5.1e-6)
    assert 2 * len(data["y"]) * fit.objective == pytest.approx(51.42, abs=0.005)


@pytest.mark.parametrize("loss", OTHER_TWEEDIES, ids=str)
def test_other_tweedies_reach_a_stationary_point(loss):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(200, 4))
    y = rng.gamma(8, (2 + X @ [1, -1, 0.5, 0]) / 8)
    fit = rc.solve(X, y, 1e-3, loss=loss, penalty="l2")
    slopes = loss.gradient(y, fit.decision_function(X)) / 200
    assert_allclose([*(X.T @ slopes + 1e-3 * fit.coef), slopes.sum()], 0, atol=1e-7)
    assert fit.converged
    assert np.isnan(fit.gap) != (loss.link == "identity" and loss.power in (0, 1))


class Cauchy(Loss):
    def value(self, y, eta):
        return np.log1p((y - eta) ** 2)

    def gradient(self, y, eta):
        return 2 * (eta - y) / (1 + (y - eta) ** 2)

    def curvature(self, y, eta):
        return 2 * (1 - (y - eta) ** 2) / (1 + (y - eta) ** 2) ** 2


def test_a_users_loss_that_is_not_convex():
    X, y = glms.problem("huber", 150, 5)
    fit = rc.solve(X, y, 0.01, loss=Cauchy(), penalty="l2")

    def objective(w):
        return Cauchy().value(y, X @ w[1:] + w[0]).mean() + 0.005 * w[1:] @ w[1:]

    assert np.isnan(fit.gap)
    assert_allclose([fit.intercept, *fit.coef], minimize(objective, np.zeros(6)).x, atol=1e-4)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (lambda y, eta: 1 / 0, "division"),
        (lambda y, eta: eta[:2], "has shape"),
        (lambda y, eta: -np.ones_like(eta), "negative"),
        (lambda y, eta: eta * np.nan, "not finite"),
    ],
)
def test_a_users_loss_that_is_faulty(value, message):
    faulty = type("Faulty", (Cauchy,), {"value": staticmethod(value)})()
    with pytest.raises((ValueError, ZeroDivisionError), match=message):
        rc.cross_validate(*glms.problem("huber", 30, 3), loss=faulty)


@each_loss
@each_storage
def test_large_means_and_degenerate_columns(name, store):
    X, y = glms.problem(name, 60, 5)
    X, options = np.round(X * 64) / 64, {"loss": LOSSES[name], "penalty": "l2", "standardize": True}
    plain = rc.solve(X, y, 0.1, **options)
    awkward = rc.solve(store(np.column_stack([X + 1e8, 0 * y, 0 * y + 3])), y, 0.1, **options)
    assert_allclose(awkward.coef[..., :5], plain.coef, atol=1e-6)
    assert not awkward.coef[..., 5:].any()


@pytest.mark.parametrize("name", ["poisson", "huber"])
def test_several_targets_a_centre_and_a_warm_start(name):
    X, y = glms.problem(name, 60, 5)
    Y, centre, loss = np.column_stack([y, y[::-1]]), np.linspace(-0.2, 0.2, 5), LOSSES[name]
    fit = rc.solve(X, Y, 0.1, loss=loss, penalty=L2(centre), init=np.ones((2, 5)))
    for coef, target in zip(fit.coef, Y.T, strict=True):
        alone = rc.solve(X, target, 0.1, loss=loss, penalty="l2", offset=X @ centre)
        assert_allclose(coef, centre + alone.coef, atol=1e-7)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_counts_near_a_billion(fit_intercept):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(200), rng.standard_normal((200, 3))])
    y = rng.poisson(np.exp(X @ [20.7, 0.3, -0.2, 0]))
    fit = rc.solve(X, y, 0, loss="poisson", fit_intercept=fit_intercept)
    assert_allclose(fit.coef[1:], [0.3, -0.2, 0], atol=2e-5)
    assert 0.3 < fit.objective < 0.7


@pytest.mark.parametrize("entry", [1e8, 1e100, 1e-208])
@pytest.mark.parametrize("name", ["logistic", "multinomial", "poisson", "gamma", "huber", "hinge"])
def test_an_extreme_entry_gets_a_finite_answer(name, entry):
    X, y = glms.problem(name, 60, 4)
    X[3, 1] = entry
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fit = rc.solve(X, y, 0.01, loss=LOSSES[name], penalty="l2")
    least = glms.least_objective(name, X * [1, 0, 1, 1], y, 0.01, 0)
    assert fit.objective - fit.gap <= least
    assert np.isfinite(fit.coef).all()
    assert fit.converged or entry == 1e100


def test_huber_with_a_delta_far_below_the_noise_is_the_median():
    X, y = glms.problem("huber", 301, 6)
    fit = rc.solve(X, 1e5 * y, 0, loss=Huber(1))
    assert (abs(1e5 * y - fit.predict(X)) <= 1).sum() == 7


def test_the_multinomial_lasso_on_a_square():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((20, 20)), np.arange(20) % 3
    check_against_cvxpy("multinomial", X, y, 1e-3, 1, {})


def test_an_unpenalised_multinomial_sums_to_zero_and_two_classes_are_logistic():
    X, y = glms.problem("logistic", 200, 4)
    both, one = (rc.solve(X, y, 0, loss=loss) for loss in ("multinomial", "logistic"))
    assert_allclose(both.coef, [-one.coef / 2, one.coef / 2], atol=1e-9)
    assert_allclose(both.predict(X)[:, 1], one.predict(X), atol=1e-9)


@each_storage
@pytest.mark.parametrize("name", ["logistic", "multinomial", "squared_hinge"])
def test_separable_classes_are_named(name, store):
    X, _ = glms.problem(name, 50, 3)
    with pytest.warns(ConvergenceWarning, match="no (finite|unique) optimum.*separable"):
        fit = rc.solve(store(X), X[:, 0] > X[:, 1], 0, loss=name)
    assert not fit.converged
    assert rc.solve(store(X), X[:, 0] > X[:, 1], 1e-9, loss=name, penalty="l2").converged
    assert rc.solve(store(X), X[:, 0] > X[:, 1], 0, loss=name, bounds=(-1, 1)).converged


@each_storage
@pytest.mark.parametrize("n", [80, 8000])
@pytest.mark.parametrize("name", ["logistic", "multinomial", "poisson", "tweedie"])
def test_so_is_one_free_level_that_has_one_outcome(name, n, store):
    X, y = glms.problem(name, n, 30 if n > 100 else 3)
    X[:, 0] = (y == 0) & (np.arange(n) < 40)
    for options in {"alpha": 0}, {"alpha": 0.01, "penalty_factor": np.arange(X.shape[1]) > 0}:
        with pytest.warns(ConvergenceWarning, match="no finite optimum"):
            rc.solve(store(X), y, loss=LOSSES[name], **options)


@pytest.mark.parametrize("labels", [["no", "yes"], [-1, 1], [0.5, 7.5], [False, True]], ids=str)
def test_any_two_labels(labels):
    X, y = glms.problem("logistic", 40, 3)
    fit = rc.solve(X, [labels[k] for k in y], 0.01, loss="logistic")
    assert fit.classes.tolist() == labels
    assert_allclose(fit.coef, rc.solve(X, y, 0.01, loss="logistic").coef)
    assert_allclose(fit.predict(X, 1), 1 / (1 + np.exp(-X @ fit.coef - fit.intercept - 1)))


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, 1, 1, 1], {"loss": "logistic"}, "only one class, 1"),
        (list("aabb"), {"loss": "hinge", "sample_weight": [1, 1, 0, 0]}, "one class, 'a'"),
        ([0, 1, 2, 2], {"loss": "logistic"}, "3 classes.*multinomial"),
        ([0.1, 0.2, 0.3, 0.4], {"loss": "multinomial"}, "continuous"),
        (["a", None, "b", "b"], {"loss": "logistic"}, "missing label"),
        (["a", np.nan, "b", "b"], {"loss": "multinomial"}, "missing label"),
        ([0, 1, np.nan, 1], {"loss": "logistic"}, "y contains NaN"),
        ([1, 2, -1, 0], {"loss": "poisson"}, "non-negative.*-1"),
        ([0, 0, 0, 0], {"loss": "poisson"}, "mean of y must be positive"),
        ([1, 2, 3, 0], {"loss": "gamma"}, "y must be positive"),
        ([1, 2, 3, 4], {"loss": Tweedie(1, "identity"), "fit_intercept": False}, "intercept"),
        ([0, 1, 0, 1], {"loss": "hinge", "penalty": "l1"}, "only penalty='l2'.*squared_hinge"),
        ([0, 1, 0, 1], {"loss": "hinge", "bounds": (0, 1)}, "no bounds"),
        ([0, 1, 0, 1], {"loss": "hinge", "penalty_factor": [0, 1]}, "penalty_factor of 0"),
        ([0, 1, 0, 1], {"loss": "hinge", "alpha": 0}, "positive alpha"),
        ([0, 1, 0, 1], {"loss": "logistic", "penalty": L2(matrix=np.eye(2))}, "needs squared loss"),
    ],
)
def test_errors_name_their_cause(y, options, message):
    with pytest.raises(ValueError, match=message):
        rc.solve(np.arange(8.0).reshape(4, 2) ** 2, y, **{"penalty": "l2"} | options)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Tweedie(0.5), "between 0 and 1"),
        (lambda: Tweedie(1, "logit"), "link"),
        (lambda: Huber(0), "delta"),
    ],
)
def test_bad_losses(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    "loss",
    [*map(LOSSES.get, ["poisson", "gamma", "huber", "log_cosh"]), Tweedie(3)],
    ids=lambda loss: type(loss).__name__,
)
@pytest.mark.parametrize("level", [1, 3, 0.7, 1e9])
def test_a_constant_target(loss, level):
    X = glms.problem("gamma", 50, 4)[0]
    fit = rc.solve(X, np.full(50, level), 0.1, loss=loss)
    assert not fit.coef.any()
    assert_allclose(fit.predict(X), level, rtol=1e-7)


def test_a_label_with_no_weight_is_not_a_class():
    X, y = glms.problem("multinomial", 60, 3)
    fit = rc.solve(X, y, 0.01, loss="logistic", sample_weight=y != 0)
    assert fit.classes.tolist() == [1, 2]
    assert_allclose(fit.coef, rc.solve(X[y > 0], y[y > 0], 0.01, loss="logistic").coef)


class OwnLogistic(Loss):
    """It changes its arguments."""

    def value(self, y, eta):
        eta *= 1 - 2 * y
        return np.logaddexp(0, eta)

    def gradient(self, y, eta):
        return LOSSES["logistic"].gradient(y, eta)

    def curvature(self, y, eta):
        return LOSSES["logistic"].curvature(y, eta)


def test_a_users_loss_is_treated_like_a_compiled_one():
    X, y = glms.problem("logistic", 80, 3)
    fits = [rc.solve(X, y, 0.01, loss=loss) for loss in (OwnLogistic(), "logistic")]
    assert_allclose(*(fit.coef for fit in fits), atol=1e-7)
    with pytest.warns(ConvergenceWarning, match="no finite optimum"):
        rc.solve(X, X[:, 0] > 0, 0, loss=OwnLogistic())
    with pytest.raises(TypeError, match="Huber is compiled"):
        type("Changed", (Huber,), {})


def test_wide_multinomial_ridge_with_free_features():
    X, y = glms.problem("multinomial", 60, 2800)
    fits = [
        rc.solve(X, y, 0.01, loss="multinomial", penalty="l2", penalty_factor=factors, init=init)
        for least in (0, 1e-10)
        for factors, init in [(np.where(np.arange(2800) < 2, least, 1), np.full((3, 2800), 1e-3))]
    ]
    assert fits[0].objective == pytest.approx(fits[1].objective, rel=2e-6)
    assert_allclose(fits[0].coef[:, :2].sum(axis=0), 0, atol=1e-12)


def test_dual_sweeps_recover_from_a_warm_start_with_every_multiplier_on_a_bound():
    """If the intercept drifts, sweeps use up their budget and the other method takes over."""
    X, y = glms.problem("hinge", 400, 200, seed=1)
    path = rc.path(X, y, [100, 30, 10], loss="hinge", penalty="l2")
    for fit in path[1], path[2]:
        assert (fit.method, fit.converged) == ("dual_sweeps", True)
    assert_proves_itself("hinge", X, y, path[2], glms.least_objective("hinge", X, y, 10, 0), 0)


def test_the_hinge_with_a_rare_class_and_uneven_weights():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((12_000, 10))
    signal = 3 * X[:, 0] + rng.logistic(size=len(X))
    y, weights = signal > np.quantile(signal, 0.98), np.exp(3 * rng.standard_normal(len(X)))
    assert rc.solve(X, y, 1e-4, loss="hinge", penalty="l2", sample_weight=weights).converged


def test_a_cold_squared_hinge_lasso_near_a_hard_margin():
    X, digits = load_digits(return_X_y=True)
    y = (digits == 1).astype(int)
    fit = rc.solve(X, y, 1e-4, loss="squared_hinge")
    assert_proves_itself(
        "squared_hinge", X, y, fit, glms.least_objective("squared_hinge", X, y, 1e-4), 1
    )


@pytest.mark.parametrize("options", [{"alpha": 0, "bounds": (-20, 20)}, {"alpha": 1e-30}], ids=str)
def test_a_tiny_loss_is_not_separation_if_something_holds_the_coefficients(options):
    X, species = load_iris(return_X_y=True)
    fit = rc.solve(X, species == 0, loss="logistic", penalty="l2", **options)
    assert fit.gap <= 1e-6 * fit.objective < 1e-18


@pytest.mark.parametrize("name", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("alpha", [1e-2, 1e-8, 1e-14])
@pytest.mark.parametrize("shift", [0, 1e8])
def test_the_gap_at_a_hard_margin_allows_for_the_rounding_of_the_intercept(name, alpha, shift):
    X, y = glms.problem(name, 20, 60)
    with warnings.catch_warnings(action="error" if name == "hinge" else "ignore"):
        fit = rc.solve(X + shift, y, alpha, loss=name, penalty="l2")
    # Exact fractions make the centred intercept, which the oracle then evaluates to rounding.
    level = float(Fraction(fit.intercept) + Fraction(shift) * sum(map(Fraction, fit.coef)))
    value = glms.objective(name, X + shift - shift, y, fit.coef, level, alpha, 0)
    assert abs(value - fit.objective) <= fit.gap


@pytest.mark.parametrize("seed", [2169, 2264])
def test_a_search_that_leaps_over_many_decades_reports_its_true_objective(seed):
    random_problems.ball(random_problems.Case.draw(seed))
