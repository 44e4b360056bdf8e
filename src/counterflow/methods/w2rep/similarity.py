"""Which patches of one picture are like a patch of another."""

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.methods.w2rep.network import W2RepNetwork


def patch_similarity(network: W2RepNetwork, source: Tensor, target: Tensor) -> Tensor:
    """Cosines [B,P,P] between the patches of uint8 pictures [B,S,S,3], each less its picture's mean."""
    features = network.frame_features(torch.stack([source, target], 1))
    first, second = F.normalize(features - features.mean(2, keepdim=True), dim=-1).unbind(1)
    return first @ second.mT
