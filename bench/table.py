"""The race's results as Markdown."""

import os
import platform
import re
from pathlib import Path
from statistics import geometric_mean

from bench.heat import CutOff, Heat, Outcome, Timing
from bench.referee import ACCURACY
from bench.workloads import Workload


def _line(cells: list[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def _titles(peers: list[str]) -> list[str]:
    verdict = ["Fastest peer", "Ratio", "regcore's error", "glmnet at its default", "Floor"]
    return ["Workload", "Shape", "regcore", *peers, *verdict]


def _seconds(outcome: Outcome) -> str:
    if isinstance(outcome, CutOff):
        return f"> {outcome.seconds:.2g} s"
    return f"{outcome.seconds:.3g}" if isinstance(outcome, Timing) else outcome


def _judged_seconds(heat: Heat, outcome: Outcome) -> str:
    if not isinstance(outcome, Timing) or heat.passed(outcome):
        return _seconds(outcome)
    if not heat.work.is_convex:
        return f"{_seconds(outcome)} (higher objective)"
    fault = "inaccurate" if heat.referee.agrees(outcome.score) else "held-out errors disagree"
    return f"{_seconds(outcome)} ({fault})"


def _error(heat: Heat, outcome: Outcome) -> str:
    return f"{heat.referee.error(outcome.score):.0e}" if isinstance(outcome, Timing) else ""


def _ratio(heat: Heat) -> str:
    if (ratio := heat.ratio()) is not None:
        return f"{ratio:.2f}x"
    if (peer := heat.fastest_peer()) and isinstance(heat.regcore, Timing):
        return f"no win ({heat.peers[peer].seconds / heat.regcore.seconds:.2f}x)"
    return ""


def _comparison(heat: Heat) -> str:
    """regcore's objectives against the peer's tight ones, where there is no optimum."""
    if not isinstance(heat.regcore, Timing) or heat.fastest_peer() is None:
        return ""
    excesses = heat.referee.excesses(heat.regcore.score)
    lower, higher = (excesses < -ACCURACY).sum(), (excesses > ACCURACY).sum()
    equal = len(excesses) - lower - higher
    return f"mean {excesses.mean():+.1e}: {lower} lower, {equal} equal, {higher} higher"


def _winner(heat: Heat) -> str:
    if (name := heat.fastest_peer()) is None:
        return "none"
    setting = heat.peers[name].setting
    details = [
        setting.method,
        "" if setting.tol is None else f"{setting.tol:.0e}",
        f"{setting.threads} threads" if setting.threads > 1 else "",
        f"{setting.jobs} folds at once" if setting.jobs > 1 else "",
    ]
    return f"{name} ({', '.join(filter(None, details))})"


def _shape(work: Workload) -> str:
    targets = f", {work.n_targets} targets" if work.n_targets > 1 else ""
    return "{:,} x {:,}".format(*work.X.shape) + targets


def header(peers: list[str]) -> str:
    titles = _titles(peers)
    return _line(titles) + "\n" + "|---" * len(titles) + "|"


def row(name: str, heat: Heat) -> str:
    glmnet_default = _seconds(heat.glmnet_default), _error(heat, heat.glmnet_default)
    return _line(
        [
            name,
            _shape(heat.work),
            *(_judged_seconds(heat, outcome) for outcome in (heat.regcore, *heat.peers.values())),
            _winner(heat),
            _ratio(heat),
            _error(heat, heat.regcore) if heat.work.is_convex else _comparison(heat),
            ", error ".join(filter(None, glmnet_default)),
            _seconds(heat.floor),
        ]
    )


def skipped_row(name: str, reason: str, peers: list[str]) -> str:
    return _line([name, f"skipped: {reason}", *[""] * (len(_titles(peers)) - 2)])


def _hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{cores} cores of {model[1] if model else platform.machine()}, {platform.system()}"


def footer(ratios: list[float], versions: dict[str, str | None]) -> str:
    mean = f"{geometric_mean(ratios):.2f}x over {len(ratios)} workloads" if ratios else "none"
    software = ", ".join(f"{name} {version or 'absent'}" for name, version in versions.items())
    return (
        f"\nGeometric mean of the ratios: {mean}.\n\n"
        "Times are in seconds. The ratio is the fastest passing peer's time over regcore's. An "
        "error is the worst excess over the best known objective, in units of the intercept-only "
        "objective. For a non-convex penalty it is the mean excess over the peer's, and the number "
        "of alphas at which regcore's objective is lower, equal within 1e-6, or higher.\n\n"
        f"{software}; Python {platform.python_version()}; {_hardware()}."
    )
