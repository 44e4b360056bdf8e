import csv
from fractions import Fraction

import av
import numpy as np
import pytest
from clips import SHARED, encode, needs_shared, numbered, pan, read_number, texture
from PIL import Image

import counterflow as cf
from counterflow.media.container import VideoFile
from counterflow.media.video import Frame
from counterflow.media.writer import write_video

CONTAINERS = {
    "a.mp4": {"options": {"g": "20"}, "muxer": {"movflags": "faststart"}},
    "open-gop.mp4": {"options": {"x264-params": "keyint=20:open-gop=1"}},
    "a.mkv": {"options": {"g": "20"}},
    "a.webm": {"codec": "libvpx", "options": {"g": "20"}},
    "a.avi": {"codec": "mpeg4"},
    "h264.avi": {"options": {"g": "20"}},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "a.flv": {"options": {"g": "20"}},
    "a.ts": {"options": {"g": "20"}},
    "a.mpg": {"codec": "mpeg2video"},
    "a.h264": {"options": {"g": "20"}},
    "a.gif": {"codec": "gif", "pix_fmt": "rgb8"},
}


def pictures(source):
    return np.stack([frame.rgb for frame in cf.open_video(source)])


def awkward_files():
    table = SHARED / "data/awkward/expected.csv"
    return list(csv.DictReader(table.read_text().splitlines())) if table.exists() else [{"file": "absent"}]


