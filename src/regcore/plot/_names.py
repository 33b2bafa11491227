"""The user's names for features and classes, shown as they are spelt."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from regcore._matrix import Names
from regcore._validation import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.lines import Line2D

_TEX_ESCAPES = str.maketrans(
    {symbol: "\\" + symbol for symbol in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
_LONGEST_NAME = 32
# In units of the font's size.
_LINE_HEIGHT, _INDENT = 1.25, 1.8


def feature_name(names: Names, feature: int) -> str:
    return names[feature] if names else f"x{feature}"


def legend_entry(name: str) -> str:
    """A label that `ax.legend()` shows as this name."""
    from matplotlib import rcParams

    if rcParams["text.usetex"]:
        return name.translate(_TEX_ESCAPES)
    entry = _without_math(name)
    # A legend skips a label that starts with an underscore.
    return f" {entry}" if entry.startswith("_") else entry


def name_axis(axis: Axis, title: str) -> None:
    """Escaped, because turning mathtext off would also affect a title that the user sets later."""
    axis.set_label_text(_without_math(title), usetex=False)


def _without_math(text: str) -> str:
    from matplotlib import rcParams

    return text.replace("$", r"\$") if rcParams["text.parse_math"] else text


def name_line_ends(ax: Axes, lines: list[Line2D], names: list[str]) -> None:
    """Write the names in a column right of the axes, each joined to the end of its line."""
    column = _Column(ax, lines)
    for i, (line, name) in enumerate(zip(lines, names, strict=True)):
        leader = {"arrowstyle": "-", "relpos": (0, 0.5), "shrinkA": 2, "shrinkB": 2}
        ax.annotate(
            _on_one_line(name),
            (0, 0),
            (0, 0),
            xycoords=partial(column.at_end, i),
            textcoords=partial(column.at_name, i),
            arrowprops=leader | {"color": line.get_color(), "linewidth": 0.6, "patchA": None},
            annotation_clip=True,
            color=line.get_color(),
            fontsize=column.font_size,
            verticalalignment="center",
            parse_math=False,
            usetex=False,
        )


def _on_one_line(name: str) -> str:
    """A long name loses its middle, since the levels of one column differ only at the end."""
    name, half = " ".join(name.splitlines()), _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}...{name[3 - half :]}"


class _Column:
    """Places the names at each drawing, so that they stay apart after a resize or a zoom."""

    def __init__(self, ax: Axes, lines: list[Line2D]) -> None:
        from matplotlib.font_manager import FontProperties

        self.ax, self.lines = ax, lines
        self.font_size = FontProperties(size="small").get_size_in_points()

    def at_end(self, index: int, renderer: Any) -> Any:
        return _origin_at(*self._end(self.lines[index]))

    def at_name(self, index: int, renderer: Any) -> Any:
        box, em = self.ax.bbox, renderer.points_to_pixels(self.font_size)
        ends = np.array([self._end(line)[1] for line in self.lines])
        heights = _spread(ends, _LINE_HEIGHT * em, box.y0, box.y1)
        return _origin_at(box.x1 + _INDENT * em, heights[index])

    def _end(self, line: Line2D) -> tuple[float, float]:
        """In pixels, the line's last point within the limits of x."""
        box, points = self.ax.bbox, self.ax.transData.transform(line.get_xydata())
        is_shown = np.abs(points[:, 0] - (box.x0 + box.x1) / 2) <= box.width / 2 + 1
        x, y = (points[is_shown] if is_shown.any() else points)[-1]
        # Just inside the frame, beyond which a name is hidden.
        return min(x, box.x1 - 0.01), y


def _origin_at(x: float, y: float) -> Any:
    from matplotlib.transforms import Affine2D

    return Affine2D().translate(x, y)


def _spread(wanted: Floats, gap: float, low: float, high: float) -> Floats:
    """The nearest heights that are `gap` apart, and within the limits if there is room."""
    from scipy.optimize import isotonic_regression

    order, steps = np.argsort(wanted, kind="stable"), gap * np.arange(len(wanted))
    overflow = max(0, steps[-1] - (high - low)) / 2
    bases = isotonic_regression(wanted[order].clip(low, high) - steps).x
    heights = np.empty(len(wanted))
    heights[order] = bases.clip(low - overflow, high + overflow - steps[-1]) + steps
    return heights
