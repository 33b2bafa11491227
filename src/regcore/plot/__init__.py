"""Pictures of paths, scores and balls. Each function takes `ax`, and returns what it drew on.

matplotlib is imported by the first picture.
"""

from regcore.plot._ball import ball
from regcore.plot._coefficients import path
from regcore.plot._errors import bias_variance, cross_validation
from regcore.plot._training import training

__all__ = ["ball", "bias_variance", "cross_validation", "path", "training"]
