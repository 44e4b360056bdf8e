"""The sub-pixel step: Gauss-Newton on pixels, with learned weights, damping and trust in each view.

Shapes: N points, V views, P pixels of a patch. Distances are in pixels.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from counterflow.layers.mlp import StateUpdate
from counterflow.layers.sampling import window_offsets
from counterflow.methods.fast.search import VIEWS

PATCH = 11
SAMPLED = PATCH + 2  # a margin for gradients
UNKNOWNS = 8  # shift (2), linear distortion (4), brightness and contrast


def prepare_patches(patches: Tensor) -> Tensor:
    """From RGB [N,SAMPLED,SAMPLED,3] to [N,4,P]: grey, its two gradients, and colour distance to the middle."""
    colour = patches.permute(0, 3, 1, 2).contiguous()
    grey = 0.3 * colour[:, 0] + 0.6 * colour[:, 1] + 0.1 * colour[:, 2]
    middle = colour[:, :, SAMPLED // 2, SAMPLED // 2, None, None]
    colour_distance = (colour - middle).abs().sum(1)
    dx = (grey[:, 1:-1, 2:] - grey[:, 1:-1, :-2]) / 2
    dy = (grey[:, 2:, 1:-1] - grey[:, :-2, 1:-1]) / 2
    planes = [grey[:, 1:-1, 1:-1], dx, dy, colour_distance[:, 1:-1, 1:-1]]
    return torch.stack([plane.flatten(1) for plane in planes], 1)


class SubpixelRefiner(nn.Module):
    offsets: Tensor
    smoothing: Tensor
    bell: Tensor

    def __init__(self, state: int) -> None:
        super().__init__()
        offsets = window_offsets(PATCH)
        self.register_buffer("offsets", offsets.T.contiguous() / (PATCH // 2), persistent=False)
        smoothing = (-torch.cdist(offsets, offsets).square() / 3).softmax(0)
        self.register_buffer("smoothing", smoothing * (smoothing > 1e-5), persistent=False)
        self.register_buffer("bell", (-offsets.square().sum(-1) / 28).softmax(0), persistent=False)
        self.pixel_in = nn.Parameter(torch.randn(8, 6) * 0.4)
        self.plan = nn.Linear(state, VIEWS * (PATCH**2 + 8 + 8 + UNKNOWNS))
        self.review = StateUpdate(state, VIEWS * 8 + 2, 2 * state)
        self.trust = nn.Linear(state, 2 * VIEWS + 1)
        for layer in (self.plan, self.trust):
            nn.init.zeros_(layer.weight)
        nn.init.zeros_(self.trust.bias)

    def forward(self, state: Tensor, views: Tensor, target: Tensor, uncertainty: Tensor) -> tuple[Tensor, Tensor]:
        """The new state and the step [N,2] that aligns prepared `views` [N,V,4,P] with `target` [N,4,P]."""
        system, cues, contrast = self._linearise(views, target[:, None])
        plan = self.plan(F.rms_norm(state, state.shape[-1:])).unflatten(-1, (VIEWS, -1))
        where, bias, mix, damping = plan.split([PATCH**2, 8, 8, UNKNOWNS], -1)
        # A two-layer network on each pixel's cues, whose bias and second layer the state sets.
        first_layer = torch.cat([self.pixel_in.expand(*bias.shape, -1), bias[..., None]], -1)
        pixel_logits = (mix[:, :, None].contiguous() @ (first_layer @ cues).relu())[:, :, 0]
        weights = (0.3 * where + pixel_logits + self.bell.log()).softmax(-1)[:, :, None]

        # One weighted product holds the normal matrix, its right-hand side and the residual's energy.
        moments = (system * weights) @ system.mT
        normal, pull, energy = moments[..., :-1, :-1], moments[..., :-1, -1:], moments[..., -1, -1]
        inverse = torch.linalg.inv_ex(normal + torch.diag_embed(_positive(damping - 5) + 1e-4)).inverse
        solution = inverse @ pull
        shift, covariance = solution[..., :2, :], inverse[..., :2, :2]
        remaining = (energy - (solution * pull).sum((2, 3))).clamp(min=0) + 1e-4

        variance = covariance.diagonal(dim1=2, dim2=3)
        sizes = [energy, remaining, variance.sum(-1), variance.prod(-1).sqrt(), contrast]
        sizes += [part.square().sum((2, 3)) for part in (shift, solution[..., 2:6, :], solution[..., 7:, :])]
        disagreement = (shift[:, 0] - shift[:, 1]).square().sum(1)
        evidence = (torch.cat([*sizes, disagreement], -1).detach() + 1e-4).log() / 3
        state = self.review(state, evidence, uncertainty)

        # The views and the guess are three Gaussian estimates of the step.
        trust = _positive(self.trust(F.rms_norm(state, state.shape[-1:])))[..., None, None]
        scale, floor, stay = trust.split([VIEWS, VIEWS, 1], 1)
        identity = torch.eye(2, device=state.device)
        spread = 0.1 * scale * remaining[..., None, None] * covariance + (0.02 * floor + 1e-4) * identity
        precision = torch.linalg.inv_ex(spread).inverse
        total = precision.sum(1) + (2 * stay[:, 0] + 1e-3) * identity
        step = torch.linalg.inv_ex(total).inverse @ (precision @ shift).sum(1)
        return state, step[..., 0].clamp(-3, 3)

    def _linearise(self, views: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The Jacobian over the residual [N,V,UNKNOWNS+1,P], cues for each pixel's weight, and contrast."""
        grey, view_dx, view_dy, view_distance = views.unbind(2)
        target_grey, target_dx, target_dy, target_distance = target.unbind(2)
        grey, target_grey = (patch - (patch @ self.bell)[..., None] for patch in (grey, target_grey))
        contrast = (grey.square() @ self.bell + target_grey.square() @ self.bell) / 2 + 4
        gain = contrast.rsqrt()[..., None]
        residual = (grey - target_grey) * gain
        dx, dy, shade = (both * (gain / 2) for both in (view_dx + target_dx, view_dy + target_dy, grey + target_grey))
        (x, y), one = self.offsets, torch.ones_like(shade)
        system = torch.stack([dx, dy, dx * x, dx * y, dy * x, dy * y, one, shade, residual], 2)
        abs_residual, gradient = residual.abs(), dx.abs() + dy.abs()
        cues = [abs_residual, abs_residual @ self.smoothing, gradient, gradient @ self.smoothing]
        cues += [view_distance * (gain / 6), target_distance * (gain / 6), one]
        return system, torch.stack(cues, 2).sqrt_().mul_(3).sub_(1.5), contrast / 400


def _positive(x: Tensor) -> Tensor:
    return x.clamp(-12, 10).exp()
