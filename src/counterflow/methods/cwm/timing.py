"""Timing the counterfactual program against the plain way of running it."""

import time
from dataclasses import replace
from typing import Any

import torch

from counterflow.devices import choose_device, has_fast_bfloat16, seeded
from counterflow.methods.cwm.config import PredictorConfig, ProbeConfig, ProgramConfig
from counterflow.methods.cwm.network import CwmNetwork
from counterflow.methods.cwm.program import Program
from counterflow.methods.cwm.vit import VitPredictor
from counterflow.synth.dice import Dice
from counterflow.utils.progress import Progress, reporting


def time_program(
    shape: PredictorConfig, points: int, masks: int, zooms: int, device: str, progress: Progress | None = None
) -> list[dict[str, Any]]:
    """Seconds for each way, on random weights and frames, and the share of its results that equal the plain way's.

    The plain way is float32 and unfolded, with a clean and a probed pass for every point and mask.
    """
    place, rng = choose_device(device), Dice(0)
    with seeded(0):
        predictor = VitPredictor(shape)
        network = CwmNetwork(predictor, ProbeConfig())
    frames = list(rng.normal(2, 3, shape.side, shape.side).to(place))
    xy = rng.index(shape.side, points, 2).float().to(place)
    exact = ProgramConfig(masks=masks, zooms=zooms, bfloat16=False)
    variants = {"plain": exact, "float32": exact} | (
        {"bfloat16": replace(exact, bfloat16=True)} if has_fast_bfloat16(place) else {}
    )

    @torch.inference_mode()
    def answer(config: ProgramConfig, groups: list[torch.Tensor]) -> torch.Tensor:
        program = Program(network, config, place)
        return torch.cat([stages[-1].xy for group in groups for stages in program.run(frames, group)]).cpu()

    network.to(place)
    seconds, results = {}, {}
    for way, config in reporting(variants.items(), len(variants), progress):
        predictor.shortcuts = way != "plain"
        groups = [xy] if predictor.shortcuts else list(xy.split(1))
        # A GPU needs warming for each shape of batch. For a CPU, one point is plenty.
        answer(*((config, groups[:1]) if place.type != "cpu" else (replace(config, masks=1, zooms=0), [xy[:1]])))
        started = time.perf_counter()
        results[way] = answer(config, groups)
        seconds[way] = time.perf_counter() - started
    return [
        {
            "way": way,
            "seconds": seconds[way],
            "times_plain": seconds["plain"] / seconds[way],
            "same_answers": (results[way] == results["plain"]).all(-1).float().mean().item(),
        }
        for way in variants
    ]
