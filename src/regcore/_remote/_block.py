"""One block of rows, validated as data in memory is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regcore import _labels
from regcore import _validation as check
from regcore._categories import Levels
from regcore._local import LocalDesign
from regcore._matrix import Matrix, for_kernels, read_matrix
from regcore._team import Team
from regcore._validation import Floats
from regcore.losses import Loss
from regcore.solvers._problem import Problem

_HEAVIEST = 1e250


@dataclass(frozen=True)
class Reading:
    """How every block is read. y has `n_columns`, of which the fit takes `outputs`."""

    loss: Loss
    levels: Levels
    n_columns: int = 1
    outputs: slice = slice(None)
    classes: Any = None
    class_factors: Floats | None = None


class Block:
    """`cells` number the sets of rows that all folds treat alike."""

    def __init__(
        self,
        reading: Reading,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        cells: Any = None,
    ) -> None:
        self.reading, self._y = reading, y
        self.X, self.names = read_matrix(X, reading.levels)
        self.n_rows = n_rows = self.X.shape[0]
        self.cells = np.zeros(n_rows, np.uint8) if cells is None else cells
        self.scoring_weights = np.ones(n_rows)
        if sample_weight is not None:
            self.scoring_weights = check.as_row_weights(sample_weight, n_rows)
            if self.scoring_weights.max() > _HEAVIEST:
                raise ValueError(
                    f"sample_weight is above {_HEAVIEST:g}, too much to add up: rescale it"
                )
        self.offset = None
        if offset is not None:
            shape = (n_rows, reading.n_columns) if np.ndim(offset) == 2 else (n_rows,)
            self.offset = check.as_offset(offset, shape).reshape(n_rows, -1)

    @cached_property
    def labels(self) -> NDArray[Any]:
        return _labels.read_labels(self._y, self.n_rows)

    @cached_property
    def codes(self) -> NDArray[Any]:
        """A row of no weight may have a label that is no class."""
        codes, is_counted = np.zeros(self.n_rows, np.intp), self.scoring_weights > 0
        if is_counted.any():
            codes[is_counted] = _labels.codes_among(self.reading.classes, self.labels[is_counted])
        return codes

    @cached_property
    def y(self) -> Floats:
        """With a column for each output."""
        reading = self.reading
        if reading.classes is not None:
            y = _labels.indicators(self.codes, len(reading.classes), reading.n_columns)
        else:
            y = check.as_targets(self._y, self.n_rows).reshape(self.n_rows, -1)
            check.check_finite("y", y)
            reading.loss._check_target(y)
        return y[:, reading.outputs]

    @cached_property
    def targets(self) -> Floats:
        """For squared loss."""
        return self.y if self.offset is None else self.y - self.offset

    @cached_property
    def weights(self) -> Floats:
        factors = self.reading.class_factors
        return self.scoring_weights * (1 if factors is None else factors[self.codes])

    def weights_in(self, counts: NDArray[Any] | None) -> Floats:
        """In a fold that takes each cell so many times."""
        return self.weights if counts is None else self.weights * counts[self.cells]

    @cached_property
    def matrix(self) -> Matrix:
        return for_kernels(self.X)

    def design(self, weights: Floats | None = None, y: Floats | None = None) -> LocalDesign:
        """Centred. It raises the errors that a fit in memory would."""
        y = np.zeros(self.n_rows) if y is None else y
        problem = Problem(self.matrix, y, sample_weight=weights)
        return problem.replace(feature_names=self.names).design(Team(1))
