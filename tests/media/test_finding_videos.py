from pathlib import Path

import pytest
from clips import pan
from PIL import Image

from counterflow.jobs.batch import name_videos


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def found(folder):
    return sorted(path.as_posix() for path in name_videos([folder], into_folder=True).values())


def test_linked_folders_are_entered_once_and_cycles_never(tmp_path):
    touch(tmp_path, "in/real/a.mp4", "elsewhere/b.mp4", "unrelated/c.mp4")
    links = {
        "in/linked": "elsewhere",
        "in/alias": "in/real",
        "elsewhere/back": "in",
        "in/up": ".",
        "in/self": "in/self",
    }
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert found(tmp_path / "in") == ["linked/b.mp4", "real/a.mp4", "self"]


@pytest.mark.parametrize("name", ["a.asf", "a.VOB", "a.dv", "a.m2v", "a.hevc", "a.nut"])
def test_rarer_kinds_of_video_are_found(tmp_path, name):
    touch(tmp_path, name)
    assert found(tmp_path) == [name]


def test_animations_are_videos(tmp_path):
    first, second = map(Image.fromarray, pan(2, 16, 16))
    for name in ("a.png", "b.webp"):
        first.save(tmp_path / name, save_all=True, append_images=[second])
    assert found(tmp_path) == ["a.png", "b.webp"]


def test_whatever_might_be_a_video_is_named(tmp_path, caplog):
    touch(tmp_path, "a.mp4", "cells.nd2", "notes.txt", "0.jpg", "1.jpg")
    for name in ("gone.mp4", "unplugged"):
        (tmp_path / name).symlink_to(Path("nowhere"))
    assert found(tmp_path) == ["a.mp4", "gone.mp4", "unplugged"]  # which then fail, by name
    assert all(word in caplog.text for word in ("cells.nd2", "2 images"))
    assert "notes" not in caplog.text
    assert name_videos([tmp_path], into_folder=False) == {} and "a.mp4" in caplog.text
