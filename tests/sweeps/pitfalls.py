"""Faults that users of other solvers have met, tried on every loss, penalty and storage.

pytest tests/sweeps/pitfalls.py
"""

import multiprocessing
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import regcore as rc
from tests import glms, norms
from tests.interrupts import seconds_to_stop
from tests.problems import sparse_regression
from tests.storages import FORMS, snapshot
from tests.sweeps.catalogue import BALLS, CONVEX, PENALTIES, STORAGES

N, P, ALPHA = 48, 5, 0.05
FOLDS = np.arange(2 * N) % 3


@dataclass
class Model:
    loss: str
    kind: str

    def data(self, n=N, p=P):
        """X is exact in float32, and the classes overlap in any fold."""
        X, y = glms.problem(self.loss, n, p, density=0.7)
        y[n // 2 :] = np.random.default_rng(0).permutation(y[n // 2 :])
        return np.round(16 * X) / 16, y

    def call(self, function, X, y, *arguments, **options):
        penalty = PENALTIES[self.kind](np.shape(X)[1])[0]
        return function(X, y, *arguments, loss=glms.LOSSES[self.loss], penalty=penalty, **options)

    def solve(self, X, y, alpha=ALPHA, **options):
        return self.call(rc.solve, X, y, alpha, **options)

    def solve_or_warn(self, X, y, alpha=ALPHA, **options):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            fit = self.solve(X, y, alpha, **options)
        assert fit.converged != bool(caught)
        assert np.isfinite(np.append(fit.coef, fit.intercept)).all()
        return fit


PAIRS = [(a, b) for a in glms.LOSSES for b in PENALTIES if a != "hinge" or b == "l2"]


@pytest.fixture(params=PAIRS, ids="-".join)
def model(request):
    return Model(*request.param)


def stored(X):
    """In each form that holds it exactly."""
    with np.errstate(over="ignore"):
        narrow = [X.astype(np.float32)] * np.array_equal(X.astype(np.float32), X, equal_nan=True)
    return [store(X) for store in STORAGES.values()] + narrow


def assert_alike(fit, other, coef=None):
    assert fit.objective == pytest.approx(other.objective, rel=3e-6)
    assert_allclose(fit.coef if coef is None else coef, other.coef, atol=5e-3)


def pairs(labels):
    return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in range(3)]


def test_whole_weights_equal_repeated_rows(model):
    (X, y), counts = model.data(2 * N), np.random.default_rng(0).integers(0, 5, 2 * N)
    search = partial(model.call, rc.cross_validate, alphas=3, eps=0.2, standardize=True)
    repeated = search(X.repeat(counts, 0), y.repeat(counts), cv=pairs(FOLDS.repeat(counts)))
    for held in stored(X):
        weighted = search(held, y, cv=pairs(FOLDS), sample_weight=counts)
        assert_allclose(weighted.alphas, repeated.alphas, rtol=1e-5)
        assert_allclose(weighted.path.objectives, repeated.path.objectives, rtol=1e-5)
        assert_allclose(weighted.scores, repeated.scores, rtol=5e-3)


def test_huge_weights_count_by_their_shares(model):
    (X, y), weights = model.data(), np.geomspace(1e11, 1e5, N)
    shares = model.solve_or_warn(X, y, sample_weight=weights / weights.sum())
    for held in stored(X):
        fit = model.solve_or_warn(held, y, sample_weight=weights)
        assert fit.objective == pytest.approx(shares.objective, rel=3e-6)


@pytest.mark.filterwarnings("ignore:Constructing a DIA matrix")
def test_every_form_equals_the_array_and_is_unchanged(model):
    X, y = model.data()
    X, weights = np.round(2 * X) + 0, 1 + np.arange(N) % 4
    clean = model.solve(X, y, sample_weight=weights)
    for form in FORMS.values():
        before = snapshot(held := form(X))
        assert_alike(model.solve(held, y, sample_weight=weights), clean)
        assert snapshot(held) == before


@pytest.mark.parametrize("shift", [1e8, 1e3])
def test_large_means_equal_the_centred_fit(model, shift):
    X, y = model.data()
    centred = model.solve(X, y)
    for held in stored(X + shift):
        fit = model.solve(held, y)
        assert_alike(fit, centred)
        assert_allclose(fit.predict(held), centred.predict(X), atol=2e-2)


@pytest.mark.parametrize("factor", [2.0**-20, 2.0**20])
def test_coefficients_scale_with_the_data(model, factor):
    X, y = model.data()
    standard, plain = model.solve(X, y, standardize=True), model.solve(X, y)
    for held in stored(X * factor):
        fit = model.solve(held, y, standardize=True)
        assert_alike(fit, standard, fit.coef * factor)
        if model.kind in BALLS:
            fit = model.solve(held, y, ALPHA * factor ** BALLS[model.kind][1])
            assert_alike(fit, plain, fit.coef * factor)
    if model.kind in BALLS and model.loss == "squared":
        for held in stored(X):
            fit = model.solve(held, y * factor, ALPHA * factor ** (2 - BALLS[model.kind][1]))
            assert_allclose(fit.coef / factor, plain.coef, atol=5e-3)


