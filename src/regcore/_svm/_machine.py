"""A support vector machine, and the certificate of its solutions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from regcore._margins import describe_rows
from regcore._matrix import compressed_parts
from regcore._ridge._data import semidefinite_root
from regcore._validation import EPSILON, Floats

# On wide data of up to so many rows, their Gram costs less than sweeps of X.
MOST_GRAM_ROWS = 500


def for_sweeps(Z: Any) -> Any:
    return Z if isinstance(Z, np.ndarray) else compressed_parts(Z)


def describe(Z: Any, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """As `describe_rows`."""
    if not Z.size:
        return np.zeros(Z.shape[0]), np.zeros(Z.shape[1]), np.zeros(Z.shape[1])
    return describe_rows(for_sweeps(Z), Z.shape[1], weights)


class Solution(NamedTuple):
    u: Floats
    intercept: float
    a: Floats
    loss: float
    objective: float
    gap: float


@dataclass(frozen=True)
class Machine:
    """Minimise sum_i weights_i max(0, margins_i - signs_i (z_i.u + b)) + alpha |u|^2 / 2.

    The dual is to maximise a.margins - |Z'(a signs)|^2 / (2 alpha) over 0 <= a <= weights, with
    a.signs = 0 if there is an intercept b. Z is an array or a CSR matrix; weights are positive.
    `squares` are the |z_i|^2. The intercept that the user gets is b - origin.u.

    If `is_squared`, so is each max. The dual then has no upper bounds, and loses a^2 / (4 weights).
    """

    Z: Any
    squares: Floats
    origin: Floats
    signs: Floats
    margins: Floats
    weights: Floats
    fit_intercept: bool
    rounding: float
    is_squared: bool

    @cached_property
    def short_rows(self) -> Any:
        """Z; or if that is cheaper to sweep, n columns whose rows have the same inner products."""
        Z, (n, p) = self.Z, self.Z.shape
        if not isinstance(Z, np.ndarray) or n > min(MOST_GRAM_ROWS, p / 2):
            return Z
        root = semidefinite_root(Z @ Z.T)
        return np.ascontiguousarray(root.T) if root.size else Z

    def best_intercept(self, fitted: Floats) -> float:
        """The loss's slope rises by a row's weight at its kink. Of ties, this is the middle."""
        if not self.fit_intercept:
            return 0.0
        kinks = self.signs * self.margins - fitted
        order = np.argsort(kinks)
        slopes = np.cumsum(self.weights[order]) - self.weights @ (self.signs > 0)
        ends = np.searchsorted(slopes, [-self.rounding, self.rounding]).clip(max=len(order) - 1)
        return float(kinks[order[ends]].mean())

    def feasible(self, a: Floats) -> Floats:
        """Within its bounds, and with the heavier class scaled down to the other."""
        a, is_positive = a.clip(0, None if self.is_squared else self.weights), self.signs > 0
        totals = np.array([a @ ~is_positive, a @ is_positive])
        if self.fit_intercept and totals.any():
            a[is_positive == totals.argmax()] *= totals.min() / totals.max()
        return a

    def _blur(self, u: Floats, size: Any) -> Any:
        """The rounding in a predictor whose terms have this size."""
        return EPSILON * (4 * size + abs(self.origin @ u) / 2)

    def _spread(self, u: Floats, is_crude: bool) -> Floats:
        """The size of each predictor's terms, which may cancel; or a quick bound on it."""
        if is_crude:
            return np.asarray(np.sqrt(self.squares) * np.sqrt(u @ u))
        # SciPy's abs puts a matrix in canonical form, in place, and Z may be the user's.
        Z = self.Z if isinstance(self.Z, np.ndarray) else self.Z.copy()
        return np.asarray(abs(Z) @ abs(u))

    def cleared(self, alpha: float, near: Solution) -> Solution:
        """Stretched past the reach of rounding, which at a hard margin costs next to nothing."""
        size = 2 + 2 * abs(near.intercept) + self._spread(near.u, False).max() / 4
        stretch = 1 + 2 * self._blur(near.u, size)
        return self.certify(alpha, stretch * near.u, near.a, stretch * near.intercept)

    def certify(self, alpha: float, u: Floats, a: Floats, intercept: float = 0.0) -> Solution:
        """The gap is a sum of terms that are not negative, so it does not cancel.

        The hinge replaces the intercept by the best one.
        """
        fitted, a = self.Z @ u, self.feasible(a)
        intercept = intercept if self.is_squared else self.best_intercept(fitted)
        shortfalls = self.margins - self.signs * (fitted + intercept)
        misses = np.maximum(shortfalls, 0)
        if self.is_squared:
            loss, gap = (
                self.weights @ misses**2,
                self.weights @ (misses - a / self.weights / 2) ** 2,
            )
        else:
            loss, gap = self.weights @ misses, (self.weights - a) @ misses
        objective = float(loss + alpha * (u @ u) / 2)
        mismatch = alpha * u - (a * self.signs) @ self.Z
        gap += a @ (misses - shortfalls)
        gap = min(gap + mismatch @ mismatch / (2 * alpha), objective)
        sizes = np.abs(fitted) + abs(intercept) + np.abs(self.margins)
        gap += self.rounding * (objective + a @ sizes)
        for is_crude in True, False:
            # Rounding may push a row over the margin, at a cost that its multiplier understates.
            blur, power = self._blur(u, sizes + self._spread(u, is_crude) / 4), 1 + self.is_squared
            excess = self.weights @ (np.maximum(shortfalls + blur, 0) ** power - misses**power)
            if (allowance := excess + a @ blur) <= gap:
                break
        return Solution(u, intercept, a, float(loss), objective, float(gap + allowance))
