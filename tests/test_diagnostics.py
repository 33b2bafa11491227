"""`regcore.diagnostics`, against dense linear algebra, high precision and simulation."""

import dataclasses
import itertools
import pickle
import tracemalloc

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import regcore as rc
from regcore.diagnostics import bias_variance, conditioning, generalization_bound, shrinkage
from regcore.penalties import L1L2, L2
from tests.problems import each_storage, keywords, regression, sparse_regression

each_shape = pytest.mark.parametrize("shape", [(40, 8), (16, 40)], ids=["tall", "wide"])
each_option = pytest.mark.parametrize(
    "names",
    [
        (),
        ("fit_intercept",),
        ("sample_weight", "standardize"),
        ("penalty_factor", "sample_weight"),
        ("penalty_factor", "fit_intercept", "standardize"),
        ("matrix", "penalty_factor"),
    ],
    ids="+".join,
)


def options_for(names, n, p):
    options = keywords(set(names) - {"matrix"}, n, p)
    if "matrix" in names:
        differences = np.diff(np.eye(p), axis=0)
        options["penalty"] = L2(matrix=differences.T @ differences)
    return options


class Dense:
    """The textbook matrices, over the features that are not excluded."""

    def __init__(
        self, X, sample_weight=None, penalty_factor=None, penalty=None, fit_intercept=True,
        standardize=False,
    ):  # fmt: skip
        self.counts = np.ones(len(X)) if sample_weight is None else sample_weight
        self.shares, self.fit_intercept = self.counts / self.counts.sum(), fit_intercept
        factors = np.ones(X.shape[1]) if penalty_factor is None else penalty_factor
        self.kept, means = factors < np.inf, self.shares @ X
        self.scales = np.sqrt(self.shares @ (X - means) ** 2) if standardize else 1
        self.centres = means * fit_intercept
        self.Z = self.columns(X)
        self.G = self.Z.T * self.shares @ self.Z
        matrix = np.eye(X.shape[1]) if penalty is None else penalty.matrix
        roots = np.sqrt(factors[self.kept])
        self.Q = matrix[self.kept][:, self.kept] * roots * roots[:, None]

    def columns(self, X):
        return ((X - self.centres) / self.scales)[:, self.kept]

    def smoother(self, X, alpha):
        """What takes the training targets to the predictions at X."""
        fit = np.linalg.solve(self.G + alpha * self.Q, self.Z.T * self.shares)
        return self.columns(X) @ fit + self.shares * self.fit_intercept


def exact_eigenvalues(X, added=0):
    with mpmath.workdps(80):
        Z = np.vectorize(mpmath.mpf, [object])(X)
        Z -= Z.sum(axis=0) / len(X)
        hessian = Z.T @ Z / len(X) + np.diag(added + np.zeros(X.shape[1]))
        values = mpmath.eigsy(mpmath.matrix(hessian.tolist()), eigvals_only=True)
    return np.sort([float(value) for value in values])[::-1]


@each_shape
@each_storage
@each_option
def test_conditioning(shape, store, names):
    X, _ = regression(*shape)
    options = options_for(names, *shape)
    dense, found = Dense(X, **options), conditioning(store(X), 0.3, **options)
    before, after = np.linalg.eigvalsh([dense.G, dense.G + 0.3 * dense.Q])[:, [0, -1]]
    assert (found.rank, found.n_features) == (np.linalg.matrix_rank(dense.G), len(dense.G))
    assert_allclose([found.strong_convexity_before, found.smoothness_before], before, atol=1e-12)
    assert_allclose([found.strong_convexity_after, found.smoothness_after], after)
    assert found.condition_number_after == pytest.approx(after[1] / after[0])
    expected = np.linalg.cond(dense.G) if shape[0] > shape[1] else np.inf
    assert found.condition_number_before == pytest.approx(expected)


@pytest.mark.parametrize("n_free", [0, 3, 40])
@pytest.mark.parametrize("alpha", [1e-4, 1, 100])
def test_conditioning_of_wide_data_with_a_factor_each(n_free, alpha):
    X, _ = regression(15, 60)
    factors = np.random.default_rng(0).uniform(0.1, 5, 60) * (np.arange(60) >= n_free)
    found = conditioning(X, alpha, penalty_factor=factors)
    expected = np.linalg.eigvalsh(np.cov(X.T, ddof=0) + alpha * np.diag(factors))[[0, -1]]
    assert_allclose([found.strong_convexity_after, found.smoothness_after], expected, atol=1e-11)


