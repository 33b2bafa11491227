"""Two ways to lower |target - M|^2 / 2 + strength |M|_*, given the residual at M."""

import numpy as np

from regcore._bilinear import descend
from regcore._completion._factors import Factors, cross
from regcore._completion._pattern import Sampled
from regcore._sampled import as_table
from regcore._threads import shared_product

_CORE_STEPS, _MOST_TRIES, _MOST_FACTOR_STEPS = 5, 10, 300


def recombine(residual: Sampled, terms: Factors, strength: float) -> tuple[Sampled, Factors]:
    """Descend on M = U C V' over semidefinite C, whose trace is |M|_*, by projected gradients.

    This sets the rank: terms of value zero may enter, and others leave. It also settles the small
    values, along which the factors have hardly any curvature.
    """
    pattern, team = residual.pattern, residual.pattern.team
    curvatures = np.einsum("ij,ij->j", terms.left**2, pattern.mask.times(terms.right**2))
    # In these units each diagonal entry of C has curvature 1.
    units = np.maximum(curvatures, 1e-12) ** -0.25
    left, right = as_table(terms.left * units), as_table(terms.right * units)
    core, prices, size = np.diag(terms.values / units**2), np.diag(strength * units**2), terms.rank
    root, step = np.sqrt(core)[:, terms.values > 0], 1.0
    for _ in range(_CORE_STEPS):
        pull = cross(right, residual.transposed_times(left), team)[:size, :size]
        pull = (pull + pull.T) / 2 - prices
        for _ in range(_MOST_TRIES):
            values, axes = np.linalg.eigh(core + step * pull)
            trial = axes[:, values > 0] * np.sqrt(values[values > 0])
            move = trial @ trial.T - core
            change = pattern.sample(left, shared_product(right[:, :size], move, team))
            length, curvature = np.vdot(move, move), change @ change
            # A move gains at least length / step - curvature / 2.
            if is_downhill := step * curvature <= 1.8 * length:
                break
            step = length / curvature
        if not (is_downhill and curvature):
            break
        root, core, step = trial, core + move, length / curvature
        residual = Sampled(pattern, residual.values - change)
    axes, roots, _ = np.linalg.svd(units[:, None] * root, full_matrices=False)
    left, right = (shared_product(side, axes, team) for side in (terms.left, terms.right))
    return residual, Factors(left, roots**2, right)


def refine(residual: Sampled, factors: Factors, strength: float, reduction: float) -> Factors:
    """Descend at a fixed rank, with M = AB' and (|A|^2 + |B|^2) / 2 in place of |M|_*."""
    pattern, n, rank = residual.pattern, residual.pattern.n_rows, factors.rank
    table = as_table(np.vstack([factors.left, factors.right]) * np.sqrt(factors.values))
    squares = table**2
    scales = np.vstack(
        [pattern.mask.times(squares[n:]), pattern.mask.transposed_times(squares[:n])]
    )
    np.reciprocal(scales + strength, out=scales)
    team = pattern.team
    lines = pattern.indices, pattern.starts, pattern.twins, n
    descend(*lines, residual.values, table, scales, strength, reduction, _MOST_FACTOR_STEPS, team)
    return Factors.of_product(table[:n, :rank], table[n:, :rank], team)
