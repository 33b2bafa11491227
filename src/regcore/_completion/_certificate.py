"""The duality gap of |x - M|^2 / 2 + alpha |M|_*, the first norm over the observed entries.

The dual maximises <x, T> - |T|^2 / 2 over the T that are zero elsewhere and have a spectral norm
of at most alpha. Its gap is |x - M - T|^2 / 2 + (alpha |M|_* - <T, M>), of two parts >= 0.
"""

import math

import numpy as np

from regcore._completion._factors import Factors, cross
from regcore._completion._pattern import Pattern, Sampled
from regcore._completion._spectrum import ceiling_test
from regcore._validation import Floats, sum_rounding


class Certificate:
    """For one M, and the dual points that are multiples of Z = target - M."""

    def __init__(
        self, pattern: Pattern, x: Floats, target: Floats, alpha: float, factors: Factors
    ) -> None:
        self._x, self._alpha, self._right = x, alpha, factors.right
        self.fitted = pattern.sample(factors.left * factors.values, factors.right)
        self._residual, self.Z = x - self.fitted, Sampled(pattern, target - self.fitted)
        self._penalty = alpha * float(factors.values.sum())
        self.objective = float(self._residual @ self._residual) / 2 + self._penalty
        self.rounding = sum_rounding(len(x))

    def estimate(self, outside: Floats) -> tuple[float, float]:
        """The gap's two parts, were Z largest on the span of M's right vectors and of these.

        Sets `top`, its norm there. That is a lower bound, so it proves nothing.
        """
        self._near_top = np.hstack([self._right, outside])
        image = self.Z.times(self._near_top)
        squares = np.linalg.eigvalsh(cross(image, image, self.Z.pattern.team))
        self.top = math.sqrt(squares.max(initial=0))
        return self._parts(self.top)

    def prove(self, goal: float, insists: bool, rng: np.random.Generator) -> float:
        """A proven gap, after `estimate`. Unless `insists`, it may be loose if above `goal`."""
        ceiling, estimate = float(np.linalg.norm(self.Z.values)), self._gap(self.top)
        if self._gap(ceiling) <= goal:
            return self._gap(ceiling)
        passes = ceiling_test(self.Z, self._near_top, rng)
        # As the ceiling rises by some fraction, the gap rises by about that of the penalty.
        margin = max(goal - estimate, estimate / 100) / (4 * self.objective)
        while 0 < (trial := self.top * (1 + margin)) < ceiling:
            if passes(trial):
                return self._gap(trial)
            if not insists:
                break
            margin = max(10 * margin, 1e-12)
        return self._gap(ceiling)

    def _parts(self, spectral_norm: float) -> tuple[float, float]:
        z, scale = self.Z.values, 0.0
        if (square := float(z @ z)) and spectral_norm:
            scale = min(max(0, float(self._x @ z) / square), self._alpha / spectral_norm)
        mismatch, paired = self._residual - scale * z, scale * float(z @ self.fitted)
        return float(mismatch @ mismatch) / 2, max(0, self._penalty - paired)

    def _gap(self, spectral_norm: float) -> float:
        return sum(self._parts(spectral_norm)) + 2 * self.rounding * self.objective
