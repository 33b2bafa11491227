"""Each kind of tree with its open nodes, searched by all threads from the lowest bounds."""

import heapq
import math
import time
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from regcore._leaps import Leaps
from regcore._perspective import Perspective
from regcore._subsets._roots import LEAST_LENGTH, root_of, spare_diagonal, without_copies
from regcore._subsets._squares import LeastSquares
from regcore._team import Team
from regcore._tree import Tree
from regcore._validation import Floats, Indices

# For the factors of all threads, or their working sets; and for the open nodes of one tree.
MOST_WORK_BYTES, MOST_NODE_BYTES = 2**30, 2**26
_BYTES_PER_NODE = 160
# A thread works for this many nanoseconds at a time, on some of this many nodes.
_FIRST_BUDGET, _USUAL_BUDGET, _NODES_PER_THREAD = 1e5, 1e6, 32
# The budget grows with the open nodes, so that they grow ever more slowly.
_BUDGET_PER_NODE = 200
# With a stiffness below this, the relaxation's bound is lost in rounding.
_LEAST_STIFFNESS = 1e-9
_LARGEST_WORKING_SET = 2048


class Branching(ABC):
    """`spent` is the seconds that it has had; or until it is built, those that building will take.

    It `is_stuck` if it cannot go on within its memory, or has nothing to bound with.
    """

    def __init__(self, search: LeastSquares, most: int, tol: float, floor: float) -> None:
        self.search, self.gram, self.team = search, search.gram, search.gram.team
        self.most, self._goal = most, (most, tol, floor)
        self.spent, self.is_stuck, self.n_nodes = 0.0, False, 0
        self.trees: list[Tree] = []
        self._open: list[tuple[float, int, bytes]] = [(0.0, 0, b"")]
        self._least_closed, self._node_bytes, self._budget = math.inf, 0, _FIRST_BUDGET

    @abstractmethod
    def _prepare(self) -> None:
        """Make `trees`, one for each thread, if they are not as good as they can be by now."""

    def _settings(self) -> tuple[Any, ...]:
        return *self._goal, Team(1, self.team)

    def _as_features(self, subset: Indices) -> Indices:
        return subset

    @property
    def is_finished(self) -> bool:
        return not self._open

    @property
    def bound(self) -> float:
        """No subset leaves a smaller residual."""
        return min(self._least_closed, self._open[0][0] if self._open else math.inf)

    def can_advance(self, seconds: float) -> bool:
        return not (self.is_stuck or self.is_finished) and bool(self.trees or self.spent < seconds)

    def advance(self, incumbent: float, deadline: float) -> list[Indices]:
        """Search for a short while. Returns any subsets found that beat the incumbent."""
        start, is_built = time.perf_counter(), bool(self.trees)
        self._prepare()
        found = [] if self.is_stuck else self._explore(incumbent, deadline)
        self.spent += (time.perf_counter() - start) * is_built
        return found

    def _explore(self, incumbent: float, deadline: float) -> list[Indices]:
        count = min(len(self._open), _NODES_PER_THREAD * len(self.trees))
        nodes = [heapq.heappop(self._open) for _ in range(count)]
        trees, budget = self.trees[:count], self._budget
        self._budget = min(2 * budget, _USUAL_BUDGET + _BUDGET_PER_NODE * len(self._open))
        if self._node_bytes > MOST_NODE_BYTES:
            budget = math.inf
        before = sum(tree.n_nodes for tree in trees)
        results = self.team.map(
            lambda k: trees[k].explore(nodes[k :: len(trees)], incumbent, budget, deadline),
            range(len(trees)),
            min(budget, _USUAL_BUDGET) * len(trees),
        )
        left = [node for opened, _ in results for node in opened]
        for node in left:
            heapq.heappush(self._open, node)
        self._node_bytes += _bytes_of(left) - _bytes_of(nodes)
        self.n_nodes += sum(tree.n_nodes for tree in trees) - before
        self._least_closed = min(self._least_closed, *(tree.least_closed for tree in trees))
        return [self._as_features(best) for _, best in results if best is not None]


def _bytes_of(nodes: list[tuple[float, int, bytes]]) -> int:
    return _BYTES_PER_NODE * len(nodes) + sum([len(node[2]) for node in nodes])


