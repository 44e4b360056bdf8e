"""The counterfactual program as a motion model."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from counterflow.devices import seeded
from counterflow.layers.colours import normalise
from counterflow.layers.sampling import is_inside
from counterflow.methods.cwm.config import PROGRAM_PRESETS, PROGRAMS
from counterflow.methods.cwm.network import CwmNetwork
from counterflow.methods.cwm.program import Program, Stage
from counterflow.tracking.model import Found, MotionModel
from counterflow.tracking.pairwise import PairwiseModel
from counterflow.utils.model_names import apply_options
from counterflow.utils.progress import Forecast


class EncodedFrame(NamedTuple):
    image: Tensor  # [3,H,W], normalised. Nothing more can be done with one frame: the predictor mixes the two.
    for_guide: Any
    size: tuple[int, int]


class CwmModel(PairwiseModel[EncodedFrame]):
    """With a `guide`, that model makes the first guess, and only the last zoom is run."""

    flow_points = 3_600
    costly_points = True

    def __init__(self, program: Program, guide: MotionModel | None = None) -> None:
        self.program, self.guide = program, guide
        self.device, self.chain = program.device, program.config.chain
        self.forecast = Forecast("matches")

    @classmethod
    def from_options(
        cls, network: CwmNetwork, device: torch.device, options: str, load_model: Callable[[str, str], MotionModel]
    ) -> Self:
        defaults = PROGRAMS[network.config.form]
        config = apply_options(defaults if network.probe else replace(defaults, probe="red"), options, PROGRAM_PRESETS)
        guide = load_model(config.guess, str(device)) if config.guess else None
        with seeded(0):
            return cls(Program(network.at_scale(config.scale), config, device), guide)

    def expect(self, matches: int) -> None:
        self.forecast.expect(matches)

    def encode(self, rgb: np.ndarray) -> EncodedFrame:
        image = normalise(torch.tensor(rgb, device=self.device).permute(2, 0, 1) / 255)
        return EncodedFrame(image, self.guide and self.guide.encode(rgb), (rgb.shape[0], rgb.shape[1]))

    def match(self, source: EncodedFrame, target: EncodedFrame, xy: Tensor, guess: Tensor | None = None) -> Found:
        parts = [self.conclude(stages, target) for stages in self.stages(source, target, xy, guess)]
        return Found(*map(torch.cat, zip(*parts, strict=True)))

    def stages(
        self, source: EncodedFrame, target: EncodedFrame, xy: Tensor, guess: Tensor | None = None
    ) -> Iterator[list[Stage]]:
        """The stages behind `match`, a batch of points at a time."""
        if self.guide:
            guess = self.guide.match(source.for_guide, target.for_guide, xy.to(self.guide.device)).xy.to(self.device)
        zooms = len(self.program.crop_sizes(source.size)) - 1
        passes = self.program.config.masks * (2 if zooms and guess is not None else 2 * zooms + 1 + 1 / len(xy))
        # One point can take an hour, so the time estimate advances on every pass.
        predictor = self.program.experiment.predictor
        with predictor.register_forward_hook(lambda _, batch, out: self.forecast.advance(len(batch[0]) / passes)):
            yield from self.program.run([source.image, target.image], xy, guess)

    def conclude(self, stages: list[Stage], target: EncodedFrame) -> Found:
        last = stages[-1]
        arrived = self.program.strength(last) >= self.program.config.occluded_below
        # A rough error: half a pixel of the predictor's, and half of what the last zoom changed.
        change = (last.xy - stages[-2:][0].xy).norm(dim=-1)
        error = (max(last.size) / self.program.shape.side + change) / 2
        return Found(last.xy, arrived & is_inside(last.xy, *target.size), error)
