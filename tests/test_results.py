"""Results, penalties as objects, and pickles."""

import dataclasses
import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize_scalar

import regcore as rc
from regcore.penalties import L1, L1L2, L2, L21, MCP, SCAD, SLOPE, GroupL2, Lq
from tests.problems import each_storage, regression

# Each file holds `stored_objects()` as some release wrote it. Add files; never rewrite one.
PICKLES = sorted(Path(__file__).with_name("pickles").glob("*.pickle"))
FRAME = pd.DataFrame({"a": [0.0, 1, 2, 3, 5], "b": [1.0, 0, 1, 0, 2], "c": [3.0, 1, 4, 1, 5]})
TARGET = np.array([1.0, 2, 4, 4, 9])
MIXED, LABELS = FRAME.astype({"b": "category"}), np.array(list("xyxyy"))
TARGETS = np.column_stack([TARGET, TARGET[::-1]])
NEWER_PENALTIES = [GroupL2([0, 1, 0], 0.5), L21(), SLOPE([3, 2, 1]), Lq(1.5), MCP(), SCAD()]

NETWORK = {"hidden_layer_sizes": (4,), "dropout": 0.2, "penalty": "l1", "random_state": 0}


def stored_objects():
    return {
        "fit": rc.solve(FRAME, TARGET, 0.1),
        "path": rc.path(FRAME, TARGET, 5),
        "lasso": rc.Lasso(0.1, bounds=(0, 1)).fit(FRAME, TARGET),
        "elastic_net": rc.ElasticNet(0.1, standardize=True).fit(FRAME, TARGET),
        "elastic_net_path": rc.path(FRAME, TARGET, 5, penalty=L1L2(0.5)),
        "ridge_path": rc.path(FRAME, TARGET, 5, penalty="l2", validation=(FRAME, TARGET)),
        "search": rc.cross_validate(
            FRAME, TARGET, 5, cv=2, penalty=[L1(), L1L2(0.5), L2(1.0, np.eye(3))]
        ),
        "lasso_cv": rc.LassoCV(alphas=5, cv=2).fit(FRAME, TARGET),
        "elastic_net_cv": rc.ElasticNetCV(alphas=5, cv=2).fit(FRAME, TARGET),
        "ridge": rc.Ridge().fit(FRAME, TARGET),
        "ridge_cv": rc.RidgeCV().fit(FRAME, TARGET),
        "bayesian": rc.BayesianRidge().fit(FRAME, TARGET),
        "wide_bayesian": rc.BayesianRidge().fit(FRAME[:3], TARGET[:3]),
        "legendre": rc.LegendreFeatures().fit(FRAME),
        "conditioning": rc.diagnostics.conditioning(FRAME, 0.1),
        "shrinkage": rc.diagnostics.shrinkage(FRAME, 0.1),
        "bound": rc.diagnostics.generalization_bound(FRAME, 1.0, max_residual=1.0),
        "bias_variance": rc.diagnostics.bias_variance(FRAME, TARGET, 3, noise_variance=1.0),
        "categorical_fit": rc.solve(MIXED, TARGET, 0.1, loss=rc.losses.Tweedie(1.5)),
        "multinomial_path": rc.path(MIXED, LABELS, 3, loss="multinomial", penalty=L1L2(0.5)),
        "huber_fit": rc.solve(FRAME, TARGET, 0.1, loss=rc.losses.Huber(0.5)),
        "logistic": rc.LogisticRegression().fit(MIXED, LABELS),
        "logistic_cv": rc.LogisticRegressionCV(Cs=[0.1, 1], cv=2).fit(FRAME, LABELS),
        "svc": rc.LinearSVC().fit(FRAME, LABELS),
        "poisson": rc.PoissonRegressor().fit(MIXED, TARGET),
        "gamma": rc.GammaRegressor().fit(FRAME, TARGET),
        "tweedie": rc.TweedieRegressor(power=3).fit(FRAME, TARGET),
        "regressor": rc.RegularizedRegressor("poisson", alpha=[1, 0.1], cv=2).fit(FRAME, TARGET),
        "classifier": rc.RegularizedClassifier("hinge", "l2", 0.1).fit(FRAME, LABELS),
        "ball": rc.solve(FRAME, TARGET, radius=0.5),
        "pursuit": rc.basis_pursuit(FRAME, TARGET, 2.0),
        "tied_path": rc.path(FRAME, TARGETS, 3, penalty="nuclear"),
        "norm_search": rc.cross_validate(FRAME, TARGET, 3, cv=2, penalty=NEWER_PENALTIES),
        "group": rc.GroupLasso(0.1, groups=["u", "v", "u"]).fit(FRAME, TARGET),
        "group_cv": rc.GroupLassoCV(alphas=3, cv=2).fit(FRAME, TARGET),
        "tasks": rc.MultiTaskLasso(0.1).fit(FRAME, TARGETS),
        "tasks_net": rc.MultiTaskElasticNet(0.1).fit(FRAME, TARGETS),
        "tasks_cv": rc.MultiTaskLassoCV(alphas=3, cv=2).fit(FRAME, TARGETS),
        "tasks_net_cv": rc.MultiTaskElasticNetCV(alphas=3, cv=2).fit(FRAME, TARGETS),
        "impute": rc.SoftImpute(0.5).fit(FRAME.mask(FRAME == 4)),
        "subset": rc.best_subset(FRAME, TARGET, 2),
        "subset_model": rc.BestSubset(cv=2).fit(FRAME, TARGET),
        "l0_search": rc.cross_validate(
            FRAME, TARGET, 3, cv=2, penalty=["l0", rc.penalties.L0(0.1)]
        ),
        "accumulator": rc.Accumulator().add(FRAME, TARGET),
        "minimum": rc.minimize(lambda w: (np.square(w - 2).sum(), 2 * (w - 2)), np.zeros(3)),
        "network": rc.MLPRegressor(**NETWORK).partial_fit(FRAME, TARGET),
        "network_classifier": rc.MLPClassifier(**NETWORK).partial_fit(
            FRAME, LABELS, classes=np.unique(LABELS)
        ),
    }


