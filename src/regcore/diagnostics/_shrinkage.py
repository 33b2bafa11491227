"""How much of least squares ridge keeps along each eigendirection."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from regcore._axes import Axes
from regcore._matrix import Names, check_memory
from regcore._results import Result
from regcore._validation import Floats, as_alphas, as_floats, check_number
from regcore.diagnostics._shared import exported, problem_for, table
from regcore.penalties import Penalty
from regcore.solvers._squared import SquaredRun


@exported
@dataclass(frozen=True, eq=False, repr=False)
class Shrinkage(Result):
    """Ridge along each direction that the data can see. Along any other it keeps nothing.

    Attributes:
        alpha: One, or several from the largest down.
        eigenvalues: Largest first; infinite for a direction that is not penalised.
        directions: (n_directions, n_features), each of unit length, its largest entry positive.
        factors: eigenvalue / (eigenvalue + alpha); with a row for each alpha, if several.
        feature_names: As in `Fit`.
    """

    alpha: float | Floats
    eigenvalues: Floats
    directions: Floats
    factors: Floats
    feature_names: Names

    @property
    def df(self) -> float | Floats:
        """The effective degrees of freedom, without the intercept: the sum of the factors."""
        df: float | Floats = self.factors.sum(axis=-1)
        return df

    def __repr__(self) -> str:
        title = f"Shrinkage along {len(self.eigenvalues)} directions"
        if isinstance(self.alpha, float):
            title += f" at alpha {self.alpha:.4g}: {self.df:.4g} degrees of freedom"
            return table(title, {"eigenvalue": self.eigenvalues, "factor": self.factors})
        columns = {
            "alpha": self.alpha,
            "largest factor": self.factors.max(axis=1, initial=0),
            "least factor": self.factors.min(axis=1, initial=1),
            "df": np.asarray(self.df),
        }
        return table(title, columns)


def shrinkage(
    X: Any,
    alpha: ArrayLike = 1.0,
    *,
    penalty: str | Penalty = "l2",
    sample_weight: ArrayLike | None = None,
    penalty_factor: ArrayLike | None = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    n_threads: int | None = None,
) -> Shrinkage:
    """Ridge's shrinkage factor along each eigendirection, at one alpha or several.

    The directions v solve G v = eigenvalue * Q v, where G is the weighted mean of xx' over the
    centred rows, and the penalty is w'Qw / 2. For plain ridge they are the principal axes, and the
    eigenvalues are the variances along them. With least squares written as a sum of multiples of
    the directions, ridge multiplies each term by eigenvalue / (eigenvalue + alpha).

    The arguments are those of `regcore.solve`, and the penalty must be quadratic. With
    `standardize`, the directions are among the standardised columns.
    """
    problem = problem_for(
        X,
        penalty=penalty,
        sample_weight=sample_weight,
        penalty_factor=penalty_factor,
        fit_intercept=fit_intercept,
        standardize=standardize,
        n_threads=n_threads,
    )
    if not problem.penalty._is_quadratic():
        raise ValueError(f'penalty must be quadratic, as "l2" is, to have factors, not {penalty!r}')
    is_one = as_floats("alpha", alpha).ndim == 0
    alphas = np.array([check_number("alpha", alpha)]) if is_one else as_alphas(alpha)
    with problem.threads as team:
        axes = Axes(SquaredRun(problem, team), alphas[-1])
        shape = len(axes.eigenvalues), problem.n_features
        check_memory(8 * shape[0] * shape[1], f"{shape[0]:,} dense directions")
        directions = np.zeros(shape)
        directions[:, axes.columns.features] = axes.basis()
    for direction in directions:
        direction /= direction[np.abs(direction).argmax()]
        direction /= np.linalg.norm(direction)
    factors = axes.factors(alphas)
    return Shrinkage(
        alpha=float(alphas[0]) if is_one else alphas,
        eigenvalues=axes.eigenvalues,
        directions=directions,
        factors=factors[0] if is_one else factors,
        feature_names=problem.feature_names,
    )
