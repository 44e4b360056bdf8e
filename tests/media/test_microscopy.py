from datetime import datetime, timedelta

import numpy as np
import pytest
import tifffile
from clips import encode, pan, python
from PIL import Image, ImageOps
from reading import difference, read

import counterflow as cf

TZCYX = np.random.default_rng(0).integers(256, size=(6, 2, 3, 16, 24), dtype=np.uint8)


def arranged(axes):
    """The recording with these axes, at the last position of the others."""
    kept = [axis for axis in "TZCYX" if axis in axes]
    return TZCYX[tuple(slice(None) if axis in axes else -1 for axis in "TZCYX")].transpose(list(map(kept.index, axes)))


def last_of(axes):
    return {option: last for axis, option, last in [("C", "channel", 2), ("Z", "slice", 1)] if axis in axes}


@pytest.mark.parametrize("compression", [None, "lzw"])
@pytest.mark.parametrize(
    ("kind", "axes"),
    [
        *(("ome", axes) for axes in ["TYX", "TCYX", "CTYX", "TZYX", "ZCTYX", "TZCYX"]),
        *(("imagej", axes) for axes in ["TYX", "TCYX", "TZYX", "TZCYX"]),
        *(("shaped", axes) for axes in ["TYX", "TCYX", "CZTYX", "TYXC", "YXT"]),
        *(("unnamed", axes) for axes in ["TYX", "TCYX", "TZYX", "TZCYX"]),
    ],
)
def test_a_tiff_is_read_along_its_axes(tmp_path, kind, axes, compression):
    path, metadata = tmp_path / "a.tif", {} if kind == "unnamed" else {"axes": axes}
    options = {"ome": kind == "ome", "imagej": kind == "imagej", "compression": compression}
    tifffile.imwrite(path, arranged(axes), photometric="minisblack", metadata=metadata, **options)
    assert np.array_equal(read(path, **last_of(axes))[..., 0], arranged("TYX"))
    if last_of(axes):
        with pytest.raises(
            cf.InputError, match=r"(channel|slice)s \(0, 1.*--\1 or open_video\(..., \1=\), counting from 0"
        ):
            cf.open_video(path)


@pytest.mark.parametrize("axes", ["ZYX", None])
@pytest.mark.parametrize("truncate", [False, True])
def test_the_pages_of_a_plain_imagej_stack_are_frames(tmp_path, axes, truncate):
    metadata = {"axes": axes} if axes else {}
    tifffile.imwrite(tmp_path / "a.tif", arranged("TYX"), imagej=True, truncate=truncate, metadata=metadata)
    assert np.array_equal(read(tmp_path / "a.tif")[..., 0], arranged("TYX"))


@pytest.mark.parametrize(("name", "axes"), [("a.tif", "TYX"), ("a.tif", "TCYX"), ("a.ome.tif", "TYX")])
def test_frames_written_one_at_a_time_are_one_clip(tmp_path, name, axes):
    with tifffile.TiffWriter(tmp_path / name) as writer:
        for frame in arranged(axes):
            writer.write(frame, photometric="minisblack")
    assert np.array_equal(read(tmp_path / name, **last_of(axes))[..., 0], arranged("TYX"))


def test_an_ome_recording_that_stopped_early_has_the_frames_it_holds(tmp_path, caplog):
    path = tmp_path / "a.ome.tif"
    tifffile.imwrite(path, arranged("TCYX"), photometric="minisblack", metadata={"axes": "TCYX"})
    path.write_bytes(path.read_bytes().replace(b'SizeT="6"', b'SizeT="9"'))
    assert np.array_equal(read(path, channel=2)[..., 0], arranged("TYX")) and "first 6 of its 9" in caplog.text


def test_channels_are_not_taken_for_time_when_their_description_is_cut_off(tmp_path):
    path = tmp_path / "a.ome.tif"
    tifffile.imwrite(path, arranged("TCYX"), photometric="minisblack", metadata={"axes": "TCYX"})
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(cf.InputError, match="damaged"):
        cf.open_video(path)


