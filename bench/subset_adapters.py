"""Times one Python peer for bench.subsets, in a process of its own.

Arguments: the peer, and a Request as JSON. The workload is in the request's directory, and the
answer goes there. Prints the seconds and any lower bound; or with no request, the peer's version.
"""

import importlib
import json
import math
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from bench import exchange
from bench.exchange import Answer
from bench.workloads import Workload

# The heuristic at size k; its choice among sizes up to k, or all of them; a proof at k, or up to k.
Goal = Literal["guess", "bic", "cv", "path", "proof", "proofs"]
# The gap of a proof, as a share of the objective.
TOL = 1e-6


class Request(NamedTuple):
    directory: str
    goal: Goal
    k: int
    limit: float
    threads: int
    options: dict[str, float]


class Run(NamedTuple):
    seconds: float
    answer: Answer
    bound: float = math.nan


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    # Not at the top, since that module needs regcore, and OKRidge's Python has none.
    from bench.constraints import best_seconds

    results = []
    return best_seconds(lambda: results.append(call())), results[-1]


def answer_of(models: list[Any]) -> Answer:
    return Answer(np.array([m.coef_ for m in models]), np.array([m.intercept_ for m in models]))


def abess(work: Workload, request: Request) -> Run:
    from abess import LinearRegression, LogisticRegression

    estimator = LinearRegression if work.loss == "squared" else LogisticRegression

    def fit(most: int) -> Any:
        return estimator(
            support_size=most if request.goal == "guess" else range(1, most + 1),
            ic_type="bic" if request.goal == "bic" else "loss",
            cv=len(work.folds) if work.has_folds else 1,
            thread=request.threads,
            **request.options,
        ).fit(work.X, work.y, cv_fold_id=work.fold_of_row)

    seconds, model = timed(partial(fit, request.k))
    # It keeps only the model that it chooses, so each of the others is the end of a shorter path.
    # Threads change only the time.
    needs_all = request.goal == "path" and request.threads == 1
    others = map(fit, range(1, request.k)) if needs_all else []
    return Run(seconds, answer_of([*others, model]))


def _centred(work: Workload) -> tuple[np.ndarray, np.ndarray]:
    return work.X - work.X.mean(axis=0), work.y - work.y.mean()


def _with_intercept(work: Workload, coef: np.ndarray) -> Answer:
    return Answer(coef, np.mean(work.y - work.X @ coef))


def el0ps(work: Workload, request: Request) -> Run:
    """Minimises n (objective + price * size). Its bound, less k prices, holds for size k."""
    from el0ps.datafit import Leastsquares
    from el0ps.penalty import L2norm
    from el0ps.solver import BnbSolver

    class Solver(BnbSolver):
        def package_results(self, problem: Any, results: Any) -> tuple[np.ndarray, float]:
            # Its own result leaves out the bound.
            return super().package_results(problem, results).x, results.bound

    n, price = len(work.y), request.options["price"]

    def solve(work: Workload) -> tuple[np.ndarray, float]:
        X, y = _centred(work)
        gap = n * TOL * request.options["objective"]
        solver = Solver(relative_gap=0.0, absolute_gap=gap, time_limit=request.limit)
        return solver.solve(Leastsquares(y), L2norm(n * work.alphas[0] / 2), X, n * price)

    solve(replace(work, X=work.X[:, :10]))
    seconds, (coef, bound) = timed(partial(solve, work))
    return Run(seconds, _with_intercept(work, coef), bound / n - request.k * price)


def okridge(work: Workload, request: Request) -> Run:
    """Minimises 2n (objective - that of no features), and takes its gap as a share of that."""
    from okridge.node import Node
    from okridge.tree import BNBTree

    # With more columns than rows, release 0.1.1 calls this method by a name that it lacks.
    Node.lower_solve = Node.lower_solve_fast
    n, null, objective = len(work.y), work.y.var() / 2, request.options["objective"]
    start = time.perf_counter()
    tree = BNBTree(*_centred(work), lambda2=n * work.alphas[0])
    # A negative limit would have it claim a proof.
    left = max(request.limit - (time.perf_counter() - start), 0)
    gap = TOL * objective / (null - objective)
    _, coef, _, bound, _ = tree.solve(request.k, gap_tol=gap, time_limit=left)
    return Run(time.perf_counter() - start, _with_intercept(work, coef), null + bound / (2 * n))


ADAPTERS = {"abess": abess, "el0ps": el0ps, "okridge": okridge}


def main(name: str, fields: str | None = None) -> None:
    if fields is None:
        print(importlib.import_module(name).__version__, end="")
        return
    request = Request(*json.loads(fields))
    directory = Path(request.directory)
    with redirect_stdout(None):
        run = ADAPTERS[name](exchange.read_workload(directory), request)
    exchange.write_answer(directory, run.answer)
    print(run.seconds, run.bound)


if __name__ == "__main__":
    main(*sys.argv[1:])
