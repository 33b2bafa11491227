"""A fit's arguments, validated once, and turned into the engine's design and penalty."""

import math
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from regcore import _prox, losses, penalties
from regcore import _validation as check
from regcore._dense import DenseDesign
from regcore._design import Design, size_limits
from regcore._local import LocalDesign
from regcore._matrix import describe_feature, for_kernels, read_matrix
from regcore._sparse import SparseDesign
from regcore._team import Team
from regcore._threads import Threads
from regcore._validation import Bounds, Floats

_Kind = TypeVar("_Kind")
_SMALLEST, _LARGEST = size_limits
_MOST_ITERATIONS = 2**31 - 2


def _resolve(name: str, value: Any, kind: Any, by_name: Mapping[str, _Kind]) -> _Kind:
    if isinstance(value, str) and value in by_name:
        return by_name[value]
    if isinstance(value, kind):
        return value  # type: ignore[no-any-return]
    names = ", ".join(map(repr, by_name))
    error = ValueError if isinstance(value, str) else TypeError
    raise error(f"{name} must be {names} or an object from {kind.__module__}, not {value!r}")


class Problem:
    """Everything about a fit but alpha. `regcore.solve` and `Lasso` document the arguments."""

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        loss: str | losses.Loss = "squared",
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
    ) -> None:
        self.loss = _resolve("loss", loss, losses.Loss, losses._BY_NAME)
        self.penalty = _resolve("penalty", penalty, penalties.Penalty, penalties._BY_NAME)
        self.fit_intercept = check.check_flag("fit_intercept", fit_intercept)
        self.standardize = check.check_flag("standardize", standardize)
        self.tol = check.check_number("tol", tol)
        self.max_iter = min(check.check_count("max_iter", max_iter), _MOST_ITERATIONS)
        self.progress = None if progress is None else check.check_flag("progress", progress)

        X, self.feature_names = read_matrix(X)
        self.X = for_kernels(X)
        self.n_rows, self.n_features = n_rows, n_features = X.shape
        self.threads = Threads(n_threads, self.X.size + n_rows, n_features)

        y = check.as_targets(y, n_rows)
        self.output_shape = y.shape[1:]
        if offset is not None:
            y = y - check.as_offset(offset, y.shape)
        self.targets = list(y.T) if self.output_shape else [y]

        self.weights = self.factors = self.bounds = None
        if sample_weight is not None:
            self.weights = check.as_weights(sample_weight, n_rows)
        if penalty_factor is not None:
            self.factors = check.as_penalty_factors(penalty_factor, n_features)
            check.check_labels("penalty_factor", penalty_factor, self.feature_names)
        if bounds is not None:
            self.bounds = check.as_bounds(bounds, n_features)
            for side in bounds:
                check.check_labels("bounds", side, self.feature_names)
        if check.check_flag("positive", positive):
            lower, upper = self.bounds or (0, None)
            self.bounds = check.as_bounds((np.maximum(lower, 0), upper), n_features)
        if self.bounds:
            self._check_exclusions(*self.bounds)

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

    def design(self, team: Team) -> LocalDesign:
        """Read X for the first target. The same pass finds any entry that is not finite."""
        X = self.X
        design: LocalDesign
        shared = self.targets[0], self.weights, self.loss._kernel(), team
        if isinstance(X, np.ndarray):
            design = DenseDesign(X, *shared, self.fit_intercept, self.standardize)
        else:
            rows = np.require(X.indices, np.intc, ["C", "A"])
            columns = self.n_rows, X.data, rows, X.indptr.astype(np.int64)
            design = SparseDesign(*columns, *shared, self.fit_intercept, self.standardize)
        wild = design.wild_feature if design.wild_feature >= 0 else self._hidden_wild_feature()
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

    def penalty_kernel(self, penalty: penalties.Penalty, design: Design) -> _prox.Penalty:
        """The penalty on the design's scaled columns."""
        if not self.bounds:
            return penalty._kernel(self.n_features, self.factors)
        with np.errstate(over="ignore"):
            lower, upper = (side * design.scales for side in self.bounds)
            forced = np.abs(np.clip(0, lower, upper)) * np.maximum(design.norms, 1)
        if forced.max() > _LARGEST:
            raise ValueError(f"bounds force {self._describe(int(forced.argmax()))} to overflow")
        return penalty._kernel(self.n_features, self.factors, (lower, upper))
