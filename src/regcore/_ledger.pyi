from enum import IntEnum
from typing import Any

import numpy as np

record_type: np.dtype[Any]

class Status(IntEnum):
    CONVERGED = 0
    OUT_OF_ITERATIONS = 1
    STALLED = 2
    UNBOUNDED = 3
    CROWDED = 4

class Kernel(IntEnum):
    FULL_GRAM = 0
    GRAM_CACHE = 1
    COLUMN_SWEEPS = 2
    ROW_GRAM = 3
    QR = 4
    KRYLOV = 5
    DUAL_SWEEPS = 6
    INTERIOR_POINT = 7
