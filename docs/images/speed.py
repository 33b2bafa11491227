"""Rewrite the README's table of ratios, and redraw its chart, from docs/benchmarks.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

HERE = Path(__file__).parent
README = HERE.parents[1] / "README.md"
# The start of a row of the benchmarks, and what the README calls it.
HEADLINES = {
    "path-wide": "Lasso path",
    "path-tall": "Lasso path",
    "cv-wide": "Ten-fold lasso",
    "loo-tall": "`RidgeCV` at 100 alphas",
    "ridge-wide": "`Ridge`",
    "logistic-path-imdb": "L1 logistic path on film reviews",
    "group-path-wide": "Group-lasso path",
    "k = 20": "A good subset of 20 features",
    "mnist": "An epoch of `MLPClassifier` on MNIST",
}


def rows_with_ratios(text):
    """Each as its name, shape, fastest peer and ratio."""
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        header, _, *rows = (re.split(r" *\| *", line)[1:-1] for line in table.splitlines())
        if "Ratio" not in header:
            continue
        at = header.index("Ratio")
        for row in rows:
            peer = next((k for k, cell in enumerate(row) if "**" in cell), at - 1)
            shape = row[header.index("Shape")] if "Shape" in header else None
            yield row[0], shape, header[peer], float(re.sub(r"[^\d.]", "", row[at]))


def write_table(page):
    found = {name: rest for name, *rest in reversed(list(rows_with_ratios(page)))}
    lines = ["| Workload | Fastest peer | Times faster |", "|---|---|---|"]
    for name, title in HEADLINES.items():
        shape, peer, ratio = found[name]
        figure = f"{ratio:.1f}" if ratio < 10 else f"{ratio:,.0f}"
        lines.append(f"| {', '.join(filter(None, [title, shape]))} | {peer} | {figure} |")
    mean, count = re.search(r"geometric mean of ([\d.]+)x over (\d+) workloads", page).groups()
    lines.append(f"| Geometric mean of the {count} below | | {mean} |\n")
    before, after = re.split(r"\| Workload \|.*\n(?:\|.*\n)+", README.read_text("utf-8"))
    README.write_text(before + "\n".join(lines) + after, "utf-8")


def draw_chart(page):
    families = re.findall(r"^### ([^\n]+): ([\d.]+)x\n(.*?)(?=^#)", page, re.MULTILINE | re.DOTALL)
    figure, ax = plt.subplots(figsize=(8, 3), layout="constrained")
    for level, (_, mean, text) in enumerate(families):
        ratios = np.sort([ratio for *_, ratio in rows_with_ratios(text)])
        # Neighbours take turns among three heights, so that none hides another.
        heights = level + 0.16 * (np.arange(len(ratios)) % 3 - 1)
        dots = ax.scatter(ratios, heights, 22, np.where(ratios < 1, "C3", "C0"), linewidths=0)
        bar = ax.vlines(float(mean), level - 0.34, level + 0.34, "black")
    ax.axvline(1, color="grey", linestyle="--", linewidth=1)
    ax.set_yticks(range(len(families)), [f"{title}: {mean}x" for title, mean, _ in families])
    ax.set(xscale="log", xlabel="Times faster than the fastest peer, at equal accuracy")
    ax.xaxis.set_major_locator(plt.LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set(major_formatter="{x:g}", minor_formatter="")
    ax.invert_yaxis()
    ax.tick_params(left=False)
    ax.spines[["left", "top", "right"]].set_visible(False)
    labels = "A workload", "Geometric mean"
    figure.legend([dots, bar], labels, loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(HERE / "speed.png", dpi=110)


if __name__ == "__main__":
    page = (HERE.parent / "benchmarks.md").read_text("utf-8")
    write_table(page)
    draw_chart(page)
