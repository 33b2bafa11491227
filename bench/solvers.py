"""The entrants of the race: how each is started, and the settings worth trying."""

import math
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from bench import adapters, cv_adapters, ridge_adapters
from bench.workloads import Task, Workload

# Each solver's tolerances run from loose to tight; this one is far tighter than a pass needs.
TIGHT_RUNG = 9


@dataclass(frozen=True)
class Method:
    """One way to call a solver. The adapter is None where the worker is not in Python."""

    name: str
    adapter: adapters.Adapter | None
    suits: Callable[[Workload], bool] = lambda work: True
    is_direct: bool = False


@dataclass(frozen=True)
class Solver:
    """A solver's worker command and settings; None leaves a setting at the solver's default.

    A method of cross-validation has the name of the path method that it repeats.
    """

    name: str
    command: tuple[str, ...]
    methods: dict[Task, tuple[Method, ...]]
    tolerances: Callable[[Workload], list[float | None]] = lambda work: [None]
    threads: tuple[int | None, ...] = (1, 2)

    def methods_for(self, work: Workload) -> list[Method]:
        return [method for method in self.methods.get(work.task, ()) if method.suits(work)]

    def tolerances_for(self, method: Method, work: Workload) -> list[float | None]:
        return [None] if method.is_direct else self.tolerances(work)


def _python(name: str, module: str, interpreter: str = sys.executable) -> tuple[str, ...]:
    return interpreter, "-m", "bench.worker", name, module


def _powers_of_ten(loosest: int, count: int) -> list[float | None]:
    return [10.0 ** (loosest - step) for step in range(count)]


def _step_tolerances(work: Workload) -> list[float | None]:
    return _powers_of_ten(-3, 14)


def _gap_tolerances(work: Workload) -> list[float | None]:
    return _powers_of_ten(-2, 10)


def _scikit_learn_tolerances(work: Workload) -> list[float | None]:
    # Ridge's iterative solvers bound a relative residual.
    return _powers_of_ten(-1, 12) if work.is_ridge else _gap_tolerances(work)


def _gradient_tolerances(work: Workload) -> list[float | None]:
    # An absolute bound on the gradient, whose scale alpha sets.
    return _powers_of_ten(math.ceil(math.log10(work.alphas[-1])), 10)


def _is_dense(work: Workload) -> bool:
    return not work.is_sparse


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


def _for_one_target(method: Method) -> Method:
    return replace(method, suits=lambda work: work.n_targets == 1 and method.suits(work))


def _with_fold_loop(*methods: Method) -> dict[Task, tuple[Method, ...]]:
    """These path methods, and a loop over each for a solver that cannot take folds itself."""
    loops = (replace(m, adapter=partial(cv_adapters.fold_loop, m.adapter)) for m in methods)
    return {"enet": methods, "cv": tuple(loops)}


def _gram_and_columns(adapter: adapters.Adapter) -> tuple[Method, ...]:
    return (
        Method("gram", partial(adapter, gram=True), _suits_gram),
        Method("columns", adapter, _suits_columns),
    )


def _ridge_solver(name: str, **fields: Any) -> Method:
    return Method(name, partial(ridge_adapters.scikit_learn, solver=name), **fields)


def _gcv_mode(name: str) -> Method:
    return Method(name, partial(ridge_adapters.scikit_learn_loo, gcv_mode=name), is_direct=True)


FLOOR = Solver(
    "floor",
    _python("floor", "numpy"),
    dict.fromkeys(get_args(Task), (Method("product", adapters.floor),)),
)
REGCORE = Solver(
    "regcore",
    _python("regcore", "regcore"),
    {
        "enet": (Method("default", adapters.regcore),),
        "cv": (Method("default", cv_adapters.regcore),),
        "ridge": (Method("default", ridge_adapters.regcore),),
        "loo": (Method("default", ridge_adapters.regcore_loo),),
    },
    threads=(None,),
)

_ADELIE_METHODS = (
    Method("gram", adapters.adelie_gram, _is_tall),
    Method("columns", adapters.adelie),
    Method("row-major", partial(adapters.adelie, order="K"), _is_row_major_fit),
)
ADELIE = Solver(
    "adelie",
    _python("adelie", "adelie", os.environ.get("REGCORE_ADELIE_PYTHON", sys.executable)),
    {
        # cv_grpnet draws its own folds and grid.
        **_with_fold_loop(*_ADELIE_METHODS),
        "ridge": (
            *map(_for_one_target, _ADELIE_METHODS),
            Method("multigaussian", adapters.adelie_targets, lambda work: work.n_targets > 1),
        ),
    },
    _step_tolerances,
)

_GLMNET_METHODS = _for_one_target(Method("covariance", None, _suits_gram)), Method("naive", None)
GLMNET = Solver(
    "glmnet",
    (os.environ.get("REGCORE_RSCRIPT", "Rscript"), str(Path(__file__).with_name("worker.R"))),
    dict.fromkeys(("enet", "cv", "ridge"), _GLMNET_METHODS),
    _step_tolerances,
    threads=(1,),
)
SCIKIT_LEARN = Solver(
    "scikit-learn",
    _python("scikit-learn", "sklearn"),
    {
        "enet": _gram_and_columns(adapters.scikit_learn),
        "cv": _gram_and_columns(cv_adapters.scikit_learn),
        "ridge": (
            # It cannot fit an intercept to a sparse X.
            _ridge_solver("cholesky", suits=_is_dense, is_direct=True),
            _ridge_solver("sparse_cg"),
            _ridge_solver("lsqr"),
        ),
        "loo": (_gcv_mode("eigen"), _gcv_mode("svd")),
    },
    _scikit_learn_tolerances,
)
# Its own cross-validation takes no folds, and starts a new estimator at every alpha.
SKGLM = Solver(
    "skglm",
    _python("skglm", "skglm"),
    _with_fold_loop(
        Method("centred", adapters.skglm_centred, _is_dense),
        Method("intercept", adapters.skglm, lambda work: work.is_sparse or not work.is_path),
    ),
    _gradient_tolerances,
)
# Its LassoCV fails on scikit-learn 1.9.
CELER = Solver(
    "celer",
    _python("celer", "celer"),
    _with_fold_loop(Method("dual", adapters.celer)),
    _gap_tolerances,
)

# The usually quick ones come first, so that the slow ones are cut off early.
PEERS = ADELIE, GLMNET, SCIKIT_LEARN, SKGLM, CELER
SOLVERS = {solver.name: solver for solver in (FLOOR, REGCORE, *PEERS)}
