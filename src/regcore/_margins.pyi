from typing import Any

from regcore._team import Team
from regcore._validation import Floats

def sweep(
    rows: Any,
    signs: Floats,
    margins: Floats,
    caps: Floats,
    softness: Floats,
    squares: Floats,
    lift: float,
    a: Floats,
    u: Floats,
    intercept: float,
    tol: float,
    most_work: float,
    team: Team,
) -> tuple[float, float]: ...
def describe_rows(rows: Any, width: int, weights: Floats) -> tuple[Floats, Floats, Floats]: ...
