from regcore._validation import Floats

size_limits: tuple[float, float]

class Design:
    n_rows: int
    n_features: int
    target_mean: float
    null_loss: float
    wild_feature: int
    faint_features: list[int]
    @property
    def scales(self) -> Floats: ...
    @property
    def norms(self) -> Floats: ...
