"""Train a model, or resume a run that was stopped."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tyro
from tyro.conf import arg

from counterflow.catalog import METHODS
from counterflow.console.options import Command
from counterflow.console.show import progress_bar
from counterflow.jobs.distill_spec import distill_recipe
from counterflow.methods.spec import Method, RecipeSpec
from counterflow.utils.errors import InputError

if TYPE_CHECKING:
    from counterflow.training.loop import Report

Paths = Annotated[tuple[Path, ...], arg(metavar="DATA", help="Files to train on, or folders of them.")]
Preset = Annotated[str, arg(help="laptop; debug, for a run of seconds; or paper, where the paper has one.")]


@dataclass
class _Presets:
    """The options that supply the other options' defaults, and so are parsed first."""

    preset: str = "laptop"
    student: str = "fast"


def commands(arguments: Sequence[str]) -> list[Command]:
    chosen, _ = tyro.cli(_Presets, prog="counterflow train", args=arguments, return_unknown_args=True, add_help=False)
    recipes = {name: (method, recipe) for method in METHODS for name, recipe in method.recipes.items()}
    recipes["distill"] = distill_recipe(chosen.student)
    if arguments and arguments[0] in recipes and chosen.preset not in (presets := recipes[arguments[0]][1].presets):
        raise InputError(f"this recipe's presets are {', '.join(presets)}, and not {chosen.preset}")
    return [_command(name, *recipe, chosen.preset) for name, recipe in recipes.items()]


def _command(name: str, method: Method, recipe: RecipeSpec, preset: str) -> Command:
    default_run = recipe.run(out=Path("runs", name))
    default_config = recipe.presets.get(preset) or next(iter(recipe.presets.values()))

    def command(
        data: Paths,
        /,
        preset: Preset = "laptop",
        run: recipe.run = default_run,  # type: ignore[name-defined]
        config: type(default_config) = default_config,  # type: ignore[valid-type]
    ) -> None:
        from counterflow.jobs.train import train_recipe

        with training_report(run.out) as report:
            train_recipe(method, recipe, config, data, run, report)

    command.__name__, command.__doc__ = name, recipe.about
    return command


@contextmanager
def training_report(out: Path) -> Iterator["Report"]:
    with progress_bar("Training") as progress:

        def report(share: float, entry: dict[str, float] | None) -> None:
            progress(round(share * 10_000), 10_000)
            if entry:
                print("  ".join(f"{name} {value:.5g}" for name, value in entry.items()), flush=True)
            if share == 1 and entry:
                print(f"The model is in {out}")

        yield report
