"""Options that name motion models."""

from typing import Annotated

from tyro.conf import arg

from counterflow.catalog import BASELINES, motion_model_names
from counterflow.utils.extras import require_extra

Model = Annotated[str, arg(metavar="NAME|FILE", help=f"{', '.join(motion_model_names())}, or a path to weights.")]
Models = Annotated[tuple[str, ...], arg(help="Names of models, or paths to weights.")]
Counterfactual = Annotated[
    str, arg(metavar="NAME|FILE", help="cwm-small, opt-cwm or a path, with any options, as in cwm-small:masks=4.")
]
Baselines = Annotated[bool, arg(help="Also run the baselines: no motion, Lucas-Kanade and DIS.")]


def with_baselines(models: tuple[str, ...], baselines: bool) -> list[str]:
    if baselines:
        require_extra("baselines", "running without --no-baselines")
    return list(dict.fromkeys([*models, *(BASELINES if baselines else ())]))
