"""The pictures: what their artists hold, and where their text lands."""

import io
import pickle
import subprocess
import sys
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_html_repr

import regcore as rc
from regcore.penalties import L1L2, L2, SLOPE, GroupL2, Lq

matplotlib.use("Agg")

PICKLES = sorted(Path(__file__).with_name("pickles").glob("*.pickle"))
NAMES = ["$x^$", "_hidden", r"a\b\$", "<b>&", "$5 to $10", "50% #{}~"]

rng = np.random.default_rng(0)
X = rng.standard_normal((40, 6))
NOISE = rng.standard_normal(40)
Y = X @ [3, -2, 1, 0.5, 0, 0] + NOISE
FRAME = pd.DataFrame(X, columns=NAMES)
LABELS = np.array(NAMES[:3])[np.digitize(Y, [-1, 1])]
PAIR = X[:, :2] @ [[1, 0.5], [0, 2]] + 1

# Centred and orthonormal, so that every penalised fit is a threshold of `TRUTH`.
ORTHOGONAL = np.linalg.qr(X - X.mean(axis=0))[0] * np.sqrt(40)
TRUTH = np.array([1.0, -4, 0, 3, -2, 0.5])
ALPHAS = np.array([5, 3.5, 2.5, 1.5, 0.7, 0.1])
SHRUNK = np.sign(TRUTH) * np.maximum(np.abs(TRUTH) - ALPHAS[:, None], 0)


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


@pytest.fixture
def lasso():
    return rc.path(ORTHOGONAL, ORTHOGONAL @ TRUTH, ALPHAS)


def line(ax, start):
    (found,) = (each for each in ax.lines if each.get_label().startswith(start))
    return found


def names(ax):
    return [text.get_text() for text in ax.texts]


def counts_on_top(ax):
    (top,) = ax.child_axes
    return top.get_xticks(), [int(text.get_text()) for text in top.get_xticklabels()]


def render(ax):
    ax.figure.savefig(io.BytesIO(), format="raw")


@pytest.fixture
def plainly_drawn(monkeypatch):
    """Gives the strings that reach the renderer with neither mathtext nor TeX."""
    drawn = set()

    def record(renderer, gc, x, y, string, prop, angle, ismath=False, mtext=None):
        if not ismath:
            drawn.add(string.strip())

    def draw(ax):
        render(ax)
        return drawn

    monkeypatch.setattr(RendererAgg, "draw_text", record)
    return draw


@pytest.mark.parametrize(
    ("against", "positions"), [("alpha", ALPHAS), ("norm", np.abs(SHRUNK).sum(axis=1))]
)
def test_a_path_names_its_largest_coefficients_and_greys_the_rest(lasso, ax, against, positions):
    assert lasso.plot(against, labels=3, ax=ax) is ax
    assert names(ax) == ["x1", "x3", "x4"]
    for j in 1, 3, 4:
        assert_allclose(line(ax, f"x{j}").get_data(), [positions, SHRUNK[:, j]], atol=1e-9)
        assert line(ax, f"x{j}").get_drawstyle() == "default"
    grey = np.array(ax.collections[0].get_segments())
    assert_allclose(grey[:, :, 1], SHRUNK.T[[0, 5]], atol=1e-9)
    assert_allclose(ax.get_xlim(), positions[[0, -1]], atol=1e-9)
    ticks, counts = counts_on_top(ax)
    assert len(ticks) > 2
    assert counts == [np.count_nonzero(SHRUNK[np.isclose(positions, tick)]) for tick in ticks]


def test_features_are_chosen_by_name_or_position_even_if_never_used(lasso, ax):
    lasso.plot(labels=["x2", np.int64(0), "x0"], ax=ax)
    assert names(ax) == ["x2", "x0"]
    assert_array_equal(line(ax, "x2").get_ydata(), 0)


@pytest.mark.parametrize("last", [0.01, 0])
def test_the_counts_stand_over_their_alphas_down_to_zero(ax, last):
    rc.path(X, Y, [3, 1, 0.3, 0.1, last]).plot(ax=ax)
    render(ax)
    points = [(tick, 0) for tick in counts_on_top(ax)[0]]
    below, above = (each.transData.transform(points)[:, 0] for each in (ax, *ax.child_axes))
    assert_allclose(above, below)
    assert_allclose([below.min(), below.max()], ax.bbox.intervalx)


def test_subsets_are_drawn_as_steps(ax):
    rc.path(ORTHOGONAL, ORTHOGONAL @ TRUTH, ALPHAS, penalty="l0").plot(labels=2, ax=ax)
    assert line(ax, "x3").get_drawstyle() == "steps-mid"
    assert_allclose(line(ax, "x3").get_ydata(), 3 * (ALPHAS < 3**2 / 2))
    for segment in ax.collections[0].get_segments():
        assert (np.abs(np.diff(segment, axis=0)).min(axis=1) < 1e-12).all()


