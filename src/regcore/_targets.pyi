from regcore._local import LocalDesign
from regcore._validation import Floats

class Targets(LocalDesign):
    means: Floats
    def __init__(self, base: LocalDesign, centred: Floats, means: Floats) -> None: ...
