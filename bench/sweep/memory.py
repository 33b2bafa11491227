"""How regcore's peak memory grows with the data: python -m bench.sweep.memory

For each call and shape, the bytes allocated beside the data and over X's own, at the usual size
and at ten times that.
"""

import sys
import tracemalloc
import warnings
from fnmatch import fnmatch

from bench.sweep.__main__ import CALLS, case_names
from bench.sweep.samples import Sample

SEED = 23


def share_of_data(call: str, shape: str, size: str) -> float:
    sample = Sample(shape, size, "plain", SEED)
    X, ours = sample.X, CALLS[call].build(sample).ours
    tracemalloc.start()
    ours()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / (X.data.nbytes + X.indices.nbytes if sample.is_sparse else X.nbytes)


def main() -> None:
    warnings.simplefilter("ignore")
    patterns = sys.argv[1:] or ["*"]
    print("| Call | Shape | Usual | Tenfold |\n|---|---|---|---|")
    names = [name for name in case_names() if any(fnmatch(name, each) for each in patterns)]
    cases = [name.split("/")[:2] for name in names if "/tenfold/" in name]
    # One size after the other, since only the last data drawn is kept.
    usual = [share_of_data(call, shape, "usual") for call, shape in cases]
    for (call, shape), share in zip(cases, usual, strict=True):
        tenfold = share_of_data(call, shape, "tenfold")
        print(f"| {call} | {shape} | {share:.2f} | {tenfold:.2f} |", flush=True)


if __name__ == "__main__":
    main()
