from typing import Any

from numpy.typing import NDArray

from regcore._local import LocalDesign
from regcore._team import Team
from regcore._validation import Floats

class DenseDesign(LocalDesign):
    def __init__(
        self,
        X: NDArray[Any],
        y: Floats,
        weights: Floats | None,
        team: Team,
        fit_intercept: bool,
        standardize: bool,
        moments: tuple[Floats, Floats] | None = None,
        whole: LocalDesign | None = None,
    ) -> None: ...
