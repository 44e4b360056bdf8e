"""Tracks drawn over their video: a dot for each point, and a fading trail behind it."""

import colorsys
import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice, pairwise

import numpy as np
from PIL import Image, ImageDraw

from counterflow.media.sources import VideoLike, open_video
from counterflow.media.video import Frame, Video
from counterflow.media.writer import write_video
from counterflow.tracks.results import Tracks
from counterflow.utils.errors import InputError
from counterflow.utils.files import PathLike, check_outputs
from counterflow.utils.limits import Span, check_span
from counterflow.utils.progress import Progress, reporting

SHORTEST_SIDE = 360  # a smaller video is enlarged, or dots would cover it
LONGEST_SIDE = 4096  # but not past what H.264 encoders and players take


def render(
    video: VideoLike,
    tracks: Tracks | PathLike,
    path: PathLike,
    *,
    trail: int = 10,
    frames: Span = (0, None),
    progress: Progress | None = None,
) -> None:
    """Draw tracks, or a file of them, over their video, as `.mp4`, `.mov`, `.mkv` or `.gif`."""
    if trail < 0:
        raise InputError(f"trail must be 0 or more, not {trail}")
    clip, tracks = open_video(video), tracks if isinstance(tracks, Tracks) else Tracks.load(tracks)
    check_outputs([path], clip.files)
    if not (span := range(len(tracks.xy))[slice(*check_span(frames))]):
        raise InputError(f"the tracks have {len(tracks.xy)} frames, and so no frame {frames[0]}")
    drawn = islice(draw_tracks(clip, tracks, trail, span.start), len(span))
    write_video(path, reporting(drawn, len(span), progress), clip.fps)


def draw_tracks(video: Video, tracks: Tracks, trail: int = 10, start: int = 0) -> Iterator[Frame]:
    """Visible points are filled dots with trails, and hidden ones are faint rings."""
    if tracks.size not in (None, (video.width, video.height)) or video.count_frames() != len(tracks.xy):
        theirs = f"{len(tracks.xy)} frames" + (" of {}x{}".format(*tracks.size) if tracks.size else "")
        ours = f"{video.count_frames()} of {video.width}x{video.height}"
        raise InputError(f"these tracks were not made from {video.name}: they have {theirs}, and it has {ours}")
    short, long = sorted([video.width, video.height])
    zoom = max(1, min(math.ceil(SHORTEST_SIDE / short), LONGEST_SIDE // long))
    size = video.width * zoom, video.height * zoom
    # Pillow draws hard edges, so marks are drawn larger and shrunk. Large pictures hardly need it.
    oversample = 2 if min(size) < 1400 else 1
    spacing = math.sqrt(size[0] * size[1] / len(tracks.points))
    radius = oversample * max(1.5, min(min(size) / 110, spacing / 9))
    colours_at = cache(partial(_premultiplied, _colours(tracks)))
    for index, frame in enumerate(video.frames(start), start):
        recent = slice(max(index - trail, 0), index + 1)
        # With colours premultiplied by alpha, Pillow shrinks and pastes the marks without converting them twice.
        marks = Image.new("RGBa", (size[0] * oversample, size[1] * oversample))
        xy = (tracks.xy[recent] + 0.5) * (zoom * oversample)
        _draw_marks(ImageDraw.Draw(marks), xy, tracks.visible[recent], colours_at, radius, trail)
        marks = marks.reduce(oversample)
        picture = Image.fromarray(frame.rgb).resize(size, Image.Resampling.BICUBIC)
        picture.paste(marks, mask=marks)
        yield Frame(np.asarray(picture), frame.time - video.times()[start])


def _draw_marks(
    pen: ImageDraw.ImageDraw,
    xy: np.ndarray,
    visible: np.ndarray,
    colours_at: Callable[[int], list[tuple[int, ...]]],
    radius: float,
    trail: int,
) -> None:
    for before, after in pairwise(range(len(xy))):
        freshness = 1 - (len(xy) - 1 - after) / trail
        width, opacity = max(1, round(radius * (0.3 + 0.45 * freshness))), round(40 + 190 * freshness)
        faded, segments = colours_at(opacity), np.concatenate([xy[before], xy[after]], 1).tolist()
        for point in np.flatnonzero(visible[before] & visible[after]).tolist():
            pen.line(segments[point], faded[point], width)
    rim = max(1, round(radius / 4))
    dots = zip(xy[-1].tolist(), visible[-1].tolist(), colours_at(255), colours_at(150), strict=True)
    for (x, y), seen, solid, faint in dots:
        if seen:
            pen.circle((x, y), radius + rim / 2, solid, (0, 0, 0, 170), rim)
        elif math.isfinite(x):
            pen.circle((x, y), radius, None, faint, rim)


def _premultiplied(colours: np.ndarray, opacity: int) -> list[tuple[int, ...]]:
    return [(*colour, opacity) for colour in (colours * opacity).round().astype(int).tolist()]


def _colours(tracks: Tracks) -> np.ndarray:
    """A rainbow from the top point to the bottom one, so that a point out of place shows."""
    x, y = tracks.points.xy.T
    rank = np.lexsort([x, y]).argsort() / len(x)
    return np.array([colorsys.hsv_to_rgb(0.85 * hue, 0.85, 1) for hue in rank])
