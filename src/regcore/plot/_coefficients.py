"""The coefficients along a path."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from regcore._prediction import without_empty_columns
from regcore._results import Path
from regcore._validation import Floats, check_count
from regcore.plot._canvas import (
    check_kind,
    count_along_top,
    get_axes,
    marker_if_alone,
    scale_for_alphas,
)
from regcore.plot._names import feature_name, legend_entry, name_axis, name_line_ends

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More grey lines than the first are an image in a vector file, and beyond the second, a band.
_MOST_AS_VECTORS, _MOST_UNNAMED = 500, 5000
_GREY = "0.78"


def path(
    path: Path,
    against: str = "alpha",
    *,
    labels: int | Iterable[int | str] = 10,
    output: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each coefficient along a path, with the number of nonzeros along the top.

    Args:
        against: "alpha", or "norm" for `path.norms`.
        labels: The features to colour and name: how many of the largest, or their names or
            positions. The others are grey.
        output: Of several, the class or the position of the target to draw. By default, each
            feature's line is the Euclidean norm of its coefficients.
        ax: By default, a new figure's.
    """
    check_kind("path", path, Path)
    positions = _positions(path, against)
    features, coefs = used_coefficients(path)
    coefs, y_label = _of_output(path, coefs, output)
    curves = coefs[:, 0] if coefs.shape[1] == 1 else np.asarray(np.hypot.reduce(coefs, axis=1))
    peaks = np.abs(curves).max(axis=0)
    ranked = np.argsort(-peaks, kind="stable")[: np.count_nonzero(peaks)]
    named = _named_features(path, labels, features[ranked])
    has_jumps = _moves_by_jumps(curves)

    ax = get_axes(ax)
    if against == "alpha":
        scale_for_alphas(ax, positions)
    else:
        ax.set_xlabel("norm of the coefficients")
    if output is None:
        ax.set_ylabel(y_label)
    else:
        name_axis(ax.yaxis, y_label)
    ax.set_xmargin(0)
    ax.axhline(0, color="0.35", linewidth=0.6, zorder=1.5)
    _draw_unnamed(ax, positions, curves, ranked[~np.isin(features[ranked], named)], has_jumps)
    names = [feature_name(path.feature_names, j) for j in named]
    style = "steps-mid" if has_jumps else "default"
    lines = []
    for feature, name in zip(named, names, strict=True):
        # A feature that never enters has no column, and so a sum of 0.
        curve = curves[:, features == feature].sum(axis=1)
        marker = marker_if_alone(positions)
        lines += ax.plot(positions, curve, drawstyle=style, marker=marker, label=legend_entry(name))
    ax.update_datalim(np.column_stack([positions, np.zeros(len(positions))]))
    ax.autoscale_view()
    name_line_ends(ax, lines, names)
    count_along_top(ax, positions, coefs, path.n_features)
    return ax


def _positions(path: Path, against: str) -> Floats:
    if not isinstance(against, str) or against not in ("alpha", "norm"):
        raise ValueError(f"against must be 'alpha' or 'norm', not {against!r}")
    if against == "alpha":
        return path.alphas
    if np.isnan(path.norms).all():
        raise ValueError("this path was stored without its norms: plot against alpha, or refit")
    return path.norms


def used_coefficients(path: Path) -> tuple[NDArray[Any], Floats]:
    """The features that the path stores, and their coefficients by (alpha, output, feature)."""
    rows = path._rows()
    used, coefs = (None, rows) if isinstance(rows, np.ndarray) else without_empty_columns(rows)
    features = np.arange(path.n_features) if used is None else used
    return features, coefs.reshape(len(path), path.intercepts[0].size, len(features))


def _of_output(path: Path, coefs: Floats, output: Any) -> tuple[Floats, str]:
    """The coefficients to draw, and the title of their axis."""
    count = coefs.shape[1]
    if output is None:
        kinds = "targets" if path.classes is None else "classes"
        return coefs, "coefficient" if count == 1 else f"norm of coefficients over {count} {kinds}"
    if not path.intercepts[0].ndim:
        raise ValueError("this path has one coefficient for each feature, so leave output as None")
    outputs = list(range(count)) if path.classes is None else path.classes.tolist()
    if np.ndim(output) or output not in outputs:
        raise ValueError(f"output must be one of {outputs}, not {output!r}")
    i, kind = outputs.index(output), "target" if path.classes is None else "class"
    return coefs[:, i : i + 1], f"coefficient for {kind} {outputs[i]}"


def _moves_by_jumps(curves: Floats) -> bool:
    """Whether fits with the same features are the same fit, as under L0 or after a full refit."""
    is_used = curves != 0
    is_kept = (is_used[1:] == is_used[:-1]).all(axis=1) & is_used[1:].any(axis=1)
    pairs = (np.allclose(curves[i], curves[i + 1], 1e-12, 0) for i in np.flatnonzero(is_kept))
    return bool(is_kept.any()) and all(pairs)


def _named_features(path: Path, labels: Any, largest_first: NDArray[Any]) -> list[int]:
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        return list(largest_first[: check_count("labels", labels, least=0)])
    return list(dict.fromkeys(_find_feature(path, label) for label in labels))


def _find_feature(path: Path, label: Any) -> int:
    if isinstance(label, Integral) and not isinstance(label, bool):
        if 0 <= int(label) < path.n_features:
            return int(label)
    elif isinstance(label, str):
        for j in range(path.n_features):
            if feature_name(path.feature_names, j) == label:
                return j
    raise ValueError(f"labels has {label!r}, which is not the name or position of a feature")


def _draw_unnamed(
    ax: Axes, positions: Floats, curves: Floats, largest_first: NDArray[Any], has_jumps: bool
) -> None:
    from matplotlib.cbook import pts_to_midstep
    from matplotlib.collections import LineCollection

    if len(smallest := largest_first[_MOST_UNNAMED:]):
        low, high = np.array([(row[smallest].min(), row[smallest].max()) for row in curves]).T
        ax.fill_between(positions, low, high, color=_GREY, linewidth=0, zorder=1)
    if not len(drawn := curves[:, largest_first[:_MOST_UNNAMED]].T):
        return
    if marker_if_alone(positions):
        ax.scatter(np.full(drawn.size, positions[0]), drawn.ravel(), 9, color=_GREY)
    else:
        if has_jumps:
            steps = pts_to_midstep(positions, *drawn)
            positions, drawn = steps[0], steps[1:]
        segments = np.stack(np.broadcast_arrays(positions, drawn), axis=2)
        lines = LineCollection(list(segments), colors=_GREY, linewidths=0.6, zorder=1)
        lines.set_rasterized(len(drawn) > _MOST_AS_VECTORS)
        ax.add_collection(lines, autolim=False)
        ax.update_datalim(segments.reshape(-1, 2))
