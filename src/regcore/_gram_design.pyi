from regcore._design import Design
from regcore._engine import Solver
from regcore._penalty import Penalty
from regcore._team import Team
from regcore._validation import Floats, Indices

class Outline(Design):
    def __init__(
        self,
        n_rows: int,
        means: Floats,
        variances: Floats,
        magnitudes: Floats,
        team: Team,
        fit_intercept: bool,
        standardize: bool,
    ) -> None: ...

class GramDesign(Design):
    def __init__(
        self, outline: Outline, n_outputs: int, listed: Indices, hessian: Floats
    ) -> None: ...
    def expand(self, base: Floats, v: Floats, loss: float) -> None: ...
    def new_solver(self, penalty: Penalty, tol: float, max_iter: int) -> Solver: ...

def certify(
    outline: Outline,
    penalty: Penalty,
    alpha: float,
    w: Floats,
    v: Floats,
    norms: Floats,
    loss: float,
    spread: float,
) -> float: ...
def least_alpha(penalty: Penalty, v: Floats, norms: Floats) -> float: ...
