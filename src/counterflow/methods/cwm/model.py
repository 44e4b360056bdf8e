"""The counterfactual program as a motion model."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from counterflow.layers.colours import normalise
from counterflow.layers.sampling import is_inside
from counterflow.methods.cwm.program import Program, Stage
from counterflow.tracking.model import Found, MotionModel
from counterflow.tracking.pairwise import PairwiseModel
from counterflow.utils.progress import Forecast


class EncodedFrame(NamedTuple):
    image: Tensor  # [3,H,W], normalised. Nothing more can be done with one frame: the predictor mixes the two.
    for_guide: Any
    size: tuple[int, int]


class CwmModel(PairwiseModel[EncodedFrame]):
    """With a `guide`, that model makes the first guess, and only the last zoom is run."""

    flow_points = 3_600

    def __init__(self, program: Program, guide: MotionModel | None = None) -> None:
        self.program, self.guide = program, guide
        self.device, self.chain = program.device, program.config.chain
        self.forecast = Forecast("matches")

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
        """The working behind `match`, a batch of points at a time."""
        if self.guide:
            asked = xy.to(self.guide.device)
            guess = self.guide.match(source.for_guide, target.for_guide, asked).xy.to(self.device)
        zooms = len(self.program.crop_sizes(source.size)) - 1
        passes = self.program.config.masks * (2 if zooms and guess is not None else 2 * zooms + 1 + 1 / len(xy))
        # One point can take an hour, so the forecast hears of every pass.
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
