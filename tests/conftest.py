import os
import signal
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def dataset():
    """Loads a real data set by name, or skips the test."""

    def load(name):
        if "REGCORE_DATA" not in os.environ:
            pytest.skip("REGCORE_DATA is not set")
        with np.load(Path(os.environ["REGCORE_DATA"], f"{name}.npz")) as arrays:
            return dict(arrays)

    return load


@pytest.fixture(autouse=True, scope="session")
def _interruptible():
    """A background job inherits a SIGINT that is ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
