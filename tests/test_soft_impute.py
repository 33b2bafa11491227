"""SoftImpute: its optimum and gap against cvxpy, its inputs, and its resources."""

import copy
import pickle
import tracemalloc

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import regcore as rc
from regcore._completion import _spectrum
from regcore._completion._pattern import Pattern, Sampled
from regcore._threads import Threads
from tests.interrupts import seconds_to_stop


def holed(n, p, share=0.6, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 3)) @ rng.standard_normal((3, p))
    X += noise * rng.standard_normal((n, p))
    return np.where(rng.random((n, p)) < share, X, np.nan)


def scattered(n, p, count, seed=0):
    """Sparse, with one strong row and column."""
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(n, size=count), rng.integers(p, size=count)
    rows[:200], columns[200:400] = 0, 0
    return sparse.csr_array((rng.uniform(1, 2, count), (rows, columns)), shape=(n, p))


def stored(X):
    places = np.nonzero(~np.isnan(X))
    return sparse.coo_array((X[places], places), shape=X.shape)


def matrix(model):
    return model.left_vectors_ * model.singular_values_ @ model.right_vectors_.T


def largest_alpha(X):
    return np.linalg.norm(np.nan_to_num(X), 2)


def objective(X, alpha, M):
    return np.nansum((X - M) ** 2) / 2 + alpha * np.linalg.norm(M, "nuc")


def optimum(X, alpha):
    M = cp.Variable(X.shape)
    loss = cp.sum_squares(cp.multiply(~np.isnan(X), M - np.nan_to_num(X))) / 2
    cp.Problem(cp.Minimize(loss + alpha * cp.normNuc(M))).solve(cp.CLARABEL)
    return M.value


def plain_gap(X, alpha, M):
    residual = np.nan_to_num(X - M)
    T = residual * min(1, alpha / np.linalg.norm(residual, 2))
    return objective(X, alpha, M) - np.nansum(X * T) + np.sum(T**2) / 2


@pytest.fixture(params=["cholesky", "lanczos"])
def _each_ceiling(request, monkeypatch):
    if request.param == "lanczos":
        monkeypatch.setattr(_spectrum, "LARGEST_GRAM", 0)


@parametrize_with_checks([rc.SoftImpute()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(14, 9), (8, 13), (7, 1), (1, 6)])
@pytest.mark.parametrize("fraction", [0.9, 0.2, 1e-2, 1e-4])
def test_it_finds_the_optimum(shape, fraction):
    X = holed(*shape)
    alpha = fraction * largest_alpha(X)
    model, best = rc.SoftImpute(alpha).fit(X), optimum(X, alpha)
    assert model.converged_
    assert model.objective_ == pytest.approx(objective(X, alpha, matrix(model)), rel=1e-10)
    assert model.objective_ - objective(X, alpha, best) <= model.dual_gap_
    assert model.dual_gap_ <= 1e-6 * model.objective_
    assert_allclose(matrix(model), best, atol=1e-2)


def test_a_whole_matrix_has_its_singular_values_shrunk():
    X = holed(200, 150, share=1)
    U, s, Vt = np.linalg.svd(X, full_matrices=False)
    model = rc.SoftImpute((s[29] + s[30]) / 2, tol=1e-12).fit(X)
    assert model.rank_ == 30
    assert_allclose(model.singular_values_, s[:30] - model.alpha_, rtol=1e-6)
    assert_allclose(np.abs(model.left_vectors_.T @ U[:, :30]), np.eye(30), atol=1e-5)
    assert_allclose(np.abs(Vt[:30] @ model.right_vectors_), np.eye(30), atol=1e-5)


@pytest.mark.usefixtures("_each_ceiling")
@pytest.mark.parametrize("fraction", [0.5, 0.1])
def test_a_larger_fit_meets_the_optimality_conditions(fraction):
    X = holed(180, 260, share=0.15, noise=1)
    model = rc.SoftImpute(fraction * largest_alpha(X), tol=1e-8).fit(X)
    assert plain_gap(X, model.alpha_, matrix(model)) <= 1e-7 * model.objective_


