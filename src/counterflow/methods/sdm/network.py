"""SDM: predict the next frame's features in two stages, each steered by one token.

Shapes: B clips, T frames, P patches, C channels of frozen features, D of the network's own.
"""

from itertools import pairwise
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from counterflow.devices import mixed_precision
from counterflow.layers.frozen import frozen_model, image_tokens
from counterflow.layers.mlp import mlp
from counterflow.layers.sampling import pixel_grid, window_offsets
from counterflow.layers.transformer import Block, CrossAttention, layer_norm, sincos_encoding, xavier_linears
from counterflow.methods.sdm.config import SdmConfig
from counterflow.synth.dice import Dice
from counterflow.transfer.backbone import Backbone
from counterflow.utils.errors import InputError

REGISTERS = 4
POSITION_BASE = 100
NEIGHBOURS = 5  # side of the square of patches that each is compared with


class Transitions(NamedTuple):
    """Each runs along the T-1 steps of a clip."""

    primary: Tensor  # p [B,T-1,D]
    compensated: Tensor  # u [B,T-1,P,D]: the earlier frame, after the dominant motion
    residual: Tensor  # r
    final: Tensor  # v


class Extractor(nn.Module):
    """Summarises, in one token, what changed between two maps."""

    def __init__(self, config: SdmConfig) -> None:
        super().__init__()
        self.config, width, depth = config, config.width, range(config.extractor_depth)
        self.first, self.registers = (nn.Parameter(0.02 * torch.randn(count, width)) for count in (1, REGISTERS))
        self.when = nn.Parameter(torch.randn(2, 1, width) / 2)  # or a motion would look like its reverse
        self.likeness = mlp(NEIGHBOURS**2, width, width) if config.compare_neighbours else None
        self.consults = nn.ModuleList(CrossAttention(width, config.heads) for _ in depth)
        self.blocks = nn.ModuleList(Block(width, config.heads) for _ in depth)
        self.map_norm, self.norm = layer_norm(width), layer_norm(width)

    def forward(self, last: Tensor | None, before: Tensor, after: Tensor) -> Tensor:
        maps = self.map_norm(torch.stack([before, after], 1))
        memory = maps + self.when + sincos_encoding(_positions(self.config, maps), self.config.width, POSITION_BASE)
        if self.likeness:
            memory = memory + self.likeness(self._compare(maps))[:, None]
        token = self.first.expand(len(maps), -1) if last is None else last
        tokens = torch.cat([token[:, None], self.registers.expand(len(maps), -1, -1)], 1)
        for cross_attention, block in zip(self.consults, self.blocks, strict=True):
            tokens = block(tokens + cross_attention(tokens, memory.flatten(1, 2)))
        return self.norm(tokens[:, 0])

    def _compare(self, maps: Tensor) -> Tensor:
        """[B,P,K]: how much more like each later patch its neighbours were before than they are now."""
        near = _positions(self.config, maps)[:, None] + window_offsets(NEIGHBOURS, device=maps.device)
        x, y = near.clamp(0, self.config.grid - 1).long().unbind(-1)
        unit = F.normalize(maps - maps.mean(2, keepdim=True), dim=-1)
        then, now = (unit[:, 1:] @ unit.mT).take_along_dim((y * self.config.grid + x)[None, None], 3).unbind(1)
        return 5 * (then - now)


