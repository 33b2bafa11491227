"""Race best subsets against abess, leaps, el0ps and OKRidge: python -m bench.subsets

Every solver gets the same data and an intercept, and one referee works out the objectives. Each
cell gives the seconds, then the objective and size; where there are several sizes, the largest.
"Excess" is regcore's objective less the peer's, as a share of the peer's or of the logistic null.

guess-*  The heuristic against abess, which is given both the least time and the lowest objective
         of its settings. A win needs an objective at least as low, to 1e-6: for the logistic path
         on average over the sizes that both have, and for BIC after its charge for the size.
         Cross-validation shares its folds, and is judged by time alone.
proof-*  No ridge, against leaps, timed inside R. It proves every size up to k in one call, so the
         *-all rows set that call against one of regcore's for each size.
ridge-*  Against el0ps and OKRidge, to a gap of 1e-6 of the objective. If both reach the limit,
         regcore is timed to the smaller of their gaps, measured from the best objective known.
         el0ps puts a price on each feature, so it is told one that gives k, and is compiled first.
         It has one thread; OKRidge, which factorises p x p matrices, has two.

environment:
  REGCORE_DATA            directory of the real data sets; without it their workloads are skipped
  REGCORE_OKRIDGE_PYTHON  a Python that has okridge and requests; okridge needs an older NumPy
  REGCORE_RSCRIPT         an Rscript that has leaps (default: Rscript)
"""

import argparse
import json
import math
import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import regcore as rc
from bench import exchange
from bench.client import _REMOVED_VARIABLES
from bench.exchange import Answer
from bench.glm_reference import glm_objectives, null_loss
from bench.subset_adapters import TOL, Goal, Request, answer_of, timed
from bench.subset_reference import good_objectives, price_for
from bench.workloads import (
    Data,
    MakeData,
    MissingDataError,
    Workload,
    correlated,
    shuffled_folds,
    stored,
    two_classes,
)

_ADAPTERS = "-m", "bench.subset_adapters"
COMMANDS = {
    "abess": (sys.executable, *_ADAPTERS, "abess"),
    "leaps": (os.environ.get("REGCORE_RSCRIPT", "Rscript"), "bench/leaps.R"),
    "el0ps": (sys.executable, *_ADAPTERS, "el0ps"),
    "okridge": (os.environ.get("REGCORE_OKRIDGE_PYTHON", sys.executable), *_ADAPTERS, "okridge"),
}
# A peer that needs this many times another's time for a proof has lost.
_PATIENCE = 2
# A peer is killed this long after its limit, since it has to start, and then to finish a node.
_GRACE = {"abess": 5, "leaps": 2, "el0ps": 60, "okridge": 20}
_N_FOLDS = 5


@dataclass(frozen=True)
class Task:
    make_data: MakeData
    goal: Goal
    k: int
    ridge: float = 0.0
    loss: str = "squared"

    @property
    def is_proof(self) -> bool:
        return self.goal in ("proof", "proofs")

    @property
    def peers(self) -> list[str]:
        if not self.is_proof:
            return ["abess"]
        return ["el0ps", "okridge"] if self.ridge else ["leaps"]

    def load(self, seed: int, scale: float) -> Workload:
        X, y = self.make_data(seed, scale)
        work = Workload(X, y, np.array([self.ridge], float), 0.0, "glm", loss=self.loss)
        folds = shuffled_folds(len(y), seed) % _N_FOLDS
        return replace(work, task="glm-cv", fold_of_row=folds) if self.goal == "cv" else work


def _forty(seed: int, scale: float) -> Data:
    """Noise is added until it equals the signal."""
    X, y = correlated((500, 40), seed, scale, correlation=0.7, n_true=20)
    return X, y + np.random.default_rng([seed, 1]).normal(0, math.sqrt(0.5), len(y))


