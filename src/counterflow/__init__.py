"""Point tracking and optical flow, learned without labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from counterflow.api import Tracker, flow, good_points, match, track
    from counterflow.catalog import load_model
    from counterflow.drawing.charts import plot
    from counterflow.drawing.trails import render
    from counterflow.media.sources import open_video
    from counterflow.tracks.picking import grid
    from counterflow.tracks.results import Flow, Matches, Tracks
    from counterflow.utils.errors import InputError

__all__ = [
    "Flow",
    "InputError",
    "Matches",
    "Tracker",
    "Tracks",
    "flow",
    "good_points",
    "grid",
    "load_model",
    "match",
    "open_video",
    "plot",
    "render",
    "track",
]

# Names load on first use, so that the command line can answer --help without importing torch.
_HOMES = {
    "utils.errors": ["InputError"],
    "api": ["Tracker", "flow", "good_points", "match", "track"],
    "drawing.charts": ["plot"],
    "drawing.trails": ["render"],
    "catalog": ["load_model"],
    "media.sources": ["open_video"],
    "tracks.picking": ["grid"],
    "tracks.results": ["Flow", "Matches", "Tracks"],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"counterflow.{module}"), name)
    raise AttributeError(f"module 'counterflow' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
