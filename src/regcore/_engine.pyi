from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from regcore._design import Design
from regcore._prox import Penalty
from regcore._validation import Floats

class Status(IntEnum):
    CONVERGED = 0
    OUT_OF_ITERATIONS = 1
    STALLED = 2

class Solver:
    def __init__(self, design: Design, penalty: Penalty, tol: float, max_iter: int) -> None: ...
    def restart(self, alpha: float, coef: Floats | None = None) -> None: ...
    def alpha_max(self, penalty: Penalty) -> float: ...
    def solve(
        self, alpha: float, horizon: int
    ) -> tuple[NDArray[np.intc], Floats, float, float, float, int, int, str]: ...
