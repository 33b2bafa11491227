from typing import Any

import numpy as np
from numpy.typing import NDArray

from regcore._team import Team
from regcore._validation import Floats, Indices

class Scatterer:
    def __init__(self, X: NDArray[Any], Y: Floats, weights: Floats) -> None: ...
    def add(
        self,
        rows: Indices,
        starts: NDArray[np.intp],
        totals: Floats,
        shifts: Floats,
        offsets: Floats,
        scatters: Floats,
        team: Team,
    ) -> None: ...

def add_scatters(scatters: Floats, factors: Floats, out: Floats) -> None: ...
