"""`cross_validate` with folds, against refits on copies of the rows and against scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, metrics, model_selection
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import regcore as rc
from regcore.penalties import L1L2, L2
from tests.problems import (
    each_l1_ratio,
    each_shape,
    each_storage,
    keywords,
    refit_scores,
    regression,
)

TIGHT = {"tol": 1e-13, "max_iter": 100_000}
SHUFFLED = model_selection.KFold(4, shuffle=True, random_state=0)


@each_shape
@each_storage
@each_l1_ratio
@pytest.mark.parametrize(
    "names",
    [
        [],
        ["sample_weight", "standardize"],
        ["offset", "penalty_factor", "fit_intercept"],
        ["bounds"],
    ],
    ids=str,
)
def test_scores_are_those_of_refits(shape, store, l1_ratio, names):
    X, y = regression(*shape)
    options = keywords(names, *shape) | {"penalty": L1L2(l1_ratio)}
    result = rc.cross_validate(store(X), y, 8, cv=4, **options)
    path = rc.path(X, y, 8, **options)
    assert_allclose(result.path.alphas, path.alphas, rtol=1e-9)
    assert_allclose(result.path.coefs, path.coefs, atol=1e-8)
    expected = refit_scores(X, y, SHUFFLED.split(X), path.alphas, **options)
    assert_allclose(result.scores, expected, rtol=1e-7)


@each_shape
@pytest.mark.parametrize(
    "splitter",
    [
        model_selection.GroupKFold(3),
        model_selection.LeaveOneGroupOut(),
        model_selection.TimeSeriesSplit(3, gap=2),
        model_selection.ShuffleSplit(9, test_size=0.2, train_size=0.6, random_state=0),
        model_selection.RepeatedKFold(n_splits=5, n_repeats=4, random_state=0),
        model_selection.LeaveOneOut(),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
def test_any_splitter(shape, splitter):
    X, y = regression(2 * shape[0], shape[1])
    groups = np.arange(len(y)) % 7 if "Group" in str(splitter) else None
    result = rc.cross_validate(X, y, 5, cv=splitter, groups=groups)
    expected = refit_scores(X, y, splitter.split(X, y, groups), result.alphas)
    assert_allclose(result.scores, expected, rtol=1e-7)


@each_shape
def test_pairs_may_be_masks_or_repeat_rows(shape):
    X, y = regression(*shape)
    n, rng = len(y), np.random.default_rng(0)
    is_early = np.arange(n) < 15
    pairs = [(rng.integers(n, size=n), rng.integers(n, size=9)) for _ in range(3)]
    result = rc.cross_validate(X, y, 5, cv=iter([*pairs, (is_early, ~is_early)]))
    pairs.append((np.arange(15), np.arange(15, n)))
    assert_allclose(result.scores, refit_scores(X, y, pairs, result.alphas), rtol=1e-7)


def test_a_number_of_folds_keeps_groups_whole():
    X, y = regression(60, 5)
    groups, seen = np.array(list("abcdef") * 10), []
    X[:, 0] = np.arange(60) % 6

    def scorer(model, X, y):
        seen.append(set(X[:, 0]))
        return 0.0

    rc.cross_validate(X, y, [0.1], cv=3, groups=groups, scoring=scorer)
    assert sorted(map(len, seen)) == [2, 2, 2]


@pytest.mark.parametrize("shape", [(3000, 40), (150, 4000)], ids=["tall", "wide"])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32])
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"fit_intercept": False}], ids=str)
def test_shared_work_on_larger_problems(shape, form, options):
    X, y = regression(*shape)
    X, weights = form(X), np.random.default_rng(0).integers(0, 4, len(y))
    options = options | {"sample_weight": weights, "tol": 1e-12}
    result = rc.cross_validate(X, y, 30, cv=SHUFFLED, n_threads=3, **options)
    expected = refit_scores(X, y, SHUFFLED.split(X), result.alphas, **options)
    assert_allclose(result.scores, expected, rtol=1e-6)


@each_shape
@each_storage
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_a_fold_is_untouched_by_the_rows_that_it_holds_out(shape, store, penalty):
    X, y = regression(*shape)
    X[:, 1], X[:, 2] = np.arange(len(y)) == 3, X[:, 2] + 1e6
    X[4, 0], y[5] = 1e9, 1e7
    folds, alphas = [(np.arange(10, len(y)), np.arange(6, 10))], [1, 0.1, 0.01]
    options = {"penalty": penalty, "standardize": True}
    result = rc.cross_validate(store(X), y, alphas, cv=folds, **options)
    assert_allclose(result.scores, refit_scores(X, y, folds, alphas, **options), rtol=1e-6)


def test_a_nearly_perfect_fit_is_scored_on_its_residuals():
    X, y = regression(200, 5, noise=1e-7)
    result = rc.cross_validate(X, y, [1e-3, 1e-12, 0], cv=SHUFFLED)
    assert_allclose(result.scores, refit_scores(X, y, SHUFFLED.split(X), result.alphas), rtol=1e-5)


@each_shape
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_whole_weights_equal_repeated_rows(shape, penalty):
    X, y = regression(*shape)
    weights, labels = np.random.default_rng(0).integers(0, 5, len(y)), np.arange(len(y)) % 3
    rows, split = np.repeat(np.arange(len(y)), weights), model_selection.PredefinedSplit
    options = {"eps": 0.02, "penalty": penalty}
    weighted = rc.cross_validate(X, y, 6, cv=split(labels), sample_weight=weights, **options)
    repeated = rc.cross_validate(X[rows], y[rows], 6, cv=split(labels[rows]), **options)
    for name in "alphas", "scores", "mean", "se":
        assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-7)


def test_a_fold_without_test_weight_does_not_count():
    X, y = regression(40, 5)
    weights = 1.0 * (np.arange(40) >= 10)
    result = rc.cross_validate(X, y, 5, cv=model_selection.KFold(4), sample_weight=weights)
    rest = rc.cross_validate(X[10:], y[10:], 5, cv=model_selection.KFold(3))
    assert np.isnan(result.scores[:, 0]).all()
    assert_allclose([result.mean, result.se], [rest.mean, rest.se])


def test_standardisation_is_inside_each_fold_as_in_a_pipeline():
    X, y = regression(50, 20)
    result = rc.cross_validate(X, y, [0.3, 0.1], cv=SHUFFLED, standardize=True, scoring="r2")
    for alpha, scores in zip(result.alphas, result.scores, strict=True):
        pipeline = make_pipeline(StandardScaler(), linear_model.Lasso(alpha, **TIGHT))
        assert_allclose(-scores, model_selection.cross_val_score(pipeline, X, y, cv=SHUFFLED))


def test_the_choices_follow_from_the_scores():
    X, y = regression(80, 40, noise=2)
    result = rc.cross_validate(X, y)
    mean, se = result.scores.mean(axis=1), result.scores.std(axis=1, ddof=1) / np.sqrt(10)
    assert_allclose([result.mean, result.se], [mean, se])
    best = mean.argmin()
    assert result.alpha_min == result.best.alpha == result.alphas[best]
    assert result.alpha_1se == result.alphas[mean <= mean[best] + se[best]].max() > result.alpha_min
    assert_allclose(result.best_1se.coef, rc.solve(X, y, result.alpha_1se).coef, atol=1e-9)
    assert not np.array_equal(result.scores, rc.cross_validate(X, y, random_state=1).scores)


@each_shape
@each_storage
def test_out_of_fold_predictions(shape, store):
    X, y = regression(*shape)
    result = rc.cross_validate(store(X), y, [0.5, 0.1], cv=SHUFFLED, keep_predictions=True)
    for alpha, predictions in zip(result.alphas, result.predictions.T, strict=True):
        model = linear_model.Lasso(alpha, **TIGHT)
        expected = model_selection.cross_val_predict(model, X, y, cv=SHUFFLED)
        assert_allclose(predictions, expected, atol=1e-7)


def test_rows_tested_twice_are_averaged_and_untested_rows_are_nan():
    X, y = regression(30, 4)
    folds = [(np.arange(10, 30), [0, 1]), (np.arange(5, 20), [1, 2])]
    predictions = rc.cross_validate(X, y, [0.1], cv=folds, keep_predictions=True).predictions[:, 0]
    first, second = (rc.solve(X[train], y[train], 0.1).predict(X) for train, _ in folds)
    assert_allclose(predictions[:3], [first[0], (first[1] + second[1]) / 2, second[2]])
    assert np.isnan(predictions[3:]).all()


@each_storage
def test_scorers_see_a_model_and_the_weights(store):
    X, y = regression(40, 6)
    weights = 1 + np.arange(40) % 3

    def by_hand(model, X, y, sample_weight):
        assert_allclose(model.predict(X), model.predict(X.copy()))
        predictions = X @ model.coef_ + model.intercept_
        return -metrics.mean_absolute_error(y, predictions, sample_weight=sample_weight)

    named, custom = (
        rc.cross_validate(store(X), y, 4, cv=3, scoring=scoring, sample_weight=weights).scores
        for scoring in ("neg_mean_absolute_error", by_hand)
    )
    assert_allclose(named, custom)
    assert named.min() > 0


@each_shape
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_several_targets_add_their_errors(shape, penalty):
    X, y = regression(*shape)
    Y = np.column_stack([y, X[:, 0] - y[::-1]])
    result = rc.cross_validate(X, Y, 5, cv=SHUFFLED, penalty=penalty, keep_predictions=True)
    expected = refit_scores(X, Y, SHUFFLED.split(X), result.alphas, penalty=penalty)
    assert_allclose(result.scores, expected, rtol=1e-7)
    assert result.predictions.shape == (len(y), 5, 2)


@each_shape
def test_a_list_of_penalties_is_searched_jointly(shape):
    X, y = regression(*shape)
    penalties = ["l2", L1L2(0.5), "l1", L2(center=1.0)]
    joint = rc.cross_validate(X, y, 10, cv=4, penalty=penalties)
    separate = [rc.cross_validate(X, y, 10, cv=4, penalty=penalty) for penalty in penalties]
    for candidate, alone in zip(joint.candidates, separate, strict=True):
        assert_allclose(candidate.scores, alone.scores)
    best = min(separate, key=lambda result: result.mean.min())
    assert (joint.penalty, joint.alpha_min) == (best.penalty, pytest.approx(best.alpha_min))


def test_max_features_is_judged_on_all_rows():
    X, y = regression(40, 200)
    result = rc.cross_validate(X, y, max_features=5)
    assert_array_equal(result.alphas, rc.path(X, y, max_features=5).alphas)
    assert result.scores.shape == (len(result.alphas), 10)


def test_the_result_is_immutable_and_pickles_and_prints():
    X, y = regression(30, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    result = pickle.loads(pickle.dumps(rc.cross_validate(frame, y, penalty=["l1", L1L2(0.5)])))
    assert result.best.feature_names == ("a", "b", "c")
    assert f"{result.alpha_1se:.4g}" in repr(result)
    with pytest.raises(ValueError, match="read-only"):
        result.scores[0] = 0


def test_folds_that_stop_short_warn():
    X, y = regression(100, 2000)
    with pytest.warns(ConvergenceWarning) as caught:
        rc.cross_validate(X, y, [1e-3], cv=3, max_iter=1)
    assert any("a fold's fit" in str(each.message) for each in caught)
    assert {each.filename for each in caught} == {__file__}


def test_an_error_in_a_fold_reaches_the_caller():
    def scorer(model, X, y):
        raise ZeroDivisionError("from the scorer")

    with pytest.raises(ZeroDivisionError, match="from the scorer"):
        rc.cross_validate(*regression(100, 1000), scoring=scorer, n_threads=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "cv must be at least 2"),
        ({"cv": 21}, "21 folds, but X has only"),
        ({"cv": "leave"}, "cv must be a number of folds"),
        ({"cv": 2.5}, "cv must be a number of folds"),
        ({"cv": []}, "no fold with test rows"),
        ({"cv": [([0, 1], [20])]}, "fold 0 of cv is not"),
        ({"cv": [([0.5], [2])]}, "fold 0 of cv is not"),
        ({"cv": [([], [2])]}, "fold 0 of cv has no training rows"),
        ({"cv": [([0], [1])], "groups": range(20)}, "groups has no effect"),
        ({"groups": [1, 2]}, "groups has shape"),
        ({"cv": "loo", "groups": range(20)}, "LeaveOneGroupOut"),
        ({"cv": "loo", "relax": True}, "use folds"),
        ({"scoring": "best"}, "scoring is 'best'"),
        ({"scoring": 3}, "scoring must be"),
        pytest.param({"scoring": lambda *_: np.nan}, "no alpha has a finite score", id="nan score"),
        ({"penalty": []}, "penalty is an empty list"),
        ({"relax": [0, 2]}, "relax must be from 0 to 1"),
        ({"relax": True, "penalty": "l2"}, "relax needs a penalty that chooses"),
        ({"random_state": "a"}, "random_state must be"),
    ],
    ids=str,
)
def test_bad_arguments(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rc.cross_validate(*regression(20, 3), **options)


@each_shape
@pytest.mark.parametrize("cv", [3, "loo"])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_data_that_is_not_finite_is_refused(shape, cv, penalty):
    X, y = regression(*shape)
    with pytest.raises(ValueError, match="y contains NaN"):
        rc.cross_validate(X, np.column_stack([y, np.r_[y[1:], np.nan]]), cv=cv, penalty=penalty)
    X[3, 2] = np.inf
    with pytest.raises(ValueError, match="X column 2 contains infinity"):
        rc.cross_validate(X, y, cv=cv, penalty=penalty)
