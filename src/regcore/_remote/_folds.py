"""From `cv` to folds of rows that are elsewhere. The client sees only their cells."""

import copy
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regcore import _labels
from regcore._remote._accumulator import Accumulated
from regcore._remote._problem import RemoteProblem
from regcore.selection._folds import Fold, as_random_state, checked, count_folds, split_rows
from regcore.selection._moments import refine
from regcore.solvers._problem import Problem

# Up to this many rows, one worker can hold a few numbers for each, and split them as in memory.
_MOST_ROWS_AT_ONCE = 2**23
_MOST_CELLS = 4096


class CellFolds(list[Fold]):
    """Each fold's `train` and `test` say how often it takes each cell.

    `cells` is a column that numbers each row's, or None for a list of accumulators.
    """

    def __init__(self, cells: Any, train: NDArray[Any], test: NDArray[Any]) -> None:
        super().__init__(map(Fold, train, test, strict=True))
        self.cells, self.train, self.test = cells, train, test


def _partition(count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """`train` and `test`, where each fold tests one cell."""
    test = np.eye(count, dtype=np.intc)
    return 1 - test, test


def make_remote_folds(problem: Problem, cv: Any, groups: Any, random_state: Any) -> list[Fold]:
    assert isinstance(problem, RemoteProblem)
    if isinstance(problem.X, Accumulated):
        if len(problem.X.cells) < 2 or groups is not None:
            raise ValueError(
                "to cross-validate, pass a list with an Accumulator for each fold, and no groups"
            )
        return CellFolds(None, *_partition(len(problem.X.cells)))
    from dask.delayed import delayed

    from regcore._remote._source import Derived

    source, sizes = problem.source, problem.source.count_rows()
    cv, random_state = _repeatable(cv, random_state)
    kind, n_rows = "dealt" if isinstance(cv, Integral) else _plain_kind(cv), sum(sizes)
    if groups is None and (kind == "runs" or (kind and n_rows > _MOST_ROWS_AT_ONCE)):
        count = count_folds(getattr(cv, "n_splits", cv), n_rows)
        if kind == "runs":
            return CellFolds(Derived(partial(_in_runs, n_rows, count), sizes), *_partition(count))
        seed = as_random_state(getattr(cv, "random_state", random_state) or 0).randint(2**31)
        basis = None if problem.classes is None else "y"
        return CellFolds(Derived(partial(_dealt, seed, count), sizes, basis), *_partition(count))
    needs_y = problem.classes is not None or not isinstance(cv, Integral)
    split = partial(_split, cv, random_state, n_rows, problem.classes is not None)
    columns = source.columns["y"] if needs_y else None, source.align("groups", groups)
    found = delayed(split, pure=False)(*columns).persist()
    return CellFolds(Derived(_cells_of, sizes, found), *found[1].compute())


def _repeatable(cv: Any, random_state: Any) -> tuple[Any, Any]:
    """A worker that is lost must be replaced by one that makes the same folds."""
    if random_state is None:
        random_state = as_random_state(None).randint(2**31)
    if getattr(cv, "shuffle", True) and getattr(cv, "random_state", 0) is None:
        cv = copy.copy(cv)
        cv.random_state = as_random_state(None).randint(2**31)
    return list(cv) if hasattr(cv, "__next__") else cv, random_state


def _plain_kind(cv: Any) -> str | None:
    from sklearn.model_selection import KFold, StratifiedKFold

    if type(cv) is KFold and not cv.shuffle:
        return "runs"
    return "dealt" if type(cv) in (KFold, StratifiedKFold) else None


def _in_runs(n_rows: int, count: int, start: int, stop: int, _: None) -> NDArray[Any]:
    ends = np.cumsum(n_rows // count + (np.arange(count) < n_rows % count))
    return np.searchsorted(ends, np.arange(start, stop), side="right")


def _dealt(seed: int, count: int, start: int, stop: int, y: Any) -> NDArray[Any]:
    """The rows, shuffled and dealt out in turn; a class at a time, if there are labels."""
    random, cells = np.random.default_rng([seed, start]), np.empty(stop - start, np.intp)
    order = random.permutation(len(cells))
    if y is not None and len(cells):
        codes = _labels.find_classes(_labels.read_labels(y, len(cells)))[1]
        order = order[np.argsort(codes[order], kind="stable")]
    cells[order] = random.permutation(count)[np.arange(len(cells)) % count]
    return cells


def _cells_of(start: int, stop: int, split: tuple[NDArray[Any], Any]) -> NDArray[Any]:
    return split[0][start:stop]


def _split(
    cv: Any, random_state: Any, n_rows: int, has_labels: bool, y: Any, groups: Any
) -> tuple[NDArray[Any], tuple[NDArray[Any], NDArray[Any]]]:
    """On one worker. The splitter sees X without its columns."""
    X = np.empty((n_rows, 0))
    if has_labels:
        y = _labels.find_classes(_labels.read_labels(y, n_rows))[1]
    folds = split_rows(X, X if y is None else np.asarray(y), has_labels, cv, groups, random_state)
    folds, cells = checked(folds, n_rows, None), np.zeros(n_rows, np.uint16)
    is_partition = isinstance(cv, Integral)
    for index, fold in enumerate(folds):
        if is_partition:
            cells[fold.test] = index
        else:
            cells = refine(cells, fold, n_rows)
        if len(folds) > _MOST_CELLS or (not is_partition and cells.max() >= _MOST_CELLS):
            raise ValueError(
                f"cv cuts the rows into over {_MOST_CELLS:,} sets, which needs the data in memory: "
                "use fewer folds, or folds that do not overlap"
            )
    if is_partition:
        return cells, _partition(len(folds))
    members = np.unique(cells, return_index=True)[1]
    train = np.array([fold.train_counts(n_rows)[members] for fold in folds])
    test = np.array([np.bincount(fold.test, minlength=n_rows)[members] for fold in folds])
    return cells.astype(np.uint16), (train, test)
