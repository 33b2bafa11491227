"""Checks on scalars and vectors. Every error names the argument and the cause."""

import math
from collections.abc import Hashable, Mapping, Set
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from regcore._elsewhere import refuse_if_dask

Floats = NDArray[np.float64]
Indices = NDArray[np.intc]
Mask = NDArray[np.bool_]
Bounds = tuple[ArrayLike | None, ArrayLike | None]

EPSILON = math.ulp(1.0)


def sum_rounding(n_terms: float) -> float:
    """The relative error of a sum that goes by runs, as a design's do."""
    return EPSILON * (4 + math.sqrt(n_terms) / 16)


def check_number(name: str, value: Any, most: float = math.inf) -> float:
    """A finite number from 0 to `most`."""
    if type(value) is not float:
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value.item()
        if not isinstance(value, Real) or isinstance(value, bool):
            raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if not 0 <= number <= most or number == math.inf:
        allowed = "finite and non-negative" if most == math.inf else f"from 0 to {most:g}"
        raise ValueError(f"{name} must be {allowed}, not {value}")
    return number


def check_above(name: str, value: Any, least: float) -> float:
    if not (number := check_number(name, value)) > least:
        raise ValueError(f"{name} must be above {least:g}, not {value}")
    return number


def check_count(name: str, value: Any, least: int = 1) -> int:
    if type(value) is not int and (not isinstance(value, Integral) or isinstance(value, bool)):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    count = int(value)
    if count < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return count


