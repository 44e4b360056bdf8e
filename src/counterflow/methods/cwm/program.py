"""The counterfactual program: probe the whole frames, and then ever closer crops round the answer."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from counterflow.devices import vector
from counterflow.layers.sampling import rescale
from counterflow.methods.cwm.config import ProgramConfig
from counterflow.methods.cwm.counterfactual import CleanPass, Experiment, Outcome, hard_location, peak_location
from counterflow.methods.cwm.masks import draw_masks, hide_around
from counterflow.methods.cwm.network import CwmNetwork
from counterflow.methods.cwm.predictor import resize
from counterflow.methods.cwm.probes import Probe, SquareProbe
from counterflow.synth.dice import Dice
from counterflow.utils.errors import InputError

Size = tuple[int, int]  # height, width
SMALLEST_CROP = 8
MEMORY_MB = {"cpu": 48}  # larger batches are slower there
ACCELERATOR_MEMORY_MB = 4096


class Stage(NamedTuple):
    """One counterfactual for Q points. Positions are in the user's pixels."""

    size: Size  # of the crops
    corners: Tensor  # [Q,2,2] the top left of each frame's crop
    clean_pass: CleanPass
    outcome: Outcome
    xy: Tensor  # [Q,2] the answer so far


class Program:
    def __init__(self, network: CwmNetwork, config: ProgramConfig, device: torch.device) -> None:
        predictor = network.to(device).eval().predictor
        self.config, self.device, self.shape = config, device, predictor.config
        square = SquareProbe(config.probe, config.square or self.shape.patch, config.painted)
        if square.side > self.shape.side // 4:
            raise InputError(f"square must be at most {self.shape.side // 4}, a quarter of the predictor's input")
        probe: Probe | None = network.probe if config.probe == "learned" else square
        if probe is None:
            raise InputError("this predictor has no learned probe: run train probe, or choose probe=red or green")
        self.memory = (config.memory_mb or MEMORY_MB.get(device.type, ACCELERATOR_MEMORY_MB)) << 20
        self.experiment = Experiment(predictor, probe, config.bfloat16, max(1, self.memory // predictor.bytes_per_pass))

    def crop_sizes(self, size: Size) -> list[Size]:
        """Of every stage, from the whole frame on. The first zoom only makes it square."""
        zooms, sides = self.config.zooms, [min(size)]
        while len(sides) < zooms if zooms is not None else sides[-1] > self.shape.side:
            sides.append(max(int(self.config.shrink * sides[-1]), SMALLEST_CROP))
        return [size, *((side, side) for side in sides[:zooms])]

    def draw_masks(self, stages: int) -> Tensor:
        """[stages,1,M,2,g,g]. All points share them, so that no answer depends on which others are asked."""
        masks = draw_masks(Dice(self.config.seed), stages * self.config.masks, self.shape.grid, self.config.hidden)
        return masks.unflatten(0, (stages, 1, -1)).to(self.device)

    def run(
        self, frames: Sequence[Tensor], xy: Tensor, guess: Tensor | None = None, masks: Tensor | None = None
    ) -> Iterator[list[Stage]]:
        """The stages for the points `xy` [N,2] of two normalised `frames` [3,H,W], a batch of points at a time.

        With a `guess` [N,2], only the last zoom is run.
        """
        sizes = self.crop_sizes((frames[0].shape[1], frames[0].shape[2]))
        masks = self.draw_masks(len(sizes)) if masks is None else masks
        batch = self._batch_size(sizes[0])
        origin = torch.zeros(1, 2, 2, dtype=torch.long, device=self.device)
        if guess is not None and len(sizes) > 1:
            for points, start in zip(xy.split(batch), guess.split(batch), strict=True):
                yield [self._zoom(frames, points, start, origin, sizes[0], sizes[-1], masks[-1])]
            return
        whole = self.observe_whole(frames, masks[0])
        for points in xy.split(batch):
            stages = [self._probe(whole, points, origin.expand(len(points), -1, -1), sizes[0])]
            for size, hidden in zip(sizes[1:], masks[1:], strict=True):
                last = stages[-1]
                stages.append(self._zoom(frames, points, last.xy, last.corners, last.size, size, hidden))
            yield stages

    def observe_whole(self, frames: Sequence[Tensor], hidden: Tensor) -> CleanPass:
        return self.experiment.observe(torch.stack([self._to_side(frame) for frame in frames])[None], hidden)

    def strength(self, stage: Stage) -> Tensor:
        return stage.outcome.strength((self.shape.side,) * 2 if self.config.subpixel else stage.size)

    def _zoom(
        self,
        frames: Sequence[Tensor],
        xy: Tensor,
        guess: Tensor,
        outer_corners: Tensor,
        outer_size: Size,
        size: Size,
        hidden: Tensor,
    ) -> Stage:
        room = vector(outer_size[1] - size[1], outer_size[0] - size[0], device=self.device)
        centres = torch.stack([xy, guess], 1).round().long()
        corners = (centres - size[0] // 2).clamp(outer_corners, outer_corners + room)
        # The predictor can show the probe only where it has to guess.
        hidden = hide_around(
            hidden, self._to_input(guess - corners[:, 1], size) // self.shape.patch, self.config.subpixel
        )
        return self._probe(self.experiment.observe(self._crops(frames, corners, size), hidden), xy, corners, size)

    def _probe(self, clean_pass: CleanPass, xy: Tensor, corners: Tensor, size: Size) -> Stage:
        query, side = xy - corners[:, 0], self.shape.side
        at = self._to_input(query, size)
        outcome = self.experiment.intervene(clean_pass, at)
        if self.config.subpixel:
            moved = peak_location(outcome.heat((side, side)), self.config.sharpness) - at - self.experiment.probe.offset
            moved = moved * vector(size[1] / side, size[0] / side, device=self.device)
        else:
            moved = hard_location(outcome.heat(size)) - (xy.round() - corners[:, 0])
        return Stage(size, corners, clean_pass, outcome, query + moved + corners[:, 1])

    def _to_input(self, xy: Tensor, size: Size) -> Tensor:
        """The predictor's pixel for a place in a crop. The paper's rule has no half-pixel term."""
        scale = vector(self.shape.side / size[1], self.shape.side / size[0], device=self.device)
        pixel = rescale(xy, scale).round() if self.config.subpixel else scale * xy.round()
        return pixel.long().clamp(0, self.shape.side - 1)

    def _crops(self, frames: Sequence[Tensor], corners: Tensor, size: Size) -> Tensor:
        crops = [
            self._to_side(frame[:, y : y + size[0], x : x + size[1]])
            for pair in corners.tolist()
            for frame, (x, y) in zip(frames, pair, strict=True)
        ]
        return torch.stack(crops).unflatten(0, (-1, 2))

    def _to_side(self, image: Tensor) -> Tensor:
        return resize(image, (self.shape.side, self.shape.side), antialias=self.config.subpixel)

    def _batch_size(self, size: Size) -> int:
        heat_maps = 0 if self.config.subpixel else 32 * size[0] * size[1]
        return max(1, self.memory // (self.config.masks * self.experiment.predictor.bytes_per_pass + heat_maps))
