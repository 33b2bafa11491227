"""From `cv` to a list of folds."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regcore._validation import Floats, check_count
from regcore.solvers._problem import Problem


class Fold(NamedTuple):
    """Row numbers. `train` is None if it is every row that is not in `test`, once each."""

    train: NDArray[np.intp] | None
    test: NDArray[np.intp]

    def train_counts(self, n_rows: int) -> NDArray[Any]:
        if self.train is not None:
            return np.bincount(self.train, minlength=n_rows)
        counts = np.ones(n_rows, np.intp)
        counts[self.test] = 0
        return counts

    def is_scored(self, weights: Floats | None) -> bool:
        return bool(len(self.test) if weights is None else weights[self.test].any())


def make_folds(problem: Problem, cv: Any, groups: Any, random_state: Any) -> list[Fold]:
    if problem.is_remote:
        from regcore._remote._folds import make_remote_folds

        return make_remote_folds(problem, cv, groups, random_state)
    has_labels = problem.classes is not None
    y = problem.codes if has_labels else problem.y.reshape(problem.n_rows, *problem.output_shape)
    folds = split_rows(problem.X_for_users, y, has_labels, cv, groups, random_state)
    return checked(folds, problem.n_rows, problem.weights)


def split_rows(
    X: Any, y: NDArray[Any], has_labels: bool, cv: Any, groups: Any, random_state: Any
) -> list[Fold]:
    """Only a splitter reads X."""
    n_rows = len(y)
    if groups is not None and np.shape(groups) != (n_rows,):
        raise ValueError(f"groups has shape {np.shape(groups)}, but X has {n_rows} rows")
    if isinstance(cv, Integral):
        count = count_folds(cv, n_rows)
        if groups is None and not has_labels:
            # The folds of a shuffled KFold, without the second that importing it takes.
            order = as_random_state(random_state).permutation(n_rows)
            return [Fold(None, np.sort(test)) for test in np.array_split(order, count)]
        from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold

        by_groups = StratifiedGroupKFold if has_labels else GroupKFold
        splitter = StratifiedKFold if groups is None else by_groups
        cv = splitter(count, shuffle=True, random_state=as_random_state(random_state))
    if hasattr(cv, "split") and not isinstance(cv, str):
        cv = cv.split(X, y, **({} if groups is None else {"groups": groups}))
    elif isinstance(cv, str) or not isinstance(cv, Iterable):
        error = ValueError if isinstance(cv, str) else TypeError
        raise error(
            f"cv must be a number of folds, a splitter, (train, test) pairs or 'loo', not {cv!r}"
        )
    elif groups is not None:
        raise ValueError("groups has no effect on (train, test) pairs: pass a group splitter")
    return [_as_fold(pair, k, n_rows) for k, pair in enumerate(cv)]


def count_folds(cv: Any, n_rows: int) -> int:
    if (count := check_count("cv", cv, least=2)) > n_rows:
        raise ValueError(f"cv asks for {count} folds, but X has only n_samples={n_rows} rows")
    return count


def as_random_state(random_state: Any) -> np.random.RandomState:
    if isinstance(random_state, np.random.RandomState):
        return random_state
    if isinstance(random_state, np.random.Generator):
        return np.random.RandomState(random_state.bit_generator)
    seed = None if random_state is None else check_count("random_state", random_state, least=0)
    return np.random.RandomState(seed)


def _as_fold(pair: Any, index: int, n_rows: int) -> Fold:
    try:
        train, test = (_as_rows(rows, n_rows) for rows in pair)
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(
            f"fold {index} of cv is not a (train, test) pair of row numbers or masks: {error}"
        ) from None
    if len(train) + len(test) == n_rows:
        is_covered = np.zeros(n_rows, bool)
        is_covered[train] = is_covered[test] = True
        if is_covered.all():
            return Fold(None, test.copy())
    return Fold(train.copy(), test.copy())


def _as_rows(rows: Any, n_rows: int) -> NDArray[np.intp]:
    given = np.asarray(rows)
    if given.ndim != 1:
        raise ValueError(f"one has shape {given.shape}")
    if given.dtype == np.intp and len(given) and given.min() >= 0 and given.max() < n_rows:
        return given
    return np.arange(n_rows)[given if len(given) else slice(0)]


def checked(folds: list[Fold], n_rows: int, weights: Floats | None) -> list[Fold]:
    for index, fold in enumerate(folds):
        if weights is not None:
            has_rows = fold.train_counts(n_rows) @ weights > 0
        else:
            has_rows = len(fold.test) < n_rows if fold.train is None else len(fold.train)
        if not has_rows:
            raise ValueError(f"fold {index} of cv has no training rows of nonzero sample_weight")
    if not any(fold.is_scored(weights) for fold in folds):
        raise ValueError("cv has no fold with test rows of nonzero sample_weight")
    return folds
