from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from regcore._team import Team

ACTIVATIONS: tuple[str, ...]

class Network:
    is_finite: bool
    def __init__(
        self, parameters: NDArray[Any], sizes: Sequence[int], activation: str, X: Any, team: Team
    ) -> None: ...
    def predict(self) -> NDArray[Any]: ...
