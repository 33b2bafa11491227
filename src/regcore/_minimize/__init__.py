"""Penalties and balls for any smooth function."""

from regcore._minimize._api import minimize

__all__ = ["minimize"]
