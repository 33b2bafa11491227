"""Badly scaled, rank-deficient and tiny problems: no crash, no hang, and no gap below the error.

python -m tests.sweeps.random_problems FIRST_SEED COUNT

The true error is measured in extended precision, from the best point known: that of a fit with no
tolerance, or for some problems cvxpy's, or any on the line from the fit to that. Each fault is
printed with its seed.
"""

import faulthandler
import re
import signal
import sys
import traceback
import warnings
from collections import Counter
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import regcore as rc
from tests import glms, norms
from tests.storages import snapshot
from tests.sweeps.catalogue import BALLS, CONVEX, PENALTIES, STORAGES

# Of processor time. A loop that heeds no signal ends the process, after ten times as long.
SECONDS_FOR_A_HANG = 30
# cvxpy takes most of the time, so it gets only some of the problems, and small ones.
CVXPY_EVERY, MOST_FOR_CVXPY = 5, 2000
# Code in Python is slow to call, so it is drawn less often. Any other name has odds of 1.
ODDS = {"squared": 3, "logistic": 2, "l1": 4, "l2": 4} | dict.fromkeys(
    ["log_cosh", "berhu", "own_lasso", "concave_capped"], 0.25
)


def pick(rng, names):
    odds = np.array([ODDS.get(name, 1) for name in names])
    return rng.choice(list(names), p=odds / odds.sum())


