"""Drop-in replacements for scikit-learn's estimators and path functions."""

from regcore.estimators._bayesian import BayesianRidge
from regcore.estimators._elastic_net import ElasticNet, Lasso
from regcore.estimators._elastic_net_cv import ElasticNetCV, LassoCV
from regcore.estimators._legendre import LegendreFeatures
from regcore.estimators._paths import enet_path, lasso_path
from regcore.estimators._ridge import Ridge, RidgeCV

__all__ = [
    "BayesianRidge",
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LegendreFeatures",
    "Ridge",
    "RidgeCV",
    "enet_path",
    "lasso_path",
]
