"""Data as users hold it gives the fit of a clean array, and is left as it was."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import regcore as rc
from tests.problems import assert_same_fit, each_shape, each_storage, keywords, regression


def names(X):
    return [f"c{j}" for j in range(X.shape[1])]


def with_int64(X, kind):
    X = kind(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def in_shuffled_halves(X, kind):
    """Every entry stored twice, and the indices out of order."""
    X = kind(X)
    majors = np.tile(np.repeat(np.arange(len(X.indptr) - 1), np.diff(X.indptr)), 2)
    order = np.lexsort((np.random.default_rng(0).random(len(majors)), majors))
    parts = np.tile(X.data / 2, 2)[order], np.tile(X.indices, 2)[order], 2 * X.indptr
    return kind(parts, shape=X.shape)


def snapshot(X):
    if isinstance(X, pd.DataFrame):
        return X.to_dict(), X.dtypes.tolist()
    return pickle.dumps(vars(X) if sparse.issparse(X) else X)


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


FORMS = {
    "list": np.ndarray.tolist,
    "row slice": lambda X: X.repeat(2, axis=0)[::2],
    "column slice": lambda X: np.hstack([X, X])[:, : X.shape[1]],
    "Fortran slice": lambda X: np.asfortranarray(np.vstack([X, X]))[: len(X)],
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "reversed rows": lambda X: X[::-1].copy()[::-1],
    "unaligned": unaligned,
    "masked": np.ma.masked_array,
    "pandas": lambda X: pd.DataFrame(X, columns=names(X)),
    "pandas mixed": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "f4", 2: object, 3: "i1"}),
    "pandas sparse": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "pandas part sparse": lambda X: pd.DataFrame(X).astype({1: pd.SparseDtype(float, 0)}),
    "pandas narrow": lambda X: pd.DataFrame(X.astype("f4")).astype({1: "i2"}),
    "polars": lambda X: pl.DataFrame(X, names(X), orient="row"),
    "polars mixed": lambda X: pl.DataFrame(X, names(X), orient="row").cast({"c0": pl.Int8}),
    "csr int64": lambda X: with_int64(X, sparse.csr_array),
    "csc int64": lambda X: with_int64(X, sparse.csc_matrix),
    "csr halves": lambda X: in_shuffled_halves(X, sparse.csr_matrix),
    "csc halves": lambda X: in_shuffled_halves(X, sparse.csc_array),
    "coo halves": lambda X: in_shuffled_halves(X, sparse.csr_array).tocoo(),
    "csc float32": lambda X: sparse.csc_array(X.astype("f4")),
    "csr integer": lambda X: sparse.csr_array(X.astype("i2")),
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ["f2", "f4", "g", ">f8", "i1", "i8", "O"]
    },
    **{
        f"{form}_{kind}": getattr(sparse, f"{form}_{kind}")
        for form in ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"]
        for kind in ["array", "matrix"]
    },
}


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
