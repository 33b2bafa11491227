"""Single fits of linear models, judged by their objectives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize, special
from sklearn import linear_model, svm
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import regcore as rc
from bench.adapters import UNLIMITED
from bench.glm_reference import row_losses
from bench.penalty_reference import GROUP_SIZE, PENALTIES, group_bounds, group_weights
from bench.penalty_reference import slope_weights as falling_weights
from bench.sweep.contest import DENSE, EVERY_FORM, STORAGES, Call, Contest, installed
from bench.sweep.samples import Sample
from regcore._threads import default_thread_count as cores

Estimators = dict[str, Callable[..., Any]]
TWEEDIE_POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}
HUBER_DELTA = 0.5
LARGEST_HESSIAN = 3000

celer, glum, sortedl1, abess = map(installed, ("celer", "glum", "sortedl1", "abess"))


def _row_losses(loss: str, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    if loss == "hinge":
        return np.maximum(1 - (2 * y - 1) * eta, 0)
    if loss == "huber":
        return special.huber(HUBER_DELTA, y - eta)
    if loss == "gamma":
        return eta - np.log(y) + y * np.exp(-eta) - 1
    if loss == "tweedie":
        return 2 * np.exp(eta / 2) + 2 * y * np.exp(-eta / 2) - 4 * np.sqrt(y)
    return row_losses("squared" if loss == "targets" else loss, y, eta)


@dataclass(frozen=True)
class Objective:
    """A weighted mean loss plus an elastic net, whose L1 part may be another of PENALTIES."""

    sample: Sample
    loss: str
    l1_ratio: float
    norm: str | None = None

    def of(self, coef: Any, intercept: Any, alpha: float) -> float:
        """In units of the objective at zero coefficients and, for least squares, the mean."""
        y = self.sample.y(self.loss)
        y, w = y.reshape(len(y), -1), np.atleast_2d(coef).astype(float)
        eta = self.sample.plain @ w.T + intercept
        null = np.zeros(eta.shape) + y.mean(axis=0) * (self.loss in ("squared", "targets"))
        loss, unit = (
            np.average(_row_losses(self.loss, y, each).sum(axis=1), weights=self.sample.weights)
            for each in (eta, null)
        )
        w = w * self.sample.scales
        kinked = PENALTIES[self.norm].value(w, alpha) if self.norm else alpha * np.abs(w).sum()
        smooth = alpha * (w**2).sum() / 2
        return (loss + self.l1_ratio * kinked + (1 - self.l1_ratio) * smooth) / unit

    def of_model(self, alpha: float, model: Any) -> float:
        if isinstance(model, rc.Fit):
            return self.of(model.coef, model.intercept, alpha)
        if isinstance(model, Pipeline):
            scaler, model = model
            coef = model.coef_ / scaler.scale_
            return self.of(coef, model.intercept_ - coef @ scaler.mean_ * scaler.with_mean, alpha)
        return self.of(model.coef_, model.intercept_, alpha)


def fit(sample: Sample, model: Any, y: np.ndarray) -> Any:
    """Fit a new estimator in the sample's form. Only regcore's standardise by themselves."""
    parameters = model.get_params() if sample.form in ("standardize", "grid-search") else {}
    if sample.form == "weights":
        return model.fit(sample.X, y, sample_weight=sample.weights)
    if sample.form == "grid-search":
        name = "C" if "C" in parameters else "alpha"
        grid = {name: parameters[name] * np.geomspace(1, 0.1 if name == "C" else 10, 4)}
        model = GridSearchCV(model, grid, n_jobs=cores())
    elif "standardize" in parameters:
        model.standardize = True
    elif sample.form == "standardize":
        model = make_pipeline(StandardScaler(with_mean=not sample.is_sparse), model)
    return model.fit(sample.X, y)


def among_estimators(
    sample: Sample, y: np.ndarray, ours: Callable[[], Any], peers: Estimators, **judge: Any
) -> Contest:
    def by_peer(make: Callable[..., Any], tol: float | None) -> Any:
        return fit(sample, make() if tol is None else make(tol=tol), y)

    calls = {name: partial(by_peer, make) for name, make in peers.items()}
    return Contest(lambda: fit(sample, ours(), y), calls, **judge)


def _contest(
    objective: Objective, alpha: float, ours: Callable[[], Any], peers: Estimators
) -> Contest:
    sample, judge = objective.sample, partial(objective.of_model, alpha)
    return among_estimators(sample, sample.y(objective.loss), ours, peers, objectives=judge)


def scikit_learn(kind: Any, solvers: list[str], **parameters: Any) -> Estimators:
    make = partial(kind, max_iter=UNLIMITED, **parameters)
    return {f"scikit-learn {name}": partial(make, solver=name) for name in solvers}


def descents(sample: Sample, name: str, **parameters: Any) -> Estimators:
    """scikit-learn's coordinate descent, on the columns and where it can on their Gram."""
    make = partial(getattr(linear_model, name), max_iter=UNLIMITED, **parameters)
    if name.startswith("MultiTask"):
        return {"scikit-learn": make}
    peers = {"scikit-learn": partial(make, precompute=False)}
    return peers | (
        {"scikit-learn gram": partial(make, precompute=True)} if sample.suits_gram else {}
    )


