"""Fits on given features, with no penalty or a ridge, and with the other coefficients at zero."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from regcore._engine import Solver
from regcore._local import LocalDesign
from regcore._team import Team
from regcore._validation import Floats, Indices, Mask
from regcore.penalties import L2
from regcore.solvers._problem import Problem
from regcore.solvers._smooth import SmoothRun
from regcore.solvers._solutions import Solutions, snap_to_bounds


def of_outputs(problem: Problem, outputs: slice) -> Problem:
    """The problem of one of its `output_groups`."""
    if problem.is_squared:
        return problem.replace(
            known_term=None,
            y=np.column_stack(problem.targets[outputs]),
            targets=problem.targets[outputs],
            output_shape=(),
        )
    offset = problem.offsets_of(outputs)
    return problem.replace(
        y=problem.y[:, outputs],
        targets=problem.targets[outputs],
        known_term=None if offset is None else offset.T,
        ties_outputs=problem.loss._couples_outputs,
    )


def fit_in_turn(
    problem: Problem,
    design: LocalDesign,
    target: int,
    supports: tuple[NDArray[Any], NDArray[Any]],
    ridges: Floats,
) -> Solutions:
    """Least squares on each of some compressed lists of features, with one Gram and one factor.

    The design must be fresh.
    """
    listed, ends = supports
    factors = np.full(problem.n_features, np.inf)
    factors[listed] = ridges[listed]
    penalty = problem.replace(factors=factors, groups=None).penalty_kernel(L2(), design)
    solver = Solver(design, penalty, problem.tol, problem.max_iter)
    if target:
        design.set_target(problem.targets[target])
        solver.restart(1.0)
    lists = listed.astype(np.intc), ends.astype(np.int64)
    records, values, features, starts = solver.follow_supports(*lists, ridges, factors)
    if problem.bounds:
        snap_to_bounds(values, features, problem.bounds)
    return Solutions(records[:, None], values, features, starts, problem.n_features)


def on_copy(problem: Problem, support: Indices) -> tuple[Problem, Indices]:
    """The problem on a copy of these columns, with a ridge for its penalty; and their numbers."""
    # With no features, one that is excluded stands in.
    features = support if len(support) else np.zeros(1, np.intc)
    part = problem.restricted(features, keep_data=True)
    part = part.replace(y=problem.y, targets=problem.targets, penalty=L2(), groups=None)
    return part, features


def fit_alone(
    problem: Problem,
    support: Indices,
    ridges: Floats,
    start: Floats,
    team: Team,
    is_allowed: Mask | None = None,
) -> Solutions:
    """One group of outputs on one support. `ridges` and the columns of `start` are the support's.

    `is_allowed`, by (feature, output), holds some coupled outputs' coefficients at zero.
    """
    part, features = on_copy(problem, support)
    ridges = ridges if len(support) else np.full(1, np.inf)
    if problem.is_squared:
        listed = np.arange(len(support)), np.array([0, len(support)])
        found = fit_in_turn(part, part.design(team), 0, listed, ridges)
    else:
        part = part.replace(factors=ridges, is_allowed=is_allowed if len(support) else None)
        found = SmoothRun(part, team).solve(np.ones((1, 1)), list(start) if len(support) else None)
    return widened(found, features, problem.n_features)


def widened(found: Solutions, features: Indices, n_features: int) -> Solutions:
    """From some columns to all."""
    assert found.features is not None
    return found._replace(features=features[found.features], n_features=n_features)