@needs_shared
@pytest.mark.parametrize("row", awkward_files(), ids=lambda row: row["file"])
def test_awkward_files_have_their_true_length_and_size_in_both_directions(row):
    path = SHARED / "data/awkward" / row["file"]
    if row["frames_decoded"] == "0":
        with pytest.raises(cf.InputError, match="no video stream"):
            cf.open_video(path)
        return
    video = cf.open_video(path)
    listed = video.times()
    shapes, samples, times = zip(*((rgb.shape, rgb[::9, ::9].tobytes(), time) for rgb, time in video), strict=True)
    assert len(shapes) == int(row["frames_decoded"])
    assert set(shapes) == {(int(row["display_height"]), int(row["display_width"]), 3)}
    assert times[0] == 0 and (np.diff(times) > 0).all()
    assert listed == pytest.approx(times)
    assert next(cf.open_video(path).frames(len(times) // 2)).rgb[::9, ::9].tobytes() == samples[len(times) // 2]
    start = min(len(shapes) - 1, 70)
    assert tuple(rgb[::9, ::9].tobytes() for rgb in video.backwards(start)) == samples[start::-1]


@pytest.mark.parametrize("name", CONTAINERS)
def test_frame_n_is_frame_n_in_both_directions(tmp_path, name):
    video = cf.open_video(encode(tmp_path / name, numbered(150), **CONTAINERS[name]))
    assert [read_number(frame.rgb) for frame in video] == list(range(150))
    assert [read_number(rgb) for rgb in video.backwards(140)] == list(range(140, -1, -1))
    assert [frame.time for frame in video] == pytest.approx(np.arange(150) / 25, abs=1e-3)


@pytest.mark.parametrize("name", CONTAINERS)
def test_reading_from_any_frame_agrees_with_reading_from_the_start(tmp_path, name):
    video = cf.open_video(encode(tmp_path / name, numbered(70), **CONTAINERS[name]))
    for start in (41, 69, 1, 20, 19, 38):
        frames = list(video.frames(start, 3))
        assert [read_number(frame.rgb) for frame in frames] == list(range(start, 70, 3))
        assert frames[0].time == pytest.approx(start / 25, abs=1e-3)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_seek_decodes_nothing_before_its_key_frame(tmp_path, name, monkeypatch):
    video = cf.open_video(encode(tmp_path / name, numbered(200), **CONTAINERS[name]))
    decoded, decode = [], VideoFile._decode
    monkeypatch.setattr(VideoFile, "_decode", lambda *a, **k: (decoded.append(1) or f for f in decode(*a, **k)))
    assert video.count_frames() == 200 and read_number(next(video.frames(177)).rgb) == 177
    assert len(decoded) <= 20


@pytest.mark.parametrize("name", [name for name in CONTAINERS if name != "a.gif"])
def test_going_backwards_does_not_decode_from_the_start_each_time(tmp_path, name, monkeypatch):
    video = cf.open_video(encode(tmp_path / name, numbered(900), **CONTAINERS[name]))
    video.count_frames()
    decoded, decode = [], VideoFile._decode
    monkeypatch.setattr(VideoFile, "_decode", lambda *a, **k: (decoded.append(1) or f for f in decode(*a, **k)))
    assert [read_number(rgb) for rgb in video.backwards(899)] == list(range(899, -1, -1))
    assert len(decoded) < 3 * 900


def test_times_are_the_files_own_from_its_first_frame(tmp_path):
    path = encode(tmp_path / "a.mp4", numbered(5), stamps=[1000, 1010, 1200, 1240, 1900])
    assert [frame.time for frame in cf.open_video(path)] == pytest.approx([0, 0.01, 0.2, 0.24, 0.9])


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_rotation_and_mirroring_are_applied(tmp_path, degrees, mirrored):
    frames = pan(2, 32, 48)
    plain = pictures(encode(tmp_path / "plain.mp4", frames))
    turned = encode(tmp_path / "a.mp4", frames, prepare=lambda s: s.set_display_rotation(degrees, hflip=mirrored))
    expected = np.rot90(plain, degrees // 90, (1, 2))
    assert np.array_equal(pictures(turned), expected[:, :, ::-1] if mirrored else expected)


def test_wide_pixels_are_stretched(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    assert pictures(encode(tmp_path / "a.mp4", pan(2, 32, 48), prepare=widen)).shape == (2, 32, 72, 3)


@pytest.mark.parametrize("kept", [0.3, 0.62, 0.9])
@pytest.mark.parametrize("name", ["a.mp4", "open-gop.mp4", "a.mkv", "a.webm", "a.avi", "a.flv", "a.gif"])
def test_a_cut_file_is_refused(tmp_path, name, kept):
    path = encode(tmp_path / name, pan(30), **CONTAINERS[name])
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(cf.InputError, match="cut off"):
        pictures(path)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.flv"])
def test_a_file_cut_between_two_frames_is_refused(tmp_path, name):
    path = encode(tmp_path / name, pan(30), **CONTAINERS[name])
    with av.open(str(path)) as container:
        cut = [packet.pos for packet in container.demux()][20]
    path.write_bytes(path.read_bytes()[:cut])
    with pytest.raises(cf.InputError, match="cut off"):
        pictures(path)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.webm", "a.avi", "mjpeg.avi", "a.ts", "a.gif"])
def test_a_hole_in_a_file_is_refused(tmp_path, name):
    path = encode(tmp_path / name, pan(60), **CONTAINERS[name])
    data = np.fromfile(path, np.uint8)
    data[len(data) * 4 // 10 : len(data) * 6 // 10] = 0
    data.tofile(path)
    with pytest.raises(cf.InputError, match=r"damaged|cut off"):
        pictures(path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.mp4", None, "does not exist"),
        ("a.mp4", b"", "is empty"),
        ("a.mp4", b"some words\n" * 500, "not a video"),
        ("a.txt", b"some words\n" * 500, "not a video"),
        ("a.png", b"some words\n" * 500, "not an image"),
    ],
)
def test_what_is_not_a_video_is_named(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(cf.InputError, match=cause):
        cf.open_video(tmp_path / name)


def test_folders_and_globs_are_in_natural_order(tmp_path):
    for number, rgb in enumerate(numbered(12)):
        Image.fromarray(rgb).save(tmp_path / (f"f{number}.png" if number % 2 else f"F{number}.PNG"))
    (tmp_path / "._f1.png").write_text("a resource fork")
    (tmp_path / "notes.txt").write_text("not a frame")
    assert [read_number(rgb) for rgb in pictures(tmp_path)] == list(range(12))
    assert [read_number(rgb) for rgb in pictures(tmp_path / "f*.png")] == [1, 3, 5, 7, 9, 11]
    assert [read_number(rgb) for rgb in pictures([tmp_path / "f3.png", tmp_path / "f1.png"])] == [3, 1]


def test_a_frame_of_another_size_is_refused():
    with pytest.raises(cf.InputError, match=r"frame 1 .* is 40x32"):
        pictures([texture(32, 32), texture(32, 40)])


def save_stack(path, stack, **options):
    first, *rest = map(Image.fromarray, stack)
    first.save(path, save_all=True, append_images=rest, **options)
    return path


@pytest.mark.parametrize("kind", ["array", "tiff", "ffv1"])
def test_a_dim_16_bit_clip_is_stretched_on_one_scale(tmp_path, kind):
    stack = pan(1)[..., 0].astype(np.uint16) * np.array([2, 1], np.uint16)[:, None, None] + 100
    if kind == "tiff":
        source = save_stack(tmp_path / "a.tif", stack)
    else:
        source = stack if kind == "array" else encode(tmp_path / "a.mkv", stack, "ffv1", "gray16le")
    bright, dim = pictures(source)
    assert bright.std() > 20
    assert dim.std() / bright.std() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("kept", [0.3, 0.5, 0.95])
def test_a_cut_tiff_is_refused(tmp_path, kept):
    path = save_stack(tmp_path / "a.tif", pan(6), compression="tiff_lzw")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(cf.InputError, match="damaged"):
        pictures(path)


def test_interleaved_channels_are_not_taken_for_time(tmp_path):
    path = save_stack(tmp_path / "a.tif", pan(4), description="ImageJ=1.54\nimages=4\nchannels=2\nframes=2\n")
    with pytest.raises(cf.InputError, match="2 channels"):
        cf.open_video(path)


def test_arrays_of_every_kind_give_the_same_picture():
    grey = pan(2)[..., :1].repeat(3, -1)
    with_alpha = np.concatenate([grey, grey[..., :1]], -1)
    for source in (grey[..., 0], grey[..., :1], with_alpha, list(grey), grey / 255):
        assert np.array_equal(pictures(source), grey)


@pytest.mark.parametrize("shape", [(32, 32, 3), (2, 3, 32, 32), (0, 32, 32, 3), (2, 4, 32, 3), (1, 16, 9000)])
def test_arrays_of_the_wrong_shape_are_refused(shape):
    with pytest.raises(cf.InputError):
        cf.open_video(np.zeros(shape, np.uint8))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".mov", ".gif"])
def test_written_video_keeps_its_times_and_colours_at_an_odd_size(tmp_path, suffix):
    times, colour = [0, 0.04, 0.2, 0.24], (200, 40, 90)
    write_video(tmp_path / f"a{suffix}", (Frame(np.full((33, 47, 3), colour, np.uint8), t) for t in times), 25)
    frames = list(cf.open_video(tmp_path / f"a{suffix}"))
    assert [frame.time for frame in frames] == pytest.approx(times)
    assert frames[-1].rgb[10, 10] == pytest.approx(colour, abs=6)
