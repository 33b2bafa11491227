"""The grid of alphas, warm starts and early ends."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import regcore as rc
from regcore.penalties import L1L2
from tests.problems import (
    alpha_max,
    assert_same_fit,
    each_l1_ratio,
    each_shape,
    each_storage,
    keywords,
    regression,
)
from tests.test_oracles import COMBINATIONS


@each_shape
@each_l1_ratio
def test_default_grid(shape, l1_ratio):
    X, y = regression(*shape)
    depth = 1e-2 if shape[0] < shape[1] else 1e-4
    grid = alpha_max(X, y, l1_ratio) * np.geomspace(1, depth, 100)
    assert_allclose(rc.path(X, y, penalty=L1L2(l1_ratio)).alphas, grid, rtol=1e-12)


@each_shape
@pytest.mark.parametrize("names", COMBINATIONS, ids="+".join)
def test_the_grid_starts_at_the_least_alpha_of_the_null_model(shape, names):
    X, y = regression(*shape)
    options = keywords(names, *shape) | {"penalty": L1L2(0.6)}
    path = rc.path(X, y, 2, eps=0.9999, **options)
    null = rc.solve(X, y, 1e6, **options)
    assert_same_fit(path[0], null)
    assert_array_equal(path[0].coef != 0, null.coef != 0)
    assert np.abs(path[1].coef - null.coef).max() > 1e-7


@each_shape
@each_storage
@each_l1_ratio
def test_each_point_is_the_single_fit(shape, store, l1_ratio):
    X, y = regression(*shape, density=0.7)
    options = keywords(COMBINATIONS[-1], *shape) | {"penalty": L1L2(l1_ratio)}
    for fit in rc.path(store(X), y, 8, **options):
        assert_same_fit(fit, rc.solve(X, y, fit.alpha, **options), atol=1e-8)


def test_given_alphas_are_sorted_and_may_repeat_or_be_zero():
    X, y = regression(40, 6)
    path = rc.path(X, y, alphas=[0.1, 0, 2, 0.1])
    assert path.alphas.tolist() == [2, 0.1, 0.1, 0]
    assert_allclose(path.coefs[-1], np.linalg.lstsq(X - X.mean(axis=0), y, rcond=None)[0])


def test_max_features_ends_the_path_at_the_last_point_within_it():
    X, y = regression(40, 200)
    whole, short = rc.path(X, y), rc.path(X, y, max_features=7)
    assert len(short) == np.argmax(np.count_nonzero(whole.coefs, axis=1) > 7)
    assert_allclose(short.coefs, whole.coefs[: len(short)], atol=1e-10)


def test_several_targets_share_the_grid_of_the_strongest():
    X, y = regression(30, 120)
    Y = np.column_stack([y, 3 * y[::-1], X[:, 0]])
    path = rc.path(X, Y, 12)
    assert path.alphas[0] == pytest.approx(max(alpha_max(X, column) for column in Y.T))
    for k, column in enumerate(Y.T):
        single = rc.path(X, column, path.alphas)
        assert_allclose(path.coefs[:, k], single.coefs, atol=1e-9)
        assert_allclose(path.predict(X)[:, :, k], single.predict(X), atol=1e-9)
    short = rc.path(X, Y, 12, max_features=10)
    assert len(short) == np.argmax(path.coefs.any(axis=1).sum(axis=1) > 10)


@each_shape
@each_storage
@pytest.mark.parametrize("size", [0, 0.01, 1, 1e200])
def test_any_start_gives_the_same_answer(shape, store, size):
    X, y = regression(*shape)
    options = keywords(["bounds", "penalty_factor", "standardize"], *shape)
    cold = rc.solve(X, y, 0.1, **options)
    init = cold.coef + size * np.random.default_rng(0).standard_normal(shape[1])
    assert_same_fit(rc.solve(store(X), y, 0.1, init=init, **options), cold, atol=1e-8)


def test_a_start_at_the_solution_needs_one_iteration():
    X, y = regression(100, 2000)
    cold = rc.solve(X, y, 0.02, standardize=True)
    assert rc.solve(X, y, 0.02, standardize=True, init=cold).n_iter == 1 < cold.n_iter


@pytest.mark.parametrize("progress", [True, False, None])
def test_a_progress_bar_shows_on_quick_work_only_if_asked_for(capsys, progress):
    rc.path(*regression(30, 5), 7, progress=progress)
    assert ("7/7" in capsys.readouterr().err) == bool(progress)


def test_a_progress_bar_shows_on_long_work_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr("regcore._progress._QUIET_SECONDS", -1)
    rc.path(*regression(30, 5), 7)
    assert not capsys.readouterr().err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    rc.path(*regression(30, 5), 7)
    assert "/7" in capsys.readouterr().err
