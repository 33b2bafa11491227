"""Exact leave-one-out residuals of ridge, at every alpha, from its spectrum."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from regcore._ridge._pencil import Spectrum
from regcore._threads import cuts
from regcore._validation import EPSILON, Floats

# Rows whose alphas are within this factor's logarithm share a series.
_BUCKET_WIDTH = 0.02
_LEAST_ROOM_IN_ERRORS = 1e7
# Targets are taken in runs of about this many cases.
_CASES_AT_ONCE = 1024


class Modes(NamedTuple):
    """Some rows, along directions that are orthonormal under the weights and shrink separately.

    Attributes:
        modes: (rows, directions).
        coordinates: Of each target, (targets, directions).
        residuals: Of least squares, (rows, targets).
        room: One minus each row's leverage in least squares. Where it is 0, so is the residual.
        error: Of `room`.
    """

    rows: Any
    modes: Floats
    coordinates: Floats
    residuals: Floats
    room: Floats
    error: float


class LeaveOut:
    """A row's left-out residual is its residual over one minus its leverage.

    Alpha takes a share alpha * rate of each direction out of the fit, and both terms are written
    as their least-squares values plus those shares. So neither cancels however small alpha is,
    and for a row that least squares fits exactly alpha divides out.

    Leaving out a row of weight s multiplies alpha by 1 - s, relative to the rows that remain,
    unless the loss is `summed` rather than averaged. `doubtful` gathers the rows whose leverage is
    too near 1 for its error.
    """

    def __init__(self, spectrum: Spectrum, alphas: Floats, weights: Floats, summed: bool) -> None:
        self._spectrum, self._alphas, self._weights = spectrum, alphas, weights
        self._summed = summed
        self.doubtful: list[Any] = []

    def __call__(self, run: Modes) -> Iterator[tuple[slice, Floats]]:
        """Yield runs of targets, and their residuals: (rows, alphas, targets). NaN if undefined."""
        weights, n_alphas = self._weights[run.rows], len(self._alphas)
        shrinkage = np.ones(len(weights)) if self._summed else 1 - weights
        is_fitted = run.room == 0
        sizes = shrinkage[:, None] * self._alphas
        sizes[is_fitted] = 1
        room = self._rate_sums(run.modes * run.modes, None, shrinkage)[:, :, 0]
        room *= sizes * weights[:, None]
        room += run.room[:, None]
        if run.error:
            whole = room.min(axis=1) * np.where(is_fitted, self._alphas.min(), 1)
            places = np.flatnonzero(whole < _LEAST_ROOM_IN_ERRORS * run.error)
            is_run = isinstance(run.rows, slice)
            self.doubtful.append(run.rows.start + places if is_run else run.rows[places])
        # A row that only unpenalised features fit has no leverage to go by.
        if is_fitted.any():
            reach = self._rates(1.0).max(axis=1, initial=0) * (64 * self._spectrum_error()) ** 2
            room[is_fitted[:, None] & (room <= reach)] = np.nan
        room[room <= 0] = np.nan
        for targets in cuts(len(run.coordinates), max(1, _CASES_AT_ONCE // n_alphas)):
            residuals = self._rate_sums(run.modes, run.coordinates[targets], shrinkage)
            residuals *= sizes[:, :, None]
            residuals += run.residuals[:, None, targets]
            residuals /= room[:, :, None]
            yield targets, residuals

    def _spectrum_error(self) -> float:
        return float(self._spectrum.errors(self._alphas).max())

    def _rates(self, shrinkage: float) -> Floats:
        return self._spectrum.penalty / self._spectrum.curvatures(shrinkage * self._alphas)

    def _rate_sums(self, left: Floats, right: Floats | None, shrinkage: Floats) -> Floats:
        """sum_k left[i, k] * rate_k(alpha * shrinkage[i]) * right[t, k], by (i, alpha, t)."""
        if shrinkage.min() == shrinkage.max():
            return _contract(left, self._rates(shrinkage[0]), right)
        out = np.empty((len(left), len(self._alphas), 1 if right is None else len(right)))
        buckets = np.round(np.log(shrinkage) / _BUCKET_WIDTH)
        for bucket in np.unique(buckets):
            rows = buckets == bucket
            middle = (shrinkage[rows].min() + shrinkage[rows].max()) / 2
            # The rate at middle - shift is a geometric series in the shift.
            shifts, term = (middle - shrinkage[rows])[:, None, None], self._rates(middle)
            ratio, some = self._alphas[:, None] * term, left[rows]
            total, power = _contract(some, term, right), 1
            while (shifts.max() / middle) ** power > EPSILON:
                term = term * ratio
                total += shifts**power * _contract(some, term, right)
                power += 1
            out[rows] = total
        return out


def _contract(left: Floats, rates: Floats, right: Floats | None) -> Floats:
    factors = rates if right is None else rates[:, None] * right
    factors = factors.reshape(math.prod(factors.shape[:-1]), left.shape[1])
    product: Floats = left @ factors.T
    return product.reshape(len(left), len(rates), -1)
