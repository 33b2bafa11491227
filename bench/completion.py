"""Race SoftImpute against R's softImpute and print a Markdown table: python -m bench.completion

Both get the same observed entries and alpha. An answer passes when its objective is within 1e-6 of
the best known, in units of the zero matrix's. softImpute is told the solution's rank, with a little
to spare, and runs at its loosest passing power-of-ten thresh, with its better type and thread
count, timed inside R. regcore runs at its defaults: it also finds the rank, and proves its gap.

environment:
  REGCORE_DATA     directory of the real data sets; without it their workloads are skipped
  REGCORE_RSCRIPT  an Rscript that has softImpute (default: Rscript)
"""

import argparse
import os
import subprocess
import time
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds
from threadpoolctl import threadpool_limits

import regcore as rc
from bench.workloads import MissingDataError

_ACCURACY, _SPARE_RANK, _STARTUP_SECONDS = 1e-6, 2, 5
_COMMAND = os.environ.get("REGCORE_RSCRIPT", "Rscript"), str(Path(__file__).with_suffix(".R"))


def insteval(seed: int, scale: float, centred: bool) -> sparse.csc_array:
    """Students' ratings of lecturers; seed and scale do not apply."""
    directory = os.environ.get("REGCORE_DATA")
    if not directory or not (file := Path(directory, "insteval.npz")).exists():
        raise MissingDataError("needs insteval.npz in the directory named by REGCORE_DATA")
    with np.load(file) as arrays:
        ratings = arrays["data"].astype(np.float64)
        parts = ratings - centred * ratings.mean(), arrays["indices"], arrays["indptr"]
        return sparse.csr_array(parts, shape=tuple(arrays["shape"])).tocsc()


def low_rank(seed: int, scale: float, shape: tuple[int, int], share: float) -> sparse.csc_array:
    """Rank 10 with falling singular values, signal-to-noise 3, observed uniformly at random."""
    rng, (n, p) = np.random.default_rng(seed), (round(scale * side) for side in shape)
    left, right = rng.standard_normal((n, 10)) * np.linspace(2, 1, 10), rng.standard_normal((p, 10))
    rows, columns = np.divmod(rng.choice(n * p, round(share * n * p), replace=False), p)
    signal = np.einsum("ij,ij->i", left[rows], right[columns])
    values = signal + signal.std() / np.sqrt(3) * rng.standard_normal(len(signal))
    return sparse.csc_array((values, (rows, columns)), shape=(n, p))


# The data, and alpha as a fraction of the least that gives zero.
WORKLOADS = {
    "insteval-centred-0.5": (partial(insteval, centred=True), 0.5),
    "insteval-centred-0.3": (partial(insteval, centred=True), 0.3),
    "insteval-raw-0.1": (partial(insteval, centred=False), 0.1),
    "insteval-raw-0.05": (partial(insteval, centred=False), 0.05),
    "synthetic-sparse": (partial(low_rank, shape=(4000, 2000), share=0.02), 0.4),
    "synthetic-dense": (partial(low_rank, shape=(600, 400), share=0.5), 0.1),
}


def objective(X: sparse.csc_array, alpha: float, A: np.ndarray, B: np.ndarray) -> float:
    """The referee: that of A @ B.T, whose factors need not be orthogonal."""
    entries = X.tocoo()
    residual = entries.data - np.einsum("ij,ij->i", A[entries.row], B[entries.col])
    core = np.linalg.qr(A, "r") @ np.linalg.qr(B, "r").T
    return residual @ residual / 2 + alpha * np.linalg.svd(core, compute_uv=False).sum()


@dataclass(frozen=True)
class Run:
    kind: str
    thresh: float
    threads: int = 1
    seconds: float = np.inf
    error: float = np.inf


