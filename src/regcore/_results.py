"""What `solve` and `path` return."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import MISSING, dataclass, fields
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, SupportsInt

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from regcore._categories import Levels
from regcore._elsewhere import by_blocks, by_rows, is_dask
from regcore._matrix import Names, check_memory
from regcore._prediction import coefficient_rows, multiply, read_new_rows
from regcore._validation import Floats, as_offset, check_number, read_only
from regcore.losses import Loss, Squared

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_FEATURES_SHOWN = 8
_SQUARED = Squared()


def public[Class: type](cls: Class) -> Class:
    """Have pickles name the class as `regcore.Name`, wherever it is defined."""
    cls.__module__ = "regcore"
    return cls


def lowest(scores: Floats) -> int:
    """The first position of the least score. NaN counts as the worst."""
    return int(np.where(np.isnan(scores), np.inf, scores).argmin())


def _as_dense(rows: Any) -> Floats:
    dense: Floats = rows if isinstance(rows, np.ndarray) else rows.toarray()
    return dense


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Immutable down to its arrays. A pickle holds the fields by name, and no cached value."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                read_only(value)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A field that an earlier release lacked has a default.
        defaults = {each.name: each.default for each in fields(self) if each.default is not MISSING}
        vars(self).update(defaults | state)
        self.__post_init__()


@public
@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """A model at one alpha, with its certificate.

    Attributes:
        coef: The coefficients, in the units of X; a row for each of several targets or classes.
        intercept: A float, or one per target.
        alpha: The penalty's strength.
        objective: The mean loss plus alpha times the penalty, summed over targets.
        gap: An upper bound on how far `objective` is above its minimum. NaN if there is no dual.
        converged: Whether `gap <= tol * objective`, or the fit is perfect to rounding.
        n_iter: The number of outer iterations.
        method: The kernel that finished the fit: "full_gram", "gram_cache", "column_sweeps",
            "row_gram", "qr", "krylov", "dual_sweeps" or "interior_point"; or for `best_subset`,
            "local_search" or "branch_and_bound"; or for `minimize`, "proximal_gradient".
        feature_names: The column names, if X was a frame whose names are all strings. A
            categorical column has a feature for each level, named column_level.
        classes: The labels of a classifier; None for regression.
        loss: The loss that was fitted.
        levels: If X had categorical columns: each column's name, and its levels or None.
        radius: The limit on the norm, if the fit had one. `objective` is then the loss alone,
            `alpha` is the Lagrange multiplier, and `n_iter` counts penalised solves.
        sigma: The limit on the residual, for `basis_pursuit`, whose `objective` is the norm.
        norm: That of the coefficients, if the fit had either limit.
        n_calls: How often `minimize` called its function.
        validation_scores: If `minimize` was given `validation`: the start's, then each iterate's.
    """

    coef: Floats
    intercept: float | Floats
    alpha: float
    objective: float
    gap: float
    converged: bool
    n_iter: int
    method: str
    feature_names: Names = None
    classes: NDArray[Any] | None = None
    loss: Loss = _SQUARED
    levels: Levels = None
    radius: float | None = None
    sigma: float | None = None
    norm: float | None = None
    n_calls: int | None = None
    validation_scores: Floats | None = None

    def decision_function(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """The linear predictor, X @ coef + intercept + offset. For a Dask X it is a Dask array."""
        if is_dask(X):
            return by_blocks(self.decision_function, self.coef.shape[:-1], X, offset)
        X = read_new_rows(X, self.coef.shape[-1], self.feature_names, self.levels)
        predictor = multiply(X, self.coef) + self.intercept
        return predictor if offset is None else predictor + as_offset(offset, predictor.shape)

    def predict(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """The mean response. For a loss with no link, that is the linear predictor."""
        return by_rows(self.loss.mean, self.decision_function(X, offset))

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the `validation_scores` of a fit from `minimize`."""
        from regcore import plot

        return plot.training(self, ax=ax)

    def __repr__(self) -> str:
        coef = self.coef.reshape(-1, (1, *self.coef.shape)[-1])
        size = np.abs(coef).max(axis=0)
        n_chosen = np.count_nonzero(size)
        lines = [
            f"Fit at alpha {self.alpha:.4g}: {n_chosen} of {len(size)} features, by {self.method}",
            f"  objective {self.objective:.8g}, gap {self.gap:.2g}, "
            + ("converged" if self.converged else "NOT converged"),
        ]
        if self.radius is not None:
            lines.append(f"  norm {self.norm:.8g}, within radius {self.radius:.8g}")
        if self.sigma is not None:
            lines.append(f"  the least norm with a residual within sigma {self.sigma:.8g}")
        if (scores := self.validation_scores) is not None:
            lines.append(f"  validation score {scores.min():.8g}, at iteration {lowest(scores)}")
        shown = np.argsort(-size, kind="stable")[: min(n_chosen, _MOST_FEATURES_SHOWN)]
        rows = [("intercept", self.intercept)] * (self.n_calls is None) + [
            (self.feature_names[j] if self.feature_names else f"x{j}", coef[:, j]) for j in shown
        ]
        width = max((len(name) for name, _ in rows), default=0)
        for name, values in rows:
            numbers = "".join(f"{value:13.5g}" for value in np.ravel(values)[:5])
            lines.append(f"  {name:{width}}{numbers}{' ...' if np.size(values) > 5 else ''}")
        if n_chosen > len(shown):
            lines.append(f"  and {n_chosen - len(shown)} smaller")
        return "\n".join(lines)


