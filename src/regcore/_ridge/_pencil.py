"""Inverses of G + alpha Q: a Cholesky factor for one alpha, or a spectrum for all."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import linalg

from regcore import _lapack
from regcore._team import Team
from regcore._threads import lend_to_lapack, shared_product
from regcore._validation import EPSILON, Floats

# An eigendecomposition takes about as long as this many Cholesky factors.
SPECTRUM_IN_FACTORS = 20


class Inverse(Protocol):
    def errors(self, alphas: Floats) -> Floats:
        """The relative error to expect from `solve` at each alpha."""

    def solve(self, right_sides: Floats, chosen: Any, alphas: Floats) -> Floats:
        """(G + alpha Q)^-1 b, for each alpha and its row b of right_sides[chosen]."""


@dataclass(frozen=True)
class Cholesky:
    """Of diag(gains) (G + alpha Q) diag(gains)."""

    lower: Floats
    gains: Floats
    error: float

    def errors(self, alphas: Floats) -> Floats:
        return np.full(len(alphas), self.error)

    def solve(self, right_sides: Floats, chosen: Any, alphas: Floats) -> Floats:
        scaled = right_sides[chosen] * self.gains
        if scaled.size:
            scaled = linalg.lapack.dpotrs(self.lower.T, scaled.T, overwrite_b=True)[0].T
        solutions: Floats = scaled * self.gains
        return solutions


@dataclass(frozen=True)
class Spectrum:
    """The rows of `basis` make both matrices diagonal: B G B' = `loss`, and B Q B' = `penalty`.

    Their entries are uncertain by `loss_error` and `penalty_error`.
    """

    basis: Floats
    loss: Floats
    penalty: Floats
    loss_error: float
    penalty_error: float
    team: Team

    def curvatures(self, alphas: Floats) -> Floats:
        return self.loss + alphas[:, None] * self.penalty

    def errors(self, alphas: Floats) -> Floats:
        least = self.curvatures(alphas).min(axis=1, initial=np.inf)
        errors: Floats = (self.loss_error + alphas * self.penalty_error) / least
        return errors

    def solve(self, right_sides: Floats, chosen: Any, alphas: Floats) -> Floats:
        coordinates = shared_product(right_sides, self.basis.T, self.team)[chosen]
        return shared_product(coordinates / self.curvatures(alphas), self.basis, self.team)

    def degrees_of_freedom(self, alphas: Floats) -> Floats:
        df: Floats = (self.loss / self.curvatures(alphas)).sum(axis=1)
        return df


class _OneAlpha(Spectrum):
    """A basis that makes G + alpha Q the identity, at one alpha. That is enough for leverages."""

    def curvatures(self, alphas: Floats) -> Floats:
        return np.ones((len(alphas), len(self.basis)))


def spectrum_at_one_alpha(factor: Cholesky, penalty: float, team: Team) -> Spectrum:
    basis, size = factor.lower.copy(), len(factor.lower)
    with lend_to_lapack(team, size**3 / 3):
        _lapack.invert_factor(basis)
    basis *= factor.gains
    return _OneAlpha(basis, np.ones(size), np.full(size, penalty), factor.error, 0.0, team)


def _scaled_sum(
    gram: Floats, stiffness: Floats, alpha: float, least_size: float
) -> tuple[Floats, Floats, float]:
    """As `_lapack.equilibrate`, for G + alpha Q."""
    if stiffness.ndim == 2:
        return _lapack.equilibrate(gram + alpha * stiffness, np.zeros(len(gram)), least_size)
    return _lapack.equilibrate(gram, alpha * stiffness, least_size)


def cholesky(
    gram: Floats, stiffness: Floats, alpha: float, team: Team, least_size: float = 0.0
) -> Cholesky | None:
    """None if the matrix is singular. Its rounding is relative to at least `least_size`."""
    matrix, gains, norm = _scaled_sum(gram, stiffness, alpha, least_size)
    with lend_to_lapack(team, len(gram) ** 3 / 3):
        if not _lapack.factor(matrix):
            return None
    return Cholesky(matrix, gains, EPSILON * norm * _lapack.inverse_norm(matrix))


def joint_spectrum(gram: Floats, stiffness: Floats, alphas: Floats, team: Team) -> Spectrum | None:
    """Diagonalise Q against G + alpha Q at a middling alpha. None if that is singular.

    Unlike G's own eigenvalues, these stay accurate however unequal the columns' scales are, and
    Q may be singular.
    """
    positive = alphas[alphas > 0]
    middle = float(np.sqrt(positive.min()) * np.sqrt(positive.max())) if len(positive) else 0.0
    metric, gains, norm = _scaled_sum(gram, stiffness, middle, 0.0)
    if stiffness.ndim == 1:
        basis = np.diag(stiffness * gains * gains)
    else:
        basis = stiffness * gains * gains[:, None]
    with lend_to_lapack(team, SPECTRUM_IN_FACTORS * len(gram) ** 3 / 3):
        penalty = _lapack.diagonalise(basis, metric)
    if penalty is None:
        return None
    basis *= gains
    error, penalty = EPSILON * norm * _lapack.inverse_norm(metric), np.maximum(penalty, 0)
    penalty_error = EPSILON * penalty.max(initial=0)
    loss = np.maximum(1 - middle * penalty, EPSILON)
    return Spectrum(basis, loss, penalty, error, penalty_error, team)


def plain_spectrum(gram: Floats, team: Team, least_size: float) -> Spectrum | None:
    """Diagonalise G in place, for Q = I."""
    with lend_to_lapack(team, SPECTRUM_IN_FACTORS * len(gram) ** 3 / 3):
        loss = _lapack.diagonalise(gram)
    if loss is None:
        return None
    error = max(EPSILON * loss.max(initial=least_size), np.finfo(np.float64).tiny)
    return Spectrum(gram, np.maximum(loss, error), np.ones(len(loss)), error, 0.0, team)
