"""Choosing alpha by cross-validation."""

from regcore.selection._api import cross_validate
from regcore.selection._result import CrossValidation

__all__ = ["CrossValidation", "cross_validate"]
