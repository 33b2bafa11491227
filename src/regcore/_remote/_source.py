"""A Dask array or frame and the vectors beside it, as row blocks to reduce over."""

import itertools
import logging
import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle
import dask.array as da
import numpy as np
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from scipy import sparse

from regcore._categories import Levels, find_levels, is_frame
from regcore._elsewhere import is_dask
from regcore._matrix import check_shape

_LOG = logging.getLogger("regcore")
# A worker holds this many results at once to combine them.
_FAN_IN = 4


@dataclass(frozen=True)
class Derived:
    """A column that each block's own task makes, as function(start, stop, basis), by row numbers.

    `basis` is None, another column's name, or a `Delayed` that all the blocks share. Tasks of its
    own would run on other workers, and blocks of X would pile up while they waited for it.
    """

    function: Callable[[int, int, Any], Any]
    sizes: tuple[int, ...]
    basis: Any = None


class Source:
    """`columns` have a row for each of X's. Each is a constant, or is cut as X is.

    `template` is X without its rows, and `sizes` are its blocks' lengths, or None while unknown.
    """

    def __init__(self, X: Any, **columns: Any) -> None:
        self.X, self.sizes = _simplified("X", X), _sizes(X)
        if X.ndim != 2:
            check_shape((np.nan,) if self.sizes is None else X.shape)
        if is_frame(X):
            self.template = X._meta
        else:
            check_shape(X.shape)
            if math.isnan(X.shape[1]):
                raise ValueError("X has an unknown number of columns: call compute_chunk_sizes()")
            self.template = np.empty((0, X.shape[1]))
        check_shape((self.n_rows or 1, *self.template.shape[1:]))
        self.columns: dict[str, Any] = {}
        for name, value in columns.items():
            self.columns[name] = self.align(name, value)

    @property
    def n_rows(self) -> int | None:
        return None if self.sizes is None else sum(self.sizes)

    def levels(self) -> Levels:
        for name in self.X.columns if is_frame(self.X) else ():
            if self.template[name].dtype == "category" and not self.X[name].cat.known:
                raise ValueError(f"X column {name!r} has unknown categories: pass X.categorize()")
        return find_levels(self.template)

    def count_rows(self) -> tuple[int, ...]:
        """The blocks' lengths. If they are unknown, this reads a column, or failing that X."""
        if self.sizes is None:
            cheapest = next(filter(is_dask, self.columns.values()), self.X)
            self.sizes = _count_rows(cheapest)
            check_shape((sum(self.sizes), self.template.shape[1]))
        return self.sizes

    def align(self, name: str, value: Any) -> Any:
        if not is_dask(value):
            return self._spread(name, value)
        if not isinstance(value, Delayed) and np.ndim(getattr(value, "_meta", ())) == 0:
            return value.compute()
        value = _simplified(name, value)
        _check_order("X", self.X)
        _check_order(name, value)
        if isinstance(value, da.Array) and any(map(math.isnan, value.shape[1:])):
            raise ValueError(f"{name} has an unknown number of columns: call compute_chunk_sizes()")
        if _sizes(value) == self.sizes and _count_blocks(value) == _count_blocks(self.X):
            return value
        if _sizes(value) is None:
            empty = np.asarray(value._meta)[:0]
            empty = np.empty((0, *value.shape[1:]), empty.dtype)
            value = _map(partial(_apply, np.asanyarray), {"X": value}, empty, _count_rows(value))
        return value.rechunk(self._chunks_for(name, value))

    def _spread(self, name: str, value: Any) -> Any:
        """A vector in memory goes to the workers once."""
        if value is None or hasattr(value, "toarray") or not np.ndim(value):
            return value
        _check_order("X", self.X)
        array = np.asanyarray(value)
        return da.from_array(array, self._chunks_for(name, array), name=False).persist()

    def _chunks_for(self, name: str, array: Any) -> tuple[Any, ...]:
        sizes = self.count_rows()
        if len(array) != sum(sizes):
            raise ValueError(
                f"{name} has {len(array)} rows, but X has {sum(sizes)}: the lengths must match"
            )
        return sizes, *array.shape[1:]

    def reduce(
        self, visit: Callable[..., Any], combine: Callable[[list[Any]], Any], **more: Any
    ) -> Any:
        """One round: combine visit(X, **columns) over the blocks that have rows."""
        result = _reduce(visit, combine, {"X": self.X} | self.columns | more)
        if result is None:
            check_shape((0, self.template.shape[1]))
        return result

    def map(self, visit: Callable[..., Any], empty: Any, **more: Any) -> Any:
        """Lazily, the array whose blocks are visit(X, **columns), or else `empty`."""
        return _map(visit, {"X": self.X} | self.columns | more, empty)