@pytest.mark.usefixtures("_each_ceiling")
@pytest.mark.parametrize("limit", ["max_iter=1", "max_rank=2"])
def test_a_fit_that_stops_short_warns_and_has_an_honest_gap(limit):
    X, (name, count) = holed(14, 10), limit.split("=")
    with pytest.warns(ConvergenceWarning, match=limit) as caught:
        model = rc.SoftImpute(0.3, **{name: int(count)}).fit(X)
    with pytest.warns(ConvergenceWarning, match=limit) as also:
        model.fit_transform(X)
    assert caught[0].filename == also[0].filename == __file__
    assert not model.converged_
    assert 0 < model.objective_ - objective(X, 0.3, optimum(X, 0.3)) <= model.dual_gap_


@pytest.mark.parametrize("alpha", [0, 1])
def test_a_cap_on_a_whole_matrix_keeps_the_top_terms(alpha):
    X = holed(30, 20, share=1)
    with pytest.warns(ConvergenceWarning, match="max_rank"):
        model = rc.SoftImpute(alpha, max_rank=2).fit(X)
    assert_allclose(model.singular_values_, np.linalg.svd(X)[1][:2] - alpha, rtol=1e-4)


@pytest.mark.usefixtures("_each_ceiling")
@pytest.mark.parametrize("n_known", [0, 5])
@pytest.mark.parametrize("skips_the_top", [False, True])
def test_only_true_ceilings_pass(n_known, skips_the_top):
    rng = np.random.default_rng(0)
    rows = sparse.random_array((300, 200), density=0.1, format="csr", random_state=rng)
    rows.data -= 0.5
    _, s, Vt = np.linalg.svd(rows.toarray())
    near = Vt[skips_the_top : skips_the_top + n_known].T + 1e-3 * rng.random((200, n_known))
    with Threads(1, 0, 0) as team:
        Z = Sampled(Pattern(rows, team), rows.data)
        passes = _spectrum.ceiling_test(Z, np.linalg.qr(near)[0], rng)
        for excess in -0.5, -1e-3, -1e-9, 1e-9, 1e-3, 1:
            assert passes(s[0] * (1 + excess)) == (excess > 0)


def test_the_default_alpha_is_a_fraction_of_the_least_that_gives_zero():
    X = holed(200, 150)
    assert rc.SoftImpute().fit(X).alpha_ == pytest.approx(0.05 * largest_alpha(X), rel=1e-10)
    assert rc.SoftImpute(0.999 * largest_alpha(X)).fit(X).rank_ == 1
    for alpha in largest_alpha(X) * (1 + 1e-12), 1e300:
        model = rc.SoftImpute(alpha)
        assert_array_equal(model.fit_transform(X), np.nan_to_num(X))
        assert_array_equal(model.transform(X), np.nan_to_num(X))
        assert model.rank_ == 0 == model.predict_entries(1, 2)


@pytest.mark.parametrize("alpha", [0, 1e-9])
def test_a_vanishing_alpha_recovers_a_noiseless_matrix(alpha):
    X, whole = holed(60, 50, noise=0), holed(60, 50, share=1, noise=0)
    model = rc.SoftImpute(alpha)
    assert_allclose(model.fit_transform(X), whole, atol=1e-4)
    assert_allclose(model.transform(X), whole, atol=1e-4)


def test_what_is_filled_in():
    X = holed(40, 25)
    X.flags.writeable = False
    model, is_missing = rc.SoftImpute(1.0, tol=1e-12), np.isnan(X)
    filled = model.fit_transform(X)
    assert_array_equal(filled[~is_missing], X[~is_missing])
    assert_allclose(filled[is_missing], matrix(model)[is_missing])
    assert_allclose(model.transform(X), filled, atol=1e-6)
    assert_allclose(model.predict_entries(*np.nonzero(is_missing)), filled[is_missing])
    assert_allclose(model.predict_entries([[3], [5]], range(25)), matrix(model)[[3, 5]])
    assert model.predict_entries([], []).shape == (0,)


