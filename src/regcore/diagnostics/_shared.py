"""What the diagnostics share: reading X, and presenting a result."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from regcore._categories import find_levels
from regcore._matrix import read_matrix
from regcore._validation import Floats, as_vector, check_finite, check_labels, labels_of
from regcore.solvers._problem import Problem

_MOST_ROWS_SHOWN = 6


def exported[Class: type](cls: Class) -> Class:
    """Have pickles name the class as `regcore.diagnostics.Name`."""
    cls.__module__ = "regcore.diagnostics"
    return cls


def problem_for(X: Any, mean: ArrayLike = 0.0, **options: Any) -> Problem:
    """A problem whose target is the mean response, for those diagnostics that need one."""
    matrix, names = read_matrix(X, levels := find_levels(X))
    target = as_vector("mean", mean, matrix.shape[0], "rows")
    check_finite("mean", target)
    check_labels("penalty_factor", labels_of(options.get("penalty_factor")), names)
    penalty = options.pop("penalty", "l1")
    problem = Problem(matrix, target, **options).replace(feature_names=names, levels=levels)
    return problem.with_penalty(penalty)


def table(title: str, columns: Mapping[str, Floats]) -> str:
    """Some evenly spaced rows, with their positions."""
    length = len(next(iter(columns.values())))
    lines = [title, f"  {'':5}" + "".join(f"{name:>15}" for name in columns)]
    for i in np.linspace(0, length - 1, min(length, _MOST_ROWS_SHOWN)).round().astype(int):
        lines.append(f"  {i:5}" + "".join(f"{values[i]:15.5g}" for values in columns.values()))
    return "\n".join(lines)
