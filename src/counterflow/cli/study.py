"""Rerun one of the Opt-CWM paper's experiments."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from tyro.conf import OmitArgPrefixes, arg

from counterflow.catalog import load_model
from counterflow.cli.models import Counterfactual, Models
from counterflow.cli.train import training_report
from counterflow.console.options import Command, Data, Device, check_figure, check_json, require_at_least
from counterflow.console.show import print_scores, print_table, progress_bar, write_json
from counterflow.drawing.charts import Chart, draw_charts
from counterflow.media.writer import write_picture
from counterflow.methods.cwm.config import PredictorConfig
from counterflow.methods.cwm.training_config import PREDICTOR_PRESETS, PROBE_PRESETS
from counterflow.training.config import Run
from counterflow.utils.errors import InputError

if TYPE_CHECKING:
    from counterflow.evaluation.scoring import Results
    from counterflow.tracking.model import MotionModel

Labelled = Annotated[Path, arg(metavar="LABELLED", help="A TAP-Vid pickle, or a folder of videos with npz labels.")]
Figure = Annotated[Path | None, arg(help="Draw the result here, as .png or .jpg.")]


@dataclass(frozen=True)
class Scoring:
    protocol: Literal["gap", "first"] = "gap"
    """The paper's ablations use first, which costs about as much as gap on every frame."""
    gap: int = 5
    """Frames between query and target, in the gap protocol."""
    every: int = 1
    """In the gap protocol, ask on one frame in this many."""
    json: Path | None = None
    """Write the scores here too, with those of each video."""
    device: Device = "auto"

    def check(self, labelled: Path) -> None:
        require_at_least(1, gap=self.gap, every=self.every)
        check_json(self.json)
        if not labelled.exists():
            raise InputError(f"{labelled} does not exist")

    def report(self, labelled: Path, models: Mapping[str, "MotionModel"], gaps: Sequence[int] = ()) -> "Results":
        from counterflow.evaluation.datasets import read_clips
        from counterflow.evaluation.scoring import score_tracking

        with progress_bar("Scoring") as progress:
            clips = read_clips(labelled, progress=progress)
            results = score_tracking(models, clips, [self.protocol], gaps or [self.gap], self.every)
        if not results:
            raise InputError(f"found nothing to score in {labelled}: it needs .pkl or .npz labels")
        if empty := [row["protocol"] for row in results if math.isnan(row["scores"]["OA"])]:
            raise InputError(f"{labelled} has nothing to score for {empty[0]}: its labelled frames are too few")
        print_scores(results)
        if self.json:
            write_json(self.json, {"data": str(labelled), "every": self.every, "results": results})
        return results


Options = OmitArgPrefixes[Scoring]
DEFAULTS = Scoring()


def probes(labelled: Labelled, /, model: Counterfactual = "cwm-small", scoring: Options = DEFAULTS) -> None:
    """Table 2: learned, fixed and untrained probes, with more and fewer masks and zooms."""
    scoring.check(labelled)
    from counterflow.jobs.ablations import probes_masks_and_zooms

    scoring.report(labelled, probes_masks_and_zooms(model, scoring.device))


def training_masks(
    labelled: Labelled,
    data: Data,
    /,
    out: Path = Path("runs/training-masks"),
    preset: Literal["debug", "laptop"] = "laptop",
    steps: int | None = None,
    size: int | None = None,
    scoring: Options = DEFAULTS,
) -> None:
    """Table 5: train a predictor and a probe under each kind of mask, and score them.

    Args:
        out: The folder of the runs. Stopped ones go on, and finished ones are kept.
        preset: Of both recipes.
        steps: Train each predictor for this many steps, and its probe for a quarter as many.
        size: Side of the predictors' input, if not the preset's.
    """
    scoring.check(labelled)
    require_at_least(4, steps=steps)
    predictor, probe = PREDICTOR_PRESETS[preset], PROBE_PRESETS[preset]
    if steps:
        predictor = replace(predictor, loop=replace(predictor.loop, steps=steps))
        probe = replace(probe, loop=replace(probe.loop, steps=steps // 4))
    if size:
        predictor = replace(predictor, model=replace(predictor.model, size=size))
        probe = replace(probe, conditioned=replace(probe.conditioned, size=size))
    from counterflow.jobs import ablations

    with training_report(out) as report:
        models = ablations.training_masks(predictor, probe, data, Run(out=out, device=scoring.device), report)
    scoring.report(labelled, models)


def test_masks(labelled: Labelled, /, model: Counterfactual = "cwm-small", scoring: Options = DEFAULTS) -> None:
    """Table 6: how much of frame 1 to hide when probing."""
    scoring.check(labelled)
    from counterflow.jobs.ablations import hidden_shares

    scoring.report(labelled, hidden_shares(model, scoring.device))


def zooms(
    labelled: Labelled, /, model: Counterfactual = "cwm-small", figure: Figure = None, scoring: Options = DEFAULTS
) -> None:
    """Figure 6: accuracy at each threshold, by the number of zooms."""
    scoring.check(labelled)
    check_figure(figure)
    from counterflow.evaluation.scoring import threshold_chart
    from counterflow.jobs.ablations import zoom_counts

    results = scoring.report(labelled, zoom_counts(model, scoring.device))
    if figure:
        write_picture(figure, draw_charts([threshold_chart(results)]))


def gaps(
    labelled: Labelled,
    /,
    model: Models = ("cwm-small", "cwm-small:probe=red", "fast"),
    gaps: tuple[int, ...] = (1, 10, 20),
    figure: Figure = None,
    scoring: Options = DEFAULTS,
) -> None:
    """Figures 7 to 9: several models' error against the frame gap, and their accuracy at each threshold at --gap.

    Args:
        gaps: The gaps to try, beside --gap.
    """
    scoring.check(labelled)
    check_figure(figure)
    tried = sorted({*gaps, scoring.gap})
    require_at_least(1, gaps=tried[0])
    from counterflow.evaluation.scoring import threshold_chart

    models = {name: load_model(name, scoring.device) for name in model}
    results = replace(scoring, protocol="gap").report(labelled, models, tried)
    if figure:
        errors = {name: [row["scores"]["AD"] for row in results if row["model"] == name] for name in models}
        by_gap = Chart("frame gap", "mean error, px at 256x256", tried, errors, log_x=True)
        by_threshold = threshold_chart([row for row in results if row["protocol"] == f"gap {scoring.gap}"])
        write_picture(figure, draw_charts([by_gap, by_threshold]))


def speed(
    points: int = 16,
    masks: int = 1,
    zooms: int = 0,
    model: OmitArgPrefixes[PredictorConfig] = PredictorConfig(),  # noqa: B008
    json: Path | None = None,
    device: Device = "auto",
) -> None:
    """Time the paper's ViT against the plain way of running it. On a laptop this takes about five minutes.

    Args:
        json: Write the figures here too.
    """
    require_at_least(1, points=points)
    check_json(json)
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
