"""Race `minimize` against pyproximal and copt: python -m bench.minimize

Every solver calls the same fun(w) -> (value, gradient), from zero; a repeated call at one point is
free for the peers. The goal is an objective within `--accuracy` of the best known, as a share of
the objective at zero. A peer is timed to the very iteration that reaches it, with no stopping test.
regcore stops by itself, at the loosest `tol` that reaches it, in quarters of a decade.

The peers run every accelerated method that they have, with their own proximal maps. Fixed steps
need fun's Lipschitz constant, which they are given free. The table has the fastest, with the better
of one thread and all; "In calls" is against the peer with the fewest. "Default" is regcore at its
default tolerance, which goes far past the goal.
"""

import argparse
import contextlib
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit
from threadpoolctl import threadpool_limits

import regcore as rc
from bench.referee import ACCURACY

try:
    import copt
    import copt.penalty
except ImportError:
    copt = None
try:
    import pyproximal
    from pyproximal.optimization import primal
except ImportError:
    pyproximal = None

# A peer that needs this many times the calls of the best peer so far is given up.
MOST_CALLS, PATIENCE = 20_000, 2
RUNS, DURATION = 7, 0.3
GROUP_SIZE = 5
# Rows, features, outputs, correlation, loss, penalty, and alpha as a share of the null model's.
WORKLOADS = {
    "lasso-small": (200, 20, 1, 0.6, "squared", "l1", 0.02),
    "lasso-tall": (5000, 300, 1, 0.6, "squared", "l1", 0.02),
    "lasso-wide": (400, 3000, 1, 0.6, "squared", "l1", 0.05),
    "lasso-ill-conditioned": (500, 300, 1, 0.97, "squared", "l1", 0.003),
    "logistic": (1000, 1000, 1, 0.6, "logistic", "l1", 0.03),
    "cauchy": (1000, 500, 1, 0.6, "cauchy", "l1", 0.1),
    "groups": (400, 2000, 1, 0.6, "squared", "groups", 0.05),
    "nuclear": (300, 150, 40, 0.8, "squared", "nuclear", 0.03),
    "l1-ball": (400, 2000, 1, 0.6, "squared", "ball", 0.05),
}
Solver = Callable[[Any, int, Any], Any]


@dataclass
class Task:
    """On flat vectors. `term` is the penalty's value, worked out here and by no solver."""

    fun: Callable[[np.ndarray], tuple[float, np.ndarray]]
    shape: tuple[int, int]
    kind: str
    strength: float
    lipschitz: float

    def term(self, w: np.ndarray) -> float:
        if self.kind == "ball":
            # pyproximal projects by bisection, and misses the boundary a little.
            return 0.0 if abs(w).sum() <= self.strength * (1 + 1e-6) else np.inf
        return self.strength * float(sizes(self.kind, w.reshape(self.shape)).sum())

    def objective(self, w: np.ndarray) -> float:
        return self.fun(w.ravel())[0] + self.term(w)

    def zeros(self) -> np.ndarray:
        return np.zeros(self.shape).ravel()


def sizes(kind: str, w: np.ndarray) -> np.ndarray:
    if kind == "nuclear":
        return np.linalg.svd(w, compute_uv=False)
    return np.linalg.norm(w.reshape(-1, GROUP_SIZE), axis=1) if kind == "groups" else abs(w)


