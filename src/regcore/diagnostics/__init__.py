"""What a penalty does to a problem: its conditioning, shrinkage, generalisation and error."""

from regcore.diagnostics._bias_variance import BiasVariance, bias_variance
from regcore.diagnostics._bound import GeneralizationBound, generalization_bound
from regcore.diagnostics._conditioning import Conditioning, conditioning
from regcore.diagnostics._shrinkage import Shrinkage, shrinkage

__all__ = [
    "BiasVariance",
    "Conditioning",
    "GeneralizationBound",
    "Shrinkage",
    "bias_variance",
    "conditioning",
    "generalization_bound",
    "shrinkage",
]
