"""Categorical columns, against indicators made by pandas."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import regcore as rc
from tests import glms


def columns(n_levels, n=120):
    rng = np.random.default_rng(0)
    towns = [f"town {k:02}" for k in rng.permutation(n) % n_levels]
    sizes = rng.choice(["large", "small"], n).tolist()
    return {"age": rng.standard_normal(n), "town": towns, "pay": rng.random(n), "size": sizes}


def as_pandas(data):
    return pd.DataFrame(data).astype({"town": "category", "size": "category"})


def as_polars(data):
    return pl.DataFrame(data).cast({"town": pl.Categorical, "size": pl.Enum(["large", "small"])})


def dummies(data):
    frame = as_pandas(data)
    return pd.concat([pd.get_dummies(frame[[name]], dtype=float) for name in frame], axis=1)


each_library = pytest.mark.parametrize("make", [as_pandas, as_polars])


@each_library
@glms.each_loss
@pytest.mark.parametrize("n_levels", [3, 40])
def test_levels_become_named_indicators(make, name, n_levels):
    data, y = columns(n_levels), glms.problem(name, 120, 2)[1]
    options = {"loss": glms.LOSSES[name], "penalty": "l2"}
    fit, expected = (rc.solve(X, y, 0.05, **options) for X in (make(data), dummies(data)))
    assert fit.feature_names == expected.feature_names
    assert_allclose(fit.predict(make(data)), expected.predict(dummies(data)), atol=5e-3)


@each_library
def test_levels_are_matched_by_name(make):
    data, y = columns(5), glms.problem("logistic", 120, 2)[1]
    few = {name: values[:2] for name, values in data.items()}
    shuffled = as_pandas(few).astype({"size": pd.CategoricalDtype(["tiny", "small", "large"])})
    result = rc.cross_validate(make(data), y, [0.01], loss="logistic", scoring="roc_auc")
    model = rc.LogisticRegression().fit(make(data), y)
    assert model.n_features_in_ == 4
    assert model.coef_names_.tolist() == list(dummies(data))
    for fitted in pickle.loads(pickle.dumps([result.path, result.best, model])):
        predict = fitted.decision_function
        for rows in shuffled, as_polars(few), pd.DataFrame(few), pl.DataFrame(few):
            assert_allclose(predict(rows), predict(make(data))[:2])
        with pytest.raises(ValueError, match="'town' has the level 'Oz', which the fit never saw"):
            predict(make(few | {"town": ["Oz", "town 01"]}))
        with pytest.raises(ValueError, match="'town' has missing values"):
            predict(make(few | {"town": [None, "town 01"]}))
        with pytest.raises(ValueError, match="column 'size' where the fit has 'age'"):
            predict(make(dict(reversed(few.items()))))


def test_factors_and_bounds_may_be_by_column_and_validation_rows_use_the_fits_levels():
    data, y = columns(3), glms.problem("poisson", 120, 2)[1]
    frame, by_column = as_pandas(data), np.array([1, 0.1, np.inf, 2])
    options = {"loss": "poisson", "penalty": "l2", "alphas": [0.1]}
    paths = [
        rc.path(X, y, penalty_factor=each, bounds=(-each, 1), validation=(X[:2], y[:2]), **options)
        for X, each in [(frame, by_column), (dummies(data), by_column.repeat([1, 3, 1, 2]))]
    ]
    assert_allclose(*(path.coefs for path in paths), atol=1e-9)
    assert_allclose(*(path.validation_scores for path in paths))


@pytest.mark.parametrize("kind", [rc.Lasso, rc.RidgeCV, rc.BayesianRidge, rc.ElasticNetCV])
def test_the_least_squares_estimators(kind):
    data = columns(4)
    frame, y = as_pandas(data), 9 * (dummies(data).to_numpy() @ np.arange(8) + np.cos(range(120)))
    expected = kind().fit(dummies(data), y).predict(dummies(data))
    assert_allclose(kind().fit(frame, y).predict(frame), expected, atol=1e-6)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_plain_text_must_be_made_categorical(make):
    with pytest.raises(ValueError, match=r"column 'town'.*make it categorical"):
        rc.solve(make(columns(3)), np.arange(120))


def test_many_levels_stay_sparse():
    n = 40_000
    frame = pd.DataFrame({"id": pd.Categorical(np.arange(n) // 2), "x": np.cos(np.arange(n))})
    rc.solve(frame[:9], np.arange(9))
    tracemalloc.start()
    fit = rc.solve(frame, frame["x"] > 0, 0.01, loss="logistic")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.coef.shape == (n // 2 + 1,)
    assert peak < 1000 * n


def test_a_declared_level_with_no_rows_and_numpy_scalars():
    frame = pd.DataFrame({"k": pd.Categorical([1, 2, 1, 2, 3])})
    fit = rc.solve(frame[:4], [0, 1, 0, 1], 0.1, loss="logistic", penalty="l2")
    assert fit.feature_names == ("k_1", "k_2", "k_3")
    assert fit.predict(
        pd.DataFrame({"k": pd.Series([np.int64(3)], dtype=object)})
    ) == pytest.approx(0.5)
