"""A problem with two features, as a surface and a ball over the plane of their coefficients."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from regcore._prediction import multiply
from regcore._validation import Floats
from regcore.solvers import solve
from regcore.solvers._norms import Gauge
from regcore.solvers._problem import Problem
from regcore.solvers._start import start_run

_LOSS_OPTIONS = "loss", "sample_weight", "fit_intercept", "tol", "max_iter", "n_threads"
# A cubic spline through four knots a side is exact for a quadratic.
_SQUARED_KNOTS, _OTHER_KNOTS = 4, 25
_N_RAYS = 720


class Plane:
    """Takes the arguments of `solve`."""

    def __init__(self, X: Any, y: ArrayLike, options: dict[str, Any]) -> None:
        self.problem = problem = Problem(X, y, **{k: options[k] for k in options.keys() - {"init"}})
        if problem.n_features != 2:
            raise ValueError(f"the picture needs two features, but X has {problem.n_features}")
        if problem.output_shape:
            raise ValueError(
                "the picture needs one output: y must be a vector, or have two classes"
            )
        self.centre = np.zeros(2) if problem.center is None else np.ravel(problem.center)
        self._y, self._offset = y, 0 if problem.offset is None else problem.offset[:, 0]
        self._options = {name: options[name] for name in _LOSS_OPTIONS if name in options}
        self._options |= {"penalty": "l2", "progress": False}
        with problem.threads as team:
            self._gauge = Gauge(start_run(problem, team))

    def unconstrained(self) -> Floats | None:
        """The coefficients of least loss, if there are any."""
        with warnings.catch_warnings(action="ignore"):
            fit = solve(
                self.problem.X, self._y, radius=np.inf, offset=self._offset, **self._options
            )
        return fit.coef if fit.converged else None

    def loss_surface(self, low: Floats, high: Floats) -> Any:
        """A spline of the loss in a box, with the best intercept at each point."""
        from scipy.interpolate import RectBivariateSpline

        count = _SQUARED_KNOTS if self.problem.is_squared else _OTHER_KNOTS
        across, up = np.linspace(low, high, count).T
        with warnings.catch_warnings(action="ignore"):
            losses = [[self._loss_at(np.array([a, b])) for b in up] for a in across]
        return RectBivariateSpline(across, up, losses)

    def _loss_at(self, coef: Floats) -> float:
        X = self.problem.X
        offset = self._offset + multiply(X, coef)
        return solve(X, self._y, offset=offset, penalty_factor=np.inf, **self._options).objective

    def rays(self, radius: float) -> tuple[Floats, Floats]:
        """Directions round the centre, and how many times each fits in the ball, up to inf."""
        angles = np.linspace(0, 2 * np.pi, _N_RAYS, endpoint=False)
        # Rounded to lie exactly on the axes, and stretched as the ball is, to meet its corners.
        directions = np.column_stack([np.cos(angles), np.sin(angles)]).round(15)
        stretch = np.array([self._reach(axis, radius) for axis in np.eye(2)])
        if ((stretch > 0) & (stretch < np.inf)).all():
            directions *= stretch
        return directions, np.array([self._reach(each, radius) for each in directions])

    def _reach(self, direction: Floats, radius: float) -> float:
        if (self.problem.penalty_factors()[direction != 0] == np.inf).any():
            return 0.0
        norm, shape = self._gauge(direction[None]), self.problem.penalty._ball()
        # A count of nonzeros does not grow along a ray.
        if not norm or (shape and not shape[1]):
            return np.inf if norm <= radius else 0.0
        return radius / norm
