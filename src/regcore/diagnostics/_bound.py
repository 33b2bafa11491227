"""The Rademacher bound on the generalisation gap of linear models in a ball."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from regcore._results import Result
from regcore._validation import check_number
from regcore.diagnostics._shared import exported, problem_for
from regcore.penalties import L1, L2, Penalty


@exported
@dataclass(frozen=True, eq=False, repr=False)
class GeneralizationBound(Result):
    """With probability 1 - `delta`, no model in the ball has a gap above `bound`.

    Attributes:
        norm, radius: The ball; `norm` is "l1" or "l2".
        n: The number of rows, or the sum of their weights.
        rademacher: R, a bound on the empirical Rademacher complexity of the predictions.
        complexity_term: 2 * lipschitz * R.
        confidence_term: 3 * max_loss * sqrt(log(2 / delta) / (2 n)).
    """

    norm: str
    radius: float
    delta: float
    n: float
    rademacher: float
    complexity_term: float
    confidence_term: float

    @property
    def bound(self) -> float:
        """On the expected loss minus the mean training loss."""
        return self.complexity_term + self.confidence_term

    def __repr__(self) -> str:
        return (
            f"Generalisation gap at most {self.bound:.4g}, with probability {1 - self.delta:.10g}\n"
            f"  over the {self.norm} ball of radius {self.radius:.4g}, from {self.n:.10g} rows\n"
            f"  complexity {self.complexity_term:.4g} + confidence {self.confidence_term:.4g}"
        )


def generalization_bound(
    X: Any,
    radius: float,
    *,
    penalty: str | Penalty = "l1",
    max_residual: float | None = None,
    lipschitz: float | None = None,
    max_loss: float | None = None,
    max_intercept: float = 0.0,
    delta: float = 0.05,
    sample_weight: ArrayLike | None = None,
    penalty_factor: ArrayLike | None = None,
    n_threads: int | None = None,
) -> GeneralizationBound:
    """Bound how far the expected loss can exceed the training loss, for every model in a ball.

    Theorem. Let the n rows (x_i, y_i) be independent draws from one distribution. Let the loss
    take values in [0, max_loss], and be `lipschitz`-Lipschitz in the prediction for every y. Then
    with probability at least 1 - delta over the rows, every f(x) = x.w + b with norm(w) <= radius
    and |b| <= max_intercept has

        E loss(y, f(x)) - mean_i loss(y_i, f(x_i))
            <=  2 * lipschitz * R  +  3 * max_loss * sqrt(log(2 / delta) / (2 n))

    where, with m_j the mean of x_ij^2 over the rows and p the number of features,

        R = (radius * sqrt(sum_j m_j)               + max_intercept) / sqrt(n)    for the L2 norm
        R = (radius * sqrt(2 log(2 p) * max_j m_j)  + max_intercept) / sqrt(n)    for the L1 norm

    Proof. By symmetrisation and McDiarmid's inequality, used twice at delta / 2, the gap is at
    most twice the empirical Rademacher complexity of the losses, plus the last term. By the
    contraction lemma, that complexity is at most `lipschitz` times that of the predictions. R
    bounds the latter: by Jensen's inequality for the L2 ball and the intercept, and by Massart's
    lemma on the 2 p corners of the L1 ball.

    The ball and the constants must be fixed before the rows are seen. A radius read off a fit is
    not: to choose among k radii afterwards, divide delta by k. For the same reason the columns are
    neither centred nor standardised.

    Args:
        radius: Of the ball: the norm itself, not its square.
        penalty: "l1" or "l2": the norm.
        max_residual: M, for squared loss. The loss is then min(|y - f(x)|, M)^2 / 2, which is
            regcore's wherever residuals are at most M: lipschitz = M and max_loss = M^2 / 2.
        lipschitz, max_loss: For any other loss, in place of `max_residual`.
        max_intercept: 0 for models without one.
        sample_weight: How many of the independent draws each row stands for.
        penalty_factor: The norm becomes sum_j f_j |w_j|, or sqrt(sum_j f_j w_j^2). A free feature
            makes the bound infinite, and an excluded one does not count in p.
    """
    radius, delta = check_number("radius", radius), check_number("delta", delta, most=1)
    if not delta:
        raise ValueError("delta must be positive, not 0")
    max_intercept = check_number("max_intercept", max_intercept)
    lipschitz, max_loss = _loss_constants(max_residual, lipschitz, max_loss)
    problem = problem_for(
        X,
        penalty=penalty,
        sample_weight=sample_weight,
        penalty_factor=penalty_factor,
        fit_intercept=False,
        n_threads=n_threads,
    )
    if problem.penalty not in (L1(), L2()):
        raise ValueError(f'penalty must be "l1" or "l2", the norm of the ball, not {penalty!r}')
    with problem.threads as team:
        design = problem.design(team)
        problem.check_faint_features(design, 0.0)
    is_l1, n = problem.penalty == L1(), problem.total_weight
    factors = np.ones(problem.n_features) if problem.factors is None else problem.factors
    is_held = (factors > 0) & (factors < np.inf)
    sizes = design.norms[is_held] / (factors if is_l1 else np.sqrt(factors))[is_held]
    if design.norms[factors == 0].any():
        reach = math.inf
    elif is_l1 and len(sizes):
        reach = radius * math.sqrt(2 * math.log(2 * len(sizes))) * float(sizes.max())
    else:
        reach = radius * float(np.linalg.norm(sizes))
    rademacher = (reach + max_intercept) / math.sqrt(n)
    return GeneralizationBound(
        norm="l1" if is_l1 else "l2",
        radius=radius,
        delta=delta,
        n=n,
        rademacher=rademacher,
        complexity_term=2 * lipschitz * rademacher if lipschitz else 0.0,
        confidence_term=3 * max_loss * math.sqrt(math.log(2 / delta) / (2 * n)),
    )


def _loss_constants(max_residual: Any, lipschitz: Any, max_loss: Any) -> tuple[float, float]:
    if max_residual is None and lipschitz is not None and max_loss is not None:
        return check_number("lipschitz", lipschitz), check_number("max_loss", max_loss)
    if max_residual is None or lipschitz is not None or max_loss is not None:
        raise TypeError("pass either max_residual, for squared loss, or lipschitz and max_loss")
    most = check_number("max_residual", max_residual)
    return most, most * most / 2
