from regcore._layout import Layout
from regcore._penalty import Penalty

class MinimaxPenalty(Penalty):
    def __init__(self, layout: Layout, gamma: float) -> None: ...

class ClippedPenalty(Penalty):
    def __init__(self, layout: Layout, gamma: float) -> None: ...

class PowerPenalty(Penalty):
    def __init__(self, layout: Layout, q: float) -> None: ...
