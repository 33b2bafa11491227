"""The call that a user makes to fit a classifier or GLM; bench.adapters states the convention."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from bench.adapters import UNLIMITED, Result, adelie_answer, adelie_settings
from bench.exchange import Answer
from bench.workloads import Workload


def _Cs(work: Workload) -> np.ndarray:
    return 1 / (work.alphas * len(work.y))


def _along(model: Any, name: str, values: Iterable[float], fit: Callable[[], Any]) -> Result:
    """One estimator, refitted at each value of a parameter."""
    coefs, intercepts = [], []
    for value in values:
        setattr(model, name, value)
        fit()
        coefs.append(np.copy(model.coef_))
        intercepts.append(np.copy(model.intercept_))
    return lambda: Answer(np.vstack(coefs), np.hstack(intercepts))


def _held_out(model: Any) -> Result:
    # The refit is at one C, for which the tolerance was not chosen.
    nothing = np.empty(0)
    return lambda: Answer(nothing, nothing, -model.scores_[:, 0].T, positions=nothing)


def regcore(work: Workload, tol: None = None, threads: None = None) -> Result:
    import regcore as rc

    if work.is_path:
        penalty = rc.penalties.L1L2(work.l1_ratio)
        path = rc.path(work.X, work.y, work.alphas, loss=work.loss, penalty=penalty)
        return lambda: Answer(path.coefs, path.intercepts)
    if work.loss == "poisson":
        model = rc.PoissonRegressor(alpha=work.alphas[0]).fit(work.X, work.y, offset=work.offset)
    elif work.loss == "squared_hinge":
        model = rc.LinearSVC(C=_Cs(work)[0]).fit(work.X, work.y)
    else:
        model = rc.LogisticRegression(C=_Cs(work)[0], l1_ratio=work.l1_ratio).fit(work.X, work.y)
    return lambda: Answer(model.coef_, model.intercept_)


def regcore_cv(work: Workload, tol: None = None, threads: None = None) -> Result:
    import regcore as rc

    return _held_out(rc.LogisticRegressionCV(Cs=_Cs(work), cv=work.folds).fit(work.X, work.y))


def scikit_learn(work: Workload, tol: float, threads: int, *, solver: str) -> Result:
    from sklearn import linear_model

    settings = {"solver": solver, "tol": tol, "max_iter": UNLIMITED, "warm_start": True}
    if work.loss != "poisson":
        model = linear_model.LogisticRegression(l1_ratio=work.l1_ratio, **settings)
        return _along(model, "C", _Cs(work), lambda: model.fit(work.X, work.y))
    # It has no offset; rates weighted by their exposure have the same likelihood.
    model, exposure = linear_model.PoissonRegressor(**settings), np.exp(work.offset)
    alphas = work.alphas / exposure.mean()
    return _along(model, "alpha", alphas, lambda: model.fit(work.X, work.y / exposure, exposure))


def scikit_learn_cv(
    work: Workload, tol: float, threads: int, *, solver: str, jobs: int = 1
) -> Result:
    from joblib import parallel_config
    from sklearn.linear_model import LogisticRegressionCV

    model = LogisticRegressionCV(
        Cs=_Cs(work),
        l1_ratios=(work.l1_ratio,),
        cv=work.folds,
        scoring="neg_log_loss",
        solver=solver,
        tol=tol,
        max_iter=UNLIMITED,
        n_jobs=jobs,
        use_legacy_attributes=False,
    )
    # Forked jobs start at once, where its default ones would import everything anew.
    with parallel_config("multiprocessing"):
        return _held_out(model.fit(work.X, work.y))


def liblinear(work: Workload, tol: float, threads: int, *, dual: bool, constant: float) -> Result:
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import LinearSVC

    settings = {"dual": dual, "intercept_scaling": constant, "tol": tol, "max_iter": UNLIMITED}
    model = LinearSVC(**settings)
    if work.loss == "logistic":
        model = LogisticRegression(solver="liblinear", l1_ratio=work.l1_ratio, **settings)
    return _along(model, "C", _Cs(work), lambda: model.fit(work.X, work.y))


def skglm(work: Workload, tol: float, threads: int) -> Result:
    from skglm import datafits, penalties, solvers

    solver, signs = solvers.ProxNewton(tol=tol, max_iter=1000), 2 * work.y - 1
    X = work.X if work.is_sparse else np.asfortranarray(work.X)
    w, rows = np.zeros(X.shape[1] + 1), []
    for alpha in work.alphas:
        fitted = X @ w[:-1] + w[-1]
        w = solver.solve(X, signs, datafits.Logistic(), penalties.L1(alpha), w.copy(), fitted)[0]
        rows.append(w)
    return lambda: Answer(np.array(rows)[:, :-1], np.array(rows)[:, -1])


def glum(work: Workload, tol: float, threads: int) -> Result:
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family="binomial" if work.loss == "logistic" else work.loss,
        alpha=list(work.alphas) if work.is_path else work.alphas[0],
        alpha_search=work.is_path,
        l1_ratio=work.l1_ratio,
        gradient_tol=tol,
        max_iter=1000,
    ).fit(work.X, work.y, offset=work.offset)
    if work.is_path:
        return lambda: Answer(model.coef_path_, model.intercept_path_)
    return lambda: Answer(model.coef_, model.intercept_)


def adelie(work: Workload, tol: float, threads: int) -> Result:
    import adelie as ad

    X = ad.matrix.sparse(work.X, n_threads=threads) if work.is_sparse else np.asfortranarray(work.X)
    settings, count = adelie_settings(work, tol, threads), work.n_outputs
    if work.loss == "multinomial":
        loss = ad.glm.multinomial(np.eye(count)[work.y.astype(int)])
        # Its loss is divided by the number of classes.
        settings["penalty"] = np.full(work.X.shape[1], 1 / count)
    else:
        loss = (ad.glm.binomial if work.loss == "logistic" else ad.glm.poisson)(work.y)
    state = ad.grpnet(X, loss, offsets=work.offset, irls_tol=tol, **settings)
    return lambda: adelie_answer(work, state)