def _elastic_net(name: str, l1_ratio: float, sample: Sample) -> Contest:
    loss = "targets" if name.startswith("MultiTask") else "squared"
    alpha = sample.alpha(loss) / l1_ratio
    parameters = {"alpha": alpha} | ({} if l1_ratio == 1 else {"l1_ratio": l1_ratio})
    parameters |= {"positive": True} if sample.form == "bounds" else {}
    peers = descents(sample, name, **parameters)
    if celer and loss == "squared" and sample.form != "weights":
        peers["celer"] = partial(getattr(celer, name), max_iter=1000, **parameters)
    objective = Objective(sample, loss, l1_ratio, "multitask" if loss == "targets" else None)
    return _contest(objective, alpha, partial(getattr(rc, name), **parameters), peers)


def _solve(sample: Sample) -> Contest:
    lasso, y, alpha = _elastic_net("Lasso", 1, sample), sample.y(), sample.alpha()
    ours = partial(rc.solve, sample.X, y, alpha, **keywords(sample))
    return Contest(ours, lasso.peers, lasso.objectives)


def keywords(sample: Sample) -> dict[str, Any]:
    """The sample's form, for regcore's functions."""
    return {
        "sample_weight": sample.weights,
        "bounds": (0, None) if sample.form == "bounds" else None,
        "standardize": sample.form == "standardize",
    }


def _regularized(loss: str, sample: Sample) -> Contest:
    kind = rc.RegularizedRegressor if loss == "squared" else rc.RegularizedClassifier
    plain = _elastic_net("Lasso", 1, sample) if loss == "squared" else _logistic(loss, 1, sample)
    y, alpha = sample.y(loss), sample.alpha(loss)
    return Contest(lambda: fit(sample, kind(alpha=alpha), y), plain.peers, plain.objectives)


def _ridge(loss: str, sample: Sample) -> Contest:
    positive = sample.form == "bounds"
    solvers = ["lbfgs"] if positive else ["cholesky", "sparse_cg", "lsqr"][sample.is_sparse :]
    peers = scikit_learn(linear_model.Ridge, solvers, positive=positive)
    ours = partial(rc.Ridge, positive=positive)
    return _contest(Objective(sample, loss, 0), 1 / sample.plain.shape[0], ours, peers)


def smooth_solvers(sample: Sample, loss: str) -> list[str]:
    n_unknowns = sample.plain.shape[1] * (4 if loss == "multinomial" else 1)
    solvers = ["lbfgs"] + ["newton-cg"] * (loss not in TWEEDIE_POWERS)
    return solvers + ["newton-cholesky"] * (n_unknowns <= LARGEST_HESSIAN)


def liblinear(kind: Any, duals: tuple[bool, ...], **parameters: Any) -> Estimators:
    """It penalises the intercept, and the less so the larger the column that stands for it."""
    return {
        f"scikit-learn liblinear{' dual' * dual}, {constant}": partial(
            kind, dual=dual, intercept_scaling=constant, max_iter=UNLIMITED, **parameters
        )
        for dual in duals
        for constant in (3, 100)
    }


