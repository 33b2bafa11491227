"""A primal-dual interior-point method, which the columns' conditioning does not slow."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import linalg

from regcore._matrix import is_sparse
from regcore._roots import inverse_root
from regcore._svm._machine import Machine
from regcore._team import Team
from regcore._threads import cuts, lend_to_lapack
from regcore._validation import EPSILON, Floats

# Steps stop this short of the boundary.
_APPROACH = 0.995
_ROWS_AT_ONCE = 512
_SCALING_STEPS, _LEAST_PIVOT = 6, 1e-280


def interior_points(
    machine: Machine, alpha: float, team: Team
) -> Iterator[tuple[Any, float, Any, float]]:
    """Yield u, b, a and the complementarity after each of Mehrotra's steps.

    Each row has signs * (z.u + b) + shortfall - surplus = margin. The multipliers of its surplus
    and shortfall are a and weight - a. Eliminating all four leaves a weighted ridge problem.
    For the squared hinge the shortfall is a / (2 weight), and needs no multiplier.
    """
    Z, back = _narrowed(machine.Z, team)
    signs, weights, intercept = machine.signs, machine.weights, 0.0
    u, duals = np.zeros(Z.shape[1]), np.array([weights, weights]) / 2
    slacks = 1 + np.maximum([-machine.margins, machine.margins], 0)
    flips, softness = np.array([[1], [-1]]), machine.is_squared / (2 * weights)
    if machine.is_squared:
        duals, slacks, flips = duals[:1], slacks[:1], flips[:1]
    while True:
        a, products = duals[0], duals * slacks
        infeasibility = machine.margins - signs * (Z @ u + intercept)
        infeasibility += (flips * slacks).sum(axis=0) - softness * a
        compliance = 1 / ((slacks / duals).sum(axis=0) + softness)
        root, means, total = _factor(Z, compliance, alpha, machine.fit_intercept, team)
        wanted = -products
        for is_final in False, True:
            pull = compliance * (infeasibility + (flips * wanted / duals).sum(axis=0))
            pushes = signs * (a + pull)
            u_step = root @ (pushes @ Z - means * pushes.sum() - alpha * u) @ root
            b_step = pushes.sum() / total - means @ u_step
            dual_steps = flips * (pull - compliance * signs * (Z @ u_step + b_step))
            slack_steps = (wanted - slacks * dual_steps) / duals
            fastest = max((-dual_steps / duals).max(), (-slack_steps / slacks).max())
            length = min(1, _APPROACH / max(fastest, _APPROACH))
            if not is_final:
                left = np.vdot(duals + length * dual_steps, slacks + length * slack_steps)
                centre = (left / products.sum()) ** 3 * products.sum() * weights / len(duals)
                wanted = centre - products - length * dual_steps * slack_steps
        u, intercept = u + length * u_step, intercept + length * b_step
        duals, slacks = duals + length * dual_steps, slacks + length * slack_steps
        yield (
            u if back is None else back @ u @ machine.Z,
            intercept,
            duals[0],
            float(np.vdot(duals, slacks)),
        )


def least_loss(machine: Machine, a: Floats, team: Team) -> float:
    """A lower bound on the hinge loss with no penalty, from the multipliers at a small alpha.

    That dual needs Z'(a signs) = 0. Affine scaling steps, which move each multiplier in proportion
    to its room, take them there. The bound is 0 if they do not.
    """
    signs, weights, (Z, _) = machine.signs, machine.weights, _narrowed(machine.Z, team)
    lengths = np.sqrt(weights @ (machine.Z * machine.Z))
    for _ in range(_SCALING_STEPS):
        a = machine.feasible(a)
        # As for any feature with no penalty, what rounding in its column would explain is zero.
        slack = 16 * machine.rounding * lengths * np.sqrt(a @ (a / weights))
        if (np.abs((a * signs) @ machine.Z) <= slack).all():
            return float(a @ machine.margins - machine.rounding * (a @ np.abs(machine.margins)))
        room = a * (1 - a / weights)
        if not room.any():
            break
        root, means, _ = _factor(Z, room, _LEAST_PIVOT, machine.fit_intercept, team)
        step = root @ ((a * signs) @ Z) @ root
        a = a - room * signs * (Z @ step - means @ step)
    return 0.0


def gram_cost(Z: Any) -> float:
    """Of each step's Gram, in nanoseconds."""
    (n, p), dense = Z.shape, _dense_cost(Z)
    return min(dense, 4.0 * Z.size**2 / n + 20 * Z.size) if is_sparse(Z) and p <= n else dense


def _dense_cost(Z: Any) -> float:
    return float(Z.shape[0] * min(Z.shape) * (min(Z.shape) / 60 + 1))


def _narrowed(Z: Any, team: Team) -> tuple[Any, Floats | None]:
    """Rows with the same inner products, in no more columns than rows; and the map back to Z's."""
    if Z.shape[1] <= Z.shape[0]:
        return Z, None
    with lend_to_lapack(team, 8 * Z.shape[0] ** 3):
        kernel = Z @ Z.T
        values, axes = linalg.eigh(kernel.toarray() if is_sparse(kernel) else kernel)
    is_real = values > len(values) * EPSILON * values[-1]
    return axes[:, is_real] * np.sqrt(values[is_real]), axes[:, is_real] / np.sqrt(values[is_real])


def _factor(
    Z: Any, weights: Floats, alpha: float, fit_intercept: bool, team: Team
) -> tuple[Floats, Floats, float]:
    """`inverse_root` of the centred Gram plus alpha; the columns' means; and the total weight."""
    total = float(weights.sum()) if fit_intercept else np.inf
    means, roots = weights @ Z / total, np.sqrt(weights)[:, None]
    if gram_cost(Z) < _dense_cost(Z):
        gram = (Z.T @ (Z * weights[:, None]).tocsr()).toarray()
        gram -= np.outer(means, means) * weights.sum()
    else:

        def add_up(part: slice) -> Any:
            gram = np.zeros((len(means), len(means)))
            for first in range(part.start, part.stop, _ROWS_AT_ONCE):
                run = slice(first, min(first + _ROWS_AT_ONCE, part.stop))
                tile = np.subtract(Z[run].toarray() if is_sparse(Z) else Z[run], means)
                tile *= roots[run]
                gram += tile.T @ tile
            return gram

        gram = sum(team.map(add_up, cuts(len(weights), len(weights), team), _dense_cost(Z)))
    gram.flat[:: len(gram) + 1] += alpha
    return inverse_root(gram, 1e-4 * np.maximum(gram.diagonal(), alpha)), means, total
