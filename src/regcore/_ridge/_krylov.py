"""Ridge on data too large or sparse to decompose: one Krylov space serves every alpha."""

import numpy as np

from regcore._ridge._data import Answers, RidgeData, row_dots
from regcore._validation import Floats

# Solutions catch up with this many residuals at a time, and are judged this many at a time.
_BATCH = 32
# After this many steps, and so many more for each alpha, a preconditioner is likely to do better.
_MOST_STEPS, _STEPS_PER_ALPHA = 150, 10


def solve_by_krylov(data: RidgeData, alphas: Floats) -> Answers:
    """Solve at falling positive alphas, given by (alpha, target), for a positive diagonal Q.

    For a gradient g the gap is g'(alpha Q)^-1 g / 2, with g found from the data at the end. Cases
    that the steps allowed do not settle are left with a gap above their goal.
    """
    n_alphas, n_targets = alphas.shape
    w = np.zeros((alphas.size, data.columns.size))
    for target in np.flatnonzero(data.null_losses).tolist():
        _shifted_gradients(data, target, alphas[:, target], w[target::n_targets])
    targets, alphas = np.tile(np.arange(n_targets), n_alphas), alphas.ravel()
    losses, penalties, gaps = np.empty((3, len(w)))
    for start in range(0, len(w), _BATCH):
        some, columns = slice(start, start + _BATCH), data.columns
        residuals = np.subtract(data.centred_targets[targets[some]], columns.times(w[some]))
        weighted = residuals * columns.weights
        losses[some] = row_dots(weighted, residuals) / 2
        penalties[some], forces = data.penalise(w[some], alphas[some])
        forces -= columns.transposed_times(weighted)
        gaps[some] = np.square(forces, out=forces) @ (1 / data.stiffness) / (2 * alphas[some])
    objectives = losses + penalties
    gaps = np.minimum(gaps, objectives) + data.allowance(w, alphas, targets, objectives)
    return Answers(w, data.intercepts(w, targets), objectives, losses, gaps)


def _shifted_gradients(data: RidgeData, target: int, alphas: Floats, out: Floats) -> None:
    """Conjugate gradients at the least alpha. `out` must be zero, with a row for each alpha.

    In coordinates where Q = I, the residual at any larger alpha is that one's times a ratio, which
    follows from the step lengths. So the other alphas cost no pass over X. A lone alpha is free to
    take coordinates in which the diagonal is 1, and on text needs half the steps.
    """
    columns, least = data.columns, alphas.min()
    squares = 1 / (data.stiffness + (columns.norms**2 / least if len(alphas) == 1 else 0))
    stretches, stiffness = np.sqrt(squares), data.stiffness * squares
    curvatures, compliance = least * stiffness, 1 / stiffness
    # In units of the target's size, the energies are far from overflow and underflow.
    unit = np.sqrt(data.null_losses[target])
    residual = data.pulls[target] * stretches / unit
    search, energy, memory = residual.copy(), residual @ residual, 0.0
    shifted, (objectives, ratios, changes) = _Shifted(residual, out), np.ones((3, len(alphas)))
    for _ in range(_MOST_STEPS + _STEPS_PER_ALPHA * len(alphas)):
        goals = np.maximum(data.tol * objectives, 16 * columns.design.rounding)
        gaps = ratios * ratios * (residual @ (residual * compliance)) / (2 * alphas)
        if not (is_open := gaps > 0.9 * goals).any():
            break
        fitted = columns.times((search * stretches)[None])
        image = columns.transposed_times(fitted * columns.weights)[0]
        image *= stretches
        image += curvatures * search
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
