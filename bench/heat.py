"""One workload's race: find each solver's best passing setting, and time it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from bench import exchange
from bench.client import Client, CutOffError, Setting, SolverError
from bench.referee import ACCURACY, Score, referee_for
from bench.solvers import FLOOR, GLMNET, REGCORE, SCIKIT_LEARN, TIGHT_RUNG, Method
from bench.workloads import Workload

# A peer is cut off at this multiple of the fastest passing peer so far, or this many seconds
# behind it if that is sooner, and never later than the longest limit.
CUT_OFF_RATIO, CUT_OFF_MARGIN = 4.0, 3.0
LONGEST_LIMIT = 60.0
# glmnet's default is shown for interest only, and can take minutes on ridge.
GLMNET_DEFAULT_LIMIT = 10.0
# A first run also pays for page faults and garbage collection, which must not disqualify it.
COLD_START = 0.3

# A timing repeats for this long, which gives a very short call thousands of runs.
DURATION = 0.25
RUNS = 5
# A run this long averages its own noise, and is not repeated.
LONG_RUN = 2.0

PARALLEL_FOLDS = 2
# Ten folds, two at a time, take longer than this many paths on all rows.
LEAST_PATHS = 4


@dataclass(frozen=True)
class Timing:
    seconds: float
    setting: Setting
    score: Score


@dataclass(frozen=True)
class CutOff:
    seconds: float


# A string says why there is no time.
Outcome = Timing | CutOff | str


class Heat:
    """Races the solvers on one workload, whose files it keeps in directory."""

    def __init__(self, work: Workload, directory: Path) -> None:
        self.work = work
        self.referee = referee_for(work)
        self.peers: dict[str, Outcome] = {}
        self.regcore: Outcome = "absent"
        self.glmnet_default: Outcome = "absent"
        self.floor: Outcome = "absent"
        self._directory = directory
        self._fastest = math.inf
        exchange.write_workload(directory, work)

    def run(self, clients: dict[str, Client], peers: list[str]) -> None:
        in_order = [clients[name] for name in peers]
        if self.work.is_ridge:
            # The others have only coordinate descent, and need a time to be cut off by.
            in_order.sort(key=lambda client: client.solver is not SCIKIT_LEARN)
        self._find_optimum(in_order)
        self.floor = self._at_defaults(clients[FLOOR.name])
        self.regcore = self._at_defaults(clients[REGCORE.name])
        outcomes = {each.solver.name: self._best_of(each, self._at_best) for each in in_order}
        self.peers = {name: outcomes[name] for name in peers}
        if GLMNET.name in peers:
            # Five runs of a cross-validation or a ridge would outlast the rest of the heat.
            budget = (
                ()
                if self.work.task in ("enet", "glm") and not self.work.is_ridge
                else (GLMNET_DEFAULT_LIMIT, 1)
            )
            self.glmnet_default = self._at_defaults(clients[GLMNET.name], *budget)

    def passed(self, outcome: Outcome) -> bool:
        return isinstance(outcome, Timing) and self.referee.passes(outcome.score)

    def fastest_peer(self) -> str | None:
        """The quickest peer that passes against the best objectives of the whole heat."""
        passing = [name for name, outcome in self.peers.items() if self.passed(outcome)]
        return min(passing, key=lambda name: self.peers[name].seconds, default=None)

    def ratio(self) -> float | None:
        """The fastest peer's time over regcore's, if both pass."""
        peer = self.fastest_peer()
        if peer is None or not self.passed(self.regcore):
            return None
        return self.peers[peer].seconds / self.regcore.seconds

    def _measure(
        self, client: Client, setting: Setting, limit: float, runs: int = 1, duration: float = 0.0
    ) -> Outcome:
        exchange.clear_answer(self._directory)
        try:
            seconds = client.best_seconds(
                self._directory, setting, runs=runs, duration=duration, limit=limit + COLD_START
            )
        except CutOffError:
            return CutOff(limit)
        except SolverError:
            return "failed"
        answer = exchange.read_answer(self._directory, self.work.X.shape[1])
        return Timing(seconds, setting, self.referee.score(answer))

    def _find_optimum(self, peers: list[Client]) -> None:
        """Show the referee a peer's tight solution, or the first loose one would pass as best."""
        if not self.work.is_ridge:
            # glmnet is the quickest at a tight tolerance on the hardest workloads.
            peers = sorted(peers, key=lambda client: client.solver is not GLMNET)
        for client in peers:
            if client.version and (methods := client.solver.methods_for(self.work)):
                tight = client.solver.tolerances(self.work)[TIGHT_RUNG]
                setting = Setting(methods[0].name, tight, 1)
                if self.passed(self._measure(client, setting, LONGEST_LIMIT)):
                    return

    def _best_of(self, client: Client, race: Callable[[Client, Method], Outcome]) -> Outcome:
        if client.version is None:
            return "absent"
        outcomes = [race(client, method) for method in client.solver.methods_for(self.work)]
        return _quickest(outcomes or ["not applicable"])

    def _at_defaults(
        self, client: Client, limit: float = LONGEST_LIMIT, runs: int = RUNS
    ) -> Outcome:
        def race(client: Client, method: Method) -> Outcome:
            settings = (Setting(method.name, None, threads) for threads in client.solver.threads)
            return _quickest(
                [self._measure(client, each, limit, runs, DURATION) for each in settings]
            )

        return self._best_of(client, race)

    def _limit(self) -> float:
        return min(CUT_OFF_RATIO * self._fastest, self._fastest + CUT_OFF_MARGIN, LONGEST_LIMIT)

    def _at_best(self, client: Client, method: Method) -> Outcome:
        """The method's time at its loosest passing tolerance and its best use of the cores."""
        limit = self._limit()
        first = self._at_loosest_tolerance(client, method, limit)
        if not isinstance(first, Timing):
            return first
        settings = [replace(first.setting, threads=threads) for threads in client.solver.threads]
        return self._best_repeat(client, first, settings, limit)

    def _at_loosest_tolerance(self, client: Client, method: Method, limit: float) -> Outcome:
        for tol in client.solver.tolerances_for(method, self.work):
            outcome = self._measure(client, Setting(method.name, tol, 1), limit)
            if self.passed(outcome) or not isinstance(outcome, Timing):
                return outcome
        return "inaccurate"

    def _best_repeat(
        self, client: Client, first: Timing, settings: list[Setting], limit: float
    ) -> Timing:
        """The best of a passing run and its repeats at each setting."""
        is_long = first.seconds > LONG_RUN
        may_win = first.seconds - COLD_START < 1.5 * self._fastest
        runs = RUNS if may_win and not is_long else 1
        repeats = [
            self._measure(client, setting, limit, runs, DURATION)
            for setting in settings
            if not (is_long and setting == first.setting)
        ]
        best = _quickest([first, *filter(self.passed, repeats)])
        self._fastest = min(self._fastest, best.seconds)
        return best


