"""`best_subset`, against searches that try every subset."""

import itertools
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import regcore as rc
from regcore._subsets import _branching, _gram, _proof
from tests.problems import STORAGES, each_storage, keywords, regression
from tests.subsets import Squares, each_tree, hard, leave_to_tree, shorten_turns, stop_clock

prove = partial(rc.best_subset, time_limit=np.inf)
KINDS = "plain", "correlated", "copies", "one_hot", "sum", "scaled", "wide", "noiseless"
each_kind = pytest.mark.parametrize("kind", KINDS)
each_ridge = pytest.mark.parametrize("ridge", [0, 0.05])
may_warn = pytest.mark.filterwarnings("ignore:the subset is not proven best")


def awkward(kind, seed):
    rng = np.random.default_rng([KINDS.index(kind), seed])
    n, p = rng.integers(3, 9) if kind == "wide" else rng.integers(15, 50), rng.integers(8, 12)
    correlation = 0.9999 if kind == "correlated" else 0.6
    X, y = regression(n, p, seed, correlation=correlation)
    if kind == "copies":
        X[:, 1], X[:, -1] = -3 * X[:, 0], X[:, 0]
    elif kind == "one_hot":
        X[:, :3], X[:, 4], X[:, 5] = np.eye(3)[np.arange(n) % 3], 5, 0
        y += X[:, :3] @ [3, -3, 0]
    elif kind == "sum":
        X[:, 2] = X[:, 0] + X[:, 1]
    elif kind == "scaled":
        X *= 10 ** rng.uniform(-5, 5, p)
    elif kind == "noiseless":
        y = X[:, [2, 5, 7]] @ [1, -2, 3]
    return X, y


def drawn(kind, seed):
    """A small problem with its size, its included features and some keywords."""
    (X, y), rng = awkward(kind, seed), np.random.default_rng(seed)
    names = [
        name
        for name in ("sample_weight", "offset", "fit_intercept", "standardize")
        if rng.random() < 0.3
    ]
    options = keywords(names, *X.shape, seed)
    if "sample_weight" in options:
        options["sample_weight"][:2] = 1
    include = rng.choice(X.shape[1], rng.choice([0, 0, 1, 2]), replace=False).tolist()
    return X, y, int(rng.integers(2, 7)), include, options


def assert_honest(fit, oracle, k, least):
    rounding = 1e-13 * oracle.null
    assert np.count_nonzero(fit.coef) <= k
    assert fit.objective == pytest.approx(oracle.at(fit), rel=1e-7, abs=rounding)
    assert 0 <= fit.objective - fit.gap <= least * (1 + 1e-8) + rounding


def assert_best(fit, oracle, k, least):
    assert_honest(fit, oracle, k, least)
    assert fit.converged
    assert fit.objective == pytest.approx(least, rel=1e-6, abs=1e-13 * oracle.null)
    assert fit.gap <= max(1e-6 * fit.objective, 1e-13 * oracle.null)


@cache
def larger(n, p, ridge):
    """A problem that needs a deep tree, its oracle, and its least loss at each size to 8."""
    X, y = hard(n, p, seed=n + p)
    oracle = Squares(X, y, ridge)
    return X, y, oracle, oracle.least_by_size(8)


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


@each_tree
@each_kind
def test_a_tree_alone_finds_the_best(monkeypatch, tree, kind):
    leave_to_tree(monkeypatch, tree)
    n_nodes = 0
    for seed in range(10, 18):
        X, y, k, include, options = drawn(kind, seed)
        # The relaxation needs a ridge that is not faint beside any column.
        ridge = 0.05 * (seed % 2 or tree == "perspective")
        options |= {"standardize": True} if kind == "scaled" else {}
        oracle = Squares(X, y, ridge, **options)
        fit = prove(X, y, k, ridge, include=include, **options)
        assert_best(fit, oracle, k, oracle.best(k, include)[0])
        n_nodes += fit.n_iter
    assert n_nodes


