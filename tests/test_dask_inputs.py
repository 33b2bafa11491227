"""Dask collections as users hold them; the estimators; and what needs the data in memory."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import regcore as rc
from regcore.penalties import MCP
from tests.clusters import assert_same_fit, cut, rounds, sample

LOSSES = ["squared", "logistic"]


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def of_unknown_size(*arrays):
    return [
        a.map_blocks(np.copy, chunks=((np.nan,) * a.numblocks[0], *a.chunks[1:])) for a in arrays
    ]


def frames(X, y, n_parts=3):
    table = dd.from_pandas(pd.DataFrame(X).add_prefix("x").assign(y=y), n_parts)
    return table.drop(columns="y"), table["y"]


FORMS = {
    "unknown sizes": lambda X, y: of_unknown_size(*cut(X, y)),
    "unknown and unlike": lambda X, y: of_unknown_size(*cut(X), *cut(y, rows=40)),
    "unlike": lambda X, y: (*cut(X), *cut(y, rows=51)),
    "empty blocks": lambda X, y: cut(X, y, rows=(0, 70, 0, 1, 79, 0)),
    "split by column": lambda X, y: (da.from_array(X, (60, 5)), *cut(y)),
    "sparse, split": lambda X, y: (
        da.from_array(X, (60, 5)).map_blocks(sparse.csc_matrix),
        *cut(y),
    ),
    "coo": lambda X, y: (cut(X)[0].map_blocks(sparse.coo_array), *cut(y)),
    "y in memory": lambda X, y: (*of_unknown_size(*cut(X)), y.tolist()),
    "frame": frames,
    "frame and array": lambda X, y: (frames(X, y)[0], *cut(y)),
    "array and series": lambda X, y: (*cut(X), frames(X, y)[1]),
}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("loss", LOSSES)
def test_any_blocking_gives_the_same_answer(loss, name):
    X, y = sample(loss)
    blocks, options = FORMS[name](X, y), {"alphas": [0.03], "cv": 3, "loss": loss}
    found, expected = rc.cross_validate(*blocks, **options), rc.cross_validate(X, y, **options)
    assert_same_fit(found.best, expected.best)
    assert_allclose(found.scores, expected.scores, rtol=1e-6)
    assert_allclose(found.best.predict(blocks[0]).compute(), expected.best.predict(X), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.int16, bool])
@pytest.mark.parametrize("loss", LOSSES)
def test_other_types(loss, dtype):
    X, y = sample(loss)
    X = (X > 0.5 if dtype is bool else X).astype(dtype)
    assert_same_fit(rc.solve(*cut(X, y), 0.02, loss=loss), rc.solve(X * 1.0, y, 0.02, loss=loss))


def test_the_default_scheduler_serves():
    X, y = sample("logistic")
    with dask.config.set(scheduler=None):
        found = rc.solve(*cut(X, y), 0.02, loss="logistic")
    assert_same_fit(found, rc.solve(X, y, 0.02, loss="logistic"))


def test_each_block_is_made_once_though_y_depends_on_it():
    made = []

    def make(block_id):
        made.append(block_id)
        return sample(seed=block_id[0])[0]

    X = da.map_blocks(make, chunks=((150,) * 4, (12,)), meta=np.empty((0, 0)))
    rc.cross_validate(X, X[:, 0] + da.sin(X[:, 1]), 5)
    assert len(made) == 4


@pytest.mark.parametrize("loss", LOSSES)
def test_categorical_columns_and_parquet(loss, tmp_path):
    X, y = sample(loss)
    table = pd.DataFrame(
        {"a": X[:, 0], "kind": np.array(["u", "v", "w"])[(X[:, 1] % 3).astype(int)], "y": y}
    )
    dd.from_pandas(table, 3).to_parquet(tmp_path)
    stored = dd.read_parquet(tmp_path).astype({"kind": "category"})
    with pytest.raises(ValueError, match=r"'kind' has unknown categories.*categorize"):
        rc.solve(stored[["a", "kind"]], stored["y"], 0.01, loss=loss)
    stored = stored.categorize()
    table = stored.compute()
    found = rc.solve(stored[["a", "kind"]], stored["y"], 0.01, loss=loss, penalty="l2")
    expected = rc.solve(table[["a", "kind"]], y, 0.01, loss=loss, penalty="l2")
    assert_same_fit(found, expected)
    assert found.feature_names == expected.feature_names


def spoilt(values, value, index=(100, 3)):
    values = values.astype(float)
    values[index[: values.ndim]] = value
    return values


BAD = {
    "NaN": lambda X, y: (spoilt(X, np.nan), y, {}),
    "sparse infinity": lambda X, y: (sparse.csr_array(spoilt(X, np.inf)), y, {}),
    "weightless NaN": lambda X, y: (spoilt(X, np.nan), y, {"sample_weight": spoilt(y * 0 + 1, 0)}),
    "huge": lambda X, y: (spoilt(X, 1e200), y, {}),
    "faint": lambda X, y: (X * 1e-150, y, {"standardize": True}),
    "NaN in y": lambda X, y: (X, spoilt(y, np.nan), {}),
    "negative weight": lambda X, y: (X, y, {"sample_weight": spoilt(y * 0 + 1, -1)}),
    "no weight": lambda X, y: (X, y, {"sample_weight": y * 0}),
    "NaN offset": lambda X, y: (X, y, {"offset": spoilt(y, np.nan)}),
    "short y": lambda X, y: (X, y[1:], {}),
    "complex": lambda X, y: (X + 1j, y, {}),
    "a vector": lambda X, y: (X[:, 0], y, {}),
    "no rows": lambda X, y: (X[:0], y[:0], {}),
}


@pytest.mark.parametrize("name", BAD)
@pytest.mark.parametrize("loss", LOSSES)
def test_bad_input_gets_the_error_that_it_gets_in_memory(loss, name):
    X, y, options = BAD[name](*sample(loss))
    with pytest.raises(ValueError, match=r"X|y|sample_weight|offset") as expected:
        rc.solve(X, y, 0.1, loss=loss, **options)
    with pytest.raises(ValueError, match=r"X|y|sample_weight|offset") as found:
        rc.solve(*cut(X, y), 0.1, loss=loss, **options)
    assert str(found.value) == str(expected.value)


def test_blocks_of_unknown_and_unequal_lengths_say_what_to_do():
    X, y = sample()
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        rc.solve(*of_unknown_size(*cut(X), *cut(y, rows=51)))


@pytest.mark.parametrize("form", [lambda X: X, lambda X: X.to_dask_array()], ids=["frame", "array"])
def test_a_shuffled_frame_is_refused_until_its_order_is_fixed(form):
    X, y = sample()
    table = dd.from_pandas(pd.DataFrame({"a": X[:, 0], "key": X[:, 1], "y": y}), 4).set_index("key")
    with pytest.raises(ValueError, match=r"comes from a shuffle.*persist"):
        rc.solve(form(table[["a"]]), table["y"], 0.1)
    table = table.persist()
    assert_same_fit(rc.solve(form(table[["a"]]), table["y"], 0.1), rc.solve(X[:, :1], y, 0.1))


def test_small_files_that_dask_reads_in_unlike_blocks(tmp_path):
    X, y = sample()
    table = pd.DataFrame(X).add_prefix("x").assign(y=y, g=np.arange(150) % 5)
    dd.from_pandas(table, 6).to_parquet(tmp_path)
    stored, options = dd.read_parquet(tmp_path), {"alphas": [0.1], "cv": 3}
    expected = rc.cross_validate(X[:, :2], y, groups=table["g"], **options)
    for features in stored[["x0", "x1"]], stored[["x0", "x1"]].values:
        found = rc.cross_validate(features, stored["y"], groups=stored["g"], **options)
        assert_allclose(found.scores, expected.scores)


def test_a_lazy_scalar_is_a_constant_and_other_collections_are_refused():
    X, y = frames(*sample())
    assert_allclose(rc.solve(X, y, 99, offset=y.mean()).intercept, 0, atol=1e-12)
    with pytest.raises(TypeError, match="must be a Dask array or frame"):
        rc.solve(dask.delayed(np.ones)((3, 2)), np.ones(3))
    with pytest.raises(ValueError, match="two-dimensional"):
        rc.solve(y, y)
    with pytest.raises(ValueError, match="has 3 features, but the fit has 12"):
        rc.solve(X, y).predict(da.ones((5, 3)))


IN_MEMORY = {
    "loo": lambda X, y: rc.cross_validate(X, y, cv="loo"),
    "RidgeCV": lambda X, y: rc.RidgeCV().fit(X, y),
    "predictions": lambda X, y: rc.cross_validate(X, y, keep_predictions=True),
    "scorer": lambda X, y: rc.cross_validate(X, y, scoring="neg_median_absolute_error"),
    "hinge": lambda X, y: rc.solve(X, y > 20, loss="hinge", penalty="l2"),
    "concave": lambda X, y: rc.solve(X, y, loss="poisson", penalty=MCP()),
    "relax": lambda X, y: rc.path(X, y, loss="poisson", relax=1),
    "only y": lambda X, y: rc.solve(X.compute(), y),
    "only labels": lambda X, y: rc.solve(X.compute(), y > 20, loss="logistic"),
    "chunk": lambda X, y: rc.Accumulator().add(X, y),
    "shrinkage": lambda X, y: rc.james_stein(y),
    "pursuit": rc.basis_pursuit,
    "Bayes": lambda X, y: rc.BayesianRidge().fit(X, y),
    "network": lambda X, y: rc.MLPRegressor().fit(X, y),
    "completion": lambda X, y: rc.SoftImpute().fit(X),
    "Legendre": lambda X, y: rc.LegendreFeatures().fit(X),
    "diagnostics": lambda X, y: rc.diagnostics.conditioning(X),
}


@pytest.mark.parametrize("name", IN_MEMORY)
@pytest.mark.parametrize("form", [cut, frames])
def test_a_method_that_needs_the_data_in_memory_says_so(form, name):
    with pytest.raises(TypeError, match="needs the data in memory"):
        IN_MEMORY[name](*form(*sample()))


GROUPS = np.arange(12) // 3
ESTIMATORS = [
    ("squared", rc.Lasso(0.1, positive=True)),
    ("squared", rc.Ridge(5)),
    ("squared", rc.RidgeCV(cv=3)),
    ("squared", rc.LassoCV(alphas=6)),
    ("squared", rc.ElasticNetCV(l1_ratio=[0.2, 0.9], alphas=6, cv=3)),
    ("squared", rc.GroupLassoCV(groups=GROUPS, alphas=6)),
    ("squared", rc.BestSubset(k="bic", max_features=5)),
    ("squared", rc.BestSubset(k="cv", max_features=5)),
    ("targets", rc.MultiTaskLasso(0.1)),
    ("targets", rc.Ridge([1, 30])),
    ("poisson", rc.PoissonRegressor(alpha=0.1)),
    ("gamma", rc.TweedieRegressor(power=3, alpha=0.1)),
    ("poisson", rc.RegularizedRegressor(loss="poisson", alpha=[0.3, 0.03], cv=3)),
    ("logistic", rc.LogisticRegression(class_weight="balanced")),
    ("multinomial", rc.LogisticRegression(l1_ratio=0.5, class_weight={"a": 3})),
    ("logistic", rc.LogisticRegressionCV(cv=3, max_iter=100)),
    ("multinomial", rc.LogisticRegression(class_weight={"a": 2, "b": 0})),
    ("multinomial", rc.LinearSVC(class_weight={"a": 3})),
    ("multinomial", rc.RegularizedClassifier(alpha=0.02)),
]


@pytest.mark.parametrize(("loss", "estimator"), ESTIMATORS, ids=lambda each: str(each)[:24])
def test_estimators_fit_predict_and_score(loss, estimator):
    X, y = sample(loss)
    y = np.column_stack([y, y + X[:, 5]]) if loss == "targets" else y
    weights = 1.0 + np.arange(150) % 3
    blocks = cut(X, y, weights)
    found, expected = clone(estimator).fit(*blocks), clone(estimator).fit(X, y, weights)
    assert_allclose(found.coef_, expected.coef_, atol=1e-3)
    assert_allclose(found.intercept_, expected.intercept_, atol=3e-2)
    assert found.n_features_in_ == 12
    assert_allclose(found.score(*blocks), found.score(X, y, weights), atol=1e-9)
    for name in "predict", "decision_function", "predict_proba", "predict_log_proba":
        if method := getattr(found, name, None):
            with rounds() as log:
                lazy = method(blocks[0])
            assert (log, lazy.shape, lazy.dtype) == ([], method(X).shape, method(X).dtype)
            (assert_allclose if lazy.dtype.kind == "f" else assert_array_equal)(
                lazy.compute(), method(X)
            )


def test_a_frame_gives_its_names_and_lazy_predictions_outlive_a_refit():
    X, y = frames(*sample())
    model = rc.Lasso(0.1).fit(X, y)
    assert_array_equal(model.feature_names_in_, X.columns)
    lazy, expected = model.predict(X), model.predict(X.compute())
    model.set_params(alpha=9).fit(X, y)
    assert_allclose(lazy.compute(), expected)


def test_a_path_predicts_lazily_with_an_offset():
    X, y = sample("multinomial")
    path, offset = rc.path(X, y, 3, eps=0.1, loss="multinomial"), X[:, :3] / 9
    assert_allclose(path.predict(*cut(X, offset)).compute(), path.predict(X, offset))
    assert_allclose(
        rc.lasso_path(*cut(X, X[:, 0] ** 2), alphas=4)[1],
        rc.lasso_path(X, X[:, 0] ** 2, alphas=4)[1],
        atol=1e-8,
    )
