"""W2Rep's encoder, its EMA copy, and the predictor that trains them."""

import copy
import math

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from counterflow.devices import mixed_precision
from counterflow.layers.colours import standardise_rgb
from counterflow.layers.sampling import pixel_grid, rescale
from counterflow.layers.transformer import (
    Block,
    CrossAttention,
    PatchEmbed,
    layer_norm,
    sincos_encoding,
    xavier_linears,
)
from counterflow.methods.w2rep.config import Readout, W2RepConfig
from counterflow.methods.w2rep.masks import Masks
from counterflow.transfer.backbone import Backbone

INIT_STD = 0.02
ROTARY_BASE = 10


class Encoder(nn.Module):
    """Takes uint8 clips [B,T,H,W,3]. A lone image is a clip of one frame."""

    def __init__(self, config: W2RepConfig) -> None:
        super().__init__()
        self.config, self.embed = config, PatchEmbed(3, config.width, config.patch)
        self.context = nn.Parameter(INIT_STD * torch.randn(config.context_tokens, config.width))
        self.blocks = nn.ModuleList(Block(config.width, config.heads) for _ in range(config.depth))
        self.norm, self.context_norm = layer_norm(config.width), layer_norm(config.width)
        _initialise(self, self.blocks)
        shifts = (2 * (config.patch // 2) + 1) ** 2
        self.hint = nn.Linear(shifts, config.width, bias=False) if config.compare_frames else None

    def forward(self, clips: Tensor, visible: Tensor | None = None) -> Tensor:
        """Features [B,T*M,D] of all patches, or of the `visible` [B,M]: the others are dropped."""
        return self.norm(self.layers(clips, visible)[-1])

    def layers(self, clips: Tensor, visible: Tensor | None = None) -> list[Tensor]:
        outputs = [self._tokens(clips, visible)]
        with mixed_precision(clips.device):
            for block in self.blocks:
                outputs.append(block(outputs[-1]))
        return outputs[1:]

    def summarise(self, clips: Tensor, visible: Tensor | None = None) -> Tensor:
        """z(V): a few tokens [B,K,D] for each whole clip."""
        tokens = torch.cat([self.context.expand(len(clips), -1, -1), self._tokens(clips, visible)], 1)
        wanted = torch.arange(len(self.context), device=clips.device).expand(len(clips), -1)
        with mixed_precision(clips.device):
            for block in self.blocks:
                tokens = block(tokens, wanted=wanted if block is self.blocks[-1] else None)
        return self.context_norm(tokens)

    def _tokens(self, clips: Tensor, visible: Tensor | None) -> Tensor:
        length, grid, half = clips.shape[1], clips.shape[2] // self.config.patch, self.config.width // 2
        # A larger picture than was trained on spans the same range of positions.
        positions = rescale(pixel_grid(grid, grid, device=clips.device).flatten(0, 1), self.config.grid / grid)
        time = torch.arange(length, device=clips.device).float()[:, None, None]
        code = torch.cat(torch.broadcast_tensors(sincos_encoding(time, half), sincos_encoding(positions, half)), -1)
        tokens = self.embed(standardise_rgb(clips)).unflatten(1, (length, -1)) + code
        if self.hint and length > 1:
            tokens = tokens + F.pad(self.hint(_shift_evidence(clips, self.config.patch)), (0, 0, 0, 0, 1, 0))
        return (tokens if visible is None else tokens.take_along_dim(visible[:, None, :, None], 2)).flatten(1, 2)


class Predictor(nn.Module):
    def __init__(self, config: W2RepConfig) -> None:
        super().__init__()
        self.config, width, depth = config, config.predictor_width, range(config.predictor_depth)
        self.source_in, self.context_in = nn.Linear(config.width, width), nn.Linear(config.width, width)
        self.mask_token = nn.Parameter(INIT_STD * torch.randn(width))
        self.offset_in = nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))
        self.gates = nn.ModuleList(nn.Linear(width, width) for _ in depth)
        self.consults = nn.ModuleList(CrossAttention(width, config.heads) for _ in depth)
        self.blocks = nn.ModuleList(Block(width, config.heads) for _ in depth)
        self.out = nn.Sequential(layer_norm(width), nn.Linear(width, config.width))
        _initialise(self, self.blocks)
        if config.open_gates:
            xavier_linears(self)

    def forward(self, source: Tensor, context: Tensor, offsets: Tensor, masks: Masks) -> Tensor:
        """Features [B,K,Q,D] of the queried patches, in the frames that are `offsets` [B,K] from the source."""
        width, each = self.config.predictor_width, offsets.shape[1]
        positions = pixel_grid(self.config.grid, self.config.grid, device=source.device).flatten(0, 1)
        visible, queried = (sincos_encoding(positions[numbers], width) for numbers in masks)
        rotary = None
        if self.config.rotary:
            rotary = sincos_encoding(positions[torch.cat(masks[::-1], 1)], width // self.config.heads, ROTARY_BASE)
            rotary = rotary.repeat_interleave(each, 0)
        tokens = torch.cat([queried + self.mask_token, visible + self.source_in(source)], 1)
        tokens, context = (part.repeat_interleave(each, 0) for part in (tokens, self.context_in(context)))
        offset = self.offset_in(sincos_encoding(offsets.reshape(-1, 1, 1).float(), width))
        wanted = torch.arange(queried.shape[1], device=source.device).expand(len(tokens), -1)
        with mixed_precision(source.device):
            for gate, cross_attention, block in zip(self.gates, self.consults, self.blocks, strict=True):
                tokens = tokens + gate(offset) * cross_attention(tokens, context)
                tokens = block(tokens, wanted=wanted if block is self.blocks[-1] else None, rotary=rotary)
        return self.out(tokens).unflatten(0, (-1, each))


class W2RepNetwork(Backbone):
    """`target`, the moving average, is the encoder that is used. The rest serves training and its diagnostics."""

    kind = "w2rep"
    config: W2RepConfig

    def __init__(self, config: W2RepConfig) -> None:
        super().__init__()
        self.config, self.student, self.predictor = config, Encoder(config), Predictor(config)
        self.target = copy.deepcopy(self.student)

    def source(self, clips: Tensor, frame: Tensor, masks: Masks) -> Tensor:
        """h_s: the visible patches of each clip's `frame` [B], encoded alone."""
        return self.student(pick_frames(clips, frame[:, None]), masks.visible)

    def context(self, clips: Tensor, masks: Masks) -> Tensor:
        if self.config.variant in ("zero-context", "same-frame-only"):
            return torch.zeros_like(self.student.context).expand(len(clips), -1, -1)
        return self.student.summarise(clips, masks.visible)

    def predict_same(self, source: Tensor, masks: Masks) -> Tensor:
        nothing = torch.zeros_like(self.student.context).expand(len(source), -1, -1)
        return self.predictor(source, nothing, source.new_zeros(len(source), 1), masks)

    def predict_across(self, source: Tensor, context: Tensor, offsets: Tensor, masks: Masks) -> Tensor:
        source = source.detach() if self.config.variant == "source-stop-gradient" else source
        return self.predictor(source, context, offsets * (self.config.variant != "no-offset"), masks)

    @torch.no_grad()
    def targets(self, frames: Tensor, masks: Masks) -> Tensor:
        """What there is to predict [B,K,Q,D], from whole `frames` [B,K,S,S,3] that are each encoded alone."""
        features = self.frame_features(frames)
        if self.config.centre_targets:
            features = features - features.mean((0, 1))
        return F.layer_norm(features, (self.config.width,)).take_along_dim(masks.queries[:, None, :, None], 2)

    def frame_features(self, frames: Tensor) -> Tensor:
        """[B,K,P,D]."""
        return self.target(frames.flatten(0, 1)[:, None]).unflatten(0, frames.shape[:2])

    def pooled(self, prepared: Tensor, readout: Readout = "joint") -> Tensor:
        return self.target(prepared).mean(1) if readout == "joint" else self.frame_features(prepared).mean((1, 2))

    def patches(self, prepared: Tensor) -> Tensor:
        layers = self.target.layers(prepared[:, prepared.shape[1] // 2, None])
        quarters = sorted({math.ceil(len(layers) * share / 4) - 1 for share in range(1, 5)})
        return torch.cat([self.target.norm(layers[at]) for at in quarters], -1).unflatten(1, (self.config.grid, -1))


def pick_frames(clips: Tensor, frames: Tensor) -> Tensor:
    return clips[torch.arange(len(clips), device=clips.device)[:, None], frames]


def _shift_evidence(clips: Tensor, patch: int) -> Tensor:
    """[B,T-1,P,K]: how much better each patch fits its past under each shift than under the opposite one.

    It reads no pixel outside the patch, so what a mask hides stays hidden.
    """
    grey = rearrange(clips[..., 1], "b t (h i) (w j) -> b t (h w) i j", i=patch, j=patch).float()
    std, mean = torch.std_mean(grey, (3, 4), keepdim=True)
    spectra, reach = torch.fft.rfft2((grey - mean) / (std + 4), (2 * patch, 2 * patch)), patch // 2
    fit = torch.fft.irfft2(spectra[:, 1:] * spectra[:, :-1].conj()).roll((reach, reach), (3, 4))
    fit = fit[..., : 2 * reach + 1, : 2 * reach + 1].flatten(3) * (4 / patch**2)
    return fit - fit.flip(3)


def _initialise(network: nn.Module, blocks: nn.ModuleList) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            nn.init.trunc_normal_(layer.weight, std=INIT_STD)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    for number, block in enumerate(blocks, 1):
        for name in ("attn.proj.weight", "mlp.fc2.weight"):
            block.get_parameter(name).data /= math.sqrt(2 * number)
