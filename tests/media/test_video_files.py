import re
from fractions import Fraction

import av
import numpy as np
import pytest
from clips import SHARED, encode, needs_shared, numbered, pan, read_number, texture
from PIL import Image
from reading import difference, encode_frames, read

import counterflow as cf
from counterflow.media import images
from counterflow.media.container import VideoFile


@pytest.mark.parametrize(("name", "changes"), [("a.avi", False), ("a.avi", True), ("a.mov", False), ("a.nut", False)])
def test_a_palette_survives_a_seek(tmp_path, name, changes):
    rng = np.random.default_rng(0)
    indices, palettes = rng.integers(256, size=(70, 16, 32), dtype=np.uint8), rng.integers(256, size=(2, 256, 4))
    palettes[..., 0] = 255
    frames = [(picture, palettes[int(changes and at > 20)].astype(np.uint8)) for at, picture in enumerate(indices)]
    path = encode_frames(tmp_path / name, frames, "pal8", "rawvideo", "pal8")
    assert np.array_equal(read(path), [palette[picture, 1:] for picture, palette in frames])


def interlaced(path, codec, pix_fmt, top_first):
    """Still, and then 4 px left a field from field 3. Also returns each frame's first field, whole."""
    fields = np.stack([texture(96, 160, (-4 * max(field - 3, 0), 0)) for field in range(20)])
    woven = fields[::2].copy()
    woven[:, int(top_first) :: 2] = fields[1::2, int(top_first) :: 2]
    order = "tff" if top_first else "bff"
    graph = av.filter.Graph()
    source = graph.add_buffer(width=160, height=96, format="rgb24", time_base=Fraction(1, 25))
    graph.link_nodes(source, graph.add("setfield", order), graph.add("buffersink")).configure()

    def flagged(frame):
        graph.push(frame)
        return graph.pull()

    options = {"flags": "+ildct+ilme", "g": "4", "field_order": "tt" if top_first else "bb"}
    return encode_frames(path, woven, "rgb24", codec, pix_fmt, options, flagged), fields[::2]


@pytest.mark.parametrize("top_first", [True, False])
@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [("a.mts", "libx264", "yuv420p"), ("a.vob", "mpeg2video", "yuv420p"), ("a.mov", "v210", "yuv422p10le")],
)
def test_an_interlaced_frame_shows_its_first_field(tmp_path, name, codec, pix_fmt, top_first):
    path, truth = interlaced(tmp_path / name, codec, pix_fmt, top_first)
    frames = read(path)
    assert max(difference(frame.mean(-1), true.mean(-1)) for frame, true in zip(frames, truth, strict=True)) < 8


@needs_shared
def test_a_camcorder_file_is_tracked_once_it_moves():
    tracks = cf.track(SHARED / "data/misread/interlaced.MTS", [(107, 72)])
    assert tracks.visible[:9].all() and tracks.xy[8, 0] == pytest.approx((55, 72), abs=0.7)


@pytest.mark.parametrize("pix_fmt", ["yuv444p", "yuv444p10le"])
@pytest.mark.parametrize("full_range", [False, True])
def test_ycgco_gives_its_true_colours(tmp_path, pix_fmt, full_range):
    rgb = pan(2, 32, 48)
    r, g, b = np.moveaxis(rgb if full_range else rgb / 255 * 219 + 16, -1, 0).astype(float)
    planes = np.stack([g / 2 + (r + b) / 4, g / 2 - (r + b) / 4 + 128, (r - b) / 2 + 128], 1)
    planes = np.moveaxis(256 * planes, 1, -1).round().astype(np.uint16)
    options = {"qp": "0", "colorspace": "8", "color_range": "pc" if full_range else "tv"}
    path = encode_frames(tmp_path / "a.mkv", planes, "yuv444p16le", "libx264", pix_fmt, options)
    assert difference(read(path), rgb) < 1.5


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv420p10le"])
def test_other_colour_matrices_are_read_or_named(tmp_path, pix_fmt):
    def tagged(matrix):
        options = {"colorspace": matrix}
        return encode_frames(tmp_path / f"{matrix}.mkv", pan(2, 32, 48), "rgb24", "libx264", pix_fmt, options)

    assert np.array_equal(read(tagged("bt2020c")), read(tagged("bt2020nc")))
    with pytest.raises(cf.InputError, match="ICtCp"):
        cf.open_video(tagged("ictcp"))


@pytest.mark.parametrize("rate", [30, 24, 60, Fraction(30000, 1001)])
@pytest.mark.parametrize("length", [12, 100])
def test_a_wmv_has_the_rate_of_its_frames(tmp_path, rate, length):
    path = encode_frames(tmp_path / "a.wmv", numbered(length), "rgb24", "wmv2", "yuv420p", rate=rate)
    assert cf.open_video(path).fps == pytest.approx(float(rate), abs=0.04 if length < 100 else 0.01)


@pytest.mark.parametrize("length", [2, 100])
def test_a_wmv_with_uneven_timestamps_does_not_have_the_rate_of_its_clock(tmp_path, length):
    timestamps = np.arange(length) * 100 / 3 + np.random.default_rng(0).uniform(0, 9, length) * (length > 2)
    path = encode(tmp_path / "a.wmv", numbered(length), "wmv2", stamps=timestamps.astype(int).tolist())
    assert cf.open_video(path).fps == pytest.approx(30, abs=0.1)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.webm", "a.avi"])
def test_a_damage_message_names_the_frame(tmp_path, name):
    codec = {"a.webm": "libvpx", "a.avi": "mpeg4"}.get(name, "libx264")
    path = encode(tmp_path / name, pan(40, 48, 64), codec, options={"bf": "0"})
    with av.open(str(path)) as container:
        starts = [packet.pos for packet in container.demux()]
    data = np.fromfile(path, np.uint8)
    data[starts[20] : starts[24]] = 0
    data.tofile(path)
    with pytest.raises(cf.InputError, match=r"frame \d+") as error:
        list(cf.open_video(path))
    assert name == "a.avi" or 19 <= int(re.search(r"frame (\d+)", str(error.value))[1]) <= 24


@pytest.mark.parametrize("suffix", [".png", ".webp", ".gif"])
def test_an_animation_is_decoded_once_to_go_backwards(tmp_path, suffix, monkeypatch):
    first, *rest = map(Image.fromarray, numbered(200)[..., 0])
    first.save(tmp_path / f"a{suffix}", save_all=True, append_images=rest, lossless=True, duration=40, method=0)
    video, decoded = cf.open_video(tmp_path / f"a{suffix}"), []
    decode, pixels = VideoFile._decode, images._pixels
    monkeypatch.setattr(VideoFile, "_decode", lambda *a, **k: (decoded.append(0) or f for f in decode(*a, **k)))
    monkeypatch.setattr(images, "_pixels", lambda image, name: decoded.append(image.tell()) or pixels(image, name))
    assert [read_number(rgb) for rgb in video.backwards(199)] == list(range(199, -1, -1))
    assert len(decoded) <= 201 and (np.diff(decoded) < 0).sum() <= 1
