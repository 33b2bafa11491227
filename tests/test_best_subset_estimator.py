"""`BestSubset`: its choice of size, and the checks that it shares with `best_subset`."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import comb
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold

import regcore as rc
from tests.problems import assert_same_fit, each_storage, regression
from tests.subsets import Squares, hard

prove = partial(rc.best_subset, time_limit=np.inf)
BestSubset = partial(rc.BestSubset, time_limit=np.inf)


def by_function(X, y, k=2, sample_weight=None, **options):
    return prove(X, y, k, sample_weight=sample_weight, **options)


def by_estimator(X, y, k=2, sample_weight=None, **options):
    return BestSubset(k, **options).fit(X, y, sample_weight)


each_entry = pytest.mark.parametrize("entry", [by_function, by_estimator])


@each_entry
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": -1}, "k must be"),
        ({"k": 2.5}, "k must be"),
        ({"k": None}, "k must be"),
        ({"k": "all"}, "k must be"),
        ({"ridge": -1}, "ridge must be"),
        ({"ridge": np.nan}, "ridge must be"),
        ({"time_limit": -1}, "time_limit must be"),
        ({"time_limit": np.nan}, "time_limit must be"),
        ({"tol": -1}, "tol must be"),
        ({"include": [0, 1, 2]}, "k is 2, but include has 3 features"),
        ({"include": [5]}, "include has feature 5, but X has 5 features"),
        ({"include": [-6]}, "each entry of include must be"),
        ({"include": [0.5]}, "each entry of include must be"),
        ({"include": ["age"]}, "include names 'age', which is not a column"),
        ({"include": [True, False]}, r"include is a mask of shape \(2,\)"),
        ({"include": [[0], [1]]}, "include must be a list of features"),
        ({"y": np.ones((20, 2))}, "one target"),
        ({"y": np.r_[np.nan, np.ones(19)]}, "y .*NaN"),
        ({"X": np.full((20, 5), np.inf)}, "X .*inf"),
        ({"sample_weight": -np.ones(20)}, "sample_weight"),
    ],
)
def test_bad_input(entry, options, message):
    X, y = hard(20, 5)
    with pytest.raises((ValueError, TypeError), match=message):
        entry(**{"X": X, "y": y} | options)


def test_too_large_a_search_is_refused():
    with pytest.raises(ValueError, match="k is 2,049, but a search chooses at most 2,048"):
        prove(*hard(3, 2100), 2049)


@each_entry
@pytest.mark.parametrize("order", "CF")
def test_inputs_are_unchanged(entry, order):
    X, y = hard(30, 10)
    inputs = {"X": X.copy(order), "y": y, "sample_weight": 1 + y**2, "include": np.array([7, -8])}
    copies = {name: each.copy() for name, each in inputs.items()}
    entry(k=5, ridge=0.1, standardize=True, **inputs)
    np.testing.assert_equal(inputs, copies)


@each_storage
@pytest.mark.parametrize(
    "options", [{}, {"ridge": 0.2, "standardize": True}, {"fit_intercept": False}]
)
def test_the_estimator_with_a_fixed_size(store, options):
    (X, y), weights = regression(40, 10), np.arange(40) % 3
    least, subset = Squares(X, y, sample_weight=weights, **options).best(4, [9])
    model = BestSubset(4, include=[9], **options).fit(store(X), y, weights)
    fit = prove(X, y, 4, include=[9], sample_weight=weights, **options)
    assert np.flatnonzero(model.support_).tolist() == subset
    assert (model.k_, model.converged_, model.sizes_, model.scores_) == (4, True, None, None)
    assert 0 <= model.gap_ <= 1e-6 * least
    assert_allclose(model.predict(store(X)), fit.predict(X))


def held_out_errors(X, y, folds, sizes, include):
    """By (size, fold), of the best subset of the training rows."""
    errors = np.empty((len(sizes), len(folds)))
    for (row, column), _ in np.ndenumerate(errors):
        train, test = folds[column]
        subset = Squares(X[train], y[train]).best(sizes[row], include)[1]
        columns = np.column_stack([X[:, subset], np.ones(len(y))])
        w = np.linalg.lstsq(columns[train], y[train], rcond=None)[0]
        errors[row, column] = np.mean((y[test] - columns[test] @ w) ** 2)
    return errors


@pytest.mark.parametrize("include", [[], [0, 3]])
def test_the_size_by_cross_validation(include):
    X, y = regression(60, 8, seed=2, noise=2)
    groups, sizes = np.arange(60) % 4, np.arange(len(include), 9)
    errors = held_out_errors(X, y, list(GroupKFold(4).split(X, y, groups)), sizes, include)
    mean, se = errors.mean(axis=1), errors.std(axis=1, ddof=1) / 2
    expected = {"min": mean.argmin(), "1se": np.argmax(mean <= mean.min() + se[mean.argmin()])}
    assert expected["1se"] < expected["min"]
    for rule, place in expected.items():
        model = BestSubset(include=include, cv=GroupKFold(4), rule=rule).fit(X, y, groups=groups)
        assert_array_equal(model.sizes_, sizes)
        assert_allclose(model.scores_, mean)
        assert model.k_ == sizes[place]
        assert np.flatnonzero(model.support_).tolist() == Squares(X, y).best(model.k_, include)[1]


def test_the_choice_of_size_does_not_depend_on_the_clock():
    X, y = regression(50, 14)
    with pytest.warns(ConvergenceWarning, match="time_limit") as seen:
        hurried = rc.BestSubset(time_limit=0, cv=KFold(3)).fit(X, y)
    assert [each.filename for each in seen] == [__file__]
    assert not hurried.converged_
    assert_array_equal(hurried.scores_, BestSubset(cv=KFold(3)).fit(X, y).scores_)


@pytest.mark.parametrize("name", ["aic", "bic", "ebic"])
def test_the_size_by_a_criterion(name):
    (X, y), sizes = regression(50, 12, noise=1.5), np.arange(10)
    deviances = 50 * (np.log(4 * np.pi * Squares(X, y).least_by_size(9)) + 1)
    # The intercept and the variance are parameters too.
    scores = deviances + (sizes + 2) * (2 if name == "aic" else np.log(50))
    scores += 2 * np.log(comb(12, sizes)) * (name == "ebic")
    model = BestSubset(name, max_features=9).fit(X, y)
    assert_array_equal(model.sizes_, sizes)
    assert_allclose(model.scores_, scores)
    assert model.k_ == model.support_.sum() == scores.argmin()


@pytest.mark.parametrize("k", ["cv", "ebic"])
def test_larger_sizes_are_tried_while_they_gain(k):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 45))
    model = BestSubset(k, rule="1se").fit(X, X[:, :24].sum(axis=1) + rng.normal(0, 0.1, 200))
    assert_array_equal(model.support_, np.arange(45) < 24)
    assert 24 < model.sizes_[-1] < 45


def test_frames_and_pickles():
    X, y = regression(40, 6)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = pickle.loads(pickle.dumps(BestSubset("bic", include=["c"]).fit(frame, y)))
    fit = prove(frame, y, model.k_, include=[2])
    assert model.feature_names_in_.tolist() == list("abcdef")
    assert_allclose(model.predict(frame), fit.predict(frame))
    assert_same_fit(pickle.loads(pickle.dumps(fit)), fit, atol=0)
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame[list("fedcba")])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "best"}, "rule must be"),
        ({"max_features": -1}, "max_features must be"),
        ({"max_features": 1, "include": [0, 1]}, "max_features is 1, but include has 2"),
        ({"cv": 1}, "cv"),
        ({"cv": "loo"}, "cv"),
    ],
)
def test_bad_ways_to_choose(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        BestSubset(**options).fit(*hard(20, 5))
