"""Embed and search clips, with features that learned by predicting in time."""

from pathlib import Path
from typing import Annotated

import numpy as np
from tyro.conf import arg

from counterflow.console.options import (
    Command,
    Count,
    Data,
    Json,
    OneVideo,
    Weights,
    at_least,
    check_output,
    parse_point,
)
from counterflow.console.show import print_table, progress_bar, show_columns, show_sheet, write_json
from counterflow.media.folders import find_media
from counterflow.media.sources import open_video
from counterflow.media.writer import PICTURE_SUFFIXES
from counterflow.methods.w2rep.config import Readout
from counterflow.methods.w2rep.spec import METHOD
from counterflow.utils.files import write_arrays
from counterflow.utils.progress import reporting

SHIPPED = Weights("w2rep")
Reading = Annotated[Readout, arg(help="joint encodes a clip's frames together; independent cannot see their order.")]


def embed(
    video: OneVideo, out: Path = Path("vectors.npz"), readout: Reading = "joint", weights: Weights = SHIPPED
) -> None:
    """Write a vector for every two seconds of a video, or for an image.

    Args:
        out: An .npz of vectors [N,D], first_frame [N], last_frame [N] and time [N].
    """
    clip = video.open()
    check_output(out, [".npz"], clip.files)

    from counterflow.methods.w2rep import search

    segments = []
    with progress_bar("Embedding") as progress:
        for segment in search.embed(METHOD.load(*weights), clip, readout):
            segments.append(segment)
            progress(segment.last, clip.expected_frames)
    first, last, time, vectors = map(np.stack, zip(*segments, strict=True))
    write_arrays(out, vectors=vectors, first_frame=first, last_frame=last, time=time)
    print(f"Wrote {out} (vectors: {len(vectors)}, of width {vectors.shape[1]})")


def search(
    query: Annotated[Path, arg(metavar="QUERY", help="A short video, or an image.")],
    data: Data,
    /,
    out: Path = Path("search.png"),
    top: Count = 5,
    readout: Reading = "joint",
    json: Json = None,
    weights: Weights = SHIPPED,
) -> None:
    """Find the clips that are most like one. A folder is indexed on first use, and only its changes after that.

    Args:
        out: Write a strip of frames for each here, as .png or .jpg.
        top: How many to show.
    """
    clip, paths = open_video(query), find_media(data).files
    check_output(out, PICTURE_SUFFIXES, [*clip.files, *paths])

    from counterflow.methods.w2rep import search

    with progress_bar("Indexing") as progress:
        hits = search.search(METHOD.load(*weights), clip, reporting(paths, len(paths), progress), readout, top)
    rows = [[str(hit.path), f"{hit.segment.time:.1f}", f"{hit.similarity:.2f}"] for hit in hits]
    print_table(f"Like {query}", ["file", "from, s", "similarity"], rows)
    if json:
        write_json(json, [{"path": str(p), "similarity": s, "frames": at[:2], "time": at.time} for p, s, at in hits])
    show_sheet(out, search.strips(clip, hits), 120)


def similar(
    video: OneVideo,
    point: Annotated[str, arg(metavar="X,Y")],
    out: Path = Path("similar.png"),
    frames: Count = 5,
    weights: Weights = SHIPPED,
) -> None:
    """Map how like one patch of the first frame each patch of later frames is.

    Args:
        point: A place on the first frame.
        out: Write the maps here, as .png or .jpg.
        frames: How many later frames to show.
    """
    xy, clip = parse_point(point), video.open()
    check_output(out, PICTURE_SUFFIXES, clip.files)

    from counterflow.methods.w2rep.similarity import similarity_panels

    panels = similarity_panels(METHOD.load(*weights), clip, xy, min(frames, clip.count_frames()))
    show_sheet(out, [panels[at : at + 3] for at in range(0, len(panels), 3)])


def score(
    data: Data,
    /,
    count: Annotated[int, at_least(4)] = 256,
    figure: Path | None = None,
    json: Json = None,
    weights: Weights = SHIPPED,
) -> None:
    """Run temporal identification, the z(V) swap and the order tests, beside the model's untrained self.

    Args:
        count: Clips of each kind.
        figure: Draw each prediction's similarity to each frame here, as .png or .jpg.
    """
    check_output(figure, PICTURE_SUFFIXES, find_media(data).files)

    from counterflow.methods.w2rep.scores import score_all

    columns, panels = score_all(METHOD.load(*weights), data, count)
    show_columns(weights.model, columns, json)
    if figure:
        show_sheet(figure, [panels])


COMMANDS: list[Command] = [embed, search, similar, score]
