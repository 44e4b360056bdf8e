"""A score for a tracker that needs no labels."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.evaluation.metrics import THRESHOLDS
from counterflow.layers.sampling import pixel_grid
from counterflow.synth.dice import Dice
from counterflow.tracking.clip import track_frames
from counterflow.tracking.model import MotionModel

SWAY = 12.0  # pixels that the camera drifts, at either end of a shot
TURN = 0.06  # and the radians that it turns, and the share by which it zooms


def round_trip_credit(model: MotionModel, frames: np.ndarray, xy: Tensor) -> Tensor:
    """From 0 to 1 for each point `xy` [N,2] of the first frame: how near home it comes, seen at both ends.

    It is tracked to the last frame through the even ones, and back through the odd ones, so that it cannot undo its
    mistakes by retracing the same noise. On the way back the camera drifts in a known way. A tracker that stands
    still therefore misses home by twice that drift, and earns nothing.
    """
    first, last = torch.zeros(len(xy)), len(frames) - 1
    outward, homeward = (frames[[0, *range(second, last, 2), last]] for second in (2, 1))
    there, seen = (part[-1] for part in track_frames(model, outward, first, xy))
    middle = torch.tensor(frames.shape[2:0:-1]) / 2 - 0.5
    phase, shift = torch.linspace(1, -1, len(homeward)), SWAY * torch.view_as_complex(Dice(len(frames)).direction())
    pose, shift = ((TURN + TURN * 1j) * phase).exp(), shift * phase

    def shown_at(places: Tensor, time: int) -> Tensor:
        return torch.view_as_real(torch.view_as_complex(places - middle) * pose[time] + shift[time]) + middle

    pixels = torch.view_as_complex(pixel_grid(*frames.shape[1:3]) - middle)
    filmed = []
    for time, rgb in enumerate(homeward[::-1]):
        where = torch.view_as_real((pixels - shift[time]) / pose[time]) / (middle + 0.5)
        image = F.grid_sample(
            torch.tensor(rgb.copy()).permute(2, 0, 1)[None].float(), where[None], "bicubic", "reflection", False
        )
        filmed.append(image[0].permute(1, 2, 0).round().clamp(0, 255).byte().numpy())
    turn = shown_at(there, 0)
    home, seen_again = (part[-1] for part in track_frames(model, filmed, first, turn.clamp(0 * middle, 2 * middle)))
    miss = (home - shown_at(xy, -1)).norm(dim=-1)
    return (miss[:, None] < torch.tensor(THRESHOLDS) / 2).float().mean(1) * (seen & seen_again)
