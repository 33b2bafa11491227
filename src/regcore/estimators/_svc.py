"""`LinearSVC`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from regcore._results import public
from regcore._validation import Bounds
from regcore.estimators._base import LinearClassifier, strength_of
from regcore.solvers._drive import solve_targets


@public
class LinearSVC(LinearClassifier):
    """A linear support vector classifier: a drop-in for scikit-learn's.

    Minimises, with t = +1 or -1 the label and s the product of the sample and class weights,

        C * sum_i s_i * max(0, 1 - t_i (x_i.w + b))^k  +  penalty(w)

    until the duality gap is at most `tol` times that objective. Unlike scikit-learn's, it does not
    penalise the intercept b. Each of three or more classes is fitted against the rest, and its
    class weight then applies to its own rows alone.

    Args:
        penalty: "l2" for |w|^2 / 2, or with the squared hinge "l1".
        loss: "squared_hinge" for k = 2, or "hinge" for k = 1.
        C: The inverse of the penalty's strength.
        multi_class: Only "ovr".
        dual, intercept_scaling, random_state: Accepted, and change nothing.

    The other arguments and attributes are those of `LogisticRegression`, but `n_iter_` is a number.
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-6,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: bool | int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        penalty_factor: ArrayLike | None = None,
        bounds: Bounds | None = None,
        standardize: bool = False,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.standardize = standardize

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to X and the labels y."""
        if self.loss not in ("hinge", "squared_hinge"):
            raise ValueError(f"loss must be 'hinge' or 'squared_hinge', not {self.loss!r}")
        if self.multi_class != "ovr":
            raise ValueError(
                f"multi_class must be 'ovr', not {self.multi_class!r}: for one joint model of all "
                "classes, use LogisticRegression"
            )
        problem = self._problem(
            X,
            y,
            self.loss,
            penalty=self.penalty,
            sample_weight=sample_weight,
            progress=bool(self.verbose) or None,
            **self._settings(),
        )
        if problem.output_shape and self.class_weight is not None:
            own = np.where(np.eye(len(problem.classes)), self._class_weights(problem), 1)
            parts = [self._weighted(problem.of_target(k), row) for k, row in enumerate(own)]
        else:
            parts = [self._weighted(problem)]
        strength = strength_of(self.C)
        found = [solve_targets(part, np.array([[strength / part.total_weight]])) for part in parts]
        records = np.concatenate([each.records[0] for each in found])
        self._keep(X, problem, np.vstack([each.dense() for each in found]), records["intercept"])
        self.dual_gap_, self.n_iter_ = float(records["gap"].sum()), int(records["n_iter"].max())
        return self
