from typing import Any

from regcore._tree import Tree
from regcore._validation import Floats

class Leaps(Tree):
    def __init__(
        self, root: Floats, least_length: float, most_bytes: float, *arguments: Any
    ) -> None: ...
