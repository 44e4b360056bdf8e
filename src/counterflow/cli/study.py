"""Rerun one of the Opt-CWM paper's experiments."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from tyro.conf import Positional, arg

from counterflow.catalog import load_counterfactual, load_model
from counterflow.cli.train import training_report
from counterflow.console.options import Command, Count, Data, Device, Figure, Json, at_least
from counterflow.console.show import print_scores, print_table, progress_bar, write_json
from counterflow.drawing.charts import Chart, draw_charts
from counterflow.jobs.model_options import Counterfactual, Models
from counterflow.media.writer import write_picture
from counterflow.methods.cwm.config import PredictorConfig
from counterflow.methods.cwm.training_config import PREDICTOR_PRESETS, PROBE_PRESETS
from counterflow.training.config import Run
from counterflow.utils.errors import ConfigError, InputError
from counterflow.utils.model_names import with_options

if TYPE_CHECKING:
    from counterflow.evaluation.scoring import Results
    from counterflow.tracking.model import MotionModel


@dataclass(frozen=True)
class Scoring:
    labelled: Annotated[Positional[Path], arg(metavar="LABELLED")]
    """A TAP-Vid pickle, or a folder of videos with npz labels."""
    protocol: Literal["gap", "first"] = "gap"
    """The paper's ablations use first, which costs about as much as gap on every frame."""
    gap: Count = 5
    """Frames between query and target, in the gap protocol."""
    every: Count = 1
    """In the gap protocol, ask on one frame in this many."""
    json: Json = None
    device: Device = "auto"

    def __post_init__(self) -> None:
        if not self.labelled.exists():
            raise ConfigError(f"{self.labelled} does not exist")

    def report(self, models: Mapping[str, "MotionModel"], gaps: Sequence[int] = ()) -> "Results":
        from counterflow.evaluation.datasets import read_clips
        from counterflow.evaluation.scoring import score_tracking

        with progress_bar("Scoring") as progress:
            clips = read_clips(self.labelled, progress=progress)
            results = score_tracking(models, clips, [self.protocol], gaps or [self.gap], self.every)
        if not results:
            raise InputError(f"found nothing to score in {self.labelled}: it needs .pkl or .npz labels")
        if empty := [row["protocol"] for row in results if math.isnan(row["scores"]["OA"])]:
            raise InputError(f"{self.labelled} has nothing to score for {empty[0]}: its labelled frames are too few")
        print_scores(results)
        if self.json:
            write_json(self.json, {"data": str(self.labelled), "every": self.every, "results": results})
        return results


@dataclass(frozen=True)
class ScoringAndData(Scoring):
    data: Positional[Data] = ()


Drawn = Annotated[Figure, arg(help="Draw the result here, as .png or .jpg.")]


def probes(scoring: Scoring, model: Counterfactual = "cwm-small") -> None:
    """Table 2: learned, fixed and untrained probes, with more and fewer masks and zooms."""
    from counterflow.jobs.ablations import probes_masks_and_zooms

    scoring.report(probes_masks_and_zooms(model, scoring.device))


def training_masks(
    scoring: ScoringAndData,
    out: Path = Path("runs/training-masks"),
    preset: Literal["debug", "laptop"] = "laptop",
    steps: Annotated[int | None, at_least(4)] = None,
    size: int | None = None,
) -> None:
    """Table 5: train a predictor and a probe under each kind of mask, and score them.

    Args:
        out: The folder of the runs. Stopped ones go on, and finished ones are kept.
        preset: Of both recipes.
        steps: Train each predictor for this many steps, and its probe for a quarter as many.
        size: Side of the predictors' input, if not the preset's.
    """
    predictor, probe = PREDICTOR_PRESETS[preset], PROBE_PRESETS[preset]
    if steps:
        predictor = replace(predictor, loop=replace(predictor.loop, steps=steps))
        probe = replace(probe, loop=replace(probe.loop, steps=steps // 4))
    if size:
        predictor = replace(predictor, model=replace(predictor.model, size=size))
        probe = replace(probe, conditioned=replace(probe.conditioned, size=size))
    from counterflow.jobs import ablations

    with training_report(out) as report:
        models = ablations.training_masks(predictor, probe, scoring.data, Run(out=out, device=scoring.device), report)
    scoring.report(models)


def test_masks(scoring: Scoring, model: Counterfactual = "cwm-small") -> None:
    """Table 6: how much of frame 1 to hide when probing."""
    shares = {
        f"{share:.0%} hidden": with_options(model, f"hidden={share}") for share in (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
    }
    scoring.report({title: load_counterfactual(name, scoring.device) for title, name in shares.items()})


def zooms(scoring: Scoring, model: Counterfactual = "cwm-small", figure: Drawn = None) -> None:
    """Figure 6: accuracy at each threshold, by the number of zooms."""
    from counterflow.evaluation.scoring import threshold_chart

    options = [f"zooms={count}" for count in range(5)]
    results = scoring.report({one: load_counterfactual(with_options(model, one), scoring.device) for one in options})
    if figure:
        write_picture(figure, draw_charts([threshold_chart(results)]))


def gaps(
    scoring: Scoring,
    model: Models = ("cwm-small", "cwm-small:probe=red", "fast"),
    gaps: Annotated[tuple[int, ...], at_least(1)] = (1, 10, 20),
    figure: Drawn = None,
) -> None:
    """Figures 7 to 9: several models' error against the frame gap, and their accuracy at each threshold at --gap.

    Args:
        gaps: The gaps to try, beside --gap.
    """
    tried = sorted({*gaps, scoring.gap})
    from counterflow.evaluation.scoring import threshold_chart

    models = {name: load_model(name, scoring.device) for name in model}
    results = replace(scoring, protocol="gap").report(models, tried)
    if figure:
        errors = {name: [row["scores"]["AD"] for row in results if row["model"] == name] for name in models}
        by_gap = Chart("frame gap", "mean error, px at 256x256", tried, errors, log_x=True)
        by_threshold = threshold_chart([row for row in results if row["protocol"] == f"gap {scoring.gap}"])
        write_picture(figure, draw_charts([by_gap, by_threshold]))


def speed(
    points: Count = 16,
    masks: int = 1,
    zooms: int = 0,
    model: PredictorConfig = PredictorConfig(),
    json: Json = None,
    device: Device = "auto",
) -> None:
    """Time the paper's ViT against the plain way of running it. On a laptop this takes about five minutes."""
    if model.form != "vit":
        raise InputError("only the vit form has a plain way to be timed against")
    from counterflow.methods.cwm.timing import time_program

    with progress_bar("Timing") as progress:
        rows = time_program(model, points, masks, zooms, device, progress)
    setting = f"{model.side} px, points: {points}, masks: {masks}, zooms: {zooms}"
    cells = [[r["way"], f"{r['seconds']:.3f}", f"{r['times_plain']:.2f}", f"{r['same_answers']:.0%}"] for r in rows]
    print_table(setting, ["way", "seconds", "times plain", "same answers"], cells)
    if json:
        write_json(json, {"setting": setting, "device": device, "results": rows})


COMMANDS: list[Command] = [probes, training_masks, test_masks, zooms, gaps, speed]
