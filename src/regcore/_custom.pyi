from regcore._layout import Layout
from regcore._penalty import Penalty
from regcore.penalties._custom import Calls

class PythonPenalty(Penalty):
    def __init__(self, layout: Layout, calls: Calls) -> None: ...
