"""Penalties that are the same function of each coefficient, beyond the elastic net."""

from dataclasses import dataclass

from regcore import _penalty
from regcore._layout import Layout
from regcore._separable import ClippedPenalty, MinimaxPenalty, PowerPenalty
from regcore._validation import check_above
from regcore.penalties._base import Compiled


@dataclass(frozen=True)
class MCP(Compiled):
    """The minimax concave penalty, which leaves large coefficients unshrunk. It is not convex.

    Its slope falls in a line from alpha at zero to nothing at |w| = gamma * alpha.
    """

    gamma: float = 3.0

    def __post_init__(self) -> None:
        check_above("gamma", self.gamma, 0)

    def _kernel(self, layout: Layout) -> _penalty.Penalty:
        return MinimaxPenalty(layout, self.gamma)


@dataclass(frozen=True)
class SCAD(Compiled):
    """The smoothly clipped absolute deviation. It is not convex.

    Its slope is alpha up to |w| = alpha, and falls in a line to nothing at gamma * alpha.
    """

    gamma: float = 3.7

    def __post_init__(self) -> None:
        check_above("gamma", self.gamma, 1)

    def _kernel(self, layout: Layout) -> _penalty.Penalty:
        return ClippedPenalty(layout, self.gamma)


@dataclass(frozen=True)
class Lq(Compiled):
    """The sum of |w| ** q. It sets coefficients to zero if q <= 1, and is convex if q >= 1."""

    q: float = 0.5

    def __post_init__(self) -> None:
        check_above("q", self.q, 0)

    def _kernel(self, layout: Layout) -> _penalty.Penalty:
        return _penalty.Penalty(layout, 1, 0) if self.q == 1 else PowerPenalty(layout, self.q)

    def _is_sparse(self) -> bool:
        return self.q <= 1

    def _ball(self) -> tuple[float, float] | None:
        return (1.0, float(self.q)) if self.q >= 1 else None
