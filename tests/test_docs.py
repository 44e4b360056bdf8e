import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from clips import encode, pan
from PIL import Image

from counterflow.catalog import METHODS, register
from counterflow.cli.main import run
from counterflow.tracks.results import Tracks
from counterflow.utils.errors import InputError

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.fixture
def folder(tmp_path, monkeypatch, photos):
    shutil.copytree(photos, tmp_path / "photos")
    methods = list(METHODS)
    monkeypatch.chdir(tmp_path)
    frames = pan(1, 208, 512).repeat(13, 0)
    for name in ("clip.mp4", "example.mp4"):
        encode(tmp_path / name, frames)
    for name in ("a.png", "b.png"):
        Image.fromarray(frames[0, :64, :64]).save(name)
    yield tmp_path
    METHODS[:] = methods


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page.stem not in ("guides", "architecture")],
    ids=lambda page: page.name,
)
def test_python_examples_run(folder, page):
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert {"tracks", "scenes"} & set(names)


def test_a_new_method_trains_and_tracks_by_name_with_one_registration(folder):
    exec("\n".join(blocks(ROOT / "docs/architecture.md", "python")), {"__name__": "__main__"})
    encode(folder / "pan.mp4", pan(5, speed=(1, -1)))
    run(shlex.split("track pan.mp4 --point 60,50 --model shift --out learned.npz"))
    run(shlex.split("train shift photos --steps 1 --learning-rate 1e-9 --batch-size 2 --out untrained"))
    run(shlex.split("track pan.mp4 --point 60,50 --model untrained --out untrained.npz"))
    learned, untrained = (
        abs(Tracks.load(f"{name}.npz").xy[4, 0] - (64, 46)).max() for name in ("learned", "untrained")
    )
    assert learned < 1 < 2 < untrained
    with pytest.raises(InputError, match="another method is named shift"):
        register(METHODS[-1])


def test_the_commands_for_one_clip_run(folder):
    for line in "".join(blocks(ROOT / "docs/commands.md", "sh")).splitlines():
        if re.match(r"counterflow (track clip.mp4|render|convert|flow a.png)", line):
            run(shlex.split(line.replace("--grid 20", "--grid 4"))[1:])
    assert {"tracks.mp4", "pose.csv", "tracks.gif", "cvat.xml", "flow.png"} <= {path.name for path in folder.iterdir()}


def test_the_first_opt_cwm_commands_run(folder):
    run_lines(blocks(ROOT / "docs/opt-cwm.md", "sh")[0])
    assert (folder / "probe.png").exists() and (folder / "tracks.csv").exists()


def run_lines(block):
    for line in block.splitlines():
        if line.startswith("counterflow "):
            run(shlex.split(line)[1:])
        else:
            subprocess.run(line, shell=True, check=True)


def test_the_guides_run(folder):
    page, names = ROOT / "docs/guides.md", {}
    run_lines("".join(blocks(page, "sh")))
    exec("\n".join(blocks(page, "python")), names)
    assert len(names["trusted"]) > 10 and names["motion"].shape == (12, 64) and (folder / "keys.txt").exists()


@pytest.mark.parametrize("method", ["mosi", "w2rep", pytest.param("sdm", marks=pytest.mark.pretrained)])
def test_each_methods_commands_run(folder, method):
    block = blocks(ROOT / f"docs/{method}.md", "sh")[0]
    run_lines(block)
    assert all((folder / name).exists() for name in re.findall(r"--out (\S+)", block))


def test_the_papers_parts_are_where_the_table_says():
    paths = re.findall(r"`(/?\w+/\w+\.py)`", (ROOT / "docs/papers.md").read_text("utf-8"))
    source = ROOT / "src/counterflow"
    assert paths and all((source / (path[1:] if path[0] == "/" else f"methods/{path}")).is_file() for path in paths)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]+)#?([^):]*)\)", page.read_text("utf-8")):
        assert (page.parent / target).is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
