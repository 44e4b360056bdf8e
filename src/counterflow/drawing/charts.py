"""Line charts, through Matplotlib."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np


class Chart(NamedTuple):
    x_label: str
    y_label: str
    x: Sequence[float]
    lines: Mapping[str, Sequence[float]]
    log_x: bool = False


def draw_charts(charts: Sequence[Chart]) -> np.ndarray:
    """The charts side by side, as uint8 RGB."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure((4.6 * len(charts), 3.4), dpi=110, layout="constrained")
    for axes, chart in zip(figure.subplots(1, len(charts), squeeze=False)[0], charts, strict=True):
        lines = [axes.plot(chart.x, values, marker="o", markersize=4)[0] for values in chart.lines.values()]
        axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
        if chart.log_x:
            axes.set_xscale("log")
            axes.set_xticks(chart.x, map(str, chart.x))
            axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        if len(lines) > 1:
            for text in axes.legend(lines, chart.lines, frameon=False, fontsize=8).get_texts():
                text.set_parse_math(False)  # a model's path may hold dollars
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
