"""The calls for the penalties beyond the elastic net; bench.adapters states the convention.

adelie's are with its others, as it treats a lone feature as a group of one.
"""

from typing import Any

import numpy as np

from bench.adapters import UNLIMITED, Centred, Result
from bench.exchange import Answer
from bench.penalty_reference import (
    GROUP_SIZE,
    MCP_GAMMA,
    group_bounds,
    group_weights,
    slope_weights,
)
from bench.workloads import Workload


def regcore_keywords(work: Workload) -> dict[str, Any]:
    """For rc.path(work.X, work.y, work.alphas, **keywords), or rc.solve at one alpha."""
    from regcore import penalties

    n_features = work.X.shape[1]
    penalty = {
        "group": lambda: penalties.GroupL2(np.arange(n_features) // GROUP_SIZE),
        "multitask": lambda: penalties.L21(),
        "slope": lambda: penalties.SLOPE(slope_weights(n_features)),
        "mcp": lambda: penalties.MCP(MCP_GAMMA),
        "lhalf": lambda: penalties.Lq(0.5),
    }[work.task]()
    return {"loss": work.loss, "penalty": penalty}


def regcore(work: Workload, tol: None = None, threads: None = None) -> Result:
    import regcore as rc

    if work.is_path:
        path = rc.path(work.X, work.y, work.alphas, **regcore_keywords(work))
        return lambda: Answer(path.coefs, path.intercepts)
    fit = rc.solve(work.X, work.y, work.alphas[0], **regcore_keywords(work))
    return lambda: Answer(fit.coef, fit.intercept)


def _by_alpha(data: Centred, coefs: np.ndarray) -> Result:
    """For a path whose last axis is alpha."""
    return lambda: data.with_intercepts(np.moveaxis(coefs, -1, 0))


def scikit_learn_multitask(work: Workload, tol: float, threads: int) -> Result:
    from sklearn.linear_model import lasso_path

    data = Centred(work)
    settings = {"precompute": False, "copy_X": False, "tol": tol, "max_iter": UNLIMITED}
    return _by_alpha(data, lasso_path(data.X, data.y, alphas=work.alphas, **settings)[1])


def celer_multitask(work: Workload, tol: float, threads: int) -> Result:
    # Its MultiTaskLasso, which makes this call, fails on scikit-learn 1.9.
    from celer.homotopy import mtl_path

    data = Centred(work)
    return _by_alpha(data, mtl_path(data.X, data.y, alphas=work.alphas, tol=tol, max_iter=1000)[1])


def celer_groups(work: Workload, tol: float, threads: int) -> Result:
    from celer import celer_path

    data, n_features = Centred(work), work.X.shape[1]
    _, coefs, _ = celer_path(
        data.X,
        data.y,
        "grouplasso",
        alphas=work.alphas,
        groups=np.diff(group_bounds(n_features)).tolist(),
        weights=group_weights(n_features),
        tol=tol,
        max_iter=1000,
        prune=True,
    )
    return _by_alpha(data, coefs)


def skglm_path(work: Workload, tol: float, threads: int, *, ranking: str = "subdiff") -> Result:
    """Its warm-started path, on centred data so that it need not update an intercept."""
    from skglm import datafits, penalties, solvers

    solver, loss, penalty = {
        "multitask": (solvers.MultiTaskBCD, datafits.QuadraticMultiTask(), penalties.L2_1(1.0)),
        "mcp": (solvers.AndersonCD, datafits.Quadratic(), penalties.MCPenalty(1.0, MCP_GAMMA)),
        "lhalf": (solvers.AndersonCD, datafits.Quadratic(), penalties.L0_5(1.0)),
    }[work.task]
    data = Centred(work)
    path = solver(tol=tol, max_iter=1000, ws_strategy=ranking, fit_intercept=False).path
    return _by_alpha(data, path(data.X, data.y, loss, penalty, work.alphas)[1])


def skglm_groups(work: Workload, tol: float, threads: int) -> Result:
    """Its group solvers have no path, so this warm-starts them."""
    from skglm import datafits, penalties, solvers

    n_features = work.X.shape[1]
    groups = group_bounds(n_features).astype(np.int32), np.arange(n_features, dtype=np.int32)
    solver, loss, y = solvers.GroupBCD, datafits.QuadraticGroup, work.y
    if work.loss == "logistic":
        solver, loss, y = solvers.GroupProxNewton, datafits.LogisticGroup, 2 * work.y - 1
    solve = solver(tol=tol, max_iter=1000, fit_intercept=True).solve
    X, rows = np.asfortranarray(work.X), []
    # It updates both in place.
    w, fitted = np.zeros(n_features + 1), np.zeros(len(y))
    for alpha in work.alphas:
        penalty = penalties.WeightedGroupL2(alpha, group_weights(n_features), *groups)
        rows.append(solve(X, y, loss(*groups), penalty, w, fitted)[0].copy())
    return lambda: Answer(np.array(rows)[:, :-1], np.array(rows)[:, -1])


def sortedl1(work: Workload, tol: float, threads: int, *, sweeps: str) -> Result:
    from sortedl1 import Slope

    n_features = work.X.shape[1]
    model = Slope(
        slope_weights(n_features),
        work.alphas[-1],
        centering="none",
        scaling="none",
        tol=tol,
        max_iter=UNLIMITED,
        hybrid_cd_type=sweeps,
    )
    if not work.is_path:
        model.fit(work.X, work.y)
        return lambda: Answer(model.coef_, model.intercept_)
    whole_grid = {"tol_dev_change": 0.0, "tol_dev_ratio": 1.0, "max_clusters": n_features + 1}
    path = model.path(work.X, work.y, work.alphas, **whole_grid)
    return lambda: Answer(path.coefs.T, path.intercepts)
