"""Drop-in replacements for scikit-learn's estimators and path functions."""

from regcore.estimators._elastic_net import ElasticNet, Lasso
from regcore.estimators._paths import enet_path, lasso_path

__all__ = ["ElasticNet", "Lasso", "enet_path", "lasso_path"]
