import csv
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from clips import SHIPPED, encode, pan, texture
from PIL import Image

from counterflow.catalog import load_backbone, load_classifier
from counterflow.data.training_data import DataSplit
from counterflow.evaluation.intervals import mean_interval, percent_interval
from counterflow.synth.dice import Dice
from counterflow.synth.shapes import random_shapes
from counterflow.transfer.examples import find_examples, generated_masks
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


def test_a_generated_mask_covers_the_cut_out_on_the_middle_frame():
    colours = torch.eye(3, dtype=torch.uint8).repeat(6, 1)[..., None, None].expand(-1, -1, 32, 32) * 255
    split, backbone = DataSplit(colours, random_shapes(Dice(0), 32), None, None), load_backbone("mosi", "cpu")
    overlaps = []
    for clip, mask in generated_masks(backbone, split, 12):
        middle = clip[len(clip) // 2].argmax(-1)
        if (cut_out := middle != middle[~mask].mode().values).any():  # unless both layers drew one colour
            overlaps.append((cut_out & mask).sum() / (cut_out | mask).sum())
    assert len(overlaps) > 3 and min(overlaps) > 0.98


def test_masks_can_be_generated(counterflow, photos):
    counterflow(f"transfer masks {photos} --model mosi --generate 8")
    assert load_classifier("masker.safetensors").config.labels == ["outside", "inside"]


@pytest.mark.pretrained
def test_drawn_masks_are_learned_from_appearance_and_not_position(counterflow):
    def picture(path, shift, seed):
        mask = np.roll(np.tile(np.arange(96) < 48, (64, 1)), shift, 1)
        Image.fromarray(texture(64, 96, seed=seed) // 2 + np.uint8(120 * mask)[..., None]).save(path)
        return mask

    Path("drawn").mkdir()
    for seed in range(8):
        Image.fromarray(picture(f"drawn/{seed}.jpg", 12 * seed, seed)).save(f"drawn/{seed}.mask.png")
    counterflow("transfer masks drawn --model dinov2")

    # Each is the other's complement, so any answer that ignores the picture is right on exactly half.
    masks = {name: picture(f"{name}.jpg", shift, 9) for name, shift in (("left", 0), ("right", 48))}
    counterflow("transfer label masker.safetensors left.jpg right.jpg --out masks")
    found = {name: np.asarray(Image.open(f"masks/{name}.mask.png")) > 0 for name in masks}
    assert np.mean([found[name] == mask for name, mask in masks.items()]) > 0.9


def test_an_interval_is_as_wide_as_the_binomial_one():
    assert mean_interval([0, 1] * 50) == pytest.approx((0.5, 0.4, 0.6), abs=0.015)
    assert percent_interval(50, 100) == pytest.approx((50, 40.4, 59.6), abs=0.1) and percent_interval(2, 2).low < 35


def test_shipped_weights_are_small():
    assert all(path.stat().st_size < 4e6 for path in SHIPPED.values())
