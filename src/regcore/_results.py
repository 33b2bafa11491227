"""What `solve` and `path` return."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Integral
from typing import Any, SupportsInt, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from regcore._matrix import Names, check_memory
from regcore._prediction import multiply, read_new_rows
from regcore._validation import Floats, as_offset

_Class = TypeVar("_Class", bound=type)
_MOST_FEATURES_SHOWN = 8


def public(cls: _Class) -> _Class:
    """Have pickles name the class as `regcore.Name`, wherever it is defined."""
    cls.__module__ = "regcore"
    return cls


def _read_only(array: Any) -> Any:
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False, repr=False)
class _Result:
    """Immutable down to its arrays. A pickle holds the fields by name, and no cached value."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                _read_only(value)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()


@public
@dataclass(frozen=True, eq=False, repr=False)
class Fit(_Result):
    """A model at one alpha, with its certificate.

    Attributes:
        coef: The coefficients, in the units of X; one row per target if y had columns.
        intercept: A float, or one per target.
        alpha: The penalty's strength.
        objective: The mean loss plus alpha times the penalty, summed over targets.
        gap: An upper bound on how far `objective` is above its minimum.
        converged: Whether `gap <= tol * objective`, or the fit is perfect to rounding.
        n_iter: The number of outer iterations.
        method: The kernel that finished the fit: "full_gram", "gram_cache", "column_sweeps",
            "row_gram" or "qr".
        feature_names: The column names, if X was a frame whose names are all strings.
        classes: The labels of a classifier; None for regression.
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

    def decision_function(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """The linear predictor, X @ coef + intercept + offset."""
        X = read_new_rows(X, self.coef.shape[-1], self.feature_names)
        predictor = multiply(X, self.coef) + self.intercept
        return predictor if offset is None else predictor + as_offset(offset, predictor.shape)

    def predict(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """The mean response. For squared loss that is the linear predictor."""
        return self.decision_function(X, offset)

    def __repr__(self) -> str:
        size = np.abs(np.atleast_2d(self.coef)).max(axis=0)
        n_chosen = np.count_nonzero(size)
        lines = [
            f"Fit at alpha {self.alpha:.4g}: {n_chosen} of {len(size)} features, by {self.method}",
            f"  objective {self.objective:.8g}, gap {self.gap:.2g}, "
            + ("converged" if self.converged else "NOT converged"),
        ]
        shown = np.argsort(-size, kind="stable")[: min(n_chosen, _MOST_FEATURES_SHOWN)]
        rows = [("intercept", self.intercept)] + [
            (self.feature_names[j] if self.feature_names else f"x{j}", self.coef[..., j])
            for j in shown
        ]
        width = max(len(name) for name, _ in rows)
        for name, values in rows:
            numbers = "".join(f"{value:13.5g}" for value in np.ravel(values)[:5])
            lines.append(f"  {name:{width}}{numbers}{' ...' if np.size(values) > 5 else ''}")
        if n_chosen > len(shown):
            lines.append(f"  and {n_chosen - len(shown)} smaller")
        return "\n".join(lines)


@public
@dataclass(frozen=True, eq=False, repr=False)
class Path(_Result):
    """Models at decreasing alphas. `path[i]` is the `Fit` at `alphas[i]`.

    `alphas`, `intercepts`, `objectives`, `gaps`, `converged`, `n_iters` and `methods` hold the
    fields of those fits, one entry an alpha.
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
    # The coefficients as compressed rows, one for each alpha and target, in no order within a row.
    _values: Floats
    _features: NDArray[np.intc]
    _starts: NDArray[np.int64]

    def _rows(self) -> sparse.csr_array:
        shape = self.intercepts.size, self.n_features
        return sparse.csr_array((self._values, self._features, self._starts), shape=shape)

    @property
    def sparse_coefs(self) -> sparse.csr_array:
        """A sparse copy of `coefs`: a row per alpha, or per alpha and target."""
        return self._rows().sorted_indices()

    @cached_property
    def coefs(self) -> Floats:
        """The coefficients: (n_alphas, n_features), or (n_alphas, n_targets, n_features)."""
        check_memory(8 * self.intercepts.size * self.n_features, "coefs, unlike sparse_coefs,")
        dense: Floats = _read_only(self._rows().toarray())
        return dense.reshape(*self.intercepts.shape, self.n_features)

    def predict(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """The mean response: (n_rows, n_alphas), or (n_rows, n_alphas, n_targets)."""
        X = read_new_rows(X, self.n_features, self.feature_names)
        # Dense coefficients are worth their room only if X is no smaller.
        is_large = isinstance(X, np.ndarray) and len(X) >= self.intercepts.size
        coefs = self._rows().toarray() if is_large else self._rows()
        predictor = multiply(X, coefs).reshape(-1, *self.intercepts.shape) + self.intercepts
        if offset is not None:
            predictor += as_offset(offset, predictor[:, 0].shape)[:, None]
        return predictor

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
        coef = self._rows()[i * intercept.size : (i + 1) * intercept.size].toarray()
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
        )

    def __repr__(self) -> str:
        sizes = np.diff(self._starts).reshape(len(self), -1).sum(axis=1)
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
