"""The extreme curvatures of the objective, before and after the penalty."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from regcore._axes import Axes
from regcore._columns import Columns
from regcore._matrix import check_memory
from regcore._results import Result
from regcore._validation import EPSILON, Floats, check_number
from regcore.diagnostics._shared import exported, problem_for
from regcore.penalties import Penalty
from regcore.solvers._squared import SquaredRun

# The relative accuracy of an eigenvalue that is found by iteration.
_TOLERANCE = 1e-12


@exported
@dataclass(frozen=True, eq=False, repr=False)
class Conditioning(Result):
    """The extreme eigenvalues of the Hessian: of the mean loss (before), and the objective (after).

    Attributes:
        alpha: The penalty's strength.
        rank: Of the loss's Hessian, which has a side of `n_features`.
        n_features: Those that are not excluded.
        strong_convexity_before, strong_convexity_after: The least eigenvalue.
        smoothness_before, smoothness_after: The greatest.
    """

    alpha: float
    rank: int
    n_features: int
    strong_convexity_before: float
    strong_convexity_after: float
    smoothness_before: float
    smoothness_after: float

    @property
    def condition_number_before(self) -> float:
        """The square of the centred X's own; infinite if the Hessian is singular."""
        return _ratio(self.smoothness_before, self.strong_convexity_before)

    @property
    def condition_number_after(self) -> float:
        """That of the Hessian with the penalty."""
        return _ratio(self.smoothness_after, self.strong_convexity_after)

    def __repr__(self) -> str:
        lines = [
            f"Conditioning at alpha {self.alpha:.4g}: rank {self.rank} of {self.n_features}",
            f"  {'':16}{'before':>13}{'after':>13}",
        ]
        for name in "condition_number", "strong_convexity", "smoothness":
            before, after = getattr(self, f"{name}_before"), getattr(self, f"{name}_after")
            lines.append(f"  {name.replace('_', ' '):16}{before:13.5g}{after:13.5g}")
        return "\n".join(lines)


def _ratio(greatest: float, least: float) -> float:
    return greatest / least if least else math.inf


def conditioning(
    X: Any,
    alpha: float = 1.0,
    *,
    penalty: str | Penalty = "l2",
    sample_weight: ArrayLike | None = None,
    penalty_factor: ArrayLike | None = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    n_threads: int | None = None,
) -> Conditioning:
    """The condition number and strong-convexity constant, before and after the penalty.

    With the intercept minimised out, the mean squared loss has the Hessian G: the weighted mean of
    xx' over the centred rows. The penalty's quadratic part w'Qw / 2 makes that G + alpha Q. An L1
    part adds no curvature, so for the lasso nothing changes.

    The arguments are those of `regcore.solve`. Excluded features are left out. With `standardize`,
    the Hessian is that in the coefficients of the standardised columns.
    """
    alpha = check_number("alpha", alpha)
    problem = problem_for(
        X,
        penalty=penalty,
        sample_weight=sample_weight,
        penalty_factor=penalty_factor,
        fit_intercept=fit_intercept,
        standardize=standardize,
        n_threads=n_threads,
    )
    l1_ratio = getattr(problem.penalty, "l1_ratio", None)
    if l1_ratio is None or not problem.penalty._is_elastic_net():
        raise ValueError(f"penalty must be L1, L2 or L1L2, not {penalty!r}")
    factors = np.ones(problem.n_features) if problem.factors is None else problem.factors
    features = np.flatnonzero(factors < np.inf).astype(np.intc)
    if not len(features):
        raise ValueError("penalty_factor excludes every feature")
    added = alpha * (1 - l1_ratio) * factors[features]
    plain = problem.with_penalty("l2").replace(factors=np.where(factors < np.inf, 1.0, np.inf))
    with problem.threads as team:
        run = SquaredRun(plain, team)
        run.problem.check_faint_features(run.design, 0.0)
        values = Axes(run, math.inf).eigenvalues
        least = float(values[-1]) if len(values) == len(features) else 0.0
        greatest = float(values.max(initial=0))
        columns = problem.columns(run.design, features, team)
        if problem.matrix is not None and added.any():
            roots = np.sqrt(added)
            matrix = problem.matrix[np.ix_(features, features)] * roots * roots[:, None]
            after = _extremes(columns.gram() + matrix)
            after = max(after[0], least, _extremes(matrix)[0]), after[1]
        elif added.min() == added.max():
            after = least + added[0], greatest + added[0]
        elif columns.size <= columns.n_rows + 1:
            after = _extremes(columns.gram() + np.diag(added))
            after = max(after[0], least + added.min()), after[1]
        else:
            after = _least_if_wide(columns, added, fit_intercept), _greatest_if_wide(columns, added)
    return Conditioning(
        alpha, len(values), len(features), least, float(after[0]), greatest, float(after[1])
    )