@pytest.mark.parametrize(("width", "share"), [(25, 0.05), (25, 0.9), (600, 0.9)])
def test_new_rows_are_ridge_fits(width, share):
    model, new = rc.SoftImpute(2.0).fit(holed(20, width)), holed(9, width, share, seed=1)
    new[0] = np.nan
    for x, found in zip(new, model.embed(new), strict=True):
        V, ridge = model.right_vectors_[~np.isnan(x)], np.diag(2 / model.singular_values_)
        assert_allclose(found, np.linalg.solve(V.T @ V + ridge, x[~np.isnan(x)] @ V), atol=1e-10)


def halved_and_shuffled(X):
    rows = stored(X).tocsr()
    order = np.concatenate(
        [np.tile(range(*rows.indptr[i : i + 2]), 2)[::-1] for i in range(len(X))]
    )
    parts = rows.data[order] / 2, rows.indices[order].astype(np.int64), 2 * rows.indptr.astype(int)
    return sparse.csr_array(parts, shape=X.shape)


def on_diagonals(X):
    diagonals = sparse.dia_array(np.where(X == 0, 99, X))
    diagonals.data[diagonals.data == 99] = 0
    return diagonals


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "float32": lambda X: X.astype(np.float32),
    "list": lambda X: X.tolist(),
    "masked": lambda X: np.ma.array(np.nan_to_num(X, nan=7).astype(int), mask=np.isnan(X)),
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "sparse frame": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "polars": lambda X: pl.DataFrame(X).fill_nan(None),
    "coo": stored,
    "csc matrix": lambda X: sparse.csc_matrix(stored(X)),
    "integers": lambda X: stored(X).tocsr().astype(np.int8),
    "duplicates": halved_and_shuffled,
    "stored NaN": on_diagonals,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input_gives_the_same_fit(form):
    X = holed(20, 12).round()
    assert (X == 0).any()
    given, expected = FORMS[form](X), rc.SoftImpute().fit_transform(X)
    before, model = copy.deepcopy(given), rc.SoftImpute()
    filled = model.fit_transform(given)
    assert filled.dtype == (np.float32 if form == "float32" else np.float64)
    assert_allclose(filled, expected, rtol=1e-6)
    assert_allclose(model.transform(given), expected, atol=1e-3)
    if sparse.issparse(given):
        assert_array_equal(given.data, before.data)
        assert_array_equal(given.tocoo().coords, before.tocoo().coords)


def test_frames_keep_their_names():
    frame = pd.DataFrame(holed(9, 3), columns=list("abc"), index=range(10, 19))
    model = rc.SoftImpute().set_output(transform="pandas")
    filled = model.fit_transform(frame)
    pd.testing.assert_frame_equal(filled.where(frame.notna()), frame)
    with pytest.raises(ValueError, match="feature names"):
        model.transform(frame[["b", "a", "c"]])


def test_empty_lines_are_filled_with_zero_and_change_nothing_else():
    X = holed(15, 10)
    padded = np.insert(np.insert(X, [0, 7, 15], np.nan, axis=0), [4, 10], np.nan, axis=1)
    expected = rc.SoftImpute().fit_transform(X)
    expected = np.insert(np.insert(expected, [0, 7, 15], 0, axis=0), [4, 10], 0, axis=1)
    assert_allclose(rc.SoftImpute().fit_transform(padded), expected)
    assert not rc.SoftImpute().fit_transform(0 * X).any()


@pytest.mark.parametrize("scale", [1e-300, 1e-6, 1e6, 1e300])
def test_the_fit_scales_with_the_data(scale):
    X = holed(20, 12)
    expected, model = rc.SoftImpute(tol=1e-12).fit_transform(X), rc.SoftImpute(tol=1e-12)
    assert_allclose(model.fit_transform(scale * X) / scale, expected, atol=1e-6)
    assert_allclose(model.transform(scale * X) / scale, expected, atol=1e-6)


