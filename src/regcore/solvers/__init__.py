"""The functions that fit."""

from regcore.solvers._api import basis_pursuit, path, solve

__all__ = ["basis_pursuit", "path", "solve"]
