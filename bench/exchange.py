"""Workloads and answers as raw files, which R and any version of NumPy can read."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from bench.workloads import Workload


class Answer(NamedTuple):
    """One row of coefs and one intercept for each alpha that was reached, or for each target."""

    coefs: np.ndarray | sparse.spmatrix
    intercepts: np.ndarray
    # Mean squared errors or losses on held-out rows: n_alphas x n_folds, or leave-one-out's least.
    held_out: np.ndarray | None = None
    # Where on the grid the fits are, from a solver that returns only some by design.
    positions: np.ndarray | None = None


def write_workload(directory: Path, workload: Workload) -> None:
    X = workload.X
    if workload.is_sparse:
        layout = X.format.upper()
        X.data.tofile(directory / "values")
        X.indices.astype(np.int32).tofile(directory / "indices")
        X.indptr.astype(np.int32).tofile(directory / "indptr")
    else:
        layout = "C" if X.flags.c_contiguous else "F"
        X.ravel(layout).tofile(directory / "values")
    workload.y.tofile(directory / "y")
    workload.alphas.tofile(directory / "alphas")
    if workload.offset is not None:
        workload.offset.tofile(directory / "offset")
    if workload.has_folds:
        workload.fold_of_row.astype(np.int32).tofile(directory / "fold_of_row")
    header = layout, *X.shape, workload.l1_ratio, workload.task, workload.n_targets, workload.loss
    (directory / "header").write_text(" ".join(map(str, header)) + "\n")


def read_workload(directory: Path) -> Workload:
    header = (directory / "header").read_text().split()
    layout, n_rows, n_columns, l1_ratio, task, n_targets, loss = header
    shape = int(n_rows), int(n_columns)
    values, y, alphas = (np.fromfile(directory / name) for name in ("values", "y", "alphas"))
    if layout in ("CSC", "CSR"):
        structure = (np.fromfile(directory / name, np.int32) for name in ("indices", "indptr"))
        X = (sparse.csc_matrix if layout == "CSC" else sparse.csr_matrix)(
            (values, *structure), shape=shape
        )
    else:
        X = values.reshape(shape, order=layout)
    if int(n_targets) > 1:
        y = y.reshape(-1, int(n_targets))
    fold_of_row = np.fromfile(directory / "fold_of_row", np.int32) if "cv" in task else None
    offset = np.fromfile(file) if (file := directory / "offset").exists() else None
    return Workload(X, y, alphas, float(l1_ratio), task, fold_of_row, loss, offset)


def as_dense(values: ArrayLike | sparse.spmatrix) -> np.ndarray:
    return np.asarray(values.toarray() if sparse.issparse(values) else values, np.float64)


def write_answer(directory: Path, answer: Answer) -> None:
    for name, values in answer._asdict().items():
        if values is not None:
            as_dense(values).ravel().tofile(directory / name)


def clear_answer(directory: Path) -> None:
    for name in Answer._fields:
        (directory / name).unlink(missing_ok=True)


def read_answer(directory: Path, n_columns: int) -> Answer:
    """The answer in the directory, with held_out flattened."""
    files = (directory / name for name in Answer._fields)
    answer = Answer(*(np.fromfile(file) if file.exists() else None for file in files))
    return answer._replace(coefs=answer.coefs.reshape(-1, n_columns))
