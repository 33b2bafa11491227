"""Times one Python solver on request; bench.client states the protocol.

Every request runs in a forked child. The child inherits compiled code from the warm-up, so killing
it costs no second compilation, and it leaves no thread behind to disturb the next solver.
"""

import importlib
import math
import multiprocessing
import os
import sys
import time
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TextIO

import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

from bench import exchange
from bench.adapters import Adapter
from bench.solvers import SOLVERS, Solver
from bench.workloads import Workload, shuffled_folds

# Read before a solver's import: adelie's pins the process to one core, and every fork with it.
_CORES = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None


def _miniature(work: Workload) -> Workload:
    """A tiny problem with the same types, so that it reaches the same compiled code."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40, 30))
    y = X.sum(axis=1) if work.n_targets == 1 else X[:, :2].copy()
    if work.loss != "squared":
        y = np.arange(40.0) % max(2, work.n_outputs)
    if work.is_sparse:
        X = sparse.csc_matrix(X).asformat(work.X.format)
    elif work.X.flags.f_contiguous:
        X = np.asfortranarray(X)
    alphas = np.array([0.1, 0.01])[: len(work.alphas)]
    fold_of_row = shuffled_folds(len(y), seed=0) if work.has_folds else None
    offset = None if work.offset is None else work.offset[:40]
    return replace(work, X=X, y=y, alphas=alphas, fold_of_row=fold_of_row, offset=offset)


def _warmed_up(solver: Solver, method: str, directory: Path) -> Adapter:
    work = exchange.read_workload(directory)
    adapter = next(each.adapter for each in solver.methods_for(work) if each.name == method)
    # One thread, as OpenMP hangs in the child of a process that has used its pool.
    with ThreadpoolController().limit(limits=1):
        adapter(_miniature(work), 1e-10, 1)
    return adapter


def _serve(
    adapter: Adapter, directory: Path, request: dict[str, float | None], replies: TextIO
) -> None:
    # A cut-off kills this group, and so reaches any jobs too.
    os.setpgid(0, 0)
    work = exchange.read_workload(directory)
    if _CORES:
        os.sched_setaffinity(0, _CORES)
    if request["jobs"] > 1:
        adapter = partial(adapter, jobs=int(request["jobs"]))
    threads = None if request["threads"] is None else int(request["threads"])
    ThreadpoolController().limit(limits=threads)
    print("started", os.getpid(), file=replies, flush=True)
    best, runs, end = math.inf, 0, time.perf_counter() + request["duration"]
    while runs < request["runs"] or time.perf_counter() < end:
        start = time.perf_counter()
        result = adapter(work, request["tol"], threads)
        best = min(best, time.perf_counter() - start)
        runs += 1
    print("timed", best, file=replies, flush=True)
    exchange.write_answer(directory, result())


def main(name: str, module: str) -> None:
    # Whatever a solver prints must stay out of the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    try:
        version = importlib.import_module(module).__version__
    except ImportError as error:
        sys.exit(f"{name} is absent: {error}")
    print("ready", version, file=replies, flush=True)

    adapters = {}
    for line in sys.stdin:
        directory, method, *numbers = line.rstrip("\n").split("\t")
        values = (None if number == "None" else float(number) for number in numbers)
        request = dict(zip(("tol", "threads", "jobs", "runs", "duration"), values, strict=True))
        if (directory, method) not in adapters:
            adapters[directory, method] = _warmed_up(SOLVERS[name], method, Path(directory))
        child = multiprocessing.get_context("fork").Process(
            target=_serve, args=(adapters[directory, method], Path(directory), request, replies)
        )
        child.start()
        child.join()
        print("finished", child.exitcode, file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
