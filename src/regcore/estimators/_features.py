"""An estimator's record of its features, and the check of new rows against it."""

from typing import Any

from sklearn.utils.validation import validate_data

from regcore._matrix import read_matrix


def record_features(model: Any, X: Any, n_features: int) -> None:
    """Set `n_features_in_` and any `feature_names_in_`. A frame is left to scikit-learn."""
    if _may_have_names(X):
        validate_data(model, X, skip_check_array=True)
    else:
        vars(model).pop("feature_names_in_", None)
        model.n_features_in_ = n_features


def check_features(model: Any, X: Any, matrix: Any, names: tuple[str, ...] | None = None) -> None:
    """`matrix` and any `names` are what has been read from X."""
    # scikit-learn's own check takes longer than a small prediction, so it runs only if it may fail.
    fitted_names = getattr(model, "feature_names_in_", None)
    if fitted_names is None:
        is_same = not _may_have_names(X)
    else:
        is_same = names == tuple(fitted_names.tolist())
    if not is_same or matrix.shape[1] != getattr(model, "n_features_in_", None):
        named = X if _may_have_names(X) else matrix
        validate_data(model, named, reset=False, skip_check_array=True)


def read_for(model: Any, X: Any) -> Any:
    """New rows as a matrix, checked against those of the model's fit."""
    if model._levels and not _may_have_names(X):
        raise TypeError("the fit had categorical columns, so X must be a frame")
    matrix, names = read_matrix(X, model._levels)
    check_features(model, X, matrix, names)
    return matrix


def _may_have_names(X: Any) -> bool:
    """Wider than `is_frame`: scikit-learn also takes the names of an Arrow table."""
    return hasattr(type(X), "columns")
