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
from pathlib import Path
from typing import TextIO

import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

from bench import exchange
from bench.adapters import Adapter
from bench.solvers import SOLVERS
from bench.workloads import Workload


def _miniature(work: Workload) -> Workload:
    """A tiny problem with the same types, so that it reaches the same compiled code."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40, 30))
    y = X.sum(axis=1)
    if work.is_sparse:
        X = sparse.csc_matrix(X)
    elif work.X.flags.f_contiguous:
        X = np.asfortranarray(X)
    return Workload(X, y, np.array([0.1, 0.01])[: len(work.alphas)], work.l1_ratio)


def _serve(
    adapter: Adapter, directory: Path, request: dict[str, float | None], replies: TextIO
) -> None:
    work = exchange.read_workload(directory)
    threads = None if request["threads"] is None else int(request["threads"])
    ThreadpoolController().limit(limits=threads)
    print("started", os.getpid(), file=replies, flush=True)
    best, runs, end = math.inf, 0, time.perf_counter() + request["duration"]
    while runs < request["runs"] or time.perf_counter() < end:
        start = time.perf_counter()
        answer = adapter(work, request["tol"], threads)
        best = min(best, time.perf_counter() - start)
        runs += 1
    print("timed", best, file=replies, flush=True)
    exchange.write_answer(directory, *answer())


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

    adapters = {method.name: method.adapter for method in SOLVERS[name].methods}
    warmed_up = set()
    for line in sys.stdin:
        directory, method, *numbers = line.rstrip("\n").split("\t")
        values = (None if number == "None" else float(number) for number in numbers)
        request = dict(zip(("tol", "threads", "runs", "duration"), values, strict=True))
        if (directory, method) not in warmed_up:
            warmed_up.add((directory, method))
            # One thread, as OpenMP hangs in the child of a process that has used its pool.
            with ThreadpoolController().limit(limits=1):
                adapters[method](_miniature(exchange.read_workload(Path(directory))), 1e-10, 1)
        child = multiprocessing.get_context("fork").Process(
            target=_serve, args=(adapters[method], Path(directory), request, replies)
        )
        child.start()
        child.join()
        print("finished", child.exitcode, file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
