from collections.abc import Callable

class Team:
    size: int
    heartbeat: Callable[[], None] | None
    def __init__(self, size: int) -> None: ...
    def close(self) -> None: ...
