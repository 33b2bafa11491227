"""The Hessian of a smooth loss and its penalty, on the face of each solution."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import linalg, sparse

from regcore._columns import Columns
from regcore._matrix import is_sparse
from regcore._roots import face_root
from regcore._threads import Lazy, cuts
from regcore._validation import Floats
from regcore.solvers._faces import Face, find_faces
from regcore.solvers._problem import Problem
from regcore.solvers._solutions import Solutions

# Wide faces are narrowed to as many columns as rows, if those are no more than this.
_MOST_NARROWED_ROWS = 4096
_ENTRIES_AT_ONCE = 2**21


def face_hessians(
    problem: Problem, columns: Columns, alphas: Floats, solutions: Solutions
) -> Iterator[tuple[int, slice, "FaceHessian"]]:
    """For each alpha's position and group of outputs. `columns` must cover every face."""
    Z, shifts = columns.counted_rows(np.ones(columns.size))
    Z, is_counted = Z.tocsc() if is_sparse(Z) else Z, columns.weights > 0
    design, n_outputs = columns.design, problem.y.shape[1]
    penalty, coefs = problem.penalty_kernel(problem.penalty, design), solutions.coefs()
    scales, norms = design.scales, design.norms
    for outputs in problem.output_groups():
        y, offset = problem.y.T[outputs, is_counted], problem.offsets_of(outputs)
        kernel, y = problem.loss._kernel(len(y)), problem.loss._encode(y)
        for i, alpha in enumerate(alphas):
            coef = coefs[i * n_outputs + outputs.start : i * n_outputs + outputs.stop]
            coef = coef.toarray() if is_sparse(coef) else coef
            faces = find_faces(coef, np.full(len(coef), alpha), penalty, scales, norms)
            coef = coef[:, columns.features]
            levels = solutions.records["intercept"][i, outputs] + coef @ shifts
            predictor = (Z @ (coef * columns.scales).T + levels).T
            predictor += 0 if offset is None else offset[:, is_counted]
            terms = predictor, *kernel.evaluate(y, predictor)[1:3]
            parts = [Z[:, np.searchsorted(columns.features, face.features)] for face in faces]
            weights = columns.weights[is_counted]
            yield i, outputs, FaceHessian(parts, faces, weights, terms, problem.fit_intercept)
            columns.team.check()


