"""Memory, threads, processes and Ctrl-C."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info

import regcore as rc
from regcore._subsets._branching import Branching
from regcore._threads import default_thread_count
from tests import subsets
from tests.interrupts import seconds_to_stop
from tests.problems import assert_certified, objective, regression, sparse_regression


def peak_bytes(function, *arguments, **options):
    """The most that a call allocates. The kernels allocate through Python, so they are counted."""
    function(*regression(200, 200), **options)
    tracemalloc.start()
    try:
        function(*arguments, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32, pd.DataFrame])
@pytest.mark.parametrize("shape", [(500, 20_000), (100_000, 100)])
def test_dense_input_is_not_copied(form, shape):
    X = np.random.default_rng(0).standard_normal(shape)
    y = X[:, :20].sum(axis=1)
    options = {"standardize": True, "n_threads": 2, "eps": 0.1}
    allowance = 2 * X.size + 200 * sum(shape) + 6e6
    assert peak_bytes(rc.path, form(X), y, **options) < allowance


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("shape", [(400, 20_000), (40_000, 200)])
def test_no_fold_copies_x(form, penalty, shape):
    X = form(np.random.default_rng(0).standard_normal(shape))
    options = {"alphas": 10, "eps": 0.1, "cv": 4, "n_threads": 2, "standardize": True}
    peak = peak_bytes(rc.cross_validate, X, X[:, :20].sum(axis=1), penalty=penalty, **options)
    # Two threads with a copy of their training rows would take half as much again.
    assert peak < X.nbytes


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("shape", [(100, 10**6, 1000), (10**6, 10, 2)])
def test_sparse_memory_grows_with_the_nonzeros_and_the_sides(shape, penalty):
    X, y = sparse_regression(*shape)
    peak = peak_bytes(rc.solve, X.tocsr(), y, alpha=0.01, penalty=penalty)
    assert peak < 40 * X.nnz + 400 * sum(X.shape)


@pytest.mark.parametrize(
    ("loss", "penalty"),
    [("logistic", "l1"), ("poisson", "l2"), ("multinomial", "l2"), ("squared_hinge", "l2")],
)
@pytest.mark.parametrize("shape", [(100, 400_000, 1000), (400_000, 10, 2)])
def test_so_does_that_of_the_other_losses_times_the_classes(shape, loss, penalty):
    X, y = sparse_regression(*shape)
    n_outputs = 3 if loss == "multinomial" else 1
    y = np.digitize(y, [0, 1][: 1 + (n_outputs > 1)])
    tracemalloc.start()
    rc.solve(X, y, 0.01, loss=loss, penalty=penalty, n_threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * X.nnz + 500 * n_outputs * sum(X.shape)


def test_a_dominant_row_does_not_densify_sparse_input():
    X, y = sparse_regression(20_000, 2000, 2)
    X = sparse.vstack([np.ones((1, 2000)), X[1:]], format="csc")
    weights = np.r_[1e6, np.ones(19_999)]
    tracemalloc.start()
    fit = rc.solve(X, y, 1e-5, sample_weight=weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 20_000 * 2000 / 10
    assert fit.objective == pytest.approx(objective(X, y, fit, sample_weight=weights), rel=1e-9)


def test_sparse_indicators_beside_a_dense_column_stay_sparse():
    rng = np.random.default_rng(0)
    frame = pd.get_dummies(rng.integers(500, size=50_000), sparse=True)
    frame[500] = y = rng.standard_normal(50_000)
    assert peak_bytes(rc.solve, frame, y, alpha=0.1) < 8 * 50_000 * 500 / 10


def threaded_fit(n_threads=2):
    return rc.path(*regression(200, 3000), 30, n_threads=n_threads).coefs


@pytest.mark.parametrize("shape", [(200, 3000), (3000, 100)])
def test_folds_give_the_same_answer_in_any_number_of_threads(shape):
    X, y = regression(*shape)
    one, again, *others = (rc.cross_validate(X, y, 20, n_threads=k).scores for k in (3, 3, 1, 25))
    assert_array_equal(one, again)
    assert_allclose(others, [one, one], rtol=1e-9)


def test_any_number_of_threads_gives_the_same_answer():
    for n_threads in 2, 7, -1:
        assert_allclose(threaded_fit(n_threads), threaded_fit(1), atol=1e-10)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_pool_after_a_threaded_fit():
    expected = threaded_fit()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        for coefs in pool.map_async(threaded_fit, [2, 2]).get(timeout=120):
            assert_array_equal(coefs, expected)


def test_concurrent_fits_agree_and_give_back_the_blas_threads():
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(threaded_fit, [2] * 8))
    for coefs in results:
        assert_array_equal(coefs, results[0])
    assert threadpool_info() == before


@pytest.mark.parametrize(("n_classes", "is_held"), [(3, False), (10, True)])
def test_blas_is_held_to_one_thread_when_classes_make_a_small_problem_wide(n_classes, is_held):
    X, y = regression(60, 12)[0], np.arange(60) % n_classes
    with mock.patch("regcore._threads._serial_blas") as serial_blas:
        rc.solve(X, y, 0.1, loss="multinomial")
    assert serial_blas.acquire.called == serial_blas.release.called == is_held


@pytest.mark.unsanitised
@pytest.mark.parametrize("kind", ["dense", "sparse", "ridge", "folds", "multinomial", "hinge"])
def test_ctrl_c_lands_promptly_and_leaves_the_library_usable(kind):
    if kind == "dense":
        X = np.random.default_rng(0).random((12_000, 5000), np.float32)
        y = X[:, 0]
    elif kind == "folds":
        X, y = regression(300, 3000)
    else:
        X, y = sparse_regression(50_000, 100_000, 40)
    function = partial(rc.cross_validate, cv=300) if kind == "folds" else rc.path
    if kind == "ridge":
        function = partial(rc.path, penalty="l2", sample_weight=np.geomspace(1, 1e-9, len(y)))
    y = y + np.sin(np.arange(len(y)))
    if kind in ("multinomial", "hinge"):
        function = partial(rc.path, loss=kind, penalty="l2" if kind == "hinge" else "l1")
        y = np.digitize(y, [-1, 1])
    count = 100 if kind in ("ridge", "folds", "hinge") else 1000
    options = {"eps": 1e-12 if kind == "ridge" else 1e-6, "n_threads": 2}
    # That is 0.2 s for each of two threads.
    assert seconds_to_stop(lambda: function(X, y, count, **options), 0.5) < 0.4
    X, y = regression(200, 3000)
    assert_certified(X, y, rc.solve(X, y, 0.1))


def threaded_subset(n_threads=2):
    return rc.best_subset(*subsets.hard(80, 34), 9, 0.01, np.inf, n_threads=n_threads).coef


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_best_subset_is_the_same_in_any_thread_or_process():
    expected = threaded_subset(1)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(threaded_subset, [2, 2, 7]))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        results += pool.map_async(threaded_subset, [2]).get(timeout=120)
    assert_allclose(results, [expected] * 4, atol=1e-10)


@subsets.each_tree
def test_ctrl_c_ends_a_proof_that_nothing_else_would(monkeypatch, tree):
    timer, advance = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]), Branching.advance

    def advance_and_interrupt(*arguments):
        if timer.ident is None:
            timer.start()
        return advance(*arguments)

    subsets.leave_to_tree(monkeypatch, tree)
    subsets.shorten_turns(monkeypatch, np.inf)
    monkeypatch.setattr(Branching, "advance", advance_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        rc.best_subset(*subsets.hard(170, 150), 40, 0.001, np.inf, n_threads=2)
    X, y = subsets.hard(30, 10)
    least = subsets.Squares(X, y).best(4)[0]
    assert rc.best_subset(X, y, 4, 0, np.inf).objective == pytest.approx(least)


def test_omp_num_threads_limits_the_default(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert default_thread_count() == 1


def test_importing_loads_neither_the_solvers_nor_more_of_scipy():
    code = (
        "import sys, scipy.linalg, scipy.sparse; before = set(sys.modules); import regcore; "
        "print(*set(sys.modules) - before)"
    )
    added = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not [name for name in added if name.startswith(("scipy", "sklearn", "tqdm"))]
    assert "regcore.solvers" not in added


def test_threads_can_be_the_first_to_use_each_name():
    code = (
        "import regcore; from concurrent.futures import ThreadPoolExecutor; "
        "names = regcore.__all__; "
        "print(len(list(ThreadPoolExecutor(len(names)).map(lambda n: getattr(regcore, n), names))))"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code])) == len(rc.__all__)


def test_the_functions_do_not_import_scikit_learn():
    code = (
        "import sys, regcore; regcore.cross_validate([[1], [2]], [1, 3], cv=2); "
        "print('sklearn' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"False"
