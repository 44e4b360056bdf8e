"""How layers move: an affine pose, then travelling waves. Both can be inverted, so tracks are exact.

Shapes: B scenes, L layers, T frames, P points.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from counterflow.synth.dice import Dice


def smooth_noise(rng: Dice, times: Tensor, layers: int, channels: int) -> Tensor:
    """Smooth random signals [B,L,T,channels] within [-1, 1], which change by about 1 in unit time.

    They are bounded so that a scene stays in view for ever: things cross, leave and come back.
    """
    shape = (len(times), layers, 1, channels)
    frequency, phase = rng.log_uniform(0.5, 2, *shape), rng.uniform(0, math.tau, *shape)
    return torch.sin(frequency * times[:, None, :, None] + phase)


@dataclass
class Motion:
    """A map from picture coordinates to each layer's own, for every frame."""

    origin: Tensor  # [B,L,T,2] where the layer's centre is in the picture
    matrix: Tensor  # [B,L,T,2,2] from picture offsets to layer offsets
    wave_vector: Tensor  # [waves,B,L,1,2]
    wave_amplitude: Tensor  # [waves,B,L,1,2]
    wave_phase: Tensor  # [waves,B,L,T,1]

    def to_layer(self, xy: Tensor) -> Tensor:
        """Picture positions, broadcast to [B,L,T,2,P], in layer coordinates."""
        uv = self.matrix @ (xy - self.origin[..., None])
        for vector, amplitude, phase in zip(self.wave_vector, self.wave_amplitude, self.wave_phase, strict=True):
            uv.addcmul_(amplitude[..., None], _dot(vector, uv).add_(phase[..., None]).sin_())
        return uv

    def to_picture(self, uv: Tensor) -> Tensor:
        """The inverse of `to_layer`."""
        for wave in reversed(range(len(self.wave_vector))):
            vector, amplitude = self.wave_vector[wave], self.wave_amplitude[wave][..., None]
            # Undoing a wave is Kepler's equation, which Newton's method solves in a few steps.
            after, strain = _dot(vector, uv) + self.wave_phase[wave][..., None], _dot(vector, amplitude)
            before = after
            for _ in range(5):
                before = before - (before + strain * before.sin() - after) / (1 + strain * before.cos())
            uv = uv - amplitude * before.sin()
        return torch.linalg.inv_ex(self.matrix).inverse @ uv + self.origin[..., None]


def random_motion(rng: Dice, times: Tensor, centre: Tensor, radius: Tensor, attached: Tensor) -> Motion:
    """Motion for layers of `radius` [B,L] that rest at `centre` [B,L,2], under a moving camera.

    Layer 0 is the background. An `attached` layer rides on the one below it and swings, like a limb.
    """
    scenes, layers = radius.shape

    def swing(low: float, high: float, channels: int, count: int = layers) -> Tensor:
        return rng.log_uniform(low, high, scenes, count, 1, 1) * smooth_noise(rng, times, count, channels)

    is_object = (torch.arange(layers, device=rng.device) > 0).view(1, -1, 1, 1)
    freedom = torch.where(is_object, 1.0, rng.uniform(-0.3, 0.6, scenes, 1, 1, 1).clamp(min=0))
    middle = centre[:, :1, None]
    reach = 2 * middle
    place = centre[:, :, None] - middle + reach * swing(0.06, 0.45, 2) * is_object
    for layer in range(2, layers):
        joint = 0.7 * radius[:, layer - 1, None, None] * rng.direction(scenes, 1)
        rides = place[:, layer - 1] + joint + swing(1, 12, 2, 1)[:, 0]
        place[:, layer] = torch.where(attached[:, layer, None, None], rides, place[:, layer])

    angle = rng.uniform(0, math.tau, scenes, layers, 1, 1) + swing(0.04, 0.8, 1) * freedom
    stretch = (swing(0.03, 0.5, 1) + swing(0.03, 0.45, 2)) * freedom
    axes = _rotation(rng.uniform(0, math.tau, scenes, layers, 1, 1))
    pose = _rotation(angle) @ axes @ torch.diag_embed(stretch.exp()) @ axes.mT

    handheld = rng.chance(0.8, scenes, 1, 1, 1)
    camera = _rotation(swing(0.005, 0.15, 1, 1) * handheld) * (swing(0.01, 0.25, 1, 1) * handheld).exp()[..., None]
    origin = (camera @ place[..., None])[..., 0] + middle + reach * swing(0.05, 0.3, 2, 1) * handheld

    waves = (2, scenes, layers, 1)
    frequency = rng.log_uniform(0.8, 7, *waves, 1) / radius[:, :, None, None]
    strain = rng.log_uniform(0.04, 0.42, *waves, 1) * freedom
    return Motion(
        origin=origin,
        matrix=torch.linalg.inv_ex(camera @ pose).inverse,
        wave_vector=rng.direction(*waves) * frequency,
        wave_amplitude=rng.direction(*waves) * strain / frequency,
        wave_phase=rng.uniform(0, math.tau, *waves, 1) + rng.uniform(-2, 2, *waves, 1) * times[:, None, :, None],
    )


def rigid_motion(origin: Tensor, angle: Tensor, zoom: Tensor) -> Motion:
    """Rigid layers, with centres at `origin` [B,L,T,2], turned and magnified by `angle` and `zoom` [B,L,T,1]."""
    no_waves = origin.new_zeros(0)
    return Motion(origin, _rotation(-angle) / zoom[..., None], no_waves, no_waves, no_waves)


def _rotation(angle: Tensor) -> Tensor:
    cos, sin = angle.cos(), angle.sin()
    return torch.cat([cos, -sin, sin, cos], -1).unflatten(-1, (2, 2))


def _dot(vector: Tensor, uv: Tensor) -> Tensor:
    return torch.addcmul(vector[..., :1, None] * uv[..., :1, :], vector[..., 1:, None], uv[..., 1:, :])
