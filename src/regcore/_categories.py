"""A frame's categorical columns, as indicator columns whose levels are matched by name."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from regcore._elsewhere import refuse_if_elsewhere

# For each column of the frame: its name, and its levels or None if it holds numbers.
type Levels = tuple[tuple[str, tuple[Any, ...] | None], ...] | None

# The encoded matrix is dense if at least this share of it is filled.
_DENSE_SHARE = 0.25
_CATEGORICAL = "CategoricalDtype", "Categorical", "Enum"


def is_frame(X: Any) -> bool:
    # Of the class, since a frame would list all its columns to answer.
    return hasattr(type(X), "columns") and hasattr(type(X), "dtypes")


def find_levels(X: Any) -> Levels:
    """Those that each column declares, or else has. None if no column is categorical."""
    if type(X) is np.ndarray or hasattr(X, "collect") or not is_frame(X):
        return None
    refuse_if_elsewhere(X)
    kinds = list(map(type, X.dtypes))
    if not (categorical := {kind for kind in set(kinds) if kind.__name__ in _CATEGORICAL}):
        return None
    return tuple(
        (str(name), tuple(_declared(X, k)) if kind in categorical else None)
        for k, (name, kind) in enumerate(zip(X.columns, kinds, strict=True))
    )


def encoded_names(levels: Levels) -> tuple[str, ...]:
    return tuple(
        name + suffix
        for name, own in levels or ()
        for suffix in ([""] if own is None else [f"_{level}" for level in own])
    )


def widths(levels: Levels) -> list[int]:
    return [1 if own is None else len(own) for _, own in levels or ()]


def select(frame: Any, columns: Any) -> Any:
    return getattr(frame, "iloc", frame)[:, columns]


def encode(frame: Any, levels: Levels, numbers: Any) -> Any:
    """`numbers` holds the other columns, or is None. Indicators take their column's place."""
    from sklearn.preprocessing import OneHotEncoder

    assert levels
    is_categorical = np.array([own is not None for _, own in levels])
    codes = [_codes(frame, k, own) for k, (_, own) in enumerate(levels) if own is not None]
    ranges = [np.arange(width) for width in np.array(widths(levels))[is_categorical]]
    encoder = OneHotEncoder(categories=ranges).set_output(transform="default")
    marks = encoder.fit_transform(np.column_stack(codes))
    sources = np.argsort(~np.repeat(is_categorical, widths(levels)), kind="stable")
    if sparse.issparse(numbers) or len(levels) < _DENSE_SHARE * len(sources):
        parts = [marks] if numbers is None else [marks, numbers.astype(np.float64)]
        joined = sparse.hstack([sparse.csc_array(part) for part in parts], format="csc")
        return joined[:, np.argsort(sources)]
    matrix = np.empty((marks.shape[0], len(sources)), order="F")
    matrix[:, sources[: marks.shape[1]]] = marks.toarray(order="F")
    if numbers is not None:
        matrix[:, sources[marks.shape[1] :]] = numbers
    return matrix


def _codes(frame: Any, position: int, levels: tuple[Any, ...]) -> NDArray[Any]:
    found, codes = _factorise(frame, position)
    places = {level: k for k, level in enumerate(levels)}
    if unseen := [level for level in found if level not in places]:
        name = frame.columns[position]
        raise ValueError(f"X column {name!r} has the level {unseen[0]!r}, which the fit never saw")
    recoded: NDArray[Any] = np.take([places[level] for level in found], codes)
    return recoded


def _factorise(frame: Any, position: int) -> tuple[list[Any], NDArray[Any]]:
    """A column's levels, and each row's position among them."""
    column, is_pandas = select(frame, position), hasattr(frame, "iloc")
    if (column.isna() if is_pandas else column.is_null()).any():
        raise ValueError(
            f"X column {frame.columns[position]!r} has missing values: make them a level"
        )
    if is_pandas:
        codes, found = column.factorize(sort=True)
    else:
        codes, found = column.rank("dense").to_numpy() - 1, column.unique().sort()
    return _plain(found), codes


def _declared(frame: Any, position: int) -> list[Any]:
    categories = getattr(select(frame, position).dtype, "categories", None)
    # A polars Categorical shares its categories with every other, so they are not its own.
    return _plain(categories) if hasattr(categories, "to_list") else _factorise(frame, position)[0]


def _plain(levels: Any) -> list[Any]:
    """Stored levels must not need the frame's library to open."""
    values = (x.item() if isinstance(x, np.number | np.bool_) else x for x in levels.to_list())
    return [x if type(x) in (str, int, float, bool) else str(x) for x in values]
