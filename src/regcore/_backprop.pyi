from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from regcore._layers import Network
from regcore._loss import Loss
from regcore._team import Team
from regcore._validation import Floats

class Backprop(Network):
    def __init__(
        self,
        parameters: NDArray[Any],
        sizes: Sequence[int],
        activation: str,
        X: Any,
        team: Team,
        loss: Loss,
        y: NDArray[Any],
        weights: Floats | None,
        batch_size: int,
    ) -> None: ...
    def evaluate(self) -> tuple[float, NDArray[Any]]: ...
    def gradient(self) -> tuple[float, NDArray[Any]]: ...
