"""The solutions of one problem at some alphas, for every target."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from regcore._ledger import Kernel, Status
from regcore._prediction import coefficient_rows
from regcore._validation import Floats, Indices
from regcore.losses import Poisson, SquaredHinge, Tweedie
from regcore.penalties._count import L0, MOST_CHOSEN
from regcore.solvers._problem import Problem

METHODS = tuple(kernel.name.lower() for kernel in Kernel)


class Solutions(NamedTuple):
    """`records` is by (alpha, target), and the coefficients have a row for each, in that order.

    They are compressed rows, or if `features` is None the dense array `values`. They are in the
    user's units, and measured from the penalty's centre.
    """

    records: NDArray[Any]
    values: Floats
    features: Indices | None
    starts: NDArray[np.int64] | None
    n_features: int

    @classmethod
    def of(cls, records: NDArray[Any], coefs: Any) -> Solutions:
        if isinstance(coefs, np.ndarray):
            return cls(records, coefs, None, None, coefs.shape[1])
        indices, starts = coefs.indices.astype(np.intc), coefs.indptr.astype(np.int64)
        return cls(records, coefs.data, indices, starts, coefs.shape[1])

    @classmethod
    def stack(cls, parts: Sequence[Solutions], axis: int) -> Solutions:
        """Join runs of alphas (axis 0), or single targets at the same alphas (axis 1)."""
        if len(parts) == 1:
            return parts[0]
        records = np.concatenate([part.records for part in parts], axis)
        if all(part.features is None for part in parts):
            coefs: Any = np.concatenate([part.values for part in parts])
        else:
            coefs = sparse.vstack([sparse.csr_array(part.coefs()) for part in parts], format="csr")
        if axis:
            coefs = coefs[np.arange(records.size).reshape(records.T.shape).T.ravel()]
        return cls.of(records, coefs)

    def coefs(self) -> Any:
        """As an array or a CSR matrix."""
        return coefficient_rows(self.values, self.features, self.starts, self.n_features)

    def dense(self) -> Floats:
        if self.features is None or self.starts is None:
            return self.values
        dense, places = np.zeros((self.records.size, self.n_features)), self.features
        if len(dense) > 1:
            places = places + np.repeat(
                self.n_features * np.arange(len(dense)), np.diff(self.starts)
            )
        dense.put(places, self.values)
        return dense

    def head(self, n_alphas: int) -> Solutions:
        if n_alphas == len(self.records):
            return self
        records = self.records[:n_alphas]
        return Solutions.of(records, self.coefs()[: records.size].copy())

    def of_target(self, target: int) -> Solutions:
        coefs = self.coefs()[target :: self.records.shape[1]]
        return Solutions.of(self.records[:, [target]], coefs)

    def supports(self) -> sparse.csr_array:
        """By (alpha, feature): whether any target chooses it."""
        n_alphas, n_targets = self.records.shape
        by_alpha = sparse.kron(sparse.eye_array(n_alphas), np.ones((1, n_targets)), format="csr")
        return sparse.csr_array((by_alpha @ abs(self.coefs())) != 0)

    def count_features(self) -> NDArray[Any]:
        return np.diff(self.supports().indptr)

    def absolute(self, problem: Problem) -> Solutions:
        """For the user's rows, with the coefficients measured from zero."""
        self = problem.restore(self)
        if problem.center is None:
            return self
        coefs = self.dense().reshape(*self.records.shape, -1) + problem.center
        if problem.given_bounds:
            coefs.clip(*problem.given_bounds, out=coefs)
        return Solutions.of(self.records, coefs.reshape(self.records.size, -1))


