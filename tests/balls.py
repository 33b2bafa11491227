"""Each norm that has a ball, beside its definition, and the least loss in the ball."""

import cvxpy as cp
import numpy as np
import pytest

from regcore.penalties import L21, SLOPE, GroupL2, Lq, Nuclear
from tests import glms

KEYWORDS = "sample_weight", "offset", "penalty_factor", "bounds", "fit_intercept", "standardize"
each_norm = pytest.mark.parametrize("penalty", ["l1", "l2"])


NORMS = {
    "l1": lambda w, factors: cp.sum(factors @ cp.abs(w)),
    "l2": lambda w, factors: cp.norm(cp.multiply(np.sqrt(factors)[:, None], w), "fro"),
}


def norm_of(norm, X, coef, **options):
    _, _, factors, scales = glms._settings(X, **options)
    return norm((np.atleast_2d(coef) * scales).T, np.where(factors < np.inf, factors, 0)).value


GROUPS, SORTED_WEIGHTS = np.array([0, 1, 2, 0, 1, 3, 0, 2]), np.linspace(2, 0.5, 8)


def group_norm(w, _):
    return sum(np.sum(g == GROUPS) ** 0.5 * cp.norm(w[g == GROUPS], "fro") for g in range(4))


OTHER_BALLS = {
    "group": (GroupL2(GROUPS), group_norm),
    "sparse group": (
        GroupL2(GROUPS, l1_ratio=0.3),
        lambda w, f: 0.7 * group_norm(w, f) + 0.3 * cp.sum(cp.abs(w)),
    ),
    "l21": (L21(), lambda w, _: cp.sum(cp.norm(w, axis=1))),
    "frobenius": (L21(0), NORMS["l2"]),
    "nuclear": (Nuclear(), lambda w, _: cp.normNuc(w)),
    "slope": (
        SLOPE(SORTED_WEIGHTS),
        lambda w, _: cp.dotsort(cp.abs(w), np.repeat(SORTED_WEIGHTS, w.shape[1])),
    ),
    "l1.5": (Lq(1.5), lambda w, _: cp.pnorm(cp.vec(w, "F"), 1.5)),
    "l3": (Lq(3), lambda w, _: cp.pnorm(cp.vec(w, "F"), 3)),
}
each_other_ball = pytest.mark.parametrize(
    ("penalty", "norm"), OTHER_BALLS.values(), ids=OTHER_BALLS
)


def with_outputs(name):
    X, y = glms.problem(name.removesuffix(" targets"), 40, 8)
    return X, np.column_stack([y, X[:, 0] - y, np.sin(y)]) if name.endswith("targets") else y


def least_loss(name, X, y, norm, radius, **options):
    """cvxpy's minimum. `norm` takes scaled coefficients, by (feature, output), and the factors."""

    def ball(w, factors, _):
        return cp.transforms.indicator([norm(w, factors) <= radius])

    return loss_of(name, X, y, *glms.minimiser(name, X, y, 0, ball, **options), **options)


def loss_of(name, X, y, coef, intercept, penalty_factor=None, **options):
    return glms.objective(name, X, y, coef, intercept, 0.0, **options)
