import imagecodecs
import numpy as np
import pytest
import tifffile
from clips import pan, texture
from reading import difference, encode_frames, read

import counterflow as cf
from counterflow.media.pixels import to_rgb
from counterflow.media.sources import read_mask

GREY = ["array", "float", "tiff", "png", "gray16le", "gray12le"]
COLOUR = ["array", "tiff", "png", "ppm", "apng", "gbrp16le", "yuv444p16le", "yuv420p12le"]


def stored(folder, kind, frames):
    """uint16 `frames` as a source of this kind."""
    frames = np.ascontiguousarray(frames)
    if kind in ("array", "float"):
        return frames if kind == "array" else frames / 7.0
    if kind == "tiff":
        tifffile.imwrite(folder / "a.tif", frames, photometric="rgb" if frames.ndim == 4 else "minisblack")
        return folder / "a.tif"
    if kind == "apng":
        (folder / "a.png").write_bytes(imagecodecs.apng_encode(frames))
        return folder / "a.png"
    if kind in ("png", "ppm"):
        for number, frame in enumerate(frames):
            ppm = b"P6 %d %d 65535\n" % frame.shape[1::-1] + frame.astype(">u2").tobytes()
            (folder / f"{number}.{kind}").write_bytes(ppm if kind == "ppm" else imagecodecs.png_encode(frame))
        return folder
    return encode_frames(folder / "a.mkv", frames, "rgb48le" if frames.ndim == 4 else "gray16le", "ffv1", kind)


def grey(length):
    return pan(length, 64, 80, (1, -0.5))[..., 1].astype(np.uint16)


@pytest.mark.parametrize("kind", COLOUR)
def test_colour_in_the_low_bits_is_as_in_an_array(tmp_path, kind):
    frames = pan(5, 64, 80).astype(np.uint16) * 4
    assert difference(read(stored(tmp_path, kind, frames)), read(frames)) <= (9 if "yuv" in kind else 0)
    assert read(frames).std() > 30


@pytest.mark.parametrize(
    ("kind", "side", "value"),
    [*((kind, 3, value) for kind in GREY for value in (65535, 30000)), ("array", 12, 65535), ("gray12le", 12, 65535)],
)
def test_a_glint_changes_nothing_around_it(tmp_path, kind, side, value):
    clean = grey(5) * 4 + 100
    frames = clean.copy()
    frames[:, :side, :side] = value
    assert difference(read(stored(tmp_path, kind, frames))[:, side:], read(clean)[:, side:]) < 3


@pytest.mark.parametrize(("sigma", "peak"), [(2, 90000), (3, 90000), (4, 90000), (4, 20000), (0, 60000), (0, 3500)])
def test_a_soft_or_unsaturated_glint_changes_nothing_around_it(sigma, peak):
    clean = pan(3, 128, 160)[..., 1].astype(np.uint16) * 2 + 100
    y, x = np.mgrid[-20:108, -20:140]
    glint = np.exp(-(x**2 + y**2) / (2 * sigma**2)) if sigma else np.maximum(abs(x), abs(y)) < 14
    frames = (clean + peak * glint).clip(0, 65535).astype(np.uint16)
    assert difference(read(frames)[:, 40:], read(clean)[:, 40:]) < 3


@pytest.mark.parametrize("shading", [0, 60])
def test_cells_on_an_unevenly_lit_background_are_not_taken_for_glints(shading):
    y, x = np.mgrid[:128, :160]
    cells = 3000 * np.exp(-((x % 80 - 40) ** 2 + (y - 60) ** 2) / 32)
    rgb = to_rgb((cells + shading * x / 160 + np.random.default_rng(0).normal(100, 5, x.shape)).astype(np.uint16))
    assert 100 < rgb[60, 44, 0] < 200


def test_a_lone_picture_is_not_flattened_by_a_glint_or_dead_pixels():
    clean = texture(64, 80).astype(np.uint16) + 20000
    picture = clean.copy()
    picture[0, :5], picture[1, :5] = 65535, 0
    assert difference(to_rgb(picture)[2:], to_rgb(clean)[2:]) < 1


@pytest.mark.parametrize("noise", [0, 0.8, 5])
def test_sparse_beads_are_not_taken_for_glints(noise):
    y, x = np.mgrid[:128, :160]
    bead = 3000 * np.exp(-((x - 50) ** 2 + (y - 60) ** 2) / 8)
    rgb = to_rgb((bead + np.random.default_rng(0).normal(100, noise, bead.shape)).astype(np.uint16))
    assert rgb[:40].max() < 10 and 100 < rgb[60, 52, 0] < 200


@pytest.mark.parametrize("kind", GREY)
@pytest.mark.parametrize("lit", [slice(20, None), slice(None, 20), slice(17, 18)], ids=["on", "off", "flash"])
def test_no_frame_is_white_or_black_when_a_lamp_is_switched(tmp_path, kind, lit):
    frames = grey(1).repeat(40, 0) * 2 + 100
    frames[lit] *= 50
    for rgb in read(stored(tmp_path, kind, frames)):
        assert rgb.std() > 8 and (rgb == 255).mean() < 0.01


def test_points_are_tracked_through_a_lamp_coming_on(tmp_path):
    frames = grey(8) * 2
    frames[4:] *= 20
    tracks = cf.track(stored(tmp_path, "gray16le", frames), [(40, 30)])
    assert tracks.visible.all() and tracks.xy[7, 0] == pytest.approx((47, 26.5), abs=0.5)


def test_well_exposed_10_bit_video_keeps_its_brightness_until_it_is_dim(tmp_path):
    frames = pan(3, 64, 80).astype(np.uint16) * np.array([200, 200, 8], np.uint16)[:, None, None, None]
    shown = read(stored(tmp_path, "yuv444p10le", frames))
    assert difference(shown[:2], frames[:2] / 257) < 1 and shown[2].std() > 8


def test_a_16_bit_mask_keeps_its_white():
    mask = np.zeros((32, 32), np.uint16)
    mask[:3, :3] = 65535
    assert np.array_equal(read_mask(mask), mask > 0)
