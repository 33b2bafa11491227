"""Relaxed fits: blends of a penalised solution with the unpenalised refit on its support."""

from typing import Any

import numpy as np
from scipy import sparse

from regcore._engine import Solver
from regcore._validation import check_number
from regcore.penalties import L1
from regcore.solvers._problem import Problem
from regcore.solvers._run import Run, snap_to_bounds
from regcore.solvers._solutions import Solutions


def check_relax(share: Any, problem: Problem) -> float:
    share = check_number("relax", float(share) if isinstance(share, bool) else share, most=1)
    if share and not problem.penalty._is_sparse():
        raise ValueError(f"relax needs a penalty that chooses features, not {problem.penalty}")
    return float(share)


def refit(run: Run, solutions: Solutions) -> Solutions:
    """Minimise the loss alone, within any bounds, over the features that each solution chooses."""
    problem, traces = run.problem, []
    coefs, n_targets = sparse.csr_array(solutions.coefs()), len(problem.targets)
    coefs.eliminate_zeros()
    for target in range(n_targets):
        supports, design = coefs[target::n_targets], run.make_design()
        factors = np.full(problem.n_features, np.inf)
        factors[supports.indices] = 0
        penalty = problem.replace(factors=factors).penalty_kernel(L1(), design)
        solver = Solver(design, penalty, problem.tol, problem.max_iter)
        if target:
            design.set_target(problem.targets[target])
            solver.restart(1.0)
        lists = supports.indices.astype(np.intc), supports.indptr.astype(np.int64)
        records, values, features, starts = solver.follow_supports(*lists, factors)
        if problem.bounds:
            snap_to_bounds(values, features, problem.bounds)
        traces.append(Solutions(records[:, None], values, features, starts, problem.n_features))
    return Solutions.stack(traces, 1)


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
