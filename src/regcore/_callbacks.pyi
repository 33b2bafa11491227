from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regcore._penalty import Penalty
from regcore._validation import Floats

class Function:
    n_calls: int
    def __init__(
        self,
        fun: Callable[[Floats], Any],
        read: Callable[[Any, tuple[int, ...], bool], tuple[float, Floats, bool]],
        shape: tuple[int, ...],
        places: NDArray[np.intp],
    ) -> None: ...

class MappedPenalty(Penalty):
    def __init__(
        self,
        size: int,
        prox: Callable[[Floats, float], Floats],
        value: Callable[[Floats], float] | None,
        is_convex: bool,
        metric: Floats | None = None,
    ) -> None: ...
