"""The bias and variance of the predictions along a path."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from regcore._axes import Axes
from regcore._matrix import check_memory, check_new_rows
from regcore._prediction import multiply
from regcore._results import Result, lowest
from regcore._validation import Floats, check_count, check_number
from regcore.diagnostics._shared import exported, problem_for, table
from regcore.penalties import Penalty
from regcore.solvers._drive import Grid
from regcore.solvers._problem import Problem
from regcore.solvers._solutions import Solutions, warn_if_short
from regcore.solvers._squared import SquaredRun

if TYPE_CHECKING:
    import matplotlib.axes

_DEFAULT_RESAMPLES = 100


@exported
@dataclass(frozen=True, eq=False, repr=False)
class BiasVariance(Result):
    """The expected squared error of predicting a new y, in its three parts, at each alpha.

    Each part is a mean over the rows. These are whole squares: the mean loss is half of `error`.

    Attributes:
        alphas: From the largest down.
        squared_bias: Of the expected prediction, against the true mean.
        variance: Of the prediction, over the noise in the training targets.
        noise_variance: Of the new y.
        se: The standard error that resampling leaves in `error`; 0 for the closed form.
        n_resamples: 0 for the closed form.
    """

    alphas: Floats
    squared_bias: Floats
    variance: Floats
    noise_variance: float
    se: Floats
    n_resamples: int

    @property
    def error(self) -> Floats:
        """squared_bias + variance + noise_variance."""
        return self.squared_bias + self.variance + self.noise_variance

    @property
    def alpha_min(self) -> float:
        """The alpha of least error."""
        return float(self.alphas[lowest(self.squared_bias + self.variance)])

    def plot(self, *, ax: matplotlib.axes.Axes | None = None) -> matplotlib.axes.Axes:
        """Draw the error and its three parts against alpha."""
        from regcore import plot

        return plot.bias_variance(self, ax=ax)

    def __repr__(self) -> str:
        source = f"from {self.n_resamples} resamples" if self.n_resamples else "in closed form"
        title = f"Bias and variance {source}: least error at alpha {self.alpha_min:.4g}"
        columns = {"alpha": self.alphas, "squared bias": self.squared_bias}
        return table(title, columns | {"variance": self.variance, "error": self.error})


def bias_variance(
    X: Any,
    mean: ArrayLike,
    alphas: int | ArrayLike = 100,
    *,
    noise_variance: float,
    test: tuple[Any, ArrayLike] | None = None,
    n_resamples: int | None = None,
    random_state: Any = 0,
    eps: float | None = None,
    penalty: str | Penalty = "l2",
    sample_weight: ArrayLike | None = None,
    penalty_factor: ArrayLike | None = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    n_threads: int | None = None,
) -> BiasVariance:
    """Split the expected squared error along a path into bias, variance and noise.

    X is held fixed, and the training targets are `mean` plus independent noise. A quadratic penalty
    has a closed form, which holds for any distribution of the noise. For any other, the path is
    fitted to `n_resamples` draws of Gaussian noise. The squared bias is then corrected for the
    variance of their average, and raised to 0 if that makes it negative.

    Args:
        mean: The true mean of y at each row, which need not be linear in X. Bias is relative to
            a truth, so for real data pass the predictions of a fit that you trust.
        alphas, eps: As in `regcore.path` with `mean` as its target.
        noise_variance: Of y at a row of weight 1. A row of weight s is the mean of s such rows.
        test: (X, mean) for other rows to predict. By default, the training rows.
        n_resamples: By default 100, or the closed form where there is one. A number forces draws.
        random_state: A seed or a `numpy.random.Generator`, for the draws.

    The other arguments are those of `regcore.solve`.
    """
    noise_variance = check_number("noise_variance", noise_variance)
    if n_resamples is not None:
        n_resamples = check_count("n_resamples", n_resamples, least=2)
    try:
        generator = np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise type(error)(f"random_state must be a seed or a generator: {error}") from None
    problem = problem_for(
        X,
        mean,
        penalty=penalty,
        sample_weight=sample_weight,
        penalty_factor=penalty_factor,
        fit_intercept=fit_intercept,
        standardize=standardize,
        n_threads=n_threads,
    )
    grid, rows = Grid(problem, alphas, eps, None), _read_test(test, problem)
    n_draws = n_resamples or (0 if problem.penalty._is_quadratic() else _DEFAULT_RESAMPLES)
    with problem.threads as team:
        run = SquaredRun(problem, team)
        alphas = grid.alphas(run)
        if n_draws:
            noisy = _with_noise(problem, noise_variance, n_draws, generator)
            solutions = _solve(SquaredRun(noisy, team), alphas)
            squared_bias, variance, se = _moments(rows or problem, solutions)
        else:
            squared_bias, variance = _closed_form(run, alphas, rows)
            variance, se = variance * noise_variance / problem.total_weight, np.zeros(len(alphas))
    return BiasVariance(alphas, squared_bias, variance, noise_variance, se, n_draws)


def _read_test(test: Any, problem: Problem) -> Problem | None:
    if test is None:
        return None
    if not isinstance(test, tuple | list) or len(test) != 2:
        raise TypeError("test must be a pair (X, mean)")
    try:
        rows = problem_for(*test)
        check_new_rows(
            rows.n_features, rows.feature_names, problem.n_features, problem.feature_names
        )
        with rows.threads as team:
            rows.design(team)
    except (TypeError, ValueError) as error:
        raise type(error)(f"test: {error}") from None
    return rows


def _solve(run: SquaredRun, alphas: Floats) -> Solutions:
    solutions = run.solve(alphas[:, None])
    warn_if_short(run.problem, alphas[:, None], solutions.records)
    return solutions.absolute(run.problem)


def _misses(rows: Problem, solutions: Solutions, coefs: Any, index: int) -> Floats:
    """The predictions at one alpha, less the truth: (rows, targets)."""
    intercepts = solutions.records["intercept"][index]
    some = coefs[index * len(intercepts) : (index + 1) * len(intercepts)]
    misses: Floats = multiply(rows.X, some) + intercepts - rows.y
    return misses


def _closed_form(run: SquaredRun, alphas: Floats, rows: Problem | None) -> tuple[Floats, Floats]:
    """The squared bias, and the variance in units of noise_variance / n.

    The noise has an independent coordinate of that variance along the image of each axis and along
    the constant. The fit is linear in y, so the expected fit is the fit to the mean.
    """
    axes, fit_intercept = Axes(run, alphas[-1]), run.problem.fit_intercept
    factors = axes.factors(alphas)
    if rows is None:
        coordinates, unexplained = axes.target
        removed = alphas[:, None] / (axes.eigenvalues + alphas[:, None])
        return unexplained + removed**2 @ coordinates**2, (factors**2).sum(axis=1) + fit_intercept
    solutions = _solve(run, alphas)
    coefs = solutions.coefs()
    squared_bias = [np.mean(_misses(rows, solutions, coefs, i) ** 2) for i in range(len(alphas))]
    return np.array(squared_bias), factors**2 @ _mean_squares(run, axes, rows) + fit_intercept


def _mean_squares(run: SquaredRun, axes: Axes, rows: Problem) -> Floats:
    """Of other rows along each axis, measured from the centre of the training rows."""
    trained, basis = axes.columns, axes.basis() / axes.columns.scales
    if not basis.size:
        return np.zeros(len(basis))
    columns = rows.columns(rows.design(run.team), trained.features, run.team)
    spreads = sum(columns.map_rows(lambda some, along: columns.weights[some] @ along**2, basis))
    squares: Floats = spreads + (basis @ (columns.centres - trained.centres)) ** 2
    return squares


def _with_noise(
    problem: Problem, noise_variance: float, n_draws: int, generator: np.random.Generator
) -> Problem:
    """A target for each draw, so that they share the design and its Gram."""
    check_memory(40 * n_draws * problem.n_rows, f"n_resamples={n_draws:,}")
    counts = np.ones(1) if problem.given_weights is None else problem.given_weights
    deviations = np.sqrt(noise_variance) / np.sqrt(np.where(counts > 0, counts, np.inf))
    y = problem.y + (deviations * generator.standard_normal((n_draws, problem.n_rows))).T
    noisy = problem.replace(y=y, output_shape=(n_draws,)).with_penalty(problem.penalty)
    return noisy.replace(ties_outputs=False)


def _moments(rows: Problem, solutions: Solutions) -> Floats:
    """The squared bias, the variance, and the standard error of their sum: (3, alphas)."""
    (n_alphas, n_draws), coefs = solutions.records.shape, solutions.coefs()
    weights = np.full(rows.n_rows, 1 / rows.n_rows) if rows.weights is None else rows.weights
    moments = np.empty((3, n_alphas))
    for i in range(n_alphas):
        misses = _misses(rows, solutions, coefs, i)
        variance = weights @ misses.var(axis=1, ddof=1)
        squared_bias = max(weights @ misses.mean(axis=1) ** 2 - variance / n_draws, 0)
        moments[:, i] = squared_bias, variance, (weights @ misses**2).std(ddof=1) / np.sqrt(n_draws)
    return moments
