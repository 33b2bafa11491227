"""What this installation is, and what it runs on."""

import numpy as np
import scipy

from regcore import _isa
from regcore._threads import blas_libraries, default_thread_count

__version__: str = _isa.version


def show_config() -> None:
    """Print the version, the vector kernels in use, the default thread count and the BLAS."""
    print(f"regcore {__version__} (NumPy {np.__version__}, SciPy {scipy.__version__})")
    print(f"kernels: {_isa.selected}")
    print(f"threads: {default_thread_count()}")
    for library in blas_libraries().info():
        print(f"BLAS: {library['internal_api']} {library['version']}")
