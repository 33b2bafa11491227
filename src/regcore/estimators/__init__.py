"""Drop-in replacements for scikit-learn's estimators and path functions."""

from regcore.estimators._elastic_net import ElasticNet, Lasso
from regcore.estimators._elastic_net_cv import ElasticNetCV, LassoCV
from regcore.estimators._paths import enet_path, lasso_path
from regcore.estimators._ridge import Ridge, RidgeCV

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "Ridge",
    "RidgeCV",
    "enet_path",
    "lasso_path",
]
