"""MoSI's two backbones, R(2+1)D-10 (Tran et al., 2018) and R-2D3D-18 (Han et al., 2019), and its head."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from counterflow.devices import mixed_precision
from counterflow.methods.mosi.config import MosiConfig
from counterflow.transfer.backbone import Backbone

Span = tuple[int, int]  # in time, and in space
MEAN, STD = 0.45 * 255, 0.225 * 255


class MosiNetwork(Backbone):
    kind = "mosi"
    config: MosiConfig

    def __init__(self, config: MosiConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        if config.backbone == "r2plus1d":
            stem = [*_conv_norm(3, width, (3, 7), (1, 2), split=True), nn.ReLU(inplace=True)]
            plan = [(1, 3, (1, 1)), (2, 3, (2, 2)), (4, 3, (2, 2)), (8, 3, (2, 2))]
        else:
            pool = nn.MaxPool3d((1, 3, 3), (1, 2, 2), (0, 1, 1))
            stem = [*_conv_norm(3, width, (1, 7), (1, 2), split=False), nn.ReLU(inplace=True), pool]
            plan = [(1, 1, (1, 1)), (2, 1, (1, 2)), (4, 3, (2, 2)), (4, 3, (2, 2))]
        self.stem, self.stages, split = nn.Sequential(*stem), nn.ModuleList(), config.backbone == "r2plus1d"
        for growth, frames, stride in plan:
            before, width = width, growth * config.width
            stage = nn.Sequential(_Block(before, width, (frames, 3), stride, split))
            self.stages.append(stage if split else stage.append(_Block(width, width, (frames, 3), (1, 1), split)))
        self.head = nn.Linear(width, 4 * config.speeds + 1)
        for weight in self.head.parameters():
            weight.data /= 10  # so that all labels start equally likely
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def maps(self, clips: Tensor, stages: int = 4) -> list[Tensor]:
        """The output [B,C,t,h,w] of each of the first `stages`, for clips [B,T,H,W,3] of 0 to 255."""
        with self._precision(clips.device):
            outputs = [self.stem(((clips - MEAN) / STD).permute(0, 4, 1, 2, 3))]
            for stage in list(self.stages)[:stages]:
                outputs.append(stage(outputs[-1]))
        return outputs[1:]

    def pool_from(self, maps: Tensor, stage: int) -> Tensor:
        """The vector [B,D] that the head reads, given the output of `stage` (counted from 1)."""
        with self._precision(maps.device):
            for later in list(self.stages)[stage:]:
                maps = later(maps)
        return maps.float().mean((2, 3, 4))

    def pooled(self, prepared: Tensor) -> Tensor:
        return self.pool_from(self.maps(prepared)[-1], len(self.stages))

    def patches(self, prepared: Tensor) -> Tensor:
        middles = [maps[:, :, maps.shape[2] // 2].float() for maps in self.maps(prepared)[1:]]
        size = middles[0].shape[2:]
        return torch.cat([F.interpolate(maps, size, mode="bilinear") for maps in middles], 1).permute(0, 2, 3, 1)

    def forward(self, clips: Tensor) -> Tensor:
        return self.head(self.pooled(clips))

    def _precision(self, device: torch.device) -> torch.autocast:
        # On a CPU, torch's bfloat16 3D convolution gives garbage for its weights' gradient when a map is very small.
        return mixed_precision(device, wanted=device.type != "cpu" or not torch.is_grad_enabled())


class _Block(nn.Module):
    def __init__(self, before: int, width: int, kernel: Span, stride: Span, split: bool) -> None:
        super().__init__()
        first = _conv_norm(before, width, kernel, stride, split)
        second = _conv_norm(width, width, kernel, (1, 1), split)
        self.body = nn.Sequential(*first, nn.ReLU(inplace=True), *second)
        unchanged = before == width and stride == (1, 1)
        self.shortcut = nn.Sequential(*([] if unchanged else _conv_norm(before, width, (1, 1), stride, split=False)))

    def forward(self, maps: Tensor) -> Tensor:
        return F.relu(self.body(maps) + self.shortcut(maps), inplace=True)


def _conv_norm(before: int, width: int, kernel: Span, stride: Span, split: bool) -> list[nn.Module]:
    """A convolution and its norm. Split, it is one in space and one in time, with as many weights in all."""
    frames, side = kernel
    if split:
        middle = frames * side**2 * before * width // (side**2 * before + frames * width)
        in_space = _conv_norm(before, middle, (1, side), (1, stride[1]), split=False)
        return [*in_space, nn.ReLU(inplace=True), *_conv_norm(middle, width, (frames, 1), (stride[0], 1), split=False)]
    padding = (frames // 2, side // 2, side // 2)
    conv = nn.Conv3d(before, width, (frames, side, side), (stride[0], stride[1], stride[1]), padding, bias=False)
    return [conv, nn.BatchNorm3d(width, eps=1e-3)]
