"""The entrants of the race: how each is started, and the settings worth trying."""

import math
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from bench import adapters, cv_adapters, glm_adapters, penalty_adapters, ridge_adapters
from bench.penalty_reference import PENALTIES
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


def _with_fold_loop(
    *methods: Method, tasks: tuple[Task, Task] = ("enet", "cv")
) -> dict[Task, tuple[Method, ...]]:
    """These path methods, and a loop over each for a solver that cannot take folds itself."""
    loops = (replace(m, adapter=partial(cv_adapters.fold_loop, m.adapter)) for m in methods)
    return dict(zip(tasks, (methods, tuple(loops)), strict=True))


def _gram_and_columns(adapter: adapters.Adapter) -> tuple[Method, ...]:
    return (
        Method("gram", partial(adapter, gram=True), _suits_gram),
        Method("columns", adapter, _suits_columns),
    )


def _ridge_solver(name: str, **fields: Any) -> Method:
    return Method(name, partial(ridge_adapters.scikit_learn, solver=name), **fields)


def _gcv_mode(name: str) -> Method:
    return Method(name, partial(ridge_adapters.scikit_learn_loo, gcv_mode=name), is_direct=True)


def _skglm_ranking(name: str) -> Method:
    return Method(name, partial(penalty_adapters.skglm_path, ranking=name))


def _has_loss(*losses: str, l1_ratios: tuple[int, ...] = (0, 1)) -> Callable[[Workload], bool]:
    return lambda work: work.loss in losses and work.l1_ratio in l1_ratios


def _for_squared_loss(method: Method) -> Method:
    return replace(method, suits=lambda work: work.loss == "squared" and method.suits(work))


def _glm_methods(*methods: Method) -> dict[Task, tuple[Method, ...]]:
    return _with_fold_loop(*methods, tasks=("glm", "glm-cv"))


def _scikit_learn_glms(adapter: adapters.Adapter) -> tuple[Method, ...]:
    suitable = {
        "newton-cholesky": lambda work: (
            _has_loss(*_LIKELIHOODS, l1_ratios=(0,))(work)
            and work.X.shape[1] * work.n_outputs <= _LARGEST_HESSIAN
        ),
        "newton-cg": _has_loss("logistic", "multinomial", l1_ratios=(0,)),
        "lbfgs": _has_loss(*_LIKELIHOODS, l1_ratios=(0,)),
        "saga": _has_loss("logistic", "multinomial"),
    }
    return tuple(Method(name, partial(adapter, solver=name), suitable[name]) for name in suitable)


_LIKELIHOODS = "logistic", "multinomial", "poisson"
# Beyond this, one Hessian takes longer than the other solvers' whole fits.
_LARGEST_HESSIAN = 4000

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
        "glm": (Method("default", glm_adapters.regcore),),
        "glm-cv": (Method("default", glm_adapters.regcore_cv),),
        **dict.fromkeys(PENALTIES, (Method("default", penalty_adapters.regcore),)),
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
        # Its multinomial lasso ties each feature's classes into a group.
        **_glm_methods(
            Method("columns", glm_adapters.adelie, _has_loss("logistic", "poisson")),
            Method("grouped", glm_adapters.adelie, _has_loss("multinomial", l1_ratios=(0,))),
        ),
        "group": (
            *map(_for_squared_loss, _ADELIE_METHODS),
            Method("columns", glm_adapters.adelie, _has_loss("logistic")),
        ),
        "multitask": (Method("multigaussian", adapters.adelie_targets),),
    },
    _step_tolerances,
)

_GLMNET_METHODS = _for_one_target(Method("covariance", None, _suits_gram)), Method("naive", None)
_GLMNET_GLM_METHODS = (
    Method("Newton", None, _has_loss(*_LIKELIHOODS)),
    Method("modified.Newton", None, _has_loss("logistic")),
)
GLMNET = Solver(
    "glmnet",
    (os.environ.get("REGCORE_RSCRIPT", "Rscript"), str(Path(__file__).with_name("worker.R"))),
    dict.fromkeys(("enet", "cv", "ridge"), _GLMNET_METHODS)
    | dict.fromkeys(("glm", "glm-cv"), _GLMNET_GLM_METHODS),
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
        "glm": _scikit_learn_glms(glm_adapters.scikit_learn),
        "glm-cv": _scikit_learn_glms(glm_adapters.scikit_learn_cv),
        "multitask": (Method("columns", penalty_adapters.scikit_learn_multitask),),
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
    )
    | {
        "glm": (Method("newton", glm_adapters.skglm, _has_loss("logistic", l1_ratios=(1,))),),
        "group": (Method("blocks", penalty_adapters.skglm_groups),),
        "multitask": (_skglm_ranking("subdiff"),),
        "mcp": (_skglm_ranking("subdiff"), _skglm_ranking("fixpoint")),
        # Its default ranking never lets a feature leave zero.
        "lhalf": (_skglm_ranking("fixpoint"),),
    },
    _gradient_tolerances,
)
# Its LassoCV fails on scikit-learn 1.9.
CELER = Solver(
    "celer",
    _python("celer", "celer"),
    _with_fold_loop(Method("dual", adapters.celer))
    | {
        "group": (Method("dual", penalty_adapters.celer_groups, _has_loss("squared")),),
        "multitask": (Method("dual", penalty_adapters.celer_multitask),),
    },
    _gap_tolerances,
)

GLUM = Solver(
    "glum",
    _python("glum", "glum"),
    _glm_methods(Method("irls", glm_adapters.glum, _has_loss("logistic", "poisson"))),
    _gap_tolerances,
)
# It penalises the intercept, and the less so the larger the constant column that stands for it.
LIBLINEAR = Solver(
    "liblinear",
    _python("liblinear", "sklearn"),
    {
        "glm": tuple(
            Method(
                f"{'dual' if dual else 'primal'}, constant {constant}",
                partial(glm_adapters.liblinear, dual=dual, constant=constant),
                _has_loss("logistic", "squared_hinge", l1_ratios=(0,) if dual else (0, 1)),
            )
            for dual in (False, True)
            for constant in (1, 10, 100)
        )
    },
    lambda work: _powers_of_ten(0, 12),
    threads=(1,),
)
SORTEDL1 = Solver(
    "sortedl1",
    # It takes half of the threads that OpenMP offers when it is loaded.
    ("env", "OMP_NUM_THREADS=4", *_python("sortedl1", "sortedl1")),
    {
        "slope": tuple(
            Method(name, partial(penalty_adapters.sortedl1, sweeps=name))
            for name in ("permuted", "cyclical")
        )
    },
    _gap_tolerances,
)

# The usually quick ones come first, so that the slow ones are cut off early.
PEERS = ADELIE, GLMNET, SCIKIT_LEARN, SKGLM, CELER, GLUM, LIBLINEAR, SORTEDL1
SOLVERS = {solver.name: solver for solver in (FLOOR, REGCORE, *PEERS)}
