from typing import Any

from regcore._tableau import Rows
from regcore._tree import Tree
from regcore._validation import Floats, Indices

class Perspective(Tree):
    def __init__(
        self,
        rows: Rows,
        first_pulls: Floats,
        stiffness: Floats,
        capacity: int,
        rounding: float,
        *arguments: Any,
    ) -> None: ...
    def wants(self) -> Indices: ...
