"""The sweep's results as Markdown."""

import math
from collections import defaultdict
from statistics import geometric_mean

from bench.sweep.samples import SIZES
from bench.sweep.timing import CUT_OFF_RATIO, Record


def ratio(record: Record, library: str = "") -> float:
    """The fastest peer's time over regcore's; by CPU time until it is timed. inf if cut off."""
    if "times" in record:
        times, ours = record["times"], record["seconds"]
    else:
        times, ours = {name: peer["cpu"] for name, peer in record["peers"].items()}, record["cpu"]
    own = (seconds for name, seconds in times.items() if seconds and name.startswith(library))
    return min(own, default=math.inf) / ours


def _text(value: float) -> str:
    return f"> {CUT_OFF_RATIO:g}" if value == math.inf else f"{value:.{0 if value >= 10 else 1}f}"


def line(name: str, record: Record) -> str:
    if not record["peers"]:
        return f"{name}: no peer is installed and passes"
    times = record.get("times") or {key: peer["cpu"] for key, peer in record["peers"].items()}
    winner = min(times, key=lambda peer: times[peer] or math.inf)
    seconds = f"{record['seconds']:.3g} s" if "times" in record else f"{record['cpu']:.3g} s of CPU"
    notes = [seconds, f"{_text(ratio(record))}x {winner}", record["fault"]]
    return f"{name}: {', '.join(filter(None, notes))}"


def table(records: dict[str, Record]) -> str:
    """For each call, the least ratio at each size, and over its other forms."""
    timed = {name: each for name, each in records.items() if "times" in each and each["peers"]}
    cells: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name, record in timed.items():
        call, _, size, form = name.split("/")
        cells[call][size if form == "plain" else "forms"].append(ratio(record))
    lines = ["| Call | Tiny | Usual | Tenfold | Other forms |", "|---" * 5 + "|"]
    for call, ratios in cells.items():
        least = (_text(min(ratios[key])) if ratios[key] else "" for key in (*SIZES, "forms"))
        lines.append(f"| {call} | {' | '.join(least)} |")
    if timed:
        counted = [
            CUT_OFF_RATIO if ratio(each) == math.inf else ratio(each) for each in timed.values()
        ]
        lines.append(
            f"\n{len(timed)} of {len(records)} cases are timed, with a geometric mean of at least "
            f"{geometric_mean(counted):.1f}x. {sum(each < 2 for each in counted)} are under 2x. "
            "These are faulty, or slower than a peer:\n"
        )
    lines += [line(name, each) for name, each in timed.items() if ratio(each) < 1 or each["fault"]]
    return "\n".join(lines)