def make_task(name: str, seed: int, scale: float) -> Task:
    n, p, k, correlation, loss, kind, share = WORKLOADS[name]
    n, p = round(n * scale), GROUP_SIZE * max(1, round(p * scale / GROUP_SIZE))
    rng = np.random.default_rng(seed)
    X = lfilter([1], [1, -correlation], rng.standard_normal((n, p)))
    X /= X.std(axis=0)
    truth = rng.standard_normal((k, min(k, 4))) @ rng.standard_normal((min(k, 4), p))
    truth[:, rng.permutation(p)[min(30, p // 3) :]] *= k > 1
    signal = truth @ X.T / (truth @ X.T).std()
    noise = rng.standard_t(2, (k, n)) if loss == "cauchy" else rng.standard_normal((k, n))
    y = np.squeeze(signal + noise / 3)
    signs = np.sign(y)

    def fun(w: np.ndarray) -> tuple[float, np.ndarray]:
        predictor = X @ w if k == 1 else w.reshape(k, p) @ X.T
        if loss == "logistic":
            margins = -signs * predictor
            value, slopes = np.logaddexp(0, margins).sum(), -signs * expit(margins)
        elif loss == "cauchy":
            errors = predictor - y
            value, slopes = np.log1p(errors**2).sum() / 2, errors / (1 + errors**2)
        else:
            slopes = predictor - y
            value = np.vdot(slopes, slopes) / 2
        return value / n, (slopes @ X).reshape(w.shape) / n

    strength = share * sizes(kind, fun(np.zeros(k * p))[1].reshape(k, p)).max()
    if kind == "ball":
        strength = abs(rc.solve(X, y, strength, fit_intercept=False).coef).sum()
    top = np.linalg.eigvalsh(X.T @ X if n > p else X @ X.T)[-1]
    return Task(fun, (k, p), kind, float(strength), top / n / (4 if loss == "logistic" else 1))


class Counted:
    def __init__(self, fun: Callable, remembers: bool) -> None:
        self.fun, self.remembers, self.n_calls, self.key = fun, remembers, 0, None

    def __call__(self, w: np.ndarray) -> Any:
        key = w.tobytes() if self.remembers else None
        if key is None or key != self.key:
            self.key, self.result, self.n_calls = key, self.fun(w), self.n_calls + 1
        return self.result


def by_regcore(task: Task, fun: Callable, n_iter: int, watch: Any, **options: Any) -> rc.Fit:
    options["radius" if task.kind == "ball" else "alpha"] = task.strength
    if task.kind == "groups":
        options["alpha"] /= GROUP_SIZE**0.5
        options["penalty"] = rc.penalties.GroupL2(np.arange(task.shape[1]) // GROUP_SIZE)
    if task.kind == "nuclear":
        options["penalty"] = "nuclear"
    x0 = np.zeros(task.shape) if task.kind == "nuclear" else task.zeros()
    return rc.minimize(fun, x0, max_iter=n_iter, validation=watch, patience=n_iter, **options)


def by_pyproximal(task: Task, method: Callable, fun: Callable, n_iter: int, watch: Any) -> Any:
    class Smooth(pyproximal.ProxOperator):
        def __call__(self, w: np.ndarray) -> float:
            return fun(w)[0]

        def grad(self, w: np.ndarray) -> np.ndarray:
            return fun(w)[1]

    class Groups(pyproximal.L21):
        """Its groups are strided, and ours are runs."""

        def prox(self, w: np.ndarray, tau: float) -> np.ndarray:
            w = super().prox(w.reshape(-1, GROUP_SIZE).T.ravel(), tau)
            return w.reshape(GROUP_SIZE, -1).T.ravel()

    term = {
        "l1": lambda: pyproximal.L1(task.strength),
        "groups": lambda: Groups(GROUP_SIZE, task.strength),
        "nuclear": lambda: pyproximal.Nuclear(task.shape, task.strength),
        "ball": lambda: pyproximal.L1Ball(task.shape[1], task.strength, xtol=1e-10),
    }[task.kind]()
    return method(Smooth(None, True), term, task.zeros(), niter=n_iter, callback=watch)


def by_copt(task: Task, step: Any, fun: Callable, n_iter: int, watch: Any) -> Any:
    groups = partial(np.reshape, np.arange(task.shape[1]), (-1, GROUP_SIZE))
    term = {
        "l1": lambda: copt.penalty.L1Norm(task.strength),
        "groups": lambda: copt.penalty.GroupL1(task.strength, groups()),
        "nuclear": lambda: copt.penalty.TraceNorm(task.strength, task.shape),
        "ball": lambda: copt.constraint.L1Ball(task.strength),
    }[task.kind]()
    callback = watch and (lambda state: watch(state["x"]) if state["n_iterations"] else None)
    options = {"jac": True, "tol": 0, "accelerated": True, "step": step, "callback": callback}
    return copt.minimize_proximal_gradient(
        fun, task.zeros(), term.prox, max_iter=n_iter - 1, **options
    )


def peers(task: Task) -> Iterator[tuple[str, Solver]]:
    step = 1 / task.lipschitz
    if pyproximal:
        fista = partial(primal.ProximalGradient, acceleration="fista")
        anderson = partial(primal.AndersonProximalGradient, tau=step)
        methods = {
            "FISTA": partial(fista, tau=step),
            "FISTA, backtracking": partial(fista, tau=None, backtracking=True),
            "Vandenberghe": partial(fista, tau=step, acceleration="vandenberghe"),
            "Anderson": partial(anderson, nhistory=5),
            "Anderson, guarded": partial(anderson, safeguard=True),
        }
        for name, method in methods.items():
            yield f"pyproximal {name}", partial(by_pyproximal, task, method)
    if copt:
        yield "copt backtracking", partial(by_copt, task, "backtracking")
        yield "copt fixed step", partial(by_copt, task, lambda _: step)


def effort(task: Task, solver: Solver, goal: float, most_calls: int) -> tuple[int, int] | None:
    """The iterations and calls that reach the goal."""
    fun, objectives = Counted(task.fun, True), []

    def watch(w: np.ndarray) -> float:
        objectives.append(task.objective(w))
        if not objectives[-1] > goal or fun.n_calls > most_calls or len(objectives) > most_calls:
            raise StopIteration
        return 0.0

    with contextlib.suppress(StopIteration, np.linalg.LinAlgError):
        solver(fun, MOST_CALLS, watch)
    return (len(objectives), fun.n_calls) if objectives and objectives[-1] <= goal else None


def seconds(call: Callable[[], Any]) -> float:
    times: list[float] = []
    while len(times) < RUNS and sum(times) < DURATION:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def race(name: str, task: Task, accuracy: float) -> list[str]:
    ours, start = partial(by_regcore, task), task.objective(task.zeros())
    best = task.objective(ours(task.fun, MOST_CALLS, None, tol=1e-10).coef)
    goal = best + accuracy * start
    default = ours(task.fun, MOST_CALLS, None)
    for tol in 10 ** -np.arange(0.5, 10, 0.25):
        if task.objective((fit := ours(task.fun, MOST_CALLS, None, tol=tol)).coef) <= goal:
            break
    our_time = seconds(partial(ours, task.fun, MOST_CALLS, None, tol=tol))
    default_time = seconds(partial(ours, task.fun, MOST_CALLS, None))
    cells = [name, f"{our_time * 1e3:.3g} ({fit.n_calls})"]
    cells.append(f"{default_time * 1e3:.3g} ({default.n_calls})")
    results, most_calls = [], MOST_CALLS
    for label, solver in peers(task):
        if found := effort(task, solver, goal, most_calls):
            most_calls = min(most_calls, PATIENCE * found[1])
            # Remembering the last point costs a little, and only backtracking gains by it.
            fun = Counted(task.fun, True) if "FISTA" not in label or "," in label else task.fun
            for n_threads in (None, 1):
                with threadpool_limits(n_threads):
                    results.append((seconds(partial(solver, fun, found[0], None)), found[1], label))
    if not results:
        return [*cells, "none gets there", "", "", ""]
    their_time, n_calls, label = min(results)
    fewest = min(result[1] for result in results)
    cells += [label, f"{their_time * 1e3:.3g} ({n_calls})"]
    return [*cells, f"{their_time / our_time:.1f}x", f"{fewest / fit.n_calls:.1f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.minimize", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"from {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="of the rows and the features")
    parser.add_argument("--accuracy", type=float, default=ACCURACY)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name, module in {"pyproximal": pyproximal, "copt": copt}.items():
        if module is None:
            print(f"{name} is absent\n")
    titles = ["Workload", "regcore, ms (calls)", "Default", "Fastest peer", "ms (calls)"]
    print("|", " | ".join([*titles, "Speed-up", "In calls"]), "|\n" + "|---" * 7 + "|")
    for name in options.names or WORKLOADS:
        task = make_task(name, options.seed, options.scale)
        print("|", " | ".join(race(name, task, options.accuracy)), "|", flush=True)


if __name__ == "__main__":
    main()
