"""Layered scenes: a photograph behind, cut-outs in front, each moving in its own way.

Shapes: B scenes, L layers, T frames, N or P points. Two times make a pair, more make a sequence.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.devices import vector
from counterflow.layers.sampling import is_inside, pixel_grid
from counterflow.synth.augment import augment, blur
from counterflow.synth.dice import Dice
from counterflow.synth.motion import random_motion, smooth_noise


class Background(NamedTuple):
    """Real footage, to stand behind the cut-outs in place of a photograph."""

    frames: Tensor  # uint8 [B,T,H,W,3]
    centre: Tensor  # [B,T,2] the place in each frame that is put in the middle
    scale: Tensor  # [B] its pixels for each of the scene's
    shown: Tensor  # bool [B]


class Scenes:
    """A batch of random scenes, seen at `times` [B,T]. Things move some tens of pixels in unit time.

    `photos` is uint8 [*,3,S,S] and `shapes` comes from `random_shapes`; both are on `rng.device`.
    """

    def __init__(
        self,
        rng: Dice,
        photos: Tensor,
        shapes: Tensor,
        times: Tensor,
        size: tuple[int, int],
        cutouts: int = 4,
        background: Background | None = None,
    ) -> None:
        self.rng, self.times, self.size, self.background = rng, times, size, background
        scenes, layers = len(times), cutouts + 1
        extent = vector(*size[::-1], device=rng.device)
        centre = rng.uniform(0.1, 0.9, scenes, layers, 2) * extent
        centre[:, 0] = extent / 2
        self.radius = rng.log_uniform(0.13, 0.7, scenes, layers) * min(size)
        self.radius[:, 0] = min(size) * 0.8
        attached = rng.chance(0.35, scenes, layers)
        self.motion = random_motion(rng, times, centre, self.radius, attached)

        # Neighbouring layers often share a photograph, so that colour alone cannot tell them apart.
        photo = rng.index(len(photos), scenes, layers)
        photo = torch.where(rng.chance(0.25, scenes, layers), photo.roll(1, 1), photo)
        self.textures = photos.index_select(0, photo.flatten())
        self.texture_scale = rng.log_uniform(0.5, 1.4, scenes, layers, 1, 1, 1) * 2 / photos.shape[-1]
        self.texture_shift = rng.uniform(-0.55, 0.55, scenes, layers, 1, 2, 1)
        self.shapes = shapes[rng.index(len(shapes), scenes * cutouts)]
        self.edge_width = rng.log_uniform(0.8, 2.5, scenes, cutouts, 1, 1)
        # On a thing that turns in depth, the surface slides under the outline and vanishes at its edge.
        turning = rng.uniform(-0.3, 0.3, scenes, cutouts, 1, 1).clamp(min=0)
        self.slide = (turning * smooth_noise(rng, times, cutouts, 2))[..., None]
        # Shadows, smoke and reflections show, but hide nothing and carry no points.
        self.solid = rng.chance(0.88, scenes, cutouts, 1, 1)
        if background:  # which has moving things of its own, so most cut-outs are taken away
            absent = background.shown[:, None] & rng.chance(0.65, scenes, cutouts)
            self.shapes = self.shapes.masked_fill(absent.view(-1, 1, 1, 1), -1)

    def render(self, motion_blur: Tensor | None = None, noise_std: float | None = None) -> Tensor:
        """uint8 footage [B,T,H,W,3]. `motion_blur` [B,L,T,2] is each layer's blur vector, in pixels.

        With `noise_std`, noise is about that many grey levels, and the photographs keep their colours and exposure.
        """
        rng, (scenes, length), layers = self.rng, self.times.shape, self.radius.shape[1]
        uv, colour, alpha = self._layers(opacity=rng.uniform(0.15, 0.45, *self.solid.shape))
        colour[:, 1:] += self._appearance_change(uv)
        colour = self._colour_jitter(colour) if noise_std is None else colour / 255
        painted = torch.cat([colour * (self._moving_shading(uv) * alpha), alpha], 3).unflatten(-1, self.size)

        if motion_blur is None:
            motion_blur = torch.zeros_like(self.motion.origin)
        defocus = rng.log_uniform(0.1, 1, scenes, layers, 1) * rng.log_uniform(0.75, 1.3, scenes, 1, length)
        soft = ((defocus > 0.45) | (motion_blur.norm(dim=-1) > 1.5)).nonzero(as_tuple=True)
        if len(soft[0]):
            painted[soft] = blur(painted[soft], motion_blur[soft], defocus[soft].clamp(min=0.35), size=9)
        return augment(rng, _composite(painted), self.times, noise_std)

    def render_clean(self) -> Tensor:
        """The same scenes under steady light and through a perfect camera."""
        _, colour, alpha = self._layers(opacity=0.3)
        frames = _composite(torch.cat([colour * alpha, alpha], 3).unflatten(-1, self.size))
        return frames.round().to(torch.uint8).permute(0, 1, 3, 4, 2).contiguous()

    def trace(self, xy: Tensor, frame: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Follow whatever shows at `xy` [B,N,2] on `frame` [B,N].

        Returns positions [B,T,N,2], visibility [B,T,N] and the layer [B,N] that each point lies on.
        """
        scenes = torch.arange(len(xy), device=xy.device)[:, None]
        points = torch.arange(xy.shape[1], device=xy.device)
        uv = self.motion.to_layer(xy.mT[:, None, None])
        layer = self._front_layer(uv)[scenes, frame, points]
        own_uv = uv[scenes, layer, frame, :, points]
        on_every_layer = self.motion.to_picture(own_uv.mT[:, None, None])
        track = on_every_layer[scenes, layer, :, :, points].transpose(1, 2)
        in_front = self._front_layer(self.motion.to_layer(track.mT[:, None])) == layer[:, None]
        return track, in_front & is_inside(track, *self.size), layer

    def trace_background(self, xy: Tensor) -> tuple[Tensor, Tensor]:
        """Where the places `xy` [B,T,N,2] of the background's frames are in the scene, and whether they show."""
        assert self.background
        uv = (xy - self.background.centre[:, :, None]) / self.background.scale[:, None, None, None]
        track = self.motion.to_picture(uv.mT[:, None])[:, 0]
        return track.mT, (self._front_layer(self.motion.to_layer(track[:, None])) == 0) & is_inside(
            track.mT, *self.size
        )

    def flow(self, source: int = 0, target: int = 1) -> tuple[Tensor, Tensor]:
        """Dense flow [B,H,W,2] between two frames, and whether each pixel is visible in the target."""
        xy = pixel_grid(*self.size, device=self.rng.device).flatten(0, 1).expand(len(self.times), -1, -1)
        track, visible, _ = self.trace(xy, torch.full(xy.shape[:2], source, device=xy.device))
        return (track[:, target] - xy).unflatten(1, self.size), visible[:, target].unflatten(1, self.size)

    def _layers(self, opacity: Tensor | float) -> tuple[Tensor, Tensor, Tensor]:
        """Each pixel's place on each layer, and the colour and alpha there: [B,L,T,*,P]."""
        uv = self.motion.to_layer(pixel_grid(*self.size, device=self.rng.device).flatten(0, 1).T.contiguous())
        alpha = F.pad(self._coverage(uv) * torch.where(self.solid, 1.0, opacity), (0, 0, 0, 0, 1, 0), value=1.0)
        colour = _sample(self.textures.float(), (uv * self.texture_scale).add_(self.texture_shift))
        if self.background:
            frames, centre, scale, shown = self.background
            extent = vector(frames.shape[3], frames.shape[2], device=uv.device)[:, None]
            where = (uv[:, 0] * scale[:, None, None, None] + centre[..., None] + 0.5) / extent * 2 - 1
            real = _sample(frames.flatten(0, 1).permute(0, 3, 1, 2).float(), where[:, :, None])[:, :, 0]
            colour[:, 0] = real.where(shown[:, None, None, None], colour[:, 0])
        return uv, colour, alpha[:, :, :, None]

    def _appearance_change(self, uv: Tensor) -> Tensor:
        """A second pattern [B,L-1,T,1,P] that fades in and out on some cut-outs, as when objects turn."""
        scenes, cutouts = self.solid.shape[:2]
        green = self.textures.unflatten(0, (scenes, -1))[:, :-1, 1:2].flatten(0, 1).float()
        pattern = _sample(green - green.mean((2, 3), keepdim=True), uv[:, 1:] * self.texture_scale[:, :-1])
        strength = self.rng.uniform(-0.8, 0.8, scenes, cutouts, 1, 1).clamp(min=0)
        return pattern.mul_((strength * smooth_noise(self.rng, self.times, cutouts, 1))[..., None])

    def _coverage(self, uv: Tensor) -> Tensor:
        """How much of each position [B,L,T,2,P] each cut-out covers: [B,L-1,T,P]."""
        radius = self.radius[:, 1:, None, None]
        inside = _sample(self.shapes, (uv[:, 1:] / radius[..., None]).add_(self.slide), "border")
        return (inside[:, :, :, 0] * (radius / self.edge_width) + 0.5).clamp_(0, 1)

    def _front_layer(self, uv: Tensor) -> Tensor:
        covers = (self._coverage(uv) > 0.5) & self.solid
        return (covers * torch.arange(1, covers.shape[1] + 1, device=uv.device)[:, None, None]).amax(1)

    def _moving_shading(self, uv: Tensor) -> Tensor:
        """Shading [B,L,T,1,P] that creeps over each surface, as on cloth or fur: it moves, but is not motion."""
        rng, each = self.rng, (*uv.shape[:2], 1)
        vectors = rng.direction(*each, 2) * rng.log_uniform(0.08, 0.7, *each, 2, 1)
        phases = rng.uniform(-3, 3, *each, 2, 1) * (self.times[:, None, :, None, None] + 9)
        ripples = (vectors @ uv).add_(phases).sin_()
        depth = rng.uniform(-0.35, 0.35, *each, 1, 1).clamp(min=0)
        return (ripples[:, :, :, :1] * ripples[:, :, :, 1:]).mul_(depth).add_(1)

    def _colour_jitter(self, colour: Tensor) -> Tensor:
        """Give each layer of `colour` [B,L,T,3,P] a contrast, a cast and a brightness that changes."""
        rng, each = self.rng, (*colour.shape[:2], 1, 1, 1)
        contrast = rng.log_uniform(0.25, 4, *each).clamp(max=1.1)
        flicker = rng.log_uniform(0.02, 0.4, *each) * smooth_noise(rng, self.times, each[1], 1)[..., None]
        contrast = contrast * flicker.exp()
        plain = rng.uniform(0, 1, *each) + 0.1 * rng.normal(*each[:3], 3, 1)
        shading = rng.log_uniform(0.01, 0.3, *each) * smooth_noise(rng, self.times, each[1], 1)[..., None]
        gain = (shading + 0.12 * rng.normal(*each[:3], 3, 1) + rng.uniform(-0.4, 0.3, *each)).exp()
        return colour.mul_(contrast * gain / 255).add_(plain * (1 - contrast) * gain)


def _composite(painted: Tensor) -> Tensor:
    """Lay premultiplied RGBA layers [B,L,T,4,H,W] over one another."""
    frames = painted[:, 0, :, :3]
    for layer in painted.unbind(1)[1:]:
        frames = torch.addcmul(layer[:, :, :3], frames, 1 - layer[:, :, 3:])
    return frames


def _sample(images: Tensor, where: Tensor, padding: str = "reflection") -> Tensor:
    """Values [B,L,T,C,P] of `images` [B*L,C,S,S] at `where` [B,L,T,2,P], which spans [-1, 1]."""
    values = F.grid_sample(images, where.flatten(0, 1).mT.contiguous(), padding_mode=padding, align_corners=False)
    return values.unflatten(0, where.shape[:2]).transpose(2, 3).contiguous()
