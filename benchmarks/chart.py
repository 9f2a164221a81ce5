"""The README's chart."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

_COLOURS = ("#9aa0a8", "#2563c9", "#9dbbea")


def draw(title: str, groups: Mapping[str, Mapping[str, float]], path: Path) -> None:
    """Each group has a speed for each of the same three names."""
    figure = Figure(figsize=(8, 1.2 + 0.7 * len(groups)), layout="constrained")
    axes = figure.subplots()
    names = next(iter(groups.values()))
    for place, (name, colour) in enumerate(zip(names, _COLOURS, strict=True), -1):
        rows = [row + 0.28 * place for row in range(len(groups))]
        speeds = [group[name] for group in groups.values()]
        axes.bar_label(axes.barh(rows, speeds, 0.26, label=name, color=colour), fmt=" %.0f×")
    axes.set_yticks(range(len(groups)), list(groups))
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel("seconds of audio a second")
    axes.set_title(title, fontsize=10, loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=110)
