"""Ridge on data too large or sparse to decompose: one Krylov space serves every alpha."""

import numpy as np

from regcore._ridge._data import Answers, RidgeData, row_dots
from regcore._validation import Floats

# Solutions catch up with this many residuals at a time, and are judged this many at a time.
_BATCH = 32
# After this many steps, and so many more for each alpha, a preconditioner is likely to do better.
_MOST_STEPS, _STEPS_PER_ALPHA = 150, 10
# The general solver has no better one for a lone alpha on wide data.
_MOST_WIDE_STEPS = 2000
# A column counts toward the mean eigenvalue for at most this many times the nth largest.
_OUTSIZE = 100


def solve_by_krylov(data: RidgeData, alphas: Floats) -> Answers:
    """Solve at falling positive alphas, given by (alpha, target), for a positive diagonal Q.

    With the residual as the dual point, the gap is g'(alpha Q)^-1 g / 2 for the gradient g. Cases
    that the steps allowed do not settle are left with a gap above their goal.
    """
    n_alphas, n_targets = alphas.shape
    w, (losses, gaps) = np.zeros((alphas.size, data.columns.size)), np.zeros((2, alphas.size))
    for k in np.flatnonzero(data.null_losses).tolist():
        if n_alphas == 1:
            losses[k], gaps[k] = _preconditioned_gradients(data, k, alphas[0, k], w[k])
        else:
            _shifted_gradients(data, k, alphas[:, k], w[k::n_targets])
    targets, alphas = np.tile(np.arange(n_targets), n_alphas), alphas.ravel()
    objectives, columns = np.empty(len(w)), data.columns
    for start in range(0, len(w), _BATCH):
        some = slice(start, start + _BATCH)
        objectives[some], forces = data.penalise(w[some], alphas[some])
        if n_alphas > 1:
            residuals = data.centred_targets[targets[some]] - columns.times(w[some])
            weighted = residuals * columns.weights
            losses[some] = row_dots(weighted, residuals) / 2
            forces -= columns.transposed_times(weighted)
            gaps[some] = np.square(forces, out=forces) @ (1 / data.stiffness) / (2 * alphas[some])
    objectives += losses
    gaps = np.minimum(gaps, objectives) + data.allowance(w, alphas, targets, objectives)
    return Answers(w, data.intercepts(w, targets), objectives, losses, gaps)


def _preconditioned_gradients(
    data: RidgeData, target: int, alpha: float, w: Floats
) -> tuple[float, float]:
    """Conjugate gradients in w, from the last solution or else 0. Returns the loss and the gap.

    A lone alpha is free to divide by the diagonal, which on text halves the steps. On wide data
    that would stir up the null space, which only alpha holds down, so columns below twice the mean
    eigenvalue of the rest are treated alike.
    """
    columns, curvatures = data.columns, alpha * data.stiffness
    sizes, n_spare = columns.norms**2 / data.stiffness, columns.size - columns.n_rows
    if n_spare > 0:
        ordinary = np.minimum(sizes, _OUTSIZE * np.partition(sizes, n_spare)[n_spare])
        sizes = np.maximum(sizes, 2 * ordinary.sum() / columns.n_rows)
    inverse_diagonal, compliance = 1 / ((sizes + alpha) * data.stiffness), 1 / curvatures
    most_steps = _MOST_WIDE_STEPS if n_spare > 0 else _MOST_STEPS
    residual, gradient = data.centred_targets[target].copy(), data.pulls[target]
    search, spare = np.zeros((2, len(w)))
    loss, penalty, last_energy = float(data.null_losses[target]), 0.0, np.inf
    if (start := data.last_solutions.get(target)) is not None:
        w += start
        residual -= columns.times(w[None])[0]
        weighted, forces = residual * columns.weights, w * curvatures
        gradient = columns.transposed_times(weighted[None])[0] - forces
        loss, penalty = float(weighted @ residual) / 2, float(w @ forces) / 2
    for step in range(most_steps + 1):
        gap = float(gradient @ np.multiply(gradient, compliance, spare)) / 2
        if gap <= 0.9 * data.goals(np.array(loss + penalty), target) or step == most_steps:
            break
        energy = gradient @ np.multiply(gradient, inverse_diagonal, spare)
        search *= energy / last_energy
        search += spare
        fitted, last_energy = columns.times(search[None])[0], energy
        curvature = (fitted * columns.weights) @ fitted
        length = energy / (curvature + search @ np.multiply(search, curvatures, spare))
        w += np.multiply(search, length, spare)
        residual -= length * fitted
        weighted = residual * columns.weights
        gradient = columns.transposed_times(weighted[None])[0]
        gradient -= np.multiply(w, curvatures, spare)
        loss, penalty = float(weighted @ residual) / 2, float(w @ spare) / 2
    data.last_solutions[target] = w.copy()
    # Each step has left its rounding in the residual.
    drift = columns.design.rounding * np.sqrt(2 * step * data.null_losses[target])
    return loss, gap + drift * (np.sqrt(2 * loss) + drift)


