"""Each method, on problems large enough to reach the blocked, screened and threaded code."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import PolynomialFeatures

import regcore as rc
from regcore import _isa
from regcore.penalties import L1L2
from tests import glms, subsets, test_losses
from tests.problems import alpha_max, assert_certified, objective, regression, sparse_regression

LAYOUTS = {
    "C": lambda X: X,
    "F": np.asfortranarray,
    "C32": lambda X: X.astype(np.float32),
    "F32": lambda X: X.astype(np.float32, order="F"),
}


@pytest.fixture(scope="module", autouse=True)
def other_tables(request):
    """The runs that `test_instruction_set` waits for, started now so as to overlap the others."""
    items = (item for item in request.session.items if item.originalname == "test_instruction_set")
    names = {item.callspec.params["name"] for item in items} & set(_isa.available)
    command = [sys.executable, "-m", "pytest", "-qx", __file__, test_losses.__file__]
    command += ["-k", "not instruction_set"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    runs = {
        name: subprocess.Popen(command, env=os.environ | {"REGCORE_SIMD": name}, **pipes)
        for name in names - {_isa.selected}
    }
    yield runs
    for run in runs.values():
        with run:
            run.kill()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("shape", "l1_ratio", "depth", "method"),
    [
        ((3001, 43), 1, 1e-3, "full_gram"),
        ((701, 563), 1, 1e-3, "full_gram"),
        ((131, 2503), 1, 1e-3, "gram_cache"),
        ((603, 2100), 0.3, 0.02, "gram_cache"),
        ((70, 2503), 0, 1e-6, "row_gram"),
        ((101, 2503), 0.01, 1e-3, "row_gram"),
    ],
)
def test_dense(layout, shape, l1_ratio, depth, method):
    X, y = regression(*shape, noise=2)
    X = LAYOUTS[layout](X)
    exact, penalty = X.astype(float), L1L2(l1_ratio)
    path = rc.path(X, y, 30, eps=depth, penalty=penalty, n_threads=3)
    cold = rc.solve(X, y, path.alphas[-1], penalty=penalty, n_threads=1)
    assert path[-1].method == cold.method == method
    for fit in path[0], path[10], path[20], path[-1], cold:
        assert_certified(exact, y, fit, l1_ratio)


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize(
    ("shape", "l1_ratio", "depth", "method"),
    [
        ((5000, 60, 4), 1, 1e-3, "full_gram"),
        ((4000, 3000, 60), 1, 0.4, "gram_cache"),
        ((12000, 6000, 15), 1, 0.01, "column_sweeps"),
        ((5000, 12000, 15), 0.001, 1e-5, "column_sweeps"),
        ((5000, 12000, 15), 0, 1e-5, "krylov"),
    ],
)
def test_sparse(n_threads, shape, l1_ratio, depth, method):
    X, y = sparse_regression(*shape)
    path = rc.path(X, y, 20, eps=depth, penalty=L1L2(l1_ratio), n_threads=n_threads)
    cold = rc.solve(X, y, path.alphas[-1], penalty=L1L2(l1_ratio), n_threads=n_threads)
    assert path[-1].method == method
    for fit in path[7], path[-1], cold:
        assert_certified(X, y, fit, l1_ratio)


@pytest.mark.parametrize("store", [*LAYOUTS.values(), sparse.csc_array], ids=[*LAYOUTS, "sparse"])
@pytest.mark.parametrize(("shape", "density"), [((1500, 150), 1), ((300, 3000), 0.1)])
def test_weights_equal_repeated_rows(store, shape, density):
    X, y = regression(*shape, density=density)
    X = X.astype(np.float32).astype(float)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = rc.path(store(X), y, 20, eps=0.01, sample_weight=counts, n_threads=2)
    for fit in weighted[8], weighted[-1]:
        assert_certified(X.repeat(counts, axis=0), y.repeat(counts), fit)


def test_screening_misses_nothing_among_outliers_and_duplicates():
    rng = np.random.default_rng(0)
    X = rng.standard_cauchy((80, 1500))[:, rng.integers(1500, size=4000)]
    y = np.tanh(X[:, :5]).sum(axis=1)
    for fit in rc.path(X, y, 40, eps=1e-4):
        assert_certified(X, y, fit)


def test_a_cold_start_near_interpolation():
    X, y = regression(150, 1200, noise=2)
    fit = rc.solve(X, y, 1e-6 * alpha_max(X, y))
    assert np.count_nonzero(fit.coef) == 149
    assert_certified(X, y, fit)


def test_a_small_support_among_many_near_ties_keeps_to_the_gram():
    t = np.linspace(0, 1, 200)
    X = np.exp(-((t[:, None] - np.linspace(0, 1, 2000)) ** 2) / 0.005)
    y = np.sin(9 * t) + 0.1 * np.random.default_rng(0).standard_normal(200)
    path = rc.path(X, y)
    assert set(path.methods) == {"gram_cache"}
    assert_certified(X, y, path[-1])


@pytest.mark.parametrize("alpha", [0.1, 0.03])
def test_raw_polynomial_features(alpha):
    """Column sizes span nine orders, and the support fills the rows."""
    X, y = load_diabetes(return_X_y=True, scaled=False)
    X = PolynomialFeatures(4).fit_transform(X)
    fit = rc.solve(X, y, alpha)
    assert (fit.converged, fit.method) == (True, "qr")
    assert fit.objective == pytest.approx(objective(X, y, fit), rel=1e-6)


@pytest.mark.parametrize("layout", [*LAYOUTS.values(), sparse.csc_array], ids=[*LAYOUTS, "sparse"])
@pytest.mark.parametrize("n_classes", [8, 18])
def test_products_with_several_vectors(layout, n_classes):
    X, signal = regression(403, 701, density=0.5)
    X = X.astype(np.float32).astype(float)
    y = signal.argsort().argsort() * n_classes // len(X)
    fit = rc.solve(layout(X), y, 1.0, loss="multinomial", penalty="l2", tol=1e-11, n_threads=3)
    assert fit.method == "column_sweeps"
    pull = (np.eye(n_classes)[y] - fit.predict(X)).T @ X / len(X)
    np.testing.assert_allclose(fit.coef, pull, atol=1e-5)


@pytest.mark.parametrize("layout", [*LAYOUTS.values(), sparse.csc_array], ids=[*LAYOUTS, "sparse"])
def test_a_gram_under_new_row_weights(layout):
    """Dense data has a sampled Hessian at first, and sparse data its row lists."""
    X, signal = sparse_regression(30_000, 150, 3)
    X = X.toarray().astype(np.float32).astype(float)
    y = glms.response("logistic", 2 * signal, np.random.default_rng(0))
    fit = rc.solve(layout(X), y, 1e-5, loss="logistic", penalty="l2", tol=1e-13)
    assert fit.method == "full_gram"
    np.testing.assert_allclose(1e-5 * fit.coef, (y - fit.predict(X)) @ X / len(y), atol=1e-8)


@subsets.each_tree
def test_subset_trees(monkeypatch, tree):
    X, y = subsets.hard(53, 37)
    subsets.leave_to_tree(monkeypatch, tree)
    for k, least in enumerate(subsets.Squares(X, y, 0.1).least_by_size(5)[2:], 2):
        assert rc.best_subset(X, y, k, 0.1, np.inf).objective == pytest.approx(least)


@pytest.mark.parametrize("p", [67, 1003])
def test_subset_swaps(p):
    X, y = subsets.hard(61, p)
    oracle = subsets.Squares(X, y)
    for fit in rc.path(X, y, 5, eps=0.03, penalty="l0"):
        least = oracle.best_neighbour(fit.coef.nonzero()[0], fit.alpha)
        assert fit.objective == pytest.approx(least)


def test_real_text(dataset):
    data = dataset("imdb_tfidf")
    X = sparse.csr_array((data["data"], data["indices"], data["indptr"]), shape=data["shape"])
    fit = rc.solve(X, data["y"], 0.01 * alpha_max(X, data["y"]))
    assert_certified(X.astype(float), data["y"], fit)


def test_show_config_names_the_kernels(capsys):
    rc.show_config()
    assert (
        f"kernels: {os.environ.get('REGCORE_SIMD', _isa.available[-1])}\n"
        in capsys.readouterr().out
    )


def _ridge_by_lapack(X, y, alpha, weights, factors, fit_intercept):
    """As least squares, with a row for each coefficient's penalty."""
    roots = np.sqrt(weights / weights.sum())
    centre, mean = (np.average(each, 0, weights) * fit_intercept for each in (X, y))
    is_kept, coef = np.isfinite(factors), np.zeros(X.shape[1])
    A = np.vstack([(X - centre)[:, is_kept] * roots[:, None], np.diag(factors[is_kept] ** 0.5)])
    A[len(y) :] *= np.sqrt(alpha)
    coef[is_kept] = np.linalg.lstsq(A, np.r_[(y - mean) * roots, np.zeros(is_kept.sum())])[0]
    return coef, mean - centre @ coef


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(811, 101), (101, 403)], ids=["tall", "wide"])
@pytest.mark.parametrize("kind", ["plain", "no intercept", "uneven", "large means", "huge"])
def test_ridge_on_a_rounded_copy_is_exact(monkeypatch, layout, shape, kind):
    monkeypatch.setattr("regcore._ridge._rounded._steps_worth_a_gram", lambda *_: 400)
    (X, y), rng = regression(*shape), np.random.default_rng(1)
    weights, factors, alpha = np.ones(shape[0]), np.ones(shape[1]), 0.01
    if kind == "uneven":
        weights, factors = rng.uniform(0.1, 9, shape[0]), rng.choice([0.5, 3], shape[1])
        X[:, 4], factors[7] = 3, np.inf
    X = LAYOUTS[layout](X + 1e4 * (kind == "large means"))
    y, has_intercept = y * (1e100 if kind == "huge" else 1), kind != "no intercept"
    options = {"sample_weight": weights, "penalty_factor": factors, "fit_intercept": has_intercept}
    fit = rc.solve(X, y, alpha, penalty="l2", n_threads=3, **options)
    coef, intercept = _ridge_by_lapack(X.astype(float), y, alpha, weights, factors, has_intercept)
    assert (fit.method, fit.converged) == ("krylov", True)
    assert np.linalg.norm(fit.coef - coef) < 1e-8 * np.linalg.norm(coef)
    assert fit.intercept == pytest.approx(intercept, rel=1e-6)