class Heat:
    """One workload, whose files for R are in `directory`."""

    def __init__(self, X: sparse.csc_array, fraction: float, directory: Path) -> None:
        self.X, self.directory = X, directory
        self.alpha = fraction * float(svds(X, 1, v0=np.ones(min(X.shape)))[1][0])
        tight = rc.SoftImpute(self.alpha, tol=1e-8).fit(X)
        # Its gap proves that no answer is better by a hundredth of the accuracy asked for.
        self.best, self.rank = self._objective_of(tight), tight.rank_
        X.data.tofile(directory / "values")
        X.indices.astype(np.int32).tofile(directory / "indices")
        X.indptr.astype(np.int32).tofile(directory / "indptr")

    def _objective_of(self, model: rc.SoftImpute) -> float:
        left = model.left_vectors_ * model.singular_values_
        return objective(self.X, self.alpha, left, model.right_vectors_)

    def _error(self, value: float) -> float:
        return (value - self.best) / (self.X.data @ self.X.data / 2)

    def time_regcore(self) -> tuple[float, float]:
        times: list[float] = []
        while len(times) < 3 or sum(times) < 1:
            start = time.perf_counter()
            model = rc.SoftImpute(self.alpha).fit(self.X)
            times.append(time.perf_counter() - start)
        return min(times), self._error(self._objective_of(model))

    def time_peer(self, run: Run, limit: float, repeat_for: float = 0) -> Run:
        """The run with its time and error, which stay infinite if it takes over `limit` seconds."""
        rank = min(self.rank + _SPARE_RANK, min(self.X.shape) - 1)
        fields = self.directory, *self.X.shape, self.alpha, rank, run.kind, run.thresh, repeat_for
        threads = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"], str(run.threads))
        try:
            reply = subprocess.check_output(
                [*_COMMAND, *map(str, fields)],
                env=os.environ | threads,
                timeout=limit + repeat_for + _STARTUP_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return replace(run, seconds=np.inf, error=np.inf)
        u, d, v = (np.fromfile(self.directory / name) for name in "udv")
        value = objective(self.X, self.alpha, u.reshape(len(d), -1).T * d, v.reshape(len(d), -1).T)
        return replace(run, seconds=float(reply), error=self._error(value))

    def loosest(self, kind: str, limit: float) -> Run:
        """The first thresh that passes or runs out of time."""
        for power in range(3, 17):
            run = self.time_peer(Run(kind, 10.0**-power), limit)
            if run.error <= _ACCURACY or run.seconds == np.inf:
                break
        return run

    def fastest_peer(self, limit: float, settings: list[Run]) -> Run | None:
        """Searches for the settings, unless some are given."""
        if not settings:
            als = self.loosest("als", limit)
            # A type that needs twice the other's time has lost.
            settings = [als, self.loosest("svd", min(limit, 2 * als.seconds))]
            settings = [run for run in settings if run.error <= _ACCURACY]
        runs = [
            self.time_peer(replace(run, threads=k), limit, repeat_for=2)
            for run in settings
            for k in (1, 2)
        ]
        passing = (run for run in runs if run.error <= _ACCURACY)
        return min(passing, key=lambda run: run.seconds, default=None)


def _peer_version() -> str | None:
    try:
        return subprocess.check_output(_COMMAND, text=True, stderr=subprocess.DEVNULL)
    except OSError, subprocess.CalledProcessError:
        return None


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.completion",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("patterns", nargs="*", default=["*"], help="workloads, such as 'inst*'")
    parser.add_argument("--seed", type=int, default=0, help="seed of the synthetic data")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the synthetic shapes")
    parser.add_argument("--limit", type=float, default=300, help="seconds for one run of the peer")
    parser.add_argument(
        "--peer", nargs=2, metavar=("TYPE", "THRESH"), help="skip the search for these settings"
    )
    arguments = parser.parse_args()
    names = [name for name in WORKLOADS if any(fnmatch(name, each) for each in arguments.patterns)]
    if not names:
        parser.error(f"the workloads are: {', '.join(WORKLOADS)}")
    settings = [Run(arguments.peer[0], float(arguments.peer[1]))] if arguments.peer else []
    # Where set, these slow a current OpenBLAS.
    for variable in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(variable, None)

    # The referee's BLAS threads would otherwise spin on into the next timing.
    threadpool_limits(1)
    version = _peer_version()
    print("| Workload | Rank | regcore | Error | softImpute | Error | Its setting | Ratio |")
    print("|---" * 8 + "|", flush=True)
    for name in names:
        make_data, fraction = WORKLOADS[name]
        try:
            X = make_data(arguments.seed, arguments.scale)
        except MissingDataError as reason:
            print(f"| {name} | skipped: {reason} |" + " |" * 6)
            continue
        with TemporaryDirectory() as directory:
            heat = Heat(X, fraction, Path(directory))
            seconds, error = heat.time_regcore()
            peer = heat.fastest_peer(arguments.limit, settings) if version else None
        cells = ["did not pass" if version else "absent", "", "", ""]
        if peer:
            setting = f"{peer.kind}, thresh {peer.thresh:.0e}, {peer.threads} thread(s)"
            ratio = f"{peer.seconds / seconds:.1f}x" if error <= _ACCURACY else "regcore failed"
            cells = [f"{peer.seconds:.3g}", f"{peer.error:.0e}", setting, ratio]
        cells = [name, str(heat.rank), f"{seconds:.3g}", f"{error:.0e}", *cells]
        print(f"| {' | '.join(cells)} |", flush=True)
    print(
        f"\nTimes are in seconds. regcore {rc.__version__}, softImpute {version or 'absent'}. "
        f"Seed {arguments.seed}, scale {arguments.scale:g}."
    )


if __name__ == "__main__":
    main()