def _extremes(hessian: Floats) -> tuple[float, float]:
    """The least eigenvalue, or 0 if it is lost in rounding, and the greatest."""
    check_memory(40 * hessian.size, f"a Hessian of {len(hessian):,} features")
    greatest = float(np.linalg.eigvalsh(hessian)[-1])
    if hessian.diagonal().min() <= 0:
        return 0.0, greatest
    # The inverse of the scaled matrix gives the least one however unequal the scales are.
    gains = 1 / np.sqrt(hessian.diagonal())
    values, axes = np.linalg.eigh(hessian * gains * gains[:, None])
    if values[0] <= 4 * len(values) * EPSILON * values[-1]:
        return 0.0, greatest
    root = axes * gains[:, None] / np.sqrt(values)
    return 1 / float(np.linalg.eigvalsh(root.T @ root)[-1]), greatest


def _greatest_if_wide(columns: Columns, added: Floats) -> float:
    """Of G + diag(added), by Lanczos iteration."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    scale = (columns.norms**2 + added).max()

    def multiply(w: Floats) -> Floats:
        product: Floats = columns.transposed_times(columns.times(w[None]) * columns.weights)[0]
        return np.asarray((product + added * w) / scale)

    hessian = LinearOperator((columns.size, columns.size), matvec=multiply, dtype=np.float64)
    start = np.random.default_rng(0).standard_normal(columns.size)
    (value,) = eigsh(hessian, 1, which="LA", v0=start, tol=_TOLERANCE, return_eigenvectors=False)
    return float(scale * value)


def _least_if_wide(columns: Columns, added: Floats, fit_intercept: bool) -> float:
    """Of T'T + diag(added), where T is the columns times the root weights, and has n rows.

    Some combination of any n + 1 columns is zero, so the eigenvalue lies among the n + 1 least
    entries of `added`. Below the other entries, a shift is an eigenvalue if it makes the Schur
    complement on those n + 1 singular, and that needs only matrices of side n.
    """
    from scipy.optimize import brentq

    n_rows = columns.n_rows
    softest = np.argsort(added, kind="stable")[: n_rows + 1]
    low, high = float(added[softest[0]]), float(added[softest[-1]])
    if high - low <= _TOLERANCE * high:
        return low
    soft_columns, mean = columns.dense(softest), columns.roots * fit_intercept
    others = added.copy()
    others[softest] = np.inf

    def excess(shift: float) -> float:
        kernel = columns.row_gram(1 / (others - shift))
        kernel -= np.outer(mean, mean @ kernel)
        kernel -= np.outer(kernel @ mean, mean)
        values, axes = np.linalg.eigh(kernel)
        root = soft_columns @ axes / np.sqrt(1 + np.maximum(values, 0))
        return _extremes(root @ root.T + np.diag(added[softest]))[0] - shift

    # The complement only falls as the shift rises, so its least eigenvalue is an upper bound.
    high = min(low + excess(low), high * (1 - _TOLERANCE))
    if high <= low or excess(high) >= 0:
        return max(low, high)
    return float(brentq(excess, low, high, xtol=_TOLERANCE * high))