def _standardised(make_data: MakeData, seed: int, scale: float) -> Data:
    X, y = make_data(seed, scale)
    return (X - X.mean(axis=0)) / X.std(axis=0), y


_wide = partial(correlated, (1_000, 20_000), correlation=0.7, n_true=20)
_narrower = partial(correlated, (1_000, 5_000), correlation=0.7, n_true=10)
_riboflavin, _diabetes = partial(stored, "riboflavin"), partial(stored, "diabetes64")

TASKS = {
    **{f"guess-wide-{k}": Task(_wide, "guess", k) for k in (20, 40)},
    **{f"guess-riboflavin-{k}": Task(_riboflavin, "guess", k) for k in (5, 10)},
    "guess-bic": Task(_wide, "bic", 30),
    "guess-cv": Task(_wide, "cv", 30),
    "guess-logistic": Task(partial(two_classes, _narrower), "path", 30, loss="logistic"),
    **{f"proof-forty-{k}": Task(_forty, "proof", k) for k in (5, 8, 15)},
    "proof-forty-all": Task(_forty, "proofs", 8),
    **{f"proof-diabetes-{k}": Task(_diabetes, "proof", k) for k in (5, 8)},
    "proof-diabetes-all": Task(_diabetes, "proofs", 8),
    # On each, a ridge that the faster peer closes in seconds, and one that it does not close.
    **{
        f"ridge-riboflavin-{ridge}": Task(partial(_standardised, _riboflavin), "proof", 10, ridge)
        for ridge in (1, 0.5)
    },
    **{f"ridge-wide-{ridge}": Task(_narrower, "proof", 10, ridge) for ridge in (0.3, 0.2)},
}


@dataclass(frozen=True)
class Outcome:
    """One solver's result; or with no objectives, a note of why it has none."""

    seconds: float = math.inf
    # For each size.
    objectives: dict[int, float] = field(default_factory=dict)
    # As a share of the objective; 0 from a heuristic, which is asked for none.
    gap: float = 0.0
    note: str = ""

    def __str__(self) -> str:
        if not self.objectives:
            return self.note
        size, objective = max(self.objectives.items())
        remark = f", {self.note}" if self.note else ""
        return f"{self.seconds:.3g} ({objective:.7f} at {size}{remark})"


def _ask(name: str, *arguments: str, threads: int = 1, timeout: float | None = None) -> str:
    variables = {key: value for key, value in os.environ.items() if key not in _REMOVED_VARIABLES}
    return subprocess.check_output(
        [*COMMANDS[name], *arguments],
        cwd=Path(__file__).parent.parent,
        env=variables | dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"], str(threads)),
        text=True,
        timeout=timeout,
    )


def _version(name: str) -> str:
    try:
        return rc.__version__ if name == "regcore" else _ask(name)
    except OSError, subprocess.CalledProcessError:
        return "absent"


