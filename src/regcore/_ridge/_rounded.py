"""Ridge on a large, well-conditioned dense X, with no Gram.

Conjugate gradients on a 16-bit copy gain about five digits a round, and the residual for the next
round comes from X itself. So the answer is as exact as a decomposition's.
"""

import numpy as np

from regcore._columns import DenseColumns
from regcore._in_place import square_times
from regcore._ridge._data import Answers, RidgeData
from regcore._ridge._forms import HARMLESS_ERROR
from regcore._threads import cuts
from regcore._validation import Floats

# Rounding to 16 bits leaves about this share of a residual, however many steps are taken.
_ROUND_REDUCTION, _MOST_ROUNDS = 1e-5, 5
# For each entry of X, in nanoseconds as in _cost.pxd: a step, and the copy with the exact passes.
_STEP_COST, _FIXED_COST = 0.07, 2.0
# The spectrum is judged from a block with this short side, less a few eigenvalues at each end,
# which cost a step or two each.
_SAMPLED_SIDE, _OUTLIERS = 64, 6


def solve_by_rounded_copy(data: RidgeData, alpha: float) -> Answers | None:
    """For one target and a positive diagonal Q. None if a decomposition is the better buy."""
    columns = data.columns
    assert isinstance(columns, DenseColumns)
    side, length = sorted((columns.n_rows, columns.size))
    if not repays_rounding(side, length) or not (columns.weights.all() and data.null_losses[0]):
        return None
    system = (_ByRows if side < columns.size else _ByFeatures)(data, columns, alpha)
    if 1.5 * system.expected_steps() > (most_steps := _steps_worth_a_gram(side, length)):
        return None
    inverse, x, residual = _Inverse(system, int(most_steps)), np.zeros(side), system.right_side
    for _ in range(_MOST_ROUNDS):
        if (step := inverse.solve(residual)) is None:
            return None
        x += step
        last, (answers, residual) = residual, system.judge(x)
        error = _length(step) / _length(x) * (_length(residual) / _length(last))
        if error <= HARMLESS_ERROR and answers.gaps[0] <= data.goals(answers.objectives[0], 0):
            return answers
    return None


def repays_rounding(side: int, length: int) -> bool:
    """Whether it could on data of this shape, were the spectrum as flat as it can be."""
    return side > _SAMPLED_SIDE and _steps_worth_a_gram(side, length) > 1.5 * _steps_at(1.0)


def _steps_worth_a_gram(side: int, length: int) -> float:
    by_gram = side / 60 + side * side / length / 180
    return (by_gram - _FIXED_COST) / _STEP_COST


def _steps_at(condition: float) -> float:
    return float(4 * _OUTLIERS + np.sqrt(condition) * np.log(1 / _ROUND_REDUCTION))


def _length(vector: Floats) -> float:
    return float(np.linalg.norm(vector)) or np.inf