def _shifted_gradients(data: RidgeData, target: int, alphas: Floats, out: Floats) -> None:
    """Conjugate gradients at the least alpha. `out` must be zero, with a row for each alpha.

    In coordinates where Q = I, the residual at any larger alpha is that one's times a ratio, which
    follows from the step lengths. So the other alphas cost no pass over X.
    """
    columns, stretches, least = data.columns, 1 / np.sqrt(data.stiffness), alphas.min()
    # In units of the target's size, the energies are far from overflow and underflow.
    unit = np.sqrt(data.null_losses[target])
    residual = data.pulls[target] * stretches / unit
    search, energy, memory = residual.copy(), residual @ residual, 0.0
    shifted, (objectives, ratios, changes) = _Shifted(residual, out), np.ones((3, len(alphas)))
    for _ in range(_MOST_STEPS + _STEPS_PER_ALPHA * len(alphas)):
        goals = np.maximum(data.tol * objectives, 16 * columns.design.rounding)
        if not (is_open := ratios * ratios * energy / (2 * alphas) > 0.9 * goals).any():
            break
        fitted = columns.times((search * stretches)[None])
        image = columns.transposed_times(fitted * columns.weights)[0]
        image *= stretches
        image += least * search
        length = energy / (search @ image)
        changes = 1 / (1 + length * (alphas - least + memory * (1 - changes)))
        objectives -= length * changes * ratios * ratios * energy / 2
        ratios *= changes
        residual -= length * image
        last_energy, energy = energy, residual @ residual
        carry = energy / last_energy
        search *= carry
        search += residual
        memory = carry / length
        shifted.step(length * changes, carry * changes**2, ratios, residual, int(is_open.argmax()))
    shifted.catch_up()
    out *= unit * stretches


class _Shifted:
    """Each alpha's solution and search direction, brought up to date a batch of steps at a time.

    In between, the move is `memories` of the old direction plus `moves` of the residuals since,
    and the direction is `carries` of the old one plus `turns` of those residuals. The largest
    alphas settle first, and are then left alone.
    """

    def __init__(self, residual: Floats, solutions: Floats) -> None:
        batch = min(_BATCH, 4 * len(solutions))
        self._solutions, self._searches = solutions, np.empty_like(solutions)
        self._residuals = np.empty((1 + batch, len(residual)))
        self._moves, self._turns = np.zeros((2, len(solutions), 1 + batch))
        self._memories, self._carries = np.zeros((2, len(solutions), 1))
        self._residuals[0], self._turns[:, 0], self._count = residual, 1, 1
        self._live, self._has_searches = slice(0, None), False

    def step(
        self, lengths: Floats, carries: Floats, ratios: Floats, residual: Floats, n_settled: int
    ) -> None:
        """solution += length * search, and then search = carry * search + ratio * residual."""
        if self._count == len(self._residuals):
            self.catch_up()
            self._live = slice(max(n_settled, self._live.start), None)
            searches = self._turns[self._live] @ self._residuals
            if self._has_searches:
                searches += self._carries[self._live] * self._searches[self._live]
            self._searches[self._live], self._has_searches = searches, True
            self._moves[:] = self._turns[:] = self._memories[:] = self._count = 0
            self._carries[:] = 1
        self._moves += lengths[:, None] * self._turns
        self._memories += lengths[:, None] * self._carries
        self._turns *= carries[:, None]
        self._carries *= carries[:, None]
        self._residuals[self._count], self._turns[:, self._count] = residual, ratios
        self._count += 1

    def catch_up(self) -> None:
        live, count = self._live, self._count
        self._solutions[live] += self._moves[live, :count] @ self._residuals[:count]
        if self._has_searches:
            self._solutions[live] += self._memories[live] * self._searches[live]
