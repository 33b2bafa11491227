from regcore._validation import Floats, Indices

size_limits: tuple[float, float]
column_slack: int

class Design:
    n_rows: int
    n_features: int
    target_mean: float
    null_loss: float
    rounding: float
    wild_feature: int
    faint_features: list[int]
    @property
    def scales(self) -> Floats: ...
    @property
    def norms(self) -> Floats: ...
    @property
    def centres(self) -> Floats: ...
    @property
    def first_gradients(self) -> Floats: ...
    @property
    def has_gram(self) -> bool: ...
    def gram_of(self, features: Indices) -> Floats: ...
    def root_of(self, features: Indices, with_target: bool = False) -> Floats: ...
