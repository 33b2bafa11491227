"""Paths, and the calls that choose their own penalty."""

from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from joblib import parallel_config
from sklearn import linear_model
from sklearn.model_selection import KFold

import regcore as rc
from bench.adapters import UNLIMITED
from bench.penalty_reference import GROUP_SIZE
from bench.sweep import fits
from bench.sweep.contest import DENSE, EVERY_FORM, STORAGES, Call, Contest
from bench.sweep.fits import Objective, among_estimators, celer, cores
from bench.sweep.samples import Sample
from bench.workloads import PATH_LENGTH

FOLDS = KFold(5)


def _grid(sample: Sample, last: float) -> np.ndarray:
    return np.geomspace(last / sample.depth, last, PATH_LENGTH)


def _path(name: str, l1_ratio: float, sample: Sample) -> Contest:
    """With no intercept, as scikit-learn's has none."""
    X, y, alphas = sample.X, sample.y(), _grid(sample, sample.alpha() / l1_ratio)
    objective = Objective(sample, "squared", l1_ratio)
    settings = {"alphas": alphas, "positive": sample.form == "bounds"}

    def ours() -> np.ndarray:
        if name == "path":
            return rc.path(X, y, alphas, fit_intercept=False).coefs.T
        return getattr(rc, name)(
            X, y, **settings, **{"l1_ratio": l1_ratio} if l1_ratio < 1 else {}
        )[1]

    def by_scikit_learn(gram: bool, tol: float) -> np.ndarray:
        stopping = {"tol": tol, "max_iter": UNLIMITED}
        return linear_model.enet_path(
            X, y, l1_ratio=l1_ratio, precompute=gram, **settings, **stopping
        )[1]

    def objectives(coefs: np.ndarray) -> list[float]:
        return [objective.of(coefs[:, k], 0, alphas[k]) for k in range(0, PATH_LENGTH, 9)]

    peers = {
        f"scikit-learn{' gram' * sample.suits_gram}": partial(by_scikit_learn, sample.suits_gram)
    }
    return Contest(ours, peers, objectives)


def _elastic_net_cv(name: str, l1_ratio: float, sample: Sample) -> Contest:
    loss = "targets" if name.startswith("MultiTask") else "squared"
    parameters = {"alphas": _grid(sample, sample.alpha(loss) / l1_ratio), "cv": FOLDS}
    parameters |= {} if l1_ratio == 1 else {"l1_ratio": l1_ratio}
    parameters |= {"positive": True} if sample.form == "bounds" else {}
    peers = {
        peer: lambda tol, make=make: make(tol=tol, n_jobs=cores())
        for peer, make in fits.descents(sample, name, **parameters).items()
    }
    return among_estimators(sample, sample.y(loss), partial(getattr(rc, name), **parameters), peers)


def _cross_validate(sample: Sample) -> Contest:
    alphas = _grid(sample, sample.alpha())
    ours = partial(rc.cross_validate, sample.X, sample.y(), alphas, cv=FOLDS)
    return Contest(ours, _elastic_net_cv("LassoCV", 1, sample).peers)


def _group_lasso_cv(sample: Sample) -> Contest:
    """celer's own class fails on scikit-learn 1.9, so this is its path on each training set."""
    X, y, alphas = sample.X, sample.y(), _grid(sample, fits.group_alpha(sample))
    groups = np.arange(X.shape[1]) // GROUP_SIZE

    def by_celer(tol: float) -> None:
        for rows, _ in FOLDS.split(X):
            centred = np.subtract(X[rows], X[rows].mean(axis=0), order="F")
            settings = {"alphas": alphas, "tol": tol, "prune": True, **fits.celer_groups(sample)}
            celer.celer_path(centred, y[rows] - y[rows].mean(), "grouplasso", **settings)

    model = rc.GroupLassoCV(groups=groups, alphas=alphas, cv=FOLDS)
    return Contest(partial(model.fit, X, y), {"celer": by_celer} if celer else {})


