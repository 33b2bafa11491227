"""The top of a sampled matrix's spectrum: its singular vectors, and proof of a ceiling."""

import math
from collections.abc import Callable

import numpy as np

from regcore import _lapack
from regcore._completion._factors import Factors, cross, orthonormal
from regcore._completion._pattern import Sampled
from regcore._team import Team
from regcore._threads import lend_to_lapack, shared_product
from regcore._validation import EPSILON, Floats

# The most columns whose Gram is formed: 128 MiB.
LARGEST_GRAM = 4096
# Beyond that, the chance that one test passes a ceiling that is too low.
_RISK = 1e-10
_MOST_LANCZOS_STEPS, _MOST_ROUNDS = 3000, 30
# Few dimensions are this many for each vector sought.
_SMALL_COMPLEMENT = 8
# A filter amplifies no vector by more than exp(_GROWTH).
_HIGHEST_DEGREE, _GROWTH = 16, 10


def top_outside(Z: Sampled, known: Factors, guess: Floats, n_products: int) -> Factors:
    """The top singular triplets of Z with the `known` vectors projected out, as many as guessed.

    They come from Chebyshev filters on the guess, so their values are lower bounds. If few
    dimensions are left, those are searched whole.
    """
    team, (n_columns, count) = Z.pattern.team, guess.shape
    if known.rank == n_columns:
        return Factors.zero(*Z.pattern.shape)
    # With U and V known and W = Z'U, the operator is (1 - VV')(Z'Z - WW') on V's complement. There
    # it is Z'Z - V (Z'ZV - WW'V)' - WW'.
    pulled = Z.transposed_times(known.left)
    pushed = Z.transposed_times(Z.times(known.right)) - pulled @ (pulled.T @ known.right)
    outer, inner = np.hstack([known.right, pulled]), np.hstack([pushed, pulled])
    gram = Z.gram() if n_columns - known.rank <= _SMALL_COMPLEMENT * count else None

    def operator(block: Floats) -> Floats:
        team.check()
        image = Z.transposed_times(Z.times(block)) if gram is None else gram @ block
        image -= shared_product(outer, cross(inner, block, team), team)
        return image

    if gram is not None:
        block, n_products = np.linalg.qr(known.right, "complete")[0][:, known.rank :], 0
    else:
        block = orthonormal(_without(known.right, guess, team), team)
    while True:
        image = operator(block)
        squares, axes = np.linalg.eigh(cross(block, image, team))
        largest = squares.max(initial=0)
        if n_products <= 0 or not largest:
            break
        # The filter damps [0, 2 centre]. Its degree lets no vector swamp the others.
        centre = np.clip(squares[0], 1e-3 * largest, 0.999 * largest) / 2
        degree = min(n_products, _HIGHEST_DEGREE, int(_GROWTH / math.acosh(largest / centre - 1)))
        last, block = block, image / centre - block
        for _ in range(degree - 1):
            last, block = block, operator(block) * (2 / centre) - 2 * block - last
        block = orthonormal(_without(known.right, block, team), team)
        n_products -= degree
    right = block @ axes[:, squares > 1e-13 * largest][:, ::-1][:, :count]
    left = _without(known.left, Z.times(right), team)
    values = np.sqrt(np.einsum("ij,ij->j", left, left))
    kept = values > 0
    return Factors(left[:, kept] / values[kept], values[kept], right[:, kept])


def spectral_norm(Z: Sampled) -> float:
    """From below, to rounding unless the top of the spectrum is crowded."""
    nothing, norm = Factors.zero(*Z.pattern.shape), 0.0
    guess = np.random.default_rng(0).standard_normal((Z.pattern.n_columns, 8))
    for _ in range(_MOST_ROUNDS):
        found, last = top_outside(Z, nothing, guess, _HIGHEST_DEGREE), norm
        guess, norm = found.right, float(found.values[0])
        if norm <= last * (1 + 1e-14):
            break
    return norm


def _without(basis: Floats, vectors: Floats, team: Team) -> Floats:
    return vectors - shared_product(basis, cross(basis, vectors, team), team)


def ceiling_test(Z: Sampled, near_top: Floats, rng: np.random.Generator) -> Callable[[float], bool]:
    """A test that passes only upper bounds on Z's spectral norm.

    `near_top` is orthonormal, and holds any cluster of right singular vectors at the top.
    """
    team, n = Z.pattern.team, Z.pattern.n_columns
    # Rounding in the Gram, and in what is done with it.
    shrink = 1 - (16 + math.sqrt(Z.pattern.n_rows) + n) * EPSILON

    def by_cholesky(ceiling: float) -> bool:
        matrix = Z.gram()
        matrix *= -1
        matrix.flat[:: n + 1] += shrink * ceiling**2
        team.check()
        with lend_to_lapack(team, n**3 / 3):
            return _lapack.factor(matrix)

    def by_lanczos(ceiling: float) -> bool:
        # In the basis of `near_top` and its complement, Z'Z = [[H, E'], [E, C]]. It is below c if
        # H is, and if the Schur complement's C + E (c - H)^-1 E' is too.
        level, rows = shrink * ceiling**2, Z.as_sparse()
        image = Z.transposed_times(Z.times(near_top))
        squares, axes = np.linalg.eigh(inside := near_top.T @ image)
        if (squares >= level).any():
            return False
        coupling = (image - near_top @ inside) @ (axes / np.sqrt(level - squares))

        def operator(v: Floats) -> Floats:
            team.check()
            v = v - near_top @ (v @ near_top)
            w: Floats = (rows @ v) @ rows + coupling @ (v @ coupling)
            w -= near_top @ (w @ near_top)
            return w

        return is_surely_below(operator, level, rng.standard_normal(n))

    return by_cholesky if n <= LARGEST_GRAM else by_lanczos


def is_surely_below(operator: Callable[[Floats], Floats], level: float, start: Floats) -> bool:
    """Whether Lanczos steps from a Gaussian start rule out any eigenvalue from `level` up.

    The k-th Lanczos vector is p_k(operator) applied to the first, and has length 1. If every
    p_j(level) is positive then p_k rises from there on, so the first vector's component along
    such an eigenvector is at most 1 / p_k(level). A random unit vector's is below t with a chance
    of less than t sqrt(n).
    """
    vector, last_vector = start / np.linalg.norm(start), np.zeros(len(start))
    value, last_value, link = 1.0, 0.0, 0.0
    for _ in range(_MOST_LANCZOS_STEPS):
        image = operator(vector) - link * last_vector
        image -= (centre := float(image @ vector)) * vector
        rise = (level - centre) * value - link * last_value
        link = float(np.linalg.norm(image))
        if rise <= 0 or rise * _RISK > link * math.sqrt(len(start)):
            return rise > 0
        vector, last_vector, value, last_value = image / link, vector, rise / link, value
    return False
