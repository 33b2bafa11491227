"""Regularised linear models: fast, and each answer with a proof of its accuracy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from regcore import losses, penalties
from regcore._config import __version__, show_config
from regcore._results import Fit, Path

if TYPE_CHECKING:
    from regcore import diagnostics, plot, prox
    from regcore._minimize import minimize
    from regcore._remote._accumulator import Accumulator
    from regcore._shrinkage import james_stein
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
    from regcore.selection import CrossValidation, cross_validate
    from regcore.solvers import basis_pursuit, best_subset, path, solve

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


# These load on first use. So do the estimators, for which scikit-learn takes about a second.
_SUBMODULES = "diagnostics", "plot", "prox"
_HOMES = {
    "Accumulator": "_remote._accumulator",
    "CrossValidation": "selection",
    "basis_pursuit": "solvers",
    "best_subset": "solvers",
    "cross_validate": "selection",
    "james_stein": "_shrinkage",
    "minimize": "_minimize",
    "path": "solvers",
    "solve": "solvers",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'regcore' has no attribute {name!r}")
    # Two threads that entered one of these packages by different modules could deadlock.
    import_module("regcore.solvers")
    import_module("regcore.selection")
    if name in _SUBMODULES:
        return import_module(f"regcore.{name}")
    home = import_module(f"regcore.{_HOMES.get(name, 'estimators')}")
    globals()[name] = value = getattr(home, name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
