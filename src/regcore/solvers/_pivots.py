"""The last steps of basis pursuit, which need no alpha and so do not depend on any scale."""

import math

import numpy as np

from regcore._design import column_slack
from regcore._ledger import Status
from regcore._matrix import check_memory
from regcore._validation import Floats, Mask
from regcore.solvers._run import Run
from regcore.solvers._span import Span

# A constraint may be passed by this much, so that those tied with a held one are not in the way.
_LEEWAY = 1e-11
# Fitting what is left of y moves no coefficient by this many times its length, as a rule.
_SAFE_MULTIPLE = 10


class Pivots:
    """An active-set method for the dual: maximise y.t - sigma |t| subject to |X't| <= 1.

    The held columns A have A't = s, their signs. With r the residual of y from their span, and z
    the shortest such t, the best t is z + r / k for k = sqrt(sigma^2 - |r|^2) / |z|. If r is longer
    than sigma, t moves along r without end. A column whose constraint is in the way joins. At the
    best t, the coefficients are (A'A)^-1 (A'y - k s), and one with the wrong sign leaves.

    It starts from a lasso's solution, which usually leaves nothing to join or leave. Afterwards
    `coef` is the last feasible point that it met, or None.
    """

    def __init__(self, run: Run, y: Floats, sigma: float, coef: Floats) -> None:
        """`coef` solves a lasso of the run, whose own target need not be y."""
        problem, design, self._team = run.problem, run.design, run.team
        self._X, self._y, self._sigma = problem.X, y, sigma
        self._unit, self._lengths = design.rounding, design.norms * math.sqrt(problem.n_rows)
        support = np.flatnonzero(coef).astype(np.intc)
        check_memory(40 * len(support) ** 2, f"an exact solution on {len(support):,} features")
        gram = run.cached_gram(support)
        gram = design.gram_of(support) if gram is None else gram
        self._span, self._signs = Span(self._X, self._lengths, support, gram), np.sign(coef)
        self._columns = problem.columns(design, np.arange(len(coef), dtype=np.intc), run.team)
        held = self._span.features
        residual = problem.targets[0] - self._span.times(coef[held] * self._lengths[held])
        if len(dependent := np.setdiff1d(support, held)):
            residual -= self._X[:, dependent] @ coef[dependent]
        self._dual, self._products = residual, self._correlate(residual)
        height = self._height() or math.inf
        self._dual, self._products = self._dual / height, self._products / height
        self.coef: Floats | None = None
        self.alpha = 0.0

    def _correlate(self, vector: Floats) -> Floats:
        products: Floats = self._columns.transposed_times(vector[None])[0]
        return products

    def _slacks(self, vector: Floats) -> Floats:
        """The rounding in each column's product with the vector."""
        return self._unit * float(np.linalg.norm(vector)) * self._lengths

    def _height(self) -> float:
        return float((np.abs(self._products) - self._slacks(self._dual)).max(initial=0))

    def bound(self) -> float:
        """The dual's value, which no feasible point's norm is below."""
        value = self._y @ self._dual - self._sigma * np.linalg.norm(self._dual)
        return float(value * (1 - self._unit) / (self._height() or math.inf))

    def cut_down(self) -> Floats:
        """A y that is likely to have the same dual solution, but smaller coefficients."""
        coef, left = self._span.project(self._y)
        most = _SAFE_MULTIPLE * max(float(np.linalg.norm(left)), self._sigma)
        y: Floats = left + self._span.times(coef.clip(-most, most))
        return y

    def run(self, most_steps: int) -> Status:
        span, is_tight = self._span, False
        is_ignored = np.zeros(len(self._signs), bool)
        for _ in range(most_steps):
            self._team.check()
            held = span.features
            signs = self._signs[held] / self._lengths[held]
            coef, left = span.project(self._y)
            noise = self._unit * float(np.linalg.norm(self._y) + np.linalg.norm(coef))
            distance = float(np.linalg.norm(left))
            if distance <= noise:
                distance, left = 0.0, np.zeros_like(left)
            room, multiplier = self._sigma - noise, 0.0
            is_feasible = not distance or distance < room
            if distance < room and len(held):
                shortest, slopes = span.reach(signs, np.zeros_like(left))
                multiplier = math.sqrt(room**2 - distance**2) / float(np.linalg.norm(shortest))
                direction = shortest + left / multiplier - self._dual
                coef = coef - multiplier * slopes
            elif is_feasible or not is_tight:
                direction = span.reach(signs, self._dual)[0] - self._dual
            else:
                direction = left
            is_ray = direction is left
            if (obstacle := self._advance(direction, is_ray, is_ignored)) >= 0:
                if span.add(obstacle):
                    self._signs[obstacle] = np.sign(self._products[obstacle])
                elif is_tight or (worst := self._loosest()) < 0:
                    is_ignored[obstacle] = True
                else:
                    span.remove(worst)
                continue
            if is_ray:
                return Status.STALLED
            is_tight = True
            if is_feasible:
                if (worst := self._accept(coef, multiplier, noise)) < 0:
                    return Status.CONVERGED
                span.remove(worst)
                is_ignored[:] = False
        return Status.OUT_OF_ITERATIONS

    def _advance(self, direction: Floats, is_ray: bool, is_ignored: Mask) -> int:
        """Move the dual point, and return the column that stopped it, or -1."""
        if not is_ray and np.linalg.norm(direction) <= self._unit * np.linalg.norm(self._dual):
            return -1
        rates = self._correlate(direction)
        is_moving = (np.abs(rates) > column_slack * self._slacks(direction)) & ~is_ignored
        is_moving[self._span.features] = False
        moving = np.flatnonzero(is_moving)
        speeds = np.abs(rates[moving])
        rooms = np.maximum(1 - np.sign(rates[moving]) * self._products[moving], 0)
        farthest = ((rooms + _LEEWAY) / speeds).min(initial=np.inf)
        obstacle, length = -1, 0.0 if is_ray else 1.0
        if farthest < (np.inf if is_ray else 1):
            # Of those that are met at about the same time, the steepest is the most independent.
            first = (speeds / self._lengths[moving] * (rooms / speeds <= farthest)).argmax()
            obstacle, length = int(moving[first]), rooms[first] / speeds[first]
        self._dual = self._dual + length * direction
        self._products += length * rates
        return obstacle

    def _loosest(self) -> int:
        """The position of the held column whose constraint is farthest from met, or -1."""
        held = self._span.features
        rooms = 1 - self._signs[held] * self._products[held] - self._slacks(self._dual)[held]
        return int(rooms.argmax()) if rooms.max(initial=0) > _LEEWAY else -1

    def _accept(self, coef: Floats, multiplier: float, noise: float) -> int:
        """Take a feasible point. Return the position of the most wrongly signed entry, or -1."""
        span, held = self._span, self._span.features
        # An entry is spurious if the other columns can fit y to rounding without it.
        is_kept = np.ones(len(held), bool)
        small = np.flatnonzero(np.abs(coef) <= 1e-5 * np.linalg.norm(coef) * (not multiplier))
        is_kept[small] = np.abs(coef[small]) * span.distances(small) > noise
        leanings = self._signs[held] * coef * is_kept
        worst = int(leanings.argmin()) if leanings.min(initial=0) < 0 else -1
        if worst < 0 and not is_kept.all():
            rest = Span(self._X, self._lengths, held[is_kept], span.gram_of(is_kept))
            refitted, left = rest.project(self._y)
            if np.linalg.norm(left) <= 4 * noise:
                span, held, coef = rest, rest.features, refitted
        if worst < 0 and not multiplier:
            # This makes each equation hold to its own rounding, and not just to that of all.
            coef = coef + span.project(self._y - span.times(coef))[0]
        self.coef, self.alpha = np.zeros(len(self._signs)), multiplier / len(self._y)
        self.coef[held] = coef / self._lengths[held]
        return worst
