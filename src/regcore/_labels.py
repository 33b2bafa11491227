"""Class labels, to and from the ones and zeros that losses read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from regcore._elsewhere import is_dask, refuse_if_dask
from regcore._validation import Floats, as_weights, check_finite, check_given


def read_labels(y: Any, n_rows: int) -> NDArray[Any]:
    check_given(y)
    refuse_if_dask("y", y)
    labels = np.asarray(y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"y should be a 1d array of labels, not shape {labels.shape}")
    if len(labels) != n_rows:
        raise ValueError(f"y has {len(labels)} rows, but X has {n_rows}: the lengths must match")
    if labels.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must hold labels")
    if labels.dtype.kind == "f":
        check_finite("y", labels)
    is_missing = getattr(y, "isna", None) or getattr(y, "is_null", None)
    # NumPy would turn the others, such as NaN, into text.
    if (
        labels.dtype.kind == "U"
        and not hasattr(y, "dtype")
        and len(set(map(type, np.array(y, object).flat))) > 1
    ):
        labels = np.array(y, object).ravel()
    if np.ma.is_masked(y) or (is_missing is not None and np.asarray(is_missing()).any()):
        raise ValueError("y has a missing label")
    return labels


def find_classes(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The distinct labels in order, and each row's position among them."""
    if labels.dtype.kind in "fiub":
        # Two classes need no sort.
        ends = np.array([labels.min(), labels.max()], labels.dtype)
        is_last = labels == ends[1]
        if ends[0] != ends[1] and (is_last | (labels == ends[0])).all():
            return ends, is_last.view(np.uint8)
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise ValueError("y has a missing label, or labels of several types") from None
    if (classes != classes).any():
        raise ValueError("y has a missing label")
    return classes, codes


def check_discrete(classes: NDArray[Any]) -> None:
    if len(classes) > 2 and classes.dtype.kind == "f" and (classes % 1).any():
        raise ValueError(f"Unknown label type: y is continuous, with {len(classes):,} values")


def without_weightless(
    classes: NDArray[Any], codes: NDArray[Any], weights: Floats | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """As if the rows of zero weight were not there. Those of a class that goes join another."""
    if weights is None or (is_kept := np.bincount(codes, weights > 0) > 0).all():
        return classes, codes
    return classes[is_kept], np.maximum(np.cumsum(is_kept) - 1, 0)[codes]


def codes_among(classes: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    own, codes = find_classes(labels)
    positions = {label: k for k, label in enumerate(classes.tolist())}
    if unseen := [label for label in own.tolist() if label not in positions]:
        raise ValueError(f"y has the label {unseen[0]!r}, which is not a class of the fit")
    recoded: NDArray[Any] = np.take([positions[label] for label in own.tolist()], codes)
    return recoded


def check_fold(classes: NDArray[Any], codes: NDArray[Any], weights: Any) -> None:
    """Each class must have rows that count, or its intercept would be infinite."""
    if not (totals := np.bincount(codes, weights, len(classes))).all():
        label = classes.tolist()[totals.argmin()]
        raise ValueError(f"a training fold has no row of class {label!r}: stratify, or drop it")


def indicators(codes: NDArray[Any], n_classes: int, n_columns: int) -> Floats:
    """A column for each of the last so many classes."""
    marks: Floats = (np.arange(n_classes - n_columns, n_classes)[:, None] == codes).astype(float).T
    return marks


def decide(classes: NDArray[Any], predictor: Floats) -> NDArray[Any]:
    """The likeliest label, from one predictor for each row or one for each row and class."""
    chosen = _first_highest(predictor) if predictor.ndim == 2 else (predictor > 0).view(np.uint8)
    labels: NDArray[Any] = classes.take(chosen)
    return labels


def _first_highest(predictor: Floats) -> NDArray[np.intp]:
    """NumPy's argmax would transpose long columns, and then go row by row."""
    n_rows, n_classes = predictor.shape
    if not predictor.flags.f_contiguous or n_rows < 500 * n_classes:
        return np.asarray(predictor.argmax(axis=1))
    highest, is_later = predictor.max(axis=1), np.ones(n_rows, bool)
    chosen = np.zeros(n_rows, np.intp)
    for column in predictor.T[:-1]:
        is_later &= column != highest
        chosen += is_later
    return chosen


def one_for_two(predictor: Floats) -> Floats:
    """With two classes, scikit-learn expects one number a row: the later's lead."""
    return predictor[:, 1] - predictor[:, 0] if predictor.shape[1:] == (2,) else predictor


def probabilities(predictor: Floats, log: bool = False) -> Floats:
    """A column for each class, from a logistic or multinomial predictor."""
    from scipy import special

    if predictor.ndim == 2:
        # NumPy is slow along a short axis, unless that is the outer one in memory.
        is_short = predictor.shape[1] < len(predictor)
        predictor = np.asarray(predictor, order="F" if is_short else "K")
        return np.asarray((special.log_softmax if log else special.softmax)(predictor, axis=1))
    if log:
        return np.column_stack([special.log_expit(-predictor), special.log_expit(predictor)])
    # One exponential serves both classes. Its overflow and underflow give the right limits.
    chances = np.empty((2, len(predictor)), np.result_type(predictor, np.float64))
    with np.errstate(over="ignore", divide="ignore"):
        np.reciprocal(np.exp(predictor, out=chances[0], dtype=chances.dtype), out=chances[1])
    chances += 1
    return np.reciprocal(chances, out=chances).T


def accuracy(y: Any, predicted: NDArray[Any], sample_weight: Any) -> float:
    """scikit-learn's refuses some of the labels that a fit takes."""
    if is_dask(predicted):
        from regcore._remote import _metrics

        return _metrics.accuracy(y, predicted, sample_weight)
    count = len(predicted)
    weights = None if sample_weight is None else as_weights(sample_weight, count)
    labels = read_labels(y, count)
    if labels.dtype != predicted.dtype:
        labels, predicted = labels.astype(object), predicted.astype(object)
    return float(np.average(labels == predicted, weights=weights))
