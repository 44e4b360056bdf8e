"""Image files and multi-page TIFFs, through Pillow."""

import re
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from counterflow.media.pixels import to_rgb
from counterflow.utils.errors import InputError
from counterflow.utils.limits import check_picture_size
from counterflow.utils.progress import skipping

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
PHOTO_SIDE = 320


def image_files(paths: Iterable[Path]) -> list[Path]:
    """The images among `paths`, in natural order: 2 before 10. Hidden files are not frames."""

    def natural(path: Path) -> list[Any]:
        parts = re.split(r"(\d+)", str(path).casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    images = (path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith("."))
    return sorted(images, key=natural)


class ImageFiles(Sequence[np.ndarray]):
    """One picture in each file."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> np.ndarray:  # type: ignore[override]
        path = self.paths[index]
        with _reading(path), Image.open(path) as image:
            if _count_pages(image) > 1:
                raise InputError(f"{path} holds several frames: give it by itself, not as one of a folder")
            return _pixels(image, path)


class ImagePages(Sequence[np.ndarray]):
    """Every page of one file. It stays open, since finding a page afresh means passing all before it."""

    def __init__(self, path: Path) -> None:
        self.path, self.lock = path, threading.Lock()
        with _reading(path):
            self.image = Image.open(path)
            check_picture_size(*self.image.size, str(path))
            self.pages = _count_pages(self.image)
            description = str(getattr(self.image, "tag_v2", {}).get(ExifTags.Base.ImageDescription))  # of a TIFF
        # ImageJ interleaves channels and slices with time, and indexes one page only of a stack over 4 GB.
        if description.startswith("ImageJ="):
            sizes = {name: int(count) for name, count in re.findall(r"^(\w+)=(\d+)$", description, re.MULTILINE)}
            if sizes.get("images", 1) > self.pages:
                raise InputError(f"{path} lists {self.pages} of its {sizes['images']} pages: save an image sequence")
            if sum(sizes.get(axis, 1) > 1 for axis in ("channels", "slices", "frames")) > 1:
                raise InputError(f"{path} is a hyperstack: save one channel and one slice of it")

    def __len__(self) -> int:
        return self.pages

    def __getitem__(self, index: int) -> np.ndarray:  # type: ignore[override]
        with self.lock, _reading(self.path):
            self.image.seek(index)
            return _pixels(self.image, self.path)

    def __del__(self) -> None:
        if hasattr(self, "image"):
            self.image.close()


def decode_image(file: IO[bytes], name: str) -> np.ndarray:
    with _reading(name), Image.open(file) as image:
        return to_rgb(_pixels(image, name))


def load_photos(paths: Sequence[Path], name: str, side: int = PHOTO_SIDE) -> np.ndarray:
    """The middle square of every image, as uint8 [N,3,side,side]. One that cannot be read is named and skipped."""
    photos, count = np.empty((len(paths), 3, side, side), np.uint8), 0
    for path in paths:
        with skipping(path):
            photos[count] = middle_square(to_rgb(ImagePages(path)[0], name=str(path)), side)
            count += 1
    if count < 2:
        raise InputError(f"{name} must be a folder of at least 2 photographs; found {count}")
    return photos[:count]


def middle_square(rgb: np.ndarray, side: int = PHOTO_SIDE) -> np.ndarray:
    return np.asarray(ImageOps.fit(Image.fromarray(rgb), (side, side))).transpose(2, 0, 1)


def _count_pages(image: Image.Image) -> int:
    # A phone's JPEG may carry previews and gain maps, which Pillow counts as frames.
    return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)


def _pixels(image: Image.Image, name: Path | str) -> np.ndarray:
    check_picture_size(*image.size, str(name))
    image = ImageOps.exif_transpose(image)
    if image.has_transparency_data and image.mode[0] not in "IF":  # as shown on black
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(image if image.mode[0] in "IF" or image.mode in ("L", "RGB") else image.convert("RGB"))


@contextmanager
def _reading(name: Path | str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # Pillow only warns when a TIFF's chain of pages is cut, and goes on with fewer.
            warnings.filterwarnings("error", "Corrupt EXIF data|Truncated File Read", module=".*Tiff")
            yield
    except InputError:
        raise
    except (
        OSError,
        EOFError,
        SyntaxError,
        TypeError,
        ValueError,
        Warning,
        Image.DecompressionBombError,
    ) as error:
        raise InputError(f"{name} is damaged or is not an image ({str(error).strip()})") from error
