"""Oracles for subsets that try them all, and ways to steer the search for a proof."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize

from regcore._subsets import _branching, _proof, _squares
from tests import glms

TREES = {"leaps": _branching.ByLeaps, "perspective": _branching.ByPerspective}
each_tree = pytest.mark.parametrize("tree", TREES)


class Squares:
    """Least squares with a ridge, as |target - columns @ w|^2 / 2, under any of the keywords."""

    def __init__(self, X, y, ridge=0.0, *, fit_intercept=True, **options):
        self.X, self.y, self.ridge, self.options = X, y, ridge, options
        weights, offset, self.factors, scales = glms._settings(X, **options)
        self.fit_intercept, self.p, y = fit_intercept, X.shape[1], y - offset[:, 0]
        sizes = np.sqrt(weights @ X**2)
        if fit_intercept:
            X, y = X - weights @ X, y - weights @ y
        X = X * np.sqrt(weights)[:, None]
        X[:, np.linalg.norm(X, axis=0) <= 1e-13 * sizes] = 0
        roots = np.sqrt(ridge * np.nan_to_num(self.factors, posinf=0)) * scales
        columns = np.vstack([X, np.diag(roots)]) if ridge else X
        lengths = np.linalg.norm(columns, axis=0)
        self.columns = columns / np.where(lengths, lengths, 1)
        self.target = np.r_[y * np.sqrt(weights), np.zeros(len(columns) - len(y))]
        self.null = self.target @ self.target / 2

    def losses(self, subsets):
        """Of subsets of one size, whose columns may be dependent."""
        subsets = np.array(list(subsets), int)
        bases, values, _ = np.linalg.svd(self.columns.T[subsets].swapaxes(1, 2), False)
        parts = (self.target @ bases) * (values > 1e-10)
        return np.square(self.target - (bases @ parts[..., None])[..., 0]).sum(axis=1) / 2

    def best(self, k, include=()):
        """The least loss with at most k features, and a subset that has it."""
        others = [j for j in range(self.p) if j not in include]
        chosen = itertools.combinations(others, min(k, self.p) - len(include))
        subsets = [[*include, *each] for each in chosen]
        losses = self.losses(subsets)
        return losses.min(), sorted(subsets[losses.argmin()])

    def least_by_size(self, most):
        """For 0 to `most` independent columns. Each in turn is dropped from the Gram or eliminated.

        This reaches a million subsets, where `best` reaches thousands.
        """
        joined = np.column_stack([self.columns, self.target])
        stacks = [(joined.T @ joined)[None]] + [np.empty((0, self.p + 1, self.p + 1))] * (most - 1)
        least = np.r_[self.null, np.full(most, np.inf)]
        for _ in range(self.p):
            for size in range(most, 0, -1):
                grams = stacks[size - 1]
                corners = grams[:, -1, -1] - grams[:, 0, -1] ** 2 / grams[:, 0, 0]
                least[size] = corners.min(initial=2 * least[size]) / 2
                if size < most:
                    update = grams[:, 1:, :1] * (grams[:, :1, 1:] / grams[:, :1, :1])
                    stacks[size] = np.vstack([stacks[size][:, 1:, 1:], grams[:, 1:, 1:] - update])
            stacks[0] = stacks[0][:, 1:, 1:]
        return least

    def with_each_added(self, subset):
        """The loss of an independent subset, and that with each column added in turn."""
        basis = np.linalg.qr(self.columns[:, subset])[0]
        residual = self.target - basis @ (self.target @ basis)
        rooms = 1 - np.square(basis.T @ self.columns).sum(axis=0)
        gains = (residual @ self.columns) ** 2 / np.where(rooms > 1e-10, rooms, np.inf)
        return residual @ residual / 2, (residual @ residual - gains) / 2

    def best_neighbour(self, subset, alpha, most=np.inf):
        """The least L0 objective that is one addition, removal or swap away, or none."""
        prices, least = np.where(self.factors < np.inf, alpha, 1) * self.factors, np.inf
        subset = np.union1d(subset, np.flatnonzero(self.factors == 0))
        is_priced = self.factors[subset] > 0
        for kept in subset, *(subset[subset != j] for j in subset[is_priced]):
            loss, added = self.with_each_added(kept)
            if np.count_nonzero(self.factors[kept]) < most:
                loss = min(loss, (added + prices).min())
            least = min(least, loss + prices[kept].sum())
        return least

    def at(self, fit, alpha=0.0):
        assert self.fit_intercept or fit.intercept == 0
        arguments = self.X, self.y, fit.coef, fit.intercept, alpha, self.ridge
        return objective("squared", *arguments, **self.options)


def objective(name, X, y, coef, intercept, alpha, ridge=0.0, **options):
    """The mean loss, plus alpha for each nonzero and the ridge, both times the feature's factor."""
    factors = glms._settings(X, **options)[2]
    count = factors[np.nonzero(np.atleast_2d(coef))[1]].sum()
    return glms.objective(name, X, y, coef, intercept, ridge, 0.0, **options) + alpha * count


