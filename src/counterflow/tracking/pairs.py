"""Matches and flow between two pictures."""

import numpy as np
import torch

from counterflow.devices import inference
from counterflow.layers.sampling import pixel_grid
from counterflow.tracking.model import MotionModel
from counterflow.tracks.points import check_inside
from counterflow.tracks.results import Flow, Matches
from counterflow.utils.errors import InputError


def match_pair(model: MotionModel, source: np.ndarray, target: np.ndarray, xy: np.ndarray) -> Matches:
    check_pair(source, target, xy)
    if len(xy) == 0:
        return Matches(xy, np.empty(0, bool), np.empty(0, np.float32))
    model.expect(len(xy))
    with inference(model.device):
        points = torch.tensor(xy, device=model.device)
        return model.match(model.encode(source), model.encode(target), points).numpy()


def flow_pair(model: MotionModel, source: np.ndarray, target: np.ndarray) -> Flow:
    check_pair(source, target)
    with inference(model.device):
        xy, visible, error = model.flow(source, target).numpy()
        return Flow(xy - pixel_grid(*source.shape[:2]).numpy(), visible, error)


def check_pair(source: np.ndarray, target: np.ndarray, xy: np.ndarray | None = None) -> None:
    if source.shape != target.shape:
        first, second = (f"{rgb.shape[1]}x{rgb.shape[0]}" for rgb in (source, target))
        raise InputError(f"the two pictures differ in size: {first} and {second}")
    if xy is not None:
        check_inside(xy, source.shape[1], source.shape[0])
