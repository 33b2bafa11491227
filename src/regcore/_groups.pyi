from regcore._layout import Layout
from regcore._penalty import Penalty
from regcore._validation import Floats, Indices

class GroupPenalty(Penalty):
    def __init__(
        self,
        layout: Layout,
        l1_share: float,
        l2_share: float,
        order: Indices,
        starts: Indices,
        weights: Floats,
    ) -> None: ...
