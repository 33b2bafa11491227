"""The call that a user makes to Ridge or RidgeCV; bench.adapters states the convention."""

from typing import Any

import numpy as np

from bench.adapters import UNLIMITED, Result
from bench.exchange import Answer
from bench.workloads import Workload


def _alphas(work: Workload) -> np.ndarray:
    # These estimators sum the loss over the rows.
    return work.alphas * len(work.y)


def _fit(library: Any, work: Workload, **parameters: Any) -> Result:
    model = library.Ridge(_alphas(work)[0], **parameters).fit(work.X, work.y)
    return lambda: Answer(model.coef_, model.intercept_)


def _leave_one_out(library: Any, work: Workload, **parameters: Any) -> Result:
    alphas = _alphas(work)
    model = library.RidgeCV(alphas, **parameters).fit(work.X, work.y)
    return lambda: Answer(
        model.coef_, model.intercept_, -model.best_score_, np.flatnonzero(alphas == model.alpha_)
    )


def regcore(work: Workload, tol: None = None, threads: None = None) -> Result:
    import regcore as rc

    return _fit(rc, work)


def regcore_loo(work: Workload, tol: None = None, threads: None = None) -> Result:
    import regcore as rc

    return _leave_one_out(rc, work)


def scikit_learn(work: Workload, tol: float | None, threads: int, *, solver: str) -> Result:
    from sklearn import linear_model

    stopping = {} if tol is None else {"tol": tol, "max_iter": UNLIMITED}
    return _fit(linear_model, work, solver=solver, **stopping)


def scikit_learn_loo(work: Workload, tol: None, threads: int, *, gcv_mode: str) -> Result:
    from sklearn import linear_model

    return _leave_one_out(linear_model, work, gcv_mode=gcv_mode)
