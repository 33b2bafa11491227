"""What follows a fit, for the penalties beyond the elastic net: against differences and refits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, LeaveOneOut

import regcore as rc
from regcore.penalties import L21, MCP, SCAD, SLOPE, GroupL2, Lq, Nuclear, Penalty
from regcore.selection import _curved
from regcore.solvers import _degrees
from tests import glms, norms
from tests.problems import keywords, refit_scores

KINDS = [kind for kind in [*norms.CONVEX, *norms.CONCAVE] if kind != "own_lasso"]
TIED = "groups", "sparse_groups", "l21", "l21_ridge", "nuclear", "slope"
each_penalty = pytest.mark.parametrize("kind", KINDS)


def settings(kind, name, X, y, depth=0.2, **options):
    """An alpha that chooses some features, and the keywords of an accurate fit."""
    penalty = norms.CONVEX[kind](X.shape[1])[0] if kind in norms.CONVEX else norms.CONCAVE[kind][0]
    if kind in norms.UNBOUNDED:
        options.pop("bounds", None)
    # At a bound, the gap of a user's penalty rests on differences of its value.
    tol = 1e-9 if "bounds" in options and hasattr(penalty, "conjugate") else 1e-13
    options |= {"loss": glms.LOSSES[name], "penalty": penalty, "tol": tol, "max_iter": 10**4}
    return depth * (norms.top(X, y, **options) if penalty._is_sparse() else 0.5), options


def divergence(X, y, alpha, offset=0, **options):
    """Minus that of the fitted part of the predictor in the offset, less the intercepts'.

    For squared loss it is the divergence of the fitted values in y.
    """
    fit, total = rc.solve(X, y, alpha, offset=offset, **options), 0
    shape = fit.decision_function(X).shape
    offset = np.zeros(shape) + offset
    for place in np.ndindex(shape):
        nudge = np.zeros(shape)
        nudge[place] = 1e-4
        ends = [
            rc.solve(X, y, alpha, offset=offset + d, init=fit, **options) for d in (-nudge, nudge)
        ]
        total += np.subtract(*(end.decision_function(X)[place] for end in ends)) / 2e-4
    n_intercepts = np.size(fit.intercept) - options["loss"]._couples_outputs
    return total - options.get("fit_intercept", True) * n_intercepts


@each_penalty
@pytest.mark.parametrize("shape", [(24, 7), (10, 18)], ids=["tall", "wide"])
def test_df_is_the_divergence(kind, shape):
    X, y = norms.problem("squared", *shape, 3 if kind in TIED else 1)
    alpha, options = settings(kind, "squared", X, y)
    path = rc.path(X, y, [alpha], **options)
    assert path.df.shape == path.losses.shape == (1,)
    assert path.df.item() == pytest.approx(divergence(X, y, alpha, **options), rel=2e-3)
    assert_allclose(rc.path(sparse.csc_array(X), y, [alpha], **options).df, path.df, 1e-4)


@each_penalty
@pytest.mark.parametrize("name", ["squared", "poisson", "multinomial"])
def test_df_with_every_keyword(kind, name):
    X, y = norms.problem(name, 24, 7, 2 if kind in TIED and name != "multinomial" else 1)
    options = keywords(["sample_weight", "penalty_factor", "bounds", "standardize"], 24, 7)
    if name == "multinomial":
        options = {"standardize": True, "penalty_factor": np.linspace(0.5, 2, 7)}
    alpha, options = settings(kind, name, X, y, 0.4, **options)
    expected = divergence(X, y, alpha, **options)
    assert rc.path(X, y, [alpha], **options).df.item() == pytest.approx(expected, 2e-3, 1e-3)


@pytest.mark.parametrize("kind", [*TIED, "mcp"])
@pytest.mark.parametrize(("name", "n_targets"), [("squared", 1), ("squared", 4), ("poisson", 2)])
def test_the_estimate_of_df(kind, name, n_targets, monkeypatch):
    X, y = norms.problem(name, 40, 20, n_targets)
    alpha, options = settings(kind, name, X, y)
    exact = rc.path(X, y, [alpha], **options).df
    monkeypatch.setattr(_degrees, "_LARGEST_EXACT", 0)
    monkeypatch.setattr(_degrees, "_N_PROBES", 400)
    estimate = rc.path(sparse.csc_array(X), y, [alpha], **options).df
    assert_allclose(estimate, exact, atol=4 * np.sqrt((exact.max() + 4) / 200))


@pytest.mark.parametrize("kind", TIED)
def test_df_runs_from_nothing_to_least_squares_and_keeps_no_data(kind):
    X, y = norms.problem("squared", 40, 6, 3)
    penalty = norms.CONVEX[kind](6)[0]
    top = norms.top(X, y, penalty=penalty)
    path, other = (rc.path(X, y, [top, top / 9, top / 1e7, 0], penalty=penalty) for _ in range(2))
    assert_allclose(path.df[[0, 2, 3]], [0, 18, 18], atol=1e-3)
    X[:] = y[:] = np.nan
    assert_allclose(pickle.loads(pickle.dumps(other)).df, path.df)


def test_a_kink_away_from_zero_holds_a_coefficient():
    class Steeper(Penalty):
        def value(self, w, alpha):
            return alpha * np.maximum(abs(w), 3 * abs(w) - 2)

        def prox(self, v, step, alpha):
            size = np.maximum(np.clip(abs(v) - step * alpha, 0, 1), abs(v) - 3 * step * alpha)
            return np.sign(v) * size

    X = np.sqrt(4) * np.eye(4)
    path = rc.path(X, X @ [0.2, 1.0, 2.0, 4.0], [0.5], penalty=Steeper(), fit_intercept=False)
    assert_allclose(path.coefs[0], [0, 0.5, 1, 2.5], atol=1e-6)
    assert path.df.item() == pytest.approx(2)


@pytest.mark.parametrize("name", ["squared", "poisson"])
def test_criteria_of_tied_targets(name):
    X, y = norms.problem(name, 50, 8, 3)
    path = rc.path(X, y, 5, eps=0.05, loss=name, penalty="l21")
    means, k = path.predict(X).swapaxes(0, 1), path.df + 3
    if name == "poisson":
        deviances = 2 * (stats.poisson.logpmf(y, y) - stats.poisson.logpmf(y, means)).sum((1, 2))
        assert_allclose(path.criterion("aic"), deviances + 2 * k)
        return
    squares = np.square(y - means).mean(axis=(1, 2))
    assert_allclose(path.losses, 3 * squares / 2)
    assert_allclose(path.criterion("gcv"), 3 * squares / (1 - k / 150) ** 2)
    fitted = -2 * stats.norm.logpdf(y, means, np.sqrt(squares)[:, None, None]).sum((1, 2))
    assert_allclose(path.criterion("bic"), fitted + (k + 1) * np.log(50))
    known = -2 * stats.norm.logpdf(y, means, 2).sum((1, 2)) + 2 * k
    assert_allclose(path.criterion("aic", noise_variance=4), known)
    assert path.select("aic", noise_variance=4).alpha == path.alphas[known.argmin()]


def left_out_and_refitted(X, y, alpha, options):
    """The left-out predictions both ways, and the fit's own. Refits start from the fit."""
    found = rc.cross_validate(X, y, [alpha], cv="loo", keep_predictions=True, **options)
    rests = [np.arange(len(y)) != i for i in range(len(y))]
    fits = [rc.solve(X[rest], y[rest], alpha, init=found.best, **options) for rest in rests]
    refitted = np.array([fit.predict(X[[i]])[0] for i, fit in enumerate(fits)])
    return found.predictions[:, 0], refitted, found.best, fits


