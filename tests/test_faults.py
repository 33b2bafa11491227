"""The faults that the sweeps have found."""

import time
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import regcore as rc
from tests import glms
from tests.sweeps import pitfalls
from tests.sweeps.random_problems import TASKS, Case


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(1662, id="a large intercept that is not yet the best"),
        pytest.param(2688, id="a return from huge coefficients"),
        pytest.param(21834, id="a long last step"),
        pytest.param(2242, id="a ball's loss beside large means"),
        pytest.param(7237, id="a perfect fit in a ball"),
        pytest.param(20455, id="a perfect subset"),
        pytest.param(4044, id="a hard margin whose terms cancel"),
        pytest.param(8892, id="nearly certain classes"),
        pytest.param(4880, id="a hinge after a vast leap in alpha"),
    ],
)
def test_gap_covers_the_error_in_extended_precision(seed):
    case = Case.draw(seed)
    TASKS[case.task](case)


@pytest.mark.unsanitised
@pytest.mark.parametrize(
    ("seed", "alpha"), [(5160, 2e-6), (22112, 7e-12)], ids=["slope", "nuclear"]
)
def test_a_crawl_on_badly_scaled_columns_warns_promptly(seed, alpha):
    case, start = Case.draw(seed), time.process_time()
    fit = case.fit(rc.solve, alpha)
    assert not fit.converged
    assert fit.n_iter < 100
    assert time.process_time() - start < 10


@pytest.mark.unsanitised
def test_a_search_for_alpha_ends_once_its_solves_prove_nothing():
    fit = Case.draw(7603).fit(rc.solve, radius=1897)
    assert not fit.converged
    assert fit.n_iter < 20


@pytest.mark.unsanitised
@pytest.mark.parametrize("kind", ["concave_mcp", "l0"])
def test_memory_on_many_parallel_sparse_columns(kind):
    model = pitfalls.Model("logistic", kind)
    X, y = pitfalls.large(model, 100, 50_000, 50)
    tracemalloc.start()
    with pytest.warns(ConvergenceWarning, match="separable"):
        model.call(rc.path, X, y, 2, eps=0.7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * X.shape[1]


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("name", "n"), [("gamma", 6), ("huber", 6), ("poisson", 80), ("multinomial", 80)]
)
def test_no_penalty_gives_the_least_norm(name, n, store):
    X, y = glms.problem(name, n, 5 if n > 6 else 12)
    X = np.column_stack([X, 3 * X[:, 0] - X[:, 1]])
    path = rc.path(store(X), y, [0.1, 0], loss=glms.LOSSES[name])
    for fit in path[1], rc.solve(store(X), y, 0, loss=glms.LOSSES[name], penalty="l2"):
        centred = X - X.mean(axis=0)
        least = np.linalg.lstsq(centred, centred @ fit.coef.T, 1e-10)[0].T
        assert_allclose(fit.coef, least, atol=1e-6)
        assert fit.objective <= glms.least_objective(name, X, y, 0) + fit.gap
