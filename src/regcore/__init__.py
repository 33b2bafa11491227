"""Regularised linear models: fast, and each answer with a proof of its accuracy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from regcore import diagnostics, losses, penalties, prox
from regcore._config import __version__, show_config
from regcore._minimize import minimize
from regcore._remote._accumulator import Accumulator
from regcore._results import Fit, Path
from regcore._shrinkage import james_stein
from regcore.selection import CrossValidation, cross_validate
from regcore.solvers import basis_pursuit, best_subset, path, solve

if TYPE_CHECKING:
    from regcore import plot
    from regcore.estimators import (
        BayesianRidge,
        BestSubset,
        ElasticNet,
        ElasticNetCV,
        GammaRegressor,
        GroupLasso,
        GroupLassoCV,
        Lasso,
        LassoCV,
        LegendreFeatures,
        LinearSVC,
        LogisticRegression,
        LogisticRegressionCV,
        MLPClassifier,
        MLPRegressor,
        MultiTaskElasticNet,
        MultiTaskElasticNetCV,
        MultiTaskLasso,
        MultiTaskLassoCV,
        PoissonRegressor,
        RegularizedClassifier,
        RegularizedRegressor,
        Ridge,
        RidgeCV,
        SoftImpute,
        TweedieRegressor,
        enet_path,
        lasso_path,
    )

__all__ = [
    "Accumulator",
    "BayesianRidge",
    "BestSubset",
    "CrossValidation",
    "ElasticNet",
    "ElasticNetCV",
    "Fit",
    "GammaRegressor",
    "GroupLasso",
    "GroupLassoCV",
    "Lasso",
    "LassoCV",
    "LegendreFeatures",
    "LinearSVC",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MLPClassifier",
    "MLPRegressor",
    "MultiTaskElasticNet",
    "MultiTaskElasticNetCV",
    "MultiTaskLasso",
    "MultiTaskLassoCV",
    "Path",
    "PoissonRegressor",
    "RegularizedClassifier",
    "RegularizedRegressor",
    "Ridge",
    "RidgeCV",
    "SoftImpute",
    "TweedieRegressor",
    "__version__",
    "basis_pursuit",
    "best_subset",
    "cross_validate",
    "diagnostics",
    "enet_path",
    "james_stein",
    "lasso_path",
    "losses",
    "minimize",
    "path",
    "penalties",
    "plot",
    "prox",
    "show_config",
    "solve",
]


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("regcore.plot")
    # The estimators load on first use, because importing scikit-learn takes about a second.
    if name not in __all__:
        raise AttributeError(f"module 'regcore' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module("regcore.estimators"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