def behaviour(stored):
    if isinstance(stored, rc.Accumulator):
        return rc.solve(stored + stored, alpha=0.1).predict(FRAME)
    if isinstance(stored, rc.BayesianRidge):
        return np.concatenate([*stored.predict(FRAME, return_std=True), *stored.sigma_])
    if isinstance(stored, rc.CrossValidation):
        return [each.best_1se.predict(FRAME) for each in stored.candidates]
    for method in "decision_function", "predict_proba", "predict", "transform":
        if hasattr(stored, method):
            return getattr(stored, method)(FRAME)
    numbers = (value for value in vars(stored).values() if isinstance(value, float | np.ndarray))
    return np.abs(np.concatenate([np.ravel(value) for value in numbers]))


@each_storage
def test_a_path_is_a_sequence_of_fits(store):
    X, y = regression(30, 50)
    path, offset = rc.path(X, y, 5), np.arange(30)
    assert path.sparse_coefs.has_canonical_format
    assert_array_equal(path.sparse_coefs.toarray(), path.coefs)
    assert_array_equal([fit.coef for fit in path], path.coefs)
    assert (path[-1].alpha, path[-1].gap) == (path.alphas[4], path.gaps[4])
    expected = X @ path.coefs.T + path.intercepts + offset[:, None]
    assert_allclose(path.predict(store(X), offset), expected)
    assert_allclose(path.predict(store(X[:2]), offset[:2]), expected[:2])
    assert_allclose(path[2].decision_function(store(X), offset), expected[:, 2])
    with pytest.raises(IndexError, match="a path of 5 alphas"):
        path[5]


@pytest.mark.parametrize("copy", [lambda x: x, lambda x: pickle.loads(pickle.dumps(x))])
def test_results_are_immutable(copy):
    fit, path = copy(rc.solve(FRAME, TARGET, 0.1)), copy(rc.path(FRAME, TARGET))
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.alpha = 1
    for array in fit.coef, path.coefs, path.alphas, path.intercepts:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


def test_summaries_are_short():
    X, y = regression(40, 300)
    for target in y, np.outer(y, np.arange(9)):
        for result in rc.solve(X, target, 0.01), rc.path(X, target):
            lines = repr(result).splitlines()
            assert len(lines) <= 12
            assert max(map(len, lines)) <= 100
            assert "converged" in repr(result)


def test_pickles_name_only_arrays_and_public_classes():
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    objects = stored_objects()
    assert objects["path"].coefs.shape == (5, 3)
    Recorder(io.BytesIO(pickle.dumps(objects))).load()
    ours = {name for name in named if not name.startswith("numpy")}
    public = {
        f"{module.__name__}.{name}"
        for module in (rc, rc.losses, rc.penalties, rc.diagnostics)
        for name in module.__all__
    }
    assert ours <= public


@pytest.mark.parametrize("file", PICKLES, ids=lambda file: file.stem)
def test_pickles_of_every_release_open_whole(file):
    today = stored_objects()
    for name, stored in pickle.loads(file.read_bytes()).items():
        assert_allclose(behaviour(stored), behaviour(today[name]), rtol=1e-6, atol=1e-12)
        assert vars(stored).keys() == vars(today[name]).keys()
        assert repr(stored)


def test_a_path_from_before_degrees_of_freedom_says_so():
    path = pickle.loads(PICKLES[0].read_bytes())["path"]
    assert np.isnan([path.df, path.losses]).all()
    with pytest.raises(ValueError, match="fit it again"):
        path.criterion("aic")


@pytest.mark.parametrize(("penalty", "r"), [(L1(), 1), (L2(), 0), (L1L2(0.3), 0.3)])
def test_penalty_value_and_prox(penalty, r):
    def formula(w):
        return 0.7 * (r * np.abs(w) + (1 - r) * w**2 / 2)

    v = np.array([[-3.0, 0.1], [0.0, 2.0]])
    nearest = [minimize_scalar(lambda w, x=x: (w - x) ** 2 / 2 + 2 * formula(w)).x for x in v.flat]
    assert penalty.value(v, alpha=0.7) == pytest.approx(formula(v).sum())
    assert_allclose(penalty.prox(v, step=2, alpha=0.7), np.reshape(nearest, (2, 2)), atol=1e-6)


def test_a_wide_sparse_path_predicts_without_dense_coefficients():
    X = sparse.eye_array(5, 10**5, format="csr")
    path = rc.path(X, TARGET, [1e-9])
    assert_allclose(path.predict(X)[:, 0], TARGET, atol=1e-6)
    assert "coefs" not in vars(path)
