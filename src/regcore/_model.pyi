from regcore._fitted import Fitted
from regcore._local import LocalDesign

class Model(LocalDesign):
    def __init__(self, base: LocalDesign, fitted: Fitted, is_smooth: bool) -> None: ...