def _logistic_cv(loss: str, sample: Sample) -> Contest:
    y, parameters = sample.y(loss), {"Cs": np.geomspace(1e-3, 1, 10), "cv": FOLDS}
    new_defaults = {"l1_ratios": (0,), "scoring": "neg_log_loss", "use_legacy_attributes": False}
    solvers = fits.smooth_solvers(sample, loss)
    makers = fits.scikit_learn(
        linear_model.LogisticRegressionCV, solvers, **parameters, **new_defaults
    )

    def by_peer(make: Any, tol: float) -> Any:
        # Forked jobs start at once, where its default ones would import everything anew.
        with parallel_config("multiprocessing"):
            return fits.fit(
                sample, make(tol=tol, n_jobs=1 if sample.size == "tiny" else cores()), y
            )

    peers = {name: partial(by_peer, make) for name, make in makers.items()}
    return Contest(lambda: fits.fit(sample, rc.LogisticRegressionCV(**parameters), y), peers)


def _ridge_cv(sample: Sample, loss: str = "squared", **parameters: Any) -> Contest:
    peers = {"scikit-learn": partial(linear_model.RidgeCV, **parameters)}
    # By folds, it iterates on sparse data to a loose tolerance.
    judge = {} if "cv" in parameters else {"values": attrgetter("best_score_")}
    ours = partial(rc.RidgeCV, **parameters)
    return among_estimators(sample, sample.y(loss), ours, peers, **judge)


def _bayesian_ridge(sample: Sample) -> Contest:
    """The peer keeps its default tolerance, a thousand times looser."""
    peers = {"scikit-learn": linear_model.BayesianRidge}
    return among_estimators(sample, sample.y(), rc.BayesianRidge, peers)


_PLAIN = "tall", "wide", "sparse"
_WEIGHTED = *STORAGES, "weights"
_DECOMPOSED = *DENSE, "few-documents"

SEARCHES = {
    "lasso_path": Call(partial(_path, "lasso_path", 1), forms=(*STORAGES, "bounds")),
    "enet_path": Call(partial(_path, "enet_path", 0.3), _PLAIN, ()),
    "path": Call(partial(_path, "path", 1), _PLAIN, ()),
    "LassoCV": Call(partial(_elastic_net_cv, "LassoCV", 1), forms=EVERY_FORM, repeats="Lasso"),
    "ElasticNetCV": Call(
        partial(_elastic_net_cv, "ElasticNetCV", 0.3), _PLAIN, (), repeats="ElasticNet"
    ),
    "cross_validate": Call(_cross_validate, _PLAIN, (), repeats="Lasso"),
    **{
        f"{name}CV": Call(
            partial(_elastic_net_cv, f"{name}CV", l1_ratio), _PLAIN[:2], (), repeats=name
        )
        for name, l1_ratio in (("MultiTaskLasso", 1), ("MultiTaskElasticNet", 0.3))
    },
    "GroupLassoCV": Call(_group_lasso_cv, _PLAIN[:2], (), repeats="GroupLasso"),
    "LogisticRegressionCV": Call(
        partial(_logistic_cv, "logistic"),
        (*_PLAIN, "narrow"),
        ("float32", "weights"),
        repeats="LogisticRegression",
    ),
    "LogisticRegressionCV-classes": Call(
        partial(_logistic_cv, "multinomial"),
        _PLAIN,
        (),
        ("tiny", "usual"),
        "LogisticRegression-classes",
    ),
    "RidgeCV": Call(_ridge_cv, _DECOMPOSED, _WEIGHTED),
    "RidgeCV-50-alphas": Call(
        partial(_ridge_cv, alphas=np.geomspace(0.1, 1e5, 50)), _PLAIN[:2], ()
    ),
    "RidgeCV-targets": Call(partial(_ridge_cv, loss="targets"), _PLAIN[:2], ()),
    "RidgeCV-folds": Call(partial(_ridge_cv, cv=FOLDS), _PLAIN, ()),
    "BayesianRidge": Call(_bayesian_ridge, DENSE, _WEIGHTED),
}
