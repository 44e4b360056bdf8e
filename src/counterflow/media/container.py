"""Video files, through PyAV, shown as a player would show them."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import dropwhile, islice
from pathlib import Path
from typing import NamedTuple

import av
import av.container
import numpy as np
from av.video.reformatter import VideoReformatter

from counterflow.media.conversion import (
    FULL_SCALE,
    UNSUPPORTED,
    is_deep,
    is_well_exposed,
    is_yuv,
    to_8_bits,
    to_16_bits,
)
from counterflow.media.frame_cache import FrameCache
from counterflow.media.integrity import NO_TIMESTAMP, check_packets
from counterflow.media.interlace import TimedFrame, deinterlaced, stream_parity
from counterflow.media.levels import Levels, measure_levels, sampled_frames
from counterflow.media.pixels import to_rgb
from counterflow.media.video import Frame, Geometry, Size, Video, resized
from counterflow.utils.errors import InputError
from counterflow.utils.limits import check_picture_size

# Going backwards decodes a block of frames at a time.
BLOCK_FRAMES = 64
BLOCK_PIXELS = 300_000_000
# FFmpeg would draw a text file as a video, or follow a playlist to other files.
NOT_VIDEO_FORMATS = {"tty", "bin", "xbin", "adf", "idf", "concat", "hls", "dash"}
# In these containers, each packet of these codecs is one frame with its own timestamp.
LISTED_FORMATS = {"mp4", "matroska"}
LISTED_CODECS = {"h264", "hevc", "vp9", "av1", "prores", "dnxhd", "mjpeg", "ffv1"}
# Their frames are painted over one another, whatever their flags say.
ANIMATION_FORMATS = {"gif", "apng"}
UNCHECKED_LAST_FRAMES = 3


class Index(NamedTuple):
    timestamps: np.ndarray  # of each frame
    times: np.ndarray
    key_frames: np.ndarray


class VideoFile(Video):
    def __init__(self, path: Path) -> None:
        self.path, self.name, self.files = path, str(path), [path]
        with self._open() as (container, stream):
            self._format, codec = container.format.name, stream.codec_context.codec.canonical_name
            self._is_listed = codec in LISTED_CODECS and not LISTED_FORMATS.isdisjoint(self._format.split(","))
            aspect = float(stream.sample_aspect_ratio or 1)
            if stream.codec_context.width:
                check_picture_size(stream.codec_context.width, stream.codec_context.height, self.name)
            self._packets = check_packets(container, stream, path)
            self.fps = _frame_rate(stream, self._packets.timestamps)
            parity = stream_parity(stream.codec_context)
        self.expected_frames = len(self._packets.timestamps)
        first = next(self._decode(), None)
        if first is None:
            raise InputError(f"{path} has no frames that can be decoded")
        if first.colorspace in UNSUPPORTED:
            raise InputError(f"{path} uses the colour matrix {UNSUPPORTED[first.colorspace]}: convert it to BT.709")
        self._parity = None if first.interlaced_frame else parity
        self._transpose, self._x_step, self._y_step = _orientation(first)
        self.geometry = Geometry((first.width, first.height), *_orientation(first))
        self.width, self.height = (round(first.width * aspect), first.height)[:: -1 if self._transpose else 1]
        check_picture_size(self.width, self.height, self.name)
        self._is_deep = is_deep(first)
        self._known_index = self._index_from_packets(first) if self._is_listed else None

    def frames(self, start: int = 0, step: int = 1, size: Size | None = None) -> Iterator[Frame]:
        reformatter = VideoReformatter()
        for frame, time in islice(self._progressive_from(start), 0, None, step):
            yield Frame(self._show(frame, reformatter, size), float(time))

    def times(self) -> np.ndarray:
        return self._index.times

    def backwards(self, start: int) -> Iterator[np.ndarray]:
        if self._format in ANIMATION_FORMATS:
            cache = FrameCache()
            for frame in islice(self, start + 1):
                cache.append(frame.rgb)
            yield from reversed(cache)
            return
        reformatter = VideoReformatter()
        length = min(BLOCK_FRAMES, BLOCK_PIXELS // (self.width * self.height))
        for stop in range(start + 1, 0, -length):
            first = max(stop - length, 0)
            block = [frame for frame, _ in islice(self._progressive_from(first), stop - first)]
            if len(block) < stop - first:
                raise InputError(f"{self.path} is damaged near frame {first + len(block)}")
            while block:
                yield self._show(block.pop(), reformatter)

    @property
    def _index(self) -> Index:
        if self._known_index is None:
            for _ in self._decode_and_index():
                pass
        assert self._known_index
        return self._known_index

    @cached_property
    def _levels(self) -> Levels:
        """Of a deep file. A camera's YUV has a black and a white of its own, which are kept unless it is dim."""
        reformatter, first = VideoReformatter(), next(self._decode())
        if is_yuv(first) and is_well_exposed(to_8_bits(first, reformatter, (first.width, first.height))):
            return FULL_SCALE
        frames = (frame for at in sampled_frames(self.count_frames()) for frame in islice(self._decode_from(at), 1))
        black, white = measure_levels(to_16_bits(frame, reformatter) for frame in frames)
        return FULL_SCALE if is_yuv(first) and white - black > FULL_SCALE[1] / 2 else (black, white)

    def _progressive_from(self, start: int) -> Iterator[TimedFrame]:
        timed = zip(self._decode_from(start), self.times()[start:], strict=False) if start else self._decode_and_index()
        return deinterlaced(timed, self._parity, lambda: next(self._decode_from(start - 1)) if start else None)

    def _index_from_packets(self, first: av.VideoFrame) -> Index | None:
        """The index with no decoding, unless the timestamps are odd or the decoder drops leading frames."""
        timestamps = np.sort(self._packets.timestamps)
        if not len(timestamps) or timestamps[0] != first.pts or not np.diff(timestamps).all() or not first.time_base:
            return None
        times = (timestamps - timestamps[0]) * float(first.time_base)
        return Index(timestamps, times, np.unique(np.searchsorted(timestamps, self._packets.key_timestamps)))

    def _decode_and_index(self) -> Iterator[TimedFrame]:
        assert self.fps
        timestamps, times, key_frames = list[int](), list[float](), list[int]()
        origin, time = None, -1 / self.fps
        for frame in self._decode():
            self._check_whole(frame, len(timestamps))
            if frame.key_frame and self._format not in ANIMATION_FORMATS:
                key_frames.append(len(timestamps))
            # AVI stores no presentation times: FFmpeg's guesses are out of order if there are B-frames.
            timestamp = frame.dts if self._format == "avi" else frame.pts
            clock = None if timestamp is None or not frame.time_base else float(timestamp * frame.time_base)
            # A frame with no timestamp, or one where the clock restarts, follows at the nominal rate.
            if clock is None or origin is None or clock - origin <= time:
                time += 1 / self.fps
                origin = origin if clock is None else clock - time
            else:
                time = clock - origin
            timestamps.append(NO_TIMESTAMP if frame.pts is None else frame.pts)
            times.append(time)
            yield frame, time
        self._known_index = Index(np.array(timestamps), np.array(times), np.array(key_frames, np.int64))

    def _decode_from(self, start: int) -> Iterator[av.VideoFrame]:
        """Frames from `start` on: by seeking, for as long as their timestamps prove them, and else by counting."""
        timestamps, _, key_frames = self._index
        if start >= len(timestamps):
            return
        key, number = int(np.searchsorted(key_frames, start, "right")) - 1, start
        can_seek = timestamps[0] != NO_TIMESTAMP and (timestamps[1:] > timestamps[:-1]).all()
        # Some containers land after the key frame that was asked for, so the ones before are tried too.
        for tried in key_frames[max(key - 2, 0) : key + 1][::-1] if can_seek else ():
            with suppress(InputError):  # the seek may be at fault; counting will tell
                for frame in self._decode(seek_to=int(timestamps[tried]), wanted_from=int(timestamps[number])):
                    if (frame.pts or 0) > timestamps[number]:
                        break
                    if frame.pts == timestamps[number]:
                        yield self._check_whole(frame, number)
                        if (number := number + 1) == len(timestamps):
                            return
        yield from (self._check_whole(frame, at) for at, frame in enumerate(self._count_to(number), number))

    def _count_to(self, start: int) -> Iterator[av.VideoFrame]:
        """Frames from `start` on, found with no timestamps: by passing over key frames without decoding."""
        key_frames = self._index.key_frames
        key = int(np.searchsorted(key_frames, start, "right")) - 1
        if key < 1 or len(key_frames) != len(self._packets.key_timestamps):
            return islice(self._decode(), start, None)
        frames = dropwhile(lambda frame: not frame.key_frame, self._decode(skip_keys=key))
        return islice(frames, start - key_frames[key], None)

    def _check_whole(self, frame: av.VideoFrame, number: int) -> av.VideoFrame:
        # A raw stream ends wherever the recording stopped, often within a frame.
        if frame.is_corrupt and number < self.expected_frames - UNCHECKED_LAST_FRAMES:
            raise InputError(f"{self.path} is damaged at frame {number}")
        return frame

    def _decode(
        self, seek_to: int | None = None, skip_keys: int = 0, wanted_from: int = NO_TIMESTAMP
    ) -> Iterator[av.VideoFrame]:
        with self._open() as (container, stream):
            if seek_to is not None:
                container.seek(seek_to, stream=stream)
            keys, palette = 0, None
            for count, packet in enumerate(container.demux(stream)):
                keys += packet.is_keyframe
                if self._is_listed:  # a frame that is not wanted, and that no other is built on, need not be decoded
                    early = packet.pts is not None and packet.pts < wanted_from
                    stream.codec_context.skip_frame = "NONREF" if early else "DEFAULT"
                # An empty packet with a time is a dropped frame, which the decoder would take for the end.
                if keys <= skip_keys or (not packet.size and packet.dts is not None):
                    continue
                # A demuxer attaches a palette only to the packet where it changes, which a seek passes over.
                if self._packets.palettes and packet.size:
                    latest = bisect_right(self._packets.palettes, packet.pos or 0, key=lambda entry: entry[0]) - 1
                    if latest >= 0 and latest != palette:
                        palette = latest
                        packet.set_sidedata(self._packets.palettes[latest][1])
                try:
                    yield from packet.decode()
                except av.FFmpegError as error:
                    number = count if packet.pts is None else (self._packets.timestamps < packet.pts).sum()
                    raise InputError(f"{self.path} is damaged at frame {number} ({error.strerror})") from error

    def _show(self, frame: av.VideoFrame, reformatter: VideoReformatter, size: Size | None = None) -> np.ndarray:
        width, height = (size or (self.width, self.height))[:: -1 if self._transpose else 1]
        levels = self._levels if self._is_deep else None
        rgb = to_8_bits(frame, reformatter, (width, height)) if levels in (None, FULL_SCALE) else None
        if rgb is None or (levels and not is_well_exposed(rgb)):
            rgb = resized(to_rgb(to_16_bits(frame, reformatter), levels), (width, height))
        if self._transpose:
            rgb = rgb.swapaxes(0, 1)
        return to_rgb(rgb[:: self._y_step, :: self._x_step])

    @contextmanager
    def _open(self) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
        try:
            # An absolute path cannot be mistaken for a URL.
            with av.open(str(self.path.absolute())) as container:
                if container.format.name in NOT_VIDEO_FORMATS:
                    raise InputError(f"{self.path} is not a video")
                cover_art = av.stream.Disposition.attached_pic
                streams = [stream for stream in container.streams.video if not stream.disposition & cover_art]
                if not streams:
                    raise InputError(f"{self.path} has no video stream")
                if streams[0].codec_context is None:
                    raise InputError(f"{self.path} uses a video codec that PyAV cannot decode")
                yield container, streams[0]
        except av.FFmpegError as error:
            cause = "cannot be read" if isinstance(error, PermissionError) else "is cut off, damaged or not a video"
            raise InputError(f"{self.path} {cause} ({error.strerror})") from error


