"""Matrix completion with a nuclear-norm penalty."""

from regcore._completion._factors import Factors
from regcore._completion._problem import complete, embed, observed_entries
from regcore._completion._solver import Solution

__all__ = ["Factors", "Solution", "complete", "embed", "observed_entries"]