@pytest.mark.parametrize("standardize", [False, True])
def test_zero_constant_and_equal_columns(model, standardize):
    (X, y), weights = model.data(p=8), np.minimum(np.arange(N) % 7, 2)
    X[:, 0], X[:, 1], X[:, 2], X[:, 3] = 0, 0.75, np.where(weights, 7.25, X[:, 2]), X[:, 4]
    options = {"sample_weight": weights, "standardize": standardize}
    fits = [model.solve(held, y, **options) for held in stored(X)]
    for fit in fits:
        assert not fit.coef[..., :3].any()
        if model.kind in CONVEX:
            assert fit.objective == pytest.approx(fits[0].objective, rel=3e-6)


@pytest.mark.parametrize("n", [1, N])
def test_one_row_or_a_constant_target(model, n):
    for held in stored(model.data()[0][:n]):
        if model.loss in glms.CLASSIFIERS:
            with pytest.raises(ValueError, match="one class"):
                model.solve(held, np.full(n, 2))
            continue
        for fit in model.solve(held, np.full(n, 2)), model.call(rc.path, held, np.full(n, 2), 2)[1]:
            assert_allclose(fit.coef, 0, atol=1e-12)
            assert_allclose(fit.predict(held), 2)


@pytest.mark.parametrize("alpha", [0.003, 0.03, 0.1, 0.3])
def test_one_strong_feature_reaches_the_global_minimum(model, alpha):
    X, y = glms.problem(model.loss, N, 1)
    X = np.round(16 * X) / 16
    line = model.solve(X, y, 1e-6 if model.loss == "hinge" else 0)
    null = model.solve(0 * X, y)
    value = partial(glms.objective, model.loss, X, y, alpha=alpha)
    least = min(
        value(
            t * line.coef,
            null.intercept + t * (line.intercept - null.intercept),
            l1_ratio=PENALTIES[model.kind](1)[1],
        )
        for t in np.linspace(0, 1, 11)
    )
    for held in stored(X):
        assert model.solve(held, y, alpha).objective <= least * (1 + 2e-6)


def test_free_features_are_fitted_without_a_penalty(model):
    X, y = model.data()
    if model.loss == "hinge":
        with pytest.raises(ValueError, match="penalty_factor of 0"):
            model.solve(X, y, penalty_factor=0)
        return
    some, every = (glms.least_objective(model.loss, each, y, 0) for each in (X[:, :2], X))
    for held in stored(X):
        fits = [
            (model.solve(held, y, penalty_factor=[0, 0, np.inf, np.inf, np.inf]), some),
            (model.solve(held, y, penalty_factor=0), every),
        ]
        fits += [] if model.kind == "l0_ridge" else [(model.solve(held, y, 0), every)]
        for fit, least in fits:
            assert fit.objective == pytest.approx(least, rel=3e-6)
            assert not fit.objective - least > fit.gap + 1e-14


def test_the_grid_starts_at_the_null_model(model):
    X, y = model.data()
    options = {} if model.loss == "hinge" else {"penalty_factor": [0, 1, 1, 2, np.inf]}
    if model.loss != "hinge" and model.kind not in norms.UNBOUNDED:
        options["bounds"] = [-np.inf, 0, -0.1, -np.inf, 0], [np.inf, np.inf, 0.1, 0, 1]
    for held in stored(X):
        path = model.call(rc.path, held, y, 2, eps=0.8, **options)
        assert np.all(np.isfinite(path.alphas) & (path.alphas > 0))
        top, below = abs(path.coefs[..., 1:]).reshape(2, -1).max(axis=1)
        assert below > top
        assert top <= (5e-3 if model.kind in ("l2", "lq", "lq_steep") else 1e-6)


@pytest.mark.parametrize("shape", [(20, 5), (12, 30)])
def test_ridge_leave_one_out_at_a_tiny_alpha(shape):
    X = Model("squared", "l2").data(*shape)[0]
    y, n = X[:, :3].sum(axis=1), len(X)
    refits = rc.cross_validate(X, y, [1e-15], penalty="l2", cv=n).mean
    for held in stored(X):
        found = rc.cross_validate(held, y, [1e-15], penalty="l2", cv="loo").mean
        assert_allclose(found, refits, rtol=1e-6, atol=1e-24)


def test_a_fold_that_lacks_a_class(model):
    if model.loss not in glms.CLASSIFIERS:
        pytest.skip("it has no classes")
    X, y = model.data()
    with pytest.raises(ValueError, match="class"):
        model.call(rc.cross_validate, X, y, 2, eps=0.5, cv=pairs(y)[:2])


