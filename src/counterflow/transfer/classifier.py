"""A backbone with a linear head, which labels whole clips or marks a mask in them."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from counterflow.evaluation.linear_probe import LinearProbe
from counterflow.media.video import Video
from counterflow.transfer.backbone import Backbone
from counterflow.utils.tensor_files import save_tensors


@dataclass(frozen=True, kw_only=True)
class ClassifierConfig:
    labels: list[str]
    width: int
    per_patch: bool = False


class Classifier(nn.Module):
    def __init__(self, backbone: nn.Module, config: ClassifierConfig) -> None:
        super().__init__()
        assert isinstance(backbone, Backbone)
        self.backbone, self.config, self.head = backbone, config, nn.Linear(config.width, len(config.labels))

    @classmethod
    def from_linear_probe(
        cls, backbone: Backbone, probe: LinearProbe, labels: list[str], per_patch: bool = False
    ) -> Self:
        classifier = cls(backbone, ClassifierConfig(labels=labels, width=probe.weight.shape[1], per_patch=per_patch))
        classifier.head.load_state_dict(probe._asdict())
        return classifier.to(backbone.device).eval()

    def forward(self, prepared: Tensor) -> Tensor:
        """Logits [B,K], or [B,h,w,K] for patches."""
        return self.head(self.backbone.patches(prepared) if self.config.per_patch else self.backbone.pooled(prepared))

    @torch.no_grad()
    def mask(self, prepared: Tensor, height: int, width: int) -> Tensor:
        """bool [B,height,width], for each clip's middle frame."""
        outside, inside = self(prepared).unbind(-1)
        return F.interpolate((inside - outside)[:, None], (height, width), mode="bilinear")[:, 0] > 0

    @torch.no_grad()
    def label_video(self, video: Video) -> tuple[str, float]:
        """The best label, and its probability."""
        probability, best = self(self.backbone.prepare_video(video)[None])[0].softmax(0).max(0)
        return self.config.labels[best], probability.item()

    def mask_video(self, video: Video) -> np.ndarray:
        """uint8 [H,W]: white on the mask of the middle frame."""
        mask = self.mask(self.backbone.prepare_video(video)[None], video.height, video.width)[0]
        return 255 * mask.byte().cpu().numpy()

    def describe(self) -> dict[str, Any]:
        return {"kind": self.backbone.kind, "backbone": asdict(self.backbone.config), "head": asdict(self.config)}

    def save(self, path: Path) -> None:
        # The head has its features' scales folded in, which half precision would blur.
        save_tensors(path, self.state_dict(), kind="classifier", model=self.describe())
