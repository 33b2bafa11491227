"""What the rounds need to know first: each column's mean and variance, and the classes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regcore import _labels
from regcore._remote._block import Block, Reading
from regcore._remote._moments import Moments, pool, variances
from regcore._validation import Floats
from regcore.losses import Squared

_MOST_CLASSES = 2**14


class Census(NamedTuple):
    """Of one fold's training rows.

    `others` are y's columns, unless it has labels, and then the offset's. Squared loss has y less
    the offset. `by_class` has a row of weights and a row of counts.
    """

    features: Moments
    others: Moments
    is_faint: Floats
    classes: NDArray[Any] | None
    by_class: Floats


def take_census(
    reading: Reading, folds: Sequence[NDArray[Any] | None], **columns: Any
) -> list[Census | None]:
    """`folds` say how often each takes each cell."""
    block = Block(reading, **columns)
    if not block.weights.all():
        # The rows that count in no fold must be finite too.
        block.design()
    classes, codes, others = None, np.zeros(block.n_rows, np.intp), np.empty((block.n_rows, 0))
    offset = np.zeros((block.n_rows, 1)) if block.offset is None else block.offset
    if reading.loss._is_classifier:
        classes, codes = _labels.find_classes(block.labels)
        _check_classes(classes)
    elif isinstance(reading.loss, Squared):
        others, offset = block.targets, 0 * offset
    else:
        others = block.y
    others = np.hstack(
        [others, np.broadcast_to(offset, (block.n_rows, reading.n_columns))[:, reading.outputs]]
    )

    def of_fold(weights: Floats) -> Census | None:
        if (own := variances(others, weights)) is None:
            return None
        design = block.design(weights, others[:, 0])
        means, is_faint = design.centres, np.zeros(design.n_features)
        is_faint[design.faint_features] = 1
        offsets, spreads = np.zeros_like(means), np.square(design.norms)
        # Such a mean has too few digits to be merged with others.
        if len(far := np.flatnonzero((np.abs(means) > 1e3 * design.norms) & (spreads > 0))):
            columns = block.matrix[:, far]
            columns = columns if isinstance(columns, np.ndarray) else columns.toarray()
            offsets[far] = weights @ (columns - means[far]) / own.total
        features = Moments(own.total, own.count, means, offsets, spreads)
        by_class = np.array([np.bincount(codes, weights), np.bincount(codes)], np.float64)
        return Census(features, own, is_faint, classes, by_class)

    return [of_fold(block.weights_in(counts)) for counts in folds]


def join_each(results: list[list[Census | None]]) -> list[Census | None]:
    return [_join([part for part in parts if part]) for parts in zip(*results, strict=True)]


def _join(parts: list[Census]) -> Census | None:
    if not parts:
        return None
    features, others = pool([p.features for p in parts]), pool([p.others for p in parts])
    assert features
    assert others
    classes, by_class = parts[0].classes, parts[0].by_class
    if classes is not None:
        classes, codes = _labels.find_classes(
            np.concatenate([np.asarray(p.classes) for p in parts])
        )
        _check_classes(classes)
        joined = np.hstack([part.by_class for part in parts])
        by_class = np.array([np.bincount(codes, row) for row in joined])
    return Census(features, others, np.max([p.is_faint for p in parts], axis=0), classes, by_class)


def _check_classes(classes: NDArray[Any]) -> None:
    _labels.check_discrete(classes)
    if len(classes) > _MOST_CLASSES:
        raise ValueError(f"y has over {_MOST_CLASSES:,} classes, the most that a fit on Dask takes")
