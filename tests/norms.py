"""Each penalty beside its definition: a function of (features x outputs, factors, alpha)."""

import cvxpy as cp
import numpy as np
from scipy.stats import norm

import regcore as rc
from regcore import penalties
from tests import glms


class Berhu(penalties.Penalty):
    """A user's convex penalty: |w| up to 1, and then (w^2 + 1) / 2."""

    def value(self, w, alpha):
        return alpha * np.where(abs(w) <= 1, abs(w), (w * w + 1) / 2)

    def prox(self, v, step, alpha):
        inner = np.sign(v) * np.maximum(abs(v) - step * alpha, 0)
        return np.where(abs(inner) <= 1, inner, v / (1 + step * alpha))

    def conjugate(self, v, alpha):
        return alpha * np.maximum((v / alpha) ** 2 - 1, 0) / 2


class OwnLasso(penalties.Penalty):
    """Its methods return sums, and its conjugate is not always finite."""

    def value(self, w, alpha):
        return alpha * abs(w).sum()

    def prox(self, v, step, alpha):
        return np.sign(v) * np.maximum(abs(v) - step * alpha, 0)

    def conjugate(self, v, alpha):
        return 0 if abs(v).max() <= alpha else np.inf


class Capped(penalties.Penalty):
    """A user's penalty that is not convex: alpha * min(|w|, 1 / 2)."""

    def value(self, w, alpha):
        return alpha * np.minimum(abs(w), 0.5)

    def prox(self, v, step, alpha):
        inner = np.clip(np.sign(v) * np.maximum(abs(v) - step * alpha, 0), -0.5, 0.5)
        cost = (inner - v) ** 2 / 2 + step * self.value(inner, alpha)
        return np.where(step * self.value(v, alpha) < cost, v, inner)


def labels(p):
    """Groups of unequal sizes, in no order."""
    return np.random.default_rng(p).integers(max(2, p // 3), size=p)


def _scaled(w, factors):
    return cp.multiply(factors[:, None], w)


def _groups(p, r):
    def definition(w, factors, alpha):
        u, members = _scaled(w, factors), [labels(p) == label for label in set(labels(p))]
        lengths = sum(np.sqrt(each.sum()) * cp.norm(u[each], "fro") for each in members)
        return alpha * ((1 - r) * lengths + r * cp.sum(cp.abs(u)))

    return penalties.GroupL2(labels(p), r), definition


def _rows(r):
    def definition(w, factors, alpha):
        return alpha * factors @ (r * cp.norm(w, 2, axis=1) + (1 - r) * cp.sum(w**2, axis=1) / 2)

    return penalties.L21(r), definition


def _sorted(w, factors, alpha):
    weights = norm.ppf(1 - 0.05 * np.arange(1, w.size + 1) / w.size)
    return alpha * cp.dotsort(cp.abs(cp.vec(_scaled(w, factors), "C")), weights)


def _entries(function):
    return lambda w, factors, alpha: alpha * cp.sum(_scaled(function(w), factors))


CONVEX = {
    "groups": lambda p: _groups(p, 0.0),
    "sparse_groups": lambda p: _groups(p, 0.4),
    "l21": lambda p: _rows(1.0),
    "l21_ridge": lambda p: _rows(0.6),
    "nuclear": lambda p: (penalties.Nuclear(), lambda w, f, a: a * cp.normNuc(_scaled(w, f))),
    "slope": lambda p: (penalties.SLOPE(), _sorted),
    "lq": lambda p: (penalties.Lq(1.25), _entries(lambda w: cp.abs(w) ** 1.25)),
    "lq_steep": lambda p: (penalties.Lq(3), _entries(lambda w: cp.abs(w) ** 3)),
    "berhu": lambda p: (Berhu(), _entries(lambda w: cp.abs(w) + cp.pos(cp.abs(w) - 1) ** 2 / 2)),
    "own_lasso": lambda p: (OwnLasso(), _entries(cp.abs)),
}
UNBOUNDED = "nuclear", "slope"


def _mcp(t, a):
    return np.where(t <= 3 * a, a * t - t * t / 6, 1.5 * a * a)


def _scad(t, a):
    middle = (2 * 3.7 * a * t - t * t - a * a) / (2 * 2.7)
    return np.select([t <= a, t <= 3.7 * a], [a * t, middle], 4.7 * a * a / 2)


# Each with its value at a size and an alpha.
CONCAVE = {
    "mcp": (penalties.MCP(), _mcp),
    "scad": (penalties.SCAD(), _scad),
    "half": (penalties.Lq(0.5), lambda t, a: a * t**0.5),
    "lq": (penalties.Lq(0.8), lambda t, a: a * t**0.8),
    "capped": (Capped(), lambda t, a: a * np.minimum(t, 0.5)),
}


def problem(name, n, p, n_targets=1, seed=0, **options):
    """As in `glms`, with a column for each of several targets."""
    X, y = glms.problem(name, n, p, seed, **options)
    rng = np.random.default_rng(seed)
    signals = (X[:, :4] - X[:, :4].mean(axis=0)) @ rng.standard_normal((min(p, 4), n_targets - 1))
    others = [glms.response(name, signal / (signal.std() or 1), rng) for signal in signals.T]
    return X, np.column_stack([y, *others]) if others else y


def top(X, y, **options):
    return rc.path(X, y, 1, **options).alphas[0]
