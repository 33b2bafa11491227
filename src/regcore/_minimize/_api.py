"""`minimize`."""

import math
import sys
from collections.abc import Callable
from contextlib import nullcontext
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from regcore import _validation as check
from regcore import penalties
from regcore._callbacks import Function
from regcore._guarded import Guarded, Outcome
from regcore._minimize._balls import Ball
from regcore._minimize._function import UNBOUNDED, as_scalar, check_gradient, read
from regcore._minimize._terms import Count, as_term, read_layout
from regcore._results import Fit
from regcore._threads import Threads
from regcore._validation import Bounds, Floats
from regcore.penalties import L0, SLOPE, Nuclear, Penalty
from regcore.solvers._solutions import warn_unconverged

_State = tuple[Floats, Floats, float, float]
_MOST_ENTRIES = 2**31 - 1


def minimize(
    fun: Callable[[Floats], tuple[Any, ArrayLike]],
    x0: ArrayLike,
    alpha: float | None = None,
    *,
    radius: float | None = None,
    penalty: str | Penalty | None = "l1",
    penalty_factor: ArrayLike | None = None,
    bounds: Bounds | None = None,
    tol: float = 1e-6,
    max_iter: int = 10_000,
    validation: Callable[[Floats], float] | None = None,
    patience: int = 10,
) -> Fit:
    """Minimise fun(w) + alpha * penalty(w), or fun(w) subject to norm(w) <= radius.

    fun must be smooth. If it is not convex, or the penalty is not, the answer is a stationary
    point that is no worse than the start. Nothing is known of fun, so the fit's `gap` is NaN.

    The method is accelerated proximal gradient, with backtracking and restarts. It stops when the
    fixed-point residual of a step, taken at the least curvature lately met, is at most `tol` times
    |w|. That estimates the relative distance to the stationary point, whatever the units of fun
    and w. A fit that stops short warns and says why.

    Args:
        fun: Takes a new float64 array shaped as x0, and returns (value, gradient). Outside its
            domain it returns a value of inf, with any gradient.
        x0: The start, which is first moved inside the bounds and the ball. It is never changed.
            Its last axis is of features, and any other of outputs.
        alpha: The penalty's strength; by default 1.
        radius: The most that the penalty's norm may be: for "l2" the norm itself, and for "l0" a
            count. The fit's `alpha` is then the one at which the penalised problem has the same
            stationary point, or 0 if the ball is slack; and its `objective` is fun alone.
        penalty: A name or an object from `regcore.penalties`, or None.
        penalty_factor: One for each feature. 0 frees it, and inf holds it at zero.
        bounds: (lower, upper), each None, a number, or one for each feature.
        tol: The relative residual at which to stop.
        max_iter: The most steps to accept. Most cost one call of fun.
        validation: Scores the start and each iterate; lower is better. The fit is then the best
            of them, and has all the `validation_scores`.
        patience: With `validation`, stop after this many iterates without a better score.
    """
    if not callable(fun):
        raise TypeError(f"fun must be a function, not {fun!r}")
    if validation is not None and not callable(validation):
        raise TypeError(f"validation must be a function, not {validation!r}")
    tol, patience = check.check_number("tol", tol), check.check_count("patience", patience)
    max_iter = min(check.check_count("max_iter", max_iter), sys.maxsize)
    x0 = check.as_floats("x0", x0)
    check.check_finite("x0", x0)
    if not 0 < x0.size <= _MOST_ENTRIES:
        raise ValueError(f"x0 must have from 1 to {_MOST_ENTRIES} entries, not shape {x0.shape}")
    penalty, alpha, radius = _read_strength(penalty, alpha, radius)

    layout = read_layout(penalty, x0.shape, penalty_factor, bounds)
    term, ball = as_term(penalty, layout, alpha, x0.shape), None
    if radius is not None and isinstance(penalty, L0):
        term = Count(penalty, layout, alpha, int(min(radius, x0.size)))
    elif radius is not None:
        ball = Ball(penalty, term, radius)
    # For each coordinate of the layout, its place in a flat x0.
    places = np.arange(x0.size).reshape(-1, layout.n_features).T.ravel()
    region = ball or term
    order, start = region.kernel.in_order(), region.admit(x0.take(places))
    function = Function(fun, read, x0.shape, places[order])
    is_norm = ball is None and isinstance(penalty, Nuclear | SLOPE)
    descent = Guarded(function, region.kernel, alpha, order, start[order], is_norm)

    scores = None
    outcome: Outcome | None
    # This penalty calls SciPy's BLAS, whose idle threads would spin against those of fun's NumPy.
    is_serial = isinstance(penalty, Nuclear)
    with Threads(1, x0.size, x0.size) if is_serial else nullcontext():
        if validation is None:
            outcome, best = descent.run(max_iter, tol), descent.state()
        else:
            outcome, best, scores = _run_validated(descent, validation, patience, max_iter, tol)
    if outcome is not None and outcome != Outcome.CONVERGED:
        warn_unconverged(f"minimize did not converge: {_cause(fun, descent, outcome, tol)}", 2)

    coef, pull, value, step = best
    w, norm = coef.take(places), None
    objective = value if ball else value + term.value(w, alpha)
    if radius is not None and isinstance(region, Ball | Count):
        alpha, norm = region.multiplier(w, pull.take(places), step), region.norm(w)
    return Fit(
        coef=coef,
        intercept=0.0,
        alpha=alpha,
        objective=objective,
        gap=math.nan,
        converged=outcome == Outcome.CONVERGED,
        n_iter=descent.n_iter,
        method="proximal_gradient",
        radius=radius,
        norm=norm,
        n_calls=function.n_calls,
        validation_scores=scores,
    )


