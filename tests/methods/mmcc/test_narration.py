"""Narration in, and MMCC from files to pages."""

import json
import shutil
import subprocess
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from clips import SHARED, needs_shared, texture
from PIL import Image, ImageDraw

from counterflow.layers.frozen import load_pretrained
from counterflow.media.subtitles import read_subtitles
from counterflow.methods.mmcc.dataset import find_narrations
from counterflow.methods.mmcc.speech import _recognise
from counterflow.utils.errors import InputError

ROLLING = """WEBVTT
Kind: captions

00:00:00.500 --> 00:00:02.000 align:start position:0%
\x20
salt<00:00:00.900><c> &amp;</c><00:00:01.200><c> pepper</c>

00:00:02.000 --> 00:00:02.010 align:start position:0%
salt &amp; pepper
\x20

00:00:02.010 --> 00:00:04.000 align:start position:0%
salt &amp; pepper
then<00:00:02.500><c> stir</c>

00:00:04.000 --> 00:00:04.010 align:start position:0%
then stir
\x20

NOTE not speech

00:00:04.010 --> 00:00:05.000
then stir
[Music]

name
01:00.000 --> 01:01.000
then stir
"""
SRT = "\ufeff1\r\n00:00:00,000 --> 00:00:01,500\r\n<i>cut the</i>\r\nonion\r\n\r\n"
SRT += "2\r\n00:00:01,500 --> 00:00:03,000\r\nfry it\r\n"
STEPS = {
    "First, draw a red circle.": lambda pen: pen.circle((48, 48), 30, "red"),
    "Then paint some blue stripes.": lambda pen: [pen.line((x, 0, x, 96), "blue", 8) for x in range(8, 96, 20)],
    "Now add a green triangle.": lambda pen: pen.regular_polygon((48, 52, 40), 3, fill="green"),
    "Finally, make a black cross.": lambda pen: [pen.line((x, 10, 96 - x, 86), "black", 10) for x in (10, 86)],
}
STEP_SECONDS = 4


def test_rolling_captions_give_each_word_once_and_a_real_repeat_twice(tmp_path):
    (tmp_path / "a.vtt").write_text(ROLLING)
    assert read_subtitles(tmp_path / "a.vtt") == [
        (0.5, 2, "salt & pepper"),
        (2.01, 4, "then stir"),
        (60, 61, "then stir"),
    ]


def test_srt(tmp_path):
    (tmp_path / "a.SRT").write_bytes(SRT.encode())
    assert read_subtitles(tmp_path / "a.SRT") == [(0, 1.5, "cut the onion"), (1.5, 3, "fry it")]


@needs_shared
@pytest.mark.parametrize(("name", "count"), [("clips/friday.vtt", 5), ("nasa/transcript.vtt", 25)])
def test_real_captions(name, count):
    assert len(read_subtitles(SHARED / "data/narrated" / name)) >= count


@pytest.mark.parametrize("name", ["a.vtt", "a.srt"])
@pytest.mark.parametrize("content", [b"", b"WEBVTT\n", b"some words", b"WEBVTT\n\n00:0x --> 1\nhi", b"\xff\xfe1"])
def test_an_empty_or_malformed_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=rf"{name} is (empty|malformed|not UTF-8)"):
        read_subtitles(tmp_path / name)


def test_each_kind_of_narration_finds_its_video(tmp_path):
    files = dict.fromkeys(["a.mp4", "a.en.vtt", "b.mp4", "x_1.mp4", "s.jpg"], "")
    files["b.csv"] = "Start;End;Sentence\n1,5;0:02;mix\n0;1;pour\n"
    files["steps.tsv"] = "video\tstart_s\tsentence\tframe\tsplit\nc\t4\tbake\ts.jpg\tvalidation\n"
    files["tasks_primary.txt"] = "23\nTea\nhttp://example.test\n2\nboil water,add tea\n\n"
    files["23_x_1.csv"] = "2,7.2,8.1\n1,0.9,3.0\n"
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    a, b, x, c = find_narrations([tmp_path])
    assert (a.subtitles.name, b.video.name, b.utterances) == ("a.en.vtt", "b.mp4", [(0, 1, "pour"), (1.5, 2, "mix")])
    assert (x.video.name, x.utterances) == ("x_1.mp4", [(0, 3, "boil water"), (7, 9, "add tea")])
    assert (c.video, c.stills, c.held_out) == (None, [(4, tmp_path / "s.jpg")], True)
    assert find_narrations([tmp_path / "a.mp4"]) == [a]


