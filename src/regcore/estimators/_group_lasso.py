"""`GroupLasso` and `GroupLassoCV`."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin

from regcore._results import public
from regcore._validation import Bounds
from regcore.estimators._elastic_net import AtOneAlpha, LeastSquares
from regcore.estimators._elastic_net_cv import CrossValidated
from regcore.penalties import GroupL2, Penalty


class _Grouped(LeastSquares):
    _ties_targets = True

    def _penalty(self, l1_ratio: float) -> Penalty:
        return GroupL2(self.groups, l1_ratio)


@public
class GroupLasso(_Grouped, AtOneAlpha):
    """Linear regression that keeps or drops whole groups of features.

    Minimises, with r = l1_ratio,

        |y - Xw - b|^2 / (2 n)  +  alpha * ((1 - r) sum_g sqrt(size_g) |w_g|_2 + r |w|_1)

    until the duality gap is at most `tol` times that objective. With several targets, a group
    spans them all.

    Args:
        groups: A label for each feature, or for each column of a frame, in any order. By default a
            categorical column's indicators are a group, and any other feature is alone.
        l1_ratio: Above 0, features also drop out within a group. 1 is the lasso.

    The other arguments and the attributes are those of `ElasticNet`, with one `dual_gap_` and one
    `n_iter_` for all the targets.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        groups: ArrayLike | None = None,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-6,
        warm_start: bool = False,
        positive: bool = False,
        penalty_factor: ArrayLike | None = None,
        bounds: Bounds | None = None,
        standardize: bool = False,
    ) -> None:
        self.alpha = alpha
        self.groups = groups
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.standardize = standardize

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to X and one or more targets."""
        self._fit(X, y, sample_weight)
        return self


@public
class GroupLassoCV(MultiOutputMixin, _Grouped, CrossValidated):  # type: ignore[misc]
    """`GroupLasso` with alpha chosen by cross-validation.

    Args:
        groups: The labels of the features, as in `GroupLasso`. Those of the rows go to `fit`.
        l1_ratio: As in `GroupLasso`: one, or a list to search.

    The other arguments and the attributes are those of `ElasticNetCV`. `mse_path_` is the mean over
    the targets.
    """

    # A pipeline or search that routes metadata knows the rows' labels as "groups".
    __metadata_request__fit = {"row_groups": "groups"}  # noqa: RUF012

    def __init__(
        self,
        *,
        groups: ArrayLike | None = None,
        l1_ratio: ArrayLike = 0.0,
        eps: float = 1e-3,
        alphas: int | ArrayLike = 100,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-6,
        cv: Any = None,
        verbose: bool | int = False,
        positive: bool = False,
        rule: str = "min",
        penalty_factor: ArrayLike | None = None,
        bounds: Bounds | None = None,
        standardize: bool = False,
    ) -> None:
        self.groups = groups
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.cv = cv
        self.verbose = verbose
        self.positive = positive
        self.rule = rule
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.standardize = standardize

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        row_groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to X and one or more targets. `row_groups` goes to the splitter."""
        self.l1_ratio_ = self._fit(X, y, sample_weight, row_groups, self.l1_ratio)
        return self
