"""Predictions and scores, from models that have the same parameters in both libraries."""

from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model, neural_network, svm

import regcore as rc
from bench.sweep import fits
from bench.sweep.contest import STORAGES, Call, Contest
from bench.sweep.samples import Sample

# A prediction's time does not depend on how well the model was fitted.
FITTED_ROWS, EPOCHS = 90, 3


def _twins(name: str, loss: str, sample: Sample) -> tuple[Any, Any]:
    X, y = sample.X[:FITTED_ROWS], sample.y(loss)[:FITTED_ROWS]
    library = next(each for each in (linear_model, svm, neural_network) if hasattr(each, name))
    parameters = {"max_iter": 1} if library is neural_network else {}
    parameters |= {"alpha": 5 * sample.alpha()} if name == "Lasso" else {}
    ours, theirs = (getattr(each, name)(**parameters).fit(X, y) for each in (rc, library))
    for attribute in "coef_", "intercept_", "coefs_", "intercepts_":
        if hasattr(theirs, attribute):
            own = getattr(theirs, attribute)
            value = getattr(ours, attribute)
            # On float32 data, scikit-learn keeps float32 coefficients.
            dtype = own[0].dtype if isinstance(own, list) else np.asarray(own).dtype
            setattr(theirs, attribute, value if isinstance(own, list) else np.asarray(value, dtype))
    return ours, theirs


def _use(name: str, method: str, loss: str, sample: Sample) -> Contest:
    ours, theirs = (getattr(each, method) for each in _twins(name, loss, sample))
    data = (sample.X, sample.y(loss)) if method == "score" else (sample.X,)
    peers = {"scikit-learn": lambda _: theirs(*data)}
    return Contest(partial(ours, *data), peers, values=np.asarray)


def _deviations(sample: Sample) -> Contest:
    """Its own `sigma_` is the peer's, so these are not compared."""
    ours, theirs = _twins("BayesianRidge", "squared", sample)
    peers = {"scikit-learn": lambda _: theirs.predict(sample.X, return_std=True)}
    return Contest(partial(ours.predict, sample.X, return_std=True), peers)


def _fit_predict(sample: Sample) -> Contest:
    X, y = sample.X[:FITTED_ROWS], sample.y()[:FITTED_ROWS]
    peers = _use("Lasso", "predict", "squared", sample).peers
    ours = partial(rc.solve(X, y, 5 * sample.alpha()).predict, sample.X)
    return Contest(ours, peers, values=np.asarray)


def _path_predict(sample: Sample) -> Contest:
    path = rc.path(sample.X[:FITTED_ROWS], sample.y()[:FITTED_ROWS], eps=0.05)
    model = _twins("Ridge", "targets", sample)[1]
    model.coef_, model.intercept_ = path.coefs.astype(model.coef_.dtype), path.intercepts
    peers = {"scikit-learn": lambda _: model.predict(sample.X)}
    return Contest(partial(path.predict, sample.X), peers, values=np.asarray)


def _network(name: str, loss: str, sample: Sample) -> Contest:
    """The same seed gives both the same start and batches."""
    ours, theirs = (
        partial(getattr(each, name), max_iter=EPOCHS, random_state=0)
        for each in (rc, neural_network)
    )
    return fits.among_estimators(sample, sample.y(loss), ours, {"scikit-learn": theirs})


_PLAIN = "tall", "wide", "sparse"
_METHODS = {
    "Lasso.predict": ("squared", STORAGES),
    "Ridge.predict": ("squared", ()),
    "Ridge.predict-targets": ("targets", STORAGES),
    "Ridge.score": ("squared", ("float32", "pandas")),
    "LogisticRegression.predict": ("logistic", ()),
    "LogisticRegression.predict_proba": ("logistic", ("float32",)),
    "LogisticRegression.predict-classes": ("multinomial", ()),
    "LogisticRegression.predict_proba-classes": ("multinomial", ("float32",)),
    "LogisticRegression.score": ("logistic", ()),
    "LinearSVC.decision_function": ("logistic", ()),
    "PoissonRegressor.predict": ("poisson", ()),
    "PoissonRegressor.score": ("poisson", ()),
    "MLPClassifier.predict": ("multinomial", STORAGES),
    "MLPClassifier.predict_proba": ("multinomial", ("float32",)),
    "MLPRegressor.predict": ("squared", ("float32",)),
}

USES = {
    **{
        call: Call(partial(_use, *call.split("-")[0].split("."), loss), (*_PLAIN, "narrow"), forms)
        for call, (loss, forms) in _METHODS.items()
    },
    "BayesianRidge.predict-std": Call(_deviations, ("tall", "narrow"), ()),
    "Fit.predict": Call(_fit_predict, _PLAIN, ()),
    "Path.predict": Call(_path_predict, _PLAIN, ("fortran", "csc", "float32")),
    "MLPClassifier": Call(
        partial(_network, "MLPClassifier", "multinomial"),
        _PLAIN,
        (*STORAGES, "weights", "grid-search"),
        ("tiny", "usual"),
    ),
    "MLPRegressor": Call(
        partial(_network, "MLPRegressor", "squared"), ("tall", "wide"), ("float32",)
    ),
}
