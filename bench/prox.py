"""Race each elementwise proximal map against its NumPy twin: python -m bench.prox

Prints a Markdown table of the twin's time over regcore's, with regcore's time in brackets. The
twins are those of the tests. Each time is the best of several, on standard normal entries.
"""

import argparse
from timeit import Timer

import numpy as np

from regcore import prox
from tests import prox_twins

CASES = [
    ("soft_threshold", "0.5"),
    ("hard_threshold", "0.5"),
    ("l2", "0.5"),
    ("elastic_net", "0.5, 0.7"),
    ("lq", "0.3, 1 / 2"),
    ("lq", "0.3, 2 / 3"),
    ("lq", "0.3, 0.3"),
    ("lq", "0.3, 1.5"),
    ("mcp", "0.5, 3.0"),
    ("scad", "0.5, 3.7"),
    ("project_max", "0.5"),
]
ROUNDS, ENTRIES_A_ROUND = 5, 300_000


def race(name: str, arguments: str, v: np.ndarray, out: np.ndarray | None) -> tuple[float, float]:
    """The seconds that a call takes in regcore and in NumPy."""
    call = f"f(v, {arguments}{'' if out is None else ', out=out'})"
    spaces = [{"f": getattr(module, name), "v": v, "out": out} for module in (prox, prox_twins)]
    ours, theirs = (eval(call, space)[:10_000].copy() for space in spaces)
    np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-14)
    timers = [Timer(call, globals=space) for space in spaces]
    number = max(1, ENTRIES_A_ROUND // v.size)
    times = [[timer.timeit(number) / number for timer in timers] for _ in range(ROUNDS)]
    return tuple(np.min(times, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.prox", description=__doc__)
    parser.add_argument("names", nargs="*", help="functions to race (default: all)")
    parser.add_argument("--sizes", nargs="+", type=int, default=[100, 10_000_000])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    inputs = [np.random.default_rng(options.seed).standard_normal(n) for n in options.sizes]
    columns = [(v, out) for v in inputs for out in (None, np.ones_like(v))]
    titles = [f"{v.size:,}{'' if out is None else ', `out=`'}" for v, out in columns]
    print("| Map |", " | ".join(titles), "|\n" + "|---" * (len(titles) + 1) + "|")
    for name, arguments in CASES:
        if name in options.names or not options.names:
            times = [race(name, arguments, v, out) for v, out in columns]
            cells = [f"{theirs / ours:.1f}x ({_duration(ours)})" for ours, theirs in times]
            print(f"| `{name}(v, {arguments})` |", " | ".join(cells), "|", flush=True)


def _duration(seconds: float) -> str:
    return f"{seconds * 1e9:.0f} ns" if seconds < 1e-4 else f"{seconds * 1e3:.3g} ms"


if __name__ == "__main__":
    main()
