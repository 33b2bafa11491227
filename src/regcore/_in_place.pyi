from typing import Any

import numpy as np
from numpy.typing import NDArray

from regcore._team import Team
from regcore._validation import Floats, Indices

def add_times(X: NDArray[Any], shifts: Floats, w: Floats, out: Floats, rows: slice) -> None: ...
def add_times_each(X: NDArray[Any], vectors: Floats, out: Floats, rows: slice) -> None: ...
def transposed_times(X: NDArray[Any], shifts: Floats, r: Floats, rows: slice) -> Floats: ...
def bands(count: int, length: int, team: Team) -> list[slice]: ...
def rounded(
    X: NDArray[Any],
    features: Indices | None,
    shifts: Floats,
    gains: Floats,
    roots: Floats,
    by_rows: bool,
    team: Team,
) -> tuple[NDArray[np.int16], Floats]: ...
def square_times(
    lines: NDArray[np.int16], factors: NDArray[np.float32], x: NDArray[np.float32]
) -> Floats: ...
