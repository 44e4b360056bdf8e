"""Pictures of Opt-CWM at work."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from counterflow.catalog import load_counterfactual
from counterflow.drawing.charts import Chart, draw_charts
from counterflow.drawing.sheets import FOUND, HIDDEN, Panel, Ring, colour_map, draw_sheet
from counterflow.layers.colours import denormalise
from counterflow.methods.cwm.masks import mask_pixels
from counterflow.methods.cwm.model import CwmModel
from counterflow.methods.cwm.predictor import resize
from counterflow.methods.cwm.probes import GaussianProbe
from counterflow.tracking.model import MotionModel
from counterflow.tracking.pairs import check_pair, match_pair
from counterflow.tracks.points import as_positions
from counterflow.training.loop import LOG_FILE, history_path
from counterflow.utils.errors import InputError

Point = Sequence[float]
CLOSE_UP = 12  # pixels round a probe
CHECKPOINTS = 6  # of training, in the picture of a probe's evolution


def draw_counterfactuals(
    models: Mapping[str, CwmModel], source: np.ndarray, target: np.ndarray, xy: Point
) -> np.ndarray:
    """A row for each model: the last zoom of its program, under the first of its masks."""
    return draw_sheet([counterfactual_panels(name, model, source, target, xy) for name, model in models.items()])


@torch.inference_mode()
def counterfactual_panels(name: str, model: CwmModel, source: np.ndarray, target: np.ndarray, xy: Point) -> list[Panel]:
    point = as_positions([xy])
    check_pair(source, target, point)
    frames, shape = (model.encode(source), model.encode(target)), model.program.shape
    model.expect(1)
    (stages,) = model.stages(*frames, torch.tensor(point, device=model.device))
    found, (size, corners, clean_pass, outcome, _) = model.conclude(stages, frames[1]), stages[-1]
    scale = np.array([shape.side / size[1], shape.side / size[0]])
    in_crops = np.stack([point[0], found.numpy().xy[0]]) - corners[0].cpu().numpy()
    query, answer = ((in_crops + 0.5) * scale - 0.5).tolist()
    shown = ~mask_pixels(clean_pass.hidden[0, 0, 1], shape.patch)
    revealed = denormalise(clean_pass.pairs[0, 1]) * shown
    clean, heat = outcome.clean[0, 0] + revealed, outcome.heat((shape.side, shape.side))[0].cpu().numpy()
    caption = "Found at {:.1f}, {:.1f}" if found.visible[0] else "Hidden, near {:.0f}, {:.0f}"
    colour = FOUND if found.visible[0] else HIDDEN
    return [
        Panel(f"Frame 0, {name}", _rgb(denormalise(outcome.probed_source[0, 0])), [Ring(query)]),
        Panel("Revealed of frame 1", _rgb(revealed)),
        Panel("Clean prediction", _rgb(clean)),
        Panel("Probed prediction", _rgb(clean + outcome.difference[0, 0])),
        Panel(f"Difference, up to {heat.max():.2f}", colour_map(heat, 0, heat.max())),
        Panel(caption.format(*found.xy[0].tolist()), _rgb(denormalise(clean_pass.pairs[0, 1])), [Ring(answer, colour)]),
    ]


@torch.inference_mode()
def draw_probe_maps(model: CwmModel, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The amplitude and width that the learned probe would have in each patch of `source`."""
    check_pair(source, target)
    program, probe = model.program, model.program.experiment.probe
    if not isinstance(probe, GaussianProbe):
        raise InputError("maps need a learned probe")
    whole = program.observe_whole([model.encode(rgb).image for rgb in (source, target)], program.draw_masks(1)[0])
    gaussian = probe.shape(whole.tokens[0])
    rows = []
    for name, values in (
        ("Amplitude", gaussian.amplitude),
        ("Sigma", (gaussian.row_sigma + gaussian.column_sigma) / 2),
    ):
        maps = resize(values.mean(0).permute(2, 0, 1), source.shape[:2]).cpu().numpy()
        row = [Panel("Frame 0", source) if name == "Amplitude" else Panel("Frame 1", target)]
        for colour, one in zip(("red", "green", "blue"), maps, strict=True):
            low, high = float(one.min()), float(one.max())
            row.append(Panel(f"{name} of {colour}: {low:.2f} to {high:.2f}", colour_map(one, low, high)))
        rows.append(row)
    return draw_sheet(rows, 180)


def draw_answers(
    models: Mapping[str, MotionModel], source: np.ndarray, target: np.ndarray, xy: np.ndarray
) -> np.ndarray:
    """Several models' matches for the same points."""
    panels = [Panel("Queries", source, [Ring(point) for point in xy.tolist()])]
    for name, model in models.items():
        found = match_pair(model, source, target, as_positions(xy))
        results = zip(found.xy.tolist(), found.visible, xy.tolist(), strict=True)
        panels.append(Panel(name, target, [Ring(to, FOUND if seen else HIDDEN, start) for to, seen, start in results]))
    return draw_sheet([panels[start : start + 2] for start in range(0, len(panels), 2)], 320)


def draw_evolution(run: Path, source: np.ndarray, target: np.ndarray, xy: Point, device: str) -> np.ndarray:
    """The probe, its difference image and its answer at several moments of a `train probe` run."""
    steps = [entry["step"] for entry in _read_log(run) if history_path(run, entry["step"]).exists()]
    if not steps:
        raise InputError(f"{run} has no earlier models: it must be a run of train probe, with --history")
    columns = []
    for step in sorted({steps[round((len(steps) - 1) * share**2)] for share in np.linspace(0, 1, CHECKPOINTS)}):
        model = load_counterfactual(str(history_path(run, step)), device)
        probed_source, *_, difference, answer = counterfactual_panels("", model, source, target, xy)
        columns.append([Panel(f"Step {step}", _close_up(probed_source)), difference, answer])
    return draw_sheet(list(zip(*columns, strict=True)), 190)


def draw_training(run: Path) -> np.ndarray:
    """Reconstruction loss, which is all that `train probe` sees, beside the flow error that it never sees."""
    log = _read_log(run)
    names = {"held_out_reconstruction": "held-out reconstruction loss", "median_flow_error": "median flow error, px"}
    steps = [entry["step"] for entry in log]
    charts = [Chart("step", label, steps, {"": [e[key] for e in log]}) for key, label in names.items() if key in log[0]]
    if not charts:
        raise InputError(f"{run} is not a run of train probe")
    return draw_charts(charts)


def _read_log(run: Path) -> Sequence[dict]:
    try:
        return [json.loads(line) for line in (run / LOG_FILE).read_text().splitlines()]
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise InputError(f"{run} is not the folder of a training run") from error


def _close_up(panel: Panel) -> np.ndarray:
    x, y = (min(max(round(part) - CLOSE_UP, 0), len(panel.rgb) - 2 * CLOSE_UP) for part in panel.rings[0].xy)
    return panel.rgb[y : y + 2 * CLOSE_UP, x : x + 2 * CLOSE_UP]


def _rgb(image: Tensor) -> np.ndarray:
    return (255 * image.clamp(0, 1)).round().byte().permute(1, 2, 0).cpu().numpy()