@pytest.mark.parametrize(("penalty", "added"), [("l1", 0), (L1L2(0.25), 1.5), ("l2", 2)])
def test_only_the_quadratic_part_adds_curvature(penalty, added):
    X, _ = regression(30, 5)
    X[:, 1], X[:, 2] = X[:, 0], 7
    found = conditioning(X, 2, penalty=penalty)
    assert (found.rank, found.strong_convexity_before) == (3, 0)
    assert found.strong_convexity_after == added


@pytest.mark.parametrize("shape", [(30, 8), (6, 12)])
def test_eigenvalues_of_badly_scaled_columns_are_all_accurate(shape):
    scales = np.geomspace(1e-9, 1e9, shape[1])
    X = (regression(*shape)[0] + 1e4) * np.random.default_rng(0).permutation(scales)
    values = shrinkage(X, 0).eigenvalues
    assert_allclose(values, exact_eigenvalues(X)[: min(shape[0] - 1, shape[1])], rtol=1e-8)
    if shape[0] > shape[1]:
        factors = 1.0 + np.arange(8)
        found = conditioning(X, 1e-18, penalty_factor=factors)
        expected = exact_eigenvalues(X, 1e-18 * factors)
        assert found.condition_number_before == pytest.approx(values[0] / values[-1])
        assert found.condition_number_after == pytest.approx(expected[0] / expected[-1])


@each_shape
@each_storage
@each_option
def test_the_factors_rebuild_the_hat_matrix(shape, store, names):
    X, _ = regression(*shape)
    options = options_for(names, *shape)
    dense, found = Dense(X, **options), shrinkage(store(X), [0.1, 2], **options)
    directions, is_held = found.directions[:, dense.kept], np.isfinite(found.eigenvalues)
    assert_allclose(np.linalg.norm(directions, axis=1), 1)
    assert len(directions) == np.linalg.matrix_rank(dense.G)
    assert (found.eigenvalues[:-1] >= found.eigenvalues[1:]).all()
    stretched = found.eigenvalues[is_held, None] * (directions[is_held] @ dense.Q)
    assert_allclose(directions[is_held] @ dense.G, stretched, atol=1e-8)
    images = dense.Z @ directions.T
    images /= np.sqrt(dense.shares @ images**2)
    for alpha, factors, df in zip(found.alpha, found.factors, found.df, strict=True):
        hat = dense.smoother(X, alpha) - dense.shares * dense.fit_intercept
        assert_allclose(images * factors @ images.T * dense.shares, hat, atol=1e-9)
        assert df == pytest.approx(hat.trace())


def test_the_prostate_ridge_has_five_degrees_of_freedom(dataset):
    data = dataset("prostate")
    X = stats.zscore(data["X"], ddof=1)[data["train"].astype(bool)]
    assert shrinkage(X, 24.18 / 67, fit_intercept=False).df == pytest.approx(5, abs=0.01)


@each_shape
@each_storage
@each_option
@pytest.mark.parametrize("has_test", [False, True])
def test_bias_and_variance_of_ridge(shape, store, names, has_test):
    X, mean = regression(*shape)
    options = options_for(names, *shape)
    dense = Dense(X, **options)
    rows, truth = regression(9, shape[1], 1) if has_test else (X, mean)
    shares = np.full(9, 1 / 9) if has_test else dense.shares
    test = (store(rows), truth) if has_test else None
    found = bias_variance(store(X), mean, [0.01, 1], noise_variance=2, test=test, **options)
    noise = 2 / np.where(dense.counts > 0, dense.counts, np.inf)
    for i, alpha in enumerate([1, 0.01]):
        smoother = dense.smoother(rows, alpha)
        assert found.squared_bias[i] == pytest.approx(shares @ (smoother @ mean - truth) ** 2)
        assert found.variance[i] == pytest.approx(shares @ smoother**2 @ noise)
    assert_allclose(found.error, found.squared_bias + found.variance + 2)
    assert found.alpha_min == found.alphas[found.error.argmin()]


