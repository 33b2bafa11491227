"""Drop-in replacements for scikit-learn's estimators and path functions."""

from regcore.estimators._bayesian import BayesianRidge
from regcore.estimators._best_subset import BestSubset
from regcore.estimators._elastic_net import ElasticNet, Lasso
from regcore.estimators._elastic_net_cv import ElasticNetCV, LassoCV
from regcore.estimators._glm import GammaRegressor, PoissonRegressor, TweedieRegressor
from regcore.estimators._group_lasso import GroupLasso, GroupLassoCV
from regcore.estimators._legendre import LegendreFeatures
from regcore.estimators._logistic import LogisticRegression
from regcore.estimators._logistic_cv import LogisticRegressionCV
from regcore.estimators._mlp import MLPClassifier, MLPRegressor
from regcore.estimators._multi_task import (
    MultiTaskElasticNet,
    MultiTaskElasticNetCV,
    MultiTaskLasso,
    MultiTaskLassoCV,
)
from regcore.estimators._paths import enet_path, lasso_path
from regcore.estimators._regularized import RegularizedClassifier, RegularizedRegressor
from regcore.estimators._ridge import Ridge, RidgeCV
from regcore.estimators._soft_impute import SoftImpute
from regcore.estimators._svc import LinearSVC

__all__ = [
    "BayesianRidge",
    "BestSubset",
    "ElasticNet",
    "ElasticNetCV",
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
    "PoissonRegressor",
    "RegularizedClassifier",
    "RegularizedRegressor",
    "Ridge",
    "RidgeCV",
    "SoftImpute",
    "TweedieRegressor",
    "enet_path",
    "lasso_path",
]
