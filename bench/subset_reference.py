"""Good subsets of each size in plain NumPy, from which the peers' settings are worked out."""

from functools import cache

import numpy as np

from bench.workloads import Workload

_BEAM = 30


def good_objectives(work: Workload, most: int) -> np.ndarray:
    """For sizes 0 to most: a beam of forward steps, each member improved by refitted swaps."""
    X, y, n = work.X - work.X.mean(axis=0), work.y - work.y.mean(), len(work.y)
    ridge, moments = n * work.alphas[0], y @ X
    diagonal = (X**2).sum(axis=0) + ridge
    gram_row = cache(lambda j: X[:, j] @ X)

    @cache
    def extensions(subset: frozenset[int]) -> list[tuple[float, frozenset[int]]]:
        """The best subsets with one feature more, each after its objective, lowest first."""
        held = list(subset)
        rows = np.reshape([gram_row(j) for j in held], (len(held), len(moments)))
        inverse = np.linalg.inv(rows[:, held] + ridge * np.eye(len(held)))
        coef, curvatures = inverse @ moments[held], diagonal - (rows * (inverse @ rows)).sum(axis=0)
        curvatures[held] = np.inf
        gains = (moments - coef @ rows) ** 2 / curvatures
        values = (y @ y - coef @ moments[held] - gains) / (2 * n)
        return [(values[j], subset | {j}) for j in values.argsort()[:_BEAM]]

    def swapped(value: float, subset: frozenset[int]) -> tuple[float, frozenset[int]]:
        best = min(extensions(subset - {j})[0] for j in subset)
        return swapped(*best) if best[0] < value * (1 - 1e-12) else (value, subset)

    objectives, beam = [y @ y / (2 * n)], [frozenset()]
    for _ in range(most):
        found = {subset: value for parent in beam for value, subset in extensions(parent)}
        leaders = sorted(found, key=found.get)[:_BEAM]
        found |= dict(swapped(found[subset], subset)[::-1] for subset in leaders)
        beam = sorted(found, key=found.get)[:_BEAM]
        objectives.append(found[beam[0]])
    return np.array(objectives)


def price_for(objectives: np.ndarray, k: int) -> float:
    """A price for each feature at which size k is the cheapest, or NaN if there is none.

    It is near the top of its range, where el0ps is fastest.
    """
    others = np.delete(np.arange(len(objectives)), k)
    ties = (objectives[others] - objectives[k]) / (k - others)
    low, high = ties[k:].max(), ties[:k].min()
    return high - (high - low) / 20 if low < high else np.nan
