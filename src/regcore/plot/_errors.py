"""The error of prediction against alpha: as held-out rows estimate it, or in its parts."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from regcore.diagnostics import BiasVariance
from regcore.plot._canvas import (
    add_legend,
    check_kind,
    count_along_top,
    get_axes,
    mark_choice,
    marker_if_alone,
    scale_for_alphas,
    scale_for_scores,
)
from regcore.plot._coefficients import used_coefficients
from regcore.selection import CrossValidation

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def cross_validation(cv: CrossValidation, *, ax: Axes | None = None) -> Axes:
    """Draw the mean score and its standard error, both chosen alphas, and the number of nonzeros.

    An alpha whose score is infinite or NaN has a cross at the top edge.
    """
    check_kind("cv", cv, CrossValidation)
    ax, alphas, is_finite = get_axes(ax), cv.alphas, np.isfinite(cv.mean)
    coefs = used_coefficients(cv.path)[1]
    scale_for_alphas(ax, alphas)
    scale_for_scores(ax, cv.mean)
    ax.set_ylabel("held-out score (lower is better)")
    if is_finite.any():
        _draw_scores(ax, cv)
        choices = ("minimum", cv.index_min, "--"), ("1 s.e. rule", cv.index_1se, ":")
        for name, i, linestyle in choices:
            label = f"{name}: alpha {alphas[i]:.3g}, {np.count_nonzero(coefs[i]):,} nonzero"
            mark_choice(ax, alphas[i], label, linestyle)
    if len(failed := alphas[~is_finite]):
        ax.plot(
            failed,
            np.full(len(failed), 0.98),
            "x",
            color="C3",
            markersize=4,
            transform=ax.get_xaxis_transform(),
            label="no finite score",
        )
    count_along_top(ax, alphas, coefs, cv.path.n_features)
    add_legend(ax)
    return ax


def _draw_scores(ax: Axes, cv: CrossValidation) -> None:
    mean, se = (np.where(np.isfinite(each), each, np.nan) for each in (cv.mean, cv.se))
    has_bars, n_folds = np.isfinite(mean + se).any(), cv.scores.shape[1]
    label = f"mean of {n_folds:,} folds" if n_folds > 1 else "score"
    label += " ± 1 s.e." if has_bars else ""
    (line,) = ax.plot(cv.alphas, mean, "o-", markersize=3, linewidth=1, label=label, zorder=3)
    if has_bars:
        color = line.get_color()
        ax.errorbar(cv.alphas, mean, se, fmt="none", ecolor=color, elinewidth=0.8, alpha=0.45)


def bias_variance(parts: BiasVariance, *, ax: Axes | None = None) -> Axes:
    """Draw the expected squared error and its three parts, and the alpha at which it is least.

    If the parts come from resamples, the error has a band of one standard error.
    """
    check_kind("parts", parts, BiasVariance)
    ax, alphas, error = get_axes(ax), parts.alphas, parts.error
    marker = marker_if_alone(alphas)
    scale_for_alphas(ax, alphas)
    ax.set_ylabel("expected squared error")
    ax.set_xmargin(0)
    (total,) = ax.plot(alphas, error, linewidth=2, marker=marker, label="error", zorder=3)
    if parts.n_resamples:
        low, high = error - parts.se, error + parts.se
        ax.fill_between(alphas, low, high, color=total.get_color(), alpha=0.25, linewidth=0)
    ax.plot(alphas, parts.squared_bias, marker=marker, label="squared bias")
    ax.plot(alphas, parts.variance, marker=marker, label="variance")
    ax.axhline(parts.noise_variance, color="0.6", linewidth=1, label="noise", zorder=1)
    mark_choice(ax, parts.alpha_min, f"least error: alpha {parts.alpha_min:.3g}")
    ax.set_ylim(bottom=0)
    add_legend(ax)
    return ax
