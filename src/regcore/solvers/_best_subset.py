"""`best_subset`."""

import dataclasses
import time
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from regcore._categories import widths
from regcore._progress import Progress
from regcore._results import Fit
from regcore._subsets._proof import Proof
from regcore._subsets._run import SubsetRun
from regcore._subsets._squares import LeastSquares
from regcore._validation import EPSILON, Floats, Indices, Mask, check_count, check_number
from regcore.penalties._count import L0, MOST_CHOSEN, Sizes
from regcore.solvers._drive import as_fit
from regcore.solvers._problem import Problem, read_problem
from regcore.solvers._solutions import Solutions, warn_unconverged
from regcore.solvers._start import start_run

# A gap below this share of the null loss is rounding.
_FLOOR = 64 * EPSILON


def best_subset(
    X: Any,
    y: ArrayLike | None,
    k: int,
    ridge: float = 0.0,
    time_limit: float = 10.0,
    *,
    include: Any = None,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    tol: float = 1e-6,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """Find the best least-squares model with at most k features, and prove that it is.

    With s the row weights, this minimises over b, and over w with at most k nonzeros,

        sum_i s_i * (y_i - x_i.w - b - offset_i)^2 / (2 sum_i s_i)  +  ridge * |w|^2 / 2.

    A local search finds a good subset. Branch and bound then runs until `gap`, an upper bound on
    the distance to the minimum, is at most `tol` times the objective. If time runs out first, or no
    proof is within reach, the fit is the best subset found, with its gap, and it warns. A column
    within 1e-12 of its length from the span of the others in a subset adds nothing to it.

    The fit's `alpha` is the ridge, and `n_iter` counts the nodes of the search.

    Args:
        y: One target.
        k: The most features, counting those of `include`.
        ridge: It also makes a proof possible where the features outnumber the rows.
        time_limit: In seconds; it may be inf. The first local search always runs to its end, and
            with 0 nothing else does.
        include: Features that every subset has: their numbers or names, or a mask.

    The other arguments are those of `solve`.
    """
    started = time.perf_counter()
    problem = read_problem(
        X,
        y,
        penalty=L0(ridge),
        sample_weight=sample_weight,
        offset=offset,
        fit_intercept=fit_intercept,
        standardize=standardize,
        tol=tol,
        n_threads=n_threads,
        progress=progress,
    )
    if len(problem.targets) > 1:
        raise ValueError(f"y must be one target, not shape {problem.y.shape}")
    problem = by_size(problem, include)
    return find_best(problem, check_size("k", k, problem), started, check_seconds(time_limit))


def check_seconds(time_limit: Any) -> float:
    is_endless = isinstance(time_limit, float) and time_limit == np.inf
    return np.inf if is_endless else check_number("time_limit", time_limit)


def by_size(problem: Problem, include: Any) -> Problem:
    """From the problem with an L0 penalty, that with a limit on the size in its place."""
    assert isinstance(problem.penalty, L0)
    included = np.flatnonzero(_as_mask(include, problem))
    return problem.with_penalty(Sizes(problem.penalty.ridge, tuple(included.tolist())))


def _as_mask(include: Any, problem: Problem) -> Mask:
    count, names = problem.n_features, problem.feature_names or ()
    mask = np.zeros(count, bool)
    if include is None:
        return mask
    if isinstance(include, set | frozenset):
        include = list(include)
    if np.ndim(include) > 1:
        raise ValueError(f"include must be a list of features, not shape {np.shape(include)}")
    entries = np.atleast_1d(np.asarray(include, object)).tolist()
    if entries and all(isinstance(each, bool | np.bool_) for each in entries):
        mask = np.asarray(problem._by_feature("include", include), bool)
        if mask.shape != (count,):
            raise ValueError(f"include is a mask of shape {mask.shape}, but X has {count} features")
        return mask
    columns = (
        np.repeat([name for name, _ in problem.levels], widths(problem.levels))
        if problem.levels
        else names
    )
    for each in entries:
        if isinstance(each, str):
            places = [j for j in range(len(names)) if each in (names[j], columns[j])]
            if not places:
                raise ValueError(f"include names {each!r}, which is not a column of X")
            mask[places] = True
        elif (feature := check_count("each entry of include", each, least=-count)) < count:
            mask[feature] = True
        else:
            raise ValueError(f"include has feature {feature}, but X has {count} features")
    return mask


def check_size(name: str, k: Any, problem: Problem) -> int:
    """The number of features that are left to choose, if a subset has at most k."""
    assert isinstance(problem.penalty, Sizes)
    k, n_included = check_count(name, k, least=0), len(problem.penalty.included)
    if k < n_included:
        raise ValueError(f"{name} is {k}, but include has {n_included} features, which count too")
    if k - n_included > MOST_CHOSEN and k < problem.n_features:
        raise ValueError(f"{name} is {k:,}, but a search chooses at most {MOST_CHOSEN:,} features")
    return int(min(k, problem.n_features) - n_included)


def find_best(
    problem: Problem, size: int, started: float, seconds: float, start: Floats | None = None
) -> Fit:
    """For a problem `by_size`, with `size` features to choose. It may `start` from a fit.

    It has `seconds` from the time when its caller `started`.
    """
    with problem.threads as team, Progress(problem.progress, None, team):
        run = start_run(problem, team)
        assert isinstance(run, SubsetRun)
        chooser, fits = run.chooser(slice(0, 1)), {}
        search, null_loss = chooser.search, chooser.null_loss
        assert isinstance(search, LeastSquares)

        def refit(subset: Indices) -> float:
            fit = fits[subset.tobytes()] = chooser.fit([subset])
            return float(fit.records["objective"][0, 0]) / (null_loss or 1)

        free = np.flatnonzero(np.isfinite(chooser.factors)).astype(np.intc)
        if start is not None:
            chooser.start_from(start, size)
        subset = free if size >= len(free) else chooser.step(0, size).subset
        proof = Proof(search, chooser.prices(0), size, refit, subset)
        # There may be no choice; and the local search has tried every feature on its own.
        if not 0 < size < len(free) or size + len(chooser.fixed) == 1:
            error = float(fits[subset.tobytes()].records["gap"][0, 0])
            proof.bound = proof.residual - error / (null_loss or 1)
        elif seconds:
            proof.run(problem.tol, _FLOOR, started + seconds)
    solutions: Solutions = fits[proof.subset.tobytes()].absolute(run.problem)
    fit = as_fit(problem, solutions, run.penalty.ridge)
    gap = min(max(proof.residual - proof.bound, 0) * null_loss, fit.objective)
    # The refit's gap allows for rounding, and a perfect fit's objective is known no better.
    gap = max(gap, float(solutions.records["gap"][0, 0]))
    fit = dataclasses.replace(fit, objective=max(fit.objective, gap))
    is_proven = gap <= max(problem.tol * fit.objective, _FLOOR * null_loss)
    if not is_proven:
        warn_unconverged(_why_unproven(proof, gap, fit, seconds), depth=3)
    method = "branch_and_bound" if proof.n_nodes else "local_search"
    return dataclasses.replace(
        fit, gap=gap, converged=is_proven, n_iter=proof.n_nodes, method=method
    )


def _why_unproven(proof: Proof, gap: float, fit: Fit, seconds: float) -> str:
    if not seconds:
        reason = "time_limit=0 asks for no proof"
    elif proof.has_run_out:
        reason = "time_limit was reached; raise it, add a ridge, or lower k"
    elif proof.is_exhausted or (gap < fit.objective and not proof.n_nodes):
        reason = (
            "rounding error allows no closer bound; raise tol, or drop nearly dependent columns"
        )
    else:
        reason = "no proof is within reach of its time and memory; add a ridge, or lower k"
    return (
        f"the subset is not proven best: its gap is {gap:.3g}, or {gap / fit.objective:.2%} of the "
        f"objective, and {reason}"
    )