class _System:
    """(L'L + diag(shifts) + lift lift') x = right_side, where L is Z, or Z', scaled on both axes.

    L'L is the smaller Gram, and the matrix has a diagonal of about 1.
    """

    is_by_features: bool
    right_side: Floats
    shifts: Floats
    lift: Floats
    # Of Z's rows and columns.
    row_gains: Floats
    gains: Floats

    def __init__(self, data: RidgeData, columns: DenseColumns, alpha: float) -> None:
        self.data, self.columns, self.alpha = data, columns, alpha
        # In units of the target's size, the energies are far from overflow and underflow.
        self.unit = np.sqrt(data.null_losses[0])

    def judge(self, x: Floats) -> tuple[Answers, Floats]:
        """The solution that x stands for, and the system's residual, from X itself."""
        raise NotImplementedError

    def expected_steps(self) -> float:
        """By a block of X's own proportions, in which random data has the same spectrum."""
        side, length = sorted((self.columns.n_rows, self.columns.size))
        near = slice((side - _SAMPLED_SIDE) // 2, (side + _SAMPLED_SIDE) // 2)
        far = slice(0, length * _SAMPLED_SIDE // side)
        rows, positions = (far, near) if self.is_by_features else (near, far)
        block = self.columns.block(rows, positions) * self.gains[positions]
        block *= self.row_gains[rows, None] * np.sqrt(length / far.stop)
        gram = block.T @ block if self.is_by_features else block @ block.T
        values = np.linalg.eigvalsh(gram + np.diag(self.shifts[near]))
        return _steps_at(values[-_OUTLIERS] / values[1]) if values[1] > 0 else np.inf

    def _answers(self, w: Floats, residuals: Floats, gap: float) -> Answers:
        data, alphas, targets = self.data, np.array([self.alpha]), np.zeros(1, int)
        losses = np.array([(residuals * self.columns.weights) @ residuals / 2])
        objectives = losses + data.penalise(w, alphas)[0]
        gaps = gap + data.allowance(w, alphas, targets, objectives)
        return Answers(w, data.intercepts(w, targets), objectives, losses, gaps)


class _ByFeatures(_System):
    """As `Primal`. With the residual as the dual point, the gap is g'(alpha Q)^-1 g / 2."""

    is_by_features = True

    def __init__(self, data: RidgeData, columns: DenseColumns, alpha: float) -> None:
        super().__init__(data, columns, alpha)
        self._curvatures = alpha * data.stiffness
        self.row_gains, self.gains = columns.roots, (columns.norms**2 + self._curvatures) ** -0.5
        self.shifts, self.lift = self._curvatures * self.gains**2, np.zeros(columns.size)
        self.right_side = data.pulls[0] * self.gains / self.unit

    def judge(self, x: Floats) -> tuple[Answers, Floats]:
        columns, w = self.columns, x[None] * self.gains * self.unit
        residuals = self.data.centred_targets - columns.times(w)
        (gradient,) = columns.transposed_times(residuals * columns.weights) - w * self._curvatures
        gap = float(gradient @ (gradient / self._curvatures)) / 2
        return self._answers(w, residuals[0], gap), gradient * self.gains / self.unit


class _ByRows(_System):
    """(Z Q^-1 Z' + alpha / weights) a = y, and w = Q^-1 Z'a. The gap is that of `Dual`.

    With an intercept a sums to zero, so a lift along 1 is free, and fills centring's null space.
    """

    is_by_features = False

    def __init__(self, data: RidgeData, columns: DenseColumns, alpha: float) -> None:
        super().__init__(data, columns, alpha)
        self._softness, self.gains = alpha / columns.weights, data.stiffness**-0.5
        mean_square = _length(columns.norms * self.gains) ** 2
        self.row_gains = (mean_square + self._softness) ** -0.5
        self.shifts = self._softness * self.row_gains**2
        self.lift = self.row_gains / _length(self.row_gains) * data.fit_intercept
        self.right_side = data.centred_targets[0] * self.row_gains / self.unit

    def judge(self, x: Floats) -> tuple[Answers, Floats]:
        columns, a = self.columns, x * self.row_gains * self.unit
        w = columns.transposed_times(a[None]) / self.data.stiffness
        (residuals,) = self.data.centred_targets - columns.times(w)
        mismatch = residuals - self._softness * a
        gap = float((mismatch * columns.weights) @ mismatch) / 2
        left = mismatch * self.row_gains / self.unit - self.lift * (self.lift @ x)
        return self._answers(w, residuals, gap), left


class _Inverse:
    """Conjugate gradients on the rounded system. Every direction is kept for the later rounds."""

    def __init__(self, system: _System, most_steps: int) -> None:
        self._system, self._team, self._count = system, system.columns.team, 0
        self._lines, steps = system.columns.rounded(
            system.row_gains, system.gains, system.is_by_features
        )
        self._scale = float(steps.max()) ** 2
        self._factors = np.square(steps / steps.max()).astype(np.float32)
        self._directions, self._images = np.empty((2, most_steps, len(system.shifts)))

    def _times(self, x: Floats) -> Floats:
        system, lines, size = self._system, self._lines, np.abs(x).max()
        single = np.zeros(lines.shape[1], np.float32)
        single[: len(x)] = x / size
        parts = self._team.map(
            lambda run: square_times(lines[run], self._factors[run], single),
            cuts(len(lines), len(lines), self._team),
            _STEP_COST * lines.size,
        )
        self._team.check()
        image: Floats = np.sum(parts, axis=0)[: len(x)] * (size * self._scale)
        product: Floats = image + system.shifts * x + system.lift * (system.lift @ x)
        return product

    def solve(self, right_side: Floats) -> Floats | None:
        """None if the steps run out."""
        lengths = self._directions[: self._count] @ right_side
        x: Floats = lengths @ self._directions[: self._count]
        residual = right_side - lengths @ self._images[: self._count]
        while np.linalg.norm(residual) > _ROUND_REDUCTION * np.linalg.norm(right_side):
            if (k := self._count) == len(self._images):
                return None
            direction = residual - (self._images[:k] @ residual) @ self._directions[:k]
            image = self._times(direction)
            if not (energy := direction @ image) > 0:
                return None
            self._directions[k], self._images[k] = direction, image
            self._directions[k] /= np.sqrt(energy)
            self._images[k] /= np.sqrt(energy)
            length, self._count = self._directions[k] @ residual, k + 1
            x += length * self._directions[k]
            residual -= length * self._images[k]
        return x
