from typing import Any

from numpy.typing import NDArray

from regcore._backprop import Backprop
from regcore._network._settings import Settings
from regcore._validation import Indices

class Descent(Backprop):
    n_steps: int
    def prepare(self, settings: Settings, moments: NDArray[Any], n_steps: int) -> None: ...
    def epoch(self, order: Indices, rate: float, key: int) -> tuple[float, float, float]: ...
