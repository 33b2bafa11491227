"""From a user's matrix to the solver's: no empty line, no wider than tall, and of unit scale."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from regcore._completion._factors import Factors
from regcore._completion._pattern import Pattern, Sampled
from regcore._completion._solver import Solution, solve
from regcore._completion._spectrum import spectral_norm
from regcore._ledger import Status
from regcore._matrix import compressed_parts, for_kernels, is_sparse
from regcore._sampled import regress
from regcore._team import Team
from regcore._validation import Floats, Mask, check_finite

# Of the least alpha that gives zero.
DEFAULT_FRACTION = 0.05


def observed_entries(X: Any) -> Any:
    """A canonical float64 CSR matrix of the entries that are stored and not NaN."""
    if is_sparse(X):
        rows: Any = for_kernels(_with_stored_zeros(X).T).T
        if (is_missing := np.isnan(rows.data)).any():
            kept = np.flatnonzero(~is_missing)
            parts = rows.data[kept], rows.indices[kept], kept.searchsorted(rows.indptr)
            rows = sparse.csr_array(parts, shape=X.shape)
    else:
        is_observed = ~np.isnan(X)
        starts = np.append(0, is_observed.sum(axis=1).cumsum())
        columns = np.broadcast_to(np.arange(X.shape[1], dtype=np.intc), X.shape)[is_observed]
        rows = sparse.csr_array((X[is_observed].astype(float), columns, starts), shape=X.shape)
    check_finite("X", rows.data)
    return rows


def _with_stored_zeros(X: Any) -> Any:
    """SciPy drops the zeros on a stored diagonal when it converts."""
    if X.format != "dia":
        return X
    places = np.arange(1, X.data.size + 1).reshape(X.data.shape)
    entries = sparse.dia_array((places, X.offsets), shape=X.shape).tocoo()
    return sparse.coo_array((X.data.ravel()[entries.data - 1], entries.coords), shape=X.shape)


def complete(
    rows: Any,
    alpha: float | None,
    start: Factors | None,
    max_rank: int,
    tol: float,
    max_iter: int,
    team: Team,
) -> tuple[Solution, float]:
    """The solution for some `observed_entries`, and its alpha."""
    if not rows.data.any():
        return Solution(Factors.zero(*rows.shape), 0, 0, Status.CONVERGED, False, 0), alpha or 0.0
    has_row = np.diff(rows.indptr) > 0
    has_column = np.bincount(rows.indices, minlength=rows.shape[1]) > 0
    unit = _unit_of(rows.data)
    columns = (has_column.cumsum() - 1)[rows.indices]
    parts = rows.data / unit, columns, rows.indptr[np.append(True, has_row)]
    rows = sparse.csr_array(parts, shape=(int(has_row.sum()), int(has_column.sum())))
    if start is None or start.values.max(initial=0) > 1e50 * unit:
        start = Factors.zero(*rows.shape)
    else:
        left, right = start.left[has_row, :max_rank], start.right[has_column, :max_rank]
        start = Factors.of_product(left * (start.values[:max_rank] / unit), right, team)
    if is_wide := rows.shape[0] < rows.shape[1]:
        rows, start = rows.T.tocsr(), start.transposed()

    pattern, x = Pattern(rows, team), rows.data
    if alpha is None:
        strength = DEFAULT_FRACTION * spectral_norm(Sampled(pattern, x))
        alpha = strength * unit
    else:
        # Any alpha from the Frobenius norm up gives zero.
        strength = min(alpha / unit, 2 * float(np.linalg.norm(x)))
    found = solve(pattern, x, strength, start, max_rank, tol, max_iter)

    left, values, right = found.factors.transposed() if is_wide else found.factors
    if max(alpha, float(values.max(initial=0)) * unit) == math.inf:
        raise ValueError("X is so large that its singular values overflow: scale it down")
    signs = np.sign(right[np.abs(right).argmax(axis=0), np.arange(len(values))])
    factors = Factors(
        _spread(left * signs, has_row), values * unit, _spread(right * signs, has_column)
    )
    objective, gap = found.objective * unit * unit, found.gap * unit * unit
    return found._replace(factors=factors, objective=objective, gap=gap), alpha


def embed(rows: Any, values: Floats, right: Floats, alpha: float, team: Team) -> Floats:
    """For each row x, the c that minimises |x - right @ c|^2 + alpha sum(c^2 / values)."""
    unit, (x, indices, starts) = _unit_of(rows.data), compressed_parts(rows)
    largest = float(values[0]) if len(values) else 1.0
    roots = np.sqrt(values / largest)
    factor = np.multiply(right, roots, order="C")
    return regress(x / unit, indices, starts, factor, alpha / largest, team) * roots * unit


def _unit_of(x: Floats) -> float:
    """A power of two near the largest entry, so that dividing by it is exact."""
    return math.ldexp(0.5, math.frexp(np.abs(x).max(initial=0))[1])


def _spread(factor: Floats, is_present: Mask) -> Floats:
    whole = np.zeros((len(is_present), factor.shape[1]))
    whole[is_present] = factor
    return whole
