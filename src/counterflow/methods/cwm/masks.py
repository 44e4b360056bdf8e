"""Which patches a predictor may not see: bool [...,2,g,g] for the two frames, true where hidden."""

import torch
from torch import Tensor

from counterflow.methods.cwm.config import MaskKind
from counterflow.synth.dice import Dice


def draw_masks(rng: Dice, count: int, grid: int, share: float, kind: MaskKind = "factored") -> Tensor:
    hidden = rng.uniform(0, 1, count, 2, grid * grid).argsort(-1) < int(share * grid * grid)
    if kind != "random":
        hidden[:, 0] = hidden[:, 1] & (kind == "tube")
    return hidden.view(count, 2, grid, grid)


def hide_around(hidden: Tensor, patch: Tensor, wholly: bool = False) -> Tensor:
    """Masks [Q or 1,M,2,g,g] with frame 1 hidden in the 3x3 block round each `patch` [Q,2].

    As many patches are revealed in exchange, from the top left. By the paper's rule those may lie in the block
    itself; `wholly` keeps them out of it.
    """
    near_x, near_y = ((torch.arange(hidden.shape[-1], device=patch.device) - patch[..., None]).abs() <= 1).unbind(1)
    block = (near_y[:, :, None] & near_x[:, None]).flatten(1)[:, None]
    first, second = hidden.flatten(3).expand(len(patch), -1, -1, -1).unbind(2)
    exposed = block & ~second
    spare = second & ~block if wholly else second
    second = (second | exposed) & ~(spare & (spare.cumsum(-1) <= exposed.sum(-1, keepdim=True)))
    return torch.stack([first, second], 2).unflatten(3, hidden.shape[3:])


def mask_pixels(hidden: Tensor, patch: int) -> Tensor:
    """From patches [...,g,g] to pixels [...,1,L,L]."""
    return hidden.repeat_interleave(patch, -1).repeat_interleave(patch, -2).unsqueeze(-3)
