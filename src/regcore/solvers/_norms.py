"""The size of coefficients, as their penalty measures it."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from regcore._ridge._data import semidefinite_root
from regcore._validation import Floats
from regcore.penalties._base import ball_norm
from regcore.solvers._run import Run
from regcore.solvers._solutions import Solutions

# Stands for an alpha of zero, by which a penalty's value cannot be divided.
_VANISHING_ALPHA = 1e-100
_DATA = "X", "X_for_users", "_matrix", "given_rows", "targets", "codes", "offset", "known_term"


class Gauge:
    """The norm of the penalty as fitted: with its factors, and on the design's scaled columns.

    It holds none of the user's arrays, so a result may keep it.
    """

    def __init__(self, run: Run) -> None:
        problem = run.problem
        self._scales = run.design.scales if problem.standardize else None
        self._problem = problem.replace(
            y=np.empty((0, problem.y.shape[1])),
            factors=None if problem.factors is None else problem.factors.copy(),
            **dict.fromkeys([*_DATA, "weights", "given_weights", "bounds", "given_bounds"]),
        )

    @cached_property
    def _value(self) -> Callable[[Floats, float], float]:
        """alpha times the penalty of coefficients in the design's units."""
        problem = self._problem
        if problem.matrix is not None:
            factors = problem.penalty_factors()
            roots = np.sqrt(np.where(factors < np.inf, factors, 0))
            # Through a root, nothing cancels where the matrix is flat.
            root = semidefinite_root(problem.matrix * roots * roots[:, None])
            return lambda w, alpha: alpha * float(np.square(w @ root.T).sum()) / 2
        coordinates, groups = problem.by_coordinate(), problem.output_groups()
        ones = np.ones(coordinates.n_features)
        kernel = coordinates.scaled_penalty_kernel(problem.penalty, ones, ones)
        return lambda w, alpha: sum(kernel.value_at(w[each].T.ravel(), alpha) for each in groups)

    def __call__(self, coef: Floats, alpha: float = 1.0) -> float:
        """`coef` has a row for each output, and is measured from the penalty's centre.

        A penalty that is no power of a norm gives its value at alpha, over alpha.
        """
        w = coef if self._scales is None else coef * self._scales
        if (ball := self._problem.penalty._ball()) is None:
            alpha = max(alpha, _VANISHING_ALPHA)
            return self._value(w, alpha) / alpha
        if not ball[1]:
            return float(self._problem.penalty_factors()[np.nonzero(w)[1]].sum())
        return ball_norm(ball, self._value, w)

    def along(self, alphas: Floats, solutions: Solutions) -> Floats:
        coefs, width = solutions.coefs(), solutions.records.shape[1]
        blocks = (coefs[first : first + width] for first in range(0, coefs.shape[0], width))
        dense = blocks if solutions.features is None else (each.toarray() for each in blocks)
        return np.array([self(coef, alpha) for coef, alpha in zip(dense, alphas, strict=True)])
