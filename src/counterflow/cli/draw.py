"""Draw one of the Opt-CWM paper's figures."""

from pathlib import Path
from typing import Annotated

from tyro.conf import arg

from counterflow.catalog import load_counterfactual, load_model
from counterflow.cli.models import Counterfactual, Models
from counterflow.console.options import Command, Device, check_figure, parse_point, read_pair, require_at_least
from counterflow.media.writer import write_picture
from counterflow.tracks import picking
from counterflow.utils.errors import InputError

First = Annotated[Path, arg(metavar="A", help="The first picture.")]
Second = Annotated[Path, arg(metavar="B", help="The second picture.")]
RunFolder = Annotated[Path, arg(metavar="RUN", help="The folder of a train probe run.")]
Out = Annotated[Path, arg(help="Write the picture here, as .png or .jpg.")]


def maps(
    a: First, b: Second, /, out: Out = Path("maps.png"), model: Counterfactual = "cwm-small", device: Device = "auto"
) -> None:
    """The learned probe's amplitude and sigma, for each colour, all over a picture."""
    pictures = read_pair(a, b, out)

    from counterflow.jobs.figures import draw_probe_maps

    write_picture(out, draw_probe_maps(load_counterfactual(model, device), *pictures))
    print(f"Wrote {out}")


def answers(
    a: First,
    b: Second,
    /,
    out: Out = Path("answers.png"),
    model: Models = ("cwm-small", "cwm-small:probe=red", "fast"),
    grid: int = 8,
    device: Device = "auto",
) -> None:
    """Several models' answers for the same points, side by side.

    Args:
        grid: Ask for N x N evenly spaced points.
    """
    require_at_least(1, grid=grid)
    if not model:
        raise InputError("--model needs at least one name")
    source, target = read_pair(a, b, out)
    xy = picking.grid(grid, source.shape[1], source.shape[0])
    from counterflow.jobs.figures import draw_answers

    write_picture(out, draw_answers({name: load_model(name, device) for name in model}, source, target, xy))
    print(f"Wrote {out}")


def evolution(
    run: RunFolder,
    a: First,
    b: Second,
    /,
    point: Annotated[str, arg(metavar="X,Y", help="A point of the first picture.")],
    out: Out = Path("evolution.png"),
    device: Device = "auto",
) -> None:
    """One point's probe, difference image and answer, from the start of training to its end."""
    xy, pictures = parse_point(point), read_pair(a, b, out)

    from counterflow.jobs.figures import draw_evolution

    write_picture(out, draw_evolution(run, *pictures, xy, device))
    print(f"Wrote {out}")


def training(run: RunFolder, /, out: Out = Path("training.png")) -> None:
    """Reconstruction loss beside flow error, over the training of a probe."""
    check_figure(out)

    from counterflow.jobs.figures import draw_training

    write_picture(out, draw_training(run))
    print(f"Wrote {out}")


COMMANDS: list[Command] = [maps, answers, evolution, training]