def by_output(
    problem: Problem, records: Any, values: Floats, places: Any, starts: Any, intercepts: Floats
) -> Solutions:
    """From a solver's export, whose coordinates are by (feature, output), and its intercepts."""
    n_alphas, width = intercepts.shape
    features = places // width
    if problem.bounds and problem.standardize:
        snap_to_bounds(values, features, problem.bounds)
    # Tied outputs have one objective, which the first of their records holds.
    table = np.zeros((n_alphas, width), records.dtype)
    table[:, 0], table["method"] = records, records["method"][:, None]
    table["intercept"] = intercepts
    if width == 1:
        return Solutions(table, values, features, starts, problem.n_features)
    table["df"][:, 0] = np.nan
    rows = np.repeat(width * np.arange(n_alphas), np.diff(starts)) + places % width
    order = np.argsort(rows, kind="stable")
    starts = np.searchsorted(rows[order], np.arange(table.size + 1))
    return Solutions(table, values[order], features[order], starts, problem.n_features)


def snap_to_bounds(values: Floats, features: Indices, bounds: tuple[Floats, Floats]) -> None:
    """Undoing a column's scale can round a coefficient off its bound."""
    for side in bounds:
        ends = side[features]
        np.copyto(values, ends, where=np.abs(values - ends) <= 1e-15 * np.abs(values))


def by_group(problem: Problem, values: Floats) -> Floats:
    """A copy of values by (alpha, output), with one for coupled outputs and no axis for one."""
    shape = () if problem.ties_outputs else problem.output_shape
    return np.asarray(values.reshape(len(values), *shape, -1).sum(axis=-1))


def warn_if_short(
    problem: Problem, alphas: Floats, records: NDArray[Any], what: str = "the fit", depth: int = 4
) -> None:
    """`alphas` must broadcast to the records, which may have further axes in front."""
    statuses = records["status"]
    if not (n_short := np.count_nonzero(statuses)):
        return
    first = np.flatnonzero(statuses)[0]
    record, alpha = records.flat[first], np.broadcast_to(alphas, records.shape).flat[first]
    if record["status"] == Status.UNBOUNDED:
        kind = "unique" if isinstance(problem.loss, SquaredHinge) else "finite"
        cause = "the loss falls without end along"
        if problem.classes is not None or isinstance(problem.loss, Poisson | Tweedie):
            what_is = "some zeros of y are" if problem.classes is None else "the classes are"
            cause = f"{what_is} separable, wholly or in part, by"
        which, remedy = "features with no penalty", "penalise or bound them"
        if isinstance(problem.penalty, L0) and not problem.penalty.ridge:
            which, remedy = "the chosen features", "give L0 a ridge, or raise alpha"
        elif alpha and not (problem.penalty._ball() or np.isfinite(record["gap"])):
            which = "features whose penalty is zero or has stopped growing"
            remedy = "bound them, raise alpha, or use a penalty that keeps growing"
        reason = (
            f"it has no {kind} optimum, since {cause} {which}. Their "
            f"coefficients are arbitrary: {remedy}"
        )
    elif record["status"] == Status.CROWDED:
        reason = f"it has the {MOST_CHOSEN:,} features that are the most for L0; raise alpha"
    else:
        reason = (
            f"max_iter={problem.max_iter} was reached; raise it"
            if record["status"] == Status.OUT_OF_ITERATIONS
            else "it has stalled, through rounding error or poor conditioning; raise tol or alpha, "
            "standardize, drop nearly dependent columns, or centre data whose mean dwarfs its "
            "spread"
        )
        if type(problem.loss).__module__ != Poisson.__module__:
            reason += ", and check that the loss's derivatives are those of its value"
        if not np.isnan(record["gap"]):
            gap, goal = record["gap"], problem.tol * record["objective"]
            reason = f"its gap is {gap:.3g}, above tol * objective = {goal:.3g}, and {reason}"
    others = f" ({n_short - 1} more fits also stopped short)" if n_short > 1 else ""
    size = problem.penalty._size_at(alpha) if alpha and isinstance(problem.penalty, L0) else None
    where = f"at alpha={alpha:.4g}" if size is None else f"that chooses {size} features"
    warn_unconverged(f"{what} {where} did not converge: {reason}{others}", depth)


def warn_unconverged(message: str, depth: int) -> None:
    """`depth` is the caller's `stacklevel`."""
    from sklearn.exceptions import ConvergenceWarning

    warnings.warn(message, ConvergenceWarning, stacklevel=depth + 1)