def _read_strength(penalty: Any, alpha: Any, radius: Any) -> tuple[Penalty, float, float | None]:
    """In a ball, or with no penalty, alpha is 0."""
    if alpha is not None and radius is not None:
        raise ValueError("give alpha or radius, not both: each determines the other")
    if penalty is None:
        if radius is not None or (alpha is not None and check.check_number("alpha", alpha)):
            raise ValueError("with penalty=None, there is nothing for alpha or radius to act on")
        return penalties.L1(), 0.0, None
    penalty = check.resolve("penalty", penalty, Penalty, penalties._BY_NAME)
    if radius is None:
        return penalty, 1.0 if alpha is None else check.check_number("alpha", alpha), None
    is_endless = isinstance(radius, Real) and radius == math.inf
    return penalty, 0.0, math.inf if is_endless else check.check_number("radius", radius)


def _run_validated(
    descent: Guarded, validation: Callable[[Floats], Any], patience: int, max_iter: int, tol: float
) -> tuple[Outcome | None, _State, Floats]:
    """The outcome is None if it was the scores that chose where to stop."""
    scores: list[float] = []
    outcome, best, best_at = Outcome.UNFINISHED, descent.state(), 0
    while True:
        if len(scores) == descent.n_iter:
            state = descent.state()
            scores.append(as_scalar("validation's score", validation(state[0].copy())))
            if math.isnan(scores[-1]):
                raise ValueError(f"validation's score is NaN at iteration {descent.n_iter}")
            if scores[-1] < scores[best_at]:
                best, best_at = state, descent.n_iter
        if outcome != Outcome.UNFINISHED or descent.n_iter == max_iter:
            last = descent.state()[0]
            is_far = np.linalg.norm(best[0] - last) > tol * np.linalg.norm(last)
            is_passed = outcome == Outcome.CONVERGED and is_far
            return None if is_passed else outcome, best, np.array(scores)
        if descent.n_iter - best_at >= patience:
            return None, best, np.array(scores)
        outcome = descent.run(1, tol)


def _cause(fun: Callable[[Floats], Any], descent: Guarded, outcome: Outcome, tol: float) -> str:
    """Why the fit stopped short. Where the fault is the problem's, this raises."""
    w, pull, value, _ = descent.state()
    size = np.abs(w).max()
    if outcome == Outcome.UNBOUNDED:
        raise ValueError(f"{UNBOUNDED}: fun is {value:.3g} and still falls, at |w| = {size:.3g}")
    if outcome == Outcome.FLATTENED:
        return f"fun flattens out as w grows, to {size:.3g} so far, and seems to have no minimum"
    check_gradient(fun, w, value, pull, descent.trusted_target())
    shortfall = f"the residual is {descent.residual:.2g}, above tol={tol:.2g}"
    if outcome == Outcome.UNFINISHED:
        return f"after max_iter={descent.n_iter} steps {shortfall}"
    return f"{shortfall}, and no step gains more than fun's rounding, or stays in its domain"