def least_on(name, X, y, is_used, ridge=0.0, bounds=(-np.inf, np.inf), **options):
    """SciPy's least loss plus ridge over the coefficients of a mask, and an intercept."""
    is_used = np.atleast_2d(is_used)
    weights, offset, factors, scales = glms._settings(X, **options)
    (outputs, features), width = np.nonzero(is_used), len(is_used)
    columns = np.column_stack([X[:, features], np.ones((len(X), width))])
    places = np.eye(width)[np.r_[outputs, np.arange(width)]]
    ridges = np.r_[ridge * factors[features] * scales[features] ** 2, np.zeros(width)]

    def rows(eta):
        return glms.row_losses(name, y, eta if width > 1 else eta[:, 0])

    def value_and_gradient(w):
        eta = columns @ (w[:, None] * places) + offset
        slopes = np.array([rows(eta + step) - rows(eta - step) for step in 1e-6 * np.eye(width)])
        gradient = ((slopes * weights / 2e-6) @ columns * places.T).sum(axis=0)
        return weights @ rows(eta) + ridges @ w**2 / 2, gradient + ridges * w

    reach = np.inf if options.get("fit_intercept", True) else 0
    limits = [np.broadcast_to(side, X.shape[1])[features] for side in bounds]
    return optimize.minimize(
        value_and_gradient,
        np.zeros(len(ridges)),
        jac=True,
        bounds=[*zip(*limits, strict=True), *[(-reach, reach)] * width],
        options={"ftol": 1e-13, "gtol": 1e-8},
    ).fun


def hard(n, p, seed=0):
    """Correlated columns, and a faint signal in all of them: so many subsets nearly tie."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + rng.standard_normal((n, 3)) @ rng.standard_normal((3, p)) / 2
    return X, X @ rng.standard_normal(p) / p**0.5 + rng.standard_normal(n)


def leave_to_tree(monkeypatch, tree):
    """Have `best_subset` start from the first k features, with this tree and no local search."""
    both = _proof.Proof._trees

    def keep(search, subset, prices, most, *_):
        first = np.flatnonzero(np.isfinite(prices))[:most].astype(np.intc)
        return _squares.Found(subset if len(subset) else first, 1.0, 1, True)

    def one(*arguments):
        return [each for each in both(*arguments) if isinstance(each, TREES[tree])]

    monkeypatch.setattr(_proof.Proof, "_trees", one)
    monkeypatch.setattr(_proof, "_MOST_IDLE_RESTARTS", 0)
    monkeypatch.setattr(_squares.LeastSquares, "improve", keep)


def shorten_turns(monkeypatch, budget):
    """Have a tree hand back its open nodes after this much counted work."""
    monkeypatch.setattr(_branching, "_FIRST_BUDGET", budget)
    monkeypatch.setattr(_branching, "_USUAL_BUDGET", budget)
    monkeypatch.setattr(_branching, "_BUDGET_PER_NODE", 0)


def stop_clock(monkeypatch, n_readings=None):
    """Give the proof a clock that ticks when read, and then runs out even on a limit of inf."""
    ticks = itertools.islice(itertools.count(0, 1e-3), n_readings)
    monkeypatch.setattr(_proof, "time", SimpleNamespace(perf_counter=lambda: next(ticks, np.inf)))
