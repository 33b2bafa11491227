"""The functions that fit."""

from regcore.solvers._api import path, solve

__all__ = ["path", "solve"]
