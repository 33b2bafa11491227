"""`best_subset`, against searches that try every subset."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import regcore as rc
from regcore._subsets import _branching, _proof
from tests.problems import STORAGES, each_storage
from tests.subset_problems import (
    assert_best,
    assert_honest,
    awkward,
    drawn,
    each_kind,
    each_ridge,
    larger,
    may_warn,
    prove,
)
from tests.subsets import Squares, hard, stop_clock


@each_ridge
def test_the_oracles_agree(ridge):
    X, y = hard(30, 9)
    oracle = Squares(X, y, ridge)
    assert_allclose(oracle.least_by_size(6), [oracle.best(k)[0] for k in range(7)], rtol=1e-10)
    swapped = oracle.losses([i, j] for i in (0, 1) for j in range(9) if j != i)
    assert oracle.best_neighbour([0, 1], 0, most=2) == pytest.approx(swapped.min())


@each_kind
@each_ridge
def test_equals_exhaustive_search(kind, ridge):
    for seed, store in enumerate(3 * [*STORAGES.values()]):
        X, y, k, include, options = drawn(kind, seed)
        oracle = Squares(X, y, ridge, **options)
        fit = prove(store(X), y, k, ridge, include=include, **options)
        assert_best(fit, oracle, k, oracle.best(k, include)[0])


@each_kind
@each_ridge
def test_the_extreme_sizes(kind, ridge):
    X, y = awkward(kind, 0)
    oracle, p = Squares(X, y, ridge), X.shape[1]
    for k in 0, 1, p - 1, p, p + 1, 10**6:
        assert_best(prove(X, y, k, ridge), oracle, k, oracle.best(k)[0])


@may_warn
@pytest.mark.parametrize(("n", "p", "ridge"), [(60, 24, 0), (15, 22, 0.3)])
def test_the_bound_holds_at_any_time_limit(n, p, ridge):
    X, y, oracle, least = larger(n, p, ridge)
    for seconds in np.geomspace(1e-4, 1e-2, 10):
        assert_honest(rc.best_subset(X, y, 8, ridge, seconds), oracle, 8, least[8])


@each_storage
@pytest.mark.parametrize("distance", [1e-2, 1e-5, 1e-7])
def test_the_signal_is_in_the_difference_of_a_close_pair(store, distance):
    (X, y), signal = hard(40, 12), np.random.default_rng(1).standard_normal(40)
    X[:, 7], y = X[:, 2] + distance * signal, y + 5 * signal
    oracle = Squares(X, y)
    for k in 2, 4:
        fit = prove(store(X), y, k)
        assert fit.coef[[2, 7]].all()
        assert_best(fit, oracle, k, oracle.best(k)[0])


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_a_ridge_gives_a_proof_among_many_features(store):
    X, y = hard(30, 450)
    oracle, fit = Squares(X, y, 1.0), prove(store(X), y, 2, 1.0)
    assert_best(fit, oracle, 2, min(oracle.with_each_added([j])[1].min() for j in range(450)))


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_the_scale_of_the_target_changes_nothing(scale):
    X, y = hard(40, 14)
    assert_allclose(prove(X, scale * y, 5).coef / scale, prove(X, y, 5).coef, rtol=1e-8)


@may_warn
@pytest.mark.parametrize("seed", range(12))
def test_the_bound_holds_where_many_columns_are_nearly_dependent_together(seed):
    rng = np.random.default_rng(seed)
    Z, signal = rng.normal(size=(50, 10)), rng.normal(size=50)
    X = np.column_stack([Z, Z + 1e-5 * signal[:, None] + 5e-10 * rng.normal(size=Z.shape)])
    y = signal + 1e-5 * rng.normal(size=50)
    pairs = (np.column_stack([np.ones(50), X[:, j], X[:, j + 10] - X[:, j]]) for j in range(10))
    least = min(np.linalg.lstsq(pair, y)[1][0] for pair in pairs) / 100
    assert prove(X, y, 2).objective == pytest.approx(least, rel=1e-4, abs=0)


def test_nothing_to_explain_or_to_explain_it_with():
    X, y = hard(20, 6)
    for fit, mean in (prove(X, np.full(20, 3.0), 2), 3), (prove(0 * X + 1, y, 2), y.mean()):
        assert fit.converged
        assert not fit.coef.any()
        assert fit.intercept == pytest.approx(mean)


def test_with_no_time_the_local_search_answers_and_warns():
    X, y, oracle, least = larger(60, 24, 0)
    with pytest.warns(ConvergenceWarning, match="not proven best.*time_limit") as seen:
        fit = rc.best_subset(X, y, 6, time_limit=0)
    assert [each.filename for each in seen] == [__file__]
    assert (fit.converged, fit.n_iter, fit.method) == (False, 0, "local_search")
    assert_honest(fit, oracle, 6, least[6])
    assert fit.objective == pytest.approx(oracle.best_neighbour(fit.coef.nonzero()[0], 0, most=6))


@pytest.mark.parametrize("k", [0, 1, 9])
def test_some_sizes_need_no_time(k):
    X, y = hard(30, 9)
    oracle = Squares(X, y)
    assert_best(rc.best_subset(X, y, k, time_limit=0), oracle, k, oracle.best(k)[0])


def test_a_hopeless_proof_is_given_up(monkeypatch):
    stop_clock(monkeypatch)
    monkeypatch.setattr(_proof, "_MOST_IDLE_RESTARTS", 5)
    with pytest.warns(ConvergenceWarning, match="no proof is within reach.*add a ridge"):
        fit = rc.best_subset(*hard(40, 300), 12, time_limit=1e9)
    assert not fit.converged
    assert fit.gap == pytest.approx(fit.objective)


def test_rounding_is_named_when_it_is_what_leaves_a_gap(monkeypatch):
    X, y, oracle, least = larger(60, 24, 0)
    blurred = property(lambda tree, exact=_branching.Branching.bound: 0.9999 * exact.fget(tree))
    monkeypatch.setattr(_branching.Branching, "bound", blurred)
    with pytest.warns(ConvergenceWarning, match="rounding error allows no closer bound"):
        fit = prove(X, y, 3)
    assert not fit.converged
    assert_honest(fit, oracle, 3, least[3])


@pytest.mark.parametrize(
    "include",
    [
        [1, 6],
        [6, -7, 6],
        {1, 6},
        np.array([1, 6], np.uint8),
        ["g", "b"],
        ["b", 6],
        pd.Index(["b", "g"]),
        np.arange(8) % 5 == 1,
        pd.Series(np.arange(8) % 5 == 1, list("abcdefgh")),
    ],
)
def test_the_ways_to_name_included_features(include):
    X, y = hard(30, 8)
    fit = prove(pd.DataFrame(X, columns=list("abcdefgh")), y, 3, include=include)
    assert fit.coef.nonzero()[0].tolist() == Squares(X, y).best(3, [1, 6])[1]
    assert fit.feature_names == tuple("abcdefgh")


def test_including_a_categorical_column_includes_its_levels():
    (X, y), codes = hard(30, 5), np.arange(30) % 3
    frame = pd.DataFrame(X, columns=list("abcde")).assign(kind=pd.Categorical(codes))
    oracle = Squares(np.column_stack([X, np.eye(3)[codes]]), y, 0.1)
    assert_best(prove(frame, y, 5, 0.1, include="kind"), oracle, 5, oracle.best(5, [5, 6, 7])[0])


def test_prostate_as_published(dataset):
    """The Elements of Statistical Learning, 2nd edition, Table 3.3."""
    data = dataset("prostate")
    X, y, train = data["X"], data["y"], data["train"].astype(bool)
    X = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    fit = prove(X[train], y[train], 2)
    assert_allclose([fit.intercept, *fit.coef], [2.477, 0.740, 0.316, *[0] * 6], atol=5e-4)
    assert np.mean((y - fit.predict(X))[~train] ** 2) == pytest.approx(0.492, abs=5e-4)


@pytest.mark.parametrize(("k", "least"), [(5, 1456.8763889), (8, 1364.1781499)])
def test_diabetes64_as_found_by_leaps(dataset, k, least):
    """The figures are from version 3.2 of R's package."""
    data = dataset("diabetes64")
    fit = prove(data["X"], data["y"], k)
    assert fit.converged
    assert fit.objective == pytest.approx(least, abs=1e-6)
