"""Fits to Dask arrays equal those in memory, which other tests hold to independent oracles."""

import pickle

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

import regcore as rc
from regcore import losses
from regcore._remote import _descent, _folds, _roster, _run, _start
from regcore.penalties import L1L2, L2, L21, MCP, SLOPE, GroupL2, Lq, Nuclear
from tests.clusters import SMOOTH, assert_same_fit, assert_same_path, cut, rounds, sample

CONVEX = ["l1", "l2", L1L2(0.4), GroupL2(np.arange(12) // 3, 0.2), SLOPE(), Lq(1.5)]
RNG = np.random.default_rng(5)
KEYWORDS = {
    "weights": {"sample_weight": RNG.integers(0, 4, 150) * 1e7},
    "offset": {"offset": RNG.normal(0, 0.3, 150)},
    "factors": {"penalty_factor": [0, np.inf, 2, *[1] * 9]},
    "bounds": {"bounds": ([-1] * 11 + [0.1], 0.3), "standardize": True},
    "no intercept": {"fit_intercept": False, "standardize": True},
}


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def wide(monkeypatch):
    """Has a dozen features treated as thousands are."""
    monkeypatch.setattr(_start, "MOST_COLUMNS", 0)
    monkeypatch.setattr(_roster, "FIRST_SIZE", 3)


def both(function, X, y, rows=60, **options):
    return function(*cut(X, y, rows=rows), **options), function(X, y, **options)


@pytest.mark.parametrize("penalty", [*CONVEX, MCP(), "l0"], ids=str)
def test_least_squares_reads_the_data_once(penalty):
    with rounds() as log:
        found, expected = both(rc.path, *sample(), alphas=8, eps=0.01, penalty=penalty)
    assert len(log) == 1
    assert_same_path(found, expected, atol=1e-5)
    assert_allclose(found.df, expected.df, atol=1e-4)
    assert_allclose(found.criterion("bic"), expected.criterion("bic"), rtol=1e-6)
    assert_allclose(found.norms, expected.norms, atol=1e-5)


@pytest.mark.parametrize("penalty", CONVEX, ids=str)
@pytest.mark.parametrize("loss", ["squared", *SMOOTH], ids=str)
def test_every_smooth_loss_with_every_convex_penalty(wide, loss, penalty):
    if loss == "multinomial" and isinstance(penalty, SLOPE):
        penalty = Nuclear()
    found, expected = both(rc.solve, *sample(loss), alpha=0.03, loss=loss, penalty=penalty)
    assert_same_fit(found, expected, atol=1e-4)


@pytest.mark.parametrize("name", KEYWORDS)
@pytest.mark.parametrize("loss", ["moments", "squared", "poisson", "multinomial"])
@pytest.mark.parametrize("form", [np.asfortranarray, sparse.csr_array])
def test_every_keyword(request, form, loss, name):
    if loss != "moments":
        request.getfixturevalue("wide")
    loss = loss.replace("moments", "squared")
    X, y = sample(loss)
    X[np.abs(X) < 0.7] = 0
    found, expected = both(rc.solve, form(X), y, alpha=0.02, loss=loss, **KEYWORDS[name])
    assert_same_fit(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    "penalty", ["l1", L21(), Nuclear(), L2(center=np.arange(12) / 20)], ids=str
)
@pytest.mark.parametrize("loss", ["moments", "squared", losses.Huber(2)], ids=str)
def test_several_targets(request, loss, penalty):
    if loss != "moments":
        request.getfixturevalue("wide")
    X, y = sample()
    Y = np.column_stack([y, X[:, 2] - y / 2 + RNG.standard_normal(150)])
    loss = "squared" if loss == "moments" else loss
    assert_same_fit(*both(rc.solve, X, Y, alpha=0.1, loss=loss, penalty=penalty), atol=1e-4)


@pytest.mark.parametrize("loss", ["squared", "logistic", "multinomial", "poisson"])
def test_ridge_on_more_features_than_a_hessian_is_sent_for(wide, monkeypatch, loss):
    monkeypatch.setattr(_descent, "_MOST_RIDGE_COORDINATES", 4)
    options = {"loss": loss, "penalty": "l2", **KEYWORDS["factors"]}
    assert_same_fit(*both(rc.solve, *sample(loss), alpha=0.1, **options), atol=1e-4)
    assert_same_path(*both(rc.path, *sample(loss), alphas=4, **options))


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_wide_fit_takes_few_rounds_and_sends_nothing_of_length_n(loss):
    traffic = []
    for n in 300, 1200:
        X, y = sample(loss, n, 2500)
        with rounds() as log:
            found = rc.solve(*cut(X, y, rows=n // 2), 0.12, loss=loss)
        assert len(log) <= 15
        assert_same_fit(found, rc.solve(X, y, 0.12, loss=loss, tol=1e-10), atol=1e-3)
        traffic.append(max(record.bytes_back for record in log))
    assert traffic[1] <= 1.1 * traffic[0] < 8 * 600**2


@pytest.mark.parametrize("loss", ["squared", "logistic", "multinomial"])
def test_paths_by_rounds(wide, loss):
    found, expected = both(
        rc.path, *sample(loss), alphas=25, eps=0.01, loss=loss, penalty=L1L2(0.8)
    )
    assert_same_path(found, expected)
    assert not found.coefs[0].any()
    assert_allclose(found.df, expected.df, rtol=0.02)
    assert_array_equal(pickle.loads(pickle.dumps(found)).coefs, found.coefs)
    assert_same_path(*both(rc.path, *sample(loss), alphas=20, max_features=3, loss=loss))


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_balls(loss, penalty):
    found, expected = both(rc.solve, *sample(loss), radius=0.7, loss=loss, penalty=penalty)
    assert_same_fit(found, expected, atol=2e-3)
    assert found.norm <= 0.7


def test_subsets_relaxed_fits_and_a_penalty_matrix():
    X, y = sample()
    assert_same_fit(*both(rc.best_subset, X, y, k=3))
    assert_allclose(*(fit.coef for fit in both(rc.solve, X, y, radius=3, penalty="l0")))
    assert_same_path(*both(rc.path, X, y, alphas=6, relax=0.5), atol=1e-8)
    differences = np.diff(np.eye(12), axis=0)
    assert_same_fit(*both(rc.solve, X, y, penalty=L2(matrix=differences.T @ differences)))


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("is_held_in_memory", [False, True])
def test_early_stopping(loss, is_held_in_memory):
    X, y = sample(loss, 210)
    held_out = X[150:], y[150:]
    options = {"loss": loss, "alphas": 15, "eps": 1e-3, "patience": 3}
    expected = rc.path(X[:150], y[:150], validation=held_out, **options)
    held_out = held_out if is_held_in_memory else cut(*held_out, rows=25)
    found = rc.path(*cut(X[:150], y[:150]), validation=held_out, **options)
    assert_allclose(found.validation_scores, expected.validation_scores, rtol=1e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", ["moments", "squared", "logistic"])
def test_large_means_cost_no_digits(request, loss, form):
    if loss != "moments":
        request.getfixturevalue("wide")
    loss = loss.replace("moments", "squared")
    X, y = sample(loss)
    far, y = X + 1e8, y + 1e8 * (loss == "squared")
    expected = rc.solve(far - 1e8, y - 1e8 * (loss == "squared"), 0.02, loss=loss)
    found = rc.solve(*cut(form(far), y), 0.02, loss=loss)
    assert found.converged
    assert_allclose(found.coef, expected.coef, atol=1e-8)
    assert abs(found.objective - expected.objective) <= found.gap + expected.gap


@pytest.mark.parametrize(("noise", "n_reads"), [(0, 1), (1e-7, 2)])
def test_nearly_dependent_columns_are_read_again(noise, n_reads):
    X, y = sample()
    X[:, 0], X[:, 5] = X[:, 2] + noise * X[:, 0], 3
    with rounds() as log:
        found = rc.solve(*cut(X, y), 0)
    assert len(log) == n_reads
    assert found.coef[5] == 0
    centred = np.delete(X - X.mean(axis=0), 5, axis=1)
    least = np.linalg.lstsq(centred, y - y.mean(), rcond=1e-12)[0]
    assert_allclose(np.delete(found.coef, 5), least, rtol=1e-6, atol=1e-7)


def test_a_warm_start_saves_rounds():
    X, y = cut(*sample("logistic", 3000), rows=1000)
    with rounds() as log:
        cold = rc.solve(X, y, 0.01, loss="logistic")
        n_cold = len(log)
        warm = rc.solve(X, y, 0.01, loss="logistic", init=cold)
    assert len(log) < 2 * n_cold
    assert_allclose(warm.objective, cold.objective, rtol=1e-6)


@pytest.mark.parametrize("alpha", [0, 0.01])
@pytest.mark.parametrize("cause", ["init", "penalty", "offset"])
def test_a_terrible_start_does_not_loosen_the_proof(cause, alpha):
    (X, y), far = sample("poisson", 8000, 4), np.array([7.0, 0, 0, 0])
    options = {cause: {"init": far, "penalty": L2(center=far), "offset": X @ far}[cause]}
    assert_same_fit(*both(rc.solve, X, y, rows=8000, alpha=alpha, loss="poisson", **options), 1e-3)


@pytest.mark.parametrize("mean", [1e4, 1e7])
def test_a_free_column_of_ones_serves_as_an_intercept_of_any_size(wide, monkeypatch, mean):
    monkeypatch.setattr(_run, "SMALL_SIZE", 0)
    X, y = sample()
    expected, ones = rc.solve(X, y, 0.05), np.ones((150, 1))
    options = {"fit_intercept": False, "penalty_factor": [*[1] * 12, 0]}
    found = rc.solve(*cut(np.hstack([X, ones]), y + mean), 0.05, **options)
    assert found.converged
    assert abs(found.objective - expected.objective) <= found.gap <= 1e-6 * found.objective


def test_features_that_help_only_together_enter_together(wide):
    X, y = sample()
    X, Y = X[:, :1] + X / 100, np.column_stack([y, 2 * y, -y])
    alpha = 0.6 * rc.path(X, Y, 1, penalty=Nuclear()).alphas[0]
    assert_same_fit(*both(rc.solve, X, Y, alpha=alpha, penalty=Nuclear()), atol=1e-3)


def test_standardising_sees_through_huge_means():
    X, y = sample("logistic")
    far, options = X + 1e12, {"loss": "logistic", "standardize": True}
    found, expected = (
        rc.solve(*cut(far, y), 0.05, **options),
        rc.solve(far - 1e12, y, 0.05, **options),
    )
    assert abs(found.objective - expected.objective) <= found.gap + expected.gap < 1e-12


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_sampled_hessian_may_miss_a_rare_feature(form):
    X, y = sample("logistic", 12_000, 5)
    X[:, 4] = np.isin(np.arange(12_000), [1, 2, 4, 7])
    with rounds() as log:
        found = rc.solve(*cut(form(X), y, rows=6000), 1e-5, loss="logistic")
    assert len(log) <= 10
    assert_same_fit(found, rc.solve(X, y, 1e-5, loss="logistic", tol=1e-12), atol=0.05)


@pytest.mark.parametrize("loss", ["logistic", "multinomial", "poisson"])
def test_no_penalty(loss):
    assert_same_fit(*both(rc.solve, *sample(loss), alpha=0, loss=loss))


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_separable_classes_are_reported(loss):
    X, _ = sample()
    with pytest.warns(ConvergenceWarning, match="separable"):
        fit = rc.solve(*cut(X, X[:, 0] > 0), 0, loss=loss)
    assert not fit.converged


def test_a_fit_that_stops_short_has_an_honest_gap():
    X, y = sample("poisson")
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        fit = rc.solve(*cut(X, y), 0.01, loss="poisson", max_iter=1)
    assert 0 < fit.objective - rc.solve(X, y, 0.01, loss="poisson").objective <= fit.gap


SPLITS = [5, KFold(4), ShuffleSplit(3, random_state=1), TimeSeriesSplit(3), GroupKFold(3)]


@pytest.mark.parametrize("cv", SPLITS, ids=lambda cv: type(cv).__name__)
def test_cross_validated_least_squares_reads_the_data_once(cv):
    groups = np.arange(150) % 7 if isinstance(cv, GroupKFold) else None
    options = {"alphas": 8, "penalty": ["l1", L1L2(0.3)], "relax": [0, 1], **KEYWORDS["weights"]}
    with rounds() as log:
        found, expected = both(rc.cross_validate, *sample(), cv=cv, groups=groups, **options)
    assert len(log) == 1
    for ours, theirs in zip(found.candidates, expected.candidates, strict=True):
        assert_allclose(ours.scores, theirs.scores, rtol=1e-7)
    assert_same_fit(found.best, expected.best)


@pytest.mark.parametrize(
    ("loss", "scoring"),
    [
        ("squared", "r2"),
        ("squared", "neg_mean_absolute_error"),
        ("squared", "neg_root_mean_squared_error"),
        ("poisson", None),
        ("poisson", "r2"),
        ("logistic", "neg_log_loss"),
        ("logistic", "accuracy"),
        ("multinomial", "accuracy"),
    ],
)
def test_scores(loss, scoring):
    options = {"alphas": [0.1, 0.02], "cv": 3, "tol": 1e-11, **KEYWORDS["weights"]}
    found, expected = both(rc.cross_validate, *sample(loss), loss=loss, scoring=scoring, **options)
    assert_allclose(found.scores, expected.scores, atol=1e-5)


def test_wide_least_squares_folds_share_their_rounds(wide):
    X, y = sample()
    with rounds() as log:
        found, expected = both(rc.cross_validate, X, y, alphas=10, cv=8, standardize=True)
    assert len(log) < 50
    assert_allclose(found.scores, expected.scores, rtol=1e-4)


def test_very_many_rows_are_dealt_into_even_stratified_folds(monkeypatch):
    monkeypatch.setattr(_folds, "_MOST_ROWS_AT_ONCE", 100)
    X, y = sample("logistic", 600)
    problem = rc.solvers._problem.read_problem(*cut(X, y, rows=200), loss="logistic")
    folds = _folds.make_remote_folds(problem, 5, None, 0)
    cells = problem.source.reduce(lambda cells, **_: cells, np.concatenate, cells=folds.cells)
    assert_array_equal(np.bincount(cells), 120)
    assert np.ptp(np.bincount(cells, y)) <= 3
    pairs = [(cells != k, cells == k) for k in range(5)]
    options = {"alphas": [0.02], "loss": "logistic"}
    found = rc.cross_validate(*cut(X, y, rows=200), cv=5, **options)
    assert_allclose(found.scores, rc.cross_validate(X, y, cv=pairs, **options).scores, rtol=1e-6)
