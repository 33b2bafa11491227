"""A plain NumPy elastic net, written to be read: the oracle of the tests and the benchmarks.

The objective, with row weights s, penalty factors pf and r = l1_ratio, is

    sum_i s_i (y_i - x_i.w - b - offset_i)^2 / (2 sum_i s_i)
        + alpha * sum_j pf_j (r |c_j w_j| + (1 - r) (c_j w_j)^2 / 2)

c_j is column j's weighted standard deviation under ``standardize``; otherwise, and for a
constant column, it is 1. A factor of 0 frees a feature and one of inf excludes it.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

Matrix = np.ndarray | sparse.spmatrix | sparse.sparray

_MAX_SWEEPS = 200_000
_STEP_TOLERANCE = 1e-13


def _vector(values: ArrayLike | None, default: float, length: int) -> np.ndarray:
    return np.broadcast_to(np.asarray(default if values is None else values, float), length)


def _row_weights(sample_weight: ArrayLike | None, n_rows: int) -> np.ndarray:
    weights = _vector(sample_weight, 1.0, n_rows)
    return weights / weights.sum()


def _dense(X: Matrix) -> np.ndarray:
    return np.asarray(X.toarray() if sparse.issparse(X) else X, float)


def _column_means(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    # Averaging around a row that counts makes the mean of a constant column exact.
    origin = X[weights.argmax()]
    return origin + weights @ (X - origin)


def _column_scales(X: Matrix, weights: np.ndarray, standardize: bool) -> np.ndarray:
    if not standardize:
        return np.ones(X.shape[1])
    X = _dense(X)
    deviations = np.sqrt(weights @ (X - _column_means(X, weights)) ** 2)
    return np.where(deviations > 0, deviations, 1.0)


def objective(
    X: Matrix,
    y: ArrayLike,
    coef: ArrayLike,
    intercept: ArrayLike,
    alpha: ArrayLike,
    *,
    l1_ratio: float = 1.0,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    penalty_factor: ArrayLike | None = None,
    standardize: bool = False,
) -> float | np.ndarray:
    """The objective of one fit, or of a path given one row of coef per intercept and alpha."""
    n_rows, n_columns = X.shape
    coef = np.asarray(coef, float)
    weights = _row_weights(sample_weight, n_rows)
    target = np.asarray(y, float) - _vector(offset, 0.0, n_rows)
    residual = target - (X @ coef.T).T - np.asarray(intercept, float)[..., None]

    factors = _vector(penalty_factor, 1.0, n_columns)
    excluded = np.isinf(factors)
    factors = np.where(excluded, 0.0, factors)
    size = np.abs(coef * _column_scales(X, weights, standardize))
    penalty = l1_ratio * (size @ factors) + (1 - l1_ratio) * (size**2 @ factors) / 2
    barrier = np.where(coef[..., excluded].any(axis=-1), np.inf, 0.0)
    return residual**2 @ weights / 2 + alpha * penalty + barrier


def solve(
    X: Matrix,
    y: ArrayLike,
    alpha: float,
    *,
    l1_ratio: float = 1.0,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    penalty_factor: ArrayLike | None = None,
    bounds: tuple[ArrayLike | None, ArrayLike | None] | None = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    start: ArrayLike | None = None,
) -> tuple[np.ndarray, float]:
    """Minimise the objective by cyclic coordinate descent, and return (coef, intercept).

    Sweeps until no step moves the fitted values beyond rounding, and raises if that never comes.
    A `start` changes only how long that takes.
    """
    X = _dense(X)
    n_rows, n_columns = X.shape
    weights = _row_weights(sample_weight, n_rows)
    target = np.asarray(y, float) - _vector(offset, 0.0, n_rows)
    factors = _vector(penalty_factor, 1.0, n_columns)
    scales = _column_scales(X, weights, standardize)
    lower, upper = (None, None) if bounds is None else bounds
    lower, upper = _vector(lower, -np.inf, n_columns), _vector(upper, np.inf, n_columns)

    # Centring eliminates the intercept, and scaling the rows eliminates the weights.
    column_means = _column_means(X, weights) if fit_intercept else np.zeros(n_columns)
    target_mean = weights @ target if fit_intercept else 0.0
    columns = np.ascontiguousarray((X - column_means).T * np.sqrt(weights))
    curvatures = (columns**2).sum(axis=1)
    coef = np.where(np.isinf(factors), 0.0, np.clip(_vector(start, 0.0, n_columns), lower, upper))
    residual = (target - target_mean) * np.sqrt(weights) - coef @ columns
    negligible = _STEP_TOLERANCE * np.linalg.norm(residual)
    movable = np.flatnonzero(np.isfinite(factors) & (curvatures > 0))

    for _ in range(_MAX_SWEEPS):
        largest_move = 0.0
        for j in movable:
            l1 = alpha * factors[j] * l1_ratio * scales[j]
            l2 = alpha * factors[j] * (1 - l1_ratio) * scales[j] ** 2
            pull = columns[j] @ residual + curvatures[j] * coef[j]
            unbounded = np.sign(pull) * max(abs(pull) - l1, 0.0) / (curvatures[j] + l2)
            updated = min(max(unbounded, lower[j]), upper[j])
            if step := updated - coef[j]:
                coef[j] = updated
                residual -= step * columns[j]
                largest_move = max(largest_move, abs(step) * np.sqrt(curvatures[j]))
        if largest_move <= negligible:
            return coef, float(target_mean - column_means @ coef)
    raise RuntimeError(f"the reference solver did not converge in {_MAX_SWEEPS} sweeps")
