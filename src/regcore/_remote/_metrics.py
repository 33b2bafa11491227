"""The estimators' scores of predictions that are a Dask array."""

from functools import partial
from typing import Any

import numpy as np

from regcore import _labels
from regcore import _validation as check
from regcore._ledger import record_type
from regcore._remote._problem import RemoteProblem
from regcore._remote._scoring import score
from regcore._remote._source import Source
from regcore.losses import Loss, Squared
from regcore.solvers._arguments import Encoding
from regcore.solvers._solutions import Solutions


def mean_score(
    predictor: Any, y: Any, sample_weight: Any, loss: Loss | None = None, classes: Any = None
) -> float:
    """The mean of the loss as users quote it; with no loss, R^2."""
    columns = predictor if predictor.ndim == 2 else predictor[:, None]
    like = Encoding(None, classes)
    problem = RemoteProblem(
        columns, y, loss=loss or Squared(), sample_weight=sample_weight, like=like
    )
    if (width := len(problem.targets)) != problem.n_features:
        raise ValueError(f"y has {width} columns, but the fit has {problem.n_features}")
    identity = Solutions.of(np.zeros((1, width), record_type), np.eye(width))
    terms = check.of_counted_rows(*score(problem, None if loss else "r2", [(None, identity)]))
    return float(terms.sum() if loss else -terms.sum())


def accuracy(y: Any, predicted: Any, sample_weight: Any) -> float:
    check.check_given(y)
    source = Source(predicted[:, None], y=y, sample_weight=sample_weight)
    right, total = source.reduce(_count_right, partial(np.sum, axis=0))
    return float(right / check.of_counted_rows(total or None))


def _count_right(X: Any, y: Any, sample_weight: Any) -> Any:
    weights = check.as_row_weights(1.0 if sample_weight is None else sample_weight, len(X))
    return weights.sum() * np.array([weights.any() and _labels.accuracy(y, X[:, 0], weights), 1])
