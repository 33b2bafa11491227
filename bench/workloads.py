"""The named problems that the race and the asv suite time."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from bench.penalty_reference import GROUP_SIZE, PENALTIES

Matrix = np.ndarray | sparse.csc_matrix
Data = tuple[Matrix, np.ndarray]
MakeData = Callable[[int, float], Data]
# An elastic-net fit or path, its K-fold cross-validation, a ridge fit, and ridge's leave-one-out;
# for any other loss, a fit or path, and its cross-validation; and a fit or path of PENALTIES.
Task = Literal[
    "enet", "cv", "ridge", "loo", "glm", "glm-cv", "group", "multitask", "slope", "mcp", "lhalf"
]

PATH_LENGTH = 100
N_FOLDS = 10
SIGNAL_TO_NOISE = 3.0


class MissingDataError(FileNotFoundError):
    """A workload needs a data set that is not in the directory named by REGCORE_DATA."""


@dataclass(frozen=True)
class Workload:
    """A problem with an intercept, at descending alphas (one alpha for a single fit).

    The penalty is the elastic net, unless the task is named after another.
    Alphas are on the scale of bench.reference, for ridge too. Several targets are the columns of y.
    Classes are numbered from 0.
    """

    X: Matrix
    y: np.ndarray
    alphas: np.ndarray
    l1_ratio: float
    task: Task = "enet"
    fold_of_row: np.ndarray | None = None
    loss: str = "squared"
    offset: np.ndarray | None = None

    @property
    def has_folds(self) -> bool:
        return self.task in ("cv", "glm-cv")

    @property
    def n_outputs(self) -> int:
        return int(self.y.max()) + 1 if self.loss == "multinomial" else self.n_targets

    @property
    def n_targets(self) -> int:
        return self.y.size // len(self.y)

    @property
    def is_ridge(self) -> bool:
        return self.l1_ratio == 0

    @property
    def is_convex(self) -> bool:
        return self.task not in PENALTIES or PENALTIES[self.task].is_convex

    @property
    def is_path(self) -> bool:
        return len(self.alphas) > 1

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.X)

    @property
    def suits_gram(self) -> bool:
        """Whether X is dense and X.T @ X is no larger than X."""
        n_rows, n_columns = self.X.shape
        return not self.is_sparse and n_rows >= n_columns

    @cached_property
    def folds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The (train, test) rows of each fold."""
        is_held_out = (self.fold_of_row == fold for fold in np.unique(self.fold_of_row))
        return [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in is_held_out]

    def without_folds(self) -> Self:
        """The path on all rows that a cross-validation repeats."""
        return replace(self, task="enet" if self.task == "cv" else "glm", fold_of_row=None)


Recipe = Callable[[int, float], Workload]


