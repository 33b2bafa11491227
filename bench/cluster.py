"""Time fits to Dask arrays on two local workers: python -m bench.cluster [race|large|scaling]

race: against dask-glm, to the same objective, on data that the workers hold.
large: a ten-fold lasso path on more data than fits in memory, against one X.T @ X.
scaling: the same calls on ten times the rows.
"""

import argparse
import logging
import re
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import psutil
from dask.utils import format_bytes
from distributed import Client, LocalCluster, wait
from threadpoolctl import threadpool_limits

import regcore as rc
from bench.exchange import Answer
from bench.referee import ACCURACY, Referee
from bench.workloads import N_FOLDS, SIGNAL_TO_NOISE, Workload, correlated, documents

try:
    from bench import dask_glm_adapter
except ModuleNotFoundError:
    dask_glm_adapter = None

N_WORKERS = 2
RUNS, DURATION = 3, 5.0
BLOCK_BYTES = 64e6
N_TRUE = 40
LARGE_COLUMNS, LARGE_OVER_MEMORY = 500, 1.1
SCALING_COLUMNS, SCALING_BLOCKS, SCALING_FACTOR, SCALING_ALPHA = 100, 6, 10, 1e-3
WARM_UP_ROWS = 200


@dataclass(frozen=True)
class Race:
    make_data: Callable[..., tuple[Any, np.ndarray]]
    shape: tuple[int, int]
    loss: str
    # Alpha, over the least that gives zero.
    depth: float
    # The likeliest first, as its time then caps the others.
    relative_rhos: tuple[float, ...]
    cap_seconds: float


RACES = {
    "lasso-tall": Race(correlated, (1_000_000, 100), "squared", 1e-3, (0.3, 0.1, 1), 20),
    "logistic-tall": Race(correlated, (1_000_000, 100), "logistic", 1e-3, (0.1, 0.03, 0.3), 20),
    "lasso-wide": Race(correlated, (10_000, 5_000), "squared", 0.03, (3, 1, 10), 20),
    "logistic-wide": Race(correlated, (10_000, 5_000), "logistic", 0.03, (1, 3, 0.3), 20),
    "logistic-sparse": Race(documents, (100_000, 50_000), "logistic", 0.02, (3, 1, 10), 6),
    "poisson-sparse": Race(documents, (100_000, 50_000), "poisson", 0.02, (10, 3, 30), 6),
}


@contextmanager
def local_client() -> Iterator[Client]:
    cluster = LocalCluster(
        n_workers=N_WORKERS,
        threads_per_worker=1,
        host="127.0.0.1",
        # The scheduler serves HTTP even with no dashboard, so keep that on the loopback too.
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.ERROR,
    )
    with cluster, Client(cluster) as client:
        client.run(warnings.simplefilter, "ignore")
        yield client


@dataclass(frozen=True)
class Run:
    seconds: float
    result: Any
    rounds: list[logging.LogRecord]

    def traffic(self) -> list[str]:
        """The rounds, and over all of them the bytes to one block and from one reduction."""
        sent = sum(record.bytes_out for record in self.rounds)
        received = sum(record.bytes_back for record in self.rounds)
        return [str(len(self.rounds)), format_bytes(sent), format_bytes(received)]


TRAFFIC_TITLES = ["Rounds", "Bytes out", "Bytes back"]


def run_once(call: Callable[[], Any]) -> Run:
    logger, handler = logging.getLogger("regcore"), BufferingHandler(capacity=np.inf)
    level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        start = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - start
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
    return Run(seconds, result, [each for each in handler.buffer if hasattr(each, "bytes_out")])


def best_run(call: Callable[[], Any], duration: float = DURATION) -> Run:
    runs: list[Run] = []
    while len(runs) < RUNS and sum(run.seconds for run in runs) < duration:
        runs.append(run_once(call))
    return min(runs, key=lambda run: run.seconds)


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")


def shape_of(X: Any) -> str:
    return "{:,} x {:,}".format(*X.shape)


def make_workload(race: Race, seed: int, scale: float) -> Workload:
    X, y = race.make_data(race.shape, seed, scale)
    mean_at_zero = 0.0
    if race.loss == "logistic":
        y, mean_at_zero = (y > np.median(y)).astype(float), 0.5
    if race.loss == "poisson":
        # Clipped, as rare words give the response long tails.
        rates = np.exp(np.clip(y - y.mean(), -3, 3) / 2)
        y, mean_at_zero = np.random.default_rng(seed).poisson(rates).astype(float), 1.0
    alphas = np.array([race.depth * np.abs(X.T @ (y - mean_at_zero)).max() / len(y)])
    X = X if isinstance(X, np.ndarray) else X.tocsr()
    return Workload(X, y, alphas, 1.0, "glm", loss=race.loss, offset=np.zeros(len(y)))


