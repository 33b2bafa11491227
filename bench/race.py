"""Race regcore against its peers and print a Markdown table: python -m bench.race

Every solver gets the same data, intercept and alphas. An answer passes when its objective is within
1e-6 of the best known at every alpha, in units of the intercept-only objective. A peer runs at its
loosest passing power-of-ten tolerance, with its best method and thread count; regcore runs at its
defaults.

A cross-validation (cv-*) also shares its folds. A peer uses the tolerance at which its path passes,
and its held-out errors must agree with a tight solution's. A leave-one-out search (loo-*) must
agree with the referee's own on the best alpha and its score.

A non-convex path (mcp-*, lhalf-*) has no optimum. The peer passes when it reaches its own tight
objectives, and regcore when its mean excess over those is at most 1e-6.

environment:
  REGCORE_DATA           directory of the real data sets; without it their workloads are skipped
  REGCORE_ADELIE_PYTHON  a Python that has adelie, which needs its own version of NumPy
  REGCORE_RSCRIPT        an Rscript that has glmnet (default: Rscript)
"""

import argparse
from contextlib import ExitStack, closing
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory

from threadpoolctl import threadpool_limits

from bench import table, workloads
from bench.client import Client
from bench.heat import heat_for
from bench.solvers import FLOOR, PEERS, REGCORE, SOLVERS


def _parse_arguments() -> argparse.Namespace:
    peers = [peer.name for peer in PEERS]
    parser = argparse.ArgumentParser(
        prog="python -m bench.race",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("patterns", nargs="*", default=["*"], help="workloads, such as 'path-*'")
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    parser.add_argument(
        "--seed", type=int, default=0, help="seed of the synthetic data and the folds"
    )
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the synthetic shapes")
    arguments = parser.parse_args()

    for pattern in arguments.patterns:
        if not any(fnmatch(name, pattern) for name in workloads.WORKLOADS):
            parser.error(f"{pattern!r} matches none of: {', '.join(workloads.WORKLOADS)}")
    arguments.names = [
        name
        for name in workloads.WORKLOADS
        if any(fnmatch(name, pattern) for pattern in arguments.patterns)
    ]
    arguments.peers = [name for name in peers if name in arguments.peers]
    return arguments


def main() -> None:
    arguments = _parse_arguments()
    ratios = []
    with ExitStack() as stack:
        # The referee's BLAS threads would otherwise spin on into the next timing.
        stack.enter_context(threadpool_limits(1))
        clients = {
            name: stack.enter_context(closing(Client(SOLVERS[name])))
            for name in (REGCORE.name, *arguments.peers, FLOOR.name)
        }
        print(table.header(arguments.peers), flush=True)
        for name in arguments.names:
            try:
                work = workloads.load(name, arguments.seed, arguments.scale)
            except workloads.MissingDataError as error:
                print(table.skipped_row(name, str(error), arguments.peers), flush=True)
                continue
            with TemporaryDirectory() as directory:
                heat = heat_for(work, Path(directory))
                heat.run(clients, arguments.peers)
            print(table.row(name, heat), flush=True)
            if (ratio := heat.ratio()) is not None:
                ratios.append(ratio)

    versions = {name: client.version for name, client in clients.items()}
    versions["NumPy"] = versions.pop(FLOOR.name)
    print(table.footer(ratios, versions))
    print(f"Seed {arguments.seed}, scale {arguments.scale:g}.")


if __name__ == "__main__":
    main()
