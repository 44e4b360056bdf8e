"""The compact predictor. It has the ViT's inputs and output, but is built to move pixels, so it learns quickly.

It matches what is revealed of frame 1 into frame 0, coarse to fine; spreads those displacements over the hidden
patches; warps frame 0; and paints in what cannot be copied. Maps are [B,h,w,C].
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from counterflow.layers.colours import denormalise, normalise
from counterflow.layers.conv import Residual, downsample_conv, rms_norm
from counterflow.layers.flow import (
    correlation_volume,
    lookup_correlation,
    neighbours,
    resize_maps,
    smooth,
    upsample_convex,
    warp,
)
from counterflow.layers.sampling import pixel_grid, window_offsets
from counterflow.methods.cwm.alignment import Pixels, align
from counterflow.methods.cwm.config import TRANSPORT_PATCH as PATCH
from counterflow.methods.cwm.config import PredictorConfig
from counterflow.methods.cwm.masks import mask_pixels
from counterflow.methods.cwm.predictor import Hypotheses, Prediction, Predictor

DESCRIPTOR_WIDTH = 32  # channels that are matched
WINDOW = 7  # side of the square of displacements tried
REACH = 5  # side of the square of cells from which a displacement is propagated
ITERATIONS = (1, 2, 2)  # of refinement at each level, finest first
ALIGNMENTS = 2  # in each iteration


class Iteration(NamedTuple):
    state: Tensor
    flow: Tensor  # where in frame 0 each cell of frame 1 comes from
    start: Tensor  # the flow that the iteration began with
    log_probs: Tensor  # log probability of each step from there


class Refiner(nn.Module):
    """One iteration: step towards the best match, propagate from confident neighbours, and align the pixels."""

    offsets: Tensor
    nearness: Tensor

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.register_buffer("offsets", window_offsets(WINDOW).flip(-1), persistent=False)
        self.register_buffer("nearness", -window_offsets(REACH).square().sum(-1) / 2, persistent=False)
        self.read = nn.Linear(WINDOW**2 + width + 2, width)
        self.think = nn.Sequential(*(Residual(width, dilation=1 + block % 2) for block in range(depth)))
        self.decide = nn.Linear(width, WINDOW**2 + REACH**2 + 5)
        nn.init.zeros_(self.decide.weight)

    def forward(self, state: Tensor, flow: Tensor, volume: Tensor, source: Tensor, pixels: Pixels) -> Iteration:
        start, shown = flow.detach(), F.avg_pool2d(pixels.shown, 2).permute(0, 2, 3, 1) + 0.02
        match = lookup_correlation(volume, pixel_grid(*flow.shape[1:3], device=flow.device) + start, WINDOW)
        shared = smooth(match * shown) / smooth(shown)  # one cell says little, but its neighbours move much alike
        warped = warp(source.permute(0, 3, 1, 2), start).permute(0, 2, 3, 1)
        state = rms_norm(self.think(state + self.read(torch.cat([3 * shared, warped, 3 * _laplacian(start)], -1))))
        correction, propagation, controls = self.decide(state).float().split([WINDOW**2, REACH**2, 5], -1)
        own_gain, pull, confidence, shared_gain, damping = controls.split(1, -1)
        logits = 6 * F.softplus(own_gain) * match + 24 * F.softplus(shared_gain) * shared + correction
        log_probs = (logits - 0.2 * F.softplus(pull) * self.offsets.square().sum(-1)).log_softmax(-1)
        flow = flow + (log_probs.exp()[..., None] * self.offsets).sum(-2)
        around = neighbours(torch.cat([flow, confidence], -1), REACH, "replicate")
        weights = (self.nearness + propagation + around[..., 2, :]).softmax(-1)
        flow = (around[..., :2, :] * weights[..., None, :]).sum(-1)
        for _ in range(ALIGNMENTS):
            flow = flow + align(pixels, flow, (damping - 6).clamp(-9, 3).exp())
        return Iteration(state, flow, start, log_probs)


class TransportPredictor(Predictor):
    def __init__(self, config: PredictorConfig) -> None:
        super().__init__()
        fine, coarse = config.decoder_width, config.width
        self.config, self.token_width = config, fine
        self.bytes_per_pass = 4 * config.grid**4 + 6_000 * config.grid**2
        self.levels = nn.ModuleList(
            [
                nn.Sequential(downsample_conv(4, 16), nn.ReLU(), downsample_conv(16, fine), Residual(fine)),
                nn.Sequential(downsample_conv(fine, coarse), Residual(coarse)),
                nn.Sequential(downsample_conv(coarse, coarse), Residual(coarse)),
            ]
        )
        self.looks = nn.ModuleList(nn.Linear(width, DESCRIPTOR_WIDTH) for width in (fine, coarse, coarse))
        self.descend = nn.ModuleList(nn.Linear(coarse, width) for width in (fine, coarse))
        self.fine, self.coarse = Refiner(fine, config.decoder_depth), Refiner(coarse, config.depth)
        self.paint = nn.Linear(fine, (9 + 1 + 3) * PATCH**2)
        nn.init.zeros_(self.paint.weight)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, frames: Tensor, hidden: Tensor, specks: Tensor | None = None) -> Prediction:
        """Training may add `specks` [B,3,L,L] to the frame 0 that is matched, and not to the one that is copied."""
        shown = ~mask_pixels(hidden, PATCH)
        source = frames[:, 0].where(shown[:, 0], 0)
        if specks is not None:
            frames = torch.stack([source + specks, frames[:, 1]], 1)
        frames = normalise(denormalise(frames).clamp(0, 1)).where(shown, 0)  # it has never seen other colours
        # Frame 1 sets the contrast, so that a probe on frame 0 has no effect far from itself.
        share = shown[:, 1:].float().mean((3, 4), keepdim=True)
        mean = frames[:, 1:].mean((3, 4), keepdim=True) / share
        centred = (frames - mean) * shown
        contrast = (centred[:, 1:].square().mean((2, 3, 4), keepdim=True) / share).sqrt() + 0.15
        maps = rearrange(torch.cat([centred / contrast, ~shown], 2), "b t c h w -> (t b) h w c").contiguous()
        features = [maps := rms_norm(level(maps)) for level in self.levels]

        rounds = self._displace(features, centred / contrast, shown[:, 1])
        state, flows = rounds[-1].state, [one.flow for one in rounds]
        mixing, pixels = self.paint(state).float().split([9 * PATCH**2, 4 * PATCH**2], -1)
        flows.append(PATCH * upsample_convex(flows[-1], mixing, PATCH, "replicate"))
        gate, painted = F.pixel_shuffle(pixels.permute(0, 3, 1, 2), PATCH).split([1, 3], 1)
        copied = warp(source, flows[-1])
        frame = denormalise(torch.lerp(painted * contrast[:, 0] + mean[:, 0], copied, (gate + 3).sigmoid()))
        prediction = Prediction(frame * ~shown[:, 1], features[0].chunk(2)[0])
        if not self.training:
            return prediction
        drafts = [denormalise(draft) for draft in (*(_rough_copy(source, flow) for flow in flows[:-2]), copied)]
        roughness = [(_laplacian(flow)[:, 1:-1, 1:-1].square().sum(-1) + 1e-4).sqrt().mean() for flow in flows]
        return prediction._replace(
            drafts=drafts,
            choices=[Hypotheses(_copies(source, one.start), one.log_probs) for one in rounds],
            roughness=torch.stack(roughness).mean(),
        )

    def _displace(self, features: list[Tensor], frames: Tensor, shown: Tensor) -> list[Iteration]:
        rounds: list[Iteration] = []
        for level in reversed(range(len(features))):
            source, target = features[level].chunk(2)
            source_descriptors, target_descriptors = F.normalize(
                self.looks[level](features[level]), dim=-1, eps=1e-4
            ).chunk(2)
            volume = correlation_volume(target_descriptors, source_descriptors)
            pixels = Pixels.shrunk(frames, shown, 2 << level)
            state, flow = target, torch.zeros_like(target[..., :2], dtype=torch.float32)
            if rounds:
                state = target + resize_maps(self.descend[level](rounds[-1].state), *target.shape[1:3])
                flow = 2 * resize_maps(rounds[-1].flow, *target.shape[1:3])
            for _ in range(ITERATIONS[level]):
                rounds.append((self.coarse if level else self.fine)(state, flow, volume, source, pixels))
                state, flow = rounds[-1][:2]
        return rounds


@torch.no_grad()
def _copies(source: Tensor, start: Tensor) -> Tensor:
    """Frame 1 as each step from the flow `start` would draw it: [B,WINDOW**2,3,2h,2w], in RGB."""
    side = 2 * start.shape[1]
    steps = 2 * window_offsets(WINDOW, device=start.device).flip(-1)[:, None, None]
    positions = pixel_grid(side, side, device=start.device) + 2 * resize_maps(start, side, side)[:, None] + steps
    small = denormalise(F.adaptive_avg_pool2d(source, side))
    copies = F.grid_sample(small, (positions.flatten(1, 2) + 0.5) * (2 / side) - 1, "bilinear", "border", False)
    return copies.unflatten(2, (-1, side)).transpose(1, 2)


def _laplacian(flow: Tensor) -> Tensor:
    """Flow less its neighbours' mean, which is zero within the border for any uniform rotation or zoom."""
    planes = flow.permute(0, 3, 1, 2)
    return flow - F.avg_pool2d(F.pad(planes, [1] * 4, mode="replicate").contiguous(), 3, 1).permute(0, 2, 3, 1)


def _rough_copy(source: Tensor, flow: Tensor) -> Tensor:
    """Frame 0 warped by a coarse flow, at a size where that flow's errors are a pixel or so."""
    side = PATCH * flow.shape[1]
    return warp(F.adaptive_avg_pool2d(source, side), PATCH * resize_maps(flow, side, side))
