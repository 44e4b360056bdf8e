"""Teaching a 3D network to name the motion of a sliding window."""

import torch.nn.functional as F
from torch import Tensor

from counterflow.methods.mosi.clips import jitter_colours, make_clips
from counterflow.methods.mosi.config import MosiTraining
from counterflow.methods.mosi.network import MosiNetwork
from counterflow.methods.mosi.scores import score_naming
from counterflow.synth.dice import Dice
from counterflow.training.material import MaterialRecipe

DROPOUT = 0.5


class MosiRecipe(MaterialRecipe):
    kind = "mosi"
    build = MosiNetwork
    model: MosiNetwork
    config: MosiTraining

    def forward(self, seed: int, step: int) -> dict[str, Tensor]:
        config, dice = self.config, Dice(seed, self.device)
        photos = self.material.training(step, 0, self.device).photos
        masked = config.masked and step >= config.unmasked_steps
        clips = make_clips(dice, photos[dice.index(len(photos), config.sources)], config.model, masked)
        features = self.model.pooled(jitter_colours(dice, clips.frames, config.jitter))
        return {"naming": F.cross_entropy(self.model.head(dice.dropout(features, DROPOUT)), clips.labels)}

    def check(self) -> dict[str, float]:
        return score_naming(self.model, self.material.held_out(0, self.device).photos[: self.config.check_sources])
