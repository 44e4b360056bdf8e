"""Options that several commands share."""

from importlib.util import find_spec
from typing import Annotated

from tyro.conf import arg

from counterflow.errors import InputError

Model = Annotated[str, arg(metavar="NAME|FILE", help="fast, weights from train, dis, lucas-kanade or no-motion.")]
Device = Annotated[str, arg(help="A torch device, such as cpu or cuda. auto takes CUDA if there is one.")]
Baselines = Annotated[bool, arg(help="Also run the baselines: no motion, Lucas-Kanade and DIS.")]


def with_baselines(models: tuple[str, ...], baselines: bool) -> list[str]:
    if baselines and not find_spec("cv2"):
        raise InputError("the baselines need OpenCV: run pip install opencv-python-headless, or pass --no-baselines")
    return list(dict.fromkeys([*models, *(("dis", "lucas-kanade", "no-motion") if baselines else ())]))


def require_at_least(least: int, **options: int | None) -> None:
    for name, value in options.items():
        if value is not None and value < least:
            raise InputError(f"--{name} must be at least {least}, not {value}")
