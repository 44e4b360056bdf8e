"""Writes `files/`, from random numbers, with commit 375f8b7. Never run it with another.

git worktree add ../released 375f8b7
PYTHONPATH=../released/src:../released/tests python tests/released/generate.py
"""

import json
import os
import shlex
import shutil
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import transformers
from clips import encode, pan, texture
from PIL import Image

import counterflow as cf
from counterflow.cli.main import run

from counterflow.studies.workbench.bench import Workbench  # isort: skip

SCENES = "--scenes 1 --frames 3 --size 32 --check-batches 1 --channels 4 --blocks 1 --state 4"
PAIRS = "--pairs 2 --check-batches 1 --size 32 --width 8 --decoder-width 4"
LABELS = "--teacher runs/tracker --points 16 --tolerance 50"
# In order: a later run may need an earlier one's model.
TRAIN = {
    "tracker": f"tracker photos {SCENES}",
    "transport": f"predictor photos videos {PAIRS}",
    "vit": f"predictor photos videos {PAIRS} --form vit --width 16 --heads 2 --decoder-heads 2 --optimizer adamw",
    "probe": f"probe photos videos --predictor runs/transport {PAIRS} --probe-width 8 --no-history",
    "distill-fast": f"distill videos {LABELS} {SCENES}",
    "distill-sea-raft": f"distill videos --student sea-raft {LABELS} --width 8 --updates 1 --pairs 1 --check-batches 1",
    "mosi": "mosi photos",
    "w2rep": "w2rep photos videos --predictor-width 8",
    "sdm": "sdm photos videos --encoder encoders/image --encoder-width 8 --encoder-blocks 1 --width 16",
    "mmcc": "mmcc story --image-encoder encoders/image --text-encoder encoders/text --image-width 8 --text-width 8",
}
TRAIN = {name: f"train {line} --preset debug --out runs/{name}" for name, line in TRAIN.items()}
SEARCH = "w2rep search photos/0.png videos --model runs/w2rep"
FOLDER = "track folder --point 20,10 --point 30.5,25,1 --model no-motion --out results"
FOLDER_WITH_FILES = "track folder --points points.csv --frames 1:3 --no-backward --fps 12.5 --format npz --out results"
POINTS = {
    "nose": [(0, 20, 20), (3, 25.5, 17)],
    '=left, "paw"; é 鼠': [(2, 40.25, 30)],
    "007": [(1, 10, 35)],
    "'NA": [(0, 50, 12)],
}
WORDS = ["chop", "fry", "stir", "serve"]
MODIFIED_NS = 1_700_000_000 * 10**9


def counterflow(line):
    run(shlex.split(line))


def write_inputs():
    """Those that a checksum covers are lossless, and need no resizing."""
    for folder in ("photos", "videos", "story", "folder/day 2/frames", "classes/left", "classes/right"):
        Path(folder).mkdir(parents=True)
    for seed in range(2):
        Image.fromarray(np.tile(texture(20, 20, seed=seed), (16, 16, 1))).save(f"photos/{seed}.png")
        np.save(f"videos/{seed}.npy", pan(4, 32, 48, (1 - 2 * seed, 0.5), seed))
    for name, speed in (("left", -2), ("right", 2)):
        for seed in range(3):
            np.save(f"classes/{name}/{seed}.npy", pan(3, 16, 16, (speed, 0), seed))
    encode(Path("clip.mp4"), frames := pan(5, 48, 64))
    shutil.copy("clip.mp4", "folder/a.mp4")
    for number, frame in enumerate(frames[:3, :32, :40]):
        Image.fromarray(frame).save(f"folder/day 2/frames/{number}.png")
    Path("points.csv").write_text("name,frame,x,y\nnose,1,20,10\n")
    rows = [f"{at},{at + 1},{word},{at}.png\n" for at, word in enumerate(WORDS)]
    Path("story/steps.csv").write_text("".join(["start,end,sentence,frame\n", *rows]))
    for at in range(len(WORDS)):
        Image.fromarray(texture(16, 16, seed=at)).save(f"story/{at}.png")


def write_encoders():
    """Tiny random stand-ins for DINOv2 and MiniLM, so that nothing is downloaded."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    transformers.Dinov2Model(transformers.Dinov2Config(**sizes, image_size=42)).save_pretrained("encoders/image")
    vocab = {word: at for at, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS])}
    config = transformers.BertConfig(**sizes, vocab_size=len(vocab), intermediate_size=8, max_position_embeddings=16)
    transformers.BertModel(config).save_pretrained("encoders/text")
    transformers.BertTokenizer(vocab=vocab).save_pretrained("encoders/text")


def values(result, *names):
    return {name: getattr(result, name).tolist() for name in names}


def write_work_file():
    """Five edits, of which the last is undone. Returns the tracks after the fourth and after the fifth."""

    def finish():
        while (status := bench.status())["done"] < status["total"]:
            time.sleep(0.05)
        tracks = bench.tracks()
        return values(tracks, "xy", "visible", "error") | {"names": list(tracks.points.names)}

    with closing(Workbench(cf.open_video("clip.mp4"), Path("clip.mp4.counterflow"), "fast", "cpu")) as bench:
        nose, other = bench.add(1, [(20, 20), (40, 30)])
        bench.rename(nose, "nosé")
        bench.pin(nose, 3, (24, 18))
        bench.add(4, [(30, 10)], "tail")
        now = finish()
        bench.remove([other])
        redone = finish()
        bench.travel(-1)
    return {"now": now, "redone": redone}


def main():
    shutil.rmtree(root := Path(__file__).resolve().parent / "files", ignore_errors=True)
    root.mkdir()
    os.chdir(root)
    write_inputs()
    write_encoders()
    for path in root.rglob("*"):
        os.utime(path, ns=(MODIFIED_NS, MODIFIED_NS))

    tracks = cf.track("clip.mp4", POINTS, backward=False)
    tracks.save("tracks.csv")
    tracks.save("tracks.npz")
    flow = cf.flow(*pan(2, 16, 24))
    flow.save("flow.npz")

    os.environ["COUNTERFLOW_CACHE"] = "unused"
    for line in TRAIN.values():
        counterflow(f"{line} --steps 2")
    counterflow("transfer fit classes --model runs/w2rep --out classifier.safetensors")
    counterflow("transfer label classifier.safetensors classes --out labels.csv")

    os.environ["COUNTERFLOW_CACHE"] = "cache"
    # These hash their inputs' absolute paths, which no other checkout could match.
    with patch.object(Path, "resolve", lambda path: Path(os.path.relpath(path))):
        counterflow(f"{SEARCH} --out unused/search.png --json hits.json")
        counterflow(FOLDER)
        counterflow(FOLDER_WITH_FILES)
    shutil.rmtree("unused")

    manifest = {
        "modified_ns": MODIFIED_NS,
        "train": TRAIN,
        "search": SEARCH,
        "folder": [FOLDER, FOLDER_WITH_FILES],
        "points": POINTS,
        "tracks": values(tracks, "xy", "visible", "error", "time"),
        "flow": {name: float(getattr(flow, name).sum()) for name in ("uv", "visible", "error")},
        "viewer": write_work_file(),
    }
    Path("manifest.json").write_text(json.dumps(manifest) + "\n")


if __name__ == "__main__":
    main()
