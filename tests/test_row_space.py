"""Ridge on sparse data with short columns, against the engine on the same data made dense."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import regcore as rc
from regcore import losses
from tests.clusters import sample
from tests.problems import sparse_regression

N_ROWS, RNG = 260, np.random.default_rng(0)
X = sparse_regression(N_ROWS, 500, 36)[0].tocsr() / 6
OPTIONS = {
    "plain": {},
    "weights": {"sample_weight": RNG.uniform(1e5, 1e6, N_ROWS)},
    "offset": {"offset": RNG.normal(0, 0.5, N_ROWS), "fit_intercept": False},
}


def in_halves(X):
    return sparse.csr_array((X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr), X.shape)


def assert_certified(found, X, y, **options):
    expected = rc.solve(X.toarray(), y, 0.01, penalty="l2", **options | {"tol": 1e-12})
    assert found.converged
    assert -1e-12 <= found.objective - expected.objective <= found.gap
    assert found.gap <= options.get("tol", 1e-6) * found.objective
    # The objective is at least as convex as its penalty.
    assert 0.01 * np.square(found.coef - expected.coef).sum() / 2 <= found.gap + expected.gap
    assert_allclose(found.decision_function(X), expected.decision_function(X), atol=0.03)


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize(
    "loss",
    ["squared", "logistic", "multinomial", "squared_hinge", "poisson", losses.Tweedie(1.5)],
    ids=str,
)
def test_every_loss_with_every_keyword(loss, name):
    y, options = sample(loss, N_ROWS)[1], {"loss": loss, **OPTIONS[name]}
    found = rc.solve(X, y, 0.01, penalty="l2", **options)
    assert found.method == "krylov"
    assert_certified(found, X, y, **options)


@pytest.mark.parametrize("form", [sparse.csc_matrix, in_halves, lambda X: X.astype(np.float32)])
@pytest.mark.parametrize("loss", ["squared", "squared_hinge"])
def test_several_outputs_in_any_storage(form, loss):
    labels = sample("multinomial", N_ROWS)[1]
    y = (
        labels
        if loss != "squared"
        else RNG.standard_normal((N_ROWS, 10)) * np.geomspace(1e-6, 1, 10)
    )
    stored = form(X)
    indices = stored.indices.copy()
    found = rc.solve(stored, y, 0.01, penalty="l2", loss=loss, tol=1e-10)
    assert found.method == "krylov"
    assert (stored.indices == indices).all()
    assert_certified(found, stored.astype(float), y, loss=loss, tol=1e-10)


def test_each_target_may_have_its_own_alpha():
    Y = RNG.standard_normal((N_ROWS, 2))
    found, expected = (rc.Ridge([0.5, 50], tol=1e-11).fit(each, Y) for each in (X, X.toarray()))
    assert_allclose(found.coef_, expected.coef_, atol=1e-5)


def test_the_engine_takes_what_is_too_hard_and_names_what_is_wrong():
    y, wild = sample("squared", N_ROWS)[1], X.toarray()
    wild[:, 0] = 1e8 + wild[:, 0]
    assert_certified(
        rc.solve(sparse.csr_array(wild), y, 0.01, penalty="l2"), sparse.csr_array(wild), y
    )
    assert not rc.solve(X, 0 * y + 3, 0.01, penalty="l2").coef.any()
    wild[5, 7] = np.nan
    with pytest.raises(ValueError, match="X column 7 contains NaN"):
        rc.solve(sparse.csr_array(wild), y, 0.01, penalty="l2")
    with pytest.raises(ValueError, match="y contains NaN"):
        rc.solve(X, wild[:, 7], 0.01, penalty="l2")
