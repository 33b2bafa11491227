"""What the pictures share: their axes, and the scales and marks on those."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from regcore._validation import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_COUNTS = 8
# Positive values that span more than this factor get a logarithmic axis.
_WIDEST_LINEAR = 30


def get_axes(ax: Axes | None) -> Axes:
    """Those given, or a new figure's."""
    try:
        from matplotlib.axes import Axes
    except ImportError as error:
        raise ImportError(
            "plots need matplotlib, which is regcore's extra 'plot': pip install matplotlib"
        ) from error
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}")
    return ax


def check_kind(name: str, value: Any, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")


def scale_for_alphas(ax: Axes, alphas: Floats) -> None:
    """Logarithmic and falling, as a path runs; with a linear stretch to reach an alpha of 0."""
    positive = alphas[alphas > 0]
    if len(positive) == len(alphas):
        ax.set_xscale("log")
    elif len(positive):
        least, most = math.floor(math.log10(positive.min())), math.log10(positive.max())
        ax.set_xscale("symlog", linthresh=10.0**least, linscale=max(0.5, (most - least) / 7))
    else:
        ax.set_xticks([0])
    ax.xaxis.set_inverted(True)
    ax.set_xlabel("alpha")


def scale_for_scores(ax: Axes, scores: Floats) -> None:
    """Keep a few huge scores from flattening the rest."""
    finite = scores[np.isfinite(scores)]
    if len(finite) and 0 < finite.min() < finite.max() / _WIDEST_LINEAR:
        ax.set_yscale("log")


def marker_if_alone(positions: NDArray[Any]) -> str:
    """A line through one position would not show."""
    return "o" if positions.min() == positions.max() else ""


def mark_choice(ax: Axes, position: float, label: str, linestyle: str = "--") -> None:
    ax.axvline(position, color="0.35", linestyle=linestyle, linewidth=1, label=label, zorder=1)


def add_legend(ax: Axes, place: Any = "best") -> None:
    ax.legend(loc=place, fontsize="small", framealpha=0.9, edgecolor="none")


def count_along_top(ax: Axes, positions: Floats, coefs: Floats, n_features: int) -> None:
    """Tick some evenly spread positions with their numbers of nonzeros, unless nothing is zero.

    `coefs` is by (position, output, feature), and may omit features that are always zero.
    """
    counts = np.count_nonzero(coefs, axis=(1, 2))
    if counts.min() == coefs.shape[1] * n_features:
        return
    scale = ax.xaxis.get_transform()
    places = scale.transform(positions)
    marks, spacing = np.linspace(places.min(), places.max(), _MOST_COUNTS, retstep=True)
    shown: list[int] = []
    for i in np.abs(places - marks[:, None]).argmin(axis=1):
        if not shown or places[i] - places[shown[-1]] > 0.7 * spacing:
            shown.append(i)
    top = ax.secondary_xaxis("top")
    if ax.get_xscale() == "symlog":
        # A secondary axis follows only a linear or a logarithmic scale by itself.
        top.set_xscale("function", functions=(scale.transform, scale.inverted().transform))
    top.set_xticks(positions[shown], [str(count) for count in counts[shown]])
    top.tick_params(which="minor", top=False, labeltop=False)
    top.set_xlabel("nonzero coefficients")
