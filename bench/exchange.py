"""Workloads and answers as raw files, which R and any version of NumPy can read."""

from pathlib import Path

import numpy as np
from scipy import sparse

from bench.workloads import Workload


def write_workload(directory: Path, workload: Workload) -> None:
    X = workload.X
    if workload.is_sparse:
        layout = "CSC"
        X.data.tofile(directory / "values")
        X.indices.astype(np.int32).tofile(directory / "indices")
        X.indptr.astype(np.int32).tofile(directory / "indptr")
    else:
        layout = "C" if X.flags.c_contiguous else "F"
        X.ravel(layout).tofile(directory / "values")
    workload.y.tofile(directory / "y")
    workload.alphas.tofile(directory / "alphas")
    (directory / "header").write_text(f"{layout} {X.shape[0]} {X.shape[1]} {workload.l1_ratio}\n")


def read_workload(directory: Path) -> Workload:
    layout, n_rows, n_columns, l1_ratio = (directory / "header").read_text().split()
    shape = int(n_rows), int(n_columns)
    values, y, alphas = (np.fromfile(directory / name) for name in ("values", "y", "alphas"))
    if layout == "CSC":
        structure = (np.fromfile(directory / name, np.int32) for name in ("indices", "indptr"))
        X = sparse.csc_matrix((values, *structure), shape=shape)
    else:
        X = values.reshape(shape, order=layout)
    return Workload(X, y, alphas, float(l1_ratio))


def write_answer(directory: Path, coefs: np.ndarray, intercepts: np.ndarray) -> None:
    np.asarray(coefs, np.float64).ravel().tofile(directory / "coefs")
    np.asarray(intercepts, np.float64).tofile(directory / "intercepts")


def read_answer(directory: Path, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """One row of coefficients and one intercept for each alpha that the solver reached."""
    coefs = np.fromfile(directory / "coefs").reshape(-1, n_columns)
    return coefs, np.fromfile(directory / "intercepts")
