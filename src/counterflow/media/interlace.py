"""Deinterlacing, to one frame for each pair of fields."""

from collections.abc import Callable, Iterator
from fractions import Fraction

import av
import av.filter

TimedFrame = tuple[av.VideoFrame, float]
PARITIES = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}  # by FFmpeg's AVFieldOrder, as its raw video decoder takes it


def stream_parity(codec: av.VideoCodecContext) -> str | None:
    """Which field comes first, for codecs such as HuffYUV that leave this to the container and flag no frames."""
    return PARITIES.get(codec.field_order) if codec.codec.intra_only else None


def deinterlaced(
    frames: Iterator[TimedFrame], parity: str | None, fetch_previous: Callable[[], av.VideoFrame | None]
) -> Iterator[TimedFrame]:
    """Interlaced frames as at their first field, and others untouched. `fetch_previous` gives the one before all."""
    previous, current = None, next(frames, None)
    while current:
        frame, time = current
        if parity or frame.interlaced_frame:
            current = next(frames, None)
            yield _filtered(previous or fetch_previous(), frame, current[0] if current else None, parity), time
        else:
            yield current
            current = next(frames, None)
        previous = frame


def _filtered(
    before: av.VideoFrame | None, frame: av.VideoFrame, after: av.VideoFrame | None, parity: str | None
) -> av.VideoFrame:
    """A filter graph for each frame, so that the result does not depend on where decoding began."""
    layout = frame.width, frame.height, frame.format.name
    # At either end of the clip, the one neighbour serves as both.
    near = [one for one in (before, after) if one and (one.width, one.height, one.format.name) == layout] or [frame]
    graph = av.filter.Graph()
    graph.threads = 1
    graph.link_nodes(
        graph.add_buffer(template=frame, time_base=frame.time_base or Fraction(1)),
        graph.add("bwdif", mode="send_frame", parity=parity or "auto"),
        graph.add("buffersink"),
    ).configure()
    for one in (near[0], frame, near[-1]):
        graph.vpush(one)
    graph.vpull()
    return graph.vpull()
