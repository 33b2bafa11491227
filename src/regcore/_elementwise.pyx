"""The elementwise functions of regcore.prox, compiled so that a call costs little."""

from libc.float cimport DBL_MAX

from regcore._isa cimport (
    MAP_CLIP,
    MAP_ELASTIC,
    MAP_HARD,
    MAP_MCP,
    MAP_POWER,
    MAP_SCAD,
    MAP_SOFT,
    Map,
)
from regcore._mapping cimport apply

from regcore._validation import check_number


cdef inline double number(str name, value) except -1:
    if (isinstance(value, float) or type(value) is int) and 0 <= <double>value <= DBL_MAX:
        return value
    return check_number(name, value)


cdef inline double above(str name, value, int least) except -1:
    cdef double checked = number(name, value)
    if checked <= least:
        raise ValueError(f"{name} must be above {least}, not {value}")
    return checked


def soft_threshold(v, threshold, *, out=None):
    """sign(v) max(|v| - threshold, 0): the prox of threshold * sum |w|."""
    return apply(Map(MAP_SOFT, number("threshold", threshold), 0, 0), v, out)


def hard_threshold(v, threshold, *, out=None):
    """v where |v| > threshold, else 0: the prox of threshold^2 / 2 for each nonzero."""
    return apply(Map(MAP_HARD, number("threshold", threshold), 0, 0), v, out)


def l2(v, strength, *, out=None):
    """v / (1 + strength): the prox of strength * sum w^2 / 2."""
    return apply(Map(MAP_ELASTIC, 0, 1 + number("strength", strength), 0), v, out)


def elastic_net(v, strength, l1_ratio, *, out=None):
    """The prox of strength * sum (l1_ratio |w| + (1 - l1_ratio) w^2 / 2)."""
    cdef double scale = number("strength", strength), ratio = number("l1_ratio", l1_ratio)
    if ratio > 1:
        check_number("l1_ratio", l1_ratio, 1)
    return apply(Map(MAP_ELASTIC, scale * ratio, 1 + scale * (1 - ratio), 0), v, out)


def lq(v, strength, q, *, out=None):
    """The prox of strength * sum |w|^q, for any q > 0.

    There are closed forms at 1/2, 2/3, 1 and 2. Any other q takes Newton's method from a side
    where it cannot overshoot, until the answer is exact to rounding.
    """
    cdef double scale = number("strength", strength), power = above("q", q, 0)
    if power == 1 or scale == 0:
        return apply(Map(MAP_SOFT, scale, 0, 0), v, out)
    if power == 2:
        return apply(Map(MAP_ELASTIC, 0, 1 + 2 * scale, 0), v, out)
    return apply(Map(MAP_POWER, scale, power, 0), v, out)


def mcp(v, alpha, gamma, step=1.0, *, out=None):
    """The prox of step * sum P(|w|), where P(0) = 0 and P'(t) = max(alpha - t / gamma, 0).

    From step = gamma on, it is a hard threshold.
    """
    cdef double knot = number("alpha", alpha), reach = above("gamma", gamma, 0)
    return apply(Map(MAP_MCP, number("step", step), knot, reach), v, out)


def scad(v, alpha, gamma, step=1.0, *, out=None):
    """The prox of step * sum P(|w|), where P(0) = 0, P' is alpha up to alpha, and P' then falls
    linearly to 0 at gamma * alpha.

    From step = gamma - 1 on, the map has a jump.
    """
    cdef double knot = number("alpha", alpha), reach = above("gamma", gamma, 1)
    return apply(Map(MAP_SCAD, number("step", step), knot, reach), v, out)


def project_max(v, radius, *, out=None):
    """clip(v, -radius, radius): the nearest w with max |w| <= radius."""
    return apply(Map(MAP_CLIP, number("radius", radius), 0, 0), v, out)