@pytest.mark.parametrize("has_test", [False, True])
def test_resampling_agrees_with_the_closed_form(has_test):
    X, mean = regression(40, 6, noise=0)
    options = keywords(["sample_weight"], 40, 6) | {"noise_variance": 3, "penalty": L2(center=0.5)}
    options["test"] = regression(9, 6, 1) if has_test else None
    exact = bias_variance(X, mean, [3, 0.1, 0], **options)
    drawn = bias_variance(X, mean, [3, 0.1, 0], n_resamples=4000, **options)
    assert (np.abs(drawn.error - exact.error) < 4 * drawn.se).all()
    assert_allclose(drawn.variance, exact.variance, rtol=0.06)
    assert_allclose(drawn.squared_bias, exact.squared_bias, rtol=0.03, atol=1e-3)


def test_the_lasso_on_orthogonal_columns_has_the_moments_of_a_soft_threshold():
    coef, n = np.array([0, 0.3, 1, -2]), 16
    X, noise = 4 * np.eye(n, 4), stats.norm.ppf((np.arange(10_000) + 0.5) / 10_000)
    options = {"noise_variance": 4, "penalty": "l1", "fit_intercept": False}
    found = bias_variance(X, X @ coef, [1, 0.3], n_resamples=3000, **options)
    for i, alpha in enumerate(found.alphas):
        observed = coef[:, None] + noise * np.sqrt(4 / n)
        estimates = np.sign(observed) * np.maximum(np.abs(observed) - alpha, 0)
        squared_bias = ((estimates.mean(axis=1) - coef) ** 2).sum()
        assert found.squared_bias[i] == pytest.approx(squared_bias, rel=0.1)
        assert found.variance[i] == pytest.approx(estimates.var(axis=1).sum(), rel=0.06)


def test_draws_follow_the_seed_and_the_grid_does_not():
    X, mean = regression(20, 5)
    first, again, other = (
        bias_variance(X, mean, 4, noise_variance=1, penalty="l1", random_state=seed)
        for seed in (1, 1, 2)
    )
    assert first.n_resamples == 100
    assert_array_equal(first.error, again.error)
    assert (first.error != other.error).all()
    assert_allclose(other.alphas, rc.path(X, mean, 4).alphas)


@pytest.mark.parametrize(("penalty", "dual"), [("l1", np.inf), ("l2", 2)])
@each_storage
def test_the_complexity_is_above_its_definition_and_close_to_it(penalty, dual, store):
    X, _ = regression(12, 5)
    factors, signs = np.array([1, 2, 0.5, np.inf, 1]), [*itertools.product([-1, 1], repeat=12)]
    stretched = X / (factors if penalty == "l1" else np.sqrt(factors))
    exact = 3 * np.linalg.norm(signs @ stretched, dual, axis=1) + np.abs(np.sum(signs, axis=1))
    options = {"penalty": penalty, "penalty_factor": factors, "max_intercept": 1}
    found = generalization_bound(store(X), 3, max_residual=1, **options)
    assert 1 <= found.rademacher / (exact.mean() / 12) < (2.5 if penalty == "l1" else 1.3)


def test_the_constants_of_the_bound():
    X, delta = np.tile([3.0, -4.0], (50, 1)), 2 / np.e**4
    l2 = generalization_bound(X, 2, penalty="l2", lipschitz=3, max_loss=5, delta=delta)
    assert l2.bound == pytest.approx(2 * 3 * 2 * 5 / 50**0.5 + 3 * 5 * 0.2)
    l1 = generalization_bound(X[:2], 2, max_residual=3, delta=delta, sample_weight=[20, 30])
    assert l1.bound == pytest.approx(2 * 3 * 2 * 4 * (2 * np.log(4) / 50) ** 0.5 + 3 * 4.5 * 0.2)
    assert generalization_bound(X, 1, max_residual=1, penalty_factor=[0, 1]).bound == np.inf


@pytest.mark.parametrize(("penalty", "dual", "p"), [("l1", np.inf, 500), ("l2", 2, 60)])
def test_the_bound_holds_for_the_worst_model_in_the_ball(penalty, dual, p):
    # With random signs for x and y, the loss 1/2 - y f(x) / (2 reach) is in [0, 1] and has mean
    # 1/2, so the largest gap over the ball is a dual norm.
    rng, n, reach, ratios = np.random.default_rng(0), 200, 1 if penalty == "l1" else p**0.5, []
    for _ in range(100):
        X, y = rng.choice([-1.0, 1.0], (n, p)), rng.choice([-1, 1], n)
        options = {"lipschitz": 1 / (2 * reach), "max_loss": 1, "penalty": penalty}
        found = generalization_bound(X, 1, **options)
        ratios.append(np.linalg.norm(y @ X / n, dual) / (2 * reach) / found.bound)
    assert 0.1 < max(ratios) <= 1


