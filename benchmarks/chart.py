"""The README's chart."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

_SERIES = {"once the model is up": "#2563c9", "whole command, with start-up": "#9dbbea"}


def draw(title: str, speeds: Mapping[str, tuple[float, float]], path: Path) -> None:
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    for series, (label, colour) in enumerate(_SERIES.items()):
        places = [row + 0.4 * series - 0.2 for row in range(len(speeds))]
        values = [pair[series] for pair in speeds.values()]
        axes.bar_label(axes.barh(places, values, 0.38, label=label, color=colour), fmt=" %.0f×")
    axes.set_yticks(range(len(speeds)), list(speeds))
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel("seconds of audio a second")
    axes.set_title(title, fontsize=10, loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(path, dpi=110)
