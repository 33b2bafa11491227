"""Penalties: functions of the coefficients w, which the objective multiplies by alpha."""

from regcore.penalties._base import Penalty
from regcore.penalties._count import L0
from regcore.penalties._elastic_net import L1, L1L2, L2
from regcore.penalties._separable import MCP, SCAD, Lq
from regcore.penalties._structured import L21, SLOPE, GroupL2, Nuclear

__all__ = [
    "L0",
    "L1",
    "L1L2",
    "L2",
    "L21",
    "MCP",
    "SCAD",
    "SLOPE",
    "GroupL2",
    "Lq",
    "Nuclear",
    "Penalty",
]

# Pickles name a class by this module, wherever it is defined.
for _name in __all__:
    globals()[_name].__module__ = __name__

_BY_NAME: dict[str, Penalty] = {
    "l0": L0(),
    "l1": L1(),
    "l2": L2(),
    "l21": L21(),
    "nuclear": Nuclear(),
}
