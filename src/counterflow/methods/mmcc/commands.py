"""Ask what comes next, of a model that learned from narrated video."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from tyro.conf import arg

from counterflow.console.options import Command, Count, Json, Narrated, Weights, Whisper, writes
from counterflow.console.show import print_table, progress_bar, write_json
from counterflow.drawing.pages import Card, write_page
from counterflow.media.folders import find_media
from counterflow.media.images import image_files
from counterflow.media.sources import open_video
from counterflow.methods.mmcc.config import FRAMES, TEXT, WHISPER
from counterflow.methods.mmcc.dataset import Narration, find_narrations
from counterflow.methods.mmcc.spec import METHOD
from counterflow.utils.errors import InputError
from counterflow.utils.limits import MAX_UNSHUFFLED
from counterflow.utils.progress import skipping

if TYPE_CHECKING:
    from counterflow.methods.mmcc.network import MmccNetwork
    from counterflow.methods.mmcc.nodes import NodeReader

Page = Annotated[Path, writes(".html"), arg(help="Write a page to look at here, as .html.")]
Kind = Literal["picture", "sentence"]
Source = Annotated[Path, arg(metavar="VIDEO", help="A video; or a table or folder, with --name.")]
Name = Annotated[str | None, arg(help="Which video of a table or folder.")]
SHIPPED = Weights("mmcc")
MODALITIES = {"picture": FRAMES, "sentence": TEXT}


def cycles(
    video: Source,
    /,
    name: Name = None,
    start: Kind = "picture",
    at: float | None = None,
    top: Count = 5,
    out: Page = Path("cycles.html"),
    json: Json = None,
    whisper: Whisper = WHISPER,
    weights: Weights = SHIPPED,
) -> None:
    """Go from a moment of a narrated video to the future that the model picks, and back.

    Args:
        start: Start from a frame, or from a sentence.
        at: Start from the one nearest to this time, in seconds.
        top: Without --at, how many starts to take: those whose frame and sentence agree best.
    """
    narration = _one_narration(video, name)
    network, reader = _load(weights, whisper)

    from counterflow.methods.mmcc.inference import find_cycles

    rows = [
        ("closed" if closed else "open", [node.card(role) for role, node in stops.items()])
        for stops, closed in find_cycles(network, reader.read(narration), MODALITIES[start], at, top)
    ]
    _show(f"Cycles in {narration.name}", rows, out, json)


def transitions(
    video: Source,
    /,
    name: Name = None,
    top: Count = 5,
    out: Page = Path("transitions.html"),
    json: Json = None,
    weights: Weights = SHIPPED,
) -> None:
    """Find a video's main before-and-after moments. It needs no narration.

    Args:
        top: How many, at most.
    """
    narration = _one_narration(video, name)
    network, reader = _load(weights)

    from counterflow.methods.mmcc.inference import find_transitions

    found = enumerate(find_transitions(network, reader.read(narration, narrated=False), top), 1)
    rows = [(f"transition {at}", [a.card("before"), b.card("after", score)]) for at, (a, b, score) in found]
    _show(f"Before and after in {narration.name}", rows, out, json)


def unshuffle(
    photos: Annotated[tuple[Path, ...], arg(metavar="PHOTO", help="Photographs, or folders of them.")],
    /,
    out: Page = Path("order.html"),
    json: Json = None,
    weights: Weights = SHIPPED,
) -> None:
    """Put photographs of one process in the order in which they would happen."""
    shown = {}
    for path in image_files(find_media(photos).images)[: MAX_UNSHUFFLED + 1]:
        with skipping(path):
            shown[path] = open_video(path)
    if not 2 <= len(shown) <= MAX_UNSHUFFLED:
        found = {0: "none", 1: "a single photograph"}.get(len(shown), "more")
        raise InputError(f"unshuffle takes from 2 to {MAX_UNSHUFFLED} photographs, and found {found}")
    network, reader = _load(weights)

    from counterflow.methods.mmcc import inference
    from counterflow.methods.mmcc.nodes import thumbnail

    paths = list(shown)
    order = enumerate(inference.unshuffle(network, FRAMES, reader.pictures(paths)), 1)
    cards = [
        Card({"role": str(place), "picture": str(paths[at])}, partial(thumbnail, shown[paths[at]], 0))
        for place, at in order
    ]
    _show("Photographs in order", [("first to last", cards)], out, json)


def anticipate(
    among: Narrated,
    /,
    picture: Path | None = None,
    sentence: str | None = None,
    answer: Kind = "sentence",
    before: bool = False,
    top: Count = 5,
    out: Page = Path("next.html"),
    json: Json = None,
    whisper: Whisper = WHISPER,
    weights: Weights = SHIPPED,
) -> None:
    """Say what comes after a picture or a sentence, with frames or sentences from a folder of videos.

    Args:
        picture: Ask about this picture.
        sentence: Ask about this sentence.
        answer: Answer with frames, or with sentences.
        before: Say what came before instead.
        top: How many answers.
    """
    if bool(picture) == bool(sentence and sentence.strip()):
        raise InputError("ask with exactly one of --picture and --sentence, which may not be empty")
    shown, narrations = open_video(picture) if picture else None, find_narrations(among)
    network, reader = _load(weights, whisper)

    from counterflow.methods.mmcc import inference
    from counterflow.methods.mmcc.nodes import thumbnail

    if picture and shown:
        modality, features = FRAMES, reader.pictures([picture])
        question = Card({"role": "question", "picture": str(picture)}, partial(thumbnail, shown, 0))
    else:
        modality, features = TEXT, reader.sentences([str(sentence)])
        question = Card({"role": "question", "sentence": sentence})
    with progress_bar("Reading") as progress:
        nodes = reader.read_each(narrations, progress, filmed=answer == "picture", narrated=answer == "sentence")
    query = network.embed(modality, features)
    found = inference.anticipate(network, query, modality, nodes, MODALITIES[answer], not before, top)
    answers = [node.card(str(at), probability) for at, (node, probability) in enumerate(found, 1)]
    rows = [("question", [question]), ("answers", answers)]
    _show("What came before" if before else "What comes next", rows, out, json)


def score(
    data: Narrated,
    /,
    against: str | None = None,
    json: Json = None,
    whisper: Whisper = WHISPER,
    weights: Weights = SHIPPED,
) -> None:
    """Score ordering, the arrow of time and anticipation: on the videos that a table marks for testing, or on all.

    Args:
        against: Another model, to be scored beside it.
    """
    narrations = find_narrations(data)

    from counterflow.methods.mmcc.scores import score_all

    models = [_load(Weights(name, weights.device), whisper) for name in (weights.model, against) if name]
    with progress_bar("Reading") as progress:
        columns = score_all(models, narrations, progress)
    header = ["", weights.model, *([against, "difference"] if against else [])]
    rows = [[name.replace("_", " "), *(f"{column[name]:.3f}" for column in columns)] for name in columns[0]]
    print_table("Means over videos, with 95% intervals", header, rows)
    if json:
        plain = ({name: one._asdict() for name, one in column.items()} for column in columns)
        write_json(json, dict(zip(header[1:], plain, strict=True)))


def _one_narration(path: Path, name: str | None) -> Narration:
    narrations = [narration for narration in find_narrations([path]) if name in (None, narration.name)]
    if len(narrations) > 1:
        raise InputError(f"{path} holds {len(narrations)} videos: choose one, as in --name={narrations[0].name}")
    if not narrations:
        raise InputError(f"{path} holds no video" + (f" named {name}" if name else ""))
    return narrations[0]


def _load(weights: Weights, whisper: str = WHISPER) -> tuple["MmccNetwork", "NodeReader"]:
    from counterflow.methods.mmcc.nodes import NodeReader

    network = METHOD.load(*weights).requires_grad_(False)
    return network, NodeReader(network.config, whisper, network.device)


def _show(title: str, rows: Sequence[tuple[str, Sequence[Card]]], out: Path, json: Json) -> None:
    write_page(out, title, rows)
    if json:
        write_json(json, [{"heading": heading, "items": [card.facts for card in cards]} for heading, cards in rows])
    for heading, cards in rows:
        lines = (f"  {card.caption}  {card.facts.get('sentence', '')}".rstrip() for card in cards)
        print(f"{heading}:", *lines, sep="\n")
    print(f"Wrote {out}")


COMMANDS: list[Command] = [cycles, transitions, unshuffle, anticipate, score]
