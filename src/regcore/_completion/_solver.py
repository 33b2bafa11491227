"""Minimise |x - M|^2 / 2 + alpha |M|_*, the first norm over the observed entries.

Each iteration finds the residual's top singular vectors outside M's own, offers them to M, and
descends on the factors. It stops once the duality gap is at most `tol` times the objective.
"""

import math
from typing import NamedTuple

import numpy as np

from regcore._completion._certificate import Certificate
from regcore._completion._factors import Factors
from regcore._completion._pattern import Pattern, Sampled
from regcore._completion._spectrum import top_outside
from regcore._completion._steps import recombine, refine
from regcore._ledger import Status
from regcore._matrix import check_memory
from regcore._validation import Floats

_FEWEST_GUESSES, _FEWEST_PRODUCTS, _MOST_PRODUCTS = 16, 32, 512
# The fall in the gradient that one descent aims for: while the rank grows, and at most.
_ROUGH, _FINE = 0.2, 0.01
_SHRINKAGE, _MOST_IDLE = 4, 40
# How many arrays the size of the factors are alive at once.
_COPIES = 12


class Solution(NamedTuple):
    factors: Factors
    objective: float
    gap: float
    status: Status
    # Whether `max_rank` kept a vector out.
    is_capped: bool
    n_iter: int


class _Relaxation:
    """The method of multipliers, since descent is ill-conditioned when alpha is small.

    A proximal step on the dual, from alpha times Y, is the same problem at `alpha + slack` for the
    data `x + slack * Y`. The slack falls while the loss holds most of the gap, and goes once it is
    near alpha.
    """

    def __init__(self, x: Floats, alpha: float) -> None:
        self._x, self._alpha, self.target, self.slack = x, alpha, x, 0.0

    @property
    def strength(self) -> float:
        return self._alpha + self.slack

    def begin(self, Z: Sampled, top: float) -> None:
        if top > self._alpha:
            self._move(top / _SHRINKAGE - self._alpha, Z.values / top)

    def advance(self, Z: Sampled, top: float, loss_leads: bool, is_capped: bool) -> None:
        if self.slack and is_capped:
            # No dual point is near, so the multipliers would grow without end.
            self._move(self.slack / _SHRINKAGE, np.zeros_like(self._x))
        elif self.slack and top <= 1.3 * self.strength:
            self._move(self.slack / (_SHRINKAGE if loss_leads else 1), Z.values / self.strength)

    def _move(self, slack: float, multipliers: Floats) -> None:
        # Entries are about 1, so a smaller slack would be lost in rounding.
        self.slack = max(slack, 1e-14) if slack > (_SHRINKAGE - 1) * self._alpha else 0.0
        self.target = self._x + self.slack * multipliers


def solve(
    pattern: Pattern,
    x: Floats,
    alpha: float,
    factors: Factors,
    max_rank: int,
    tol: float,
    max_iter: int,
) -> Solution:
    """From `factors`, for entries of about 1 in a pattern with no more columns than rows."""
    rng, relaxed, n_products = np.random.default_rng(0), _Relaxation(x, alpha), _FEWEST_PRODUCTS
    guess = rng.standard_normal((pattern.n_columns, _FEWEST_GUESSES))
    n_iter, n_idle, least_gap, least_objective, last_objective = 0, 0, math.inf, math.inf, math.inf
    while True:
        pattern.team.check()
        found = Certificate(pattern, x, relaxed.target, alpha, factors)
        outside = top_outside(found.Z, factors, guess, n_products)
        loss_gap, penalty_gap = found.estimate(outside.right)
        estimate, objective = loss_gap + penalty_gap, found.objective
        floor = 8 * found.rounding * float(x @ x)
        goal = max(tol * objective, floor)
        wants_more = bool((outside.values > relaxed.strength).any())
        is_capped = wants_more and factors.rank >= max_rank

        is_busy = estimate < 0.9 * least_gap or objective < least_objective - floor
        n_idle = 0 if is_busy else n_idle + 1
        is_settled = is_capped and abs(last_objective - objective) <= max(goal / 100, floor)
        least_gap, least_objective = min(least_gap, estimate), min(least_objective, objective)
        is_last = n_iter == max_iter or n_idle == _MOST_IDLE or is_settled
        if estimate <= 0.8 * goal or is_last:
            if (gap := found.prove(goal, is_last, rng)) <= goal:
                return Solution(factors, objective, gap, Status.CONVERGED, False, n_iter)
            if is_last:
                status = Status.OUT_OF_ITERATIONS if n_iter == max_iter else Status.STALLED
                return Solution(factors, objective, gap, status, is_capped, n_iter)
            # Some singular vector has been missed.
            n_products = min(2 * n_products, _MOST_PRODUCTS)

        if n_iter:
            relaxed.advance(found.Z, found.top, loss_gap > penalty_gap, is_capped)
        else:
            relaxed.begin(found.Z, found.top)
        Z = Sampled(pattern, relaxed.target - found.fitted)
        Z, terms = recombine(Z, _offered(factors, outside, max_rank), relaxed.strength)
        reduction = _ROUGH
        if is_capped or not wants_more:
            reduction = float(np.clip(0.2 * goal / max(estimate, goal), _FINE, _ROUGH))
        guess = _next_guess(outside, max(0, terms.rank - factors.rank), terms.rank, rng)
        factors = refine(Z, terms, relaxed.strength, reduction)
        n_iter, last_objective = n_iter + 1, objective


def _offered(factors: Factors, outside: Factors, max_rank: int) -> Factors:
    """The same matrix, with terms of value zero along the outside vectors that have room."""
    count = min(outside.rank, max_rank - factors.rank)
    rank, n_lines = factors.rank + count, len(factors.left) + len(factors.right)
    check_memory(8 * _COPIES * n_lines * rank, f"rank {rank:,} (raise alpha, or set max_rank)")
    return Factors(
        np.hstack([factors.left, outside.left[:, :count]]),
        np.append(factors.values, np.zeros(count)),
        np.hstack([factors.right, outside.right[:, :count]]),
    )


def _next_guess(outside: Factors, n_entered: int, rank: int, rng: np.random.Generator) -> Floats:
    """The vectors that stayed out, and random ones: enough to double the rank, if all entered."""
    count = max(_FEWEST_GUESSES, (rank if n_entered >= outside.rank > 0 else n_entered) // 8 * 8)
    guess = rng.standard_normal((len(outside.right), count))
    spare = outside.right[:, n_entered : n_entered + count - 1]
    guess[:, : spare.shape[1]] = spare
    return guess