@each_penalty
@pytest.mark.parametrize("name", ["squared", "poisson", "multinomial"])
def test_leave_one_out_is_right_to_first_order(kind, name):
    X, y = norms.problem(name, 120, 6, 3 if kind in TIED and name != "multinomial" else 1)
    found, refitted, fit, fits = left_out_and_refitted(X, y, *settings(kind, name, X, y))
    errors, moves = (
        abs(each - refitted).reshape(120, -1).sum(1) for each in (found, fit.predict(X))
    )
    ranks = [stats.rankdata(abs(each.coef).round(9)) for each in [fit, *fits]]
    keeps_face = (ranks[0] == ranks[1:]).all(axis=1) | (kind != "slope")
    assert np.median((errors / moves)[keeps_face]) < 0.03


@pytest.mark.parametrize("kind", ["slope", "mcp", "scad", "berhu"])
def test_leave_one_out_is_exact_on_a_quadratic_piece(kind):
    X, y = norms.problem("squared", 80, 6)
    found, refitted, _, _ = left_out_and_refitted(X, y, *settings(kind, "squared", X, y))
    assert np.median(abs(found - refitted)) < 1e-7


@pytest.mark.parametrize("kind", [*TIED, "lq"])
@pytest.mark.parametrize("shape", [(60, 10), (20, 50)], ids=["tall", "wide"])
def test_both_forms_of_leave_one_out_agree(kind, shape, monkeypatch):
    X, y = norms.problem("squared", *shape, 3)
    rows = keywords(["sample_weight", "offset", "penalty_factor", "standardize"], *shape)
    alpha, options = settings(kind, "squared", X, y, 0.3, **rows)
    quick = rc.cross_validate(X, y, [2 * alpha, alpha], cv="loo", **options)
    monkeypatch.setattr(_curved.Responses, "remainders", lambda *_, **__: None)
    general = rc.cross_validate(sparse.csr_array(X), y, [2 * alpha, alpha], cv="loo", **options)
    assert_allclose(quick.scores, general.scores, 1e-3, 1e-6)


@pytest.mark.parametrize("kind", ["groups", "l21", "nuclear"])
def test_leave_one_out_on_wide_data(kind):
    X, y = norms.problem("squared", 120, 200, 3)
    options = {"penalty": norms.CONVEX[kind](200)[0], "eps": 0.2}
    found, exact = (rc.cross_validate(X, y, 2, cv=cv, **options) for cv in ("loo", LeaveOneOut()))
    assert_allclose(found.mean, exact.mean, rtol=0.08)


