"""Time every public call beside its peers: python -m bench.sweep

A case is named call/shape/size/form, as in Ridge/wide/usual/float32. Each is first calibrated: a
peer gets the loosest power-of-ten tolerance that brings it within 1e-6 of the best objective. That
goes by CPU time on one thread, so the machine may be busy. It is then timed, which needs the
machine alone. Results are kept in a file, and a run carries on where the last one stopped.
"""

import argparse
import json
import os
import sys
import time
import warnings
from collections.abc import Iterator
from fnmatch import fnmatch
from functools import cache
from itertools import product
from pathlib import Path

from bench.sweep import summary, timing
from bench.sweep.contest import Contest
from bench.sweep.fits import FITS
from bench.sweep.samples import LAYOUTS, SHAPES, SIZES, SPARSE_SHAPES, Sample, has_form
from bench.sweep.searches import SEARCHES
from bench.sweep.tools import TOOLS
from bench.sweep.uses import USES
from regcore._threads import blas_libraries

CALLS = FITS | SEARCHES | USES | TOOLS
# The other forms are tried on these shapes, at the usual size.
VARIED_SHAPES = "tall", "wide", "sparse"
UNFINISHED = 3


def case_names() -> Iterator[str]:
    for shape, size, (name, call) in product(SHAPES, SIZES, CALLS.items()):
        if shape in call.shapes and size in call.sizes and SHAPES[shape][SIZES.index(size)]:
            forms = call.forms if size == "usual" and shape in VARIED_SHAPES else ()
            for form in "plain", *forms:
                if has_form(shape, form):
                    yield f"{name}/{shape}/{size}/{form}"


def _lender(name: str) -> str | None:
    """The case whose tolerances this one takes."""
    call, shape, size, form = name.split("/")
    if form in LAYOUTS:
        return f"{call}/{shape}/{size}/plain"
    return CALLS[call].repeats and f"{CALLS[call].repeats}/{shape}/{size}/{form}"


@cache
def _warm_up(call: str, shape: str, form: str, seed: int) -> None:
    """Whatever is imported on first use must not count toward a time or a cut-off."""
    contest = CALLS[call].build(
        Sample("sparse" if shape in SPARSE_SHAPES else "tall", "tiny", form, seed)
    )
    contest.ours()
    for peer in contest.peers.values():
        peer(0.1 if contest.objectives or CALLS[call].repeats else None)


def _contest(name: str, seed: int) -> Contest:
    call, *data = name.split("/")
    sample = Sample(*data, seed)
    # Or else the first timed run would make them.
    _ = sample.X, sample.weights
    return CALLS[call].build(sample)


def _calibrate(name: str, records: dict[str, timing.Record], seed: int) -> None:
    call, shape, _, form = name.split("/")
    if (lender := _lender(name)) and lender not in records:
        _calibrate(lender, records, seed)
    if form in timing.UNFORKED:
        records[name] = {key: records[lender][key] for key in ("cpu", "peers", "fault")}
        return
    _warm_up(call, shape, "pandas" if form == "pandas" else "plain", seed)
    records[name] = timing.calibrate(_contest(name, seed), lender and records[lender]["peers"])


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench.sweep",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("patterns", nargs="*", default=["*"], help="cases, such as 'Ridge/*'")
    parser.add_argument("--seed", type=int, default=23)
    parser.add_argument("--results", type=Path, help="default: build/sweep-SEED.json")
    parser.add_argument("--calibrate", action="store_true", help="leave the timing for later")
    parser.add_argument(
        "--forget", choices=["times", "all"], help="first drop that much of these cases' results"
    )
    parser.add_argument(
        "--seconds",
        type=float,
        default=float("inf"),
        help=f"start no case after so long, and exit with {UNFINISHED} if any is left",
    )
    return parser.parse_args()


def main() -> None:
    options = _parse_arguments()
    end, file = time.monotonic() + options.seconds, options.results
    file = file or Path("build", f"sweep-{options.seed}.json")
    file.parent.mkdir(exist_ok=True)
    records = json.loads(file.read_text()) if file.exists() else {}
    names = [name for name in case_names() if any(fnmatch(name, each) for each in options.patterns)]
    if not names:
        sys.exit(f"no case matches; the calls are {', '.join(CALLS)}")
    for name in records.keys() & names:
        if options.forget == "all":
            del records[name]
        elif options.forget:
            records[name].pop("times", None)
    file.write_text(json.dumps(records))

    warnings.simplefilter("ignore")
    # OpenMP hangs in the child of a process that has used its pool.
    os.environ["OMP_NUM_THREADS"] = "1"
    timing.thread_pools().limit(limits=1)
    blas_libraries()
    # Timing leaves threads in this process, which must not fork after that.
    for is_timed in [False] if options.calibrate else [False, True]:
        for name in names:
            if name in records and (not is_timed or "times" in records[name]):
                continue
            if time.monotonic() > end:
                sys.exit(UNFINISHED)
            if is_timed:
                call, shape, _, form = name.split("/")
                _warm_up(call, shape, "plain", options.seed)
                contest = _contest(name, options.seed)
                records[name] |= timing.time_case(contest, records[name]["peers"], form)
            else:
                _calibrate(name, records, options.seed)
            file.write_text(json.dumps(records))
            print(summary.line(name, records[name]), flush=True)
    if not options.calibrate:
        in_order = sorted(names, key=lambda name: list(CALLS).index(name.split("/")[0]))
        print(f"\n{summary.table({name: records[name] for name in in_order})}")


if __name__ == "__main__":
    main()
