"""Ridge on sparse X with short columns, as text has: Newton's method on one unknown a row.

The engine spends longer on each of many short columns than on their entries. Here w = X'a, so
nothing but X's own two products touches the features, and X is read as the user stored it.
"""

from typing import Any

import numpy as np

from regcore._ledger import Kernel, record_type
from regcore._matrix import check_outputs, compressed_parts, is_sparse
from regcore._products import as_table, sparse_times_table
from regcore._team import Team
from regcore._validation import EPSILON, Floats, sum_rounding
from regcore.losses import Hinge, SquaredHinge
from regcore.solvers._problem import Problem
from regcore.solvers._solutions import Solutions
from regcore.solvers._stored_rows import stored_rows

# On less, a direct method is exact and as quick. On longer columns, the engine's threads win.
_FEWEST_ROWS, _FEWEST_ENTRIES, _LONGEST_COLUMNS = 256, 2**13, 40
# Past this many products with XX', the engine's preconditioners are the better buy.
_MOST_PRODUCTS = 120
# The share of its energy at which a step's conjugate gradients stop, while far from the minimum.
_FORCING = 1e-2
_LEAST_LENGTH = 1e-3
# Past this C times a row's mean square, the squared hinge's dual sweeps win.
_HARDEST_MARGIN = 1.5


def suits_row_space(problem: Problem) -> bool:
    X, loss = problem._matrix, problem.loss
    if not (is_sparse(X) and X.format in ("csr", "csc") and X.dtype.kind == "f"):
        return False
    n, p = X.shape
    is_short = _FEWEST_ROWS <= n <= p and _FEWEST_ENTRIES <= X.nnz <= _LONGEST_COLUMNS * p
    if not (is_short and problem.center is problem.matrix is None and problem.is_plain_ridge()):
        return False
    if isinstance(loss, Hinge) or (isinstance(loss, SquaredHinge) and problem.standardize):
        return False
    is_curved = not loss._kernel(1).has_flat_slopes
    return (problem.is_squared or is_curved) and bool(problem.shares().all())


def solve_in_row_space(problem: Problem, alphas: Floats, team: Team) -> Solutions | None:
    """For a problem that `suits_row_space`, and one row of alphas. None if it does not converge."""
    check_outputs(n_outputs := problem.y.shape[1], problem._matrix.shape, "outputs")
    X, gains = problem._matrix, None
    if problem.standardize or problem.factors is not None:
        if (stored := stored_rows(problem, X.tocsr().astype(float, copy=False))) is None:
            return None
        X, gains = stored.Z, stored.gains
    rows = _Rows(X)
    if not (1e-50 < rows.size < 1e50 and alphas.all() and np.abs(problem.y).max() < 1e50):
        return None
    hardness = (rows.size / problem.n_rows) ** 2 / alphas.min()
    if isinstance(problem.loss, SquaredHinge) and hardness > _HARDEST_MARGIN:
        return None
    with np.errstate(all="ignore"):
        solutions = _Fit(problem, rows, alphas.reshape(-1, 1, 1), team).minimise()
    if solutions is None:
        return None
    team.n_solved += n_outputs
    return solutions if gains is None else solutions._replace(values=solutions.values * gains)


class _Rows:
    """Products with CSR or CSC storage as it is. What is by feature stays in a padded table."""

    def __init__(self, X: Any) -> None:
        self._parts = compressed_parts(X)
        n_rows, n_features = X.shape
        self._lengths = (n_features, 0) if X.format == "csr" else (0, n_rows)
        self.size = float(np.linalg.norm(self._parts[0][: X.nnz]))

    def to_features(self, a: Floats) -> Floats:
        table = as_table(a.reshape(-1, a.shape[-1]))
        return sparse_times_table(*self._parts, table, self._lengths[0])

    def to_rows(self, table: Floats, shape: tuple[int, ...]) -> Floats:
        product = sparse_times_table(*self._parts, table, self._lengths[1])
        return np.ascontiguousarray(product.T[: shape[0] * shape[1]]).reshape(shape)


