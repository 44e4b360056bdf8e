"""Captioned pictures, laid out in rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

PAPER, INK = (22, 24, 29), (232, 234, 238)
GAP, CAPTION, WIDEST = 8, 24, 1200
HEAT = np.array([(0, 0, 4), (60, 15, 110), (160, 45, 125), (240, 105, 90), (252, 250, 190)])
FOUND, HIDDEN = (60, 255, 140), (255, 90, 90)


class Ring(NamedTuple):
    """A place in a panel's own pixels. The ring is open, so that what it marks stays in view."""

    xy: Sequence[float]
    colour: tuple[int, int, int] = FOUND
    tail: Sequence[float] | None = None  # where it came from


class Panel(NamedTuple):
    caption: str
    rgb: np.ndarray  # uint8 [H,W,3]
    rings: Sequence[Ring] = ()


def colour_map(values: np.ndarray, low: float, high: float, colours: np.ndarray = HEAT) -> np.ndarray:
    stops = np.linspace(low, max(high, low + 1e-9), len(colours))
    return np.stack([np.interp(values, stops, channel) for channel in colours.T], -1).astype(np.uint8)


def draw_sheet(rows: Sequence[Sequence[Panel]], height: int = 224) -> np.ndarray:
    """Every panel is shown `height` pixels high, or less if it is very wide."""
    drawn = [[_draw_panel(panel, height) for panel in row] for row in rows]
    width = GAP + max(sum(image.width + GAP for image in row) for row in drawn)
    sheet = Image.new("RGB", (width, len(rows) * (height + CAPTION + GAP)), PAPER)
    for number, row in enumerate(drawn):
        left = GAP
        for image in row:
            sheet.paste(image, (left, number * (height + CAPTION + GAP)))
            left += image.width + GAP
    return np.asarray(sheet)


def _draw_panel(panel: Panel, height: int) -> Image.Image:
    zoom = min(height / len(panel.rgb), WIDEST / panel.rgb.shape[1])
    method = Image.Resampling.NEAREST if zoom > 3 else Image.Resampling.LANCZOS
    picture = Image.fromarray(panel.rgb).resize([round(side * zoom) or 1 for side in panel.rgb.shape[1::-1]], method)
    pen, radius = ImageDraw.Draw(picture), 13 if len(panel.rings) < 3 else 3
    for xy, colour, tail in panel.rings:
        x, y = ((part + 0.5) * zoom for part in xy)
        if tail is not None:
            pen.line([*((part + 0.5) * zoom for part in tail), x, y], colour)
        pen.circle((x, y), radius, None, colour, 2)
    font = ImageFont.load_default(14)
    framed = Image.new("RGB", (max(picture.width, math.ceil(font.getlength(panel.caption))), height + CAPTION), PAPER)
    framed.paste(picture, (0, CAPTION))
    ImageDraw.Draw(framed).text((0, 5), panel.caption, INK, font)
    return framed
