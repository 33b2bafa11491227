from regcore._loss import Loss
from regcore._team import Team
from regcore._validation import Floats

class Fitted:
    def __init__(
        self,
        kernel: Loss,
        y: Floats,
        weights: Floats,
        offset: Floats | None,
        levels: Floats,
        team: Team,
    ) -> None: ...