@pytest.mark.parametrize("is_hidden", [False, True])
def test_an_ill_conditioned_ridge_is_left_to_a_decomposition(monkeypatch, is_hidden):
    monkeypatch.setattr("regcore._ridge._rounded._steps_worth_a_gram", lambda *_: 90)
    X, y = regression(900, 200, correlation=0.9999)
    if is_hidden:
        # The columns by which the spectrum is judged.
        X[:, 60:140] = np.random.default_rng(1).standard_normal((900, 80))
    fit = rc.solve(X, y, 1e-9, penalty="l2")
    coef, _ = _ridge_by_lapack(X, y, 1e-9, np.ones(900), np.ones(200), True)
    assert fit.method == "full_gram"
    assert np.linalg.norm(fit.coef - coef) < 1e-8 * np.linalg.norm(coef)


@pytest.mark.parametrize("name", ["baseline", "avx2", "avx512"])
def test_instruction_set(name, other_tables):
    """The tests above, again on each of the other kernel tables."""
    if name not in _isa.available:
        pytest.skip(f"this processor has no {name}")
    if name == _isa.selected:
        pytest.skip(f"{name} is in use in this process")
    output = other_tables[name].communicate()[0]
    assert other_tables[name].returncode == 0, output.decode()


def test_an_unknown_instruction_set_is_refused():
    environment = os.environ | {"REGCORE_SIMD": "mmx"}
    run = subprocess.run([sys.executable, "-c", "import regcore"], env=environment, stderr=-1)
    assert b"ImportError: REGCORE_SIMD is 'mmx'" in run.stderr


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(5003, 14), (1301, 67), (37, 2203)])
@pytest.mark.parametrize("n_targets", [1, 3, 4, 7, 10])
def test_predictions_in_place(layout, shape, n_targets):
    rng = np.random.default_rng(0)
    X = LAYOUTS[layout](rng.standard_normal(shape))
    model = rc.Ridge().fit(X[:9], rng.standard_normal((9, n_targets)).squeeze())
    model.coef_[..., -1] = 0
    expected = X.astype(float) @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-13)
    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(X)