@public
@dataclass(frozen=True, eq=False, repr=False)
class Path(Result):
    """Models at decreasing alphas. `path[i]` is the `Fit` at `alphas[i]`.

    `alphas`, `intercepts`, `objectives`, `gaps`, `converged`, `n_iters` and `methods` hold the
    fields of those fits, one entry an alpha. `feature_names`, `classes`, `loss` and `levels` are
    those of each.

    Attributes:
        losses: The mean loss at each alpha, and for each target if y had columns. Targets that
            the penalty ties together have one, their sum.
        n_observations: The number of rows, or the sum of their weights.
        validation_scores: At each alpha, if the path was given validation rows. Lower is better.
    """

    alphas: Floats
    intercepts: Floats
    objectives: Floats
    gaps: Floats
    converged: NDArray[np.bool_]
    n_iters: NDArray[np.int64]
    methods: tuple[str, ...]
    n_features: int
    feature_names: Names
    losses: Floats
    n_observations: float
    fit_intercept: bool
    validation_scores: Floats | None
    # A function, until the first use.
    _df: Floats | Callable[[], Floats]
    # The coefficients, a row for each alpha and target: compressed rows in no order within a row,
    # or if `_features` is None a dense array.
    _values: Floats
    _features: NDArray[np.intc] | None
    _starts: NDArray[np.int64] | None
    classes: NDArray[Any] | None = None
    loss: Loss = _SQUARED
    levels: Levels = None
    # As `_df`; None if the release that stored the path had no norms.
    _norms: Floats | Callable[[], Floats] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_df": self.df, "_norms": self.norms}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Release 0.1 stored none of these, nor enough to work them out.
        unknown = np.full(state["intercepts"].shape, np.nan)
        added = {"losses": unknown, "_df": unknown, "n_observations": np.nan}
        flags = {"fit_intercept": bool(state["intercepts"].any()), "validation_scores": None}
        super().__setstate__(added | flags | state)

    def _rows(self) -> Any:
        return coefficient_rows(self._values, self._features, self._starts, self.n_features)

    @property
    def sparse_coefs(self) -> sparse.csr_array:
        """A sparse copy of `coefs`: a row per alpha, or per alpha and target."""
        return sparse.csr_array(self._rows()).sorted_indices()

    @cached_property
    def coefs(self) -> Floats:
        """The coefficients: (n_alphas, n_features), or (n_alphas, n_targets, n_features)."""
        check_memory(8 * self.intercepts.size * self.n_features, "coefs, unlike sparse_coefs,")
        dense: Floats = read_only(_as_dense(self._rows()))
        return dense.reshape(*self.intercepts.shape, self.n_features)

    @property
    def df(self) -> Floats:
        """The effective degrees of freedom, shaped like `losses`, without the intercepts."""
        return self._worked_out("_df")

    @property
    def norms(self) -> Floats:
        """At each alpha, the `radius` that gives the same fit: the norm that the penalty measures.

        For a penalty that is no power of a norm, it is the penalty's term in the objective over
        alpha.
        """
        return np.full(len(self), np.nan) if self._norms is None else self._worked_out("_norms")

    def _worked_out(self, name: str) -> Floats:
        value = vars(self)[name]
        value = vars(self)[name] = read_only(value() if callable(value) else value)
        return np.asarray(value)

    def criterion(
        self,
        name: str,
        *,
        noise_variance: float | None = None,
        gamma: float = 1.0,
        n: float | None = None,
    ) -> Floats:
        """A score for each alpha, summed over targets. Lower is better.

        With k = df + 1 for an intercept, m twice the mean loss, and D minus twice the
        log-likelihood (Gaussian in m, unless the loss is logistic, multinomial or Poisson):

            "gcv"   m / (1 - k / n)^2
            "aic"   D + 2 k
            "bic"   D + k log n
            "ebic"  D + k log n + 2 gamma log(n_features choose df)

        Tied targets have one df and one variance, and "gcv" counts n values of each.

        Args:
            noise_variance: The variance in D. By default m, which counts as a further parameter.
            gamma: From 0 to 1: how much EBIC charges for the search among features.
            n: By default `n_observations`, so that whole weights equal repeated rows. If weights
                are precisions or shares, pass the number of rows.
        """
        from regcore._criteria import criterion

        if np.isnan(self.n_observations):
            raise ValueError("this path was stored without its degrees of freedom: fit it again")
        n = self.n_observations if n is None else check_number("n", n)
        return criterion(self, name, noise_variance, gamma, n)

    def select(self, name: str, **options: Any) -> Fit:
        """The fit with the least `criterion(name)`, or for "validation" the best score."""
        if name != "validation":
            return self[lowest(self.criterion(name, **options))]
        if self.validation_scores is None:
            raise ValueError("this path was given no validation rows")
        return self[lowest(self.validation_scores)]

    def predict(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """The mean response: (n_rows, n_alphas), or (n_rows, n_alphas, n_targets)."""
        return by_rows(self.loss.mean, self.decision_function(X, offset))

    def decision_function(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """The linear predictor, shaped as in `predict`."""
        if is_dask(X):
            return by_blocks(self.decision_function, self.intercepts.shape, X, offset)
        X = read_new_rows(X, self.n_features, self.feature_names, self.levels)
        predictor = multiply(X, self._rows()).reshape(-1, *self.intercepts.shape)
        predictor += self.intercepts
        if offset is not None:
            predictor += as_offset(offset, predictor[:, 0].shape)[:, None]
        return predictor

    def plot(
        self,
        against: str = "alpha",
        *,
        labels: int | Iterable[int | str] = 10,
        output: Any = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the coefficients against "alpha" or their "norm", as `regcore.plot.path` does."""
        from regcore import plot

        return plot.path(self, against, labels=labels, output=output, ax=ax)

    def __len__(self) -> int:
        return len(self.alphas)

    def __iter__(self) -> Iterator[Fit]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: SupportsInt) -> Fit:
        if not isinstance(index, Integral):
            raise TypeError(f"a path is indexed by one integer, not {index!r}")
        i = int(index)
        if not -len(self) <= i < len(self):
            raise IndexError(f"index {i} is out of range for a path of {len(self)} alphas")
        i %= len(self)
        intercept = self.intercepts[i]
        coef = _as_dense(self._rows()[i * intercept.size : (i + 1) * intercept.size].copy())
        return Fit(
            coef=coef.reshape(*intercept.shape, self.n_features),
            intercept=intercept if intercept.ndim else float(intercept),
            alpha=float(self.alphas[i]),
            objective=float(self.objectives[i]),
            gap=float(self.gaps[i]),
            converged=bool(self.converged[i]),
            n_iter=int(self.n_iters[i]),
            method=self.methods[i],
            feature_names=self.feature_names,
            classes=self.classes,
            loss=self.loss,
            levels=self.levels,
        )

    def __repr__(self) -> str:
        sizes = (self._rows() != 0).sum(axis=1).reshape(len(self), -1).sum(axis=1)
        lines = [
            f"Path of {len(self)} alphas over {self.n_features} features, "
            f"{self.converged.sum()} converged",
            f"  {'':>5}{'alpha':>12}{'nonzero':>9}{'objective':>14}{'gap':>10}",
        ]
        for i in np.unique(np.linspace(0, len(self) - 1, 6).round().astype(int)):
            lines.append(
                f"  {i:5}{self.alphas[i]:12.4g}{sizes[i]:9}"
                f"{self.objectives[i]:14.6g}{self.gaps[i]:10.2g}"
            )
        return "\n".join(lines)
