"""From a validated problem to its solutions: at one alpha, or along a grid."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from regcore import _validation as check
from regcore._ledger import Status
from regcore._matrix import check_memory
from regcore._progress import Progress
from regcore._results import Fit, Path, lowest
from regcore._validation import Floats
from regcore.penalties._count import L0, MOST_CHOSEN, Sizes
from regcore.solvers._ball import Ball
from regcore.solvers._degrees import degrees_of_freedom
from regcore.solvers._norms import Gauge
from regcore.solvers._problem import Problem
from regcore.solvers._relax import blend
from regcore.solvers._row_space import solve_in_row_space, suits_row_space
from regcore.solvers._run import Run
from regcore.solvers._scoring import HeldOut, Judge
from regcore.solvers._solutions import METHODS, Solutions, by_group, warn_if_short, warn_unconverged
from regcore.solvers._start import start_run

# What a path keeps for each point, beside its nonzeros.
_BYTES_PER_POINT = 600
_VANISHED_LOSS = 1e-10


def solve_targets(problem: Problem, alphas: Floats, init: Any = None, depth: int = 4) -> Solutions:
    """Solve at one alpha, or at one for each target, given as a single row."""
    inits = as_inits("init", init, problem)
    with problem.threads as team, Progress(problem.progress, len(problem.targets), team):
        is_suited = inits is None and suits_row_space(problem)
        if is_suited and (found := solve_in_row_space(problem, alphas, team)) is not None:
            return found
        run = start_run(problem, team)
        solutions = run.solve(alphas, inits)
    warn_if_short(problem, alphas, solutions.records, depth=depth)
    return solutions.absolute(run.problem)


def solve_problem(problem: Problem, alpha: float, init: Any = None) -> Fit:
    return as_fit(problem, solve_targets(problem, np.array([[alpha]]), init, depth=5), alpha)


def solve_in_ball(problem: Problem, radius: float, init: Any = None) -> Fit:
    if problem.penalty._ball() is None:
        raise ValueError(
            f"radius needs a penalty that is a norm or a power of one, and {problem.penalty} is "
            "not: give alpha instead"
        )
    if isinstance(problem.penalty, L0):
        return _solve_within_size(problem, problem.penalty.ridge, radius, init)
    inits = as_inits("init", init, problem)
    with problem.threads as team, Progress(problem.progress, None, team):
        ball = Ball(start_run(problem, team), radius)
        point, status = ball.find(inits, getattr(init, "alpha", 0.0))
    solutions, alpha = ball.as_solutions(point, status), float(point.alpha)
    what = f"the fit of radius {radius:.4g}"
    if status == Status.STALLED and problem.classes is not None and point.loss < _VANISHED_LOSS:
        reason = f"the classes are separable, and the loss vanishes at a norm of {point.norm:.4g}"
        warn_unconverged(f"{what} did not converge: {reason}", depth=3)
    else:
        warn_if_short(problem, np.array(alpha), solutions.records, what)
    return as_fit(problem, solutions.absolute(ball.problem), alpha, radius=radius, norm=point.norm)


def _solve_within_size(problem: Problem, ridge: float, radius: float, init: Any) -> Fit:
    """The ball of L0 holds the fits with at most `radius` nonzeros. No alpha need give the same."""
    factors = problem.penalty_factors()
    if len(problem.output_groups()) > 1 or not np.isin(factors, (0, 1, np.inf)).all():
        raise ValueError("an L0 radius needs one target, and penalty factors of 0, 1 or inf")
    is_slack = radius >= np.count_nonzero(factors == 1) * problem.y.shape[1]
    is_forced = np.clip(0, *problem.bounds or (0, 0)) * (factors == 1) != 0
    size = radius - np.count_nonzero(is_forced) * problem.y.shape[1]
    if size < 0:
        raise ValueError(f"radius is {radius:g}, but the bounds keep more coefficients from zero")
    if not is_slack and size >= MOST_CHOSEN + 1:
        raise ValueError(f"radius is {radius:g}, but L0 chooses at most {MOST_CHOSEN:,} features")
    alphas = np.zeros((1, 1)) if is_slack else Sizes.alphas_for([[int(size)]])
    solutions = solve_targets(problem.with_penalty(Sizes(ridge)), alphas, init, depth=6)
    norm = float(factors[np.nonzero(solutions.dense())[1]].sum())
    return as_fit(problem, solutions, 0.0 if is_slack else np.nan, radius=radius, norm=norm)


def as_fit(problem: Problem, solutions: Solutions, alpha: float, **constraint: Any) -> Fit:
    coef, records = solutions.dense(), solutions.records[0].tolist()
    intercepts, objectives, _, gaps, _, statuses, n_iters, methods = zip(*records, strict=True)
    return Fit(
        coef=coef if problem.output_shape else coef[0],
        intercept=np.array(intercepts) if problem.output_shape else intercepts[0],
        alpha=alpha,
        objective=sum(objectives),
        gap=sum(gaps),
        converged=not any(statuses),
        n_iter=max(n_iters),
        method=METHODS[methods[-1]],
        feature_names=problem.feature_names,
        classes=problem.classes,
        loss=problem.loss,
        levels=problem.levels,
        **constraint,
    )


def as_inits(name: str, init: Any, problem: Problem) -> list[Any] | None:
    """A starting point for each target."""
    if init is None:
        return None
    coef = check.as_floats(name, getattr(init, "coef", init))
    shape = *problem.output_shape, problem.n_features
    if np.atleast_2d(coef).shape != (len(problem.targets), problem.n_features):
        raise ValueError(f"{name} has shape {coef.shape}, but the coefficients have shape {shape}")
    check.check_finite(name, coef)
    return list(np.atleast_2d(coef) - (0 if problem.center is None else problem.center))


class Grid:
    """The alphas that a path asks for."""

    def __init__(self, problem: Problem, alphas: Any, eps: Any, max_features: Any) -> None:
        self._eps = None if eps is None else check.check_number("eps", eps, most=1)
        if self._eps == 0:
            raise ValueError("eps must be positive, not 0")
        self.most_features = None
        if max_features is not None:
            self.most_features = check.check_count("max_features", max_features, least=0)
        self._given = None if np.isscalar(alphas) else check.as_alphas(alphas)
        self.size = check.check_count("alphas", alphas) if self._given is None else len(self._given)
        self.n_solves = self.size * len(problem.targets)
        check_memory(_BYTES_PER_POINT * self.n_solves, f"a path of {self.size:,} alphas")

    def alphas(self, run: Run) -> Floats:
        if self._given is not None:
            return self._given
        eps = self._eps or (1e-2 if run.problem.n_counted_rows < run.problem.n_features else 1e-4)
        # If no feature can help at all, any alpha gives the null model.
        return (run.alpha_max() or 1.0) * eps ** np.linspace(0, 1, self.size)

    def follow(
        self, run: Run, alphas: Floats, run_of: slice, inits: Any = None
    ) -> Solutions | None:
        """Solve at a run of the alphas, as far as `max_features` allows; None if nowhere."""
        solutions = run.solve(alphas[run_of, None], inits, self.most_features, alphas)
        if self.most_features is None:
            return solutions
        is_over = solutions.absolute(run.problem).count_features() > self.most_features
        if is_over[0] and not run_of.start:
            raise ValueError(
                f"max_features is {self.most_features}, but even the largest alpha keeps more"
            )
        n_kept = int(is_over.argmax()) if is_over.any() else len(is_over)
        return solutions.head(n_kept) if n_kept else None

    def solve(
        self, run: Run, inits: Any = None, alphas: Floats | None = None
    ) -> tuple[Floats, Solutions]:
        """The alphas reached, and their solutions. `alphas` may have been found already."""
        alphas = self.alphas(run) if alphas is None else alphas
        solutions = self.follow(run, alphas, slice(0, None), inits)
        assert solutions is not None
        return alphas[: len(solutions.records)], solutions


@dataclass(frozen=True)
class EarlyStop:
    """Ends a path once `patience` alphas in a row have not bettered the best held-out score."""

    held_out: HeldOut
    judge: Judge
    patience: int

    def solve(self, run: Run, grid: Grid, transform: Any) -> tuple[Floats, Solutions, Floats]:
        """The alphas, solutions and scores. `transform` gives what is scored for some solutions."""
        alphas, parts, scores, stop = grid.alphas(run), [], np.empty(0), self.patience + 1
        while len(scores) < min(stop, len(alphas)):
            part = grid.follow(run, alphas, slice(len(scores), stop))
            if part is None:
                break
            parts.append(part)
            own = alphas[len(scores) :][: len(part.records)]
            scored = run.problem.restore(transform(part))
            scores = np.append(scores, self.judge.score(self.held_out, own, scored))
            if len(scores) < min(stop, len(alphas)):
                break
            # The path cannot be said to have stopped improving before it has started to move.
            last_still = int(np.argmax(np.append(scores, np.nan) != scores[0])) - 1
            stop = max(lowest(scores), last_still) + self.patience + 1
        return alphas[: len(scores)], Solutions.stack(parts, 0), scores


def assemble_path(
    run: Run,
    alphas: Floats,
    solutions: Solutions,
    refitted: Solutions | None = None,
    share: float = 0.0,
    validation_scores: Floats | None = None,
) -> Path:
    """The `Path` of the solutions, or of their blend with a share of their refits."""
    problem, df = run.problem, degrees_of_freedom(run, alphas, solutions, refitted, share)
    if refitted is not None and share:
        solutions = blend(solutions, refitted, share)
        solutions.records["loss"] = (
            HeldOut(problem).mean_losses(solutions) / problem.loss._quoted_scale
        )
    records, values, features, starts, _ = solutions.absolute(problem)
    return Path(
        alphas=alphas,
        intercepts=records["intercept"].reshape(len(alphas), *problem.output_shape).copy(),
        objectives=records["objective"].sum(axis=1),
        gaps=records["gap"].sum(axis=1),
        converged=records["status"].max(axis=1) == 0,
        n_iters=records["n_iter"].max(axis=1),
        methods=tuple(METHODS[kernel] for kernel in records["method"][:, -1].tolist()),
        n_features=problem.n_features,
        feature_names=problem.feature_names,
        losses=by_group(problem, records["loss"]),
        n_observations=problem.total_weight,
        fit_intercept=problem.fit_intercept,
        validation_scores=validation_scores,
        _df=df,
        _values=values,
        _features=features,
        _starts=starts,
        _norms=partial(Gauge(run).along, alphas, solutions),
        classes=problem.classes,
        loss=problem.loss,
        levels=problem.levels,
    )
