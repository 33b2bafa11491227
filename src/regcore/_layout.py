"""What a compiled penalty needs to know of the coefficients."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from regcore._validation import Floats


class Groups(NamedTuple):
    """For each feature: its group's number, and how many features that has."""

    codes: NDArray[Any]
    sizes: NDArray[Any]


class Layout(NamedTuple):
    """Coordinate j * n_outputs + k is feature j's coefficient for output k.

    `factors` and `bounds` are by coordinate, and the bounds are in the design's units.
    """

    n_features: int
    n_outputs: int = 1
    groups: Groups | None = None
    factors: Floats | None = None
    bounds: tuple[Floats, ...] | None = None

    @property
    def size(self) -> int:
        return self.n_features * self.n_outputs
