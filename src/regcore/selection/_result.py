"""What `cross_validate` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from regcore._results import Fit, Path, Result, lowest, public
from regcore._validation import Floats
from regcore.penalties import Penalty

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@public
@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Result):
    """Held-out scores along a path, and the alphas that they choose. Lower scores are better.

    Attributes:
        path: The fits to all rows.
        scores: (n_alphas, n_folds). NaN for a fold with no test weight.
        mean, se: The mean of the scores at each alpha, and its standard error.
        penalty, relax: Those of `path`, which are the best of any that were searched.
        predictions: If kept, out-of-fold: (n_rows, n_alphas), or (n_rows, n_alphas, n_targets).
            The mean for a row that several folds test, and NaN for one that none does.
        candidates: If there were several, a result for each penalty and share of the refit.
    """

    path: Path
    scores: Floats
    mean: Floats
    se: Floats
    penalty: Penalty
    relax: float
    predictions: Floats | None
    candidates: tuple[CrossValidation, ...] = ()

    @property
    def alphas(self) -> Floats:
        return self.path.alphas

    @property
    def index_min(self) -> int:
        """The position of `alpha_min`."""
        return lowest(self.mean)

    @property
    def index_1se(self) -> int:
        """The position of `alpha_1se`."""
        best = self.index_min
        is_close = self.mean[:best] <= self.mean[best] + self.se[best]
        return int(is_close.argmax()) if is_close.any() else best

    @property
    def alpha_min(self) -> float:
        """The alpha of least mean score."""
        return float(self.alphas[self.index_min])

    @property
    def alpha_1se(self) -> float:
        """The largest alpha whose mean score is within one standard error of the least."""
        return float(self.alphas[self.index_1se])

    @property
    def best(self) -> Fit:
        """The fit to all rows at `alpha_min`."""
        return self.path[self.index_min]

    @property
    def best_1se(self) -> Fit:
        """The fit to all rows at `alpha_1se`."""
        return self.path[self.index_1se]

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the scores with their standard errors, and the two chosen alphas."""
        from regcore import plot

        return plot.cross_validation(self, ax=ax)

    def __repr__(self) -> str:
        n_alphas, n_folds = self.scores.shape
        lines = [
            f"CrossValidation of {n_alphas} alphas in {n_folds} folds, with {self.penalty}"
            + (f", relax {self.relax:g}" if self.relax else "")
            + (f", the best of {len(self.candidates)}" if self.candidates else ""),
            f"  {'':3}{'index':>7}{'alpha':>12}{'score':>14}{'se':>11}{'nonzero':>9}",
        ]
        for name, i in ("min", self.index_min), ("1se", self.index_1se):
            lines.append(
                f"  {name}{i:7}{self.alphas[i]:12.4g}{self.mean[i]:14.6g}{self.se[i]:11.3g}"
                f"{np.count_nonzero(self.path[i].coef):9}"
            )
        return "\n".join(lines)