def test_stage_positions_are_not_taken_for_time(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        for _ in range(2):
            writer.write(arranged("TYX"), metadata={"axes": "TYX"})
    with pytest.raises(cf.InputError, match="2 series"):
        cf.open_video(tmp_path / "a.ome.tif")


def test_channels_are_listed_and_chosen_by_name(tmp_path):
    path = tmp_path / "a.ome.tif"
    tifffile.imwrite(path, arranged("TCYX"), metadata={"axes": "TCYX", "Channel": {"Name": ["DAPI", "GFP", "Cy5"]}})
    assert np.array_equal(read(path, channel="cy5"), read(path, channel="2"))
    for wrong in (None, 3, -1, "RFP", 1.5):
        with pytest.raises(cf.InputError, match="0: DAPI, 1: GFP, 2: Cy5"):
            cf.open_video(path, channel=wrong)


@pytest.mark.parametrize("option", ["channel", "slice"])
def test_a_choice_that_cannot_be_honoured_is_refused(tmp_path, option):
    frames = pan(2, 16, 16)
    tifffile.imwrite(tmp_path / "a.tif", frames)
    Image.fromarray(frames[0]).save(tmp_path / "a.png")
    clip = encode(tmp_path / "a.mp4", frames)
    for source in (frames, cf.open_video(frames), clip, tmp_path / "a.tif", tmp_path / "a.png", tmp_path / "*.png"):
        with pytest.raises(cf.InputError, match=f"has no {option}s"):
            cf.open_video(source, **{option: 0})


@pytest.mark.parametrize("dtype", ["float64", "float16", "int16", "uint32", ">u2"])
def test_a_tiff_of_any_number_type_is_as_its_array(tmp_path, dtype):
    stack = (pan(5, 32, 32)[..., 0] * 3.0).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", stack)
    assert np.array_equal(read(tmp_path / "a.tif"), read(stack))


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        *((mode, {}) for mode in ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "YCbCr"]),
        *(("RGB", {"compression": name}) for name in ["tiff_lzw", "jpeg", "packbits", "tiff_adobe_deflate"]),
        *((mode, {"compression": name}) for mode, name in [("1", "group4"), ("YCbCr", "jpeg"), ("L", "jpeg")]),
        *(("RGB", {"tiffinfo": {274: orientation}}) for orientation in range(2, 9)),
        ("L", {"description": "ImageJ=1.54\nimages=40\nframes=40\n"}),
        ("L", {"description": '{"shape": [40, 32, 48]}'}),
    ],
)
def test_a_tiff_picture_looks_as_it_does_in_an_image_viewer(tmp_path, mode, options):
    image = Image.fromarray(pan(1, 32, 48)[0]).convert(mode)
    if "A" in mode:
        image.putalpha(128)
    image.save(tmp_path / "a.tif", **options)
    if "tiffinfo" in options:
        image.getexif()[274] = options["tiffinfo"][274]
    expected = np.asarray(ImageOps.exif_transpose(image).convert("RGB")) * (0.5 if "A" in mode else 1)
    assert difference(read(tmp_path / "a.tif")[0], expected) < (6 if "jpeg" in options.values() else 1)


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"ome": True}, {"metadata": None}, {"truncate": True}])
@pytest.mark.parametrize("kept", [0.5, 0.8])
def test_a_cut_stack_of_any_kind_is_refused(tmp_path, options, kept):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, pan(6, 32, 32), **options)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(cf.InputError, match="damaged"):
        read(path)


@pytest.mark.parametrize(
    ("name", "axes"),
    [
        ("run_t{t:03}_ch0{c}.png", "TCYX"),
        ("TSeries_Cycle00001_Ch{c}_{t:06}.ome.tif", "TCYX"),
        ("C{c}-run{t}.tif", "TCYX"),
        ("runCh{c}_{t}.png", "TCYX"),
        ("img_{t}_{dye}.png", "TCYX"),
        ("img_{t:09}_{dye}_{z:03}.tif", "TZCYX"),
        ("img_{t:09}_Laser {c}_{z:03}.tif", "TZCYX"),
        ("t{t:03}_{c}88nm.tif", "TCYX"),
        ("scan_p{t:02}_A01f00d{c}.TIF", "TCYX"),
        ("t{t}z{z}.png", "TZYX"),
        ("z{z}0_t{t}5_c{c}.png", "TZCYX"),
        ("img_channel00{c}_position000_time{t}_z00{z}.tif", "TZCYX"),
    ],
)
def test_channels_and_slices_are_told_from_file_names(tmp_path, name, axes):
    for t, z, c in np.ndindex(TZCYX.shape[:3]):
        Image.fromarray(TZCYX[t, z, c]).save(tmp_path / name.format(t=t, z=z, c=c + 1, dye=["Cy5", "DAPI", "GFP"][c]))
    for source in (tmp_path, tmp_path / "*", sorted(tmp_path.iterdir())):
        assert np.array_equal(read(source, **last_of(axes))[..., 0], arranged("TYX"))
        with pytest.raises(cf.InputError, match=r"--(channel|slice)"):
            cf.open_video(source)


@pytest.mark.parametrize("name", ["slice_{}.png", "c{}.png", "DSC{:04}.png", "match{}.png", "ch1_z3_t{}.png"])
def test_a_plain_sequence_is_not_taken_for_channels(tmp_path, name):
    for number, frame in enumerate(arranged("TYX")):
        Image.fromarray(frame).save(tmp_path / name.format(number))
    assert np.array_equal(read(tmp_path)[..., 0], arranged("TYX"))


def save_numbered(folder, names):
    """Each picture's value is its place among `names`."""
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(exist_ok=True)
        Image.new("L", (8, 8), number).save(folder / name)


def numbers_in(source, **selection):
    return [frame.rgb[0, 0, 0] for frame in cf.open_video(source, **selection)]