@pytest.mark.parametrize("layout", ["C", "F32"])
@pytest.mark.parametrize("n_classes", [2, 3, 4, 7])
@pytest.mark.parametrize("tol", [1e-6, 1e-12])
def test_a_smooth_ridge_on_a_rounded_copy(layout, n_classes, tol):
    X, y = regression(611, 403)
    X[:, 3], weights = 2, np.random.default_rng(0).integers(0, 3, len(y))
    X, labels = LAYOUTS[layout](X), np.argsort(np.argsort(y)) * n_classes // len(y)
    options = {"loss": "logistic" if n_classes == 2 else "multinomial", "penalty": "l2"}
    fit = rc.solve(X, labels, 0.05, sample_weight=weights, tol=tol, n_threads=3, **options)
    assert (fit.method, fit.converged) == ("column_sweeps", True)
    X, weights = X.astype(float), weights / weights.sum()
    eta, marks = X @ fit.coef.T + fit.intercept, np.eye(n_classes)[labels]
    misses = marks[:, 1] - special.expit(eta) if n_classes == 2 else marks - special.softmax(eta, 1)
    gradient = (misses.T * weights) @ (X - weights @ X) - 0.05 * fit.coef
    assert (gradient**2).sum() / (2 * 0.05) < 10 * tol * fit.objective
    assert np.abs(weights @ misses).max() < tol**0.5


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n_targets", [1, 3, 9, 17])
def test_predictions_from_compressed_rows(dtype, n_targets):
    X = sparse_regression(300, 40, 6)[0].tocsr().astype(dtype)
    X = sparse.vstack([X, sparse.csr_array((2, 40), dtype=dtype)])
    model = rc.Ridge().fit(X, np.random.default_rng(0).standard_normal((302, n_targets)).squeeze())
    expected = X.toarray().astype(float) @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-13)


def test_the_first_of_tied_classes_is_predicted():
    X = np.random.default_rng(0).integers(3, size=(20_000, 4)).astype(float)
    model = rc.LogisticRegression().fit(X[:8], list("abcdabcd")).sparsify().densify()
    model.coef_[:], model.intercept_[:] = np.eye(4), 0
    assert (model.predict(X) == np.array(list("abcd"))[X.argmax(axis=1)]).all()
