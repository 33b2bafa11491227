"""Reads the examples' data sets, which are not distributed with regcore."""

import os
import sys
from pathlib import Path

import numpy as np
from scipy import sparse


def load(name, *keys):
    """Those arrays of $REGCORE_DATA/name.npz. The key "csr" is a matrix stored by its parts."""
    directory = os.environ.get("REGCORE_DATA")
    if not directory or not (file := Path(directory, f"{name}.npz")).is_file():
        sys.exit(
            f"This example needs {name}.npz, in a directory that REGCORE_DATA names. "
            "docs/examples.md says where the data comes from, and what the file holds."
        )
    with np.load(file) as arrays:
        return [_matrix(arrays) if key == "csr" else arrays[key] for key in keys]


def _matrix(arrays):
    parts = arrays["data"], arrays["indices"], arrays["indptr"]
    return sparse.csr_array(parts, shape=tuple(arrays["shape"]))
