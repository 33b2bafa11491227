"""The evidence of Bayesian ridge, and the search for its maximum."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import expit

from regcore._validation import Floats

# The scan takes even steps to this far beyond the eigenvalues' logarithms, and then growing ones.
_SCAN_STEP, _SCAN_MARGIN = 0.25, 6.0
_OUTER_STEPS = np.geomspace(_SCAN_MARGIN, 1400, 42)[1:]
# Further out the data's terms underflow, and only a term that does not can make a peak.
_SHORT_STEPS = _OUTER_STEPS[_OUTER_STEPS < 300]
# This far beyond the eigenvalues, the fit is least squares or the null model to rounding.
_LIMIT_MARGIN = 36.0
_LARGEST_LOG = 690.0
_STENCIL = np.array([-1e-4, 0, 1e-4])
# Rising faster than this at the end of the scan, in nats per e-fold, the evidence has no bound.
_LEVEL_SLOPE = 1e-3


class Gamma(NamedTuple):
    """A hyperprior: it adds shape * log(precision) - rate * precision to the log evidence."""

    shape: float
    rate: float


class Peak(NamedTuple):
    """The positions that the search for one maximum passed through, and how it ended."""

    positions: list[float]
    outcome: Literal["converged", "max_iter", "unbounded"]


@dataclass(frozen=True)
class Evidence:
    """The log evidence, for n rows, noise precision a and weight precision l.

    A position is log t, where t = l / (a n) is regcore's alpha. With the Gram's eigenvalues e,
    y's coordinates c, and `unexplained` r, all as in `Axes`, the log evidence is

        n/2 log(a / 2 pi)  -  a n/2 (r + sum c^2 t / (e + t))  -  1/2 sum log(1 + e / t)

    plus the hyperpriors. The best a at a position has a closed form, which leaves a search along
    one line. Logarithms stand in for whatever could overflow.
    """

    log_eigenvalues: Floats
    coordinates: Floats
    unexplained: float
    n: float
    noise_prior: Gamma
    weight_prior: Gamma

    def _terms(self, positions: Floats) -> tuple[Floats, Floats, Floats]:
        """The degrees of freedom, and the logarithms of the misfit and the bulk.

        The misfit is the mean squared residual + 2 rate / n, and the bulk is t (|w|^2 + 2 rate),
        each with its own hyperprior's rate. The log evidence holds -a n/2 times their sum.
        """
        distances = self.log_eigenvalues - positions[:, None]
        kept, removed = expit(distances), expit(-distances)
        squares = self.coordinates**2
        total = float(squares.sum()) + self.unexplained or 1.0
        shares, log_total = squares / total, math.log(total)
        with np.errstate(divide="ignore"):
            misfit = log_total + np.log(self.unexplained / total + removed**2 @ shares)
            bulk = log_total + np.log((kept * removed) @ shares)
            misfit = np.logaddexp(misfit, np.log(2 * self.noise_prior.rate) - math.log(self.n))
            bulk = np.logaddexp(bulk, np.log(2 * self.weight_prior.rate) + positions)
        return kept.sum(axis=1), misfit, bulk

    @property
    def _count(self) -> float:
        return self.n + 2 * (self.noise_prior.shape + self.weight_prior.shape)

    def log_noise_precisions(self, positions: Floats) -> Floats:
        """The best log a at each position."""
        _, misfit, bulk = self._terms(positions)
        return math.log(self._count / self.n) - np.logaddexp(misfit, bulk)

    def scores(self, positions: Floats, log_noise: Any = None) -> Floats:
        """The log evidence at some log a: by default, the best."""
        best = self.log_noise_precisions(positions)
        log_noise = best if log_noise is None else log_noise
        volume = np.logaddexp(0, self.log_eigenvalues - positions[:, None]).sum(axis=1)
        with np.errstate(over="ignore"):
            scores: Floats = self._count / 2 * (log_noise - np.exp(log_noise - best))
        scores += self.weight_prior.shape * (positions + math.log(self.n))
        scores -= (volume + self.n * math.log(2 * math.pi)) / 2
        return scores

    def _pulls(self, positions: Floats) -> Floats:
        """MacKay's step in log t. It has the sign of the slope, and is closer to linear."""
        df, misfit, bulk = self._terms(positions)
        spent = df + 2 * self.weight_prior.shape
        with np.errstate(divide="ignore", invalid="ignore"):
            pulls = np.log(spent) - np.log(np.maximum(self._count - spent, 0)) + misfit - bulk
        finite: Floats = np.where(np.isnan(pulls), 0, pulls.clip(-_LARGEST_LOG, _LARGEST_LOG))
        return finite

    def peaks(self, start: float, tol: float, max_iter: int) -> tuple[list[Peak], int]:
        """Every local maximum, and which of them is uphill from the start."""
        values = self.log_eigenvalues if len(self.log_eigenvalues) else np.zeros(1)
        low, high = math.floor(values.min()), math.ceil(values.max())
        even = np.arange(low - _SCAN_MARGIN, high + _SCAN_MARGIN + _SCAN_STEP, _SCAN_STEP)
        down = _OUTER_STEPS if self.noise_prior.rate or self.unexplained else _SHORT_STEPS
        up = _OUTER_STEPS if self.weight_prior.rate else _SHORT_STEPS
        grid = np.concatenate([low - down, even, high + up])
        grid = np.unique(grid.clip(-_LARGEST_LOG, _LARGEST_LOG))
        start = float(np.clip(start, grid[0], grid[-1]))
        grid = np.union1d(grid, [start])
        is_rising = self._pulls(grid) > 0
        # Peak k lies just before grid[stops[k]]; it may be beyond either end.
        stops = np.flatnonzero(np.append(True, is_rising) & ~np.append(is_rising, False))
        peaks = []
        for stop in stops:
            if 0 < stop < len(grid):
                peaks.append(self._climb(grid[stop - 1], grid[stop], tol, max_iter))
            else:
                limit = high + _LIMIT_MARGIN if stop else low - _LIMIT_MARGIN
                rise = np.ptp(self.scores(np.array([limit, limit + 1])))
                peaks.append(Peak([limit], "unbounded" if rise > _LEVEL_SLOPE else "converged"))
        here = int(np.searchsorted(grid, start))
        return peaks, int(np.searchsorted(stops, here, "right")) - int(not is_rising[here])

    def _climb(self, low: float, high: float, tol: float, max_iter: int) -> Peak:
        """Newton's method on the pull, kept by bisection between a rise and a fall."""
        position, last_step, positions = (low + high) / 2, high - low, []
        for _ in range(max_iter):
            before, pull, after = self._pulls(position + _STENCIL).tolist()
            low, high = (position, high) if pull > 0 else (low, position)
            step = pull * 2 * _STENCIL[-1] / (before - after) if before > after else math.inf
            if not (low <= position + step <= high and 2 * abs(step) <= last_step):
                step = (low + high) / 2 - position
            position, last_step = position + step, abs(step)
            positions.append(float(position))
            if last_step <= max(tol, 4 * math.ulp(max(1, abs(position)))):
                return Peak(positions, "converged")
        return Peak(positions, "max_iter")

    def highest(self, peaks: list[Peak], first: int, fit_intercept: bool) -> Peak:
        """The highest of peaks[first] and those that shrink less, but for an artefact of centring.

        A higher peak that shrinks more has given up the columns of small scale, and predicts worse.

        Centring leaves y no noise along the constant, which the evidence rewards by log(a) / 2. If
        X can fit all the rest exactly, that alone raises a peak where the noise vanishes.
        """
        if not first:
            return peaks[0]
        positions = np.array([peak.positions[-1] for peak in peaks[: first + 1]])
        scores = self.scores(positions)
        if fit_intercept and not self.unexplained:
            earned = scores - self.log_noise_precisions(positions) / 2
            scores = np.where(scores >= scores[first], earned, -np.inf)
        return peaks[int(scores.argmax())]
