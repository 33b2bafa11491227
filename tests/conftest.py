import os
import signal
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest


def pytest_addoption(parser):
    parser.addoption("--one-in", type=int, default=1, help="run only every nth case of each test")


def pytest_collection_modifyitems(config, items):
    tests = groupby(items, lambda item: item.nodeid.partition("[")[0])
    items[:] = [case for _, cases in tests for case in list(cases)[:: config.option.one_in]]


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
