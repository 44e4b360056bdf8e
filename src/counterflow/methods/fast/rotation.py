"""The query's view at any angle. Features do not turn with a picture, so its pixels are turned and encoded again."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.layers.sampling import pixel_grid, rescale, sample_patches
from counterflow.methods.fast.encoder import STRIDE, image_levels, pixel_statistics, standardise
from counterflow.methods.fast.network import FastNetwork, Pyramid, only_frame
from counterflow.methods.fast.refiner import SAMPLED, prepare_patches
from counterflow.methods.fast.search import SUPPORT

CONTEXT = 4  # cells on each side of a view's own, for the encoder's receptive field
ENCODED_SIDE = STRIDE * (SUPPORT + 2 * CONTEXT)
REFINED_SIDE = 19  # holds the refiner's patch at any angle


class QueryPixels(NamedTuple):
    """uint8 crops round N points."""

    encoded_crops: Tensor  # [N,levels,S,S,3]
    refined_crops: Tensor  # [N,images,S,S,3]
    statistics: Tensor  # [N,2] of the whole frame


def crop_queries(pyramid: Pyramid, xy: Tensor) -> QueryPixels:
    working, frame = pyramid.images[0], only_frame(xy)
    levels = [level.permute(0, 2, 3, 1) for level in image_levels(working.permute(0, 3, 1, 2).float())]

    def crops(images: list[Tensor], side: int) -> Tensor:
        parts = [sample_patches(image, frame, rescale(xy, pyramid.scale_to(image)), side) for image in images]
        return torch.stack([part.round_().to(torch.uint8) for part in parts], 1)

    statistics = pixel_statistics(working.permute(0, 3, 1, 2)).repeat(len(xy), 1)
    return QueryPixels(crops(levels, ENCODED_SIDE), crops(pyramid.images, REFINED_SIDE), statistics)


def rotated_view(network: FastNetwork, pixels: QueryPixels, angle: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """As `FastNetwork.describe`, had the query frame been turned clockwise by `angle` [N] about each point."""
    count, levels = pixels.encoded_crops.shape[:2]
    crops = _rotate(pixels.encoded_crops, angle, ENCODED_SIDE)
    features = network.encoder.embed(standardise(crops, pixels.statistics.repeat_interleave(levels, 0)))
    own = slice(1 + CONTEXT, 1 + CONTEXT + SUPPORT)
    cells = features[:, own, own].reshape(count, levels, SUPPORT**2, -1)
    patches = prepare_patches(_rotate(pixels.refined_crops, angle, SAMPLED).permute(0, 2, 3, 1))
    return cells, network.search.support(cells), patches.unflatten(0, (count, -1))


def _rotate(crops: Tensor, angle: Tensor, side: int) -> Tensor:
    """From [N,K,S,S,3] to the middle [N*K,3,side,side] of each."""
    offsets = torch.view_as_complex(pixel_grid(side, side, device=angle.device) - (side - 1) / 2)
    grid = torch.view_as_real(offsets * torch.polar(torch.ones_like(angle), -angle)[:, None, None]) * 2 / crops.shape[2]
    images = crops.permute(0, 1, 4, 2, 3).flatten(1, 2).float()
    return F.grid_sample(images, grid, "bilinear", "border", align_corners=False).reshape(-1, 3, side, side)
