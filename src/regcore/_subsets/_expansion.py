"""A loss's quadratic model at a subset's fit, as least squares on a pool of coordinates."""

from typing import NamedTuple

import numpy as np

from regcore._exchange import Exchange
from regcore._subsets._gram import Gram
from regcore._subsets._pools import NOTHING, Scout, takes_all
from regcore._validation import Floats, Indices
from regcore.solvers._problem import Problem
from regcore.solvers._scoring import HeldOut
from regcore.solvers._smooth import new_model
from regcore.solvers._solutions import Solutions

_FEWEST_STRANGERS = 64


class Expansion(NamedTuple):
    """`held` are the members at a bound, which it leaves out; dropping each costs at least its
    `least_costs`. There is no `exchange` if the pool is empty."""

    pool: Indices
    exchange: Exchange | None
    held: Indices
    least_costs: Floats


class Expander:
    """For one group of outputs. Objectives are shares of `null_loss`."""

    def __init__(self, problem: Problem, gram: Gram, null_loss: float) -> None:
        self.problem, self.gram, self.width = problem, gram, problem.y.shape[1]
        self.null_loss, self._scout, self._scales = null_loss, Scout(gram), gram.design.scales
        self._model = None
        if not problem.is_squared:
            self._model = new_model(problem, slice(0, self.width), gram.design, gram.team)

    def expand(self, members: Indices, fit: Solutions, prices: Floats, size: int) -> Expansion:
        """`size` is how many members the search expects."""
        gram, width, unit, coef = self.gram, self.width, (2 * self.null_loss) ** 0.5, fit.dense()
        w, is_held = coef * self._scales, np.zeros(coef.shape, bool)
        residuals, curvature = self._residuals(fit)
        pulls = gram.design.scan(residuals) - gram.ridges * w
        if bounds := self.problem.bounds:
            is_held.T.flat[members] = ((coef == bounds[0]) | (coef == bounds[1])).T.flat[members]
        features = self._gather(members, np.where(is_held, 0, w), pulls, curvature, prices, size)
        pool = (features[:, None] * width + np.arange(width)).ravel().astype(np.intc)
        hessian = (self._model or gram.design).gram_of(pool)
        hessian.flat[:: len(pool) + 1] += gram.ridges[pool // width]
        w, pulls, stays = w.T.ravel(), pulls.T.ravel(), is_held.T.ravel()
        is_kept = ~stays[pool] & (hessian.diagonal() > 0) & (prices[pool] < np.inf)
        pool, lengths, exchange = pool[is_kept], np.sqrt(hessian.diagonal()[is_kept]), None
        if len(pool):
            hessian = hessian[np.ix_(is_kept, is_kept)] / lengths / lengths[:, None]
            first_pulls = (pulls[pool] / lengths + hessian @ (w[pool] * lengths)) / unit
            limits = self._bounds_in(pool // width, lengths / unit)
            exchange = Exchange(hessian, first_pulls, limits, gram.team)
        held = members[stays[members]]
        return Expansion(pool, exchange, held, np.abs(w[held] * pulls[held]) / self.null_loss)

    def _residuals(self, fit: Solutions) -> tuple[Floats, float]:
        """With their weights, and a row for each output; and the mean curvature."""
        predictor = np.ascontiguousarray(HeldOut(self.problem).predict(fit)[:, 0].T)
        if self._model is not None:
            return self._model.expand_at(predictor)
        residuals, shares = self.problem.y.T - predictor, self.problem.shares()
        return (residuals - self.problem.fit_intercept * residuals @ shares) * shares, 1.0

    def _bounds_in(self, features: Indices, units: Floats) -> Floats | None:
        if not self.problem.bounds:
            return None
        with np.errstate(invalid="ignore", over="ignore"):
            bounds = np.array(self.problem.bounds).take(features, axis=1) * self._scales[features]
            return np.nan_to_num(bounds * units)

    def _gather(
        self,
        members: Indices,
        w: Floats,
        pulls: Floats,
        curvature: float,
        prices: Floats,
        size: int,
    ) -> Indices:
        """The pool's features. They are ranked as if every row had the mean curvature."""
        gram, width, found = self.gram, self.width, [members // self.width]
        count = (_FEWEST_STRANGERS + size) // width + 4
        if takes_all(gram, len(members) // width + count * width):
            return gram.all_features
        root, unit = (curvature or 1) ** 0.5, (2 * self.null_loss) ** 0.5
        units, is_moving = gram.lengths * root / unit, (w != 0) & gram.is_usable
        bounds = self._bounds_in(gram.all_features, units)
        has_rows = self._scout.prepare(gram.all_features[is_moving.any(axis=0)])
        for output in range(width):
            subset = gram.all_features[is_moving[output]] if has_rows else NOTHING
            pull = gram.rows.combine(subset, (w[output] * units)[subset])
            pull += pulls[output] * gram.scales / (root * unit)
            found.append(
                self._scout.find(count, subset, pull, prices[output::width].copy(), bounds)
            )
        return np.unique(np.concatenate(found))
