"""A network's parameters, and the data that it reads."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from regcore._backprop import Backprop
from regcore._layers import Network
from regcore._loss import Loss
from regcore._matrix import MOST_PER_AXIS, canonical_columns, check_memory
from regcore._team import Team
from regcore._threads import Threads
from regcore._validation import Floats, check_finite

Array = NDArray[Any]


class Examples(NamedTuple):
    """`y` has the loss's runs as its columns, or is each row's class."""

    X: Any
    y: Array
    weights: Floats | None
    loss: Loss

    def take(self, rows: Array) -> Examples:
        weights = None if self.weights is None else self.weights[rows]
        if weights is not None and not weights.any():
            raise ValueError("sample_weight is zero for all the training or validation rows")
        return Examples(self.X[rows], self.y[rows], weights, self.loss)

    def passes[Passes: Backprop](
        self, kind: type[Passes], model: Model, team: Team, batch_size: int
    ) -> Passes:
        return kind(*model, self.X, team, self.loss, self.y, self.weights, batch_size)


class Model(NamedTuple):
    """`parameters` has each layer's row-major weights, and then its biases."""

    parameters: Array
    sizes: list[int]
    activation: str

    @classmethod
    def drawn(cls, sizes: list[int], activation: str, dtype: Any, random: Any) -> Self:
        """Glorot's uniform start."""
        counts = [(n_in + 1) * n_out for n_in, n_out in pairwise(sizes)]
        check_memory(6 * sum(counts) * np.dtype(dtype).itemsize, f"a network of sizes {sizes}")
        if max(counts) > MOST_PER_AXIS:
            raise ValueError(f"a network of sizes {sizes} has too many weights in a layer")
        reaches = np.sqrt((2 if activation == "logistic" else 6) / np.add(sizes[:-1], sizes[1:]))
        parts = [random.uniform(-r, r, n) for r, n in zip(reaches, counts, strict=True)]
        return cls(np.concatenate(parts, dtype=dtype), sizes, activation)

    @classmethod
    def of(cls, coefs: Sequence[Any], intercepts: Sequence[Any], activation: str) -> Self:
        """Without a copy, if the arrays are still those that `split` gave."""
        shapes = [np.shape(each) for each in coefs]
        sizes = [*(shapes[0][:1] if shapes else ()), *map(np.size, intercepts)]
        if not shapes or shapes != list(pairwise(sizes)) or not all(sizes):
            raise ValueError("the shapes of coefs_ and intercepts_ do not make a network")
        parts = [np.asarray(part) for pair in zip(coefs, intercepts, strict=True) for part in pair]
        whole: Any = parts[0].base
        if not _tile(parts, whole):
            dtype = np.float32 if all(part.dtype == np.float32 for part in parts) else np.float64
            whole = np.concatenate(parts, axis=None, dtype=dtype)
        return cls(whole, sizes, activation)

    def split(self) -> tuple[list[Array], list[Array]]:
        """Views of each layer's weights, and of its biases."""
        blocks, start = [], 0
        for n_in, n_out in pairwise(self.sizes):
            blocks.append(self.parameters[start : start + (n_in + 1) * n_out].reshape(-1, n_out))
            start += blocks[-1].size
        return [block[:-1] for block in blocks], [block[-1] for block in blocks]

    def astype(self, dtype: Any, copy: bool = False) -> Self:
        return self._replace(parameters=self.parameters.astype(dtype, copy=copy))

    def threads(self, n_rows: int) -> Threads:
        # A multiply-add inside a matrix product costs a small part of a read from memory.
        return Threads(None, (n_rows + 8) * self.parameters.size // 32, 0)

    def predictor(self, X: Any) -> Array:
        """The last layer's values, before any link, for a matrix from `read_matrix`."""
        model = self.astype(np.result_type(self.parameters, precision_of(X)))
        X = as_rows(X, model.parameters.dtype)
        with self.threads(X.shape[0]) as team:
            network = Network(*model, X, team)
            predictor = network.predict()
        if not network.is_finite:
            check_rows(X)
            check_finite("coefs_ or intercepts_", self.parameters)
        return predictor


def _tile(parts: list[Array], whole: Any) -> bool:
    """Whether these are consecutive views that cover a vector of floats."""
    if not isinstance(whole, np.ndarray) or whole.ndim != 1 or whole.dtype not in ("f4", "f8"):
        return False
    start = place = whole.__array_interface__["data"][0]
    for part in parts:
        is_plain = part.flags.c_contiguous and part.dtype == whole.dtype
        if not is_plain or part.__array_interface__["data"][0] != place:
            return False
        place += part.nbytes
    return bool(place == start + whole.nbytes and whole.flags.c_contiguous)


def precision_of(X: Any) -> Any:
    return np.float32 if X.dtype == np.float32 else np.float64


def as_rows(X: Any, dtype: Any) -> Any:
    """A C-ordered array or canonical CSR matrix. What overflows the type becomes infinite."""
    with np.errstate(over="ignore"):
        if isinstance(X, np.ndarray):
            return np.require(X, dtype, ["C", "A"])
        rows = canonical_columns(X.T).T
        rows.data = rows.data.astype(dtype, copy=False)
        return rows


def check_rows(X: Any) -> None:
    check_finite("X", X if isinstance(X, np.ndarray) else X.data)
