"""Problems with a quadratic penalty, or none, in the terms of a decomposition."""

from typing import Any

import numpy as np
from scipy import sparse

from regcore._ledger import Kernel
from regcore._local import LocalDesign
from regcore._matrix import check_memory
from regcore._ridge import Decomposition, RidgeData, solve_by_krylov, solve_by_rounded_copy
from regcore._team import Team
from regcore._validation import EPSILON, Floats
from regcore.solvers._problem import Problem
from regcore.solvers._solutions import Solutions


def ridge_data(problem: Problem, design: LocalDesign, team: Team) -> RidgeData:
    """Leaves out the features that are excluded, and constant ones that no other is tied to."""
    factors = problem.penalty_factors()
    counts = factors < np.inf
    if problem.matrix is None:
        counts &= design.norms != 0
    features = np.flatnonzero(counts).astype(np.intc)
    stiffness = factors[features]
    if problem.matrix is not None:
        roots = np.sqrt(stiffness)
        stiffness = problem.matrix[features].take(features, axis=1) * roots * roots[:, None]
    centred = np.empty((len(problem.targets), problem.n_rows))
    means, null_losses = np.empty((2, len(centred)))
    for k, target in enumerate(problem.targets):
        design.set_target(target)
        problem.check_target(design, k)
        centred[k], means[k] = design.centred_target, design.target_mean
        null_losses[k] = design.null_loss
    return RidgeData(
        problem.columns(design, features, team),
        stiffness,
        problem.targets,
        centred,
        means,
        null_losses,
        design.first_gradients[features],
        problem.fit_intercept,
        problem.tol,
    )


def solve_directly(
    problem: Problem, decomposition: Decomposition, alphas: Floats, run_type: Any
) -> Solutions:
    """`alphas` is as in `Run.solve`."""
    alphas, targets = _cases(decomposition.data, alphas)
    records, w = decomposition.solve(alphas.ravel(), targets)
    if problem.bounds:
        _impose_bounds(problem, decomposition.data, alphas.ravel(), targets, records, w, run_type)
    return _in_users_units(problem, decomposition.data, records, w)


def solve_iteratively(problem: Problem, data: RidgeData, alphas: Floats) -> Solutions:
    alphas, targets = _cases(data, alphas)
    answers = solve_by_krylov(data, alphas)
    records = data.records(answers, targets, Kernel.KRYLOV, np.nan)
    return _in_users_units(problem, data, records, answers.w)


def solve_without_gram(problem: Problem, data: RidgeData, alpha: float) -> Solutions | None:
    """For one target on dense X. None if a decomposition is the better buy."""
    if (answers := solve_by_rounded_copy(data, alpha)) is None:
        return None
    records = data.records(answers, np.zeros(1, int), Kernel.KRYLOV, np.nan)
    return _in_users_units(problem, data, records, answers.w)


def _cases(data: RidgeData, alphas: Floats) -> tuple[Floats, Any]:
    """The alphas by (alpha, target); and the target of each of those, flat."""
    n_alphas, n_targets = len(alphas), len(data.targets)
    n_cases = n_alphas * n_targets
    check_memory(40 * n_cases * data.columns.size, f"{n_cases:,} dense solutions")
    return np.broadcast_to(alphas, (n_alphas, n_targets)), np.arange(n_cases) % n_targets


def _in_users_units(problem: Problem, data: RidgeData, records: Any, w: Floats) -> Solutions:
    columns, n_cases, p = data.columns, len(w), problem.n_features
    if problem.standardize:
        w /= columns.scales
    if problem.bounds:
        w.clip(*(side[columns.features] for side in problem.bounds), out=w)
    coefs: Any = w
    if 2 * columns.size < p:
        parts = w.ravel(), np.tile(columns.features, n_cases), columns.size * np.arange(n_cases + 1)
        coefs = sparse.csr_array(parts, shape=(n_cases, p))
    elif columns.size < p:
        coefs = np.zeros((n_cases, p))
        is_kept = np.zeros(p, bool)
        is_kept[columns.features] = True
        for row, values in zip(coefs, w, strict=True):
            row[is_kept] = values
    return Solutions.of(records.reshape(-1, len(data.targets)), coefs)


def _impose_bounds(
    problem: Problem,
    data: RidgeData,
    alphas: Floats,
    targets: Any,
    records: Any,
    w: Floats,
    run_type: Any,
) -> None:
    """Move unbounded solutions, in place, to the best points within the bounds.

    The objective exceeds its unbounded minimum by |R (w - that minimiser)|^2 / 2, where
    R'R = G + alpha Q. So this is bounded least squares on R, which the engine solves.
    """
    columns = data.columns
    assert problem.bounds
    lower, upper = (side[columns.features] * columns.scales for side in problem.bounds)
    cases = np.flatnonzero(((w < lower) | (w > upper)).any(axis=1))
    if not len(cases):
        return
    loss_root, start = columns.design.root_of(columns.features), None
    for case in cases:
        root = np.vstack([loss_root, np.sqrt(alphas[case]) * data.stiffness_root])
        root *= np.sqrt(len(root))
        settings: Any = {"tol": problem.tol, "max_iter": problem.max_iter, "fit_intercept": False}
        excess = Problem(root, root @ w[case], bounds=(lower, upper), **settings)
        solution = run_type(excess, columns.team).solve(np.zeros((1, 1)), [start])
        (found,), record = solution.records[0], records[case]
        start = w[case] = solution.dense()[0]
        record["objective"] += found["objective"]
        record["gap"] += found["gap"]
        if record["gap"] > data.goals(record["objective"], targets[case]):
            record["status"] = found["status"] or record["status"]
        penalty = data.penalise(w[[case]], alphas[[case]])[0][0]
        record["loss"] = max(record["objective"] - penalty, 0)
        record["intercept"] = data.intercepts(start, targets[case])
        is_free = (lower < start) & (start < upper)
        # The trace of the hat matrix, which is the loss's share of an orthonormal basis.
        left, sizes, _ = np.linalg.svd(root[:, is_free], full_matrices=False)
        is_kept = sizes > len(root) * EPSILON * sizes.max(initial=0)
        record["df"] = (left[: len(loss_root), is_kept] ** 2).sum()
        record["n_iter"], record["method"] = found["n_iter"], found["method"]


def least_norm_start(data: RidgeData, n_features: int, most_steps: int) -> list[Floats] | None:
    """Least squares of least norm by LSMR, for data too large to decompose. None if it fails."""
    from scipy.sparse.linalg import LinearOperator, lsmr

    columns, penalised = data.columns, data.stiffness[data.stiffness > 0]
    # An unpenalised feature counts next to nothing toward the norm.
    stretches = 1 / np.sqrt(np.maximum(data.stiffness, 1e-8 * penalised.min(initial=1)))
    operator = LinearOperator(
        (columns.n_rows, columns.size),
        matvec=lambda u: columns.times((u * stretches)[None])[0] * columns.roots,
        rmatvec=lambda r: columns.transposed_times((r * columns.roots)[None])[0] * stretches,
        dtype=np.float64,
    )
    starts = np.zeros((len(data.targets), n_features))
    for start, y in zip(starts, data.centred_targets * columns.roots, strict=True):
        found, _, n_steps, *_ = lsmr(operator, y, 0, EPSILON, EPSILON, 0, most_steps)
        if n_steps == most_steps:
            return None
        start[columns.features] = found * stretches / columns.scales
    return list(starts)
