"""One fit by rounds, in the solver's coordinates: by (feature, output), centred and scaled."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from regcore import _labels, _penalty, penalties
from regcore._gram_design import Outline
from regcore._remote._census import Census
from regcore._remote._probes import Probe, Reply, Shifts, Wish
from regcore._remote._problem import RemoteProblem
from regcore._validation import Floats
from regcore.solvers._problem import Problem

# A column is shifted if its mean is more than this many deviations from zero.
_HARMLESS_MEAN = 4


class Point(NamedTuple):
    """Coefficients, and an intercept for each output; or a gradient, or a step."""

    w: Floats
    levels: Floats

    def plus(self, step: Point, length: float = 1.0) -> Point:
        return Point(self.w + length * step.w, self.levels + length * step.levels)

    def dot(self, other: Point) -> float:
        return float(self.w @ other.w + self.levels @ other.levels)


def shifts_for(problem: RemoteProblem) -> Shifts:
    """The same for every fold, so that a round shifts each block once."""
    census, count = problem.census(), len(problem.targets)
    means, deviations = census.features.mean, np.sqrt(census.features.spread)
    is_far = (np.abs(means) > _HARMLESS_MEAN * deviations) & problem.fit_intercept
    is_centred = problem.is_squared and problem.fit_intercept
    targets = census.others.mean[:count] if is_centred else np.zeros(count)
    return Shifts(np.flatnonzero(is_far).astype(np.intc), means[is_far], targets)


class Setting:
    """For some `outputs` of a problem, on the rows that a fold takes by `counts` of cells.

    `coordinates` is the problem with a factor and bounds for each coordinate.
    """

    def __init__(
        self,
        problem: RemoteProblem,
        coordinates: Problem,
        outputs: slice,
        outline: Outline,
        census: Census,
        counts: NDArray[Any] | None,
    ) -> None:
        self.problem, self.coordinates, self.outline = problem, coordinates, outline
        self._outputs, self._census, self._counts = outputs, census, counts
        self.n_rows = census.features.count
        self.width = width = outputs.stop - outputs.start
        self.kernel = problem.loss._kernel(width if problem.loss._couples_outputs else 1)
        self.scales, self.norms = (np.repeat(x, width) for x in (outline.scales, outline.norms))
        self.factors, self.gains = (
            coordinates.penalty_factors(),
            (outline.norms != 0) / outline.scales,
        )
        shifts = shifts_for(problem)
        self.lags, self._target_shifts = outline.centres, shifts.targets[outputs]
        self.lags[shifts.features] -= shifts.values
        self.center = np.zeros((width, 1))
        if problem.center is not None:
            self.center = np.broadcast_to(
                problem.center, (len(problem.targets), problem.n_features)
            )[outputs]
        self.penalty = self.new_penalty()

    def new_penalty(self, penalty: penalties.Penalty | None = None) -> _penalty.Penalty:
        penalty = penalty or self.problem.penalty
        return self.coordinates.scaled_penalty_kernel(penalty, self.scales, self.norms)

    def penalty_at(self, point: Point, alpha: float) -> float:
        return self.penalty.value_at(point.w, alpha) if alpha < np.inf else 0.0

    def start(self, coef: Floats | None = None) -> Point:
        """The feasible point nearest to these coefficients, which are by coordinate, or to zero."""
        w = np.zeros(len(self.scales)) if coef is None else coef * self.scales
        w[(self.factors == np.inf) | (self.norms == 0)] = 0
        if self.coordinates.bounds:
            w = w.clip(*(side * self.scales for side in self.coordinates.bounds))
        return Point(
            w, self._first_levels() if self.problem.fit_intercept else np.zeros(self.width)
        )

    def _first_levels(self) -> Floats:
        """Those of one row that has the mean of y and of the offset."""
        problem, means, count = self.problem, self._census.others.mean, len(self.problem.targets)
        y, offset = means[:count], means[count:]
        if problem.classes is not None:
            marks = _labels.indicators(
                np.arange(n := len(problem.classes)), n, problem.reading.n_columns
            )
            y, offset = (
                (problem.check_classes(self._census) @ marks)[problem.reading.outputs],
                means,
            )
        y, offset = (np.broadcast_to(x, count)[self._outputs, None] for x in (y, offset))
        if problem.is_squared:
            return np.asarray(y[:, 0] - self._target_shifts)
        runs = [slice(None)] if problem.loss._couples_outputs else np.arange(self.width)[:, None]
        return np.concatenate(
            [problem.loss._first_levels(y[k], np.ones(1), offset[k]) for k in runs]
        )

    def _coefs(self, point: Point) -> Floats:
        """In the user's units, with a row for each output."""
        return (point.w / self.scales).reshape(-1, self.width).T

    def intercepts(self, point: Point) -> Floats:
        shifts = (self._coefs(point) + self.center) @ self.outline.centres.astype(np.longdouble)
        return np.asarray(self._target_shifts - shifts + point.levels, np.float64)

    def predictor_size(self, point: Point) -> float:
        """Roughly, the root mean square of the terms that are added up in a predictor."""
        coefs, others = self._coefs(point) + self.center, self._census.others
        sizes = np.hypot(self.outline.norms * self.outline.scales, self.lags)
        offsets = (np.sqrt(others.spread) + np.abs(others.mean))[-len(self.problem.targets) :]
        return float(np.linalg.norm(coefs * sizes) + np.linalg.norm(point.levels) + offsets.max())

    def probe(
        self,
        named: dict[str, Point],
        wish: Wish | None,
        lengths: Floats,
        anchor_damping: float = 0.0,
        retreat: float = 0.0,
    ) -> Probe:
        """The arguments are as in `Probe`."""
        centres = (0 if name in ("step", "move") else self.center for name in named)
        pairs = zip(named.values(), centres, strict=True)
        coefs = np.vstack([self._coefs(point) + centre for point, centre in pairs])
        levels = np.concatenate([point.levels for point in named.values()]) - coefs @ self.lags
        rows = self._counts, self._census.features.total, self._outputs
        predictors = tuple(named), sparse.csr_array(coefs), levels
        return Probe(*rows, *predictors, wish, lengths, anchor_damping, retreat)

    def gradient(self, reply: Reply, of_dual: bool = False) -> Point:
        """Minus that of the loss."""
        rows = reply["gradients"][of_dual * self.width :][: self.width]
        v = (rows[:, :-1] - rows[:, -1:] * self.lags) * self.gains
        return Point(v.T.ravel(), rows[:, -1] * self.problem.fit_intercept)
