"""Line charts, through Matplotlib."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from counterflow.media.writer import write_picture
from counterflow.tracks.results import Tracks
from counterflow.utils.extras import require_extra
from counterflow.utils.files import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_LINES, MAX_NAMED = 400, 10


class Chart(NamedTuple):
    x_label: str
    y_label: str
    x: Sequence[float]
    lines: Mapping[str, Sequence[float]]
    log_x: bool = False


def draw_charts(charts: Sequence[Chart]) -> np.ndarray:
    """The charts side by side, as uint8 RGB."""
    figure = _figure(4.6 * len(charts), 3.4)
    for axes, chart in zip(figure.subplots(1, len(charts), squeeze=False)[0], charts, strict=True):
        lines = [axes.plot(chart.x, values, marker="o", markersize=4)[0] for values in chart.lines.values()]
        axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
        if chart.log_x:
            axes.set_xscale("log")
            axes.set_xticks(chart.x, map(str, chart.x))
            axes.minorticks_off()
        if len(lines) > 1:
            _legend(axes, lines, chart.lines)
    return _picture(figure)


def plot(tracks: Tracks, path: PathLike) -> None:
    """Chart where each point went while it was visible, beside its speed, as `.png` or `.jpg`."""
    figure = _figure(11, 4.4)
    paths, speeds = figure.subplots(1, 2)
    shown = np.unique(np.linspace(0, len(tracks.points) - 1, MAX_LINES).astype(int))
    xy = np.where(tracks.visible[:, shown, None], tracks.xy[:, shown], np.nan)
    lines = paths.plot(xy[..., 0], xy[..., 1], linewidth=1.2)
    paths.scatter(*tracks.points.xy[shown].T, 14, [line.get_color() for line in lines])
    paths.set(xlabel="x, px", ylabel="y, px", aspect="equal")
    if tracks.size:
        paths.set(xlim=(0, tracks.size[0]), ylim=(0, tracks.size[1]))
    paths.invert_yaxis()
    unit = "s" if tracks.has_clock else "frame"
    speeds.plot(tracks.time[1:], tracks.speed()[:, shown], linewidth=1)
    speeds.set(xlabel=f"time, {unit}", ylabel=f"speed, px/{unit}")
    if len(lines) <= MAX_NAMED:
        _legend(speeds, lines, [tracks.points.names[point] for point in shown])
    write_picture(path, _picture(figure))


def _figure(width: float, height: float) -> "Figure":
    require_extra("charts", "a chart")
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=110, layout="constrained")


def _legend(axes: "Axes", lines: Sequence[Any], names: Iterable[str]) -> None:
    for text in axes.legend(lines, names, frameon=False, fontsize=8).get_texts():
        text.set_parse_math(False)  # a name may hold dollars


def _picture(figure: "Figure") -> np.ndarray:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
