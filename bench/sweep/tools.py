"""The calls that no library shares, beside the few lines of NumPy that a user would write."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.preprocessing import PolynomialFeatures

import regcore as rc
from bench.sweep.contest import Call, Contest
from bench.sweep.samples import Sample
from tests import prox_twins

ALPHA, DEGREE, MOST_EXPANDED = 0.1, 3, 6


def _beside_numpy(ours: Callable[[], Any], plain: Callable[[], Any]) -> Contest:
    return Contest(ours, {"NumPy": lambda _: plain()}, values=np.asarray)


def _smaller_gram(X: np.ndarray) -> np.ndarray:
    centred = X - X.mean(axis=0)
    return (centred.T @ centred if len(X) > X.shape[1] else centred @ centred.T) / len(X)


def _conditioning(sample: Sample) -> Contest:
    return _beside_numpy(
        lambda: rc.diagnostics.conditioning(sample.X, ALPHA).smoothness_before,
        lambda: np.linalg.eigvalsh(_smaller_gram(sample.X))[-1],
    )


def _shrinkage(sample: Sample) -> Contest:
    def plain() -> float:
        values, vectors = np.linalg.eigh(_smaller_gram(sample.X))
        if not sample.suits_gram:
            vectors = vectors.T @ sample.X
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.sum(values / (values + ALPHA))

    return _beside_numpy(lambda: rc.diagnostics.shrinkage(sample.X, ALPHA).df, plain)


def _bound(sample: Sample) -> Contest:
    X, bound = sample.X, partial(rc.diagnostics.generalization_bound, penalty="l2", max_residual=1)
    return _beside_numpy(
        lambda: bound(X, 1.0).rademacher, lambda: np.sqrt((X * X).mean(axis=0).sum() / len(X))
    )


def _bias_variance(sample: Sample) -> Contest:
    X, mean, alphas = sample.X, sample.y(), np.geomspace(10, 0.01, 100)

    def plain() -> np.ndarray:
        values, vectors = np.linalg.eigh(_smaller_gram(X))
        centred, kept = mean - mean.mean(), values / (values + alphas[:, None])
        if sample.suits_gram:
            energies = (centred @ X @ vectors) ** 2 / (len(X) * values)
        else:
            energies = (centred @ vectors) ** 2
        return (centred @ centred - (kept * (2 - kept)) @ energies) / len(X)

    return _beside_numpy(
        lambda: rc.diagnostics.bias_variance(X, mean, alphas, noise_variance=1).squared_bias, plain
    )


def _james_stein(sample: Sample) -> Contest:
    x = 2 * sample.X

    def plain() -> np.ndarray:
        return x * np.maximum(1 - (x.shape[1] - 2) / (x * x).sum(axis=1, keepdims=True), 0)

    return _beside_numpy(partial(rc.james_stein, x), plain)


def _legendre(sample: Sample) -> Contest:
    X = getattr(sample.X, "iloc", sample.X)[:, :MOST_EXPANDED]
    X = X.copy(order="K") if isinstance(X, np.ndarray) else X
    peers = {"scikit-learn": lambda _: PolynomialFeatures(DEGREE).fit_transform(X)}
    return Contest(lambda: rc.LegendreFeatures(DEGREE).fit_transform(X), peers)


def _prox(name: str, arguments: Callable[[np.ndarray], tuple[Any, ...]], sample: Sample) -> Contest:
    data = sample.X, *arguments(sample.X)
    return _beside_numpy(*(partial(getattr(each, name), *data) for each in (rc.prox, prox_twins)))


def _halves(X: np.ndarray) -> np.ndarray:
    return np.arange(X.shape[1]) % 2


# bench.prox has the elementwise maps.
_MAPS: dict[str, Callable[[np.ndarray], tuple[Any, ...]]] = {
    "group_l2": lambda X: (0.5, _halves(X)),
    "l21": lambda X: (0.5,),
    "slope": lambda X: (0.5, np.linspace(2, 1, X.size)),
    "nuclear": lambda X: (0.5,),
    "project_l0": lambda X: (X.size // 10,),
    "project_l1": lambda X: (X.size / 10,),
    "project_l2": lambda X: (1.0,),
    "project_group": lambda X: (1.0, _halves(X)),
    "project_l21": lambda X: (1.0,),
    "project_nuclear": lambda X: (1.0,),
    "max_norm": lambda X: (1.0,),
}
_DENSE = "tall", "wide"

TOOLS = {
    "conditioning": Call(_conditioning, _DENSE, ()),
    "shrinkage": Call(_shrinkage, _DENSE, ()),
    "generalization_bound": Call(_bound, _DENSE, ()),
    "bias_variance": Call(_bias_variance, _DENSE, ()),
    "james_stein": Call(_james_stein, _DENSE, ()),
    "LegendreFeatures": Call(_legendre, ("tall", "narrow"), ("fortran", "float32", "pandas")),
    **{
        f"prox.{name}": Call(
            partial(_prox, name, arguments), ("tall",), ("fortran",), ("tiny", "usual")
        )
        for name, arguments in _MAPS.items()
    },
}
