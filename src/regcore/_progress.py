"""A progress bar that costs nothing until work has proved long."""

import threading
import time
from typing import Any

from regcore._team import Team

_QUIET_SECONDS = 2.0


class Progress:
    """Shows a team's count of solves, out of `total` if that is known.

    `show` is True, False, or None for a bar on a terminal once work is long.
    """

    def __init__(self, show: bool | None, total: int | None, team: Team) -> None:
        self._show, self._total, self._team = show, total, team
        self._start, self._thread = time.monotonic(), threading.get_ident()
        self._bar: Any = None

    def __enter__(self) -> None:
        if self._show is not False:
            self._team.heartbeat = self._draw
            self._draw()

    def _draw(self) -> None:
        if threading.get_ident() != self._thread:
            return
        done = min(self._team.n_solved, self._total or self._team.n_solved)
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif self._show or time.monotonic() > self._start + _QUIET_SECONDS:
            from tqdm.auto import tqdm

            class Bar(tqdm):  # type: ignore[type-arg]
                # tqdm's watchdog thread would outlive the fit.
                monitor_interval = 0

            self._bar = Bar(
                desc="regcore",
                unit="fit",
                total=self._total,
                initial=done,
                miniters=0,
                leave=bool(self._show),
                disable=False if self._show else None,
            )

    def __exit__(self, *_: object) -> None:
        self._team.heartbeat = None
        if self._bar is not None:
            self._draw()
            self._bar.close()
