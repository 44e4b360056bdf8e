"""How a TIFF's pages are laid out in time, channels and Z slices."""

from collections.abc import Sequence
from typing import Any, cast

import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from counterflow.media.axes import Selection
from counterflow.utils.errors import InputError

FORMATS_WITH_AXES = ("shaped", "ome", "imagej", "mmstack", "lsm", "stk", "fluoview", "scanimage")
MOST_CHANNELS = 4  # where an axis could be either channels or time
GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)


def find_layout(tiff: tifffile.TiffFile, name: str) -> tuple[Sequence[Any], tuple[int, ...], str]:
    """The pages, and the shape and axes of the array that they make up."""
    first, count = tiff.pages.first, len(tiff.pages)
    # A lone page often carries the description of the whole recording that it was taken from.
    if count == 1 and not is_truncated_stack(tiff) and not (tiff.is_shaped and tiff.series[0].size == first.size):
        return [first], first.shape, first.axes
    # tifffile takes quadratic time to group pages that have no metadata, or that each have their own.
    page_by_page = tiff.is_shaped and count > 1 and cast(tifffile.TiffPage, tiff.pages.get(1)).is_shaped
    if page_by_page or not any(getattr(tiff, f"is_{kind}") for kind in FORMATS_WITH_AXES):
        everything: list[Any] = [tiff.pages.get(number) for number in range(count)]
        pages = [page for page in everything if not page.is_reduced] or everything
        return pages, (len(pages), *pages[0].shape), "I" + pages[0].axes
    series, *others = tiff.series
    others = [other for other in others if other.keyframe.shape == series.keyframe.shape]  # not thumbnails
    if not others:
        return series, series.shape, series.axes
    pages = [page for part in (series, *others) for page in part]
    # Each series may be one time point, or the next few frames.
    has_time = "T" in series.axes or (series.axes[0] in "QI" and series.shape[0] > MOST_CHANNELS)
    if not has_time and all(other.shape == series.shape for other in others):
        return pages, (1 + len(others), *series.shape), "I" + series.axes
    if series.kind == "shaped" and series.axes[0] in "TQI" and all(o.shape[1:] == series.shape[1:] for o in others):
        return pages, (sum(part.shape[0] for part in (series, *others)), *series.shape[1:]), series.axes
    raise InputError(f"{name} holds {1 + len(others)} series, such as stage positions: save each by itself")


def name_axes(page: tifffile.TiffPage, axes: str, shape: list[int], selection: Selection, one_frame: bool) -> str:
    """`axes` in the letters T, Z, C, Y, X and S, for the samples of a colour. tifffile's Q and I are unnamed."""
    tiff, axes = page.parent, axes.replace("I", "Q")
    if page.photometric in GREY and not _has_alpha(page) and "C" not in axes:
        axes = axes.replace("S", "C")
    elif page.photometric == PHOTOMETRIC.RGB and axes.endswith("XC") and selection.channel is None:
        axes = axes.replace("C", "S")
    elif tiff.is_imagej and axes.rstrip("S") == "CYX" and not one_frame and selection.channel is None:
        # tifffile calls the pages of an ImageJ stack channels, unless it is told what they are.
        is_composite = (tiff.imagej_metadata or {}).get("mode") == "composite"
        axes = axes if is_composite or shape[0] <= MOST_CHANNELS else axes.replace("C", "T")
    # Unnamed axes are in ImageJ's order, TZC. If one could be either Z or C, the user's choice tells which.
    if "T" not in axes and not (one_frame and any(choice is not None for choice in selection)):
        axes = axes.replace("Q", "T", 1)
    for axis in "ZC" if axes.count("Q") > 1 or selection.slice is not None else "CZ":
        axes = axes if axis in axes else axes.replace("Q", axis, 1)
    if "T" not in axes and selection.slice is None and not one_frame:  # as ImageJ calls any stack's pages slices
        axes = axes.replace("Z", "T")
    return axes


def is_truncated_stack(tiff: tifffile.TiffFile) -> bool:
    """Whether one page header is followed by the pixels of all pages, as in ImageJ's stacks over 4 GB."""
    first = tiff.pages.first
    has_room = first.is_final and first.dataoffsets[0] + 2 * first.nbytes <= tiff.filehandle.size
    return has_room and not tiff.is_ome and tiff.series[0].is_truncated


def _has_alpha(page: tifffile.TiffPage) -> bool:
    return any(sample != EXTRASAMPLE.UNSPECIFIED for sample in page.extrasamples)
