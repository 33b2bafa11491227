"""Ridge on wide data, for any smooth loss: the solution lies in the span of the rows."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from regcore._columns import Columns
from regcore._ledger import Kernel
from regcore._local import LocalDesign
from regcore._team import Team
from regcore._threads import lend_to_lapack
from regcore._validation import EPSILON, Floats
from regcore.solvers._problem import Problem
from regcore.solvers._run import Run
from regcore.solvers._scoring import HeldOut
from regcore.solvers._smooth import SmoothRun
from regcore.solvers._solutions import Solutions

_MOST_ROWS = 4096
# Conjugate gradients take about this many passes over X, and so many more for each alpha.
_COLD_PASSES, _PASSES_PER_ALPHA = 150, 30
# The NumPy calls that go to the rows' Gram and back, in nanoseconds.
_CALLS = 5e5
# The share of the tolerance that is left for the rounding of the rows' Gram.
_ROUNDING_SHARE = 0.1


class NarrowRun(SmoothRun):
    """Solves on n columns F with FF' = ZZ', and maps back. If that is too rough, solves on Z."""

    _is_narrow: bool | None = None
    inner_kind: type[Run] = SmoothRun

    @cached_property
    def _columns(self) -> Columns:
        features = self.problem.movable_features(self.design)
        design = self.design if isinstance(self.problem.X, np.ndarray) else self._take_design()
        return self.problem.columns(design, features, self.team)

    @cached_property
    def _compliance(self) -> Floats:
        compliance: Floats = 1 / self.problem.penalty_factors()[self._columns.features]
        return compliance

    @cached_property
    def _factor(self) -> tuple[Floats, Any, float]:
        """The pivoted Cholesky factor of the weighted rows' Gram, its pivots, and its error."""
        columns, roots = self._columns, self._columns.roots
        kernel = columns.row_gram(self._compliance)
        error = float(kernel.trace()) * (columns.design.rounding + EPSILON * columns.size**0.5 / 16)
        if self.problem.fit_intercept:
            pulled = kernel @ roots
            pulled -= roots * (pulled @ roots) / 2
            kernel -= np.outer(pulled, roots) + np.outer(roots, pulled)
        with lend_to_lapack(self.team, len(kernel) ** 3 / 3):
            upper, order, rank, _ = linalg.lapack.dpstrf(kernel.T, tol=error / len(kernel))
        return np.triu(upper[:rank]), order - 1, 2 * error

    @cached_property
    def _inner(self) -> Run:
        (upper, order, _), roots = self._factor, self._columns.roots
        F = upper[:, np.argsort(order)] / np.where(roots, roots, np.inf)
        tol = (1 - _ROUNDING_SHARE) * self.problem.tol
        narrow = self.problem.replace(X=F.T, n_features=len(F), factors=None, standardize=False)
        narrow = narrow.replace(feature_names=None, given_rows=None, tol=tol)
        return self.inner_kind(narrow, self.team)

    def _is_cheaper(self, n_alphas: int) -> bool:
        """The costs are nanoseconds, as in _cost.pxd."""
        X, n, n_outputs = self.problem.X, self.problem.n_rows, self.problem.y.shape[1]
        passes = (_COLD_PASSES + _PASSES_PER_ALPHA * (n_alphas - 1)) * (1 + n_outputs) / 2
        per_entry, gram = (0.2, n / 60) if isinstance(X, np.ndarray) else (0.7, n / 10)
        return bool(X.size * gram + n**3 / 8 + _CALLS < passes * X.size * per_entry)

    def solve(
        self,
        alphas: Floats,
        inits: list[Any] | None = None,
        most_features: int | None = None,
        planned: Floats | None = None,
    ) -> Solutions:
        self.problem.check_faint_features(self.design, float(alphas.min()))
        if self._is_narrow is None:
            is_cheaper = self._is_cheaper(len(alphas if planned is None else planned))
            self._is_narrow = is_cheaper and self._columns.size > 0 and len(self._factor[0]) > 0
        if self._is_narrow and alphas.all():
            if self.is_searched:
                self._inner.search_with((1 - _ROUNDING_SHARE) * self.problem.tol)
            solutions, errors = self._widen(self._inner.solve(alphas, None, None, planned), alphas)
            goals = np.maximum(self.problem.tol * _ROUNDING_SHARE, 1e-11)
            if (errors <= goals * solutions.records["objective"]).all():
                return solutions
            self._is_narrow, inits = False, list(solutions.dense()[: self.problem.y.shape[1]])
        return super().solve(alphas, inits, most_features, planned)

    def _widen(self, narrow: Solutions, alphas: Floats) -> tuple[Solutions, Floats]:
        """The solutions in the user's features, and what the Gram's error has added to their gaps.

        With w = Z'a and the dual point t, that is the error times alpha |a|^2 + |t|^2 / alpha.
        The rounding of the intercepts adds to it.
        """
        problem, columns, (upper, order, error) = self.problem, self._columns, self._factor
        records, pushes = narrow.records.copy(), np.zeros((narrow.records.size, problem.n_rows))
        square = upper[:, : len(upper)]
        pushes[:, order[: len(upper)]] = linalg.solve_triangular(square, narrow.dense().T).T
        w = columns.transposed_times(pushes * columns.roots) * self._compliance
        shifts = columns.shifts(w)
        coefs = w = w / columns.scales
        if columns.size < problem.n_features:
            coefs = np.zeros((len(w), problem.n_features))
            coefs[:, columns.features] = w
        records["intercept"] = records["intercept"] - shifts.reshape(records.shape)
        rows, predictors = columns.weights > 0, HeldOut(self._inner.problem).predict(narrow)
        point = np.broadcast_arrays(problem.y[rows, None], predictors[rows])
        errors = np.tensordot(columns.weights[rows], problem.loss.gradient(*point) ** 2, 1) / alphas
        errors = error * (errors + alphas * np.square(pushes).sum(axis=1).reshape(records.shape))
        # At a hard margin, rounding also brings in rows whose curvature was zero.
        stiffness = np.tensordot(columns.weights[rows], problem.loss.curvature(*point), 1)
        sizes = np.linalg.norm(w * columns.centres, axis=1).reshape(records.shape)
        errors += (
            np.maximum(stiffness, 2) * (EPSILON * (sizes + abs(records["intercept"]))) ** 2 / 2
        )
        if problem.loss._couples_outputs:
            errors[:, 0], errors[:, 1:] = errors.sum(axis=1), 0
        records["gap"] += errors
        records["method"] = Kernel.ROW_GRAM
        return Solutions.of(records, coefs), errors


def smooth_run(problem: Problem, team: Team, make_design: Callable[[], LocalDesign] | None) -> Run:
    n, p = problem.n_rows, problem.n_features
    is_wide_ridge = 2 * n <= p and n <= _MOST_ROWS and problem.is_plain_ridge()
    return (NarrowRun if is_wide_ridge else SmoothRun)(problem, team, make_design)
