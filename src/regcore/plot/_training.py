"""Losses and scores as a fit goes on."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from regcore._results import Fit, lowest
from regcore.plot._canvas import (
    add_legend,
    get_axes,
    mark_choice,
    marker_if_alone,
    scale_for_scores,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from regcore.estimators._network_base import NetworkBase


def training(model: Fit | NetworkBase, *, ax: Axes | None = None) -> Axes:
    """Draw a network's losses by epoch, or the validation scores of a fit from `minimize`.

    With validation, a line marks the best score.
    """
    ax = _draw_iterates(model, ax) if isinstance(model, Fit) else _draw_epochs(model, ax)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    add_legend(ax)
    return ax


def _draw_iterates(fit: Fit, ax: Axes | None) -> Axes:
    if (scores := fit.validation_scores) is None:
        raise ValueError(
            "this fit has no curve to draw: give minimize a validation function, or plot a path"
        )
    ax, best = get_axes(ax), lowest(scores)
    scale_for_scores(ax, scores)
    _draw_curve(ax, 0, scores, "validation")
    mark_choice(ax, best, f"least score: iteration {best}")
    ax.set(xlabel="iteration", ylabel="validation score (lower is better)")
    return ax


def _draw_epochs(network: Any, ax: Axes | None) -> Axes:
    from sklearn.utils.validation import check_is_fitted

    from regcore.estimators._network_base import NetworkBase

    if not isinstance(network, NetworkBase):
        kind = f"{type(network).__module__}.{type(network).__name__}"
        raise TypeError(f"model must be one of regcore's networks or a Fit, not {kind}")
    check_is_fitted(network, "coefs_")
    if not (losses := getattr(network, "loss_curve_", None)):
        raise ValueError("this network has no epochs to draw: fit it with solver='adam' or 'sgd'")
    ax, held_out = get_axes(ax), network.validation_loss_curve_ or []
    scale_for_scores(ax, np.array(losses + held_out))
    _draw_curve(ax, 1, losses, "training")
    if held_out:
        # A warm start may have turned early stopping on, or off.
        first = 1 + (len(losses) - len(held_out) if network.early_stopping else 0)
        _draw_curve(ax, first, held_out, "validation")
        scores = np.array(network.validation_scores_)
        best = lowest(-scores)
        name = "accuracy" if hasattr(network, "classes_") else "R squared"
        mark_choice(ax, first + best, f"best {name}, {scores[best]:.3g}: epoch {first + best}")
    ax.set(xlabel="epoch", ylabel="loss")
    return ax


def _draw_curve(ax: Axes, first: int, values: Any, label: str) -> None:
    steps = first + np.arange(len(values))
    ax.plot(steps, values, marker=marker_if_alone(steps), label=label)