def shuffled_folds(n_rows: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(n_rows) % N_FOLDS


def _scaled(shape: tuple[int, int], scale: float) -> tuple[int, int]:
    return max(2, round(shape[0] * scale)), max(2, round(shape[1] * scale))


def _response(
    X: Matrix, candidates: np.ndarray, n_true: int, rng: np.random.Generator
) -> np.ndarray:
    """A noisy linear function of n_true of the candidate columns."""
    coef = np.zeros(X.shape[1])
    support = rng.choice(candidates, min(n_true, len(candidates)), replace=False)
    coef[support] = rng.standard_normal(len(support))
    signal = X @ coef
    y = signal + np.sqrt(signal.var() / SIGNAL_TO_NOISE) * rng.standard_normal(len(signal))
    # glmnet scales y to unit variance inside, which changes the elastic net unless y already is.
    return y / y.std()


def correlated(
    shape: tuple[int, int],
    seed: int,
    scale: float,
    *,
    correlation: float = 0.6,
    n_true: int = 40,
    n_targets: int = 1,
    order: Literal["C", "F"] = "C",
    true_group_size: int | None = None,
) -> Data:
    """Standardised autoregressive columns plus five weak shared factors.

    With `true_group_size`, the true features are whole groups, and the same for every target.
    """
    rng = np.random.default_rng(seed)
    n_rows, n_columns = _scaled(shape, scale)
    columns = rng.standard_normal((n_columns, n_rows))
    for j in range(1, n_columns):
        columns[j] = correlation * columns[j - 1] + np.sqrt(1 - correlation**2) * columns[j]
    loadings = 0.15 * rng.standard_normal((n_columns, 5))
    columns += loadings @ rng.standard_normal((5, n_rows))
    columns -= columns.mean(axis=1, keepdims=True)
    columns /= columns.std(axis=1, keepdims=True)
    X = np.asarray(columns.T, order=order)
    candidates = np.arange(n_columns)
    if true_group_size:
        groups = candidates // true_group_size
        true_groups = rng.permutation(groups[-1] + 1)[: n_true // true_group_size]
        candidates = candidates[np.isin(groups, true_groups)]
    targets = [_response(X, candidates, n_true, rng) for _ in range(n_targets)]
    return X, targets[0] if n_targets == 1 else np.column_stack(targets)


def documents(shape: tuple[int, int], seed: int, scale: float) -> Data:
    """Row-normalised tf-idf of Zipf word counts, about 75 distinct words a row."""
    rng = np.random.default_rng(seed)
    n_rows, n_words = _scaled(shape, scale)
    frequency = 1 / np.arange(1, n_words + 1)
    rows = np.repeat(np.arange(n_rows), 1 + rng.poisson(94, n_rows))
    # Shuffled, as a vocabulary is not sorted by frequency.
    word_of_rank = rng.permutation(n_words)
    words = rng.choice(word_of_rank, len(rows), p=frequency / frequency.sum())
    counts = sparse.csc_matrix((np.ones(len(rows)), (rows, words)), shape=(n_rows, n_words))
    idf = 1 + np.log((1 + n_rows) / (1 + counts.getnnz(axis=0)))
    X = (counts @ sparse.diags(idf)).tocsc()
    X.data /= np.sqrt(np.bincount(X.indices, X.data**2))[X.indices]
    X.sort_indices()
    # Rare words carry no signal that a fit could find.
    return X, _response(X, word_of_rank[:2000], 50, rng)


def stored(stem: str, seed: int, scale: float, target: str = "y") -> Data:
    """A real data set as it is stored; seed and scale do not apply."""
    directory = os.environ.get("REGCORE_DATA")
    if not directory or not (file := Path(directory, f"{stem}.npz")).exists():
        raise MissingDataError(f"needs {stem}.npz in the directory named by REGCORE_DATA")
    with np.load(file) as arrays:
        if "X" in arrays:
            X = arrays["X"]
        else:
            parts = arrays["data"], arrays["indices"], arrays["indptr"]
            X = sparse.csr_matrix(parts, shape=tuple(arrays["shape"])).tocsc()
        return X.astype(np.float64), arrays[target].astype(np.float64)


def two_classes(make_data: MakeData, seed: int, scale: float) -> Data:
    """Whether the response is above its median."""
    X, y = make_data(seed, scale)
    return X, (y > np.median(y)).astype(np.float64)


def _digits(seed: int, scale: float) -> Data:
    X, y = stored("mnist5k", seed, scale)
    return X / 255, y


def _by_rows(make_data: MakeData, seed: int, scale: float) -> Data:
    X, y = make_data(seed, scale)
    return X.tocsr(), y


def _grid(alpha_max: float, depth: float, n_alphas: int) -> np.ndarray:
    # Built from the deep end, so that a grid of one holds the single fit's alpha.
    return alpha_max * np.geomspace(depth, 1, n_alphas)[::-1]


def _elastic_net(
    make_data: MakeData,
    depth: float,
    seed: int,
    scale: float,
    *,
    n_alphas: int,
    l1_ratio: float = 1.0,
) -> Workload:
    """Alphas that end at depth * alpha_max."""
    X, y = make_data(seed, scale)
    alpha_max = np.abs(X.T @ (y - y.mean())).max() / (len(y) * l1_ratio)
    return Workload(X, y, _grid(alpha_max, depth, n_alphas), l1_ratio)


def _fit(make_data: MakeData, depth: float) -> Recipe:
    return partial(_elastic_net, make_data, depth, n_alphas=1)


def _path(make_data: MakeData, depth: float, l1_ratio: float = 1.0) -> Recipe:
    return partial(_elastic_net, make_data, depth, n_alphas=PATH_LENGTH, l1_ratio=l1_ratio)


def _cv(make_data: MakeData, depth: float) -> Recipe:
    def build(seed: int, scale: float) -> Workload:
        path = _path(make_data, depth)(seed, scale)
        return replace(path, task="cv", fold_of_row=shuffled_folds(len(path.y), seed))

    return build


def _ridge(make_data: MakeData, alphas: ArrayLike = (1.0,), task: Task = "ridge") -> Recipe:
    """These alphas are on scikit-learn's scale, where the loss is a sum and not a mean."""

    def build(seed: int, scale: float) -> Workload:
        X, y = make_data(seed, scale)
        return Workload(X, y, np.divide(alphas, len(y)), 0.0, task)

    return build


def _glm(
    make_data: MakeData, loss: str, depth: float, n_alphas: int = 1, l1_ratio: float = 1.0
) -> Recipe:
    """Alphas that end at depth times the lasso's largest."""

    def build(seed: int, scale: float) -> Workload:
        X, y = make_data(seed, scale)
        classes, codes = np.unique(y, return_inverse=True)
        marks = np.eye(len(classes))[codes]
        alpha_max = np.abs(X.T @ (marks - marks.mean(axis=0))).max() / len(y)
        alphas = _grid(alpha_max, depth, n_alphas)
        return Workload(X, codes.astype(np.float64), alphas, l1_ratio, "glm", loss=loss)

    return build


def _at_Cs(make_data: MakeData, loss: str, Cs: ArrayLike = (1.0,)) -> Recipe:
    """Ridge at scikit-learn's values of C. Several are cross-validated, each fold at the same C."""

    def build(seed: int, scale: float) -> Workload:
        X, y = make_data(seed, scale)
        work = Workload(X, y, 1 / np.multiply(Cs, len(y)), 0.0, "glm", loss=loss)
        folds = shuffled_folds(len(y), seed)
        return replace(work, task="glm-cv", fold_of_row=folds) if work.is_path else work

    return build


def _penalised(
    task: Task,
    make_data: MakeData,
    depth: float,
    n_alphas: int = PATH_LENGTH,
    loss: str = "squared",
) -> Recipe:
    """Alphas that end at depth times the largest of the task's penalty."""

    def build(seed: int, scale: float) -> Workload:
        X, y = make_data(seed, scale)
        gradient = np.atleast_2d((y - y.mean(axis=0)).T @ X) / len(y)
        alphas = _grid(PENALTIES[task].alpha_max(gradient), depth, n_alphas)
        return Workload(X, y, alphas, 1.0, task, loss=loss)

    return build


def _claims(seed: int, scale: float) -> Workload:
    X, y = stored("car_claims", seed, scale)
    offset = np.log(stored("car_claims", seed, scale, "exposure")[1])
    return Workload(X, y, np.array([1e-4]), 0.0, "glm", loss="poisson", offset=offset)


def _labelled(shape: tuple[int, int], make_data: Callable[..., Data] = correlated) -> MakeData:
    return partial(two_classes, partial(make_data, shape))


def _tasks(shape: tuple[int, int], n_targets: int) -> MakeData:
    return partial(correlated, shape, n_targets=n_targets, true_group_size=1)


_grouped = partial(correlated, true_group_size=GROUP_SIZE)
_imdb = partial(stored, "imdb_tfidf")
_labelled_text = _labelled((20_000, 50_000), documents)
_loo = partial(_ridge, alphas=np.geomspace(1e6, 0.1, PATH_LENGTH), task="loo")
_loo_default_alphas = partial(_ridge, alphas=(10.0, 1.0, 0.1), task="loo")

WORKLOADS: dict[str, Recipe] = {
    "fit-small": _fit(partial(correlated, (400, 20), n_true=10), 0.01),
    "fit-wide": _fit(partial(correlated, (1_000, 20_000), order="F"), 0.03),
    "fit-sparse": _fit(partial(documents, (20_000, 50_000)), 0.01),
    "path-wide": _path(partial(correlated, (500, 20_000)), 0.01),
    "path-square": _path(partial(correlated, (2_000, 1_500), correlation=0.9), 1e-3),
    "path-tall": _path(partial(correlated, (50_000, 400)), 1e-4),
    "path-sparse": _path(partial(documents, (20_000, 50_000)), 0.01),
    "path-enet": _path(partial(correlated, (300, 10_000), order="F"), 0.01, l1_ratio=0.2),
    "fit-golub": _fit(partial(stored, "golub"), 0.01),
    "fit-riboflavin": _fit(partial(stored, "riboflavin"), 0.01),
    "fit-singh": _fit(partial(stored, "singh"), 0.01),
    "fit-imdb": _fit(partial(stored, "imdb_tfidf"), 0.01),
    "fit-diamonds": _fit(partial(stored, "diamonds"), 0.01),
    "path-golub": _path(partial(stored, "golub"), 0.01),
    "path-riboflavin": _path(partial(stored, "riboflavin"), 0.01),
    "path-singh": _path(partial(stored, "singh"), 0.01),
    "path-imdb": _path(partial(stored, "imdb_tfidf"), 0.01),
    "path-diamonds": _path(partial(stored, "diamonds"), 1e-4),
    "cv-wide": _cv(partial(correlated, (200, 10_000)), 0.01),
    "cv-tall": _cv(partial(correlated, (20_000, 300)), 1e-3),
    "cv-sparse": _cv(partial(documents, (20_000, 50_000)), 0.01),
    "cv-riboflavin": _cv(partial(stored, "riboflavin"), 0.01),
    "cv-diamonds": _cv(partial(stored, "diamonds"), 1e-4),
    "loo-tall": _loo(partial(correlated, (20_000, 300))),
    "loo-wide": _loo(partial(correlated, (500, 10_000))),
    "loo-tall-3": _loo_default_alphas(partial(correlated, (20_000, 300))),
    "loo-wide-3": _loo_default_alphas(partial(correlated, (500, 10_000))),
    "ridge-tall": _ridge(partial(correlated, (50_000, 400))),
    "ridge-wide": _ridge(partial(correlated, (1_000, 20_000))),
    "ridge-sparse": _ridge(partial(documents, (20_000, 50_000))),
    "ridge-targets": _ridge(partial(correlated, (10_000, 500), n_targets=100)),
    "ridge-imdb": _ridge(partial(stored, "imdb_tfidf")),
    "ridge-diamonds": _ridge(partial(stored, "diamonds")),
    "logistic-path-wide": _glm(_labelled((500, 10_000)), "logistic", 0.01, PATH_LENGTH),
    "logistic-path-tall": _glm(_labelled((20_000, 200)), "logistic", 1e-3, PATH_LENGTH),
    "logistic-path-sparse": _glm(_labelled_text, "logistic", 0.02, PATH_LENGTH),
    "logistic-path-imdb": _glm(_imdb, "logistic", 0.01, PATH_LENGTH),
    "logistic-fit-sparse": _glm(_labelled_text, "logistic", 0.02),
    "logistic-fit-imdb": _glm(_imdb, "logistic", 0.01),
    "logistic-l2-tall": _glm(_labelled((50_000, 200)), "logistic", 1e-3, l1_ratio=0.0),
    "logistic-cv-tall": _at_Cs(_labelled((10_000, 100)), "logistic", np.logspace(-4, 4, 10)),
    "multinomial-l2-mnist": _at_Cs(_digits, "multinomial"),
    "multinomial-path-khan": _glm(partial(stored, "khan"), "multinomial", 0.01, PATH_LENGTH),
    "svc-tall": _at_Cs(_labelled((20_000, 200)), "squared_hinge"),
    "svc-imdb": _at_Cs(partial(_by_rows, _imdb), "squared_hinge"),
    "poisson-claims": _claims,
    "group-path-wide": _penalised("group", partial(_grouped, (500, 10_000)), 0.01),
    "group-path-tall": _penalised("group", partial(_grouped, (20_000, 300)), 0.01),
    "group-logistic-path": _penalised(
        "group", _labelled((500, 5_000), _grouped), 0.01, loss="logistic"
    ),
    "multitask-fit-wide": _penalised("multitask", _tasks((300, 8_000), 20), 0.1, n_alphas=1),
    "multitask-path-wide": _penalised("multitask", _tasks((300, 3_000), 10), 0.05),
    "multitask-path-tall": _penalised("multitask", _tasks((5_000, 300), 20), 1e-3),
    "slope-fit": _penalised("slope", partial(correlated, (500, 5_000)), 0.05, n_alphas=1),
    "slope-path": _penalised("slope", partial(correlated, (500, 5_000)), 0.05),
    "mcp-path": _penalised("mcp", partial(correlated, (500, 10_000)), 0.05),
    "lhalf-path": _penalised("lhalf", partial(correlated, (500, 10_000)), 0.01),
}


def load(name: str, seed: int = 0, scale: float = 1.0) -> Workload:
    """Build a named workload; scale multiplies both dimensions of a synthetic one."""
    return WORKLOADS[name](seed, scale)
