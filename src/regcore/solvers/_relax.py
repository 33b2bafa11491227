"""Relaxed fits: blends of a penalised solution with the unpenalised refit on its support."""

from typing import Any

import numpy as np
from scipy import sparse

from regcore._engine import Solver
from regcore._validation import Indices, check_number
from regcore.penalties import L1
from regcore.solvers._problem import Problem
from regcore.solvers._run import Run
from regcore.solvers._smooth import SmoothRun
from regcore.solvers._solutions import Solutions, snap_to_bounds


def check_relax(share: Any, problem: Problem) -> float:
    share = check_number("relax", float(share) if isinstance(share, bool) else share, most=1)
    if share and not problem.penalty._is_sparse():
        raise ValueError(f"relax needs a penalty that chooses features, not {problem.penalty}")
    return float(share)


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
        supports, design = coefs[target::n_targets] if shared is None else shared, run.make_design()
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


def _refit_smooth(run: Run, solutions: Solutions) -> Solutions:
    """Each support is a problem of its own."""
    problem, traces = run.problem, []
    coefs, n_outputs = sparse.csr_array(solutions.coefs()), problem.y.shape[1]
    coefs.eliminate_zeros()
    for outputs in problem.output_groups():
        y, offset = problem.y[:, outputs], problem.offsets_of(outputs)
        own = problem.replace(y=y, known_term=None if offset is None else offset.T, factors=None)
        own.penalty, own.groups, own.ties_outputs = L1(), None, problem.loss._couples_outputs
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
    # With no features, one that is excluded stands in.
    features = support if len(support) else np.zeros(1, np.intc)
    part = problem.restricted(features, keep_data=True)
    part.factors = np.full(len(features), 0.0 if len(support) else np.inf)
    found = SmoothRun(part, run.team).solve(np.ones((1, 1)), list(start[:, features].toarray()))
    assert found.features is not None
    if problem.ties_outputs:
        n_free = np.count_nonzero(found.dense().any(axis=0))
        found.records["df"][0, 0] = n_free * (len(found.records[0]) - 1)
    return found._replace(features=features[found.features], n_features=problem.n_features)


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