def _frame_rate(stream: av.VideoStream, timestamps: np.ndarray) -> float:
    """FFmpeg's guess, but for WMV, which states no rate, and where the guess is just the rate of the clock."""
    rate = float(stream.guessed_rate or stream.average_rate or 25)
    gaps = np.diff(np.unique(timestamps[timestamps != NO_TIMESTAMP]))
    tick = float(stream.time_base or 0)
    is_doubtful = stream.container.format.name == "asf" or math.isclose(rate * tick, 1)
    if not is_doubtful or not len(gaps) or np.median(gaps) < 2:
        return rate
    steady = gaps[gaps < 1.5 * np.median(gaps)]  # not pauses or dropped frames
    measured = 1 / (tick * float(steady.mean()))
    # Timestamps are rounded to a tick, so a whole rate that fits within one is the likelier.
    return float(round(measured)) if abs(round(measured) / measured - 1) * steady.sum() <= 1 else measured


def _orientation(frame: av.VideoFrame) -> tuple[bool, int, int]:
    """Whether to swap the axes, and then the direction of x and of y.

    The display matrix sends (x, y) to (a x + c y, b x + d y). `frame.rotation` would miss mirroring.
    """
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return False, 1, 1
    a, b, _, c, d = np.frombuffer(bytes(side_data), np.int32)[:5].tolist()
    transpose = abs(b) > abs(a)
    x_gain, y_gain = (c, b) if transpose else (a, d)
    return transpose, -1 if x_gain < 0 else 1, -1 if y_gain < 0 else 1
