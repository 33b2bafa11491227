"""A fit's arguments, validated once."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from regcore import _labels, losses, penalties
from regcore import _validation as check
from regcore._categories import find_levels, widths
from regcore._layout import Layout
from regcore._matrix import (
    Matrix,
    as_plain_rows,
    check_memory,
    compress,
    describe_feature,
    for_kernels,
    is_mostly_zeros,
    is_sparse,
    read_matrix,
)
from regcore._prediction import multiply
from regcore._threads import Threads
from regcore._validation import Bounds, Floats

_MOST_ITERATIONS = 2**31 - 2


class Encoding(NamedTuple):
    """How a fit reads categorical columns and labels."""

    levels: Any
    classes: Any


class Arguments:
    """Those of `regcore.solve` and `Lasso`, which document them, in the forms that solvers read.

    Solvers see `targets`, which are the columns of `y` less `known_term`: the offset, and the
    prediction of the penalty's `center`. Their coefficients and `bounds` are measured from that
    centre, and their `weights` sum to 1. For a loss other than squared, `targets` are those
    columns as they are; a classifier's are ones and zeros, and `codes` number its rows' `classes`.

    Rows that are to be scored by the fit of another problem take its classes and levels, `like`.
    Outputs are fitted as one problem if the loss or the penalty `ties_outputs`.
    A `loss` of None is logistic for two classes, and multinomial for more.
    """

    # Whether the rows are elsewhere, so that nothing here has their length.
    is_remote = False
    classes: Any = None
    codes: Any = None
    given_weights: Floats | None = None
    # Those of held-out rows, where they differ from `given_weights`.
    scoring_weights: Floats | None = None
    weights: Floats | None = None
    factors: Floats | None = None
    given_bounds: tuple[Floats, Floats] | None = None

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        loss: str | losses.Loss | None = "squared",
        penalty: str | penalties.Penalty = "l1",
        sample_weight: Any = None,
        offset: Any = None,
        penalty_factor: Any = None,
        bounds: Bounds | None = None,
        positive: bool = False,
        fit_intercept: bool = True,
        standardize: bool = False,
        tol: float = 1e-6,
        max_iter: int = 1000,
        n_threads: int | None = None,
        progress: bool | None = None,
        like: Encoding | None = None,
    ) -> None:
        self.loss = losses._resolve("logistic" if loss is None else loss)
        self.is_squared = type(self.loss) is losses.Squared
        self.fit_intercept = check.check_flag("fit_intercept", fit_intercept)
        self.standardize = check.check_flag("standardize", standardize)
        self.tol = check.check_number("tol", tol)
        self.max_iter = min(check.check_count("max_iter", max_iter), _MOST_ITERATIONS)
        self.progress = None if progress is None else check.check_flag("progress", progress)

        self._read_data(X, y, sample_weight, offset, like, loss)
        n_features = self.n_features
        # Outputs that are fitted together widen the matrices that BLAS is given.
        self.threads = Threads(n_threads, self.n_entries, n_features * self.y.shape[1])

        if penalty_factor is not None:
            penalty_factor = self._by_feature("penalty_factor", penalty_factor)
            self.factors = check.as_penalty_factors(penalty_factor, n_features)
        if bounds is not None:
            sides = [self._by_feature("bounds", side) for side in check.as_pair(bounds)]
            self.given_bounds = check.as_bounds(sides, n_features)
        if check.check_flag("positive", positive):
            lower, upper = self.given_bounds or (0, None)
            self.given_bounds = check.as_bounds((np.maximum(lower, 0), upper), n_features)
        if self.given_bounds and all(np.isinf(side).all() for side in self.given_bounds):
            self.given_bounds = None
        if self.given_bounds:
            self._check_exclusions(*self.given_bounds)
        self._is_checked = False
        self._take_penalty(penalty)
        self._settle_storage(like)

    def _read_data(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, like: Encoding | None, loss: Any
    ) -> None:
        self.levels: Any = find_levels(X) if like is None else like.levels
        matrix, self.feature_names = read_matrix(X, self.levels)
        self.given_rows, self._matrix = as_plain_rows(matrix), matrix
        # Splitters and scorers may need a frame's index and names.
        is_indexed = is_sparse(matrix) and matrix.format in ("csr", "csc")
        self.X_for_users: Any = matrix if is_indexed else self.X
        self.X_for_users = X if hasattr(X, "columns") else self.X_for_users
        self.n_rows, self.n_features = n_rows, _ = matrix.shape
        self.n_entries = matrix.size + n_rows

        self.total_weight, self.n_counted_rows = float(n_rows), n_rows
        if sample_weight is not None:
            self.given_weights = check.as_weights(sample_weight, n_rows)
            self._take_weights(self.given_weights)

        y = self._read_labels(y, like, loss) if self.loss._is_classifier else self._read_targets(y)
        self.output_shape = y.shape[1:]
        self.y = y if self.output_shape else y[:, None]
        self.offset = None
        if offset is not None:
            self.offset = check.as_offset(offset, y.shape).reshape(n_rows, -1)

    def _settle_storage(self, like: Encoding | None) -> None:
        if is_sparse(self._matrix) and self.is_plain_ridge():
            # It may be solved by rows, as it is stored.
            return
        if self.loss._couples_outputs and like is None and is_mostly_zeros(self.X):
            self.X = compress(self.X)
        # Only the hinges can do without columns, and copies of a problem must share them.
        if type(self.loss) not in (losses.Hinge, losses.SquaredHinge):
            self.X  # noqa: B018

    @cached_property
    def X(self) -> Matrix:
        return for_kernels(self._matrix)

    def _read_targets(self, y: Any) -> Floats:
        targets = check.as_targets(y, self.n_rows)
        if not self.is_squared:
            check.check_finite("y", targets)
            self.loss._check_target(targets)
        return targets

    def _read_labels(self, y: Any, like: Encoding | None, given_loss: Any) -> Floats:
        labels = _labels.read_labels(y, self.n_rows)
        if like is None:
            found = _labels.find_classes(labels)
            self.classes, self.codes = _labels.without_weightless(*found, self.weights)
        else:
            self.classes, self.codes = like.classes, _labels.codes_among(like.classes, labels)
        count = len(self.classes)
        if not (shape := self._shape_for_classes(given_loss)):
            return _labels.indicators(self.codes, count, 1)[:, 0]
        check_memory(16 * count * self.n_rows, f"y, with {count:,} classes,")
        return _labels.indicators(self.codes, count, *shape)

    def _shape_for_classes(self, given_loss: Any) -> tuple[int, ...]:
        """That of a row of y. The hinges fit each of three or more classes against the rest."""
        count = len(self.classes)
        if count == 1:
            label = self.classes.tolist()[0]
            raise ValueError(f"y has only one class, {label!r}, on rows of nonzero weight")
        _labels.check_discrete(self.classes)
        if count > 2 and given_loss is None:
            self.loss = losses.Multinomial()
        if count > 2 and isinstance(self.loss, losses.Logistic):
            raise ValueError(f"y has {count:,} classes, so the loss must be 'multinomial'")
        return () if count <= 2 and not self.loss._couples_outputs else (count,)

    def _by_feature(self, name: str, value: Any) -> Any:
        """A value for each of a frame's columns goes to each of a categorical one's levels."""
        names, labels = self.feature_names, check.labels_of(value)
        if self.levels and np.shape(value) == (len(self.levels),):
            names, value = tuple(n for n, _ in self.levels), np.repeat(value, widths(self.levels))
        check.check_labels(name, labels, names)
        return value

    def _take_weights(self, weights: Floats) -> None:
        self.weights = check.as_shares(weights)
        self.n_counted_rows = int(np.count_nonzero(self.weights))
        self.total_weight = float(weights.max()) / float(self.weights.max())

    def _take_penalty(self, penalty: Any) -> None:
        self.penalty = check.resolve("penalty", penalty, penalties.Penalty, penalties._BY_NAME)
        self.groups = self.penalty._groups(self.n_features, self.levels, self.feature_names)
        self.ties_outputs = self.loss._couples_outputs or (
            self.y.shape[1] > 1 and self.penalty._ties_outputs()
        )
        n_outputs = self.y.shape[1] if self.ties_outputs else 1
        self.penalty._check(Layout(self.n_features, n_outputs, bounds=self.given_bounds))
        self.center: Any = None
        self.matrix: Any = None
        self.known_term, self.bounds = self.offset, self.given_bounds
        if isinstance(self.penalty, penalties.L2):
            self.penalty._check_shape((*self.output_shape, self.n_features))
            for name, labels in self.penalty._labels.items():
                check.check_labels(name, labels, self.feature_names)
            self.matrix = self.penalty.matrix
            if self.penalty.center is not None:
                self._take_center(self.penalty.center)
        is_shifted = self.is_squared and self.known_term is not None
        self.targets = list((self.y - self.known_term if is_shifted else self.y).T)
        self._check_support()

    def _check_support(self) -> None:
        if self.matrix is not None and not self.is_squared:
            raise ValueError(
                f"a penalty matrix needs squared loss: {self.loss} takes L2 without one"
            )
        if type(self.loss) is losses.Hinge and not self.is_plain_ridge():
            raise ValueError(
                "the hinge loss takes only penalty='l2', with no bounds and no penalty_factor of "
                "0; 'squared_hinge' takes them all"
            )

    def is_plain_ridge(self) -> bool:
        """Whether the penalty is quadratic and reaches every feature, with no bounds."""
        is_whole = self.factors is None or bool(self.factors.all())
        return self.penalty._is_quadratic() and not self.bounds and is_whole

    def shares(self) -> Floats:
        return np.full(self.n_rows, 1 / self.n_rows) if self.weights is None else self.weights

    def penalty_factors(self) -> Floats:
        return np.ones(self.n_features) if self.factors is None else self.factors

    def _take_center(self, center: Floats) -> None:
        is_excluded = False if self.factors is None else self.factors == np.inf
        self.center = np.where(is_excluded, 0, np.zeros((1, self.n_features)) + center)
        if not self.is_remote:
            prediction = multiply(self.X, self.center)
            self.known_term = prediction if self.offset is None else prediction + self.offset
        if self.bounds:
            if (self.center != self.center[0]).any():
                raise ValueError("with bounds, center must be the same for every target")
            self.bounds = self.bounds[0] - self.center[0], self.bounds[1] - self.center[0]

    def _check_exclusions(self, lower: Floats, upper: Floats) -> None:
        if self.factors is not None:
            clashes = (self.factors == np.inf) & ((lower > 0) | (upper < 0))
            if clashes.any():
                raise ValueError(
                    f"penalty_factor excludes {self._describe(int(clashes.argmax()))}, "
                    "but its bounds do not allow 0"
                )

    def _describe(self, feature: int) -> str:
        return describe_feature(feature, self.feature_names)
