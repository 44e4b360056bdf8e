"""`counterflow adapt`."""

import math
from pathlib import Path
from typing import Annotated

from tyro.conf import arg

from counterflow.console.options import Channel, Device, Slice, check_output
from counterflow.console.show import progress_bar
from counterflow.data.config import VideoConfig
from counterflow.utils.errors import InputError


def adapt(
    videos: Annotated[tuple[Path, ...], arg(metavar="VIDEO")],
    /,
    out: Path,
    minutes: float = 10,
    model: str = "fast",
    channel: Channel = None,
    slice: Slice = None,
    device: Device = "auto",
) -> None:
    """Tune the tracker to your own footage, with no labels.

    Args:
        videos: Videos, folders of them, or folders of frames.
        out: Write the model here, as .safetensors.
        minutes: The time to take, in all.
        model: The model to start from: fast, or a path.
    """
    if not 0 < minutes < math.inf:
        raise InputError(f"--minutes must be above 0, not {minutes}")
    check_output(out, [".safetensors"], [*videos, model])
    config = VideoConfig(channel=channel, slice=slice)

    from counterflow.jobs import adapt

    with progress_bar("Adapting") as progress:
        comparison = adapt.adapt(videos, config, minutes, out, model, device, progress)
    print(f"Round-trip score on held-out frames: {comparison.before:.1f} before, {comparison.after:.1f} after")
    if comparison.improved:
        print(f"Wrote the adapted model to {out}")
    else:
        print(f"That is no clear gain (it takes {comparison.margin:.1f}), so {out} holds the starting model, unchanged")