def on_workers(client: Client, array: Any, convert: Callable = lambda block: block) -> da.Array:
    """One block of rows on each worker: ADMM converges fastest with the fewest blocks."""
    edges = np.linspace(0, array.shape[0], N_WORKERS + 1).astype(int)
    blocks = []
    for worker, start, stop in zip(sorted(client.nthreads()), edges[:-1], edges[1:], strict=True):
        block = convert(array[start:stop])
        (received,) = client.scatter([block], workers=[worker], direct=True, hash=False)
        # An array arrives unaligned, which slows NumPy's products tenfold; a copy is aligned.
        future = client.submit(deepcopy, received, workers=[worker], pure=False)
        blocks.append(da.from_delayed(future, block.shape, meta=convert(array[:0])))
    wait(persisted := da.concatenate(blocks).persist())
    return persisted


def peer_attempts(client: Client, race: Race, work: Workload, judge: Callable, cap: float) -> list:
    def peer(part: Workload) -> dask_glm_adapter.Peer:
        X = on_workers(client, part.X, dask_glm_adapter.readable)
        return dask_glm_adapter.Peer(part, X, on_workers(client, part.y), judge)

    peer(replace(work, X=work.X[:WARM_UP_ROWS], y=work.y[:WARM_UP_ROWS])).warm_up()
    return peer(work).attempts(race.relative_rhos, cap)


def verdict(attempts: list, our_seconds: float, we_passed: bool) -> list[str]:
    """The peer's best setting, its iterations and seconds, and the ratio."""
    if not attempts:
        return ["absent", "", "", ""]
    # An attempt that was capped might have passed a moment later, so it bounds the peer's time.
    if contenders := [each for each in attempts if each.ending in ("passed", "capped")]:
        best = min(contenders, key=lambda each: each.seconds)
    else:
        best = max(attempts, key=lambda each: each.seconds)
    bound = "" if best.ending == "passed" else "> "
    setting = f"{best.setting} ({best.ending})" if bound else str(best.setting)
    ratio = f"{bound}{best.seconds / our_seconds:.1f}x" if we_passed else "no win"
    return [setting, f"{bound}{best.iterations}", f"{bound}{best.seconds:.3g}", ratio]


def run_race(client: Client, name: str, options: argparse.Namespace) -> list:
    race = RACES[name]
    work = make_workload(race, options.seed, options.scale)
    referee = Referee(work)

    def error_of(coef: np.ndarray) -> float:
        # Idle BLAS threads spin, and would take the cores from the workers.
        with threadpool_limits(1):
            return referee.error(referee.score(Answer(coef[None], np.zeros(1))))

    solve = partial(rc.solve, alpha=work.alphas[0], loss=work.loss, fit_intercept=False)
    # A tight solution gives the referee its best known objective.
    error_of(solve(work.X, work.y, tol=1e-10).coef)
    ours = best_run(partial(solve, on_workers(client, work.X), on_workers(client, work.y)))
    cap = race.cap_seconds * options.patience
    attempts = peer_attempts(client, race, work, error_of, cap) if dask_glm_adapter else []
    error = error_of(ours.result.coef)
    our_cells = f"{ours.seconds:.3g}", f"{error:.0e}", *ours.traffic()
    print_row(
        name, shape_of(work.X), *our_cells, *verdict(attempts, ours.seconds, error <= ACCURACY)
    )
    return attempts


def race(client: Client, options: argparse.Namespace) -> None:
    print("Neither fits an intercept, as dask-glm would penalise it. Times are in seconds.\n")
    peer_titles = "dask-glm's best", "Iterations", "dask-glm", "Ratio"
    print_header("Workload", "Shape", "regcore", "Error", *TRAFFIC_TITLES, *peer_titles)
    attempts = {name: run_race(client, name, options) for name in options.only or RACES}
    print("\nEvery attempt of dask-glm. Rho is over the mean curvature of a block's loss.\n")
    print_header("Workload", "Setting", "Iterations", "Seconds", "Least error", "Ending")
    for name, tried in attempts.items():
        for each in tried:
            figures = str(each.iterations), f"{each.seconds:.3g}", f"{each.error:.0e}"
            print_row(name, str(each.setting), *figures, each.ending)


