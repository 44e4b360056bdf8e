import os
import shlex
import sys

import pytest
from clips import encode, pan, texture
from hypothesis import settings
from PIL import Image

from counterflow.cli.main import main

settings.register_profile("quick", max_examples=20, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    if config.getoption("numprocesses", None):  # the workers fill the cores, and inherit this before they import torch
        os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for seed in range(6):
        Image.fromarray(texture(200, 240, seed=seed)).save(folder / f"{seed}.jpg")
    return folder


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    """Four pans of six frames, each at a speed of its own."""
    folder = tmp_path_factory.mktemp("videos")
    for seed, speed in enumerate([(2, -1), (-1.5, 2), (1, 1.5), (-2, -2)]):
        encode(folder / f"{seed}.mp4", pan(6, speed=speed, seed=seed))
    return folder


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COUNTERFLOW_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def float32(monkeypatch):
    """As on a machine without bfloat16, for a bound that is finer than its rounding."""
    monkeypatch.setattr("counterflow.devices.has_fast_bfloat16", lambda device: False)


@pytest.fixture
def counterflow(tmp_path, monkeypatch):
    """Runs a command line in a folder that holds clip.mp4, a.png and b.png."""
    monkeypatch.chdir(tmp_path)
    encode(tmp_path / "clip.mp4", frames := pan(4))
    Image.fromarray(frames[0]).save("a.png")
    Image.fromarray(frames[1]).save("b.png")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["counterflow", *shlex.split(line)])
        main()

    return run
