"""Real footage as the background of a lesson, with the teacher's tracks on it.

The student has it harder than the teacher did: frames are skipped, and the scene then warps, blurs, dims and
covers what is left.
"""

import torch
from torch import Tensor

from counterflow.data.frame_buffer import Reel
from counterflow.data.labels import ShotLabels
from counterflow.synth.dice import Dice
from counterflow.synth.scenes import Backdrop

LONGEST_STRIDE = 6
DRAWS = 4  # for each backdrop that is used: most footage is dull, and the livelier is favoured


def choose_backdrops(
    dice: Dice, reel: Reel, count: int, length: int, share: float
) -> tuple[Backdrop, ShotLabels, Tensor]:
    """Backdrops for a `share` of `count` scenes, their labels [B,T,N,*], and how lively each point [B,N] is."""
    assert reel.labels is not None
    shot = dice.index(len(reel.first), DRAWS * count)
    stride = dice.log_uniform(1, LONGEST_STRIDE, DRAWS * count, 1).long()
    time = dice.index(1 << 16, DRAWS * count, 1) + stride * torch.arange(length, device=dice.device)
    time[:, 0] = dice.index(1 << 16, DRAWS * count)
    frames = reel.frame_at(shot, time)
    labels = ShotLabels(*(part[frames] for part in reel.labels))
    usable = (labels.visible & labels.slack.isfinite())[:, :2].all(1)
    liveliness = _liveliness(labels.xy, usable)
    odds = usable * (liveliness.square() + 0.01) + 1e-9
    kept = dice.choose(odds.sum(1).sqrt(), count)
    frames, labels = frames[kept], ShotLabels(*(part[kept] for part in labels))

    # The view keeps one point in sight, and follows it more or less closely.
    lead = labels.xy[torch.arange(count, device=dice.device), :, dice.choose(odds[kept], 1)[:, 0]]
    centre = lead[:, 1:2].lerp(lead, dice.uniform(0, 1, count, 1, 1))
    centre[:, 0] = lead[:, 0]
    backdrop = Backdrop(reel.frames[frames], centre, dice.log_uniform(0.7, 1.6, count), dice.chance(share, count))
    return backdrop, labels, liveliness[kept]


def _liveliness(xy: Tensor, usable: Tensor) -> Tensor:
    """From 0 to 1: how far each of the tracks [B,T,N,2] strays from the motion of the rest."""
    moved = xy - xy[:, :1]
    common = moved.masked_fill(~usable[:, None, :, None], torch.nan).nanquantile(0.5, 2, keepdim=True).nan_to_num()
    return ((moved - common).norm(dim=-1).amax(1) / 12).clamp(max=1)