def test_a_warm_start_saves_work_and_leaves_earlier_results_alone():
    X = holed(50, 70)
    model = rc.SoftImpute(2.0, warm_start=True).fit(X)
    first, kept = model.left_vectors_, model.left_vectors_.copy()
    assert model.n_iter_ > 0 == model.fit(X).n_iter_
    for alpha, data in (1, X), (9, X), (1e3, X), (2, X), (2, holed(50, 70, 0.02)), (2, X[:9]):
        cold = rc.SoftImpute(alpha).fit(data).objective_
        assert model.set_params(alpha=alpha).fit(data).objective_ == pytest.approx(cold, rel=1e-6)
    assert_array_equal(first, kept)


def test_a_pickle_is_whole():
    X = holed(20, 12)
    model = rc.SoftImpute().fit(X)
    assert b"regcore." not in pickle.dumps(model)
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(X), model.transform(X))


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[np.nan, np.nan]], {}, "no observed entries"),
        (sparse.csr_array((3, 2)), {}, "no observed entries"),
        ([[1, np.inf]], {}, "X contains infinity"),
        (sparse.csr_array([[1, -np.inf]]), {}, "X contains infinity"),
        (np.full((9, 9), 1e308), {}, "overflow"),
        ([["a"]], {}, "X holds text"),
        ([[1]], {"alpha": -1}, "alpha must be"),
        ([[1]], {"tol": np.nan}, "tol must be"),
        ([[1]], {"max_rank": 0}, "max_rank must be"),
        ([[1]], {"max_iter": 0}, "max_iter must be"),
        ([[1]], {"n_threads": 0}, "n_threads must be"),
    ],
)
def test_bad_input_names_its_cause(X, options, message):
    with pytest.raises(ValueError, match=message):
        rc.SoftImpute(**options).fit(X)


def test_bad_positions_name_their_cause():
    model = rc.SoftImpute().fit(holed(5, 4))
    with pytest.raises(ValueError, match="rows must be from 0 to 4"):
        model.predict_entries(-1, 0)
    with pytest.raises(ValueError, match="columns must be from 0 to 3"):
        model.predict_entries(0, [1, 4])
    with pytest.raises(TypeError, match="rows must hold integers"):
        model.predict_entries(1.5, 0)


def test_threads_do_not_change_the_answer():
    X = holed(400, 200, share=0.3)
    one, three = (rc.SoftImpute(8.0, n_threads=k).fit(X) for k in (1, 3))
    assert_allclose(matrix(one), matrix(three), atol=1e-6)
    assert_allclose(one.transform(X), three.transform(X), atol=1e-6)


@pytest.mark.unsanitised
def test_a_sparse_matrix_is_never_made_dense():
    X = scattered(10**6, 10**6, 10_000)
    tracemalloc.start()
    try:
        model = rc.SoftImpute(10.0).fit(X)
        coordinates, peak = model.embed(X[:1]), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert model.converged_
    assert peak < 2**27
    column = X.indices[0]
    found = coordinates[0] @ model.right_vectors_[column]
    assert model.predict_entries(0, column) == pytest.approx(found, rel=1e-3)
    with pytest.raises(MemoryError, match="predict_entries"):
        model.transform(X)


@pytest.mark.unsanitised
def test_ctrl_c_lands_promptly():
    X = scattered(5000, 5000, 200_000)
    assert seconds_to_stop(lambda: rc.SoftImpute(1.0, n_threads=2).fit(X), 0.5) < 0.4


def test_ratings_are_predicted_better_than_by_their_mean(dataset):
    data = dataset("insteval")
    parts = data["data"].astype(float), data["indices"], data["indptr"]
    ratings = sparse.csr_array(parts, shape=tuple(data["shape"])).tocoo()
    is_held = np.random.default_rng(0).random(ratings.nnz) < 0.1
    centred, (rows, columns) = ratings.data - ratings.data[~is_held].mean(), ratings.coords
    X = sparse.coo_array((np.where(is_held, np.nan, centred), (rows, columns)), ratings.shape)
    errors = centred - rc.SoftImpute(20.0).fit(X).predict_entries(rows, columns)
    assert np.mean(errors[is_held] ** 2) < 0.97 * np.mean(centred[is_held] ** 2)
