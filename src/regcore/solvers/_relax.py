"""Relaxed fits: blends of a penalised solution with the unpenalised refit on its support."""

from typing import Any

import numpy as np
from scipy import sparse

from regcore._validation import Indices, check_number
from regcore.solvers._problem import Problem
from regcore.solvers._refit import fit_alone, fit_in_turn, of_outputs
from regcore.solvers._run import Run
from regcore.solvers._solutions import Solutions


def check_relax(share: Any, problem: Problem) -> float:
    share = check_number("relax", float(share) if isinstance(share, bool) else share, most=1)
    if share and not problem.penalty._is_sparse():
        raise ValueError(f"relax needs a penalty that chooses features, not {problem.penalty}")
    return float(share)


def check_refits(problem: Problem) -> None:
    if problem.is_remote:
        from regcore._remote._start import MODERATE_WIDTH

        raise TypeError(
            "relax needs the data in memory, unless the loss is squared and X and y have at most "
            f"{MODERATE_WIDTH:,} columns"
        )


def refit(run: Run, solutions: Solutions) -> Solutions:
    """Minimise the loss alone, within any bounds, over the features that each solution chooses.

    Tied outputs share the features that any of them chooses.
    """
    problem, traces = run.problem, []
    if not problem.is_squared:
        return _refit_smooth(run, solutions)
    coefs, n_targets = sparse.csr_array(solutions.coefs()), len(problem.targets)
    coefs.eliminate_zeros()
    shared = solutions.supports() if problem.ties_outputs else None
    for target in range(n_targets):
        supports = coefs[target::n_targets] if shared is None else shared
        lists, ridges = (supports.indices, supports.indptr), np.zeros(problem.n_features)
        traces.append(fit_in_turn(problem, run.make_design(), target, lists, ridges))
    return Solutions.stack(traces, 1)


def _refit_smooth(run: Run, solutions: Solutions) -> Solutions:
    """Each support is a problem of its own."""
    problem, traces = run.problem, []
    coefs, n_outputs = sparse.csr_array(solutions.coefs()), problem.y.shape[1]
    coefs.eliminate_zeros()
    for outputs in problem.output_groups():
        own = of_outputs(problem, outputs)
        fits: dict[bytes, Solutions] = {}
        parts = []
        for first in range(0, coefs.shape[0], n_outputs):
            start = coefs[first + outputs.start : first + outputs.stop]
            support = np.unique(start.indices).astype(np.intc)
            if (key := support.tobytes()) not in fits:
                fits[key] = _fit_support(own, support, start, run)
            parts.append(fits[key])
        traces.append(Solutions.stack(parts, 0))
    return Solutions.stack(traces, 1)


def _fit_support(problem: Problem, support: Indices, start: Any, run: Run) -> Solutions:
    found = fit_alone(
        problem, support, np.zeros(len(support)), start[:, support].toarray(), run.team
    )
    if problem.ties_outputs:
        n_free = np.count_nonzero(found.dense().any(axis=0))
        found.records["df"][0, 0] = n_free * (len(found.records[0]) - 1)
    return found


def blend(penalised: Solutions, refitted: Solutions, share: float) -> Solutions:
    """`share` of the refit and the rest of the penalised solution.

    The objective and gap are those of the two fits, in the same shares. The loss is left unknown.
    """
    if not share:
        return penalised
    records, others = penalised.records.copy(), refitted.records
    for name in "intercept", "objective", "gap", "df":
        records[name] = (1 - share) * records[name] + share * others[name]
    records["loss"], records["n_iter"] = np.nan, records["n_iter"] + others["n_iter"]
    records["status"] = np.maximum(records["status"], others["status"])
    coefs = sparse.csr_array(penalised.coefs())
    return Solutions.of(records, coefs + share * (refitted.coefs() - coefs))
