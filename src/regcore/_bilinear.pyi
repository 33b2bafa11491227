import numpy as np
from numpy.typing import NDArray

from regcore._team import Team
from regcore._validation import Floats, Indices

def descend(
    indices: Indices,
    starts: NDArray[np.int64],
    twins: NDArray[np.int64],
    n_rows: int,
    residual: Floats,
    factors: Floats,
    scales: Floats,
    alpha: float,
    reduction: float,
    most_steps: int,
    team: Team,
) -> None: ...