class ByLeaps(Branching):
    """The tree of `Leaps`, on the usable columns less any copies."""

    def __init__(self, search: LeastSquares, *goal: Any) -> None:
        super().__init__(search, *goal)
        gram = self.gram
        others = np.setdiff1d(np.flatnonzero(gram.is_usable), search.fixed, assume_unique=True)
        self._features = np.concatenate([search.fixed, others]).astype(np.intc)
        size, n_rows = len(self._features), gram.problem.n_rows
        height = size + 1 if gram.ridges.any() else min(n_rows, size + 1)
        # The root, a copy of it at work, and the first factor and test matrix.
        self._least_bytes = 8 * size * (4 * height + size * (self.most - len(search.fixed) > 1))
        self.is_stuck = self._least_bytes > MOST_WORK_BYTES
        self.spent = 1e-9 * size * min(n_rows, size) * (n_rows / 60) + 1e-9 * size * height**2 / 4

    def count_subsets(self) -> float:
        """The logarithm of the number that have the most features."""
        size, left = (
            len(self._features) - len(self.search.fixed),
            self.most - len(self.search.fixed),
        )
        return math.lgamma(size + 1) - math.lgamma(left + 1) - math.lgamma(size - left + 1)

    def _prepare(self) -> None:
        if self.trees:
            return
        root, n_fixed = (
            root_of(self.gram, self.search.pulls, self._features),
            len(self.search.fixed),
        )
        kept = np.union1d(np.arange(n_fixed), without_copies(root))
        self._features, root = self._features[kept], root.take(np.append(kept, -1), axis=1)
        count = min(self.team.size, MOST_WORK_BYTES // self._least_bytes)
        spare = MOST_WORK_BYTES / count - 2 * root.nbytes
        self.trees = [Leaps(root, LEAST_LENGTH, spare, *self._settings()) for _ in range(count)]
        self._open = [(0.0, n_fixed, np.arange(len(kept), dtype=np.intc).tobytes())]

    def _as_features(self, subset: Indices) -> Indices:
        return self._features[subset]


class ByPerspective(Branching):
    """The tree of `Perspective`. It starts on the ridge alone.

    Where the rows outnumber the features, it adds the diagonal that the Gram can spare, once it has
    spent as long as finding that takes.
    """

    trees: list[Perspective]  # type: ignore[assignment]

    def __init__(self, search: LeastSquares, *goal: Any) -> None:
        super().__init__(search, *goal)
        gram = self.gram
        self._open = [(0.0, len(search.fixed), search.fixed.tobytes())]
        self._ridges = gram.ridges * gram.scales**2
        self._stiffening_seconds = math.inf
        is_tall = np.count_nonzero(gram.is_usable) < gram.problem.n_counted_rows
        if is_tall and 24 * gram.size**2 < MOST_WORK_BYTES:
            self._stiffening_seconds = 1e-9 * (gram.cost_of_whole() + gram.size**3 / 20 + 3e5)
        if not self._is_stiff(self._ridges):
            self.spent, self.is_stuck = (
                self._stiffening_seconds,
                self._stiffening_seconds == math.inf,
            )

    def _is_stiff(self, stiffness: Floats) -> bool:
        return bool(stiffness[self.gram.is_usable].min() >= _LEAST_STIFFNESS)

    def _prepare(self) -> None:
        gram, stiffness = self.gram, None if self.trees else self._ridges
        if self.spent >= self._stiffening_seconds:
            self._stiffening_seconds = math.inf
            if (spare := spare_diagonal(gram, self._ridges)) is not None:
                stiffness = self._ridges + spare
        if stiffness is not None and self._is_stiff(stiffness):
            self._plant(np.where(gram.is_usable, stiffness, 1))
        wanted = np.concatenate([self.search.fixed, *(tree.wants() for tree in self.trees)])
        self.is_stuck = not (self.trees and gram.fetch(wanted))
        gram.must_keep_rows = True

    def _plant(self, stiffness: Floats) -> None:
        gram = self.gram
        capacity = min(gram.size, self.most + _LARGEST_WORKING_SET)
        n_bytes = 8 * capacity**2 + 32 * (self.most + 256) ** 2 + 40 * gram.size
        arguments = gram.rows, self.search.pulls, stiffness, capacity, gram.design.rounding
        count = min(self.team.size, MOST_WORK_BYTES // n_bytes)
        self.trees = [Perspective(*arguments, *self._settings()) for _ in range(count)]
