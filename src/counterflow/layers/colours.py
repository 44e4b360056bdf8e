"""Colours on the scale that networks from ImageNet's tradition expect."""

from torch import Tensor

from counterflow.devices import vector

MEAN, SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def normalise(rgb: Tensor) -> Tensor:
    """From [...,3,H,W] in [0, 1] to what predictors take."""
    mean, spread = _statistics(rgb)
    return (rgb - mean) / spread


def denormalise(frames: Tensor) -> Tensor:
    mean, spread = _statistics(frames)
    return frames * spread + mean


def standardise_rgb(rgb: Tensor) -> Tensor:
    """`normalise`, from uint8 [...,H,W,3] to [...,3,H,W]."""
    return normalise(rgb.movedim(-1, -3) / 255)


def _statistics(like: Tensor) -> tuple[Tensor, ...]:
    return vector(*MEAN, *SPREAD, device=like.device).view(2, 3, 1, 1).unbind()
