"""Runs a solver in a process of its own, and cuts it off when it takes too long.

A worker announces ``ready VERSION``. Each request is one line of tab-separated fields: directory,
method, tolerance, threads, jobs, least number of runs, least duration. The worker replies
``started PID`` as the clock starts, ``timed SECONDS`` with its best run, and ``finished STATUS``
once the answer is in the directory. PID leads a process group, which holds any jobs that it forks.
"""

import contextlib
import os
import select
import signal
import subprocess
from dataclasses import astuple, dataclass
from pathlib import Path

from bench.solvers import Solver

# Where set, these slow a current OpenBLAS.
_REMOVED_VARIABLES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


class CutOffError(Exception):
    """The solver passed its time limit and was killed."""


class SolverError(Exception):
    """The solver raised or crashed; its own message is on standard error."""


@dataclass(frozen=True)
class Setting:
    method: str
    tol: float | None
    threads: int | None
    # How many folds are solved at once.
    jobs: int = 1


class Client:
    """One solver's worker. ``version`` is None if the solver is absent."""

    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self.version: str | None = None
        self._process: subprocess.Popen[bytes] | None = None
        with contextlib.suppress(FileNotFoundError):
            self._start()

    def _start(self) -> None:
        self._process = subprocess.Popen(
            self.solver.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # A buffer would hide replies from select.
            bufsize=0,
            cwd=Path(__file__).parent.parent,
            env={key: value for key, value in os.environ.items() if key not in _REMOVED_VARIABLES},
            # A group of its own lets close() reach a forked child too.
            process_group=0,
        )
        self.version = self._read().get("ready")

    def _read(self) -> dict[str, str]:
        """The next reply as {keyword: value}; empty if the worker has exited."""
        words = self._process.stdout.readline().decode().split()
        if not words:
            self.close()
        return {words[0]: words[1]} if words else {}

    def best_seconds(
        self, directory: Path, setting: Setting, *, runs: int, duration: float, limit: float
    ) -> float:
        """The best of at least that many runs over at least that duration, limit seconds each."""
        if self._process is None:
            self._start()
        fields = directory, *astuple(setting), runs, duration
        self._process.stdin.write(("\t".join(map(str, fields)) + "\n").encode())
        replies = self._read()
        is_late = "started" in replies and not self._finishes_within(
            runs * limit + duration, int(replies["started"])
        )
        while self._process is not None and "finished" not in replies:
            replies |= self._read()
        if is_late:
            # A worker that does not fork has just been killed, even if its replies got out.
            if self._process is not None and self._process.pid == int(replies["started"]):
                self.close()
            raise CutOffError
        if replies.get("finished") != "0":
            raise SolverError
        return float(replies["timed"])

    def _finishes_within(self, seconds: float, group: int) -> bool:
        """Wait for the run, and kill its process group if it is late or the wait is interrupted."""
        has_replied = False
        try:
            has_replied = bool(select.select([self._process.stdout], [], [], seconds)[0])
        finally:
            if not has_replied:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(group, signal.SIGKILL)
        return has_replied

    def close(self) -> None:
        if self._process is not None:
            with self._process, contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process = None