def drawing(step, seed):
    picture = Image.fromarray(170 + texture(96, 96, seed=seed) // 3)
    list(STEPS.values())[step](ImageDraw.Draw(picture))
    return picture


def speak(sentence, speed):
    wave = subprocess.run(["espeak-ng", "-s", str(speed), "--stdout", sentence], capture_output=True, check=True).stdout
    return np.resize(np.pad(np.frombuffer(wave[44:], np.int16), (0, 22_050 * STEP_SECONDS)), 22_050 * STEP_SECONDS)


def degrade(path, sound, seed=0):
    """A frame a second, with mono `sound` at 22,050 Hz."""
    with av.open(str(path), "w") as container:
        video, audio = container.add_stream("libx264", 1), container.add_stream("aac", 22_050, layout="mono")
        video.codec_context.width = video.codec_context.height = 96
        for second in range(len(STEPS) * STEP_SECONDS):
            container.mux(video.encode(av.VideoFrame.from_image(drawing(second // STEP_SECONDS, 99 * seed + second))))
        samples = av.AudioFrame.from_ndarray(sound[None], "s16", "mono")
        samples.sample_rate = 22_050
        container.mux([*video.encode(), *audio.encode(samples), *audio.encode()])


@pytest.mark.pretrained
@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_from_spoken_videos_to_photographs_in_order(counterflow, caplog):
    for folder in ("how", "heap"):
        Path(folder).mkdir()
    for seed, speed in enumerate((130, 150)):
        degrade(f"how/{seed}.mp4", np.concatenate([speak(sentence, speed) for sentence in STEPS]), seed)
    degrade("how/silent.mp4", np.zeros(22_050, np.int16))
    for name, subtitles in (("mute", None), ("empty", ""), ("malformed", "some words")):
        shutil.copy("clip.mp4", f"how/{name}.mp4")
        if subtitles is not None:
            Path(f"how/{name}.vtt").write_text(subtitles)
    shutil.copy("a.png", "how/lone.png")

    whisper = "--whisper openai/whisper-tiny"
    counterflow(f"train mmcc how {whisper} --steps 100 --warmup-steps 10 --windows 4 --width 32 --out run")
    for message in (
        "silent.mp4: it has no speech",
        "no sound track",
        "is empty",
        "is malformed",
        "lone.png: a single photo",
    ):
        assert message in caplog.text
    for name, step in zip("abcd", (2, 0, 3, 1), strict=True):
        drawing(step, 7777).save(f"heap/{name}.png")
    counterflow("mmcc unshuffle heap --model run --json order.json")
    assert [Path(item["picture"]).stem for item in json.loads(Path("order.json").read_text())[0]["items"]] == list(
        "bdac"
    )

    counterflow(f"mmcc anticipate how {whisper} --picture heap/a.png --top 1 --model run --json next.json")
    assert json.loads(Path("next.json").read_text())[1]["items"][0]["time"] > 2.5 * STEP_SECONDS
    counterflow("mmcc transitions how/0.mp4 --model run --json pairs.json")
    for pair in json.loads(Path("pairs.json").read_text()):
        assert pair["items"][0]["time"] // STEP_SECONDS < pair["items"][1]["time"] // STEP_SECONDS


@pytest.mark.pretrained
def test_the_shipped_model_answers_and_narration_stays_text(counterflow):
    steps = ["<script>alert(1)</script> chop the onions", "fry the onions in a pan", "serve the onions on a plate"]
    rows = [
        f"{10 * at},{10 * at + 5},{text},{still}"
        for at, (text, still) in enumerate(zip(steps, ("a.png", "", "b.png"), strict=True))
    ]
    Path("steps.csv").write_text("\n".join(["start,end,sentence,still", *rows]))
    counterflow("mmcc cycles steps.csv --start sentence --at 0 --json cycles.json")
    page, (cycle,) = Path("cycles.html").read_text("utf-8"), json.loads(Path("cycles.json").read_text())
    assert "<script" not in page and "&lt;script&gt;" in page and page.count("<img") == 2
    assert cycle["items"][0]["sentence"] == steps[0] and cycle["items"][2]["time"] > 0
    for option, expected in (("", steps[2]), ("--before", steps[0])):
        counterflow(f"mmcc anticipate steps.csv --sentence '{steps[1]}' {option} --json next.json")
        assert json.loads(Path("next.json").read_text())[1]["items"][0]["sentence"] == expected
    counterflow("mmcc score steps.csv --against mmcc --json scores.json")
    scores = json.loads(Path("scores.json").read_text())
    assert scores["mmcc"]["sentences_kendall"]["mean"] == 1 and scores["mmcc"]["recall_at_1_by_chance"][
        "mean"
    ] == pytest.approx(2 / 3)


@pytest.mark.pretrained
def test_a_half_precision_whisper_transcribes(tmp_path):
    for loader in ("AutoModelForSpeechSeq2Seq", "AutoProcessor"):
        part = load_pretrained(loader, "openai/whisper-tiny")
        (part.half() if "Model" in loader else part).save_pretrained(tmp_path)
    segments = _recognise(np.zeros(16_000, np.float32), str(tmp_path), torch.device("cpu"))
    assert isinstance(json.loads(segments.numpy().tobytes()), list)
