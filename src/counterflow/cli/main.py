"""The `counterflow` command. Each subcommand imports its heavy parts only once its arguments are good."""

import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version

from tyro.conf import Suppress

from counterflow.cli import mmcc, mosi, sdm, transfer, w2rep
from counterflow.cli.adapt import adapt
from counterflow.cli.bench import bench
from counterflow.cli.draw import DRAWINGS
from counterflow.cli.evaluate import evaluate, stress
from counterflow.cli.example import example
from counterflow.cli.flow import flow
from counterflow.cli.options import dispatch
from counterflow.cli.probe import probe
from counterflow.cli.render import convert, render
from counterflow.cli.study import STUDIES
from counterflow.cli.track import track
from counterflow.cli.train import train
from counterflow.cli.view import view
from counterflow.utils.errors import InputError


def group(name: str, commands: Iterable[Callable[..., None]], about: str) -> Callable[..., None]:
    """A command that has subcommands of its own."""

    def command(arguments: Suppress[Sequence[str]] = ()) -> None:
        dispatch(f"counterflow {name}", commands, arguments, about)

    command.__name__, command.__doc__ = name, about
    return command


GROUPS = {
    command.__name__: command
    for command in (
        train,
        group("draw", DRAWINGS, "Draw one of the Opt-CWM paper's figures."),
        group("study", STUDIES, "Rerun one of the Opt-CWM paper's experiments."),
        group("mosi", mosi.COMMANDS, "See where a video moves, with a network that learned from photographs."),
        group("w2rep", w2rep.COMMANDS, "Embed and search clips, with features that learned by predicting in time."),
        group("sdm", sdm.COMMANDS, "Split a video's motion into the dominant one and the rest."),
        group("mmcc", mmcc.COMMANDS, "Ask what comes next, of a model that learned from narrated video."),
        group("transfer", transfer.COMMANDS, "Teach mosi, w2rep or sdm your own labels or masks."),
    )
}
COMMANDS: list[Callable[..., None]] = [
    track,
    view,
    render,
    convert,
    flow,
    adapt,
    probe,
    example,
    evaluate,
    stress,
    bench,
    *GROUPS.values(),
]


def run(arguments: Sequence[str]) -> None:
    if list(arguments) == ["--version"]:
        print(version("counterflow"))
    elif arguments and arguments[0] in GROUPS:
        GROUPS[arguments[0]](arguments[1:])
    else:
        dispatch("counterflow", COMMANDS, arguments, "Point tracking and optical flow, learned without labels.")


def main() -> None:
    # Leave by an exception when terminated too, so that scratch files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        run(sys.argv[1:])
    except (InputError, OSError) as error:
        sys.exit("counterflow: " + " ".join(str(error).splitlines()))
    except KeyboardInterrupt:
        print("counterflow: interrupted", file=sys.stderr)
        sys.exit(130)
