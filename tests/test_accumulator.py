"""Least squares from chunks."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import regcore as rc
from regcore.penalties import L21, MCP, GroupL2
from tests.clusters import assert_same_fit, assert_same_path, sample


def filled(X, *by_row, rows=40):
    accumulator = rc.Accumulator()
    for first in range(0, X.shape[0], rows):
        accumulator.add(*(each[first : first + rows] for each in (X, *by_row)))
    return accumulator


@pytest.mark.parametrize("penalty", ["l1", "l2", MCP(), GroupL2(np.arange(12) // 2)], ids=str)
@pytest.mark.parametrize("rows", [1, 7, 150])
def test_any_penalty_from_any_chunks(rows, penalty):
    X, y = sample()
    options = {"alphas": 6, "eps": 0.01, "penalty": penalty, "standardize": True}
    assert_same_path(rc.path(filled(X, y, rows=rows), **options), rc.path(X, y, **options), 1e-6)


@pytest.mark.parametrize("form", [np.float32, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_weights_offsets_and_several_targets(form, fit_intercept):
    X, y = sample()
    Y, weights, offset = np.column_stack([y, X[:, 0] ** 2]), np.arange(150) // 45, X[:, 3] / 2
    options = {"alpha": 0.1, "penalty": L21(), "fit_intercept": fit_intercept}
    expected = rc.solve(form(X), Y, sample_weight=weights, offset=offset, **options)
    accumulator = filled(form(X), Y, weights, offset)
    assert (accumulator.n_rows, accumulator.total_weight) == (105, weights.sum())
    assert_same_fit(rc.solve(accumulator, **options), expected, atol=1e-5)


def test_large_means_and_ill_conditioning_cost_no_accuracy():
    rng = np.random.default_rng(0)
    X = np.vander(rng.uniform(0, 1, 400), 11)[:, :-1]
    y = np.sin(9 * X[:, -1]) + 1e-3 * rng.standard_normal(400)
    least = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean())[0]
    assert_allclose(rc.solve(filled(X, y), alpha=0).coef, least, rtol=1e-6)
    X, y = sample()
    X = X + 1e9 - 1e9
    assert_allclose(
        rc.solve(filled(X + 1e9, y), alpha=0.1).coef, rc.solve(X, y, 0.1).coef, atol=1e-12
    )


def test_merging_changes_only_the_receiver_and_survives_a_pickle():
    X, y = sample()
    first, second = filled(X[:90], y[:90]), pickle.loads(pickle.dumps(filled(X[90:], y[90:])))
    assert_same_fit(rc.solve(first + second, alpha=0.1), rc.solve(X, y, 0.1))
    assert (first.n_rows, second.n_rows) == (90, 60)
    assert (first.merge(second).merge(rc.Accumulator()).n_rows, second.n_rows) == (150, 60)
    assert_same_fit(rc.best_subset(first, None, k=3), rc.best_subset(X, y, k=3))
    assert repr(first) == "Accumulator of 150 rows and 12 features"


def test_a_list_is_the_folds():
    X, y = sample()
    cells = np.arange(150) % 4
    folds = [filled(X[cells == k], y[cells == k]) for k in range(4)]
    pairs = [(cells != k, cells == k) for k in range(4)]
    found, expected = rc.cross_validate(folds, alphas=8), rc.cross_validate(X, y, 8, cv=pairs)
    assert_allclose(found.scores, expected.scores, rtol=1e-9)
    assert_allclose(
        rc.LassoCV().fit(folds, None).coef_, rc.LassoCV(cv=pairs).fit(X, y).coef_, atol=1e-9
    )
    path = rc.path(folds[1:], alphas=found.alphas, validation=(folds[0], None))
    assert_allclose(path.validation_scores, found.scores[:, 0])


def test_r2_is_refused_where_an_offset_hides_the_variance_of_y():
    X, y = sample()
    folds = [filled(X[k::2], y[k::2], np.ones(75), X[k::2, 0]) for k in range(2)]
    with pytest.raises(TypeError, match="'r2' needs the data in memory"):
        rc.cross_validate(folds, scoring="r2")


def test_frames_keep_their_names_and_levels():
    X, y = sample()
    table = pd.DataFrame({"a": X[:, 0], "kind": pd.Categorical(np.sort(X[:, 1].astype(int)))})
    found, expected = rc.Ridge().fit(filled(table, y), None), rc.Ridge().fit(table, y)
    assert_array_equal(found.feature_names_in_, ["a", "kind"])
    assert_allclose(found.predict(table), expected.predict(table))


def test_a_refused_chunk_changes_nothing():
    X, y = sample()
    accumulator = filled(X, y).add(X[:0], y[:0])
    for chunk, message in [
        ((X[:, :5], y), "X has 5 features, but the accumulator has 12"),
        ((X, np.column_stack([y, y])), "a row of y has shape"),
        ((np.where(X > 11, np.nan, X), y), "contains NaN"),
        ((X, y[1:]), "lengths must match"),
        ((X, y, -y), "negative weight"),
        ((X, y, 1e306), "too much to add up"),
    ]:
        with pytest.raises(ValueError, match=message):
            accumulator.add(*chunk)
    assert_same_fit(rc.solve(accumulator, alpha=0.1), rc.solve(X, y, 0.1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda sums: rc.solve(sums, 0.1), "already holds y"),
        (lambda sums: rc.solve(sums, loss="poisson"), "only squared loss"),
        (lambda sums: rc.cross_validate(sums), "an Accumulator for each fold"),
        (lambda sums: rc.solve(rc.Accumulator()), "no rows"),
        (lambda sums: sums.add(np.ones((1, 5000)), [1]), "5000 features"),
        (lambda sums: rc.Accumulator().add(np.ones((1, 5000)), [1]), "takes 4,096"),
    ],
)
def test_misuse(call, message):
    with pytest.raises(ValueError, match=message):
        call(filled(*sample()))


def test_it_needs_no_dask():
    program = """import sys
sys.modules["dask"] = None
import regcore as rc
folds = [rc.Accumulator().add([[k], [2], [5]], [2 * k, 4, 10]) for k in range(3)]
print(rc.cross_validate(folds, alphas=[0]).best.coef.round(9))"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[2.]\n"