def _glum(sample: Sample, loss: str, alpha: float, l1_ratio: float) -> Estimators:
    def make(tol: float) -> Any:
        family = {"logistic": "binomial", "tweedie": "tweedie(1.5)"}.get(loss, loss)
        return glum.GeneralizedLinearRegressor(
            family=family, alpha=alpha, l1_ratio=l1_ratio, gradient_tol=tol, max_iter=1000
        )

    is_suited = sample.suits_gram and loss != "multinomial" and sample.form != "grid-search"
    return {"glum": make} if glum and is_suited else {}


def _logistic(loss: str, l1_ratio: float, sample: Sample) -> Contest:
    kind, n_rows = linear_model.LogisticRegression, sample.plain.shape[0]
    alpha = sample.alpha(loss) if l1_ratio else 1 / n_rows
    parameters = {"C": 1 / (alpha * n_rows), "l1_ratio": l1_ratio}
    peers = scikit_learn(kind, ["saga"] if l1_ratio else smooth_solvers(sample, loss), **parameters)
    if loss == "logistic":
        duals = (False,) if l1_ratio or sample.suits_gram else (False, True)
        peers |= liblinear(kind, duals, solver="liblinear", **parameters)
    ours = partial(rc.LogisticRegression, **parameters)
    peers |= _glum(sample, loss, alpha, l1_ratio)
    return _contest(Objective(sample, loss, l1_ratio), alpha, ours, peers)


def _svc(loss: str, sample: Sample) -> Contest:
    peers = liblinear(svm.LinearSVC, (True,) if loss == "hinge" else (False, True), loss=loss)
    ours = partial(rc.LinearSVC, loss=loss)
    return _contest(Objective(sample, loss, 0), 1 / sample.plain.shape[0], ours, peers)


def _glm(loss: str, sample: Sample) -> Contest:
    name = f"{loss.title()}Regressor"
    alpha = 1 / sample.plain.shape[0] if sample.is_sparse else 0.03
    parameters = {"alpha": alpha} | ({"power": TWEEDIE_POWERS[loss]} if loss == "tweedie" else {})
    peers = scikit_learn(getattr(linear_model, name), smooth_solvers(sample, loss), **parameters)
    ours = partial(getattr(rc, name), **parameters)
    peers |= _glum(sample, loss, alpha, 0)
    return _contest(Objective(sample, loss, 0), alpha, ours, peers)


def _huber(sample: Sample) -> Contest:
    """scikit-learn's also fits a scale, so the peer is its optimiser on this objective."""
    X, y, objective = sample.X, sample.y(), Objective(sample, "huber", 0)
    alpha = 1 / len(y) if sample.is_sparse else 0.03

    def value_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        w = point[:-1]
        residual = X @ w + point[-1] - y
        slopes = residual.clip(-HUBER_DELTA, HUBER_DELTA) / len(y)
        value = special.huber(HUBER_DELTA, residual).mean() + alpha * w @ w / 2
        return value, np.append(slopes @ X + alpha * w, slopes.sum())

    def by_scipy(tol: float) -> tuple[np.ndarray, float]:
        start, options = np.zeros(X.shape[1] + 1), {"gtol": tol, "ftol": 0}
        x = optimize.minimize(value_and_gradient, start, (), "L-BFGS-B", True, options=options).x
        return x[:-1], x[-1]

    def ours() -> tuple[np.ndarray, float]:
        found = rc.solve(X, y, alpha, loss=rc.losses.Huber(HUBER_DELTA), penalty="l2")
        return found.coef, found.intercept

    return Contest(ours, {"SciPy L-BFGS": by_scipy}, lambda pair: objective.of(*pair, alpha))


def group_alpha(sample: Sample, norm: str = "group") -> float:
    y = sample.y()
    return sample.depth * PENALTIES[norm].alpha_max((y - y.mean()) @ sample.plain / len(y))


def celer_groups(sample: Sample) -> dict[str, Any]:
    n_features = sample.plain.shape[1]
    sizes = np.diff(group_bounds(n_features)).tolist()
    return {"groups": sizes, "weights": group_weights(n_features), "max_iter": 1000}


