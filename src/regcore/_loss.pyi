from collections.abc import Callable
from typing import Any

from regcore._validation import Floats

class Loss:
    n_outputs: int
    has_dual: bool
    is_never_zero: bool
    has_flat_slopes: bool
    def evaluate(
        self, y: Floats, predictor: Floats, change: Floats | None = None, damping: float = 0
    ) -> tuple[Floats, Floats, Floats, Floats]: ...

class LogisticLoss(Loss): ...
class SquaredHingeLoss(Loss): ...

class MultinomialLoss(Loss):
    def __init__(self, n_classes: int) -> None: ...

class TweedieLoss(Loss):
    def __init__(self, power: float) -> None: ...

class HuberLoss(Loss):
    def __init__(self, delta: float) -> None: ...

class PythonLoss(Loss):
    def __init__(
        self, find_terms: Callable[..., Any], find_gaps: Callable[..., Any] | None
    ) -> None: ...

class SummedLoss(Loss):
    def __init__(self, each: Loss, n_outputs: int) -> None: ...