def draw_matrix(rng):
    tiny, small, large = rng.integers(1, 7, 2), rng.integers(4, 40, 2), rng.integers(40, 300, 2)
    n, p = (tiny, small, large)[rng.choice(3, p=[0.3, 0.66, 0.04])]
    X = rng.standard_normal((n, p)) + rng.choice([0, 0, 1, 30]) * rng.standard_normal((n, 1))
    if rng.random() < 0.15:
        rank = rng.integers(1, min(n, p) + 1)
        X = X[:, :rank] @ rng.integers(-2, 3, (rank, p)) + 10 ** rng.uniform(-9, -3) * X
    X = X.round() if rng.random() < 0.2 else X
    X *= rng.random((n, p)) < rng.choice([1, 1, 0.5, 0.15])
    trend = X[:, :4] @ rng.standard_normal(min(p, 4))
    trend = (trend - trend.mean()) / (trend.std() or 1)
    if rng.random() < 0.2:
        X += 10 ** rng.uniform(0, 8, p) * (rng.random(p) < 0.5)
    X *= 10 ** (rng.choice([0, 0, 2, 6]) * rng.uniform(-1, 1, p))
    X *= 10 ** (rng.choice([0, 0, 0, 8, 30]) * rng.uniform(-1, 1))
    for j in rng.integers(p, size=rng.choice([0, 0, 1, 3])):
        X[:, j] = (0, 0.1, X[:, 0], -2 * X[:, -1])[rng.integers(4)]
    if rng.random() < 0.1:
        X[n // 2 :] = X[: n - n // 2]
    return X, trend


def draw_target(rng, loss, trend):
    n, trend = len(trend), rng.choice([0, 1, 1, 5]) * trend
    if loss in glms.CLASSIFIERS:
        count = 3 if loss == "multinomial" else 2
        y = (np.outer(trend, np.arange(count)) + rng.gumbel(size=(n, count))).argmax(axis=1)
        y[:count] = np.arange(count)[:n]
        return y
    y = [glms.response(loss, trend, rng) for _ in range(rng.choice([1, 1, 1, 3]))]
    y = np.column_stack(y) * 1.0 if len(y) > 1 else y[0] * 1.0
    if loss == "squared" and rng.random() < 0.2:
        y = (trend + 0 * y.T).T + rng.choice([0, 1e6])
    return y * 10 ** (rng.choice([0, 0, 3, 9 if loss == "squared" else 5]) * rng.uniform(-1, 1))


def draw_options(rng, X, y, loss, kind):
    (n, p), sizes = X.shape, 1 / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    weights = rng.integers(0, 5, n) * 1.0 if rng.random() < 0.5 else 10 ** rng.uniform(5, 11, n)
    weights[:3] += 1
    factors = rng.choice([1, 1, 0.01, 30, np.inf, 1 if loss == "hinge" else 0], p)
    lower, upper = rng.choice([-np.inf, -0.2, 0], p), rng.choice([np.inf, 0.3, 0], p)
    choices = {
        "sample_weight": weights,
        "offset": rng.standard_normal((n, 3) if loss == "multinomial" else y.shape),
        "penalty_factor": factors,
        "fit_intercept": False,
        "standardize": True,
    }
    if loss != "hinge" and kind not in norms.UNBOUNDED:
        choices["bounds"] = lower * sizes, upper * sizes
    return {name: value for name, value in choices.items() if rng.random() < 0.25}


@dataclass
class Case:
    """`effort` is any keyword that stops a fit early, where a gap has most to prove."""

    rng: np.random.Generator
    task: str
    loss: str
    kind: str
    storage: str
    X: np.ndarray
    y: np.ndarray
    options: dict
    effort: dict

    @classmethod
    def draw(cls, seed):
        rng = np.random.default_rng(seed)
        task = rng.choice(list(TASKS), p=[0.5, 0.18, 0.16, 0.1, 0.03, 0.03])
        loss, kind = pick(rng, glms.LOSSES), pick(rng, BALLS if task == "ball" else PENALTIES)
        loss, kind = ("squared", "l1") if task in ("subset", "pursuit") else (loss, kind)
        kind = "l2" if loss == "hinge" else kind
        (X, trend), storage = draw_matrix(rng), rng.choice([*STORAGES, "float32"])
        loss = "logistic" if loss == "multinomial" and len(X) < 3 else loss
        if storage == "float32":
            X = X.clip(-1e38, 1e38).astype(np.float32).astype(float)
        y = draw_target(rng, loss, trend)
        effort = [{}, {}, {}, {"max_iter": 1}, {"max_iter": 3}, {"tol": 0.03}, {"tol": 1e-11}]
        options = draw_options(rng, X, y, loss, kind)
        return cls(rng, task, loss, kind, storage, X, y, options, rng.choice(effort))

    def __str__(self):
        words = self.task, self.loss, self.kind, self.storage, self.X.shape, *self.options
        return " ".join(map(str, [*words, self.effort]))

    def call(self, function, *arguments, **options):
        """Also checks that nothing is changed, and that a fit warns if it stops short."""
        X = STORAGES.get(self.storage, np.float32)(self.X)
        before = snapshot(X), snapshot((self.y, options))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("error")
            warnings.simplefilter("always", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The least populated class")
            result = function(X, self.y, *arguments, **options)
        assert (snapshot(X), snapshot((self.y, options))) == before, "an input changed"
        if function is not rc.cross_validate:
            assert np.all(result.converged) != bool(caught), "the warning and `converged` differ"
        return result

    def fit(self, function, *arguments, **options):
        penalty, loss = PENALTIES[self.kind](self.X.shape[1])[0], glms.LOSSES[self.loss]
        options = self.options | self.effort | options
        return self.call(function, *arguments, loss=loss, penalty=penalty, **options)

    def objective(self, coef, intercept, alpha):
        X, definition = self.X.astype(np.longdouble), PENALTIES[self.kind](self.X.shape[1])[1]
        y = self.y if self.loss in glms.CLASSIFIERS else self.y.astype(np.longdouble)
        options = self.options | {"sample_weight": self.weights()}
        # Large means would cost even extended precision its last digits.
        X, intercept = X - X[0], intercept + np.atleast_2d(coef) @ X[0]
        if self.loss == "multinomial":
            intercept -= intercept.mean()
        with np.errstate(all="ignore"):
            return glms.objective(self.loss, X, y, coef, intercept, alpha, definition, **options)

    def weights(self):
        return self.options.get("sample_weight", np.ones(len(self.y))).astype(np.longdouble)

    def penalty(self, coef):
        """At an alpha of 1, as the objective of a perfect fit."""
        X, options = self.X.astype(np.longdouble), self.options | {"offset": None}
        definition, y = PENALTIES[self.kind](X.shape[1])[1], X @ np.atleast_2d(coef).T + 0
        return glms.objective("squared", X, y, coef, 0, 1.0, definition, **options)

    def rivals(self, fit):
        """Feasible points that may be better than the fit, at its alpha."""
        limits = {"tol": 0, "max_iter": 60}
        finer = self.fit(rc.solve, fit.alpha, **limits)
        yield finer.coef, finer.intercept
        if self.X.size > MOST_FOR_CVXPY or self.rng.integers(CVXPY_EVERY):
            return
        definition = PENALTIES[self.kind](self.X.shape[1])[1]
        try:
            coef, intercept = glms.minimiser(
                self.loss, self.X, self.y, fit.alpha, definition, **self.options
            )
        except KeyboardInterrupt:
            raise
        except BaseException:  # Clarabel's panics derive from nothing narrower.
            TALLY["cvxpy found no point"] += 1
            return
        TALLY["cvxpy found a point"] += 1
        for share in np.longdouble([1, 0.3, 1e-2, 1e-4]):
            yield (
                fit.coef + share * (coef - fit.coef),
                fit.intercept + share * (intercept - fit.intercept),
            )


TALLY = Counter()


def check_gap(fit, own, others, noise=0.0):
    """`own` is the fit's true objective, and `others` are those of feasible points."""
    # The reported objective must be as near, but for rounding in the loss itself.
    error = max(own, fit.objective * (1 - 1e-13)) - np.nanmin([own, *others])
    TALLY["gaps checked"] += 1
    short = float(error - fit.gap)
    rounding = 2e-15 * own + 1e-9 * fit.gap + noise
    assert short <= rounding, f"gap {fit.gap:.3g} of {own:.3g} is {short:.3g} short"


def check_fit(case, fit):
    assert np.isfinite(fit.coef).all(), "coef is not finite"
    assert np.isfinite(fit.intercept).all(), "the intercept is not finite"
    lower, upper = case.options.get("bounds", (-np.inf, np.inf))
    assert np.all((lower <= fit.coef) & (fit.coef <= upper)), "coef is out of bounds"
    is_excluded = case.options.get("penalty_factor", np.ones(case.X.shape[1])) == np.inf
    assert not fit.coef[..., is_excluded].any(), "an excluded feature is chosen"
    if not case.effort:
        TALLY["fits at the defaults that " + ("converged" if fit.converged else "warned")] += 1
    alpha = fit.alpha if fit.radius is None else 0.0
    own = case.objective(fit.coef, fit.intercept, alpha)
    # The other losses subtract terms of about 1, even where the null model is perfect.
    null = max(case.objective(0 * fit.coef, 0, 0.0), float(case.loss != "squared"))
    if fit.converged:
        slack = 1e-5 * own + 1e-12 * null + np.nan_to_num(fit.gap)
        assert abs(own - fit.objective) <= slack, f"objective {fit.objective:.9g}, not {own:.9g}"
    if case.kind not in CONVEX or not np.isfinite(fit.alpha):
        return
    points = case.rivals(fit)
    if fit.radius is not None:
        points = [(into_ball(case, coef, fit.radius), intercept) for coef, intercept in points]
    noise = null * (1e-30 if case.loss == "squared" else 1e-18)
    if case.loss == "squared" and "offset" in case.options:
        # The rounding of y - offset changes the problem itself.
        noise += 2e-16 * abs(case.y).max() * np.sqrt(2 * own)
    check_gap(fit, own, [case.objective(*point, alpha) for point in points], noise)


def norm_of(case, coef):
    scale, degree = BALLS[case.kind]
    return (case.penalty(coef) / scale) ** (1 / degree)


def into_ball(case, coef, radius):
    is_free = case.options.get("penalty_factor", np.ones(case.X.shape[1])) == 0
    norm = norm_of(case, coef) * (1 + 1e-15)
    return coef if norm <= radius else np.where(is_free, coef, coef * (radius / norm))


def draw_alpha(case):
    share = 10 ** case.rng.choice([0.1, 0, -0.5, -1, -1, -2, -3, -6, -12])
    return case.fit(rc.path, 1).alphas[0] * share


def solve(case):
    alpha = 0.0 if case.loss != "hinge" and case.rng.random() < 0.06 else draw_alpha(case)
    check_fit(case, case.fit(rc.solve, alpha))


def path(case):
    result = case.fit(rc.path, 8)
    assert np.all(np.isfinite(result.alphas) & (result.alphas > 0)), "the grid is not finite"
    with warnings.catch_warnings(action="error"):
        assert not (result.df < -1e-6).any(), "df is negative"
    check_fit(case, result[case.rng.integers(8)])


def ball(case):
    near = case.fit(rc.solve, draw_alpha(case))
    radius = float(norm_of(case, near.coef) or 1) * case.rng.choice([0, 0.5, 1, 1, 100, np.inf])
    fit = case.fit(rc.solve, radius=radius)
    assert norm_of(case, fit.coef) <= radius * (1 + 1e-9), "coef is outside the ball"
    check_fit(case, fit)


def folds(case):
    cv = "loo" if case.rng.random() < 0.4 else 3
    result = case.fit(rc.cross_validate, 6, cv=cv)
    assert np.isfinite(result.mean[result.index_min]), "the best score is not finite"
    check_fit(case, result.best)


def subset(case):
    case.X, case.y = case.X[:, :9], case.y.reshape(len(case.y), -1)[:, 0]
    for name in "penalty_factor", "bounds", "offset":
        case.options.pop(name, None)
    k, p = int(case.rng.integers(1, 4)), case.X.shape[1]
    fit = case.call(rc.best_subset, k, **case.options)
    assert np.count_nonzero(fit.coef) <= k, "too many features"
    shares = np.float64(case.weights() / case.weights().sum())
    centring = shares * case.options.get("fit_intercept", True)
    means, level = centring @ case.X, centring @ case.y
    columns = np.sqrt(shares)[:, None] * (case.X - means)
    lengths = np.linalg.norm(columns, axis=0)
    lengths[lengths <= 1e-14 * abs(means)] = np.inf
    others = []
    for chosen in map(list, combinations(range(p), min(k, p))):
        coef, A = np.zeros(p), columns[:, chosen] / lengths[chosen]
        coef[chosen] = np.linalg.lstsq(A, np.sqrt(shares) * (case.y - level), 1e-11)[0]
        coef /= lengths
        others.append(case.objective(coef, level - means.astype(np.longdouble) @ coef, 0.0))
    noise = 1e-30 * case.objective(0 * fit.coef, 0, 0.0)
    check_gap(fit, case.objective(fit.coef, fit.intercept, 0.0), others, noise)


def pursuit(case):
    planted = case.rng.standard_normal(case.X.shape[1]) * (case.rng.random(case.X.shape[1]) < 0.3)
    case.y = case.X @ planted
    size = np.linalg.norm(case.y)
    sigma = size * case.rng.choice([0, 1e-3, 0.3])
    fit = case.call(rc.basis_pursuit, sigma, **case.effort)
    miss = np.linalg.norm(case.y - case.X.astype(np.longdouble) @ fit.coef)
    assert miss <= sigma + 1e-9 * size, f"the residual is {miss:.3g}, and sigma {sigma:.3g}"
    if sigma:
        finer = case.call(rc.basis_pursuit, sigma * (1 - 1e-9), tol=0, max_iter=60)
        known = abs(finer.coef).sum(), abs(planted).sum() * (1 - sigma / size) * (1 + 1e-12)
        check_gap(fit, abs(fit.coef).sum(), known)


TASKS = {task.__name__: task for task in (solve, path, ball, folds, subset, pursuit)}


def time_out(*_):
    raise TimeoutError


def run(seed):
    case = Case.draw(seed)
    signal.setitimer(signal.ITIMER_PROF, SECONDS_FOR_A_HANG)
    faulthandler.dump_traceback_later(10 * SECONDS_FOR_A_HANG, exit=True)
    try:
        TASKS[case.task](case)
    except Exception as error:
        origin = traceback.extract_tb(error.__traceback__)[-1]
        is_raised = type(error) is ValueError and origin.line.startswith("raise")
        if is_raised and re.search("regcore|model_selection", origin.filename):
            TALLY["refused: " + re.sub(r"[\d.e+-]*\d", "#", str(error))[:70]] += 1
            return
        TALLY["faults"] += 1
        print(f"{seed}: {case}: {error!r} at {origin.name}:{origin.lineno}", flush=True)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    signal.signal(signal.SIGPROF, time_out)
    for seed in range(first, first + count):
        print(seed, end="\r", file=sys.stderr)
        run(seed)
    print(*(f"{number:6} {name}" for name, number in sorted(TALLY.items())), sep="\n")
    sys.exit(bool(TALLY["faults"]))
