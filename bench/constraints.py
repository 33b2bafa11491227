"""Race the L1 ball and basis pursuit against spgl1: python -m bench.constraints

Neither solver fits an intercept. An answer passes if it is feasible and optimal to 1e-6: in a ball,
its norm is within that share of the radius, and its loss within that share of the null loss of the
best known; in basis pursuit, its residual is within 1e-6 |y| of sigma, and its norm within that
share of the best known. spgl1 runs at its loosest passing power-of-ten tolerances, with the better
of one and two threads. regcore runs at its defaults. "Penalised" is one lasso at the alpha found.
"""

import argparse
import itertools
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import regcore as rc
from bench.referee import ACCURACY
from bench.workloads import Data, MakeData, Matrix, correlated, documents

try:
    import spgl1
except ImportError:
    spgl1 = None

TOLERANCES = [10.0**-k for k in range(2, 11)]
# A timing is the best of this many runs, or of fewer if they take this many seconds.
RUNS, DURATION = 7, 1.0
# BLAS threads spin for about this long after a call, and would slow the next solver.
SETTLING = 0.2


@dataclass(frozen=True)
class Task:
    """Has a radius, or else a sigma."""

    X: Matrix
    y: np.ndarray
    radius: float | None = None
    sigma: float = 0.0

    def measure(self, w: np.ndarray) -> tuple[float, float]:
        """The objective, and how far the constraint is from met."""
        norm, residual = np.abs(w).sum(), np.linalg.norm(self.y - self.X @ w)
        length = np.linalg.norm(self.y)
        if self.radius is None:
            return norm, (residual - self.sigma) / length
        return (residual / length) ** 2, norm / self.radius - 1

    def error(self, w: np.ndarray, best: float) -> float:
        objective, excess = self.measure(w)
        return max(excess, (objective - best) / (best if self.radius is None else 1))

    def by_regcore(self, **options: float) -> rc.Fit:
        if self.radius is None:
            return rc.basis_pursuit(self.X, self.y, self.sigma, **options)
        return rc.solve(self.X, self.y, radius=self.radius, fit_intercept=False, **options)

    def by_spgl1(self, **options: float) -> tuple:
        """The coefficients come first, and the solver's report last."""
        if self.radius is not None:
            return spgl1.spg_lasso(self.X, self.y, self.radius, **options)
        if self.sigma:
            return spgl1.spg_bpdn(self.X, self.y, self.sigma, **options)
        return spgl1.spg_bp(self.X, self.y, **options)


def gaussian(shape: tuple[int, int], n_true: int, noise: float, seed: int, scale: float) -> Data:
    """Random measurements of a sparse signal, with noise of this share of their length."""
    rng = np.random.default_rng(seed)
    n_rows, n_columns, n_true = (max(2, round(scale * size)) for size in (*shape, n_true))
    X = rng.standard_normal((n_rows, n_columns)) / math.sqrt(n_rows)
    y = X[:, rng.choice(n_columns, n_true, replace=False)] @ rng.standard_normal(n_true)
    return X, y + noise * y.std() * rng.standard_normal(n_rows)


def _noiseless(make_data: MakeData, n_true: int, seed: int, scale: float) -> Data:
    """A target that some of the 2,000 fullest columns fit exactly."""
    X, rng = make_data(seed, scale)[0], np.random.default_rng(seed)
    fullest = np.argsort(-np.asarray((X != 0).sum(axis=0)).ravel(), kind="stable")[:2000]
    n_true = max(1, round(scale * n_true))
    return X, X[:, rng.choice(fullest, n_true, replace=False)] @ rng.standard_normal(n_true)


def _like_lasso(make_data: MakeData, depth: float, is_ball: bool, seed: int, scale: float) -> Task:
    """With the norm, or the residual, of the lasso at this share of the largest alpha."""
    X, y = _centred(make_data, seed, scale)
    w = rc.solve(X, y, depth * np.abs(X.T @ y).max() / len(y), fit_intercept=False).coef
    norm, residual = float(np.abs(w).sum()), float(np.linalg.norm(y - X @ w))
    return Task(X, y, radius=norm) if is_ball else Task(X, y, sigma=residual)


def _exact(make_data: MakeData, seed: int, scale: float) -> Task:
    return Task(*make_data(seed, scale))


def _centred(make_data: MakeData, seed: int, scale: float) -> Data:
    """Centred columns can fit only a centred target."""
    X, y = make_data(seed, scale)
    return X, y - y.mean()


