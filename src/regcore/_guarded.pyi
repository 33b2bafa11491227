from enum import IntEnum

from regcore._callbacks import Function
from regcore._penalty import Penalty
from regcore._validation import Floats, Indices

class Outcome(IntEnum):
    UNFINISHED = 0
    CONVERGED = 1
    STALLED = 2
    UNBOUNDED = 3
    FLATTENED = 4

class Guarded:
    n_iter: int
    residual: float
    def __init__(
        self,
        function: Function,
        penalty: Penalty,
        alpha: float,
        order: Indices,
        x0: Floats,
        is_norm: bool,
    ) -> None: ...
    def run(self, n_iterations: int, tol: float) -> Outcome: ...
    def state(self) -> tuple[Floats, Floats, float, float]: ...
    def trusted_target(self) -> Floats: ...
