"""Sweeps on the dual while they are the better buy, and then an interior-point method."""

import math
from functools import partial

import numpy as np

from regcore._ledger import Kernel, Status
from regcore._margins import sweep
from regcore._svm._interior import gram_cost, interior_points
from regcore._svm._machine import Machine, Solution, for_sweeps
from regcore._team import Team

_LARGEST_SIDE, _INTERIOR_STEPS = 8192, 20
# In nanoseconds: a problem whose interior-point solve has no more arithmetic than this is taken to
# rounding; and what each step's NumPy calls add.
_TRIFLE, _CALLS_PER_STEP = 2e6, 1.5e5
# An iteration is an interior-point step, or the work of at most this many sweeps of all rows.
_SWEEPS_PER_ITERATION = 50
# The most that a warm start's penalty may be, over the loss at zero.
_WORST_START = 1e12
# The constraint's weight, over a row's mean square.
_LIFT = 0.01
_MOST_IDLE_STEPS = 5


def has_interior(n_rows: int, n_features: int) -> bool:
    return min(n_rows, n_features) <= _LARGEST_SIDE


def solve_machine(
    machine: Machine,
    alpha: float,
    start: Solution | None,
    sweeps: bool,
    tol: float,
    max_iter: int,
    team: Team,
) -> tuple[Solution, Status, Kernel, int]:
    """Stop once the duality gap is at most `tol` times the objective. Also counts iterations.

    `sweeps` says whether those are worth trying.
    """
    Z, (n, p) = machine.Z, machine.Z.shape
    tol = max(tol, 64 * machine.rounding)
    # Costs are nanoseconds, as in _cost.pxd.
    cost = _INTERIOR_STEPS * (gram_cost(Z) + min(n, p) ** 3 / 90 + 4 * Z.size + 100 * n)
    is_trifle, cost = cost <= _TRIFLE, cost + _INTERIOR_STEPS * _CALLS_PER_STEP
    # In entries read by sweeps, which may take a third of that time.
    budget = cost / (1 if isinstance(Z, np.ndarray) else 5) if has_interior(n, p) else math.inf
    # That leaves room for the gap's allowance for terms that cancel.
    goal = min(tol, 256 * machine.rounding) if is_trifle else tol
    # The gap of a square is of second order, so it cannot show that sweeps have reached rounding.
    if sweeps and Z.size and not (is_trifle and machine.is_squared):
        best, n_iter = _by_sweeps(machine, alpha, start, goal, max_iter, budget, team)
    else:
        best, n_iter = machine.certify(alpha, np.zeros(p), machine.weights), 0
    kernel = Kernel.DUAL_SWEEPS
    if n_iter < max_iter and (not n_iter or best.gap > goal * best.objective):
        goal, n_idle, kernel = 0 if is_trifle else tol, 0, Kernel.INTERIOR_POINT
        for u, intercept, a, complementarity in interior_points(machine, alpha, team):
            n_iter, found = n_iter + 1, machine.certify(alpha, u, a, intercept)
            team.check()
            n_idle += complementarity < 1e-3 * min(best.gap, found.gap)
            best = min(best, found, key=lambda each: each.gap)
            is_spent = n_idle == _MOST_IDLE_STEPS or complementarity < 1e-17 * found.objective
            if best.gap <= goal * best.objective or is_spent or n_iter == max_iter:
                break
        best = min(best, machine.cleared(alpha, found), key=lambda each: each.gap)
    if best.gap <= tol * best.objective:
        return best, Status.CONVERGED, kernel, n_iter
    return best, Status.OUT_OF_ITERATIONS if n_iter == max_iter else Status.STALLED, kernel, n_iter


def _by_sweeps(
    machine: Machine,
    alpha: float,
    start: Solution | None,
    tol: float,
    max_iter: int,
    budget: float,
    team: Team,
) -> tuple[Solution, int]:
    Z, (n, p), weights = machine.short_rows, machine.short_rows.shape, machine.weights
    a, u, intercept = np.zeros(n), np.zeros(p), 0.0
    if start is not None:
        pull = (start.a * machine.signs) @ Z
        # After a leap in alpha, the old multipliers give a u that no optimum comes near.
        null_loss = weights @ np.maximum(machine.margins, 0) ** (1 + machine.is_squared)
        if pull @ pull <= _WORST_START * alpha * null_loss:
            a, u, intercept = start.a / alpha, pull / alpha, start.intercept
    rows, squares = for_sweeps(Z), machine.squares
    lift = _LIFT * float(squares.mean()) * machine.fit_intercept
    caps = np.full(n, np.inf) if machine.is_squared else weights / alpha
    softness = machine.is_squared * alpha / weights / 2
    ascend = partial(sweep, rows, machine.signs, machine.margins, caps, softness, squares, lift)
    n_iter, goal = 0, tol
    while True:
        most = min(budget, max(_SWEEPS_PER_ITERATION * (Z.size + 16 * n), 10 * _CALLS_PER_STEP))
        intercept, work = ascend(a, u, intercept, goal, most, team)
        coef = u.copy() if Z is machine.Z else (a * machine.signs) @ machine.Z
        found = machine.certify(alpha, coef, alpha * a, intercept)
        budget, n_iter = budget - work - 3 * machine.Z.size, n_iter + 1
        if found.gap <= tol * found.objective or budget <= 0 or n_iter == max_iter:
            return found, n_iter
        goal /= 2 if work < most else 1