class Predictor(nn.Module):
    """Moves a map as one token says. It never sees the frame that it predicts."""

    def __init__(self, config: SdmConfig) -> None:
        super().__init__()
        self.config, depth = config, range(config.predictor_depth)
        self.steers = nn.ModuleList(nn.Linear(config.width, config.width) for _ in depth)
        self.blocks = nn.ModuleList(Block(config.width, config.heads) for _ in depth)
        self.places = nn.Parameter(0.2 * torch.randn(config.grid**2, config.width))

    def forward(self, maps: Tensor, token: Tensor) -> Tensor:
        rotary = sincos_encoding(_positions(self.config, maps), self.config.width // self.config.heads, POSITION_BASE)
        for steer, block in zip(self.steers, self.blocks, strict=True):
            # Attention to one key is a linear map. It comes first, to choose which neighbours are copied.
            steering = steer(token)[:, None] + self.places
            maps = block(maps + steering, rotary=rotary) - steering
        return maps


class SdmNetwork(Backbone):
    kind = "sdm"
    config: SdmConfig
    mean: Tensor
    spread: Tensor
    to_camera: Tensor

    def __init__(self, config: SdmConfig) -> None:
        super().__init__()
        self.config, channels = config, config.encoder_width * len(config.encoder_blocks)
        self.embed = mlp(channels, config.width, config.width)
        self.extract_primary, self.extract_residual = Extractor(config), Extractor(config)
        self.predict_primary, self.predict_residual = Predictor(config), Predictor(config)
        self.restore = nn.Linear(config.width, channels)
        xavier_linears(self)
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("spread", torch.ones(channels))
        # A linear probe from `directed_token` to `Velocities.camera`. No loss depends on it.
        self.register_buffer("to_camera", torch.zeros(4, config.width))

    def frozen_tokens(self, frames: Tensor) -> Tensor:
        """Class and patch tokens [...,1+P,C] of uint8 pictures [...,S,S,3]."""
        config, sizes = self.config, frozen_model(self.config.encoder, frames.device).config
        blocks = range(1, sizes.num_hidden_layers + 1)
        if sizes.hidden_size != config.encoder_width or not set(config.encoder_blocks) <= set(blocks):
            raise InputError(f"{config.encoder} has blocks 1 to {blocks[-1]}, of width {sizes.hidden_size}")
        return image_tokens(config.encoder, frames, config.encoder_blocks).half()

    def prepare(self, clips: Tensor) -> Tensor:
        return self.frozen_tokens(clips)[..., 1:, :]

    def augment(self, rng: Dice, prepared: Tensor) -> Tensor:
        return prepared

    def standardise(self, prepared: Tensor) -> Tensor:
        return prepared.float().sub_(self.mean).div_(self.spread)

    def forward(self, features: Tensor, residual: Tensor | slice = slice(None)) -> Transitions:
        """From standardised `features` [B,T,P,C]. Only the clips `residual` go through the second stage."""
        steps, primary, token = [], None, None
        with mixed_precision(features.device):
            maps = self.embed(features).unbind(1)
            for before, after in pairwise(maps):
                primary = self.extract_primary(primary, before, after)
                compensated = self.predict_primary(before, primary)
                token = self.extract_residual(token, compensated[residual], after[residual])
                steps.append((primary, compensated, token, self.predict_residual(compensated[residual], token)))
        return Transitions(*(torch.stack(part, 1).float() for part in zip(*steps, strict=True)))

    def advance(self, features: Tensor, primary: Tensor, residual: Tensor | None) -> Tensor:
        """The features [...,P,C] that follow `features` [B,P,C] under the given tokens [B,D]."""
        maps = self.predict_primary(self.embed(features), primary)
        return self.restore(maps if residual is None else self.predict_residual(maps, residual))

    def directed_token(self, pair: Tensor) -> Tensor:
        """The primary token of `pair` [B,2,P,C], less that of its reverse. It is 0 for a still pair."""
        before, after = self.embed(pair).unbind(1)
        return self.extract_primary(None, before, after) - self.extract_primary(None, after, before)

    def pooled(self, prepared: Tensor) -> Tensor:
        steps = self(self.standardise(prepared))
        return torch.cat([steps.primary[:, -1], steps.residual[:, -1]], -1)

    def patches(self, prepared: Tensor) -> Tensor:
        """The middle frame's predicted map, and the size of what each stage changed or left unexplained."""
        features = self.standardise(prepared[:, : prepared.shape[1] // 2 + 1])
        steps, actual = self(features), self.embed(features[:, -1])
        compensated, final = steps.compensated[:, -1], steps.final[:, -1]
        maps = torch.cat([final, (final - compensated).abs(), (actual - compensated).abs()], -1)
        return maps.unflatten(1, (self.config.grid, -1))

    def untrained(self) -> Self:
        fresh = super().untrained()
        fresh.mean, fresh.spread = self.mean, self.spread  # which describe the frozen encoder, and are not learned
        return fresh


def _positions(config: SdmConfig, like: Tensor) -> Tensor:
    return pixel_grid(config.grid, config.grid, device=like.device).flatten(0, 1)
