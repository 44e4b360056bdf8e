"""The `counterflow` command. Each subcommand imports its heavy parts only once its arguments are good."""

import signal
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version

import tyro

from counterflow.cli.bench import bench
from counterflow.cli.evaluate import evaluate
from counterflow.cli.example import example
from counterflow.cli.flow import flow
from counterflow.cli.track import track
from counterflow.cli.train import train
from counterflow.errors import InputError

COMMANDS: dict[str, Callable[..., None]] = {
    command.__name__: command for command in (track, flow, example, evaluate, bench, train)
}


def run(arguments: Sequence[str]) -> None:
    if list(arguments) == ["--version"]:
        print(version("counterflow"))
    elif arguments and arguments[0] == "train":
        train(arguments[1:])  # its options depend on the recipe and the preset
    else:
        tyro.extras.subcommand_cli_from_dict(
            COMMANDS,
            prog="counterflow",
            description="Point tracking and optical flow, learned without labels.",
            args=arguments or ["--help"],
        )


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
