from regcore._fitted import Fitted
from regcore._local import LocalDesign
from regcore._validation import Floats

class Model(LocalDesign):
    def __init__(self, base: LocalDesign, fitted: Fitted, is_smooth: bool) -> None: ...
    def expand_at(self, predictor: Floats) -> tuple[Floats, float]: ...
