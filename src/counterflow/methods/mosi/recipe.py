"""Training a 3D network to classify the motion of a sliding window."""

import torch.nn.functional as F
from torch import Tensor

from counterflow.methods.mosi.clips import jitter_colours, make_clips
from counterflow.methods.mosi.config import MosiTraining
from counterflow.methods.mosi.network import MosiNetwork
from counterflow.methods.mosi.scores import score_classification
from counterflow.synth.dice import Dice
from counterflow.training.material import MaterialRecipe

DROPOUT = 0.5


class MosiRecipe(MaterialRecipe):
    kind = "mosi"
    build = MosiNetwork
    num_shapes = 0
    model: MosiNetwork
    config: MosiTraining

    def forward(self, seed: int, step: int) -> dict[str, Tensor]:
        config, rng = self.config, Dice(seed, self.device)
        photos = self.train_split(step).photos
        masked = config.masked and step >= config.unmasked_steps
        clips = make_clips(rng, photos[rng.index(len(photos), config.sources)], config.model, masked)
        features = self.model.pooled(jitter_colours(rng, clips.frames, config.jitter))
        return {"naming": F.cross_entropy(self.model.head(rng.dropout(features, DROPOUT)), clips.labels)}

    def check(self) -> dict[str, float]:
        return score_classification(self.model, self.val_split().photos[: self.config.check_sources])