def _dots(left: Floats, right: Floats) -> Floats:
    dots: Floats = np.einsum("gki,gki->g", left, right)[:, None, None]
    return dots


class _Fit:
    """Minimises loss(Ka + b) + alpha a'Ka / 2, for K = XX', for each group of outputs.

    With u the weighted residual and H the Hessian with b minimised out, a step e solves
    (alpha + HK) e = u - alpha a by conjugate gradients in K's inner product. Then u - HKe is a dual
    point, and what is left of that system is the penalty's share of its gap. It stops once each
    gap, with an allowance for rounding, is at most tol * objective.

    Arrays are by (group, output, row).
    """

    def __init__(self, problem: Problem, rows: _Rows, alphas: Floats, team: Team) -> None:
        self._problem, self._rows, self._alphas, self._team = problem, rows, alphas, team
        self._weights, self._n_products, loss = problem.shares(), 0, problem.loss
        y = problem.y.T.reshape(len(problem.output_groups()), -1, problem.n_rows)
        self._kernel, self._y = loss._kernel(y.shape[1]), [loss._encode(each) for each in y]
        offsets = problem.offsets_of(slice(None))
        self._offsets = np.zeros(y.shape) if offsets is None else offsets.reshape(y.shape)
        self._levels = np.zeros((*y.shape[:2], 1))
        if problem.fit_intercept and problem.is_squared:
            self._levels[..., 0] = (y - self._offsets) @ self._weights
        elif problem.fit_intercept:
            pairs = zip(y, self._offsets, strict=True)
            self._levels[..., 0] = [loss._first_levels(y, self._weights, own) for y, own in pairs]

    def _terms(self, predictor: Floats, change: Any = None, damping: float = 0) -> list[Floats]:
        """As the kernel's, with the values and gaps as weighted sums."""
        changes = [None] * len(predictor) if change is None else change
        groups = zip(self._y, predictor, changes, strict=True)
        found = [self._kernel.evaluate(*group, damping) for group in groups]
        values, residual, curvature, gaps = map(np.array, zip(*found, strict=True))
        loss, gap = ((each @ self._weights)[:, None, None] for each in (values, gaps))
        return [loss, residual, curvature, gap]

    def _squares(self, table: Floats) -> Floats:
        """For each group, of a table by feature."""
        n_groups, width, _ = self._levels.shape
        squares = np.einsum("jk,jk->k", table, table)[: n_groups * width]
        return np.asarray(squares.reshape(n_groups, width, 1).sum(axis=1, keepdims=True))

    def _bend(self, move: Floats) -> Floats:
        """The loss's Hessian times a move of the predictor."""
        if self._problem.loss._couples_outputs:
            move = move - (self._curvature * move).sum(axis=1, keepdims=True)
        bent: Floats = self._stiffness * move
        return bent

    def _take_hessian(self, curvature: Floats) -> None:
        self._curvature, self._stiffness = curvature, self._weights * curvature
        units = np.eye(curvature.shape[1])[:, None, :, None]
        totals = np.stack([self._bend(unit).sum(axis=2) for unit in units], axis=1)
        # The same added to every class changes nothing; nor does any move where all is flat.
        totals += np.abs(totals).max() * (len(units) > 1) + (totals == 0)
        self._inverse = np.linalg.inv(totals) * self._problem.fit_intercept

    def _balance(self, pull: Floats) -> tuple[Floats, Floats]:
        """What is left of a pull on the rows once the intercepts have yielded; and their move."""
        lift = self._inverse @ pull.sum(axis=2, keepdims=True)
        return pull - self._bend(lift), lift

    def _step(self, descent: Floats, objectives: Floats) -> tuple[Floats, Floats, Floats]:
        """e, Ke, and the penalty's share of the gap. It stops once that is half of the goal."""
        step, image, search, search_image = np.zeros((4, *descent.shape))
        rough, last_energy = None, np.full_like(objectives, np.inf)
        while True:
            pull = self._rows.to_features(descent)
            energy = self._squares(pull)
            if rough is None:
                rough = (0 if self._problem.is_squared else _FORCING) * energy
            goals = np.maximum(self._problem.tol * self._alphas * objectives, rough)
            if not (is_open := energy > goals).any() or self._n_products == _MOST_PRODUCTS:
                return step, image, energy / (2 * self._alphas)
            carry = np.where(is_open, energy / last_energy, 0)
            search = descent + carry * search
            search_image = self._rows.to_rows(pull, descent.shape) + carry * search_image
            bent = self._alphas * search + self._balance(self._bend(search_image))[0]
            length, last_energy = np.where(is_open, energy / _dots(bent, search_image), 0), energy
            step, image = step + length * search, image + length * search_image
            if self._problem.is_squared:
                objectives = np.maximum(objectives - length * energy / 2, EPSILON * objectives)
            descent, self._n_products = descent - length * bent, self._n_products + 1
            self._team.check()

    def _measure(self, a: Floats, fitted: Floats, levels: Floats) -> tuple[Floats, Floats, Floats]:
        """The objectives, the residual, and the curvature for a model."""
        loss, residual, curvature, _ = self._terms(fitted + levels + self._offsets, damping=1e-9)
        return loss + self._alphas * _dots(a, fitted) / 2, residual, curvature

    def minimise(self) -> Solutions | None:
        point, tol = [*np.zeros((2, *self._offsets.shape)), self._levels], self._problem.tol
        objectives, residual, curvature = self._measure(*point)
        for n_iter in range(1, 1 + min(self._problem.max_iter, _MOST_PRODUCTS // 4)):
            self._take_hessian(curvature)
            pull, lift = self._balance(self._weights * residual)
            step, image, left = self._step(pull - self._alphas * point[0], objectives)
            bent, back = self._balance(self._bend(image))
            start, most, lengths = point, objectives * (1 + 64 * EPSILON), np.ones_like(objectives)
            while True:
                moves = zip(start, (step, image, lift - back), strict=True)
                point = [each + lengths * move for each, move in moves]
                objectives, residual, curvature = self._measure(*point)
                if (descends := objectives <= most).all():
                    break
                if (lengths := np.where(descends, lengths, lengths / 2)).min() < _LEAST_LENGTH:
                    return None
            is_near = (left <= tol * objectives).all()
            if is_near and (found := self._certify(point[0], point[2], pull - bent, n_iter)):
                return found
            if self._n_products == _MOST_PRODUCTS:
                break
        return None

    def _certify(self, a: Floats, levels: Floats, dual: Floats, n_iter: int) -> Solutions | None:
        """From X itself, not the sums that the steps have carried."""
        rows, alphas, (n_groups, width, n_rows) = self._rows, self._alphas, a.shape
        table = rows.to_features(a)
        predictor = rows.to_rows(table, a.shape) + levels + self._offsets
        change = self._terms(predictor)[1] - dual / self._weights
        loss, _, curvature, gap = self._terms(predictor, change)
        length = np.sqrt(self._squares(table))
        objectives = loss + alphas * length**2 / 2
        unit, mismatch = 4 * sum_rounding(n_rows), rows.to_features(alphas * a - dual)
        # No row is longer than X, which is crude; where that is too much, the engine takes over.
        sizes = alphas * np.sqrt(_dots(a, a)) + np.sqrt(_dots(dual, dual))
        gap += (np.sqrt(self._squares(mismatch)) + unit * rows.size * sizes) ** 2 / (2 * alphas)
        blur = unit * (rows.size * length + np.abs(predictor).max(axis=(1, 2), keepdims=True))
        gap += blur * (np.abs(dual).sum(axis=(1, 2), keepdims=True) + blur * (1 + curvature.max()))
        gap += unit * objectives
        if not (gap <= self._problem.tol * objectives).all():
            return None
        records = np.zeros((n_groups, width), record_type)
        for name, values in ("objective", objectives), ("loss", loss), ("gap", gap):
            records[name][:, 0] = values.ravel()
        records["intercept"] = levels[..., 0] - levels.mean(axis=1) * (width > 1)
        records["method"], records["df"], records["n_iter"][:, 0] = Kernel.KRYLOV, np.nan, n_iter
        return Solutions.of(records.reshape(1, -1), table.T[: records.size].copy())
