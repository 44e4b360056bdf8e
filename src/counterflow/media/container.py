"""Video files, through PyAV, shown as a player would show them."""

from array import array
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import dropwhile, islice, pairwise
from pathlib import Path

import av
import av.container
import numpy as np
from av.video.reformatter import VideoReformatter

from counterflow.errors import InputError
from counterflow.limits import check_picture_size
from counterflow.media.integrity import check_packets
from counterflow.media.pixels import measure_levels, to_rgb
from counterflow.media.video import LEVEL_SAMPLES, Frame, Video

# Going backwards decodes a block of frames at a time.
BLOCK_FRAMES = 64
BLOCK_PIXELS = 300_000_000
# FFmpeg would draw a text file as a video, or follow a playlist to other files.
NOT_VIDEO_FORMATS = {"tty", "bin", "xbin", "adf", "idf", "concat", "hls", "dash"}
RAGGED_END = 3
NO_STAMP = -(2**63)


class VideoFile(Video):
    def __init__(self, path: Path) -> None:
        self.path, self.name, self.files = path, str(path), [path]
        with self._open() as (container, stream):
            self.fps = float(stream.guessed_rate or stream.average_rate or 25)
            self._format = container.format.name
            aspect = float(stream.sample_aspect_ratio or 1)
            if stream.width:
                check_picture_size(stream.width, stream.height, self.name)
            self._packets = check_packets(container, stream, path)
        self.expected_frames = self._packets.shown
        first = next(self._decode(), None)
        if first is None:
            raise InputError(f"{path} has no frames that can be decoded")
        self._unturned_size = round(first.width * aspect), first.height
        self._transpose, self._x_step, self._y_step = _orientation(first)
        self.width, self.height = self._unturned_size[:: -1 if self._transpose else 1]
        check_picture_size(self.width, self.height, self.name)
        self._levels = None
        if first.format.name.startswith("gray16"):
            opening = islice(self._decode(), LEVEL_SAMPLES)
            black, white = measure_levels(frame.to_ndarray(format="gray16le") for frame in opening)
            margin = (white - black) / 4  # later frames may be brighter or darker
            self._levels = max(black - margin, 0), min(white + margin, 65535)
        # Each frame's timestamp, and which frames are key frames: known after one whole pass.
        self._stamps, self._key_frames = array("q"), array("q")

    def __iter__(self) -> Iterator[Frame]:
        reformatter = VideoReformatter()
        assert self.fps
        origin, time = None, -1 / self.fps
        for frame in self._decode_and_index():
            # AVI stores no presentation times: FFmpeg's guesses are out of order if there are B-frames.
            stamp = frame.dts if self._format == "avi" else frame.pts
            clock = None if stamp is None or not frame.time_base else float(stamp * frame.time_base)
            # A frame with no timestamp, or one where the clock restarts, follows at the nominal rate.
            if clock is None or origin is None or clock - origin <= time:
                time += 1 / self.fps
                origin = origin if clock is None else clock - time
            else:
                time = clock - origin
            yield Frame(self._show(frame, reformatter), time)

    def count_frames(self) -> int:
        return len(self._stamps) or sum(1 for _ in self._decode_and_index())

    def backwards(self, start: int) -> Iterator[np.ndarray]:
        self.count_frames()
        can_seek = NO_STAMP not in self._stamps and all(a < b for a, b in pairwise(self._stamps))
        reformatter = VideoReformatter()
        length = min(BLOCK_FRAMES, BLOCK_PIXELS // (self.width * self.height))
        for stop in range(start + 1, 0, -length):
            first = max(stop - length, 0)
            block = (can_seek and self._seek_block(first, stop)) or self._count_to_block(first, stop)
            while block:
                yield self._show(block.pop(), reformatter)

    def _seek_block(self, first: int, stop: int) -> list[av.VideoFrame]:
        """Frames `first` to `stop`, proved by their timestamps, or nothing if seeking misses them."""
        key = bisect_right(self._key_frames, first) - 1
        # Some containers land after the key frame that was asked for, so the ones before are tried too.
        for tried in reversed(self._key_frames[max(key - 2, 0) : key + 1]):
            frames = dropwhile(
                lambda frame: frame.pts is None or frame.pts < self._stamps[first],
                self._decode(seek_to=self._stamps[tried]),
            )
            try:
                block = list(islice(frames, stop - first))
            except InputError:  # the file has been read whole, so the seek is at fault
                continue
            if [frame.pts for frame in block] == self._stamps[first:stop].tolist():
                return block
        return []

    def _count_to_block(self, first: int, stop: int) -> list[av.VideoFrame]:
        """Frames `first` to `stop`, found with no timestamps: by passing over key frames without decoding."""
        key = bisect_right(self._key_frames, first) - 1
        if key < 1 or len(self._key_frames) != self._packets.keys:
            return list(islice(self._decode(), first, stop))
        frames = dropwhile(lambda frame: not frame.key_frame, self._decode(skip_keys=key))
        return list(islice(frames, first - self._key_frames[key], stop - self._key_frames[key]))

    def _decode_and_index(self) -> Iterator[av.VideoFrame]:
        stamps, key_frames = array("q"), array("q")
        for frame in self._decode():
            # A raw stream ends wherever the recording stopped, often within a frame.
            if frame.is_corrupt and len(stamps) < self.expected_frames - RAGGED_END:
                raise InputError(f"{self.path} is damaged at frame {len(stamps)}")
            # A GIF's frames are painted over one another, whatever their flags say.
            if frame.key_frame and self._format not in ("gif", "apng"):
                key_frames.append(len(stamps))
            stamps.append(NO_STAMP if frame.pts is None else frame.pts)
            yield frame
        self._stamps, self._key_frames = stamps, key_frames

    def _decode(self, seek_to: int | None = None, skip_keys: int = 0) -> Iterator[av.VideoFrame]:
        with self._open() as (container, stream):
            if seek_to is not None:
                container.seek(seek_to, stream=stream)
            keys = 0
            for packet in container.demux(stream):
                keys += packet.is_keyframe
                # An empty packet with a time is a dropped frame, which the decoder would take for the end.
                if keys > skip_keys and (packet.size or packet.dts is None):
                    yield from packet.decode()

    def _show(self, frame: av.VideoFrame, reformatter: VideoReformatter) -> np.ndarray:
        form = "gray16le" if self._levels else "rgb24"
        pixels = reformatter.reformat(frame, *self._unturned_size, form, threads=1).to_ndarray()
        if self._transpose:
            pixels = pixels.swapaxes(0, 1)
        return to_rgb(pixels[:: self._y_step, :: self._x_step], self._levels)

    @contextmanager
    def _open(self) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
        try:
            # An absolute path cannot be mistaken for a URL.
            with av.open(str(self.path.absolute()), metadata_errors="ignore") as container:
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
