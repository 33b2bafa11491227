from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from regcore._design import Design
from regcore._penalty import Penalty
from regcore._validation import Floats, Indices

_Export: TypeAlias = tuple[NDArray[Any], Floats, Indices, NDArray[np.int64]]

class Solver:
    def __init__(self, design: Design, penalty: Penalty, tol: float, max_iter: int) -> None: ...
    def restart(self, alpha: float, coef: Floats | None = None) -> None: ...
    def alpha_max(self, penalty: Penalty) -> float: ...
    def follow(self, alphas: Floats, n_to_come: int, most_features: int) -> _Export: ...
    def follow_supports(
        self, features: Indices, starts: NDArray[np.int64], factors: Floats
    ) -> _Export: ...
    def cached_gram(self, features: Indices) -> Floats | None: ...
