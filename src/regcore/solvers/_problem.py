"""A fit's arguments, validated once, and turned into the engine's design and penalty."""

import copy
import math
from typing import Any

import numpy as np

from regcore import _labels, _prox, losses, penalties
from regcore import _validation as check
from regcore._categories import find_levels, widths
from regcore._columns import Columns, columns_of
from regcore._dense import DenseDesign
from regcore._design import Design, size_limits
from regcore._local import LocalDesign
from regcore._matrix import (
    Matrix,
    as_plain_rows,
    check_memory,
    compress,
    compressed_parts,
    describe_feature,
    for_kernels,
    is_mostly_zeros,
    read_matrix,
)
from regcore._prediction import multiply
from regcore._sparse import SparseDesign
from regcore._team import Team
from regcore._threads import Lazy, Threads
from regcore._validation import Bounds, Floats, Indices

_SMALLEST, _LARGEST = size_limits
_MOST_ITERATIONS = 2**31 - 2


class Problem:
    """Everything about a fit but alpha. `regcore.solve` and `Lasso` document the arguments.

    Solvers see `targets`, which are the columns of `y` less `known_term`: the offset, and the
    prediction of the penalty's `center`. Their coefficients and `bounds` are measured from that
    centre, and their `weights` sum to 1. For a loss other than squared, `targets` are those
    columns as they are; a classifier's are ones and zeros, and `codes` number its rows' `classes`.

    Rows that are to be scored by the fit of another problem take its classes and levels, `like`.
    A `loss` of None is logistic for two classes, and multinomial for more.
    """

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
        like: "Problem | None" = None,
    ) -> None:
        self.loss = losses._resolve("logistic" if loss is None else loss)
        self.is_squared = type(self.loss) is losses.Squared
        self.fit_intercept = check.check_flag("fit_intercept", fit_intercept)
        self.standardize = check.check_flag("standardize", standardize)
        self.tol = check.check_number("tol", tol)
        self.max_iter = min(check.check_count("max_iter", max_iter), _MOST_ITERATIONS)
        self.progress = None if progress is None else check.check_flag("progress", progress)

        self.levels: Any = find_levels(X) if like is None else like.levels
        matrix, self.feature_names = read_matrix(X, self.levels)
        self.given_rows, self._matrix = as_plain_rows(matrix), matrix
        # Splitters and scorers may need a frame's index and names.
        self.X_for_users: Any = self.X if self.given_rows is None else self.given_rows
        self.X_for_users = X if hasattr(X, "columns") else self.X_for_users
        self.n_rows, self.n_features = n_rows, n_features = matrix.shape
        self.threads = Threads(n_threads, matrix.size + n_rows, n_features)

        y = self._read_labels(y, like, loss) if self.loss._is_classifier else self._read_targets(y)
        self.output_shape = y.shape[1:]
        self.y = y if self.output_shape else y[:, None]
        self.offset = None
        if offset is not None:
            self.offset = check.as_offset(offset, y.shape).reshape(n_rows, -1)

        self.total_weight, self.n_counted_rows = float(n_rows), n_rows
        if sample_weight is not None:
            self.given_weights = check.as_weights(sample_weight, n_rows)
            self._take_weights(self.given_weights)
        if penalty_factor is not None:
            penalty_factor = self._by_feature("penalty_factor", penalty_factor)
            self.factors = check.as_penalty_factors(penalty_factor, n_features)
        if bounds is not None:
            sides = [self._by_feature("bounds", side) for side in check.as_pair(bounds)]
            self.given_bounds = check.as_bounds(sides, n_features)
        if check.check_flag("positive", positive):
            lower, upper = self.given_bounds or (0, None)
            self.given_bounds = check.as_bounds((np.maximum(lower, 0), upper), n_features)
        if self.given_bounds:
            self._check_exclusions(*self.given_bounds)
        self._is_checked = False
        self._take_penalty(penalty)
        if self.classes is not None and like is None:
            _labels.check_classes(self.classes, self.codes, self.weights)
        if self.loss._couples_outputs and like is None and is_mostly_zeros(self.X):
            self.X = compress(self.X)
        # Only the hinges can do without columns, and copies of a problem must share them.
        if not isinstance(self.loss, losses.Hinge | losses.SquaredHinge):
            self.X  # noqa: B018

    @Lazy
    def X(self) -> Matrix:
        return for_kernels(self._matrix)

    def _read_targets(self, y: Any) -> Floats:
        targets = check.as_targets(y, self.n_rows)
        if not self.is_squared:
            check.check_finite("y", targets)
            self.loss._check_target(targets)
        return targets

    def _read_labels(self, y: Any, like: "Problem | None", given_loss: Any) -> Floats:
        """The hinges fit each of three or more classes against the rest."""
        labels = _labels.read_labels(y, self.n_rows)
        if like is None:
            self.classes, self.codes = _labels.find_classes(labels)
        else:
            self.classes, self.codes = like.classes, _labels.codes_among(like.classes, labels)
        count = len(self.classes)
        if count > 2 and labels.dtype.kind == "f" and (self.classes % 1).any():
            raise ValueError(f"Unknown label type: y is continuous, with {count:,} values")
        if count > 2 and given_loss is None:
            self.loss = losses.Multinomial()
        if count > 2 and isinstance(self.loss, losses.Logistic):
            raise ValueError(f"y has {count:,} classes, so the loss must be 'multinomial'")
        if count <= 2 and not self.loss._couples_outputs:
            return _labels.indicators(self.codes, count, 1)[:, 0]
        check_memory(16 * count * self.n_rows, f"y, with {count:,} classes,")
        return _labels.indicators(self.codes, count, count)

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
                f"a penalty matrix needs squared loss: {self.loss} takes L1, L1L2, and L2 with or "
                "without a center"
            )
        if isinstance(self.loss, losses.Hinge) and not self.is_plain_ridge():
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

    def y_for_users(self) -> Any:
        if self.classes is not None:
            return self.classes[self.codes]
        return self.y.reshape(self.n_rows, *self.output_shape)

    def output_groups(self) -> list[slice]:
        """The runs of y's columns that are fitted together."""
        count = self.y.shape[1]
        width = count if self.loss._couples_outputs else 1
        return [slice(first, first + width) for first in range(0, count, width)]

    def offsets_of(self, outputs: slice) -> Floats | None:
        """The known term, with a row for each of these outputs."""
        if self.known_term is None:
            return None
        return np.broadcast_to(self.known_term, self.y.shape).T[outputs].copy()

    def by_coordinate(self) -> "Problem":
        """With each feature's factor and bounds repeated for each coupled output."""
        width = self.output_groups()[0].stop
        return self.replace(
            n_features=width * self.n_features,
            feature_names=self.feature_names
            and tuple(np.repeat(self.feature_names, width).tolist()),
            factors=None if self.factors is None else np.repeat(self.factors, width),
            bounds=self.bounds and tuple(np.repeat(side, width) for side in self.bounds),
        )

    def _take_center(self, center: Floats) -> None:
        is_excluded = False if self.factors is None else self.factors == np.inf
        self.center = np.where(is_excluded, 0, np.zeros((1, self.n_features)) + center)
        prediction = multiply(self.X, self.center)
        self.known_term = prediction if self.offset is None else prediction + self.offset
        if self.bounds:
            if (self.center != self.center[0]).any():
                raise ValueError("with bounds, center must be the same for every target")
            self.bounds = self.bounds[0] - self.center[0], self.bounds[1] - self.center[0]

    def replace(self, **attributes: Any) -> "Problem":
        other = copy.copy(self)
        vars(other).update(attributes)
        return other

    def with_penalty(self, penalty: Any) -> "Problem":
        other = self.replace()
        other._take_penalty(penalty)
        return other

    def of_target(self, target: int) -> "Problem":
        """For a problem with no known term."""
        return self.replace(y=self.y[:, [target]], targets=[self.targets[target]], output_shape=())

    def with_diagonal_matrix(self) -> "Problem":
        """Without the ties between features."""
        factors = self.penalty_factors().copy()
        factors[factors < np.inf] *= np.maximum(self.matrix.diagonal(), 0)[factors < np.inf]
        return self.replace(matrix=None, factors=factors)

    def reweighted(self, factors: Floats) -> "Problem":
        """With each row's weight in the fit, but not in scores, times a positive factor."""
        scored = np.ones(self.n_rows) if self.given_weights is None else self.given_weights
        other = self.replace(scoring_weights=scored, given_weights=scored * factors)
        other._take_weights(scored * factors)
        return other

    def with_counts(self, counts: Floats) -> "Problem":
        """With each row repeated so many times. X must have been checked by a design."""
        other = self.replace(_is_checked=True)
        other._take_weights(counts if self.given_weights is None else counts * self.given_weights)
        if self.classes is not None:
            try:
                _labels.check_classes(self.classes, self.codes, other.weights)
            except ValueError as error:
                raise ValueError(f"in a training fold, {error}: stratify, or drop it") from None
        return other

    def restricted(self, features: Indices, keep_data: bool) -> "Problem":
        """On a copy of some columns, or on no data at all, and sharing no array with the user."""
        y, known_term = np.zeros((self.n_rows if keep_data else 0, 1)), None
        if not self.is_squared:
            y, known_term = self.y.copy(), copy.copy(self.known_term)
        return self.replace(
            X=for_kernels(self.X[:, features]) if keep_data else None,
            n_features=len(features),
            factors=None if self.factors is None else self.factors[features],
            bounds=self.bounds and tuple(side[features] for side in self.bounds),
            y=y,
            targets=list(y.T),
            known_term=known_term,
            _is_checked=True,
            **dict.fromkeys(
                ["X_for_users", "_matrix", "given_rows", "feature_names", "offset", "given_weights"]
            ),
        )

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

    def design(
        self,
        team: Team,
        moments: tuple[Floats, Floats] | None = None,
        whole: LocalDesign | None = None,
    ) -> LocalDesign:
        """Read X for the first target. The same pass finds any entry that is not finite.

        `moments` and `whole` are as in `DenseDesign`.
        """
        X = self.X
        design: LocalDesign
        shared = self.targets[0], self.weights, team
        flags = self.fit_intercept, self.standardize
        if isinstance(X, np.ndarray):
            design = DenseDesign(X, *shared, *flags, moments, whole)
        else:
            values, rows, starts = compressed_parts(X)
            design = SparseDesign(self.n_rows, values, rows, starts, *shared, *flags)
        wild = design.wild_feature
        if wild < 0 and not self._is_checked:
            wild = self._hidden_wild_feature()
        if wild >= 0:
            name = f"X {self._describe(wild)}"
            column = X[:, [wild]]
            check.check_finite(name, column if isinstance(column, np.ndarray) else column.data)
            raise ValueError(f"{name} has values beyond {_LARGEST:g} in size: rescale it")
        self.check_target(design, 0)
        return design

    def _hidden_wild_feature(self) -> int:
        """A column with a huge entry on a row too light for the weighted sums to show it, or -1."""
        values = self.X if isinstance(self.X, np.ndarray) else self.X.data
        if self.weights is None or self.weights.min() > 1e-30 or not values.size:
            return -1
        if max(float(values.max()), -float(values.min())) <= _LARGEST:
            return -1
        sizes: Any = abs(self.X)
        return int(sizes.argmax() % self.n_features)

    def check_target(self, design: Design, index: int) -> None:
        """Check the target that the design now holds."""
        size = math.sqrt(2 * design.null_loss)
        if _SMALLEST <= size <= _LARGEST:
            return
        y = self.targets[index]
        check.check_finite("y", y)
        counted = y if self.weights is None else y[self.weights > 0]
        if (counted != (counted[0] if self.fit_intercept else 0)).any():
            raise ValueError(f"y must vary by between {_SMALLEST:g} and {_LARGEST:g}: rescale it")

    def check_faint_features(self, design: Design, least_alpha: float) -> None:
        """A column too small to square counts as zero, which is right only if it is penalised."""
        for j in design.faint_features:
            factor = 1 if self.factors is None else self.factors[j]
            negligible = least_alpha * factor > 1e10 * _SMALLEST * math.sqrt(design.null_loss)
            if factor < np.inf and (self.standardize or not negligible):
                raise ValueError(
                    f"X {self._describe(j)} varies by less than {_SMALLEST:g}: rescale it"
                )

    def columns(self, design: LocalDesign, features: Indices, team: Team) -> Columns:
        return columns_of(self.X, design, self.weights, features, team)

    def penalty_kernel(self, penalty: penalties.Penalty, design: Design) -> _prox.Penalty:
        """The penalty on the design's scaled columns."""
        if not self.bounds:
            return penalty._kernel(self.n_features, self.factors)
        return self.scaled_penalty_kernel(penalty, design.scales, design.norms)

    def scaled_penalty_kernel(
        self, penalty: penalties.Penalty, scales: Floats, norms: Floats
    ) -> _prox.Penalty:
        if not self.bounds:
            return penalty._kernel(self.n_features, self.factors)
        with np.errstate(over="ignore"):
            lower, upper = (side * scales for side in self.bounds)
            forced = np.abs(np.clip(0, lower, upper)) * np.maximum(norms, 1)
        if forced.max() > _LARGEST:
            raise ValueError(f"bounds force {self._describe(int(forced.argmax()))} to overflow")
        return penalty._kernel(self.n_features, self.factors, (lower, upper))