@pytest.mark.parametrize(("output", "multiple"), [(None, np.sqrt(5)), (0, 1), (1, -2)])
def test_several_targets_give_their_norm_or_the_one_asked_for(ax, output, multiple):
    y = np.outer(ORTHOGONAL @ TRUTH, [1, -2])
    rc.path(ORTHOGONAL, y, ALPHAS, penalty="l2").plot(output=output, ax=ax)
    assert_allclose(line(ax, "x3").get_ydata(), multiple * 3 / (1 + ALPHAS))
    assert not ax.child_axes


def test_thousands_of_lines_end_in_a_band(ax):
    wide = np.random.default_rng(1).standard_normal((5, 5200))
    path = rc.path(wide, Y[:5], 3, penalty="l2")
    path.plot(ax=ax)
    band, grey = ax.collections
    assert (len(ax.texts), len(grey.get_segments()), grey.get_rasterized()) == (10, 5000, True)
    smallest = path.coefs[:, np.argsort(np.abs(path.coefs).max(axis=0))[:190]]
    assert_allclose(band.get_paths()[0].get_extents().intervaly, [smallest.min(), smallest.max()])


@pytest.mark.parametrize("alphas", [[0], [0.5], [1e3, 1e2]])
def test_a_lone_or_null_fit_is_in_view(ax, alphas):
    rc.path(X, Y, alphas).plot(labels=[0], ax=ax)
    render(ax)
    points = ax.transData.transform(line(ax, "x0").get_xydata())
    assert all(ax.bbox.padded(0.01).contains(*point) for point in points)
    assert (line(ax, "x0").get_marker() == "o") == (len(alphas) == 1)


@pytest.mark.parametrize(("size", "limits"), [((6, 5), None), ((4, 2.6), None), ((6, 5), (5, 1))])
def test_names_stay_apart_and_in_the_order_of_their_lines(ax, size, limits):
    wide = np.random.default_rng(1).standard_normal((40, 30))
    path = rc.path(wide, 30 * wide[:, 0] + Y, [10, 3, 1, 0.1], penalty="l2")
    path.plot(ax=ax)
    ax = pickle.loads(pickle.dumps(ax))
    ax.figure.set_size_inches(size)
    ax.set_xlim(limits)
    render(ax)
    boxes = [Text.get_window_extent(text) for text in ax.texts]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(ax.bbox.x1 < box.x0 < box.x1 <= ax.figure.bbox.x1 for box in boxes)
    ends = path.coefs[2 if limits else 3, [int(name[1:]) for name in names(ax)]]
    assert_array_equal(np.argsort([box.y0 for box in boxes]), np.argsort(ends))


def test_a_long_name_keeps_both_ends_on_one_line(ax):
    frame = pd.DataFrame({"the\nstart" + "-" * 200 + "the end": X[:, 0]})
    (name,) = names(rc.path(frame, Y, 3).plot(ax=ax))
    assert (name[:9], name[-7:], len(name)) == ("the start", "the end", 32)


@pytest.mark.parametrize("parses_math", [True, False])
def test_names_are_drawn_as_spelt(plainly_drawn, parses_math):
    with matplotlib.rc_context({"text.parse_math": parses_math}):
        first, second, third = Figure().subplots(3)
        path = rc.path(FRAME, LABELS, [0.1, 0.01], loss="multinomial")
        path.plot(labels=NAMES, output=NAMES[0], ax=first)
        rc.plot.ball(FRAME[[NAMES[4], NAMES[2]]], Y, 1, ax=second)
        titles = "coefficient for class $x^$", "coefficient of $5 to $10", r"coefficient of a\b\$"
        assert plainly_drawn(third) >= {*NAMES, *titles}
    assert_allclose(first.lines[1].get_ydata(), path.coefs[:, 0, 0])


def test_a_legend_of_the_users_own_has_every_name(ax, plainly_drawn):
    rc.path(FRAME, Y, 5).plot(ax=ax).legend()
    for text in list(ax.texts):
        text.remove()
    assert plainly_drawn(ax) >= set(NAMES)


