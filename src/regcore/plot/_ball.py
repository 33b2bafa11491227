"""Contours of the loss meeting a ball."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from regcore._validation import Floats
from regcore.plot._canvas import add_legend, get_axes
from regcore.plot._names import feature_name, name_axis
from regcore.plot._plane import Plane
from regcore.solvers import solve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PIXELS, _N_CONTOURS, _MARGIN = 201, 7, 0.3
# The axes share one scale unless the picture would then be this much longer than it is wide.
_MOST_ELONGATED = 5


def ball(X: Any, y: ArrayLike, radius: float, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw `solve(X, y, radius=radius, **options)`: the point where a contour meets the ball.

    X has two features, and y one target or two classes. The contours are of the loss with the
    best intercept at each point.
    """
    if radius is None:
        raise TypeError("radius must be a number, not None")
    plane = Plane(X, y, options)
    fit, free = solve(X, y, radius=radius, **options), plane.unconstrained()
    directions, reaches = plane.rays(radius)
    is_bounded = reaches < np.inf
    edge = plane.centre + directions * np.where(is_bounded, reaches, 0)[:, None]
    # An endless ball is framed by where it crosses the axes.
    framed = edge if is_bounded.all() else edge[(directions == 0).any(axis=1)]
    low, high, aspect = _view(np.vstack([framed, fit.coef, fit.coef if free is None else free]))
    beyond = 100 / np.abs(directions / (high - low)).max(axis=1)
    outline = plane.centre + directions * np.minimum(reaches, beyond)[:, None]

    ax = get_axes(ax)
    for draw_axis in ax.axhline, ax.axvline:
        draw_axis(0, color="0.8", linewidth=0.6, zorder=0)
    label = f"ball of radius {radius:.4g}"
    ax.fill(*outline.T, facecolor=("C0", 0.2), edgecolor="C0", linewidth=1.5, label=label)
    is_slack = free is not None and np.allclose(fit.coef, free, rtol=1e-3, atol=0)
    _draw_contours(ax, plane.loss_surface(low, high), low, high, None if is_slack else fit.coef)
    _draw_bounds(ax, plane.problem.given_bounds)
    if free is not None:
        ax.plot(*free, "+", color="0.2", markersize=9, label="least loss", zorder=4)
    ax.plot(*fit.coef, "o", color="C3", markeredgecolor="white", label="solution", zorder=5)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect=aspect)
    for j, axis in enumerate([ax.xaxis, ax.yaxis]):
        name_axis(axis, f"coefficient of {feature_name(fit.feature_names, j)}")
    # In the corner that faces away from the contours' centre.
    is_right, is_above = (fit.coef if free is None else free) >= (low + high) / 2
    add_legend(ax, f"{'lower' if is_above else 'upper'} {'left' if is_right else 'right'}")
    return ax


def _view(points: Floats) -> tuple[Floats, Floats, str]:
    """The corners of a box round the points, and the aspect that makes it square."""
    middle, spans = (points.max(axis=0) + points.min(axis=0)) / 2, np.ptp(points, axis=0)
    is_even = not spans.min() or spans.max() <= _MOST_ELONGATED * spans.min()
    halves = (0.5 + _MARGIN) * (np.full(2, spans.max() or 1.0) if is_even else spans)
    return middle - halves, middle + halves, "equal" if is_even else "auto"


def _draw_contours(
    ax: Axes, surface: Any, low: Floats, high: Floats, contact: Floats | None
) -> None:
    """Grey rings, and a coloured one through the point of contact, if there is one."""
    across, up = np.linspace(low, high, _PIXELS).T
    # A spline may overshoot, where no loss is negative.
    losses = surface(across, up).T.clip(0)
    met = 0.0 if contact is None else surface.ev(*contact).item()
    least, most = losses.min(), np.quantile(losses, 0.8)
    if not most - least > 1e-12 * most:
        return
    # Even steps in the root of the excess are evenly spaced rings; one passes the contact.
    widest, touching = np.sqrt(most - least), np.sqrt(max(met - least, 0))
    step = widest / _N_CONTOURS
    n_inside = min(round(touching / step), _N_CONTOURS)
    step = touching / n_inside if n_inside else step
    rings = np.arange(1, 2 * _N_CONTOURS)
    levels = least + (step * rings[rings != n_inside]) ** 2
    ax.contour(across, up, losses, levels, colors="0.7", linewidths=0.7, zorder=0.5)
    if met > least:
        ax.contour(across, up, losses, [met], colors="C3", linewidths=1.3)


def _draw_bounds(ax: Axes, bounds: tuple[Floats, Floats] | None) -> None:
    label = "bounds"
    for side in bounds or ():
        for limit, draw_limit in zip(side, (ax.axvline, ax.axhline), strict=True):
            if np.isfinite(limit):
                draw_limit(limit, color="0.35", linestyle="--", linewidth=1, label=label)
                label = ""
