from regcore._engine import Solver
from regcore._model import Model
from regcore._penalty import Penalty
from regcore._validation import Floats

class SmoothSolver(Solver):
    def __init__(self, model: Model, penalty: Penalty, tol: float, max_iter: int) -> None: ...
    def pop_intercepts(self) -> Floats: ...
