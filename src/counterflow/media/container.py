"""Video files, through PyAV, shown as a player would show them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import dropwhile, islice
from pathlib import Path
from typing import NamedTuple

import av
import av.container
import numpy as np
from av.video.reformatter import VideoReformatter

from counterflow.media.integrity import NO_STAMP, check_packets
from counterflow.media.pixels import measure_levels, to_rgb
from counterflow.media.video import LEVEL_SAMPLES, Frame, Geometry, Size, Video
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
RAGGED_END = 3


class Index(NamedTuple):
    stamps: np.ndarray  # of each frame
    times: np.ndarray
    key_frames: np.ndarray


class VideoFile(Video):
    def __init__(self, path: Path) -> None:
        self.path, self.name, self.files = path, str(path), [path]
        with self._open() as (container, stream):
            self.fps = float(stream.guessed_rate or stream.average_rate or 25)
            self._format, codec = container.format.name, stream.codec_context.codec.canonical_name
            self._is_listed = codec in LISTED_CODECS and not LISTED_FORMATS.isdisjoint(self._format.split(","))
            aspect = float(stream.sample_aspect_ratio or 1)
            if stream.codec_context.width:
                check_picture_size(stream.codec_context.width, stream.codec_context.height, self.name)
            self._packets = check_packets(container, stream, path)
        self.expected_frames = len(self._packets.stamps)
        first = next(self._decode(), None)
        if first is None:
            raise InputError(f"{path} has no frames that can be decoded")
        self._transpose, self._x_step, self._y_step = _orientation(first)
        self.geometry = Geometry((first.width, first.height), *_orientation(first))
        self.width, self.height = (round(first.width * aspect), first.height)[:: -1 if self._transpose else 1]
        check_picture_size(self.width, self.height, self.name)
        self._levels = None
        if first.format.name.startswith("gray16"):
            opening = islice(self._decode(), LEVEL_SAMPLES)
            black, white = measure_levels(frame.to_ndarray(format="gray16le") for frame in opening)
            margin = (white - black) / 4  # later frames may be brighter or darker
            self._levels = max(black - margin, 0), min(white + margin, 65535)
        self._known_index = self._index_from_packets(first) if self._is_listed else None

    def frames(self, start: int = 0, step: int = 1, size: Size | None = None) -> Iterator[Frame]:
        reformatter = VideoReformatter()
        timed = zip(self._decode_from(start), self.times()[start:], strict=False) if start else self._decode_and_index()
        for frame, time in islice(timed, 0, None, step):
            yield Frame(self._show(frame, reformatter, size), float(time))

    def times(self) -> np.ndarray:
        return self._index.times

    def backwards(self, start: int) -> Iterator[np.ndarray]:
        reformatter = VideoReformatter()
        length = min(BLOCK_FRAMES, BLOCK_PIXELS // (self.width * self.height))
        for stop in range(start + 1, 0, -length):
            first = max(stop - length, 0)
            block = list(islice(self._decode_from(first), stop - first))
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

    def _index_from_packets(self, first: av.VideoFrame) -> Index | None:
        """The index with no decoding, unless the timestamps are odd or the decoder drops leading frames."""
        stamps = np.sort(self._packets.stamps)
        if not len(stamps) or stamps[0] != first.pts or not np.diff(stamps).all() or not first.time_base:
            return None
        times = (stamps - stamps[0]) * float(first.time_base)
        return Index(stamps, times, np.unique(np.searchsorted(stamps, self._packets.key_stamps)))

    def _decode_and_index(self) -> Iterator[tuple[av.VideoFrame, float]]:
        assert self.fps
        stamps, times, key_frames = list[int](), list[float](), list[int]()
        origin, time = None, -1 / self.fps
        for frame in self._decode():
            self._check_whole(frame, len(stamps))
            # A GIF's frames are painted over one another, whatever their flags say.
            if frame.key_frame and self._format not in ("gif", "apng"):
                key_frames.append(len(stamps))
            # AVI stores no presentation times: FFmpeg's guesses are out of order if there are B-frames.
            stamp = frame.dts if self._format == "avi" else frame.pts
            clock = None if stamp is None or not frame.time_base else float(stamp * frame.time_base)
            # A frame with no timestamp, or one where the clock restarts, follows at the nominal rate.
            if clock is None or origin is None or clock - origin <= time:
                time += 1 / self.fps
                origin = origin if clock is None else clock - time
            else:
                time = clock - origin
            stamps.append(NO_STAMP if frame.pts is None else frame.pts)
            times.append(time)
            yield frame, time
        self._known_index = Index(np.array(stamps), np.array(times), np.array(key_frames, np.int64))

    def _decode_from(self, start: int) -> Iterator[av.VideoFrame]:
        """Frames from `start` on: by seeking, for as long as their timestamps prove them, and else by counting."""
        stamps, _, key_frames = self._index
        if start >= len(stamps):
            return
        key, number = int(np.searchsorted(key_frames, start, "right")) - 1, start
        can_seek = stamps[0] != NO_STAMP and (stamps[1:] > stamps[:-1]).all()
        # Some containers land after the key frame that was asked for, so the ones before are tried too.
        for tried in key_frames[max(key - 2, 0) : key + 1][::-1] if can_seek else ():
            with suppress(InputError):  # the seek may be at fault; counting will tell
                for frame in self._decode(seek_to=int(stamps[tried]), wanted_from=int(stamps[number])):
                    if (frame.pts or 0) > stamps[number]:
                        break
                    if frame.pts == stamps[number]:
                        yield self._check_whole(frame, number)
                        if (number := number + 1) == len(stamps):
                            return
        yield from (self._check_whole(frame, at) for at, frame in enumerate(self._count_to(number), number))

    def _count_to(self, start: int) -> Iterator[av.VideoFrame]:
        """Frames from `start` on, found with no timestamps: by passing over key frames without decoding."""
        key_frames = self._index.key_frames
        key = int(np.searchsorted(key_frames, start, "right")) - 1
        if key < 1 or len(key_frames) != len(self._packets.key_stamps):
            return islice(self._decode(), start, None)
        frames = dropwhile(lambda frame: not frame.key_frame, self._decode(skip_keys=key))
        return islice(frames, start - key_frames[key], None)

    def _check_whole(self, frame: av.VideoFrame, number: int) -> av.VideoFrame:
        # A raw stream ends wherever the recording stopped, often within a frame.
        if frame.is_corrupt and number < self.expected_frames - RAGGED_END:
            raise InputError(f"{self.path} is damaged at frame {number}")
        return frame

    def _decode(
        self, seek_to: int | None = None, skip_keys: int = 0, wanted_from: int = NO_STAMP
    ) -> Iterator[av.VideoFrame]:
        with self._open() as (container, stream):
            if seek_to is not None:
                container.seek(seek_to, stream=stream)
            keys = 0
            for packet in container.demux(stream):
                keys += packet.is_keyframe
                if self._is_listed:  # a frame that is not wanted, and that no other is built on, need not be decoded
                    early = packet.pts is not None and packet.pts < wanted_from
                    stream.codec_context.skip_frame = "NONREF" if early else "DEFAULT"
                # An empty packet with a time is a dropped frame, which the decoder would take for the end.
                if keys > skip_keys and (packet.size or packet.dts is None):
                    yield from packet.decode()

    def _show(self, frame: av.VideoFrame, reformatter: VideoReformatter, size: Size | None = None) -> np.ndarray:
        form = "gray16le" if self._levels else "rgb24"
        width, height = (size or (self.width, self.height))[:: -1 if self._transpose else 1]
        pixels = reformatter.reformat(frame, width, height, form, threads=1).to_ndarray()
        if self._transpose:
            pixels = pixels.swapaxes(0, 1)
        return to_rgb(pixels[:: self._y_step, :: self._x_step], self._levels)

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
