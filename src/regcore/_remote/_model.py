"""The loss's quadratic model on a working set, which the engine minimises as any design."""

from functools import cached_property

import numpy as np

from regcore._engine import Solver
from regcore._gram_design import GramDesign
from regcore._remote._probes import Wish, pairs_of
from regcore._remote._setting import Point, Setting
from regcore._roots import face_root
from regcore._validation import Floats

# The model is solved to this share of the tolerance, since rounds cost more than sweeps.
_MODEL_SHARE = 1e-3
_MOST_ITERATIONS = 1000
# Beside the mean curvature: the least for a column, whose own rounding or a sample may lose.
_LEAST_CURVATURE, _LEAST_SAMPLED_CURVATURE = 1e-14, 0.5


class Model:
    """The Hessian for some features at the point `anchor`, with the intercepts eliminated."""

    def __init__(self, setting: Setting, wish: Wish, grams: Floats, anchor: Point) -> None:
        self._setting, self.wish, self.anchor, features = setting, wish, anchor, wish.features
        width, size = setting.width, len(features) * setting.width
        self._listed = (width * features[:, None] + np.arange(width)).ravel().astype(np.intc)
        joint = self._assemble(grams)
        self.curvature = float(joint.diagonal()[size:].mean())
        self._cross, self._inverse = joint[:size, size:].copy(), np.zeros((width, width))
        if setting.problem.fit_intercept:
            # The same added to every class changes nothing.
            self._inverse = np.linalg.pinv(joint[size:, size:], rtol=1e-13, hermitian=True)
        self._hessian = joint[:size, :size] - self._cross @ self._inverse @ self._cross.T
        share = _LEAST_CURVATURE if wish.stride == 1 else _LEAST_SAMPLED_CURVATURE
        least = share * (self.curvature or 1) * setting.norms[self._listed] ** 2
        np.fill_diagonal(self._hessian, np.maximum(self._hessian.diagonal(), least))
        self._design = GramDesign(setting.outline, width, self._listed, self._hessian)

    def _assemble(self, grams: Floats) -> Floats:
        """By (feature, output) on each side, with the intercept as a last feature."""
        setting, count = self._setting, grams.shape[1]
        lags, gains = (
            np.append(setting.lags[self.wish.features], 0),
            np.append(setting.gains[self.wish.features], 1),
        )
        joint = np.zeros((count, setting.width, count, setting.width))
        pairs = pairs_of(setting.problem.loss, setting.width)
        for gram, (k, other) in zip(grams, pairs, strict=True):
            if lags.any():
                gram = gram - np.outer(lags, gram[-1])
                gram -= np.outer(gram[:, -1], lags)
            gram = gram * gains * gains[:, None]
            for own in range(setting.width) if setting.problem.is_squared else {k, other}:
                joint[:, own, :, own] += gram
            if k != other:
                joint[:, k, :, other] = joint[:, other, :, k] = -gram
        return joint.reshape(count * setting.width, -1)

    @cached_property
    def _solver(self) -> Solver:
        return self._design.new_solver(self._setting.new_penalty(), 0.0, _MOST_ITERATIONS)

    def minimise(
        self, point: Point, v: Point, loss: float, alpha: float, tol: float
    ) -> tuple[Point, float, float]:
        """The move d to the model's least point with the penalty; d'Hd; and the engine's df.

        Coordinates that are not in the working set stay as they are.
        """
        listed, move, lift = self._listed, np.zeros_like(point.w), self._inverse @ v.levels
        df = 0.0
        if len(listed):
            self._design.expand(point.w[listed], v.w[listed] - self._cross @ lift, loss)
            self._solver.set_tol(_MODEL_SHARE * tol)
            self._solver.restart(alpha, point.w)
            records, values, places, _ = self._solver.follow(np.array([alpha]), 0, len(move))
            move[listed] = (np.bincount(places, values, len(move)) - point.w)[listed]
            df = float(records["df"][0])
        d = move[listed]
        energy = float(d @ self._hessian @ d + lift @ v.levels)
        return Point(move, lift - self._inverse @ (d @ self._cross)), max(energy, 0.0), df

    def without_rounding(self, v: Floats, point: Point, alpha: float, error: float) -> Floats:
        """v, but zero for the unpenalised coordinates if a change of `error` in y would make it so.

        A large coefficient has too few digits to cancel its gradient any further.
        """
        setting, listed = self._setting, self._listed
        is_free = (setting.factors[listed] == 0) | (alpha == 0)
        if is_free.any():
            is_inside = setting.penalty.pieces_at(listed, point.w[listed], 0.0)[0]
            places = np.flatnonzero(is_free & is_inside & (setting.norms[listed] != 0))
            root = face_root(self._hessian, places, np.zeros(len(places)))[0]
            if np.linalg.norm(root @ v[listed[places]]) <= error:
                v = v.copy()
                v[listed[places]] = 0
        return v

    def degrees_of_freedom(self, point: Point, alpha: float) -> float:
        """The trace of the hat matrix, for an elastic net."""
        listed, penalty = self._listed, self._setting.penalty
        is_free, _, curvatures = penalty.pieces_at(listed, point.w[listed], alpha)
        places = np.flatnonzero(is_free & (self._setting.norms[listed] != 0))
        root, excess = face_root(self._hessian, places, curvatures[places])
        return float(len(root) - np.einsum("ij,ij->j", root, root) @ excess)