class CrossValidationHeat(Heat):
    """Runs each peer's cross-validation at the tolerance at which its path on all rows passes."""

    def __init__(self, work: Workload, directory: Path) -> None:
        super().__init__(work, directory)
        (directory / "path").mkdir()
        self._path = Heat(work.without_folds(), directory / "path")
        self._path.referee.share_best_of(self.referee)

    def _at_best(self, client: Client, method: Method) -> Outcome:
        limit = self._limit()
        path_method = next(
            each for each in client.solver.methods_for(self._path.work) if each.name == method.name
        )
        path = self._path._at_loosest_tolerance(client, path_method, limit / LEAST_PATHS)
        if not isinstance(path, Timing):
            return CutOff(limit) if isinstance(path, CutOff) else path
        # Parallel folds go first: a peer that can win only with them must not be cut off.
        settings = [
            replace(path.setting, jobs=PARALLEL_FOLDS),
            *(replace(path.setting, threads=threads) for threads in client.solver.threads),
        ]
        first = self._measure(client, settings[0], limit)
        return self._best_repeat(client, first, settings, limit) if self.passed(first) else first


class NonConvexHeat(Heat):
    """A peer must reach its own tight objectives, and regcore's must be no higher on average."""

    def passed(self, outcome: Outcome) -> bool:
        if outcome is self.regcore and isinstance(outcome, Timing):
            return self.referee.excesses(outcome.score).mean() <= ACCURACY
        return super().passed(outcome)


def heat_for(work: Workload, directory: Path) -> Heat:
    if not work.is_convex:
        return NonConvexHeat(work, directory)
    return (CrossValidationHeat if work.has_folds else Heat)(work, directory)


def _quickest(outcomes: list[Outcome]) -> Outcome:
    """The best time, or else the weakest lower bound, or else the reason for neither."""
    for kind in (Timing, CutOff):
        if candidates := [outcome for outcome in outcomes if isinstance(outcome, kind)]:
            return min(candidates, key=lambda outcome: outcome.seconds)
    return outcomes[0]
