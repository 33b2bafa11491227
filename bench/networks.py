"""Race the networks against scikit-learn's: python -m bench.networks

Both get the same data, settings and seed, so they start from the same weights and see the same
batches. A time is the best of a few whole calls, input checks included, over the epochs or calls
in one. scikit-learn has the better of one BLAS thread and all. Scores are on held-out rows.

The second table has the cost of each regulariser, as a multiple of regcore's plain epoch.
Real data comes from the directory named by REGCORE_DATA, and is skipped without it.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from fnmatch import fnmatch
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import regcore as rc
from bench.workloads import MissingDataError, stored

ROUNDS, HELD_OUT_SHARE, STREAM_BATCH = 3, 0.2, 200
# OpenBLAS's idle threads spin for about this long, which would slow the next timing.
SETTLING_SECONDS = 0.15


@cache
def digits(seed: int, scale: float) -> tuple[Any, Any]:
    X, y = stored("mnist5k", seed, scale)
    return X / 255, y.astype(int)


def sparse_digits(seed: int, scale: float) -> tuple[Any, Any]:
    X, y = digits(seed, scale)
    return sparse.csr_array(X), y


def synthetic(n: int, p: int, n_classes: int, seed: int, scale: float) -> tuple[Any, Any]:
    """The outputs of a random network: one, or the largest of `n_classes`."""
    rng, n, p = np.random.default_rng(seed), round(n * scale), max(2, round(p * scale))
    X = rng.standard_normal((n, p))
    out = np.tanh(X @ rng.standard_normal((p, 16)) / p**0.5) @ rng.standard_normal((16, n_classes))
    return X, out.argmax(axis=1) if n_classes > 1 else out[:, 0]


def words(seed: int, scale: float) -> tuple[Any, Any]:
    rng, n, p = np.random.default_rng(seed), round(3000 * scale), round(20_000 * scale)
    columns = (p * rng.random(80 * n) ** 3).astype(np.intc)
    X = sparse.csr_array((rng.random(80 * n), columns, np.arange(n + 1) * 80), (n, p))
    X.sum_duplicates()
    signal = X @ rng.standard_normal(p)
    return X, (signal > np.median(signal)).astype(int)


class Case(NamedTuple):
    data: Callable[[int, float], tuple[Any, Any]]
    hidden: tuple[int, ...] = (100,)
    epochs: int = 5
    call: str = "fit"
    settings: tuple[tuple[str, Any], ...] = ()


CASES = {
    "mnist": Case(digits, epochs=10),
    "mnist-sgd": Case(digits, settings=(("solver", "sgd"), ("learning_rate_init", 0.05))),
    "mnist-batch-32": Case(digits, epochs=2, settings=(("batch_size", 32),)),
    "mnist-wide": Case(digits, (512, 512), 1),
    "mnist-sparse": Case(sparse_digits),
    "mnist-partial-fit": Case(digits, epochs=3, call="partial_fit"),
    "mnist-predict": Case(digits, call="predict"),
    "deep-narrow": Case(partial(synthetic, 10_000, 20, 4), (32,) * 6),
    "tiny": Case(partial(synthetic, 150, 4, 3), epochs=200),
    "regressor": Case(partial(synthetic, 20_000, 30, 1), (64, 64), 3),
    "regressor-tanh": Case(
        partial(synthetic, 20_000, 30, 1), (64, 64), 3, settings=(("activation", "tanh"),)
    ),
    "words": Case(words, epochs=1),
}
REGULARISERS: dict[str, dict[str, Any]] = {
    "dropout": {"dropout": 0.5},
    "input-dropout": {"input_dropout": 0.2},
    "weight-decay": {"weight_decay": 0.1},
    "max-norm": {"max_norm": 0.5},
    "early-stopping": {"early_stopping": True},
    "l1": {"penalty": "l1"},
    "l21": {"penalty": "l21"},
    "mcp": {"penalty": rc.penalties.MCP()},
    "groups": {"penalty": rc.penalties.GroupL2(np.arange(784) // 28)},
}


def measure(
    library: Any, case: Case, dtype: str, options: argparse.Namespace, **extra: Any
) -> tuple[float, float]:
    """The seconds for an epoch or a prediction, and the held-out score."""
    X, y = case.data(options.seed, options.scale)
    order = np.random.default_rng(options.seed).permutation(len(y))
    test, train = np.split(order, [round(HELD_OUT_SHARE * len(y))])
    X_test, y_test, X, y = X[test].astype(dtype), y[test], X[train].astype(dtype), y[train]
    model = (library.MLPRegressor if y.dtype.kind == "f" else library.MLPClassifier)(
        hidden_layer_sizes=[round(size * options.scale) for size in case.hidden],
        max_iter=case.epochs,
        n_iter_no_change=case.epochs,
        random_state=options.seed,
        **dict(case.settings) | extra,
    )

    def stream() -> None:
        for start in list(range(0, len(y), STREAM_BATCH)) * case.epochs:
            rows = slice(start, start + STREAM_BATCH)
            model.partial_fit(X[rows], y[rows], classes=classes)

    def predict() -> None:
        for _ in range(case.epochs):
            model.predict(X)

    classes, times = np.unique(y), []
    call = {"fit": partial(model.fit, X, y), "partial_fit": stream, "predict": predict}[case.call]
    if case.call == "predict":
        model.fit(X, y)
    time.sleep(SETTLING_SECONDS)
    for _ in range(ROUNDS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times) / case.epochs, model.score(X_test, y_test)


def race(case: Case, dtype: str, options: argparse.Namespace) -> str:
    ours, our_score = measure(rc, case, dtype, options)
    with threadpool_limits(1):
        serial = measure(neural_network, case, dtype, options)
    theirs, their_score = min(serial, measure(neural_network, case, dtype, options))
    times = f"{ours * 1e3:.3g} ms | {theirs * 1e3:.3g} ms | {theirs / ours:.1f}x"
    return f"{dtype} | {times} | {our_score:.4f} | {their_score:.4f}"


def overhead(settings: dict[str, Any], dtype: str, options: argparse.Namespace) -> str:
    plain, seconds = (measure(rc, CASES["mnist"], dtype, options, **s)[0] for s in ({}, settings))
    return f"{dtype} | {seconds * 1e3:.3g} ms | {seconds / plain:.2f}x"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.networks", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="rows, such as 'mnist*'")
    parser.add_argument("--dtypes", nargs="+", default=["float64", "float32"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies shapes and widths")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    tables: list[tuple[str, dict[str, Any], Any]] = [
        ("Workload | Type | regcore | scikit-learn | Ratio | Score | Its score", CASES, race),
        ("Regulariser | Type | Epoch | Cost", REGULARISERS, overhead),
    ]
    for header, rows, cells in tables:
        names = [name for name in rows if any(fnmatch(name, each) for each in options.patterns)]
        if names:
            print(f"\n| {header} |\n" + "|---" * (header.count("|") + 1) + "|")
        for name in names:
            for dtype in options.dtypes:
                try:
                    print(f"| {name} | {cells(rows[name], dtype, options)} |", flush=True)
                except MissingDataError as error:
                    print(f"| {name} | skipped: {error} |")


if __name__ == "__main__":
    main()
