"""`counterflow probe`."""

from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import arg

from counterflow.catalog import load_counterfactual
from counterflow.cli.models import Counterfactual
from counterflow.console.options import Device, parse_point, read_pair
from counterflow.media.writer import write_picture
from counterflow.utils.model_names import with_options


def probe(
    a: Annotated[Path, arg(metavar="A")],
    b: Annotated[Path, arg(metavar="B")],
    /,
    point: Annotated[str, arg(metavar="X,Y")],
    out: Path = Path("probe.png"),
    probes: tuple[Literal["learned", "red", "green"], ...] = (),
    model: Counterfactual = "cwm-small",
    device: Device = "auto",
) -> None:
    """Draw how Opt-CWM finds a point: the probe, the two predictions, their difference and the answer.

    Args:
        a: The picture that the point is in.
        b: The picture to find it in.
        point: The point.
        out: Write the picture here, as .png or .jpg.
        probes: A row is drawn for each. The default is the model's own probe and the two squares.
    """
    xy, pictures = parse_point(point), read_pair(a, b, out)

    from counterflow.jobs.figures import draw_counterfactuals

    names = probes or (load_counterfactual(model, device).program.config.probe, "red", "green")
    models = {f"{name} probe": load_counterfactual(with_options(model, f"probe={name}"), device) for name in names}
    write_picture(out, draw_counterfactuals(models, *pictures, xy))
    print(f"Wrote {out}")
