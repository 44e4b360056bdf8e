"""The `counterflow` command. Each subcommand imports its heavy parts only once its arguments are good."""

import signal
import sys
from collections.abc import Iterable, Sequence
from importlib import import_module
from importlib.metadata import version

import tyro

from counterflow.catalog import METHODS
from counterflow.cli import draw, study, train, transfer
from counterflow.cli.adapt import adapt
from counterflow.cli.bench import bench
from counterflow.cli.evaluate import evaluate, stress
from counterflow.cli.example import example
from counterflow.cli.flow import flow
from counterflow.cli.render import convert, render
from counterflow.cli.track import track
from counterflow.cli.view import view
from counterflow.console.options import Command, checked
from counterflow.utils.errors import ConfigError, InputError

COMMANDS: list[Command] = [track, view, render, convert, flow, adapt, draw.probe, example, evaluate, stress, bench]


def run(arguments: Sequence[str]) -> None:
    groups = {"train": train, "draw": draw, "study": study, "transfer": transfer}
    groups |= {method.kind: import_module(method.commands) for method in METHODS if method.commands}
    if list(arguments) == ["--version"]:
        print(version("counterflow"))
    elif arguments and (group := groups.get(name := arguments[0])):
        commands = train.commands(arguments[1:]) if group is train else group.COMMANDS
        _dispatch(f"counterflow {name}", group.__doc__, commands, arguments[1:])
    else:
        listed = [_listing(name, group.__doc__) for name, group in groups.items()]
        about = "Point tracking and optical flow, learned without labels."
        _dispatch("counterflow", about, [*COMMANDS, *listed], arguments)


def main() -> None:
    # Leave by an exception when terminated too, so that scratch files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        run(sys.argv[1:])
    except (ConfigError, InputError, OSError) as error:
        sys.exit("counterflow: " + " ".join(str(error).splitlines()))
    except KeyboardInterrupt:
        print("counterflow: interrupted", file=sys.stderr)
        sys.exit(130)


def _dispatch(prog: str, about: str | None, commands: Iterable[Command], arguments: Sequence[str]) -> None:
    named = {command.__name__.replace("_", "-"): checked(command) for command in commands}
    flat = (tyro.conf.OmitArgPrefixes,)  # the fields of a dataclass are plain options
    tyro.extras.subcommand_cli_from_dict(named, prog=prog, description=about, args=arguments or ["--help"], config=flat)


def _listing(name: str, about: str | None) -> Command:
    """A group's line in the top-level help. `run` hands the group its own arguments."""

    def group() -> None: ...

    group.__name__, group.__doc__ = name, about
    return group
