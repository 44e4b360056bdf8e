"""Past a limit, a job is refused before it takes memory or time."""

import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

from counterflow import InputError, load_model
from counterflow.tracks.flow_files import read_flow
from counterflow.utils.tensor_files import save_tensors

CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from counterflow.cli.main import main
main()
"""


def hollow(name, gigabytes):
    with Path(name).open("wb") as file:
        file.truncate(gigabytes * 10**9)


def claimed_png(name, side):
    """A 16-bit RGB header, with next to no pixels behind it."""
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(b"0"), b"IEND"]
    body = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    Path(name).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(body))


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory and makes sparse files")
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("track clip.mp4 --grid 1000000 --out a.csv", "the limit is 100,000"),
        ("track clip.mp4 --auto 1000000000 --out a.csv", "the limit is 100,000"),
        ("track long.npy --grid 316 --out a.csv", "limit of 500,000,000 positions"),
        ("track clip.mp4 --points vast.csv --out a.csv", "limit of 50 MB"),
        ("track wide.png --grid 2 --out a.csv", "from 8 to 8192"),
        ("convert vast.csv --out a.npz", "limit of 50,000 MB"),
        ("convert late.csv --out a.npz", "limit of 500,000,000 positions"),
    ],
)
def test_too_much_is_refused_in_one_line_under_a_cap(counterflow, line, cause):
    hollow("vast.csv", 51)
    claimed_png("wide.png", 9000)
    np.save("long.npy", np.zeros((6000, 8, 8), np.uint8))
    Path("late.csv").write_text("frame,time,name,x,y,visible,error,query\n0,0,a,1,1,1,0,1\n400000000,0,b,1,1,1,0,1\n")
    job = subprocess.run([sys.executable, "-c", CAPPED, *line.split()], capture_output=True, text=True, check=False)
    Path("vast.csv").unlink()
    assert (job.returncode, job.stderr.count("\n")) == (1, 1) and cause in job.stderr


def test_a_vast_flow_file_is_refused(tmp_path):
    hollow(tmp_path / "a.flo", 1)
    claimed_png(tmp_path / "a.png", 15_000)
    for name, cause in {"a.flo": "limit of 540 MB", "a.png": "not a flow file"}.items():
        with pytest.raises(InputError, match=cause):
            read_flow(tmp_path / name)


@pytest.mark.parametrize(
    "description",
    [{"kind": ["fast"]}, {"kind": "fast", "model": {"channels": -3}}, {"kind": "fast", "model": {"state": 10**13}}],
)
def test_a_checkpoint_that_describes_an_impossible_model_is_refused(tmp_path, description):
    save_tensors(tmp_path / "a", {}, **description)
    with pytest.raises(InputError, match=r"holds no model|do not fit"):
        load_model(tmp_path / "a")
