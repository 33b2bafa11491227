"""Networks: against finite differences, scikit-learn, and the convex problems of a linear one."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import neural_network
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import parametrize_with_checks

import regcore as rc
from regcore import _threads
from regcore.penalties import L1L2, L2, MCP, SLOPE, GroupL2, Lq, Penalty
from tests.interrupts import seconds_to_stop

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TASKS = ["squared", "targets", "poisson", "counts", "binary", "classes", "labels"]
ACTIVATIONS = {
    "identity": lambda z: z,
    "logistic": special.expit,
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
}
EVERYTHING = {
    "dropout": 0.2,
    "input_dropout": 0.1,
    "weight_decay": 0.1,
    "penalty": "l21",
    "max_norm": 1.0,
}


def problem(task, n=150, p=7, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) * (rng.random((n, p)) < 0.6)
    signal = X[:, :3] @ rng.standard_normal((3, 3)) + 0.3 * rng.standard_normal((n, 3))
    counts = rng.poisson(np.exp(signal / 3))
    options = signal[:, 0], signal, counts[:, 0], counts, signal[:, 0] > 0, signal.argmax(axis=1)
    return X, [*options, (signal > 0).astype(int)][TASKS.index(task)]


def network(task, library=rc, **options):
    options = {"hidden_layer_sizes": (9, 5), "max_iter": 4, "random_state": 0} | options
    if task in ("binary", "classes", "labels"):
        return library.MLPClassifier(**options)
    is_poisson = task in ("poisson", "counts")
    return library.MLPRegressor(loss="poisson" if is_poisson else "squared_error", **options)


def flat(model):
    return np.concatenate([*model.coefs_, *model.intercepts_], axis=None)


def objective(task, model, X, y, weights):
    for k, (W, b) in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        X = (ACTIVATIONS[model.activation](X) if k else X) @ W + b
    y = y.reshape(len(y), -1)
    if task == "classes":
        losses = -np.take_along_axis(special.log_softmax(X, axis=1), y, axis=1)
    elif task in ("binary", "labels"):
        losses = np.logaddexp(0, X) - y * X
    else:
        losses = np.exp(X) - y * X if model.loss == "poisson" else (y - X) ** 2 / 2
    ridge = model.alpha * sum(np.vdot(W, W) for W in model.coefs_) / 2
    return (weights @ losses.sum(axis=1) + ridge) / weights.sum()


def assert_same_fit(ours, theirs, X, tol=1e-9):
    assert_allclose(flat(ours), flat(theirs), atol=tol)
    assert flat(ours).dtype == flat(theirs).dtype
    for name, value in vars(theirs).items():
        if name.endswith("_") and name[0] != "_" and name not in ("coefs_", "intercepts_"):
            is_exact = value is None or isinstance(value, str)
            wanted = value if is_exact else pytest.approx(value, rel=tol, abs=tol)
            assert getattr(ours, name) == wanted, name
    for name in {"predict", "predict_proba", "predict_log_proba"} & set(dir(theirs)):
        found, wanted = getattr(ours, name)(X), getattr(theirs, name)(X)
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        assert_allclose(found, wanted, atol=10 * tol)


@parametrize_with_checks(
    [
        rc.MLPClassifier(),
        rc.MLPRegressor(),
        rc.MLPClassifier((20,), learning_rate_init=0.02, max_iter=50, **EVERYTHING),
    ]
)
def test_scikit_learn_checks(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__ and estimator.dropout:
        pytest.skip("copies of a row have different masks")
    check(estimator)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("task", TASKS)
def test_a_step_follows_the_finite_differences(task, activation):
    X, y = problem(task)
    weights = np.random.default_rng(1).random(len(X))
    options = {"solver": "sgd", "momentum": 0, "learning_rate_init": 0.1, "alpha": 2.0}
    model = network(task, activation=activation, hidden_layer_sizes=(4, 3), **options).fit(X, y)
    slopes = []
    for array in *model.coefs_, *model.intercepts_:
        for place, value in np.ndenumerate(array.copy()):
            ends = []
            for array[place] in value + 1e-6, value - 1e-6, value:
                ends.append(objective(task, model, X, y, weights))
            slopes.append((ends[0] - ends[1]) / 2e-6)
    before = flat(model)
    model.partial_fit(X, y, weights)
    assert_allclose((before - flat(model)) / 0.1, slopes, atol=1e-7)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_step_under_dropout_follows_its_own_loss(activation):
    """A copy draws the same masks, and its `loss_` is from before its step."""
    X, y = problem("classes")
    options = {"solver": "sgd", "momentum": 0, "dropout": (0.3, 0.5), "input_dropout": 0.2}
    model = network("classes", activation=activation, **options).fit(X, y)
    direction = np.random.default_rng(0).standard_normal(model.coefs_[0].shape)

    def stepped(distance):
        other = pickle.loads(pickle.dumps(model))
        other.coefs_[0] += distance * direction
        return other.partial_fit(X, y)

    gradient = (model.coefs_[0] - stepped(0).coefs_[0]) / model.learning_rate_init
    slope = (stepped(1e-6).loss_ - stepped(-1e-6).loss_) / 2e-6
    assert np.vdot(gradient, direction) == pytest.approx(slope, abs=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 40, "alpha": 0.5},
        {"solver": "sgd", "batch_size": 70, "activation": "tanh", "shuffle": False},
        {"solver": "sgd", "nesterovs_momentum": False, "learning_rate": "invscaling"},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.1, "max_iter": 99},
        {"early_stopping": True, "learning_rate_init": 0.05, "max_iter": 99, "tol": 0.01},
    ],
    ids=["adam", "nesterov", "invscaling", "adaptive", "early"],
)
@pytest.mark.parametrize("task", TASKS)
def test_the_same_seed_gives_scikit_learns_model(task, options):
    X, y = problem(task)
    weights = np.random.default_rng(1).random(len(X))
    ours, theirs = (
        network(task, library, n_iter_no_change=2, **options).fit(X, y, weights)
        for library in (rc, neural_network)
    )
    assert_same_fit(ours, theirs, X)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("layout", [np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("hidden", [(), (333, 17), (119,)])
def test_wide_layers_in_each_type_and_layout(hidden, layout, dtype):
    X, y = problem("classes", 330, 432)
    X = layout(X.astype(dtype))
    options = {"hidden_layer_sizes": hidden, "solver": "sgd", "activation": "tanh", "max_iter": 2}
    ours, theirs = (network("classes", each, **options).fit(X, y) for each in (rc, neural_network))
    assert_same_fit(ours, theirs, X, 1e-9 if dtype == np.float64 else 1e-5)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_streams_and_warm_starts_follow_scikit_learn(solver):
    X, y = problem("classes")
    options = {"solver": solver, "batch_size": 20, "learning_rate": "invscaling"}
    models = [network("classes", library, **options) for library in (rc, neural_network)]
    for model in models:
        for rows in np.array_split(np.argsort(y), 4):
            model.partial_fit(X[rows], y[rows], classes=[2, 0, 1])
    assert_same_fit(*models, X)
    assert_same_fit(*(model.set_params(warm_start=True).fit(X, y) for model in models), X)
    assert_same_fit(*(model.partial_fit(X, y) for model in models), X)


@pytest.mark.parametrize("task", ["squared", "counts", "classes", "labels"])
def test_lbfgs_follows_scikit_learn(task):
    X, y = problem(task, 700)
    options = {"solver": "lbfgs", "activation": "tanh", "max_iter": 10, "alpha": 3.0}
    ours, theirs = (network(task, each, **options).fit(X, y) for each in (rc, neural_network))
    assert_same_fit(ours, theirs, X, 1e-7)
    assert not hasattr(ours, "partial_fit")


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_input_dropout_on_a_linear_model_is_ridge(layout):
    X, y = problem("squared", 400)
    X, chance = X * np.linspace(0.5, 2, 7) + 0.5 * (X != 0), 0.3
    options = {"solver": "sgd", "learning_rate": "invscaling", "learning_rate_init": 0.1}
    model = rc.MLPRegressor(hidden_layer_sizes=(), alpha=0, input_dropout=chance, **options)
    model.set_params(max_iter=4000, n_iter_no_change=np.inf, random_state=0).fit(layout(X), y)
    centred = X - X.mean(axis=0)
    ridge = chance / (1 - chance) * np.diag((X * X).sum(axis=0))
    wanted = np.linalg.solve(centred.T @ centred + ridge, centred.T @ y)
    assert_allclose(model.coefs_[0][:, 0], wanted, atol=0.01)
    assert np.abs(wanted - np.linalg.lstsq(centred, y)[0]).max() > 0.2


def test_dropout_helps_an_overfitted_network():
    X, y = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    X, noisy = X / 16, np.where(rng.random(400) < 0.3, rng.integers(10, size=400), y[:400])
    plain = rc.MLPClassifier((128,), learning_rate_init=0.01, max_iter=150, random_state=0)
    dropped = clone(plain).set_params(dropout=0.5, input_dropout=0.2).fit(X[:400], noisy)
    assert plain.fit(X[:400], noisy).score(X[:400], noisy) > 0.98
    assert dropped.score(X[400:], y[400:]) > plain.score(X[400:], y[400:]) + 0.05
    assert_array_equal(dropped.predict_proba(X), dropped.predict_proba(X))


@dataclass
class Absolute(Penalty):
    fails: bool = False

    def value(self, w, alpha):
        return alpha * np.abs(w)

    def prox(self, v, step, alpha):
        if self.fails and len(v) > 10:
            raise ZeroDivisionError
        return v - np.clip(v, -step * alpha, step * alpha)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize(
    "penalty",
    [
        *("l1", "l2", "l21", "nuclear", L1L2(0.5), Lq(1.5), SLOPE(), Absolute()),
        GroupL2([0, 1, 0, 2, 3, 2, 3], l1_ratio=0.3),
    ],
    ids=str,
)
def test_a_penalised_linear_network_reaches_the_certified_minimum(penalty, solver):
    X, y = problem("targets")
    X, y = X * np.linspace(0.7, 2, 7), y + 1
    options = {"solver": solver, "learning_rate_init": 0.02, "max_iter": 700, "alpha": 0}
    model = network("targets", hidden_layer_sizes=(), penalty=penalty, tol=0, **options)
    model.set_params(penalty_strength=0.1, n_iter_no_change=np.inf).fit(X, y)
    fit = rc.solve(X, y, 0.1, penalty="l1" if penalty == Absolute() else penalty, tol=1e-12)
    assert_allclose(model.coefs_[0].T, fit.coef, atol=1e-5)
    assert_allclose(model.intercepts_[0], fit.intercept, atol=1e-5)
    assert_array_equal(model.coefs_[0].T == 0, fit.coef == 0)
    assert model.loss_ == pytest.approx(np.sum(fit.objective) / 3)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_groups_prune_units_and_select_features(dtype):
    X, _ = problem("squared", 2000, 120)
    X, y = X.astype(dtype), np.abs(X[:, 0]) + X[:, 100]
    options = {"hidden_layer_sizes": 50, "learning_rate_init": 0.01, "max_iter": 60}
    model = network("squared", penalty="l21", penalty_strength=0.02, **options).fit(X, y)
    assert_array_equal(np.flatnonzero(model.coefs_[0].any(axis=1)), [0, 100])
    assert 2 <= np.count_nonzero(model.coefs_[1]) < 25
    assert model.score(X, y) > 0.95
    model.set_params(penalty=[MCP(), None]).fit(X, y)
    assert np.mean(model.coefs_[0] == 0) > 0.5
    assert model.coefs_[1].all()


@pytest.mark.parametrize("penalty", ["l1", Absolute()], ids=str)
def test_a_step_decays_descends_shrinks_and_projects_in_that_order(penalty):
    X, y = problem("targets")
    options = {"solver": "sgd", "momentum": 0, "learning_rate_init": 0.1}
    plain, model = (network("targets", **options).fit(X, y) for _ in range(2))
    before = plain.coefs_
    plain.partial_fit(X, y)
    model.set_params(weight_decay=2, penalty=penalty, penalty_strength=0.5, max_norm=0.6)
    for old, moved, found in zip(before, plain.coefs_, model.partial_fit(X, y).coefs_, strict=True):
        shrunk = rc.prox.soft_threshold(moved - 0.2 * old, 0.05)
        assert_allclose(found, shrunk / np.maximum(1, np.linalg.norm(shrunk, axis=0) / 0.6))
    assert_array_equal(np.concatenate(model.intercepts_), np.concatenate(plain.intercepts_))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_max_norm_holds_after_every_step(dtype):
    X, y = problem("classes", p=144)
    options = {"hidden_layer_sizes": (100, 60), "learning_rate_init": 0.05}
    model = network("classes", max_norm=[0.5, None, 0.7], **options)
    for _ in range(20):
        model.partial_fit(X.astype(dtype), y, classes=[0, 1, 2])
        first, free, last = (np.linalg.norm(W.astype(float), axis=0).max() for W in model.coefs_)
        assert max(first / 0.5, last / 0.7) == pytest.approx(1, abs=4 * float(np.finfo(dtype).eps))
        assert free > 1


def test_early_stopping_restores_the_best_weights():
    X, y = problem("squared", 100, 30)
    options = {"learning_rate_init": 0.02, "max_iter": 500, "validation_fraction": 0.3}
    model = network("squared", early_stopping=True, **options).fit(X, y)
    random = np.random.RandomState(0)
    random.random(flat(model).size)
    _, X, _, y = train_test_split(X, y, test_size=0.3, random_state=random)
    best = np.argmax(model.validation_scores_)
    assert best + 1 < model.n_iter_ == len(model.loss_curve_) == len(model.validation_loss_curve_)
    assert model.score(X, y) == pytest.approx(model.best_validation_score_)
    assert model.validation_loss_curve_[best] == pytest.approx(
        np.mean((model.predict(X) - y) ** 2) / 2
    )


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_seed_gives_one_model_on_any_number_of_threads(layout, monkeypatch):
    X, y = problem("classes", 600, 200)
    models = []
    for n_threads, seed in (1, 0), (3, 0), (1, 1):
        monkeypatch.setattr(_threads, "default_thread_count", lambda count=n_threads: count)
        model = network("classes", hidden_layer_sizes=(100, 50), random_state=seed, **EVERYTHING)
        models.append(model.fit(layout(X), y))
    assert_array_equal(flat(models[0]), flat(models[1]))
    assert models[0].loss_curve_ == models[1].loss_curve_ != models[2].loss_curve_


def test_a_stream_resumes_from_a_pickle_of_public_names():
    X, y = problem("classes")
    model = network("classes", **EVERYTHING).partial_fit(X, y, classes=[0, 1, 2])
    stored, earlier = pickle.dumps(model), model.coefs_[0]
    assert b"regcore." not in stored
    resumed = pickle.loads(stored)
    assert_array_equal(flat(resumed.partial_fit(X, y)), flat(model.partial_fit(X, y)))
    assert_array_equal(earlier, pickle.loads(stored).coefs_[0])


def test_edited_weights_are_used():
    X, y = problem("squared")
    model = network("squared", hidden_layer_sizes=()).fit(X, y)
    model.intercepts_[0][:] = 3
    model.coefs_[0] = model.coefs_[0][::-1]
    assert_allclose(model.predict(X), X @ model.coefs_[0][:, 0] + 3)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ["coefs_", "intercepts_"])
@pytest.mark.parametrize("layer", range(3))
def test_weights_edited_to_nan_are_refused(layout, name, layer):
    X, y = problem("classes")
    model = network("classes", hidden_layer_sizes=(4, 3), activation="relu").fit(X, y)
    getattr(model, name)[layer].flat[0] = np.nan
    with pytest.raises(ValueError, match="coefs_ or intercepts_ contains NaN"):
        model.predict(layout(X))


@pytest.mark.parametrize(
    ("coefs", "intercepts"),
    [([], []), ([], [[0.0]]), ([1.0], [0.0]), ([np.ones((7, 0)), np.ones((0, 1))], [[], [0.0]])],
)
def test_weights_that_make_no_network_are_refused(coefs, intercepts):
    X, y = problem("squared")
    model = network("squared").fit(X, y)
    model.coefs_, model.intercepts_ = coefs, intercepts
    with pytest.raises(ValueError, match="do not make a network"):
        model.predict(X)


def test_frames_and_untidy_sparse_matrices():
    X, y = problem("classes")
    labels = np.array(["a", "b", "c"])[y]
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=pd.Categorical(y % 2))
    X = np.column_stack([X, np.eye(2)[y % 2]])
    wanted, parts = network("classes").fit(X, labels), sparse.csr_array(X[:, ::-1])
    halves = np.repeat(parts.data / 2, 2), np.repeat(8 - parts.indices, 2), 2 * parts.indptr
    for given in frame, sparse.csr_matrix(halves), sparse.coo_array(X):
        model = network("classes").fit(given, labels)
        assert_allclose(model.predict_proba(given), wanted.predict_proba(X))
        assert_array_equal(model.predict(given), wanted.predict(X))


def test_batches_without_weight_are_skipped():
    X, y = problem("squared")
    model = network("squared", batch_size=50, shuffle=False, penalty="l1")
    wanted = clone(model).fit(X[:50], y[:50])
    assert_array_equal(flat(model.fit(X, y, np.arange(150) < 50)), flat(wanted))
    assert model.loss_curve_ == wanted.loss_curve_


def test_idle_weights_never_become_subnormal():
    X, y = problem("binary")
    X[:, 0] = 0
    model = network("binary", batch_size=5, max_iter=150, n_iter_no_change=np.inf, alpha=0.1)
    model.fit(X.astype(np.float32), y)
    sizes = np.abs(np.append(flat(model), model._optimiser["moments"]))
    assert np.abs(model.coefs_[0][0]).max() < 1e-10
    assert sizes[sizes > 0].min() >= np.finfo(np.float32).tiny


def test_a_diverging_fit_says_so_and_keeps_the_last_model():
    X, y = problem("squared")
    model = network("squared", solver="sgd", batch_size=5, activation="identity").fit(X, y)
    before, curve = flat(model), list(model.loss_curve_)
    with pytest.raises(ValueError, match=r"diverged.*learning_rate_init"):
        model.partial_fit(1e4 * X, y)
    assert_array_equal(flat(model), before)
    assert model.loss_curve_ == curve


def test_a_fit_that_stops_short_warns(capsys):
    with pytest.warns(ConvergenceWarning, match="max_iter=4") as caught:
        network("squared", verbose=True).fit(*problem("squared"))
    assert caught[0].filename == __file__
    assert capsys.readouterr().out.count("loss") == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dropout": 1}, "dropout must be below 1"),
        ({"dropout": [0.1]}, "dropout has 1 entries, but there are 2 hidden layers"),
        ({"max_norm": 0}, "max_norm must be above 0"),
        ({"penalty": "l3"}, "penalty must be"),
        ({"penalty": "l0"}, "cannot take the penalty L0"),
        ({"penalty": L2(center=1)}, "cannot take the penalty L2"),
        ({"penalty": GroupL2([0, 1])}, "groups has 2 labels"),
        ({"penalty": "l1", "solver": "sgd", "momentum": 1}, "momentum below 1"),
        ({"weight_decay": 1e3}, "weight_decay times learning_rate_init"),
        ({"hidden_layer_sizes": (3, 0)}, "hidden_layer_sizes must be at least 1"),
        ({"activation": "gelu"}, "activation must be one of"),
        ({"solver": "lbfgs", "dropout": 0.1, "max_norm": 1}, "cannot apply dropout, max_norm"),
        ({"early_stopping": True, "validation_fraction": 0.001}, "fewer than two"),
    ],
)
def test_bad_settings_are_named(options, message):
    model = network("squared", **options)
    with pytest.raises(ValueError, match=message):
        model.fit(*problem("squared"))
    assert not hasattr(model, "coefs_")


def test_bad_data_is_named():
    X, y = problem("classes")
    model = network("classes").fit(X, y)
    for call, message in [
        (lambda: model.partial_fit(X, y + 1), "label 3"),
        (lambda: model.partial_fit(X, y, classes=[0, 1]), "but the fit has"),
        (lambda: model.partial_fit(X, np.eye(3)[y]), "y has shape"),
        (lambda: model.predict(sparse.csr_array(X) * np.inf), "X contains infinity"),
        (lambda: clone(model).partial_fit(X, y), "classes must be passed"),
        (lambda: network("poisson").fit(X, -y), "negative"),
        (lambda: model.set_params(hidden_layer_sizes=3).partial_fit(X, y), "cannot go on"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(ZeroDivisionError):
        network("classes", penalty=Absolute(fails=True), hidden_layer_sizes=500).fit(X, y)


@pytest.mark.unsanitised
def test_ctrl_c_lands_promptly_and_keeps_what_was_learnt():
    X, y = problem("classes", 20_000, 50)
    model = network("classes", hidden_layer_sizes=(1000, 1000), max_iter=1000)
    assert seconds_to_stop(lambda: model.fit(X, y), 0.5) < 0.2 * _threads.default_thread_count()
    assert np.isfinite(model.predict_proba(X[:5])).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_warm_start_heeds_new_regularisers():
    X = np.random.default_rng(0).normal(size=(300, 8))
    y = X[:, 0] + abs(X[:, 1])
    options = {"learning_rate_init": 0.01, "warm_start": True, "early_stopping": True}
    model = rc.MLPRegressor(hidden_layer_sizes=16, random_state=0, **options).fit(X, y)
    model.set_params(max_norm=0.3, penalty="l1", penalty_strength=0.01).fit(X, y)
    assert np.linalg.norm(model.coefs_[0], axis=0).max() <= 0.3 + 1e-12
    assert not model.coefs_[0].all()


def test_input_dropout_does_not_depend_on_storage():
    X = sparse.random_array((120, 30), density=0.3, rng=0).toarray()
    options = {"input_dropout": 0.3, "batch_size": 50, "random_state": 0}
    dense, compressed = (
        rc.MLPRegressor(**options).partial_fit(each, X[:, 0]) for each in (X, sparse.csr_array(X))
    )
    assert_allclose(dense.coefs_[0], compressed.coefs_[0], atol=1e-9)
