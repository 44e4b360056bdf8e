"""The first three stages of a ResNet-34, with the names of the official checkpoint."""

import torch.nn.functional as F
from torch import Tensor, nn

from counterflow.methods.sea_raft.config import SeaRaftConfig


def conv(channels: int, width: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(channels, width, kernel, stride, kernel // 2, groups=groups)


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        stride = self.stride = 1 if channels == width else 2
        self.conv1, self.bn1 = conv(channels, width, 3, stride), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = conv(width, width, 3), nn.BatchNorm2d(width)
        self.downsample: nn.Module = nn.Identity()
        if stride == 2:
            self.bn3 = nn.BatchNorm2d(width)  # the checkpoint holds it under both names
            self.downsample = nn.Sequential(conv(channels, width, 1), self.bn3)

    def forward(self, maps: Tensor) -> Tensor:
        change = F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(maps))))))
        # Strided by slicing: on AVX-512, torch's strided 1x1 convolution corrupts the heap with 8 channels or fewer.
        return F.relu(self.downsample(maps[..., :: self.stride, :: self.stride]) + change)


class Trunk(nn.Module):
    def __init__(self, channels: int, config: SeaRaftConfig) -> None:
        super().__init__()
        narrow, middle, wide = config.width // 2, config.width, 2 * config.width
        self.conv1, self.bn1 = conv(channels, narrow, 7, 2), nn.BatchNorm2d(narrow)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(ResidualBlock(before, width), *(ResidualBlock(width, width) for _ in range(blocks - 1)))
            for before, width, blocks in zip(
                (narrow, narrow, middle), (narrow, middle, wide), config.blocks, strict=True
            )
        )
        self.final_conv = conv(wide, wide, 1)

    def forward(self, image: Tensor) -> Tensor:
        return self.final_conv(self.layer3(self.layer2(self.layer1(F.relu(self.bn1(self.conv1(image)))))))
