"""`counterflow train`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import tyro

from counterflow.cli.options import Device
from counterflow.cli.show import progress_bar
from counterflow.methods.fast.config import PRESETS, TrackerTraining


def train(arguments: tyro.conf.Suppress[Sequence[str]] = ()) -> None:
    """Train a model, or go on with a run that was stopped."""
    # The preset supplies every other option's default, so it is read first.
    early = argparse.ArgumentParser("counterflow train", add_help=False, allow_abbrev=False)
    early.add_argument("--preset", choices=PRESETS, default="laptop")
    defaults = PRESETS[early.parse_known_args(arguments)[0].preset]

    def tracker(
        photos: Path,
        /,
        out: Path = Path("runs/tracker"),
        preset: str = "laptop",
        init: str | None = None,
        device: Device = "auto",
        config: tyro.conf.OmitArgPrefixes[TrackerTraining] = defaults,
    ) -> None:
        """Teach the fast tracker with pseudo-motion made from photographs.

        Args:
            photos: A folder of photographs.
            out: The run's folder. If it holds a stopped run, that run goes on.
            preset: laptop, or debug for a run of seconds.
            init: Start from these weights: fast, or a path.
        """
        from counterflow.studies.teach import teach_tracker

        with progress_bar("Training") as progress:

            def report(share: float, entry: dict[str, float] | None) -> None:
                progress(round(share * 10_000), 10_000)
                if entry:
                    print("  ".join(f"{name} {value:.5g}" for name, value in entry.items()), flush=True)

            print(f"The model is in {teach_tracker(config, photos, out, init, device, report)}")

    tyro.extras.subcommand_cli_from_dict({"tracker": tracker}, prog="counterflow train", args=arguments or ["--help"])