class Heat:
    """One task, whose files for the peers are in `directory`."""

    def __init__(self, task: Task, work: Workload, directory: Path) -> None:
        self.task, self.work, self.directory = task, work, directory
        exchange.write_workload(directory, work)

    @cached_property
    def _good(self) -> np.ndarray:
        return good_objectives(self.work, 2 * self.task.k)

    def _objectives(self, answer: Answer) -> dict[int, float]:
        """The referee."""
        sizes = np.count_nonzero(answer.coefs, axis=1)
        values = glm_objectives(self.work, answer, np.full(len(sizes), self.task.ridge))
        found = {int(size): values[sizes == size].min() for size in np.unique(sizes)}
        return dict([max(found.items())]) if self.task.goal == "proof" else found

    def _run(self, name: str, limit: float, threads: int = 1, **options: float) -> Outcome:
        task = self.task
        request = Request(str(self.directory), task.goal, task.k, limit, threads, options)
        arguments = [request.directory, str(task.k)] if name == "leaps" else [json.dumps(request)]
        try:
            reply = _ask(name, *arguments, threads=threads, timeout=limit + _GRACE[name])
        except subprocess.TimeoutExpired:
            return Outcome(note=f"cut off after {limit:.3g}")
        except subprocess.CalledProcessError:
            return Outcome(note="failed")
        seconds, *bounds = map(float, reply.split())
        objectives = self._objectives(exchange.read_answer(self.directory, self.work.X.shape[1]))
        if not task.ridge:
            return Outcome(seconds, objectives)
        best = min(self._good[task.k], objectives.get(task.k, math.inf))
        gap = min(1 - bounds[0] / best, 1)
        if seconds >= limit and gap > TOL:
            return Outcome(seconds, objectives, gap, f"capped at a gap of {gap:.2g}")
        if task.k not in objectives:
            return Outcome(note=f"its optimum has {max(objectives)} features, after {seconds:.3g}")
        return Outcome(seconds, objectives, TOL)

    def _time_abess(self, limit: float) -> Outcome:
        # It looks for swaps among 128 likely features, or among all.
        runs = {size: self._run("abess", limit, important_search=size) for size in (128, 0)}
        faster = min(runs, key=lambda size: runs[size].seconds)
        threaded = self._run("abess", limit, 2, important_search=faster)
        lowest = min(runs.values(), key=lambda r: np.mean([*self._scores(r).values()] or math.inf))
        return replace(lowest, seconds=min(runs[faster].seconds, threaded.seconds))

    def time_peer(self, name: str, limit: float) -> Outcome:
        if name == "leaps":
            return self._run(name, limit)
        if name == "abess":
            return self._time_abess(limit)
        objective = self._good[self.task.k]
        if name == "okridge":
            return self._run(name, limit, 2, objective=objective)
        if math.isnan(price := price_for(self._good, self.task.k)):
            return Outcome(note=f"no price gives {self.task.k} features")
        return self._run(name, limit, objective=objective, price=price)

    def _regcore_call(self, tol: float, limit: float) -> Callable[[], object]:
        X, y, k, goal = self.work.X, self.work.y, self.task.k, self.task.goal
        if goal == "path":
            return partial(rc.path, X, y, loss=self.task.loss, penalty="l0", max_features=k)
        if goal in ("bic", "cv"):
            folds = {"cv": self.work.folds} if goal == "cv" else {}
            return partial(rc.BestSubset(k=goal, max_features=k, time_limit=0, **folds).fit, X, y)
        sizes, limit = range(1 if goal == "proofs" else k, k + 1), limit * self.task.is_proof
        return lambda: [
            rc.best_subset(X, y, size, ridge=self.task.ridge, time_limit=limit, tol=tol)
            for size in sizes
        ]

    def time_regcore(self, tol: float, limit: float) -> Outcome:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            seconds, result = timed(self._regcore_call(tol, limit))
        if self.task.goal in ("bic", "cv"):
            return Outcome(seconds, self._objectives(answer_of([result])))
        fits = list(result)
        answer = Answer(np.array([f.coef for f in fits]), np.array([f.intercept for f in fits]))
        gap = max(fit.gap / fit.objective for fit in fits) if self.task.is_proof else 0.0
        note = f"capped at a gap of {gap:.2g}" if gap > tol else ""
        return Outcome(seconds, self._objectives(answer), gap, note)

    def _scores(self, outcome: Outcome) -> dict[int, float]:
        """What the solver was asked to minimise, for each size that it was allowed."""
        if self.task.goal in ("path", "proofs") or not outcome.objectives:
            return outcome.objectives
        [(size, objective)] = outcome.objectives.items()
        # This grows with n log(loss) + size log(n).
        n = len(self.work.y)
        charge = n ** (1 / n) if self.task.goal == "bic" else 1
        return {self.task.k: objective * charge**size}

    def verdict(self, ours: Outcome, peer: Outcome) -> tuple[str, str]:
        """regcore's objective as a share above the peer's, and the ratio of the times."""
        mine, theirs = self._scores(ours), self._scores(peer)
        # A logistic loss may come near zero, which makes it a poor unit.
        unit = null_loss(self.work) if self.task.goal == "path" else None
        sizes = mine.keys() & theirs.keys()
        excesses = np.array([(mine[k] - theirs[k]) / (unit or theirs[k]) for k in sizes])
        if not len(excesses):
            return "", ""
        ratio, excess = f"{peer.seconds / ours.seconds:.1f}x", f"{excesses.mean():+.1e}"
        if self.task.goal == "cv":
            return "", ratio
        if len(excesses) > 1:
            lower, higher = (excesses < -TOL).sum(), (excesses > TOL).sum()
            excess += f" over {len(excesses)} sizes: {lower} lower, {higher} higher"
        worst = excesses.max() if self.task.is_proof else excesses.mean()
        # Two answers with the same gap may differ by it.
        is_as_good = worst <= max(TOL, peer.gap / (1 - peer.gap) if peer.gap < 1 else math.inf)
        is_valid = max(ours.objectives) <= self.task.k and not ours.note
        return excess, ratio if is_as_good and is_valid else f"no win ({ratio})"

    def run(self, versions: dict[str, str], limit: float) -> list[str]:
        """The table's cells, for the solvers that have versions."""
        peers: dict[str, Outcome] = {}
        for name in filter(versions.__contains__, self.task.peers):
            proofs = (_PATIENCE * run.seconds for run in peers.values() if run.gap <= TOL)
            is_absent, allowed = versions[name] == "absent", min([limit, *proofs])
            peers[name] = Outcome(note="absent") if is_absent else self.time_peer(name, allowed)
        answered = [run for run in peers.values() if run.objectives]
        best = min(answered, key=lambda run: (run.gap, run.seconds), default=Outcome())
        ours = self.time_regcore(max(TOL, best.gap), limit) if "regcore" in versions else Outcome()
        others = "; ".join(f"{name} {run}" for name, run in peers.items())
        return [str(ours), others, *self.verdict(ours, best)]


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench.subsets",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    solvers = ["regcore", *COMMANDS]
    parser.add_argument("patterns", nargs="*", default=["*"], help=f"of: {', '.join(TASKS)}")
    parser.add_argument("--solvers", nargs="+", choices=solvers, default=solvers)
    parser.add_argument("--seed", type=int, default=0, help="seed of the synthetic data and folds")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the synthetic shapes")
    parser.add_argument("--limit", type=float, default=35, help="seconds for one run of a solver")
    arguments = parser.parse_args()
    arguments.names = [name for name in TASKS if any(fnmatch(name, p) for p in arguments.patterns)]
    if not arguments.names:
        parser.error(f"the workloads are: {', '.join(TASKS)}")
    return arguments


def main() -> None:
    arguments = _parse_arguments()
    needed = {"regcore", *(peer for name in arguments.names for peer in TASKS[name].peers)}
    versions = {name: _version(name) for name in arguments.solvers if name in needed}
    print("| Workload | Shape | k | regcore | Peers | Excess | Ratio |")
    print("|---" * 7 + "|", flush=True)
    for name in arguments.names:
        task = TASKS[name]
        try:
            work = task.load(arguments.seed, arguments.scale)
        except MissingDataError as reason:
            print(f"| {name} | skipped: {reason} |" + " |" * 5)
            continue
        with TemporaryDirectory() as directory:
            cells = Heat(task, work, Path(directory)).run(versions, arguments.limit)
        cells = [name, "{:,} x {:,}".format(*work.X.shape), str(task.k), *cells]
        print(f"| {' | '.join(cells)} |", flush=True)
    software = ", ".join(f"{name} {version}" for name, version in versions.items())
    print(f"\nTimes are in seconds. {software}. Seed {arguments.seed}, scale {arguments.scale:g}.")


if __name__ == "__main__":
    main()