def test_tex_is_given_no_name_unescaped():
    with matplotlib.rc_context({"text.usetex": True}):
        first, second = Figure().subplots(2)
        rc.path(FRAME, LABELS, [0.1], loss="multinomial").plot(
            labels=NAMES, output="$x^$", ax=first
        )
        rc.plot.ball(FRAME[NAMES[:2]], Y, 1, ax=second)
    texts = *first.texts, first.yaxis.label, second.xaxis.label, second.yaxis.label
    assert not any(text.get_usetex() for text in texts)
    assert first.get_legend_handles_labels()[1][:4] == [
        r"\$x\textasciicircum{}\$",
        r"\_hidden",
        r"a\textbackslash{}b\textbackslash{}\$",
        r"\textless{}b\textgreater{}\&",
    ]


def test_html_summaries_escape_names_and_labels():
    tags = [f"<q{j}>" for j in range(6)]
    frame, y = pd.DataFrame(X, columns=tags), np.where(Y > 0, tags[0], tags[1])
    for model in (
        rc.LogisticRegression(class_weight={tags[0]: 2}).fit(frame, y),
        rc.GroupLasso(groups=tags).fit(frame, Y),
        rc.MLPClassifier(3).partial_fit(frame, y, classes=tags[:2]),
        rc.LegendreFeatures().fit(frame),
        rc.SoftImpute().fit(frame),
    ):
        assert "<q" not in estimator_html_repr(model)


@pytest.mark.parametrize("folds", [4, "loo"])
def test_cross_validation_shows_errors_and_both_choices(ax, folds):
    cv = rc.cross_validate(X, Y, 20, cv=folds, eps=0.01)
    assert cv.plot(ax=ax) is ax
    n_folds, mean = cv.scores.shape[1], cv.scores.mean(axis=1)
    se = cv.scores.std(axis=1, ddof=1) / np.sqrt(n_folds)
    assert_allclose(line(ax, f"mean of {n_folds} folds").get_data(), [cv.alphas, mean])
    bars = np.array(ax.collections[0].get_segments())
    assert_allclose(bars[:, :, 1].T, [mean - se, mean + se])
    best = mean.argmin()
    for name, i in ("minimum", best), ("1 s.e.", np.argmax(mean <= (mean + se)[best])):
        assert_array_equal(line(ax, name).get_xdata(), cv.alphas[i])
        assert line(ax, name).get_label().endswith(f" {np.count_nonzero(cv.path[i].coef)} nonzero")
    ticks, counts = counts_on_top(ax)
    assert counts == [np.count_nonzero(rc.solve(X, Y, alpha).coef) for alpha in ticks]


@pytest.mark.parametrize(
    ("mean", "scale"),
    [([3, 2, np.inf, np.nan], "linear"), ([np.nan] * 4, "linear"), ([3, 2, 1e30, np.inf], "log")],
)
def test_scores_that_are_not_finite_are_crossed(ax, mean, scale):
    mean = np.array(mean)
    cv = replace(rc.cross_validate(X, Y, 4, cv=2), mean=mean, se=mean / 10)
    render(cv.plot(ax=ax))
    assert_array_equal(line(ax, "no finite").get_xdata(), cv.alphas[~np.isfinite(mean)])
    assert min(ax.get_xlim()) < cv.alphas[-1] < cv.alphas[0] < max(ax.get_xlim())
    assert ax.get_yscale() == scale
    assert len(ax.get_legend().get_texts()) == (4 if np.isfinite(mean).any() else 1)


def test_one_fold_has_no_bars(ax):
    cv = rc.cross_validate(X, Y, 5, cv="loo", scoring="r2")
    cv.plot(ax=ax)
    assert_array_equal(line(ax, "score").get_ydata(), cv.scores[:, 0])
    assert not ax.collections


def test_bias_and_variance_of_ridge_on_orthogonal_features(ax):
    parts = rc.diagnostics.bias_variance(ORTHOGONAL, ORTHOGONAL @ TRUTH, ALPHAS, noise_variance=99)
    assert parts.plot(ax=ax) is ax
    kept = 1 / (1 + ALPHAS)
    bias, variance = (1 - kept) ** 2 * (TRUTH @ TRUTH), 99 * (6 * kept**2 + 1) / 40
    expected = {"squared bias": bias, "variance": variance, "error": bias + variance + 99}
    for name, values in expected.items():
        assert_allclose(line(ax, name).get_data(), [ALPHAS, values])
    assert_array_equal(line(ax, "noise").get_ydata(), 99)
    assert_array_equal(line(ax, "least").get_xdata(), ALPHAS[np.argmin(bias + variance)])
    assert not ax.collections


def test_resampled_error_has_a_band(ax):
    parts = rc.diagnostics.bias_variance(X, Y, 4, noise_variance=1, n_resamples=5)
    edges = parts.plot(ax=ax).collections[0].get_paths()[0].vertices[:, 1]
    assert set(edges) == {*(parts.error - parts.se), *(parts.error + parts.se)}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("kind", "y"), [("MLPRegressor", Y), ("MLPClassifier", Y > 0)])
