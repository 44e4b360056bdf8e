"""Real video as the background of a synthetic scene, with the teacher's tracks on it.

The student's input is augmented where the teacher's was not: frames are skipped, warped, blurred, dimmed and occluded.
"""

import torch
from torch import Tensor

from counterflow.data.frame_buffer import FrameBuffer
from counterflow.data.labels import TrackLabels
from counterflow.synth.dice import Dice
from counterflow.synth.scenes import Background

MAX_STRIDE = 6
OVERSAMPLING = 4  # candidates per background: most video barely moves, so those that do are favoured


def sample_backgrounds(
    rng: Dice, videos: FrameBuffer, batch_size: int, length: int, share: float
) -> tuple[Background, TrackLabels, Tensor]:
    """Backgrounds for a `share` of the scenes, their labels [B,T,N,*], and each point's motion score [B,N]."""
    assert videos.labels is not None
    shot = rng.index(len(videos.first), OVERSAMPLING * batch_size)
    stride = rng.log_uniform(1, MAX_STRIDE, OVERSAMPLING * batch_size, 1).long()
    time = rng.index(1 << 16, OVERSAMPLING * batch_size, 1) + stride * torch.arange(length, device=rng.device)
    time[:, 0] = rng.index(1 << 16, OVERSAMPLING * batch_size)
    frames = videos.frame_at(shot, time)
    labels = videos.labels.at(frames)
    usable = (labels.visible & labels.tolerance.isfinite())[:, :2].all(1)
    motion_score = _motion_score(labels.xy, usable)
    weights = usable * (motion_score.square() + 0.01) + 1e-9
    kept = rng.choose(weights.sum(1).sqrt(), batch_size)
    frames, labels = frames[kept], labels.at(kept)

    # The view keeps one point in sight, and follows it more or less closely.
    lead = labels.xy[torch.arange(batch_size, device=rng.device), :, rng.choose(weights[kept], 1)[:, 0]]
    centre = lead[:, 1:2].lerp(lead, rng.uniform(0, 1, batch_size, 1, 1))
    centre[:, 0] = lead[:, 0]
    background = Background(
        videos.frames[frames], centre, rng.log_uniform(0.7, 1.6, batch_size), rng.chance(share, batch_size)
    )
    return background, labels, motion_score[kept]


def _motion_score(xy: Tensor, usable: Tensor) -> Tensor:
    """From 0 to 1: how far each of the tracks [B,T,N,2] deviates from the motion of the rest."""
    moved = xy - xy[:, :1]
    common = moved.masked_fill(~usable[:, None, :, None], torch.nan).nanquantile(0.5, 2, keepdim=True).nan_to_num()
    return ((moved - common).norm(dim=-1).amax(1) / 12).clamp(max=1)
