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
    "factors": {"penalty_factor": np.append([np.inf] * 5, RNG.uniform(1, 9, 495))},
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


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("loss", ["squared", "logistic", "squared_hinge", "hinge"])
def test_standardised_columns_of_which_one_is_empty(loss, fit_intercept):
    y = sample("logistic", N_ROWS)[1]
    scales = np.append(0, RNG.lognormal(0, 3, 499))
    Z, options = (X * scales).tocsr(), {"standardize": True, "fit_intercept": fit_intercept}
    found = rc.solve(Z, y, 1.0, loss=loss, penalty="l2", **options)
    expected = rc.solve(Z.toarray(), y, 1.0, loss=loss, penalty="l2", tol=1e-11, **options)
    assert found.method == ("dual_sweeps" if "hinge" in loss else "krylov")
    assert -1e-10 <= found.objective - expected.objective <= found.gap <= 1e-6 * found.objective
    assert_allclose(found.coef * scales, expected.coef * scales, atol=0.05)


@pytest.mark.parametrize("is_empty", [True, False])
@pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
def test_idle_columns_do_not_cost_a_hinge_its_interior_points(loss, is_empty):
    Z = sparse.random_array((8400, 8300), density=1e-3, format="csr", rng=0)
    y, is_kept = np.arange(8400) % 3 == 0, np.arange(8300) < 5
    expected = rc.solve(Z[:, :5].toarray(), y, 0.01, loss=loss, penalty="l2")
    options = {} if is_empty else {"penalty_factor": np.where(is_kept, 1, np.inf)}
    Z = (Z * is_kept).tocsr() if is_empty else Z
    found = rc.solve(Z, y, 0.01, loss=loss, penalty="l2", **options)
    assert found.objective == pytest.approx(expected.objective, rel=2e-6)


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
