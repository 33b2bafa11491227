"""Ridge and least squares by one decomposition, which serves every alpha and target."""

from regcore._ridge._data import RidgeData
from regcore._ridge._krylov import solve_by_krylov
from regcore._ridge._rank import stiffness_axes
from regcore._ridge._rounded import repays_rounding, solve_by_rounded_copy
from regcore._ridge._solver import LARGEST_CHOSEN, Decomposition, is_direct

__all__ = [
    "LARGEST_CHOSEN",
    "Decomposition",
    "RidgeData",
    "is_direct",
    "repays_rounding",
    "solve_by_krylov",
    "solve_by_rounded_copy",
    "stiffness_axes",
]