@pytest.mark.parametrize("n_earlier", [0, 3])
def test_a_network_shows_its_losses_and_best_epoch(ax, kind, y, n_earlier):
    network = getattr(rc, kind)(hidden_layer_sizes=5, max_iter=6, warm_start=True, random_state=0)
    for _ in range(n_earlier):
        network.partial_fit(X, y, **({"classes": [False, True]} if y.dtype == bool else {}))
    assert network.set_params(early_stopping=True).fit(X, y).plot(ax=ax) is ax
    epochs = np.arange(1, 7 + n_earlier)
    assert_array_equal(line(ax, "training").get_data(), [epochs, network.loss_curve_])
    held_out = epochs[n_earlier:], network.validation_loss_curve_
    assert_array_equal(line(ax, "validation").get_data(), held_out)
    best = network.validation_scores_.index(network.best_validation_score_)
    assert_array_equal(line(ax, "best").get_xdata(), epochs[n_earlier + best])


def test_minimize_shows_what_its_validation_returned(ax):
    seen = []

    def validation(w):
        seen.append(np.sum((w - 0.5) ** 2))
        return seen[-1]

    def squares(w):
        return np.mean((X @ w - Y) ** 2) / 2, X.T @ (X @ w - Y) / 40

    assert rc.minimize(squares, np.zeros(6), 0.01, validation=validation).plot(ax=ax) is ax
    assert_array_equal(line(ax, "validation").get_data(), [np.arange(len(seen)), seen])
    assert_array_equal(line(ax, "least").get_xdata(), np.argmin(seen))


Q = np.array([[2.0, 1], [1, 1]])
BALLS = {
    "l1": ({}, lambda w: np.abs(w).sum(axis=1)),
    "l2": ({"penalty": "l2"}, lambda w: np.hypot(*w.T)),
    "l4": ({"penalty": Lq(4)}, lambda w: (w**4).sum(axis=1) ** 0.25),
    "group": ({"penalty": GroupL2([0, 0])}, lambda w: np.sqrt(2) * np.hypot(*w.T)),
    "nuclear": ({"penalty": "nuclear"}, lambda w: np.hypot(*w.T)),
    "slope": ({"penalty": SLOPE([2, 1])}, lambda w: np.sort(np.abs(w)) @ [1, 2]),
    "factors": ({"penalty_factor": [1, 3]}, lambda w: np.abs(w) @ [1, 3]),
    "standardised": ({"standardize": True}, lambda w: np.abs(w) @ PAIR.std(axis=0)),
    "ellipse": (
        {"penalty": L2(center=[1, 1], matrix=Q)},
        lambda w: np.sqrt(((w - 1) @ Q * (w - 1)).sum(axis=1)),
    ),
}


def touching_contour(ax):
    return ax.collections[-1].get_paths()[0].vertices


@pytest.mark.parametrize(("options", "norm"), BALLS.values(), ids=BALLS)
def test_a_contour_touches_the_ball_at_the_solution(ax, options, norm):
    def loss(w):
        return (Y - w @ PAIR.T).var(axis=1) / 2

    assert rc.plot.ball(PAIR, Y, 1.5, ax=ax, **options) is ax
    outline, solution = ax.patches[0].get_xy(), line(ax, "solution").get_xydata()
    assert_allclose(norm(outline), 1.5)
    assert_allclose(norm(solution), 1.5, rtol=1e-5)
    assert_allclose(loss(solution), loss(outline).min(), rtol=1e-3)
    assert_allclose(loss(touching_contour(ax)), loss(solution)[0], rtol=1e-3)
    least = np.linalg.lstsq(PAIR - PAIR.mean(axis=0), Y, rcond=None)[0]
    assert_allclose(line(ax, "least loss").get_xydata(), [least])


def test_contours_of_another_loss_have_the_best_intercept(ax):
    signs, weights, offset = np.sign(Y + 3 * NOISE - 2), 1 + np.arange(40) % 3, X[:, 5]

    def loss(w):
        def at(b):
            return np.average(np.logaddexp(0, -signs * (PAIR @ w + offset + b)), weights=weights)

        return minimize_scalar(at).fun

    rc.plot.ball(PAIR, signs, 0.5, loss="logistic", sample_weight=weights, offset=offset, ax=ax)
    met = loss(line(ax, "solution").get_xydata()[0])
    assert_allclose([loss(w) for w in touching_contour(ax)[::20]], met, rtol=1e-3)