class FaceHessian:
    """M = A'HA + C, where A has each output's free columns and intercept, on the counted rows.

    H is each row's weighted Hessian in its linear predictors, and C the penalty's curvature.
    Arrays of terms have a row for each output.
    """

    def __init__(
        self, parts: list[Any], faces: list[Face], weights: Floats, terms: Any, fit_intercept: bool
    ) -> None:
        self.faces, self._weights, (self.predictor, self._residuals, curvature) = (
            faces,
            weights,
            terms,
        )
        self._is_coupled, self._curvature = len(parts) > 1, np.maximum(curvature, 0)
        self.n_intercepts = fit_intercept * max(1, len(parts) - 1)
        self._parts, stiffnesses = [], []
        for part, face in zip(parts, faces, strict=True):
            part, stiffness = _narrowed(part, face.curvatures)
            stack: Any = sparse.hstack if is_sparse(part) else np.hstack
            part = stack([part, np.ones((len(weights), int(fit_intercept)))])
            self._parts.append(sparse.csr_array(part) if is_sparse(part) else part)
            stiffnesses.append(np.append(stiffness, np.zeros(int(fit_intercept))))
        self._stiffness = np.concatenate(stiffnesses)
        ends = np.cumsum([0, *map(len, stiffnesses)])
        self._runs, self.size = list(map(slice, ends, ends[1:])), int(ends[-1])

    def _entry(self, k: int, other: int) -> Floats:
        own = (k == other) - self._curvature[other] * self._is_coupled
        entry: Floats = self._weights * self._curvature[k] * own
        return entry

    @Lazy
    def _root(self) -> tuple[Floats, Floats]:
        gram = np.empty((self.size, self.size))
        for k, (part, run) in enumerate(zip(self._parts, self._runs, strict=True)):
            for other in range(k + 1):
                block = part.T @ (self._parts[other] * self._entry(k, other)[:, None])
                block = block.toarray() if is_sparse(block) else block
                gram[run, self._runs[other]], gram[self._runs[other], run] = block, block.T
        # A column on which the loss is flat still needs a pivot.
        gram.flat[:: self.size + 1] += 1e-280
        return face_root(gram, np.arange(self.size), self._stiffness)

    def trace(self) -> float:
        """Of the hat matrix, without the intercepts."""
        root, excess = self._root
        trace = self.size - np.einsum("ij,ij->j", root, root) @ excess
        return max(float(trace) - self.n_intercepts, 0.0)

    def left_out(self) -> tuple[Floats, Floats]:
        """By (row, output): the predictor after one Newton step without the row; its leverage."""
        root, count, n = self._root[0], len(self._parts), len(self._weights)
        moves, leverages = np.empty((n, count)), np.empty(n)
        for rows in cuts(n, 1 + _ENTRIES_AT_ONCE // (count * max(self.size, count))):
            pairs = zip(self._parts, self._runs, strict=True)
            images = np.stack([part[rows] @ root[:, run].T for part, run in pairs], axis=1)
            if self._is_coupled:
                images -= images.mean(axis=1, keepdims=True)
            reach = images @ images.swapaxes(1, 2) * self._weights[rows, None, None]
            curvature = self._curvature.T[rows]
            hat = reach @ (
                curvature[:, :, None] * (np.eye(count) - self._is_coupled * curvature[:, None])
            )
            leverages[rows] = np.linalg.eigvals(hat).real.max(axis=1) if count > 1 else hat[:, 0, 0]
            pulls = reach @ self._residuals.T[rows, :, None]
            moves[rows] = np.linalg.solve((1 + 1e-12) * np.eye(count) - hat, pulls)[:, :, 0]
        return self.predictor.T - moves, leverages

    # ---- For faces too large to factor. Vectors are rows.

    def diagonal(self) -> Floats:
        sums = [self._entry(k, k) @ (part * part) for k, part in enumerate(self._parts)]
        diagonal: Floats = np.concatenate(sums) + self._stiffness + 1e-280
        return diagonal

    def product(self, x: Floats) -> Floats:
        pairs = zip(self._parts, self._runs, strict=True)
        images = np.stack([x[:, run] @ part.T for part, run in pairs], axis=1)
        if self._is_coupled:
            images -= (images * self._curvature).sum(axis=1, keepdims=True)
        return self._pull(images * self._curvature * self._weights) + self._stiffness * x

    def random_pulls(self, count: int) -> Floats:
        """Vectors whose covariance is A'HA."""
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (count, *self._curvature.shape))
        pushes = signs * np.sqrt(self._curvature * self._weights)
        if self._is_coupled:
            pushes -= self._curvature * pushes.sum(axis=1, keepdims=True)
        return self._pull(pushes)

    def _pull(self, pushes: Floats) -> Floats:
        return np.hstack([pushes[:, k] @ part for k, part in enumerate(self._parts)])


def _narrowed(part: Any, curvatures: Floats) -> tuple[Any, Floats]:
    """Columns with the same hat matrix, of which no more are curved than there are rows."""
    n_rows, is_curved = part.shape[0], curvatures > 0
    if not n_rows < is_curved.sum() or n_rows > _MOST_NARROWED_ROWS:
        return part, curvatures
    stretched, flat = part[:, is_curved] * curvatures[is_curved] ** -0.5, part[:, ~is_curved]
    kernel = stretched @ stretched.T
    if is_sparse(part):
        kernel, flat = kernel.toarray(), flat.toarray()
    values, axes = linalg.eigh(kernel)
    columns = np.hstack([axes * np.sqrt(np.maximum(values, 0)), flat])
    return columns, (np.arange(columns.shape[1]) < n_rows).astype(float)
