"""The functions that fit."""

from regcore.solvers._api import basis_pursuit, path, solve
from regcore.solvers._best_subset import best_subset

__all__ = ["basis_pursuit", "best_subset", "path", "solve"]
