"""The entrants of the race: how each is started, and the settings worth trying."""

import math
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import adapters
from bench.workloads import Workload

# Each solver's tolerances run from loose to tight; this one is far tighter than a pass needs.
TIGHT_RUNG = 9


@dataclass(frozen=True)
class Method:
    """One way to call a solver. The adapter is None where the worker is not in Python."""

    name: str
    adapter: adapters.Adapter | None
    suits: Callable[[Workload], bool] = lambda work: True


@dataclass(frozen=True)
class Solver:
    """A solver's worker command and settings; None leaves a setting at the solver's default."""

    name: str
    command: tuple[str, ...]
    methods: tuple[Method, ...]
    tolerances: Callable[[Workload], list[float | None]] = lambda work: [None]
    threads: tuple[int | None, ...] = (1, 2)

    def methods_for(self, work: Workload) -> list[Method]:
        return [method for method in self.methods if method.suits(work)]


def _python(name: str, module: str, interpreter: str = sys.executable) -> tuple[str, ...]:
    return interpreter, "-m", "bench.worker", name, module


def _powers_of_ten(loosest: int, count: int) -> list[float | None]:
    return [10.0 ** (loosest - step) for step in range(count)]


def _step_tolerances(work: Workload) -> list[float | None]:
    return _powers_of_ten(-3, 14)


def _gap_tolerances(work: Workload) -> list[float | None]:
    return _powers_of_ten(-2, 10)


def _gradient_tolerances(work: Workload) -> list[float | None]:
    # An absolute bound on the gradient, whose scale alpha sets.
    return _powers_of_ten(math.ceil(math.log10(work.alphas[-1])), 10)


def _suits_gram(work: Workload) -> bool:
    return work.suits_gram


def _is_tall(work: Workload) -> bool:
    # On a square problem adelie's Gram solver takes several times longer than its column solver.
    return work.suits_gram and work.X.shape[0] >= 2 * work.X.shape[1]


def _suits_columns(work: Workload) -> bool:
    # A path's many sweeps always repay a Gram matrix.
    return not (work.suits_gram and work.is_path)


def _is_row_major_fit(work: Workload) -> bool:
    return not work.is_path and not work.is_sparse and work.X.flags.c_contiguous


FLOOR = Solver("floor", _python("floor", "numpy"), (Method("product", adapters.floor),))
REGCORE = Solver(
    "regcore",
    _python("regcore", "regcore"),
    (Method("default", adapters.regcore),),
    threads=(None,),
)
GLMNET = Solver(
    "glmnet",
    (os.environ.get("REGCORE_RSCRIPT", "Rscript"), str(Path(__file__).with_name("worker.R"))),
    (Method("covariance", None, _suits_gram), Method("naive", None)),
    _step_tolerances,
    threads=(1,),
)

# The usually quick ones come first, so that the slow ones are cut off early.
PEERS = (
    Solver(
        "adelie",
        _python("adelie", "adelie", os.environ.get("REGCORE_ADELIE_PYTHON", sys.executable)),
        (
            Method("gram", adapters.adelie_gram, _is_tall),
            Method("columns", adapters.adelie),
            Method("row-major", partial(adapters.adelie, order="K"), _is_row_major_fit),
        ),
        _step_tolerances,
    ),
    GLMNET,
    Solver(
        "scikit-learn",
        _python("scikit-learn", "sklearn"),
        (
            Method("gram", partial(adapters.scikit_learn, gram=True), _suits_gram),
            Method("columns", adapters.scikit_learn, _suits_columns),
        ),
        _gap_tolerances,
    ),
    Solver(
        "skglm",
        _python("skglm", "skglm"),
        (
            Method("centred", adapters.skglm_centred, lambda work: not work.is_sparse),
            Method("intercept", adapters.skglm, lambda work: work.is_sparse or not work.is_path),
        ),
        _gradient_tolerances,
    ),
    Solver("celer", _python("celer", "celer"), (Method("dual", adapters.celer),), _gap_tolerances),
)

SOLVERS = {solver.name: solver for solver in (FLOOR, REGCORE, *PEERS)}
