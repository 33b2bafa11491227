from regcore._validation import Floats, Indices, Mask

class Penalty:
    def value_at(self, w: Floats, alpha: float) -> float: ...
    def apply_prox(self, z: Floats, step: float, alpha: float) -> None: ...
    def pieces_at(
        self, features: Indices, w: Floats, alpha: float
    ) -> tuple[Mask, Floats, Floats]: ...

class ElasticNetPenalty(Penalty):
    def __init__(
        self,
        n_features: int,
        l1_ratio: float,
        factors: Floats | None = None,
        lower: Floats | None = None,
        upper: Floats | None = None,
    ) -> None: ...
