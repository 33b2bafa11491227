"""Telling data that is not in this process's memory, without importing Dask."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regcore._validation import Floats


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


def refuse_if_elsewhere(X: Any) -> None:
    if is_elsewhere(X):
        remedy = "pass the rows, not an Accumulator"
        remedy = "if X fits there, pass X.compute()" if is_dask(X) else remedy
        raise TypeError(f"this method needs the data in memory: {remedy}")


def by_blocks(method: Callable[..., Any], shape: tuple[int, ...], X: Any, offset: Any) -> Floats:
    """For a Dask X, a lazy array of method(X=X, offset=offset), whose rows have this shape."""
    from regcore._remote._source import Source

    lazy: Floats = Source(X, offset=offset).map(method, np.empty((0, *shape)))
    return lazy


def by_rows(function: Callable[[Floats], NDArray[Any]], predictor: Any) -> NDArray[Any]:
    """function(predictor), for one that treats each row alone. A Dask array stays lazy."""
    if not is_dask(predictor):
        return function(predictor)
    from regcore._remote._source import map_rows

    lazy: NDArray[Any] = map_rows(function, predictor)
    return lazy