def random_block(shape: tuple[int, int], seed: int, block_id: tuple[int, int]) -> np.ndarray:
    """Uniform on (-1, 1). One random byte an entry keeps it cheap beside the arithmetic."""
    size = shape[0] * shape[1]
    words = np.random.SFC64([seed, block_id[0]]).random_raw(size // 8 + 1)
    return words.view(np.int8)[:size].reshape(shape) * (1 / 128)


def noisy_response(
    block: np.ndarray, coef: np.ndarray, seed: int, block_id: tuple[int, int]
) -> np.ndarray:
    signal = block @ coef
    noise = np.random.default_rng([seed, block_id[0]]).standard_normal(len(block))
    return (signal + np.sqrt(signal.var() / SIGNAL_TO_NOISE) * noise)[:, None]


def generated(
    n_blocks: int, n_columns: int, seed: int, block_bytes: float = BLOCK_BYTES
) -> tuple[da.Array, da.Array]:
    """X and y, of which each block is made afresh whenever it is needed."""
    shape = max(N_FOLDS, round(block_bytes / 8 / n_columns)), n_columns
    chunks = (shape[0],) * n_blocks, (n_columns,)
    X = da.map_blocks(random_block, shape, seed, chunks=chunks, meta=np.empty((0, 0)))
    rng, coef = np.random.default_rng(seed), np.zeros(n_columns)
    coef[rng.choice(n_columns, N_TRUE, replace=False)] = rng.standard_normal(N_TRUE)
    respond = partial(noisy_response, coef=coef, seed=seed)
    # Dropping the axis in map_blocks would copy each block.
    return X, X.map_blocks(respond, chunks=(chunks[0], (1,)), meta=np.empty((0, 0)))[:, 0]


def peak_resident_bytes() -> int:
    """The kernel's own high-water mark for this process, which no brief peak escapes."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def sum_over_blocks(function: Callable, X: da.Array, size: int) -> np.ndarray:
    """Of a function that gives a square matrix of this size."""
    chunks = (1,) * X.numblocks[0], (size,), (size,)
    stacked = X.map_blocks(
        lambda block: function(block)[None], new_axis=2, chunks=chunks, meta=np.empty((0, 0, 0))
    )
    return stacked.sum(axis=0).compute()


def large(client: Client, options: argparse.Namespace) -> None:
    memory = psutil.virtual_memory().total
    n_blocks = int(np.ceil(LARGE_OVER_MEMORY * memory * options.scale / BLOCK_BYTES))
    X, y = generated(n_blocks, LARGE_COLUMNS, options.seed)
    sizes = f"{format_bytes(X.nbytes)} in {n_blocks} blocks; memory is {format_bytes(memory)}"
    print(f"X is {shape_of(X)}, {sizes}.\n", flush=True)
    # The workers import regcore here, off the clock.
    rc.cross_validate(*generated(2 * N_WORKERS, LARGE_COLUMNS, options.seed, BLOCK_BYTES / 16))
    # regcore goes first in fresh processes, so the peaks are its own.
    ours = best_run(partial(rc.cross_validate, X, y, cv=N_FOLDS))
    worker_peaks, client_peak = client.run(peak_resident_bytes).values(), peak_resident_bytes()

    generation = best_run(partial(sum_over_blocks, lambda block: block[:1, :1].copy(), X, 1))
    by_blocks = best_run(partial(sum_over_blocks, lambda block: block.T @ block, X, X.shape[1]))
    by_dask = best_run((X.T @ X).compute)
    floor = min(by_blocks.seconds, by_dask.seconds)
    print_header("Task", "Seconds", "Over the faster X.T @ X", *TRAFFIC_TITLES)
    for task, run in {
        "Generating X alone": generation,
        "Dask's X.T @ X": by_dask,
        "Sum of each block's b.T @ b": by_blocks,
        "Ten-fold lasso path": ours,
    }.items():
        traffic = run.traffic() if run is ours else [""] * len(TRAFFIC_TITLES)
        print_row(task, f"{run.seconds:.3g}", f"{run.seconds / floor:.2f}x", *traffic)
    workers = " and ".join(f"{peak / 1e6:.0f} MB" for peak in worker_peaks)
    print(
        f"\nregcore's peak resident memory: workers {workers}; client {client_peak / 1e6:.0f} MB."
    )


def scaling(client: Client, options: argparse.Namespace) -> None:
    def measure(n_blocks: int) -> dict[str, tuple[str, Run]]:
        X, y = generated(n_blocks, SCALING_COLUMNS, options.seed, BLOCK_BYTES * options.scale)
        wait(persisted := client.persist([X, y, (y > 0).astype(float)]))
        X, y, classes = persisted
        calls = {
            "Ten-fold lasso path": partial(rc.cross_validate, X, y, cv=N_FOLDS),
            "L1 logistic fit": partial(rc.solve, X, classes, SCALING_ALPHA, loss="logistic"),
        }
        # As many runs at each size, or the best of them would favour the smaller.
        return {task: (shape_of(X), best_run(call, np.inf)) for task, call in calls.items()}

    fewer, more = measure(SCALING_BLOCKS), measure(SCALING_FACTOR * SCALING_BLOCKS)
    print_header("Task", *["Shape", "Seconds", "Rounds"] * 2, "Ratio")
    for task in fewer:
        cells = []
        for shape, run in fewer[task], more[task]:
            cells += [shape, f"{run.seconds:.3g}", str(len(run.rounds))]
        print_row(task, *cells, f"{more[task][1].seconds / fewer[task][1].seconds:.1f}x")


def main() -> None:
    benchmarks = {"race": race, "large": large, "scaling": scaling}
    parser = argparse.ArgumentParser(
        prog="python -m bench.cluster",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("benchmark", nargs="?", choices=benchmarks, default="race")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--scale", type=float, default=1.0, help="of the rows; a race's columns too"
    )
    parser.add_argument("--only", nargs="+", choices=RACES, help="the races to run")
    parser.add_argument("--patience", type=float, default=1.0, help="multiplies dask-glm's caps")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with local_client() as client:
        benchmarks[options.benchmark](client, options)


if __name__ == "__main__":
    main()
