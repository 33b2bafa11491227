"""How a penalty lets a solution move when the data do: its face, and its curvature there.

Every penalty says so in one form: directions, each with a curvature of its own. They may depend on
each other, and a move then costs the least that its parts can. So a group's Hessian, which is not
diagonal, is that of its coordinates together with one flat ray along the group's coefficients.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from regcore._layout import Groups
from regcore._validation import Floats, Mask

# Sizes that differ by less than this share of the larger are equal but for rounding.
_TIE = 1e-11


class Point(NamedTuple):
    """A solution on some features, in the design's units. Arrays have a row for each output.

    Attributes:
        is_inside: Whether a coefficient is clear of its bounds, and its feature can be used.
        pieces: Gives the compiled penalty's `pieces_at`, if it is separable.
        pulls: Gives minus the gradient of the loss.
    """

    w: Floats
    alpha: float
    factors: Floats
    groups: Groups | None
    is_inside: Mask
    pieces: Callable[[], tuple[Mask, Floats]]
    pulls: Callable[[], Floats]


class Rays(NamedTuple):
    """Directions that move several coefficients, each the sum of some terms.

    Term t belongs to ray `owners[t]`. It is the feature `sources[t]`, or past the last feature a
    row of `vectors`, times the outputs' `loadings[:, t]`.
    """

    curvatures: Floats
    owners: NDArray[Any]
    sources: NDArray[Any]
    loadings: Floats
    vectors: Floats

    @classmethod
    def none(cls, shape: tuple[int, ...]) -> Rays:
        nothing = np.empty(0, np.intp)
        return cls(np.empty(0), nothing, nothing, np.empty((shape[0], 0)), np.empty((0, shape[1])))

    def of_output(self, output: int) -> tuple[NDArray[Any], sparse.csr_array]:
        """The rays that move it; and by (ray, source), how."""
        terms = np.flatnonzero(self.loadings[output])
        rays, rows = np.unique(self.owners[terms], return_inverse=True)
        entries = self.loadings[output, terms], (rows, self.sources[terms])
        return rays, sparse.csr_array(entries, shape=(len(rays), sum(self.vectors.shape)))


@dataclass(frozen=True)
class Frame:
    """The coordinates that are free, by (output, feature), and the rays.

    If there is a `turn`, its orthonormal rows are the mixtures of outputs that these speak of.
    """

    is_free: Mask
    curvatures: Floats
    rays: Rays
    turn: Floats | None = None

    @classmethod
    def diagonal(cls, is_free: Mask, curvatures: Floats) -> Frame:
        return cls(is_free, np.where(is_free, curvatures, 0), Rays.none(is_free.shape))

    def with_rays_for(self, is_chosen: Mask) -> Frame:
        """The same face, with a ray in place of each of some free coordinates."""
        (outputs, features), old = np.nonzero(is_chosen), self.rays
        rays = Rays(
            np.append(old.curvatures, self.curvatures[is_chosen]),
            np.append(old.owners, len(old.curvatures) + np.arange(len(features))),
            np.append(old.sources, features),
            np.hstack([old.loadings, np.arange(len(is_chosen))[:, None] == outputs]),
            old.vectors,
        )
        return Frame(self.is_free & ~is_chosen, self.curvatures * ~is_chosen, rays, self.turn)


def block_frame(point: Point, codes: Any, weights: Any, is_kinked: bool, ridge: float) -> Frame:
    """For the sum of weight * |factor * w| over the features of each code, and a ridge.

    With u a block's unit vector, its Hessian is b (I - uu') for some b: a multiple of the identity
    that does not resist a ray along u, but for the ridge and the coefficients that are held.
    """
    w, alpha, factors = point.w, point.alpha, point.factors
    blocks = np.unique(codes, return_inverse=True)[1]
    lengths = np.sqrt(np.bincount(blocks, np.square(w * factors).sum(axis=0)))[blocks]
    is_live = (lengths > 0) & (factors > 0)
    lengths[~is_live] = np.inf
    is_free = point.is_inside & ((factors == 0) | is_live & ((w != 0) | (not is_kinked)))
    units, bends, ridges = w * factors / lengths, alpha * weights / lengths, alpha * ridge * factors
    curvatures = bends * factors**2 + ridges
    terms = np.flatnonzero(is_live)
    owners = np.unique(blocks[terms], return_inverse=True)[1]
    compliance = is_free[:, terms] / curvatures[terms]
    resisted = np.where(is_free[:, terms], compliance * ridges[terms], 1) * units[:, terms] ** 2
    loadings = compliance * (np.sqrt(bends) * factors * units)[:, terms]
    stiffness = np.bincount(owners, resisted.sum(axis=0)).astype(float)
    rays = Rays(stiffness, owners, terms, loadings, w[:0])
    return Frame(is_free, is_free * curvatures, rays)


def cluster_frame(point: Point) -> Frame:
    """For the sorted norm: a flat ray for the coefficients of each size."""
    w, factors = point.w, point.factors
    sizes = np.abs(w * factors) * point.is_inside
    outputs, features = np.nonzero(sizes)
    levels, places = np.unique(sizes[outputs, features], return_inverse=True)
    is_first = np.diff(levels, prepend=0) > _TIE * levels
    loadings = np.zeros((len(w), len(features)))
    loadings[outputs, np.arange(len(features))] = np.sign(w[outputs, features]) / factors[features]
    owners = np.cumsum(is_first)[places] - 1
    rays = Rays(np.zeros(is_first.sum()), owners, features, loadings, w[:0])
    return Frame(point.is_inside & (factors == 0), np.zeros_like(w), rays)


def rank_frame(point: Point) -> Frame:
    """For the nuclear norm, at factor * w = sum_i s_i v_i u_i' with v_i among the outputs.

    Output v_i has the curvature alpha / s_i in every feature. The dual point is sum_j t_j v_j u_j',
    where t_j is 1 as far as the rank and less beyond. For each i within the rank and j >= i there
    is a ray v_j u_i' + t_j v_i u_j', of curvature alpha (1 - t_j^2) / s_i.
    """
    w, alpha, factors = point.w, point.alpha, point.factors
    count, is_usable = len(w), point.is_inside[0]
    gains = is_usable / np.where(factors, factors, np.inf)
    turn, values, axes = np.linalg.svd(w * factors, full_matrices=count > w.shape[1])
    rank = int((values > _TIE * values.max(initial=0)).sum())
    turn, values, axes = turn.T, values[:rank], axes[:rank]
    duals = turn[rank:] @ point.pulls() * (gains / alpha)
    duals -= duals @ axes.T @ axes
    squares, spin = np.linalg.eigh(duals @ duals.T)
    turn[rank:] = spin.T @ turn[rank:]
    slacks = np.append(np.zeros(rank), np.maximum(1 - squares, 0))
    i, j = np.triu_indices(rank, m=count)
    rays = Rays(
        alpha * slacks[j] / values[i],
        np.tile(np.arange(len(i)), 2),
        w.shape[1] + np.append(i, j),
        np.eye(count)[:, np.append(j, i)],
        np.vstack([axes, spin.T @ duals]) * gains,
    )
    is_free = is_usable & ((np.arange(count) < rank)[:, None] | (factors == 0))
    bends = np.append(alpha / values, np.zeros(count - rank))
    return Frame(is_free, is_free * np.outer(bends, factors**2), rays, turn)
