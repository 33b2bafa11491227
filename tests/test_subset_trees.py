"""Each tree of a proof on its own, and cut short."""

import itertools

import pytest

from regcore._subsets import _branching, _gram
from tests.subset_problems import (
    assert_best,
    assert_honest,
    drawn,
    each_kind,
    larger,
    may_warn,
    prove,
)
from tests.subsets import Squares, each_tree, leave_to_tree, shorten_turns, stop_clock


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


@each_larger
def test_a_loose_tolerance_keeps_the_gap_true(monkeypatch, tree, n, p, ridge):
    X, y, oracle, least = larger(n, p, ridge)
    leave_to_tree(monkeypatch, tree)
    for tol in 0.01, 0.1, 0.3, 0.6, 0.95:
        fit = prove(X, y, 6, ridge, tol=tol)
        assert_honest(fit, oracle, 6, least[6])
        assert fit.converged
        assert fit.gap <= tol * fit.objective
