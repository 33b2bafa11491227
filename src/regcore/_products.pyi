import numpy as np
from numpy.typing import NDArray

from regcore._team import Team
from regcore._validation import Floats, Indices

def add_outer_square(out: Floats, block: Floats, watch: Team) -> None: ...
def as_panels(factor: Floats) -> Floats: ...
def sparse_times_panels(
    values: Floats, indices: Indices, starts: NDArray[np.int64], panels: Floats
) -> Floats: ...
