from collections.abc import Callable, Iterable
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

class Team:
    size: int
    parent: Team | None
    n_solved: int
    heartbeat: Callable[[], None] | None
    def __init__(self, size: int, parent: Team | None = None) -> None: ...
    def check(self) -> None: ...
    def close(self) -> None: ...
    def map(
        self, function: Callable[[_Item], _Result], items: Iterable[_Item], cost: float
    ) -> list[_Result]: ...
