"""What students practise on: short clips, and points with known tracks.

Frame 0 of a clip is from long ago. The others follow one another, as in a video.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.data.backgrounds import choose_backdrops
from counterflow.layers.sampling import sample_patches
from counterflow.synth.dice import Dice
from counterflow.synth.scenes import Scenes
from counterflow.training.material import Supply

LONGEST_STREAK = 8.0  # of motion blur, in pixels
CHOICE = 6  # random points drawn for each one that is used


class Labels(NamedTuple):
    """N points, in order of scene."""

    scene: Tensor  # [N]
    asked: Tensor  # [N] the frame on which each is asked for
    xy: Tensor  # [T,N,2]
    visible: Tensor  # [T,N]
    slack: Tensor  # [T,N] 0 for pseudo-motion; for a teacher's labels, as in `ShotLabels`


class Paths(NamedTuple):
    """M tracks in each scene, from which a lesson's points are chosen."""

    xy: Tensor  # [B,T,M,2]
    visible: Tensor  # [B,T,M]
    slack: Tensor  # [B,T,M]
    interest: Tensor  # [B,M]


class Lesson:
    """`count` clips of `length` frames. Where the supply has labelled footage, a `real_share` of them show it."""

    frames: Tensor  # uint8 [B,T,H,W,3]

    @torch.no_grad()
    def __init__(
        self,
        dice: Dice,
        supply: Supply,
        count: int,
        length: int,
        size: int,
        cutouts: int,
        real_share: float,
        exact_labels: bool,
    ) -> None:
        self.dice, self.exact_labels = dice, exact_labels
        gap = dice.log_uniform(0.025, 0.4, count, 1)
        times = (gap * dice.uniform(0.8, 1.2, count, length)).cumsum(1)
        times[:, :1] -= (gap * dice.log_uniform(3, 40, count, 1)).clamp(max=3)
        backdrop, self.taught = None, None
        if supply.reel and supply.reel.labels:
            backdrop, labels, liveliness = choose_backdrops(dice, supply.reel, count, length, real_share)
        self.scenes = Scenes(dice, supply.photos, supply.shapes, times, (size, size), cutouts, backdrop)
        if backdrop:
            xy, uncovered = self.scenes.trace_backdrop(labels.xy)
            slack = labels.slack / backdrop.scale[:, None, None]
            self.taught = Paths(xy, labels.visible & uncovered, slack, backdrop.shown[:, None] * (1 + 3 * liveliness))

        moves = self.scenes.motion.origin.diff(dim=2)[:, :, 1:]
        streak = torch.cat([moves[:, :, :1], moves, moves[:, :, -1:]], 2)
        streak = streak * dice.uniform(-0.5, 0.7, count, 1, 1, 1).clamp(min=0)
        self.frames = self.scenes.render(
            streak / (streak.norm(dim=-1, keepdim=True) / LONGEST_STREAK).clamp(min=1), supply.grain
        )

    @torch.no_grad()
    def pick_points(self, count: int, ask: Callable[[int, int], Tensor]) -> Labels:
        """`count` points of each clip. `ask` draws the frames on which points are asked for, in the shape given."""
        asked = ask(len(self.frames), CHOICE * count + (self.taught.xy.shape[2] if self.taught else 0))
        tracks = _exact_tracks(self.dice, self.scenes, asked[:, : CHOICE * count], self.exact_labels)
        if self.taught:
            tracks = Paths(*map(torch.cat, zip(tracks, self.taught, strict=True), (2, 2, 2, 1)))
        return _pick_points(self.dice, self.frames, tracks, asked, count)


def _exact_tracks(dice: Dice, scenes: Scenes, asked: Tensor, wanted: bool) -> Paths:
    xy, visible, layer = scenes.trace(dice.uniform(0, scenes.size[0] - 1, *asked.shape, 2), asked)
    interest = wanted * (1 + 1.5 * (layer > 0))
    if scenes.backdrop:  # only the teacher knows how that moves
        interest *= (layer > 0) | ~scenes.backdrop.shown[:, None]
    return Paths(xy, visible, torch.zeros_like(xy[..., 0]), interest)


def _pick_points(dice: Dice, frames: Tensor, tracks: Paths, asked: Tensor, count: int) -> Labels:
    """Of `tracks` that start on the frames `asked` [B,M], `count` such as people choose, and such as get hidden."""
    scene = torch.arange(len(frames), device=dice.device)[:, None]
    at_query = scene, asked, torch.arange(asked.shape[1], device=dice.device)
    known = tracks.slack.isfinite()
    usable = (tracks.interest > 0) & (tracks.visible & known)[at_query] & known[:, 1]
    query_frame = (scene * frames.shape[1] + asked).flatten()
    patches = sample_patches(frames.flatten(0, 1), query_frame, tracks.xy[at_query].flatten(0, 1), 5)
    texture = patches[..., 1].flatten(1).std(1).view(asked.shape).clamp(max=15) + 1.5
    seen = tracks.visible[:, 1:]
    drama = torch.where(seen.all(1), 1.0, torch.where(seen.any(1), 1.5, 0.4))
    odds = usable * tracks.interest * texture * drama * known.float().mean(1)
    chosen = dice.choose(F.threshold(odds, 0, 1e-9), count).flatten()
    scene = scene.expand(-1, count).flatten()
    slack = tracks.slack.masked_fill(~usable[:, None], torch.inf)
    over_time = (part[scene, :, chosen].transpose(0, 1) for part in (tracks.xy, tracks.visible, slack))
    return Labels(scene, asked[scene, chosen], *over_time)
