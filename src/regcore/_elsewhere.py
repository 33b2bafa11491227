"""Telling data that is not in this process's memory, without importing Dask."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_dask(value: Any) -> bool:
    kind = type(value)
    if kind is np.ndarray or not hasattr(kind, "__dask_graph__"):
        return False
    # Other libraries' arrays have the method whether or not Dask is behind them.
    return kind.__module__.startswith("dask") or value.__dask_graph__() is not None


def is_accumulated(X: Any) -> bool:
    """Whether it is an `Accumulator`, or a list of them."""
    first = X[0] if type(X) in (list, tuple) and X else X
    return hasattr(type(first), "_is_accumulator")


def is_elsewhere(X: Any) -> bool:
    return type(X) is not np.ndarray and (is_dask(X) or is_accumulated(X))


def refuse_if_dask(name: str, value: Any) -> None:
    if is_dask(value):
        raise TypeError(
            f"this needs the data in memory: if {name} fits there, pass {name}.compute()"
        )


def refuse_if_elsewhere(X: Any) -> None:
    refuse_if_dask("X", X)
    if is_accumulated(X):
        raise TypeError("this needs the data in memory: pass the rows, not an Accumulator")


def by_blocks(
    method: Callable[..., Any], shape: tuple[int, ...], X: Any, offset: Any
) -> NDArray[np.float64]:
    """For a Dask X, a lazy array of method(X=X, offset=offset), whose rows have this shape."""
    from regcore._remote._source import Source

    source = Source(X, offset=offset)
    if isinstance(source.template, np.ndarray):
        # The wrong number of columns is an error now, and not on a worker.
        method(X=np.zeros((1, source.template.shape[1])))
    lazy: NDArray[np.float64] = source.map(method, np.empty((0, *shape)))
    return lazy


def by_rows(
    function: Callable[[NDArray[np.float64]], NDArray[Any]], predictor: Any
) -> NDArray[Any]:
    """function(predictor), for one that treats each row alone. A Dask array stays lazy."""
    if not is_dask(predictor):
        return function(predictor)
    from regcore._remote._source import map_rows

    lazy: NDArray[Any] = map_rows(function, predictor)
    return lazy
