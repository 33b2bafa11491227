"""Solve at many alphas by rounds, which folds, outputs and stretches of the path all share."""

import copy
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from regcore._gram_design import Outline, least_alpha
from regcore._ledger import Kernel, record_type
from regcore._remote._census import Census
from regcore._remote._descent import Descent, Outcome, Rounds
from regcore._remote._probes import Probe, add_replies, answer, pairs_of
from regcore._remote._problem import REPLY_ENTRIES, RemoteProblem
from regcore._remote._setting import Setting, shifts_for
from regcore._team import Team
from regcore._threads import cuts
from regcore._validation import Floats
from regcore.solvers._frontier import SMALL_SIZE
from regcore.solvers._smooth import SmoothRun
from regcore.solvers._solutions import Solutions

# So many fits are under way at once. A stretch of a path starts cold, so it must be long.
_MOST_LANES, _SHORTEST_STRETCH = 12, 10

type _Solved = tuple[Outcome, sparse.csr_array, Floats]


class RoundsRun(SmoothRun):
    """For all rows, or for a fold that takes each of some `cells` so many times."""

    problem: RemoteProblem

    def __init__(
        self,
        problem: RemoteProblem,
        team: Team,
        census: Census,
        counts: NDArray[Any] | None = None,
        cells: Any = None,
    ) -> None:
        super().__init__(problem, team)
        self._census, self._counts, self._cells = census, counts, cells
        self.total_weight, features = census.features.total, census.features
        self._descents: dict[int, Descent] = {}
        columns = features.mean, features.spread.copy(), census.is_faint.copy()
        self._outline = Outline(
            features.count, *columns, team, problem.fit_intercept, problem.standardize
        )
        vars(self)["design"] = self._outline

    def _setting(self, outputs: slice) -> Setting:
        problem = self.problem
        return Setting(
            problem, self._coordinates(), outputs, self._outline, self._census, self._counts
        )

    def alpha_max(self) -> float:
        return self._top

    @cached_property
    def _top(self) -> float:
        descents = [Descent(self._setting(outputs)) for outputs in self.problem.output_groups()]
        self._exchange([descent.solve(np.inf, 0.0) for descent in descents])
        most = 0.0
        for outputs, descent in zip(self.problem.output_groups(), descents, strict=True):
            setting, v = descent.setting, descent.here.v.w
            is_real = (
                np.abs(v) > self._outline.rounding * np.sqrt(2 * descent.here.loss) * setting.norms
            )
            penalty = setting.new_penalty(self.problem.penalty._for_grid())
            most = max(most, least_alpha(penalty, v * is_real, setting.norms))
            self._descents.setdefault(outputs.start, descent)
        # The null model's gradient is only so exact, and the first fit must not leave it.
        return most * (1 + 1e-11)

    def solve(
        self,
        alphas: Floats,
        inits: list[Any] | None = None,
        most_features: int | None = None,
        planned: Floats | None = None,
    ) -> Solutions:
        return solve_together([self], [alphas], inits, most_features, planned is not None)[0]

    def lanes(
        self, alphas: Floats, inits: Any, most_features: int | None, count: int, needs_df: bool
    ) -> list[list[Rounds[list[_Solved]]]]:
        """For each group of outputs, up to `count` stretches of the path."""
        problem, lanes = self.problem, []
        self._prepare(alphas, is_fresh=not self._descents)
        count = (
            1 if most_features is not None else max(1, min(count, len(alphas) // _SHORTEST_STRETCH))
        )
        is_small = self._census.features.count * problem.n_features <= SMALL_SIZE
        for outputs in problem.output_groups():
            own, first = (
                alphas[:, outputs.start % alphas.shape[1]],
                self._descents.get(outputs.start),
            )
            if first is None or inits is not None:
                setting = self._setting(outputs)
                start = None if inits is None else setting.start(self._start(inits[outputs]))
                first = Descent(setting, start)
            stretches = cuts(len(own), -(-len(own) // count))
            descents = [copy.copy(first) for _ in stretches]
            if self._counts is None:
                self._descents[outputs.start] = descents[-1]
            polish = is_small and len(alphas) == 1
            follow = partial(
                self._follow, most_features=most_features, polish=polish, needs_df=needs_df
            )
            pairs = zip(descents, stretches, strict=True)
            lanes.append([follow(descent, own[stretch]) for descent, stretch in pairs])
        return lanes

    def _follow(
        self,
        descent: Descent,
        alphas: Floats,
        most_features: int | None,
        polish: bool,
        needs_df: bool,
    ) -> Rounds[list[_Solved]]:
        setting, solved = descent.setting, []
        for alpha in alphas.tolist():
            outcome = yield from descent.solve(alpha, self.problem.tol, polish)
            if needs_df:
                outcome = outcome._replace(df=descent.degrees_of_freedom(outcome, alpha))
            coef = sparse.csr_array(descent.here.point.w[None] / setting.scales)
            solved.append((outcome, coef, setting.intercepts(descent.here.point)))
            self.team.n_solved += 1
            if most_features is not None and coef.nnz > most_features * setting.width:
                break
        return solved

    def collect(self, by_group: list[list[_Solved]], alphas: Floats) -> Solutions:
        traces, count = [], min(map(len, by_group))
        for outputs, solved in zip(self.problem.output_groups(), by_group, strict=True):
            outcomes, coefs, intercepts = zip(*solved[:count], strict=True)
            records, rows = np.zeros(count, record_type), sparse.vstack(coefs, format="csr")
            for name in Outcome._fields:
                records[name] = [getattr(outcome, name) for outcome in outcomes]
            records["method"], own = Kernel.GRAM_CACHE, alphas[:, outputs.start % alphas.shape[1]]
            places = rows.indices.astype(np.intc), rows.indptr.astype(np.int64)
            trace = self._solutions(records, rows.data, *places, np.array(intercepts), own)
            trace.records["df"][:, 0] = records["df"]
            traces.append(trace)
        return Solutions.stack(traces, 1)

    def _exchange[Result](self, lanes: Sequence[Rounds[Result]]) -> list[Result]:
        """Run them to their ends. Each round carries as many of their probes as it has room for."""
        problem, results, waiting = self.problem, {}, list(enumerate(lanes))[::-1]
        shifts, live = shifts_for(problem), dict[int, Probe]()

        def advance(index: int, reply: Any) -> None:
            try:
                live[index] = lanes[index].send(reply)
            except StopIteration as end:
                results[index] = end.value
                live.pop(index, None)

        while waiting or live:
            while waiting and len(live) < _MOST_LANES:
                advance(waiting.pop()[0], None)
            loads = np.cumsum([self._load(probe) for probe in live.values()])
            taken = list(live)[: max(1, int(np.searchsorted(loads, REPLY_ENTRIES)))]
            visit = partial(answer, problem.reading, shifts, [live[index] for index in taken])
            replies = problem.source.reduce(visit, add_replies, cells=self._cells) if taken else []
            for index in taken:
                advance(index, replies.pop(0))
            self.team.check()
        return [results[index] for index in range(len(lanes))]

    def _load(self, probe: Probe) -> int:
        """The entries that a worker holds for it."""
        width: int = probe.outputs.stop - probe.outputs.start
        side = 0 if probe.wish is None else len(probe.wish.features) + 1
        n_vectors = len(probe.levels) + 2 * width
        return int(
            n_vectors * self.problem.n_features + len(pairs_of(self.problem.loss, width)) * side**2
        )


def solve_together(
    runs: Sequence[RoundsRun],
    alphas: Sequence[Floats],
    inits: Any = None,
    most_features: int | None = None,
    needs_df: bool = False,
) -> list[Solutions]:
    """Runs of one problem, on the same cells, each with its own alphas."""
    problem = runs[0].problem
    if problem.is_squared and not problem.bounds and not all(each.all() for each in alphas):
        raise ValueError(
            "on Dask, alpha=0 with squared loss needs the moments of all columns, and X has too "
            "many: use a small alpha, or Ridge"
        )
    count = _MOST_LANES // (len(runs) * len(problem.output_groups()))
    by_run = [
        run.lanes(own, inits, most_features, count, needs_df)
        for run, own in zip(runs, alphas, strict=True)
    ]
    found = iter(
        runs[0]._exchange([lane for groups in by_run for lanes in groups for lane in lanes])
    )
    return [
        run.collect([[each for _ in lanes for each in next(found)] for lanes in groups], own)
        for run, groups, own in zip(runs, by_run, alphas, strict=True)
    ]
