"""Judges every solver's answer by one objective that no solver computes."""

from dataclasses import dataclass

import numpy as np

from bench.exchange import Answer
from bench.glm_reference import glm_objectives, null_loss
from bench.penalty_reference import PENALTIES
from bench.reference import objective
from bench.workloads import Workload

ACCURACY = 1e-6
# In units of var(y) / sqrt(rows in a fold). The wrong folds differ by more than 1, and the right
# ones by up to about 0.1, as ACCURACY fixes held-out predictions only loosely.
FOLD_AGREEMENT = 0.3
# In units of var(y); leave-one-out is exact to rounding.
LEAVE_ONE_OUT_AGREEMENT = 1e-8


@dataclass(frozen=True)
class Score:
    """The objective at these positions on the grid; inf where the fit is missing or not finite."""

    positions: np.ndarray
    objectives: np.ndarray
    held_out: np.ndarray | None


class Referee:
    """Keeps the best objective seen at each alpha of one workload."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._best = np.full(len(workload.alphas), np.inf)
        # Twice the intercept-only objective.
        self._variance = 2 * null_loss(workload)

    def share_best_of(self, other: Referee) -> None:
        """Keep one record of best objectives with a referee of the same data and alphas."""
        self._best = other._best

    def score(self, answer: Answer) -> Score:
        work = self._workload
        is_whole_grid = answer.positions is None
        positions = np.arange(len(work.alphas)) if is_whole_grid else answer.positions.astype(int)
        objectives = np.full(len(positions), np.inf)
        reached = min(len(answer.intercepts) // work.n_outputs, len(positions))
        if reached and (work.loss != "squared" or work.task in PENALTIES):
            objectives[:reached] = glm_objectives(work, answer, work.alphas[positions[:reached]])
        elif reached:
            alphas = work.alphas[positions[:reached]]
            by_target = objective(
                work.X, work.y.T, answer.coefs, answer.intercepts, alphas, l1_ratio=work.l1_ratio
            )
            objectives[:reached] = by_target.reshape(reached, -1).sum(axis=1)
        objectives[np.isnan(objectives)] = np.inf
        self._record(positions, objectives)
        return Score(positions, objectives, answer.held_out)

    def _record(self, positions: np.ndarray, objectives: np.ndarray) -> None:
        self._best[positions] = np.minimum(self._best[positions], objectives)

    def excesses(self, score: Score) -> np.ndarray:
        """Over the best known at each alpha, in units of the intercept-only objective."""
        return (score.objectives - self._best[score.positions]) / (self._variance / 2)

    def error(self, score: Score) -> float:
        """The worst excess."""
        if not np.isfinite(score.objectives).all():
            return np.inf
        return float(self.excesses(score).max(initial=0.0))

    def agrees(self, score: Score) -> bool:
        """Whether the held-out errors are right, where the task has any."""
        return True

    def passes(self, score: Score) -> bool:
        return self.error(score) <= ACCURACY and self.agrees(score)


class NonConvexReferee(Referee):
    """With no optimum to know, keeps the first objectives that it sees: a peer's tight ones."""

    def _record(self, positions: np.ndarray, objectives: np.ndarray) -> None:
        if not np.isfinite(self._best).all():
            self._best[positions] = objectives


class FoldReferee(Referee):
    """Also compares held-out errors with the first that it sees, which are a tight solution's."""

    _held_out: np.ndarray | None = None

    def score(self, answer: Answer) -> Score:
        if self._held_out is None:
            self._held_out = answer.held_out
        return super().score(answer)

    def agrees(self, score: Score) -> bool:
        if score.held_out.shape != self._held_out.shape:
            return False
        # Fold by fold, as on many rows the wrong folds give almost the right mean curve.
        differences = np.abs(score.held_out - self._held_out).reshape(len(self._best), -1)
        rows_in_fold = len(self._workload.y) / differences.shape[1]
        sampling_noise = self._variance / np.sqrt(rows_in_fold)
        return differences.mean(axis=1).max() <= FOLD_AGREEMENT * sampling_noise


class LeaveOneOutReferee(Referee):
    """Solves the whole grid itself, by a singular value decomposition."""

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        n_rows = len(workload.y)
        column_means, y_mean = workload.X.mean(axis=0), workload.y.mean()
        U, singular_values, Vt = np.linalg.svd(workload.X - column_means, full_matrices=False)
        # One row for each alpha, from here on.
        gains = singular_values / (singular_values**2 + n_rows * workload.alphas[:, None])
        components = gains * ((workload.y - y_mean) @ U)
        coefs = components @ Vt
        self.score(Answer(coefs, y_mean - coefs @ column_means))

        residuals = workload.y - y_mean - (components * singular_values) @ U.T
        leverages = 1 / n_rows + (gains * singular_values) @ (U**2).T
        self._errors = ((residuals / (1 - leverages)) ** 2).mean(axis=1)

    def agrees(self, score: Score) -> bool:
        """Whether the chosen alpha is the best or ties with it, and its error is as reported."""
        if len(score.positions) != 1:
            return False
        errors = np.append(self._errors[score.positions], score.held_out)
        return np.abs(errors - self._errors.min()).max() <= LEAVE_ONE_OUT_AGREEMENT * self._variance


def referee_for(workload: Workload) -> Referee:
    if workload.has_folds:
        return FoldReferee(workload)
    if not workload.is_convex:
        return NonConvexReferee(workload)
    return (LeaveOneOutReferee if workload.task == "loo" else Referee)(workload)
