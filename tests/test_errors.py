"""Bad input gets an error that names the argument and the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import regcore as rc
from tests.problems import each_storage, regression

X, y = regression(6, 3)
FRAME = pd.DataFrame(X, columns=list("abc"))


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def corrupted(kind, attribute, index, value):
    matrix = kind(X)
    getattr(matrix, attribute)[index] = value
    return matrix


CASES = [
    ({"X": X + 1j}, "Complex data not supported: X"),
    ({"X": sparse.csr_array(X + 1j)}, "Complex data not supported: X"),
    ({"X": X.astype(str)}, "X holds text"),
    ({"X": changed(X.astype(object), 0, "1.5")}, "X holds text"),
    ({"X": changed(X.astype(object), 0, None)}, "X column . contains NaN"),
    ({"X": np.zeros((6, 3), "M8[s]")}, "X must hold numbers"),
    ({"X": np.ma.masked_less(X, 0)}, "X has masked entries"),
    ({"X": [[1, 2], [3]]}, "X is not a rectangular array"),
    ({"X": X[:, 0]}, "X must be two-dimensional"),
    ({"X": None}, "X must be two-dimensional"),
    ({"X": X[:, :0]}, "X has 0 feature"),
    ({"X": X[:0], "y": y[:0]}, "X has 0 sample"),
    ({"X": pd.DataFrame({"a": y, "town": list("abcdef")})}, "X column 'town'"),
    ({"X": pd.DataFrame({"a": y, "kind": list("aabbcc")})}, "'kind'.* make it categorical"),
    ({"X": pd.DataFrame({"a": pd.array([1, 2, 3, 4, 5, None])})}, "X column 'a' contains NaN"),
    ({"X": pl.DataFrame({"a": y, "town": list("abcdef")})}, "X column 'town'"),
    ({"X": pl.DataFrame({"a": [1, 2, 3, 4, 5, None]})}, "X column 'a' contains NaN"),
    ({"X": corrupted(sparse.csr_array, "indices", 4, 3)}, "X has a sparse index out of range"),
    ({"X": corrupted(sparse.csc_array, "indices", 4, -1)}, "X has a sparse index out of range"),
    ({"X": corrupted(sparse.coo_array, "row", 4, 6)}, "X has a sparse index out of range"),
    ({"X": corrupted(sparse.csc_array, "indptr", 1, 99)}, "X is a malformed sparse matrix"),
    ({"X": changed(X, (0, 1), 1e200)}, "X column 1 has values beyond"),
    ({"X": X * [1, 1e-208, 1], "alpha": 0}, "X column 1 varies by less than"),
    ({"X": X * [1, 1e-208, 1], "standardize": True}, "X column 1 varies by less than"),
    ({"X": pl.LazyFrame({"a": y})}, "X is a lazy frame"),
    ({"X": FRAME, "penalty_factor": FRAME.std()[::-1]}, "penalty_factor is labelled in another"),
    ({"X": FRAME, "bounds": (None, FRAME.std()[::-1])}, "bounds is labelled in another order"),
    ({"penalty_factor": {"a": 1}}, "penalty_factor must hold numbers, not a dict"),
    ({"y": None}, "y is None"),
    ({"y": y[:5]}, "y has 5 rows, but X has 6"),
    ({"y": y.reshape(6, 1, 1)}, "y must be a vector"),
    ({"y": changed(y, 2, np.nan)}, "y contains NaN"),
    ({"y": np.column_stack([y, changed(y, 2, np.inf)])}, "y contains infinity"),
    ({"y": y * 1e200}, "y must vary by between"),
    ({"y": y * 1e-200}, "y must vary by between"),
    ({"y": list("abcdef")}, "y holds text"),
    ({"alpha": -1}, "alpha must be finite and non-negative"),
    ({"alpha": np.nan}, "alpha must be finite"),
    ({"alpha": np.inf}, "alpha must be finite"),
    ({"alpha": [1, 2]}, "alpha must be a number"),
    ({"sample_weight": changed(y * 0 + 1, 0, -1)}, "sample_weight contains a negative"),
    ({"sample_weight": y * 0}, "sample_weight is zero for every row"),
    ({"sample_weight": np.full(6, np.inf)}, "sample_weight contains infinity"),
    ({"sample_weight": [1, 2]}, r"sample_weight has shape \(2,\), but X has 6 rows"),
    ({"offset": y * np.nan}, "offset contains NaN"),
    ({"offset": y[:3]}, "offset has shape"),
    ({"penalty_factor": [1, -1, 1]}, "penalty_factor contains a negative"),
    ({"penalty_factor": [1, np.nan, 1]}, "penalty_factor contains NaN"),
    ({"penalty_factor": [1, 1]}, "penalty_factor has shape"),
    ({"penalty_factor": [1, np.inf, 1], "bounds": (1, 2)}, "excludes column 1, but its bounds"),
    ({"bounds": ([0, 2, 0], 1)}, "bounds leave no value for feature 1"),
    ({"bounds": (np.inf, np.inf)}, "bounds leave no value"),
    ({"bounds": (np.nan, 1)}, r"bounds\[0\] contains NaN"),
    ({"bounds": (1e200, None)}, "bounds force"),
    ({"bounds": 0}, "bounds must be a pair"),
    ({"loss": "cubic"}, "loss must be 'squared'"),
    ({"penalty": "l3"}, "penalty must be 'l0', 'l1', 'l2'"),
    ({"penalty": rc.penalties.L1}, "penalty must be"),
    ({"fit_intercept": "no"}, "fit_intercept must be True or False"),
    ({"tol": -1}, "tol must be"),
    ({"max_iter": 0}, "max_iter must be at least 1"),
    ({"n_threads": 1.5}, "n_threads must be an integer"),
    ({"init": [0, 0]}, "init has shape"),
    ({"init": [0, np.nan, 0]}, "init contains NaN"),
]


@pytest.mark.parametrize(("arguments", "message"), CASES, ids=[message for _, message in CASES])
def test_solve(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rc.solve(**{"X": X, "y": y, "alpha": 0.1} | arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"alphas": 0}, "alphas must be at least 1"),
        ({"alphas": 0.1}, "alphas must be an integer"),
        ({"alphas": []}, "alphas must be an integer or a non-empty vector"),
        ({"alphas": [1, -1]}, "alphas contains a negative"),
        ({"eps": 0}, "eps must be positive"),
        ({"eps": 2}, "eps must be from 0 to 1"),
        ({"max_features": -1}, "max_features must be at least 0"),
        ({"max_features": 1, "penalty_factor": [0, 0, 1]}, "max_features is 1, but"),
    ],
)
def test_path(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rc.path(X, y, **arguments)


def test_l1_ratio():
    with pytest.raises(ValueError, match="l1_ratio must be from 0 to 1"):
        rc.penalties.L1L2(1.5)


@each_storage
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("row", [0, 4])
def test_a_non_finite_entry_is_found_even_where_it_would_not_count(store, value, word, row):
    bad = store(changed(X, (row, 1), value))
    with pytest.raises(ValueError, match=f"X column 1 contains {word}"):
        rc.solve(bad, y, sample_weight=[1, 1, 1, 1, 0, 1], penalty_factor=[1, np.inf, 1])
    for result in rc.solve(X, y, 1e6), rc.path(X, y, [1e6]):
        with pytest.raises(ValueError, match=f"X contains {word}"):
            result.predict(bad)


@each_storage
@pytest.mark.parametrize("weight", [0, 1e-300])
def test_a_huge_entry_on_a_weightless_row_is_refused(store, weight):
    huge = store(changed(X, (4, 1), -1e200))
    with pytest.raises(ValueError, match="X column 1 has values beyond"):
        rc.solve(huge, y, sample_weight=[1, 1, 1, 1, weight, 1])


def test_prediction_needs_the_same_features():
    with pytest.raises(ValueError, match="X has 2 features, but the fit has 3"):
        rc.solve(X, y).predict(X[:, :2])


def test_sizes_beyond_32_bits_are_refused():
    with pytest.raises(ValueError, match="32-bit BLAS"):
        rc.solve(sparse.csr_array((6, 2**31)), y)


def test_problems_beyond_memory_are_refused(monkeypatch):
    monkeypatch.setattr("os.sysconf", {"SC_PHYS_PAGES": 2**21, "SC_PAGE_SIZE": 4096}.get)
    with pytest.raises(MemoryError, match=r"X of shape .* and this machine has 8 GiB"):
        rc.solve(sparse.csr_array((6, 10**9)), y)
    with pytest.raises(MemoryError, match="X of shape"):
        rc.solve(np.broadcast_to(1, (10**6, 10**6)), np.zeros(10**6))
    with pytest.raises(MemoryError, match="a path of"):
        rc.path(X, y, alphas=10**10)
