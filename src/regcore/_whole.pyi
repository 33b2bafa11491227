from regcore._layout import Layout
from regcore._penalty import Penalty
from regcore._validation import Floats

class SortedPenalty(Penalty):
    def __init__(self, layout: Layout, weights: Floats) -> None: ...

class NuclearPenalty(Penalty):
    def __init__(self, layout: Layout) -> None: ...
