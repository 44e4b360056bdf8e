"""TIFF files, through tifffile, read along the axes that they declare."""

import logging
import math
import threading
import warnings
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from counterflow.media.axes import OPTIONS, Selection
from counterflow.media.pixels import on_black, upright
from counterflow.media.tiff_axes import GREY, find_layout, is_truncated_stack, name_axes
from counterflow.utils.errors import InputError
from counterflow.utils.limits import check_picture_size
from counterflow.utils.progress import log

TIFF_SUFFIXES = {".btf", ".lsm", ".stk", ".tf8", ".tif", ".tiff"}
PILLOW_MODES = {PHOTOMETRIC.SEPARATED: "CMYK", PHOTOMETRIC.YCBCR: "YCbCr", PHOTOMETRIC.CIELAB: "LAB"}


def is_tiff_stack(path: Path) -> bool:
    with _reading(str(path)), tifffile.TiffFile(path) as tiff:
        return tiff.pages.is_multipage or is_truncated_stack(tiff)


class TiffStack(Sequence[np.ndarray]):
    """The frames of one channel and one slice. With `one_frame`, the file is one time point of a folder."""

    def __init__(self, path: Path, selection: Selection, one_frame: bool = False) -> None:
        self.name, self._lock = str(path), threading.Lock()
        with _reading(self.name):
            self._tiff = tifffile.TiffFile(path)
            weakref.finalize(self, self._tiff.close)
            self._pages, shape, axes = find_layout(self._tiff, self.name)
        self._first = next(page for page in self._pages if page is not None).keyframe
        self._shape = [size for size in shape if size > 1]
        axes = "".join(axis for axis, size in zip(axes, shape, strict=True) if size > 1)
        self._axes = name_axes(self._first, axes, self._shape, selection, one_frame)
        if unknown := [tifffile.TIFF.AXES_NAMES.get(axis, axis) for axis in self._axes if axis not in "TZCYXS"]:
            raise InputError(f"{path} has an axis, '{unknown[0]}', that is not time, channel or slice")
        sizes = dict(zip(self._axes, self._shape, strict=True))
        check_picture_size(sizes.get("X", 1), sizes.get("Y", 1), self.name)
        selection.without(self._axes).refuse(self.name)
        self._chosen = {
            axis: selection.position(axis, self._labels(axis, sizes[axis]), self.name)
            for axis in OPTIONS
            if axis in sizes
        }
        # The leading axes run across pages, and the others within a page.
        across = next(at for at in range(len(axes) + 1) if math.prod(self._shape[at:]) <= self._first.size)
        self._page_numbers = np.arange(math.prod(self._shape[:across])).reshape(self._shape[:across])
        self._length = sizes.get("T", 1)
        while self._length > 1 and any(map(self._is_missing, self._pages_of(self._length - 1).flat)):
            self._length -= 1
        if self._length < sizes.get("T", 1):  # as when an acquisition is stopped early
            log.warning("%s holds only the first %d of its %d frames", path, self._length, sizes["T"])

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> np.ndarray:  # type: ignore[override]
        numbers, across = self._pages_of(range(self._length)[index]), self._page_numbers.ndim
        with self._lock, _reading(self.name, index):
            pages, pixels = zip(*map(self._read, numbers.ravel().tolist()), strict=True)
            if pages[0].shape != self._first.shape:  # a stack with no metadata may mix kinds of page
                return _displayed(np.moveaxis(pixels[0], 0, -1) if pages[0].axes[0] == "S" else pixels[0], pages[0])
            block = np.reshape(pixels, (*numbers.shape, *self._shape[across:]))
            picture = block[(..., *self._key(index)[across:])]
            left = [axis for axis in self._axes if axis in "YXS"]
            return _displayed(picture.transpose([left.index(axis) for axis in "YXS" if axis in left]), pages[0])

    def _labels(self, axis: str, count: int) -> list[str]:
        names = []
        if axis == "C" and (xml := self._tiff.ome_metadata):
            with _reading(self.name):
                names = [channel.get("Name", "") for channel in ElementTree.fromstring(xml).iterfind(".//{*}Channel")]
        return names[:count] if len(names) >= count else [""] * count

    def _key(self, frame: int) -> tuple[int | slice, ...]:
        return tuple({**self._chosen, "T": frame}.get(axis, slice(None)) for axis in self._axes)

    def _pages_of(self, frame: int) -> np.ndarray:
        return np.asarray(self._page_numbers[self._key(frame)[: self._page_numbers.ndim]])

    def _is_missing(self, number: int) -> bool:
        with _reading(self.name):
            return not self._is_truncated and self._pages[number] is None

    @property
    def _is_truncated(self) -> bool:
        return isinstance(self._pages, tifffile.TiffPageSeries) and self._pages.is_truncated

    def _read(self, number: int) -> tuple[tifffile.TiffPage, np.ndarray]:
        if self._is_truncated:
            first, dtype = self._first, self._tiff.byteorder + self._first.dtype.char
            pixels = self._tiff.filehandle.read_array(dtype, first.size, first.dataoffsets[0] + number * first.nbytes)
            return first, pixels.reshape(first.shape)
        if (page := self._pages[number]) is None:
            raise ValueError("its page is missing")
        if max(np.add(page.dataoffsets, page.databytecounts)) > page.parent.filehandle.size:
            raise ValueError("the file is cut off")
        return page.keyframe, page.asarray(maxworkers=1)


def _displayed(pixels: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    """Stored samples, [H,W] or [H,W,S], as grey or RGB."""
    kind, bits = page.photometric, page.bitspersample
    if pixels.ndim == 3 and page.extrasamples:
        colours = pixels.shape[2] - len(page.extrasamples)
        is_straight = page.extrasamples[0] == EXTRASAMPLE.UNASSALPHA
        pixels = on_black(pixels[:, :, : colours + 1]) if is_straight else pixels[:, :, :colours]
    if kind == PHOTOMETRIC.PALETTE and page.colormap is not None:
        palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        pixels = palette.astype(np.uint8).take(pixels.reshape(pixels.shape[:2]), axis=0)
    elif kind in GREY:
        if bits < 8:
            pixels = pixels.astype(np.uint8) * (255 // (2**bits - 1))
        if kind == PHOTOMETRIC.MINISWHITE:
            pixels = -pixels if pixels.dtype.kind == "f" else ~pixels
    elif kind in PILLOW_MODES and not (
        kind == PHOTOMETRIC.YCBCR and page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)  # decoded to RGB
    ):
        data = (pixels >> (bits - 8)).astype(np.uint8).tobytes()
        pixels = np.asarray(Image.frombytes(PILLOW_MODES[PHOTOMETRIC(kind)], pixels.shape[1::-1], data).convert("RGB"))
    return upright(pixels, page.tags.valueof("Orientation", 1))


@contextmanager
def _reading(name: str, frame: int | None = None) -> Iterator[None]:
    thread, errors = threading.get_ident(), []

    def capture(record: logging.LogRecord) -> bool:
        # tifffile logs a broken chain of pages, or lost metadata, and goes on. A tag of an unknown type does no harm.
        is_error = record.levelno >= logging.ERROR and "invalid data type" not in record.getMessage()
        if record.thread == thread and is_error:
            errors.append(record.getMessage().rpartition("> ")[2])
        return record.thread != thread

    tifffile.logger().addFilter(capture)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:  # each codec has errors of its own
        errors.append(str(error))
    finally:
        tifffile.logger().removeFilter(capture)
    if errors:
        cause = "is damaged or is not an image" if frame is None else f"is damaged at frame {frame}"
        raise InputError(f"{name} {cause} ({errors[0]})")
