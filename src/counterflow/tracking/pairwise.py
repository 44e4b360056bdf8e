"""Tracking as the Opt-CWM paper does it: from each point's own frame to every other, with no chain."""

import numpy as np
import torch
from torch import Tensor

from counterflow.tracking.model import Encoded, Found, Memory, MotionModel


class PairwiseModel(MotionModel[Encoded]):
    chain = False  # true brings back the plain chain of matches

    def remember(self, frame: Encoded, xy: Tensor) -> Memory:
        if self.chain:
            return super().remember(frame, xy)
        sources = np.empty(len(xy), object)  # a frame lives as long as any of its points
        sources.fill(frame)
        return {"query": xy, "source": sources}

    def follow(self, memory: Memory, previous: Encoded, frame: Encoded, size: tuple[int, int]) -> Found:
        if self.chain:
            return super().follow(memory, previous, frame, size)
        query, sources = memory["query"], memory["source"]
        starts = [at for at, source in enumerate(sources) if at == 0 or source is not sources[at - 1]]
        groups = zip(sources[starts], query.tensor_split(starts[1:]), strict=True)
        return Found(*map(torch.cat, zip(*(self.match(source, frame, xy) for source, xy in groups), strict=True)))
