import os
import stat
import sys
from pathlib import Path

import pytest
from clips import python

from counterflow.utils.errors import InputError
from counterflow.utils.files import atomic_folder, atomic_path, check_outputs, write_lines

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes and links")
TRACK = "track clip.mp4 --grid 1 --model no-motion"
WRITERS = {
    **dict.fromkeys((".csv", ".npz", ".xml", ".txt"), f"{TRACK} --out"),
    **dict.fromkeys((".mp4", ".gif"), f"{TRACK} --render"),
    ".png": f"{TRACK} --plot",
    ".flo": "flow a.png b.png --model no-motion --out",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("elsewhere").mkdir()


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_writer_follows_a_link_keeps_the_mode_and_refuses_a_read_only_file(counterflow, suffix):
    link, target = Path(f"link{suffix}"), Path("elsewhere/target")
    link.symlink_to(target)
    target.touch()
    target.chmod(0o444)
    with pytest.raises(SystemExit, match=f"{link}: it is read-only"):
        counterflow(f"{WRITERS[suffix]} {link}")
    assert not target.read_bytes()
    target.chmod(0o640)
    os.utime(target, (0, 0))
    counterflow(f"{WRITERS[suffix]} {link}")
    assert link.is_symlink() and target.read_bytes() and mode(target) == 0o640 and target.stat().st_mtime > 0
    assert names("elsewhere") == ["target"]


def test_a_private_file_is_private_while_it_is_written_and_a_new_one_follows_the_umask():
    Path("private").touch(0o600)
    with atomic_path("private") as scratch:
        scratch.write_text("secret")
        assert mode(scratch) == 0o600
    write_lines("new", [])
    Path("usual").touch()
    assert mode("private") == 0o600 and mode("new") == mode("usual")


def test_root_leaves_a_file_with_its_owner():
    if os.geteuid():
        pytest.skip("needs root")
    Path("a").touch()
    os.chown("a", 1234, 5678)
    write_lines("a", ["new"])
    assert (Path("a").stat().st_uid, Path("a").stat().st_gid) == (1234, 5678)


def test_a_dangling_link_is_written_through():
    for name in ("file", "folder"):
        Path(name).symlink_to(f"elsewhere/{name}")
    write_lines("file", ["new"])
    with atomic_folder(Path("folder")) as scratch:
        (scratch / "a").touch()
    assert Path("file").is_symlink() and Path("elsewhere/file").read_text() == "new\n"
    assert Path("folder").is_symlink() and names("elsewhere/folder") == ["a"]


@pytest.mark.parametrize(
    ("target", "cause"), [("link", "loop"), ("no/file", "no folder"), ("pipe", "regular file"), ("elsewhere", "folder")]
)
def test_what_is_no_file_is_refused(target, cause):
    os.mkfifo("pipe")
    Path("link").symlink_to(target)
    for write in (lambda: check_outputs(["link"]), lambda: write_lines("link", [])):
        with pytest.raises(InputError, match=cause):
            write()
    assert names(".") == ["elsewhere", "link", "pipe"] and Path("link").is_symlink() and Path("pipe").is_fifo()


def test_a_link_cannot_lead_an_output_onto_an_input_or_another_output():
    Path("link").symlink_to("a")
    with pytest.raises(InputError, match="same file"):
        check_outputs(["a", "link"])
    Path("a").touch()
    with pytest.raises(InputError, match="one of the inputs"):
        check_outputs(["link"], ["a"])


KILLED = """
import os, sys
from pathlib import Path
from counterflow.utils.files import atomic_folder

rename = Path.rename
Path.rename = lambda *paths: (rename(*paths), os._exit(9))
with atomic_folder(Path("elsewhere")) as scratch:
    for name in "ab":
        (scratch / name).touch()
    if sys.argv[1] == "writing":
        os._exit(9)
"""


@pytest.mark.parametrize("moment", ["writing", "moving"])
def test_flow_clears_what_a_killed_run_left(counterflow, moment):
    assert python("-c", KILLED, moment).returncode == 9 and names("elsewhere")
    counterflow("flow clip.mp4 --model no-motion --out elsewhere")
    assert names("elsewhere") == ["000000.flo", "000001.flo", "000002.flo"]


def test_a_users_files_are_never_taken_for_leftovers():
    python("-c", KILLED, "moving")
    (edited,) = Path("elsewhere").glob("[ab]")
    edited.write_text("mine")
    Path("other/.partial-notes").mkdir(parents=True)
    Path("other/.partial-notes/a").touch()
    for name in ("elsewhere", "other"):
        with pytest.raises(InputError, match="new or empty"), atomic_folder(Path(name)):
            pass


@pytest.mark.parametrize("name", ["elsewhere", "new"])
def test_a_file_that_appears_in_the_folder_meanwhile_is_kept(name):
    with pytest.raises(InputError, match="new or empty"), atomic_folder(Path(name)) as scratch:
        (scratch / "a").write_text("ours")
        Path(name).mkdir(exist_ok=True)
        Path(name, "a").write_text("theirs")
    assert names(name) == ["a"] and Path(name, "a").read_text() == "theirs"
