"""Data as users hold it gives the fit of a clean array, and is left as it was."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import regcore as rc
from tests.problems import assert_same_fit, each_shape, each_storage, keywords, regression
from tests.storages import FORMS, snapshot


@pytest.mark.filterwarnings("ignore:Constructing a DIA matrix")
@each_shape
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_X(shape, form):
    X, y = regression(*shape, density=0.6)
    X = np.round(3 * X) + 0
    options = keywords(["sample_weight", "standardize"], *shape)
    held = FORMS[form](X)
    before = snapshot(held)
    fit, clean = rc.solve(held, y, 0.1, **options), rc.solve(X, y, 0.1, **options)
    assert_same_fit(fit, clean)
    assert_allclose(fit.predict(held), X @ clean.coef + clean.intercept, atol=1e-8)
    assert snapshot(held) == before


@pytest.mark.parametrize(
    "form", [list, pd.Series, pl.Series, lambda y: y.repeat(2)[::2].astype("i4")]
)
def test_every_form_of_a_vector(form):
    X, y = regression(30, 6)
    y, weights = y.round(), np.arange(30.0)
    fit = rc.solve(X, form(y), 0.1, sample_weight=form(weights), offset=form(weights % 2))
    assert_same_fit(fit, rc.solve(X, y, 0.1, sample_weight=weights, offset=weights % 2), atol=0)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_lend_their_names(frame):
    columns = {"dose <mg>": [1.0, 2, 3, 5], "treated": [True, False, False, True]}
    fit = rc.solve(frame(columns), [1, 2, 3, 5], 0)
    assert fit.feature_names == ("dose <mg>", "treated")
    assert "dose <mg>" in repr(fit)
    assert_allclose(fit.coef, [1, 0], atol=1e-12)
    with pytest.raises(ValueError, match="'treated' where the fit has 'dose <mg>'"):
        fit.predict(frame(dict(reversed(columns.items()))))


@each_storage
def test_read_only_inputs(store):
    X, y = regression(30, 80)
    X, options = store(X + 100), keywords(["sample_weight", "offset", "penalty_factor"], 30, 80)
    options |= {"init": np.full(80, 0.01), "bounds": np.outer([-1.0, 1], np.ones(80))}
    expected = rc.solve(X, y, 0.1, standardize=True, **options)
    for array in y, *options.values(), *([X.data, X.indices] if sparse.issparse(X) else [X]):
        array.flags.writeable = False
    assert_same_fit(rc.solve(X, y, 0.1, standardize=True, **options), expected, atol=0)


def test_a_memory_map_is_read_in_place(tmp_path):
    X, y = regression(30, 80)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_array_equal(rc.path(mapped, y).coefs, rc.path(X, y).coefs)


def test_boolean_duplicates_count_once_in_fit_and_prediction():
    X = sparse.coo_array(([True, True], ([0, 0], [0, 0])), shape=(3, 1))
    assert_allclose(rc.solve(X, [1, 0, 0], 0).predict(X), [1, 0, 0], atol=1e-12)
