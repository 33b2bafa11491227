"""A progress bar that costs nothing until work has proved long."""

import time
from typing import Any

from regcore._team import Team

_QUIET_SECONDS = 2.0


class Progress:
    """Counts solves. `show` is True, False, or None for a bar on a terminal once work is long."""

    def __init__(self, show: bool | None, total: int, team: Team) -> None:
        self._show, self._total, self._done = show, total, 0
        self._team = team
        self._start = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        if self._show is not False:
            self._team.heartbeat = self.advance
            self.advance()
        return self

    def advance(self, n_solves: int = 0) -> None:
        self._done += n_solves
        if self._bar is not None:
            self._bar.update(n_solves)
        elif self._show or (self._show is None and time.monotonic() > self._start + _QUIET_SECONDS):
            from tqdm.auto import tqdm

            class Bar(tqdm):  # type: ignore[type-arg]
                # tqdm's watchdog thread would outlive the fit.
                monitor_interval = 0

            self._bar = Bar(
                desc="regcore",
                unit="fit",
                total=self._total,
                initial=self._done,
                miniters=0,
                leave=bool(self._show),
                disable=False if self._show else None,
            )

    def __exit__(self, *_: object) -> None:
        self._team.heartbeat = None
        if self._bar is not None:
            self._bar.close()
