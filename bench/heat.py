"""One workload's race: find each solver's best passing setting, and time it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench import exchange
from bench.client import Client, CutOffError, Setting, SolverError
from bench.referee import Referee
from bench.solvers import FLOOR, GLMNET, REGCORE, TIGHT_RUNG
from bench.workloads import Workload

# A peer is cut off at this multiple of the fastest passing peer so far, or this many seconds
# behind it if that is sooner, and never later than the longest limit.
CUT_OFF_RATIO, CUT_OFF_MARGIN = 4.0, 3.0
LONGEST_LIMIT = 60.0
# A first run also pays for page faults and garbage collection, which must not disqualify it.
COLD_START = 0.3

# A timing repeats for this long, which gives a very short call thousands of runs.
DURATION = 0.25
RUNS = 5
# A run this long averages its own noise, and is not repeated.
LONG_RUN = 2.0


@dataclass(frozen=True)
class Timing:
    seconds: float
    setting: Setting
    objectives: np.ndarray


@dataclass(frozen=True)
class CutOff:
    seconds: float


# A string says why there is no time.
Outcome = Timing | CutOff | str


class Heat:
    """Races the solvers on one workload, whose files it keeps in directory."""

    def __init__(self, work: Workload, directory: Path) -> None:
        self.work = work
        self.referee = Referee(work)
        self.peers: dict[str, Outcome] = {}
        self.regcore: Outcome = "absent"
        self.glmnet_default: Outcome = "absent"
        self.floor: Outcome = "absent"
        self._directory = directory
        self._fastest = math.inf
        exchange.write_workload(directory, work)

    def run(self, clients: dict[str, Client], peers: list[str]) -> None:
        present = [clients[name] for name in peers if clients[name].version]
        self._find_optimum(present)
        self.floor = self._at_defaults(clients[FLOOR.name])
        self.regcore = self._at_defaults(clients[REGCORE.name])
        for name in peers:
            self.peers[name] = self._best_of(clients[name], self._at_loosest_tolerance)
        if GLMNET.name in peers:
            self.glmnet_default = self._at_defaults(clients[GLMNET.name])

    def passed(self, outcome: Outcome) -> bool:
        return isinstance(outcome, Timing) and self.referee.passes(outcome.objectives)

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
        try:
            seconds = client.best_seconds(
                self._directory, setting, runs=runs, duration=duration, limit=limit + COLD_START
            )
        except CutOffError:
            return CutOff(limit)
        except SolverError:
            return "failed"
        answer = exchange.read_answer(self._directory, self.work.X.shape[1])
        return Timing(seconds, setting, self.referee.score(*answer))

    def _find_optimum(self, peers: list[Client]) -> None:
        """Show the referee a peer's tight solution, or the first loose one would pass as best."""
        # glmnet is the quickest at a tight tolerance on the hardest workloads.
        for client in sorted(peers, key=lambda client: client.solver is not GLMNET):
            solver = client.solver
            tight = solver.tolerances(self.work)[TIGHT_RUNG]
            setting = Setting(solver.methods_for(self.work)[0].name, tight, 1)
            if self.passed(self._measure(client, setting, LONGEST_LIMIT)):
                return

    def _best_of(self, client: Client, race: Callable[[Client, str], Outcome]) -> Outcome:
        if client.version is None:
            return "absent"
        return _quickest([race(client, m.name) for m in client.solver.methods_for(self.work)])

    def _at_defaults(self, client: Client) -> Outcome:
        def race(client: Client, method: str) -> Outcome:
            settings = (Setting(method, None, threads) for threads in client.solver.threads)
            return _quickest(
                [self._measure(client, each, LONGEST_LIMIT, RUNS, DURATION) for each in settings]
            )

        return self._best_of(client, race)

    def _at_loosest_tolerance(self, client: Client, method: str) -> Outcome:
        limit = min(CUT_OFF_RATIO * self._fastest, self._fastest + CUT_OFF_MARGIN, LONGEST_LIMIT)
        for tol in client.solver.tolerances(self.work):
            outcome = self._measure(client, Setting(method, tol, 1), limit)
            if self.passed(outcome):
                best = self._best_repeat(client, outcome, limit)
                self._fastest = min(self._fastest, best.seconds)
                return best
            if not isinstance(outcome, Timing):
                return outcome
        return "inaccurate"

    def _best_repeat(self, client: Client, first: Timing, limit: float) -> Timing:
        """The best of a passing run and its repeats at each thread count."""
        is_long = first.seconds > LONG_RUN
        may_win = first.seconds - COLD_START < 1.5 * self._fastest
        runs = RUNS if may_win and not is_long else 1
        repeats = [
            self._measure(client, replace(first.setting, threads=threads), limit, runs, DURATION)
            for threads in client.solver.threads
            if not (is_long and threads == first.setting.threads)
        ]
        return _quickest([first, *filter(self.passed, repeats)])


def _quickest(outcomes: list[Outcome]) -> Outcome:
    """The best time, or else the weakest lower bound, or else the reason for neither."""
    for kind in (Timing, CutOff):
        if candidates := [outcome for outcome in outcomes if isinstance(outcome, kind)]:
            return min(candidates, key=lambda outcome: outcome.seconds)
    return outcomes[0]
