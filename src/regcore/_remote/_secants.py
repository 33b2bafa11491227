"""Steps for ridge on more features than a Hessian could be sent for."""

import numpy as np
from scipy.optimize import LbfgsInvHessProduct

from regcore._remote._setting import Point, Setting

_MEMORY = 20

# A step, and the rise in the loss's gradient along it. Neither depends on alpha.
type Secant = tuple[Point, Point]


def remember(secants: tuple[Secant, ...], step: Point, rise: Point) -> tuple[Secant, ...]:
    return (*secants, (step, rise))[-_MEMORY:] if step.dot(rise) > 0 else secants


def quasi_newton_step(
    setting: Setting,
    secants: tuple[Secant, ...],
    here: Point,
    v: Point,
    alpha: float,
    curvature: float,
) -> Point:
    """L-BFGS, in units in which a loss of even `curvature` has a Hessian of unit diagonal."""
    is_movable = (setting.factors < np.inf) & (setting.norms != 0)
    ridge = np.append(alpha * np.where(is_movable, setting.factors, 0), np.zeros(setting.width))
    diagonal = ridge + curvature * np.append(setting.norms**2, np.ones(setting.width))
    units = np.append(is_movable, np.ones(setting.width)) / np.sqrt(np.where(diagonal, diagonal, 1))
    descent = (np.concatenate(v) - ridge * np.concatenate(here)) * units
    if secants:
        steps, rises = (np.array([np.concatenate(pair[k]) for pair in secants]) for k in (0, 1))
        steps, rises = steps / np.where(units, units, 1), (rises + ridge * steps) * units
        scale = steps[-1] @ rises[-1] / (rises[-1] @ rises[-1])
        descent = scale * LbfgsInvHessProduct(steps, scale * rises).matvec(descent)
    else:
        # Correlated columns add up to many times the diagonal's curvature.
        descent *= 0.1
    return Point(*np.split(descent * units, [len(here.w)]))
