"""Solve a problem with the L0 penalty at many alphas, by local search."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from regcore._ledger import Status
from regcore._local import LocalDesign
from regcore._subsets._gram import Gram
from regcore._subsets._pools import NOTHING, highest
from regcore._subsets._squares import Found, LeastSquares
from regcore._subsets._trials import Trials
from regcore._team import Team
from regcore._validation import Floats, Indices
from regcore.penalties import L0, L2
from regcore.penalties._count import MOST_CHOSEN, Sizes
from regcore.solvers._problem import Problem
from regcore.solvers._refit import fit_in_turn, of_outputs, on_copy, widened
from regcore.solvers._run import Run
from regcore.solvers._solutions import Solutions

# At the top of the grid the null model ties with another. The grid starts this far clear of it.
_CLEARANCE = 1 + 1e-6
# Subsets are fitted on a copy of their columns if those are less than this share of X.
_COPIED_SHARE = 0.25


class Chooser:
    """The search for one group of outputs, and the subset that it has reached.

    `factors` are by coordinate: -inf where it is `fixed` in every subset, +inf where it is in none.
    """

    def __init__(self, run: SubsetRun, outputs: slice) -> None:
        problem, gram, width = run.problem, run.gram, outputs.stop - outputs.start
        self.run, self.problem, self.subset = run, of_outputs(problem, outputs), NOTHING
        self.target = outputs.start
        factors = np.where(gram.is_usable, problem.penalty_factors(), np.inf)
        is_fixed = (factors == 0) | run.is_included & gram.is_usable
        if problem.bounds:
            is_fixed |= np.clip(0, *problem.bounds) != 0
        self.factors = np.repeat(np.where(is_fixed, -np.inf, factors), width)
        self.fixed = np.flatnonzero(self.factors == -np.inf).astype(np.intc)
        self.search: LeastSquares | Trials
        if problem.is_squared:
            run.design.set_target(problem.targets[outputs.start])
            problem.check_target(run.design, outputs.start)
        if problem.is_squared and not problem.bounds:
            self.null_loss, pulls = run.design.null_loss, run.design.first_gradients * gram.scales
            if outputs.start:
                pulls = gram.correlate(run.design.centred_target[None] * gram.columns.weights)[0]
            pulls /= (2 * self.null_loss) ** 0.5 or 1
            self.search = LeastSquares(gram, pulls, self.fixed, problem.max_iter)
        else:
            self.search = Trials(self.problem, gram, self.fixed)
            self.null_loss = self.search.null_loss

    def prices(self, alpha: float) -> Floats:
        with np.errstate(invalid="ignore", over="ignore"):
            prices = np.minimum(self.factors * (alpha / (self.null_loss or 1)), 1e300)
        return np.where(np.isfinite(self.factors), prices, self.factors)

    def alpha_max(self) -> float:
        """Raise alpha to the gain for its price of any subset that beats the null model."""
        if not self.null_loss:
            return 0.0
        alpha = self.search.best_entry(self.prices(self.null_loss)) * self.null_loss * _CLEARANCE
        while alpha:
            prices = self.prices(alpha)
            found = self.search.improve(NOTHING, prices, MOST_CHOSEN)
            if not len(found.subset):
                break
            at_rest = self.search.improve(NOTHING, prices, 0).objective
            alpha *= _CLEARANCE * (
                1 + max(at_rest - found.objective, 0) / prices[found.subset].sum()
            )
        return alpha

    def step(self, alpha: float, size: int | None, most: int = MOST_CHOSEN) -> Found:
        """Search from the last subset: at a price; or with none, for `size` beside the fixed."""
        if size is None:
            found = self.search.improve(self.subset, self.prices(alpha), most)
        else:
            found = self.search.improve(self.subset, self.prices(0), size, size)
        self.subset = found.subset
        return found

    def start_from(self, coef: Floats, size: int | None) -> None:
        """From its nonzeros; or if they are too many, from those that move the predictor most."""
        sizes = (np.abs(coef) * self.run.design.norms * self.run.design.scales).T.ravel()
        scores = np.where((sizes > 0) & np.isfinite(self.factors), sizes, -np.inf)
        self.subset = np.sort(highest(scores, MOST_CHOSEN if size is None else size)).astype(
            np.intc
        )

    def fit(self, subsets: list[Indices]) -> Solutions:
        """With the objective of the loss and the ridge alone."""
        if isinstance(self.search, Trials):
            return Solutions.stack([self.search.fit(subset) for subset in subsets], 0)
        problem, run = self.problem, self.run
        listed = np.concatenate([part for subset in subsets for part in (self.fixed, subset)])
        starts = np.cumsum([0, *(len(self.fixed) + len(subset) for subset in subsets)])
        used, places = np.unique(listed, return_inverse=True)
        if len(used) < _COPIED_SHARE * problem.n_features and not run.design.has_gram:
            part, features = on_copy(problem, used)
            found = fit_in_turn(
                part, part.design(run.team), 0, (places, starts), run.gram.ridges[features]
            )
            found = widened(found, features, problem.n_features)
        else:
            found = fit_in_turn(
                run.problem, run.make_design(), self.target, (listed, starts), run.gram.ridges
            )
        return found


class SubsetRun(Run):
    """Each alpha starts from the last one's subset. At zero, `convex_run` fits all the features."""

    def __init__(
        self,
        problem: Problem,
        team: Team,
        make_design: Callable[[], LocalDesign] | None,
        convex_run: Callable[..., Run],
    ) -> None:
        super().__init__(problem, team, make_design)
        assert isinstance(problem.penalty, L0)
        self.penalty, self._convex_run = problem.penalty, convex_run
        self.is_included = self.penalty._included(problem.n_features)
        self._choosers: dict[int, Chooser] = {}

    @cached_property
    def gram(self) -> Gram:
        # Any column, however faint, could be the one to choose.
        self.problem.check_faint_features(self.design, 0.0)
        return Gram(self.problem, self.design, self.penalty.ridge, self.team)

    def chooser(self, outputs: slice) -> Chooser:
        if outputs.start not in self._choosers:
            self._choosers[outputs.start] = Chooser(self, outputs)
        return self._choosers[outputs.start]

    def alpha_max(self) -> float:
        return max(self.chooser(outputs).alpha_max() for outputs in self.problem.output_groups())

    def solve(
        self,
        alphas: Floats,
        inits: list[Any] | None = None,
        most_features: int | None = None,
        planned: Floats | None = None,
    ) -> Solutions:
        n_positive, traces = int(np.count_nonzero(alphas[:, 0])), []
        for outputs in self.problem.output_groups() if n_positive else ():
            chooser = self.chooser(outputs)
            if inits is not None:
                chooser.start_from(np.array(inits[outputs]), self.penalty._size_at(alphas[0, 0]))
            traces.append(self._follow(chooser, alphas[:n_positive, 0], most_features))
            if len(traces[-1].records) < n_positive:
                alphas = alphas[: (n_positive := len(traces[-1].records))]
        parts = [Solutions.stack([each.head(n_positive) for each in traces], 1)] if traces else []
        if n_positive < len(alphas):
            convex = self._convex_run(self.problem.with_penalty(L2()), self.team, self.make_design)
            parts.append(convex.solve(alphas[n_positive:] + self.penalty.ridge))
        return Solutions.stack(parts, 0)

    def _follow(self, chooser: Chooser, alphas: Floats, most_features: int | None) -> Solutions:
        steps, width = [], chooser.problem.y.shape[1]
        most = MOST_CHOSEN
        if most_features is not None:
            # The first subset that is too large is thrown away, so it need not be found in full.
            most = min(most, width * (most_features + most_features // 8 + 4))
        # Progress counts alphas, and not the fits that each takes.
        n_solved = self.team.n_solved
        for alpha in alphas:
            steps.append(chooser.step(alpha, self.penalty._size_at(alpha), most))
            self.team.n_solved = n_solved + width * len(steps)
            count = len(np.unique(chooser.subset // width))
            if most_features is not None and count > most_features:
                break
        has_prices = not isinstance(self.penalty, Sizes)
        solutions = self._finish(chooser, steps, alphas[: len(steps)] * has_prices)
        self.team.n_solved = n_solved + width * len(steps)
        return solutions

    def _finish(self, chooser: Chooser, steps: list[Found], alphas: Floats) -> Solutions:
        """Fit each subset once, and add the prices to the objectives."""
        is_new = [not k or step.subset is not steps[k - 1].subset for k, step in enumerate(steps)]
        fits = chooser.fit([step.subset for step, new in zip(steps, is_new, strict=True) if new])
        taken, width = np.cumsum(is_new) - 1, fits.records.shape[1]
        records = fits.records[taken]
        if not all(is_new):
            fits = Solutions.of(
                records, fits.coefs()[(taken[:, None] * width + np.arange(width)).ravel()]
            )
        assert fits.features is not None
        assert fits.starts is not None
        owners = np.repeat(np.arange(records.size) // width, np.diff(fits.starts))
        factors = self.problem.penalty_factors()[fits.features] * (fits.values != 0)
        records["objective"][:, 0] += alphas * np.bincount(owners, factors, len(steps))
        records["gap"], records["n_iter"] = np.nan, [[step.n_rounds] for step in steps]
        if width > 1 and not self.penalty.ridge and not len(chooser.fixed):
            records["df"][:, 0] = [len(step.subset) for step in steps]
        for record, step in zip(records, steps, strict=True):
            if not step.has_settled:
                record["status"][0] = Status.OUT_OF_ITERATIONS
            elif len(step.subset) == MOST_CHOSEN and alphas.any():
                record["status"][0] = Status.CROWDED
        return fits._replace(records=records)
