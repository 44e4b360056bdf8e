"""Whether a MoSI network has learned motion, on pseudo-motion and on real video."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.data.training_data import read_test_split
from counterflow.media.folders import find_media, open_each
from counterflow.media.video import Video
from counterflow.methods.mosi.clips import label_pool, make_clips
from counterflow.methods.mosi.network import MosiNetwork
from counterflow.methods.mosi.saliency import grad_cam, saliency_windows
from counterflow.synth.dice import Dice

CHANGE = 24.0  # grey levels by which a moving pixel varies
FIXED_CAMERA = (0.02, 0.35)  # the share of pixels that move, when something does and the camera does not


@torch.no_grad()
def score_classification(network: MosiNetwork, photos: Tensor) -> dict[str, float]:
    """Accuracy on pseudo-motion, with and without the static mask."""
    rng, scores = Dice(0, photos.device), {}
    for name, masked in (("unmasked_accuracy", False), ("masked_accuracy", True)):
        batches = (make_clips(rng, photo, network.config, masked, centred=True) for photo in photos.split(1))
        scores[name] = _share([network(clips.frames).argmax(1) == clips.labels for clips in batches])
    return scores


@torch.no_grad()
def score_sanity_checks(network: MosiNetwork, photos: Tensor) -> dict[str, float]:
    """Whether answers change as they should when time does, and whether the map finds the moving square."""
    rng, pool = Dice(1, photos.device), label_pool(network.config.speeds).to(photos.device)
    reversed_, still, found = [], [], []
    for photo in photos.split(1):
        frames, labels, moving = (part[:-1] for part in make_clips(rng, photo, network.config, True, centred=True))
        right = network(frames).argmax(1) == labels
        reversed_.append((pool[network(frames.flip(1)).argmax(1)] == -pool[labels]).all(1)[right])
        still.append(network(frames[:1, :1].expand_as(frames[:1])).argmax(1) == len(pool) - 1)
        heat = F.interpolate(grad_cam(network, frames).mean(1, keepdim=True), moving.shape[1:], mode="bilinear")
        found.append(moving.flatten(1).take_along_dim(heat.flatten(1).argmax(1, keepdim=True), 1)[:, 0])
    return {"reversal_flips": _share(reversed_), "still_is_static": _share(still), "peak_in_square": _share(found)}


def saliency_ratios(network: MosiNetwork, videos: Iterable[Video]) -> list[float]:
    """The map's mean on moving pixels over its mean elsewhere, in the first window of each fixed-camera video."""
    ratios = []
    for window in (window for video in videos for window in islice(saliency_windows(network, video), 1)):
        grey = torch.tensor(window.clip).float().mean(-1)
        moving = F.avg_pool2d((grey.amax(0) - grey.amin(0))[None], 5, 1, 2)[0] > CHANGE
        if FIXED_CAMERA[0] < moving.float().mean() < FIXED_CAMERA[1]:
            heat = F.interpolate(torch.tensor(window.heat).mean(0)[None, None], moving.shape, mode="bilinear")[0, 0]
            ratios.append(((heat[moving].mean() + 1e-3) / (heat[~moving].mean() + 1e-3)).item())
    return ratios


def _share(flags: list[Tensor]) -> float:
    return torch.cat(flags).float().mean().item()


def score_all(network: MosiNetwork, data: Sequence[Path], count: int) -> dict[str, dict[str, float]]:
    photos = read_test_split(data, network.config.side, network.device).photos
    photos, videos = photos[:: max(1, len(photos) // count)][:count], find_media(data).videos

    def score(one: MosiNetwork) -> dict[str, float]:
        scores = score_classification(one, photos) | score_sanity_checks(one, photos)
        if ratios := saliency_ratios(one, (video for _, video in open_each(videos, lambda video: video))):
            scores |= {"fixed_camera_videos": len(ratios), "median_map_on_moving_over_still": float(np.median(ratios))}
        return scores

    return network.beside_untrained(score)
