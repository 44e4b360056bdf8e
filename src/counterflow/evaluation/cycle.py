"""Cycle consistency: a score for a tracker that needs no labels."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.evaluation.metrics import THRESHOLDS
from counterflow.layers.sampling import pixel_grid
from counterflow.synth.dice import Dice
from counterflow.tracking.clip import track_frames
from counterflow.tracking.model import MotionModel

SHIFT = 12.0  # pixels that the camera drifts, at either end of a shot
ROTATION = 0.06  # and the radians that it turns, and the share by which it zooms


def cycle_consistency(model: MotionModel, frames: np.ndarray, xy: Tensor) -> Tensor:
    """From 0 to 1 for each point `xy` [N,2] of the first frame: how near its start it ends, visible at both ends.

    It is tracked to the last frame through the even ones, and back through the odd ones, so that it cannot undo its
    errors by retracing the same noise. On the way back the camera drifts in a known way. A tracker that stands
    still is therefore off by twice that drift, and scores 0.
    """
    first, last = torch.zeros(len(xy)), len(frames) - 1
    forward, backward = (frames[[0, *range(second, last, 2), last]] for second in (2, 1))
    end, visible = (part[-1] for part in track_frames(model, forward, first, xy))
    middle = torch.tensor(frames.shape[2:0:-1]) / 2 - 0.5
    phase, shift = torch.linspace(1, -1, len(backward)), SHIFT * torch.view_as_complex(Dice(len(frames)).direction())
    pose, shift = ((ROTATION + ROTATION * 1j) * phase).exp(), shift * phase

    def shown_at(places: Tensor, time: int) -> Tensor:
        return torch.view_as_real(torch.view_as_complex(places - middle) * pose[time] + shift[time]) + middle

    pixels = torch.view_as_complex(pixel_grid(*frames.shape[1:3]) - middle)
    warped = []
    for time, rgb in enumerate(backward[::-1]):
        where = torch.view_as_real((pixels - shift[time]) / pose[time]) / (middle + 0.5)
        image = F.grid_sample(
            torch.tensor(rgb.copy()).permute(2, 0, 1)[None].float(), where[None], "bicubic", "reflection", False
        )
        warped.append(image[0].permute(1, 2, 0).round().clamp(0, 255).byte().numpy())
    restart = shown_at(end, 0)
    restart = restart.clamp(0 * middle, 2 * middle)
    returned, visible_again = (part[-1] for part in track_frames(model, warped, first, restart))
    error = (returned - shown_at(xy, -1)).norm(dim=-1)
    return (error[:, None] < torch.tensor(THRESHOLDS) / 2).float().mean(1) * (visible & visible_again)
