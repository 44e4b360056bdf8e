"""MoSI's clips and maps, to look at."""

from collections.abc import Iterator

import numpy as np
import torch

from counterflow.drawing.overlays import glow
from counterflow.drawing.sheets import Panel, draw_sheet
from counterflow.media.video import Frame, Video
from counterflow.methods.mosi.clips import label_pool, make_clips
from counterflow.methods.mosi.network import MosiNetwork
from counterflow.methods.mosi.saliency import saliency_windows
from counterflow.synth.dice import Dice

STRIP_FRAMES = 6


@torch.no_grad()
def preview(network: MosiNetwork, photo: np.ndarray, masked: bool, moving: bool) -> list[np.ndarray]:
    """A clip for every label of `photo` [3,S,S], with the network's answer: a film strip each, or an animation."""
    pool = label_pool(network.config.speeds).tolist()
    clips = make_clips(
        Dice(0, network.device), torch.tensor(photo, device=network.device)[None], network.config, masked
    )
    answers, frames = network(clips.frames).argmax(1).tolist(), clips.frames.cpu().numpy()
    captions = [
        f"{_in_words(*label)}: says {_in_words(*pool[answer])}" for label, answer in zip(pool, answers, strict=True)
    ]
    if moving:
        stills = ([Panel(*pair) for pair in zip(captions, pictures, strict=True)] for pictures in frames.swapaxes(0, 1))
        return [draw_sheet([panels[at : at + 3] for at in range(0, len(pool), 3)], 192) for panels in stills]
    shown = np.linspace(0, frames.shape[1] - 1, STRIP_FRAMES).round().astype(int)
    strips = [Panel(caption, np.hstack(list(clip[shown]))) for caption, clip in zip(captions, frames, strict=True)]
    return [draw_sheet([strips[at : at + 2] for at in range(0, len(pool), 2)], 96)]


def saliency_frames(network: MosiNetwork, video: Video, stage: int, stride: int | None) -> Iterator[Frame]:
    for window in saliency_windows(network, video, stage, stride):
        yield from (Frame(glow(rgb, heat), time) for (rgb, time), heat in zip(window.frames, window.heat, strict=True))


def _in_words(x: int, y: int) -> str:
    return f"{'right' if x > 0 else 'left' if x else 'down' if y > 0 else 'up'} {abs(x + y)}" if x or y else "still"