_NOISY = {
    "gaussian": (partial(gaussian, (1_000, 5_000), 100, 0.05), 0.01),
    "wide": (partial(correlated, (500, 10_000)), 0.05),
    "tall": (partial(correlated, (10_000, 300)), 0.003),
    "sparse": (partial(documents, (20_000, 50_000)), 0.03),
}
_NOISELESS = {
    "gaussian": partial(gaussian, (1_000, 5_000), 100, 0.0),
    "wide": partial(_noiseless, partial(correlated, (500, 10_000)), 30),
    "sparse": partial(_noiseless, partial(documents, (20_000, 50_000)), 100),
    "full": partial(_centred, partial(correlated, (200, 2_000))),
}
TASKS: dict[str, Callable[[int, float], Task]] = {
    **{f"ball-{name}": partial(_like_lasso, *data, True) for name, data in _NOISY.items()},
    **{f"sigma-{name}": partial(_like_lasso, *data, False) for name, data in _NOISY.items()},
    **{f"exact-{name}": partial(_exact, data) for name, data in _NOISELESS.items()},
}


def best_seconds(call: Callable[[], object]) -> float:
    time.sleep(SETTLING)
    times: list[float] = []
    while len(times) < RUNS and sum(times) < DURATION:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def race_peer(task: Task, best: float, most_iterations: int) -> tuple[float, str]:
    """spgl1's time, or NaN; and its setting, or why it has no time."""
    if spgl1 is None:
        return math.nan, "absent"
    least_error, is_exact = math.inf, task.radius is None and not task.sigma
    # With sigma = 0, bp_tol is the residual at which it stops.
    for opt_tol, bp_tol in itertools.product(
        TOLERANCES, [1e-6, 1e-7, 1e-8][: 3 if is_exact else 1]
    ):
        settings = {"opt_tol": opt_tol, "bp_tol": bp_tol, "ls_tol": min(opt_tol, 1e-6)}
        call = partial(task.by_spgl1, iter_lim=most_iterations, **settings)
        w, *_, report = call()
        error = task.error(w, best)
        if error <= ACCURACY:
            seconds = {}
            for n_threads in 1, 2:
                with threadpool_limits(n_threads):
                    seconds[n_threads] = best_seconds(call)
            n_threads = min(seconds, key=seconds.get)
            return seconds[n_threads], f"opt_tol {opt_tol:g}, {n_threads} threads"
        least_error = min(least_error, error)
        if report["niters"] >= most_iterations:
            return math.nan, f"cut off at {report['time_total']:.3g}: least error {least_error:.0e}"
    return math.nan, f"never passes: least error {least_error:.0e}"


def row(name: str, task: Task, most_iterations: int) -> str:
    best, excess = task.measure(task.by_regcore(tol=1e-10).coef)
    assert excess < 1e-12
    fit, seconds = task.by_regcore(), best_seconds(task.by_regcore)
    lasso = partial(rc.solve, task.X, task.y, fit.alpha, fit_intercept=False)
    penalised = f"{best_seconds(lasso):.3g}" if fit.alpha else ""
    peer, note = race_peer(task, best, most_iterations)
    cells = [
        name,
        "{:,} x {:,}".format(*task.X.shape),
        f"{np.count_nonzero(fit.coef):,}",
        f"{seconds:.3g}",
        f"{max(task.error(fit.coef, best), 0):.0e}",
        penalised,
        note if math.isnan(peer) else f"{peer:.3g} ({note})",
        "" if math.isnan(peer) else f"{peer / seconds:.1f}x",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.constraints",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("patterns", nargs="*", default=["*"], help=f"of: {', '.join(TASKS)}")
    parser.add_argument("--seed", type=int, default=0, help="seed of the data")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the shapes")
    parser.add_argument("--iterations", type=int, default=20_000, help="the most for spgl1")
    arguments = parser.parse_args()
    logging.getLogger("spgl1").setLevel(logging.ERROR)
    print("| Task | Shape | Nonzeros | regcore | Error | Penalised | spgl1 | Ratio |")
    print("|---" * 8 + "|")
    for name, make_task in TASKS.items():
        if any(fnmatch(name, pattern) for pattern in arguments.patterns):
            task = make_task(arguments.seed, arguments.scale)
            print(row(name, task, arguments.iterations), flush=True)
    print(f"\nTimes are in seconds. Seed {arguments.seed}, scale {arguments.scale:g}.")


if __name__ == "__main__":
    main()