def map_rows(function: Callable[[Any], Any], array: Any) -> Any:
    """Lazily, a function that treats each row alone, of an array that is cut only by rows."""
    empty = function(np.zeros((1, *array.shape[1:])))[:0]
    return _map(partial(_apply, function), {"X": array}, empty)


def _apply(function: Callable[[Any], Any], X: Any) -> Any:
    return function(X)


def _map(visit: Callable[..., Any], inputs: dict[str, Any], empty: Any, sizes: Any = None) -> Any:
    name, rest = f"regcore-{uuid.uuid4().hex}", (0,) * (empty.ndim - 1)
    tasks, dependencies = _tasks(visit, inputs, empty)
    layer: dict[Any, Any] = {(name, index, *rest): task for index, task in enumerate(tasks)}
    sizes = sizes or _sizes(inputs["X"]) or (np.nan,) * len(tasks)
    graph = HighLevelGraph.from_collections(name, layer, dependencies)
    return da.Array(graph, name, (sizes, *((size,) for size in empty.shape[1:])), meta=empty)


def _simplified(name: str, collection: Any) -> Any:
    """A frame reads only the columns it uses. Optimising it further could merge its blocks."""
    if isinstance(collection, da.Array):
        return collection
    if not hasattr(type(collection), "to_dask_array"):
        raise TypeError(f"{name} must be a Dask array or frame, not a {type(collection).__name__}")
    return collection.simplify()


def _check_order(name: str, collection: Any) -> None:
    """Rows are matched by position, across collections and across rounds."""
    if any(map(_is_shuffle_barrier, collection.__dask_graph__().values())):
        raise ValueError(
            f"{name} comes from a shuffle (as in a merge or set_index), whose rows can arrive in "
            "another order each time: store the whole frame and read it back, or persist() it"
        )


def _is_shuffle_barrier(task: Any) -> bool:
    """Of a frame's shuffle by disk or between workers. One by tasks keeps its order."""
    function = task[0] if type(task) is tuple and task else getattr(task, "func", None)
    name = getattr(function, "__module__", None), getattr(function, "__name__", None)
    kind = type(getattr(task, "spec", None)).__name__
    return name == ("dask.dataframe.shuffle", "barrier") or kind == "DataFrameShuffleSpec"


def _sizes(collection: Any) -> tuple[int, ...] | None:
    if (
        not isinstance(collection, da.Array)
        or not collection.ndim
        or math.isnan(collection.shape[0])
    ):
        return None
    return tuple(map(int, collection.chunks[0]))


def _count_blocks(collection: Any) -> int:
    is_array = isinstance(collection, da.Array)
    return int(collection.numblocks[0] if is_array else collection.npartitions)


