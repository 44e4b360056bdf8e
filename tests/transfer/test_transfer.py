import csv
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from clips import SHIPPED, encode, pan, texture
from PIL import Image

from counterflow.catalog import load_backbone, load_classifier
from counterflow.evaluation.intervals import mean_interval, percent_interval
from counterflow.transfer.examples import find_examples
from counterflow.utils.errors import InputError

SPEEDS = {"left": (-5, 0), "=right": (5, 0)}


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    for name, speed in SPEEDS.items():
        (folder / name).mkdir()
        for seed in range(8):
            np.save(folder / name / f"{seed}.npy", pan(8, 64, 64, speed, seed))
    (folder / "left/broken.mp4").write_text("not a video")
    return folder


def printed_score(capsys):
    return float(re.findall(r"interval: ([\d.]+)", capsys.readouterr().out)[-1])


@pytest.mark.parametrize(
    "options", ["mosi", "w2rep --finetune 3", "mosi --finetune 3", pytest.param("sdm", marks=pytest.mark.pretrained)]
)
def test_a_classifier_is_fitted_saved_and_labels_new_clips(counterflow, labelled, capsys, caplog, options):
    counterflow(f"transfer fit {labelled} --model {options} --out mine.safetensors")
    assert printed_score(capsys) == 100 and "broken.mp4" in caplog.text
    Path("new").mkdir()
    for number, speed in enumerate(SPEEDS.values()):
        encode(Path(f"new/{number}.mp4"), pan(8, 64, 64, speed, seed=99))
    counterflow("transfer label mine.safetensors new --out labels.csv")
    assert [row["label"] for row in csv.DictReader(Path("labels.csv").read_text().splitlines())] == ["left", "'=right"]
    if options.startswith("mosi"):
        tuned, shipped = load_classifier("mine.safetensors").backbone, load_backbone("mosi", "cpu")
        assert torch.equal(tuned.stem[0].weight, shipped.stem[0].weight) != ("finetune" in options)


@pytest.mark.pretrained
def test_images_can_be_the_examples(counterflow, capsys):
    for name, keep in (("red", (1, 0, 0)), ("blue", (0, 0, 1))):
        Path("pictures", name).mkdir(parents=True)
        for seed in range(4):
            Image.fromarray(texture(32, 32, seed=seed) * np.uint8(keep)).save(f"pictures/{name}/{seed}.png")
    counterflow("transfer fit pictures --model dinov2")
    assert printed_score(capsys) == 100
    counterflow("transfer label classifier.safetensors pictures/red/0.png")
    assert re.search(r"0.png\s+red", capsys.readouterr().out)


def test_a_split_as_a_spreadsheet_saves_it(labelled, tmp_path):
    (tmp_path / "split.csv").write_text(
        "My split\nSplit;Path\nTrain;left\\0.npy\n\nTEST;left/1.npy\ntrain;=right/0.npy\n"
    )
    assert list(find_examples(labelled, tmp_path / "split.csv").values()) == [
        ("left", False),
        ("left", True),
        ("=right", False),
    ]
    (tmp_path / "split.csv").write_text("path,split\nleft/0.npy,maybe\n")
    with pytest.raises(InputError, match="line 2: split is 'maybe'"):
        find_examples(labelled, tmp_path / "split.csv")


@pytest.mark.pretrained
def test_the_generators_masks_are_learned_better_than_by_an_untrained_network(counterflow, photos, capsys):
    scores = []
    for control in ("", "--untrained"):
        counterflow(f"transfer masks {photos} --model sdm --generate 32 {control}")
        scores.append(printed_score(capsys))
    assert scores[0] > scores[1] + 5


def test_drawn_masks_are_learned_and_marked_in_new_pictures(counterflow):
    Path("drawn").mkdir()
    for seed in range(9):
        mask = np.roll(np.tile(np.arange(96) < 48, (64, 1)), 12 * seed, 1)
        Image.fromarray(texture(64, 96, seed=seed) // 2 + np.uint8(120 * mask)[..., None]).save(f"drawn/{seed}.jpg")
        if seed < 8:
            Image.fromarray(mask).save(f"drawn/{seed}.mask.png")
    counterflow("transfer masks drawn --model w2rep")
    counterflow("transfer label masker.safetensors drawn/8.jpg --out masks")
    assert ((np.asarray(Image.open("masks/8.mask.png")) > 0) == mask).mean() > 0.85  # chance is 0.5


def test_an_interval_is_as_wide_as_the_binomial_one():
    assert mean_interval([0, 1] * 50) == pytest.approx((0.5, 0.4, 0.6), abs=0.015)
    assert percent_interval(50, 100) == pytest.approx((50, 40.4, 59.6), abs=0.1) and percent_interval(2, 2).low < 35


def test_shipped_weights_are_small():
    assert all(path.stat().st_size < 4e6 for path in SHIPPED.values())
