"""Judges every solver's answer by one objective that no solver computes."""

import numpy as np

from bench.reference import objective
from bench.workloads import Workload

ACCURACY = 1e-6


class Referee:
    """Keeps the best objective seen at each alpha of one workload."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._best = np.full(len(workload.alphas), np.inf)
        self._intercept_only = workload.y.var() / 2

    def score(self, coefs: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        """The objective at each alpha; inf where the answer is missing or not finite."""
        work = self._workload
        objectives = np.full(len(work.alphas), np.inf)
        reached = len(intercepts)
        objectives[:reached] = objective(
            work.X, work.y, coefs, intercepts, work.alphas[:reached], l1_ratio=work.l1_ratio
        )
        objectives[np.isnan(objectives)] = np.inf
        self._best = np.minimum(self._best, objectives)
        return objectives

    def error(self, objectives: np.ndarray) -> float:
        """The worst excess over the best known, in units of the intercept-only objective."""
        if not np.isfinite(objectives).all():
            return np.inf
        return float((objectives - self._best).max() / self._intercept_only)

    def passes(self, objectives: np.ndarray) -> bool:
        return self.error(objectives) <= ACCURACY
