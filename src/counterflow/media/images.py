"""Image files, still or animated."""

import re
import threading
import warnings
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from counterflow.media.axes import NO_SELECTION, Selection
from counterflow.media.frame_cache import FrameCache
from counterflow.media.pixels import on_black, to_rgb, upright
from counterflow.media.tiff import TIFF_SUFFIXES, TiffStack, is_tiff_stack
from counterflow.utils.errors import InputError
from counterflow.utils.limits import check_picture_size
from counterflow.utils.progress import skipping

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".webp", *TIFF_SUFFIXES}
PHOTO_SIDE = 320


def natural_key(name: Path | str) -> list[Any]:
    """Sorts 2 before 10."""
    parts = re.split(r"(\d+)", str(name).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def image_files(paths: Iterable[Path]) -> list[Path]:
    """The images among `paths`, in natural order. Hidden files are not frames."""
    images = (path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith("."))
    return sorted(images, key=natural_key)


def open_image(path: Path, selection: Selection = NO_SELECTION, one_frame: bool = False) -> Sequence[np.ndarray]:
    """The frames of an image file, at their own bit depth."""
    frames: Sequence[np.ndarray]
    if _is_tiff(path):
        frames = TiffStack(path, selection, one_frame)
    else:
        selection.refuse(str(path))
        frames = ImagePages(path)
    if one_frame and len(frames) > 1:
        raise InputError(f"{path} holds several frames: give it by itself, not as one of a folder")
    return frames


def has_several_pages(path: Path) -> bool:
    if path.suffix.lower() in (".png", ".webp"):
        return len(ImagePages(path)) > 1
    return _is_tiff(path) and is_tiff_stack(path)


class ImagePages(Sequence[np.ndarray]):
    """The frames of a file that Pillow reads."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        self._cache: FrameCache | None = None
        with _reading(path):
            self._image = Image.open(path)
            weakref.finalize(self, self._image.close)
            check_picture_size(*self._image.size, str(path))
            # A phone's JPEG may carry previews and gain maps, which Pillow counts as frames.
            self._length = 1 if self._image.format == "MPO" else getattr(self._image, "n_frames", 1)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> np.ndarray:  # type: ignore[override]
        index = range(self._length)[index]
        with self._lock:
            if self._deep_frames:
                return self._deep_frames[index]
            # Each frame is painted over the last, so to step back Pillow would decode them all again.
            if self._cache is None and index < self._image.tell():
                self._cache = FrameCache()
            if self._cache is None:
                return self._decode(index)
            while len(self._cache) <= index:
                self._cache.append(self._decode(len(self._cache)))
            return self._cache[index]

    @cached_property
    def _deep_frames(self) -> list[np.ndarray] | None:
        with _reading(self.path):
            return _deep_colour(self._image, self.path)

    def _decode(self, index: int) -> np.ndarray:
        with _reading(self.path, index if self._length > 1 else None):
            self._image.seek(index)
            return _pixels(self._image, self.path)


def decode_image(file: IO[bytes], name: str) -> np.ndarray:
    with _reading(name), Image.open(file) as image:
        return to_rgb(_pixels(image, name))


def load_photos(paths: Sequence[Path], name: str, side: int = PHOTO_SIDE) -> np.ndarray:
    """The middle square of every image, as uint8 [N,3,side,side]. One that cannot be read is named and skipped."""
    photos, count = np.empty((len(paths), 3, side, side), np.uint8), 0
    for path in paths:
        with skipping(path):
            photos[count] = middle_square(to_rgb(open_image(path)[0], name=str(path)), side)
            count += 1
    if count < 2:
        raise InputError(f"{name} must be a folder of at least 2 photographs; found {count}")
    return photos[:count]


def middle_square(rgb: np.ndarray, side: int = PHOTO_SIDE) -> np.ndarray:
    return np.asarray(ImageOps.fit(Image.fromarray(rgb), (side, side))).transpose(2, 0, 1)


def _is_tiff(path: Path) -> bool:
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return False
    with _reading(path), path.open("rb") as file:
        return file.read(2) in (b"II", b"MM")


def _deep_colour(image: ImageFile.ImageFile, path: Path) -> list[np.ndarray] | None:
    """The frames of a colour PNG or PPM of over 8 bits, of which Pillow would keep only the top 8."""
    if image.format not in ("PNG", "PPM") or image.mode not in ("RGB", "RGBA"):
        return None
    decoder, _, offset, arguments = image.tile[0]
    if image.format == "PNG" and str(arguments).endswith(";16B"):
        decode = imagecodecs.apng_decode if getattr(image, "is_animated", False) else imagecodecs.png_decode
        frames = decode(path.read_bytes())
    elif decoder == "ppm" and isinstance(arguments, tuple) and arguments[-1] > 255:  # its largest value
        frames = np.fromfile(path, ">u2", 3 * image.width * image.height, offset=offset)
        frames = frames.reshape(image.height, image.width, 3)
    else:
        return None
    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)  # PNG's own would decode the picture
    frames = frames.reshape(-1, *frames.shape[-3:])
    return [upright(frame if frame.shape[2] == 3 else on_black(frame), orientation) for frame in frames]


def _pixels(image: Image.Image, name: Path | str) -> np.ndarray:
    check_picture_size(*image.size, str(name))
    image = ImageOps.exif_transpose(image)
    if image.has_transparency_data and image.mode[0] not in "IF":  # as shown on black
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(image if image.mode[0] in "IF" or image.mode in ("L", "RGB") else image.convert("RGB"))


@contextmanager
def _reading(name: Path | str, frame: int | None = None) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except (OSError, EOFError, RuntimeError, SyntaxError, TypeError, ValueError, Image.DecompressionBombError) as error:
        cause = "is damaged or is not an image" if frame is None else f"is damaged at frame {frame}"
        raise InputError(f"{name} {cause} ({str(error).strip()})") from error
