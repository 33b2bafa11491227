import numpy as np
from numpy.typing import NDArray

from regcore._team import Team
from regcore._validation import Floats, Indices

def new_table(n_rows: int, width: int) -> Floats: ...
def as_table(factor: Floats) -> Floats: ...
def multiply(
    values: Floats, indices: Indices, starts: NDArray[np.int64], factor: Floats, team: Team
) -> Floats: ...
def sample(
    indices: Indices, starts: NDArray[np.int64], left: Floats, right: Floats, team: Team
) -> Floats: ...
def regress(
    values: Floats,
    indices: Indices,
    starts: NDArray[np.int64],
    factor: Floats,
    alpha: float,
    team: Team,
) -> Floats: ...
