"""Draw one of the Opt-CWM paper's figures."""

from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import arg

from counterflow.catalog import load_counterfactual, load_model
from counterflow.console.options import NEEDS_CHARTS, Command, Count, Device, parse_point, read_pair, writes
from counterflow.console.show import show_picture
from counterflow.jobs.model_options import Counterfactual, Models
from counterflow.media.writer import PICTURE_SUFFIXES
from counterflow.tracks import picking
from counterflow.utils.errors import InputError
from counterflow.utils.model_names import with_options

First = Annotated[Path, arg(metavar="A", help="The first picture.")]
Second = Annotated[Path, arg(metavar="B", help="The second picture.")]
Point = Annotated[str, arg(metavar="X,Y", help="A point of the first picture.")]
RunFolder = Annotated[Path, arg(metavar="RUN", help="The folder of a train probe run.")]
Out = Annotated[Path, writes(*PICTURE_SUFFIXES), arg(help="Write the picture here, as .png or .jpg.")]


def probe(
    a: First,
    b: Second,
    /,
    point: Point,
    out: Out = Path("probe.png"),
    probes: tuple[Literal["learned", "red", "green"], ...] = (),
    model: Counterfactual = "cwm-small",
    device: Device = "auto",
) -> None:
    """Draw how Opt-CWM finds a point: the probe, the two predictions, their difference and the answer.

    Args:
        probes: A row is drawn for each. The default is the model's own probe and the two squares.
    """
    xy, pictures = parse_point(point), read_pair(a, b, out)

    from counterflow.jobs.figures import draw_counterfactuals

    names = probes or (load_counterfactual(model, device).program.config.probe, "red", "green")
    models = {f"{name} probe": load_counterfactual(with_options(model, f"probe={name}"), device) for name in names}
    show_picture(out, draw_counterfactuals(models, *pictures, xy))


def maps(
    a: First, b: Second, /, out: Out = Path("maps.png"), model: Counterfactual = "cwm-small", device: Device = "auto"
) -> None:
    """The learned probe's amplitude and sigma, for each colour, all over a picture."""
    pictures = read_pair(a, b, out)

    from counterflow.jobs.figures import draw_probe_maps

    show_picture(out, draw_probe_maps(load_counterfactual(model, device), *pictures))


def answers(
    a: First,
    b: Second,
    /,
    out: Out = Path("answers.png"),
    model: Models = ("cwm-small", "cwm-small:probe=red", "fast"),
    grid: Count = 8,
    device: Device = "auto",
) -> None:
    """Several models' answers for the same points, side by side.

    Args:
        grid: Ask for N x N evenly spaced points.
    """
    if not model:
        raise InputError("--model needs at least one name")
    source, target = read_pair(a, b, out)
    xy = picking.grid(grid, source.shape[1], source.shape[0])
    from counterflow.jobs.figures import draw_answers

    show_picture(out, draw_answers({name: load_model(name, device) for name in model}, source, target, xy))


def evolution(
    run: RunFolder, a: First, b: Second, /, point: Point, out: Out = Path("evolution.png"), device: Device = "auto"
) -> None:
    """One point's probe, difference image and answer, from the start of training to its end."""
    xy, pictures = parse_point(point), read_pair(a, b, out)

    from counterflow.jobs.figures import draw_evolution

    show_picture(out, draw_evolution(run, *pictures, xy, device))


def training(run: RunFolder, /, out: Annotated[Out, NEEDS_CHARTS] = Path("training.png")) -> None:
    """Reconstruction loss beside flow error, over the training of a probe."""

    from counterflow.jobs.figures import draw_training

    show_picture(out, draw_training(run))


COMMANDS: list[Command] = [maps, answers, evolution, training]
