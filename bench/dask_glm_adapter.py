"""dask-glm's L1 solvers, each timed to the very iteration that the referee first passes.

`newton` and `gradient_descent` are left out, as they ignore the regulariser.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import sparse as pydata_sparse
from dask_glm import algorithms, families, regularizers

from bench.referee import ACCURACY
from bench.workloads import Workload

# Each family, and its loss over a sum of ours: its squares are not halved.
FAMILIES = {
    "squared": (families.Normal, 2),
    "logistic": (families.Logistic, 1),
    "poisson": (families.Poisson, 1),
}
# ADMM needs about a third fewer iterations with this than with its default of 1.
OVER_RELAXATION = 1.6
UNLIMITED_ITERATIONS = 10**6
Judge = Callable[[np.ndarray], float]


@dataclass(frozen=True)
class Setting:
    solver: str
    # ADMM's rho, over the mean curvature of one block's loss along a coordinate at zero.
    relative_rho: float | None = None

    def __str__(self) -> str:
        return f"admm, rho {self.relative_rho:g}" if self.solver == "admm" else self.solver


@dataclass
class Attempt:
    setting: Setting
    seconds: float = 0.0
    iterations: int = 0
    error: float = np.inf
    # "passed", "capped", "stalled", or the exception that it raised.
    ending: str = "stalled"


class _Finished(Exception):
    pass


def readable(block: Any) -> Any:
    """dask-glm cannot multiply by SciPy's sparse matrices, but can by those of `sparse`."""
    return block if isinstance(block, np.ndarray) else pydata_sparse.GCXS.from_scipy_sparse(block)


class Peer:
    def __init__(self, work: Workload, X: da.Array, y: da.Array, error_of: Judge) -> None:
        self._X, self._y, self._error_of = X, y, error_of
        self._family, loss_factor = FAMILIES[work.loss]
        self._lamduh = loss_factor * len(work.y) * work.alphas[0]
        entries = work.X.data if work.is_sparse else work.X
        row_curvature = loss_factor / (4 if work.loss == "logistic" else 1)
        self._curvature = row_curvature * np.vdot(entries, entries) / X.shape[1] / X.npartitions

    def _solve(self, setting: Setting, max_iter: int, family: Any, regularizer: Any) -> np.ndarray:
        options = {"tol": 0}
        if setting.solver == "admm":
            rho = setting.relative_rho * self._curvature
            options = {"abstol": 0, "reltol": 0, "rho": rho, "over_relax": OVER_RELAXATION}
        # Its normalisation would change the penalty, and cost it time.
        return getattr(algorithms, setting.solver)(
            self._X,
            self._y,
            family=family,
            regularizer=regularizer,
            lamduh=self._lamduh,
            max_iter=max_iter,
            normalize=False,
            **options,
        )

    def warm_up(self) -> None:
        """Have the workers import dask-glm, and compile its sparse products."""
        for setting in Setting("admm", 1.0), Setting("proximal_grad"):
            self._solve(setting, 2, self._family, "l1")

    def attempts(self, relative_rhos: tuple[float, ...], cap: float) -> list[Attempt]:
        """Every solver that takes a regulariser. None runs on once another has beaten it."""
        settings = [Setting("admm", rho) for rho in relative_rhos]
        attempts, limit = [], cap
        for setting in [*settings, Setting("proximal_grad"), Setting("lbfgs")]:
            attempts.append(attempt := self._trace(setting, limit))
            if attempt.ending == "passed":
                limit = min(limit, attempt.seconds)
        passed = [attempt for attempt in attempts if attempt.ending == "passed"]
        # Only a short run is noisy enough to be worth a second.
        if passed and limit < cap / 2:
            best = min(passed, key=lambda attempt: attempt.seconds)
            best.seconds = min(best.seconds, self._repeat(best))
        return attempts

    def _trace(self, setting: Setting, cap: float) -> Attempt:
        """One run, with the clock stopped while the referee looks at each iterate."""
        attempt, trial = Attempt(setting), None
        resumed = time.perf_counter()

        def judge(coef: Any) -> None:
            nonlocal resumed
            attempt.seconds += time.perf_counter() - resumed
            attempt.iterations += 1
            attempt.error = min(attempt.error, self._error_of(np.asarray(coef)))
            resumed = time.perf_counter()
            if attempt.error <= ACCURACY or attempt.seconds > cap:
                raise _Finished

        class WatchedL1(regularizers.L1):
            def proximal_operator(self, beta: Any, t: float) -> Any:
                nonlocal trial
                trial = super().proximal_operator(beta, t)
                if setting.solver == "admm":
                    judge(trial)
                elif attempt.seconds + time.perf_counter() - resumed > cap:
                    raise _Finished
                return trial

        class WatchedFamily(self._family):
            """proximal_grad asks for a gradient once its line search has accepted a trial."""

            @staticmethod
            def gradient(*arguments: Any) -> Any:
                if trial is not None:
                    judge(trial)
                return self._family.gradient(*arguments)

        family = WatchedFamily if setting.solver == "proximal_grad" else self._family
        try:
            judge(self._solve(setting, UNLIMITED_ITERATIONS, family, WatchedL1()))
        except _Finished:
            attempt.ending = "passed" if attempt.error <= ACCURACY else "capped"
        except Exception as error:
            attempt.ending = f"{type(error).__name__}: {str(error).splitlines()[0][:60]}"
        attempt.seconds += time.perf_counter() - resumed
        return attempt

    def _repeat(self, attempt: Attempt) -> float:
        """The seconds of the plain call that stops at the same iteration; inf if it fails."""
        start = time.perf_counter()
        coef = self._solve(attempt.setting, attempt.iterations, self._family, "l1")
        seconds = time.perf_counter() - start
        return seconds if self._error_of(coef) <= ACCURACY else np.inf
