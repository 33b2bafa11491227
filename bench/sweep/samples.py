"""The sweep's data: shapes, sizes, and the forms in which a user may hand them over."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from bench.workloads import correlated, documents

SIZES = "tiny", "usual", "tenfold"
# Each at those sizes. The last has ten times the entries of the second.
SHAPES = {
    "tall": ((90, 7), (7_300, 83), (23_000, 260)),
    "narrow": (None, (47_000, 13), (470_000, 13)),
    "square": (None, (830, 690), (2_600, 2_200)),
    "wide": ((31, 70), (190, 3_100), (600, 9_800)),
    "sparse": ((110, 270), (4_300, 11_000), (43_000, 35_000)),
    "few-documents": (None, (700, 23_000), (3_100, 150_000)),
}
SPARSE_SHAPES = "sparse", "few-documents"
# A plain X is float64, in C order or CSR. These leave the problem as it is.
LAYOUTS = "fortran", "csc", "float32", "pandas", "polars", "one-thread", "grid-search"
OPTIONS = "weights", "bounds", "standardize"
N_TARGETS = 6


def has_form(shape: str, form: str) -> bool:
    others = ("fortran", "pandas", "polars") if shape in SPARSE_SHAPES else ("csc",)
    return form not in others


@lru_cache(1)
def _draw(shape: str, size: str, seed: int) -> tuple[Any, np.ndarray]:
    """X, and responses of unit variance that share their true features."""
    sides = SHAPES[shape][SIZES.index(size)]
    if shape not in SPARSE_SHAPES:
        n_true = min(24, sides[0] // 6, sides[1] // 2)
        return correlated(sides, seed, 1, n_true=n_true, n_targets=N_TARGETS, true_group_size=1)
    X, y = documents(sides, seed, 1)
    rng = np.random.default_rng(seed)
    common = X[:, np.argsort(-X.getnnz(axis=0))[:40]]
    signals = common @ rng.standard_normal((common.shape[1], N_TARGETS - 1))
    others = signals / signals.std(axis=0) + 0.6 * rng.standard_normal(signals.shape)
    return X.tocsr(), np.column_stack([y, others / others.std(axis=0)])


@dataclass
class Sample:
    shape: str
    size: str
    form: str
    seed: int

    @property
    def plain(self) -> Any:
        return _draw(self.shape, self.size, self.seed)[0]

    @property
    def is_sparse(self) -> bool:
        return self.shape in SPARSE_SHAPES

    @property
    def suits_gram(self) -> bool:
        return not self.is_sparse and self.shape != "wide"

    @cached_property
    def X(self) -> Any:
        """As the user holds it."""
        X = self.plain
        if self.form in ("pandas", "polars"):
            import pandas as pd
            import polars as pl

            names = [f"x{j}" for j in range(X.shape[1])]
            return pl.DataFrame(X, names) if self.form == "polars" else pd.DataFrame(X, None, names)
        if self.form == "float32":
            return X.astype(np.float32)
        return {"fortran": np.asfortranarray, "csc": sparse.csc_matrix}.get(self.form, _same)(X)

    @cached_property
    def weights(self) -> np.ndarray | None:
        """With a mean of 1, so that alpha keeps its scale."""
        if self.form != "weights":
            return None
        weights = np.random.default_rng(self.seed).exponential(size=self.plain.shape[0])
        return weights / weights.mean()

    @cached_property
    def scales(self) -> np.ndarray:
        """What each column is divided by before it is penalised."""
        from sklearn.preprocessing import StandardScaler

        if self.form != "standardize":
            return np.ones(self.plain.shape[1])
        return StandardScaler(with_mean=False).fit(self.plain).scale_

    def y(self, kind: str = "squared") -> np.ndarray:
        """A target for this loss, or for "targets" several."""
        responses, rng = (
            _draw(self.shape, self.size, self.seed)[1],
            np.random.default_rng(self.seed),
        )
        y = responses[:, 0].copy()
        if kind in ("logistic", "squared_hinge", "hinge"):
            return (y > np.median(y)).astype(int)
        if kind == "multinomial":
            return (responses[:, :4] - np.median(responses[:, :4], axis=0)).argmax(axis=1)
        if kind in ("poisson", "tweedie"):
            counts = rng.poisson(np.exp(y / 2)).astype(float)
            return counts if kind == "poisson" else counts * rng.gamma(4, 1 / 4, len(y))
        if kind == "gamma":
            return np.exp(y / 2)
        return responses if kind == "targets" else y

    def alpha(self, kind: str = "squared") -> float:
        """A share of the least at which an L1 penalty keeps no feature."""
        y = self.y(kind)
        marks = np.eye(y.max() + 1)[y] if kind == "multinomial" else y.reshape(len(y), -1)
        gradients = self.plain.T @ (marks - marks.mean(axis=0)) / self.scales[:, None] / len(y)
        sizes = np.linalg.norm(gradients, 2 if kind == "targets" else np.inf, axis=1)
        return float(sizes.max() * self.depth)

    @property
    def depth(self) -> float:
        if self.is_sparse and self.form == "standardize":
            # Every rare word is then as large as a common one, and thousands would enter.
            return 0.3
        return 0.01 if self.suits_gram else 0.06


def _same(X: Any) -> Any:
    return X
