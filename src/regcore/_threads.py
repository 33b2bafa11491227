"""How many threads a fit gets, and how it shares the cores with BLAS."""

import os
import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from regcore._team import Team
from regcore._validation import Floats, check_count

# On a problem smaller than both, nothing is worth a second thread, in regcore or in BLAS.
_FEWEST_SHARED_ENTRIES, _FEWEST_SHARED_FEATURES = 30_000, 64
_MOST_THREADS = 256
# Fewer rows than this are not worth a thread, nor less work than this LAPACK's own threads.
_SHORTEST_SHARE, _FEWEST_LENT_FLOPS = 32, 2e9


def default_thread_count() -> int:
    """The cores that this process may use, or OMP_NUM_THREADS if that is fewer."""
    cores = os.process_cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(cores or 1, int(limit) if limit.isdecimal() else _MOST_THREADS))


@cache
def blas_libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def blas_thread_count() -> int:
    """For a product that stands in for one of BLAS's: 1 during a fit, or under a user's limit."""
    counts = [library.num_threads for library in blas_libraries().lib_controllers]
    return min([default_thread_count(), *counts])


class _SerialBlas:
    """Holds BLAS to one thread while any fit runs, since its idle threads would spin against ours.

    The limit is the whole process's, so overlapping fits share one.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_fits = 0
        self._limit: Any = None

    def acquire(self) -> None:
        with self._lock:
            if not self._n_fits:
                self._limit = blas_libraries().limit(limits=1)
            self._n_fits += 1

    def release(self) -> None:
        with self._lock:
            self._n_fits -= 1
            if not self._n_fits:
                self._limit.restore_original_limits()


_serial_blas = _SerialBlas()


class Threads:
    """A context that lends a fit its team."""

    def __init__(self, n_threads: int | None, n_entries: int, n_features: int) -> None:
        if n_threads is not None and n_threads != -1:
            n_threads = min(check_count("n_threads", n_threads), _MOST_THREADS)
        self._is_shared = (
            n_entries >= _FEWEST_SHARED_ENTRIES or n_features >= _FEWEST_SHARED_FEATURES
        )
        if not self._is_shared:
            n_threads = 1
        elif n_threads is None or n_threads == -1:
            n_threads = default_thread_count()
        self._size = n_threads

    def __enter__(self) -> Team:
        self._team = Team(self._size)
        if self._is_shared:
            _serial_blas.acquire()
        return self._team

    def __exit__(self, *_: object) -> None:
        self._team.close()
        if self._is_shared:
            _serial_blas.release()


def product_cost(n_rows: int, n_columns: int, n_vectors: float) -> float:
    """The nanoseconds that a dense matrix takes to multiply some vectors, as in _cost.pxd."""
    return n_rows * n_columns * (0.2 + n_vectors / 30)


def cuts(length: int, longest: int, team: Team | None = None) -> list[slice]:
    """Equal runs that cover range(length), in a number that the team's threads share evenly."""
    count = max(1, -(-length // longest))
    if team is not None and length >= _SHORTEST_SHARE * team.size:
        count += -count % team.size
    return [slice(length * k // count, length * (k + 1) // count) for k in range(count)]


def shared_product(left: Floats, right: Floats, team: Team) -> Floats:
    """left @ right, with the rows shared among the team."""
    out = np.empty((len(left), right.shape[1]))
    team.map(
        lambda rows: np.matmul(left[rows], right, out=out[rows]),
        cuts(len(left), 8 * _SHORTEST_SHARE * team.size, team),
        product_cost(len(right), right.shape[1], len(left)),
    )
    return out


def lend_to_lapack(team: Team, flops: float) -> AbstractContextManager[Any]:
    """A context in which LAPACK has the team's cores, if the work repays waking its threads."""
    # The limit is the whole process's, so teams that work side by side cannot each set it.
    if team.size == 1 or team.parent is not None or flops < _FEWEST_LENT_FLOPS:
        return nullcontext()
    # Its threads spin, so more of them than cores is many times slower.
    count = min(team.size, os.process_cpu_count() or 1)
    limit: AbstractContextManager[Any] = blas_libraries().limit(limits=count)
    return limit
