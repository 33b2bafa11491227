"""What a solver needs of a penalty written in Python, from its `value`, `prox` and `conjugate`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from regcore._validation import Floats, Mask, as_floats

# Searches cover powers of two up to this far from 1, with this many trials in each call.
_WIDEST_EXPONENT, _N_TRIALS = 480.0, 15
# Steps are rounded up to this many values in each doubling, to find their thresholds.
_STEPS_PER_OCTAVE = 8
# A penalty that never gives zero starts its grid where coefficients are cut to this share.
_TOP_SHARE = 1e-3


class Calls:
    def __init__(self, penalty: Any) -> None:
        self._penalty, self.has_conjugate = penalty, hasattr(penalty, "conjugate")
        self._domains: dict[float, Floats] = {}

    def _call(self, name: str, x: Floats, *others: Any) -> Floats:
        with np.errstate(all="ignore"):
            # A user's method may keep its arguments, or change them.
            result = getattr(self._penalty, name)(x.copy(), *others)
        if result is None:
            raise TypeError(f"the penalty's {name} returns nothing")
        result = as_floats(f"the penalty's {name}", result)
        if result.shape != x.shape and (result.ndim or name == "prox"):
            raise ValueError(f"the penalty's {name} has shape {result.shape}, and not {x.shape}")
        return result

    def _entries(self, name: str, x: Floats, alpha: float) -> Floats:
        result = self._call(name, x, alpha)
        return result if result.ndim else np.array([self._call(name, e, alpha) for e in x[:, None]])

    def check_origin(self) -> None:
        if (value := self._call("value", np.zeros(1), 1.0).item()) != 0:
            raise ValueError(f"the penalty's value at zero must be 0, not {value}")

    def total(self, name: str, x: Floats, factors: Floats, alpha: float) -> float:
        """The sum of the factors times the `value` or the `conjugate` at x."""
        if (factors == factors[0]).all():
            total = float(factors[0] * self._call(name, x, alpha).sum())
        else:
            total = float(factors @ self._entries(name, x, alpha))
        if name == "value" and not total >= 0:
            raise ValueError(f"the penalty's value must be a number of 0 or more, not {total}")
        return np.inf if np.isnan(total) else total

    def prox(self, v: Floats, steps: Floats, alpha: float, lower: Any, upper: Any) -> Floats:
        """Where a bound binds and P may not be convex, zero can be better than the bound."""
        w = self._call("prox", v, steps.copy(), alpha)
        if not np.isfinite(w).all() and np.isfinite(v).all():
            raise ValueError("the penalty's prox is not finite")
        if self.has_conjugate or not (is_outside := (w < lower) | (w > upper)).any():
            return w
        ends = np.stack([np.clip(w, lower, upper), np.clip(0 * w, lower, upper)])[:, is_outside]
        values = self._entries("value", ends.ravel(), alpha).reshape(ends.shape)
        costs = (ends - v[is_outside]) ** 2 / 2 + steps[is_outside] * values
        w = w.copy()
        w[is_outside] = np.where(costs[0] < costs[1], *ends)
        return w

    def slopes(self, w: Floats, alpha: float) -> Floats:
        """Rough ones are enough: they only choose a dual point."""
        above, below = (self._entries("value", w * share, alpha) for share in (1 + 1e-6, 1 - 1e-6))
        slopes: Floats = (above - below) / np.where(w, 2e-6 * w, 1)
        return slopes

    def curvatures(self, w: Floats, alpha: float) -> Floats:
        """At nonzero w; infinite at a kink. The slope of `prox` is 1 / (1 + step * curvature)."""
        slopes = self.slopes(w, alpha)
        heights = np.maximum(self._entries("value", w, alpha), abs(slopes * w))
        # So short a step gains too little to leap to another minimum.
        steps = 1e-2 * w * (w / np.where(heights, heights, 1))
        ends = [w + steps * slopes + side * 1e-6 * w for side in (1, -1)]
        above, below = (self._call("prox", end, steps.copy(), alpha) for end in ends)
        gains = (above - below) / (ends[0] - ends[1])
        bends = np.divide(1, gains, out=np.full(len(w), np.inf), where=gains > 1e-6) - 1
        curvatures: Floats = np.where(abs(bends) < 1e-9, 0, bends) / steps
        return curvatures

    def thresholds(self, steps: Floats, alpha: float) -> Floats:
        """For each step, a gradient of either sign at which zero surely stays."""
        grades = np.ceil(_STEPS_PER_OCTAVE * np.log2(steps))
        grades, places = np.unique(grades, return_inverse=True)
        lengths = np.repeat(np.exp2(grades / _STEPS_PER_OCTAVE), 2 * _N_TRIALS)

        def stays(sizes: Floats) -> Mask:
            pulls = np.stack([sizes, -sizes], axis=-1)
            w = self._call("prox", lengths * pulls.ravel(), lengths.copy(), alpha)
            return np.asarray((w.reshape(pulls.shape) == 0).all(axis=-1))

        return _greatest(stays, len(grades), n_rounds=5)[places]

    def dual_scale(self, u: Floats, alpha: float) -> float:
        """The greatest share of u, up to 1, at which the conjugate is finite."""
        if not len(u) or np.isfinite(self._call("conjugate", u, alpha)).all():
            return 1.0
        if alpha not in self._domains:

            def is_finite(sizes: Floats) -> Mask:
                conjugates = self._entries("conjugate", (sizes * [[1], [-1]]).ravel(), alpha)
                return np.isfinite(conjugates).reshape(sizes.shape)

            self._domains = {alpha: _greatest(is_finite, 2, n_rounds=14) * (1 - 1e-13)}
        reaches = np.array([u.max(), -u.min()])
        return float((self._domains[alpha][reaches > 0] / reaches[reaches > 0]).min(initial=1))

    def least_alpha(self, pulls: Floats, steps: Floats) -> float:
        """At which every lone coefficient is zero; or if there is none, is nearly so."""
        v = pulls * steps

        def is_enough(alpha: float, share: float) -> bool:
            return bool((abs(self._call("prox", v, steps.copy(), alpha)) <= share * abs(v)).all())

        def bisect(low: float, high: float, share: float) -> float:
            while high > low * (1 + 1e-10):
                middle = low**0.5 * high**0.5
                low, high = (low, middle) if is_enough(middle, share) else (middle, high)
            return high

        most = 2**_WIDEST_EXPONENT
        if not v.any():
            return 0.0
        if (alpha := bisect(1 / most, most, _TOP_SHARE)) == most:
            raise ValueError("no alpha brings this penalty near the null model: pass the alphas")
        # Much further on, a smooth penalty's prox could round to zero.
        far = 1e12 * alpha
        return (1 + 1e-9) * bisect(alpha / 2, far, 0) if is_enough(far, 0) else alpha


def _greatest(holds: Callable[[Floats], Mask], count: int, n_rounds: int) -> Floats:
    """For each of `count` rows, just below the size at which `holds` turns false; or 0."""
    exponents, stride = np.full(count, -_WIDEST_EXPONENT), 2 * _WIDEST_EXPONENT
    for _ in range(n_rounds):
        stride /= _N_TRIALS + 1
        trials = exponents[:, None] + stride * np.arange(1, _N_TRIALS + 1)
        exponents += stride * np.logical_and.accumulate(holds(np.exp2(trials)), axis=1).sum(axis=1)
    sizes: Floats = np.where(exponents > -_WIDEST_EXPONENT, np.exp2(exponents), 0)
    return sizes
