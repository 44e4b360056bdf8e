"""Scenes like a laboratory's: ray-cast jointed bodies over a floor that is plain, patterned or photographic.

Shapes: B scenes, T frames, K ellipsoids, N or P points. The camera is orthographic.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.layers.sampling import is_inside, pixel_grid
from counterflow.synth.augment import augment, blur
from counterflow.synth.dice import Dice
from counterflow.synth.motion import rigid_motion, smooth_noise
from counterflow.synth.skeletons import PARTS, random_bodies

BODIES = 3
TILE = 4
FAR = 1e6
DEPTH_TOLERANCE = 1.0  # pixels by which a visible point may lie behind the nearest surface


class BodyScenes:
    """A batch of square scenes, seen at `times` [B,T], with `Scenes`' exact tracks. `photos` is uint8 [*,3,S,S]."""

    def __init__(self, rng: Dice, photos: Tensor, times: Tensor, side: int) -> None:
        self.rng, self.times, self.size = rng, times, (side, side)
        scenes, length = times.shape
        self.alike = rng.chance(0.6, scenes)
        centre, axes = random_bodies(rng, times, side, BODIES, self.alike)
        blinks = rng.chance(0.15, scenes, 1, 1) & (smooth_noise(rng, 6 * times, BODIES, 1)[..., 0].mT > 0.5)
        self.absent = blinks.repeat_interleave(PARTS, 2)

        moves = rng.chance(0.5, scenes, 1, 1, 1)
        pan = moves * side * rng.log_uniform(0.02, 0.3, scenes, 1, 1, 1) * smooth_noise(rng, times, 1, 2)
        self.floor = rigid_motion(
            side / 2 + pan,
            rng.uniform(0, math.tau, scenes, 1, 1, 1).expand(-1, 1, length, 1),
            torch.ones_like(pan[..., :1]),
        )
        self.centre, self.axes = centre + F.pad(pan.transpose(1, 2), (0, 1)), axes
        self.inverse = torch.linalg.inv_ex(axes).inverse
        self.textures = photos[rng.index(len(photos), 2, scenes)].float() / 255

    def render(self) -> Tensor:
        """uint8 footage [B,T,H,W,3]."""
        rng, (scenes, length) = self.rng, self.times.shape
        pixels = pixel_grid(*self.size, device=rng.device).flatten(0, 1).expand(scenes, length, -1, -1)
        index = self._near_bodies()
        xy = pixels[0, 0][index]
        part, depth, inside = self._cast(xy)
        frames, index = self._floor(pixels), index[:, :, None].expand(-1, -1, 3, -1)
        colour, coverage = self._shade(part, self._on_sphere(part, xy, depth)), (inside[:, :, None] + 0.5).clamp(0, 1)
        frames = frames.scatter(3, index, frames.gather(3, index).lerp(colour, coverage)).unflatten(-1, self.size)
        defocus = rng.log_uniform(0.4, 1.2, scenes, 1).expand(-1, length).flatten()
        frames = blur(frames.flatten(0, 1), torch.zeros(len(defocus), 2, device=rng.device), defocus, 5).view_as(frames)
        return augment(
            rng, frames.lerp(frames.mean(2, keepdim=True), rng.chance(0.5, scenes, 1, 1, 1, 1).float()), self.times
        )

    def sample_points(self, frame: Tensor) -> Tensor:
        """Positions [B,N,2] on each `frame` [B,N]: most on the parts, however small, and the rest anywhere."""
        rng, scene = self.rng, torch.arange(len(frame), device=frame.device)[:, None]
        sizes = self.axes[:, 0].norm(dim=-2).prod(-1) ** (1 / 6) - 0.03
        part = torch.multinomial(sizes.clamp(min=0), frame.shape[1], replacement=True, generator=rng.generator)
        inside = F.normalize(rng.normal(*frame.shape, 3, 1), dim=2) * rng.uniform(0, 1, *frame.shape, 1, 1).sqrt()
        xy = (self.centre[scene, frame, part] + (self.axes[scene, frame, part] @ inside)[..., 0])[..., :2]
        keep = rng.chance(0.8, *frame.shape) & is_inside(xy, *self.size)
        return xy.where(keep[..., None], rng.uniform(0, self.size[0] - 1, *frame.shape, 2))

    def trace(self, xy: Tensor, frame: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """As `Scenes.trace`. Layer 0 is the floor."""
        everywhen = xy[:, None].expand(-1, self.times.shape[1], -1, -1)
        at_query = torch.arange(len(xy), device=xy.device)[:, None], frame, torch.arange(xy.shape[1], device=xy.device)
        part, depth, inside = self._cast(everywhen)
        surface = self._on_sphere(part, everywhen, depth)[at_query]
        on_body, part = inside[at_query] >= 0, part[at_query][:, None].expand_as(part)
        centre, axes = (_of_parts(values, part) for values in (self.centre, self.axes))
        position = centre + (axes @ surface[:, None, :, :, None])[..., 0]
        on_floor = self.floor.to_layer(xy.mT[:, None, None])[:, 0].mT[at_query]
        track = position[..., :2].where(
            on_body[:, None, :, None], self.floor.to_picture(on_floor.mT[:, None, None])[:, 0].mT
        )

        front, depth, inside = self._cast(track)
        # A thin part's far side is never far behind, and is taken for the same place.
        shows = (position[..., 2] < depth + DEPTH_TOLERANCE + 3 * (front == part)) & ~_of_parts(self.absent, part)
        visible = shows.where(on_body[:, None], inside < 0) & is_inside(track, *self.size)
        return track, visible, on_body * (1 + part[:, 0])

    def _near_bodies(self) -> Tensor:
        """Numbers [B,T,P] of the pixels in every tile that a body may touch. Most of a picture needs no rays."""
        side, device = self.size[0], self.rng.device
        tiles = torch.arange(side**2, device=device).view(side, side).unfold(0, TILE, TILE).unfold(1, TILE, TILE)
        centres = TILE * pixel_grid(*tiles.shape[:2], device=device).flatten(0, 1) + (TILE - 1) / 2
        inside = self._cast(centres.expand(*self.times.shape, -1, -1))[2]
        nearest = inside.topk(max(1, int((inside > -TILE).sum(2).max()))).indices
        return tiles.reshape(-1, TILE**2)[nearest].flatten(2)

    def _cast(self, xy: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For rays through `xy` [B,T,P,2]: the nearest ellipsoid, its depth, and how far inside any it is."""
        form = self.inverse.mT @ self.inverse  # the surface is where this quadratic form of the offset is 1
        outline = torch.linalg.inv_ex(self.axes[..., :2, :] @ self.axes[..., :2, :].mT).inverse
        dx, dy = (xy[:, :, None, :, axis] - self.centre[..., axis, None] for axis in (0, 1))
        gx = torch.addcmul(outline[..., 0, 0, None] * dx, outline[..., 0, 1, None], dy)
        gy = torch.addcmul(outline[..., 0, 1, None] * dx, outline[..., 1, 1, None], dy)
        radius = (gx * dx).addcmul_(gy, dy).clamp_(min=1e-9).sqrt_()
        inside = (1 - radius).mul_(radius).mul_(gx.square_().addcmul_(gy, gy).add_(1e-12).rsqrt_())  # in pixels
        inside.masked_fill_((self.absent | (self.axes.abs().amax((-2, -1)) < 0.01))[..., None], -FAR)
        slope, half_depth = -form[..., 2, :2, None] / form[..., 2, 2:, None], form[..., 2, 2, None].rsqrt()
        depth = (dx * slope[..., 0, :]).addcmul_(dy, slope[..., 1, :]).add_(self.centre[..., 2, None])
        depth.addcmul_(half_depth, (1 - radius.square_()).clamp_(min=0).sqrt_(), value=-1)
        # A ray that just misses every outline takes the nearest one's colour, for the edge's antialiasing.
        nearest = depth.where(inside > 0, inside.clamp(min=-2).mul_(-FAR).add_(FAR)).min(2).indices
        return nearest, depth.gather(2, nearest[:, :, None])[:, :, 0], inside.amax(2)

    def _on_sphere(self, part: Tensor, xy: Tensor, depth: Tensor) -> Tensor:
        offset = torch.cat([xy, depth[..., None]], -1) - _of_parts(self.centre, part)
        return (_of_parts(self.inverse, part) * offset[..., None, :]).sum(-1).clamp(-1.5, 1.5)

    def _shade(self, part: Tensor, surface: Tensor) -> Tensor:
        """Colours [B,T,3,P]: a photograph wrapped round each part, under a light that does not turn with it."""
        rng, scenes = self.rng, len(part)
        each = (scenes, 1, BODIES * PARTS)

        def by_part(values: Tensor) -> Tensor:
            shared = values[:, :, :PARTS].repeat_interleave(BODIES, 0).view_as(values)
            return _of_parts(shared.where(self.alike.view(-1, *[1] * (values.ndim - 1)), values), part)

        radii = self.axes[:, :1].norm(dim=-2)[..., None, :]
        mapping = radii * rng.normal(*each, 2, 3) * rng.log_uniform(0.002, 0.008, scenes, 1, 1, 1, 1)
        uv = (by_part(mapping) * surface[..., None, :]).sum(-1) + by_part(rng.uniform(-0.7, 0.7, *each, 2))
        pattern = F.grid_sample(self.textures[1], uv, padding_mode="reflection", align_corners=False).transpose(1, 2)
        plain = rng.uniform(0, 1, scenes, 1, 1, 1) + 0.1 * rng.normal(scenes, 1, 1, 3) + 0.06 * rng.normal(*each, 1)
        colour = by_part(plain).mT.lerp(pattern, rng.log_uniform(0.05, 2, scenes, 1, 1, 1).clamp(max=1))
        normal = F.normalize((_of_parts(self.inverse, part) * surface[..., None]).sum(-2), dim=-1)
        light = F.normalize(rng.normal(scenes, 1, 1, 3) - F.one_hot(torch.tensor(2, device=rng.device), 3), dim=-1)
        return colour * (1 + rng.uniform(0, 0.6, scenes, 1, 1) * ((normal * light).sum(-1) - 0.5))[:, :, None]

    def _floor(self, pixels: Tensor) -> Tensor:
        """[B,T,3,P]. A quarter of the floors repeat, with periods from a few pixels up."""
        rng, each = self.rng, (len(pixels), 1, 1, 1)
        uv = self.floor.to_layer(pixels[0, 0].T.contiguous())[:, 0].mT
        phase = uv * (math.tau / rng.log_uniform(7, 40, *each))
        repeats = rng.chance(0.25, *each)
        where = (phase.sin() * rng.log_uniform(0.01, 0.1, *each)).where(
            repeats, uv * rng.log_uniform(0.003, 0.008, *each)
        )
        photo = F.grid_sample(
            self.textures[0], where + rng.uniform(-0.5, 0.5, *each[:3], 2), "bilinear", "reflection", False
        )
        checks = (4 * phase.sin().prod(-1)[:, :, None]).tanh() * rng.uniform(-0.3, 0.5, *each).clamp(min=0) * repeats
        contrast = rng.log_uniform(0.03, 4, *each).clamp(max=1)
        return rng.uniform(0, 1, *each).lerp(photo.transpose(1, 2), contrast) + checks


def _of_parts(values: Tensor, part: Tensor) -> Tensor:
    """From each ellipsoid's `values` [B,T or 1,K,...] to those of `part` [B,T,P]."""
    rows = values.expand(*part.shape[:2], *values.shape[2:]).flatten(0, 2)
    first = torch.arange(0, len(rows), values.shape[2], device=part.device).view(*part.shape[:2], 1)
    return rows.index_select(0, (first + part).flatten()).unflatten(0, part.shape)