def test_no_contour_touches_a_slack_ball(ax):
    rc.plot.ball(PAIR, np.exp(Y / 4), 30, loss="poisson", ax=ax)
    assert len(ax.collections) == 1
    assert_allclose(*(line(ax, name).get_xydata() for name in ("solution", "least")), rtol=1e-4)


def test_separable_classes_have_no_point_of_least_loss(ax):
    rc.plot.ball(PAIR, PAIR[:, 0] > 1, 1, loss="logistic", ax=ax)
    assert ax.get_legend_handles_labels()[1] == ["ball of radius 1", "solution"]


def test_the_ball_of_l0_is_the_axes(ax):
    outline = rc.plot.ball(PAIR, Y, 1, penalty="l0", ax=ax).patches[0].get_xy()
    assert_array_equal(outline.prod(axis=1), 0)
    assert (outline.max(axis=0) > [ax.get_xlim()[1], ax.get_ylim()[1]]).all()


@pytest.mark.parametrize(
    ("radius", "factors", "reach"),
    [(1, [1, 0], [1, 50]), (1, [1, np.inf], [1, 0]), (0, None, [0, 0]), (np.inf, None, [50, 50])],
)
def test_flat_and_endless_balls(ax, radius, factors, reach):
    render(rc.plot.ball(PAIR, Y, radius, penalty_factor=factors, ax=ax))
    assert_allclose(ax.patches[0].get_xy().max(axis=0).clip(max=50), reach)
    assert np.abs(ax.axis()).max() < 20


def test_bounds_are_drawn(ax):
    rc.plot.ball(PAIR, Y, 2, bounds=(None, [0.5, np.inf]), ax=ax)
    assert_array_equal(line(ax, "bounds").get_xdata(), 0.5)
    assert line(ax, "solution").get_xdata() == pytest.approx([0.5])


REFUSED = {
    "against must be": lambda path: path.plot("lambda"),
    "labels must be": lambda path: path.plot(labels=-1),
    "labels has 'age'": lambda path: path.plot(labels=["age"]),
    "labels has 6": lambda path: path.plot(labels=[6]),
    "leave output as None": lambda path: path.plot(output=0),
    "output must be one of": lambda path: rc.path(X, X[:, :2], 2).plot(output=2),
    "ax must be one": lambda path: path.plot(ax=Figure().subplots(2)),
    "cv must be a CrossValidation": rc.plot.cross_validation,
    "model must be": rc.plot.training,
    "no curve to draw": lambda path: path[0].plot(),
    "not fitted": lambda path: rc.MLPRegressor().plot(),
    "no epochs": lambda path: rc.MLPRegressor(solver="lbfgs", tol=1e3).fit(X, Y).plot(),
    "two features": lambda path: rc.plot.ball(X, Y, 1),
    "one output": lambda path: rc.plot.ball(PAIR, PAIR, 1),
    "radius must be": lambda path: rc.plot.ball(PAIR, Y, None),
    "a norm or a power": lambda path: rc.plot.ball(PAIR, Y, 1, penalty=L1L2(0.5)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_says_why_and_opens_no_figure(lasso, message):
    before = pyplot.get_fignums()
    with pytest.raises((ValueError, TypeError, NotFittedError), match=message):
        REFUSED[message](lasso)
    assert pyplot.get_fignums() == before


def test_by_default_each_picture_has_its_own_figure(lasso):
    figures = {lasso.plot().figure for _ in range(2)}
    for figure in figures:
        pyplot.close(figure)
    assert len(figures) == 2


@pytest.mark.parametrize("file", PICKLES, ids=lambda file: file.stem)
def test_results_of_every_release_plot(file):
    for stored in pickle.loads(file.read_bytes()).values():
        if not hasattr(stored, "plot"):
            continue
        ax = Figure().subplots()
        if isinstance(stored, rc.Fit) and stored.validation_scores is None:
            with pytest.raises(ValueError, match="no curve to draw"):
                stored.plot(ax=ax)
        else:
            assert stored.plot(ax=ax).get_legend_handles_labels()[1]


def test_a_path_from_before_norms_says_so():
    with pytest.raises(ValueError, match="stored without its norms"):
        pickle.loads(PICKLES[0].read_bytes())["path"].plot("norm")


def test_matplotlib_is_needed_only_to_draw():
    script = (
        "import sys, regcore as rc\n"
        "assert rc.plot.path and not {'matplotlib', 'sklearn'} & set(sys.modules)\n"
        "sys.modules['matplotlib'] = None\n"
        "rc.path([[1.0], [2.0]], [1.0, 3.0]).plot()"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stderr.strip().endswith("regcore's extra 'plot': pip install matplotlib")