LARGER = [
    ("leaps", 60, 24, 0),
    ("leaps", 16, 21, 0),
    ("leaps", 15, 22, 0.3),
    ("perspective", 60, 24, 0),
    ("perspective", 200, 20, 0.01),
    ("perspective", 15, 22, 0.3),
]
each_larger = pytest.mark.parametrize(("tree", "n", "p", "ridge"), LARGER)


@each_larger
@pytest.mark.parametrize("n_threads", [1, 3])
def test_a_tree_alone_at_depth(monkeypatch, tree, n, p, ridge, n_threads):
    X, y, oracle, least = larger(n, p, ridge)
    leave_to_tree(monkeypatch, tree)
    shorten_turns(monkeypatch, 2e4 if n_threads > 1 else 1e6)
    for k in 2, 3, 5, 8:
        fit = prove(X, y, k, ridge, n_threads=n_threads)
        assert_best(fit, oracle, k, least[k])
        assert fit.method == "branch_and_bound"


@each_larger
def test_a_tree_with_no_room_for_open_nodes(monkeypatch, tree, n, p, ridge):
    X, y, oracle, least = larger(n, p, ridge)
    leave_to_tree(monkeypatch, tree)
    shorten_turns(monkeypatch, 2e4)
    monkeypatch.setattr(_branching, "MOST_NODE_BYTES", 500)
    assert_best(prove(X, y, 6, ridge), oracle, 6, least[6])


@may_warn
@each_larger
@pytest.mark.parametrize(
    ("module", "cap"),
    [(_branching, "MOST_WORK_BYTES"), (_gram, "MOST_ROW_BYTES")],
    ids=["work", "rows"],
)
def test_less_memory_may_cost_the_proof_but_not_its_honesty(
    monkeypatch, tree, n, p, ridge, module, cap
):
    X, y, oracle, least = larger(n, p, ridge)
    leave_to_tree(monkeypatch, tree)
    for n_bytes in 0, 1000, 3000, 25_000, 40_000, 2**22:
        monkeypatch.setattr(module, cap, n_bytes)
        fit = prove(X, y, 5, ridge, n_threads=2)
        (assert_best if fit.converged else assert_honest)(fit, oracle, 5, least[5])
    assert fit.converged


@may_warn
@each_tree
def test_the_bound_holds_wherever_a_tree_is_cut_short(monkeypatch, tree):
    leave_to_tree(monkeypatch, tree)
    shorten_turns(monkeypatch, 1)
    n_telling = 0
    for n, ridge in (12, 0.02), (14, 0.1), (16, 0.005), (18, 0.01), (22, 0), (24, 0), (26, 0):
        X, y, oracle, least = larger(n, 20, ridge)
        for k, n_readings in itertools.product([6, 8], [1, 2, 3, 5, 7, 11, 21, 51, 151]):
            stop_clock(monkeypatch, n_readings)
            fit = prove(X, y, k, ridge, n_threads=1)
            assert_honest(fit, oracle, k, least[k])
            # A bound of zero cannot be wrong, and nor can one below the best subset's objective.
            n_telling += fit.gap < 0.99 * fit.objective and fit.objective > 1.001 * least[k]
    assert n_telling >= 5


@may_warn
@pytest.mark.parametrize(("n", "p", "ridge"), [(60, 24, 0), (15, 22, 0.3)])
def test_the_bound_holds_at_any_time_limit(n, p, ridge):
    X, y, oracle, least = larger(n, p, ridge)
    for seconds in np.geomspace(1e-4, 1e-2, 10):
        assert_honest(rc.best_subset(X, y, 8, ridge, seconds), oracle, 8, least[8])


@each_larger
def test_a_loose_tolerance_keeps_the_gap_true(monkeypatch, tree, n, p, ridge):
    X, y, oracle, least = larger(n, p, ridge)
    leave_to_tree(monkeypatch, tree)
    for tol in 0.01, 0.1, 0.3, 0.6, 0.95:
        fit = prove(X, y, 6, ridge, tol=tol)
        assert_honest(fit, oracle, 6, least[6])
        assert fit.converged
        assert fit.gap <= tol * fit.objective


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