def test_separable_classes_warn(model):
    if model.loss not in glms.CLASSIFIERS[:3]:
        pytest.skip("it always has an optimum")
    X = model.data()[0]
    y = np.digitize(X[:, 0], [-0.3, 0.3] if model.loss == "multinomial" else [0.3])
    for held in stored(X):
        with warnings.catch_warnings(record=True, action="always") as caught:
            fit = model.solve(held, y, penalty_factor=[0, 1, 1, 1, 1])
        # The squared hinge has minimisers, and may certify one.
        if not (model.loss == "squared_hinge" and fit.converged and fit.objective < 1e-20):
            assert not fit.converged
            assert "separable" in str(caught[0].message)


@pytest.mark.parametrize("entry", [1e100, 1e-208])
def test_an_extreme_entry_ends_promptly(model, entry):
    X, y = model.data()
    X[0, 0] = entry
    for held in stored(X):
        start = time.process_time()
        assert model.solve_or_warn(held, y).converged or entry > 1
        assert time.process_time() - start < 5


def test_counts_near_a_billion(model):
    if model.loss in glms.CLASSIFIERS:
        pytest.skip("it takes labels")
    X = model.data()[0]
    y = np.random.default_rng(0).poisson(1e9 * np.exp(X[:, 0] / 100))
    for held in stored(X):
        start = time.process_time()
        assert model.solve_or_warn(held, y).converged or model.loss in ("huber", "log_cosh")
        assert time.process_time() - start < 5


def test_a_square_problem_converges(model):
    X, y = model.data(20, 20)
    for held in stored(X):
        assert model.solve_or_warn(held, y, 0.02).converged or model.kind not in CONVEX


def test_inputs_and_earlier_results_are_left_alone(model, tmp_path):
    X, y = model.data()
    np.save(tmp_path / "X.npy", X)
    first, weights = model.solve(X, y), np.ones(N)
    before = snapshot((first, y, weights))
    y.flags.writeable = weights.flags.writeable = False
    for held in *stored(X), np.load(tmp_path / "X.npy", mmap_mode="r"):
        for array in [held.data] if sparse.issparse(held) else [held] * hasattr(held, "strides"):
            array.flags.writeable = False
        model.solve(held, y, ALPHA / 2, init=first, sample_weight=weights, standardize=True)
    model.solve(X[:, :3], y)
    y.flags.writeable = weights.flags.writeable = True
    assert snapshot((first, y, weights)) == before


def large(model, *shape):
    X, y = sparse_regression(*shape)
    y = X @ np.linspace(-1, 1, X.shape[1]) + y
    return X, glms.response(model.loss, (y - y.mean()) / y.std(), np.random.default_rng(0))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("shape", [(100, 50_000, 50), (50_000, 10, 2)])
def test_memory_grows_with_the_nonzeros_and_the_sides(model, shape):
    X, y = large(model, *shape)
    tracemalloc.start()
    model.call(rc.path, X, y, 2, eps=0.7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * X.nnz + 1000 * (3 if model.loss == "multinomial" else 1) * sum(X.shape)


def threaded_fit(model):
    X, y = large(model, 4000, 30, 10)
    return model.call(rc.path, X.toarray(), y, 2, eps=0.5, n_threads=2).coefs


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forked_processes_agree(model):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(threaded_fit, [model] * 2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal([second, pool.apply_async(threaded_fit, [model]).get(120)], [first] * 2)


def test_ctrl_c_lands_promptly(model):
    X, y = large(model, 5000, 3000, 20)
    search = partial(model.call, rc.cross_validate, X, y, 300, eps=1e-5, cv=100, n_threads=2)
    assert seconds_to_stop(search, 0.25) < 2 * 0.2


def test_bad_input_names_its_cause(model):
    X, y = model.data()
    for value, word in (np.nan, "NaN"), (np.inf, "inf"):
        for held in stored(np.where(np.arange(P) == 2, value, X)):
            with pytest.raises(ValueError, match=f"X.*({word}|missing)"):
                model.solve(held, y)
    stray = sparse.csr_array(X)
    stray.indices[3] = P
    for name, arguments in [
        ("X", {"X": X + 1j}),
        ("X", {"X": X.astype(str)}),
        ("X", {"X": stray}),
        ("y", {"y": y[1:]}),
        ("y", {"y": np.append(y[1:], np.nan)}),
        ("y", {"y": np.append(y[1:], np.inf)}),
        ("y", {"y": y + 1j}),
        ("sample_weight", {"sample_weight": np.arange(N) - 1}),
        ("offset", {"offset": np.full((N, 3) if model.loss == "multinomial" else N, np.nan)}),
        ("alpha", {"alpha": -1}),
        ("bound", {"bounds": (1, 0)}),
    ]:
        with pytest.raises((ValueError, TypeError), match=rf"\b{name}"):
            model.solve(**{"X": X, "y": y} | arguments)
