"""The hinge loss with an L2 penalty, solved through its dual."""

from regcore._svm._interior import least_loss
from regcore._svm._machine import MOST_GRAM_ROWS, Machine, Solution, describe
from regcore._svm._solver import has_interior, solve_machine

__all__ = [
    "MOST_GRAM_ROWS",
    "Machine",
    "Solution",
    "describe",
    "has_interior",
    "least_loss",
    "solve_machine",
]