def test_leave_one_out_refuses_a_face_that_is_too_large(monkeypatch):
    monkeypatch.setattr(_curved, "_MOST_COEFFICIENTS", 4)
    with pytest.raises(ValueError, match="use a number of folds"):
        rc.cross_validate(*norms.problem("squared", 30, 8, 3), 5, penalty="l21", cv="loo")


@pytest.mark.parametrize("kind", ["sparse_groups", "l21", "slope", "mcp", "berhu"])
@pytest.mark.parametrize("name", ["squared", "poisson"])
def test_relax(kind, name):
    count = 3 if kind in TIED else 1
    X, y = norms.problem(name, 80, 12, count)
    options = {"eps": 0.3, "loss": name, "penalty": settings(kind, name, X, y)[1]["penalty"]}
    plain, half, whole = (rc.path(X, y, 4, relax=share, **options) for share in (0, 0.5, 1))
    for fit, refitted, df in zip(plain, whole, whole.df, strict=True):
        is_chosen = np.atleast_2d(fit.coef).any(axis=0)
        expected = rc.solve(X, y, loss=name, penalty_factor=np.where(is_chosen, 0, np.inf))
        assert_allclose(refitted.predict(X), expected.predict(X), 1e-5, 1e-5)
        assert refitted.objective == pytest.approx(expected.objective)
        assert df == count * is_chosen.sum()
    assert_allclose(half.df, (plain.df + whole.df) / 2)
    losses = [glms.row_losses(name, y, fit.decision_function(X)).sum() / 80 for fit in half]
    assert_allclose(half.losses, losses)


@pytest.mark.parametrize("relax", [0, 0.5])
def test_a_search_among_tied_and_separate_penalties(relax):
    X, y = norms.problem("squared", 60, 8, 3)
    penalties = ["l1", L21(), MCP(), GroupL2(norms.labels(8), 0.5), SLOPE(), SCAD(), Lq(0.5)]
    folds, options = list(KFold(3).split(X)), {"relax": relax, "tol": 1e-10}
    for cv in [folds] + ["loo"] * (not relax):
        common = {"cv": cv, "eps": 0.1, "keep_predictions": True, **options}
        result = rc.cross_validate(X, y, 4, penalty=penalties, **common)
        for each in result.candidates:
            assert_allclose(each.mean, np.square(each.predictions - y[:, None]).sum(2).mean(0))
            if cv is folds:
                scores = refit_scores(X, y, folds, each.alphas, penalty=each.penalty, **options)
                assert_allclose(each.scores, scores, rtol=1e-4)
            assert np.isfinite(each.path.criterion("ebic")).all()


@pytest.mark.parametrize("penalty", [L21(), GroupL2(norms.labels(30), 0.5), SLOPE(), Nuclear()])
@pytest.mark.parametrize("name", ["squared", "poisson"])
def test_paths_of_tied_targets_stop_early(penalty, name):
    X, y = norms.problem(name, 70, 30, 3)
    options = {"loss": name, "penalty": penalty, "eps": 1e-3, "tol": 1e-9}
    whole = rc.path(X[:40], y[:40], 25, **options)
    held = {"validation": (X[40:], y[40:]), "scoring": "r2", "patience": 3}
    early = rc.path(X[:40], y[:40], 25, **held, **options)
    scores = [-r2_score(y[40:], fit.predict(X[40:])) for fit in whole]
    assert len(early) < 25
    assert_allclose(early.validation_scores, scores[: len(early)], atol=1e-3)
    assert_allclose(early.df, whole.df[: len(early)], rtol=1e-2)
    n_small = (whole.coefs.any(axis=1).sum(axis=1) > 10).argmax()
    assert len(rc.path(X[:40], y[:40], 25, max_features=10, **options)) == n_small


@pytest.mark.parametrize("penalty", [GroupL2([0, 0, 1]), L21(0.5), SLOPE(), MCP(), norms.Berhu()])
def test_diagnostics_that_need_a_quadratic_say_so(penalty):
    X = norms.problem("squared", 20, 3)[0]
    for diagnostic in rc.diagnostics.conditioning, rc.diagnostics.shrinkage:
        with pytest.raises(ValueError, match="penalty must be"):
            diagnostic(X, 1.0, penalty=penalty)


@pytest.mark.parametrize("penalty", [GroupL2(), SLOPE(), Nuclear(), MCP()])
def test_bias_and_variance_fit_each_draw_alone(penalty):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"a": rng.standard_normal(30), "b": pd.Categorical(np.arange(30) % 3)})
    mean = X["a"].to_numpy() + np.arange(30) % 3
    found = rc.diagnostics.bias_variance(
        X, mean, [0.1], noise_variance=1, n_resamples=5, penalty=penalty
    )
    draws = mean + np.random.default_rng(0).standard_normal((5, 30))
    fitted = [rc.solve(X, y, 0.1, penalty=penalty).predict(X) for y in draws]
    assert found.variance.item() == pytest.approx(np.var(fitted, axis=0, ddof=1).mean(), rel=1e-3)
