from regcore._validation import Indices

type _Node = tuple[float, int, bytes]

class Tree:
    least_closed: float
    n_nodes: int
    def explore(
        self, nodes: list[_Node], incumbent: float, budget: float, deadline: float
    ) -> tuple[list[_Node], Indices | None]: ...
