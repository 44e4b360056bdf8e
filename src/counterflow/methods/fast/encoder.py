"""One small encoder, shared by every level of an image pyramid."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from counterflow.devices import mixed_precision
from counterflow.layers.sampling import rescale

STRIDE = 4
LEVELS = 3
SIDE_MULTIPLE = STRIDE << (LEVELS - 1)  # of a frame that the encoder takes


def cell_size(level: int) -> int:
    return STRIDE << level


def to_cells(xy: Tensor, level: int) -> Tensor:
    """From pixels to positions in a level's features, which have a border of one cell."""
    return rescale(xy, 1 / cell_size(level)) + 1


def from_cells(xy: Tensor, level: int) -> Tensor:
    return rescale(xy - 1, cell_size(level))


def pixel_statistics(image: Tensor) -> Tensor:
    """The spread and mean [F,2] of pictures [F,3,H,W]."""
    return torch.stack(torch.std_mean(image[:, :, ::4, ::4].float(), dim=(1, 2, 3)), 1)


def standardise(image: Tensor, statistics: Tensor) -> Tensor:
    """In place."""
    spread, mean = statistics[:, :, None, None, None].unbind(1)
    return image.sub_(mean).div_(spread + 4)


def image_levels(image: Tensor) -> list[Tensor]:
    levels = [image]
    while len(levels) < LEVELS:
        levels.append(F.interpolate(levels[-1], scale_factor=0.5, mode="bilinear"))  # means of 2x2 pixels
    return levels


class Encoder(nn.Module):
    def __init__(self, channels: int, blocks: int) -> None:
        super().__init__()
        # Even kernels put each cell at the centre of its 4x4 pixels.
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 4, 2, 1), nn.ReLU(inplace=True), nn.Conv2d(16, channels, 4, 2, 1))
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(channels, channels, 3, padding=1),
                nn.ReLU(inplace=True),
                nn.Conv2d(channels, channels, 3, padding=1),
            )
            for _ in range(blocks)
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, frames: Tensor) -> list[Tensor]:
        """Unit-length features [F,h,w,C] of uint8 frames [F,H,W,3], finest first, in a border of zeros."""
        image = frames.permute(0, 3, 1, 2).float()
        return [self.embed(level) for level in image_levels(standardise(image, pixel_statistics(image)))]

    def embed(self, image: Tensor) -> Tensor:
        """The features of one level, from standardised pixels [F,3,H,W]."""
        with mixed_precision(image.device):
            features = self.stem(image)
            for block in self.blocks:
                features = block(features).add_(features)
        cells = F.pad(features.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1)).float()
        return cells * (1 / cells.norm(dim=-1, keepdim=True).clamp(min=1e-4))
