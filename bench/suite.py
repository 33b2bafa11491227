"""The asv benchmarks: asv run --config bench/asv.conf.json --python=same"""

from contextlib import suppress
from pathlib import Path

from bench import adapters, exchange, reference, workloads
from bench.solvers import REGCORE


class _Stored:
    """Reads each workload from disk, so that generating it does not set the peak memory."""

    param_names = ("workload",)
    timeout = 300

    def setup_cache(self) -> None:
        for name in workloads.WORKLOADS:
            with suppress(workloads.MissingDataError):
                work = workloads.load(name)
                Path(name).mkdir()
                exchange.write_workload(Path(name), work)

    def setup(self, name: str) -> None:
        if not Path(name).exists():
            # This is how asv is told to skip a benchmark.
            raise NotImplementedError(f"{name} needs REGCORE_DATA")
        self.work = exchange.read_workload(Path(name))


class Regcore(_Stored):
    params = (list(workloads.WORKLOADS),)

    def setup(self, name: str) -> None:
        super().setup(name)
        self.solve = REGCORE.methods_for(self.work)[0].adapter
        # Lazy imports happen here and not on the clock.
        adapters.regcore(workloads.load("fit-small"))

    def time_solve(self, name: str) -> None:
        self.solve(self.work)

    def peakmem_solve(self, name: str) -> None:
        self.solve(self.work)

    def peakmem_data(self, name: str) -> None:
        """The data and imports alone: what peakmem_solve adds to this is the solver's."""


class Reference(_Stored):
    """The plain NumPy solver, on the workloads that it finishes in seconds."""

    params = (["fit-small", "fit-diamonds"],)

    def time_solve(self, name: str) -> None:
        work = self.work
        reference.solve(work.X, work.y, work.alphas[-1], l1_ratio=work.l1_ratio)

    def peakmem_solve(self, name: str) -> None:
        self.time_solve(name)
