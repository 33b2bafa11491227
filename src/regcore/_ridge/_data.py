"""A ridge problem in the design's units, and the certificate of its solutions."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from regcore._columns import Columns
from regcore._ledger import Status, record_type
from regcore._threads import cuts, shared_product
from regcore._validation import EPSILON, Floats


@dataclass
class Answers:
    """A solution for each of some cases: pairs of an alpha and a target."""

    w: Floats
    intercepts: Floats
    objectives: Floats
    losses: Floats
    gaps: Floats

    def put(self, cases: Any, others: Answers) -> None:
        for name, values in vars(others).items():
            getattr(self, name)[cases] = values


@dataclass
class RidgeData:
    """Minimise sum_i weights_i (y_i - z_i.w - b)^2 / 2 + alpha w'Qw / 2, for each target y.

    Attributes:
        stiffness: Q, or its diagonal.
        targets: As given; `centred_targets` has a row for each, less its entry of `means`.
        first_pull: Z' diag(weights) y for the first target, which the design has already.
        last_solutions: By target, those that conjugate gradients last found for a lone alpha.
    """

    columns: Columns
    stiffness: Floats
    targets: list[Floats]
    centred_targets: Floats
    means: Floats
    null_losses: Floats
    first_pull: Floats
    fit_intercept: bool
    tol: float
    last_solutions: dict[int, Floats] = field(default_factory=dict)

    @cached_property
    def gram(self) -> Floats:
        return self.columns.gram()

    @cached_property
    def pulls(self) -> Floats:
        """Minus the loss's gradient at zero, for each target."""
        if len(self.targets) == 1:
            return self.first_pull[None]
        return self.columns.transposed_times(self.centred_targets * self.columns.weights)

    @cached_property
    def stiffness_root(self) -> Floats:
        return semidefinite_root(self.stiffness)

    def stiffened(self, w: Floats) -> Floats:
        """w @ Q."""
        return self.penalise(w, np.ones(len(w)))[1]

    def penalise(self, w: Floats, alphas: Floats) -> tuple[Floats, Floats]:
        """The penalty's value and gradient. Through P, neither cancels where Q is flat."""
        if self.stiffness.ndim == 1:
            forces = w * self.stiffness
            forces *= alphas[:, None]
            return row_dots(w, forces) / 2, forces
        root, team = self.stiffness_root, self.columns.team
        strains = shared_product(w.astype(np.float64, copy=False), root.T, team)
        forces = shared_product(strains * alphas[:, None], root, team)
        return alphas * row_dots(strains, strains) / 2, forces

    def intercepts(self, w: Floats, targets: Any, lifts: Any = 0.0) -> Floats:
        """`lifts` is the mean of the residuals, which rounding keeps from being zero."""
        intercepts: Floats = self.means[targets] - self.columns.shifts(w) + lifts
        return intercepts.astype(np.float64, copy=False)

    def goals(self, objectives: Floats, targets: Any) -> Floats:
        """The gaps that count as converged."""
        floors = 16 * self.columns.design.rounding * self.null_losses[targets]
        goals: Floats = np.maximum(self.tol * objectives, floors)
        return goals

    def records(self, answers: Answers, targets: Any, kernels: Any, df: Any) -> NDArray[Any]:
        records = np.empty(len(targets), record_type)
        records["intercept"], records["objective"] = answers.intercepts, answers.objectives
        records["loss"], records["gap"], records["df"] = answers.losses, answers.gaps, df
        is_done = answers.gaps <= self.goals(answers.objectives, targets)
        records["status"] = np.where(is_done, Status.CONVERGED, Status.STALLED)
        records["n_iter"], records["method"] = 1, kernels
        self.columns.team.n_solved += len(records)
        return records

    def lengths(self, w: Floats) -> Floats:
        """The size of each row of coefficients, in units of the linear predictor."""
        return weighted_lengths(w, self.columns.norms)

    def allowance(
        self, w: Floats, alphas: Floats, targets: Any, objectives: Floats, precision: Any = float
    ) -> Floats:
        """For rounding in the objective, if residuals were found from the data in `precision`."""
        unit, columns = self.columns.design.rounding, self.columns
        error = unit * self.lengths(w)
        finer = float(np.finfo(precision).eps) / EPSILON
        means = self.means[targets] * (self.null_losses[targets] > 0)
        intercept_error = EPSILON * (
            np.abs(means) + weighted_lengths(w, columns.centres / columns.scales)
        )
        allowance: Floats = error * (finer * np.sqrt(2 * objectives) + 64 * error)
        if self.stiffness.ndim == 2:
            sizes = np.sqrt(np.maximum(self.stiffness.diagonal(), 0))
            error = 4 * unit * np.sqrt(alphas) * weighted_lengths(w, sizes)
            allowance += error * (np.sqrt(2 * objectives) + 64 * error)
        allowance += 8 * unit * objectives + intercept_error**2
        return allowance


def semidefinite_root(matrix: Floats) -> Floats:
    """P of full row rank with P'P = matrix. Directions that are lost in rounding count as flat."""
    sizes = np.sqrt(np.maximum(matrix.diagonal(), 0))
    if not sizes.any():
        return np.empty((0, len(sizes)))
    gains = 1 / np.where(sizes > 0, sizes, np.inf)
    scaled = matrix * gains * gains[:, None]
    upper, order, rank, _ = lapack.dpstrf(scaled, tol=8 * len(sizes) * EPSILON)
    root: Floats = np.triu(upper[:rank])[:, np.argsort(order)] * sizes
    return root


def weighted_lengths(rows: Floats, factors: Floats) -> Floats:
    """The length of each row times `factors`."""
    parts = (rows[some] * factors for some in cuts(len(rows), 1 + 2**16 // (1 + len(factors))))
    lengths: Floats = np.sqrt(np.concatenate([row_dots(part, part) for part in parts]))
    return lengths


def row_dots(left: Floats, right: Floats) -> Floats:
    dots: Floats = np.matmul(left[:, None], right[:, :, None])[:, 0, 0]
    return dots.astype(np.float64, copy=False)