def _group_lasso(sample: Sample) -> Contest:
    alpha, groups = group_alpha(sample), np.arange(sample.plain.shape[1]) // GROUP_SIZE
    peers = celer and {"celer": partial(celer.GroupLasso, alpha=alpha, **celer_groups(sample))}
    ours = partial(rc.GroupLasso, alpha, groups=groups)
    return _contest(Objective(sample, "squared", 1, "group"), alpha, ours, peers or {})


def _slope(sample: Sample) -> Contest:
    alpha, weights = group_alpha(sample, "slope"), falling_weights(sample.plain.shape[1])
    settings = {"centering": "none", "scaling": "none", "max_iter": UNLIMITED}
    peers = sortedl1 and {"sortedl1": partial(sortedl1.Slope, weights, alpha, **settings)}
    ours = partial(rc.RegularizedRegressor, penalty=rc.penalties.SLOPE(weights), alpha=alpha)
    return _contest(Objective(sample, "squared", 1, "slope"), alpha, ours, peers or {})


def _best_subset(sample: Sample) -> Contest:
    """The search alone, with no proof. abess has no tolerance, and is excused a worse subset."""
    k = min(10, sample.plain.shape[1] // 2)
    peers = abess and {"abess": lambda: abess.LinearRegression(support_size=k, thread=cores())}
    return among_estimators(
        sample, sample.y(), partial(rc.BestSubset, k, time_limit=0), peers or {}
    )


_SEARCHED = *EVERY_FORM, "grid-search"
_UNBOUNDED = *STORAGES, "weights", "standardize"
_PLAIN_SHAPES = "tall", "wide", "sparse"

FITS = {
    "Lasso": Call(partial(_elastic_net, "Lasso", 1), forms=_SEARCHED),
    "ElasticNet": Call(partial(_elastic_net, "ElasticNet", 0.3), forms=()),
    "solve": Call(_solve, _PLAIN_SHAPES, ("weights", "bounds", "standardize")),
    "RegularizedRegressor": Call(partial(_regularized, "squared"), _PLAIN_SHAPES, ()),
    "RegularizedClassifier": Call(partial(_regularized, "logistic"), _PLAIN_SHAPES, ()),
    "MultiTaskLasso": Call(partial(_elastic_net, "MultiTaskLasso", 1), DENSE),
    "MultiTaskElasticNet": Call(partial(_elastic_net, "MultiTaskElasticNet", 0.3), DENSE, ()),
    "Ridge": Call(partial(_ridge, "squared"), forms=_SEARCHED),
    "Ridge-targets": Call(partial(_ridge, "targets"), forms=()),
    "LogisticRegression": Call(
        partial(_logistic, "logistic", 0), forms=(*_UNBOUNDED, "grid-search")
    ),
    "LogisticRegression-l1": Call(partial(_logistic, "logistic", 1), forms=_UNBOUNDED),
    "LogisticRegression-classes": Call(partial(_logistic, "multinomial", 0)),
    "LogisticRegression-classes-l1": Call(partial(_logistic, "multinomial", 1), _PLAIN_SHAPES, ()),
    "LinearSVC": Call(partial(_svc, "squared_hinge"), forms=(*_UNBOUNDED, "grid-search")),
    "LinearSVC-hinge": Call(partial(_svc, "hinge"), _PLAIN_SHAPES, ()),
    "PoissonRegressor": Call(partial(_glm, "poisson"), forms=(*_UNBOUNDED, "grid-search")),
    "GammaRegressor": Call(partial(_glm, "gamma"), forms=()),
    "TweedieRegressor": Call(partial(_glm, "tweedie"), _PLAIN_SHAPES, ()),
    "solve-huber": Call(_huber, _PLAIN_SHAPES, ()),
    "GroupLasso": Call(_group_lasso, _PLAIN_SHAPES, ("fortran", "csc", "float32")),
    "RegularizedRegressor-slope": Call(_slope, ("tall", "wide"), ()),
    "BestSubset": Call(_best_subset, ("tall", "wide"), ("fortran", "float32")),
}