def _tasks(
    visit: Callable[..., Any], inputs: dict[str, Any], empty: Any = None
) -> tuple[list[Any], list[Any]]:
    """A task for each block of rows, and the collections that those depend on."""
    keys: dict[str, list[list[Any]]] = {}
    dependencies: list[Any] = []
    for name, value in inputs.items():
        if isinstance(value, da.Array):
            keys[name] = [list(flatten([row])) for row in value.__dask_keys__()]
            dependencies.append(value)
        elif is_dask(value):
            parts = value.to_delayed(optimize_graph=False)
            keys[name] = [[part.key] for part in parts]
            dependencies.append(parts[0])
        elif isinstance(value, Derived):
            basis, count = value.basis, len(value.sizes)
            if isinstance(basis, Delayed):
                dependencies.append(basis)
            bases = (
                keys[basis] if isinstance(basis, str) else [[getattr(basis, "key", None)]] * count
            )
            spans = itertools.pairwise(itertools.accumulate(value.sizes, initial=0))
            keys[name] = [
                [(value.function, *span, own[0])] for span, own in zip(spans, bases, strict=True)
            ]
    constants = {name: value for name, value in inputs.items() if name not in keys}
    task = partial(_visit_block, partial(visit, **constants), tuple(keys), empty)
    return [(task, *row) for row in zip(*keys.values(), strict=True)], dependencies


def _reduce(
    visit: Callable[..., Any],
    combine: Callable[[list[Any]], Any],
    inputs: dict[str, Any],
    empty: Any = None,
) -> Any:
    name = f"regcore-{uuid.uuid4().hex}"
    tasks, dependencies = _tasks(visit, inputs, empty)
    layer: dict[Any, Any] = {(name, index): task for index, task in enumerate(tasks)}
    level, join = list(layer), partial(_combine_some, combine)
    while len(level) > 1:
        first = len(layer)
        for start in range(0, len(level), _FAN_IN):
            layer[name, len(layer)] = join, level[start : start + _FAN_IN]
        level = [(name, index) for index in range(first, len(layer))]
    graph = HighLevelGraph.from_collections(name, layer, dependencies)
    result = Delayed(level[0], graph, layer=name).compute(optimize_graph=False)
    if _LOG.isEnabledFor(logging.DEBUG):
        traffic = {"bytes_out": _count_bytes(visit), "bytes_back": _count_bytes(result)}
        message = "a round sent %(bytes_out)d bytes to each block, and had %(bytes_back)d back"
        _LOG.debug(message, traffic, extra=traffic)
    return result


def _count_bytes(value: Any) -> int:
    buffers: list[Any] = []
    count = len(cloudpickle.dumps(value, buffer_callback=buffers.append))
    return count + sum(int(buffer.raw().nbytes) for buffer in buffers)


def _visit_block(
    visit: Callable[..., Any], names: Sequence[str], empty: Any, *rows: list[Any]
) -> Any:
    blocks = dict(zip(names, map(_side_by_side, rows), strict=True))
    n_rows = blocks["X"].shape[0]
    for name, block in blocks.items():
        if block.shape[0] != n_rows:
            raise ValueError(
                f"a block of {name} has {block.shape[0]} rows, where that of X has {n_rows}: call "
                "compute_chunk_sizes() on an array, or take both from one frame"
            )
    return visit(**blocks) if n_rows else empty


def _side_by_side(parts: list[Any]) -> Any:
    parts = [part.to_scipy_sparse() if _is_pydata(part) else part for part in parts]
    if len(parts) == 1:
        return parts[0]
    if any(map(sparse.issparse, parts)):
        return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.ma.hstack(parts) if any(map(np.ma.is_masked, parts)) else np.hstack(parts)


def _is_pydata(block: Any) -> bool:
    return hasattr(type(block), "to_scipy_sparse")


def _combine_some(combine: Callable[[list[Any]], Any], results: list[Any]) -> Any:
    found = [result for result in results if result is not None]
    return combine(found) if len(found) > 1 else next(iter(found), None)


def _count_rows(collection: Any) -> tuple[int, ...]:
    lengths = _reduce(_length, np.concatenate, {"X": collection}, empty=np.zeros(1, int))
    return tuple(lengths.tolist())


def _length(X: Any) -> Any:
    return np.array([X.shape[0]])