def check_flag(name: str, value: Any) -> bool:
    if value is not True and value is not False and not isinstance(value, np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def as_numbers(name: str, value: Any) -> NDArray[Any]:
    """An array of real numbers, in the type that they came in where there is one."""
    if type(value) is not np.ndarray:
        refuse_if_dask(name, value)
        if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
            raise ValueError(f"{name} has masked entries: fill or drop them")
        try:
            value = np.asarray(value)
        except ValueError as error:
            raise ValueError(f"{name} is not a rectangular array: {error}") from None
    array: NDArray[Any] = value
    kind = array.dtype.kind
    if kind in "fiub":
        return array
    if kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real")
    if kind in "UST" or (kind == "O" and any(isinstance(x, str | bytes) for x in array.flat)):
        raise ValueError(f"{name} holds text, where numbers are needed")
    if kind != "O":
        raise TypeError(f"{name} must hold numbers, not {array.dtype}")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        if array.ndim == 0:
            raise TypeError(
                f"{name} must hold numbers, not a {type(array.item()).__name__}"
            ) from None
        raise TypeError(f"{name} must hold real numbers, none missing: {error}") from None


def as_floats(name: str, value: Any) -> Floats:
    array = np.asarray(as_numbers(name, value), np.float64)
    return array if array.flags.aligned else array.copy()


def check_finite(name: str, values: NDArray[Any]) -> None:
    if not np.isfinite(values).all():
        raise ValueError(f"{name} contains {'NaN' if np.isnan(values).any() else 'infinity'}")


def as_vector(name: str, value: Any, length: int, unit: str) -> Floats:
    """One number for each row or feature, without NaN. A scalar stands for all."""
    array = as_floats(name, value)
    if array.ndim == 0:
        array = np.full(length, array)
    if array.shape != (length,):
        raise ValueError(
            f"{name} has shape {array.shape}, but X has {length} {unit}: "
            f"it must be a number or have shape ({length},)"
        )
    if np.isnan(array).any():
        raise ValueError(f"{name} contains NaN")
    return np.ascontiguousarray(array)


def check_given(y: Any) -> None:
    if y is None:
        raise ValueError("a fit requires y to be passed, but the target y is None")
    if hasattr(y, "toarray"):
        raise TypeError("y must be dense, not a sparse matrix")


def as_targets(y: Any, n_rows: int) -> Floats:
    check_given(y)
    targets = as_floats("y", y)
    if targets.ndim not in (1, 2) or targets.shape[1:] == (0,):
        raise ValueError(f"y must be a vector, or one column per target, not shape {targets.shape}")
    if len(targets) != n_rows:
        raise ValueError(f"y has {len(targets)} rows, but X has {n_rows}: the lengths must match")
    return targets


def as_offset(offset: Any, shape: tuple[int, ...]) -> Floats:
    """An offset for each row, or each row and target, that broadcasts to `shape`."""
    array = as_floats("offset", offset)
    check_finite("offset", array)
    if array.shape == shape:
        return array
    return as_vector("offset", array, shape[0], "rows").reshape(-1, *[1] * (len(shape) - 1))


def as_row_weights(sample_weight: Any, n_rows: int) -> Floats:
    """For some of the rows, so all may be zero."""
    weights = as_vector("sample_weight", sample_weight, n_rows, "rows")
    check_finite("sample_weight", weights)
    if weights.min() < 0:
        raise ValueError("sample_weight contains a negative weight")
    return weights


def as_weights(sample_weight: Any, n_rows: int) -> Floats:
    weights = as_row_weights(sample_weight, n_rows)
    return of_counted_rows(weights if weights.any() else None)


def of_counted_rows[Result](found: Result | None) -> Result:
    """What was found from the rows of nonzero weight, which is None if there are none."""
    if found is None:
        raise ValueError("sample_weight is zero for every row")
    return found


def as_shares(weights: Floats) -> Floats:
    """Weights that sum to 1."""
    # Dividing by the largest first keeps the sum finite.
    shares: Floats = weights / weights.max()
    shares /= shares.sum()
    return shares


def labels_of(value: Any) -> tuple[Any, ...]:
    """Those of a pandas object's last axis."""
    return tuple(value.axes[-1]) if hasattr(value, "iloc") else ()


def check_labels(name: str, labels: tuple[Any, ...], names: tuple[str, ...] | None) -> None:
    """Values are matched to features by position, so labels that say otherwise are a mistake."""
    if names and labels != names and set(labels) & set(names):
        raise ValueError(f"{name} is labelled in another order than X's columns: reindex it")


def group_codes(groups: Any) -> NDArray[np.intp]:
    """The groups, numbered from 0."""
    if isinstance(groups, str | bytes | Mapping | Set) or not np.iterable(groups):
        raise TypeError(f"groups must be a sequence of labels, not {groups!r}")
    labels = np.asarray(groups) if hasattr(groups, "__array__") else groups
    if isinstance(labels, np.ndarray) and labels.ndim == 1 and labels.dtype.kind in "iub":
        codes = np.unique(labels, return_inverse=True)[1]
    else:
        numbers: dict[Hashable, int] = {}
        try:
            codes = np.array([numbers.setdefault(label, len(numbers)) for label in labels], np.intp)
            if any(label != label for label in numbers):
                raise ValueError("groups contains a missing label")
        except TypeError as error:
            raise TypeError(f"groups must hold hashable labels, none missing: {error}") from None
    return codes


def as_penalty_factors(penalty_factor: Any, n_features: int) -> Floats:
    factors = as_vector("penalty_factor", penalty_factor, n_features, "features")
    if factors.min() < 0:
        raise ValueError("penalty_factor contains a negative factor")
    return factors


def as_pair(bounds: Any) -> tuple[Any, Any]:
    try:
        lower, upper = bounds
    except TypeError, ValueError:
        raise TypeError(f"bounds must be a pair (lower, upper), not {bounds!r}") from None
    return lower, upper


def as_bounds(bounds: Any, n_features: int) -> tuple[Floats, Floats]:
    lower, upper = bounds
    lower = as_vector("bounds[0]", -np.inf if lower is None else lower, n_features, "features")
    upper = as_vector("bounds[1]", np.inf if upper is None else upper, n_features, "features")
    empty = (lower > upper) | (lower == np.inf) | (upper == -np.inf)
    if empty.any():
        j = empty.argmax()
        raise ValueError(
            f"bounds leave no value for feature {j}: lower is {lower[j]} and upper is {upper[j]}"
        )
    return lower, upper


def as_alphas(alphas: Any) -> Floats:
    """A grid of the user's, largest first."""
    grid = as_floats("alphas", alphas)
    if grid.ndim != 1 or not grid.size:
        raise ValueError(f"alphas must be an integer or a non-empty vector, not {alphas!r}")
    check_finite("alphas", grid)
    if grid.min() < 0:
        raise ValueError("alphas contains a negative value")
    return np.sort(grid)[::-1].copy()


def read_only(array: Any) -> Any:
    array.flags.writeable = False
    return array


def resolve[Kind](name: str, value: Any, kind: Any, by_name: Mapping[str, Kind]) -> Kind:
    """An object of this kind, from itself or its name."""
    if isinstance(value, str) and value in by_name:
        return by_name[value]
    if isinstance(value, kind):
        return value  # type: ignore[no-any-return]
    names = ", ".join(map(repr, by_name))
    error = ValueError if isinstance(value, str) else TypeError
    raise error(f"{name} must be {names} or an object from {kind.__module__}, not {value!r}")
