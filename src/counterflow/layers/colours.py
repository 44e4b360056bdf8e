"""ImageNet normalisation."""

from torch import Tensor

from counterflow.devices import vector

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def normalise(rgb: Tensor) -> Tensor:
    """From [...,3,H,W] in [0, 1] to what predictors take."""
    mean, std = _statistics(rgb)
    return (rgb - mean) / std


def denormalise(frames: Tensor) -> Tensor:
    mean, std = _statistics(frames)
    return frames * std + mean


def standardise_rgb(rgb: Tensor) -> Tensor:
    """`normalise`, from uint8 [...,H,W,3] to [...,3,H,W]."""
    return normalise(rgb.movedim(-1, -3) / 255)


def _statistics(like: Tensor) -> tuple[Tensor, ...]:
    return vector(*MEAN, *STD, device=like.device).view(2, 3, 1, 1).unbind()
