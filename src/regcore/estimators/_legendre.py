"""`LegendreFeatures`."""

from collections.abc import Iterator
from math import comb
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from regcore._matrix import canonical_columns, check_memory, is_sparse, read_matrix
from regcore._results import public
from regcore._validation import Floats, as_vector, check_count, check_finite, check_flag
from regcore.estimators._features import check_features, record_features

_MOST_TERMS = 2**48
_BYTES_PER_NAME = 128


class _Run(NamedTuple):
    """The `terms` are the earlier terms `others`, times one feature's polynomial of one degree."""

    terms: slice
    others: slice
    feature: int
    degree: int


@public
class LegendreFeatures(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Products of Legendre polynomials of the columns, up to a total degree.

    They span what the monomials of `PolynomialFeatures` span, and come in the same order. Unlike
    those they are nearly orthogonal on evenly spread data, so a fit stays well conditioned at high
    degrees, and a penalty on its coefficients is one on the size of the function.

    Args:
        degree: The highest total degree, or (lowest, highest).
        domain: (lower, upper), each a number or one per feature: what is mapped to [-1, 1]. By
            default each column's training range; a constant column is mapped to 0. Beyond the
            domain the polynomials extrapolate.
        interaction_only: Keep only the terms in which no feature has a degree above 1.
        include_bias: Whether the first column is the constant 1.
        orthonormal: Scale P_k by sqrt(2 k + 1), so that every term has mean square 1 under the
            uniform distribution on the domain.

    Attributes:
        domain_: (2, n_features): the lower and upper ends.
        n_output_features_: The number of terms.
        powers_: (n_terms, n_features): each feature's degree in each term.
    """

    def __init__(
        self,
        degree: int | tuple[int, int] = 2,
        *,
        domain: tuple[ArrayLike, ArrayLike] | None = None,
        interaction_only: bool = False,
        include_bias: bool = True,
        orthonormal: bool = False,
    ) -> None:
        self.degree = degree
        self.domain = domain
        self.interaction_only = interaction_only
        self.include_bias = include_bias
        self.orthonormal = orthonormal

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the domain. y is ignored."""
        for name in "interaction_only", "include_bias", "orthonormal":
            check_flag(name, getattr(self, name))
        lowest, highest = _as_degrees(self.degree)
        matrix = self._read(X, reset=True)
        n_features = matrix.shape[1]
        highest = min(highest, n_features) if self.interaction_only else highest
        n_terms = self._count(highest)
        n_skipped = self._count(min(max(lowest - 1, 0), highest)) - self.include_bias
        if n_terms == n_skipped:
            raise ValueError(f"degree={self.degree} with include_bias=False leaves no terms")
        check_memory(8 * n_terms, f"with degree={self.degree}, one row of {n_terms:,} terms")
        self.domain_ = (
            _range(matrix) if self.domain is None else _as_domain(self.domain, n_features)
        )
        self.n_output_features_ = n_terms - n_skipped
        self._highest, self._n_terms = highest, n_terms
        return self

    def transform(self, X: Any) -> Floats:
        """The terms at each row: a dense float64 array, in Fortran order."""
        check_is_fitted(self, "domain_")
        matrix = self._read(X, reset=False)
        n_rows, n_features = matrix.shape
        top = min(self._highest, 1) if self.interaction_only else self._highest
        check_memory(
            8 * n_rows * (self._n_terms + (top + 4) * n_features),
            f"with degree={self.degree}, an output of {n_rows:,} rows by {self._n_terms:,} terms",
        )
        lower, upper = self.domain_[:, :, None] / 2
        columns = (matrix.toarray() if is_sparse(matrix) else matrix).T
        terms = np.empty((self._n_terms, n_rows))
        terms[0] = 1
        with np.errstate(over="ignore", invalid="ignore"):
            mapped = np.subtract(columns, lower + upper, order="C", dtype=np.float64)
            mapped /= np.where(upper > lower, upper - lower, np.inf)
            polynomials = legvander(mapped, top)
            if self.orthonormal:
                polynomials *= np.sqrt(2 * np.arange(top + 1) + 1)
            for run in self._runs():
                factor = polynomials[run.feature, :, run.degree]
                np.multiply(terms[run.others], factor, out=terms[run.terms])
        if np.abs(mapped).max() > 1 and not np.isfinite([terms.min(), terms.max()]).all():
            raise ValueError("X lies so far outside the domain that its polynomials overflow")
        return self._wanted(terms).T

    @property
    def powers_(self) -> NDArray[np.int64]:
        check_is_fitted(self, "domain_")
        check_memory(8 * self._n_terms * self.n_features_in_, "powers_")
        powers = np.zeros((self._n_terms, self.n_features_in_), np.int64)
        for run in self._runs():
            powers[run.terms] = powers[run.others]
            powers[run.terms, run.feature] = run.degree
        return self._wanted(powers)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """Names such as "1", "P1(x0)" and "P2(x0) P1(x1)"."""
        check_is_fitted(self, "domain_")
        features = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        check_memory(_BYTES_PER_NAME * self._n_terms, f"naming {self._n_terms:,} terms")
        names = np.full(self._n_terms, "1", object)
        for run in self._runs():
            factor = f"P{run.degree}({features[run.feature]})"
            names[run.terms] = factor + " " + names[run.others] if run.others.start else factor
        return self._wanted(names)

    def _read(self, X: Any, reset: bool) -> Any:
        matrix, names = read_matrix(X)
        if reset:
            record_features(self, X, matrix.shape[1])
        else:
            check_features(self, X, matrix, names)
        if is_sparse(matrix):
            matrix = canonical_columns(matrix)
        check_finite("X", matrix.data if is_sparse(matrix) else matrix)
        return matrix

    def _count(self, degree: int) -> int:
        """The number of terms up to this degree, the constant among them."""
        n_features: int = self.n_features_in_
        count = 1
        for k in range(1, min(degree, n_features) + 1):
            # Choose k features, and then unless they all have degree 1, how high each goes.
            count += comb(n_features, k) * (1 if self.interaction_only else comb(degree, k))
            if count > _MOST_TERMS:
                raise MemoryError(
                    f"degree={self.degree} on {n_features:,} features gives more than "
                    f"{_MOST_TERMS:.0e} terms, which no memory holds"
                )
        return count

    def _runs(self) -> Iterator[_Run]:
        """Every term after the constant, in order."""
        n_features, stop = self.n_features_in_, 1
        # Terms of total degree d with no feature before j start at starts[d][j].
        starts = [[0] * (n_features + 1)]
        stops = [1]
        for total in range(1, self._highest + 1):
            starts.append([])
            for feature in range(n_features):
                starts[total].append(stop)
                least = total if feature == n_features - 1 else 1
                for degree in range(1 if self.interaction_only else total, least - 1, -1):
                    others = slice(starts[total - degree][feature + 1], stops[total - degree])
                    start, stop = stop, stop + others.stop - others.start
                    yield _Run(slice(start, stop), others, feature, degree)
            starts[total].append(stop)
            stops.append(stop)

    def _wanted(self, terms: NDArray[Any]) -> NDArray[Any]:
        """Drop those below the lowest degree. The constant takes the place of the last of them."""
        first = self._n_terms - self.n_output_features_
        if self.include_bias:
            terms[first] = terms[0]
        return terms[first:]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _as_degrees(degree: Any) -> tuple[int, int]:
    if not isinstance(degree, tuple | list):
        return 0, check_count("degree", degree, least=0)
    if len(degree) != 2:
        raise ValueError(f"degree must be an integer or (lowest, highest), not {degree!r}")
    lowest = check_count("degree[0]", degree[0], least=0)
    return lowest, check_count("degree[1]", degree[1], least=lowest)


def _range(matrix: Any) -> Floats:
    ends = matrix.min(axis=0), matrix.max(axis=0)
    return np.array([end.toarray().ravel() if is_sparse(end) else end for end in ends], np.float64)


def _as_domain(domain: Any, n_features: int) -> Floats:
    try:
        lower, upper = domain
    except TypeError, ValueError:
        raise TypeError(f"domain must be a pair (lower, upper), not {domain!r}") from None
    lower = as_vector("domain[0]", lower, n_features, "features")
    upper = as_vector("domain[1]", upper, n_features, "features")
    ends = np.array([lower, upper])
    check_finite("domain", ends)
    if (is_empty := lower >= upper).any():
        j = is_empty.argmax()
        raise ValueError(f"domain is empty for feature {j}: from {lower[j]} to {upper[j]}")
    return ends
