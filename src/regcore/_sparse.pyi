import numpy as np
from numpy.typing import NDArray

from regcore._local import LocalDesign
from regcore._team import Team
from regcore._validation import Floats, Indices

class SparseDesign(LocalDesign):
    def __init__(
        self,
        n_rows: int,
        values: Floats,
        rows: NDArray[np.intc],
        starts: NDArray[np.int64],
        y: Floats,
        weights: Floats | None,
        team: Team,
        fit_intercept: bool,
        standardize: bool,
    ) -> None: ...
    def stored(
        self, features: Indices
    ) -> tuple[tuple[Floats, Indices, NDArray[np.int64]], Floats]: ...