def each_diagnostic(X, **options):
    yield conditioning(X, **options)
    yield shrinkage(X, **options)
    yield shrinkage(X, [1, 2], **options)
    yield generalization_bound(X, 1, max_residual=1, **options)
    yield bias_variance(X, np.arange(X.shape[0]), 3, noise_variance=1, **options)
    yield bias_variance(X, 1, 3, noise_variance=1, test=(X, 1), **options)


@pytest.mark.parametrize("X", [regression(20, 3)[0], np.ones((4, 3)), np.ones((1, 3))])
def test_results_are_immutable_picklable_and_short(X):
    for result in each_diagnostic(pd.DataFrame(X, columns=list("abc"))):
        assert b"diagnostics._" not in pickle.dumps(result)
        loaded = pickle.loads(pickle.dumps(result))
        assert repr(loaded) == repr(result)
        assert "nan" not in repr(result)
        assert len(repr(result).splitlines()) <= 8
        for name, value in vars(loaded).items():
            assert not (isinstance(value, np.ndarray) and value.flags.writeable)
            with pytest.raises(dataclasses.FrozenInstanceError):
                setattr(loaded, name, value)


def test_large_means_change_nothing():
    X, mean = regression(30, 5)
    X = (X + 1e8) - 1e8
    for shifted in X + 1e8, sparse.csr_array(X + 1e8):
        assert_allclose(shrinkage(shifted).directions, shrinkage(X).directions, atol=1e-7)
        found, expected = (
            bias_variance(rows[:20], mean[:20], 3, noise_variance=1, test=(rows[20:], mean[20:]))
            for rows in (shifted, X)
        )
        assert_allclose(found.error, expected.error, rtol=1e-6)


@pytest.mark.unsanitised
def test_wide_data_need_no_square_matrix():
    X, _ = sparse_regression(20, 30_000, 100)
    tracemalloc.start()
    try:
        list(each_diagnostic(X, penalty_factor=1.0 + np.arange(30_000) // 5))
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (conditioning, {"alpha": -1}, ValueError, "alpha must be"),
        (conditioning, {"penalty_factor": np.inf}, ValueError, "excludes every feature"),
        (conditioning, {"X": [[1, np.nan]]}, ValueError, "X column 1 contains NaN"),
        (shrinkage, {"penalty": "l1"}, ValueError, "penalty must be quadratic"),
        (shrinkage, {"alpha": [1, -1]}, ValueError, "alphas contains a negative"),
        (generalization_bound, {"radius": -1}, ValueError, "radius must be"),
        (generalization_bound, {"delta": 0}, ValueError, "delta must be positive"),
        (generalization_bound, {"lipschitz": 1}, TypeError, "either max_residual"),
        (generalization_bound, {"max_residual": None}, TypeError, "either max_residual"),
        (generalization_bound, {"penalty": L2(center=1)}, ValueError, "the norm of the ball"),
        (bias_variance, {"mean": [1, 2]}, ValueError, "mean has shape"),
        (bias_variance, {"mean": np.inf}, ValueError, "mean contains infinity"),
        (bias_variance, {"noise_variance": -1}, ValueError, "noise_variance must be"),
        (bias_variance, {"n_resamples": 1}, ValueError, "n_resamples must be at least 2"),
        (bias_variance, {"n_resamples": 10**15}, MemoryError, "n_resamples"),
        (bias_variance, {"random_state": "a"}, TypeError, "random_state must be"),
        (bias_variance, {"test": np.eye(2)}, TypeError, "test must be a pair"),
        (bias_variance, {"test": (np.eye(2), 0)}, ValueError, "test: X has 2 features"),
        (bias_variance, {"test": ([[1, 2, np.inf]], 0)}, ValueError, "test: X column 2"),
    ],
)
def test_bad_input(function, options, error, message):
    required = {
        generalization_bound: {"radius": 1, "max_residual": 1},
        bias_variance: {"mean": 0, "noise_variance": 1},
    }
    with pytest.raises(error, match=message):
        function(**{"X": np.eye(4, 3)} | required.get(function, {}) | options)
