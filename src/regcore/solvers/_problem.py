"""A validated fit: its variants, and the design and penalty that the engine takes."""

import copy
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from regcore import _labels, _penalty, penalties
from regcore import _validation as check
from regcore._columns import Columns, columns_of
from regcore._dense import DenseDesign
from regcore._design import Design, size_limits
from regcore._elsewhere import is_elsewhere
from regcore._layout import Groups, Layout
from regcore._local import LocalDesign
from regcore._matrix import Matrix, compressed_parts, for_kernels
from regcore._sparse import SparseDesign
from regcore._team import Team
from regcore._validation import Floats, Indices, Mask
from regcore.solvers._arguments import Arguments

if TYPE_CHECKING:
    from regcore.solvers._solutions import Solutions

_SMALLEST, _LARGEST = size_limits


class Problem(Arguments):
    """Everything about a fit but alpha."""

    # How many of the `n_features` stand for each column of X.
    _n_copies = 1
    # By (feature, output), if only some of a feature's coefficients may move.
    is_allowed: Mask | None = None

    def output_groups(self) -> list[slice]:
        """The runs of y's columns that are fitted together."""
        count = self.y.shape[1]
        width = count if self.ties_outputs else 1
        return [slice(first, first + width) for first in range(0, count, width)]

    def offsets_of(self, outputs: slice) -> Floats | None:
        """The known term, with a row for each of these outputs."""
        if self.known_term is None:
            return None
        return np.broadcast_to(self.known_term, self.y.shape).T[outputs].copy()

    def by_coordinate(self) -> Problem:
        """With each feature's factor and bounds repeated for each coupled output."""
        width = self.output_groups()[0].stop
        factors = None if self.factors is None else np.repeat(self.factors, width)
        if self.is_allowed is not None:
            factors = np.where(self.is_allowed, self.penalty_factors()[:, None], np.inf).ravel()
        return self.replace(
            n_features=width * self.n_features,
            _n_copies=width,
            feature_names=self.feature_names
            and tuple(np.repeat(self.feature_names, width).tolist()),
            factors=factors,
            bounds=self.bounds and tuple(np.repeat(side, width) for side in self.bounds),
        )

    def replace(self, **attributes: Any) -> Problem:
        # copy.copy would take a twentieth of a small fit.
        other = object.__new__(type(self))
        other.__dict__ = vars(self) | attributes
        return other

    def with_penalty(self, penalty: Any) -> Problem:
        other = self.replace()
        other._take_penalty(penalty)
        return other

    def of_target(self, target: int) -> Problem:
        """For a problem with no known term."""
        return self.replace(y=self.y[:, [target]], targets=[self.targets[target]], output_shape=())

    def with_diagonal_matrix(self) -> Problem:
        """Without the ties between features."""
        factors = self.penalty_factors().copy()
        factors[factors < np.inf] *= np.maximum(self.matrix.diagonal(), 0)[factors < np.inf]
        return self.replace(matrix=None, factors=factors)

    @property
    def has_offset(self) -> bool:
        return self.offset is not None

    def has_zero_target(self) -> bool:
        """Whether y is zero on every row that counts."""
        return not self.y[self.shares() > 0].any()

    def class_totals(self, weighted: bool = True) -> Floats:
        return np.bincount(self.codes, self.given_weights if weighted else None).astype(float)

    def weights_times(self, by_class: Floats) -> Any:
        """A `sample_weight`: each row's own, times its class's factor."""
        return by_class[self.codes] * (1 if self.given_weights is None else self.given_weights)

    def reweighted(self, by_class: Floats) -> Problem:
        """With each row's weight in the fit, but not in scores, times its class's factor."""
        weights = self.weights_times(by_class)
        scored = np.ones(self.n_rows) if self.given_weights is None else self.given_weights
        other = self.replace(scoring_weights=scored, given_weights=weights)
        other._take_weights(weights)
        return other

    def restore(self, solutions: Solutions) -> Solutions:
        """As solutions for the user's rows, if this problem's only stand for those."""
        return solutions

    def with_counts(self, counts: Floats) -> Problem:
        """With each row repeated so many times. X must have been checked by a design."""
        other = self.replace(_is_checked=True)
        other._take_weights(counts if self.given_weights is None else counts * self.given_weights)
        if self.classes is not None:
            _labels.check_fold(self.classes, self.codes, other.weights)
        return other

    def restricted(self, features: Indices, keep_data: bool) -> Problem:
        """On a copy of some columns, or on no data at all, and sharing no array with the user."""
        y, known_term = np.zeros((self.n_rows if keep_data else 0, 1)), None
        if not self.is_squared:
            y, known_term = self.y.copy(), copy.copy(self.known_term)
        X: Any = self.X if keep_data else None
        if keep_data:
            is_by_rows = isinstance(X, np.ndarray) and X.flags.c_contiguous
            X = for_kernels(X.take(features, axis=1) if is_by_rows else X[:, features])
        return self.replace(
            X=X,
            n_features=len(features),
            groups=self.groups and Groups(*(each[features] for each in self.groups)),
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
        flags = self.fit_intercept, self.standardize
        design = design_of(X, self.targets[0], self.weights, team, *flags, moments, whole)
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

    def movable_features(self, design: Design) -> Indices:
        """Those that are neither excluded nor constant."""
        is_movable = (self.penalty_factors() < np.inf) & (design.norms != 0)
        return np.flatnonzero(is_movable).astype(np.intc)

    def columns(self, design: LocalDesign, features: Indices, team: Team) -> Columns:
        return columns_of(self.X, design, self.weights, features, team)

    def penalty_kernel(self, penalty: penalties.Penalty, design: Design) -> _penalty.Penalty:
        """The penalty on the design's scaled columns."""
        if not self.bounds:
            return penalty._kernel(self._layout())
        return self.scaled_penalty_kernel(penalty, design.scales, design.norms)

    def scaled_penalty_kernel(
        self, penalty: penalties.Penalty, scales: Floats, norms: Floats
    ) -> _penalty.Penalty:
        if not self.bounds:
            return penalty._kernel(self._layout())
        with np.errstate(over="ignore"):
            lower, upper = (side * scales for side in self.bounds)
            forced = np.abs(np.clip(0, lower, upper)) * np.maximum(norms, 1)
        if forced.max() > _LARGEST:
            raise ValueError(f"bounds force {self._describe(int(forced.argmax()))} to overflow")
        return penalty._kernel(self._layout((lower, upper)))

    def _layout(self, bounds: tuple[Floats, Floats] | None = None) -> Layout:
        count = self._n_copies
        return Layout(self.n_features // count, count, self.groups, self.factors, bounds)


def design_of(
    X: Matrix,
    y: Floats,
    weights: Floats | None,
    team: Team,
    fit_intercept: bool,
    standardize: bool,
    moments: tuple[Floats, Floats] | None = None,
    whole: LocalDesign | None = None,
) -> LocalDesign:
    shared = y, weights, team, fit_intercept, standardize
    if isinstance(X, np.ndarray):
        return DenseDesign(X, *shared, moments, whole)
    values, rows, starts = compressed_parts(X)
    return SparseDesign(X.shape[0], values, rows, starts, *shared)


def shifted(X: Any, features: NDArray[Any], shifts: Floats) -> Any:
    """X, less a number in each of these columns. A sparse X keeps its other columns short."""
    if not len(features):
        return X
    if isinstance(X, np.ndarray):
        return X - np.bincount(features, shifts, X.shape[1])
    row = sparse.csr_array((shifts, features, [0, len(features)]), shape=(1, X.shape[1]))
    return sparse.csr_array(X, dtype=np.float64) - sparse.csr_array(np.ones((X.shape[0], 1))) @ row


def read_problem(X: Any, y: Any, **options: Any) -> Problem:
    """For a method that takes Dask collections and accumulators too."""
    if not is_elsewhere(X):
        return Problem(X, y, **options)
    from regcore._remote._problem import RemoteProblem

    return RemoteProblem(X, y, **options)