@pytest.mark.parametrize("missing", [0, 1])
@pytest.mark.parametrize(
    "name",
    [
        *("exp_t{t:02}xy{s}.png", "exp_s{s}_t{t}.png", "{t:02}_{s:02}.png", "{s}_{t:04}.png", "t{t}_{s}88.png"),
        *("{word}_t{t}.png", "t{t}_{word}.png", "A0{s}_00d0{t}h00m.png", "2024-05-01_12-0{t}-00_{s}.png"),
        *("t{t}_{t}0ms_f{s}.png", "Pos{s}/img{t}.png", "001{t}_0{s}.png"),
    ],
)
def test_a_grid_of_names_is_refused_with_a_glob_that_works(tmp_path, name, missing):
    words = {1: "Alexa488", 2: "Trans"}
    save_numbered(tmp_path, [name.format(t=t, s=s, word=words[s]) for s in (1, 2) for t in range(4)][: 8 - missing])
    with pytest.raises(cf.InputError, match="several series") as refusal:
        cf.open_video(tmp_path / "*/*" if "/" in name else tmp_path)
    assert numbers_in(str(refusal.value).split("'")[-2]) == [0, 1, 2, 3]


def test_a_running_number_does_not_hide_a_grid(tmp_path):
    save_numbered(tmp_path, [f"{at:04}_t{at // 2}_s{at % 2}.png" for at in range(6)])
    with pytest.raises(cf.InputError, match=r"\*_t\*_s0\.png"):
        cf.open_video(tmp_path)


@pytest.mark.parametrize(
    ("name", "seconds"),
    [
        *((name, 20) for name in ["{:%H_%M_%S}", "{:%M-%S}", "{:%Hh%Mm%Ss}", "{1}_{0:%H.%M.%S}", "{:%Mmin_%Ssec}"]),
        *((name, 6 * 3600) for name in ["{:%Y-%m-%d_%H-%M-%S}", "IMG_{:%Y%m%d_%H%M%S}", "{:%y%m%d-%H%M}"]),
        *((name, 6 * 3600) for name in ["{:%Y_%m_%d_%H}", "{:%Yy%mm%dd_%Hh%Mm}", "{:%Y-%m-%d at %H.%M.%S}"]),
        *((name, 0.25) for name in ["{:%H_%M_%S_%f}", "t{:%S.%f}", "{:%Y%m%dT%H%M%S_%f}", "chunk{0:%S}_{1:04}"]),
        ("{:%M_%S}", 1),
        ("{:%Y-%m-%d}", 86400),
    ],
)
def test_one_series_may_be_named_in_several_fields(tmp_path, name, seconds):
    times = (datetime(2024, 5, 1, 9) + timedelta(seconds=seconds * at) for at in range(70))
    save_numbered(tmp_path, [name.format(time, at) + ".png" for at, time in enumerate(times)])
    assert numbers_in(tmp_path) == list(range(70))


@pytest.mark.parametrize("name", ["C{c}-stack{t:04}.png", "exp_w{c}{dye}_t{t}.png", "t{t}_z{c}.png"])
def test_a_missing_time_point_is_named_if_it_would_shift_frames(tmp_path, name):
    times = {1: [0, 1, 2, 3], 2: [0, 1, 3, 4]}
    names = [name.format(c=c, t=t, dye=["GFP", "Cy5"][c - 1]) for c in times for t in times[c]]
    save_numbered(tmp_path, names)
    option = "slice" if "z" in name else "channel"
    with pytest.raises(cf.InputError, match=f"has {names[2]}, but not that time point"):
        cf.open_video(tmp_path, **{option: 1})
    assert numbers_in(tmp_path, **{option: 0}) == [0, 1, 2, 3]
    assert numbers_in([tmp_path / name for name in names[4:]]) == [4, 5, 6, 7]


def test_a_folder_may_hold_a_hyperstack_for_each_time_point(tmp_path):
    for number, frame in enumerate(TZCYX):
        tifffile.imwrite(tmp_path / f"t{number}.tif", frame, imagej=True, metadata={"axes": "ZCYX"})
    assert np.array_equal(read(tmp_path, channel=2, slice=1)[..., 0], arranged("TYX"))


def test_stacks_and_folders_need_no_pyav(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", arranged("TYX"), compression="lzw")
    code = "from counterflow.media.folders import *; list(open_video(*find_media([Path(sys.argv[1])])[1]))"
    assert python("-c", f"import sys; sys.modules['av'] = None; {code}", tmp_path).stderr == ""


@pytest.mark.parametrize("name", ["run", "run11"])
def test_microseconds_are_one_series_whatever_the_folder_is_called(tmp_path, name):
    (folder := tmp_path / name).mkdir()
    save_numbered(folder, [f"09_00_{at // 4:02}_{at % 4 * 250_000:06}.png" for at in range(70)])
    assert numbers_in(folder) == list(range(70))
