"""Finds each peer's tolerance, in a child process that can be cut off, and times it."""

import math
import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from bench.referee import ACCURACY
from bench.sweep.contest import TOLERANCES, Contest

# A peer is cut off at this multiple of regcore's time, plus what a first run may lose.
CUT_OFF_RATIO, COLD_START = 5.0, 0.08
# On one thread, a peer this far behind the best cannot overtake it on two.
FINALIST_RATIO = 2.0
# A call is run at least so many times and for so long, but not again once it has had the last.
REPEATS, ROUGH_REPEATS = (4, 0.03, 0.7), (2, 0.01, 0.12)
LONGEST_LIMIT = 40.0
# A call that takes so many seconds has little to gain from a run to warm the caches.
LONG_CALL = 1.0
# Outputs agree if their mean difference is this share of their mean size; float32 needs that.
AGREEMENT = 1e-3

# Their workers or threads do not survive a fork, so they take the plain form's calibration.
UNFORKED = "polars", "grid-search"
# BLAS's idle threads spin for about this many seconds, and would slow the next call's.
BLAS_SPIN = 0.13

Record = dict[str, Any]


@cache
def thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _once(call: Callable[[], Any], limit: float, by_cpu: bool) -> tuple[float, Any]:
    """The seconds and the answer. Past the limit, unless that is 0, a signal ends the process."""
    clock = time.thread_time if by_cpu else time.perf_counter
    timer = signal.ITIMER_PROF if by_cpu else signal.ITIMER_REAL
    signal.setitimer(timer, limit)
    start = clock()
    answer = call()
    seconds = clock() - start
    signal.setitimer(timer, 0)
    return seconds, answer


def _best(call: Callable[[], Any], first: float, by_cpu: bool) -> float:
    times = [first]
    runs, least, most = ROUGH_REPEATS if by_cpu else REPEATS
    while (len(times) < runs or sum(times) < least) and sum(times) < most:
        times.append(_once(call, 0, by_cpu)[0])
    return min(times)


def _in_child(job: Callable[[], Any]) -> Any:
    """None if it was cut off."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def serve() -> None:
        os.setpgid(0, 0)
        sender.send(job())

    child = multiprocessing.get_context("fork").Process(target=serve)
    child.start()
    # Any jobs of the child's would hold the pipe open after its end.
    while not receiver.poll(0.02) and child.is_alive():
        pass
    has_answered = receiver.poll()
    result = receiver.recv() if has_answered else None
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    child.join()
    if not has_answered and child.exitcode not in (-signal.SIGPROF, -signal.SIGALRM):
        raise ChildProcessError
    return result


def _climb(
    call: Callable[[float | None], Any],
    ladder: list[Any],
    judge: Any,
    best: Any,
    limit: float,
    rung: Any,
) -> tuple[float, Any] | str:
    """The time and the judge's verdict at the first tolerance that comes near `best`, if given."""
    last = math.inf
    for rung.value, tol in enumerate(ladder):
        seconds, answer = _once(partial(call, tol), limit, by_cpu=True)
        verdict = judge and np.asarray(judge(answer))
        if best is None or (error := np.max(verdict - best)) <= ACCURACY:
            return _best(partial(call, tol), seconds, by_cpu=True), verdict
        # It is converging to something else, as liblinear does.
        if tol < 1e-4 and not error < 0.9 * last:
            break
        last = error
    return "inaccurate"


def _agree(ours: Any, theirs: Any) -> bool:
    return bool(np.abs(ours - theirs).mean() <= AGREEMENT * np.abs(ours).mean())


def calibrate(contest: Contest, known: dict[str, Record] | None) -> Record:
    """Each peer's loosest passing tolerance, or else that in `known`; and CPU times on one thread.

    A peer that is cut off keeps the tolerance that it had reached, and has no time.
    """
    is_searched = bool(contest.objectives) and known is None
    judge, rung = (
        contest.objectives if is_searched else contest.values,
        multiprocessing.RawValue("i"),
    )
    alone = partial(_climb, lambda _: contest.ours(), [None], judge, None, LONGEST_LIMIT, rung)
    if (found := _in_child(alone)) is None:
        raise TimeoutError
    (cpu, ours), fastest, peers, fault = found, math.inf, {}, None
    best = ours if is_searched else None
    for name, call in contest.peers.items():
        if known is not None and name not in known:
            continue
        ladder = TOLERANCES if is_searched else [known and known[name]["tol"]]
        limit = 1.5 * min(CUT_OFF_RATIO * cpu, FINALIST_RATIO * fastest) + COLD_START
        with suppress(ChildProcessError):
            found = _in_child(partial(_climb, call, ladder, judge, best, limit, rung))
            if found == "inaccurate":
                continue
            peers[name] = {"tol": ladder[rung.value], "cpu": found and found[0]}
            fastest = min(fastest, found[0] if found else math.inf)
            if found and is_searched:
                best = np.minimum(best, found[1])
            elif found and judge and not _agree(ours, found[1]):
                fault = f"disagrees with {name}"
    if is_searched and np.max(ours - best) > ACCURACY:
        fault = f"error {np.max(ours - best):.0e}"
    return {"cpu": cpu, "peers": peers, "fault": fault}


def _wall_time(call: Callable[[], Any], threads: int, starts_workers: bool = False) -> float:
    os.environ["OMP_NUM_THREADS"] = str(threads)
    with thread_pools().limit(limits=threads):
        first = _once(call, 0, by_cpu=False)[0]
        if starts_workers or first < LONG_CALL:
            first = _once(call, 0, by_cpu=False)[0]
        return _best(call, first, by_cpu=False)


def time_case(contest: Contest, peers: dict[str, Record], form: str) -> Record:
    """Wall times: regcore's on all threads, and the best of each finalist's on one and on all."""
    n_cores = 1 if form == "one-thread" else os.process_cpu_count()
    time.sleep(BLAS_SPIN)
    wall_time = partial(_wall_time, starts_workers=form == "grid-search")
    seconds, times = wall_time(contest.ours, n_cores), {}
    # A form may lack some peers of the one whose calibration it takes.
    finishers = {name: peers[name]["cpu"] for name in peers if name in contest.peers}
    finishers = {name: cpu for name, cpu in finishers.items() if cpu}
    for name, cpu in finishers.items():
        # scikit-learn is always timed, and another library only if it may be the fastest.
        library = "scikit-learn" * name.startswith("scikit-learn")
        least = min(each for rival, each in finishers.items() if rival.startswith(library))
        if cpu <= FINALIST_RATIO * least:
            call = partial(contest.peers[name], peers[name]["tol"])
            times[name] = min(wall_time(call, threads) for threads in sorted({1, n_cores}))
    return {"seconds": seconds, "times": times}
