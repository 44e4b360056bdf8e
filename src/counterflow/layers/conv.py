"""Small convolutional blocks on maps [B,h,w,C], the layout in which CPUs convolve fastest."""

import torch.nn.functional as F
from torch import Tensor, nn


class Conv(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def downsample_conv(channels: int, width: int) -> Conv:
    """An even kernel puts each new cell at the centre of the four that it replaces."""
    return Conv(channels, width, 4, 2, 1)


class Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.first = Conv(width, width, 3, padding=dilation, dilation=dilation)
        self.second = Conv(width, width, 3, padding=1)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.second(F.relu(self.first(maps)))


def rms_norm(maps: Tensor) -> Tensor:
    """Each cell's channels scaled to a mean square of 1."""
    return F.rms_norm(maps, maps.shape[-1:], eps=1e-5)
