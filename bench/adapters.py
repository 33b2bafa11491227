"""The call that a user of each Python solver makes for an elastic-net fit or path.

An adapter is timed whole, with any centring and conversion that its solver needs. It returns a
function, called off the clock, that gives the answer. Solvers are imported inside their adapters
because no one environment holds them all.
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from bench.exchange import Answer
from bench.penalty_reference import group_bounds
from bench.workloads import Matrix, Workload

Result = Callable[[], Answer]
Adapter = Callable[[Workload, float | None, int | None], Result]

# Only the tolerance may stop a solver.
UNLIMITED = 10**7


class Centred:
    """The data for a solver that fits no intercept; a sparse X is centred by its keywords."""

    def __init__(self, work: Workload, order: Literal["F", "K"] = "F") -> None:
        self.column_means = np.asarray(work.X.mean(axis=0)).ravel()
        self.y_mean = work.y.mean(axis=0)
        self.y = work.y - self.y_mean
        self.X: Matrix = work.X
        self.keywords = {}
        if work.is_sparse:
            self.keywords = {"X_offset": self.column_means, "X_scale": np.ones(work.X.shape[1])}
        else:
            self.X = np.subtract(work.X, self.column_means, order=order)

    def with_intercepts(self, coefs: np.ndarray) -> Answer:
        return Answer(coefs, self.y_mean - coefs @ self.column_means)


def _estimator(library: Any, work: Workload, **parameters: Any) -> Any:
    if work.l1_ratio == 1:
        return library.Lasso(alpha=work.alphas[-1], **parameters)
    return library.ElasticNet(alpha=work.alphas[-1], l1_ratio=work.l1_ratio, **parameters)


def _fit(library: Any, work: Workload, **parameters: Any) -> Result:
    model = _estimator(library, work, **parameters).fit(work.X, work.y)
    return lambda: Answer(model.coef_, model.intercept_)


def floor(work: Workload, tol: None, threads: int) -> Result:
    """No solver: one Gram matrix where that is the method, else one pass over X."""
    X = work.X
    if work.suits_gram:
        _ = X.T @ X
    elif work.is_ridge and not work.is_sparse:
        _ = X @ X.T
    else:
        _ = X.T @ work.y
    return lambda: Answer(np.empty(0), np.empty(0))


def regcore(work: Workload, tol: None = None, threads: None = None) -> Result:
    import regcore as rc

    if not work.is_path:
        return _fit(rc, work)
    path = rc.path(work.X, work.y, alphas=work.alphas, penalty=rc.penalties.L1L2(work.l1_ratio))
    return lambda: Answer(path.coefs, path.intercepts)


def scikit_learn(work: Workload, tol: float, threads: int, *, gram: bool = False) -> Result:
    from sklearn import linear_model

    if not work.is_path:
        return _fit(linear_model, work, precompute=gram, tol=tol, max_iter=UNLIMITED)
    data = Centred(work, order="K" if gram else "F")
    _, coefs, _ = linear_model.enet_path(
        data.X,
        data.y,
        l1_ratio=work.l1_ratio,
        alphas=work.alphas,
        precompute=data.X.T @ data.X if gram else False,
        Xy=data.X.T @ data.y if gram else None,
        # The checks would copy X to Fortran order, which the Gram solver never reads.
        check_input=not gram,
        copy_X=False,
        tol=tol,
        max_iter=UNLIMITED,
        **data.keywords,
    )
    return lambda: data.with_intercepts(coefs.T)


def celer(work: Workload, tol: float, threads: int) -> Result:
    import celer

    settings = {"tol": tol, "max_iter": 1000, "prune": True}
    if not work.is_path:
        return _fit(celer, work, **settings)
    data = Centred(work)
    _, coefs, _ = celer.celer_path(
        data.X,
        data.y,
        "lasso",
        alphas=work.alphas,
        l1_ratio=work.l1_ratio,
        **settings,
        **data.keywords,
    )
    return lambda: data.with_intercepts(coefs.T)


def skglm(work: Workload, tol: float, threads: int) -> Result:
    import skglm

    settings = {"tol": tol, "max_iter": 1000}
    if not work.is_path:
        return _fit(skglm, work, **settings)
    coefs = _estimator(skglm, work, **settings).path(work.X, work.y, work.alphas)[1]
    return lambda: Answer(coefs[:-1].T, coefs[-1])


def skglm_centred(work: Workload, tol: float, threads: int) -> Result:
    """skglm treats the intercept as a coordinate, which is slow on columns with large means."""
    import skglm

    data = Centred(work)
    model = _estimator(skglm, work, tol=tol, max_iter=1000, fit_intercept=False)
    if work.is_path:
        coefs = model.path(data.X, data.y, work.alphas)[1].T
    else:
        coefs = model.fit(data.X, data.y).coef_
    return lambda: data.with_intercepts(coefs)


def adelie_settings(work: Workload, tol: float, threads: int) -> dict[str, Any]:
    return {
        "alpha": work.l1_ratio,
        "groups": group_bounds(work.X.shape[1])[:-1] if work.task == "group" else None,
        "lmda_path": work.alphas,
        "tol": tol,
        "max_iters": UNLIMITED,
        "n_threads": threads,
        "early_exit": False,
        "progress_bar": False,
    }


def adelie_answer(work: Workload, state: Any) -> Answer:
    """For any number of outputs, which it keeps together for each feature."""
    coefs = state.betas.toarray().reshape(-1, work.X.shape[1], work.n_outputs)
    return Answer(coefs.swapaxes(1, 2).reshape(-1, work.X.shape[1]), state.intercepts)


def adelie(work: Workload, tol: float, threads: int, *, order: Literal["F", "K"] = "F") -> Result:
    import adelie as ad

    if work.is_sparse:
        X = ad.matrix.sparse(work.X, n_threads=threads)
    else:
        X = np.asarray(work.X, order=order)
    state = ad.grpnet(X, ad.glm.gaussian(work.y), **adelie_settings(work, tol, threads))
    return lambda: Answer(state.betas, state.intercepts)


def adelie_targets(work: Workload, tol: float, threads: int) -> Result:
    """Ridge or the multi-task lasso: its L1 part ties each feature's targets into a group."""
    import adelie as ad

    # Its loss is the mean over the targets, not their sum.
    penalty = np.full(work.X.shape[1], 1 / work.n_targets)
    settings = adelie_settings(work, tol, threads)
    X, loss = np.asfortranarray(work.X), ad.glm.multigaussian(work.y)
    state = ad.grpnet(X, loss, penalty=penalty, **settings)
    return lambda: adelie_answer(work, state)


def adelie_gram(work: Workload, tol: float, threads: int) -> Result:
    import adelie as ad

    data = Centred(work, order="K")
    n_rows = len(work.y)
    # The transpose of a symmetric matrix is the same matrix in Fortran order.
    gram = (data.X.T @ data.X).T / n_rows
    # This solver never sees y, so its tolerance is absolute.
    settings = adelie_settings(work, tol * work.y.var(), threads)
    # It raises on a pure ridge; this L1 part is far below what the referee can see.
    settings["alpha"] = max(work.l1_ratio, 1e-12)
    state = ad.gaussian_cov(gram, data.X.T @ data.y / n_rows, **settings)
    return lambda: data.with_intercepts(state.betas)
