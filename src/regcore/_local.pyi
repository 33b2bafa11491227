from regcore._design import Design
from regcore._validation import Floats

class LocalDesign(Design):
    def set_target(self, y: Floats) -> None: ...
    @property
    def centred_target(self) -> Floats: ...
